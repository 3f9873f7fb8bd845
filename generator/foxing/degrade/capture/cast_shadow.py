"""The shadow that a phone, a hand or a straight edge casts on a photographed page."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.fields import apply_gaussian_blur, compute_cell_centres, compute_grid_size
from foxing.degrade.primitives.mark_shapes import rotate_points
from foxing.degrade.primitives.outlines import to_fixed_point
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.ground_truth import Effect

OccluderShape = Literal["phone", "hand", "edge"]

# Silhouettes, as capsules (x0, y0, x1, y1, radius) that extend from the left to the origin.
_ARM_CAPSULES = [(-0.42, 0.03, -0.52, 0.04, 0.11), (-0.55, 0.04, -3, 0.5, 0.085)]
_CAPSULES: dict[str, list[tuple[float, float, float, float, float]]] = {
    "phone": [
        *((-0.02, y, -0.42, y, 0.025) for y in np.linspace(-0.085, 0.085, 7).tolist()),
        *((x, -0.12, x - 0.06, 0, 0.024) for x in (-0.2, -0.26, -0.32)),
        (-0.22, 0.125, -0.42, 0.12, 0.028),
        *_ARM_CAPSULES,
    ],
    "hand": [
        *((x, 2.1 * y - 0.03, -0.36, y + 0.02, 0.024) for x, y in ((-0.15, -0.07), (-0.06, -0.025), (-0.03, 0.02))),
        (-0.07, 0.12, -0.36, 0.08, 0.024),
        (-0.28, 0.24, -0.46, 0.1, 0.03),
        *_ARM_CAPSULES,
    ],
    "edge": [(-1, -3, -1, 3, 1)],
}
_CHANNEL_ATTENUATION = np.array([1.025, 1, 0.955], np.float32)  # the ambient light in a shadow is bluer


@dataclass(frozen=True, eq=False)
class CastShadowParameters(ParameterRecord):
    darkness: Recorded[float]
    shape: Recorded[OccluderShape]
    softness: Recorded[float]
    direction: Recorded[float]
    tip_offset: Array
    """From the image's centre, along and across `direction`, in half image sides."""


class CastShadow(SampledDistortion[CastShadowParameters]):
    """Casts the shadow of a phone, a hand or a straight edge on the page."""

    name: ClassVar[str] = "cast_shadow"

    darkness: float | None = declare_level_field(0, 0.12, 0.4, 0.68, ge=0, le=0.85)
    """The fraction of the light that is lost in full shadow."""
    shape: OccluderShape | None = None
    """The object that casts the shadow. Default: random."""
    softness: float | None = Field(default=None, ge=0.001, le=0.2)
    """The penumbra's standard deviation, as a fraction of the image's longer side. Default: 0.003 to 0.018."""
    direction: float | None = Field(default=None, ge=-360, le=360)
    """The side from which the shadow enters, in degrees anticlockwise from the right. Default: random."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> CastShadowParameters:
        shape_quantile, softness_quantile, direction_quantile, axial_quantile, lateral_quantile = rng.random(5).tolist()
        return CastShadowParameters(
            darkness=self.resolve_field("darkness"),
            shape=prefer_given(self.shape, get_args(OccluderShape)[int(3 * shape_quantile)]),
            softness=prefer_given(self.softness, 0.003 + 0.015 * softness_quantile),
            direction=prefer_given(self.direction, 360 * direction_quantile),
            tip_offset=np.array([0.5 * axial_quantile - 0.35, 0.4 * lateral_quantile - 0.2]),
        )

    def render(self, size: Size, parameters: CastShadowParameters) -> Effect:
        grid = compute_grid_size(size, 240)
        angle = np.pi - np.radians(parameters.direction)
        unit = max(grid)
        centre = np.divide(grid, 2)
        tip = centre + rotate_points(parameters.tip_offset, angle) * centre
        shadow = np.zeros(grid[::-1], np.uint8)
        for *endpoints, radius in _CAPSULES[parameters.shape]:
            start, end = to_fixed_point(tip + rotate_points(np.reshape(endpoints, (2, 2)), angle) * unit).tolist()
            cv2.line(shadow, start, end, 255, max(1, round(2 * radius * unit)), cv2.LINE_AA, shift=4)
        attenuation = _add_penumbra(shadow, parameters.softness * unit, tip) * (parameters.darkness / 255)
        return Effect(light=1 - attenuation[..., None] * _CHANNEL_ATTENUATION)


def _add_penumbra(shadow: Array, sigma: float, tip: Array) -> Array:
    """Blur `shadow`, least at `tip`, where the occluder is nearest to the page."""
    x, y = compute_cell_centres(shadow.shape[::-1], shadow.shape[::-1])
    weight = np.minimum(np.hypot(x - float(tip[0]), y - float(tip[1])) / (0.7 * max(shadow.shape)), 1)
    sharp = apply_gaussian_blur(shadow.astype(np.float32), max(0.8, sigma))
    blended: Array = sharp + (apply_gaussian_blur(sharp, 1.5 * sigma) - sharp) * weight
    return blended
