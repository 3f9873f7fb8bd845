"""Transforms points and regions through a warp or an occlusion, and measures the visible fraction of each."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from foxing.core import Array, Polylines, Regions, Size, compile_kernel
from foxing.geometry import Warp, is_in_frame

_OUTLINE_STEPS = 400  # outlines are subdivided at the page's longer side divided by this
_OUTLINE_TOLERANCE = 0.1  # px by which a warped outline may deviate from the exact curve
_OCCLUSION_PROBE_COUNT = 200  # along the longer side
_INTERIOR_POINT_COUNT = 400  # for measuring a region's visible fraction
_CELL_SIZE = 8  # px: the resolution at which a cover is indexed
_RETRACE_PIXELS = 1_500_000  # larger outlines are retraced on a coarser grid


@dataclass(frozen=True)
class VisibilityTracker:
    """Tracks annotations of an input of `size` that is warped by `warp`, and then occluded where `cover` is true."""

    size: Size
    warp: Warp | None
    cover: Array | None

    def track_points(self, points: Array) -> tuple[Array, Array]:
        """Return the output positions of the N×2 `points`, and a mask of those that are visible."""
        transformed, is_visible = (
            self.warp.transform_points(points) if self.warp else (points, is_in_frame(points, self.size))
        )
        if self.cover is not None:
            height, width = self.cover.shape
            x, y = np.clip(transformed[is_visible], 0, (width - 1, height - 1)).astype(int).T
            is_visible[is_visible] = ~self.cover[y, x]
        return transformed, is_visible

    def track_regions(self, regions: Regions) -> Regions:
        """Return `regions` in the output frame, with their visible fractions updated."""
        polygons, is_clipped = self._warp_polylines(regions.polygons, closed=True)
        baselines, _ = self._warp_polylines(regions.baselines, closed=False)
        candidates = np.flatnonzero(is_clipped | self._find_occlusion_candidates(regions.polygons, polygons))
        visible = regions.visible.copy()
        if len(candidates):
            fractions = self._measure_visible_fractions(regions.polygons.select_lines(candidates))
            visible[candidates] *= fractions
            if self.warp:
                # Part of an outline may be folded back or out of frame, so it is retraced from the visible pixels.
                clipped_rows = candidates[(fractions > 0) & is_clipped[candidates]].tolist()
                polygons = polygons.replace_lines(
                    {row: self._retrace_polygon(regions.polygons[row], polygons[row]) for row in clipped_rows}
                )
                baseline_rows = [row for row in clipped_rows if len(baselines[row])]
                baselines = baselines.replace_lines(
                    {row: self._clip_baseline(regions.baselines[row]) for row in baseline_rows}
                )
        return replace(regions, polygons=polygons, baselines=baselines, visible=visible)

    def _warp_polylines(self, lines: Polylines, closed: bool) -> tuple[Polylines, Array]:
        """Return the warped lines, and a mask of those that are no longer completely visible."""
        if not self.warp:
            return lines, np.zeros(len(lines), bool)
        step = max(self.size) / _OUTLINE_STEPS if self.warp.matrix is None else np.inf
        dense, original = lines.subdivide_edges(max(step, 2.0), closed)
        transformed, is_visible = self.warp.transform_points(dense.points)
        clipped_indexes = np.searchsorted(dense.starts, np.flatnonzero(~is_visible), side="right") - 1
        warped = Polylines(transformed.astype(np.float32), dense.starts).simplify_lines(
            original, _OUTLINE_TOLERANCE, closed
        )
        return warped, np.bincount(clipped_indexes, minlength=len(lines)) > 0

    def _find_occlusion_candidates(self, input_polygons: Polylines, warped_polygons: Polylines) -> Array:
        """Return a mask of the polygons whose bounding box contains an occluded point."""
        is_candidate = np.zeros(len(input_polygons), bool)
        if self.cover is not None:
            is_candidate |= _find_overlapping_boxes(
                _find_occupied_cells(self.cover), warped_polygons.compute_boxes() / _CELL_SIZE
            )
        if self.warp and self.warp.matrix is None and not self.warp.smooth:
            step = max(2.0, max(self.size) / _OCCLUSION_PROBE_COUNT)
            x, y = np.meshgrid(*(np.minimum(np.arange(0, side, step) + step / 2, side) for side in self.size))
            is_occluded = ~self.warp.transform_points(np.column_stack([x.ravel(), y.ravel()]))[1]
            if is_occluded.any():
                is_candidate |= _find_overlapping_boxes(
                    is_occluded.reshape(x.shape), input_polygons.compute_boxes() / step
                )
        return is_candidate

    def _measure_visible_fractions(self, polygons: Polylines) -> Array:
        probes = polygons.sample_interior_points(_INTERIOR_POINT_COUNT)
        is_in_input = is_in_frame(probes.points, self.size)
        is_visible = self.track_points(probes.points)[1] & is_in_input
        starts = probes.starts[:-1]
        fractions: Array = np.add.reduceat(is_visible, starts) / np.maximum(np.add.reduceat(is_in_input, starts), 1)
        return fractions

    def _retrace_polygon(self, input_polygon: Array, warped_polygon: Array) -> Array:
        """Return the contour of the output pixels whose input position is inside `input_polygon`."""
        assert self.warp
        left, top = np.maximum(warped_polygon.min(0) - 2, 0).astype(int).tolist()
        right, bottom = np.minimum(warped_polygon.max(0) + 3, self.warp.size).astype(int).tolist()
        clamped: Array = np.clip(warped_polygon, 0, self.warp.size)
        if right <= left or bottom <= top:
            return clamped
        step = int(np.ceil(np.sqrt((right - left) * (bottom - top) / _RETRACE_PIXELS)))
        origin, end = np.clip([input_polygon.min(0) - step, input_polygon.max(0) + step], 0, self.size)
        stencil = np.zeros(((end - origin)[::-1] / step).astype(int) + 1, np.uint8)
        cv2.fillPoly(stencil, [np.round(((input_polygon - origin) / step - 0.5) * 16).astype(np.int32)], 1, shift=4)
        grid = self.warp.compute_grid(left, top, right, bottom, step)
        x, y = ((grid[axis] + float(0.5 - origin[axis] - step / 2)) / step for axis in range(2))
        output_mask = cv2.copyMakeBorder(cv2.remap(stencil, x, y, cv2.INTER_NEAREST), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
        contours, _ = cv2.findContours(
            cv2.dilate(output_mask, np.ones((3, 3), np.uint8)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        if not contours:
            return clamped
        outline = (
            cv2.approxPolyDP(contours[0], 0.7, True) if len(contours) == 1 else cv2.convexHull(np.vstack(contours))
        )
        x0, y0, width, height = cv2.boundingRect(output_mask)
        tolerance = 0.5 if step == 1 else 1  # on a coarser grid, the true edge may be a whole step further out
        clipped = np.clip(
            outline[:, 0], (x0 - tolerance, y0 - tolerance), (x0 + width - 1 + tolerance, y0 + height - 1 + tolerance)
        )
        traced: Array = np.clip((clipped - 1) * step + (left + 0.5, top + 0.5), 0, self.warp.size)
        return traced

    def _clip_baseline(self, baseline: Array) -> Array:
        """Return the part of `baseline` that is visible after the warp."""
        assert self.warp
        transformed, is_visible = self.warp.transform_points(
            Polylines.from_lines([baseline]).subdivide_edges(1.0, closed=False)[0].points
        )
        if is_visible.sum() < 2:
            return np.empty((0, 2))
        return cv2.approxPolyDP(transformed[is_visible].astype(np.float32), _OUTLINE_TOLERANCE, False)[:, 0]


@compile_kernel
def _find_occupied_cells(cover: Array) -> Array:
    """Return a mask of the cells that contain a true pixel of `cover`."""
    height, width = cover.shape
    cells = np.zeros((-(-height // _CELL_SIZE), -(-width // _CELL_SIZE)), np.bool_)
    columns = np.empty(width, np.bool_)
    for row in range(len(cells)):
        columns[:] = False
        for y in range(row * _CELL_SIZE, min(height, (row + 1) * _CELL_SIZE)):
            line = cover[y]
            for x in range(width):
                columns[x] |= line[x]
        for x in range(width):
            if columns[x]:
                cells[row, x // _CELL_SIZE] = True
    return cells


def _find_overlapping_boxes(mask: Array, boxes: Array) -> Array:
    """Return a mask of the `boxes` that contain a true cell of `mask`."""
    sums = cv2.integral(mask.view(np.uint8))
    limit = mask.shape[::-1]
    left, top = np.clip(boxes[:, :2], 0, limit).astype(int).T
    right, bottom = np.clip(boxes[:, 2:] + 1, 0, limit).astype(int).T
    is_overlapping: Array = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0
    return is_overlapping
