"""Resampling to and from the coarser raster of a scanner or printer."""

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size
from foxing.degrade.primitives.fields import render_noise
from foxing.imaging import InkAnalysis


def compute_raster_size(image: Array, pixel_width: float, pixel_height: float) -> Size:
    """Return the size of `image` in device pixels of `pixel_width` by `pixel_height` image pixels, each at least 1."""
    width, height = get_image_size(image)
    return max(1, round(width / max(pixel_width, 1))), max(1, round(height / max(pixel_height, 1)))


def downsample_image(image: Array, size: Size) -> Array:
    """Reduce `image` to `size` by approximate area averaging. `cv2.INTER_AREA` is exact, but several times slower."""
    width, height = get_image_size(image)
    if size == (width, height):
        return image
    filtered = cv2.sepFilter2D(image, -1, _create_box_kernel(width / size[0]), _create_box_kernel(height / size[1]))
    return cv2.resize(filtered, size, interpolation=cv2.INTER_LINEAR)


def compute_ink_coverage(ink: InkAnalysis, size: Size) -> Array:
    """Return the coverage of each pixel by `ink` at `size`, from 0 to 255. Shadow is 0, and a dark border is 255."""
    grey = downsample_image(ink.grey, size)
    max_paper_intensity = max(1.0, float(ink.paper.max()))
    paper = cv2.resize(np.where(ink.paper > 0, ink.paper, np.uint8(max_paper_intensity)), size)
    relative = cv2.divide(grey, paper, scale=255)
    threshold = ink.relative_threshold
    gain = min(4.0, 0.5 / (1 - threshold)) if 0 < threshold < 1 else 1.0  # maps the threshold to half coverage
    return cv2.addWeighted(relative, -gain, relative, 0, 255 * gain, dst=relative)


def threshold_with_noise(coverage: Array, threshold: float, sigma: float, noise_offsets: Array) -> Array:
    """Return a plane that is 0 where `coverage` plus Gaussian noise exceeds `threshold`, and 255 elsewhere.

    `threshold` and the noise's `sigma` are fractions of full coverage.
    """
    # Both operands are mapped to the range 64 to 192, so that the noise is not clipped at bare paper or solid ink.
    thresholds = render_noise(64 / 255 + threshold / 2, get_image_size(coverage), noise_offsets, 0, additive=sigma / 2)
    return cv2.compare(cv2.addWeighted(coverage, 0.5, coverage, 0, 64), thresholds, cv2.CMP_LE)


def upsample_to_image(plane: Array, image: Array) -> Array:
    """Resize `plane` to the size of `image` by nearest neighbour, and give it the same number of channels."""
    resized = cv2.resize(plane, get_image_size(image), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.cvtColor(resized, cv2.COLOR_GRAY2RGB) if image.ndim > resized.ndim else resized


def _create_box_kernel(width: float) -> Array:
    """Return a box filter of `width` pixels, narrowed by the blur that bilinear sampling adds."""
    half_width = max(width * width - 1, 1) ** 0.5 / 2
    weights = np.clip(half_width + 0.5 - np.abs(np.arange(-round(half_width), round(half_width) + 1)), 0, 1)
    normalised: Array = weights / weights.sum()
    return normalised
