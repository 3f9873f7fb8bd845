"""The geometry of a labelling state in feature space: centres, prototypes and the 2D projection."""

from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from foxing.core import Array, InputError
from foxing_eval.labelling.collection import Collection
from foxing_eval.labelling.state import LabellingState
from foxing_eval.metrics.centroids import compute_group_means, compute_silhouette_widths, compute_squared_distances

GRID_SIZE = (8, 7)  # columns and rows


class ClusterLayout:
    """Each array has one row for each item. `items` gives the items' heads."""

    def __init__(self, collection: Collection, state: LabellingState) -> None:
        self.state = state
        self.heads = state.heads[: len(collection.keys)]
        self.items = np.unique(self.heads)
        self.points = collection.compute_features(self.heads)

    @cached_property
    def clusters(self) -> Array:
        clusters: Array = self.state.clusters[self.items]
        return clusters

    @cached_property
    def silhouettes(self) -> Array:
        return compute_silhouette_widths(self.points, self.clusters)

    def get_members(self, cluster: int) -> Array:
        if not len(members := np.flatnonzero(self.clusters == cluster)):
            raise InputError(f"cluster: there is no cluster {cluster}")
        return members

    def find_prototype(self, cluster: int) -> int:
        """Return the head of the item in `cluster` with the highest silhouette width."""
        members = self.get_members(cluster)
        return int(self.items[members[self.silhouettes[members].argmax()]])

    def find_indices(self, items: list[int]) -> Array:
        if not np.isin(items, self.items).all():
            raise InputError("items: one of them does not exist")
        return np.searchsorted(self.items, items)

    def compute_centres(self) -> tuple[Array, Array]:
        """Return the non-empty cells and their centres."""
        is_assigned = self.state.cells[self.items] >= 0
        cells, cell_indices = np.unique(self.state.cells[self.items[is_assigned]], return_inverse=True)
        return cells, compute_group_means(self.points[is_assigned], cell_indices)[0]

    def project_to_grid(self, clusters: Array) -> Array:
        """Project the centres of `clusters` on two principal axes, and assign each to a distinct grid position."""
        centres = compute_group_means(self.points, self.clusters)[0][clusters]
        axes, singular_values, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
        projected = np.pad(axes * singular_values, ((0, 0), (0, 2)))[:, :2].astype(float)
        projected = (
            (projected - projected.min(axis=0))
            / np.maximum(np.ptp(projected, axis=0), 1e-9)
            * np.subtract(GRID_SIZE, 1)
        )
        grid = np.indices(GRID_SIZE).reshape(2, -1).T
        positions: Array = grid[linear_sum_assignment(compute_squared_distances(projected, grid))[1]]
        return positions
