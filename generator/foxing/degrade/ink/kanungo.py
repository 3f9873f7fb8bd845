"""Kanungo's local noise for binary images (Kanungo, Haralick and Phillips 1993)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, compile_kernel
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.levels import LEVELS, LevelCurve
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis

_DEPTH_CURVE = LevelCurve((0.2, 0.27, 0.42, 0.58))  # in stroke widths
_ALPHA0_CURVE = LevelCurve((0, 0.25, 0.7, 1))
_BETA0_CURVE = LevelCurve((0, 0.15, 0.35, 0.5))
_ETA_CURVE = LevelCurve((0, 0, 0.0002, 0.001))
_MIN_FLIP_PROBABILITY = 1e-5  # distances at which a flip is less likely than this are not measured
_AREA_PER_EDGE = 5  # stroke widths of page for each unit of edge length, where ink covers a tenth
_MAX_DISTANCE = 128  # px; twice its square must fit in 16 bits


@dataclass(frozen=True)
class KanungoNoise:
    """The six parameters of the published model. `Kanungo` documents them."""

    alpha0: float
    alpha: float
    beta0: float
    beta: float
    eta: float
    k: int


@dataclass(frozen=True, eq=False)
class KanungoParameters(ParameterRecord):
    noise: Recorded[KanungoNoise]
    level: Recorded[float]
    hash_keys: Array


class Kanungo(InkDegradation[KanungoParameters]):
    """Binarises the page, then flips pixels at random, mostly along the edges of strokes.

    At a distance d from the other colour (1 at an edge), ink flips with probability α₀·exp(−α·d²) + η and paper
    with β₀·exp(−β·d²) + η. A closing with a disk of diameter k follows.
    """

    name: ClassVar[str] = "kanungo"

    alpha0: float | None = Field(default=None, ge=0, le=1)
    """α₀. By level: 0.25, 0.7, 1; or 1 where alpha is given."""
    alpha: float | None = Field(default=None, ge=0.001)
    """α, per square pixel. By level, the decay length is 0.27, 0.42 and 0.58 stroke widths."""
    beta0: float | None = Field(default=None, ge=0, le=1)
    """β₀. By level: 0.15, 0.35, 0.5; or 1 where beta is given."""
    beta: float | None = Field(default=None, ge=0.001)
    """β, per square pixel. By level, the same as α."""
    eta: float | None = Field(default=None, ge=0, le=1)
    """η, the flip probability at any distance. By level: 0, 0.0002, 0.001."""
    k: int | None = Field(default=None, ge=0, le=99)
    """The closing's diameter in pixels; 0 or 1 for none. Default: 2 for strokes of 2.5 pixels or more."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> KanungoParameters:
        ink = inputs.ink
        noise = _compute_default_noise(self.level, ink)
        if self.alpha is not None:
            noise = replace(noise, alpha0=1.0)
        if self.beta is not None:
            noise = replace(noise, beta0=1.0)
        given = self.model_dump(exclude={"level"}, exclude_none=True)
        noise = replace(noise, **given)
        level = self.level
        if given.keys() - {"k"}:
            flip_counts = tuple(_count_expected_flips(_compute_default_noise(knot, ink), ink) for knot in LEVELS)
            level = self.derive_level(LevelCurve(flip_counts), _count_expected_flips(noise, ink))
        return KanungoParameters(noise=noise, level=level, hash_keys=sample_hash_keys(inputs.image.shape[:2], rng))

    def render(self, inputs: InkInput, parameters: KanungoParameters) -> Effect:
        is_ink = apply_kanungo_noise(_select_ink_mask(inputs), parameters.noise, parameters.hash_keys)
        image = cv2.threshold(is_ink.view(np.uint8), 0, 255, cv2.THRESH_BINARY_INV)[1]
        return Effect(image=cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if inputs.image.ndim == 3 else image)


def _select_ink_mask(inputs: InkInput) -> Array:
    """Return the sample's `ink` mask if it equals the image's black pixels, and otherwise the binarised image.

    Binarisation would classify a solid area at the edge of a clean drawing as the dark border of a scan.
    """
    mask = inputs.ink_mask
    if mask is None or mask.dtype != bool or inputs.ink.is_negative:
        return inputs.ink.mask
    # The subsample rejects most images cheaply.
    is_exact = all(np.array_equal(inputs.image[index] == 0, mask[index]) for index in (np.s_[::8, ::8], np.s_[:]))
    return mask if is_exact else inputs.ink.mask


def _compute_default_noise(level: float, ink: InkAnalysis) -> KanungoNoise:
    """Return the parameters that `level` sets for the strokes of `ink`."""
    depth = _DEPTH_CURVE.evaluate_level(level) * ink.detail_scale
    decay = max(1 / max(depth, 0.6) ** 2, 0.001)
    return KanungoNoise(
        alpha0=_ALPHA0_CURVE.evaluate_level(level),
        alpha=decay,
        beta0=_BETA0_CURVE.evaluate_level(level),
        beta=decay,
        eta=_ETA_CURVE.evaluate_level(level),
        k=2 if ink.stroke_width >= 2.5 else 0,
    )


