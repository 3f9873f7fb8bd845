"""Centroid-based cluster statistics. Distances are squared, so no pairwise distance matrix is needed."""

import numpy as np
from scipy import sparse

from foxing.core import Array

REPRESENTATIVE_COUNT = 10  # the number of most typical members, and of least typical ones, shown beside the prototype


def compute_squared_distances(points: Array, others: Array) -> Array:
    """Return the squared distances from `points` (rows) to `others` (columns).

    Precision is lost far from the origin, so centre the features first.
    """
    distances: Array = points @ (-2 * others.T).astype(points.dtype)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def compute_group_means(
    points: Array, groups: Array, count: int = 0, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return each group's weighted mean (0 for an empty group) and its total weight.

    Args:
        points: One row per point.
        groups: The group index of each point.
        count: The minimum number of groups.
        weights: The weight of each point. Default: 1.
    """
    weights = np.ones(len(points)) if weights is None else weights
    totals = np.bincount(groups, weights, count)
    fractions = (weights / totals[groups]).astype(points.dtype)
    members = sparse.csc_array((fractions, groups, np.arange(len(points) + 1)), (len(totals), len(points)))
    return members @ points, totals


def compute_silhouette_widths(points: Array, clusters: Array) -> Array:
    """Return Rousseeuw's silhouette width for each of `points`, given its label in `clusters`.

    The mean squared distance to a cluster is the squared distance to its centroid plus its variance.
    """
    clusters = np.unique(clusters, return_inverse=True)[1]
    rows = np.arange(len(points))
    centroids, sizes = compute_group_means(points, clusters)
    if len(sizes) < 2:
        return np.zeros(len(points))
    distances = compute_squared_distances(points, centroids)
    distances += np.bincount(clusters, distances[rows, clusters]) / sizes
    intra_cluster = distances[rows, clusters] * (sizes / np.maximum(sizes - 1, 1))[clusters]
    distances[rows, clusters] = np.inf
    nearest_cluster = distances.min(axis=1)
    widths: Array = (
        (nearest_cluster - intra_cluster)
        / np.maximum(np.maximum(intra_cluster, nearest_cluster), 1e-30)
        * (sizes > 1)[clusters]
    )
    return widths


def select_representatives(members: Array, widths: Array, seen: Array) -> tuple[Array, Array]:
    """Return the prototype followed by the most typical members, and the least typical members.

    Args:
        members: The row indexes of one cluster.
        widths: The silhouette width of every row.
        seen: Whether each row was shown before. Such rows are skipped, except for the prototype.
    """
    ranked = members[np.argsort(-widths[members], kind="stable")]
    unseen = ranked[1:][~seen[ranked[1:]]]
    typical_count = min(REPRESENTATIVE_COUNT, (len(unseen) + 1) // 2)
    return np.concatenate([ranked[:1], unseen[:typical_count]]), unseen[typical_count:][-REPRESENTATIVE_COUNT:]
