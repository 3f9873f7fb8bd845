"""Partial lines: lines with an ignored word, whose image contains more characters than their text.

A trainer must never receive one as a labelled line. Each export therefore leaves the line's label empty, and stores
the legible text in a field that only foxing's readers use.
"""

import numpy as np

from foxing.core import Array, RegionKind, Regions

PARTIAL_TEXT = "partial_text"
"""The name under which the formats store the legible text."""


def find_partial_lines(regions: Regions) -> Array:
    """Return a boolean for each row of `regions`: whether it is a line, not itself ignored, with an ignored word."""
    has_ignored_word = np.zeros(regions.row_count, bool)
    has_ignored_word[regions.parent[(regions.kind == RegionKind.WORD) & regions.ignore & (regions.parent >= 0)]] = True
    is_partial: Array = has_ignored_word & (regions.kind == RegionKind.LINE) & ~regions.ignore
    return is_partial


def is_partial_line_image(regions: Regions, text: str | None) -> bool:
    """Whether a sample with these `regions` and `text` is a single line of which something is ignored."""
    if text is None or "\n" in text:
        return False
    is_line = regions.kind == RegionKind.LINE
    return bool(is_line.sum() <= 1 and regions.ignore[is_line | (regions.kind == RegionKind.WORD)].any())
