"""Reads a COCO object detection file, one image at a time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from foxing.core import MAX_SIDE, Array, InputError, Polylines, Regions, Size, compute_box_polygon, validate_image_size
from foxing.formats.coco.rle import decode_runs
from foxing.formats.markup.document import PageAnnotation
from foxing.formats.markup.partial_lines import PARTIAL_TEXT
from foxing.formats.text import cache_large_files, open_bytes
from foxing.imaging import trace_instance_contours

Record = dict[str, Any]
_MAX_BYTES = 2_000_000_000


@dataclass(frozen=True)
class CocoImage:
    """One entry of `images`. Its annotations are kept as JSON text, which takes a tenth of the memory."""

    record: Record
    annotations_json: str
    annotation_count: int
    categories: Mapping[Any, str]

    @property
    def path(self) -> PureWindowsPath:
        return PureWindowsPath(self.record["file_name"])

    def parse_annotations(self) -> list[Record]:
        """Return the annotations with parents before their children, and otherwise in the file's order."""
        annotations: list[Record] = json.loads(self.annotations_json)
        ids = {annotation.get("id") for annotation in annotations} - {None}
        children_by_parent = dict[Any, list[Record]]()
        for annotation in annotations:
            parent_id = annotation.get("parent_id")
            children_by_parent.setdefault(parent_id if parent_id in ids else None, []).append(annotation)
        ordered = []
        stack = children_by_parent.pop(None, [])[::-1]
        while stack:
            ordered.append(stack.pop())
            stack += children_by_parent.pop(ordered[-1].get("id"), [])[::-1]
        if children_by_parent:
            raise InputError(f"annotation {next(iter(children_by_parent))}: it is its own ancestor, by parent_id")
        return ordered

    def read_page(self, size: Size) -> PageAnnotation:
        """Return the annotations as regions. `size` is used if the file specifies no size."""
        with _convert_parse_errors(f"image {self.record['id']}"):
            size = int(self.record.get("width") or size[0]), int(self.record.get("height") or size[1])
            validate_image_size(size, f"image {self.record['id']}")
            annotations = self.parse_annotations()
        rows = dict[Any, int]()
        polygons = []
        baselines = []
        columns = {name: list[Any]() for name in ("kind", "parent", "id", "text", "label", "ignore")}
        parent_ids = {annotation.get("parent_id") for annotation in annotations}
        for row, annotation in enumerate(annotations):
            with _convert_parse_errors(f"annotation {annotation.get('id', row + 1)}"):
                if annotation["category_id"] not in self.categories:
                    raise InputError(f"there is no category {annotation['category_id']!r}")
                polygons.append(_read_polygon(annotation, size))
                baselines.append(_parse_points(annotation["baseline"]) if annotation.get("baseline") else None)
                text, label = (
                    annotation[key] if isinstance(annotation.get(key), str) else None for key in ("text", "label")
                )
                ignore = any(annotation.get(key) in (1, "1") for key in ("iscrowd", "ignore"))
                if not text and isinstance(annotation.get(PARTIAL_TEXT), str):
                    text = annotation[PARTIAL_TEXT]
                    ignore = ignore or annotation.get("id") not in parent_ids  # only its words locate what is missing
                parent = rows.get(annotation.get("parent_id"), -1)
                identifier = str(annotation.get("id", row + 1))
                values = self.categories[annotation["category_id"]], parent, identifier, text or None, label, ignore
                for column, value in zip(columns.values(), values, strict=True):
                    column.append(value)
                    str(value).encode()  # rejects a lone surrogate, which JSON can express and UTF-8 cannot
                rows[identifier if annotation.get("id") is None else annotation["id"]] = row
        regions = Regions.from_columns(Polylines.from_lines(polygons), Polylines.from_lines(baselines), **columns)
        return PageAnnotation(self.path.name, size, regions)


@dataclass(frozen=True)
class CocoFile:
    """A parsed COCO file."""

    header: Record
    """All top-level keys except `images` and `annotations`."""
    images: Sequence[CocoImage]


