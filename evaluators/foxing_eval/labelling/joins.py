"""Finds strokes of two clusters that are repeatedly adjacent at the same offset, and so may form one stroke."""

from typing import NamedTuple

import numpy as np

from foxing.core import Array
from foxing_eval.labelling.collection import StrokeCollection
from foxing_eval.labelling.layout import ClusterLayout
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

_OFFSET_TOLERANCE = 1.0  # in stroke widths
_MAX_CANDIDATE_OFFSETS = 200  # tested as the most frequent offset
_MIN_PAIRS = 3


class Join(NamedTuple):
    other: int
    """The id of the other cluster."""
    pairs: Array
    """Pairs of heads. No stroke is in two pairs."""


def find_joins(strokes: StrokeCollection, layout: ClusterLayout, cluster: int) -> list[Join]:
    """For each cluster adjacent to `cluster`, return the stroke pairs at the modal offset, largest join first."""
    centroids = compute_group_means(strokes.centroids, layout.heads, weights=strokes.areas)[0]
    clusters = layout.state.clusters
    pairs = layout.heads[strokes.neighbours]
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    pairs = np.unique(pairs[(pairs[:, 0] != pairs[:, 1]) & (clusters[pairs[:, 0]] == cluster)], axis=0)
    joins = []
    for other in np.unique(clusters[pairs[:, 1]]).tolist():
        touching = pairs[clusters[pairs[:, 1]] == other]
        offsets = centroids[touching[:, 1]] - centroids[touching[:, 0]]
        distances = compute_squared_distances(offsets[:: 1 + len(offsets) // _MAX_CANDIDATE_OFFSETS], offsets)
        distances = distances[(distances < _OFFSET_TOLERANCE**2).sum(axis=1).argmax()]
        used = set[int]()
        selected = []
        for pair in touching[np.argsort(distances)[: np.sum(distances < _OFFSET_TOLERANCE**2)]].tolist():
            if used.isdisjoint(pair):
                used.update(pair)
                selected.append(pair)
        if len(selected) >= _MIN_PAIRS:
            joins.append(Join(other, np.array(selected)))
    return sorted(joins, key=lambda join: -len(join.pairs))
