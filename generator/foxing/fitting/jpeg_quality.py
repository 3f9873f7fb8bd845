"""Detects earlier JPEG compression from the pixels, and estimates its quality."""

from functools import cache
from io import BytesIO

import numpy as np
from PIL import Image

from foxing.core import Array

_QUALITIES = np.arange(2, 97)
_MIN_AGREEMENT = 0.35


def estimate_jpeg_quality(grey: Array) -> int | None:
    """Return the libjpeg quality whose quantisation steps divide the DCT coefficients of `grey`, or else None."""
    block_rows = len(grey) // 8
    block_columns = grey.shape[1] // 8
    blocks = (
        grey[: block_rows * 8, : block_columns * 8]
        .reshape(block_rows, 8, block_columns, 8)
        .swapaxes(1, 2)
        .reshape(-1, 8, 8)
    )
    blocks = blocks[(blocks.min((1, 2)) > 0) & (blocks.max((1, 2)) < 255)]  # clipping hides the quantisation
    blocks = blocks[np.argsort(-blocks.std((1, 2)))[:300]]
    basis = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    basis[0] /= 2**0.5
    used = [1, 2, 3, 8, 9, 10, 11, 16, 17, 18, 24, 25]  # low frequencies, which are seldom quantised to zero
    coefficients = (basis @ blocks @ basis.T).reshape(-1, 64)[:, used]
    steps = coefficients / _load_quantization_tables()[:, None, used]
    is_informative = (np.abs(steps) > 0.5) & (_load_quantization_tables()[:, None, used] > 1)
    agreement = (np.cos(2 * np.pi * steps) * is_informative).sum((1, 2)) / (is_informative.sum((1, 2)) + 30)
    # Coarser tables are favoured, since a fine step divides whatever a coarse one does.
    coarsest = (agreement * (1 + 0.1 * np.log(_load_quantization_tables()[:, 1]))).argmax()
    return int(_QUALITIES[coarsest]) if agreement.max() > _MIN_AGREEMENT else None


@cache
def _load_quantization_tables() -> Array:
    tables = []
    for quality in _QUALITIES.tolist():
        Image.new("L", (8, 8)).save(file := BytesIO(), "JPEG", quality=quality)
        tables.append(Image.open(file).quantization[0])  # type: ignore[attr-defined]
    return np.array(tables, float)
