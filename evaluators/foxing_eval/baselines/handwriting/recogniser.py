"""Sophea Prum's recogniser: an SVM on a lattice of graphemes, rescored by letter pairs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from foxing.core import Array
from foxing.pen import Writing
from foxing_eval.baselines.handwriting.characters import CharacterSvm
from foxing_eval.baselines.handwriting.lattice import MAX_GRAPHEMES, Lattice
from foxing_eval.baselines.handwriting.lexicon import Lexicon, align_spelling, score_spellings
from foxing_eval.baselines.handwriting.pairs import PairScorer, SegmentedWord
from foxing_eval.baselines.handwriting.training_data import (
    build_vocabulary,
    synthesize_words,
    to_trajectory,
    to_writings,
)

_REJECT_CLASS = ""  # the class of nodes that are not characters
_MAX_EXAMPLES_PER_LETTER = 400  # SVM training time is quadratic in the number of examples
_RESCORED_COUNT = 15  # hypotheses passed to the pair scorer
_PAIR_WEIGHT = 0.5
_LENGTH_WEIGHT = 0.7  # the fraction of a letter's weight that is proportional to its length
_POINTS_PER_LETTER = 35  # in a typical letter


class WordRecogniser(BaseEstimator):  # type: ignore[misc]
    """Recognises a pen trajectory as a word of a lexicon.

    Args:
        lexicon: The possible words. Default: the training words and 1,000 common words.
        synthetic: The number of synthetic words added to the training data.
        reject: Whether the SVM has a class for non-characters.
        pairs: Whether hypotheses are rescored by adjacent letter pairs.
        seed: The seed for synthetic words and negative examples.
    """

    def __init__(
        self,
        lexicon: Sequence[str] | None = None,
        synthetic: int = 1500,
        reject: bool = True,
        pairs: bool = True,
        seed: int = 0,
    ) -> None:
        self.lexicon = lexicon
        self.synthetic = synthetic
        self.reject = reject
        self.pairs = pairs
        self.seed = seed

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        """Fit to the trajectories `X`. `y` contains texts, or `Spelling`s, which also give each point's letter."""
        real = to_writings(X, y)
        rng = np.random.default_rng(self.seed)
        words = build_vocabulary(self.lexicon, real)
        synthetic = synthesize_words(self.synthetic, words, real, self.seed)
        # An isolated letter has no reference size, so it is learned within the synthetic words, if there are any.
        segmented_words, unmarked = _segment_words(
            [writing for writing in real if len(writing.text) > 1 or not synthetic]
        )
        segmented_words += _segment_words(synthetic)[0]
        if not segmented_words:
            raise ValueError("no training word has per-letter labels; set `synthetic` above 0")
        self._train_svm(segmented_words, rng)
        if aligned_words := [
            aligned_word for text, lattice in unmarked if (aligned_word := self._force_alignment(text, lattice))
        ]:
            self._train_svm(segmented_words := aligned_words + segmented_words, rng)
        self.lexicon_ = Lexicon.from_words(words, self.alphabet_)
        self.check_ = PairScorer(segmented_words, self.alphabet_, rng) if self.pairs else None
        return self

    def predict(self, X: Sequence[Any]) -> list[str]:
        """Return the best word for each trajectory in `X`, or "" if no word fits."""
        return [next(iter(self.readings(trajectory)), "") for trajectory in X]

    def readings(self, trajectory: Any) -> dict[str, float]:
        """Return the most likely words for `trajectory` with their scores, best first."""
        lattice = Lattice.from_trajectory(to_trajectory(trajectory))
        lexicon = self.lexicon_
        scores = self._score_nodes(lattice)
        totals = score_spellings(scores, lexicon.codes, lexicon.prefix_lengths)
        best = [row for row in np.argsort(-totals, kind="stable")[:_RESCORED_COUNT].tolist() if totals[row] > -np.inf]
        if self.pairs and self.check_ and best:
            paths = [(lexicon.codes[row], align_spelling(scores, lexicon.codes[row])) for row in best]
            totals[best] += _PAIR_WEIGHT * self.check_.score_paths(lattice, paths)
        readings: dict[str, float] = {}
        for row in sorted(best, key=lambda row: -totals[row]):
            readings.setdefault(lexicon.words[row], float(totals[row]))
        return readings

    def _train_svm(self, segmented_words: list[SegmentedWord], rng: np.random.Generator) -> None:
        rows = []
        classes = []
        for text, lattice, bounds in segmented_words:
            letters = np.column_stack([bounds[:-1], bounds[1:]])
            others = _sample_non_characters(lattice, letters, rng) if self.reject else letters[:0]
            rows.append(lattice.compute_features(np.concatenate([letters, others])))
            classes += [*text, *[_REJECT_CLASS] * len(others)]
        names = np.array(classes)
        # Real words come first, so the limit drops synthetic examples before them.
        kept = [
            np.flatnonzero(names == name)[: _MAX_EXAMPLES_PER_LETTER * (1 if name else 20)] for name in np.unique(names)
        ]
        self.svm_ = CharacterSvm(np.concatenate(rows)[np.concatenate(kept)], names[np.concatenate(kept)])
        self.alphabet_ = [str(name) for name in self.svm_.classes if name != _REJECT_CLASS]

    def _score_nodes(self, lattice: Lattice) -> Array:
        nodes = lattice.list_nodes()
        log_probabilities = np.log(self.svm_.predict_proba(lattice.compute_features(nodes)))[:, -len(self.alphabet_) :]
        scores = np.full((len(self.alphabet_), len(lattice), MAX_GRAPHEMES), -np.inf)
        # Weighting by length removes the bias towards hypotheses with few letters.
        relative_lengths = np.diff(lattice.cuts[nodes])[:, 0] / _POINTS_PER_LETTER
        scores[:, nodes[:, 0], nodes[:, 1] - nodes[:, 0] - 1] = log_probabilities.T * (
            1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * relative_lengths
        )
        return scores

    def _force_alignment(self, text: str, lattice: Lattice) -> SegmentedWord | None:
        """Segment a word without per-letter labels by forced alignment with the current model."""
        if not set(text) <= set(self.alphabet_) or not len(text) <= len(lattice) <= MAX_GRAPHEMES * len(text):
            return None
        return SegmentedWord(
            text, lattice, align_spelling(self._score_nodes(lattice), np.array([*map(self.alphabet_.index, text)]))
        )


