"""Features of text patches that describe the paper, the ink and the capture, and are comparable between pages."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from foxing.core import Array
from foxing.degrade import apply_gaussian_blur


class FeatureSpecification(NamedTuple):
    category: str
    tolerance: float
    """The typical difference between two pages that look alike."""


PATCH_FEATURES = {
    "paper tone": FeatureSpecification("paper", 1.5),
    "ink tone": FeatureSpecification("ink", 0.012),
    "hiss": FeatureSpecification("noise", 0.05),
    "grain at 1 px": FeatureSpecification("noise", 0.06),
    "grain at 2 px": FeatureSpecification("noise", 0.06),
    "grain at 4 px": FeatureSpecification("paper", 0.07),
    "grain at 8 px": FeatureSpecification("paper", 0.1),
    "fine colour noise": FeatureSpecification("noise", 0.15),
    "broad colour noise": FeatureSpecification("noise", 0.15),
    "light patches": FeatureSpecification("paper", 0.15),
    "dark patches": FeatureSpecification("bleed-through", 0.12),
    "darkest patches": FeatureSpecification("bleed-through", 0.1),
    "mottle in strokes": FeatureSpecification("ink", 0.1),
    "change between letters": FeatureSpecification("ink", 0.12),
    "paleness of hairlines": FeatureSpecification("ink", 0.04),
    "steepness of edges": FeatureSpecification("blur", 0.03),
    "near halo": FeatureSpecification("blur", 0.012),
    "far halo": FeatureSpecification("blur", 0.01),
    "unevenness of edges": FeatureSpecification("stroke edges", 0.07),
    "raggedness of edges": FeatureSpecification("stroke edges", 0.12),
    "stroke width": FeatureSpecification("stroke edges", 0.06),
    "specks": FeatureSpecification("spots", 0.15),
    "pinholes": FeatureSpecification("spots", 0.25),
    "pieces": FeatureSpecification("spots", 0.3),
}
_BAND_SIGMAS = (0.7, 1.4, 2.8, 5.6)  # px
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / 6**0.5  # applied along both axes, it isolates per-pixel noise
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class PatchFeatures(NamedTuple):
    values: Array
    """In the order of `PATCH_FEATURES`. Spreads, sizes and counts are logarithms."""
    paper: Array
    """The mean RGB colour."""
    ink: Array


def measure_patch_features(windows: Sequence[Array], height: float) -> PatchFeatures:
    """Return the mean features of the text patches `windows`, whose small letters are `height` pixels high."""
    measurements = [_measure_patch(window, height) for window in windows]
    return PatchFeatures(*(np.mean(field_values, axis=0) for field_values in zip(*measurements, strict=True)))


def _measure_patch(image: Array, height: float) -> PatchFeatures:
    unit = max(1.0, height / 6)
    colours = np.atleast_3d(image).astype(np.float32)
    grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else colours[..., 0]
    smooth = apply_gaussian_blur(grey, max(0.5, unit / 5))
    kernel = np.ones((round(2 * height) | 1,) * 2, np.uint8)
    lightest = apply_gaussian_blur(
        cv2.morphologyEx(apply_gaussian_blur(grey, unit / 2), cv2.MORPH_CLOSE, kernel), height
    )
    depth = 1 - smooth / np.maximum(lightest, 1)
    full_depth = float(np.percentile(depth[::2, ::2], 97))
    ink_mask = (depth > (full_depth + float(np.median(depth[::3, ::3]))) / 2).view(np.uint8)
    outside, inside = (cv2.distanceTransform(mask, cv2.DIST_L2, 3) for mask in (1 - ink_mask, ink_mask))
    is_paper = outside > min(1.3 * unit + 1.5, float(np.percentile(outside[::3, ::3], 80)) - 0.01)
    is_ridge = (inside > 0) & (inside >= cv2.dilate(inside, _CROSS))
    if not is_ridge.any():
        return PatchFeatures(np.zeros(len(PATCH_FEATURES)), *np.full((2, 3), grey.mean()))

    paper_intensity = _compute_masked_mean(grey, is_paper)
    paper_depth = _compute_masked_mean(depth, is_paper)
    depth -= paper_depth
    ridge_depths = depth[is_ridge]
    pale, solid = np.percentile(ridge_depths, (20, 80)).tolist()
    solid = max(solid, 0.02)
    is_stroke_core = is_ridge & (inside >= np.median(inside[is_ridge]))
    nearby, letter = blur_within_mask(depth, is_stroke_core, (unit, 1.5 * height))
    layers = [grey, *blur_within_mask(grey, is_paper, _BAND_SIGMAS)]
    grain = [_compute_masked_mean(cv2.absdiff(fine, broad), is_paper) for fine, broad in pairwise(layers)]
    pixel_noise = _compute_masked_mean(
        np.abs(cv2.sepFilter2D(grey, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)), is_paper
    )
    tints = [0.0, 0.0]
    if image.ndim == 3:  # the paper's hue is removed, so that shading is not measured as colour
        red, _, blue = cv2.split(colours)
        tint = red - blue * np.float32(
            _compute_masked_mean(red, is_paper) / max(_compute_masked_mean(blue, is_paper), 1)
        )
        fine, broad = blur_within_mask(tint, is_paper, (1, 4))
        tints = [
            _compute_masked_mean(cv2.absdiff(tint, fine), is_paper),
            _compute_masked_mean(cv2.absdiff(fine, broad), is_paper),
        ]
    patches = np.subtract(*blur_within_mask(grey, is_paper, (0.7 * unit, 2 * height)))[is_paper][::3]
    darkest, dark, median, light = np.percentile(patches, (1.5, 10, 50, 92))

    edge = (inside > 0) & (inside < 1.2)
    gradients = cv2.magnitude(cv2.Sobel(grey, cv2.CV_32F, 1, 0), cv2.Sobel(grey, cv2.CV_32F, 0, 1))[edge] / 8
    rings = (outside > 1.2) & (outside <= 1.5 + unit / 4), (outside > 1.5 + unit / 4) & (outside <= 2.5 + unit * 0.7)
    perimeter = _measure_perimeter(ink_mask)
    smoothed_perimeter = _measure_perimeter(
        (apply_gaussian_blur(ink_mask * np.uint8(255), max(0.9, unit / 3)) > 127).view(np.uint8)
    )
    letter_count = perimeter / (6 * height)
    component_areas, hole_areas = (
        _measure_component_areas(mask, connectivity) / unit**2
        for mask, connectivity in ((ink_mask, 8), (1 - ink_mask, 4))
    )
    values = [
        paper_intensity,
        solid,
        *np.log(np.add([pixel_noise, *grain], 0.12)),
        *np.log(np.add(tints, 0.15)),
        *np.log(np.add([light - median, median - dark, median - darkest], 0.6)),
        np.log(_compute_masked_mean(cv2.absdiff(depth, nearby), is_stroke_core) / solid + 0.01),
        np.log(_compute_masked_mean(cv2.absdiff(nearby, letter), is_stroke_core) / solid + 0.01),
        pale / solid,
        np.log(gradients.mean() / max(paper_intensity * solid, 1) + 0.01),
        *(_compute_masked_mean(depth, ring) / solid for ring in rings),
        np.log(gradients.std() / (gradients.mean() + 1e-3) + 0.05),
        np.log(max(perimeter / smoothed_perimeter - 1, 0) + 0.05),
        np.log(2 * ink_mask.sum() / perimeter / unit),
        np.log((component_areas < 1.5).sum() / letter_count + 0.15),
        np.log((hole_areas < 1).sum() / letter_count + 0.1),
        np.log((component_areas >= 1.5).sum() / letter_count + 0.1),
    ]
    paper, ink = (
        np.resize(cv2.mean(colours, pixel_mask.view(np.uint8))[: colours.shape[2]], 3)
        for pixel_mask in (is_paper, is_stroke_core)
    )
    return PatchFeatures(np.array(values, float), paper, ink)


def _compute_masked_mean(values: Array, mask: Array) -> float:
    return float(cv2.mean(values, mask.view(np.uint8))[0])


def blur_within_mask(values: Array, mask: Array, sigmas: Sequence[float]) -> list[Array]:
    """Return a Gaussian blur of `values` for each of `sigmas`, normalised over the pixels in `mask`."""
    weights = mask.astype(np.float32)
    weighted = values * weights
    return [
        apply_gaussian_blur(weighted, sigma) / (apply_gaussian_blur(weights, sigma) + np.float32(1e-7))
        for sigma in sigmas
    ]


def _measure_perimeter(mask: Array) -> float:
    crossings = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return max(1.0, float(crossings) * np.pi / 4)


def _measure_component_areas(mask: Array, connectivity: int) -> Array:
    return cv2.connectedComponentsWithStats(mask, connectivity=connectivity)[2][1:, cv2.CC_STAT_AREA]
