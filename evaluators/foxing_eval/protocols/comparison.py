"""Paired comparison of two runs on the same samples."""

from dataclasses import dataclass, replace
from operator import sub

from foxing.core import InputError
from foxing_eval.harness import Run
from foxing_eval.metrics.intervals import Estimate, apply_holm_correction, combine_estimates

OVERALL = "(all)"
"""The key of the whole run in a mapping by subset. It is not a valid subset name."""


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    """The run's score minus the reference's, paired by source."""
    p_value: float | None
    """For a subset, it is adjusted for the number of subsets by Holm's method."""
    verdict: str
    """`better`, `worse`, or `unclear` where the difference is not significant at 5%, or its interval includes 0."""


def compare(run: Run, reference: Run, measure: str | None = None) -> dict[str, Difference]:
    """Return the paired difference for each subset, and for the whole run under the key `"(all)"`.

    Args:
        run: The run to assess.
        reference: A run on the same samples, whose score is subtracted.
        measure: The metric. Default: the task's primary metric.
    """
    require_same_data(run, reference)
    differences = dict[str, Estimate]()
    reference_summaries = reference.group_by_subset() | {OVERALL: reference}
    for name, summary in (run.group_by_subset() | {OVERALL: run}).items():
        if (estimate := summary.compute_estimate(measure)) and (
            reference_estimate := reference_summaries[name].compute_estimate(measure)
        ):
            value_range = estimate.bounds[1] - estimate.bounds[0]
            differences[name] = replace(
                combine_estimates(sub, (estimate, reference_estimate)), bounds=(-value_range, value_range)
            )
    p_values = {name: p for name, difference in differences.items() if (p := difference.compute_p_value()) is not None}
    subsets = [name for name in p_values if name != OVERALL]
    p_values.update(zip(subsets, apply_holm_correction([p_values[name] for name in subsets]), strict=True))
    sign = run.task.get_metric(measure)[1].sign

    def classify_difference(name: str) -> str:
        interval = differences[name].compute_interval()
        if p_values.get(name, 1) >= 0.05 or not interval or interval[0] <= 0 <= interval[1]:
            return "unclear"
        return "better" if sign * differences[name].value > 0 else "worse"

    return {
        name: Difference(estimate_difference, p_values.get(name), classify_difference(name))
        for name, estimate_difference in differences.items()
    }


def require_same_data(run: Run, other: Run) -> None:
    """Raise `InputError` unless `run` and `other` have the same task, samples and scoring parameters."""
    first, second = (run.system, other.system) if run.system != other.system else (run.folder, other.folder)
    if run.task.name != other.task.name:
        raise InputError(f"{first} did {run.task.name} and {second} did {other.task.name}; report them separately")
    checksums = [
        {name: summary.checksum for name, summary in compared_run.group_by_subset().items()}
        for compared_run in (run, other)
    ]
    truth_checksums = {run.truth_checksum, other.truth_checksum} - {None}
    if checksums[0] != checksums[1] or len(truth_checksums) > 1:
        split_note = f" (their splits are {run.split} and {other.split})" if run.split != other.split else ""
        raise InputError(
            f"{first} and {second} were not given the same samples{split_note}, so they cannot be compared"
        )
    if differing := [
        key
        for key, value in run.task.get_scoring_parameters().items()
        if value != other.task.get_scoring_parameters()[key]
    ]:
        raise InputError(
            f"{first} and {second} were scored with a different {differing[0]}; `foxing score` scores a run again"
        )
