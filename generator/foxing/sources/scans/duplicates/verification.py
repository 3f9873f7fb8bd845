"""Compares the aligned ink of two pages, to tell a degraded copy from another page on the same template.

Degradation lowers the correlation evenly, or adds ink, or removes it. Other text in a template's fields replaces
strokes with different strokes, next to content that correlates well.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array

_CELL_SIZE = 4  # pixels; statistics are pooled over windows of 4×4 cells
_MIN_CELLS = 10
_MIN_CORRELATION = 0.8
_SCALE_COUNT = 3


@dataclass(frozen=True)
class Difference:
    """How two aligned pages differ, over the cells that hold text."""

    correlation: float = 0.0
    """The median correlation of the gradients."""
    replaced: float = 1.0
    """The fraction of the cells in which each page has strokes that the other lacks."""
    unmatched: float = 1.0
    """The fraction of one page's cells that have no counterpart, for the page with more of them."""

    def is_degradation(self) -> bool:
        """Whether degradation explains it. The less the pages differ otherwise, the fewer replaced cells it allows."""
        max_replaced = min(0.05, 0.006 + self.unmatched + 0.7 * (1 - self.correlation))
        return self.correlation >= _MIN_CORRELATION and self.replaced <= max_replaced and self.unmatched <= 0.15

    def may_be_misaligned(self) -> bool:
        """Whether it narrowly fails `is_degradation`, as creases cause when they are warped in one direction."""
        return _MIN_CORRELATION <= self.correlation < 0.98 and self.replaced <= 0.11 and not self.is_degradation()

    def is_partial(self) -> bool:
        """Whether one page has content that the other lacks: a stamp, perhaps, or the entries of a form."""
        return self.unmatched > 0.01

    def is_other_text(self) -> bool:
        """Whether the pages agree closely except where their text differs, which is evidence of a shared template."""
        return self.correlation >= 0.9 and self.replaced > max(0.02, self.unmatched) and not self.is_degradation()

    def is_negligible(self) -> bool:
        """Whether it is no more than rescaling or recompression causes."""
        return self.correlation >= _MIN_CORRELATION and self.replaced <= 0.001 and self.unmatched <= 0.002


def measure_difference(first: Array, second: Array, overlap: Array) -> Difference:
    """The difference between two aligned images of ink within the mask `overlap`.

    It is measured at the finest scale at which the strokes correlate, since noise on wide strokes hides their shape.
    """
    images = [first, second, overlap.astype(np.float32)]
    difference = Difference()
    for _ in range(_SCALE_COUNT):
        if min(images[0].shape) < 4 * _CELL_SIZE:
            break
        difference = _measure_at_scale(images[0], images[1], images[2])
        if difference.correlation >= _MIN_CORRELATION:
            break
        images = [cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for image in images]
    return difference


class _Gradients:
    """One page's gradients, and the cells within `overlap` that hold text."""

    def __init__(self, ink: Array, overlap: Array) -> None:
        smooth = cv2.GaussianBlur(ink.astype(np.float32), (0, 0), 1.0)
        self.x: Array = cv2.Sobel(smooth, -1, 1, 0)
        self.y: Array = cv2.Sobel(smooth, -1, 0, 1)
        xx = _pool_cells(self.x * self.x)
        yy = _pool_cells(self.y * self.y)
        self.energy = xx + yy
        # The structure tensor's smaller eigenvalue is large for letters, and near 0 for rules and the paper's edges.
        texture = np.maximum(self.energy - np.hypot(xx - yy, 2 * _pool_cells(self.x * self.y)), 0) * overlap
        self.is_text = texture > 0.2 * np.square(texture).sum() / (texture.sum() + 1)
        self.peak = _pool_cells(cv2.dilate(smooth, np.ones((9, 9), np.uint8)))


def _measure_at_scale(first: Array, second: Array, overlap: Array) -> Difference:
    is_inside = _pool_cells(overlap) > 0.99
    first_gradients, second_gradients = (_Gradients(ink, is_inside) for ink in (first, second))
    is_shared = first_gradients.is_text & second_gradients.is_text
    if is_shared.sum() < _MIN_CELLS:
        return Difference()
    correlation = _pool_cells(
        first_gradients.x * second_gradients.x + first_gradients.y * second_gradients.y
    ) / np.sqrt(first_gradients.energy * second_gradients.energy + 1e-3)
    is_replaced = _find_outliers(1 - correlation, is_shared) & _find_exclusive_strokes(first, second)
    unmatched = 0.0
    for page in (first_gradients, second_gradients):
        is_dark = page.peak > 0.6 * np.percentile(page.peak[is_shared], 75)  # unlike bleed-through and paper texture
        unmatched = max(unmatched, float((is_dark & (correlation < 0.3))[page.is_text].mean()))
    return Difference(float(np.median(correlation[is_shared])), float(is_replaced[is_shared].mean()), unmatched)


def _find_outliers(error: Array, is_shared: Array) -> Array:
    """The cells whose `error` is far above the least error nearby, which blur and misalignment do not cause."""
    weights = is_shared.astype(np.float32)
    smooth = cv2.blur(error * weights, (3, 3)) / (cv2.blur(weights, (3, 3)) + 1e-6)
    least_nearby = cv2.erode(np.where(is_shared, smooth, 1).astype(np.float32), np.ones((21, 21), np.uint8))
    is_outlier: Array = error > 4 * np.maximum(least_nearby, np.percentile(error[is_shared], 25)) + 0.15
    return is_outlier


def _find_exclusive_strokes(first: Array, second: Array) -> Array:
    """The cells in which each page has ink where the other has paper."""
    excess = _normalise_contrast(first) - _normalise_contrast(second)
    only_first, only_second = (_pool_cells((sign * excess > 0.4).astype(np.float32)) for sign in (1, -1))
    is_exclusive: Array = np.minimum(only_first, only_second) > 0.004
    return is_exclusive


def _normalise_contrast(ink: Array) -> Array:
    smooth = cv2.GaussianBlur(ink, (0, 0), 0.7).astype(np.float32)
    min_contrast = float(np.percentile(smooth[::2, ::2], 99.5)) / 4 + 1
    normalised: Array = smooth / np.maximum(cv2.dilate(smooth, np.ones((9, 9), np.uint8)), min_contrast)
    return normalised


def _pool_cells(values: Array) -> Array:
    rows, columns = (side // _CELL_SIZE for side in values.shape)
    cells = cv2.resize(
        values[: rows * _CELL_SIZE, : columns * _CELL_SIZE], (columns, rows), interpolation=cv2.INTER_AREA
    )
    return cv2.blur(cells, (4, 4))
