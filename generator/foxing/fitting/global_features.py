"""Page-level features: illumination, skew, line curvature, fading, foxing, colour mode and JPEG quality."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from foxing.core import Array, Sample, get_image_size
from foxing.degrade import Degradation, Fading, Foxing, LineWarp, UnevenLight, apply_gaussian_blur, compute_page_length
from foxing.fitting.jpeg_quality import estimate_jpeg_quality
from foxing.fitting.layout import TextLayout, downsample_image
from foxing.fitting.patch_features import blur_within_mask

ColourMode = Literal["colour", "grey", "black-and-white"]
StepParameters = dict[str, Any]

_LEVELS = (0, 1, 3, 5)
_MIN_SKEW = 0.08  # degrees
_BASELINE_INK_VARIATION = 0.008  # the variation due to letter shapes alone
_VARIATION_CORRECTION = 2.5  # corrects for clipping and for patches finer than a cell; set on typeset pages
# a ratio of letters' heights, and a distance in RGB
_MAX_HEIGHT_RATIO = 1.5
_MAX_PAPER_DISTANCE = 45


class PageType(NamedTuple):
    """The coarse features by which the pages of a mixed collection are grouped."""

    kind: ColourMode
    height: float
    """The height of the small letters, in pixels."""
    paper: Array
    """The RGB colour between the lines of text."""

    def is_similar(self, other: "PageType") -> bool:
        """Whether `other` has the same colour mode, and a similar letter height and paper colour."""
        has_similar_height = 1 / _MAX_HEIGHT_RATIO < self.height / other.height < _MAX_HEIGHT_RATIO
        return (
            self.kind == other.kind
            and has_similar_height
            and bool(np.linalg.norm(self.paper - other.paper) < _MAX_PAPER_DISTANCE)
        )

    def __str__(self) -> str:
        return f"{self.kind}, paper at {self.paper.mean():.0f}, letters {self.height:.0f} px high"


@dataclass(frozen=True, eq=False)
class GlobalFeatures:
    kind: ColourMode
    light: Array
    """The illumination on a coarse grid, relative to its maximum."""
    steps: dict[str, StepParameters]
    """The parameters of each detected degradation, by name."""


def measure_global_features(image: Array, layout: TextLayout) -> GlobalFeatures:
    """Measure the page `image`, whose text lines are `layout`."""
    kind = detect_colour_mode(image)
    light = _estimate_illumination(layout)
    steps = _fit_line_geometry(layout)
    if kind != "black-and-white":
        steps |= {
            "fading": _fit_fading(layout),
            "foxing": {"level": _fit_foxing_level(image if kind == "colour" else layout.ink.grey, layout)},
            "uneven_light": {"level": find_level(UnevenLight, "falloff", 1 - float(light.min()))},
        }
        if quality := estimate_jpeg_quality(layout.ink.grey[layout.select_windows((512, 512), 1)[0]]):
            steps["jpeg"] = {"quality": quality}
    return GlobalFeatures(kind, light, {name: step for name, step in steps.items() if step.get("level", 1) >= 0.15})


def detect_colour_mode(image: Array) -> ColourMode:
    """Classify `image` as colour, grey or black-and-white from its pixel values."""
    subsample = np.atleast_3d(image[::5, ::5])
    if (np.ptp(subsample, axis=2) > 2).mean() > 0.005:
        return "colour"
    return "black-and-white" if ((subsample < 8) | (subsample > 247)).mean() > 0.998 else "grey"


def find_level(model: type[Degradation], key: str, value: float) -> float:
    """Return the level at which the parameter `key` of the degradation `model` equals `value`."""
    return float(np.interp(value, [model(level=level).resolve_field(key) for level in _LEVELS], _LEVELS))


def _split_into_cells(values: Array, side: int) -> Array:
    """Return rows × columns × the values in each square cell of `side` pixels."""
    side = min(side, *values.shape)
    row_count = len(values) // side
    column_count = values.shape[1] // side
    cropped = values[: row_count * side, : column_count * side]
    return cropped.reshape(row_count, side, column_count, side).swapaxes(1, 2).reshape(row_count, column_count, -1)


def _estimate_illumination(layout: TextLayout) -> Array:
    """Fit a cubic surface to the paper intensity, iteratively rejecting outliers: borders, pictures and stains."""
    ink = layout.ink
    side = max(2, max(layout.ink.sampled_grey.shape) // 24)
    intensities = np.percentile(
        _split_into_cells(apply_gaussian_blur(cv2.dilate(ink.sampled_grey, np.ones((2, 2), np.uint8)), 0.6), side),
        85,
        axis=2,
    )
    on_page = cv2.erode((_split_into_cells(ink.paper, side).min(2) > 0).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    if on_page.sum() < 20:
        return np.ones((1, 1), np.float32)
    y, x = np.meshgrid(*(np.linspace(-1, 1, count) for count in intensities.shape), indexing="ij")
    terms = np.dstack([x**i * y**j for i in range(4) for j in range(4 - i)])
    inliers = on_page
    for _ in range(4):
        surface = terms @ np.linalg.lstsq(terms[inliers], intensities[inliers])[0]
        residuals = np.abs(intensities - surface)
        inliers = on_page & (residuals <= 4 * np.median(residuals[on_page]) + 1)
    light: Array = np.clip(surface, max(1, surface[inliers].min()), surface[inliers].max()) / surface[inliers].max()
    return light.astype(np.float32)


def _fit_line_geometry(layout: TextLayout) -> dict[str, StepParameters]:
    """Fit a slope and one of `line_warp`'s curves jointly to the text lines."""
    positions, offsets = layout.track_line_offsets()
    width = layout.letters.shape[1]
    x = positions / width
    curves = list[tuple[float, str, float, list[Array]]]()
    if len(x) < 4:
        return {}
    # Each has a penalty factor, a shape, its amplitude for a coefficient of 1, and its basis terms. An arc's amplitude
    # depends on its apex.
    curves.append((1, "arc", 0.4, [x**2]))
    if np.ptp(x) > 0.6 and len(x) >= 12:
        curves += [(3, "curl", 1, [np.exp(-7 * side)]) for side in (x, 1 - x)]
        curves += [
            (2, "kink", max(kink_position, 1 - kink_position) - 0.03, [np.hypot(x - kink_position, 0.03)])
            for kink_position in np.arange(0.25, 0.76, 0.02)
        ]
        curves += [(4, "wave", 2, [f(2 * np.pi * n * x) for f in (np.sin, np.cos)]) for n in np.arange(1, 2.55, 0.05)]
    fits = []
    for penalty, shape, height, curve_terms in curves:
        terms = np.column_stack([np.ones_like(x), x, *curve_terms])
        weights = np.linalg.lstsq(terms, offsets / width)[0]
        residual = float(np.std(terms @ weights * width - offsets))
        slope = weights[1] + weights[2] * (shape == "arc")  # at the page's middle
        fits.append(
            (penalty * (residual**2 + 0.1), residual, shape, height * float(np.linalg.norm(weights[2:])), float(slope))
        )
    _, residual, shape, amplitude, slope = min(fits)
    bend = float(np.ptp(offsets - np.polyval(np.polyfit(x, offsets, 1), x)))
    steps: dict[str, StepParameters] = {}
    # With few or short lines the offsets are noisy, and fit no curve.
    if bend > max(0.08 * layout.height, 7 * residual) and np.ptp(x) > 0.5:
        steps["line_warp"] = {"level": find_level(LineWarp, "amplitude", amplitude), "shape": shape}
    else:
        slope = float(np.polyfit(positions, offsets, 1)[0])
    if abs(angle := -float(np.degrees(np.arctan(slope)))) >= _MIN_SKEW:
        steps["rotation"] = {"angle": angle}
    return steps


