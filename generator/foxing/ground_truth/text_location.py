"""Finds the lines and words of a transcription that has no positions, where the match with the ink is unambiguous."""

import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np

from foxing.core import Array, Polylines, Region, RegionKind, Regions, Sample
from foxing.ground_truth.ink_lines import InkLine, find_ink_lines
from foxing.ground_truth.letter_sizes import count_letters

LOCATED_LABEL = "located"
"""The label of the regions that this module estimates."""

_MIN_SEGMENT_LETTERS = 3
_MAX_DENSITY_RATIO = 1.7  # by which a line's letters per unit of width may differ from the page's
_MIN_SPACE_RATIO = 1.2  # of the narrowest gap between words to the widest gap within a word
_NARROW_LETTERS = frozenset("ijltfrI.,:;!'’‘|()-ſ")
_WIDE_LETTERS = frozenset("mwMW—")


def locate_text(sample: Sample) -> Regions | None:
    """Return a region for each line of `sample.text`, with its words if they can be told apart, or else None.

    The image must have as many lines of ink as the text has lines, with matching lengths and word spacing.
    """
    text_lines = [line.strip() for line in (sample.text or "").split("\n") if line.strip()]
    for ink_lines in find_ink_lines(sample):
        if regions := _match_lines(ink_lines, text_lines):
            return Regions.from_roots(regions)
    return None


def find_text_segments(sample: Sample) -> tuple[Polylines, Array]:
    """Return the outlines of the runs of letters in the image, and the letter size of each, in pixels."""
    polygons = []
    letter_sizes = []
    for line in next(find_ink_lines(sample)):
        heights = line.boxes[:, 3] - line.boxes[:, 1]
        letters = replace(line, boxes=line.boxes[heights >= 0.6 * line.letter_height])
        gaps = np.maximum(letters.compute_gaps(), 0)
        breaks = np.flatnonzero(gaps > 1.5 * line.letter_height) + 1
        for start, end in pairwise([0, *breaks.tolist(), len(letters.boxes)]):
            if end - start < _MIN_SEGMENT_LETTERS:
                continue
            polygon = letters.compute_polygon(start, end)
            net_width = np.ptp(polygon[:, 0]) - 2 * gaps[start : end - 1].sum()  # sparse marks are not text
            if net_width >= line.letter_height:
                polygons.append(polygon)
                letter_sizes.append(1.2 * line.letter_height)
    return Polylines.from_lines(polygons), np.array(letter_sizes)


def _match_lines(ink_lines: list[InkLine], text_lines: list[str]) -> list[Region] | None:
    if not text_lines or len(ink_lines) != len(text_lines):
        return None
    pairs = list(zip(ink_lines, text_lines, strict=True))
    densities = np.array([_compute_letter_density(ink_line, text) for ink_line, text in pairs])
    letter_counts = np.array([count_letters("".join(text.split())) for text in text_lines])
    expected_density = np.clip(np.median(densities), 0.6, 1.8)
    tolerances = _MAX_DENSITY_RATIO * (1 + 2 / letter_counts)
    if (np.abs(np.log(densities / expected_density)) > np.log(tolerances)).any():
        return None

    words = [_match_words(ink_line, text) for ink_line, text in pairs]
    # Justified lines all have one length, so only the word spacing shows that they are in the same order.
    is_confirmed = [bool(matches) for matches, text in zip(words, text_lines, strict=True) if len(text.split()) >= 3]
    if len(pairs) > 1 and is_confirmed and np.mean(is_confirmed) < 0.5:
        return None
    for (ink_line, _), matches in zip(pairs, words, strict=True):
        others = (text for text, other in zip(text_lines, words, strict=True) if not other and len(text.split()) >= 5)
        if not matches and any(_match_words(ink_line, text) for text in others):
            return None
    return [
        Region(RegionKind.LINE, ink_line.compute_polygon(), text=text, label=LOCATED_LABEL, children=matches)
        for (ink_line, text), matches in zip(pairs, words, strict=True)
    ]


def _compute_letter_density(line: InkLine, text: str) -> float:
    """Return the letters per letter height of inked width, which is near 1 in most scripts."""
    width = line.boxes[:, 2].max() - line.boxes[0, 0] - np.maximum(line.compute_gaps(), 0).sum()
    return float(count_letters("".join(text.split())) * line.letter_height / width)


def _match_words(line: InkLine, text: str) -> list[Region]:
    """Return the line's words in reading order, if its widest gaps stand out and give words of the right widths."""
    words = text.split()
    gaps = line.compute_gaps()
    directions = {unicodedata.bidirectional(character) for character in text}
    is_right_to_left = bool(directions & {"R", "AL"})
    if not 0 < len(words) - 1 <= len(gaps) or (is_right_to_left and "L" in directions):
        return []
    order = np.argsort(-gaps, kind="stable")
    space_indexes = np.sort(order[: len(words) - 1])
    widest_letter_gap = gaps[order[len(words) - 1 :]].max(initial=0.5)
    if gaps[space_indexes].min() < _MIN_SPACE_RATIO * widest_letter_gap:
        return []

    spans = list(pairwise([0, *(space_indexes + 1).tolist(), len(line.boxes)]))
    polygons = [line.compute_polygon(start, end) for start, end in (spans[::-1] if is_right_to_left else spans)]
    widths = np.array([np.ptp(polygon[:, 0]) for polygon in polygons])
    monospaced_widths = np.array([count_letters(word) for word in words], float)
    proportional_widths = np.array([_estimate_proportional_width(word) for word in words])
    for expected in (proportional_widths, monospaced_widths):
        errors = np.abs(widths * expected.sum() / widths.sum() - expected)
        if (errors <= 0.7 + 0.15 * expected).all():
            return [
                Region(RegionKind.WORD, polygon, text=word, label=LOCATED_LABEL)
                for word, polygon in zip(words, polygons, strict=True)
            ]
    return []


def _estimate_proportional_width(word: str) -> float:
    """Return the width in units of an ordinary lower-case letter."""
    narrow_count = sum(character in _NARROW_LETTERS for character in word)
    wide_count = sum(character in _WIDE_LETTERS or character.isupper() for character in word)
    return count_letters(word) - 0.4 * narrow_count + 0.45 * wide_count
