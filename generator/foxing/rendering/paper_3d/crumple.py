"""A crumpled and flattened sheet: planar facets between ridges, at several scales."""

from dataclasses import replace

import numpy as np

from foxing.core import Array
from foxing.rendering.paper_3d.sheet import Sheet

_INITIAL_FACET_SIZE = 0.22  # of the page's longer side
_ITERATION_COUNT = 7
_MIN_EDGE_LENGTH = 0.022  # shorter edges are not split
_MIN_FACET_WIDTH = 0.007


def create_crumpled_sheet(extent: Array, slope: float, rng: np.random.Generator) -> Sheet:
    """Return a sheet of `extent` whose facets have the root-mean-square `slope`. Edge lengths are not yet restored.

    Each iteration buckles some edges at a random point, which creates ridges to the opposite vertices. Ridges
    therefore meet at sharp vertices, and coarse ones continue through finer ones, as in real paper.
    """
    sheet = _create_coarse_sheet(extent, rng)
    # The intensity of crumpling varies over the sheet.
    waves = rng.normal(0, 5, (2, 4))
    phases = rng.uniform(0, 2 * np.pi, 4)
    for iteration in range(_ITERATION_COUNT):
        start, end = sheet.edge_ends
        lengths = sheet.compute_flat_lengths()
        random_values = rng.random(len(sheet.flat))
        intensities = 0.5 + 0.22 * np.sin(sheet.flat @ waves + phases).sum(1)
        length_weights = np.minimum(lengths / (_INITIAL_FACET_SIZE * 0.68**iteration), 1.3) ** 2
        marked = (random_values[start] + random_values[end]) % 1 < length_weights * (
            0.25 + 0.15 * (intensities[start] + intensities[end])
        )
        marked &= (lengths > _MIN_EDGE_LENGTH) & ~_find_sliver_edges(sheet, lengths)
        fractions = rng.uniform(0.25, 0.75, marked.sum())
        # The height is proportional to the narrowest adjacent face, so that slivers do not become vertical.
        max_heights = np.minimum((2 * _compute_flat_areas(sheet)[:, None] / lengths)[marked], 0.4 * lengths[marked])
        sheet, new_vertices = sheet.split_edges(marked, fractions)
        height = np.full(len(sheet.flat), np.inf)
        np.minimum.at(height, new_vertices, max_heights)
        is_new = np.isfinite(height)
        sheet.points[is_new, 2] += (
            height[is_new] * rng.choice([-1, 1], is_new.sum()) * rng.uniform(0.2, 1, is_new.sum())
        )
    normals = sheet.surface.face_normals
    areas = _compute_flat_areas(sheet)
    rms_slope = np.sqrt(np.average(1 / normals[:, 2] ** 2 - 1, weights=areas))
    points = sheet.points * (1, 1, slope / max(rms_slope, 1e-9))
    return replace(sheet, points=points, facets=np.arange(len(sheet.faces)))


def _find_sliver_edges(sheet: Sheet, lengths: Array) -> Array:
    """Return a mask of the shorter edges of thin faces: splitting them would create facets narrower than a ridge."""
    longest = lengths.max(1)
    is_thin = (2 * _compute_flat_areas(sheet) / longest < np.maximum(_MIN_FACET_WIDTH, longest / 8))[:, None] & (
        lengths < longest[:, None]
    )
    neighbours = sheet.surface.neighbours
    is_thin_opposite = (
        is_thin[neighbours] & (neighbours[neighbours] == np.arange(len(neighbours))[:, None, None])
    ).any(2) & (neighbours >= 0)
    is_sliver: Array = is_thin | is_thin_opposite
    return is_sliver


def _create_coarse_sheet(extent: Array, rng: np.random.Generator) -> Sheet:
    """Return a sheet of a few large, irregular facets."""
    cells = np.maximum(1, np.round(extent / min(_INITIAL_FACET_SIZE, max(extent.min(), _MIN_EDGE_LENGTH)))).astype(int)
    grid = Sheet.from_grid(np.linspace(0, extent[0], cells[0] + 1), np.linspace(0, extent[1], cells[1] + 1))
    is_interior = (grid.flat > 0) & (grid.flat < extent)
    flat = grid.flat + is_interior * rng.uniform(-0.24, 0.24, grid.flat.shape) * extent / cells
    a, b, d, _, _, c = grid.faces.reshape(-1, 6).T
    is_flipped = rng.random((len(a), 1)) < 0.5
    faces = np.where(is_flipped, np.column_stack([a, b, c, b, d, c]), grid.faces.reshape(-1, 6)).reshape(-1, 3)
    heights = rng.uniform(-0.4, 0.4, len(flat)) * (extent / cells).min()
    return Sheet(flat, np.column_stack([flat, heights]), faces, grid.facets)


def _compute_flat_areas(sheet: Sheet) -> Array:
    x = sheet.flat[:, 0][sheet.faces]
    y = sheet.flat[:, 1][sheet.faces]
    areas: Array = ((x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) - (x[:, 2] - x[:, 0]) * (y[:, 1] - y[:, 0])) / 2
    return areas