def _fit_fading(layout: TextLayout) -> StepParameters:
    """Estimate fading from the spatial variation of the darkest ink: uniformly pale ink is only another colour."""
    step = max(1, round(layout.height / 10))
    grey = layout.ink.grey[::step, ::step]
    side = round(max(1.5 * layout.pitch, max(layout.letters.shape) / 30) / step)
    cells = _split_into_cells(grey, side)
    ink_fractions = _split_into_cells(layout.letters[::step, ::step], side).mean(2)
    has_text = (
        ink_fractions > 0.3 * np.percentile(ink_fractions[ink_fractions > 0], 75)
        if ink_fractions.any()
        else ink_fractions > 0
    )
    if has_text.sum() < 6:
        return {"level": 0}
    ink, paper = np.percentile(cells, (1, 80), axis=2)
    depths = 1 - ink / np.maximum(paper, 1)
    low, depth, high = np.percentile(depths[has_text], (4, 50, 65))  # darker headings do not indicate fading
    depths = np.clip(depths, low, high)
    deviations = has_text * (depths - depths[has_text].mean()) / max(depth, 0.01)
    # The covariance of adjacent cells is due to fading, and the remaining variance to their letters.
    covariance_sum = sum((grid[1:] * grid[:-1]).sum() for grid in (deviations, deviations.T))
    pair_count = sum((grid[1:] & grid[:-1]).sum() for grid in (has_text, has_text.T))
    variation = _VARIATION_CORRECTION * np.sqrt(
        max(covariance_sum / max(pair_count, 1) - _BASELINE_INK_VARIATION**2, 0)
    )
    default_patchiness = Fading().patchiness
    amount = float(
        min(variation / (default_patchiness + variation), max(0.05, 1.05 - depth))
    )  # the original ink is at most black
    patchiness = float(min(1, variation * (1 - amount) / amount)) if amount else default_patchiness
    return {"level": find_level(Fading, "amount", amount), "patchiness": patchiness, "browning": 0.0}


