"""A segmentation-free baseline: one hidden Markov model per allograph, on point features."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans

from foxing.core import Array, compile_kernel, import_extra
from foxing_eval.baselines.handwriting.lexicon import Lexicon
from foxing_eval.baselines.handwriting.normalisation import NormalisedWord, normalise_word
from foxing_eval.baselines.handwriting.training_data import (
    build_vocabulary,
    synthesize_words,
    to_trajectory,
    to_writings,
)

_MAX_ALLOGRAPHS = 4
_MAX_EXAMPLES_PER_LETTER = 400
_FRAMES_PER_STATE = 2.5
_MIN_VARIANCE = 0.02


class HmmRecogniser(BaseEstimator):  # type: ignore[misc]
    """Left-to-right Gaussian HMMs, trained by hmmlearn. The parameters are those of `WordRecogniser`."""

    def __init__(self, lexicon: Sequence[str] | None = None, synthetic: int = 1500, seed: int = 0) -> None:
        self.lexicon = lexicon
        self.synthetic = synthetic
        self.seed = seed

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        real = to_writings(X, y)
        runs = defaultdict[str, list[Array]](list)
        words = build_vocabulary(self.lexicon, real)
        synthetic = synthesize_words(self.synthetic, words, real, self.seed)
        for writing in [candidate for candidate in real if len(candidate.text) > 1 or not synthetic] + synthetic:
            frames, rows = _compute_frames(normalise_word(writing.trajectory))
            for index, letter in enumerate(writing.text):
                if len(run := frames[writing.letters[rows] == index]) > 1:
                    runs[letter].append(run)
        self.lexicon_ = Lexicon.from_words(words, sorted(runs))
        allographs = [
            [_train_hmm(allograph) for allograph in _cluster_allographs(runs[letter][:_MAX_EXAMPLES_PER_LETTER])]
            for letter in sorted(runs)
        ]
        self.means_, self.variances_, self.moves_ = map(np.concatenate, zip(*chain(*allographs), strict=True))
        self.starts_ = np.cumsum([0, *(sum(len(means) for means, *_ in letter) for letter in allographs)])
        return self

    def predict(self, X: Sequence[Any]) -> list[str]:
        return [self._decode_word(_compute_frames(normalise_word(to_trajectory(trajectory)))[0]) for trajectory in X]

    def _decode_word(self, frames: Array) -> str:
        precisions = 1 / self.variances_
        lexicon = self.lexicon_
        constants = (self.means_**2 * precisions + np.log(self.variances_)).sum(1)
        emissions = frames @ (self.means_ * precisions).T - (frames**2 @ precisions.T + constants) / 2
        scores = _run_viterbi(emissions, self.moves_, self.starts_, lexicon.codes, lexicon.prefix_lengths)
        return lexicon.words[scores.argmax()] if np.isfinite(scores.max()) else ""


def _compute_frames(word: NormalisedWord) -> tuple[Array, Array]:
    """Return every second point's height, direction, curvature, pen lifts and marks, and its trajectory index."""
    lifted = np.diff(word.strokes, prepend=-1, append=-1) != 0
    steps = np.diff(word.points, axis=0, prepend=word.points[:1], append=word.points[-1:]) * ~lifted[:, None]
    heading = steps[1:] + steps[:-1]
    heading /= np.hypot(*heading.T).clip(1e-9)[:, None]
    padded = np.pad(heading, ((2, 2), (0, 0)), "edge")
    x, y = word.points.T
    ax, ay = padded[:-4].T
    bx, by = padded[4:].T
    proximity = np.exp(-(((x[:, None] - word.marks[:, 0]) / 0.4) ** 2))
    dots, bars = (np.minimum(proximity @ (sign * word.marks[:, 2]).clip(0), 1) for sign in (-1, 1))
    lifts = np.convolve(lifted[1:] | lifted[:-1], np.ones(3))[1:-1].clip(max=1)
    advance = np.tanh(x - np.convolve(np.pad(x, 10, "edge"), np.ones(21) / 21, "valid"))
    columns = [
        np.arcsinh(y + 0.5),
        *heading.T,
        ax * bx + ay * by,
        ax * by - ay * bx,
        advance,
        lifts / 2,
        dots / 2,
        bars / 2,
    ]
    return np.column_stack(columns)[::2], word.rows[::2]


def _cluster_allographs(runs: list[Array]) -> list[list[Array]]:
    outlines = np.array([run[np.linspace(0, len(run) - 1, 8).astype(int)].ravel() for run in runs])
    count = min(_MAX_ALLOGRAPHS, 1 + len(np.unique(outlines, axis=0)) // 20)
    groups = KMeans(count, n_init=2, random_state=0).fit_predict(outlines)
    return [[runs[index] for index in np.flatnonzero(groups == group)] for group in np.unique(groups)]


def _train_hmm(runs: list[Array]) -> tuple[Array, Array, Array]:
    """Return each state's means, variances and log transitions: enter, stay, advance by 1, advance by 2, exit."""
    lengths = [len(run) for run in runs]
    frames = np.concatenate(runs)
    count = max(2, round(float(np.median(lengths)) / _FRAMES_PER_STATE))
    states = np.concatenate([np.arange(length) * count // length for length in lengths])
    allowed = np.eye(count) + np.eye(count, k=1) + 0.2 * np.eye(count, k=2)
    model = import_extra("hmmlearn.hmm", "hmm").GaussianHMM(
        count, n_iter=4, params="tmc", init_params="", transmat_prior=1 + allowed, means_weight=1e-3, covars_weight=2
    )
    model.startprob_ = np.eye(count)[0]
    model.transmat_ = allowed / allowed.sum(1, keepdims=True)
    model.means_ = np.array([frames[states == state].mean(0) for state in range(count)])
    model.covars_ = np.full(model.means_.shape, 0.1)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns when priors make the likelihood decrease
    model.fit(frames, lengths)
    transitions = np.zeros((count, 5))
    transitions[0, 0] = 1
    transitions[-1, 4] = 0.5
    for skip in range(3):
        transitions[skip:, 1 + skip] = np.diagonal(model.transmat_, skip)
    transitions[-1, 1] = 0.5
    with np.errstate(divide="ignore"):
        return model.means_, np.diagonal(model.covars_, axis1=1, axis2=2) + _MIN_VARIANCE, np.log(transitions)


@compile_kernel
def _run_viterbi(emissions: Array, transitions: Array, starts: Array, codes: Array, prefix_lengths: Array) -> Array:
    """Score each spelling's best path through its concatenated letter models, which hmmlearn cannot concatenate."""
    table = np.full((codes.shape[1], len(emissions) + 1), -np.inf)
    scores = np.empty(len(codes))
    table[0, 0] = 0
    state_scores = np.empty(len(transitions) + 2)
    for row in range(len(codes)):
        position = prefix_lengths[row]
        while codes[row, position] >= 0:
            first = starts[codes[row, position]]
            last = starts[codes[row, position] + 1]
            state_scores[first : last + 2] = -np.inf
            for frame in range(len(emissions)):
                entering = table[position, frame]
                leaving = -np.inf
                for state in range(last - 1, first - 1, -1):
                    best = max(entering + transitions[state, 0], state_scores[state + 2] + transitions[state, 1])
                    best = max(
                        best,
                        state_scores[state + 1] + transitions[state, 2],
                        state_scores[state] + transitions[state, 3],
                    )
                    state_scores[state + 2] = best + emissions[frame, state]
                    leaving = max(leaving, state_scores[state + 2] + transitions[state, 4])
                table[position + 1, frame + 1] = leaving
            position += 1
        scores[row] = table[position, -1]
    return scores
