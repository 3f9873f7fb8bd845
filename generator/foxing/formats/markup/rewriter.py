"""Rewrites an annotation file for a degraded page, in its original format and with all unrecognised content kept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from foxing.core import Array, Polylines, RegionKind, Regions, Size, compute_box_polygon
from foxing.formats.markup.added_text import write_added_text
from foxing.formats.markup.document import ElementGeometry, MarkupDocument
from foxing.formats.markup.partial_lines import find_partial_lines
from foxing.formats.markup.xml_tree import Element

_TRACKING_ID_PREFIX = "\0"  # marks the id of a region that is tracked through the degradations


@dataclass(frozen=True)
class SpatialGroundTruth:
    """Everything in an annotation that has coordinates. It is degraded as a sample's ground truth."""

    regions: Regions
    keypoints: Array = field(default_factory=lambda: np.empty((0, 2)))
    masks: Mapping[str, Array] = field(default_factory=dict)


def assign_tracking_ids(regions: Regions, polygons: Sequence[Array], baselines: Sequence[Array | None] = ()) -> Regions:
    """Append a region for each of `polygons` and `baselines` to `regions`, and give every row a tracking id."""
    combined = regions + Regions.from_columns(
        Polylines.from_lines(polygons), Polylines.from_lines(baselines), kind=RegionKind.OUTLINE
    )
    return replace(combined, id=np.array([f"{_TRACKING_ID_PREFIX}{row}" for row in range(combined.row_count)], object))


def map_visible_rows(regions: Regions) -> dict[int, int]:
    """Map the original row of each tracked region that is still visible to its row in the degraded `regions`."""
    return {
        int(region_id[1:]): row
        for row, region_id in enumerate(regions.id)
        if region_id and region_id.startswith(_TRACKING_ID_PREFIX)
    }


class MarkupRewriter:
    """Rewrites one page, once. Degrade `ground_truth`, and pass the resulting regions to `rewrite_annotation`.

    Args:
        document: Is modified, so it must be a copy.
        size: The page's size, in the file's unit.
    """

    def __init__(self, document: MarkupDocument, size: Size) -> None:
        self._document = document
        region_elements = [region for region, _ in self._document.region_rows]
        all_regions = self._document.read_page().regions
        is_element = np.arange(all_regions.row_count) < len(region_elements)  # the others are added text
        regions = all_regions.filter_rows(is_element)
        others = list(self._document.find_other_geometries({region.element for region in region_elements}))
        self._geometries = [
            ElementGeometry(region.element, regions.polygons[row], region.baseline)
            for row, region in enumerate(region_elements)
        ]
        self._geometries += others
        # An extra horizontal baseline through the page's centre measures the rotation.
        polygons = [*(geometry.polygon for geometry in others), compute_box_polygon(np.array([(0, 0), size]))]
        baselines = [*(geometry.baseline for geometry in others), np.array([(0.2, 0.5), (0.8, 0.5)]) * size]
        self._tracked_regions = assign_tracking_ids(regions, polygons, baselines)
        self.ground_truth = SpatialGroundTruth(self._tracked_regions + all_regions.filter_rows(~is_element))

    def rewrite_annotation(self, after: Regions, image_name: str, size: Size) -> bytes:
        """Return the bytes of the updated file.

        Args:
            after: The degraded regions, in the unit of the output file.
            image_name: The file name of the degraded image.
            size: The size of the degraded page, in the same unit.
        """
        before = self._tracked_regions
        rows = map_visible_rows(after)
        document = self._document
        probe_row = rows.pop(before.row_count - 1, None)
        if probe_row is not None and len(probe_baseline := after.baselines[probe_row]):
            dx, dy = (probe_baseline[-1] - probe_baseline[0]).tolist()
            if abs(degrees := math.degrees(math.atan2(-dy, dx))) > 0.005:
                document.rotate_angles(degrees)
        visible_descendants: dict[Element, list[int]] = {}
        polygons, baselines = (
            replace(lines, points=np.clip(lines.points, 0, size)) for lines in (after.polygons, after.baselines)
        )
        for old_row, row in rows.items():
            element, polygon, _, box_index = self._geometries[old_row]
            if not is_unmoved(polygon, after.polygons[row]):
                baseline = baselines[row] if len(baselines[row]) else None
                document.set_geometry(ElementGeometry(element, polygons[row], baseline, box_index))
            for ancestor in element.iterancestors():
                visible_descendants.setdefault(ancestor, []).append(row)
        for old_row, geometry in enumerate(self._geometries):
            if old_row in rows:
                continue
            # If a descendant is visible, the element's polygon was wrong, and their bounding box replaces it.
            if geometry.box_index is None and geometry.element in visible_descendants:
                descendant_rows = np.array(visible_descendants[geometry.element])
                bounds = compute_box_polygon(after.polygons.select_lines(descendant_rows).points)
                document.set_geometry(ElementGeometry(geometry.element, np.clip(bounds, 0, size)))
            else:
                document.remove_geometry(geometry)
        # Legibility is decided per word, so a glyph keeps its text as long as its word does.
        for old_row, row in rows.items():
            if before.kind[old_row] in (RegionKind.OUTLINE, RegionKind.GLYPH):
                continue
            if after.ignore[row] and not before.ignore[old_row]:
                document.update_text(self._geometries[old_row].element, None)
            elif after.text[row] != before.text[old_row]:
                document.update_text(self._geometries[old_row].element, after.text[row])
        is_partial = find_partial_lines(after)
        for old_row, row in rows.items():
            if is_partial[row]:
                document.withhold_line_label(self._geometries[old_row].element)
        write_added_text(document.page, after)
        return document.serialize_page(image_name, size)


def validate_rewritable(document: MarkupDocument) -> None:
    """Raise `InputError` if `document` has a malformed angle or non-region coordinate, which reading does not parse."""
    list(document.find_other_geometries({region.element for region, _ in document.region_rows}))
    document.copy().rotate_angles(0)


def is_unmoved(before: Array, after: Array) -> bool:
    """Whether the polygons `before` and `after` have the same points, within 0.01."""
    return before.shape == after.shape and bool(np.abs(before - after).max() < 0.01)
