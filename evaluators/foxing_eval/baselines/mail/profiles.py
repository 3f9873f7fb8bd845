"""A linear profile for each class: one weight for each feature."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from foxing.core import Array
from foxing_eval.baselines.mail.network import find_nearest_terms

_MIN_PROFILE_FREQUENCY = 4  # messages that must contain a word for it to enter the profiles
_MIN_LINK_FREQUENCY = 2  # the same for other features, and for a word to be linked
_COST = 3.0


class Profiles:
    """Fitted to sparse `counts` of messages by features. `criterion_indexes` maps features to `weights`."""

    def __init__(
        self,
        counts: Any,
        classes: Array,
        criterion_indexes: Array,
        weights: Array,
        is_word: Array,
        network: bool,
        margin: bool,
    ) -> None:
        self._criterion_indexes = criterion_indexes
        self._weights = weights
        present = (counts > 0).astype(np.float32)
        members = [classes == index for index in range(classes.max() + 1)]
        by_class = np.vstack([np.asarray(present[rows].sum(0)) for rows in members])
        frequencies = by_class.sum(0)
        rates = np.log((by_class + 1) / (by_class + 1).sum(1, keepdims=True))
        is_kept = frequencies >= np.minimum(
            np.where(is_word, _MIN_PROFILE_FREQUENCY, _MIN_LINK_FREQUENCY), 1 + len(classes) // 100
        )  # a small training set keeps every feature
        unknown = np.flatnonzero(is_word & ~is_kept & (frequencies >= _MIN_LINK_FREQUENCY) & network)
        kept_columns = np.flatnonzero(is_kept)
        links = find_nearest_terms(present, unknown, np.flatnonzero(is_word & is_kept))
        starts, ends, strengths = map(
            np.concatenate, zip((kept_columns, kept_columns, np.ones(len(kept_columns))), links, strict=True)
        )
        # a feature's weight grows with the spread of its class rates
        discrimination = np.sqrt(np.ptp(rates, axis=0) + 0.1)
        self._network = sparse.csr_matrix(
            (strengths * discrimination[ends], (starts, ends)), (len(criterion_indexes), len(criterion_indexes))
        )
        vectors = self._compute_vectors(counts)
        if margin:
            svm = LinearSVC(C=_COST, class_weight="balanced", max_iter=10_000, random_state=0).fit(vectors, classes)
            signs = np.array([[-1], [1]]) if len(members) == 2 else np.ones((1, 1))
            self._profiles = signs * svm.coef_
            self._offsets = signs[:, 0] * svm.intercept_
        else:
            self._profiles = normalize(np.vstack([np.asarray(vectors[rows].mean(0)) for rows in members]))
            self._offsets = np.zeros(len(members))

    def compute_scores(self, counts: Any) -> Array:
        """Return the score of each row of `counts` for each class."""
        scores: Array = self._compute_vectors(counts) @ self._profiles.T + self._offsets
        return scores

    def explain_margin(
        self, counts: Any, first: int, second: int, max_count: int
    ) -> list[tuple[int, float, list[int]]]:
        """Return the features of one message that best separate the classes `first` and `second`.

        Each comes with its contribution, and with the rare features that the network mapped to it.
        """
        row = self._compute_vectors(counts)
        links = self._network[counts.indices].tocsc()
        contributions = row.data * (self._profiles[first] - self._profiles[second])[row.indices]
        reasons = []
        for index in np.argsort(-np.abs(contributions), kind="stable")[:max_count]:
            sources = counts.indices[links[:, row.indices[index]].indices]
            reasons.append(
                (int(row.indices[index]), float(contributions[index]), sources[sources != row.indices[index]].tolist())
            )
        return reasons

    def _compute_vectors(self, counts: Any) -> Any:
        """Normalise each criterion's features to the length of its weight, so that no criterion dominates."""
        vectors = counts @ self._network
        criterion_indexes = self._criterion_indexes[vectors.indices]
        parts = np.repeat(np.arange(vectors.shape[0]), np.diff(vectors.indptr)) * len(self._weights) + criterion_indexes
        vectors.data *= self._weights[criterion_indexes] / np.sqrt(np.bincount(parts, vectors.data**2))[parts]
        return vectors
