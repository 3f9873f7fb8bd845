"""The sheet of paper in an image: its pixels, its size and its edges."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from foxing.core import Array, Polylines, Regions, Sample, Size, compute_box_polygon, get_image_size
from foxing.degrade.primitives.fields import compute_edge_fields, compute_page_length
from foxing.imaging import Bed, detect_bed

TOP, LEFT, BOTTOM, RIGHT = range(4)
_SIDE_CORNERS = {TOP: (0, 1), LEFT: (0, 3), BOTTOM: (3, 2), RIGHT: (1, 2)}
_WINDOW_MARGIN = 0.015  # of the page length: the bed that is kept around the sheet, for a tear to blend into
_EDGE_SEARCH_DEPTH = 0.25  # of the shorter side, on each side of the line between two corners
_EDGE_SAMPLE_COUNT = 512


@dataclass(frozen=True, eq=False)
class Sheet:
    """A sheet that fills its image. All coordinates are those of `image`."""

    image: Array
    ink_mask: Array | None
    """The sample's `ink` mask, if it has one, in the same frame."""

    @property
    def frame_size(self) -> Size:
        """The size of `image`."""
        return get_image_size(self.image)

    @property
    def size(self) -> Size:
        """The sheet's width and height along its own edges, in pixels."""
        return self.frame_size

    @property
    def length(self) -> float:
        """The page length, in pixels, with which paper degradations scale."""
        return compute_page_length(self.size)

    def count_for_density(self, density: float) -> int:
        """Return the number of objects on the sheet, for a `density` per square page length."""
        return int(np.ceil(density * self.size[0] * self.size[1] / self.length**2))

    def locate_fractions(self, fractions: Array) -> Array:
        """The points that lie at these `fractions` (...×2) of the sheet's width and height."""
        points: Array = fractions * self.size
        return points

    def locate_from_edge(self, side: int, positions: Array, depths: Array) -> Array:
        """The N×2 points `positions` pixels from the top or left end of `side`, and `depths` pixels inwards."""
        coordinates = depths if side in (TOP, LEFT) else self.size[1 - side % 2] - depths
        return np.column_stack([coordinates, positions] if side in (LEFT, RIGHT) else [positions, coordinates])

    def outline_edge_strip(self, side: int, positions: Array, depths: Array) -> Array:
        """The polygon between `side` and the line that `locate_from_edge` gives. It closes outside the sheet."""
        outside_margin = 0.02 * min(self.size) + 8
        ends = positions[[-1, 0]]
        ends = ends + outside_margin * ((ends >= self.size[side % 2]).astype(int) - (ends <= 0))
        closing_positions = np.concatenate([ends[:1], self._interpolate_closure(ends), ends[1:]])
        closing_depths = np.concatenate([depths[-1:], np.full(len(closing_positions) - 2, -outside_margin), depths[:1]])
        return self.locate_from_edge(side, np.append(positions, closing_positions), np.append(depths, closing_depths))

    def compute_rim_fields(self, grid: Size, depths: Array) -> list[Array]:
        """For the left, right, top and bottom edges, a field on `grid` that is 1 there and decays inwards.

        `depths` are the four decay lengths, in page lengths.
        """
        return compute_edge_fields(self.size, grid, depths)

    def contains_points(self, points: Array) -> Array:
        """Whether each of the N×2 `points` is on the sheet."""
        return np.asarray(((points >= 0) & (points < self.frame_size)).all(1))

    def erase_bed(self) -> Array:
        """`image` with paper in place of the bed, so that the bed is not measured as ink."""
        return self.image

    def _interpolate_closure(self, ends: Array) -> Array:
        return ends


