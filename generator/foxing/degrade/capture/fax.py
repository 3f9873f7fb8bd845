"""Fax transmission."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foxing.core import Array
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.primitives.fields import sample_noise_offsets
from foxing.degrade.primitives.rasters import (
    compute_ink_coverage,
    compute_raster_size,
    threshold_with_noise,
    upsample_to_image,
)
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_THRESHOLD = 0.4  # below half coverage, to keep thin strokes


@dataclass(frozen=True, eq=False)
class FaxParameters(ParameterRecord):
    noise: Recorded[float]
    raster: Recorded[list[int]]
    """The width and height in fax pixels."""
    noise_offsets: Array
    is_shifted_left: Array
    """For each scan line."""
    is_shifted_right: Array
    lost_rows: Array
    """The indices of the scan lines that repeat the previous one."""


class Fax(InkDegradation[FaxParameters]):
    """Binarises the page with pixels that are taller than they are wide, and shifts or drops some scan lines.

    For book type, level 1 is about a Group 3 machine's fine mode (204×196 dpi) and level 3 its standard (204×98).
    """

    name: ClassVar[str] = "fax"

    pixel_width: float | None = declare_level_field(0.3, 0.42, 0.43, 0.55, is_magnitude=True, ge=0, le=3)
    """The width of a fax pixel, in stroke widths."""
    pixel_height: float | None = declare_level_field(0.3, 0.44, 0.85, 1.02, is_magnitude=True, ge=0, le=3)
    """The height of a fax pixel, in stroke widths."""
    slip: float | None = declare_level_field(0, 0.02, 0.1, 0.22, ge=0, le=1)
    """The fraction of the scan lines that are shifted by one pixel."""
    lost_lines: float | None = declare_level_field(0, 0, 0.01, 0.03, ge=0, le=0.2)
    """The fraction of the scan lines that are corrupted. The receiver repeats the previous line instead."""
    noise: float | None = declare_level_field(0, 0.04, 0.08, 0.12, ge=0, le=0.3)
    """The standard deviation of the sensor noise, as a fraction of the contrast between ink and paper."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> FaxParameters:
        pixel_width = self.resolve_field("pixel_width") * inputs.ink.detail_scale
        pixel_height = self.resolve_field("pixel_height") * inputs.ink.detail_scale
        width, height = compute_raster_size(inputs.image, pixel_width, pixel_height)
        slip = (
            self.resolve_field("slip") * min(1, pixel_width) ** 2
        )  # a shift by less than an image pixel is rarely visible
        noise_offsets = sample_noise_offsets(rng)
        slip_quantiles, loss_quantiles = rng.random((height, 2)).T
        return FaxParameters(
            noise=self.resolve_field("noise"),
            raster=[width, height],
            noise_offsets=noise_offsets,
            is_shifted_left=slip_quantiles < slip / 2,
            is_shifted_right=slip_quantiles > 1 - slip / 2,
            lost_rows=np.flatnonzero(loss_quantiles[1:] < self.resolve_field("lost_lines")) + 1,
        )

    def render(self, inputs: InkInput, parameters: FaxParameters) -> Effect:
        width, height = parameters.raster
        coverage = compute_ink_coverage(inputs.ink, (width, height))
        bits = threshold_with_noise(coverage, _THRESHOLD, parameters.noise, parameters.noise_offsets)
        bits[parameters.is_shifted_left, :-1] = bits[parameters.is_shifted_left, 1:]
        bits[parameters.is_shifted_right, 1:] = bits[parameters.is_shifted_right, :-1]
        bits[parameters.lost_rows] = bits[parameters.lost_rows - 1]
        return Effect(image=upsample_to_image(bits, inputs.image))
