"""Formats a feedback study as tables, text, JSON values, CSV rows and HTML."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from foxing.cli import format_columns
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.protocols.feedback import Simulation
from foxing_eval.protocols.feedback_study import FeedbackStudy
from foxing_eval.protocols.robustness import Curve
from foxing_eval.reports.charts import create_charts
from foxing_eval.reports.html_report import render_template
from foxing_eval.reports.run_comparison import Table
from foxing_eval.reports.text_report import format_interval
from foxing_eval.tasks import Clustering

_V_MEASURE = Clustering.measures["v_measure"]
_CURVE_POINTS = 20  # approximate


def to_dict(study: FeedbackStudy) -> dict[str, Any]:
    return asdict(study)


def create_tables(study: FeedbackStudy) -> list[Table]:
    note = "V-measure in %, as the mean over seeds, with its 95% interval."
    by_round = _compute_round_curves(study, (0, 1, 3, 10, _count_rounds(study)))
    by_click = _compute_click_curves(study, (0, *(round(study.images * fraction) for fraction in (0.1, 0.25, 0.5, 1))))
    cost = [
        [title, f"{np.mean([run.clicks[-1] for run in runs]):.0f}", f"{np.mean([sum(r.seconds) for r in runs]):.2f}"]
        for title, runs in study.runs.items()
    ]
    return [
        _create_curve_table("By round", note, "round {:g}", by_round),
        _create_curve_table("By click", f"{note} Between rounds it is interpolated.", "{:g} clicks", by_click),
        Table("Cost", "Of all the rounds, for one seed.", ["system", "clicks", "CPU seconds"], cost),
    ]


def format_text(study: FeedbackStudy) -> str:
    cells = (
        [[cell.partition("\n")[0] for cell in row] for row in (table.header, *table.rows)]
        for table in create_tables(study)
    )
    return "\n\n".join(
        [f"V-measure in %: {_describe_study(study)}", *(format_columns(rows, right_from=1) for rows in cells)]
    )


def iterate_round_rows(study: FeedbackStudy) -> Iterator[list[Any]]:
    """Yield the CSV header, and a row for each system, repeat and round of `study`."""
    yield ["system", "repeat", "round", "clicks", "v_measure", "seconds"]
    for title, runs in study.runs.items():
        for repeat, run in enumerate(runs):
            for index, values in enumerate(zip(run.clicks, run.v_measure, run.seconds, strict=True)):
                yield [title, repeat, index, *values]


def render_feedback_report(study: FeedbackStudy) -> str:
    rounds = _count_rounds(study)
    click_count = _count_clicks(study)
    step = max(1, int(float(f"{click_count / _CURVE_POINTS:.1g}")))
    charts = create_charts(
        {"By round": _compute_round_curves(study, range(0, rounds + 1, max(1, rounds // 50)))}, _V_MEASURE, "round"
    )
    charts += create_charts(
        {"By click": _compute_click_curves(study, range(0, click_count + 1, step))}, _V_MEASURE, "clicks"
    )
    return render_template(
        "feedback.html", study.runs, description=_describe_study(study), tables=create_tables(study), charts=charts
    )


def _describe_study(study: FeedbackStudy) -> str:
    user = f"a user who misjudges {100 * study.mistakes:g}%" if study.mistakes else "a user who is never wrong"
    return f"{study.images} images of {study.classes} classes, scenario {study.scenario}, {user}"


def _count_rounds(study: FeedbackStudy) -> int:
    return min(len(run.clicks) for runs in study.runs.values() for run in runs) - 1


def _count_clicks(study: FeedbackStudy) -> int:
    return min(run.clicks[-1] for runs in study.runs.values() for run in runs)


def _compute_round_curves(study: FeedbackStudy, rounds: Sequence[int]) -> dict[str, Curve]:
    return _compute_mean_curves(
        study, [index for index in rounds if index <= _count_rounds(study)], lambda run, index: run.v_measure[index]
    )


def _compute_click_curves(study: FeedbackStudy, clicks: Sequence[int]) -> dict[str, Curve]:
    reached = [index for index in clicks if index <= _count_clicks(study)]
    return _compute_mean_curves(study, reached, lambda run, index: float(np.interp(index, run.clicks, run.v_measure)))


def _compute_mean_curves(
    study: FeedbackStudy, positions: list[int], get_value: Callable[[Simulation, int], float]
) -> dict[str, Curve]:
    def estimate_mean(values: list[float]) -> Estimate:
        jackknife_values = {
            index: (sum(values) - value) / (len(values) - 1) for index, value in enumerate(values) if len(values) > 1
        }
        return Estimate(sum(values) / len(values), jackknife_values, (0, 1))

    return {
        title: {index: estimate_mean([get_value(run, index) for run in runs]) for index in positions}
        for title, runs in study.runs.items()
    }


def _create_curve_table(title: str, note: str, heading: str, curves: dict[str, Curve]) -> Table:
    def format_cell(point: Estimate) -> str:
        return _V_MEASURE.format_value(point.value) + (
            f"\n{format_interval(_V_MEASURE, point.compute_interval())}" if point.jackknife_values else ""
        )

    header = ["system", *map(heading.format, next(iter(curves.values())))]
    return Table(title, note, header, [[system, *map(format_cell, curve.values())] for system, curve in curves.items()])
