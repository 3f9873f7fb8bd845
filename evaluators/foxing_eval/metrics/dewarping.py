"""Similarity of a dewarped page to the flat page. Both are greyscale uint8 images of the same size."""

import cv2
import numpy as np

from foxing.core import Array

COMPARISON_AREA = 598_400
"""The pixel count to which the dewarping literature scales pages before comparing them."""

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_WINDOW_SIZE = 11
_UNMATCHED_DISTANCE = 50.0


def ms_ssim(truth: Array, prediction: Array) -> float:
    """Return the multi-scale structural similarity (Wang, Simoncelli and Bovik 2003) of `truth` and `prediction`.

    Both are greyscale uint8 images of the same size. Small images use fewer scales.
    """
    scales = _SCALE_WEIGHTS[: max(1, int(np.log2(min(truth.shape) / _WINDOW_SIZE)) + 1)]
    first = truth.astype(np.float64)
    second = prediction.astype(np.float64)
    total = 1.0
    for scale_number, weight in enumerate(scales, 1):
        luminance, structure = _compute_ssim_terms(first, second)
        total *= max(float(np.mean(structure * luminance if scale_number == len(scales) else structure)), 0) ** weight
        first = _halve_resolution(first)
        second = _halve_resolution(second)
    return float(total ** (1 / sum(scales)))


def local_distortion(truth: Array, prediction: Array) -> float:
    """Return the mean displacement in pixels of the ink from `truth` to `prediction`, by DIS optical flow.

    Unmatched ink counts as displaced by at least 50 pixels. Otherwise a blank prediction would score well.
    """
    expected_ink = _compute_ink_contrast(truth)
    predicted_ink = _compute_ink_contrast(prediction)
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(expected_ink, predicted_ink, None)  # type: ignore[call-overload]
    y, x = np.indices(expected_ink.shape, np.float32)
    expected = expected_ink.astype(np.float32)
    aligned = cv2.remap(predicted_ink, x + flow[..., 0], y + flow[..., 1], cv2.INTER_LINEAR)
    pairs = ((expected, aligned), (expected, expected), (aligned, aligned))
    covariance, *variances = (
        _compute_local_mean(a * np.float32(1) * b) - _compute_local_mean(a) * _compute_local_mean(b) for a, b in pairs
    )
    distances = np.linalg.norm(flow, axis=2)
    distances = np.where(
        covariance > 0.4 * np.sqrt(np.abs(variances[0] * variances[1])) + 1,
        distances,
        np.maximum(distances, _UNMATCHED_DISTANCE),
    )
    return float(distances[expected_ink > 20].mean()) if expected_ink.max() > 20 else 0.0


def _compute_ink_contrast(image: Array) -> Array:
    """Return each pixel's contrast with the local background, so that the optical flow ignores shading."""
    background = cv2.morphologyEx(image, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    return np.pad(cv2.GaussianBlur(cv2.divide(cv2.subtract(background, image), background, scale=255), (0, 0), 1), 16)


def _compute_local_mean(values: Array) -> Array:
    return cv2.blur(values.astype(np.float32), (25, 25))


def _compute_ssim_terms(first: Array, second: Array) -> tuple[Array, Array]:
    def compute_gaussian_mean(values: Array) -> Array:
        edge = _WINDOW_SIZE // 2 if min(values.shape) >= _WINDOW_SIZE else 0
        return cv2.GaussianBlur(values, (_WINDOW_SIZE, _WINDOW_SIZE), 1.5)[edge : -edge or None, edge : -edge or None]

    means = compute_gaussian_mean(first), compute_gaussian_mean(second)
    product = means[0] * means[1]
    squares = means[0] ** 2 + means[1] ** 2
    luminance_constant = (0.01 * 255) ** 2
    contrast_constant = (0.03 * 255) ** 2
    structure = (2 * (compute_gaussian_mean(first * second) - product) + contrast_constant) / (
        compute_gaussian_mean(first**2 + second**2) - squares + contrast_constant
    )
    return (2 * product + luminance_constant) / (squares + luminance_constant), structure


def _halve_resolution(image: Array) -> Array:
    height = max(image.shape[0] // 2, 1)
    width = max(image.shape[1] // 2, 1)
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
