"""The co-occurrence network, which maps a rare term to a term of the profiles."""

from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from foxing.core import Array

_MAX_BLOCK_SIZE = 2_000_000  # cosines computed at once, which bounds the memory
_MIN_COSINE = 0.5  # for two terms to be linked


def find_nearest_terms(occurrences: Any, unknown: Array, known: Array) -> tuple[Array, Array, Array]:
    """Return the unknown terms that have a link, the known term of each, and their cosine similarity.

    Args:
        occurrences: A sparse matrix of messages by terms.
        unknown: The columns to link.
        known: The columns that they may be linked to.
    """
    if not len(unknown) or not len(known):
        return unknown[:0], known[:0], np.empty(0)
    vectors = normalize((occurrences > 0).astype(np.float32).T.tocsr())
    profile = vectors[known].T.tocsr()
    nearest_indexes = []
    cosines = []
    for block_terms in np.array_split(unknown, min(len(unknown), 1 + len(unknown) * len(known) // _MAX_BLOCK_SIZE)):
        block = (vectors[block_terms] @ profile).toarray()
        nearest_indexes.append(block.argmax(1))
        cosines.append(block.max(1))
    linked = np.concatenate(cosines) >= _MIN_COSINE
    return unknown[linked], known[np.concatenate(nearest_indexes)[linked]], np.concatenate(cosines)[linked]
