"""Validates a submission before you send it: python check.py submission.zip [PHASE]

It needs only Python, and rules.json in the same directory. The organiser's scorer extracts submissions with this code.
"""

from __future__ import annotations

import argparse
import csv
import errno
import io
import json
import os
import re
import shutil
import stat
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

ID_PATTERN = re.compile(r"\bt[0-9a-f]{15}(?:-[^\s,;|\"']+)?")
TABLE_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv")
MAX_FILE_BYTES = 200_000_000
_MAX_LISTED_IDS = 5
_TABLE_NAMES = ("predictions", "submission")
_ID_COLUMNS = ("id", "sample_id", "image_id", "file_name", "filename", "file", "image", "path", "name")


class SubmissionRejectedError(ValueError):
    """The submission as a whole is invalid."""


class _Member(NamedTuple):
    path: str
    size: int
    open: Callable[[], IO[Any]]


def extract_submission(submission: Path, target: Path, suffixes: Sequence[str], max_files: int, max_bytes: int) -> Path:
    """Copy a submission's prediction files into `target`, and return the path of their table or directory.

    Only base names are used, so nothing is written outside `target`.

    Args:
        submission: A zip file, a directory or a table.
        target: An empty directory.
        suffixes: The file suffixes that the task accepts.
        max_files: The limit on the number of files.
        max_bytes: The limit on their total uncompressed size.
    """
    try:
        with ExitStack() as stack:
            selected: dict[str, _Member] = {}
            total_bytes = 0
            for count, member in enumerate(_iterate_members(submission, stack, max_bytes), 1):
                parts = member.path.replace("\\", "/").split("/")
                total_bytes = total_bytes + member.size
                if ".." in parts or not parts[0] or ":" in parts[0][:2]:
                    raise SubmissionRejectedError(f"the path {member.path!r:.80} leads out of the submission")
                if count > max_files or total_bytes > max_bytes:
                    raise SubmissionRejectedError(
                        f"it exceeds the limit of {max_files:,} files and {max_bytes:,} bytes, unpacked"
                    )
                if member.size > MAX_FILE_BYTES:
                    raise SubmissionRejectedError(
                        f"{parts[-1]!r:.80} exceeds the limit of {MAX_FILE_BYTES:,} bytes for one file"
                    )
                is_hidden = any(part != "." and part.startswith((".", "__MACOSX")) for part in parts)
                is_candidate = not is_hidden and Path(parts[-1]).suffix.lower() in (*suffixes, *TABLE_SUFFIXES)
                is_prediction = ID_PATTERN.match(parts[-1].lower()) or Path(parts[-1]).stem.lower() in _TABLE_NAMES
                if is_candidate and selected.setdefault(parts[-1], member) is not member and is_prediction:
                    raise SubmissionRejectedError(f"it has two files called {parts[-1]!r:.80}")
            for name, member in selected.items():
                with member.open() as source, (target / name).open("xb") as destination:
                    shutil.copyfileobj(source, destination)
    except SubmissionRejectedError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, struct.error) as error:
        raise SubmissionRejectedError(f"it is not a zip file, or is corrupt ({error})") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # a local storage error, not an invalid submission
            raise
        raise SubmissionRejectedError(f"it cannot be unpacked ({error.strerror})") from error
    return _locate_predictions(target, list(selected), suffixes)


def _iterate_members(submission: Path, stack: ExitStack, max_bytes: int) -> Iterator[_Member]:
    if submission.is_dir():
        for parent, directories, names in os.walk(submission):
            for path in (Path(parent, name) for name in sorted(directories + names)):
                if path.is_symlink() or not (path.is_dir() or path.is_file()):
                    raise SubmissionRejectedError(f"{path.name!r:.80} is a link or a device, not a file")
                if path.is_file():
                    yield _Member(f"./{path.relative_to(submission)}", path.stat().st_size, partial(path.open, "rb"))
    elif submission.suffix.lower() in TABLE_SUFFIXES or submission.stat().st_size > max_bytes:
        yield _Member(f"predictions{submission.suffix}", submission.stat().st_size, partial(submission.open, "rb"))
    else:
        archive = stack.enter_context(zipfile.ZipFile(submission))
        for info in archive.infolist():
            if stat.S_ISLNK(info.external_attr >> 16):
                raise SubmissionRejectedError(f"{info.filename!r:.80} is a link, not a file")
            # Only these two methods are decompressed incrementally, and never beyond the declared size.
            if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise SubmissionRejectedError("it has a password, or is compressed by some other method than deflate")
            yield _Member(info.filename, info.file_size, partial(archive.open, info))


