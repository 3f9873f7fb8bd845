"""Dithering and halftoning."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, Sample, compile_kernel
from foxing.degrade.base import declare_level_field
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.primitives.rasters import compute_raster_size, downsample_image, upsample_to_image
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_DOT_CURVE = LevelCurve((0, 0.2, 0.36, 0.95))  # in stroke widths
_SUBPIXEL_DOT_SIZE = 0.7  # px; a pixel averages several smaller dots, and so has intermediate intensities
_MIN_DOT_SIZE = 0.25  # px: 16 dots per pixel


@dataclass(frozen=True, eq=False)
class DitheringParameters(ParameterRecord):
    dot: Recorded[int]
    tones: Recorded[int]
    level: Recorded[float]
    phase: Array
    """The initial error of each column for error diffusion, or else the threshold matrix's row and column offsets."""


class Dithering(ImageDegradation[DitheringParameters]):
    """Quantises each channel to a few intensities, and renders intermediate ones as dot patterns."""

    name: ClassVar[str] = "dithering"

    method: Literal["diffusion", "ordered", "halftone"] = "diffusion"
    """Floyd-Steinberg error diffusion, Bayer's 8×8 matrix, or a halftone screen of round dots at 45°."""
    tones: float | None = declare_level_field(16, 6, 2, 2, is_magnitude=True, ge=2, le=64)
    """The number of output intensities, rounded. Two are black and white, on a colour page too."""
    dot: int | None = Field(default=None, ge=1, le=100)
    """The side of a dot, in pixels. By level: 0.2, 0.36 and 0.95 stroke widths."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> DitheringParameters:
        tones = round(self.resolve_field("tones"))
        dot_curve = _DOT_CURVE.scale_values(measure_ink(sample).detail_scale)
        dot = self.dot
        if dot is None:
            side = dot_curve.evaluate_level(self.level)
            dot = max(1, round(side))
            if side < _SUBPIXEL_DOT_SIZE and self.tones is None:
                tones = max(3, tones, round(max(side, _MIN_DOT_SIZE) ** -2))
        width, _ = compute_raster_size(sample.image, dot, dot)
        return DitheringParameters(
            dot=dot,
            tones=tones,
            level=max(self.get_effective_level(), self.derive_level(dot_curve, self.dot)),
            phase=rng.random(width, np.float32) - 0.5 if self.method == "diffusion" else rng.integers(8, size=2),
        )

    def render(self, sample: Sample, parameters: DitheringParameters) -> Effect:
        image = sample.image
        source = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 and parameters.tones == 2 else image
        raster = downsample_image(source, compute_raster_size(image, parameters.dot, parameters.dot))
        height, width, channel_count = np.atleast_3d(raster).shape
        step = np.float32(255 / (parameters.tones - 1))
        rows = raster.reshape(height, -1)
        dots = np.empty((height, width * channel_count), np.uint8)
        # Every channel gets the same pattern, so that neutral colours stay neutral.
        if self.method == "diffusion":
            _diffuse_errors(rows, channel_count, step, np.repeat(parameters.phase, channel_count), dots)
        else:
            matrix = _create_bayer_matrix() if self.method == "ordered" else _create_halftone_matrix()
            matrix = np.roll(matrix, parameters.phase, (0, 1)).astype(np.float32)
            thresholds = np.tile(matrix, (1, width // 8 + 1))[:, :width].repeat(channel_count, axis=1)
            _apply_thresholds(rows, step, thresholds, dots)
        return Effect(image=upsample_to_image(dots.reshape(raster.shape), image))


def _create_bayer_matrix() -> Array:
    ranks = np.zeros((1, 1))
    for _ in range(3):
        ranks = np.block([[4 * ranks, 4 * ranks + 2], [4 * ranks + 3, 4 * ranks + 1]])
    return (ranks + 0.5) / 64


def _create_halftone_matrix() -> Array:
    x, y = np.meshgrid(*[np.arange(8) * np.pi / 4] * 2)
    heights = np.cos(x + y + 0.1) + np.cos(x - y + 0.2)
    ranks: Array = np.argsort(np.argsort(heights.round(6).ravel(), kind="stable")).reshape(8, 8)
    return (ranks + 0.5) / 64


@compile_kernel
def _apply_thresholds(image: Array, step: np.float32, thresholds: Array, dots: Array) -> None:
    for y in range(len(image)):
        source = image[y]
        target = dots[y]
        threshold = thresholds[y % len(thresholds)]
        for x in range(len(source)):
            target[x] = np.int32(np.floor(np.float32(source[x]) / step + threshold[x]) * step + np.float32(0.5))


@compile_kernel
def _diffuse_errors(image: Array, channel_count: int, step: np.float32, initial_errors: Array, dots: Array) -> None:
    """`initial_errors`, in steps, enter the first row. Without them, a uniform area would start with no dots."""
    inverse_step = np.float32(1) / step
    half = np.float32(0.5)
    sixteenth = np.float32(1 / 16)
    carried_errors = initial_errors * step
    left_errors = np.zeros(image.shape[1] + 2 * channel_count, np.float32)
    errors = left_errors[channel_count:]
    right_errors = left_errors[2 * channel_count :]
    for y in range(len(image)):
        source = image[y]
        target = dots[y]
        for x in range(len(source)):
            value = np.float32(source[x]) + carried_errors[x] + left_errors[x] * np.float32(7 / 16)
            quantised = np.rint(value * inverse_step) * step
            errors[x] = value - quantised
            target[x] = np.int32(min(max(quantised + half, np.float32(0)), np.float32(255)))
        for x in range(len(source)):
            carried_errors[x] = (
                left_errors[x] + np.float32(5) * errors[x] + np.float32(3) * right_errors[x]
            ) * sixteenth
