"""Baird's model of a bilevel scanner (Baird 1992)."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.levels import LevelCurve, sample_signed_jitter
from foxing.degrade.primitives.fields import apply_gaussian_blur, render_noise, sample_noise_offsets
from foxing.degrade.primitives.rasters import (
    compute_ink_coverage,
    compute_raster_size,
    threshold_with_noise,
    upsample_to_image,
)
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.ground_truth import Effect

_THRESHOLD_OFFSET_CURVE = LevelCurve((0, 0.02, 0.05, 0.07))
_NOISE_DEVIATION = 28  # of a uint8 noise plane whose mean is 128


@dataclass(frozen=True, eq=False)
class ScannerParameters(ParameterRecord):
    pixel: Recorded[float]
    blur: Recorded[float]
    jitter: Recorded[float]
    sensitivity: Recorded[float]
    threshold: Recorded[float]
    x_jitter_offsets: Array
    y_jitter_offsets: Array
    sensor_offsets: Array


class Scanner(InkDegradation[ScannerParameters]):
    """Baird's bilevel scanner: blur, jitter of the sensor positions, sensor noise and a threshold."""

    name: ClassVar[str] = "scanner"

    pixel: float | None = declare_level_field(0.25, 0.28, 0.44, 0.58, is_magnitude=True, ge=0, le=3)
    """The sensor pitch, in stroke widths. The image's own pixels are used if they are coarser."""
    blur: float | None = declare_level_field(0.3, 0.5, 0.62, 0.66, is_magnitude=True, ge=0, le=10)
    """The standard deviation of the point spread function, in sensor pitches."""
    jitter: float | None = declare_level_field(0, 0.1, 0.24, 0.34, ge=0, le=3)
    """The standard deviation of each sensor's position, in sensor pitches."""
    sensitivity: float | None = declare_level_field(0, 0.025, 0.07, 0.115, ge=0, le=0.5)
    """The standard deviation of the sensor noise, as a fraction of the contrast between ink and paper."""
    threshold: float | None = Field(default=None, ge=0.05, le=0.95)
    """The ink coverage above which a pixel is black. By level: 0.42 ± about 0.02, 0.05 and 0.07."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> ScannerParameters:
        threshold = 0.42 + _THRESHOLD_OFFSET_CURVE.evaluate_level(self.level) * sample_signed_jitter(rng)
        return ScannerParameters(
            pixel=self.resolve_field("pixel"),
            blur=self.resolve_field("blur"),
            jitter=self.resolve_field("jitter"),
            sensitivity=self.resolve_field("sensitivity"),
            threshold=prefer_given(self.threshold, threshold),
            x_jitter_offsets=sample_noise_offsets(rng),
            y_jitter_offsets=sample_noise_offsets(rng),
            sensor_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: ScannerParameters) -> Effect:
        pitch = parameters.pixel * inputs.ink.detail_scale
        raster_size = compute_raster_size(inputs.image, pitch, pitch)
        unit = min(1, pitch)
        coverage = apply_gaussian_blur(compute_ink_coverage(inputs.ink, raster_size), parameters.blur * unit)
        if gain := np.float32(parameters.jitter * unit / _NOISE_DEVIATION):
            x, y = (np.arange(side, dtype=np.float32) - 128 * gain for side in raster_size)
            map_x, map_y = (
                render_noise(128 / 255, raster_size, offsets, 0, additive=_NOISE_DEVIATION / 255) * gain
                for offsets in (parameters.x_jitter_offsets, parameters.y_jitter_offsets)
            )
            map_x += x
            map_y += y[:, None]
            coverage = cv2.remap(coverage, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        bits = threshold_with_noise(coverage, parameters.threshold, parameters.sensitivity, parameters.sensor_offsets)
        return Effect(image=upsample_to_image(bits, inputs.image))
