"""Metrics for the agreement of clusters with classes.

The pair-counting metrics and the silhouette are scikit-learn's. The V-measure is computed here: as the primary metric,
it is evaluated for every jackknife replicate, where scikit-learn's input validation makes scoring seven times slower.
"""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from foxing.core import Array, InputError
from foxing_eval.metrics.counts import Counts, compute_harmonic_mean

_SILHOUETTE_SAMPLE_SIZE = 2000


class _ContingencyCells(NamedTuple):
    """The non-empty cells of the contingency table."""

    classes: Array
    clusters: Array
    counts: Array


@dataclass(frozen=True, eq=False)
class ClusteringScores:
    """External clustering metrics, each computed on access."""

    classes: Array
    """Each item's class index. The indexes are consecutive from 0."""
    clusters: Array
    """Each item's cluster index. The indexes are consecutive from 0."""

    @property
    def homogeneity(self) -> float:
        return self._normalize_mutual_information(self.classes)

    @property
    def completeness(self) -> float:
        return self._normalize_mutual_information(self.clusters)

    @property
    def v_measure(self) -> float:
        return compute_harmonic_mean(self.homogeneity, self.completeness)

    @property
    def rand(self) -> float:
        return self._compute_library_score("rand_score")

    @property
    def adjusted_rand(self) -> float:
        return self._compute_library_score("adjusted_rand_score")

    @property
    def fowlkes_mallows(self) -> float:
        return self._compute_library_score("fowlkes_mallows_score")

    @property
    def purity(self) -> float:
        """The fraction of items that belong to their cluster's majority class."""
        return float(_compute_group_maxima(self._cells.clusters, self._cells.counts).sum() / len(self.classes))

    @property
    def entropy(self) -> float:
        """The conditional entropy of the class given the cluster, over the logarithm of the class count. 0 is best."""
        class_count = int(self.classes.max()) + 1
        conditional = _compute_entropy(self._cells.counts) - _compute_entropy(np.bincount(self.clusters))
        return max(conditional, 0.0) / float(np.log(class_count)) if class_count > 1 else 0.0

    @property
    def f_measure(self) -> float:
        """The mean of each class's best F score over the clusters, weighted by class size."""
        cells = self._cells
        class_sizes = np.bincount(self.classes)
        f_scores = 2 * cells.counts / (class_sizes[cells.classes] + np.bincount(self.clusters)[cells.clusters])
        return float(_compute_group_maxima(cells.classes, f_scores) @ class_sizes / len(self.classes))

    @property
    def jaccard(self) -> float:
        return self._pair_counts.iou

    @property
    def mirkin(self) -> float:
        """The Mirkin distance over the squared item count. 0 is best."""
        return 2 * (self._pair_counts.false_alarms + self._pair_counts.misses) / len(self.classes) ** 2

    @cached_property
    def _cells(self) -> _ContingencyCells:
        cell_ids, counts = np.unique(self.classes * len(self.clusters) + self.clusters, return_counts=True)
        classes, clusters = np.divmod(cell_ids, len(self.clusters))
        return _ContingencyCells(classes, clusters, counts)

    @cached_property
    def _mutual_information(self) -> float:
        class_entropy = _compute_entropy(np.bincount(self.classes))
        return class_entropy + _compute_entropy(np.bincount(self.clusters)) - _compute_entropy(self._cells.counts)

    @cached_property
    def _pair_counts(self) -> Counts:
        """Counts of unordered item pairs. A pair is positive if its items are in the same group."""
        counts = (_import_cluster_metrics().pair_confusion_matrix(self.classes, self.clusters) / 2).tolist()
        return Counts(hits=counts[1][1], false_alarms=counts[0][1], misses=counts[1][0])

    def _normalize_mutual_information(self, labels: Array) -> float:
        """Return the mutual information over the entropy of `labels`, or 1 if `labels` is constant."""
        sizes = np.bincount(labels)
        return min(max(self._mutual_information / _compute_entropy(sizes), 0.0), 1.0) if len(sizes) > 1 else 1.0

    def _compute_library_score(self, name: str) -> float:
        return float(getattr(_import_cluster_metrics(), name)(self.classes, self.clusters))


def clustering(truth: ArrayLike, prediction: ArrayLike) -> ClusteringScores:
    """Compare each item's class in `truth` with its cluster in `prediction`. Both may be names or numbers."""
    classes, clusters = (np.unique(np.ravel(labels), return_inverse=True)[1] for labels in (truth, prediction))
    if len(classes) != len(clusters) or not len(classes):
        raise InputError(f"expected a cluster for each of the {len(classes)} items, not {len(clusters)}")
    return ClusteringScores(classes, clusters)


def compute_silhouette(features: Array, clusters: Array) -> float:
    """Return the Euclidean silhouette of `clusters` on at most 2,000 rows of `features`, or 0 if it is undefined.

    The rows are sampled with a fixed seed.
    """
    rows = np.random.default_rng(0).permutation(len(clusters))[:_SILHOUETTE_SAMPLE_SIZE]
    is_defined = 1 < len(np.unique(clusters[rows])) < len(rows)
    return float(_import_cluster_metrics().silhouette_score(features[rows], clusters[rows])) if is_defined else 0.0


def _import_cluster_metrics() -> ModuleType:
    """scikit-learn is slow to import, and listing the tasks does not need it."""
    return import_module("sklearn.metrics.cluster")


def _compute_group_maxima(groups: Array, values: Array) -> Array:
    maxima = np.zeros(groups.max() + 1)
    np.maximum.at(maxima, groups, values)
    return maxima


def _compute_entropy(counts: Array) -> float:
    fractions = counts / counts.sum()
    return float(-(fractions * np.log(fractions)).sum())
