"""Crops lines or words from a page: straightened, on a paper-coloured background, with their neighbours masked."""

from typing import NamedTuple

import cv2
import numpy as np

from foxing.core import MAX_SIDE, Array, Polylines, RegionKind, Regions, to_grey

_MARGIN = 0.12  # of a line's height
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_PAPER_QUANTILE = 0.85  # of a segment's intensities: bare paper, even inside a tight outline
_PAPER_TOLERANCE = 0.2  # of the ink's contrast: how far a pixel of bare paper may be from that intensity
_SUBPIXEL_BITS = 4  # fractional bits of the coordinates passed to `cv2.fillPoly`


class RegionCrop(NamedTuple):
    image: Array
    margin: int
    """The width of the paper around the region's outline, in pixels."""

    def add_padding(self, fraction: float) -> "RegionCrop":
        """Return the crop with paper added on each side, by `fraction` of its height."""
        height, width = self.image.shape[:2]
        padding = round(fraction * height)
        border_rows = np.stack([self.image[0], self.image[-1]])
        segments = np.array_split(border_rows, _count_segments(width, height), axis=1)
        paper = _interpolate_colours([np.median(segment, axis=(0, 1)) for segment in segments], width, height)
        padded = cv2.copyMakeBorder(paper, padding, padding, padding, padding, cv2.BORDER_REPLICATE)
        padded[padding : padding + height, padding : padding + width] = self.image
        return RegionCrop(padded, self.margin + padding)


class RegionExtractor:
    """Crops the `regions` of one `kind` from `image`."""

    def __init__(self, image: Array, regions: Regions, kind: str = RegionKind.LINE) -> None:
        self._image = image
        self._regions = regions
        self._boxes = regions.polygons.compute_boxes()
        self._owners = _find_owner_rows(regions, kind)

    def extract_region(self, row: int) -> RegionCrop | None:
        """Return the crop of the region at `row`, or None if it has no area on the page."""
        return _extract_region(self._image, self._regions, self._boxes, self._owners, row)


def get_complete_text(regions: Regions, row: int) -> str:
    """Return the text of the line at `row`, or "" if any of it is ignored: its crop then shows more than its text."""
    words = [word for word in regions.get_child_rows(row) if regions.kind[word] == RegionKind.WORD]
    if regions.ignore[row] or regions.ignore[words].any():
        return ""
    return " ".join((regions.text[row] or " ".join(filter(None, regions.text[words]))).splitlines()).strip()


def _find_owner_rows(regions: Regions, kind: str) -> Array:
    """Return for each leaf region (glyph, word or line) the row of the `kind` region that contains it, and else -1."""
    owners = np.where(regions.kind == kind, np.arange(regions.row_count), -1)
    for _ in (RegionKind.WORD, RegionKind.GLYPH):
        owners = np.where((owners < 0) & (regions.parent >= 0), owners[regions.parent], owners)
    owners[regions.parent[regions.parent >= 0]] = -1
    return owners


