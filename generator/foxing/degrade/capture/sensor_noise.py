"""The noise of a camera sensor in low light."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Sample
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.compositing import blend_linear
from foxing.degrade.primitives.fields import render_noise, sample_noise_offsets
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_NOISE_DEVIATION = 28  # of a uint8 noise plane whose mean is 128
_CHROMA_AXES = np.array([[1.0, -0.509, 0], [0, -0.194, 1.0]])  # two RGB directions of constant luma


@dataclass(frozen=True, eq=False)
class SensorNoiseParameters(ParameterRecord):
    sigma: Recorded[float]
    size: Recorded[float]
    luma_offsets: Array
    chroma_offsets: tuple[Array, ...]
    """For each chroma axis; empty if there is no chroma noise."""


class SensorNoise(ImageDegradation[SensorNoiseParameters]):
    """Adds Gaussian noise that grows with the intensity, as shot noise does, and coarser chroma noise."""

    name: ClassVar[str] = "sensor_noise"

    sigma: float | None = declare_level_field(0, 4, 16, 44, ge=0, le=100)
    """The standard deviation on white, in grey levels."""
    shot: float = Field(default=0.5, ge=0, le=1)
    """The fraction of `sigma` that is proportional to the intensity, and so is absent on black."""
    chroma: float = Field(default=0.3, ge=0, le=2)
    """The standard deviation of the chroma noise, as a fraction of `sigma`."""
    blotch: float = Field(default=3.5, ge=0, le=20)
    """The grain width of the chroma noise, relative to `size`. A scanner, with a sensor per colour, has 1 or less."""
    size: float | None = Field(default=None, ge=0, le=50)
    """The grain width in pixels; at 0, each pixel is independent. Default: a third of a stroke width."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> SensorNoiseParameters:
        has_chroma = sample.image.ndim == 3 and self.chroma > 0
        return SensorNoiseParameters(
            sigma=self.resolve_field("sigma"),
            size=measure_ink(sample).detail_scale / 3 if self.size is None else self.size,
            luma_offsets=sample_noise_offsets(rng),
            chroma_offsets=tuple(sample_noise_offsets(rng) for _ in _CHROMA_AXES) if has_chroma else (),
        )

    def render(self, sample: Sample, parameters: SensorNoiseParameters) -> Effect:
        image = sample.image
        layers = [(np.ones(3), parameters.size, parameters.luma_offsets)]
        for axis, offsets in zip(_CHROMA_AXES, parameters.chroma_offsets, strict=False):
            layers.append((self.chroma * axis, self.blotch * parameters.size, offsets))
        for axis, scale, offsets in layers:
            noise = render_noise(128 / 255, sample.size, offsets, scale, additive=_NOISE_DEVIATION / 255)
            gain = axis * parameters.sigma / _NOISE_DEVIATION
            image = blend_linear(image, noise, gain * self.shot, gain * 255 * (1 - self.shot), zero=128)
        return Effect(image=image)
