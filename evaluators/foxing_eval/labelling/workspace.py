"""The labelling actions. Confirmations and rejections are hard constraints, which only a later action changes."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from foxing.core import Array, InputError
from foxing.runtime import Progress, require_empty_directory
from foxing_eval.baselines.interactive.birch import compute_leaf_entries, split_impure_entries
from foxing_eval.baselines.interactive.relocation import relocate_points, run_k_means
from foxing_eval.harness import open_data, validate_cluster_count
from foxing_eval.labelling.collection import Collection, ImageCollection, StrokeCollection, find_group_heads, group_rows
from foxing_eval.labelling.joins import find_joins
from foxing_eval.labelling.layout import ClusterLayout
from foxing_eval.labelling.state import LabellingState, StateHistory
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

MAX_NAME_LENGTH = 200


class Workspace:
    """Items are identified by their head rows, and clusters by integers that are never reused."""

    def __init__(self, collection: Collection, history: StateHistory, clusters: int | None = None) -> None:
        self.collection = collection
        self.history = history
        self._entries: tuple[bytes, Array] = (b"", np.empty(0))
        if len(history):
            self.layout = self._restore_layout(history.read_state())
            return
        state = LabellingState.create_empty().align_rows(collection.keys, collection.heads)
        layout = ClusterLayout(collection, state)
        validate_cluster_count(len(layout.items), clusters or 1)
        assignments = np.unique(collection.compute_initial_clusters(layout.points, clusters), return_inverse=True)[1]
        for cluster in np.argsort(-np.bincount(assignments), kind="stable"):
            state.cells[layout.items[assignments == cluster]] = state.add_cell()
        self._commit_state(state)

    def move_items(self, items: list[int], cluster: int | None) -> None:
        """Move `items` to `cluster`, or to a new cluster if that is None, and confirm them."""
        layout, state = self._begin_action("the mark")
        indices = layout.find_indices(items)
        if cluster is None:
            state.cells[items] = state.add_cell()
        else:
            layout.get_members(cluster)
            cells, centres = layout.compute_centres()
            is_in_cluster = state.owners[cells] == cluster
            state.cells[items] = cells[is_in_cluster][
                compute_squared_distances(layout.points[indices], centres[is_in_cluster]).argmin(axis=1)
            ]
        state.confirmed[items] = True
        self._commit_state(state)

    def confirm_items(self, items: list[int], cluster: int) -> None:
        """Confirm those of `items` that are still in `cluster`."""
        self.move_items(
            [*self.layout.items[np.intersect1d(self.layout.find_indices(items), self.layout.get_members(cluster))]],
            cluster,
        )

    def reject_item(self, item: int, cluster: int) -> None:
        """Exclude `item` from `cluster`, and move it to the nearest allowed cluster or else to a new one."""
        layout, state = self._begin_action("the mark")
        index = layout.find_indices([item])
        (cells, centres) = layout.compute_centres()
        if layout.clusters[index] != cluster:  # as on a double click
            return
        state.bars = np.vstack([state.bars, [item, cluster]])
        allowed = ~np.isin(state.owners[cells], state.bars[state.bars[:, 0] == item, 1])
        distances = compute_squared_distances(layout.points[index], centres[allowed])
        state.cells[item] = cells[allowed][distances.argmin()] if allowed.any() else state.add_cell()
        state.confirmed[item] = False
        self._commit_state(state)

    def rename_cluster(self, cluster: int, name: str) -> None:
        """Set the `name` of `cluster`. If no member is confirmed, confirm the prototype to anchor the name."""
        layout, state = self._begin_action("the name")
        heads = layout.items[layout.get_members(cluster)]
        name = " ".join(name.split())
        if len(name) > MAX_NAME_LENGTH or re.search(r"[\0-\x1f\ud800-\udfff]|^cluster-\d+$", name):
            raise InputError(f"name: give plain text of up to {MAX_NAME_LENGTH} characters, other than cluster-N")
        state.names[cluster] = name
        state.confirmed[layout.find_prototype(cluster)] |= bool(name) and not state.confirmed[heads].any()
        self._commit_state(state)

    def merge_clusters(self, cluster: int, into: int) -> None:
        layout, state = self._begin_action("the merge")
        if np.array_equal(layout.get_members(cluster), layout.get_members(into)):
            raise InputError("a cluster cannot be merged with itself")
        state.owners[state.owners == cluster] = into
        state.bars[state.bars[:, 1] == cluster, 1] = into
        state.names[into] = state.names[into] or state.names[cluster]
        self._commit_state(state)

    def split_cluster(self, cluster: int, parts: int) -> None:
        """Split `cluster` into `parts` by k-means.

        The part with the most confirmed members keeps the name. Members of the other parts become unconfirmed.
        """
        layout, state = self._begin_action("the split")
        members = layout.get_members(cluster)
        validate_cluster_count(len(members), parts)
        assignments = np.unique(run_k_means(layout.points[members], parts, 0), return_inverse=True)[1]
        if not assignments.any():
            raise InputError("its members have the same features, so it cannot be split; drag them apart")
        heads = layout.items[members]
        main_part = np.bincount(assignments, 1 + len(heads) * state.confirmed[heads]).argmax()
        rejected_items = state.bars[state.bars[:, 1] == cluster, 0]
        for part in range(assignments.max() + 1):
            state.cells[heads[assignments == part]] = state.add_cell(cluster if part == main_part else None)
            state.bars = np.vstack(
                [state.bars, np.column_stack([rejected_items, 0 * rejected_items + state.owners[-1]])]
            )
        state.confirmed[heads[assignments != main_part]] = False
        self._commit_state(state)

    def recluster_items(self) -> None:
        """Re-cluster by the paper's method, with hard constraints. A BIRCH entry inherits its items' constraints."""
        layout, state = self._begin_action("the re-clustering")
        (cells, centres) = layout.compute_centres()
        is_confirmed = state.confirmed[layout.items]
        rejections = state.bars[np.isin(state.bars[:, 0], layout.items)]
        rejected_indices = np.searchsorted(layout.items, rejections[:, 0])
        groups = np.full(len(is_confirmed), -1)
        groups[rejected_indices] = len(state.names) + rejected_indices
        groups[is_confirmed] = layout.clusters[is_confirmed]
        if self._entries[0] != layout.heads.tobytes():
            self._entries = layout.heads.tobytes(), compute_leaf_entries(layout.points, min_entries=3 * len(cells))
        entries = split_impure_entries(layout.points, self._entries[1], groups)
        points, sizes = compute_group_means(layout.points, entries)
        is_forbidden = np.zeros((len(points), len(cells)), bool)
        np.logical_or.at(is_forbidden, entries[rejected_indices], state.owners[cells] == rejections[:, 1:])
        is_forbidden[entries[is_confirmed]] = state.owners[cells] != layout.clusters[is_confirmed, None]
        start = np.where(is_forbidden, np.inf, compute_squared_distances(points, centres)).argmin(axis=1)
        assignments = relocate_points(points, sizes, start, centres, np.random.default_rng(0), forbidden=is_forbidden)[
            0
        ]
        state.cells[layout.items] = cells[assignments[entries]]
        self._commit_state(state)

    def cut_items(self, items: list[int]) -> None:
        """Cut each of `items` into its primary strokes, or a primary stroke into halves. Each goes to the nearest
        cluster.
        """
        (layout, state) = self._begin_action("the cut")
        strokes = self._require_strokes()
        layout.find_indices(items)
        rows = np.flatnonzero(np.isin(layout.heads, items))
        for item_rows in (rows[group] for group in group_rows(layout.heads[rows])):
            primaries = strokes.primaries[item_rows]
            state.heads[item_rows] = item_rows[find_group_heads(primaries)] if np.ptp(primaries) else item_rows
        previous_heads = layout.heads[rows]
        if not len(changed := rows[np.isin(previous_heads, previous_heads[previous_heads != state.heads[rows]])]):
            raise InputError("too short to be cut")
        self._clear_constraints(state, changed)
        self._commit_state(_assign_nearest_cells(ClusterLayout(strokes, state), *layout.compute_centres()))

    def join_strokes(self, cluster: int, other: int) -> None:
        """Join the strokes of `cluster` and `other` that are adjacent at the modal offset, into a new cluster."""
        layout, state = self._begin_action("the join")
        pairs = next(
            (join.pairs for join in find_joins(self._require_strokes(), layout, cluster) if join.other == other), None
        )
        if pairs is None:
            raise InputError("the strokes of these clusters are rarely adjacent")
        heads = np.arange(len(state.heads))
        heads[pairs.max(axis=1)] = pairs.min(axis=1)
        state.heads = heads[state.heads]
        self._clear_constraints(state, pairs.ravel())
        state.cells[pairs.ravel()] = state.add_cell()
        self._commit_state(state)

    def undo_action(self) -> None:
        if len(self.history) < 2:
            raise InputError("there is nothing to undo")
        layout = self._restore_layout(self.history.read_state(-2))
        self.history.remove_latest()
        self.layout = layout

    def create_label_table(self) -> list[list[str | int | bool]]:
        """Return a header and a row for each item. An unconfirmed item has the label that the clusterer predicted."""
        layout = self.layout
        state = self.layout.state
        entries = zip(
            group_rows(layout.heads), layout.clusters.tolist(), state.confirmed[layout.items].tolist(), strict=True
        )
        rows = (
            [*self.collection.get_location(rows), state.get_label(cluster), is_confirmed]
            for rows, cluster, is_confirmed in entries
        )
        return [[*self.collection.columns, "label", "confirmed"], *rows]

    def _begin_action(self, action: str) -> tuple[ClusterLayout, LabellingState]:
        return self.layout, self.layout.state.copy_for_action(action)

    def _commit_state(self, state: LabellingState) -> None:
        state.bars = np.unique(state.bars[state.clusters[state.bars[:, 0]] != state.bars[:, 1]], axis=0)
        layout = ClusterLayout(self.collection, state)
        validate_cluster_count(len(layout.items), len(np.unique(layout.clusters)))
        self.history.append_state(state)
        self.layout = layout

    def _restore_layout(self, saved: LabellingState) -> ClusterLayout:
        if not np.isin(self.collection.keys, saved.keys).any():
            raise InputError(f"{self.collection.data.name}: the saved work is on other images; choose another --work")
        layout = ClusterLayout(self.collection, saved.align_rows(self.collection.keys, self.collection.heads))
        return ClusterLayout(self.collection, _assign_nearest_cells(layout, *layout.compute_centres()))

    def _require_strokes(self) -> StrokeCollection:
        if not isinstance(self.collection, StrokeCollection):
            raise InputError("only strokes can be cut and joined")
        return self.collection

    @staticmethod
    def _clear_constraints(state: LabellingState, rows: Array) -> None:
        state.cells[rows] = -1
        state.confirmed[rows] = False
        state.bars = state.bars[~np.isin(state.bars[:, 0], rows)]


def _assign_nearest_cells(layout: ClusterLayout, cells: Array, centres: Array) -> LabellingState:
    """Assign each item without a cell to the one of `cells` with the nearest centre."""
    is_unassigned = layout.state.cells[layout.items] < 0
    layout.state.cells[layout.items[is_unassigned]] = cells[
        compute_squared_distances(layout.points[is_unassigned], centres).argmin(axis=1)
    ]
    return layout.state


def get_default_work_directory(dataset: str | os.PathLike[str], strokes: bool = False) -> Path:
    """Return a sibling of the directory `dataset`, which is never written to."""
    directory = Path(dataset).resolve()
    return directory.parent / f"{directory.name}-{'strokes' if strokes else 'clusters'}"


def has_saved_state(work: str | os.PathLike[str]) -> bool:
    return len(StateHistory(Path(work, "steps"))) > 0


@contextmanager
def open_workspace(
    dataset: str | os.PathLike[str],
    work: str | os.PathLike[str] | None = None,
    *,
    features: str | None = None,
    clusters: int | None = None,
    strokes: bool = False,
    progress: Progress | None = None,
) -> Iterator[Workspace]:
    """Resume or create a workspace, and lock it against other processes.

    Args:
        dataset: The images or pages to label.
        work: The directory for the state. Default: a sibling of `dataset`.
        features: The descriptor for whole images. Default: that of the saved state, or the pixels.
        clusters: The initial number of clusters in a new workspace.
        strokes: Whether to label the strokes on the pages instead of whole images.
        progress: Called with the completed and total image counts.
    """
    if strokes and features:
        raise InputError("features: strokes are described by their shape and size; leave it out")
    data = open_data(dataset)
    directory = Path(work) if work else get_default_work_directory(dataset, strokes)
    if directory.resolve().is_relative_to(Path(dataset).resolve()):
        raise InputError(f"{directory}: lies inside {dataset}, which is only read; choose another --work")
    if not (directory / "steps").is_dir():
        require_empty_directory(directory)
    try:
        (directory / "steps").mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{directory}: is open in another `foxing cluster`; use that one's page, or stop it") from None
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}; choose another --work") from error
    with lock:
        history = StateHistory(directory / "steps")
        if clusters and len(history):
            logging.getLogger("foxing").warning(
                f"{directory} is resumed with its own clusters; --work NEW starts again"
            )
        collection = (
            StrokeCollection(data, progress)
            if strokes
            else ImageCollection(data, features, directory / "features.npz", progress)
        )
        yield Workspace(collection, history, clusters)
