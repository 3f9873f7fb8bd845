"""Confidence intervals and tests over sources, from the jackknife's standard error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, stdtr, stdtrit

_TAIL_PROBABILITY = 0.025
_EXTREME_SKEWNESS = 3  # that of one outlier among a dozen sources
_SKEW_OFFSET = 6  # of a pseudo-observation on the skewed side, in standard deviations for each unit of skewness
_UNBOUNDED_RANGE_FACTOR = 10
_TIE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A score with its jackknife replicates. It supports ratios, F scores and AP as well as means.

    For a mean over sources, the jackknife's standard error equals the usual one.
    """

    value: float
    jackknife_values: Mapping[int, float]
    """The value with each block of sources left out."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    source_count: int = 0
    """The number of sources, where it exceeds the number of blocks."""

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.jackknife_values) - 1

    @property
    def standard_error(self) -> float:
        """The jackknife's standard error. Infinite with one source."""
        return (
            float(np.sqrt(self.degrees_of_freedom * np.var(list(self.jackknife_values.values()))))
            if self.degrees_of_freedom > 0
            else math.inf
        )

    def compute_margin(self, probability: float) -> float:
        """Return the margin by which the estimate exceeds the true value with the given `probability`."""
        return (
            float(stdtrit(self.degrees_of_freedom, 1 - probability)) * self.standard_error
            if self.degrees_of_freedom > 0
            else math.inf
        )

    def compute_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval, or None with fewer than two sources.

        A small sample of skewed or tied scores often misses the tail, and then underestimates its own variance. So
        each limit is a beta quantile of the mean after one pseudo-observation is added on that side. The interval
        approaches Student's for symmetric scores, and equals Clopper-Pearson's when every score is at one bound.
        An estimate without bounds gets Student's interval.
        """
        if self.degrees_of_freedom < 1:
            return None
        margin = self.compute_margin(_TAIL_PROBABILITY)
        if not any(map(math.isfinite, self.bounds)):
            return self.value - margin, self.value + margin
        minimum, maximum = self._get_finite_bounds(margin)
        span = maximum - minimum
        mean = min(max((self.value - minimum) / span, 0.0), 1.0)
        count = max(self.source_count, len(self.jackknife_values))
        deviation = self.standard_error * math.sqrt(count) / span
        skewness = self._compute_skewness()
        tail_weight = self._compute_tail_weight(mean, deviation, skewness)
        skew_offset = _SKEW_OFFSET * skewness * deviation
        variance = (margin / span / float(ndtri(1 - _TAIL_PROBABILITY))) ** 2
        lower = 1 - _compute_upper_limit(1 - mean, variance, count, max(tail_weight * mean, -skew_offset))
        upper = _compute_upper_limit(mean, variance, count, max(tail_weight * (1 - mean), skew_offset))
        return min(minimum + span * lower, self.value), max(minimum + span * upper, self.value)

    def _get_finite_bounds(self, margin: float) -> tuple[float, float]:
        """`bounds`, with an infinite one replaced by a multiple of the observed range, and by at least one unit."""
        minimum, maximum = self.bounds
        if math.isinf(maximum):
            maximum = minimum + max(1, _UNBOUNDED_RANGE_FACTOR * (self.value + margin - minimum))
        if math.isinf(minimum):
            minimum = maximum - max(1, _UNBOUNDED_RANGE_FACTOR * (maximum - self.value + margin))
        return minimum, maximum

    def _compute_skewness(self) -> float:
        """Return the skewness of the sources' scores. Omitting a high score gives a low replicate, hence the sign."""
        values = np.array(list(self.jackknife_values.values()))
        if values.std() < _TIE_TOLERANCE:
            return 0.0
        return -float(np.mean(((values - values.mean()) / values.std()) ** 3))

    def _compute_tail_weight(self, mean: float, deviation: float, skewness: float) -> float:
        """The least offset of a pseudo-observation, from 0 at the mean to 1 at the bound.

        It grows with each sign of an unobserved tail: ties, `skewness`, and a standard `deviation` that is large
        relative to the distance from the nearer bound. `mean` and `deviation` are scaled to bounds of 0 and 1.
        """
        tie_counts = np.unique(
            np.round(np.divide(list(self.jackknife_values.values()), _TIE_TOLERANCE)), return_counts=True
        )[1]
        tied_fraction = (int(tie_counts.max()) - 1) / self.degrees_of_freedom
        variation = deviation / max(min(mean, 1 - mean), _TIE_TOLERANCE)
        return min(max(tied_fraction**2, (skewness / _EXTREME_SKEWNESS) ** 4, variation**3), 1.0)

    def compute_p_value(self) -> float | None:
        """Return the two-sided p-value against a true value of 0, or None with fewer than two sources."""
        if self.degrees_of_freedom < 1:
            return None
        if abs(self.value) < 1e-12 or not self.standard_error:
            return float(abs(self.value) < 1e-12)
        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))


def _compute_upper_limit(mean: float, variance: float, count: int, offset: float) -> float:
    """The upper confidence limit of the `mean` of `count` scores in [0, 1], whose sampling variance is `variance`.

    A pseudo-observation is added at `offset` above the mean, or at 1 if that is lower.
    """
    offset = min(offset, 1 - mean)
    shifted_mean = mean + offset / (count + 1)
    total_variance = variance + offset**2 * count / ((count + 1) ** 2 * (count + 2))
    if not 0 < shifted_mean < 1 or total_variance < 1e-24:
        return shifted_mean
    concentration = shifted_mean * (1 - shifted_mean) / total_variance - 1
    if concentration < 1:  # the beta distribution degenerates to point masses at the bounds
        concentration = 1
    return float(betaincinv(shifted_mean * concentration, (1 - shifted_mean) * concentration, 1 - _TAIL_PROBABILITY))


def combine_estimates(formula: Callable[..., float], parts: Sequence[Estimate]) -> Estimate:
    """Apply `formula` to the estimates `parts`. Common sources are paired, so they cancel in a difference."""
    blocks = (
        sorted({block for part in parts for block in part.jackknife_values})
        if all(part.jackknife_values for part in parts)
        else []
    )
    jackknife_values = {
        block: formula(*(part.jackknife_values.get(block, part.value) for part in parts)) for block in blocks
    }
    finite = {block: value for block, value in jackknife_values.items() if math.isfinite(value)}
    source_count = min((part.source_count for part in parts), default=0)
    return Estimate(formula(*(part.value for part in parts)), finite, source_count=source_count)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` by Holm's method, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(value, 1.0) for value in adjusted.tolist()]
