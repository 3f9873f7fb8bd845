"""Converts a sample's regions to object annotations with numbered categories, for detection formats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, Polylines, RegionKind
from foxing.formats.encoded_sample import EncodedSample
from foxing.formats.markup.partial_lines import PARTIAL_TEXT, find_partial_lines
from foxing.ground_truth import propagate_ignore


@dataclass(frozen=True)
class ObjectAnnotation:
    category: int
    """The zero-based index of `name` among the categories."""
    name: str
    parent: int
    """The index of the nearest ancestor among the sample's objects, or -1."""
    polygon: Array
    box: list[float]
    """Left, top, width, height."""
    baseline: Array
    ignore: bool
    text: str | None
    """None if it is ignored, or is a line with an ignored word."""
    label: str | None
    partial_text: str | None
    """The legible text of a line with an ignored word."""
    id: str | None
    visible: float

    def to_dict(self) -> dict[str, object]:
        """Return the fields as JSON-serializable values."""
        lines = {"polygon": self.polygon.tolist(), "baseline": self.baseline.tolist()}
        return {
            "kind": self.name,
            "parent": self.parent,
            "text": self.text or "",
            PARTIAL_TEXT: self.partial_text or "",
            "label": self.label or "",
            "id": self.id or "",
            "visible": round(self.visible, 4),
            "ignore": self.ignore,
            **lines,
        }


def extract_objects(sample: EncodedSample, categories: Sequence[str]) -> Iterator[ObjectAnnotation]:
    """Yield the regions of `sample` whose category is in `categories`, clipped to the image.

    The category of a scene's object is its label; that of any other region is its kind.
    """
    regions = sample.regions
    category_indexes = {name: index for index, name in enumerate(categories)}
    polygons, baselines = (
        Polylines(np.clip(lines.points.astype(float), 0, sample.size).round(2), lines.starts)
        for lines in (regions.polygons, regions.baselines)
    )
    corners = np.clip(regions.polygons.compute_boxes().astype(float), 0, np.tile(sample.size, 2)).round(2)
    boxes = np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(2)
    nearest_objects = {-1: -1}
    object_count = 0
    is_ignored = propagate_ignore(regions)
    is_partial = find_partial_lines(regions)
    for row, (kind, parent) in enumerate(zip(regions.kind, regions.parent.tolist(), strict=True)):
        nearest_objects[row] = parent_index = nearest_objects[parent]
        name = kind
        label = regions.label[row]
        if kind == RegionKind.PIECE and label:
            name = label
            label = None
        if name in category_indexes and boxes[row, 2:].all():
            ignore = bool(is_ignored[row])
            box = boxes[row].tolist()
            text = None if ignore else regions.text[row] or None
            yield ObjectAnnotation(
                category=category_indexes[name],
                name=name,
                parent=parent_index,
                polygon=polygons[row],
                box=box,
                baseline=baselines[row],
                ignore=ignore,
                text=None if is_partial[row] else text,
                label=label,
                partial_text=text if is_partial[row] else None,
                id=regions.id[row],
                visible=float(regions.visible[row]),
            )
            nearest_objects[row] = object_count
            object_count = object_count + 1


def compute_bbox(points: Array) -> list[float]:
    """Return the left, top, width and height of the box around `points`."""
    low = points.min(0).astype(float)
    high = points.max(0).astype(float)
    return [round(float(value), 2) for value in (*low, *(high - low))]


def compute_polygon_area(polygon: Array) -> float:
    return round(cv2.contourArea(polygon.astype(np.float32)), 2)
