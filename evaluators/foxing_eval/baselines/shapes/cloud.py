"""Represents a shape as weighted points around its centroid."""

from typing import NamedTuple

import cv2
import numpy as np

from foxing.core import Array, Sample, compile_kernel
from foxing.rendering import threshold_dark_pixels

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class PointCloud(NamedTuple):
    points: Array
    """Complex coordinates relative to the centroid, in units of `radius`."""
    weights: Array
    """They sum to 1. A blank image has no points."""
    radius: float
    """The RMS distance from the centroid, in pixels, which is robust to isolated noise."""


def extract_ink(image: Array) -> Array:
    """Return 1 for the dark pixels of `image`, or the true pixels of a mask, cropped to their bounding box."""
    image = np.asarray(image)
    ink = np.ascontiguousarray(
        image if image.dtype == bool and image.ndim == 2 else threshold_dark_pixels(Sample(image).image)
    )
    left, top, width, height = cv2.boundingRect(ink.view(np.uint8))
    return np.ascontiguousarray(ink[top : top + max(height, 1), left : left + max(width, 1)]).view(np.uint8)


def extract_contour(ink: Array) -> Array:
    return cv2.subtract(ink, cv2.erode(ink, _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)))


def build_point_cloud(ink: Array, cells: int | None = None) -> PointCloud:
    """Pool `ink` into the centroids of square cells, about `cells` per radius. None keeps every pixel."""
    moments = cv2.moments(ink)
    if not (area := moments["m00"]):
        return PointCloud(np.empty(0, complex), np.empty(0), 1.0)
    radius = max(float(np.sqrt((moments["mu20"] + moments["mu02"]) / area)), 0.5)
    points, counts = _pool_pixels(ink, max(1, round(radius / cells)) if cells else 1)
    return PointCloud((points - complex(moments["m10"], moments["m01"]) / area) / radius, counts / area, radius)


@compile_kernel
def _pool_pixels(ink: Array, side: int) -> tuple[Array, Array]:
    height, width = ink.shape
    capacity = min(np.count_nonzero(ink), (height // side + 1) * (width // side + 1))
    points = np.empty(capacity, np.complex128)
    counts = np.empty(capacity)
    point_count = 0
    column_counts = np.empty(width, np.int32)
    column_moments = np.empty(width, np.int32)
    for top in range(0, height, side):
        column_counts[:] = 0
        column_moments[:] = 0
        for y in range(top, min(top + side, height)):
            row = ink[y]
            row_offset = np.int32(y - top)
            for x in range(width):
                column_counts[x] += row[x]
                column_moments[x] += row[x] * row_offset
        for left in range(0, width, side):
            count = 0
            x_sum = 0
            y_sum = 0
            for x in range(left, min(left + side, width)):
                count = count + column_counts[x]
                x_sum = x_sum + column_counts[x] * x
                y_sum = y_sum + column_moments[x]
            if count:
                points[point_count] = complex(x_sum / count, top + y_sum / count)
                counts[point_count] = count
                point_count += 1
    return points[:point_count], counts[:point_count]
