"""Features of text patches that `fit` does not use: local binary patterns and gradient orientations."""

import cv2
import numpy as np

from foxing.core import Array, to_grey
from foxing.imaging import analyse_ink

PATCH_SIZE = 48
_NEIGHBOUR_OFFSETS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_ORIENTATION_BINS = 8
FEATURE_FAMILIES = {
    "finest texture": 10,
    "fine texture": 10,
    "coarse texture": 10,
    "colour texture": 10,
    "directions": 8,
}
"""The number of features in each family, in column order."""


def extract_patch_features(image: Array, count: int, rng: np.random.Generator) -> Array:
    """Return a feature row for each of `count` random patches of `image`, preferring those with 4% to 60% ink.

    Both sides of `image` must be at least `PATCH_SIZE`.
    """
    ink = analyse_ink(image)
    grey = to_grey(image)
    corners = rng.integers(np.subtract(grey.shape, PATCH_SIZE - 1), size=(30 * count, 2))
    fractions = cv2.blur(ink.mask * np.uint8(255), (PATCH_SIZE, PATCH_SIZE), anchor=(0, 0))[tuple(corners.T)] / 255
    corners = corners[np.argsort((fractions < 0.04) | (fractions > 0.6), kind="stable")[:count]]
    rows, columns = (corners[:, axis, None] + np.arange(PATCH_SIZE) for axis in (0, 1))
    indices = rows[:, :, None], columns[:, None, :]
    greys = grey[indices].astype(np.int16)
    colours = np.atleast_3d(image)[indices].astype(np.int16)
    half_size = _downsample_patches(greys)
    chroma = _downsample_patches(colours[..., 0] - colours[..., -1])
    fractions = np.hstack(
        [
            *map(_compute_lbp_histograms, (greys, half_size, _downsample_patches(half_size), chroma)),
            _compute_orientation_histograms(half_size),
        ]
    )
    roots: Array = np.sqrt(fractions)  # stabilises the variance of rare and common patterns
    return roots


def _downsample_patches(patches: Array) -> Array:
    sums: Array = patches[:, ::2, ::2] + patches[:, 1::2, ::2] + patches[:, ::2, 1::2] + patches[:, 1::2, 1::2]
    return sums


def _compute_lbp_histograms(patches: Array) -> Array:
    """Return the frequencies of the ten rotation-invariant uniform patterns of 8 neighbours (Ojala et al. 2002)."""
    side = patches.shape[1]
    centre = patches[:, 1:-1, 1:-1]
    ring = np.array([patches[:, 1 + y : side - 1 + y, 1 + x : side - 1 + x] >= centre for y, x in _NEIGHBOUR_OFFSETS])
    transitions = (ring != np.roll(ring, 1, axis=0)).sum(0, np.uint8)
    return _compute_normalised_histograms(
        np.where(transitions <= 2, ring.sum(0, np.uint8), 9), np.ones(centre.shape), 10
    )


def _compute_orientation_histograms(patches: Array) -> Array:
    gradient_y, gradient_x = np.gradient(patches.astype(np.float32), axis=(1, 2))
    bins = np.round(np.arctan2(gradient_y, gradient_x) / np.pi * _ORIENTATION_BINS).astype(int) % _ORIENTATION_BINS
    return _compute_normalised_histograms(bins, np.hypot(gradient_y, gradient_x) + 1e-6, _ORIENTATION_BINS)


def _compute_normalised_histograms(bins: Array, weights: Array, count: int) -> Array:
    flat_bins = bins + count * np.arange(len(bins))[:, None, None]
    sums = np.bincount(flat_bins.ravel(), weights.ravel(), count * len(bins)).reshape(-1, count)
    fractions: Array = sums / sums.sum(1, keepdims=True)
    return fractions
