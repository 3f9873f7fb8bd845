"""Reads and writes CSV. The reader accepts any common delimiter, title rows above the header, and empty rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from foxing.core import ErrorCollector, InputError

_MAX_TITLE_ROWS = 20  # non-empty rows that are searched for the header
_MAX_LINE_LENGTH = 20_000_000
_MAX_ERROR_COUNT = 20
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"  # with any apostrophes before it, so that escaping can be reversed


def read_rows(
    path: Path, keys: Sequence[str], example: str, min_column_count: int = 1
) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Yield the line number, the key and the other cells of each row below the header.

    Column names are in lower case, with `_` for spaces.

    Args:
        path: The CSV file.
        keys: Accepted names of the key column. The first that the header has is used.
        example: A header that the error message suggests if none is found.
        min_column_count: The minimum number of columns in the header.
    """
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE_LENGTH))
    delimiter, start = _find_header(path, keys, example, min_column_count)
    reader = csv.reader(islice(read_lines(path), start, None), delimiter=delimiter, skipinitialspace=True, strict=True)
    errors = ErrorCollector()
    try:
        columns = list(map(_normalize_column_name, next(reader)))
        key = next(name for name in keys if name in columns)
        if repeated := next((name for name in columns if name and columns.count(name) > 1), None):
            raise InputError(f"{path}, line {start + 1}: the column {repeated!r} appears twice")
        for row in reader:
            line = start + reader.line_num
            row = [cell.strip() for cell in row] + [""] * (len(columns) - len(row))
            cells = {name: cell for name, cell in zip(columns, row, strict=False) if name or cell}
            if not columns[0] and cells.get("", "").isdecimal():  # the index that pandas writes
                del cells[""]
            if "" in cells or any(row[len(columns) :]):
                hint = f"put quotes around any value that contains {delimiter!r}"
                errors.add_error(f"{path}, line {line}: a value lies under no heading; {hint}")
            elif any(row) and not (
                _normalize_column_name(cells[key]) == key and list(map(_normalize_column_name, row)) == columns
            ):
                cells |= {name: _unescape_formula(cells[name]) for name in (key, "label") if name in cells}
                yield line, cells.pop(key), cells
            if len(errors.messages) == _MAX_ERROR_COUNT:
                break
    except csv.Error as error:
        errors.add_error(
            f"{path}, line {start + reader.line_num}: {error}; a quote within a quoted value is written twice"
        )
    errors.raise_errors()


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of the UTF-8 file at `path`, which may have any size."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            while line := file.readline(_MAX_LINE_LENGTH + 1):
                if len(line) > _MAX_LINE_LENGTH:
                    raise InputError(f"{path}: a line exceeds the limit of {_MAX_LINE_LENGTH:,} characters")
                yield line
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def _find_header(path: Path, keys: Sequence[str], example: str, min_column_count: int) -> tuple[str, int]:
    """Return the delimiter with which a row parses as the header, and the number of lines above that row."""
    non_empty_lines = ((index, line) for index, line in enumerate(read_lines(path)) if line.strip(",;|\t\n "))
    candidates = [
        (len(names) > 1, -index, delimiter)
        for index, line in islice(non_empty_lines, _MAX_TITLE_ROWS)
        for delimiter in "|\t;,"
        if len(names := list(filter(None, map(_normalize_column_name, line.split(delimiter))))) >= min_column_count
        and not set(names).isdisjoint(keys)
    ]
    if not candidates:
        raise InputError(f"{path}: no column is headed {keys[0]}; the first row should read like {example}")
    _, negated_index, delimiter = max(reversed(candidates), key=lambda candidate: candidate[:2])
    return delimiter, -negated_index


def _normalize_column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", cell).casefold().strip().strip('"').strip())


def _unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `format_csv` adds, so that exported file names and labels read back unchanged."""
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Format `rows` as CSV. A cell that a spreadsheet would evaluate as a formula is prefixed with an apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()
