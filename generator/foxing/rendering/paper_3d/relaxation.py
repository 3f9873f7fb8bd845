"""Contracts a sheet until its edges regain their flat lengths, since paper bends without stretching."""

from collections.abc import Iterable

import numpy as np

from foxing.core import Array, compile_kernel
from foxing.rendering.paper_3d.sheet import Sheet

_ITERATION_COUNT = 12


def relax_sheet(sheet: Sheet, folded_points: Iterable[Array]) -> Array:
    """Return the points of `sheet`, moved in x and y only, which preserves the relief.

    `folded_points` has the points under each exact fold alone. An edge across a crease is a chord, so its target
    length is shorter.
    """
    points = sheet.points.copy()
    (start, end) = sheet.edge_ends
    edges = np.column_stack([start[start < end], end[start < end]])
    flat = _compute_squared_lengths(sheet.flat, edges)
    _relax_edges(points, edges, flat - sum(flat - _compute_squared_lengths(fold, edges) for fold in folded_points))
    return points


@compile_kernel
def _compute_squared_lengths(points: Array, edges: Array) -> Array:
    squared_lengths = np.zeros(len(edges))
    for edge in range(len(edges)):
        for axis in range(points.shape[1]):
            squared_lengths[edge] += (points[edges[edge, 0], axis] - points[edges[edge, 1], axis]) ** 2
    return squared_lengths


@compile_kernel
def _relax_edges(points: Array, edges: Array, squared_lengths: Array) -> None:
    # Compute each edge's target length in the plane, given its rise, and the scale per axis that best matches them.
    target_sums = np.zeros(2)
    current_sums = np.full(2, 1e-30)
    for edge in range(len(edges)):
        a = edges[edge, 0]
        b = edges[edge, 1]
        squared_lengths[edge] = max(
            squared_lengths[edge] - (points[a, 2] - points[b, 2]) ** 2, squared_lengths[edge] / 4
        )
        dx = points[a, 0] - points[b, 0]
        dy = points[a, 1] - points[b, 1]
        ratio = np.sqrt(squared_lengths[edge] / (dx * dx + dy * dy))
        target_sums[0], target_sums[1] = target_sums[0] + dx * dx * ratio, target_sums[1] + dy * dy * ratio
        current_sums[0], current_sums[1] = current_sums[0] + dx * dx, current_sums[1] + dy * dy
    for vertex in range(len(points)):
        for axis in range(2):
            points[vertex, axis] *= target_sums[axis] / current_sums[axis]
    for _ in range(_ITERATION_COUNT):
        for edge in range(len(edges)):
            a = edges[edge, 0]
            b = edges[edge, 1]
            dx = points[a, 0] - points[b, 0]
            dy = points[a, 1] - points[b, 1]
            correction = 0.5 - squared_lengths[edge] / (
                squared_lengths[edge] + dx * dx + dy * dy
            )  # half the excess, to first order
            points[a, 0], points[a, 1] = points[a, 0] - dx * correction, points[a, 1] - dy * correction
            points[b, 0], points[b, 1] = points[b, 0] + dx * correction, points[b, 1] + dy * correction
