"""Reads a dataset directory as a sequence of samples."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from foxing.core import REQUIRED_COLUMNS, STORED_FIELDS, InputError, Sample, normalize_index, suggest_name
from foxing.dataset.rows import from_row
from foxing.formats import SOURCE_DIRECTORY, Manifest, Shard
from foxing.runtime import resolve_storage_path
from foxing.sources import SOURCES


@dataclass(frozen=True, repr=False)
class Dataset:
    """A sequence of samples, ordered by subset, split and index. Only one row group is in memory at a time."""

    directory: Path
    manifest: Manifest
    shards: Sequence[Shard]

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(shard.split for shard in self.shards))

    @property
    def subsets(self) -> list[str]:
        return list(dict.fromkeys(shard.subset for shard in self.shards))

    @property
    def columns(self) -> list[str]:
        with self.open_shard(self.shards[0]) as file:
            return list(file.schema_arrow.names)

    def where(self, split: str | None = None, subset: str | None = None) -> "Dataset":
        """Return the samples of `split`, of `subset`, or of both. The split `"all"` selects every split."""
        split = None if split == "all" else split
        for part_type, name, known_names in (("split", split, self.splits), ("subset", subset, self.subsets)):
            if name is not None and name not in known_names:
                raise InputError(f"{self.directory}: has no {part_type} {name!r}; {suggest_name(name, known_names)}")
        shards = [shard for shard in self.shards if split in (None, shard.split) and subset in (None, shard.subset)]
        if not shards:
            raise InputError(f"{self.directory}: the subset {subset} has no {split} rows")
        return replace(self, shards=shards)

    def __len__(self) -> int:
        return sum(len(shard.indexes) for shard in self.shards)

    def __iter__(self) -> Iterator[Sample]:
        return self.iter_samples()

    def iter_samples(self, masks_and_maps: bool = True) -> Iterator[Sample]:
        """Yield every sample. Masks and maps are read only if `masks_and_maps` is set."""
        prefixes = tuple(field.column for field in STORED_FIELDS if masks_and_maps or not field.has_column_per_key)
        return (decode() for decode in self.iter_decoders(prefixes))

    def iter_decoders(self, column_prefixes: tuple[str, ...]) -> Iterator[Callable[[], Sample]]:
        """Yield a function that decodes each sample, with the ground-truth columns that match `column_prefixes`."""
        for shard in self.shards:
            with self.open_shard(shard) as file:
                columns = [
                    name
                    for name in file.schema_arrow.names
                    if name in REQUIRED_COLUMNS or name.startswith(column_prefixes)
                ]
                for group_index in range(file.num_row_groups):
                    for row in file.read_row_group(group_index, columns, use_threads=False).to_batches(1):
                        yield partial(self._decode_sample, row, shard)

    def read_column(self, path: str) -> Iterator[pa.Array]:
        """Yield the column or nested field at `path` for each shard, without decoding any image."""
        for shard in self.shards:
            with self.open_shard(shard) as file:
                yield file.read([path]).column(0).combine_chunks()

    def __getitem__(self, index: int) -> Sample:
        offset = normalize_index(len(self), index)
        for shard in self.shards:
            if offset < len(shard.indexes):
                break
            offset -= len(shard.indexes)
        with self.open_shard(shard) as file:
            group_index = 0
            while offset >= (row_count := file.metadata.row_group(group_index).num_rows):
                offset -= row_count
                group_index += 1
            return self._decode_sample(file.read_row_group(group_index).to_batches(1)[offset], shard)

    @cached_property
    def relabel(self) -> Callable[[Sample], Sample] | None:
        """The function that updates a stored sample's labels if it is degraded again."""
        source = self.manifest.recipe["source"]
        is_supported = (self.directory / SOURCE_DIRECTORY).is_dir() and source["kind"] in SOURCES.list_names()
        return (
            SOURCES[source["kind"]].create_relabeler(self.directory / SOURCE_DIRECTORY, source)
            if is_supported
            else None
        )

    def _decode_sample(self, row: pa.RecordBatch, shard: Shard) -> Sample:
        try:
            return from_row(row, split=shard.split, relabel=self.relabel)
        except ValueError as error:
            raise self._create_corruption_error(shard, error) from error

    def _create_corruption_error(self, shard: Shard, error: Exception) -> InputError:
        cause = getattr(error, "strerror", None) or error
        return InputError(
            f"{self.directory / shard.path}: cannot be read ({cause}); running `foxing generate` again regenerates it"
        )

    def __repr__(self) -> str:
        return f"Dataset({str(self.directory)!r}, {len(self)} samples, splits={self.splits}, subsets={self.subsets})"

    @contextmanager
    def open_shard(self, shard: Shard) -> Iterator[pq.ParquetFile]:
        """Open `shard`. Any corruption that is detected while it is read raises an `InputError` that names it."""
        try:
            with (self.directory / shard.path).open("rb") as file:
                yield pq.ParquetFile(file)
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            if isinstance(error, InputError):
                raise
            raise self._create_corruption_error(shard, error) from error


def open_dataset(folder: str | os.PathLike[str], split: str | None = None, subset: str | None = None) -> Dataset:
    """Open a complete dataset, or a part of it.

    Args:
        folder: The dataset's directory, or an fsspec URL.
        split: Selects one split. Default: all.
        subset: Selects one subset. Default: all.
    """
    directory = resolve_storage_path(folder)
    manifest = Manifest.from_directory(directory)
    if not manifest.complete:
        raise InputError(f"{folder}: is not finished; run the same `foxing generate` command again to resume it")
    return Dataset(directory, manifest, manifest.shards).where(split, subset)
