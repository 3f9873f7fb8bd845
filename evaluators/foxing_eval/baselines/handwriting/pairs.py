"""Rescores hypotheses by logistic regression on each pair of adjacent nodes."""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from foxing.core import Array
from foxing_eval.baselines.handwriting.features import FEATURE_COUNT
from foxing_eval.baselines.handwriting.lattice import Lattice

_NO_PAIR = -1
_NEUTRAL_PROBABILITY = 0.1  # the probability that scores 0, so that short words are not favoured
_RATIO_FLOOR = 0.01


class SegmentedWord(NamedTuple):
    text: str
    lattice: Lattice
    bounds: Array
    """The start grapheme of each letter, followed by the grapheme count."""


class PairScorer:
    """One model predicts the first letter of a pair and another the second, which generalises to unseen pairs."""

    def __init__(self, words: Sequence[SegmentedWord], alphabet: Sequence[str], rng: np.random.Generator) -> None:
        rows = [np.empty((0, 3 * FEATURE_COUNT), np.float32)]
        letters = []
        for text, lattice, bounds in words:
            positives = _build_triples(bounds)
            negatives = rng.integers(len(lattice)) + np.cumsum(rng.integers([0, 1, 1], [1, 6, 6], (2, 3)), axis=1)
            negatives = negatives[
                (negatives[:, 2] <= len(lattice)) & (np.abs(negatives[:, None] - positives).sum(2) > 2).all(1)
            ]
            rows.append(_compute_pair_features(lattice, np.concatenate([positives, negatives])))
            codes = [alphabet.index(letter) for letter in text]
            letters += [*pairwise(codes), *[(_NO_PAIR, _NO_PAIR)] * len(negatives)]
        table = np.concatenate(rows)
        self._letter_count = len(alphabet)
        self._mean = table.sum(0) / max(len(table), 1)
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):  # accuracy plateaus earlier
            self._models = [
                LogisticRegression(C=1, max_iter=40).fit(table - self._mean, side)
                for side in np.transpose(letters)
                if len(set(side)) > 1
            ]

    def score_paths(self, lattice: Lattice, paths: list[tuple[Array, Array]]) -> Array:
        """Return a sum of log probabilities for each of `paths`, given as letter codes and their bounds."""
        triples = [_build_triples(bounds) for _, bounds in paths]
        path_indices = np.repeat(np.arange(len(paths)), [len(path_triples) for path_triples in triples])
        if not len(path_indices) or len(self._models) < 2:
            return np.zeros(len(paths))
        distinct, inverse = np.unique(np.concatenate(triples), axis=0, return_inverse=True)
        rows = _compute_pair_features(lattice, distinct) - self._mean
        total = np.zeros(len(path_indices))
        for side, model in enumerate(self._models):
            probabilities = np.zeros((len(rows), self._letter_count + 1))
            probabilities[:, model.classes_] = model.predict_proba(rows)
            letters = np.concatenate([codes[side : side + len(bounds) - 2] for codes, bounds in paths])
            total += np.log(probabilities[inverse.ravel(), letters] / _NEUTRAL_PROBABILITY + _RATIO_FLOOR)
        return np.bincount(path_indices, total, len(paths))


def _build_triples(bounds: Array) -> Array:
    return np.column_stack([bounds[:-2], bounds[1:-1], bounds[2:]])


def _compute_pair_features(lattice: Lattice, triples: Array) -> Array:
    """Concatenate the features of the merged nodes, the first node and the second node."""
    return np.hstack([lattice.compute_features(triples[:, ends]) for ends in ([0, 2], [0, 1], [1, 2])])
