"""Detects how the user's mask images are encoded, and decodes them to arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from foxing.core import Array
from foxing.formats import pack_colours, to_page_array
from foxing.imaging import estimate_paper_colour

_MIN_INK_CONTRAST = 20  # grey levels by which ink's contrast with paper exceeds that of the rest of the page


@dataclass(frozen=True)
class MaskEncoding:
    is_binary: bool
    is_on_ink: bool | None
    """Whether one of the two values coincides with the scan's ink. None if the mask has only one value."""
    has_white_background: bool
    """Whether white is the background, which is decoded as 0."""

    @classmethod
    def from_mask(cls, mask_image: Image.Image, scan: Array) -> "MaskEncoding":
        page = to_page_array(mask_image)
        if not _is_binary_image(page, is_lossy=mask_image.format == "JPEG"):
            return cls(False, False, bool((np.atleast_3d(page).min(2) == 255).mean() > 0.5))
        white = _find_white_pixels(page)
        if white.all() or not white.any():
            return cls(True, None, bool(white.all()))
        contrast_difference = measure_paper_contrast(scan, white) - measure_paper_contrast(scan, ~white)
        return cls(
            True,
            abs(contrast_difference) > _MIN_INK_CONTRAST,
            bool(contrast_difference < 0 if abs(contrast_difference) > _MIN_INK_CONTRAST else white.mean() > 0.9),
        )

    @classmethod
    def from_majority(cls, encodings: Sequence["MaskEncoding"]) -> "MaskEncoding":
        """Combine `encodings`, since one page can mislead: a label map may have two values, and a page may be blank."""
        informative = [encoding for encoding in encodings if encoding.is_on_ink is not None] or encodings
        is_binary = all(encoding.is_binary for encoding in encodings)
        is_on_ink = is_binary and 2 * sum(encoding.is_on_ink is not False for encoding in informative) >= len(
            informative
        )
        return cls(
            is_binary, is_on_ink, 2 * sum(encoding.has_white_background for encoding in informative) > len(informative)
        )

    def decode_mask(self, mask_image: Image.Image) -> Array:
        """Return booleans if binary; otherwise grey values, palette indices or 0xRRGGBB, with the background as 0."""
        if self.is_binary:
            return _find_white_pixels(to_page_array(mask_image)) ^ self.has_white_background
        if mask_image.mode in ("P", "1") or mask_image.mode.startswith("I"):
            values = np.asarray(mask_image)
            return values.astype(np.uint8 if mask_image.mode == "1" else values.dtype.newbyteorder("="))
        page = to_page_array(mask_image)
        values, white = (page, 255) if page.ndim == 2 else (pack_colours(page), 0xFFFFFF)
        return (
            np.where((values == 0) | (values == white), white - values, values) if self.has_white_background else values
        )


def measure_paper_contrast(scan: Array, mask: Array) -> float:
    """Return the mean absolute difference between the paper colour and the mean of `scan` under `mask`."""
    return float(np.abs(np.atleast_3d(scan)[mask].mean(0) - estimate_paper_colour(scan)).mean()) if mask.any() else 0.0


def _find_white_pixels(page: Array) -> Array:
    intensities = np.atleast_3d(page)[..., 0]
    white: Array = intensities > (127 if intensities.max() > 1 else 0)
    return white


def _is_binary_image(page: Array, is_lossy: bool) -> bool:
    """Tolerates the intermediate values that JPEG, antialiasing or stray brush strokes add."""
    counts = np.bincount(page.ravel(), minlength=256)
    if page.ndim == 3 and np.ptp(page, axis=2).max() > 32:
        return False
    if is_lossy or np.count_nonzero(counts[64:192]) > 64:
        return bool(counts[64:192].sum() < 0.1 * page.size)
    return bool(not counts[2:].any() or (counts[255] and counts[1:224].sum() <= 1e-5 * page.size))
