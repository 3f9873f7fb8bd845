"""Non-uniform illumination from a point light."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Size, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.fields import compute_cell_centres, compute_grid_size, sample_smooth_field
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.ground_truth import Effect

_TUNGSTEN_CAST = np.array([0.0, -0.09, -0.25], np.float32)


@dataclass(frozen=True, eq=False)
class UnevenLightParameters(ParameterRecord):
    falloff: Recorded[float]
    direction: Recorded[float]
    offset: Recorded[float]
    variation_field: Array


class UnevenLight(SampledDistortion[UnevenLightParameters]):
    """Illuminates the page from a lamp. The light falls off with the cube of the cosine of the angle of incidence."""

    name: ClassVar[str] = "uneven_light"

    falloff: float | None = declare_level_field(0, 0.12, 0.42, 0.72, ge=0, le=0.9)
    """The fraction of the light that is lost at the darkest point."""
    direction: float | None = Field(default=None, ge=-360, le=360)
    """The direction of the lamp, in degrees anticlockwise from the right. Default: random."""
    offset: float | None = Field(default=None, ge=0, le=3)
    """The lamp's distance from the centre, where the edge is 1. At 0 the corners darken alike. Default: 0.3 to 1.2."""
    exposure: float = Field(default=1.0, ge=0.3, le=1.5)
    """The gain at the brightest point."""
    warmth: float = Field(default=0.0, ge=-1, le=1)
    """The light's colour, from skylight at −1 to tungsten at 1."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> UnevenLightParameters:
        return UnevenLightParameters(
            falloff=self.resolve_field("falloff"),
            direction=prefer_given(self.direction, rng.uniform(0, 360)),
            offset=prefer_given(self.offset, rng.uniform(0.3, 1.2)),
            variation_field=sample_smooth_field(size, compute_grid_size(size, 96), max(size) / 2, rng, is_rough=False),
        )

    def render(self, size: Size, parameters: UnevenLightParameters) -> Effect:
        angle = np.radians(parameters.direction)
        x, y = compute_cell_centres(size, get_image_size(parameters.variation_field))
        lamp_x, lamp_y = ((1 + parameters.offset * np.array([np.cos(angle), -np.sin(angle)])) * size / 2).tolist()
        irradiance = (1 + ((x - lamp_x) ** 2 + (y - lamp_y) ** 2) / (0.9 * max(size)) ** 2) ** -1.5
        irradiance *= 1 + 0.03 * parameters.variation_field
        light = 1 - parameters.falloff * (irradiance.max() - irradiance) / max(np.ptp(irradiance), 1e-6)
        if self.warmth:
            channel_gains = 1 + self.warmth * _TUNGSTEN_CAST
            light = light[..., None] * (channel_gains / channel_gains.max())
        return Effect(light=self.exposure * light)
