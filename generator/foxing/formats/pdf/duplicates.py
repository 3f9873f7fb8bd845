"""Merges the copies of text that is painted more than once: outlines, simulated bold, shadows and repeated forms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from foxing.formats.pdf.bidi import BRACKETS
from foxing.formats.pdf.glyphs import SAME_DIRECTION, Glyph, unite_boxes

# In ems.
_MAX_OFFSET = 0.6
_OFFSET_TOLERANCE = 0.01

_Offset = tuple[int, int, int]
"""A font size in pixels, and a displacement in multiples of `_OFFSET_TOLERANCE`."""


def merge_duplicates(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """`glyphs` with only the first copy of each, which takes the ink of all its copies.

    Two equal glyphs are copies if they overlap too far to be a double letter, or if they have the offset of such a
    pair: the shadow of a narrow letter may lie wholly beside it.
    """
    pairs = {(first, second): _get_offset(glyphs[first], glyphs[second]) for first, second in _find_pairs(glyphs)}
    overlapping = {pair for pair in pairs if _is_overlapping(glyphs[pair[0]], glyphs[pair[1]])}
    votes = Counter[_Offset]()
    for (em, x, y), count in Counter(pairs[pair] for pair in overlapping).items():
        for dx, dy in product((-1, 0, 1), repeat=2):
            votes[em, x + dx, y + dy] += count
    copies = {pair for pair, offset in pairs.items() if votes[offset]}
    groups: dict[int, list[int]] = {}
    for first, second in sorted(copies, key=lambda pair: (-votes[pairs[pair]], pair)):
        first_group = groups.get(first, [first])
        second_group = groups.get(second, [second])
        # Complete linkage: the shadow of one letter of "ll" may overlap the other, but the letters are no copies.
        if first_group is not second_group and all(
            (min(pair), max(pair)) in copies for pair in product(first_group, second_group)
        ):
            merged = sorted(first_group + second_group)
            groups.update(dict.fromkeys(merged, merged))
    for index, group in groups.items():
        if index == group[0]:
            members = [glyphs[member] for member in group]
            glyphs[index].ink = unite_boxes(member.ink for member in members)
            glyphs[index].is_whole = any(member.is_whole for member in members)
            shapes = [member.opens_right for member in members if member.opens_right is not None]
            glyphs[index].opens_right = shapes[-1] if shapes else None
    return [glyph for index, glyph in enumerate(glyphs) if index not in groups or groups[index][0] == index]


def _find_pairs(glyphs: Sequence[Glyph]) -> Iterator[tuple[int, int]]:
    """The indices, in ascending order, of glyphs with equal text, size and direction within `_MAX_OFFSET`."""
    if not glyphs:
        return
    keys = [min(glyph.text, BRACKETS.get(glyph.text, glyph.text)) for glyph in glyphs]  # PDFium may mirror one copy
    text_ids: dict[str, int] = {}
    texts = np.array([text_ids.setdefault(key, len(text_ids)) for key in keys])
    origins = np.array([glyph.origin for glyph in glyphs])
    ems = np.array([glyph.em for glyph in glyphs])
    directions = np.array([glyph.direction for glyph in glyphs])
    order = np.lexsort((origins.real, texts))
    active = np.arange(len(glyphs))
    step = 0
    while len(active):
        step += 1
        active = active[active + step < len(glyphs)]
        first = order[active]
        second = order[active + step]
        offsets = origins[second] - origins[first]
        in_range = (texts[first] == texts[second]) & (offsets.real <= _MAX_OFFSET * ems[first])
        matches = in_range & (np.abs(offsets) <= _MAX_OFFSET * ems[first])
        matches &= np.abs(ems[first] - ems[second]) < 0.1 * ems[first]
        matches &= np.abs(directions[first] - directions[second]) < SAME_DIRECTION
        yield from zip(
            np.minimum(first, second)[matches].tolist(), np.maximum(first, second)[matches].tolist(), strict=True
        )
        active = active[in_range]


def _get_offset(first: Glyph, second: Glyph) -> _Offset:
    offset = (second.origin - first.origin) / (first.direction * first.em * _OFFSET_TOLERANCE)
    return round(first.em), round(offset.real), round(offset.imag)


def _is_overlapping(first: Glyph, second: Glyph) -> bool:
    offset = (second.origin - first.origin) / first.direction
    left, top, right, bottom = first.box
    is_upright = abs(first.direction.real) > abs(first.direction.imag)
    height = bottom - top if is_upright else right - left
    if abs(offset.imag) > max(0.7 * height, 0.05 * first.em):
        return False
    return abs(offset.real) <= max(0.5 * min(first.advance, second.advance), 0.05 * first.em)
