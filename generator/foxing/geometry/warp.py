"""A geometric transform: the input position of each output pixel, and the output position of each input point."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from foxing.core import Array, Size, get_image_size, validate_image_size
from foxing.geometry.antialias import MAX_BILINEAR_STEP, antialias_minified_tiles

NO_SOURCE = -30_000.0
"""The grid value of an output pixel that has no input position."""

ForwardFunction = Callable[[Array], tuple[Array, Array]]
"""Maps N×2 input points to their output positions, and to a mask of those that are not occluded."""

_BAND_HEIGHT = 32  # grid rows computed at a time, so that they fit in the CPU cache
_DTYPES_BY_ITEM_SIZE = {1: np.uint8, 2: np.uint16, 4: np.int32, 8: np.int32}  # OpenCV copies these bit for bit
_INDEX_TO_COORDINATE = np.array(
    [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
)  # from OpenCV's pixel indexes to continuous coordinates
_COORDINATE_TO_INDEX = np.linalg.inv(_INDEX_TO_COORDINATE)


@dataclass(frozen=True, eq=False)
class Warp:
    """A geometric transform: either a `matrix`, or a `grid` for pixels with a `forward` function for points.

    `size` is the output's width and height. `grid` is 2×H×W float32: the x and y maps of `cv2.remap`.
    """

    size: Size
    forward: ForwardFunction
    matrix: Array | None = None
    grid: Array | None = None
    smooth: bool = False
    """Declares that the grid neither folds nor minifies the page, which skips occlusion tests and anti-aliasing."""

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, size: Size) -> "Warp":
        """Create a warp from a 2×3 affine or 3×3 projective `matrix` that maps input points to an output of `size`."""
        validate_image_size(size, "the warped image")
        rows = np.asarray(matrix)
        square = np.eye(3)
        square[: len(rows)] = rows

        def transform_points(points: Array) -> tuple[Array, Array]:
            homogeneous = points @ square[:, :2].T + square[:, 2]
            return homogeneous[:, :2] / homogeneous[:, 2:], homogeneous[:, 2] > 0

        return cls(size, transform_points, matrix=square)

    @classmethod
    def from_centred_matrix(cls, linear: Array, size: Size, expand: bool) -> "Warp":
        """Create a warp that applies the 2×2 matrix `linear` about the centre of an input of `size`.

        `expand` enlarges the output to contain the whole input.
        """
        (x, y) = size
        rows = linear.tolist()
        width, height = (math.ceil(abs(a) * x + abs(b) * y - 1e-6) for a, b in rows) if expand else size
        matrix = [(a, b, (side - a * x - b * y) / 2) for (a, b), side in zip(rows, (width, height), strict=True)]
        return cls.from_matrix(matrix, (width, height))

    @classmethod
    def from_map(cls, sources: Array, forward: ForwardFunction) -> "Warp":
        """Create a warp from a dense map.

        Args:
            sources: H×W×2: the input position of each output pixel, or NaN where it has none.
            forward: The inverse of that map, for points.
        """
        grid = np.ascontiguousarray(np.moveaxis(sources, 2, 0), np.float32) - np.float32(0.5)
        return cls(get_image_size(sources), forward, grid=np.nan_to_num(grid, copy=False, nan=NO_SOURCE))

    def transform_points(self, points: Array) -> tuple[Array, Array]:
        """Return the output positions of the N×2 `points`, and a mask of those that are visible there."""
        transformed, is_unoccluded = self.forward(np.asarray(points, np.float64))
        return transformed, is_unoccluded & is_in_frame(transformed, self.size)

    def resample_image(self, image: Array, fill: ArrayLike) -> Array:
        """Resample `image` bilinearly, averaging where it is minified. Pixels with no input position are `fill`."""
        if self.smooth or (self.grid is None and not self._is_minifying()):
            return self.resample_array(image, cv2.INTER_LINEAR, fill)
        grid = self.compute_grid(0, 0, *self.size)
        output = cv2.remap(image, grid[0], grid[1], cv2.INTER_LINEAR, borderValue=_to_opencv_scalar(fill))
        antialias_minified_tiles(np.atleast_3d(image), grid, np.atleast_3d(output))
        return output

    def resample_mask(self, mask: Array) -> Array:
        """Resample `mask` by nearest neighbour. Pixels with no input position are 0."""
        bits = mask.view(_DTYPES_BY_ITEM_SIZE[mask.itemsize]).reshape(*mask.shape, -1)
        return self.resample_array(bits, cv2.INTER_NEAREST, 0).view(mask.dtype).reshape(self.size[::-1])

    def resample_array(self, array: Array, interpolation: int, fill: ArrayLike) -> Array:
        """Resample `array` with OpenCV's flag `interpolation`. Pixels with no input position are set to `fill`."""
        if self.grid is not None:
            return cv2.remap(array, self.grid[0], self.grid[1], interpolation, borderValue=_to_opencv_scalar(fill))
        inverse = self._inverse_matrix
        flags = interpolation | cv2.WARP_INVERSE_MAP
        if inverse[2, 0] or inverse[2, 1]:
            return cv2.warpPerspective(array, inverse, self.size, flags=flags, borderValue=_to_opencv_scalar(fill))
        return cv2.warpAffine(
            array, inverse[:2] / inverse[2, 2], self.size, flags=flags, borderValue=_to_opencv_scalar(fill)
        )

    def compute_grid(self, left: int, top: int, right: int, bottom: int, step: int = 1) -> Array:
        """Return the grid at every `step`th pixel of the output window from `left`, `top` to `right`, `bottom`."""
        if self.grid is not None:
            return self.grid[:, top:bottom:step, left:right:step]
        x = np.arange(left, right, step, dtype=np.float32)
        y = np.arange(top, bottom, step, dtype=np.float32)[:, None]
        (*rows, (p, q, r)) = self._inverse_matrix.astype(np.float32)
        grid = np.empty((2, len(y), len(x)), np.float32)
        for row in range(0, len(y), _BAND_HEIGHT):
            band = y[row : row + _BAND_HEIGHT]
            depth = p * x + (q * band + r)
            for plane, (a, b, c) in zip(grid, rows, strict=True):
                np.divide(a * x + (b * band + c), depth, out=plane[row : row + _BAND_HEIGHT])
        return grid

    def compose_with(self, next_warp: "Warp") -> "Warp":
        """Return this warp followed by `next_warp` as a single warp, so that pixels are resampled once."""
        if self.matrix is not None and next_warp.matrix is not None:
            return Warp.from_matrix(next_warp.matrix @ self.matrix, next_warp.size)

        def transform_composed(points: Array) -> tuple[Array, Array]:
            intermediate, is_visible = self.transform_points(points)
            transformed, is_unoccluded = next_warp.forward(intermediate)
            return transformed, is_visible & is_unoccluded

        grid = np.empty((2, *next_warp.size[::-1]), np.float32)
        for plane, first in zip(grid, self.compute_grid(0, 0, *self.size), strict=True):
            if self.grid is not None:  # NaN propagates, whereas NO_SOURCE would be interpolated
                first = np.where(first > NO_SOURCE / 2, first, np.float32("nan"))
            np.fmax(next_warp.resample_array(first, cv2.INTER_LINEAR, np.nan), np.float32(NO_SOURCE), out=plane)
        return Warp(next_warp.size, transform_composed, grid=grid)

    @cached_property
    def _inverse_matrix(self) -> Array:
        assert self.matrix is not None
        return np.linalg.inv(_COORDINATE_TO_INDEX @ self.matrix @ _INDEX_TO_COORDINATE)

    def _is_minifying(self) -> bool:
        """Tested at the output's corners, since a projective transform has its maximum scale at one of them."""
        (a, b, c), (d, e, f), (p, q, r) = self._inverse_matrix.tolist()
        for x, y in product((0, self.size[0]), (0, self.size[1])):
            u = a * x + b * y + c
            v = d * x + e * y + f
            depth = p * x + q * y + r
            x_step = math.hypot(a * depth - u * p, d * depth - v * p)
            y_step = math.hypot(b * depth - u * q, e * depth - v * q)
            if max(x_step, y_step) > MAX_BILINEAR_STEP * depth**2:
                return True
        return False


def is_in_frame(points: Array, size: Size) -> Array:
    """Return a mask of the N×2 `points` that lie inside an image of `size`."""
    # px: keeps a point on the border despite rounding
    x = points[:, 0]
    y = points[:, 1]
    tolerance = 1e-3
    inside: Array = (x >= -tolerance) & (x <= size[0] + tolerance) & (y >= -tolerance) & (y <= size[1] + tolerance)
    return inside


def _to_opencv_scalar(fill: ArrayLike) -> Any:
    return (np.asarray(fill, np.float64).ravel().tolist() * 4)[:4]