def _extract_region(image: Array, regions: Regions, boxes: Array, owners: Array, row: int) -> RegionCrop | None:
    polygon = regions.polygons[row].astype(float)
    height = 2 * cv2.contourArea(regions.polygons[row]) / max(cv2.arcLength(regions.polygons[row], True), 1)
    if height < 1:
        return None
    margin = max(2, round(_MARGIN * height))
    left, top = np.maximum(boxes[row, :2] - 4 * margin, 0).astype(int).tolist()
    right, bottom = (boxes[row, 2:] + 4 * margin).astype(int).tolist()
    window = image[top:bottom, left:right]
    if not window.size or (grid := _compute_sampling_grid(polygon, regions.baselines[row], height, margin)) is None:
        return None

    def rasterise_rows(rows: Array) -> Array:
        mask = np.zeros(window.shape[:2], np.uint8)
        for polygon_row in rows.tolist():
            points = (regions.polygons[polygon_row] - (left + 0.5, top + 0.5)) * 2**_SUBPIXEL_BITS
            cv2.fillPoly(mask, [points.round().astype(np.int32)], 255, shift=_SUBPIXEL_BITS)
        return mask

    is_near = (
        (owners >= 0) & (boxes[:, 0] < right) & (boxes[:, 2] > left) & (boxes[:, 1] < bottom) & (boxes[:, 3] > top)
    )
    target_mask = rasterise_rows(np.flatnonzero(owners == row))
    neighbour_mask = rasterise_rows(np.flatnonzero(is_near & (owners != row)))
    dilated_mask = cv2.dilate(rasterise_rows(np.array([row])), np.ones((margin + 1 | 1,) * 2, np.uint8))
    keep_mask = cv2.bitwise_or(cv2.subtract(dilated_mask, cv2.dilate(neighbour_mask, _NEIGHBOURS)), target_mask)
    if cv2.countNonZero(cv2.bitwise_and(target_mask, neighbour_mask)):
        keep_mask = cv2.subtract(keep_mask, _find_neighbour_strokes(window, target_mask > 0, neighbour_mask > 0))
    x = grid[0] - np.float32(left + 0.5)
    y = grid[1] - np.float32(top + 0.5)
    strip = cv2.remap(window, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    strip_mask = cv2.remap(keep_mask, x, y, cv2.INTER_NEAREST)
    if not strip_mask.any():
        return None
    return RegionCrop(cv2.copyTo(strip, strip_mask, _estimate_paper(strip, strip_mask > 0, window)), margin)


def _find_neighbour_strokes(window: Array, target_mask: Array, neighbour_mask: Array) -> Array:
    """Return a mask of the strokes that extend from the overlap of the outlines into a neighbour but not into the
    target.
    """
    grey = to_grey(window)
    contrast = cv2.absdiff(grey, np.full_like(grey, np.median(grey[target_mask][::5])))
    ink = cv2.threshold(contrast, 0, 255, cv2.THRESH_OTSU)[1]
    count, strokes = cv2.connectedComponents(ink)
    is_ink = ink > 0
    target_areas, neighbour_areas = (
        np.bincount(strokes[is_ink & mask], minlength=count)
        for mask in (target_mask & ~neighbour_mask, neighbour_mask & ~target_mask)
    )
    neighbour_strokes = (neighbour_areas > 10 * target_areas).astype(np.uint8)[strokes.astype(np.intp)] * np.uint8(255)
    return cv2.subtract(cv2.dilate(neighbour_strokes, _NEIGHBOURS, iterations=2), cv2.subtract(ink, neighbour_strokes))


def _compute_sampling_grid(polygon: Array, baseline: Array, height: float, margin: int) -> tuple[Array, Array] | None:
    """Return the page x and y of each pixel of the straightened line. Points are complex numbers internally."""
    outline = Polylines.from_lines([polygon]).subdivide_edges(max(height, 8.0), closed=True)[0].points @ (1, 1j)
    curve = _smooth_baseline(
        baseline if len(baseline) > 1 and np.ptp(baseline, axis=0).max() >= 1 else _estimate_baseline(polygon),
        outline,
        height,
    )
    for _ in range(2):
        tangents = np.gradient(curve)
        tangents /= np.maximum(abs(tangents), 1e-9)
        step = 1 + len(curve) // 500
        nearest = abs(outline[:, None] - curve[::step]).argmin(1) * step
        positions = (outline - curve[nearest]) * tangents[nearest].conj() + nearest
        # Some tools reverse the baselines of right-to-left text, which puts most of the outline below the baseline.
        if (curve[-1] - curve[0]).real >= -abs(
            curve[-1] - curve[0]
        ) / 2 or positions.imag.max() <= -positions.imag.min():
            break
        curve = curve[::-1]
    start = max(0, round(positions.real.min()) - margin)
    end = min(len(curve), round(positions.real.max()) + margin)
    normal_offsets = (
        np.arange(round(positions.imag.min()) - margin, round(positions.imag.max()) + margin, dtype=np.float32)[:, None]
        + 0.5
    )
    if not 0 < end - start <= MAX_SIDE or len(normal_offsets) > MAX_SIDE:
        return None
    centres = (curve + tangents / 2)[start:end].astype(np.complex64)
    tangents = tangents[start:end].astype(np.complex64)
    return centres.real - normal_offsets * tangents.imag, centres.imag + normal_offsets * tangents.real


def _estimate_baseline(polygon: Array) -> Array:
    """Return the polygon's major axis, or a horizontal line if that axis is too short or too steep to be reliable."""
    corners = cv2.boxPoints(cv2.minAreaRect(polygon.astype(np.float32))) @ (1, 1j)
    short, long = sorted(np.diff(corners[:3]), key=abs)
    direction = (
        long * np.sign(long.real) / abs(long) if abs(long) > 3 * abs(short) and abs(long.real) > abs(long) / 2 else 1
    )
    ends = corners.mean() + np.array([-1, 1]) * direction * abs(long) / 2
    return np.column_stack([ends.real, ends.imag])


def _smooth_baseline(baseline: Array, outline: Array, height: float) -> Array:
    """Resample `baseline` at each pixel, extrapolate both ends, and smooth the kinks of manual annotation."""
    points = baseline.astype(float) @ (1, 1j)
    arc_lengths = np.concatenate([[0], np.cumsum(abs(np.diff(points)))])
    curve = np.interp(np.arange(int(arc_lengths[-1]) + 1), arc_lengths, points)
    curve += np.round(curve[0]) - curve[0]  # a horizontal line is then copied without interpolation
    radius = int(3 * height) + 2
    tangent_span = min(len(curve) - 1, int(2 * height) + 1)
    extension_steps = np.arange(
        1, 2 * radius + int(max(0, np.ptp(outline.real) + np.ptp(outline.imag) - arc_lengths[-1]))
    )
    start_tangent = (curve[0] - curve[tangent_span]) / tangent_span
    end_tangent = (curve[-1] - curve[-1 - tangent_span]) / tangent_span
    curve = np.concatenate(
        [curve[0] + start_tangent * extension_steps[::-1], curve, curve[-1] + end_tangent * extension_steps]
    )
    weights = np.hanning(2 * (radius // 3) + 3)
    return np.convolve(curve, weights / weights.sum(), "valid")


def _estimate_paper(strip: Array, strip_mask: Array, window: Array) -> Array:
    """Return the paper's colour along `strip`, following any shading, as an image of the same size.

    Ink can fill half of a tight outline, so only bare paper is measured. `strip_mask` marks the line's own pixels.
    `window` is the line with its surroundings, where paper is the majority.
    """
    height, width = strip_mask.shape
    pixels = np.ascontiguousarray(strip[::2, ::2])
    grey = to_grey(pixels)
    sampled_mask = strip_mask[::2, ::2] if strip_mask[::2, ::2].any() else np.ones(grey.shape, bool)
    darkest, lightest = np.quantile(grey[sampled_mask], (0.02, 0.98))
    background = np.median(to_grey(np.ascontiguousarray(window[::3, ::3])))
    is_negative = background < darkest + (lightest - darkest) / 3
    quantile = 1 - _PAPER_QUANTILE if is_negative else _PAPER_QUANTILE
    colours = []
    for columns in np.array_split(np.arange(grey.shape[1]), _count_segments(width, height)):
        segment = np.s_[:, columns[0] : columns[-1] + 1] if sampled_mask[:, columns].mean() > 0.1 else np.s_[:, :]
        reference = np.quantile(grey[segment][sampled_mask[segment]], quantile, method="nearest")
        is_paper = np.abs(grey[segment] - float(reference)) <= _PAPER_TOLERANCE * (lightest - darkest)
        colours.append(np.median(pixels[segment][is_paper], axis=0))
    return _interpolate_colours(colours, width, height)


def _count_segments(width: int, height: int) -> int:
    """Return the number of segments along a line in which the paper's colour is measured separately."""
    return max(1, width // (3 * height))


def _interpolate_colours(colours: list[Array], width: int, height: int) -> Array:
    """Return an image of `width` by `height` pixels that passes through `colours` from left to right."""
    return cv2.resize(np.array([colours]).astype(np.uint8), (width, height), interpolation=cv2.INTER_LINEAR)
