"""Inverts the Unicode bidirectional algorithm (UAX 9): from a line's visual order to its logical order."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby

import regex

from foxing.formats.pdf.glyphs import UNKNOWN, Glyph

_OPENING = "([{<«‹（［｛"
_CLOSING = ")]}>»›）］｝"
BRACKETS = dict(zip(_OPENING + _CLOSING, _CLOSING + _OPENING, strict=True))
"""The mirror image of each bracket."""

# One letter for each bidirectional class, so that the rules are regular expressions. Neutrals are ".".
_CLASSES = {"L": "L", "R": "R", "AL": "A", "EN": "e", "AN": "a", "ES": "+", "ET": "%", "CS": ",", "S": "|"}
_NUMBER = regex.compile(r"%*e(?:[+,]?e|%)*|a(?:,?a)*")
_ARABIC_NUMBER = regex.compile(r"[ea](?:,?[ea])*")
_LEFT_TO_RIGHT_RUN = regex.compile(r"L(?:[^RAa|]*[Le]%*)?")
_RIGHT_TO_LEFT_RUN = regex.compile(r"[RAa](?:[^L|]*[RAa])?")


def order_logically(glyphs: Sequence[Glyph], is_right_to_left: bool) -> list[int]:
    """The indices of `glyphs`, which run from left to right, in logical order. Brackets get their logical text.

    `is_right_to_left` is the paragraph's direction. A tab separates cells, each of which is ordered on its own.
    """
    classes = "".join(map(_get_class, glyphs))
    shapes = [_get_shape(glyphs, index) for index in range(len(glyphs))]
    levels = [int(is_right_to_left)] * len(glyphs)
    for run in (_LEFT_TO_RIGHT_RUN if is_right_to_left else _RIGHT_TO_LEFT_RUN).finditer(classes):
        start, end = _include_brackets(shapes, run.start(), run.end())
        if (
            not is_right_to_left and glyphs[start].text.isspace()
        ):  # a reversed space: the number before it is in the run
            start = len(regex.sub(r"e[e+,%]*$", "", classes[:start]))
        levels[start:end] = [is_right_to_left + 1] * (end - start)
    for part in regex.finditer(r"[^LRA|]+", classes):
        # Rule W2: digits after an Arabic letter join neither signs nor hyphens.
        following = (index for index in range(part.end(), len(glyphs)) if glyphs[index].text != " ")
        context = next((classes[index] for index in following if classes[index] in "LRA|"), "")
        for number in (_ARABIC_NUMBER if context == "A" else _NUMBER).finditer(classes, part.start(), part.end()):
            for index in range(*number.span()):
                levels[index] += levels[index] % 2
    for glyph, shape, level in zip(glyphs, shapes, levels, strict=True):
        if shape in BRACKETS:
            glyph.text = BRACKETS[shape] if level % 2 else shape
        elif len(glyph.text) == 1 and level % 2 and unicodedata.mirrored(glyph.text) and not glyph.is_logical:
            glyph.text = UNKNOWN
    order = list(range(len(glyphs)))
    for level in (2, 1):  # rule L2, which is its own inverse
        is_raised = [glyph_level >= level for glyph_level in levels]
        runs = [(is_high, list(run)) for is_high, run in groupby(order, is_raised.__getitem__)]
        order = [index for is_high, run in runs for index in (run[::-1] if is_high else run)]
    return order


def _get_class(glyph: Glyph) -> str:
    if glyph.text == " " and glyph.is_reversed:
        return "R"
    classes = [_CLASSES.get(unicodedata.bidirectional(character), ".") for character in glyph.text]
    return next((bidi_class for bidi_class in classes if bidi_class in "LRA"), classes[0])


def _get_shape(glyphs: Sequence[Glyph], index: int) -> str:
    """The glyph's text, or for a bracket the character that it looks like. Unmeasured brackets face their word."""
    glyph = glyphs[index]
    if glyph.text not in BRACKETS:
        return glyph.text
    opens_right = glyph.opens_right
    if opens_right is None:
        left = next(
            (
                neighbour.text
                for neighbour in reversed(glyphs[:index])
                if neighbour.text.isalnum() or neighbour.text.isspace()
            ),
            " ",
        )
        right = next(
            (neighbour.text for neighbour in glyphs[index:] if neighbour.text.isalnum() or neighbour.text.isspace()),
            " ",
        )
        if left.isspace() == right.isspace():
            return (
                UNKNOWN if any(neighbour.is_reversed for neighbour in glyphs) and not glyph.is_logical else glyph.text
            )
        opens_right = left.isspace()
    return glyph.text if (glyph.text in _OPENING) == opens_right else BRACKETS[glyph.text]


def _include_brackets(shapes: Sequence[str], start: int, end: int) -> tuple[int, int]:
    """Rule N0: the run from `start` to `end` grows to include the partner of a bracket that is inside it."""
    for opening, closing in ("()", "[]", "{}"):
        surplus = shapes[start:end].count(opening) - shapes[start:end].count(closing)
        if surplus > 0:
            index = end
            while index < len(shapes) and shapes[index] != closing and not shapes[index].isalnum():
                index += 1
            end = index + 1 if closing in shapes[index : index + 1] else end
        elif surplus < 0:
            index = start - 1
            while index >= 0 and shapes[index] != opening and not shapes[index].isalpha():
                index -= 1
            start = index if index >= 0 and shapes[index] == opening else start
    return start, end
