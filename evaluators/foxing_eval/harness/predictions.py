"""Reads external predictions by id, from a directory, CSV, JSON Lines or JSON."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.formats import normalize_transcription, read_lines, read_rows
from foxing.runtime import list_files_recursively, to_printable_name
from foxing.sources import normalise_name
from foxing_eval.harness.prediction_files import read_json
from foxing_eval.tasks import Task, reject_ambiguous_separators

ID_COLUMNS = ("id", "sample_id", "image_id", "file_name", "filename", "file", "image", "path", "name")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab")
MISSING_PREDICTION = "there is no prediction"

PredictionEntry = tuple[str, str, Any]
"""The id as written, its location in the file, and the prediction or the `Path` of its file."""


def read_prediction_entries(path: Path, task: Task) -> Iterator[PredictionEntry]:
    """Read the directory or file at `path`. `task` determines the file suffixes and parses table rows."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_directory_entries(path, task)
    if suffix in (".jsonl", ".ndjson"):
        return (
            _parse_entry_object(_parse_json_line(line, path, line_number), f"line {line_number}", path, task)
            for line_number, line in enumerate(read_lines(path), 1)
            if line.strip()
        )
    if suffix == ".json":
        return _read_json_entries(read_json(path), path, task)
    if suffix in TABLE_SUFFIXES:
        return _read_table_entries(path, task)
    raise InputError(f"{path}: predictions are a directory, a run, or a .csv, .tsv, .jsonl or .json file")


def _read_directory_entries(directory: Path, task: Task) -> Iterator[PredictionEntry]:
    """Yield one entry per file stem, with the file whose suffix is first in `task.suffixes`."""
    files_by_stem = dict[Path, Path]()
    ranks = {suffix: rank for rank, suffix in enumerate(task.suffixes)}
    for file in (file for file in list_files_recursively(directory) if file.suffix.lower() in ranks):
        previous = files_by_stem.setdefault(file.with_suffix(""), file)
        files_by_stem[file.with_suffix("")] = min(previous, file, key=lambda candidate: ranks[candidate.suffix.lower()])
    if not files_by_stem:
        raise InputError(f"{directory}: holds no {', '.join(task.suffixes)} file, which is what {task.name} reads")
    for stem, file in files_by_stem.items():
        yield to_printable_name(stem.relative_to(directory).as_posix()), to_printable_name(file.name), file


def _read_table_entries(path: Path, task: Task) -> Iterator[PredictionEntry]:
    rows = read_rows(path, ID_COLUMNS, "id,prediction", min_column_count=2)
    for line, name, cells in reject_ambiguous_separators(rows, path) if task.has_row_per_object else rows:
        yield name, f"line {line}", _parse_row_value(cells, path, task)


def _read_json_entries(document: Any, path: Path, task: Task) -> Iterator[PredictionEntry]:
    if isinstance(document, dict):
        return (
            (
                name,
                "the file",
                _normalize_text_value(value.get("prediction", value) if isinstance(value, dict) else value),
            )
            for name, value in document.items()
        )
    if not isinstance(document, list):
        raise InputError(
            f'{path}: expected {{"ID": prediction, ...}}, or a list of objects with an id and a prediction'
        )
    return (
        _parse_entry_object(item, f"item {item_number}", path, task) for item_number, item in enumerate(document, 1)
    )


def _parse_json_line(line: str, path: Path, line_number: int) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}, line {line_number}: not valid JSON: {getattr(error, 'msg', error)}") from error


def _parse_entry_object(item: Any, location: str, path: Path, task: Task) -> PredictionEntry:
    cells = (
        {"_".join(normalise_name(key).split()): value for key, value in item.items()} if isinstance(item, dict) else {}
    )
    if not (key := next((key for key in ID_COLUMNS if key in cells), None)) or len(cells) < 2:
        raise InputError(f'{path}, {location}: expected an object like {{"id": ..., "prediction": ...}}')
    return str(cells.pop(key)), location, _parse_row_value(cells, path, task)


def _parse_row_value(cells: Mapping[str, Any], path: Path, task: Task) -> Any:
    try:
        return _normalize_text_value(task.parse_row(cells))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _normalize_text_value(value: Any) -> Any:
    return normalize_transcription(value) if isinstance(value, str) else value
