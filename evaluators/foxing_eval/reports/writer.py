"""Selects the format of a report, and writes it."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from foxing.core import InputError, suggest_name
from foxing.formats import format_csv
from foxing.runtime import check_output_file, write_file_atomically
from foxing_eval.harness import Run, open_run
from foxing_eval.protocols.comparison import OVERALL
from foxing_eval.protocols.descriptor_study import DescriptorStudy, is_descriptor_study, open_study
from foxing_eval.protocols.feedback_study import FeedbackStudy, is_feedback_study, open_feedback_study
from foxing_eval.reports import descriptors
from foxing_eval.reports.run_comparison import RunComparison, Table
from foxing_eval.reports.signatures import add_signature, is_report

FORMAT_BY_SUFFIX = {".html": "html", ".htm": "html", ".json": "json", ".csv": "csv", ".md": "markdown"}
FORMATS = ("html", "json", "csv", "markdown", "samples")
DEFAULT_WORST_COUNT = 8
RunLike = str | os.PathLike[str] | Run


def report(
    runs: Sequence[RunLike] | RunLike | DescriptorStudy,
    out: str | os.PathLike[str] | None = None,
    *,
    format: str | None = None,
    measure: str | None = None,
    reference: str | None = None,
    worst: int = DEFAULT_WORST_COUNT,
    overwrite: bool = False,
) -> str:
    """Return a report's text, and write it to `out` if that is given.

    Args:
        runs: Runs on the same samples or their directories, or one descriptor or feedback study.
        out: The output file. An existing report is replaced; a file of a dataset or run never is.
        format: `html`, `json`, `csv`, `markdown`, or `samples` for CSV with a row for each sample. Default: from the
            suffix of `out`, or else Markdown.
        measure: The metric. Default: the task's primary metric.
        reference: The system name or directory of the run that the others are compared with. Default: the first.
        worst: The number of worst samples that HTML shows for each run.
        overwrite: Whether to replace an existing `out` that is not a report.
    """
    format = format or (FORMAT_BY_SUFFIX.get(Path(out).suffix.lower()) if out else "markdown")
    if format not in FORMATS:
        raise InputError(
            f"format: {suggest_name(format, FORMATS)}"
            if format
            else f"{out}: end its name with {', '.join(FORMAT_BY_SUFFIX)}"
        )
    if out:
        check_output_file(Path(out), overwrite, is_report)
    sources: list[Any] = [runs] if isinstance(runs, str | os.PathLike | Run | DescriptorStudy) else list(runs)
    if not any(is_descriptor_study(source) or is_feedback_study(source) for source in sources):
        text = _format_run_report(RunComparison([open_run(run) for run in sources], measure, reference), format, worst)
    elif len(sources) > 1 or measure or reference:
        raise InputError(
            "a study of descriptors or feedback is reported alone, with no other run, measure or reference"
        )
    elif is_feedback_study(sources[0]):
        text = _format_feedback_report(open_feedback_study(sources[0]), format)
    else:
        text = _format_descriptor_report(open_study(sources[0]), format, worst)
    text = text.encode(errors="replace").decode()
    if out:
        text = add_signature(text, format)
        write_file_atomically(Path(out), text)
    return text


def _format_run_report(comparison: RunComparison, format: str, worst: int) -> str:
    if format == "html":
        from foxing_eval.reports.html_report import render_run_report

        return render_run_report(comparison, worst)
    if format == "json":
        return _format_json(comparison.to_dict())
    return (
        format_markdown(comparison.create_tables())
        if format == "markdown"
        else format_csv((_iterate_subset_rows if format == "csv" else _iterate_sample_rows)(comparison))
    )


def _format_descriptor_report(study: DescriptorStudy, format: str, worst: int) -> str:
    if format == "html":
        from foxing_eval.reports.descriptors_html import render_descriptor_report

        return render_descriptor_report(study, worst)
    if format == "json":
        return _format_json(descriptors.to_dict(study))
    rows = descriptors.iterate_subset_rows if format == "csv" else descriptors.iterate_sample_rows
    return format_markdown(descriptors.create_tables(study)) if format == "markdown" else format_csv(rows(study))


def _format_feedback_report(study: FeedbackStudy, format: str) -> str:
    from foxing_eval.reports import feedback

    if format in ("html", "json"):
        return feedback.render_feedback_report(study) if format == "html" else _format_json(feedback.to_dict(study))
    return (
        format_markdown(feedback.create_tables(study))
        if format == "markdown"
        else format_csv(feedback.iterate_round_rows(study))
    )


def _format_json(values: dict[str, Any]) -> str:
    return json.dumps(values, indent=1, allow_nan=False) + "\n"


def format_markdown(tables: Sequence[Table]) -> str:
    def format_cell(text: str, is_highlighted: bool = False) -> str:
        value, _, annotation = _escape_markdown(text).partition("\n")
        return (f"**{value}**" if is_highlighted else value) + (
            f" ({' '.join(annotation.splitlines())})" if annotation else ""
        )

    lines = []
    for table in tables:
        lines += [f"## {format_cell(table.title)}", "", format_cell(table.note), ""]
        lines += [f"| {' | '.join(map(format_cell, table.header))} |", "|---|" + "--:|" * (len(table.header) - 1)]
        for y, row in enumerate(table.rows):
            lines.append(
                f"| {' | '.join(format_cell(text, (y, x) in table.highlighted_cells) for x, text in enumerate(row))} |"
            )
        lines.append("")
    return "\n".join(lines)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]|&~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _iterate_subset_rows(comparison: RunComparison) -> Iterator[list[Any]]:
    names = list(comparison.first_run.task.measures)
    yield [
        "system",
        "subset",
        "level",
        "samples",
        "failures",
        *names,
        f"{comparison.metric_name}_low",
        f"{comparison.metric_name}_high",
    ]
    for title, run in comparison.runs.items():
        for subset_and_level, summary in (*run.by_subset_and_level().items(), ((OVERALL, None), run)):
            interval = summary.interval(comparison.metric_name) or (None, None)
            yield [
                title,
                *subset_and_level,
                summary.samples,
                summary.failures,
                *map(summary.scores.get, names),
                *interval,
            ]


def _iterate_sample_rows(comparison: RunComparison) -> Iterator[list[Any]]:
    metrics = {} if comparison.first_run.task.is_joint else comparison.first_run.task.measures
    yield ["system", "id", "source", "subset", "level", "degradations", "failure", "seconds", *metrics]
    for title, run in comparison.runs.items():
        for result in run.iter_results(predictions=False):
            identity = [result.id, result.group, result.subset, result.level, result.degradation_names]
            yield [
                title,
                *identity,
                result.failure,
                result.seconds,
                *(metric.compute_value(result.tally) for metric in metrics.values()),
            ]
