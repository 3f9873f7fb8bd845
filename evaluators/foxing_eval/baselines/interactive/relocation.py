"""k-means on weighted entries, with a cost for each violated constraint (the paper's equations 5 to 10)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from foxing.core import Array, compile_kernel
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

_MAX_ITERATIONS = 40
_CANDIDATE_COUNT = 50  # candidate positions for a reseeded centre
_TOLERANCE = 1e-4  # the search ends when the gain is below this fraction of the distortion


@dataclass(frozen=True)
class Links:
    pairs: Array
    is_must_link: Array
    costs: Array
    """The cost of violating each link."""

    @classmethod
    def from_pairs(
        cls, centres: Array, sizes: Array, pairs: Array, is_must_link: Array, squared_diameter: float
    ) -> "Links":
        """Compute the costs, which are highest for distant must-links and for close cannot-links."""
        distances = _compute_pair_distances(centres, pairs)
        lengths = np.where(is_must_link, distances, distances.max(initial=squared_diameter) - distances)
        # The floor gives a nonzero cost to links between duplicates or between the two most distant entries.
        return cls(pairs, is_must_link, sizes[pairs].prod(axis=1) * np.maximum(lengths, squared_diameter / 1000))


NO_LINKS = Links(np.empty((0, 2), np.int64), np.empty(0, bool), np.empty(0))


def estimate_squared_diameter(points: Array) -> float:
    """Estimate the maximum squared distance between `points` by three farthest-point sweeps."""
    distances = np.zeros(1)
    for _ in range(3):
        distances = compute_squared_distances(points, points[[distances.argmax()]])
    return float(distances.max())


def run_k_means(points: Array, count: int, seed: int, weights: Array | None = None) -> Array:
    """Return each point's cluster, from the best of three k-means++ starts.

    Args:
        points: An N×D array.
        count: The number of clusters.
        seed: The seed for the starts.
        weights: Each point's weight. Default: 1.
    """
    from sklearn.cluster import kmeans_plusplus

    weights = np.ones(len(points)) if weights is None else weights
    rng = np.random.default_rng(seed)
    results = []
    for start in rng.integers(2**31, size=3).tolist():
        centres = kmeans_plusplus(points, min(count, len(points)), sample_weight=weights, random_state=start)[0]
        results.append(
            relocate_points(points, weights, compute_squared_distances(points, centres).argmin(axis=1), centres, rng)
        )
    return min(results, key=lambda result: result[2][-1])[0]


def relocate_points(
    points: Array,
    sizes: Array,
    clusters: Array,
    centres: Array,
    rng: np.random.Generator,
    links: Links = NO_LINKS,
    forbidden: Array | None = None,
) -> tuple[Array, Array, list[float]]:
    """Minimise distortion plus link costs by iterative relocation. An empty cluster keeps its centre.

    Args:
        points: An N×D array.
        sizes: Each point's weight.
        clusters: Each point's initial cluster.
        centres: The initial centres.
        rng: Shuffles the order in which linked points are visited.
        links: The constraints.
        forbidden: A boolean points × clusters array of assignments to exclude.

    Returns:
        The clusters, the centres, and the objective initially and after each iteration.
    """
    clusters = clusters.copy()
    centres = centres.copy()
    rows = np.arange(len(points))
    first, second = links.pairs.T
    signed_costs = np.where(links.is_must_link, -links.costs, links.costs)
    graph = sparse.csr_array(
        (np.tile(signed_costs, 2), (np.r_[first, second], np.r_[second, first])), (len(points),) * 2
    )
    linked = np.diff(graph.indptr) > 0
    objective = list[float]()
    distances = compute_squared_distances(points, centres)
    for _ in range(_MAX_ITERATIONS):
        distortion = float(sizes @ distances[rows, clusters])
        objective.append(
            distortion + float(links.costs[(clusters[first] == clusters[second]) != links.is_must_link].sum())
        )
        if len(objective) > 1 and objective[-2] - objective[-1] <= _TOLERANCE * distortion:
            break
        if forbidden is not None:
            distances[forbidden] = np.inf
        clusters = np.where(linked, clusters, distances.argmin(axis=1))
        order = rng.permutation(rows[linked])
        while _reassign_points(distances, sizes, clusters, order, graph.indptr, graph.indices, graph.data):
            rng.shuffle(order)
        new_centres, totals = compute_group_means(points, clusters, len(centres), sizes)
        moved = np.flatnonzero((totals > 0) & (new_centres != centres).any(axis=1))
        centres[moved] = new_centres[moved]
        distances[:, moved] = compute_squared_distances(points, centres[moved])
    return clusters, centres, objective


def reseed_centre(
    points: Array, sizes: Array, clusters: Array, centres: Array, rng: np.random.Generator, links: Links
) -> tuple[Array, Array]:
    """Merge the cheapest pair of clusters, and move the freed centre to where it reduces distortion most.

    Relocation alone never frees a centre, so images that the user rejects could not form a new cluster.
    """
    totals = np.bincount(clusters, sizes, len(centres))
    costs = (
        compute_squared_distances(centres, centres) * np.outer(totals, totals) / np.maximum(totals + totals[:, None], 1)
    )
    for ends in (clusters[links.pairs.T], clusters[links.pairs.T[::-1]]):
        np.add.at(costs, tuple(ends), np.where(links.is_must_link, -links.costs, links.costs))
    np.fill_diagonal(costs, np.inf)
    kept, freed = sorted(np.unravel_index(costs.argmin(), costs.shape), key=lambda cluster: -totals[cluster])
    distances = np.square(points - centres[clusters]).sum(axis=1)
    weights = sizes * distances + 1e-30
    candidates = points[rng.choice(len(points), _CANDIDATE_COUNT, p=weights / weights.sum())]
    gains = sizes @ np.maximum(distances[:, None] - compute_squared_distances(points, candidates), 0)
    clusters = np.where(clusters == freed, kept, clusters)
    centres = compute_group_means(points, clusters, len(centres), sizes)[0]
    centres[freed] = candidates[gains.argmax()]
    return clusters, centres


@compile_kernel
def _reassign_points(
    table: Array, sizes: Array, clusters: Array, order: Array, starts: Array, others: Array, signed_costs: Array
) -> bool:
    """Assign each point in `order` to its cheapest cluster. Return whether any point moved."""
    moved = False
    for point in order:
        costs = table[point] * sizes[point]
        for link in range(starts[point], starts[point + 1]):
            costs[clusters[others[link]]] += signed_costs[link]
        best = costs.argmin()
        if costs[best] + 1e-9 * abs(costs[best]) < costs[clusters[point]]:
            clusters[point] = best
            moved = True
    return moved


@compile_kernel
def _compute_pair_distances(points: Array, pairs: Array) -> Array:
    distances = np.zeros(len(pairs))
    for index in range(len(pairs)):
        first = points[pairs[index, 0]]
        second = points[pairs[index, 1]]
        for axis in range(len(first)):
            distances[index] += (first[axis] - second[axis]) ** 2
    return distances
