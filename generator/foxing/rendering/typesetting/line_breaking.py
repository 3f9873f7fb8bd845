"""Breaks a paragraph into lines, where Unicode allows it (UAX 14, by ICU) and by hyphenation patterns."""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import regex
from icu4py.breakers import LineBreaker

from foxing.rendering.typesetting.direction import RIGHT_TO_LEFT, resolve_bidi_levels
from foxing.rendering.typesetting.shaping import SPACES, Chunk, FontStack, Word, shape_chunk, split_graphemes

# An unbreakable chunk is split without first being shaped if its length exceeds `_MAX_SHAPED_LENGTH` plus
# `_MAX_CHARACTERS_PER_EM` per em of available width.
_MAX_SHAPED_LENGTH = 200
_MAX_CHARACTERS_PER_EM = 10
_HYPHEN_ZONE = 1.0  # ems; a line that ends within this distance of the margin is not hyphenated
_MAX_CONSECUTIVE_HYPHENS = 3  # consecutive lines
_HYPHENABLE = regex.compile(r"(?<=^\p{P}*)[\p{L}\p{M}]{5,}(?=\p{P}* ?$)")


class Line(NamedTuple):
    words: list[Word]
    advance: float
    """In ems, with spaces of the normal width."""
    space_width: float
    right_to_left: bool
    is_last: bool


def split_at_line_breaks(text: str, language: str = "und") -> list[str]:
    """Split `text` at every line-break opportunity of `language`. Chunks keep their trailing spaces."""
    return list(LineBreaker(text, language.replace("-", "_")))


@cache
def load_hyphenator(language: str) -> Any:
    """Return the Pyphen hyphenator for `language`, or None if it has no patterns. `und` means English."""
    import pyphen

    supported_language = pyphen.language_fallback("en_US" if language in ("und", "en") else language)
    return pyphen.Pyphen(lang=supported_language, left=2, right=3) if supported_language else None


class ParagraphBreaker:
    """Yields a paragraph one line at a time. It is truthy while text remains; `offset` counts consumed characters."""

    def __init__(self, text: str, font_stack: FontStack, hyphenate: bool = False) -> None:
        self._font_stack = font_stack
        self._hyphenate = hyphenate
        self._hyphen_count = 0
        self._levels, base = resolve_bidi_levels(text) if RIGHT_TO_LEFT.search(text) else ((), 0)
        self.right_to_left = bool(base)
        self._pending = split_at_line_breaks(text, font_stack.language)[::-1]
        self.offset = 0

    def __bool__(self) -> bool:
        return bool(self._pending)

    def iterate_lines(self, width: float) -> Iterator[Line]:
        while self:
            yield self.take_line(width)

    def take_line(self, width: float, force: bool = True) -> Line:
        """Consume the text that fits in `width` ems. With `force`, consume at least one character."""
        words = list[Word]()
        used_width = 0.0
        gap = 0.0
        space = self._font_stack.fonts[0].space_width
        hyphen_count = self._hyphen_count
        self._hyphen_count = 0
        while self._pending:
            text = self._pending[-1]
            available_width = width - used_width - gap
            chunk = (
                self._shape_chunk(text)
                if len(text) < _MAX_SHAPED_LENGTH + _MAX_CHARACTERS_PER_EM * available_width
                else None
            )
            if chunk is None or chunk.advance > available_width:
                should_hyphenate = (
                    self._hyphenate and available_width > _HYPHEN_ZONE and hyphen_count < _MAX_CONSECUTIVE_HYPHENS
                )
                chunk = self._hyphenate_chunk(text, available_width) if should_hyphenate and chunk else None
                self._hyphen_count = hyphen_count + 1 if chunk else 0
                if chunk := chunk or (self._force_break(text, available_width) if force and not words else None):
                    words += chunk.words
                    used_width += gap + chunk.advance
                if words or not force:
                    break
                continue
            self._pending.pop()
            self.offset += len(text)
            if chunk.words:
                words += chunk.words
                used_width = used_width + gap + chunk.advance
                gap = space * chunk.words[-1].has_trailing_space
        return Line(words, used_width, space, self.right_to_left, not self)

    def _shape_chunk(self, text: str, hyphen: str = "") -> Chunk:
        levels = self._levels[self.offset : self.offset + len(text)]
        return shape_chunk(text + hyphen, levels + levels[-1:] if hyphen else levels, self._font_stack)

    def _hyphenate_chunk(self, text: str, available_width: float) -> Chunk | None:
        word = _HYPHENABLE.search(text)
        # Patterns are matched in lower case, and some respell the word, which would change the user's text.
        if not word or len(word[0].lower()) != len(word[0]):
            return None
        break_offsets = [
            word.start() + position
            for position in load_hyphenator(self._font_stack.language).positions(word[0])
            if not position.data
        ]
        cluster_ends = set(accumulate(map(len, split_graphemes(text))))
        for end in reversed(break_offsets):
            if end in cluster_ends and (chunk := self._shape_chunk(text[:end], "-")).advance <= available_width:
                self._consume_characters(end)
                return chunk
        return None

    def _force_break(self, text: str, available_width: float) -> Chunk:
        """Consume a prefix of `text`, which is wider than a line: up to a space if possible, else to a cluster."""
        end = 0
        for match in regex.finditer(r"\X", text):
            if end and self._shape_chunk(text[: match.end()]).advance > available_width:
                end = max(text.rfind(space, 0, end) + 1 for space in SPACES) or end
                break
            end = match.end()
        chunk = self._shape_chunk(text[:end])
        self._consume_characters(len(text) - len(text[end:].lstrip(SPACES)))
        return chunk

    def _consume_characters(self, count: int) -> None:
        self.offset += count
        if remainder := self._pending.pop()[count:]:
            self._pending.append(remainder)
