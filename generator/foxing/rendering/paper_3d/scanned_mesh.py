"""User-supplied meshes: loaded, resampled in a sheet's frame, and cropped to the page's aspect ratio."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from foxing.core import Array, InputError
from foxing.formats import read_mesh
from foxing.rendering.paper_3d.flattening import flatten_mesh
from foxing.rendering.paper_3d.rasterizer import TriangleLocator
from foxing.rendering.paper_3d.sheet import Sheet

_SAMPLE_COUNT = 600  # along the longer side of the stored surface
_CELL_COUNT_RANGE = (80, 130)  # along the longer side of a sheet: finer for a finer mesh
_MIN_WINDOW_FRACTION = 0.45  # of the whole mesh, by length


@dataclass(frozen=True, eq=False)
class ScannedMesh:
    """A mesh's surface, sampled on a regular grid over the flat sheet."""

    points: Array
    """Rows×columns×3, in units of the grid spacing."""
    cell_count: int

    def create_sheet(self, extent: Array, strength: float, use_random_window: bool, rng: np.random.Generator) -> Sheet:
        """Return a window of the mesh as a sheet.

        Args:
            extent: The page's width and height, in units of its longer side.
            strength: The factor on the relief; 1 is the mesh unchanged.
            use_random_window: Whether to use a random window instead of the largest one.
            rng: Samples that window.
        """
        points = self.points
        if (points.shape[1] - points.shape[0]) * (extent[0] - extent[1]) < 0:
            points = np.ascontiguousarray(np.rot90(points))
        mesh_extent = np.array(points.shape[1::-1]) - 1.0
        zoom, position = (rng.uniform(_MIN_WINDOW_FRACTION, 0.9), rng.random(2)) if use_random_window else (1, 0.5)
        scale = (mesh_extent / extent).min() * zoom
        sheet = Sheet.from_grid(*(np.linspace(0, side, max(2, round(side * self.cell_count) + 1)) for side in extent))
        x, y = (sheet.flat * scale + (mesh_extent - extent * scale) * position).T.astype(np.float32)[:, None]
        sampled = cv2.remap(points, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0] / scale
        # Align the window with the flat page by Kabsch's algorithm. With y down, this frame is left-handed.
        sampled = sampled - sampled.mean(0)
        plane = sheet.points - sheet.points.mean(0)
        u, _, v = np.linalg.svd(sampled.T @ plane)
        sampled = sampled @ (u * (1, 1, -np.linalg.det(u @ v))) @ v
        # In-plane contraction is quadratic in the slope.
        return sheet.replace_points(
            plane + (sampled - plane) * (min(strength, 1) ** 2, min(strength, 1) ** 2, strength)
        )


def load_scanned_mesh(path: Path) -> ScannedMesh:
    """Load the mesh file `path`. The result is cached until the file changes."""
    return _load_cached_mesh(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(maxsize=24)
def _load_cached_mesh(path: Path, _modification_time: int) -> ScannedMesh:
    vertices, faces, uv = read_mesh(path)
    try:
        vertices, faces, flat = flatten_mesh(vertices, faces, uv)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    flat = flat - flat.min(0)
    unit = flat.max() / _SAMPLE_COUNT
    x, y = np.meshgrid(*(np.arange(int(side / unit + 1e-6) + 1.0) for side in flat.max(0)))
    interpolated, _, inside = TriangleLocator(flat[faces] / unit).interpolate_values(
        np.column_stack([x.ravel(), y.ravel()]), (vertices - vertices.mean(0))[faces] / unit
    )
    points = interpolated.reshape(*x.shape, 3)
    inside = inside.reshape(x.shape)
    window = _find_covered_window(inside)
    if window is None:
        raise InputError(f"{path}: the mesh does not cover a rectangle; crop it to the sheet of paper")
    cell_count = int(np.clip(1.3 * np.sqrt(len(faces) / 2), *_CELL_COUNT_RANGE))
    return ScannedMesh(_fill_holes(points, inside)[window].astype(np.float32), cell_count)


def _find_covered_window(inside: Array) -> tuple[slice, slice] | None:
    """Repeatedly trim the least covered side, until only interior holes remain uncovered."""
    from scipy.ndimage import binary_fill_holes

    is_uncovered = ~binary_fill_holes(inside)
    top = 0
    bottom = len(is_uncovered)
    left = 0
    right = is_uncovered.shape[1]
    while min(bottom - top, right - left) > 8:
        window = is_uncovered[top:bottom, left:right]
        uncovered_fractions = [window[0].mean(), window[-1].mean(), window[:, 0].mean(), window[:, -1].mean()]
        if max(uncovered_fractions) == 0:
            return slice(top, bottom), slice(left, right)
        side = int(np.argmax(uncovered_fractions))
        top = top + (side == 0)
        bottom = bottom - (side == 1)
        left = left + (side == 2)
        right = right - (side == 3)
    return None


def _fill_holes(points: Array, inside: Array) -> Array:
    """Interpolate `points` across the holes that a 3D scanner leaves."""
    from scipy.interpolate import griddata
    from scipy.ndimage import binary_dilation, binary_fill_holes

    holes = binary_fill_holes(inside) & ~inside
    if holes.any():
        hole_borders = binary_dilation(holes) & inside
        points[holes] = griddata(np.argwhere(hole_borders), points[hole_borders], np.argwhere(holes))
    return points
