"""Parses numbers in the locale-dependent formats of spreadsheets."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from foxing.core import InputError

Row = tuple[int, str, dict[str, str]]
_NUMBER_WITH_SEPARATOR = re.compile(r"[-−+]?\d*[,.]\d+([eE][-+]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-−+]?[1-9]\d{0,2}[,.]\d{3}")


def parse_number(value: Any) -> float:
    """Convert `value` like `float`, but also accept a decimal comma and a Unicode minus sign."""
    return float(value.replace(",", ".").replace("−", "-") if isinstance(value, str) else value)


def reject_ambiguous_separators(rows: Iterable[Row], path: Path) -> Iterator[Row]:
    """Yield `rows`, then raise `InputError` for `path` if a cell such as 1,250 was ambiguous.

    A separator is unambiguous once any cell uses it in a way that can only be decimal.
    """
    ambiguities: dict[str, str | None] = {",": None, ".": None}
    for line, name, cells in rows:
        row_text = "".join(cells.values())
        for separator in [separator for separator in ambiguities if separator in row_text]:
            numeric_cells = [
                cell for cell in cells.values() if separator in cell and _NUMBER_WITH_SEPARATOR.fullmatch(cell)
            ]
            if not all(map(_AMBIGUOUS_NUMBER.fullmatch, numeric_cells)):
                del ambiguities[separator]
            elif numeric_cells:
                ambiguities[separator] = ambiguities[separator] or f"line {line}: {numeric_cells[0]}"
        yield line, name, cells
    for ambiguity in filter(None, ambiguities.values()):
        raise InputError(
            f"{path}, {ambiguity} could be a decimal or thousands; remove thousands separators, or append a 0"
        )
