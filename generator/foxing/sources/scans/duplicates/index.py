"""Proposes a few candidates for each page, with a fixed amount of work per feature.

All features are sorted by their locality-sensitive key, and each is compared with its neighbours in that order only.
A feature that many pages share, as a template's are, therefore costs no more than a rare one, and its vote counts less.
"""

from collections.abc import Sequence

import numpy as np

from foxing.core import Array

CANDIDATE_COUNT = 6
NO_CANDIDATE = -1

_WINDOW = np.array([sign * offset for offset in range(1, 13) for sign in (-1, 1)])  # the nearest first
_MAX_DISTANCE = 14  # bits
_DISTANCE_SCALE = 10.0
_MIN_VOTES = 0.5
_KEY_BITS = 32


def find_candidates(features: Sequence[Array], key_rotation: int = 0) -> Array:
    """For each page, `CANDIDATE_COUNT` page indices, best first and padded with `NO_CANDIDATE`.

    Args:
        features: Each page's `FEATURE` records.
        key_rotation: The bits by which keys are rotated. Each rotation gives another order, and so other neighbours.
    """
    candidates = np.full((len(features), CANDIDATE_COUNT), NO_CANDIDATE, np.int32)
    starts = np.cumsum([0, *map(len, features)])
    positions = _sort_by_key(features, starts, key_rotation)
    codes = np.empty(len(positions), np.uint64)
    owners = np.empty(len(positions), np.int32)
    for page, records in enumerate(features):
        page_positions = positions[starts[page] : starts[page + 1]]
        codes[page_positions] = records["code"]
        owners[page_positions] = page
    for page, records in enumerate(features):
        if not len(records):
            continue
        neighbours = (positions[starts[page] : starts[page + 1], None] + _WINDOW) % len(codes)
        distances = np.bitwise_count(codes[neighbours] ^ records["code"][:, None])
        neighbour_pages = owners[neighbours]
        distances[neighbour_pages == page] = _MAX_DISTANCE + 1
        best = _count_votes(neighbour_pages, distances)
        candidates[page, : len(best)] = best
    return candidates


def _sort_by_key(features: Sequence[Array], starts: Array, key_rotation: int) -> Array:
    """The position of each feature in the order of the keys."""
    entries = np.arange(starts[-1], dtype=np.uint64)
    for page, records in enumerate(features):
        keys = records["key"].astype(np.uint64)
        rotated = keys << key_rotation | keys >> (_KEY_BITS - key_rotation)
        entries[starts[page] : starts[page + 1]] |= rotated << _KEY_BITS
    entries.sort()
    order = entries.astype(np.uint32)
    del entries  # the largest array
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order), dtype=np.uint32)
    return positions


def _count_votes(neighbour_pages: Array, distances: Array) -> Array:
    """The pages with the most votes. Each feature votes for its closest neighbour, less so if it has many."""
    match_counts = (distances <= _MAX_DISTANCE).sum(1)
    voters = np.flatnonzero(match_counts)
    closest = distances[voters].argmin(1)
    weights = np.exp(-np.square(distances[voters, closest] / _DISTANCE_SCALE)) / match_counts[voters]
    pages, inverse = np.unique(neighbour_pages[voters, closest], return_inverse=True)
    votes = np.bincount(inverse, weights, len(pages))
    best = np.argsort(-votes, kind="stable")[:CANDIDATE_COUNT]
    chosen: Array = pages[best[votes[best] >= min(_MIN_VOTES, votes.max(initial=0))]]
    return chosen
