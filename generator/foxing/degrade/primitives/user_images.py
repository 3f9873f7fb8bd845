"""The user-supplied images that degradations sample from: blank pages and versos."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from foxing.core import Array, ErrorCollector, Size, get_image_size
from foxing.degrade.primitives.fields import compute_page_length
from foxing.formats import get_image_suffixes, read_frame, to_page_array
from foxing.runtime import expand_paths, to_printable_name


def list_images(paths: Sequence[Path]) -> list[Path]:
    """List the image files in `paths`, which are files or directories."""
    return expand_paths(paths, get_image_suffixes())


def validate_images(paths: Sequence[Path]) -> list[Path]:
    """Decode each image in `paths`, and return the files. Raises one `InputError` that lists every failure."""
    errors = ErrorCollector()
    files = list_images(paths)
    for path in files:
        with errors.catch_errors():
            read_frame(path)
    errors.raise_errors()
    return files


def sample_image(paths: Sequence[Path], rng: np.random.Generator) -> tuple[Array, str]:
    """Sample one of the images in `paths`, and return its pixels and its file name."""
    files = list_images(paths)
    path = files[int(rng.random() * len(files))]
    return _load_image(path, path.stat().st_mtime_ns), to_printable_name(path.name)


def sample_crop(image: Array, size: Size, rng: np.random.Generator) -> Array:
    """Sample a crop of `image` and scale it uniformly to `size`: the largest that fits, or a strip for a text line."""
    width, height = get_image_size(image)
    zoom = max(size[0] / width, size[1] / height, compute_page_length(size) / compute_page_length((width, height)))
    crop_width = min(width, max(1, round(size[0] / zoom)))
    crop_height = min(height, max(1, round(size[1] / zoom)))
    left, top = (rng.uniform(0.2, 0.8, 2) * (width - crop_width, height - crop_height)).astype(int)
    crop = image[top : top + crop_height, left : left + crop_width]
    return cv2.resize(crop, size, interpolation=cv2.INTER_AREA if zoom < 0.7 else cv2.INTER_LINEAR)


@lru_cache(2)
def _load_image(path: Path, _modification_time: int) -> Array:
    return to_page_array(read_frame(path)[0])