def _count_expected_flips(noise: KanungoNoise, ink: InkAnalysis) -> float:
    """Return the expected number of flips per pixel of a stroke's edge."""
    squared_distances = np.arange(1, _MAX_DISTANCE + 1) ** 2
    ink_flips = noise.alpha0 * np.exp(-noise.alpha * squared_distances).sum()
    paper_flips = noise.beta0 * np.exp(-noise.beta * squared_distances).sum()
    return float(ink_flips + paper_flips + noise.eta * _AREA_PER_EDGE * ink.detail_scale)


def sample_hash_keys(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Sample from `rng` a key for each row and each column of a mask of `shape`."""
    return rng.integers(2**32, size=sum(shape), dtype=np.uint32)


def apply_kanungo_noise(is_ink: Array, noise: KanungoNoise, hash_keys: Array) -> Array:
    """Apply `noise` to the boolean mask `is_ink`. `hash_keys`, from `sample_hash_keys`, determine the flips."""
    radius = min(_MAX_DISTANCE, max(1, int(np.sqrt(-np.log(_MIN_FLIP_PROBABILITY) / min(noise.alpha, noise.beta)))))
    squared_distances = np.append(np.arange((radius + 1) ** 2), np.inf)
    paper_probabilities = noise.beta0 * np.exp(-noise.beta * squared_distances)
    ink_probabilities = noise.alpha0 * np.exp(-noise.alpha * squared_distances)
    probabilities = np.column_stack([paper_probabilities, ink_probabilities]) + noise.eta
    thresholds = (np.minimum(probabilities, 1) * 2**31).astype(np.uint32).ravel()
    noisy = np.empty(is_ink.shape, np.uint8)
    _flip_pixels(np.ascontiguousarray(is_ink).view(np.uint8), radius, thresholds, hash_keys, noisy)
    return _apply_closing(noisy, noise.k).view(bool)


def _apply_closing(mask: Array, diameter: int) -> Array:
    if diameter < 2:
        return mask
    offsets = np.arange(diameter) - (diameter - 1) / 2
    disk = (np.hypot(offsets, offsets[:, None]) <= diameter / 2 - 0.1).astype(np.uint8)
    # A disk of even diameter has no centre pixel, so the two anchors must mirror each other or the ink would shift.
    radius = diameter // 2
    mirrored_radius = (diameter - 1) // 2
    padded = cv2.copyMakeBorder(mask, radius, radius, radius, radius, cv2.BORDER_CONSTANT, value=0)
    dilated = cv2.dilate(padded, disk, anchor=(radius, radius))
    closed = cv2.erode(dilated, disk, anchor=(mirrored_radius, mirrored_radius))
    return np.ascontiguousarray(closed[radius:-radius, radius:-radius])


@compile_kernel
def _flip_pixels(ink: Array, radius: int, thresholds: Array, keys: Array, noisy: Array) -> None:
    """Flip each pixel whose 31 random bits are below `thresholds[2·d² + colour]`.

    d² is exact within `radius`: it is a separable distance transform, over the columns and then along the row.
    The random bits are a hash of the row's key and the column's key, which can be vectorised.
    """
    height, width = ink.shape
    max_square = np.uint16((radius + 1) ** 2)
    padded_to_ink = np.full(width + 2 * radius, max_square)
    padded_to_paper = np.full(width + 2 * radius, max_square)
    to_ink = padded_to_ink[radius : radius + width]
    to_paper = padded_to_paper[radius : radius + width]
    squares = np.empty(width, np.uint16)
    column_keys = keys[height:]
    for y in range(height):
        to_ink[:] = max_square
        to_paper[:] = max_square
        squares[:] = max_square
        for neighbour_y in range(max(0, y - radius), min(height, y + radius + 1)):
            row = ink[neighbour_y]
            square = np.uint16((neighbour_y - y) ** 2)
            for x in range(width):
                to_ink[x] = min(to_ink[x], square if row[x] else max_square)
                to_paper[x] = min(to_paper[x], max_square if row[x] else square)
        row = ink[y]
        out = noisy[y]
        row_key = keys[y]
        for shift in range(2 * radius + 1):
            shifted_to_ink = padded_to_ink[shift:]
            shifted_to_paper = padded_to_paper[shift:]
            square = np.uint16((shift - radius) ** 2)
            for x in range(width):
                paper_square = shifted_to_paper[x]
                ink_square = shifted_to_ink[x]
                squares[x] = min(squares[x], np.uint16((paper_square if row[x] else ink_square) + square))
        for x in range(width):
            bits = np.uint32(row_key + column_keys[x])
            bits = np.uint32((bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
            bits = np.uint32((bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            out[x] = row[x] ^ (bits >> np.uint32(1) < thresholds[np.uint32(2 * squares[x] + row[x])])
