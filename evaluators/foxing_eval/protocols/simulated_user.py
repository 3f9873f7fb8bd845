"""The paper's simulated user. It knows every image's class, but reviews only the images that the interface shows."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from foxing.core import Array
from foxing_eval.metrics.centroids import (
    REPRESENTATIVE_COUNT,
    compute_group_means,
    compute_silhouette_widths,
    compute_squared_distances,
    select_representatives,
)
from foxing_eval.tasks import Feedback

MAX_PROTOTYPES = 30  # displayed at once


@dataclass(frozen=True)
class Scenario:
    display_strategy: str
    """Which clusters are displayed if there are more than `MAX_PROTOTYPES`: `closest` or `random`."""
    open_strategy: str
    """Which of the displayed clusters the user opens."""
    open_count: int


SCENARIOS = {
    1: Scenario("closest", "closest", 5),
    2: Scenario("random", "random", 5),
    3: Scenario("random", "random", 10),
    4: Scenario("closest", "random", 5),
    5: Scenario("random", "random", 5),
    6: Scenario("closest", "random", 10),
    7: Scenario("random", "random", 10),
}


class SimulatedUser:
    """Gives feedback from the true `classes`, and misclassifies each image with the probability `error_rate`."""

    def __init__(self, points: Array, classes: Array, scenario: Scenario, error_rate: float, seed: int) -> None:
        self._points = points
        self._truth = classes
        self._scenario = scenario
        self._error_rate = error_rate
        self._rng = np.random.default_rng([seed, 1])
        self._class_count = int(classes.max()) + 1
        self._min_images = 5 if self._class_count <= MAX_PROTOTYPES else 2  # the paper's MinImages
        self.seen = np.zeros(len(classes), bool)
        self.clicks = 0

    def review_clusters(self, clusters: Array) -> list[Feedback]:
        cluster_ids, cluster_indices = np.unique(clusters, return_inverse=True)
        centres = compute_group_means(self._points, cluster_indices)[0]
        silhouettes = compute_silhouette_widths(self._points, cluster_indices)
        displayed = self._select_clusters(centres, self._scenario.display_strategy, MAX_PROTOTYPES)
        opened = displayed[
            self._select_clusters(centres[displayed], self._scenario.open_strategy, self._scenario.open_count)
        ].tolist()
        members = {cluster: np.flatnonzero(cluster_indices == cluster) for cluster in opened}
        shown = {cluster: self._select_images(members[cluster], silhouettes) for cluster in opened}
        images = np.concatenate(list(shown.values()))
        images = images[np.argsort(-silhouettes[images], kind="stable")]
        perceived = self._truth.copy()
        misclassified = images[self._rng.random(len(images)) < self._error_rate]
        perceived[misclassified] = (
            perceived[misclassified] + self._rng.integers(1, max(2, self._class_count), len(misclassified))
        ) % self._class_count
        cluster_classes = self._assign_classes(shown, members, perceived)
        self.seen[images] = True
        self.clicks += len(images)
        return [
            Feedback(
                int(cluster_ids[cluster]),
                images[perceived[images] == cluster_classes.get(cluster, -1)],
                shown[cluster][perceived[shown[cluster]] != cluster_classes.get(cluster, -1)],
            )
            for cluster in opened
        ]

    def _select_images(self, members: Array, silhouettes: Array) -> Array:
        """Prefer unseen images, and fill up with seen ones, or a wrong cluster could never be corrected."""
        unseen = np.concatenate(select_representatives(members, silhouettes, self.seen))
        if len(unseen) == min(len(members), 2 * REPRESENTATIVE_COUNT + 1):
            return unseen
        typical, atypical = select_representatives(members, silhouettes, np.isin(np.arange(len(silhouettes)), unseen))
        repeated = np.concatenate([typical[1:], atypical])
        ends_first = np.argsort(-np.abs(np.arange(len(repeated)) - len(repeated) / 2), kind="stable")
        return np.concatenate([unseen, repeated[ends_first[: 2 * REPRESENTATIVE_COUNT + 1 - len(unseen)]]])

    def _assign_classes(self, shown: dict[int, Array], members: dict[int, Array], perceived: Array) -> dict[int, int]:
        """Assign each class to the cluster that shows most of its images. A cluster without a class is noise."""
        votes = Counter(
            (cluster, class_index) for cluster, images in shown.items() for class_index in perceived[images].tolist()
        )
        cluster_classes: dict[int, int] = {}
        for (cluster, class_index), _ in votes.most_common():
            if (
                cluster not in cluster_classes
                and class_index not in cluster_classes.values()
                and np.sum(perceived[members[cluster]] == class_index) > self._min_images
            ):
                cluster_classes[cluster] = class_index
        return cluster_classes

    def _select_clusters(self, centres: Array, strategy: str, count: int) -> Array:
        if strategy == "random" or len(centres) <= count:
            return self._rng.permutation(len(centres))[:count]
        pairs = np.column_stack(np.triu_indices(len(centres), 1))
        ranked = pairs[np.argsort(compute_squared_distances(centres, centres)[*pairs.T], kind="stable")]
        return np.array(list(dict.fromkeys(ranked.ravel().tolist()))[:count])
