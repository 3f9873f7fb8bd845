"""Searches for minimal degradation levels at which a predicate fails, with few trials."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

TICKS_PER_LEVEL = 10
"""The search resolution: one tick is a tenth of a level."""
_MAX_TICKS = 5 * TICKS_PER_LEVEL

Levels = tuple[int, ...]
"""The level of each step in ticks; 0 disables the step."""


def find_minimal_failure(
    detect_failures: Callable[[list[tuple[int, Levels]]], list[bool]], pages: Sequence[int], step_count: int
) -> tuple[int, Levels] | None:
    """Return the failing page and levels with the lowest sum that the search finds, or None.

    It bisects each step alone and all steps together, and then minimises both results. Failure need not be monotonic
    in the level, so the result is a local minimum: no step can be removed or lowered by one tick.

    Args:
        detect_failures: Runs a batch of (page, levels) trials, and returns whether each one fails.
        pages: The indices of the pages to try.
        step_count: The number of degradation steps.
    """
    single_steps = [
        (page, tuple(int(index == step) for index in range(step_count))) for page in pages for step in range(step_count)
    ]
    all_steps = [(page, (1,) * step_count) for page in pages] if step_count > 1 else []
    solutions = [
        _minimise_levels(detect_failures, *solution)
        for solution in (
            _bisect_candidates(detect_failures, single_steps),
            _bisect_candidates(detect_failures, all_steps),
        )
        if solution
    ]
    return min(solutions, key=lambda solution: (sum(solution[1]), np.count_nonzero(solution[1])), default=None)


def _bisect_candidates(
    detect_failures: Callable[..., list[bool]], candidates: list[tuple[int, Levels]]
) -> tuple[int, Levels] | None:
    """Bisect the level for all `candidates` at once, discarding those that pass where another fails."""
    passing_level = 0
    failing_level = _MAX_TICKS + 1
    while candidates and failing_level - passing_level > 1:
        level = (
            _MAX_TICKS
            if passing_level > _MAX_TICKS / 2 and failing_level > _MAX_TICKS
            else (passing_level + failing_level) // 2
        )
        failed = detect_failures(
            [(page, tuple(level * is_enabled for is_enabled in levels)) for page, levels in candidates]
        )
        if any(failed):
            candidates = [candidate for candidate, has_failed in zip(candidates, failed, strict=True) if has_failed]
            failing_level = level
        else:
            passing_level = level
    return (
        (candidates[0][0], tuple(failing_level * is_enabled for is_enabled in candidates[0][1]))
        if failing_level <= _MAX_TICKS
        else None
    )


def _minimise_levels(detect_failures: Callable[..., list[bool]], page: int, levels: Levels) -> tuple[int, Levels]:
    """Remove unnecessary steps in groups of halving size, and then bisect the level of each remaining step."""

    def replace_levels(changes: Mapping[int, int]) -> Levels:
        return tuple(changes.get(index, level) for index, level in enumerate(levels))

    previous = None
    while levels != previous:
        previous = levels
        size = int(np.count_nonzero(levels))
        while size > 1:
            size = math.ceil(size / 2)
            enabled = np.flatnonzero(levels).tolist()
            for start in range(0, len(enabled), size):
                if (
                    any(reduced := replace_levels(dict.fromkeys(enabled[start : start + size], 0)))
                    and detect_failures([(page, reduced)])[0]
                ):
                    levels = reduced
        for index in np.flatnonzero(levels).tolist():
            passing_level = 0
            while levels[index] - passing_level > 1:
                lower = replace_levels({index: (passing_level + levels[index]) // 2})
                levels, passing_level = (
                    (lower, passing_level) if detect_failures([(page, lower)])[0] else (levels, lower[index])
                )
    return page, levels
