"""Smooth warps, defined by displacements at the nodes of a lattice."""

import numpy as np

from foxing.core import Array, Size, compile_kernel, validate_image_size
from foxing.geometry.warp import Warp

_CONVERGENCE_TOLERANCE = 1e-4  # px
_MAX_ITERATIONS = 60


def create_lattice_warp(shifts: Array, size: Size) -> Warp:
    """Return the warp in which each output point samples the input at that point plus its displacement.

    Args:
        shifts: 2×rows×columns displacements, x then y, interpolated bilinearly. The outermost nodes lie on the
            output's edges. Adjacent nodes must differ by less than their spacing, or the warp folds.
        size: The output's width and height.
    """
    validate_image_size(size, "the warped image")
    nodes = np.ascontiguousarray(shifts, np.float32)
    grid = np.empty((2, size[1], size[0]), np.float32)
    _fill_grid(nodes, grid)

    def transform_points(points: Array) -> tuple[Array, Array]:
        return _solve_output_positions(nodes, np.ascontiguousarray(points, np.float64), *size), np.ones(
            len(points), bool
        )

    return Warp(size, transform_points, grid=grid, smooth=True)


@compile_kernel
def _fill_grid(nodes: Array, grid: Array) -> None:
    height, width = grid.shape[1:]
    pixels = np.arange(width) + 0.5
    columns = np.linspace(0, width, nodes.shape[2])
    for axis in range(2):
        base = (pixels - 0.5) * (1 - axis)
        loaded_row = -1
        upper = np.empty(width, np.float32)
        lower = (base + np.interp(pixels, columns, nodes[axis, 0])).astype(np.float32)
        for y in range(height):
            position = (y + 0.5) / height * (nodes.shape[1] - 1)
            while loaded_row < int(position):
                loaded_row = loaded_row + 1
                upper = lower
                lower = (base + np.interp(pixels, columns, nodes[axis, loaded_row + 1])).astype(np.float32)
            row = grid[axis, y]
            fraction = np.float32(position - loaded_row)
            row_offset = np.float32(y * axis)
            for x in range(width):
                row[x] = upper[x] + (lower[x] - upper[x]) * fraction + row_offset


@compile_kernel
def _solve_output_positions(nodes: Array, points: Array, width: int, height: int) -> Array:
    """Solve q + shift(q) = p for each point p, by fixed-point iteration."""
    positions = points.copy()
    row_cells = nodes.shape[1] - 1
    column_cells = nodes.shape[2] - 1
    for index in range(len(points)):
        for _ in range(_MAX_ITERATIONS if np.isfinite(points[index, 0] + points[index, 1]) else 0):
            u = min(max(positions[index, 0] / width, 0.0), 1.0) * column_cells
            v = min(max(positions[index, 1] / height, 0.0), 1.0) * row_cells
            column = min(int(u), column_cells - 1)
            row = min(int(v), row_cells - 1)
            change = 0.0
            for axis in range(2):
                a = nodes[axis, row, column]
                b = nodes[axis, row, column + 1]
                c = nodes[axis, row + 1, column]
                d = nodes[axis, row + 1, column + 1]
                upper = a + (b - a) * (u - column)
                lower = c + (d - c) * (u - column)
                estimate = points[index, axis] - upper - (lower - upper) * (v - row)
                change = change + abs(estimate - positions[index, axis])
                positions[index, axis] = estimate
            if change < _CONVERGENCE_TOLERANCE:
                break
    return positions
