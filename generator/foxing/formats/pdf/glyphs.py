"""The glyph record that every stage of PDF text extraction shares. Points are complex pixel positions, x + iy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import regex

Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""

UNKNOWN = "\ufffd"
"""The text of a glyph whose Unicode is missing or unreliable."""
RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
UNREADABLE = regex.compile(r"[\p{Cc}\p{Co}\p{Cn}\p{Cs}\ufffd]")
SAME_DIRECTION = 0.05
"""The angle in radians below which two baselines count as parallel."""


@dataclass(slots=True)
class Glyph:
    """One painted glyph, or a cluster of glyphs that is read as a unit."""

    text: str
    """In logical order."""
    box: Box
    """The bounds of its outline, according to the font."""
    origin: complex
    """The left end of its advance, on the baseline."""
    direction: complex
    """The unit vector along the baseline, from left to right."""
    advance: float
    em: float
    object_index: int
    """The index of its text object, in painting order."""
    ink: Box | None = None
    """The bounds of its visible ink."""
    is_whole: bool = False
    """Whether the visible ink fills its box."""
    is_unmapped: bool = False
    """Whether the font maps it to no Unicode, so that `text` is only its character code."""
    is_logical: bool = False
    """Whether `text` comes from /ActualText, and so needs no reordering."""
    is_reversed: bool = False
    """Whether it is in a /ReversedChars sequence, which marks a right-to-left run."""
    opens_right: bool | None = None
    """For a bracket: whether its ink has the shape of "(" and not of ")". None if that was not measured."""

    @property
    def is_truncated(self) -> bool:
        left, top, right, bottom = self.box
        return not self.is_whole and min(right - left, bottom - top) > 1


def get_corners(box: Box) -> tuple[complex, ...]:
    """The corners of `box`, clockwise from the top left."""
    left, top, right, bottom = box
    return complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)


def unite_boxes(boxes: Iterable[Box | None]) -> Box | None:
    """The bounds of those `boxes` that are not None, or None if all are."""
    present = [box for box in boxes if box]
    if not present:
        return None
    lefts, tops, rights, bottoms = zip(*present, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def project_box(box: Box, direction: complex) -> tuple[float, float]:
    """The interval that `box` covers along the unit vector `direction`."""
    positions = [(corner / direction).real for corner in get_corners(box)]
    return min(positions), max(positions)


def merge_glyphs(glyphs: Sequence[Glyph], text: str) -> Glyph:
    """One cluster with the given `text` that covers `glyphs`, on the baseline of the widest of them."""
    base = max(glyphs, key=lambda glyph: glyph.advance)
    spacing = [glyph for glyph in glyphs if glyph.advance > 0] or [base]
    starts = [((glyph.origin - base.origin) / base.direction).real for glyph in spacing]
    end = max(start + glyph.advance for start, glyph in zip(starts, spacing, strict=True))
    return replace(
        base,
        text=text,
        box=unite_boxes(glyph.box for glyph in glyphs) or base.box,
        origin=base.origin + min(starts) * base.direction,
        advance=end - min(starts),
        ink=unite_boxes(glyph.ink for glyph in glyphs),
        is_unmapped=any(glyph.is_unmapped for glyph in glyphs),
        is_whole=not any(glyph.is_truncated for glyph in glyphs),
    )
