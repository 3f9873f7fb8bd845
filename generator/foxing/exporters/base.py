"""The base class of exporters, and their registry."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

from foxing.core import REQUIRED_COLUMNS, Plugin, Registry
from foxing.dataset import Dataset
from foxing.exporters.categories import find_categories

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class ExportJob:
    """The arguments of one export."""

    dataset: Dataset
    categories: Sequence[str]
    """The result of `Exporter.select_categories`."""
    output_directory: Path
    """An empty directory, which is renamed when the export is complete."""
    workers: int | None
    """The requested number of processes, or None for the default."""
    advance_progress: Callable[[int], None]
    """Takes the number of samples that were written since the previous call."""

    def track_progress(self, samples: Iterable[_Item]) -> Iterator[_Item]:
        """Yield `samples`, and advance the progress after each."""
        for sample in samples:
            yield sample
            self.advance_progress(1)


class Exporter(Plugin):
    """Writes a dataset in one layout. Subclasses are registered in the `foxing.exporters` entry-point group."""

    ground_truth_columns: ClassVar[tuple[str, ...] | None] = None
    """The ground-truth columns that the layout can hold, or None if it can hold all."""
    accepts_kinds: ClassVar[bool] = True
    """Whether the user may select the categories with `kinds`."""

    @abstractmethod
    def write_dataset(self, job: ExportJob) -> None:
        """Write every sample of `job.dataset` into `job.output_directory`."""

    def select_categories(self, dataset: Dataset, kinds: Sequence[str]) -> list[str]:
        """Return the categories to export: `kinds`, or the default if that is empty.

        Raises `InputError` if `dataset` lacks one of `kinds`, or has nothing that the layout can hold.
        """
        categories = find_categories(dataset, kinds, require_regions=True)
        return categories.requested or categories.default or categories.available

    def list_omitted_columns(self, dataset: Dataset) -> list[str]:
        """Return the ground-truth columns of `dataset` that the layout cannot hold."""
        if self.ground_truth_columns is None:
            return []
        return [name for name in dataset.columns if name not in (*REQUIRED_COLUMNS, *self.ground_truth_columns)]


EXPORTERS = Registry[Exporter]("exporter")
