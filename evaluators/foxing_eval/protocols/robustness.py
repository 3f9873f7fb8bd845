"""Robustness measures: score curves by degradation level, tolerance levels and mean corruption error."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from foxing_eval.harness import Run
from foxing_eval.metrics.intervals import Estimate, combine_estimates
from foxing_eval.protocols.comparison import require_same_data

Curve = Mapping[float, Estimate]
"""The estimate at each level, in ascending order of level."""


def curves(run: Run, measure: str | None = None) -> dict[str, Curve]:
    """Return the curve of the metric `measure` for each sweep in `run`, and each subset whose levels vary.

    A curve without level 0 takes that point from the run's clean subset.
    """
    measured = defaultdict[str, dict[float, Estimate]](dict)
    for (subset, level), summary in run.by_subset_and_level().items():
        if estimate := summary.compute_estimate(measure):
            measured[subset.removesuffix(f"-{level:g}")][level] = estimate
    clean = next(({0.0: curve[0]} for curve in sorted(measured.values(), key=len) if 0 in curve), {})
    completed = {name: dict(sorted((clean | curve).items())) for name, curve in measured.items()}
    return {name: curve for name, curve in completed.items() if len(curve) > 1 and max(measured[name]) > 0}


def find_tolerance_level(levels: Sequence[float], rates: Sequence[float], p: float) -> float | None:
    """Return the last of `levels` up to which `rates` exceed 1 − `p`, or None if the first does not."""
    tolerated = list(takewhile(lambda pair: pair[1] > 1 - p, sorted(zip(levels, rates, strict=True))))
    return tolerated[-1][0] if tolerated else None


def tolerances(run: Run, p: float, measure: str | None = None) -> dict[str, float | None]:
    """For each curve of `run`, return the level up to which the error in the metric `measure` stays below `p`."""
    metric = run.task.get_metric(measure)[1]
    return {
        name: find_tolerance_level(list(curve), [1 - metric.compute_error(point.value) for point in curve.values()], p)
        for name, curve in curves(run, measure).items()
    }


@dataclass(frozen=True)
class CorruptionError:
    """Values below 1 are better than the reference. Curves on which the reference has no error are excluded."""

    by_curve: Mapping[str, float]
    mean: Estimate | None


def mce(run: Run, reference: Run, measure: str | None = None, relative: bool = False) -> CorruptionError:
    """Return the mean corruption error: for each curve, the errors summed over levels, divided by the reference's.

    Args:
        run: The run to assess.
        reference: A run on the same samples.
        measure: The metric. Default: the task's primary metric.
        relative: Whether to subtract the error at level 0 first.
    """
    require_same_data(run, reference)
    metric = run.task.get_metric(measure)[1]
    curve_sets = (curves(run, measure), curves(reference, measure))

    def sum_errors(curve: Curve) -> Estimate:
        weights = [int(level > 0) or -relative * (len(curve) - 1) for level in curve]
        return combine_estimates(
            lambda *values: float(np.dot(weights, list(map(metric.compute_error, values)))), list(curve.values())
        )

    names = [name for name in curve_sets[0] if name in curve_sets[1] and (0 in curve_sets[0][name] or not relative)]
    pairs = {name: (sum_errors(curve_sets[0][name]), sum_errors(curve_sets[1][name])) for name in names}
    ratios = {
        name: combine_estimates(lambda a, b: a / b if b > 0 else math.nan, pair)
        for name, pair in pairs.items()
        if pair[1].value > 1e-12
    }
    mean = (
        combine_estimates(lambda *curve_ratios: float(np.mean(curve_ratios)), list(ratios.values())) if ratios else None
    )
    return CorruptionError({name: ratio.value for name, ratio in ratios.items()}, mean)
