"""Warps one page's ink onto another's, following the bends of the paper."""

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size

_GRID_STEP = 24  # pixels between the nodes of the displacement field
_NEIGHBOUR_COUNT = 7
_MIN_FLOW_SIDE = 64  # pixels; DIS needs a few patches on each side


def align_ink(reference: Array, other: Array, source: Array, target: Array) -> tuple[Array, Array]:
    """`other` in the frame of `reference`, and the mask of the pixels that it covers.

    Args:
        reference: The normalised ink of one page.
        other: That of the other page.
        source: N×2 matched points in `reference`.
        target: The corresponding points in `other`.
    """
    width, height = get_image_size(reference)
    homography, _ = cv2.findHomography(source, target)
    if homography is None:
        return np.zeros_like(reference), np.zeros(reference.shape, bool)
    pixels = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
    residuals = target - cv2.perspectiveTransform(source[None], homography)[0]
    mapping = cv2.perspectiveTransform(pixels, homography) + _interpolate_residuals(source, residuals, (width, height))
    if min(width, height) >= _MIN_FLOW_SIDE:
        positions = pixels + _compute_flow(reference, _remap_image(other, mapping))
        mapping = cv2.remap(mapping, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return _remap_image(other, mapping), _remap_image(np.ones_like(other), mapping) > 0


def _interpolate_residuals(points: Array, residuals: Array, size: Size) -> Array:
    """A smooth displacement field of `size` from the median of the nearest `residuals`, which rejects outliers."""
    columns, rows = (np.linspace(0, side, 2 * (side // _GRID_STEP + 1) + 1)[1::2] for side in size)
    distances = np.square(rows[:, None, None] - points[:, 1]) + np.square(columns[:, None] - points[:, 0])
    nearest = np.argpartition(distances, _NEIGHBOUR_COUNT, axis=2)[..., :_NEIGHBOUR_COUNT]
    return cv2.resize(cv2.GaussianBlur(np.median(residuals[nearest], axis=2), (0, 0), 1.5), size)


def _compute_flow(reference: Array, warped: Array) -> Array:
    """Optical flow with patches larger than a letter, so that it cannot deform one word into another."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    estimator.setFinestScale(1)
    estimator.setPatchSize(16)
    estimator.setPatchStride(8)
    estimator.setVariationalRefinementIterations(0)
    return estimator.calc(reference, warped, np.zeros((*reference.shape, 2), np.float32))


def _remap_image(image: Array, mapping: Array) -> Array:
    return cv2.remap(image, mapping, None, cv2.INTER_LINEAR)
