"""Reads a Hugging Face `datasets` dataset as samples, by its column names."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from foxing.core import (
    InputError,
    Label,
    Region,
    RegionKind,
    Regions,
    Sample,
    Size,
    compute_box_polygon,
    get_image_size,
    import_extra,
    suggest_name,
)
from foxing.formats import get_image_suffixes, normalize_transcription, pack_colours, read_frame, to_page_array
from foxing.runtime import list_files_recursively
from foxing.sources.scans.masks import MaskEncoding
from foxing.sources.scans.matching import SPLIT_ALIASES

ROLES = ("image", "text", "label", "labels", "ink", "staff", "semantic", "objects", "id", "group", "subset", "level")
_COLUMN_ALIASES = {"text": ("transcription",), "id": ("image_id", "file_name"), "group": ("source_id",)}
_SAVED_DATASET_FILES = ("dataset_dict.json", "state.json")


def is_column_dataset(path: Path) -> bool:
    """Whether `path` is Parquet or `save_to_disk` output, and not a directory of images that has a table."""
    if any((path / name).is_file() for name in _SAVED_DATASET_FILES):
        return True
    return bool(_list_parquet_files(path, 3)) and not any(
        file.suffix.lower() in get_image_suffixes() for file in path.glob("*")
    )


def open_columns(dataset: Any, columns: Mapping[str, str]) -> dict[str, "ColumnReader"]:
    """Return a reader for each split. Nothing is downloaded.

    Args:
        dataset: A local path, a `Dataset` or a `DatasetDict`.
        columns: The column for each of the `ROLES`, where its name differs from the role's.
    """
    name = os.fspath(dataset) if isinstance(dataset, str | os.PathLike) else "the dataset"
    tables = _load_splits(Path(dataset)) if isinstance(dataset, str | os.PathLike) else dataset
    tables = tables if isinstance(tables, Mapping) else {str(getattr(tables, "split", None) or "main"): tables}
    if not tables or not all(hasattr(table, "features") and hasattr(table, "__len__") for table in tables.values()):
        raise InputError(
            f"{name}: expected a directory, or a datasets.Dataset (not a streaming one), not {type(dataset).__name__}"
        )
    tables_by_split = {
        SPLIT_ALIASES.get(str(split), str(split).partition("[")[0]): table for split, table in tables.items()
    }
    return {split: ColumnReader(table, columns, name, split) for split, table in tables_by_split.items()}


class ColumnReader:
    """Reads one split's `table`. `columns` maps roles to columns; a column named after its role may be omitted."""

    def __init__(self, table: Any, columns: Mapping[str, str], name: str, split: str) -> None:
        self.name = name
        self.split = split
        features = table.features
        for role, column in columns.items():
            if role not in ROLES:
                raise InputError(f"columns: there is no role {role!r}; {suggest_name(role, ROLES)}")
            if column not in features:
                raise InputError(f"{name}: has no column {column!r}; {suggest_name(column, features)}")
        unassigned = [column for column in features if column not in columns.values()]
        default_names = {role: (role, f"mask_{role}", *_COLUMN_ALIASES.get(role, ())) for role in ROLES}
        self.roles = {
            role: next(filter(unassigned.__contains__, names), "") for role, names in default_names.items()
        } | dict(columns)
        unused = (column for column in unassigned if column not in self.roles.values())
        image_columns = [column for column in unused if type(features[column]).__name__ == "Image"]
        if not self.roles["image"] and len(image_columns) != 1:
            raise InputError(
                f"{name}: say which column holds the image, as in image=NAME; {suggest_name('', features)}"
            )
        self.roles["image"] = self.roles["image"] or image_columns[0]
        self.roles = {role: column for role, column in self.roles.items() if column}
        self._features = features
        self._rows = table.select_columns(list(dict.fromkeys(self.roles.values()))).with_format("arrow")

    def __len__(self) -> int:
        return len(self._rows)

    def get_class_names(self, role: str) -> Sequence[str]:
        return _get_class_names(self._features.get(self.roles.get(role)))

    def iterate_labels(self) -> Iterator[dict[str, Label]]:
        label_columns = [self.roles[role] for role in ("label", "labels") if role in self.roles]
        for batch in self._rows.select_columns(label_columns).iter(1000) if label_columns else ():
            yield from map(self._convert_labels, batch.to_pylist())

    def iterate_ids(self) -> Iterator[str]:
        if self._has_unique_ids:
            return map(str, self._rows.unique(self.roles["id"]))
        return (f"{self.split}-{index:06d}" for index in range(len(self)))

    def read_sample(self, index: int) -> Sample:
        row = self._rows[index].to_pylist()[0]
        try:
            return self._convert_row(row, index)
        except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
            raise InputError(f"{self.name}, row {index} of {self.split}: {error}") from error

    @cached_property
    def _has_unique_ids(self) -> bool:
        return "id" in self.roles and len(self._rows.unique(self.roles["id"])) == len(self)

    def _convert_row(self, row: Mapping[str, Any], index: int) -> Sample:
        cells = {role: row[column] for role, column in self.roles.items() if row[column] is not None}
        image = to_page_array(_decode_image_cell(cells.get("image")))
        masks = dict[str, Any]()
        for role in (role for role in ("ink", "staff", "semantic") if role in cells):
            if (decoded := _decode_image_cell(cells[role])).size != image.shape[1::-1]:
                raise ValueError(f"the {role} mask is not of the image's size")
            if role == "semantic":
                masks[role] = pack_colours(to_page_array(decoded)) if "RGB" in decoded.mode else np.asarray(decoded)
            else:
                masks[role] = MaskEncoding.from_mask(decoded, image).decode_mask(decoded)
        if not isinstance(cells.get("text", ""), str):
            raise TypeError(f"the column {self.roles['text']!r} holds a {type(cells['text']).__name__}, not text")
        name = str(cells.get("id")) if self._has_unique_ids else f"{self.split}-{index:06d}"
        regions = self._convert_objects(cells.get("objects") or [])
        return Sample(
            image,
            masks=masks,
            regions=Regions.from_roots(regions)
            if regions or "objects" not in cells
            else create_empty_scene_regions(get_image_size(image)),
            text=normalize_transcription(cells["text"]) if "text" in cells else None,
            labels=self._convert_labels(row),
            id=name,
            source_id=str(cells.get("group", name)),
            subset=str(cells.get("subset", "main")),
            level=float(cells.get("level", 0)),
        )

    def _convert_labels(self, row: Mapping[str, Any]) -> dict[str, Label]:
        labels: dict[str, Label] = {}
        for role in ("label", "labels"):
            value = row.get(self.roles.get(role, ""))
            names = self.get_class_names(role)
            if isinstance(value, dict):
                labels |= {
                    key: tuple(element) if isinstance(element, list) else element for key, element in value.items()
                }
            elif isinstance(value, list):
                labels[role] = tuple(names[element] if names else str(element) for element in value)
            elif value is not None and not (names and value < 0):  # a hidden test label is -1
                labels[role] = names[value] if names else value
        return labels

    def _convert_objects(self, objects: Any) -> list[Region]:
        """Convert `objects`, as parallel lists or records, each with a `bbox` (x, y, width, height) and category."""
        if isinstance(objects, dict):
            objects = [dict(zip(objects, values, strict=True)) for values in zip(*objects.values(), strict=True)]
        regions = list[Region]()
        for entry in objects:
            key = next((key for key in ("category", "label", "category_id") if key in entry), None)
            if not key or "bbox" not in entry:
                raise ValueError(f"an object needs a bbox and a category, and has {', '.join(entry)}")
            feature = self._features[self.roles["objects"]]
            names = _get_class_names(getattr(feature, "feature", feature)[key])
            (x, y, width, height) = entry["bbox"]
            kind = names[entry[key]] if names else str(entry[key])
            corners = np.array([(x, y), (x + width, y + height)])
            regions.append(
                Region(kind, compute_box_polygon(corners), ignore=bool(entry.get("iscrowd")), id=str(len(regions)))
            )
        return regions


