"""The base class of lattice classifiers, which move a sample between concepts until one class remains."""

import heapq
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from foxing.core import Array, InputError
from foxing_eval.baselines.lattices.diagram import render_diagram
from foxing_eval.baselines.lattices.intervals import Intervals
from foxing_eval.baselines.lattices.lattice import Concept, Lattice, to_flags, to_indices

_BATCH_SIZE = 4096  # samples navigated together


class Step(NamedTuple):
    """The decisions of a batch of samples at one concept."""

    concept: Concept
    rows: Array
    successors: list[Concept]
    """Empty at the end of a path."""
    ranked: Array
    """For each sample, the successor indices in order of preference."""


class LatticeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    max_concepts: int

    @abstractmethod
    def _fit_intervals(self, table: Array, classes: Array) -> Intervals: ...

    @abstractmethod
    def _compute_costs(self, table: Array) -> Array:
        """Return criteria × samples × intervals. Successors are ranked by the criteria in order."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # one sample per class is common
            check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        self.centre_ = X.mean(axis=0)
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        table = (X - self.centre_) / self.scale_
        self.intervals_ = self._fit_intervals(table, classes)
        context = self.intervals_.compute_containment(table)
        _, first_indices, self.objects_ = np.unique(
            np.c_[np.packbits(context, axis=1), np.zeros(len(X), np.uint8)], True, True, axis=0
        )  # samples with equal intervals form one object; the zero column handles having no intervals
        self.counts_ = np.zeros((len(first_indices), len(self.classes_)), np.float32)
        np.add.at(self.counts_, (self.objects_, classes), 1)
        self.lattice_ = Lattice(context[first_indices], self.max_concepts)
        self._finalise_fit(table, classes)
        return self

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        predictions: Array = self.classes_[best]
        return predictions

    def predict_proba(self, X: Any) -> Array:
        """Return the class fractions of the concept where each sample of `X` ends."""
        return self._compute_probabilities(self.standardise_features(X))

    def trace_path(self, sample: Any) -> list[Concept]:
        """Return the concepts that `sample` passes through."""
        return [
            step.concept
            for step in self.iter_steps(self.standardise_features(sample if np.ndim(sample) == 2 else [sample])[:1])
        ]

    def draw(self, sample: Any = None, feature_names: Sequence[str] | None = None) -> str:
        """Return the lattice as SVG. A large lattice is reduced to the concepts along the path.

        Args:
            sample: The sample whose path is highlighted.
            feature_names: Default: the names seen by `fit`, or x0, x1 and so on.
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        names = [f"x{index}" for index in range(self.n_features_in_)] if names is None else list(map(str, names))
        if len(names) != self.n_features_in_:
            raise InputError(f"feature_names: there are {len(names)} names for {self.n_features_in_} features")
        return render_diagram(self, [] if sample is None else self.trace_path(sample), names)

    def list_concepts(self, limit: int | None = None) -> list[Concept]:
        """Return every reachable concept. Raises `InputError` above `limit`, which defaults to `max_concepts`."""
        return self.lattice_.enumerate_concepts(limit, self.find_next_concepts)

    def find_next_concepts(self, concept: Concept) -> list[Concept]:
        """Return the non-empty successors of `concept`, or [] if it is pure."""
        if self._is_pure(self.count_classes(concept)):
            return []
        return [successor for successor in self.lattice_.get_successors(concept) if successor.objects]

    def count_classes(self, concept: Concept) -> Array:
        """Return the number of training samples of each class in `concept`."""
        counts: Array = self.counts_[to_indices(concept.objects)].sum(axis=0, dtype=float)
        return counts

    def standardise_features(self, X: Any) -> Array:
        """Convert `X` to the units of `intervals_`: standard deviations from the training mean."""
        check_is_fitted(self)
        table: Array = (validate_data(self, X, dtype=np.float64, reset=False) - self.centre_) / self.scale_
        return table

    def iter_steps(self, table: Array) -> Iterator[Step]:
        """Navigate the standardised `table`, largest concepts first, so that each is visited once per batch."""
        for start in range(0, len(table), _BATCH_SIZE):
            costs = self._compute_costs(table[start : start + _BATCH_SIZE])
            bottom = self.lattice_.bottom
            arrivals = {bottom: [np.arange(costs.shape[1])]}
            queue = [(0, bottom)]
            while queue:
                concept = heapq.heappop(queue)[1]
                rows = np.concatenate(arrivals.pop(concept))
                successors = self.find_next_concepts(concept)
                ranked = (
                    self._rank_successors(concept, successors, costs[:, rows]) if successors else rows[:, None][:, :0]
                )
                yield Step(concept, start + rows, successors, ranked)
                for number in set(ranked[:, :1].ravel().tolist()):
                    if (successor := successors[number]) not in arrivals:
                        heapq.heappush(queue, (-successor.objects.bit_count(), successor))
                    arrivals.setdefault(successor, []).append(rows[ranked[:, 0] == number])

    def _rank_successors(self, concept: Concept, successors: list[Concept], costs: Array) -> Array:
        new_attributes = to_flags(
            [successor.attributes ^ concept.attributes for successor in successors], costs.shape[2]
        )
        successor_indices, intervals = new_attributes.nonzero()
        starts = np.searchsorted(successor_indices, np.arange(len(successors)))
        objects = to_indices(concept.objects)
        sums = np.add.reduceat(costs[..., intervals], starts, axis=2)
        counts = np.logical_and.reduceat(self.lattice_.context[objects].T[intervals], starts) @ self.counts_[objects]
        # Laplace's estimate of the majority-class fraction, which favours the larger of two pure concepts.
        confidence = (counts.max(axis=1) + 1) / (counts.sum(axis=1) + len(self.classes_))
        return np.lexsort((np.broadcast_to(-confidence, sums.shape[1:]), *sums[::-1]))

    def _compute_probabilities(self, table: Array) -> Array:
        probabilities = np.empty((len(table), len(self.classes_)))
        for step in self.iter_steps(table):
            if not step.successors:
                probabilities[step.rows] = (counts := self.count_classes(step.concept)) / counts.sum()
        return probabilities

    def _is_pure(self, counts: Array) -> bool:
        return bool(counts.max() == counts.sum())

    def _finalise_fit(self, table: Array, classes: Array) -> None:
        """Hook that runs at the end of `fit`, after `lattice_` is set."""
