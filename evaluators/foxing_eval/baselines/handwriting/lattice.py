"""Segments a word into graphemes, and lists every run of graphemes that could be a letter."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from foxing.core import Array
from foxing.pen import Trajectory
from foxing_eval.baselines.handwriting.features import compute_span_features
from foxing_eval.baselines.handwriting.normalisation import NormalisedWord, find_extrema, normalise_word

MAX_GRAPHEMES = 8
"""The maximum number of graphemes in a letter."""

_MIN_REVERSAL = 0.12  # x-heights of vertical reversal that define an extremum
_SPLIT_RISE = 1.4  # x-heights of rise above which a grapheme is split, since it may span two letters
_SPLIT_WIDTH = 0.7


@dataclass(frozen=True, eq=False)
class Lattice:
    word: NormalisedWord
    cuts: Array
    """Grapheme `i` is the points from `cuts[i]` up to `cuts[i + 1]`."""

    @classmethod
    def from_trajectory(cls, trajectory: Trajectory) -> "Lattice":
        word = normalise_word(trajectory)
        cuts = []
        edges = [0, *np.flatnonzero(np.diff(word.strokes)) + 1, len(word.points)]
        for first, last in pairwise(edges):
            for start, end in pairwise(first + find_extrema(word.points[first:last, 1].copy(), _MIN_REVERSAL)):
                dx, dy = word.points[end] - word.points[start]
                cuts += (
                    [start, (start + end) // 2] if -dy > _SPLIT_RISE or (dy < 0.3 and dx > _SPLIT_WIDTH) else [start]
                )
        return cls(word, np.unique([*cuts, len(word.points)]))

    def __len__(self) -> int:
        return len(self.cuts) - 1

    def list_nodes(self) -> Array:
        """Return an N×2 array with the start and exclusive end grapheme of each run."""
        count = len(self)
        return np.array(
            [(start, end) for start in range(count) for end in range(start + 1, min(start + MAX_GRAPHEMES, count) + 1)]
        )

    def compute_features(self, nodes: Array) -> Array:
        return compute_span_features(self.word.points, self.word.strokes, self.word.marks, self.cuts[nodes])

    def find_letter_bounds(self, letters: Array, count: int) -> Array | None:
        """Return the cuts nearest to the boundaries of `count` letters, or None if they cannot be determined.

        `letters` gives the letter index of each trajectory point, or -1.
        """
        letter_indices = letters[self.word.rows]
        letter_indices = letter_indices[
            np.maximum.accumulate(np.where(letter_indices >= 0, np.arange(len(letter_indices)), 0))
        ]
        if (np.diff(letter_indices) < 0).any() or not np.array_equal(np.unique(letter_indices), np.arange(count)):
            return None
        bounds: Array = np.abs(self.cuts - np.searchsorted(letter_indices, np.arange(count + 1))[:, None]).argmin(1)
        return bounds if ((np.diff(bounds) > 0) & (np.diff(bounds) <= MAX_GRAPHEMES)).all() else None
