"""Compact local features of a page that survive rescaling, recompression, warps and degradation."""

from functools import cache

import cv2
import numpy as np

from foxing.core import Array, get_image_size
from foxing.sources.scans.duplicates.normalisation import resize_to_area

FEATURE = np.dtype([("code", "<u8"), ("key", "<u4"), ("point", "<u2", 2)])
"""One SIFT feature in 16 bytes.

The Hamming distance between two `code`s estimates the angle between the descriptors. Each byte of `key` is a
cross-polytope hash of the descriptor. `point` is the position in the normalised ink.
"""
NO_FEATURES = np.empty(0, FEATURE)
MAX_FEATURES = 300
MIN_MATCHES = 14
"""Unrelated pages reach about 8 geometrically consistent matches by chance."""

_FEATURE_AREA = 160_000  # pixels; SIFT doubles the size, and finds words and groups of letters
_MIN_FEATURES = 40
_PRINCIPAL_COMPONENTS = 44
_CODE_BITS = 64
_KEY_BYTES = 4
_MAX_MATCH_DISTANCE = 16  # bits
_MAX_RESIDUAL = 20.0  # pixels by which bent paper may depart from a homography


def extract_features(ink: Array | None) -> Array:
    """The `FEATURE` records of normalised `ink`. There are none if it has too little content to identify a page."""
    if ink is None:
        return NO_FEATURES
    points, descriptors = _compute_sift(ink, MAX_FEATURES)
    if len(np.unique(points, axis=0)) < _MIN_FEATURES:
        return NO_FEATURES
    mean, projection = _get_projection()
    projected = ((descriptors - mean) @ projection).reshape(len(points), 1 + _KEY_BYTES, _CODE_BITS)
    vertices = np.concatenate([projected[:, 1:], -projected[:, 1:]], axis=2).argmax(2)
    features = np.empty(len(points), FEATURE)
    features["code"] = np.packbits(projected[:, 0] > 0, axis=1).view("<u8").ravel()
    features["key"] = vertices.astype(np.uint8).view("<u4").ravel()
    features["point"] = points.round().clip(0, np.iinfo(np.uint16).max)
    return features


def match_features(first: Array, second: Array) -> tuple[Array, Array] | None:
    """The points in `first` and in `second` of the features that match under one homography, or None if too few do."""
    if min(len(first), len(second)) < MIN_MATCHES:
        return None
    distances = np.bitwise_count(first["code"][:, None] ^ second["code"])
    nearest = distances.argmin(1)
    is_mutual = distances.argmin(0)[nearest] == np.arange(len(first))
    is_match = is_mutual & (distances.min(1) <= _MAX_MATCH_DISTANCE)
    if is_match.sum() < MIN_MATCHES:
        return None
    source = first["point"][is_match].astype(np.float32)
    target = second["point"][nearest[is_match]].astype(np.float32)
    homography, inliers = cv2.findHomography(source, target, cv2.USAC_DEFAULT, _MAX_RESIDUAL, maxIters=500)
    if homography is None or inliers.sum() < MIN_MATCHES:
        return None
    return source[inliers.ravel() > 0], target[inliers.ravel() > 0]


def _compute_sift(ink: Array, max_count: int) -> tuple[Array, Array]:
    """Positions and RootSIFT descriptors. Large features are preferred, since damage to strokes affects them least."""
    small = resize_to_area(ink, min(_FEATURE_AREA, ink.size))
    sift = cv2.SIFT.create(contrastThreshold=0.02)
    keypoints = sorted(sift.detect(small), key=lambda keypoint: -keypoint.response * keypoint.size)[:max_count]
    if not keypoints:
        return np.empty((0, 2)), np.empty((0, sift.descriptorSize()))
    described, raw_descriptors = sift.compute(small, keypoints)
    descriptors = np.asarray(raw_descriptors, np.float32)
    points = np.array([keypoint.pt for keypoint in described]) * np.divide(get_image_size(ink), get_image_size(small))
    return points, np.sqrt(descriptors / (descriptors.sum(1, keepdims=True) + 1))


@cache
def _get_projection() -> tuple[Array, Array]:
    """The mean descriptor, and a matrix that whitens descriptors and applies one random rotation for each hash.

    Descriptors of text are strongly correlated, and without whitening most of them fall into a few hash buckets.
    """
    rng = np.random.default_rng(0)
    pages = (_render_pseudo_text(letter_height, rng) for letter_height in (8, 12, 18, 30))
    descriptors = np.concatenate([_compute_sift(page, 2 * MAX_FEATURES)[1] for page in pages])
    variances, axes = np.linalg.eigh(np.cov(descriptors.T))
    axes = axes[:, -_PRINCIPAL_COMPONENTS:]
    axes *= np.sign(axes[np.abs(axes).argmax(0), np.arange(_PRINCIPAL_COMPONENTS)])  # LAPACK's signs are arbitrary
    shape = (_CODE_BITS, _PRINCIPAL_COMPONENTS)
    rotations = [np.linalg.qr(rng.normal(size=shape))[0].T for _ in range(1 + _KEY_BYTES)]
    return descriptors.mean(0), axes / np.sqrt(variances[-_PRINCIPAL_COMPONENTS:]) @ np.hstack(rotations)


def _render_pseudo_text(letter_height: int, rng: np.random.Generator) -> Array:
    """Ragged lines of random strokes, on which the whitening is fitted."""
    side = 800
    page = np.zeros((side, side), np.uint8)
    for top in range(letter_height, side - letter_height, 2 * letter_height):
        if rng.random() < 0.25:
            continue
        for left in range(int(rng.uniform(0, 0.3 * side)), int(rng.uniform(0.4 * side, side)), 3 * letter_height // 4):
            if rng.random() < 0.82:
                stroke = rng.random((5, 2)) * letter_height * (0.6, rng.choice([0.8, 0.8, 1.3])) + (left, top)
                cv2.polylines(page, [stroke.astype(np.int32)], False, 180, max(1, letter_height // 7), cv2.LINE_AA)
    return page
