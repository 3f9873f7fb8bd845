"""Blur from linear camera motion."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Sample, compile_kernel
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_LENGTH_CURVE = LevelCurve((0, 1.2, 2.4, 3.7))  # in stroke widths
_MAX_LENGTH = 200  # px
_WEIGHT_SUM = 256  # so that a pixel's weighted sum fits in 16 bits


@dataclass(frozen=True, eq=False)
class MotionBlurParameters(ParameterRecord):
    angle: Recorded[float]
    length: Recorded[float]
    level: Recorded[float]


class MotionBlur(ImageDegradation[MotionBlurParameters]):
    """Blurs the image along a straight line, symmetrically, so that the ground truth stays centred."""

    name: ClassVar[str] = "motion_blur"

    length: float | None = Field(default=None, ge=0, le=_MAX_LENGTH)
    """The length of the motion, in pixels. By level: 1.2, 2.4 and 3.7 stroke widths."""
    angle: float | None = Field(default=None, ge=-360, le=360)
    """Degrees anticlockwise from the horizontal. Default: random."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> MotionBlurParameters:
        length_curve = _LENGTH_CURVE.scale_values(measure_ink(sample).detail_scale)
        return MotionBlurParameters(
            angle=prefer_given(self.angle, rng.uniform(0, 180)),
            length=prefer_given(self.length, min(_MAX_LENGTH, length_curve.evaluate_level(self.level))),
            level=self.derive_level(length_curve, self.length),
        )

    def render(self, sample: Sample, parameters: MotionBlurParameters) -> Effect:
        image = sample.image
        out = np.empty_like(image)
        weights = _create_line_kernel(parameters.length, np.radians(parameters.angle))
        _convolve_rows(image.reshape(len(image), -1), np.atleast_3d(image).shape[2], weights, out.reshape(len(out), -1))
        return Effect(image=out)


@compile_kernel
def _create_line_kernel(length: float, angle: float) -> Array:
    """Return integer weights that are proportional to the exposure time at each pixel offset."""
    radius = int(length / 2) + 1
    weights = np.zeros((2 * radius + 1, 2 * radius + 1), np.int64)
    for time_step in range(_WEIGHT_SUM):
        offset = ((time_step + 0.5) / _WEIGHT_SUM - 0.5) * length
        weights[radius + round(-offset * np.sin(angle)), radius + round(offset * np.cos(angle))] += 1
    return weights


@compile_kernel
def _convolve_rows(image: Array, channel_count: int, weights: Array, out: Array) -> None:
    """Convolve with the nonzero taps only. `cv2.filter2D` would use a slower Fourier transform."""
    height, width = image.shape
    radius = len(weights) // 2
    rows, columns = np.nonzero(weights)
    total = np.empty(width, np.uint16)
    for y in range(height):
        total[:] = _WEIGHT_SUM // 2
        for tap in range(len(rows)):
            row = image[min(max(y + rows[tap] - radius, 0), height - 1)]
            weight = np.uint16(weights[rows[tap], columns[tap]])
            shift = min(max((columns[tap] - radius) * channel_count, -width), width)
            source = row[max(shift, 0) :]
            target = total[max(-shift, 0) :]
            for x in range(width - abs(shift)):
                target[x] += source[x] * weight
            for x in range(abs(shift)):  # the border pixel is replicated
                if shift < 0:
                    total[x] += row[x % channel_count] * weight
                else:
                    total[width - shift + x] += row[width - channel_count + x % channel_count] * weight
        out_row = out[y]
        for x in range(width):
            out_row[x] = total[x] >> 8
