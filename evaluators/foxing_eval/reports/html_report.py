"""Renders a report on runs as one self-contained HTML file, without scripts or external resources."""

import unicodedata
from base64 import b64encode
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from itertools import groupby

import regex
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from rapidfuzz.distance import Indel

from foxing.core import Array, InputError
from foxing_eval.harness import Result, Run
from foxing_eval.reports import charts
from foxing_eval.reports.run_comparison import RunComparison
from foxing_eval.tasks import format_input_preview, is_image

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")  # Okabe and Ito's
_DASHES = ("none", "6 3", "2 2", "8 3 2 3")
_MAX_IMAGE_SIZE = 1100  # px
_MAX_WORDS = 1500  # longer texts are truncated
_MAX_MATRIX_CLASSES = 24  # with more classes, confusions are listed instead
_MAX_LISTED_CONFUSIONS = 12


@dataclass(frozen=True)
class _Case:
    result: Result
    score: str
    image_uri: str = ""
    input: str = ""
    legend: str = ""
    diff: tuple[tuple[str, str], ...] = ()
    """Text spans, each tagged `same`, `del` (only in the ground truth) or `ins` (only in the prediction)."""


def render_run_report(comparison: RunComparison, worst_count: int) -> str:
    """Return the HTML for `comparison`, with the `worst_count` worst samples of each run."""
    return render_template(
        "page.html",
        comparison.runs,
        comparison=comparison,
        tables=comparison.create_tables(),
        charts=charts.create_charts(comparison.curves, comparison.metric),
        confusions={
            title: summary for title, run in comparison.runs.items() if (summary := _summarise_confusions(run))
        },
        cases={title: _collect_worst_cases(run, comparison, worst_count) for title, run in comparison.runs.items()}
        if worst_count
        else {},
    )


def render_template(template: str, systems: Iterable[str], **values: object) -> str:
    """Render the file `template` with `values`, and with a line style for each of `systems`."""
    environment = Environment(
        loader=PackageLoader("foxing_eval.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    styles = {
        title: (_COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]) for index, title in enumerate(systems)
    }
    return environment.get_template(template).render(frame=charts, styles=styles, **values)


def _summarise_confusions(run: Run) -> dict[str, object]:
    """Return a confusion matrix if the classes are few and correct predictions are counted; else the top errors."""
    counts = run.confusions
    totals = Counter[str]()
    for (true_class, _), count in counts.items():
        totals[true_class] += count
    rows = sorted(totals, key=_compute_natural_sort_key)
    predicted_classes = sorted(
        {predicted_class for _, predicted_class in counts},
        key=lambda name: (name not in totals, _compute_natural_sort_key(name)),
    )
    if (
        counts
        and max(len(rows), len(predicted_classes)) <= _MAX_MATRIX_CLASSES
        and (run.task.is_joint or any(a == b for a, b in counts))
    ):
        grid = {
            true_class: [
                (counts[true_class, predicted_class], counts[true_class, predicted_class] / totals[true_class])
                for predicted_class in predicted_classes
            ]
            for true_class in rows
        }
        return {"predicted_classes": predicted_classes, "grid": grid, "listed": []}
    errors = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]}).most_common(
        _MAX_LISTED_CONFUSIONS
    )
    return (
        {"grid": {}, "listed": [(*map(_format_printable_name, pair), count) for pair, count in errors]}
        if errors
        else {}
    )


def _compute_natural_sort_key(name: str) -> list[str]:
    """Pad the numbers in `name`, so that 9 sorts before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in regex.split(r"(\d+)", name)]


def _format_printable_name(name: str) -> str:
    if name.isprintable() and name.strip():
        return name
    return {"\n": "line end"}.get(name) or " ".join(unicodedata.name(c, f"U+{ord(c):04X}").lower() for c in name[:5])


def _collect_worst_cases(run: Run, comparison: RunComparison, count: int) -> tuple[list[_Case], str]:
    """Return the `count` worst cases of `run`, and the error message if their images cannot be loaded."""
    cases = []
    error_message = ""
    for result in [] if run.task.is_joint else run.worst(count, comparison.metric_name):
        score = comparison.metric.format_value(comparison.metric.compute_value(result.tally))
        try:
            visualization = None if error_message else run.visualize_result(result)
        except InputError as error:
            visualization = None
            error_message = str(error).replace(str(run.folder.resolve().parent), "…")
        if visualization:
            image_uri, input_text = (
                (encode_data_uri(visualization.content), "")
                if is_image(visualization.content)
                else ("", format_input_preview(visualization.content))
            )
            cases.append(
                _Case(
                    result,
                    score,
                    image_uri=image_uri,
                    input=input_text,
                    legend=visualization.legend,
                    diff=_diff_words(visualization.truth, visualization.prediction),
                )
            )
        else:
            cases.append(_Case(result, score))
    return cases, error_message


def encode_data_uri(image: Array) -> str:
    thumbnail = Image.fromarray(image)
    buffer = BytesIO()
    thumbnail.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE))
    image_format = "png" if thumbnail.width * thumbnail.height < 100_000 else "jpeg"
    thumbnail.save(buffer, image_format, quality=80)
    return f"data:image/{image_format};base64,{b64encode(buffer.getvalue()).decode()}"


def _diff_words(reference: str, prediction: str) -> tuple[tuple[str, str], ...]:
    """Return a word-level diff, which is more readable than a character-level one."""
    expected, actual = (regex.findall(r"\S{1,60}\s*", text) for text in (reference, prediction))
    ellipsis = [("same", " …")] if max(len(expected), len(actual)) > _MAX_WORDS else []
    expected = expected[:_MAX_WORDS]
    actual = actual[:_MAX_WORDS]
    spans = []
    edits = Indel.opcodes(*([word.strip() for word in words] for words in (expected, actual)))
    for is_equal, group in groupby(edits, lambda edit: edit.tag == "equal"):
        first, *_, last = 2 * list(group)
        old = "".join(expected[first.src_start : last.src_end])
        new = "".join(actual[first.dest_start : last.dest_end])
        separator = old[len(old.rstrip()) :] or " "  # keeps the reference's line breaks, which match the image
        spans += (
            [("same", old)] if is_equal else [("del", old.strip()), ("ins", " ".join(new.split())), ("same", separator)]
        )
    return tuple((tag, text) for tag, text in spans + ellipsis if text)
