"""Consensus clustering (Strehl and Ghosh 2003), which also selects the number of clusters."""

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import entr

from foxing.core import Array
from foxing_eval.baselines.interactive.relocation import run_k_means
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

_SAMPLE_SIZE = 1500  # points that are clustered; the others join the nearest cluster
_CLUSTER_COUNT_FACTORS = np.array([0.7, 1, 1.4, 2])  # multiples of the square root of the sample size


def cluster_by_consensus(points: Array) -> Array:
    """Return labels for `points`: the cut of the co-association tree with the highest NMI to the base clusterings."""
    chosen = np.random.default_rng(0).permutation(len(points))[:_SAMPLE_SIZE]
    sample = points[chosen]
    labels: Array = np.zeros(len(points), np.int64)
    if len(sample) < 3 or not np.ptp(sample, axis=0).any():
        return labels
    counts = np.unique(np.clip((_CLUSTER_COUNT_FACTORS * np.sqrt(len(sample))).astype(int), 2, len(sample)))
    clusterings = list(_iter_base_clusterings(sample, counts.tolist()))
    disagreements = np.zeros((len(sample),) * 2, np.uint8)
    for clustering in clusterings:
        disagreements += clustering[:, None] != clustering
    tree = linkage(squareform(disagreements), "average")
    cuts = (fcluster(tree, count, "maxclust") for count in np.unique(np.linspace(2, counts[-1], 24).astype(int)))
    best = np.unique(
        max(cuts, key=lambda cut: sum(compute_nmi(cut, clustering) for clustering in clusterings)), return_inverse=True
    )[1]
    labels[:] = compute_squared_distances(points, compute_group_means(sample, best)[0]).argmin(axis=1)
    labels[chosen] = best
    return labels


def compute_nmi(first: Array, second: Array) -> float:
    """Return mutual information over the larger entropy (NMI_max), which does not favour many clusters."""
    joint_labels = first * (second.max() + 1) + second
    first_entropy, second_entropy, joint_entropy = (
        entr(np.bincount(labels) / len(labels)).sum() for labels in (first, second, joint_labels)
    )
    return float((first_entropy + second_entropy - joint_entropy) / max(first_entropy, second_entropy, 1e-12))


def _iter_base_clusterings(points: Array, counts: list[int]) -> Iterator[Array]:
    from sklearn.cluster import DBSCAN

    tree = linkage(points, "ward")
    distances = np.sqrt(compute_squared_distances(points, points))
    for count in counts:
        yield run_k_means(points, count, 0)
        yield fcluster(tree, count, "maxclust")
        yield _fit_self_organising_map(points, count)
    third = np.partition(distances, 2, axis=1)[:, 2]
    for radius in np.quantile(third, [0.5, 0.7]):
        dense = DBSCAN(max(float(radius), 1e-3), min_samples=3, metric="precomputed").fit_predict(distances)
        yield np.unique(np.where(dense < 0, len(points) + np.arange(len(points)), dense), return_inverse=True)[1]


def _fit_self_organising_map(points: Array, count: int) -> Array:
    """Return each point's cell in Kohonen's batch map, on a square grid of about `count` cells."""
    side = max(2, round(np.sqrt(count)))
    cells = np.indices((side, side), float).reshape(2, -1).T
    nearest: Array = np.arange(len(points)) % len(cells)
    for radius in np.geomspace(side / 3, 0.25, 20):
        kernel = np.exp(-compute_squared_distances(cells, cells) / (2 * radius**2)) + 1e-12
        centres, sizes = compute_group_means(points, nearest, len(cells))
        nearest = compute_squared_distances(points, (kernel * sizes) @ centres / (kernel @ sizes)[:, None]).argmin(
            axis=1
        )
    return nearest
