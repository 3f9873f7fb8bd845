"""Orders segments for reading: by the structure tree if the page is tagged, and otherwise by a recursive XY cut."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from itertools import chain, groupby, pairwise
from statistics import median

import regex

from foxing.formats.pdf.glyphs import RIGHT_TO_LEFT
from foxing.formats.pdf.segments import Segment

# In ems.
_ASCENT = 0.7
_DESCENT = 0.15
_SAME_ROW = 0.4
_MIN_GUTTER = 0.2
_MARGIN_GAP = 1.5  # between the body and a running header or footer
_MIN_PROSE_WIDTH = 8

_MIN_PROSE_ROWS = 3
_NEARBY_COLUMNS = 3
_MAX_DEPTH = 32
_LETTER = regex.compile(r"\p{L}")
_DIGIT = regex.compile(r"\p{Nd}")

_Interval = tuple[float, float]


def order_segments(segments: Sequence[Segment], ranks: Mapping[int, int]) -> list[Segment]:
    """`segments`, which share a direction, in reading order.

    `ranks` gives the position in the structure tree for the index of each tagged text object. An untagged segment,
    such as a header or a form field, follows the one that precedes it geometrically.
    """
    ordered = _cut_region(list(segments), 0)
    keys = {}
    for segment in ordered if ranks else ():
        indices = {glyph.object_index for word in segment.words for glyph in word} & ranks.keys()
        if indices:
            keys[segment] = min((ranks[index], index) for index in indices)
    if 2 * sum(len(segment.text) for segment in keys) < sum(len(segment.text) for segment in segments):
        return ordered
    bottom = max(segment.baseline + _SAME_ROW * segment.em for segment in keys)
    last_key = max(keys.values())
    key = (-1, -1)
    for segment in ordered:
        key = keys.setdefault(segment, last_key if segment.baseline > bottom else key)
    return sorted(ordered, key=keys.__getitem__)


def is_same_row(first: Segment, second: Segment) -> bool:
    """Whether the segments `first` and `second` share a baseline."""
    return abs(first.baseline - second.baseline) <= _SAME_ROW * min(first.em, second.em)


def is_mostly_right_to_left(text: str) -> bool:
    """Whether at least half of the words of `text` that have letters are in a right-to-left script."""
    if not RIGHT_TO_LEFT.search(text):
        return False
    words = [word for word in text.split() if _LETTER.search(word)]
    return 2 * sum(bool(RIGHT_TO_LEFT.search(word)) for word in words) >= len(words)


def _cut_region(segments: list[Segment], depth: int) -> list[Segment]:
    if len(segments) < 2 or depth > _MAX_DEPTH:
        return _order_rows(segments)
    em = median(segment.em for segment in segments)
    bands = _split_bands(segments)
    gutters = _find_gutters(_merge_intervals([(segment.start, segment.end) for segment in segments], _MIN_GUTTER * em))
    surroundings = _collect_surroundings(segments, gutters)
    if not gutters:
        parts = _group_bands(bands, em)
    elif not (cuts := [gutter for gutter, nearby in surroundings if _separates_columns(nearby, gutter)]):
        if any(_count_painted_rows(nearby, gutter) > 1 for gutter, nearby in surroundings):
            return sorted(_order_rows(segments), key=lambda segment: segment.painting_index)
        return _order_rows(segments)
    elif depth < 2 and len(parts := _split_margins(bands, em)) > 1:
        depth += 1
    else:
        parts = _split_columns(segments, cuts)
        if is_mostly_right_to_left(" ".join(segment.text for segment in segments)):
            parts.reverse()
    if len(parts) == 1:
        return _order_rows(segments)
    return [segment for part in parts for segment in _cut_region(part, depth + 1)]


def _split_columns(segments: Sequence[Segment], gutters: Sequence[float]) -> list[list[Segment]]:
    columns: list[list[Segment]] = [[] for _ in range(len(gutters) + 1)]
    for segment in segments:
        columns[bisect(gutters, segment.start)].append(segment)
    return columns


def _collect_surroundings(segments: Sequence[Segment], gutters: Sequence[float]) -> list[tuple[float, list[Segment]]]:
    """Each of `gutters` with the segments of the nearest columns, so that a wide table takes linear time."""
    columns = _split_columns(segments, gutters)
    return [
        (gutter, list(chain(*columns[max(0, index - _NEARBY_COLUMNS) : index + _NEARBY_COLUMNS])))
        for index, gutter in enumerate(gutters, 1)
    ]


def _split_rows(segments: Sequence[Segment]) -> list[list[Segment]]:
    rows: list[list[Segment]] = []
    for segment in sorted(segments, key=lambda segment: segment.baseline):
        if not rows or not is_same_row(rows[-1][0], segment):
            rows.append([])
        rows[-1].append(segment)
    return [sorted(row, key=lambda segment: segment.start) for row in rows]


def _order_rows(segments: Sequence[Segment]) -> list[Segment]:
    return [segment for row in _split_rows(segments) for segment in row]


def _get_top(segment: Segment) -> float:
    return segment.baseline - _ASCENT * segment.em


def _get_bottom(segment: Segment) -> float:
    return segment.baseline + _DESCENT * segment.em


def _split_bands(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Cuts at every horizontal gap that spans the region."""
    bands: list[list[Segment]] = []
    bottom = float("-inf")
    for segment in sorted(segments, key=_get_top):
        if _get_top(segment) > bottom:
            bands.append([])
        bands[-1].append(segment)
        bottom = max(bottom, _get_bottom(segment))
    return bands


