"""The Unicode bidirectional algorithm (UAX 9): embedding levels and visual order."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import regex

RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")

_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "（": "）"}
_MAX_BRACKET_DEPTH = 63  # open brackets, by rule BD16
_STRONG_TYPES = {"L": "L", "R": "R", "EN": "R", "AN": "R"}


@lru_cache(256)
def resolve_bidi_levels(text: str) -> tuple[tuple[int, ...], int]:
    """Return the level of each character of `text`, and the paragraph level. Odd levels are right to left."""
    from bidi import algorithm

    # python-bidi drops joiners. A combining mark inherits the preceding level, as they should, and keeps the indices
    # aligned.
    text = regex.sub(r"\p{Bidi_Class=BN}", "\u0301", text)
    state = algorithm.get_empty_storage()
    base = state["base_level"] = algorithm.get_base_level(text)
    state["base_dir"] = "LR"[base]
    algorithm.get_embedding_levels(text, state)
    algorithm.explicit_embed_and_overrides(state)
    algorithm.resolve_weak_types(state, False)
    _resolve_brackets(state["chars"], "LR"[base])
    algorithm.resolve_neutral_types(state, False)
    algorithm.resolve_implicit_levels(state, False)
    return tuple(character["level"] for character in state["chars"]), base


def compute_visual_order(levels: Sequence[int]) -> list[int]:
    """Return the indices of `levels` in visual order (rule L2): reverse each run, from the highest level down."""
    order = list(range(len(levels)))
    for level in range(max(levels, default=0), 0, -1):
        runs = [
            (is_reversed, list(group))
            for is_reversed, group in groupby(order, key=lambda index: levels[index] >= level)
        ]
        order = [index for is_reversed, run in runs for index in (run[::-1] if is_reversed else run)]
    return order


def _resolve_brackets(characters: list[dict[str, Any]], base: str) -> None:
    """Apply rule N0, which python-bidi's level resolution lacks: paired brackets get the same direction."""
    stack = list[tuple[str, int]]()
    pairs = list[tuple[int, int]]()
    for index, character in enumerate(characters):
        if character["ch"] in _CLOSING_BRACKETS and len(stack) < _MAX_BRACKET_DEPTH:
            stack.append((_CLOSING_BRACKETS[character["ch"]], index))
        elif matching_depths := [depth for depth, (closing, _) in enumerate(stack) if closing == character["ch"]]:
            pairs.append((stack[matching_depths[-1]][1], index))
            del stack[matching_depths[-1] :]
    for start, end in sorted(pairs):
        if enclosed_types := {_STRONG_TYPES.get(character["type"]) for character in characters[start:end]} - {None}:
            preceding_type = next(
                filter(None, (_STRONG_TYPES.get(characters[index]["type"]) for index in reversed(range(start)))), base
            )
            characters[start]["type"] = characters[end]["type"] = base if base in enclosed_types else preceding_type
