"""Reduces a page to its ink, at a standard size and contrast."""

import cv2
import numpy as np

from foxing.core import Array, get_image_size

_DETAIL_AREA = 800_000  # pixels; body text is just legible at this size
_MAX_UPSCALING = 2.0
_MAX_SIDE = 16_000  # pixels; cv2.remap needs sides below 32,767
_MIN_CONTRAST = 10  # grey levels; below this a page is blank


def extract_ink(image: Array) -> Array | None:
    """The uint8 darkness of a grey or RGB `image` relative to its local background, or None if the page is blank.

    It is cropped to the content and resized, so that neither margins nor resolution affect the scale.
    """
    grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    preview = _compute_darkness(resize_to_area(grey, min(_DETAIL_AREA, grey.size)))
    full_contrast = float(cv2.blur(preview, (2, 2)).max())
    if full_contrast < _MIN_CONTRAST:
        return None
    content = preview > full_contrast / 4
    rows, columns = (_find_extent(content.sum(1 - axis), grey.shape[axis]) for axis in (0, 1))
    darkness = _compute_darkness(resize_to_area(grey[rows, columns], _DETAIL_AREA))
    threshold, _ = cv2.threshold(darkness, 0, 255, cv2.THRESH_OTSU)
    strokes = darkness[darkness > threshold]
    return cv2.convertScaleAbs(darkness, alpha=180 / strokes.mean()) if strokes.size else None


def _find_extent(counts: Array, length: int) -> slice:
    """The range that holds 99% of `counts`, with a margin, on an axis of `length` pixels."""
    start, stop = np.searchsorted(np.cumsum(counts), np.multiply((0.005, 0.995), counts.sum())) + np.array([0, 1])
    margin = 0.05 * (stop - start) + 8
    scale = length / len(counts)
    return slice(max(0, int((start - margin) * scale)), int((stop + margin) * scale) + 1)


def _compute_darkness(grey: Array) -> Array:
    background = cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
    return cv2.divide(cv2.subtract(background, grey), cv2.max(background, np.full_like(grey, 64)), scale=255)


def resize_to_area(grey: Array, area: int) -> Array:
    """`grey` with about `area` pixels and the same aspect ratio, enlarged by a factor of 2 at most."""
    factor = min(_MAX_UPSCALING, _MAX_SIDE / max(grey.shape), (area / grey.size) ** 0.5)
    width, height = (max(1, round(side * factor)) for side in get_image_size(grey))
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)
