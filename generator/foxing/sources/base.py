"""The `Source` plug-in interface, and the records that describe a source's inputs."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from foxing.core import Plugin, Registry, Sample, Yields

if TYPE_CHECKING:
    from foxing.sources.scans.duplicates.grouping import Page


@dataclass(frozen=True)
class Item:
    """One input from which samples are generated, such as a scan or a passage of text."""

    unit: str | None
    """Items with the same unit are assigned to the same split. An item with None is used in every split."""
    content: Any
    """The data that the source needs to generate the sample. It is pickled for the workers."""
    split: str | None = None
    """The split that the user fixed, if any."""
    companion: Any = None
    """The content of one of the inventory's `companions` from the same split, which the plan fills in."""
    needs_test: bool = False
    """If true, `split` only keeps it in or out of the test split, and is ignored when there is no test split."""
    key: str | None = None
    """What the split is computed from, if not from `unit`. It is the same for all the items of a unit."""
    name: str | None = None
    """The file or row, for error messages."""


def group_by_shared_keys(entries: Iterable[tuple[str, Iterable[str]]]) -> dict[str, str]:
    """Map each name to the least name in its connected component. Names that share a key are connected.

    Args:
        entries: Pairs of a name and its keys.
    """
    pairs = [(name, list(keys)) for name, keys in entries]
    names = [name for name, _ in pairs]
    if len(names) < 2:
        return {name: name for name in names}
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only sources with input files need it

    components = DisjointSet(names)
    first_name_by_key: dict[str, str] = {}
    for name, keys in pairs:
        for key in keys:
            components.merge(first_name_by_key.setdefault(key, name), name)
    least_name_by_root: dict[str, str] = {}
    for name in sorted(names):
        least_name_by_root.setdefault(components[name], name)
    return {name: least_name_by_root[components[name]] for name in names}


@dataclass(frozen=True)
class Inventory:
    """The validated inputs of a source."""

    yields: Yields
    items: Sequence[Item] = ()
    """Empty for a source that needs no input."""
    hashes: Mapping[str, str] = field(default_factory=dict)
    """The SHA-256 of each input file, under a name that is safe to publish."""
    notes: Sequence[str] = ()
    """Messages that tell the user about automatic choices."""
    attachments: Mapping[str, bytes] = field(default_factory=dict)
    """Files to store in the dataset's `source` directory."""
    companions: Sequence[Item] = ()
    """A second kind of input, such as text to render on scans. It is assigned to splits independently of `items`."""
    pages: Sequence["Page"] = ()
    """The user's pages, with which the versos and blank pages of the steps are compared."""


class Source(Plugin):
    """A plug-in that generates clean samples."""

    takes: ClassVar[Mapping[str, str]] = {}
    """Maps another source's name to the parameter of this source that accepts the same kind of `--input`."""
    path_priority: ClassVar[int] = 0
    """`--input` selects the source with the highest priority among those whose `accepts_path` is true."""

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        """Whether `--input` may select this source for `path`, a file or directory that need not exist."""
        return False

    @abstractmethod
    def inventory(self) -> Inventory:
        """Validate and list every input. Raises one `InputError` with all the errors."""

    @abstractmethod
    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        """Generate a clean sample.

        Args:
            item: One of the inventory's items, or None if it has none.
            rng: The source of all random values.
            testing: Whether the sample is for the `test` split; None if the dataset has no such split.
        """

    def dealt(self) -> dict[str, list[Path]]:
        """Map each parameter whose files must not be shared between splits to those files."""
        return {}

    def accepts_sample(self, sample: Sample, testing: bool | None) -> bool:
        """Whether the degraded `sample` is valid for its split. If not, it is resampled or the build fails."""
        return True

    @classmethod
    def create_relabeler(cls, directory: Path, values: Mapping[str, Any]) -> Callable[[Sample], Sample] | None:
        """Return the `relabel` of stored samples, from the attachments in `directory` and the source's `values`."""
        return None


SOURCES = Registry[Source]("source")