@dataclass(frozen=True, eq=False)
class SheetOnBed(Sheet):
    """A sheet with a bed around it. `image` is a crop of the sample's image, a little larger than the sheet."""

    mask: Array
    """True on the sheet's pixels."""
    corners: Array
    """4×2, clockwise from the top left."""
    origin: Array
    """The x and y of the crop in the sample's image."""
    bed: Bed
    scan_size: Size
    """The size of the sample's image."""

    @cached_property
    def size(self) -> Size:
        top, right, bottom, left = np.linalg.norm(self.corners - np.roll(self.corners, -1, axis=0), axis=1).tolist()
        return max(1, round((top + bottom) / 2)), max(1, round((left + right) / 2))

    @property
    def window(self) -> tuple[slice, slice]:
        """The rows and columns of the crop in the sample's image."""
        left, top = self.origin.tolist()
        return np.s_[top : top + self.frame_size[1], left : left + self.frame_size[0]]

    def locate_fractions(self, fractions: Array) -> Array:
        x_fractions = fractions[..., :1]
        top = self.corners[0] + x_fractions * (self.corners[1] - self.corners[0])
        bottom = self.corners[3] + x_fractions * (self.corners[2] - self.corners[3])
        points: Array = top + fractions[..., 1:] * (bottom - top)
        return points

    def locate_from_edge(self, side: int, positions: Array, depths: Array) -> Array:
        start, chord, normal = self._get_side_axes(side)
        fractions = positions / self.size[side % 2]
        offsets = np.interp(fractions, np.linspace(0, 1, _EDGE_SAMPLE_COUNT), self._edge_offsets[side])
        points: Array = start + np.outer(fractions, chord) + np.outer(offsets + depths, normal)
        return points

    def compute_rim_fields(self, grid: Size, depths: Array) -> list[Array]:
        scale = np.divide(grid, self.frame_size)
        unit = min(self.length, 1.5 * min(self.size)) * scale.mean()
        fields = []
        for side, depth in zip((LEFT, RIGHT, TOP, BOTTOM), depths.tolist(), strict=True):
            positions = np.linspace(0, self.size[side % 2], _EDGE_SAMPLE_COUNT)
            edge = np.clip(self.locate_from_edge(side, positions, np.zeros(1)) * scale, 0, np.subtract(grid, 1))
            plane = cv2.polylines(np.ones(grid[::-1], np.uint8), [edge.astype(np.int32)], False, 0)
            fields.append(np.exp(cv2.distanceTransform(plane, cv2.DIST_L2, 5) * np.float32(-1 / (depth * unit))))
        return fields

    def contains_points(self, points: Array) -> Array:
        is_inside = super().contains_points(points)
        columns, rows = points[is_inside].astype(int).T
        is_inside[is_inside] = self.mask[rows, columns]
        return is_inside

    def erase_bed(self) -> Array:
        row = np.resize(self.bed.paper_colour[: np.atleast_3d(self.image).shape[2]], self.image.shape[1:])
        paper = np.repeat(row.astype(np.uint8)[None], len(self.image), axis=0)
        # The pixels next to the edge are a blend of paper and bed.
        interior = cv2.erode(self.mask.view(np.uint8), np.ones((2 * round(self.length / 700) + 3,) * 2, np.uint8))
        return cv2.copyTo(self.image, interior, paper)

    def sample_bed_colours(self, window: tuple[slice, slice]) -> Array:
        """An image of the bed as it would continue under the sheet, for a `window` of `image`."""
        rows, columns = window
        scale = (np.subtract(get_image_size(self._bed_colours), 1) / np.subtract(self.scan_size, 1)).tolist()
        left, top = (self.origin + np.array([columns.start, rows.start])).tolist()
        matrix = np.array([[scale[0], 0, left * scale[0]], [0, scale[1], top * scale[1]]])
        size = (columns.stop - columns.start, rows.stop - rows.start)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._bed_colours, matrix, size, None, flags, cv2.BORDER_REPLICATE)

    def clip_regions(self, regions: Regions) -> Regions:
        """The root `regions` that reach the sheet, clipped to it and moved to the frame of the sample's image."""
        if not regions.row_count:
            return regions
        polygons, is_original = regions.polygons.subdivide_edges(self.length / 200, closed=True)
        is_inside = self.contains_points(polygons.points)
        points = polygons.points.copy()
        if not is_inside.all():
            points[~is_inside] = self._find_nearest_edge_points(points[~is_inside])
        moved = Polylines.from_counts(points + self.origin, polygons.counts).simplify_lines(
            is_original, 0.5, closed=True
        )
        is_kept = np.logical_or.reduceat(is_inside, polygons.starts[:-1]) & (moved.counts >= 3)
        return replace(regions, polygons=moved).filter_rows(is_kept)

    def _find_nearest_edge_points(self, points: Array) -> Array:
        from scipy.spatial import KDTree

        contours, _ = cv2.findContours(self.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        outline = max(contours, key=len)[::2, 0] + 0.5
        nearest: Array = outline[KDTree(outline, balanced_tree=False).query(points)[1]]
        return nearest

    def _interpolate_closure(self, ends: Array) -> Array:
        return np.linspace(ends[0], ends[1], 64)

    def _get_side_axes(self, side: int) -> tuple[Array, Array, Array]:
        """The first corner of `side`, the vector to its second, and the inward unit normal."""
        start, end = self.corners[list(_SIDE_CORNERS[side])]
        chord = end - start
        normal = np.array([-chord[1], chord[0]]) / max(float(np.hypot(*chord)), 1.0)
        return start, chord, normal if side in (TOP, RIGHT) else -normal

    @cached_property
    def _edge_offsets(self) -> list[Array]:
        """For each side, how far inwards of the line between its corners the edge lies, at even steps along it."""
        search_depth = round(_EDGE_SEARCH_DEPTH * min(self.size)) + 1
        offsets = []
        for side in range(4):
            start, chord, normal = self._get_side_axes(side)
            matrix = np.column_stack([normal, chord / (_EDGE_SAMPLE_COUNT - 1), start - 0.5 - search_depth * normal])
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            rays = cv2.warpAffine(self.mask.view(np.uint8), matrix, (2 * search_depth, _EDGE_SAMPLE_COUNT), None, flags)
            first_hits = rays.argmax(1)
            # The rays at either end graze the adjacent side.
            hit_rows = np.flatnonzero(first_hits[4:-4]) + 4
            hit_offsets = first_hits[hit_rows] - search_depth - 0.5
            steps = np.arange(_EDGE_SAMPLE_COUNT)
            offsets.append(np.interp(steps, hit_rows, hit_offsets) if len(hit_rows) else np.zeros(len(steps)))
        return offsets

    @cached_property
    def _bed_colours(self) -> Array:
        colours = self.bed.estimate_hidden_colours()
        return colours if self.image.ndim == 3 else cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)


