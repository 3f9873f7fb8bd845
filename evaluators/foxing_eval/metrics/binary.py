"""Metrics for binary images, in which True is ink."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foxing.core import Array, InputError
from foxing_eval.metrics import bits
from foxing_eval.metrics.counts import Counts, compute_harmonic_mean

MAX_PSNR = 100.0
_DISTANCES = np.hypot(*np.mgrid[-2:3, -2:3])
_WEIGHTS = np.divide(1, _DISTANCES, out=np.zeros((5, 5)), where=_DISTANCES > 0)
_WEIGHTS /= _WEIGHTS.sum()


@dataclass(frozen=True, eq=False, repr=False)
class BinarisationScores:
    """DIBCO's metrics, computed lazily. Precision, recall, F-measure and accuracy are percentages."""

    truth: Array
    prediction: Array
    weights: tuple[Array, Array] | None = None

    @cached_property
    def counts(self) -> Counts:
        return _count_pixel_matches(*self._packed_masks)

    @property
    def precision(self) -> float:
        return 100 * self.counts.precision

    @property
    def recall(self) -> float:
        return 100 * self.counts.recall

    @property
    def f_measure(self) -> float:
        return 100 * self.counts.f

    @property
    def accuracy(self) -> float:
        return 100 * (1 - (self.counts.false_alarms + self.counts.misses) / self.truth.size)

    @property
    def psnr(self) -> float:
        """The peak signal-to-noise ratio in decibels, capped at `MAX_PSNR`."""
        error_count = self.counts.false_alarms + self.counts.misses
        return min(10 * float(np.log10(self.truth.size / error_count)), MAX_PSNR) if error_count else MAX_PSNR

    @property
    def nrm(self) -> float:
        """The negative rate metric: the mean of the false negative rate and the false positive rate."""
        hits, false_alarms, misses = self.counts
        return (misses / max(hits + misses, 1) + false_alarms / max(self.truth.size - hits - misses, 1)) / 2

    @cached_property
    def drd(self) -> float:
        """The distance-reciprocal distortion per complete 8×8 block that contains both ink and background."""
        (ink, predicted) = self._packed_masks
        paper = bits.pack_mask(~self.truth)
        neighbour_counts = bits.count_window_neighbours(ink & ~predicted, ink) + bits.count_window_neighbours(
            paper & predicted, paper
        )
        rows = self.truth.shape[0] // 8
        columns = self.truth.shape[1] // 8
        blocks = bits.get_row_bytes(ink, self.truth.shape)[: 8 * rows, :columns].reshape(rows, 8, columns)
        mixed_block_count = np.count_nonzero((blocks.max(1, initial=0) > 0) & (blocks.min(1, initial=255) < 255))
        return float((neighbour_counts * _WEIGHTS).sum() / max(int(mixed_block_count), 1))

    @cached_property
    def pseudo_f(self) -> float:
        """The F-measure with recall computed on the ground-truth skeleton, or with `weights` if they were given."""
        if self.weights is None:
            recall = _count_pixel_matches(bits.thin_packed_mask(self._packed_masks[0]), self._packed_masks[1]).recall
            return 100 * compute_harmonic_mean(self.counts.precision, recall)
        true_positives = self.truth & self.prediction
        (recall_weights, precision_weights) = self.weights
        recall = recall_weights[true_positives].sum() / max(recall_weights[self.truth].sum(), 1e-12)
        precision = (1 + precision_weights[true_positives]).sum() / max(
            (1 + precision_weights[self.prediction]).sum(), 1
        )
        return 100 * compute_harmonic_mean(float(precision), float(recall))

    @cached_property
    def _packed_masks(self) -> tuple[Array, Array]:
        return bits.pack_mask(self.truth), bits.pack_mask(self.prediction)

    def __repr__(self) -> str:
        names = ("f_measure", "pseudo_f", "psnr", "drd", "nrm")
        return f"Binarisation({', '.join(f'{name}={getattr(self, name):.4g}' for name in names)})"


def binarisation(truth: Array, prediction: Array, weights: tuple[Array, Array] | None = None) -> BinarisationScores:
    """Compare two H×W boolean masks, in which True is ink.

    Args:
        truth: The ground-truth mask.
        prediction: The predicted mask.
        weights: The H×W recall weights and precision weights that DIBCO supplies with its images.
    """
    truth, prediction = _validate_masks(truth, prediction)
    return BinarisationScores(truth, prediction, weights)


def staff_removal(ink: Array, staff: Array, kept: Array) -> Counts:
    """Count the pixels that were removed from `ink` against the staff pixels within `ink`.

    Args:
        ink: The boolean ink mask of the input image.
        staff: The ground-truth staff mask.
        kept: The predicted mask of the ink that remains.
    """
    ink, staff, kept = map(bits.pack_mask, _validate_masks(ink, staff, kept))
    return _count_pixel_matches(ink & staff, ink & ~kept)


def _count_pixel_matches(truth: Array, prediction: Array) -> Counts:
    hits = bits.count_set_bits(truth & prediction)
    return Counts(hits, bits.count_set_bits(prediction) - hits, bits.count_set_bits(truth) - hits)


def _validate_masks(*masks: Array) -> tuple[Array, ...]:
    arrays = tuple(map(np.ascontiguousarray, masks))
    if any(array.dtype != bool or array.ndim != 2 or array.shape != arrays[0].shape for array in arrays):
        description = " and ".join(f"{array.dtype} {array.shape}" for array in arrays)
        raise InputError(
            f"expected booleans of one shape H×W, with True for ink (as in `image < 128`), not {description}"
        )
    return arrays
