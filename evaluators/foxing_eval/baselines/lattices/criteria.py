"""Criteria that score a cut after each value of a sorted feature. Classes are integers from 0."""

import numpy as np

from foxing.core import Array, compile_kernel

CRITERIA = ("hotelling", "entropy", "distance")
RIDGE = 0.1  # added to the within-class variance of a standardised feature, which is 0 with one sample per class


def compute_gains(criterion: str, values: Array, classes: Array) -> Array:
    """Return the gain of each cut of `values` (equations 3 to 5 of the paper). `hotelling` assumes unit variance."""
    if criterion == "distance":
        return np.diff(values)
    compute_prefix = _compute_prefix_hotelling if criterion == "hotelling" else _compute_prefix_entropy
    prefix_scores = compute_prefix(values, classes)
    suffix_scores = compute_prefix(values[::-1].copy(), classes[::-1].copy())[::-1]
    fractions = np.arange(1, len(values)) / len(values)
    gains: Array = prefix_scores[-1] - fractions * prefix_scores[:-1] - (1 - fractions) * suffix_scores[1:]
    return gains


@compile_kernel
def _compute_prefix_hotelling(values: Array, classes: Array) -> Array:
    """Return the ratio of between-class to within-class variance for each prefix."""
    sums = np.zeros(classes.max() + 1)
    counts = np.zeros(classes.max() + 1)
    ratios = np.empty(len(values))
    total = squares = explained = 0.0
    for index in range(len(values)):
        value = values[index]
        label = classes[index]
        size = index + 1
        explained += (sums[label] + value) ** 2 / (counts[label] + 1) - sums[label] ** 2 / max(counts[label], 1)
        sums[label] = sums[label] + value
        counts[label] = counts[label] + 1
        total = total + value
        squares = squares + value**2
        ratios[index] = (explained - total**2 / size) / (squares - explained + RIDGE * size)
    return ratios


@compile_kernel
def _compute_prefix_entropy(values: Array, classes: Array) -> Array:
    """Return the class entropy of each prefix, in bits."""
    counts = np.zeros(classes.max() + 1)
    entropies = np.empty(len(values))
    total = 0.0
    for index in range(len(values)):
        count = counts[classes[index]]
        total += (count + 1) * np.log2(count + 1) - count * np.log2(max(count, 1))
        counts[classes[index]] = count + 1
        entropies[index] = np.log2(index + 1) - total / (index + 1)
    return entropies


@compile_kernel
def find_best_chi_square_cut(table: Array, classes: Array) -> tuple[float, int, float]:
    """Return the χ², feature and threshold of the best cut, or (0, -1, 0) if there is no cut."""
    totals = np.bincount(classes)
    size = len(classes)
    best = (0.0, -1, 0.0)
    for feature in range(table.shape[1]):
        values = table[:, feature]
        left = np.zeros(len(totals))
        squares = 0.0
        order = np.argsort(values)
        for index in range(1, size):
            label = classes[order[index - 1]]
            low = values[order[index - 1]]
            high = values[order[index]]
            squares += (2 * left[label] + 1) / totals[label]
            left[label] += 1
            # The small term breaks ties in favour of the widest gap.
            score = size * (size * squares - index**2) / (index * (size - index)) + 1e-6 * (high - low)
            if low < high and (score > best[0] or best[1] < 0):
                best = (score, feature, low + (high - low) / 2 if low + (high - low) / 2 < high else low)
    return best


def sum_cell_chi_squares(cells: Array, classes: Array, left: Array) -> float:
    """Return the χ² of the cut whose left side is the mask `left`, summed over `cells`."""
    width = classes.max() + 1
    pairs, inverse = np.unique(cells * width + classes, return_inverse=True)
    squares = np.bincount(pairs // width, np.bincount(inverse, left) ** 2 / np.bincount(inverse))
    sizes = np.bincount(cells)
    lefts = np.bincount(cells, left)
    return float(np.sum(sizes * (sizes * squares - lefts**2) / np.maximum(lefts * (sizes - lefts), 1)))