def detect_sheet(sample: Sample) -> Sheet:
    """The sheet in the image of `sample`: a `SheetOnBed` if it has a bed around it, and otherwise the whole image."""
    ink_mask = sample.masks.get("ink")
    bed = detect_bed(sample.image, ink_mask)
    if bed is None:
        return Sheet(sample.image, ink_mask)
    contours, _ = cv2.findContours(bed.is_sheet.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cell_size = np.subtract(sample.size, 1) / np.subtract(get_image_size(bed.is_sheet), 1)
    outline = np.concatenate(contours)[:, 0] * cell_size + 0.5
    margin = 2 * cell_size + _WINDOW_MARGIN * np.ptp(outline, axis=0).max()
    left, top = np.maximum(outline.min(0) - margin, 0).astype(int).tolist()
    right, bottom = np.minimum(outline.max(0) + margin, sample.size).astype(int).tolist()
    window = np.s_[top:bottom, left:right]
    origin = np.array([left, top])
    return SheetOnBed(
        image=sample.image[window],
        ink_mask=None if ink_mask is None else ink_mask[window],
        mask=bed.compute_sheet_mask(sample.image)[window],
        corners=np.clip(_find_corners(outline, cell_size.mean()), 0, sample.size) - origin,
        origin=origin,
        bed=bed,
        scan_size=sample.size,
    )


def _find_corners(outline: Array, cell_size: float) -> Array:
    """The points of `outline` that lie furthest along the diagonals of its minimal rectangle.

    Each is moved outwards by `cell_size` each way, which is what the segmentation rounds off a corner.
    """
    angle = np.radians((cv2.minAreaRect(outline.astype(np.float32))[2] + 45) % 90 - 45)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    diagonals = compute_box_polygon(np.array([[-1, -1], [1, 1]])) @ rotation
    corners: Array = outline[(outline @ diagonals.T).argmax(0)] + cell_size * diagonals
    return corners
