"""A sheet projected by a camera: the page's warp, and per-corner values rasterised in the image frame."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel
from foxing.geometry import NO_SOURCE, Warp
from foxing.rendering.paper_3d.rasterizer import TriangleLocator, rasterise_triangles
from foxing.rendering.paper_3d.sheet import Sheet

_OCCLUSION_TOLERANCE = 4.0  # px on the page: a point is occluded if its pixel shows a position further away


@dataclass(frozen=True, eq=False)
class CameraView:
    """A camera that looks along -z from `distance` above the origin. Infinity gives a flatbed's parallel projection."""

    sheet: Sheet
    size: Size
    distance: float
    scale: float
    """Pixels per unit of length, at z = 0."""
    centre: Array
    """The principal point, in pixels."""

    @classmethod
    def frame_sheet(cls, sheet: Sheet, size: Size, distance: float, tilt: Array, margin: float) -> "CameraView":
        """Centre and rotate a sheet, and scale the view so that all of it is in the frame.

        Args:
            sheet: The mesh.
            size: The image's width and height.
            distance: The camera's distance, which is increased if the sheet would come too close.
            tilt: The sheet's rotation vector.
            margin: The minimum border on each side, as a fraction of the image.
        """
        points = (sheet.points - sheet.points.T.mean(1)) @ cv2.Rodrigues(tilt)[0].T
        distance = max(distance, 2 * points[:, 2].max())
        x, y = points[:, :2].T / (1 - points[:, 2] / distance)
        low = np.array([x.min(), y.min()])
        high = np.array([x.max(), y.max()])
        scale = min(max(size), (np.array(size) / (high - low)).min()) * (1 - 2 * margin)
        return cls(sheet.replace_points(points), size, distance, scale, (np.array(size) - scale * (low + high)) / 2)

    @cached_property
    def corners(self) -> Array:
        """F×3×2: the faces in the image."""
        points = self.sheet.points
        pixels = points[:, :2] * (self.scale / (1 - points[:, 2:] / self.distance)) + self.centre
        corners: Array = pixels.take(self.sheet.faces, axis=0)
        return corners

    @cached_property
    def page_corners(self) -> Array:
        """F×3×2: the faces on the flat page, in its pixels."""
        return (self.sheet.flat * max(self.size)).take(self.sheet.faces, axis=0)

    @cached_property
    def is_front_facing(self) -> Array:
        """A mask of the faces whose printed side is towards the camera."""
        x = self.corners[..., 0]
        y = self.corners[..., 1]
        is_front_facing: Array = (x[:, 1] - x[:, 0]) * (y[:, 2] - y[:, 0]) >= (x[:, 2] - x[:, 0]) * (y[:, 1] - y[:, 0])
        return is_front_facing

    @cached_property
    def heights(self) -> Array:
        """F×3: z at each corner."""
        heights: Array = self.sheet.points[:, 2][self.sheet.faces]
        return heights

    def rasterise_values(self, values: Array, fill: float, size: Size | None = None) -> Array:
        """Rasterise `values` (F×3×C) to C×H×W at `size`, by default the image's, with `fill` outside the sheet."""
        corners = self.corners if size is None else self.corners * (np.array(size) / self.size)
        return rasterise_triangles(corners, values, self.heights, size or self.size, fill)

    @cached_property
    def warp(self) -> Warp:
        """The page's warp. Pixels and points use the same triangles, which makes the ground truth exact."""
        grid = self.rasterise_values(
            np.where(self.is_front_facing[:, None, None], self.page_corners - 0.5, NO_SOURCE), NO_SOURCE
        )
        locator = TriangleLocator(self.page_corners)
        corners = self.corners
        is_front_facing = self.is_front_facing

        def transform_points(points: Array) -> tuple[Array, Array]:
            transformed, faces, _ = locator.interpolate_values(points, corners)
            return transformed, faces >= 0 if is_front_facing.all() else is_front_facing[faces] & _find_visible_points(
                grid, points, transformed
            )

        return Warp(self.size, transform_points, grid=grid)

    def compute_occluded_fraction(self) -> float:
        """Return the fraction of the page that is not visible to the camera."""
        if self.is_front_facing.all():
            return 0.0
        x, y = np.meshgrid(*((np.arange(100) + 0.5) * side / 100 for side in self.size))
        return 1 - float(self.warp.transform_points(np.column_stack([x.ravel(), y.ravel()]))[1].mean())


@compile_kernel
def _find_visible_points(grid: Array, points: Array, transformed: Array) -> Array:
    """Return whether any of the four pixels around each transformed point shows its position on the page."""
    is_visible = np.zeros(len(points), np.bool_)
    for index in range(len(points)):
        if not np.isfinite(transformed[index, 0]):
            continue
        for neighbour in range(4):
            column = int(min(max(transformed[index, 0] + neighbour % 2 - 0.5, 0), grid.shape[2] - 1))
            row = int(min(max(transformed[index, 1] + neighbour // 2 - 0.5, 0), grid.shape[1] - 1))
            dx = grid[0, row, column] + 0.5 - points[index, 0]
            dy = grid[1, row, column] + 0.5 - points[index, 1]
            if dx * dx + dy * dy < _OCCLUSION_TOLERANCE**2:
                is_visible[index] = True
                break
    return is_visible
