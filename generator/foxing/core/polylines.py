"""Polygons or open polylines packed into two arrays, so that thousands of outlines are transformed in one call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from foxing.core.arrays import Array
from foxing.core.jit import compile_kernel


@dataclass(frozen=True, eq=False)
class Polylines:
    """Line `i` is `points[starts[i]:starts[i + 1]]`, and may be empty."""

    points: Array
    starts: Array

    @classmethod
    def from_lines(cls, lines: Iterable[ArrayLike | None]) -> "Polylines":
        """Pack `lines`, each of which is N×2 points, or None for an empty line."""
        arrays = [np.asarray(() if line is None else line, np.float32).reshape(-1, 2) for line in lines]
        return cls.from_counts(np.concatenate([np.empty((0, 2), np.float32), *arrays]), [len(line) for line in arrays])

    @classmethod
    def from_counts(cls, points: Array, counts: ArrayLike) -> "Polylines":
        """Split the N×2 `points` into consecutive lines, with `counts` points in each."""
        starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        return cls(np.ascontiguousarray(points, np.float32).reshape(-1, 2), starts)

    @classmethod
    def from_array(cls, lines: Array) -> "Polylines":
        """Pack the N×K×2 array `lines` as N lines of K points."""
        return cls.from_counts(lines, np.full(len(lines), lines.shape[1]))

    @classmethod
    def from_parts(cls, parts: Sequence["Polylines"]) -> "Polylines":
        """Concatenate the lines of `parts`."""
        return cls.from_counts(np.concatenate([p.points for p in parts]), np.concatenate([p.counts for p in parts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Array:
        return self.points[self.starts[index] : self.starts[index + 1]]

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    def select_lines(self, rows: Array) -> "Polylines":
        """Return the lines at the indexes `rows`, in that order."""
        counts = self.counts[rows]
        shift = self.starts[rows] - (np.cumsum(counts) - counts)
        return self.from_counts(self.points.take(np.repeat(shift, counts) + np.arange(counts.sum()), axis=0), counts)

    def replace_lines(self, lines: dict[int, Array]) -> "Polylines":
        """Return a copy with the lines replaced by `lines`, which maps an index to its new points."""
        if not lines:
            return self
        rows = np.arange(len(self))
        rows[list(lines)] = len(self) + np.arange(len(lines))
        return self.from_parts([self, self.from_lines(lines.values())]).select_lines(rows)

    def scale_points(self, factors: ArrayLike) -> "Polylines":
        """Multiply the coordinates by `factors`: a scalar, or one factor for x and one for y."""
        return Polylines((self.points * np.asarray(factors)).astype(np.float32), self.starts)

    def compute_boxes(self) -> Array:
        """Return the left, top, right and bottom of each line, or zeros for an empty line."""
        return _compute_boxes(self.points, self.starts)

    def compute_areas(self) -> Array:
        """Return the area of each line as a closed polygon, by the shoelace formula."""
        line_indexes = np.repeat(np.arange(len(self)), self.counts)
        successors = np.arange(1, len(self.points) + 1)
        is_last = successors == self.starts[line_indexes + 1]
        successors[is_last] = self.starts[line_indexes[is_last]]
        x, y = self.points.T.astype(np.float64)
        areas: Array = np.abs(np.bincount(line_indexes, x * y[successors] - x[successors] * y, len(self))) / 2
        return areas

    def subdivide_edges(self, step: float, closed: bool) -> tuple["Polylines", Array]:
        """Return the lines with no edge longer than `step`, and a mask of the original points.

        `closed` includes the edge from the last point to the first.
        """
        points, starts, original = _subdivide_edges(self.points, self.starts, step, closed)
        return Polylines(points, starts), original

    def simplify_lines(self, fixed: Array, tolerance: float, closed: bool) -> "Polylines":
        """Remove points by the Douglas-Peucker algorithm.

        Args:
            fixed: True for the points that are always kept.
            tolerance: The maximum deviation from the original line, in pixels.
            closed: Whether the lines are polygons.
        """
        return Polylines(*_simplify_lines(self.points, self.starts, fixed.copy(), tolerance, closed))

    def sample_interior_points(self, point_count: int) -> "Polylines":
        """Return each polygon's interior points, from a regular grid of about `point_count` over its bounding box."""
        return Polylines(*_sample_interior_points(self.points, self.starts, self.compute_boxes(), point_count))


def compute_box_polygon(points: Array) -> Array:
    """Return the four corners of the bounding box of the N×2 `points`, clockwise from the top left."""
    (left, top) = points.min(0).tolist()
    (right, bottom) = points.max(0).tolist()
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def is_box(polygon: Array) -> bool:
    """Whether `polygon` is an axis-aligned rectangle, starting at any corner."""
    return len(polygon) == 4 and sorted(polygon.tolist()) == sorted(compute_box_polygon(polygon).tolist())


