"""The lexicon, and dynamic programming that scores each of its words against a lattice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from rapidfuzz.distance import Prefix

from foxing.core import Array, compile_kernel


@dataclass(frozen=True, eq=False)
class Lexicon:
    """The sorted spellings of each word: as listed, lower case, capitalised and upper case."""

    words: list[str]
    """The lexicon entry of each spelling."""
    codes: Array
    """One row per spelling: its letter indices, padded with -1."""
    prefix_lengths: Array
    """The length of each spelling's common prefix with the previous one, whose table rows it reuses."""

    @classmethod
    def from_words(cls, words: Sequence[str], alphabet: Sequence[str]) -> "Lexicon":
        """Build a lexicon of `words`, omitting spellings with a letter that is not in `alphabet`."""
        numbers = {letter: number for number, letter in enumerate(alphabet)}
        entries = {case(word): word for case in (str.upper, str.capitalize, str.lower, str) for word in words}
        spellings = sorted(spelling for spelling in entries if spelling and numbers.keys() >= set(spelling))
        if not spellings:
            raise ValueError("lexicon: no word consists only of letters in the training data")
        codes = np.full((len(spellings), max(map(len, spellings)) + 1), -1, np.int32)
        for row, spelling in zip(codes, spellings, strict=True):
            row[: len(spelling)] = [numbers[letter] for letter in spelling]
        prefix_lengths = [Prefix.similarity(*pair) for pair in pairwise(["", *spellings])]
        return cls([entries[spelling] for spelling in spellings], codes, np.array(prefix_lengths))


@compile_kernel
def score_spellings(scores: Array, codes: Array, prefix_lengths: Array) -> Array:
    """Return each spelling's best total. `scores[letter, start, n]` scores the n + 1 graphemes from `start`."""
    table = _create_table(scores, codes.shape[1])
    totals = np.empty(len(codes))
    for row in range(len(codes)):
        position = prefix_lengths[row]
        while codes[row, position] >= 0:
            _advance_letter(table[position], scores[codes[row, position]], table[position + 1])
            position += 1
        totals[row] = table[position, -1]
    return totals


@compile_kernel
def align_spelling(scores: Array, codes: Array) -> Array:
    """Return the start grapheme of each letter on the best path of `codes`, followed by the grapheme count."""
    table = _create_table(scores, len(codes) + 1)
    count = int((codes >= 0).sum())
    for position in range(count):
        _advance_letter(table[position], scores[codes[position]], table[position + 1])
    bounds = np.zeros(count + 1, np.int64)
    bounds[count] = scores.shape[1]
    for position in range(count - 1, 0, -1):
        end = bounds[position + 1]
        best = -np.inf
        for start in range(max(end - scores.shape[2], 0), end):
            total = table[position, start] + scores[codes[position], start, end - start - 1]
            if total > best:
                best = total
                bounds[position] = start
    return bounds


@compile_kernel
def _create_table(scores: Array, rows: int) -> Array:
    table = np.full((rows, scores.shape[1] + 1), -np.inf)
    table[0, 0] = 0
    return table


@compile_kernel
def _advance_letter(previous_row: Array, scores: Array, next_row: Array) -> None:
    next_row[:] = -np.inf
    for start in range(len(scores)):
        if previous_row[start] > -np.inf:
            for extra in range(min(scores.shape[1], len(scores) - start)):
                next_row[start + extra + 1] = max(
                    next_row[start + extra + 1], previous_row[start] + scores[start, extra]
                )
