"""Formats runs and regression check results as plain text."""

from collections.abc import Iterator

from foxing.cli import format_columns
from foxing_eval.harness import Run, Summary
from foxing_eval.protocols.comparison import OVERALL
from foxing_eval.protocols.regression_check import CheckResult
from foxing_eval.tasks import Measure

_STATUS_MESSAGES = {
    "worse": "failed: the system got worse.",
    "inconclusive": "inconclusive: a real regression could have gone undetected. Evaluate on more sources.",
    "data changed": "This says nothing of the system. If the change is meant, update the baseline.",
}


def select_displayed_metrics(*runs: Run) -> list[str]:
    """Return the metrics that have a value in `runs`. An uncapped rate is omitted if it equals the capped one."""
    return [
        name
        for name in runs[0].task.measures
        if any(name in run.scores and run.scores[name] != run.scores.get(f"{name}_capped") for run in runs)
    ]


def format_interval(metric: Measure, interval: tuple[float, float] | None) -> str:
    return " to ".join(map(metric.format_value, interval)) if interval else "-"


def format_run_table(run: Run) -> str:
    """Return the scores of `run` as a table by subset and level."""
    names = sorted(select_displayed_metrics(run), key=run.task.primary_metric.__ne__) or [run.task.primary_metric]
    metrics = run.task.measures

    def format_row(subset: str, level: str, summary: Summary) -> list[str]:
        first, *others = (metrics[name].format_value(summary.scores.get(name)) for name in names)
        interval = format_interval(metrics[run.task.primary_metric], summary.interval())
        return [subset, level, str(summary.samples), str(summary.failures), first, interval, *others]

    first, *others = (metrics[name].heading for name in names)
    header = ["subset", "level", "samples", "failed", first, "95% interval", *others]
    cells = run.by_subset_and_level()
    rows = (
        [format_row(subset, f"{level:g}", summary) for (subset, level), summary in cells.items()]
        if len(cells) > 1
        else []
    )
    split = "all splits" if run.split == "all" else f"{run.split} split"
    lines = [f"{run.system}: {run.task.name}, {split}, {run.sources} source(s)"]
    lines.append(format_columns([header, *rows, format_row("all", "", run)], right_from=1))
    if run.without_truth:
        lines.append(f"{run.without_truth} sample(s) have no truth for this task, and were not scored")
    if failed := run.find_first_failure():
        lines.append(f"first failure, on {failed.id}: {failed.failure}")
    return "\n".join(lines)


def format_check_result(result: CheckResult) -> str:
    """Return the regression check's `result` as a table by subset, followed by its reasons and status."""
    if result.status == "data changed":
        return f"data changed: {result.notes[0]}. {_STATUS_MESSAGES[result.status]}"
    metric = result.measure
    subset_results = result.findings
    rows = [["subset", "result", "baseline", "now", "regression", "detectable"]]
    for name, subset_result in subset_results.items():
        before, now, detectable = map(
            metric.format_value, (subset_result.before, subset_result.now, subset_result.detectable)
        )
        rows.append(
            [
                name,
                subset_result.status,
                before,
                now,
                metric.format_value(subset_result.loss.value, signed=True),
                detectable,
            ]
        )
    title = f"{metric.heading}, with a tolerance of {_format_regression(metric, result.tolerance)}"
    lines = [title, format_columns(rows, right_from=2), "", *_iterate_failure_reasons(result)]
    if result.saved:
        directory = result.saved[0].parent
        lines.append(f"{len(result.saved)} image(s) are saved in {directory}, with their ground truth and predictions")
    lines += [f"note: {note}" for note in result.notes]
    if not result.passed:
        return "\n".join([*lines, _STATUS_MESSAGES[result.status]])
    passed = {name: subset_result for name, subset_result in subset_results.items() if subset_result.status == "passed"}
    if not_significant := [
        name for name, subset_result in passed.items() if subset_result.loss.value > result.tolerance + 1e-6
    ]:
        lines.append(
            f"note: {', '.join(not_significant[:5])} regressed by more than the tolerance, but not significantly"
        )
    min_detectable = _format_regression(metric, max(subset_result.detectable for subset_result in passed.values()))
    return "\n".join([*lines, f"passed. The minimum detectable regression in every subset is {min_detectable}."])


def _iterate_failure_reasons(result: CheckResult) -> Iterator[str]:
    """Yield the reasons why the check did not pass."""
    metric = result.measure
    for name, subset_result in result.findings.items():
        scope = "over all subsets" if name == OVERALL else f"on {result.damage[name]} ({name})"
        if subset_result.status == "worse":
            crashes = (
                f", and it fails on {subset_result.new_failures} more sample(s)" if subset_result.new_failures else ""
            )
            change = (
                f"went from {metric.format_value(subset_result.before)} to {metric.format_value(subset_result.now)}"
            )
            yield f"worse {scope}: {metric.title} {change}{crashes}"
        elif subset_result.status == result.status == "inconclusive":
            regression = _format_regression(metric, subset_result.loss.value)
            detectable_limit = metric.format_value(subset_result.detectable)
            cause = f"it regressed by {regression}, and under {detectable_limit} is not significant"
            yield f"cannot tell {scope}: {'it has one source' if subset_result.loss.degrees_of_freedom < 1 else cause}"
    if all(subset_result.status == "little to lose" for subset_result in result.findings.values()):
        yield "the baseline is so poor that there is little to lose anywhere"


def _format_regression(metric: Measure, regression: float) -> str:
    return f"{metric.format_value(regression)} {'points' if metric.unit == '%' else metric.unit}".strip()
