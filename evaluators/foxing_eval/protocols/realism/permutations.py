"""Permutes the real and synthetic labels. Whole pages are permuted, since their patches and glyphs are dependent."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from foxing.core import Array, Sample

PERMUTATION_COUNT = 999


class SourceMatcher:
    """Gives a page and its copies the same source id in both sets. The real pages must be resolved first."""

    def __init__(self) -> None:
        self._by_pixels = dict[bytes, str]()
        self._by_stem = dict[str, set[str]]()

    def resolve_source(self, page: Sample, is_real: bool) -> str:
        """Match `page` by its pixels or its file stem, since a copy may have another directory or file format."""
        source = str(page.source_id)
        same_stem = self._by_stem.setdefault(re.sub(r"^.*/|\.\w+(?=#|$)", "", source), set())
        if not is_real and len(same_stem) == 1:
            (source,) = same_stem
        source = self._by_pixels.setdefault(blake2b(page.image.data).digest(), source)
        if is_real:
            same_stem.add(source)
        return source


def permute_labels(is_real: Array, sources: Sequence[str], rng: np.random.Generator) -> Array:
    """Return rows of permutations of `is_real`; the first is the identity. Pages of one source swap only with each
    other.

    `scipy.stats.permutation_test` cannot mix paired and unpaired observations.
    """
    is_paired = _find_paired_pages(sources)
    pages = np.arange(len(is_real))
    blocks = [pages[np.equal(sources, source)] for source in dict.fromkeys(np.array(sources)[is_paired])]
    rows = np.tile(is_real, (PERMUTATION_COUNT + 1, 1))
    for block in [*blocks, pages[~is_paired]]:
        rows[1:, block] = rng.permuted(rows[1:, block], axis=1)
    return rows


def compute_p_value(statistics: Array) -> float:
    """Return the fraction of `statistics` that are at least the first, which is the observed value."""
    return float(np.mean(statistics >= statistics[0] - 1e-9))


def compute_min_p_value(is_real: Array, sources: Sequence[str]) -> float:
    """Return the lowest attainable p-value. A permutation and its complement have the same statistic."""
    is_paired = _find_paired_pages(sources)
    unpaired_count = int((~is_paired).sum())
    unpaired_real_count = int(is_real[~is_paired].sum())
    permutation_count: int = 2 ** (int(is_paired.sum()) // 2) * math.comb(unpaired_count, unpaired_real_count)
    return max((2 if unpaired_count == 2 * unpaired_real_count else 1) / permutation_count, 1 / (PERMUTATION_COUNT + 1))


def _find_paired_pages(sources: Sequence[str]) -> Array:
    counts = Counter(sources)
    return np.array([counts[source] > 1 for source in sources])
