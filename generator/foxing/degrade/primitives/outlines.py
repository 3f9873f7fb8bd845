"""The outlines of local degradations, their pixel windows, and their regions in the ground truth."""

from collections.abc import Sequence

import cv2
import numpy as np

from foxing.core import Array, Polylines, RegionKind, Regions, Size

Window = tuple[slice, slice]


def compute_window(points: Array, margin: float, size: Size) -> tuple[Window, Array] | None:
    """Return the rows and columns within `margin` of the bounding box of `points`, and that window's top left corner.

    The window is clipped to an image of `size`. Returns None if it is then empty.
    """
    min_x, min_y = points.min(0).tolist()
    max_x, max_y = points.max(0).tolist()
    left = max(0, int(min_x - margin))
    top = max(0, int(min_y - margin))
    right = min(size[0], int(max_x + margin) + 1)
    bottom = min(size[1], int(max_y + margin) + 1)
    return (np.s_[top:bottom, left:right], np.array([left, top])) if right > left and bottom > top else None


def to_fixed_point(points: Array) -> Array:
    """Convert continuous `points` to the coordinates of OpenCV's drawing functions with `shift=4`."""
    return np.round((points - 0.5) * 16).astype(np.int32)


def rasterize_polygon(outline: Array, shape: tuple[int, ...]) -> Array:
    """Return a uint8 plane of `shape` that is 255 inside `outline`, with an anti-aliased edge."""
    return cv2.fillPoly(np.zeros(shape[:2], np.uint8), [to_fixed_point(outline)], 255, cv2.LINE_AA, shift=4)


def sample_periodic_noise(count: int, cutoff: float, rng: np.random.Generator, slope: float = 1.0) -> Array:
    """Sample one period of `count` values with a standard deviation of 1.

    The spectrum is flat up to `cutoff` cycles per period, and decays above it at a rate that grows with `slope`.
    """
    harmonics = np.arange(count // 2 + 1)
    gains = (1 + (harmonics / cutoff) ** 2) ** (-(slope + 0.5) / 2) * (harmonics > 0)
    signal = np.fft.irfft(gains * np.exp(2j * np.pi * rng.random(len(gains))), count)
    normalised: Array = signal / signal.std()
    return normalised


def sample_blob(
    centre: Array, radius: float, roughness: float, rng: np.random.Generator, point_count: int = 96
) -> Array:
    """Sample an irregular outline around `centre`. `roughness` is the standard deviation of the log of its radius."""
    angles = np.arange(point_count) * (2 * np.pi / point_count)
    radii = radius * np.exp(roughness * sample_periodic_noise(point_count, 2, rng))
    outline: Array = centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return outline


def to_box_outlines(boxes: Array) -> Array:
    """Convert `boxes`, N rows of left, top, right and bottom, to N×4×2 outlines."""
    return np.reshape(boxes, (-1, 4))[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def create_spot_regions(
    outlines: Sequence[Array] | Array, size: Size, label: str | Sequence[str], kind: RegionKind = RegionKind.DARK_SPOT
) -> Regions:
    """Return a region for each of `outlines`, clipped to an image of `size`.

    `kind` is `DARK_SPOT` for material added to the page, and `LIGHT_SPOT` for material removed from it.
    """
    polygons = Polylines.from_array(outlines) if isinstance(outlines, np.ndarray) else Polylines.from_lines(outlines)
    clipped = Polylines(np.clip(polygons.points, 0, np.array(size, np.float32)), polygons.starts)
    return Regions.from_columns(clipped, kind=kind, label=label)
