"""Array type aliases, image size limits and channel conversions."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]
"""Width, then height, in pixels."""

MAX_SIDE = 32_000  # cv2.remap refuses sides of 32,767 and more
MAX_PIXELS = 150_000_000


def get_image_size(image: Array) -> Size:
    """Return the width and the height of `image`, in pixels."""
    return image.shape[1], image.shape[0]


def to_grey(image: Array) -> Array:
    """Return the grey or RGB `image` as H×W grey. A grey image is not copied."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def to_rgb(image: Array) -> Array:
    """Return the grey or RGB `image` as H×W×3 RGB. An RGB image is not copied."""
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)


def compute_border_median(image: Array) -> Array:
    """Return the median of every third outermost pixel of `image`, for each channel."""
    border = np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])[::3]
    median: Array = np.partition(border, len(border) // 2, axis=0)[len(border) // 2]
    return median
