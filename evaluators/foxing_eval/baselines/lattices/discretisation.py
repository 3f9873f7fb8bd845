"""Discretises features until samples that share all their intervals share their class.

A cell is a set of samples that no cut separates yet. The cells are the lattice's coatoms.
"""

import heapq

import numpy as np

from foxing.core import Array, compile_kernel
from foxing_eval.baselines.lattices.criteria import compute_gains, find_best_chi_square_cut, sum_cell_chi_squares

Cut = tuple[int, float]
"""A feature index and a threshold. Samples above the threshold are on the right."""
_CANDIDATE_COUNT = 16  # the best per-cell cuts, which are rescored over all cells


def find_global_cuts(table: Array, classes: Array, criterion: str) -> list[Cut]:
    """Repeatedly make the best cut of a whole interval by `criterion`, among those that split a mixed cell."""
    orders = np.argsort(table, axis=0, kind="stable").T
    cells = np.zeros(len(table), np.intp)
    cuts = list[Cut]()
    mixed = _find_mixed_cells(cells, classes)
    queue = list[tuple[float, int, int, int, int, int]]()

    def push_best_cut(feature: int, start: int, stop: int) -> None:
        rows = orders[feature, start:stop]
        values = table[rows, feature]
        if (is_separating := _find_separating_cuts(values, cells[rows], mixed)).any():
            # The small term breaks ties in favour of the widest gap.
            scores = np.where(
                is_separating, compute_gains(criterion, values, classes[rows]) + 1e-9 * np.diff(values), -np.inf
            )
            heapq.heappush(queue, (-scores.max(), feature, start, start + int(scores.argmax()) + 1, stop, len(cuts)))

    for feature in range(table.shape[1]):
        push_best_cut(feature, 0, len(table))
    while queue and mixed.any():
        _, feature, start, middle, stop, cut_count = heapq.heappop(queue)
        if cut_count < len(cuts):  # stale entry: later cuts can lower its score but never raise it
            push_best_cut(feature, start, stop)
            continue
        cuts.append((feature, table[orders[feature, middle - 1], feature]))
        cells = _split_cells(cells, table, cuts[-1])
        mixed = _find_mixed_cells(cells, classes)
        push_best_cut(feature, start, middle)
        push_best_cut(feature, middle, stop)
    return cuts


def find_local_cuts(table: Array, classes: Array, purity: float) -> list[Cut]:
    """Find the best χ² cut of each cell below `purity`, make the one with the highest total χ², and repeat."""
    cells = np.zeros(len(table), np.intp)
    cuts = list[Cut]()
    best_cuts = dict[bytes, tuple[float, int, float]]()
    while (is_impure := _find_mixed_cells(cells, classes, purity)[cells]).any():
        rows = np.flatnonzero(is_impure)
        rows = rows[np.argsort(cells[rows], kind="stable")]
        parts = np.split(rows, np.flatnonzero(np.diff(cells[rows])) + 1)
        best_cuts = {
            p.tobytes(): best_cuts.get(p.tobytes()) or find_best_chi_square_cut(table[p], classes[p]) for p in parts
        }
        candidates = [
            (feature, threshold) for _, feature, threshold in sorted(best_cuts.values(), reverse=True) if feature >= 0
        ][:_CANDIDATE_COUNT]
        if not candidates:
            break
        cuts.append(
            max(candidates, key=lambda c: sum_cell_chi_squares(cells[rows], classes[rows], table[rows, c[0]] <= c[1]))
        )
        cells = _split_cells(cells, table, cuts[-1])
    return cuts


def _split_cells(cells: Array, table: Array, cut: Cut) -> Array:
    return np.unique(2 * cells + (table[:, cut[0]] > cut[1]), return_inverse=True)[1]


def _find_mixed_cells(cells: Array, classes: Array, purity: float = 1) -> Array:
    """Return whether the fraction of each cell's majority class is below `purity`."""
    pairs, counts = np.unique(cells * (classes.max() + 1) + classes, return_counts=True)
    majority_counts = np.zeros(cells.max() + 1)
    np.maximum.at(majority_counts, pairs // (classes.max() + 1), counts)
    mixed: Array = majority_counts < purity * np.bincount(cells)
    return mixed


@compile_kernel
def _find_separating_cuts(values: Array, cells: Array, mixed: Array) -> Array:
    """Return whether a cut after each sorted value would split a mixed cell."""
    last_indices = np.zeros(len(mixed), np.intp)
    is_separating = np.zeros(len(values) - 1, np.bool_)
    furthest = 0
    for index in range(len(values)):
        last_indices[cells[index]] = index
    for index in range(len(values) - 1):
        if mixed[cells[index]]:
            furthest = max(furthest, last_indices[cells[index]])
        is_separating[index] = furthest > index and values[index] < values[index + 1]
    return is_separating
