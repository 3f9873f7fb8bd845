"""Omar Nouali's filter: criteria extract features, and a message gets the class of the best-scoring profile."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from foxing.core import Array, InputError, suggest_name
from foxing.runtime import open_process_pool, resolve_worker_count
from foxing_eval.baselines.mail.criteria import CRITERIA, Criterion, TokenizedMessage
from foxing_eval.baselines.mail.profiles import Profiles

WEIGHTS = {
    "words": 1.0,
    "compounds": 0.5,
    "headers": 0.5,
    "layout": 0.4,
    "discourse": 0.25,
    "syntax": 0.25,
    "enunciation": 0.25,
}
"""The weight of each criterion. A user-defined criterion gets the weight of `headers`."""

_BATCH_SIZE = 200  # messages sent to a worker at a time
_SHARPNESS = 1.5  # turns margins into rough probabilities

MessageFeatures = list[Mapping[str, float]]
"""A message's feature counts, one mapping for each criterion."""


@dataclass(frozen=True)
class Explanation:
    label: Any
    probability: float
    reasons: list[tuple[str, float]]
    """The most influential features, each with its contribution to the margin over the second class."""


class MailFilter(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies messages, each given as raw bytes.

    Args:
        criteria: Names of built-in criteria, or functions. Default: all the built-in ones.
        weights: The weight of each criterion, by name.
        rules: Maps a feature, such as `headers: language fr`, to the class of every message that has it.
        network: Whether a rare word is replaced by the profile word with which it co-occurs.
        profiles: `margin` for a linear SVM, or `centroid` as in the paper.
        n_jobs: The number of processes that parse messages; -1 is one for each core.
    """

    def __init__(
        self,
        criteria: Sequence[str | Criterion] | None = None,
        weights: Mapping[str, float] | None = None,
        rules: Mapping[str, Any] | None = None,
        network: bool = True,
        profiles: str = "margin",
        n_jobs: int = 1,
    ) -> None:
        self.criteria = criteria
        self.weights = weights
        self.rules = rules
        self.network = network
        self.profiles = profiles
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[bytes], y: Sequence[Any]) -> Self:
        self.criteria_ = self._resolve_criteria()
        self.columns_: list[dict[str, int]] = [{} for _ in self.criteria_]
        self.features_: list[tuple[int, str]] = []
        self._counts = sparse.csr_matrix((0, 0), dtype=np.float32)
        self._labels = list[Any]()
        return self.partial_fit(X, y)

    def partial_fit(self, X: Iterable[bytes], y: Sequence[Any], classes: Any = None) -> Self:
        """Add the messages `X` with the classes `y`, and refit the profiles and the network on all messages so far."""
        if not hasattr(self, "criteria_"):
            return self.fit(X, y)
        messages = list(X)
        labels = [*self._labels, *y]
        if len(messages) != len(y) or len(set(labels)) < 2:
            raise InputError("expected a class for each message, and messages of two classes or more")
        if unknown_labels := [label for label in (self.rules or {}).values() if label not in labels]:
            raise InputError(f"rules: no training message has the class {unknown_labels[0]!r}")
        new_counts = self._vectorize_features(self._extract_features(messages), extend_vocabulary=True)[0]
        self._counts.resize(self._counts.shape[0], new_counts.shape[1])
        self._counts = sparse.vstack([self._counts, new_counts], "csr")
        self._labels = labels
        self._fit_profiles()
        return self

    def predict(self, X: Iterable[bytes]) -> Array:
        best = self.predict_proba(X).argmax(1)
        labels: Array = self.classes_[best]
        return labels

    def predict_proba(self, X: Iterable[bytes]) -> Array:
        """Return class probabilities for the messages `X`. They rank well, but are not calibrated."""
        check_is_fitted(self)
        return self._compute_probabilities(*self._vectorize_features(self._extract_features(list(X))))

    def explain(self, message: bytes, most: int = 10) -> Explanation:
        """Return the class of `message`, with up to `most` features that decided it."""
        check_is_fitted(self)
        counts, [rule] = self._vectorize_features(self._extract_features([message]))
        probabilities = self._compute_probabilities(counts, [rule])[0]
        first, second = np.argsort(-probabilities, kind="stable")[:2]
        contributions = self.profiles_.explain_margin(counts, first, second, most)
        reasons = (
            [(f"rule: {rule}", np.inf)]
            if rule
            else [
                (self._format_feature_name(index, substituted_columns), contribution)
                for index, contribution, substituted_columns in contributions
            ]
        )
        return Explanation(self.classes_.tolist()[first], float(probabilities[first]), reasons)

    def _resolve_criteria(self) -> dict[str, Criterion]:
        criteria = {}
        for entry in CRITERIA if self.criteria is None else self.criteria:
            if isinstance(entry, str) and entry not in CRITERIA:
                raise InputError(f"criteria: {entry!r} is unknown; {suggest_name(entry, CRITERIA)}")
            name = entry if isinstance(entry, str) else getattr(entry, "__name__", type(entry).__name__)
            if name in criteria:
                raise InputError(f"criteria: two are named {name!r}")
            criteria[name] = CRITERIA[entry] if isinstance(entry, str) else entry
        for key, names in (("weights", self.weights), ("rules", self.rules)):
            for name in (entry.partition(": ")[0] for entry in names or ()):
                if name not in criteria:
                    raise InputError(f"{key}: {name!r} is not one of the criteria; {suggest_name(name, criteria)}")
        if not criteria or self.profiles not in ("margin", "centroid"):
            raise InputError("give one or more `criteria`, and `margin` or `centroid` for `profiles`")
        return criteria

    def _extract_features(self, messages: list[bytes]) -> Iterator[MessageFeatures]:
        if not all(isinstance(message, bytes) for message in messages):
            raise InputError("expected a list of messages, each as its raw bytes, as from Path.read_bytes()")
        batches = [messages[index : index + _BATCH_SIZE] for index in range(0, len(messages), _BATCH_SIZE)]
        with open_process_pool(
            min(len(batches), resolve_worker_count(None if self.n_jobs == -1 else self.n_jobs))
        ) as pool:
            for batch in (pool.map if pool else map)(
                partial(_extract_batch_features, list(self.criteria_.values())), batches
            ):
                yield from batch

    def _vectorize_features(
        self, feature_lists: Iterable[MessageFeatures], extend_vocabulary: bool = False
    ) -> tuple[Any, list[str | None]]:
        """Return a sparse row for each message, and the first rule that it matches."""
        columns = list[int]()
        values = list[float]()
        ends = [0]
        matched_rules = []
        rules = [(rule, list(self.criteria_).index(rule.partition(": ")[0])) for rule in self.rules or ()]
        for message_features in feature_lists:
            for criterion_index, (counts_by_feature, vocabulary) in enumerate(
                zip(message_features, self.columns_, strict=True)
            ):
                for feature in counts_by_feature if extend_vocabulary else ():
                    if feature not in vocabulary:
                        vocabulary[feature] = len(self.features_)
                        self.features_.append((criterion_index, feature))
                columns += map(vocabulary.get, counts_by_feature, repeat(-1))
                values += counts_by_feature.values()
            ends.append(len(columns))
            matched_rules.append(
                next((rule for rule, index in rules if message_features[index].get(rule.partition(": ")[2])), None)
            )
        column_indexes = np.array(columns, int)
        shape = (len(matched_rules), max(len(self.features_), 1))
        counts = sparse.csr_matrix(
            (np.log1p(np.abs(values), dtype=np.float32) * (column_indexes >= 0), column_indexes.clip(0), ends), shape
        )
        counts.eliminate_zeros()
        return counts, matched_rules

    def _fit_profiles(self) -> None:
        self.classes_, classes = np.unique(self._labels, return_inverse=True)
        names = np.array(list(self.criteria_))
        criterion_weights = WEIGHTS | dict(self.weights or {})
        criterion_indexes = np.array([criterion_index for criterion_index, _ in self.features_] or [0])
        weights = np.array([criterion_weights.get(name, WEIGHTS["headers"]) for name in names])
        margin = self.profiles == "margin"
        is_word = names[criterion_indexes] == "words"
        self.profiles_ = Profiles(self._counts, classes, criterion_indexes, weights, is_word, self.network, margin)

    def _compute_probabilities(self, counts: Any, rules: list[str | None]) -> Array:
        probabilities: Array = softmax(_SHARPNESS * self.profiles_.compute_scores(counts), axis=1)
        for row, rule in zip(probabilities, rules, strict=True):
            if rule and self.rules:
                row[:] = self.classes_ == self.rules[rule]
        return probabilities

    def _format_feature_name(self, column: int, substituted_columns: list[int]) -> str:
        criterion_index, feature = self.features_[column]
        suffix = (
            f" (for {', '.join(self.features_[index][1] for index in substituted_columns)})"
            if substituted_columns
            else ""
        )
        return f"{list(self.criteria_)[criterion_index]}: {feature}{suffix}"


def _extract_batch_features(criteria: list[Criterion], messages: list[bytes]) -> list[MessageFeatures]:
    return [[criterion(message) for criterion in criteria] for message in map(TokenizedMessage, messages)]