def _split_margins(bands: list[list[Segment]], em: float) -> list[list[Segment]]:
    """Separates a running header and footer, which would otherwise be read with the column that they lie over."""
    parts = [list(bands[0])]
    for index, (above, below) in enumerate(pairwise(bands), 1):
        is_margin = (index == 1 and len(_split_rows(above)) == 1) or (
            index == len(bands) - 1 and len(_split_rows(below)) == 1
        )
        if is_margin and min(map(_get_top, below)) - max(map(_get_bottom, above)) > _MARGIN_GAP * em:
            parts.append([])
        parts[-1] += below
    return parts


def _merge_intervals(intervals: Sequence[_Interval], min_gap: float) -> list[_Interval]:
    merged: list[_Interval] = []
    for start, end in sorted(intervals):
        if merged and start - merged[-1][1] < min_gap:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _find_gutters(intervals: Sequence[_Interval]) -> list[float]:
    return [(left[1] + right[0]) / 2 for left, right in pairwise(intervals)]


def _group_bands(bands: list[list[Segment]], em: float) -> list[list[Segment]]:
    """Joins consecutive bands for as long as a gutter runs through all of them."""
    groups: list[list[Segment]] = []
    covered: list[_Interval] = []
    for band in bands:
        intervals = [(segment.start, segment.end) for segment in band]
        covered = _merge_intervals(covered + intervals, _MIN_GUTTER * em)
        if not groups or len(covered) == 1:
            groups.append([])
            covered = _merge_intervals(intervals, _MIN_GUTTER * em)
        groups[-1] += band
    return groups


def _separates_columns(segments: Sequence[Segment], gutter: float) -> bool:
    """Whether the text on the two sides of the position `gutter` is read in turn, and not row by row as a table."""
    left = [segment for segment in segments if segment.start < gutter]
    right = [segment for segment in segments if segment.start >= gutter]
    if min(map(_get_top, left)) > max(map(_get_bottom, right)) or min(map(_get_top, right)) > max(
        map(_get_bottom, left)
    ):
        return False
    pairs = [pair for row in _split_rows(segments) for pair in pairwise(row) if pair[0].start < gutter <= pair[1].start]
    sides = [[pair[side] for pair in pairs] for side in (0, 1)]
    if _is_painted_downwards(segments):
        return len(pairs) >= _MIN_PROSE_ROWS and all(map(_is_prose, sides))
    if _count_painted_rows(segments, gutter) > 1:
        return False
    row_count = min(len(_split_rows(left)), len(_split_rows(right)))
    if 3 * len(pairs) < row_count:
        return True
    return row_count > 1 and not any(map(_is_table_column, sides))


def _is_painted_downwards(segments: Sequence[Segment]) -> bool:
    """Whether the file paints `segments` row by row, and never returns to a higher row."""
    painted = sorted(segments, key=lambda segment: (segment.painting_index, segment.baseline))
    return all(second.baseline > first.baseline or is_same_row(first, second) for first, second in pairwise(painted))


def _count_painted_rows(segments: Sequence[Segment], gutter: float) -> int:
    """The number of table rows, if the file paints both sides of `gutter` one row at a time from the top; else 0."""
    painted = sorted(segments, key=lambda segment: (segment.painting_index, round(segment.baseline), segment.start))
    cells = [list(cell) for _, cell in groupby(painted, lambda segment: segment.start < gutter)]
    for offset in (0, 1):  # a heading may come first, on either side
        rows = [first + second for first, second in zip(cells[offset::2], cells[offset + 1 :: 2], strict=False)]
        extents = [(min(member.baseline for member in row), max(member.baseline for member in row)) for row in rows]
        if len(rows) > 1 and all(below[0] > above[1] + 1 for above, below in pairwise(extents)):
            return len(rows)
    return 0


def _is_prose(cells: Sequence[Segment]) -> bool:
    """Whether most lines fill a wide column."""
    widths = [(cell.end - cell.start) / cell.em for cell in cells]
    return median(widths) >= max(_MIN_PROSE_WIDTH, 0.8 * max(widths))


def _is_table_column(cells: Sequence[Segment]) -> bool:
    """Whether most cells make no sense alone: amounts, list markers, or labels with a colon."""

    def is_dependent(text: str) -> bool:
        letter_count = len(_LETTER.findall(text))
        is_amount = bool(_DIGIT.search(text)) and letter_count <= 3
        is_marker = letter_count == 0 or (letter_count == 1 and 1 < len(text) <= 3)
        return is_amount or is_marker or ":" in (text[0], text[-1])

    return 2 * sum(is_dependent(cell.text) for cell in cells) >= len(cells)