def _fit_foxing_level(image: Array, layout: TextLayout) -> float:
    """Return the level at which a blank page is equally spotted. Grey pages use only the margins, to avoid
    bleed-through.
    """
    step = max(1, round(compute_page_length(get_image_size(image)) / 500))
    small = downsample_image(image, step)
    kernel_size = round((layout.height / 5 if image.ndim == 3 else 0.7 * layout.pitch) / step) * 2 + 1
    is_excluded = (downsample_image(layout.ink.mask, step) > 0) | (
        cv2.resize(layout.ink.paper, get_image_size(small)) == 0
    )
    is_paper = cv2.dilate(is_excluded.view(np.uint8), np.ones((kernel_size, kernel_size), np.uint8)) == 0
    border = max(1, min(is_paper.shape) // 25)
    is_paper[:border] = is_paper[-border:] = is_paper[:, :border] = is_paper[:, -border:] = False
    if is_paper.mean() < 0.04:
        return 0.0

    def measure_spots(page: Array) -> float:
        logs = np.log(page + np.float32(8))
        # This combination of red and blue is invariant to bleed-through.
        rust = logs[..., 0] - np.float32(0.85) * logs[..., 2] if page.ndim == 3 else np.float32(-0.5) * logs
        intensities = (rust - blur_within_mask(rust, is_paper, [15])[0]) * 400 + 128
        deviations = (
            (intensities - cv2.medianBlur(np.clip(np.where(is_paper, intensities, 128), 0, 255).astype(np.uint8), 31))
            * is_paper
            / 400
        )
        # Exclude elongated marks: rules, creases and the sheet's edges.
        marked = np.abs(apply_gaussian_blur(deviations, 1))
        runs = (
            cv2.morphologyEx(marked, cv2.MORPH_OPEN, np.ones(kernel_shape, np.uint8))
            for kernel_shape in ((1, 31), (31, 1))
        )
        deviations = deviations[is_paper & (apply_gaussian_blur(np.maximum(*runs), 2) < 0.01)]
        if not deviations.size:
            return 0.0
        # Grain is symmetric about zero, whereas spots are one-sided.
        return float(
            np.sqrt(max(np.clip(deviations - 0.02, 0, 0.1).mean() - np.clip(-deviations - 0.02, 0, 0.1).mean(), 0))
        )

    blank = Sample(np.full(small.shape, 230, np.uint8))
    reference_scores = [
        np.mean([measure_spots(Foxing(level=n)(blank, seed).image) for seed in range(2)]) for n in _LEVELS[1:]
    ]
    return float(np.interp(measure_spots(small), np.array([0, *reference_scores]), _LEVELS))
