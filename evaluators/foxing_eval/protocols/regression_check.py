"""The regression check for CI: tests whether a run is worse than its baseline beyond a tolerance."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from foxing.core import InputError
from foxing.formats import encode_image
from foxing.runtime import check_not_reserved, write_file_atomically
from foxing_eval.harness import Result, Run, open_run
from foxing_eval.metrics.intervals import Estimate, combine_estimates
from foxing_eval.protocols.baseline import Baseline, SubsetBaseline
from foxing_eval.protocols.comparison import OVERALL
from foxing_eval.tasks import Measure, format_input_preview, get_input, is_image

DEFAULT_TOLERANCE = 0.01
FALSE_POSITIVE_RATE = 0.05
POWER = 0.8
_ROUNDING_ERROR = 1e-6  # a baseline's values are rounded
_LARGE_REGRESSION_FRACTION = 0.05  # Of a metric's range. A larger regression never passes, however high its variance.
# Of a metric's range. A subset whose baseline is this close to the worst score needs no statistical power.
_MIN_HEADROOM_FRACTION = 0.25
_INTENSITY_TOLERANCE = 4.0  # grey levels
_SAVED_IMAGES_PER_SUBSET = 3
_MAX_SAVED_SUBSETS = 10

Status = Literal["passed", "worse", "inconclusive", "data changed"]


@dataclass(frozen=True)
class SubsetResult:
    before: float
    now: float
    loss: Estimate
    """The regression: positive if the run is worse than the baseline."""
    detectable: float
    """The minimum detectable regression at 80% power."""
    status: Literal["passed", "worse", "inconclusive", "little to lose"]
    new_failures: int = 0
    """The increase in failed samples, if that alone fails the check; otherwise 0."""


@dataclass(frozen=True)
class CheckResult:
    status: Status
    measure: Measure
    tolerance: float
    findings: Mapping[str, SubsetResult] = field(default_factory=dict)
    damage: Mapping[str, str] = field(default_factory=dict)
    """A description of each subset's degradations and level."""
    notes: tuple[str, ...] = ()
    saved: tuple[Path, ...] = ()

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {
                "subset": name,
                "damage": self.damage[name],
                "status": subset_result.status,
                "baseline": subset_result.before,
                "now": subset_result.now,
                "loss": subset_result.loss.value,
                "detectable": subset_result.detectable if math.isfinite(subset_result.detectable) else None,
            }
            for name, subset_result in self.findings.items()
        ]
        saved = [str(path) for path in self.saved]
        return {
            "status": self.status,
            "tolerance": self.tolerance,
            "subsets": rows,
            "notes": self.notes,
            "saved": saved,
        }


