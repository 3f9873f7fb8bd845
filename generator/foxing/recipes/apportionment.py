"""Apportions samples and assigns units to splits, so that a larger count never moves an earlier one."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial

from foxing.core import Seed


def apportion_count(count: int, weights: Sequence[float]) -> list[int]:
    """Return how many of the first `count` positions go to each of `weights`, by the Sainte-Laguë method.

    The k-th position of weight w has time (k - ½) / w, and ties go to the first weight. The order is therefore fixed,
    and any count is a prefix of it.
    """
    exact_weights = [Fraction(weight).limit_denominator(10**9) for weight in weights]
    half = Fraction(1, 2)
    start_time = max(0, count - len(exact_weights)) / sum(exact_weights, Fraction(0))
    counts = [int(start_time * weight + half) for weight in exact_weights]
    next_times = sorted(((counts[index] + half) / weight, index) for index, weight in enumerate(exact_weights))
    for _ in range(count - sum(counts)):
        index = next_times[0][1]
        counts[index] += 1
        heapq.heapreplace(next_times, ((counts[index] + half) / exact_weights[index], index))
    return counts


def locate_position(position: int, weights: Sequence[float]) -> tuple[int, int]:
    """Return the index of the weight that has `position` in `apportion_count`'s order, and its earlier positions'
    count.
    """
    before = apportion_count(position, weights)
    after = apportion_count(position + 1, weights)
    return next((index, count) for index, count in enumerate(before) if after[index] > count)


def assign_splits(units: Mapping[str, str | None], fractions: Mapping[str, float], seed: Seed) -> dict[str, str]:
    """Assign each unit to a split by weighted rendezvous hashing, so that no unit's split depends on another unit.

    The one exception is a split that would be empty: it takes one unit from a split that has several. With fewer
    units than splits, the splits with the largest `fractions` are filled first.

    Args:
        units: For each unit's key, its fixed split, or None.
        fractions: Each split's expected fraction of the units, up to a common factor.
        seed: Selects the hash function.
    """

    def compute_cost(unit: str, split: str) -> float:
        """An exponential variate whose rate is the split's fraction, so the minimum falls on a split in proportion."""
        digits = seed.derive_child(unit, split).derive_token()[1:]
        return -math.log((int(digits, 16) + 1) / 16 ** len(digits)) / fractions[split]

    assignment = {unit: fixed or min(fractions, key=partial(compute_cost, unit)) for unit, fixed in units.items()}
    counts = Counter(assignment.values())
    by_priority = sorted(fractions, key=lambda split: -fractions[split])
    for index, empty_split in enumerate(by_priority):
        if counts[empty_split]:
            continue
        free_units = [unit for unit, fixed in units.items() if not fixed]
        movable = [unit for unit in free_units if counts[assignment[unit]] > 1]
        movable = movable or [unit for unit in free_units if assignment[unit] in by_priority[index + 1 :]]
        if movable:
            moved = min(movable, key=partial(compute_cost, split=empty_split))
            counts[assignment[moved]] -= 1
            counts[empty_split] += 1
            assignment[moved] = empty_split
    return assignment
