"""manifest.json: a dataset's recipe, inputs and shards, and whether it is complete."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints

from foxing.core import InputError
from foxing.formats.text import read_text
from foxing.formats.versions import parse_versioned_json
from foxing.runtime import write_storage_file

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SOURCE_DIRECTORY = "source"
"""The subdirectory for the source's attachments."""
SHARD_PATH = re.compile(r"^data/([A-Za-z0-9][\w.-]*)/(\w+)-(\d+)-(\d+)\.parquet$")


def has_licensable_inputs(inputs: Iterable[str]) -> bool:
    """Whether any of the file names `inputs` could give someone rights in the dataset. A font gives none."""
    return any(not name.lower().endswith((".ttf", ".otf", ".ttc")) for name in inputs)


class Shard(BaseModel, frozen=True):
    """A file of consecutive samples of one subset in one split. Its path encodes the subset, split and indexes."""

    path: Annotated[str, StringConstraints(pattern=SHARD_PATH.pattern)]
    size: int = 0
    sha256: str = ""

    @classmethod
    def from_indexes(cls, subset: str, split: str, indexes: range) -> "Shard":
        return cls(path=f"data/{subset}/{split}-{indexes[0]:09d}-{indexes[-1]:09d}.parquet")

    @property
    def subset(self) -> str:
        return self.path.split("/")[1]

    @property
    def split(self) -> str:
        return Path(self.path).stem.split("-")[0]

    @property
    def indexes(self) -> range:
        first, last = Path(self.path).stem.split("-")[1:]
        return range(int(first), int(last) + 1)


class Manifest(BaseModel, frozen=True):
    format_version: int
    complete: bool
    count: int
    recipe: dict[str, Any]
    libraries: dict[str, str]
    inputs: dict[str, str]
    card_sha256: str = ""
    shards: list[Shard] = []
    attachments: list[str] = []
    """The files in the `source` directory."""
    competition: Literal["public", "private"] | None = None
    """The part of a competition that the dataset is. The private part is test ground truth, and is never published."""
    extras: dict[Annotated[str, StringConstraints(pattern=r"^(test/)?\w[\w.-]*$")], str] = {}
    """The SHA-256 of each additional file, such as a competition's test inputs."""

    @classmethod
    def from_directory(cls, directory: Path) -> "Manifest":
        """Read the manifest of the dataset in `directory`. Raises `InputError` if there is none."""
        path = directory / MANIFEST
        if not path.is_file():
            if (directory / "public" / MANIFEST).is_file():
                raise InputError(f"{directory}: is a whole competition; name a part, such as {directory / 'public'}")
            cause = f"it has no {MANIFEST}" if directory.is_dir() else "there is no such directory"
            raise InputError(f"{directory}: not a dataset: {cause}; `foxing generate` makes one")
        return parse_versioned_json(cls, read_text(path), FORMAT_VERSION, path)

    @property
    def phases(self) -> list[str]:
        """The competition phases whose test inputs the dataset holds."""
        return sorted({name[5:].partition("-")[0] for name in self.extras if name.startswith("test/")})

    def get_reproducible_recipe(self) -> dict[str, Any]:
        """Return the recipe that regenerates this dataset. Raises `InputError` for a competition."""
        if self.competition:
            raise InputError(f"{MANIFEST}: a competition is made again by `foxing competition build --secret`")
        return self.recipe

    def write_to_directory(self, directory: Path) -> None:
        write_storage_file(directory / MANIFEST, self.model_dump_json(indent=1) + "\n")