def create_empty_scene_regions(size: Size) -> Regions:
    """Return the regions of an image of `size` that is annotated as empty, as opposed to unannotated."""
    return Regions.from_roots([Region(RegionKind.SCENE, compute_box_polygon(np.array([(0, 0), size])))])


def _get_class_names(feature: Any) -> Sequence[str]:
    return list(getattr(getattr(feature, "feature", feature), "names", ()))


def _decode_image_cell(cell: Any) -> Image.Image:
    if isinstance(cell, list):
        return Image.fromarray(np.array(cell, np.uint8))
    data, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if not isinstance(data, bytes) and not path:
        raise TypeError(f"expected an image, not {cell!r:.40}; cast the column to datasets.Image()")
    return read_frame(data or Path(str(path)))[0]


def _list_parquet_files(path: Path, depth: int | None = None) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".parquet" else []
    if depth:
        return [file for level in range(depth) for file in path.glob("*/" * level + "*.parquet")]
    return [file for file in list_files_recursively(path) if file.suffix == ".parquet"]


def _load_splits(path: Path) -> Any:
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if not is_column_dataset(path):
        raise InputError(f"{path}: holds no Parquet file, and was not written by `save_to_disk`")
    datasets = import_extra("datasets", "datasets")
    splits = defaultdict[str, list[str]](list)
    for file in _list_parquet_files(path):
        words = file.relative_to(path.parent).as_posix().lower().replace("-", "/").replace(".", "/").split("/")
        splits[next((SPLIT_ALIASES[word] for word in words[::-1] if word in SPLIT_ALIASES), "main")].append(str(file))
    try:
        if not splits:
            return datasets.load_from_disk(str(path))
        return {split: datasets.Dataset.from_parquet(files) for split, files in splits.items()}
    except Exception as error:  # `datasets` raises many exception types for a corrupt dataset
        raise InputError(f"{path}: cannot be read as a dataset ({error.__cause__ or error})") from error
