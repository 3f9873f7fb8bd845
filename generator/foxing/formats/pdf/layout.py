"""Builds blocks, lines and words from ordered segments. Points are complex pixel positions, x + iy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import median

import numpy as np
import regex

from foxing.core import Array, Region, RegionKind, Regions
from foxing.formats.pdf.bidi import order_logically
from foxing.formats.pdf.clusters import attach_marks, rotate_vertical_text
from foxing.formats.pdf.duplicates import merge_duplicates
from foxing.formats.pdf.glyphs import RIGHT_TO_LEFT, Glyph, get_corners, unite_boxes
from foxing.formats.pdf.reading_order import is_mostly_right_to_left, is_same_row, order_segments
from foxing.formats.pdf.segments import Segment, build_segments, remove_hidden_words
from foxing.formats.pdf.spelling import spell_word

# In ems.
_MAX_LEADING = 2.1
_INDENT = 0.8
_FLUSH = 0.5
_CELL_GAP = 1.5

_LETTER = regex.compile(r"\p{L}")
_STOP_AT_LEFT = regex.compile(r"[.,!?:;،؛؟](?![\d.])")
_STOP_AT_RIGHT = regex.compile(r"(?<!\.)[.,!?:;]$")


@dataclass
class _Line:
    segments: list[Segment]
    """From left to right."""
    em: float
    start: float
    end: float
    baseline: float
    text: str
    """In visual order."""


def build_regions(glyphs: Sequence[Glyph], ranks: Mapping[int, int], label: str | None = None) -> Regions:
    """The blocks that `glyphs` form, in reading order. A word that is partly hidden or has no Unicode is ignored.

    `ranks` gives the position in the structure tree for the index of each tagged text object. Each block gets `label`.
    """
    glyphs = attach_marks(merge_duplicates(remove_hidden_words(glyphs)))
    rotate_vertical_text(glyphs)
    blocks = []
    for segments in build_segments(glyphs):
        lines = _join_rows(order_segments(segments, ranks))
        margins = (min(line.start for line in lines), max(line.end for line in lines))
        for paragraph in _split_paragraphs(lines):
            children = [_create_line(line, _find_direction(line, paragraph, margins)) for line in paragraph]
            polygon = enclose_regions(children, segments[0].direction)
            text = "\n".join(line.text for line in children if line.text) or None
            blocks.append(Region(RegionKind.BLOCK, polygon, text=text, label=label, children=children))
    return Regions.from_roots(blocks)


def enclose_regions(regions: Sequence[Region], direction: complex) -> Array:
    """The rectangle around `regions` whose first side runs along the unit vector `direction`."""
    return _enclose_points([complex(x, y) for region in regions for x, y in region.polygon.tolist()], direction)


def create_baseline(polygon: Array, point: complex, direction: complex) -> Array:
    """The baseline through `point` along `direction`, from end to end of a `polygon` made by `enclose_regions`."""
    height = (point / direction).imag
    return _to_array([complex(end, height) * direction for end in (polygon[:2] @ (1, 1j) / direction).real.tolist()])


def _join_rows(segments: Sequence[Segment]) -> list[_Line]:
    """Consecutive segments that lie side by side, such as an item and its price, form one line."""
    rows: list[list[Segment]] = []
    for segment in segments:
        row = rows[-1] if rows else []
        if (
            row
            and is_same_row(row[-1], segment)
            and all(member.end <= segment.start or segment.end <= member.start for member in row)
        ):
            row.append(segment)
        else:
            rows.append([segment])
    lines = []
    for row in rows:
        row.sort(key=lambda segment: segment.start)
        longest = max(row, key=lambda segment: len(segment.text))
        text = " ".join(segment.text for segment in row)
        lines.append(
            _Line(row, em=longest.em, start=row[0].start, end=row[-1].end, baseline=longest.baseline, text=text)
        )
    return lines


def _split_paragraphs(lines: list[_Line]) -> Iterator[list[_Line]]:
    paragraph = lines[:1]
    for above, line in pairwise(lines):
        em = min(above.em, line.em)
        leading = line.baseline - above.baseline
        usual_leading = above.baseline - paragraph[-2].baseline if len(paragraph) > 1 else leading
        is_next = 0.5 * em < leading < min(_MAX_LEADING * em, 1.25 * usual_leading)
        is_below = line.start < above.end and above.start < line.end
        is_indented = line.start > above.start + _INDENT * em and line.end > above.end + _INDENT * em
        if abs(line.em - above.em) >= 0.15 * em or not is_next or not is_below or is_indented:
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph


def _find_direction(line: _Line, paragraph: Sequence[_Line], margins: tuple[float, float]) -> bool:
    """Whether the base direction of `line` is right to left. A PDF does not store it, so the layout is the evidence."""
    if not RIGHT_TO_LEFT.search(line.text):
        has_stop = bool(_STOP_AT_LEFT.match(line.text))
        return has_stop and is_mostly_right_to_left(" ".join(member.text for member in paragraph))
    if bool(_STOP_AT_LEFT.match(line.text)) != bool(_STOP_AT_RIGHT.search(line.text)):
        return bool(_STOP_AT_LEFT.match(line.text))
    letters = _LETTER.findall(line.text)
    if not letters or (RIGHT_TO_LEFT.match(letters[0]) and RIGHT_TO_LEFT.match(letters[-1])):
        return True
    paragraph_margins = (min(member.start for member in paragraph), max(member.end for member in paragraph))
    for left, right in (paragraph_margins, margins):
        is_flush_left = all(member.start - left < _FLUSH * member.em for member in paragraph)
        is_flush_right = all(right - member.end < _FLUSH * member.em for member in paragraph)
        if is_flush_left != is_flush_right:
            return is_flush_right
    return is_mostly_right_to_left(" ".join(member.text for member in paragraph))


def _create_line(line: _Line, is_right_to_left: bool) -> Region:
    direction = line.segments[0].words[0][0].direction
    if is_right_to_left or RIGHT_TO_LEFT.search(line.text):
        tokens = _order_tokens(line, is_right_to_left)
    else:
        tokens = [[word] for segment in line.segments for word in segment.words]
    words = []
    texts = []
    for token in tokens:
        parts = [_create_word(part, direction) for part in token if any(glyph.ink for glyph in part)]
        words += parts
        texts.append("".join(part.text for part in parts if part.text and not part.ignore))
    polygon = enclose_regions(words, direction)
    height = median((glyph.origin / direction).imag for token in tokens for part in token for glyph in part)
    baseline = create_baseline(polygon, 1j * height * direction, direction)
    return Region(RegionKind.LINE, polygon, baseline, " ".join(filter(None, texts)) or None, children=words)


def _order_tokens(line: _Line, is_right_to_left: bool) -> list[list[list[Glyph]]]:
    """The space-delimited tokens in logical order. One that changes direction may have several parts on the page."""
    glyphs: list[Glyph] = []
    word_indices: list[int | None] = []
    words = [(segment, word) for segment in line.segments for word in segment.words]
    for index, (segment, word) in enumerate(words):
        if glyphs:
            direction = segment.direction
            start = (glyphs[-1].origin / direction).real
            end = (word[0].origin / direction).real
            is_reversed = any(
                space.is_reversed and start <= (space.origin / direction).real <= end for space in segment.spaces
            )
            is_cell_gap = word is segment.words[0] and end - start - glyphs[-1].advance > _CELL_GAP * line.em
            glyphs.append(replace(word[0], text="\t" if is_cell_gap else " ", is_reversed=is_reversed))
            word_indices.append(None)
        glyphs += word
        word_indices += [index] * len(word)
    tokens = []
    for is_space, token in groupby(
        order_logically(glyphs, is_right_to_left), lambda index: word_indices[index] is None
    ):
        if not is_space:
            tokens.append([[glyphs[index] for index in part] for _, part in groupby(token, word_indices.__getitem__)])
    return tokens


def _create_word(glyphs: list[Glyph], direction: complex) -> Region:
    boxes = [glyph.ink for glyph in glyphs]
    if abs((direction**2).imag) < 1e-6:
        boxes = [unite_boxes(boxes)]
    polygon = _enclose_points([corner for box in boxes if box for corner in get_corners(box)], direction)
    text = spell_word(glyphs)
    visible = max(0.5, sum(glyph.is_whole or not glyph.is_truncated for glyph in glyphs)) / len(glyphs)
    return Region(RegionKind.WORD, polygon, text=text, visible=visible, ignore=text is None or visible < 1)


def _enclose_points(points: list[complex], direction: complex) -> Array:
    rotated = [point / direction for point in points]
    xs = [point.real for point in rotated]
    ys = [point.imag for point in rotated]
    return _to_array([corner * direction for corner in get_corners((min(xs), min(ys), max(xs), max(ys)))])


def _to_array(points: list[complex]) -> Array:
    return np.array([(round(point.real, 2), round(point.imag, 2)) for point in points])