def _segment_words(writings: list[Writing]) -> tuple[list[SegmentedWord], list[tuple[str, Lattice]]]:
    """Split `writings` into those with complete per-letter labels and the rest."""
    marked = []
    unmarked = []
    for writing in writings:
        lattice = Lattice.from_trajectory(writing.trajectory)
        if (bounds := lattice.find_letter_bounds(writing.letters, len(writing.text))) is not None:
            marked.append(SegmentedWord(writing.text, lattice, bounds))
        else:
            unmarked.append((writing.text, lattice))
    return marked, unmarked


def _sample_non_characters(lattice: Lattice, letters: Array, rng: np.random.Generator) -> Array:
    """Sample one negative node per letter. Nodes with an IoU of 0.7 or more with a letter are excluded."""
    nodes = lattice.list_nodes()
    spans = lattice.cuts[nodes][:, None]
    letter_spans = lattice.cuts[letters]
    intersection = np.minimum(spans[..., 1], letter_spans[:, 1]) - np.maximum(spans[..., 0], letter_spans[:, 0])
    union = np.maximum(spans[..., 1], letter_spans[:, 1]) - np.minimum(spans[..., 0], letter_spans[:, 0])
    return rng.permutation(nodes[(intersection / union).max(1) < 0.7])[: len(letters)]