@compile_kernel
def _compute_boxes(points: Array, starts: Array) -> Array:
    boxes = np.zeros((len(starts) - 1, 4), np.float32)
    for line in range(len(boxes)):
        for index in range(starts[line], starts[line + 1]):
            for axis in range(2):
                value = points[index, axis]
                first = index == starts[line]
                boxes[line, axis] = value if first else min(boxes[line, axis], value)
                boxes[line, axis + 2] = value if first else max(boxes[line, axis + 2], value)
    return boxes


@compile_kernel
def _subdivide_edges(points: Array, starts: Array, step: float, closed: bool) -> tuple[Array, Array, Array]:
    next_indexes = np.empty(len(points), np.int64)
    segment_counts = np.ones(len(points), np.int64)
    new_starts = starts.copy()
    total = 0
    for line in range(len(starts) - 1):
        for index in range(starts[line], starts[line + 1]):
            next_index = next_indexes[index] = (
                index + 1 if index + 1 < starts[line + 1] else starts[line] if closed else index
            )
            length = np.sqrt(
                (points[next_index, 0] - points[index, 0]) ** 2 + (points[next_index, 1] - points[index, 1]) ** 2
            )
            segment_counts[index] += int(min(length / step, 10_000))
            total += segment_counts[index]
        new_starts[line + 1] = total
    dense = np.empty((total, 2), np.float32)
    original = np.zeros(total, np.bool_)
    output_count = 0
    for index in range(len(points)):
        original[output_count] = True
        for segment in range(segment_counts[index]):
            for axis in range(2):
                span = points[next_indexes[index], axis] - points[index, axis]
                dense[output_count, axis] = points[index, axis] + span * segment / segment_counts[index]
            output_count += 1
    return dense, new_starts, original


@compile_kernel
def _simplify_lines(points: Array, starts: Array, keep: Array, tolerance: float, closed: bool) -> tuple[Array, Array]:
    kept = np.empty_like(points)
    new_starts = starts.copy()
    output_count = 0
    for line in range(len(starts) - 1):
        index = starts[line]
        end = starts[line + 1]
        while index < end:
            stop = index + 1
            while stop < end and not keep[stop]:
                stop += 1
            next_index = stop if stop < end else starts[line] if closed else index
            dx = points[next_index, 0] - points[index, 0]
            dy = points[next_index, 1] - points[index, 1]
            farthest_index = -1
            max_deviation = tolerance * np.sqrt(dx * dx + dy * dy)
            for inner_index in range(index + 1, stop):
                deviation = abs(
                    (points[inner_index, 0] - points[index, 0]) * dy - (points[inner_index, 1] - points[index, 1]) * dx
                )
                if deviation > max_deviation:
                    farthest_index = inner_index
                    max_deviation = deviation
            if farthest_index >= 0:
                keep[farthest_index] = True
            else:
                kept[output_count, 0] = points[index, 0]
                kept[output_count, 1] = points[index, 1]
                output_count = output_count + 1
                index = stop
        new_starts[line + 1] = output_count
    return kept[:output_count], new_starts


@compile_kernel
def _sample_interior_points(points: Array, starts: Array, boxes: Array, point_count: int) -> tuple[Array, Array]:
    column_counts = np.empty(len(boxes), np.int64)
    row_counts = np.empty(len(boxes), np.int64)
    for line in range(len(boxes)):
        width = boxes[line, 2] - boxes[line, 0]
        height = boxes[line, 3] - boxes[line, 1]
        step = max(1.0, np.sqrt(width * height / point_count))
        column_counts[line] = min(point_count, max(1, round(width / step)))
        row_counts[line] = min(point_count, max(1, round(height / step)))
    inside = np.empty(((column_counts * row_counts).sum(), 2), np.float32)
    new_starts = starts.copy()
    crossings = np.empty(len(points))
    output_count = 0
    for line in range(len(boxes)):
        left, top, right, bottom = boxes[line]
        for row in range(row_counts[line]):
            y = top + (bottom - top) * (row + 0.5) / row_counts[line]
            crossing_count = 0
            previous_index = starts[line + 1] - 1
            for index in range(starts[line], starts[line + 1]):
                if (points[index, 1] > y) != (points[previous_index, 1] > y):
                    fraction = (y - points[index, 1]) / (points[previous_index, 1] - points[index, 1])
                    crossings[crossing_count] = points[index, 0] + fraction * (
                        points[previous_index, 0] - points[index, 0]
                    )
                    crossing_count += 1
                previous_index = index
            for column in range(column_counts[line]):
                x = left + (right - left) * (column + 0.5) / column_counts[line]
                is_inside = False
                for crossing in range(crossing_count):
                    is_inside ^= crossings[crossing] < x
                if is_inside:
                    inside[output_count, 0] = x
                    inside[output_count, 1] = y
                    output_count += 1
        if output_count == new_starts[line]:  # a polygon with no area is represented by its centre
            inside[output_count, 0] = (left + right) / 2
            inside[output_count, 1] = (top + bottom) / 2
            output_count += 1
        new_starts[line + 1] = output_count
    return inside[:output_count], new_starts
