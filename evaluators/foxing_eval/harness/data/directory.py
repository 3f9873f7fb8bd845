"""A directory of images with sidecar ground-truth files."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from foxing.core import InputError, Sample
from foxing.sources import Item, create_empty_scene_regions
from foxing_eval.harness.data.base import EvaluationData, Labels, hash_json
from foxing_eval.tasks import parse_number


@dataclass
class DirectoryData(EvaluationData):
    """An image's id is its path without the suffix. metadata.csv may give its `subset` and `level`."""

    path: Path
    items: Sequence[Item]
    inputs_hash: str
    unfiltered: "DirectoryData | None" = None

    @classmethod
    def from_path(cls, path: Path, mask_directories: Mapping[str, str]) -> "DirectoryData":
        from foxing.sources import build_scan_inventory

        inventory = build_scan_inventory([path], mask_directories)
        for note in inventory.notes:
            logging.getLogger("foxing").warning(note)
        return cls(path, inventory.items, hash_json(inventory.hashes))

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(item.split for item in self.items if item.split))

    @property
    def origin_hash(self) -> str:
        return self.inputs_hash

    @cached_property
    def content_hash(self) -> str:
        return self.inputs_hash

    def filter_by_split(self, split: str) -> EvaluationData:
        return replace(
            self, items=[item for item in self.items if item.split == split], unfiltered=self.unfiltered or self
        )

    def __len__(self) -> int:
        return len(self.items)

    def read_sample(self, position: int) -> Sample:
        item = self.items[position]
        sample: Sample = item.content.read_sample()
        name = item.content.name
        try:
            level = parse_number(str(sample.labels.get("level", 0)))
        except ValueError:
            raise InputError(f"{name}: its level in metadata.csv is {sample.labels['level']!r}, not a number") from None
        subset = str(sample.labels.get("subset", "main"))
        regions = (
            sample.regions
            if sample.regions.row_count or not item.content.files.annotation
            else create_empty_scene_regions(sample.size)
        )
        return replace(
            sample,
            regions=regions,
            id=self._get_item_id(item),
            source_id=item.unit,
            subset=subset,
            level=level,
            labels=_get_item_labels(item),
        )

    def iter_labels(self) -> Iterator[Labels]:
        return map(_get_item_labels, self.items)

    def iter_ids(self) -> Iterator[str]:
        return map(self._get_item_id, self.items)

    def _get_item_id(self, item: Item) -> str:
        name: str = item.content.name
        return name if _strip_extension(name) in (self.unfiltered or self)._shared_stems else _strip_extension(name)

    @cached_property
    def _shared_stems(self) -> set[str]:
        counts = Counter(_strip_extension(item.content.name) for item in self.items)
        return {stem for stem, count in counts.items() if count > 1}


def _strip_extension(name: str) -> str:
    """Remove the file extension from `name`, but keep a trailing `#page` number."""
    file, separator, page = name.rpartition("#")
    file, page = (file, separator + page) if page.isdecimal() else (name, "")
    return f"{PurePosixPath(file).with_suffix('')}{page}"


def _get_item_labels(item: Item) -> Labels:
    labels = {name: value for name, value in item.content.metadata.labels.items() if name not in ("subset", "level")}
    directory = PurePosixPath(item.content.name).parent.name
    return labels or ({"folder": directory} if directory else {})
