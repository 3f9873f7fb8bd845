"""BIRCH's leaf entries (Zhang et al. 1996). scikit-learn's implementation does not expose their members."""

import numpy as np

from foxing.core import Array, compile_kernel
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

_BRANCHING = 50
_SAMPLE_SIZE = 2000  # points used in the threshold search
_POINTS_PER_ENTRY = 3  # target mean within that sample


def compute_leaf_entries(points: Array, threshold: float | None = None, min_entries: int = 1) -> Array:
    """Return the index of each point's leaf entry.

    Args:
        points: An N×D array.
        threshold: The maximum radius of an entry. Default: found by bisection.
        min_entries: The minimum number of entries that the bisection aims for.
    """
    if threshold is None:
        sample = points[np.random.default_rng(0).permutation(len(points))[: max(_SAMPLE_SIZE, 2 * min_entries)]]
        target_count = max(len(sample) / _POINTS_PER_ENTRY, min_entries)
        threshold = 0.0
        high = float(np.sqrt(sample.var(axis=0).sum()))
        for _ in range(9):
            middle = (threshold + high) / 2
            enough = len(np.unique(_build_tree(sample, middle**2, _BRANCHING))) >= target_count
            threshold, high = (middle, high) if enough else (threshold, middle)
    return np.unique(_build_tree(points, threshold**2, _BRANCHING), return_inverse=True)[1]


def split_impure_entries(points: Array, entries: Array, groups: Array) -> Array:
    """Split each of `entries` that has points of several `groups`. A point of group -1 joins the nearest seed."""
    marked = np.flatnonzero(groups >= 0)
    entries = entries.copy()
    count = entries.max() + 1
    seeds, seed_of = np.unique(np.column_stack([entries[marked], groups[marked]]), axis=0, return_inverse=True)
    impure = np.flatnonzero(np.bincount(seeds[:, 0], minlength=count) > 1)
    if not len(impure):
        return entries
    centres = compute_group_means(points[marked], seed_of)[0]
    nearest = np.full(len(points), -1)
    nearest[marked] = seed_of
    order = np.argsort(entries, kind="stable")
    spans, runs = (np.searchsorted(keys, [impure, impure + 1]).T for keys in (entries[order], seeds[:, 0]))
    for (start, stop), (first_seed, end_seed) in zip(spans, runs, strict=True):
        members = order[start:stop]
        closest = compute_squared_distances(points[members], centres[first_seed:end_seed]).argmin(axis=1)
        part = np.where(nearest[members] >= 0, nearest[members] - first_seed, closest)
        entries[members[part > 0]] = count + part[part > 0] - 1
        count += end_seed - first_seed - 1
    return entries


@compile_kernel
def _build_tree(points: Array, max_squared_radius: float, branching: int) -> Array:
    """Insert `points` and return their entries. Entries and nodes share a table of size, centre and scatter."""
    capacity = 2 * len(points) + 2  # untouched rows cost no memory
    centres = np.empty((capacity, points.shape[1]), np.float32)
    sizes = np.zeros(capacity)
    scatter = np.zeros(capacity)
    children = np.empty((capacity, branching + 1), np.int32)
    counts = np.zeros(capacity, np.int64)
    entries = np.empty(len(points), np.int64)
    path = np.zeros(capacity, np.int64)
    height = 1
    rows = 1
    for index in range(len(points)):
        point = points[index]
        best_distance = np.inf
        for depth in range(height):
            best_distance = np.inf
            for child in children[path[depth], : counts[path[depth]]]:
                distance = _compute_squared_distance(point, centres[child])
                if distance < best_distance:
                    path[depth + 1] = child
                    best_distance = distance
        entry = path[height]
        new_scatter = scatter[entry] + best_distance * sizes[entry] / (sizes[entry] + 1) if index else np.inf
        if new_scatter <= max_squared_radius * (sizes[entry] + 1):
            scatter[entry] = new_scatter
        else:
            _append_child(children, counts, path[height - 1], rows)
            path[height] = rows
            rows = rows + 1
        entries[index] = path[height]
        for row in path[: height + 1]:
            _update_centre(centres, sizes, row, point, 1.0)
        for depth in range(height - 1, -1, -1):
            if counts[path[depth]] > branching:
                _split_node(children, counts, centres, sizes, path[depth], rows)
                _append_child(children, counts, path[depth - 1] if depth else rows + 1, rows)
                rows += 1
                if not depth:
                    _append_child(children, counts, rows, path[0])
                    path[0] = rows
                    height = height + 1
                    rows = rows + 1
    return entries


@compile_kernel
def _split_node(children: Array, counts: Array, centres: Array, sizes: Array, node: int, new: int) -> None:
    """Split `node`, using its two most distant children as the seeds of `node` and `new`."""
    members = children[node].copy()
    first = children[node, 0]
    second = children[node, 1]
    max_distance = 0.0
    for a in members:
        for b in members:
            distance = _compute_squared_distance(centres[a], centres[b])
            if distance > max_distance:
                first = a
                second = b
                max_distance = distance
    counts[node] = 0
    sizes[node] = 0
    for child in members:
        stays = child != second and _compute_squared_distance(
            centres[child], centres[first]
        ) <= _compute_squared_distance(centres[child], centres[second])
        _append_child(children, counts, node if stays else new, child)
        _update_centre(centres, sizes, node if stays else new, centres[child], sizes[child])


@compile_kernel
def _append_child(children: Array, counts: Array, node: int, child: int) -> None:
    children[node, counts[node]] = child
    counts[node] += 1


@compile_kernel
def _update_centre(centres: Array, sizes: Array, row: int, point: Array, weight: float) -> None:
    for axis in range(len(point)):
        previous = centres[row, axis] if sizes[row] else 0.0
        centres[row, axis] = previous + (point[axis] - previous) * weight / (sizes[row] + weight)
    sizes[row] += weight


@compile_kernel
def _compute_squared_distance(first: Array, second: Array) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total
