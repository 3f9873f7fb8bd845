"""Shapes an unbreakable chunk of text into words, each a list of glyph runs of one font, script and direction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, cast

import regex
import uharfbuzz as hb

from foxing.core import InputError
from foxing.ground_truth import UNSPACED_CHARACTER
from foxing.rendering.typesetting.fonts import GlyphRun, Typeface

SPACES = " \xa0\u2007\u202f"
"""The plain space and the no-break spaces. All are rendered and transcribed as a plain space."""
UNPRINTED = "\u200b\u2060\u200e\u200f\u061c"
"""Control characters for line breaking and direction, which are neither rendered nor transcribed."""

WIDE = regex.compile(r"[\p{ea=W}\p{ea=F}]")
_WORD = regex.compile(f"[^{SPACES}]+")
_VISIBLE = regex.compile(r"\P{Default_Ignorable_Code_Point}")


class FontStack(NamedTuple):
    """The fonts and the language with which text is shaped."""

    fonts: tuple[Typeface, ...]
    """In fallback order: the first font that covers a character renders it."""
    language: str = "und"
    is_cacheable: bool = True
    """Whether a word always has the same glyphs, so that its shaping can be cached."""


@dataclass(frozen=True, eq=False)
class Word:
    text: str
    runs: tuple[tuple[GlyphRun, int], ...]
    """In logical order, each with its bidi level."""
    advance: float
    has_trailing_space: bool

    space_level: int
    is_unspaced_script: bool
    """Whether its script has no spaces, so that it is a separate word even where it touches the next."""
    is_wide: bool
    """Whether it is Chinese or Japanese, where justification adds space between characters."""


class Chunk(NamedTuple):
    """The words between two line-break opportunities."""

    words: tuple[Word, ...]
    advance: float
    """In ems, without the space that follows."""


def split_graphemes(text: str) -> list[str]:
    return regex.findall(r"\X", text)


def shape_chunk(text: str, levels: tuple[int, ...], font_stack: FontStack) -> Chunk:
    """Shape `text` with `font_stack`. `levels` has each character's bidi level, or is empty for left to right."""
    return (_shape_chunk_cached if font_stack.is_cacheable else _shape_chunk)(text, levels, font_stack)


def _shape_chunk(text: str, levels: tuple[int, ...], font_stack: FontStack) -> Chunk:
    printed_indices = [index for index, character in enumerate(text) if character not in UNPRINTED]
    text = "".join(text[index] for index in printed_indices)
    levels = tuple(levels[index] if levels else 0 for index in printed_indices)
    words = []
    for match in _WORD.finditer(text):
        if _VISIBLE.search(match[0]):
            runs = _shape_runs(match[0], levels[match.start() : match.end()], font_stack)
            has_trailing_space = match.end() < len(text)
            advance = sum(run.advance for run, _ in runs)
            space_level = levels[match.end()] if has_trailing_space else 0
            is_unspaced = bool(UNSPACED_CHARACTER.search(match[0]))
            words.append(
                Word(
                    match[0],
                    runs,
                    advance,
                    has_trailing_space,
                    space_level,
                    is_unspaced,
                    is_unspaced and bool(WIDE.search(match[0])),
                )
            )
    return Chunk(tuple(words), sum(word.advance for word in words) + font_stack.fonts[0].space_width * len(words[1:]))


_shape_chunk_cached = cast(Callable[[str, tuple[int, ...], FontStack], Chunk], lru_cache(40_000)(_shape_chunk))


def _shape_runs(text: str, levels: tuple[int, ...], font_stack: FontStack) -> tuple[tuple[GlyphRun, int], ...]:
    covering_font = next((font for font in font_stack.fonts if font.covers_text(text)), None)
    if covering_font and text.isascii() and not any(levels):
        return ((covering_font.shape_text(text, False, font_stack.language), 0),)
    clusters = []
    script = next(filter(None, map(_detect_script, text)), None)
    for match in regex.finditer(r"\X", text):
        script = _detect_script(match[0][0]) or script
        clusters.append((covering_font or _select_font(match[0], font_stack), levels[match.start()], script, match[0]))
    return tuple(
        (font.shape_text("".join(cluster[3] for cluster in run), level % 2 == 1, font_stack.language), level)
        for (font, level, _), run in groupby(clusters, key=lambda cluster: cluster[:3])
    )


@lru_cache(20_000)
def _detect_script(character: str) -> str | None:
    """Return None for characters common to all scripts, such as digits and punctuation."""
    buffer = hb.Buffer()
    buffer.add_codepoints([ord(character)])
    buffer.guess_segment_properties()
    script: str | None = buffer.script
    return script


def _select_font(cluster: str, font_stack: FontStack) -> Typeface:
    for font in font_stack.fonts:
        if font.covers_text(cluster):
            return font
    raise InputError(f"no font has {cluster!r}; add one that does under `fonts`")
