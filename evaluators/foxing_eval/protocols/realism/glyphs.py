"""The permutation test on glyphs (Kanungo et al. 2000), by the mean distance to the nearest glyph of the other set."""

from collections.abc import Sequence

import cv2
import numpy as np

from foxing.core import Array
from foxing.fitting import TextLayout

_GLYPH_SIZE = 32  # px; the x-height is scaled to half of it
# The largest distances are dropped: they come from blots, and from letters that the other set lacks.
_TRIMMED_FRACTION = 0.1


def extract_glyphs(layout: TextLayout, count: int, rng: np.random.Generator) -> Array:
    """Sample up to `count` components of about the x-height, and return them centred, scaled and flattened to bits."""
    _, labels, stats, centres = cv2.connectedComponentsWithStats(layout.letters.view(np.uint8))
    widths, heights = stats[1:, 2:4].T / layout.height
    candidates = 1 + np.flatnonzero((np.abs(heights - 1) < 0.25) & (widths < 1.6))
    glyphs = []
    scale = _GLYPH_SIZE / 2 / layout.height
    for component in rng.permutation(candidates if len(candidates) else np.arange(1, len(stats)))[:count]:
        left, top, width, height = stats[component, :4]
        mask = (labels[top : top + height, left : left + width] == component) * np.uint8(255)
        x, y = (_GLYPH_SIZE - 1) / 2 - scale * (centres[component] - (left, top))
        glyphs.append(
            cv2.warpAffine(mask, np.array([[scale, 0, x], [0, scale, y]]), (_GLYPH_SIZE, _GLYPH_SIZE)).ravel() > 127
        )
    return np.array(glyphs)


def compute_glyph_distances(glyphs: Sequence[Array], labels: Array) -> Array:
    """For each permutation of `labels`, return the trimmed mean Hamming distance as a fraction of the pixels."""
    bits = np.concatenate(glyphs).astype(np.float32)
    counts = [len(values) for values in glyphs]
    ink_counts = bits.sum(1)
    hamming = ink_counts[:, None] + ink_counts - 2 * bits @ bits.T
    page_distances = np.minimum.reduceat(hamming, np.cumsum([0, *counts[:-1]]), axis=1)
    pages = np.repeat(np.arange(len(glyphs)), counts)
    kept_count = max(1, round((1 - _TRIMMED_FRACTION) * len(bits)))
    permutations, inverse = np.unique(labels, axis=0, return_inverse=True)
    nearest = (np.where(real[pages, None] != real, page_distances, np.inf).min(1) for real in permutations)
    means: Array = (
        np.array([np.sort(values)[:kept_count].mean() for values in nearest])[inverse.ravel()] / _GLYPH_SIZE**2
    )
    return means
