"""The two interactive clustering algorithms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from foxing.core import Array, Parameters
from foxing_eval.baselines.interactive.birch import compute_leaf_entries, split_impure_entries
from foxing_eval.baselines.interactive.constraints import Constraints
from foxing_eval.baselines.interactive.relocation import (
    Links,
    estimate_squared_diameter,
    relocate_points,
    reseed_centre,
    run_k_means,
)
from foxing_eval.metrics.centroids import compute_group_means
from foxing_eval.tasks import Feedback


class _Settings(Parameters):
    strategy: int = Field(default=6, ge=1, le=6)
    weight: float = Field(default=1, gt=0)
    guided: bool = True
    threshold: float | None = Field(default=None, ge=0)


class InteractiveBirch:
    """Re-clusters BIRCH's leaf entries under constraints deduced from user feedback.

    Args:
        strategy: The deduction strategy, from 1 to 6.
        weight: The paper's w, for both must-links and cannot-links.
        guided: Start each neighbourhood in the cluster that the user chose, and finally try reseeding one centre.
        threshold: The maximum radius of an entry.
    """

    objective: list[float]
    """The objective at each iteration of the latest re-clustering."""

    def __init__(self, **settings: Any) -> None:
        self.settings = _Settings(**settings)

    def start(self, features: Array, clusters: int, seed: int) -> Array:
        self._points = (features - features.mean(axis=0)).astype(np.float32)
        self.entries = self._create_initial_entries(clusters)
        self._rng = np.random.default_rng(seed)
        self.constraints = Constraints(self._points, self.settings.strategy)
        points, sizes = compute_group_means(self._points, self.entries)
        self._squared_diameter = estimate_squared_diameter(points)
        self._clusters = run_k_means(points, clusters, seed, sizes)[self.entries]
        self._centres = compute_group_means(self._points, self._clusters, clusters)[0]
        return self._clusters

    def revise(self, feedback: Sequence[Feedback]) -> Array:
        self.constraints.add_feedback(feedback)
        self.entries = split_impure_entries(self._points, self.entries, self.constraints.neighbourhoods.labels)
        points, sizes = compute_group_means(self._points, self.entries)
        links = Links.from_pairs(points, sizes, *self.constraints.compute_links(self.entries), self._squared_diameter)
        links.costs[:] *= self.settings.weight
        initial_labels = np.empty(len(points), np.int64)
        initial_labels[self.entries] = self._clusters
        groups = self.constraints.neighbourhoods
        for item in (candidate for candidate in feedback if len(candidate.positive) and self.settings.guided):
            # Otherwise a neighbourhood may follow its dragged images back to their original cluster.
            initial_labels[self.entries[groups.members[groups.labels[item.positive[0]]]]] = item.cluster
        labels, self._centres, self.objective = relocate_points(
            points, sizes, initial_labels, self._centres, self._rng, links
        )
        if self.settings.guided:
            start = reseed_centre(points, sizes, labels, self._centres, self._rng, links)
            alternative_labels, centres, objective = relocate_points(points, sizes, *start, self._rng, links)
            if objective[-1] < self.objective[-1]:
                labels = alternative_labels
                self._centres = centres
                self.objective = [*self.objective, objective[-1]]
        self._clusters = labels[self.entries]
        return self._clusters

    def _create_initial_entries(self, clusters: int) -> Array:
        return compute_leaf_entries(self._points, self.settings.threshold, 3 * clusters)


class HmrfKMeans(InteractiveBirch):
    """Basu et al. 2004: k-means, and then the same objective with one entry per image."""

    def _create_initial_entries(self, clusters: int) -> Array:
        return np.arange(len(self._points))
