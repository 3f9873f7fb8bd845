"""The source that reads an existing dataset: one of foxing's, or one of Hugging Face `datasets`."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import sha256 as digest
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, InputError, OneOrMany, Sample, Yields
from foxing.dataset.read import Dataset, open_dataset
from foxing.formats import MANIFEST, SOURCE_DIRECTORY, read_text
from foxing.runtime import list_files_recursively
from foxing.sources import (
    NO_SIGNATURE,
    SOURCES,
    ColumnReader,
    Inventory,
    Item,
    Page,
    Source,
    UnitMember,
    compute_signature,
    find_units,
    is_column_dataset,
    open_columns,
)

_SCAN_SOURCES = ("scans", "lines", "scores", "reset", "dataset")
_ORIGIN = "origin.json"


class DatasetSource(Source):
    """The rows of a dataset on disk: foxing's own, Parquet files, or the output of `save_to_disk`.

    If it has several splits, each row keeps its split. Otherwise each group or set of duplicates is assigned to one.
    """

    name: ClassVar[str] = "dataset"
    path_priority: ClassVar[int] = 20

    path: Path
    """The directory, or one Parquet file."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The column for each role, where their names differ: `{ image = "scan", text = "truth" }`."""
    only: OneOrMany[str] = ()
    """The ids of the rows to use. Default: all."""

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        return ((path / MANIFEST).is_file() and (path / "data").is_dir()) or is_column_dataset(path)

    def inventory(self) -> Inventory:
        _open_splits.cache_clear()  # the files may have changed since they were opened
        yields = Yields()
        content_hash = digest()
        rows: list[tuple[str, int]] = []
        members: list[UnitMember] = []
        has_fixed_splits = len(self._get_splits()) > 1 and not self.only
        is_compared = self._may_hold_copies(has_fixed_splits)
        for split, index, sample in self._iter_rows():
            pixel_hash = digest(sample.image.data).hexdigest()
            polygon_bytes = sample.regions.polygons.points.tobytes()
            content_hash.update(repr((pixel_hash, sample.text, sample.labels, polygon_bytes)).encode())
            for mask in sample.masks.values():
                content_hash.update(mask.data)
            yields |= _infer_yields(sample)
            rows.append((split, index))
            group = None if sample.source_id == sample.id else sample.source_id
            signature = compute_signature(sample.image, sample.text) if is_compared else NO_SIGNATURE
            page = Page(f"row {index} of {split} ({sample.id})", signature, partial(self._read_image, split, index))
            key = f"{split} {group or pixel_hash}" if has_fixed_splits else group or pixel_hash
            members.append(UnitMember(page, signature.digest or key, link_keys=[f"key {key}"], group=group and key))
        if len(rows) < max(len(set(self.only)), 1):
            raise InputError(f"{self.path}: has no rows" + " for some of the ids under `only`" * bool(self.only))
        items = [
            Item(unit.key, row, row[0] if has_fixed_splits else None, name=f"{self.path}: {member.page.name}")
            for row, member, unit in zip(rows, members, find_units(members), strict=True)
        ]
        pages = [member.page for member in members]
        hashes = {self.path.name: content_hash.hexdigest()}
        return Inventory(yields, items, hashes, attachments=self._read_attachments(), pages=pages)

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        assert item
        split, index = item.content
        return replace(self._read_row(split, index), id=None)

    @classmethod
    def create_relabeler(cls, directory: Path, values: Mapping[str, Any]) -> Callable[[Sample], Sample] | None:
        origin = json.loads(read_text(directory / _ORIGIN))
        return SOURCES[origin["kind"]].create_relabeler(directory, origin)

    def _get_splits(self) -> Mapping[str, Dataset | ColumnReader]:
        return _open_splits(self.path, tuple(self.columns.items()))

    def _read_row(self, split: str, index: int) -> Sample:
        rows = self._get_splits()[split]
        return rows[index] if isinstance(rows, Dataset) else rows.read_sample(index)

    def _read_image(self, split: str, index: int) -> Array:
        return self._read_row(split, index).image

    def _may_hold_copies(self, has_fixed_splits: bool) -> bool:
        """In foxing's own datasets, units were assigned before the splits were made, and rendered pages have ids."""
        rows = next(iter(self._get_splits().values()))
        if not isinstance(rows, Dataset):
            return True
        source = rows.manifest.recipe["source"]
        return not has_fixed_splits and source["kind"] in _SCAN_SOURCES and bool(source.get("path"))

    def _iter_rows(self) -> Iterator[tuple[str, int, Sample]]:
        for split, rows in self._get_splits().items():
            if isinstance(rows, Dataset) and self.only:
                ids = (name for column in rows.read_column("id") for name in column.to_pylist())
                yield from ((split, index, rows[index]) for index, name in enumerate(ids) if name in self.only)
                continue
            samples = rows if isinstance(rows, Dataset) else map(rows.read_sample, range(len(rows)))
            yield from (
                (split, index, sample)
                for index, sample in enumerate(samples)
                if not self.only or sample.id in self.only
            )

    def _read_attachments(self) -> dict[str, bytes]:
        """Return the files that are needed to update the labels after further degradation."""
        rows = next(iter(self._get_splits().values()))
        directory = self.path / SOURCE_DIRECTORY
        if not isinstance(rows, Dataset) or not rows.relabel:
            return {}
        attachments = {
            file.relative_to(directory).as_posix(): file.read_bytes() for file in list_files_recursively(directory)
        }
        return {_ORIGIN: json.dumps(rows.manifest.recipe["source"]).encode()} | attachments


@lru_cache(4)
def _open_splits(path: Path, columns: tuple[tuple[str, str], ...]) -> Mapping[str, Dataset | ColumnReader]:
    if not (path / MANIFEST).is_file():
        return open_columns(path, dict(columns))
    dataset = open_dataset(path)
    return {split: dataset.where(split) for split in dataset.splits}


def _infer_yields(sample: Sample) -> Yields:
    return Yields(
        text=sample.text is not None,
        regions=bool(sample.regions.row_count),
        keypoints=len(sample.keypoints) > len(sample.strokes),  # the strokes column holds the keypoints of strokes
        reasons=bool(sample.reasons),
        masks=frozenset(sample.masks),
        maps=frozenset(sample.maps),
        labels={name: bool if value is None else type(value) for name, value in sample.labels.items()},
        strokes=bool(len(sample.strokes)),
    )
