"""Finds ink that a page-wide threshold misses: text too sparse for the histogram, and text in a deep shadow."""

import cv2
import numpy as np

from foxing.core import Array, get_image_size

# Intensities are relative to the nearby paper's, unless they are in grey levels.
_MIN_MASKED_CONTRAST = 0.08
_MIN_UNMASKED_CONTRAST = 0.2
_GRAIN_QUANTILE = 0.003
_GRAIN_MARGIN = 0.08
_CORE_QUANTILE = 0.25  # of the ink's intensities: the centre of a stroke
_MAX_CANDIDATE_COUNT = 500
_MIN_GLYPH_AREA = 12  # px
_MIN_GLYPH_ELONGATION = 3.0  # the area over the squared maximum width; under 1 for a disk
_MIN_WORD_ELONGATION = 12.0  # the sum over adjacent glyphs

_MIN_SHADOW_INTENSITY = 0.1  # of the lit paper; a darker area is a border whatever it contains
_SHADOW_INK_THRESHOLD = 0.6
_MIN_SHADOW_CONTRAST = 12  # grey levels
_MIN_SHADOW_INK_FRACTION = 0.01
_MIN_SHADOW_PAPER_FRACTION = 0.6
_BARE_PAPER_INTENSITY = 0.8


def estimate_sparse_threshold(grey: Array, sampled_grey: Array, paper: Array, ink_mask: Array | None) -> float:
    """Return the relative intensity below which a pixel is ink, or 0 if the page has no text.

    `grey` is the page, dark on light, and `sampled_grey` is a subsample of it. `paper` is the paper's intensity at each
    pixel of the subsample, and 0 on a border. `ink_mask` is the known ink, if any; without it, the darkest connected
    components count as text if they have the shape of a word.
    """
    on_paper = paper > 0
    if not on_paper.any():
        return 0.0
    counts = cv2.calcHist([cv2.divide(sampled_grey, paper, scale=255)], [0], on_paper.view(np.uint8), [256], [0, 256])
    cumulative = np.cumsum(counts) / counts.sum()
    grain_intensity, paper_intensity = np.searchsorted(cumulative, (_GRAIN_QUANTILE, 0.5)) / 255
    full_paper = cv2.resize(paper, get_image_size(grey), interpolation=cv2.INTER_LINEAR)
    if ink_mask is not None:
        ink_indices = np.flatnonzero(ink_mask)
    else:
        limit = min(paper_intensity - _MIN_UNMASKED_CONTRAST, grain_intensity - _GRAIN_MARGIN)
        ink_indices = _find_word_pixels(
            cv2.compare(grey, cv2.convertScaleAbs(full_paper, alpha=max(limit, 0)), cv2.CMP_LT)
        )
    ink_indices = ink_indices[full_paper.take(ink_indices) > 0]
    if not len(ink_indices):
        return 0.0
    ink_intensity = np.quantile(grey.take(ink_indices) / full_paper.take(ink_indices), _CORE_QUANTILE)
    if paper_intensity - ink_intensity < _MIN_MASKED_CONTRAST:
        return 0.0
    # The midpoint alone would include the grain's dark tail, which outnumbers faint, sparse ink.
    midpoint = (ink_intensity + paper_intensity) / 2
    below_grain = max(grain_intensity - _GRAIN_MARGIN / 2, (ink_intensity + midpoint) / 2)
    return float(min(midpoint, below_grain))


def _find_word_pixels(candidates: Array) -> Array:
    """Return the flat indices of the pixels in `candidates` that form a word: thin components side by side."""
    contours = cv2.findContours(candidates, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = sorted((cv2.boundingRect(contour) for contour in contours), key=lambda box: -box[2] * box[3])
    centres = []
    sizes = []
    elongations = []
    indices = []
    for left, top, width, height in boxes[:_MAX_CANDIDATE_COUNT]:
        patch = candidates[top : top + height, left : left + width]
        area = cv2.countNonZero(patch)
        if area < _MIN_GLYPH_AREA:
            continue
        max_width = 2 * cv2.distanceTransform(np.pad(patch, 1), cv2.DIST_L2, 3).max() - 0.5
        if area < _MIN_GLYPH_ELONGATION * max_width**2:
            continue
        rows, columns = np.nonzero(patch)
        centres.append(complex(left + width / 2, top + height / 2))
        sizes.append(max(width, height))
        elongations.append(area / max_width**2)
        indices.append((rows + top) * candidates.shape[1] + columns + left)
    adjacent = np.abs(np.subtract.outer(centres, centres)) < np.add.outer(sizes, sizes)
    in_word = adjacent @ np.array(elongations) >= _MIN_WORD_ELONGATION
    return np.concatenate([np.empty(0, np.intp), *(indices[index] for index in np.flatnonzero(in_word))])


def restore_shadowed_paper(paper: Array, sampled_grey: Array, background: Array, lit_intensity: float) -> bool:
    """Turn each dark area that contains text back into paper, and return whether there was one.

    `paper` is 0 in the dark areas, and is modified in place. `sampled_grey` is the page and `background` is the page
    without its strokes, both at the size of `paper`. `lit_intensity` is the paper's grey level outside shadows.
    """
    dark = (paper == 0) & (background >= _MIN_SHADOW_INTENSITY * lit_intensity)
    if not dark.any():
        return False
    label_count, labels = cv2.connectedComponents(dark.view(np.uint8))
    dark_labels = labels[dark]
    dark_grey = sampled_grey[dark].astype(np.float32)
    dark_background = background[dark].astype(np.float32)
    is_ink = dark_grey < np.minimum(_SHADOW_INK_THRESHOLD * dark_background, dark_background - _MIN_SHADOW_CONTRAST)
    is_bare = dark_grey >= _BARE_PAPER_INTENSITY * dark_background
    areas = np.bincount(dark_labels, minlength=label_count)
    has_ink = np.bincount(dark_labels[is_ink], minlength=label_count) > _MIN_SHADOW_INK_FRACTION * areas
    has_paper = np.bincount(dark_labels[is_bare], minlength=label_count) > _MIN_SHADOW_PAPER_FRACTION * areas
    is_shadow = has_ink & has_paper
    np.copyto(paper, background, where=is_shadow[labels])
    return bool(is_shadow.any())
