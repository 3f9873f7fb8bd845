"""Rasterizes pen trajectories."""

import cv2
import numpy as np

from foxing.core import Array, Size
from foxing.pen.trajectory import Trajectory

_SUPERSAMPLING = 4  # OpenCV's antialiasing thickens lines, so they are supersampled and averaged
_SUBPIXEL_BITS = 4


def render_coverage(trajectory: Trajectory, size: Size, stroke_width: float) -> Array:
    """Return the uint8 coverage of `trajectory` in an image of `size`, with `stroke_width` in pixels."""
    supersampled = np.zeros((size[1] * _SUPERSAMPLING, size[0] * _SUPERSAMPLING), np.uint8)
    fixed_points = np.round((trajectory.points * _SUPERSAMPLING - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    lines = [np.concatenate([line, line[-1:]]) for line in trajectory.split_strokes(fixed_points)]
    cv2.polylines(
        supersampled, lines, False, 255, max(1, round(stroke_width * _SUPERSAMPLING)), cv2.LINE_8, _SUBPIXEL_BITS
    )
    return cv2.resize(supersampled, size, interpolation=cv2.INTER_AREA)


def render_trajectory(trajectory: Trajectory, size: Size = (480, 120)) -> Array:
    """Render `trajectory` in black on white, scaled to fit within `size`."""
    points = trajectory.points - trajectory.points.min(0)
    points = points * (np.subtract(size, 12) / points.max(0).clip(1e-9)).min() + 6
    width, height = (points.max(0) + 6).astype(int).tolist()
    return 255 - render_coverage(Trajectory(points, trajectory.strokes, trajectory.seconds), (width, height), 2)
