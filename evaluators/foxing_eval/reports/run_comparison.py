"""Compares runs on the same samples, and computes the tables and values that all report formats share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from foxing.core import InputError, suggest_name
from foxing_eval.harness import FORMAT_VERSION, Run, Summary
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.protocols.comparison import OVERALL, Difference, compare, require_same_data
from foxing_eval.protocols.robustness import CorruptionError, Curve, curves, mce, tolerances
from foxing_eval.reports.text_report import format_interval, select_displayed_metrics

TOLERATED_ERROR_RATES = (0.05, 0.2)


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    """In a cell, the text after a line break is an annotation below the value."""
    highlighted_cells: frozenset[tuple[int, int]] = frozenset()
    """The (row, column) of each emphasised cell."""


class RunComparison:
    """Runs on the same samples.

    Args:
        runs: The runs to compare.
        metric_name: Default: the task's primary metric.
        reference: The system name or directory of the run that the others are compared with. Default: the first.
    """

    def __init__(self, runs: Sequence[Run], metric_name: str | None = None, reference: str | None = None) -> None:
        if not runs:
            raise InputError("give at least one run to report on")
        for run in runs[1:]:
            require_same_data(runs[0], run)
        name_counts = Counter(run.system for run in runs)
        titles = [
            run.system if name_counts[run.system] == 1 else f"{run.system} ({run.folder.resolve().name})"
            for run in runs
        ]
        self.runs = {
            title if titles.count(title) == 1 else f"{title} {index + 1}": runs[index]
            for index, title in enumerate(titles)
        }
        matches = (
            title for title, run in self.runs.items() if reference in (None, title) or _is_in_directory(run, reference)
        )
        if (reference_title := next(matches, None)) is None:
            raise InputError(
                f"reference: {reference!r} is not among the runs; {suggest_name(str(reference), self.runs)}"
            )
        self.reference = reference_title
        self.first_run = runs[0]
        self.metric_name, self.metric = self.first_run.task.get_metric(metric_name)

    @cached_property
    def curves(self) -> dict[str, dict[str, Curve]]:
        """The curves by sweep, and then by system."""
        curves_by_system = {title: curves(run, self.metric_name) for title, run in self.runs.items()}
        sweeps = dict.fromkeys(sweep for system_values in curves_by_system.values() for sweep in system_values)
        return {
            sweep: {
                title: system_values[sweep]
                for title, system_values in curves_by_system.items()
                if sweep in system_values
            }
            for sweep in sweeps
        }

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        others = {title: run for title, run in self.runs.items() if title != self.reference}
        return {title: compare(run, self.runs[self.reference], self.metric_name) for title, run in others.items()}

    @cached_property
    def corruption_errors(self) -> dict[str, tuple[CorruptionError, CorruptionError]]:
        """Each system's mCE and relative mCE. Empty unless there are several runs with curves of a rate."""
        selected_runs = self.runs if len(self.runs) > 1 and self.curves and self.metric.unit == "%" else {}
        reference_run = self.runs[self.reference]
        return {
            title: (mce(run, reference_run, self.metric_name), mce(run, reference_run, self.metric_name, True))
            for title, run in selected_runs.items()
        }

    @cached_property
    def tolerances(self) -> dict[str, dict[float, dict[str, float | None]]]:
        selected_runs = self.runs if self.curves and self.metric.unit == "%" else {}
        return {
            title: {p: tolerances(run, p, self.metric_name) for p in TOLERATED_ERROR_RATES}
            for title, run in selected_runs.items()
        }

    def create_tables(self) -> list[Table]:
        tables = (
            self._create_overall_table(),
            self._create_subset_table(),
            self._create_robustness_table(),
            self._create_tolerance_table(),
            self._create_comparison_table(),
        )
        return [table for table in tables if table.rows]

    def to_dict(self) -> dict[str, Any]:
        metadata = {"format_version": FORMAT_VERSION, "task": self.first_run.task.name, "measure": self.metric_name}
        return metadata | {"reference": self.reference, "systems": list(map(self._summarise_system, self.runs))}

    def _summarise_system(self, title: str) -> dict[str, Any]:
        summary = self.runs[title].to_dict() | {"system": title}
        del summary["format_version"]
        summary["tolerance_intervals"] = {f"{p:g}": levels for p, levels in self.tolerances.get(title, {}).items()}
        summary["curves"] = {
            sweep: [{"level": level, **_serialise_estimate(point)} for level, point in system_values[title].items()]
            for sweep, system_values in self.curves.items()
            if title in system_values
        }
        for key, error in zip(("mce", "relative_mce"), self.corruption_errors.get(title, ()), strict=False):
            if error.mean:
                summary[key] = {**_serialise_estimate(error.mean), "by_curve": error.by_curve}
        summary["differences"] = {
            name: {
                **_serialise_estimate(difference.estimate),
                "p_value": difference.p_value,
                "verdict": difference.verdict,
            }
            for name, difference in self.differences.get(title, {}).items()
        }
        return summary

    def _format_cell(self, summary: Summary) -> str:
        estimate = summary.compute_estimate(self.metric_name)
        annotations = (
            [format_interval(self.metric, interval)] if estimate and (interval := estimate.compute_interval()) else []
        )
        if summary.failures and not isinstance(summary, Run):  # the overall table has a column for failures
            annotations.append(f"{summary.failures} failed")
        return "\n".join(
            [self.metric.format_value(estimate.value if estimate else None), *filter(None, [", ".join(annotations)])]
        )

    def _find_best_indices(self, summaries: Sequence[Summary]) -> list[int]:
        values = {
            index: self.metric.sign * e.value
            for index, summary in enumerate(summaries)
            if (e := summary.compute_estimate(self.metric_name))
        }
        return (
            [index for index in values if values[index] == max(values.values())]
            if len(set(values.values())) > 1
            else []
        )

    def _create_overall_table(self) -> Table:
        metrics = self.first_run.task.measures
        runs = list(self.runs.values())
        others = [name for name in select_displayed_metrics(*runs) if name != self.metric_name]
        header = ["system", self.metric.heading, *(metrics[name].heading for name in others), "failed", "s a sample"]
        rows = [
            [
                title,
                self._format_cell(run),
                *(metrics[name].format_value(run.scores.get(name)) for name in others),
                str(run.failures),
                f"{seconds / run.samples:.3g}" if (seconds := sum(cell.seconds for cell in run.cells)) else "-",
            ]
            for title, run in self.runs.items()
        ]
        note = f"{self.first_run.samples} samples from {self.first_run.sources} source(s). "
        note += "Intervals are at 95%, over sources." if self.first_run.sources > 1 else "One source gets no interval."
        return Table("Overall", note, header, rows, frozenset((index, 1) for index in self._find_best_indices(runs)))

    def _create_subset_table(self) -> Table:
        cells = self.first_run.by_subset_and_level()
        rows = list[list[str]]()
        highlighted = set[tuple[int, int]]()
        for subset, level in cells if len(cells) > 1 else ():
            summaries = [run.by_subset_and_level()[subset, level] for run in self.runs.values()]
            highlighted |= {(len(rows), 3 + index) for index in self._find_best_indices(summaries)}
            rows.append([subset, f"{level:g}", str(summaries[0].samples), *map(self._format_cell, summaries)])
        note = f"{self.metric.heading}; {'more' if self.metric.sign > 0 else 'less'} is better."
        return Table("By subset", note, ["subset", "level", "samples", *self.runs], rows, frozenset(highlighted))

    def _create_robustness_table(self) -> Table:
        def format_cell(mean: Estimate | None) -> str:
            interval = mean.compute_interval() if mean and mean.standard_error > 1e-12 else None
            return (
                f"{mean.value:.2f}" + (f"\n{interval[0]:.2f} to {interval[1]:.2f}" if interval else "") if mean else "-"
            )

        note = f"Errors summed over levels, where {self.reference} is 1. Relative mCE first takes off the clean error."
        rows = [
            [title, *(format_cell(error.mean) for error in errors)] for title, errors in self.corruption_errors.items()
        ]
        return Table("Mean corruption error", note, ["system", "mCE", "relative mCE"], rows)

    def _create_tolerance_table(self) -> Table:
        columns = [
            (f"{title}\nunder {p:.0%}", system_values[p])
            for title, system_values in self.tolerances.items()
            for p in TOLERATED_ERROR_RATES
        ]
        rows = [
            [sweep, *("none" if (level := levels.get(sweep)) is None else f"{level:g}" for _, levels in columns)]
            for sweep in (self.curves if columns else ())
        ]
        note = "The level up to which the error stays under each limit."
        return Table("Tolerance intervals", note, ["damage", *(title for title, _ in columns)], rows)

    def _create_comparison_table(self) -> Table:
        def format_cell(difference: Difference | None) -> str:
            if not difference:
                return "-"
            change = self.metric.format_value(difference.estimate.value, signed=True)
            p = difference.p_value
            interval = format_interval(self.metric, difference.estimate.compute_interval())
            return (
                change
                if p is None
                else f"{change} {difference.verdict}\n{interval}, {'p < 0.001' if p < 0.001 else f'p = {p:.2g}'}"
            )

        subsets = list(self.first_run.group_by_subset())
        names = [OVERALL, *(subsets if subsets[1:] else ())] if self.differences else []
        grid = [[system_values.get(name) for system_values in self.differences.values()] for name in names]
        highlighted = {
            (y, x + 1)
            for y, row in enumerate(grid)
            for x, entry in enumerate(row)
            if entry and entry.verdict != "unclear"
        }
        note = f"The difference in {self.metric.heading}, paired by source. Subsets' p are adjusted by Holm."
        rows = [[name, *map(format_cell, row)] for name, row in zip(names, grid, strict=True)]
        return Table(f"Against {self.reference}", note, ["subset", *self.differences], rows, frozenset(highlighted))


def _is_in_directory(run: Run, directory: str | None) -> bool:
    return directory == run.folder.name or Path(str(directory)).resolve() == run.folder.resolve()


def _serialise_estimate(estimate: Estimate) -> dict[str, Any]:
    return {"value": estimate.value, "interval": estimate.compute_interval()}
