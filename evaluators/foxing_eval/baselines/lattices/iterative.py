"""A cascade of Navigala classifiers, each used only where the previous one is ambiguous."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from foxing.core import Array, InputError
from foxing_eval.baselines.lattices.lattice import to_indices
from foxing_eval.baselines.lattices.navigala import Navigala


class IterativeNavigala(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Applies Navigala to several concatenated descriptors in turn.

    A sample is ambiguous if its path enters a concept with an interval in which it has zero membership. A new
    lattice is then fitted on the next descriptor, for the classes of the two best successors.

    Args:
        signatures: The lengths of the descriptors in each row, in order of use.
        estimator: The `Navigala` to clone for each stage.
    """

    def __init__(self, signatures: Sequence[int] | None = None, estimator: Navigala | None = None) -> None:
        self.signatures = signatures
        self.estimator = estimator

    def fit(self, X: Any, y: Any) -> Self:
        self.table_, self.labels_ = validate_data(self, X, y, dtype=np.float64, copy=True)
        self.lengths_ = [self.n_features_in_] if self.signatures is None else list(self.signatures)
        if sum(self.lengths_) != self.n_features_in_ or min(self.lengths_) < 1:
            raise InputError(f"signatures: {self.lengths_} should be lengths that add up to {self.n_features_in_}")
        self.first_ = clone(self.estimator or Navigala()).fit(self.table_[:, : self.lengths_[0]], self.labels_)
        self.classes_ = self.first_.classes_
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        length = self.lengths_[0]
        predictions: Array = self.first_.predict(X[:, :length])
        for classes, rows in self._find_ambiguous_samples(X[:, :length]).items() if self.lengths_[1:] else ():
            is_candidate = np.isin(self.labels_, self.classes_[list(classes)])
            next_stage = IterativeNavigala(self.lengths_[1:], self.estimator)
            predictions[rows] = next_stage.fit(self.table_[is_candidate, length:], self.labels_[is_candidate]).predict(
                X[rows, length:]
            )
        return predictions

    def _find_ambiguous_samples(self, X: Array) -> dict[tuple[int, ...], list[int]]:
        """Return the row indices of ambiguous samples, grouped by their remaining classes."""
        table = self.first_.standardise_features(X)
        ambiguous = defaultdict(list)
        outside = self.first_.intervals_.compute_membership(table) == 0
        is_unambiguous = np.ones(len(X), bool)
        for step in self.first_.iter_steps(table):
            for row, ranked in zip(step.rows, step.ranked, strict=True) if step.successors else ():
                best = [step.successors[number] for number in ranked[:2]]
                if is_unambiguous[row] and outside[row, to_indices(best[0].attributes)].any():
                    is_unambiguous[row] = False
                    ambiguous[tuple(np.flatnonzero(sum(map(self.first_.count_classes, best))).tolist())].append(row)
        return ambiguous