@cache_large_files
def read_coco(path: Path) -> CocoFile | None:
    """Read the file at `path`. Returns None for other JSON, such as COCO's captions, panoptic segments or results."""
    with open_bytes(path, _MAX_BYTES) as data:
        try:
            header = json.loads(data)
        except (ValueError, RecursionError) as error:
            if b'"images"' in data and b'"file_name"' in data:
                raise InputError(f"not valid JSON: {error}") from error
            return None
        if not isinstance(header, dict) or not {"images", "annotations"} <= header.keys():
            return None
        images = header.pop("images")
        annotations = header.pop("annotations")
        if not _has_record_with_key(images, "file_name") or _has_record_with_key(annotations, "segments_info"):
            return None
        if "categories" not in header and not _has_record_with_key(annotations, "category_id"):
            return None
        with _convert_parse_errors("invalid COCO structure"):
            categories = {record["id"]: _get_category_name(record) for record in header["categories"]}
            by_image: dict[Any, list[Record]] = {image["id"]: [] for image in images if image["file_name"].strip()}
            if len(by_image) < len(images):
                raise InputError("two images have the same id, or one has no file_name")
            for record in annotations:
                if record["image_id"] not in by_image:
                    raise InputError(f"annotation {record.get('id')} refers to unlisted image {record['image_id']!r}")
                by_image[record["image_id"]].append(record)
            pairs = zip(images, by_image.values(), strict=True)
            return CocoFile(
                header, [CocoImage(image, json.dumps(records), len(records), categories) for image, records in pairs]
            )


def _has_record_with_key(records: object, key: str) -> bool:
    return isinstance(records, list) and any(isinstance(record, dict) and key in record for record in records)


def _get_category_name(category: Record) -> str:
    if category["name"] is None or not (name := str(category["name"]).strip()):
        raise InputError(f"category {category['id']} has no name")
    return name


def _parse_points(values: Sequence[float], values_per_point: int = 2) -> Array:
    points = np.array(values, float).reshape(-1, values_per_point)
    if not (np.abs(points) <= 2 * MAX_SIDE).all():
        raise InputError("a point is not a number, or lies far outside any image")
    return points


def read_rings(annotation: Record) -> list[Array]:
    """Return the polygons in the segmentation of `annotation`, or none if it is run-length encoded."""
    segmentation = annotation.get("segmentation") or []
    if isinstance(segmentation, dict):
        return []
    rings = segmentation if all(isinstance(item, list) for item in segmentation) else [segmentation]
    return [_parse_points(ring) for ring in rings if ring]


def read_keypoints(annotation: Record) -> Array:
    """Return the keypoints of `annotation` as N×3: x, y, and a visibility flag that is 0 if unlabelled."""
    with _convert_parse_errors(f"annotation {annotation.get('id')}: keypoints must be triples of x, y and a flag"):
        return _parse_points(annotation.get("keypoints") or (), 3)


def read_box(annotation: Record) -> Array:
    """Return the `bbox` of `annotation` as a polygon."""
    left, top, width, height = map(float, annotation["bbox"])
    return compute_box_polygon(_parse_points([left, top, left + width, top + height]))


def _read_polygon(annotation: Record, size: Size) -> Array:
    """Several rings are joined by zero-width bridges, so that filling the one polygon gives the object's mask."""
    if isinstance(rle := annotation.get("segmentation"), dict) and rle and (mask := decode_runs(rle, size)).any():
        rows = np.flatnonzero(mask.any(1))
        columns = np.flatnonzero(mask.any(0))
        window = np.ascontiguousarray(mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], np.uint8)
        contour: Array = trace_instance_contours(window, np.array([1]))[0].points + np.array([columns[0], rows[0]])
        return contour
    rings = [ring for ring in read_rings(annotation) if len(ring) > 2]
    if len(rings) < 2:
        return rings[0] if rings else read_box(annotation)
    return np.vstack([part for ring in rings for part in (ring, ring[:1], rings[0][:1])])


@contextmanager
def _convert_parse_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{subject}: {error} is missing") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{subject}: {error}") from error
