"""Keeps a transcription consistent with the legible text of its regions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import regex

from foxing.core import Array, RegionKind, Regions, Sample

GAP = "\ufffc"
"""A wildcard for one character, which matches any predicted character or none."""

UNSPACED_CHARACTER = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Khmer}\u3001-\u303f\u30a0\u30fb\u30fc\uff01-\uff9f]"
)
"""A character of a script that puts no space between words: Chinese, Japanese, Khmer, Thai, Lao or Burmese."""

UNTRANSCRIBED_LENGTH = 100
"""The number of characters allowed for an ignored region that was never transcribed."""


def transcribe_regions(regions: Regions) -> str | None:
    """Return the text of `regions` in reading order, or None if none has text."""
    return _join_child_texts(regions, -1) if _has_text(regions) else None


def has_unlocated_text(sample: Sample) -> bool:
    """Whether the sample has a transcription, but no region that gives the position of any of it."""
    return bool(sample.text) and not _has_text(sample.regions)


def find_text_rows(regions: Regions) -> Array:
    """Return the rows that give the position of transcribed text most finely: words, or else lines or blocks."""
    is_text = regions.text.astype(bool) & (regions.kind != RegionKind.GLYPH) & (regions.kind != RegionKind.DARK_SPOT)
    has_text_below = np.zeros(regions.row_count + 1, bool)  # the last entry stands for the parent of the roots
    ancestors = regions.parent[is_text]
    while len(ancestors := ancestors[ancestors >= 0]):
        has_text_below[ancestors] = True
        ancestors = regions.parent[ancestors]
    return np.flatnonzero(is_text & ~has_text_below[:-1] & ~regions.ignore)


def find_added_text_rows(regions: Regions) -> Array:
    """Return the rows that hold text which a degradation added, such as a stamp's."""
    return np.flatnonzero((regions.kind == RegionKind.DARK_SPOT) & regions.ignore & regions.text.astype(bool))


def propagate_ignore(regions: Regions) -> Array:
    """`regions.ignore`, which is also set for a line or block whose words or lines are all ignored."""
    ignored = regions.ignore.copy()
    if ignored.any():
        is_text = np.isin(regions.kind, (RegionKind.WORD, RegionKind.LINE))
        for row in np.unique(regions.parent[is_text & (regions.parent >= 0)])[::-1].tolist():
            children = [child for child in regions.get_child_rows(row) if is_text[child]]
            ignored[row] |= ignored[children].all()
    return ignored


def remove_from_transcription(regions: Regions, text: str | None, rows: Array) -> tuple[Regions, str | None]:
    """Mark `rows` and their glyphs `ignore`, and remove their text from their ancestors' and from the page's `text`.

    The marked regions keep their own text.
    """
    after = replace(regions, ignore=regions.ignore.copy(), text=regions.text.copy())
    after.ignore[rows] = True
    after.ignore[np.isin(regions.parent, rows)] = True
    ancestor_rows = {parent for row in rows.tolist() for parent in _iterate_ancestors(regions.parent, row)}
    for row in sorted(ancestor_rows, reverse=True):
        if row < 0:
            text = _remove_ignored_text(text, regions, after, row)
        else:
            after.text[row] = _remove_ignored_text(regions.text[row], regions, after, row)
    return after, text


def insert_gaps(regions: Regions, text: str) -> str:
    """Return `text` with a run of `GAP` at the position of each of the ignored `regions`."""
    if not regions.ignore.any():
        return text
    fragments = []
    offset = 0
    gap_length = 0
    for row in _iterate_text_leaves(regions, -1):
        if regions.ignore[row]:
            gap_length += len(regions.text[row] or GAP * UNTRANSCRIBED_LENGTH) + 1
        elif (start := text.find(regions.text[row], offset)) >= 0:
            # A system may output the ignored text on either side of the space or line break.
            fragments += [GAP * gap_length, text[offset:start], GAP * gap_length, regions.text[row]]
            offset = start + len(regions.text[row])
            gap_length = 0
    return "".join([*fragments, GAP * gap_length, text[offset:]])


def find_trailing_spaces(line: str | None, words: Sequence[str]) -> list[bool]:
    """Return whether a space follows each of `words`: as in the text `line`, or else as is usual in their script."""
    ends = []
    offset = 0
    for word in words:
        if (start := (line or "").find(word, offset)) < 0:
            inner = [
                not (UNSPACED_CHARACTER.match(current[-1:]) and UNSPACED_CHARACTER.match(following))
                for current, following in pairwise(words)
            ]
            return [*inner, False]
        ends.append(offset := start + len(word))
    return [(line or "")[end : end + 1].isspace() for end in ends]


def _has_text(regions: Regions) -> bool:
    return bool((regions.text.astype(bool) & (regions.kind != RegionKind.DARK_SPOT)).any())


def _iterate_ancestors(parents: Array, row: int) -> Iterator[int]:
    while row >= 0:
        row = int(parents[row])
        yield row


def _find_text_children(regions: Regions, row: int) -> list[int]:
    """Return the children that partition a region's text. Glyphs are excluded: the word is the unit of legibility."""
    children = (
        child
        for child in regions.get_child_rows(row)
        if regions.kind[child] not in (RegionKind.GLYPH, RegionKind.DARK_SPOT)
    )
    return [
        child
        for child in children
        if regions.text[child] or regions.ignore[child] or _find_text_children(regions, child)
    ]


def _iterate_text_leaves(regions: Regions, row: int) -> Iterator[int]:
    for part in _find_text_children(regions, row):
        yield from list(_iterate_text_leaves(regions, part)) or [part]


def _get_legible_text(regions: Regions, row: int) -> str:
    return "" if regions.ignore[row] else regions.text[row] or _join_child_texts(regions, row)


def _join_child_texts(regions: Regions, row: int) -> str:
    parts = _find_text_children(regions, row)
    texts = list(filter(None, (_get_legible_text(regions, part) for part in parts)))
    if any(regions.kind[part] != RegionKind.WORD for part in parts):
        return "\n".join(texts)
    return "".join(
        word + " " * has_space for word, has_space in zip(texts, find_trailing_spaces(None, texts), strict=True)
    )


def _remove_ignored_text(text: str | None, before: Regions, after: Regions, row: int) -> str | None:
    """Edit `text` rather than rebuild it from its words, since annotators space punctuation differently in the two."""
    if text is None:
        return None
    fragments = []
    offset = 0
    for part in _find_text_children(before, row):
        previous_text = _get_legible_text(before, part)
        if (start := text.find(previous_text, offset)) < 0:
            return _join_child_texts(after, row)
        fragments += [text[offset:start], _get_legible_text(after, part)]
        offset = start + len(previous_text)
    edited = "".join([*fragments, text[offset:]])
    return re.sub(r"\s{2,}", lambda whitespace: "\n" if "\n" in whitespace[0] else " ", edited).strip()