def check(
    run: str | os.PathLike[str] | Run,
    baseline: str | os.PathLike[str] | Run,
    tolerance: float = DEFAULT_TOLERANCE,
    *,
    measure: str | None = None,
    detect: float | None = None,
    save: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Test whether a run has regressed from a baseline.

    The check fails if the observed overall regression exceeds `tolerance`, or if that of a subset exceeds it
    significantly.

    Args:
        run: A run, or its directory.
        baseline: A baseline file, a run, or a run's directory.
        tolerance: The tolerated regression in the metric's units, so 0.01 is one percentage point of a rate.
        measure: The metric. Default: that of the baseline file, or the task's primary metric.
        detect: If given, a pass also requires 80% power to detect a regression of this size in every subset.
        save: A directory for the samples that regressed most.
    """
    run = open_run(run)
    previous = Baseline.from_path_or_run(baseline, measure)
    if previous.task != run.task.name:
        raise InputError(f"{baseline}: is a baseline for {previous.task}, and the run did {run.task.name}")
    current = Baseline.from_run(run, previous.measure)
    metric = run.task.get_metric(previous.measure)[1]
    _validate_thresholds(metric, tolerance, detect)
    if change := _describe_data_change(previous, current):
        return CheckResult("data changed", metric, tolerance, notes=(change,))
    worst_estimate = Estimate(metric.worst, {})
    pairs = {
        name: (old, current.subsets[name].estimate or worst_estimate)
        for name, part in previous.subsets.items()
        if (old := part.estimate)
    }
    subset_results = compare_estimates(pairs, metric, tolerance, detect)
    tolerated_fraction = tolerance if metric.unit == "%" else DEFAULT_TOLERANCE
    notes = []
    for name, increase in _find_increases(previous, current, lambda part: part.failures, tolerated_fraction).items():
        if name in subset_results:
            subset_results[name] = replace(subset_results[name], status="worse", new_failures=increase)
    for incident in run.task.incident_measures:
        count_incidents = partial(_count_incidents, incident)
        for name, increase in _find_increases(previous, current, count_incidents, tolerated_fraction).items():
            if name in subset_results:
                subset_results[name] = replace(subset_results[name], status="worse")
                notes.append(f"{name} has {increase} more {incident} sample(s) than the baseline")
    if not all(part.has_same_data(current.subsets[name]) for name, part in previous.subsets.items()):
        notes.append("the images are the baseline's but for rounding, as on another processor")
    result = CheckResult(
        aggregate_status(subset_results), metric, tolerance, subset_results, _describe_degradations(run), tuple(notes)
    )
    return _save_worst_samples(result, run, Path(save)) if save and result.status == "worse" else result


def _validate_thresholds(metric: Measure, tolerance: float, detect: float | None) -> None:
    for name, threshold in {"tolerance": tolerance, "detect": detect or 0}.items():
        if not isinstance(threshold, int | float) or not 0 <= threshold < math.inf:
            raise InputError(f"{name}: should be a number from 0, not {threshold!r}")
        if metric.unit == "%" and threshold >= 1:
            raise InputError(f"{name}: {threshold:g} is {100 * threshold:g} points; write one point as 0.01 or 1%")
    if detect is not None and detect <= tolerance:
        raise InputError(f"detect: should be more than the tolerance of {tolerance:g}, not {detect:g}")


def compare_estimates(
    pairs: Mapping[str, tuple[Estimate, Estimate]], metric: Measure, tolerance: float, detect: float | None = None
) -> dict[str, SubsetResult]:
    """Compare the (before, now) estimates of each subset in `pairs`, and of the whole run.

    The whole run is worse as soon as its observed regression exceeds `tolerance`. Each subset gets a one-sided paired
    test, with a Bonferroni correction for their number.
    """
    subset_results = {}
    subset_count = max(len(pairs.keys() - {OVERALL}), 1)
    for name, (before, now) in pairs.items():
        regression = combine_estimates(lambda old, new: metric.sign * (old - new), (before, now))
        is_overall = name == OVERALL or len(pairs) == 1
        alpha = FALSE_POSITIVE_RATE / subset_count
        worst = min(metric.worst, 1) if metric.unit == "%" else metric.worst
        failure_threshold = tolerance if is_overall else tolerance + regression.compute_margin(alpha)
        value_range = abs(worst - metric.best)
        detectable = failure_threshold + regression.compute_margin(1 - POWER)
        headroom = metric.sign * (before.value - worst)
        # A few pages with very large regressions inflate the regression's standard error, so use the baseline's.
        large_regression = max(
            _LARGE_REGRESSION_FRACTION * value_range if value_range < math.inf else before.value,
            math.sqrt(2) * before.compute_margin(alpha),
        )
        status: Any = "passed"
        if regression.value > failure_threshold + _ROUNDING_ERROR:
            status = "worse"
        elif regression.value > tolerance + large_regression + _ROUNDING_ERROR:
            status = "inconclusive"
        elif detectable >= headroom:  # not even a drop to the worst score would be detected
            status = (
                "little to lose"
                if headroom < _MIN_HEADROOM_FRACTION * value_range and regression.degrees_of_freedom > 0
                else "inconclusive"
            )
        elif detect is not None and detectable > detect:
            status = "inconclusive"
        subset_results[name] = SubsetResult(before.value, now.value, regression, detectable, status)
    return subset_results


def _count_incidents(measure: str, part: SubsetBaseline) -> int | None:
    """The samples that `measure` counts, apart from failures. None for a baseline that does not record them."""
    return max(part.incidents[measure] - part.failures, 0) if measure in part.incidents else None


def _find_increases(
    before: Baseline, now: Baseline, get_count: Callable[[SubsetBaseline], int | None], tolerance: float
) -> dict[str, int]:
    """The subsets in which `get_count` rose by more than the fraction `tolerance` of the samples, with the increase.

    A count that was not zero in the baseline is also allowed three standard deviations.
    """
    overall = max(before.subsets.values(), key=lambda part: part.samples)
    overall_rate = (get_count(overall) or 0) / overall.samples
    increases = {}
    for name, old in before.subsets.items():
        old_count = get_count(old)
        if old_count is None:
            continue
        rate = max(old_count / old.samples, overall_rate)
        increase = (get_count(now.subsets[name]) or 0) - old_count
        if increase > tolerance * old.samples + 3 * math.sqrt(2 * old.samples * rate * (1 - rate)):
            increases[name] = increase
    return increases


def aggregate_status(subset_results: Mapping[str, SubsetResult]) -> Status:
    """Return the status of the whole check from its `subset_results`."""
    statuses = {subset_result.status for subset_result in subset_results.values()}
    if "worse" in statuses:
        return "worse"
    return "passed" if statuses - {"little to lose"} == {"passed"} else "inconclusive"


def _describe_data_change(before: Baseline, now: Baseline) -> str | None:
    if before.split != now.split:
        return f"the baseline is of the split {before.split}, and the run of {now.split}"
    if differing := [key for key in before.parameters if before.parameters[key] != now.parameters.get(key)]:
        old_value, new_value = (baseline.parameters.get(differing[0]) for baseline in (before, now))
        return f"the task's {differing[0]} was {old_value!r:.80}, and is now {new_value!r:.80}"
    if unmatched := sorted(set(before.subsets) ^ set(now.subsets), key=OVERALL.__eq__):
        return f"the subset {unmatched[0]} is {'new' if unmatched[0] in now.subsets else 'gone'}"
    same_inputs = all(old.input_checksum == now.subsets[name].input_checksum for name, old in before.subsets.items())
    for name, old in before.subsets.items():
        if old.samples != (new := now.subsets[name]).samples:
            return f"{name} had {old.samples} samples, and has {new.samples}"
        if old.has_same_data(new):
            continue
        if same_inputs:  # so rounding on another processor is not the cause
            return f"the ground truth of {name} is not that of the baseline"
        if not np.allclose(old.look, new.look, 0, _INTENSITY_TOLERANCE):
            return f"the images of {name} are not those of the baseline"
        if not before.origin == now.origin != "":
            return f"the images or the truth of {name} differ, and so does what they were made from"
    return None


def _describe_degradations(run: Run) -> dict[str, str]:
    descriptions = {OVERALL: ""}
    for name, summary in run.group_by_subset().items():
        levels = " to ".join(dict.fromkeys(f"{cell.level:g}" for cell in (summary.cells[0], summary.cells[-1])))
        descriptions[name] = (
            f"{' + '.join(summary.degradations)} at level {levels}" if summary.degradations else f"level {levels}"
        )
    return descriptions


def _save_worst_samples(check_result: CheckResult, run: Run, directory: Path) -> CheckResult:
    """Save samples from the jackknife blocks whose removal would reduce the regression most."""
    regressions = {
        name: subset_result.loss.value
        for name, subset_result in check_result.findings.items()
        if subset_result.status == "worse"
    }
    subsets = sorted((name for name in regressions if name != OVERALL), key=lambda name: -regressions[name])
    saved = list[Path]()
    try:
        check_not_reserved(directory)
        for name in subsets[:_MAX_SAVED_SUBSETS] or [OVERALL]:
            regression = check_result.findings[name].loss
            results = run.iter_results(None if name == OVERALL else name, predictions=False)
            result_by_block = {
                block: result
                for result in results
                if (block := run.get_block_index(result.group)) in regression.jackknife_values
            }
            for block in sorted(result_by_block, key=regression.jackknife_values.__getitem__)[
                :_SAVED_IMAGES_PER_SUBSET
            ]:
                saved.append(_save_sample(run, result_by_block[block], directory))
    except (InputError, OSError) as error:  # the result must be returned regardless
        cause = f"{directory}: {error.strerror}" if isinstance(error, OSError) else error
        check_result = replace(check_result, notes=(*check_result.notes, f"the images could not be saved: {cause}"))
    return replace(check_result, saved=tuple(saved))


def _save_sample(run: Run, summary_result: Result, directory: Path) -> Path:
    result = run.load_result(summary_result)
    visualization = run.visualize_result(result)
    stem = re.sub(r"[^\w.-]", "_", result.id)[-150:]
    system_input = get_input(run.data.read_sample(result.position)) if visualization.legend else visualization.content
    images = {f"{stem}.png": system_input} | (
        {f"{stem}.overlay.png": visualization.content} if visualization.legend else {}
    )
    for name, image in images.items() if is_image(system_input) else ():
        write_file_atomically(directory / name, encode_image(image))
    sections = {
        "input": not is_image(system_input) and format_input_preview(system_input),
        "failure": result.failure,
        "overlay": visualization.legend,
    }
    sections |= {"truth": visualization.truth, "answer": visualization.prediction}
    report = "".join(f"--- {title}\n{text}\n" for title, text in sections.items() if text)
    write_file_atomically(directory / f"{stem}.txt", report.encode(errors="replace"))
    return directory / f"{stem}.{'png' if is_image(system_input) else 'txt'}"
