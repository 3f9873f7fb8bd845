"""Groups glyphs into segments (parts of a line between wide gaps) and words, by their geometry."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import regex

from foxing.formats.pdf.glyphs import SAME_DIRECTION, Glyph

# In ems.
MAX_BASELINE_SHIFT = 0.55
"""Superscripts and subscripts are nearer to their line than this."""
_SEGMENT_GAP = 0.8  # narrower than a gutter between columns
_WORD_GAP = 0.13
_MIN_SPACE_WIDTH = 0.03
_MAX_TRACKING = 0.6
_MAX_OVERLAP = 0.5
_IDEOGRAPHIC_WORD_GAP = 0.6

_IDEOGRAPHIC = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\u30fb\u30fc\ufe10-\ufe4f\uff01-\uff60]")


@dataclass(eq=False)
class Segment:
    """Words on one baseline. Coordinates are in a frame whose x axis is `direction`."""

    words: list[list[Glyph]]
    """From left to right."""
    spaces: list[Glyph]
    direction: complex
    em: float
    start: float
    end: float
    baseline: float
    painting_index: int
    text: str
    """In visual order."""


def split_runs(glyphs: Iterable[Glyph]) -> list[list[Glyph]]:
    """Split `glyphs`, which are in painting order, wherever the next one does not continue the same line."""
    runs: list[list[Glyph]] = [[]]
    last = None
    start = end = 0.0  # of the run, relative to the origin of `last`
    for glyph in glyphs:
        if last:
            em = max(last.em, glyph.em)
            step = (glyph.origin - last.origin) / last.direction
            is_aligned = (
                abs(step.imag) <= MAX_BASELINE_SHIFT * em and abs(glyph.direction - last.direction) < SAME_DIRECTION
            )
            follows = -_MAX_OVERLAP * em <= step.real <= end + _SEGMENT_GAP * em
            if is_aligned and (follows or abs(step.real + glyph.advance - start) < _WORD_GAP * em):
                start = min(start - step.real, 0)
                end = max(end - step.real, glyph.advance)
            else:
                runs.append([])
                last = None
        if not last:
            start = 0
            end = glyph.advance
        runs[-1].append(glyph)
        last = glyph
    return runs if runs[0] else []


def split_words(run: Sequence[Glyph], has_space_glyphs: bool = False) -> list[list[Glyph]]:
    """The words of `run` from left to right, without its spaces.

    `has_space_glyphs` says that the producer paints spaces, so that even gaps between text objects are letter spacing.
    """
    direction = run[0].direction
    glyphs: list[Glyph] = []
    gaps: list[float] = []
    spaced: list[bool] = []
    end = float("-inf")
    space = None
    for glyph in sorted(run, key=lambda member: (member.origin / direction).real + member.advance / 2):
        if glyph.text.isspace():
            space = space if space and space.advance else glyph
            continue
        start = (glyph.origin / direction).real
        gap = (start - end) / glyph.em
        glyphs.append(glyph)
        gaps.append(gap)
        spaced.append(space is not None and (gap > _MIN_SPACE_WIDTH or _is_kerned_space(space, glyph)))
        space = None
        end = max(end, start + glyph.advance)
    unspaced = [gap for gap, is_spaced in zip(gaps[1:], spaced[1:], strict=True) if not is_spaced]
    tracking = median(unspaced) if len(unspaced) > 1 else 0
    tracking = tracking if 0 < tracking < _MAX_TRACKING else 0
    words: list[list[Glyph]] = []
    for glyph, gap, is_spaced in zip(glyphs, gaps, spaced, strict=True):
        if (
            not words
            or is_spaced
            or (gap > _WORD_GAP and _is_word_gap(words[-1][-1], glyph, gap, tracking, has_space_glyphs))
        ):
            words.append([])
        words[-1].append(glyph)
    return words


def remove_hidden_words(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """`glyphs` without the words that have no visible ink, so that these do not mix with text painted over them."""
    kept = []
    for run in split_runs(glyphs):
        if all(glyph.ink or glyph.text.isspace() for glyph in run):
            kept += run
            continue
        if not any(glyph.ink for glyph in run):
            continue
        invisible_ids = {
            id(glyph) for word in split_words(run) if not any(member.ink for member in word) for glyph in word
        }
        kept += [glyph for glyph in run if id(glyph) not in invisible_ids]
    return kept


def build_segments(glyphs: Sequence[Glyph]) -> list[list[Segment]]:
    """The segments of `glyphs`, in one list for each writing direction. The direction with most text comes first."""
    has_space_glyphs = any(glyph.text.isspace() and glyph.advance for glyph in glyphs)
    by_direction = defaultdict[complex, list[list[Glyph]]](list)
    for run in split_runs(glyphs):
        direction = run[0].direction
        by_direction[
            next((existing for existing in by_direction if abs(existing - direction) < SAME_DIRECTION), direction)
        ].append(run)
    groups = []
    for direction, runs in sorted(by_direction.items(), key=lambda item: -sum(map(len, item[1]))):
        segments = [_create_segment(run, direction, has_space_glyphs) for run in _join_runs(runs, direction)]
        groups.append([segment for segment in segments if segment])
    return [group for group in groups if group]


def _is_kerned_space(space: Glyph, glyph: Glyph) -> bool:
    """Whether `space` separates words although the previous word overhangs `glyph`, as in Nastaliq."""
    width = ((glyph.origin - space.origin) / glyph.direction).real
    is_neighbour = abs(glyph.object_index - space.object_index) <= 2
    return is_neighbour and min(space.advance, width) > _MIN_SPACE_WIDTH * glyph.em


def _is_word_gap(previous: Glyph, glyph: Glyph, gap: float, tracking: float, has_space_glyphs: bool) -> bool:
    if _IDEOGRAPHIC.match(previous.text) and _IDEOGRAPHIC.match(glyph.text):
        return gap > _IDEOGRAPHIC_WORD_GAP
    is_tracked = has_space_glyphs or previous.object_index == glyph.object_index
    return gap > (_WORD_GAP + tracking * is_tracked) * max(1, previous.em / glyph.em)


def _join_runs(runs: list[list[Glyph]], direction: complex) -> list[list[Glyph]]:
    """Joins runs that are adjacent on the page, whatever their painting order."""
    row_height = median(run[0].em for run in runs)
    joined: list[list[Glyph]] = []
    tails = defaultdict[int, dict[int, Glyph]](dict)  # by row and index in `joined`: the rightmost glyph

    def get_start(glyph: Glyph) -> float:
        return (glyph.origin / direction).real

    def get_row(glyph: Glyph) -> int:
        return round((glyph.origin / direction).imag / row_height)

    wrapped = _find_wrapped_glyphs(runs, direction)
    for head, run in sorted(((min(run, key=get_start), run) for run in runs), key=lambda item: get_start(item[0])):
        candidates = []
        for row in range(get_row(head) - 1, get_row(head) + 2):
            for index, tail in list(tails[row].items()):
                em = max(head.em, tail.em)
                gap = ((head.origin - tail.origin) / tail.direction - tail.advance) / em
                if gap.real > 2 * _SEGMENT_GAP:
                    del tails[row][index]
                    continue
                max_shift = MAX_BASELINE_SHIFT * min(em, 1.5 * min(head.em, tail.em))
                max_gap = _WORD_GAP if id(head) in wrapped and id(tail) in wrapped else _SEGMENT_GAP
                if abs(gap.imag) * em > max_shift or gap.real > max_gap:
                    continue
                if gap.real >= -_MAX_OVERLAP or _is_interleaved(run, joined[index], direction):
                    candidates.append((abs(gap.imag), index, row))
        last = max(run, key=lambda glyph: get_start(glyph) + glyph.advance)
        if candidates:
            _, index, row = min(candidates)
            last = max(last, tails[row].pop(index), key=lambda glyph: get_start(glyph) + glyph.advance)
            joined[index] += run
        else:
            index = len(joined)
            joined.append(list(run))
        tails[get_row(last)][index] = last
    return joined


def _find_wrapped_glyphs(runs: Sequence[list[Glyph]], direction: complex) -> set[int]:
    """The ids of the glyphs in consecutive `runs` that are aligned one below the other.

    This tells the lines of two table cells apart, which may be as close as two words.
    """
    wrapped = set[int]()
    for above, below in pairwise(runs):
        step = (below[0].origin - above[0].origin) / (direction * above[0].em)
        end_step = (below[-1].origin - above[-1].origin) / direction + below[-1].advance - above[-1].advance
        if MAX_BASELINE_SHIFT < step.imag < 2 and min(abs(step.real), abs(end_step.real) / above[0].em) < 0.05:
            wrapped.update(map(id, above + below))
    return wrapped


def _is_interleaved(run: Sequence[Glyph], line: Sequence[Glyph], direction: complex) -> bool:
    """Whether the glyphs of `run` lie between those of `line`, as when each font is painted in turn."""
    letters = [glyph for glyph in line if not glyph.text.isspace()]
    intervals = sorted(((glyph.origin / direction).real, glyph.advance) for glyph in letters)
    collisions = []
    for glyph in (member for member in run if not member.text.isspace()):
        centre = (glyph.origin / direction).real + glyph.advance / 2
        index = bisect(intervals, (centre, 0)) - 1
        collisions.append(index >= 0 and centre < intervals[index][0] + 0.85 * intervals[index][1])
    return 4 * sum(collisions) <= len(collisions)


def _create_segment(run: list[Glyph], direction: complex, has_space_glyphs: bool) -> Segment | None:
    words = [word for word in split_words(run, has_space_glyphs) if any(glyph.ink for glyph in word)]
    if not words:
        return None
    glyphs = [glyph for word in words for glyph in word]
    return Segment(
        words=words,
        spaces=[glyph for glyph in run if glyph.text.isspace()],
        direction=direction,
        em=median(glyph.em for glyph in glyphs),
        start=(glyphs[0].origin / direction).real,
        end=(glyphs[-1].origin / direction).real + glyphs[-1].advance,
        baseline=median((glyph.origin / direction).imag for glyph in glyphs),
        painting_index=min(glyph.object_index for glyph in glyphs),
        text=" ".join("".join(glyph.text for glyph in word) for word in words),
    )