def _locate_predictions(directory: Path, names: list[str], suffixes: Sequence[str]) -> Path:
    tables = [
        name for name in names if Path(name).suffix.lower() in TABLE_SUFFIXES and not ID_PATTERN.match(name.lower())
    ]
    tables = [name for name in tables if Path(name).stem.lower() in _TABLE_NAMES] or tables
    files = [name for name in names if ID_PATTERN.match(name.lower()) and Path(name).suffix.lower() in suffixes]
    row_count = (
        len(ID_PATTERN.findall((directory / tables[0]).read_text("utf-8", "replace")))
        if files and len(tables) == 1
        else 0
    )
    if len(files) > row_count:
        return directory
    if len(tables) != 1:
        raise SubmissionRejectedError(
            f"it should contain a file for each id ({', '.join(suffixes)}), or else one table called predictions "
            f"({', '.join(TABLE_SUFFIXES)})"
        )
    return directory / tables[0]


def validate_submission(submission: Path, rules: Mapping[str, Any], phase: str | None = None) -> tuple[str, list[str]]:
    """Return the phase and the errors of `submission` under `rules`.

    By default, `phase` is the one that has the most ids in common with the submission.
    """
    phases = rules["phases"]
    with TemporaryDirectory() as temporary_directory:
        predictions_path = extract_submission(
            submission, Path(temporary_directory), rules["suffixes"], rules["most_files"], rules["most_bytes"]
        )
        files = (
            [file for file in sorted(predictions_path.glob("*")) if ID_PATTERN.match(file.name)]
            if predictions_path.is_dir()
            else []
        )
        files = [file for file in files if file.suffix.lower() in rules["suffixes"]]
        predicted_ids = (
            {_parse_id(file.name) for file in files}
            if predictions_path.is_dir()
            else _read_predicted_ids(predictions_path, rules["suffixes"][0] == ".txt")
        )
        phase = phase or max(phases, key=lambda name: len(predicted_ids & set(phases[name])))
        sizes = phases[phase]
        format_error = "not of the image's size" if rules["same_size"] else "not in UTF-8"
        ids_by_error = {
            "have no prediction": sorted(set(sizes) - predicted_ids),
            "are in no phase": sorted(predicted_ids.difference(*phases.values())),
            f"have a prediction that is corrupt, or {format_error}": [
                name
                for name, file in ((_parse_id(file.name), file) for file in files)
                if name in sizes and not _is_valid_file(file, sizes[name] if rules["same_size"] else None)
            ],
            "have an image whose size cannot be checked here; save it as PNG": [
                _parse_id(file.name)
                for file in files
                if rules["same_size"] and file.suffix.lower() not in (".png", ".npy")
            ],
        }
    return phase, [
        f"{len(ids)} id(s) {error}: {', '.join(ids[:_MAX_LISTED_IDS])}{', ...' * (len(ids) > _MAX_LISTED_IDS)}"
        for error, ids in ids_by_error.items()
        if ids
    ]


def _parse_id(name: str) -> str:
    """Return the id in the file name `name`, without the directory and the suffixes that the scorer ignores."""
    match = ID_PATTERN.search(
        re.sub(r"([._-](pred|prediction|ocr|page|alto|bin|out|mask))?(\.[A-Za-z]\w{1,4})*$", "", name)
    )
    return match[0] if match else name


