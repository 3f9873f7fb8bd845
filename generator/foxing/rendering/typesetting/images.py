"""Loads, converts and crops the user's background and figure images."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size, to_grey, to_rgb
from foxing.formats import get_image_suffixes, read_frame, to_page_array
from foxing.runtime import expand_paths

_MIN_INK_CONTRAST = 20  # grey levels between ink and background, below which text is illegible


@lru_cache(64)
def list_images(paths: tuple[Path, ...]) -> list[Path]:
    return expand_paths(paths, sorted(get_image_suffixes()))


@lru_cache(4)
def read_image(path: Path, is_colour: bool) -> Array:
    return convert_colour_mode(to_page_array(read_frame(path)[0]), is_colour)


def convert_colour_mode(image: Array, is_colour: bool) -> Array:
    return to_rgb(image) if is_colour else to_grey(image)


def resize_image(image: Array, size: Size) -> Array:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR)


def sample_crop(image: Array, size: Size, scale_to_fit: bool, rng: np.random.Generator) -> Array:
    """Return a random crop of `image` at `size`: the largest that fits if `scale_to_fit`, else unscaled."""
    scale = max(np.divide(size, get_image_size(image)).max(), 0 if scale_to_fit else 1)
    width, height = np.clip(np.divide(size, scale).round().astype(int), 1, get_image_size(image))
    left, top = rng.integers(np.subtract(get_image_size(image), (width, height)) + 1)
    crop = resize_image(image[top : top + height, left : left + width], size)
    return cv2.flip(crop, -1) if rng.random() < 0.5 else crop


def find_low_contrast_pixels(ink: int, background: Array) -> Array | None:
    """Return the mask of `background` where ink of grey level `ink` is illegible, or None if empty."""
    low_contrast = cv2.inRange(
        convert_colour_mode(background, False), np.array(ink - _MIN_INK_CONTRAST), np.array(ink + _MIN_INK_CONTRAST)
    )
    # Isolated specks of the ink's intensity occlude nothing.
    low_contrast = (
        cv2.morphologyEx(low_contrast, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        if low_contrast.any()
        else low_contrast
    )
    return low_contrast > 0 if low_contrast.any() else None
