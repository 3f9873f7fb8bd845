"""Page layout parameters, and the column geometry derived from them."""

from pathlib import Path
from typing import NamedTuple

import regex
from pydantic import Field

from foxing.core import OneOrMany, Parameters, Size

LATIN_SPACING = 1.3
GUTTER = 1.6  # ems
MIN_COLUMN_WIDTH = 4  # ems, on a page with several columns

_NOTE_WIDTH_FRACTION = 0.17  # of the width between the margins, for the notes beside a single column
_NOTE_WIDTH_RANGE = (4.5, 10)  # ems, with the gap to the text
_SPACING_BY_SCRIPT = {r"\p{Line_Break=SA}": 1.9, r"\p{Arabic}": 1.8, r"[\p{InSC=Consonant}\p{ea=W}]": 1.6}
"""The line spacing that keeps the marks of each family of scripts clear of the next line."""


class Column(NamedTuple):
    """In pixels."""

    left: float
    right: float
    notes: tuple[float, float] | None = None
    """The left and right x of the marginal notes beside the column."""


class PageDesign(Parameters):
    """The layout of a page."""

    width: float = Field(default=210.0, gt=0)
    """In millimetres."""
    height: float = Field(default=297.0, gt=0)
    """In millimetres."""
    margin: float = Field(default=0.11, ge=0.01, le=0.4)
    """At each side, as a fraction of the page's width or height."""
    columns: int = Field(default=1, ge=1, le=12)
    """The number of columns. They are ordered right to left if most of the text is."""
    column_rules: bool = False
    """Draw a line between columns."""
    line_spacing: float | None = Field(default=None, ge=1, le=4)
    """From one baseline to the next, in font sizes. Default: 1.3, and 1.6 to 1.9 for scripts that need more."""
    justify: bool = True
    """Stretch the spaces so that lines end flush."""
    hyphenate: bool = False
    """Hyphenate words at line ends, by the rules of `language` (default: English)."""
    headings: float | None = Field(default=None, ge=0, le=1)
    """The probability of a heading before each paragraph. Default: only at the top of a third of generated pages."""
    marginalia: float = Field(default=0.0, ge=0, le=1)
    """The probability of a marginal note beside each paragraph."""
    drop_capitals: float = Field(default=0.0, ge=0, le=1)
    """The probability of a drop capital at the start of the page, and after each heading."""
    tables: float = Field(default=0.0, ge=0, le=1)
    """The probability of a table after each paragraph."""
    figures: float | None = Field(default=None, ge=0, le=1)
    """The probability of a captioned figure after each paragraph. Default: 0, or 0.25 with `pictures`."""
    pictures: OneOrMany[Path] = ()
    """Image files or directories for figures; they must contain no text. Default: generated charts and drawings."""
    running_head: bool = False
    """Print a few words above the text."""
    page_numbers: bool | None = None
    """Print a page number. Default: only on pages of generated text."""

    def compute_columns(self, size: Size, em: float, has_notes: bool, is_recto: bool) -> list[Column]:
        """Return the columns from left to right.

        Args:
            size: The page size in pixels.
            em: The font size in pixels.
            has_notes: Reserve width for marginal notes: on the outer side, or on both sides with several columns.
            is_recto: Whether the outer side is the right.
        """
        left = self.margin * size[0]
        right = size[0] - self.margin * size[0]
        note_width = min(
            max(_NOTE_WIDTH_FRACTION * (right - left) / self.columns**0.5, _NOTE_WIDTH_RANGE[0] * em),
            _NOTE_WIDTH_RANGE[1] * em,
        )
        has_left_notes = has_notes and (self.columns > 1 or not is_recto)
        has_right_notes = has_notes and (self.columns > 1 or is_recto)
        start = left + note_width * has_left_notes
        end = right - note_width * has_right_notes
        pitch = (end - start + GUTTER * em) / self.columns
        if has_notes and pitch < (2 * MIN_COLUMN_WIDTH + GUTTER) * em:
            return self.compute_columns(size, em, False, is_recto)
        columns = [
            Column(start + index * pitch, end - (self.columns - 1 - index) * pitch) for index in range(self.columns)
        ]
        if has_left_notes:
            columns[0] = columns[0]._replace(notes=(left, start - 0.9 * em))
        if has_right_notes:
            columns[-1] = columns[-1]._replace(notes=(end + 0.9 * em, right))
        return columns


def choose_line_spacing(text: str) -> float:
    """Return the line spacing for the tallest script that makes up over a tenth of `text`."""
    spacings = () if text.isascii() else _SPACING_BY_SCRIPT.items()
    return next(
        (spacing for script, spacing in spacings if 10 * len(regex.findall(script, text)) > len(text)), LATIN_SPACING
    )