def _read_predicted_ids(table: Path, is_scalar: bool) -> set[str]:
    """Return the ids that have a prediction in `table`. `is_scalar` means that a prediction is one value."""
    try:
        text = table.read_text(encoding="utf-8-sig")
        suffix = table.suffix.lower()
        if suffix == ".jsonl":
            rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        else:
            rows = json.loads(text) if suffix == ".json" else _parse_csv(text)
        if isinstance(rows, dict):
            rows = [{"id": name, "prediction": value} for name, value in rows.items()]
        if rows and "category_id" in rows[0]:  # COCO's results
            return set(ID_PATTERN.findall(text))
        predictions: dict[str, Any] = {}
        for row in rows:
            cells = {"_".join(key.lower().split()): value for key, value in row.items()}
            name = _parse_id(str(cells.pop(next(key for key in _ID_COLUMNS if key in cells))))
            if is_scalar and "prediction" not in cells and len(set(cells) - {""}) > 1:
                raise SubmissionRejectedError(
                    "its table has several columns beside the id; name the prediction column `prediction`"
                )
            is_object_row = any(
                key in cells for key in ("box", "bbox", "polygon", "baseline", "xmin", "left", "x1", "x")
            )
            if predictions.setdefault(name, cells) != cells and not is_object_row:
                raise SubmissionRejectedError(f"{name} has two different predictions")
    except SubmissionRejectedError:
        raise
    except (ValueError, RecursionError, csv.Error) as error:
        raise SubmissionRejectedError(f"its table is not valid {table.suffix[1:].upper()} in UTF-8: {error}") from error
    except (StopIteration, AttributeError, TypeError) as error:
        raise SubmissionRejectedError("each row of its table should have an id and a prediction") from error
    return {name for name, cells in predictions.items() if any(value is not None for value in cells.values())}


def _parse_csv(text: str) -> list[dict[str, str]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    header = re.search(rf"(?im)^(?=.*[,;|\t]).*\b({'|'.join(_ID_COLUMNS).replace('_', '[ _]')})\b.*$", text[:10_000])
    if not header:
        raise SubmissionRejectedError("its table has no header; the first row should read id,prediction")
    separator = max(",;\t|", key=header[0].count)
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=separator, skipinitialspace=True, strict=True)
    columns, *rows = (row for row in reader if "".join(row).strip())
    if any("".join(row[len(columns) :]).strip() for row in rows):
        raise SubmissionRejectedError(
            f"a row of its table has too many values; put quotes around any that contains {separator!r}"
        )
    return [
        {name: row[index] if index < len(row) else "" for index, name in enumerate(columns)}
        for row in rows
        if row != columns
    ]


def _is_valid_file(file: Path, size: list[int] | None) -> bool:
    try:
        if file.suffix.lower() in (".txt", ".md", ".json"):
            text = file.read_text(encoding="utf-8-sig")
            json.loads(text if file.suffix.lower() == ".json" else "0")
        elif file.suffix.lower() == ".png":
            data = file.read_bytes()
            return data[1:4] == b"PNG" and b"IEND" in data and size in (None, list(struct.unpack(">II", data[16:24])))
    except (ValueError, RecursionError, struct.error):
        return False
    return True


def main(arguments: Sequence[str]) -> int:
    rules = json.loads(Path(__file__).with_name("rules.json").read_text(encoding="utf-8"))
    parser = argparse.ArgumentParser(description="Check a submission before you send it.")
    parser.add_argument("submission", type=Path, help="a zip file, a directory or a table")
    parser.add_argument("phase", nargs="?", choices=list(rules["phases"]), help="default: inferred from the ids")
    options = parser.parse_args(arguments)
    if not rules["phases"]:
        parser.error("no phase is released yet; download rules.json again when the final phase opens")
    if not options.submission.exists():
        parser.error(f"{options.submission}: no such file or directory")
    try:
        phase, errors = validate_submission(options.submission, rules, options.phase)
    except SubmissionRejectedError as error:
        print(f"rejected: {error}")
        return 1
    print("\n".join([f"{phase} phase: {'not ready' if errors else 'every id has a prediction'}", *errors]))
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
