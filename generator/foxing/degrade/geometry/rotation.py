"""Rotation of the page in the image plane."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Size
from foxing.degrade.levels import LevelCurve, sample_signed_jitter
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.geometry import Warp
from foxing.ground_truth import Effect

_ANGLE_CURVE = LevelCurve((0, 0.6, 3, 8))


@dataclass(frozen=True, eq=False)
class RotationParameters(ParameterRecord):
    angle: Recorded[float]


class Rotation(SampledDistortion[RotationParameters]):
    """Rotates the page about its centre."""

    name: ClassVar[str] = "rotation"

    angle: float | None = Field(default=None, ge=-360, le=360)
    """Degrees, anticlockwise. By level: 90 to 100% of 0.6, 3 and 8, with a random sign."""
    expand: bool = True
    """Enlarge the image to contain the whole page. If false, the size is unchanged and the corners are cropped."""

    def get_effective_level(self) -> float:
        return self.derive_level(_ANGLE_CURVE, None if self.angle is None else abs(self.angle))

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> RotationParameters:
        sampled_angle = _ANGLE_CURVE.evaluate_level(self.level) * sample_signed_jitter(rng)
        return RotationParameters(angle=prefer_given(self.angle, sampled_angle))

    def render(self, size: Size, parameters: RotationParameters) -> Effect:
        cos = math.cos(math.radians(parameters.angle))
        sin = math.sin(math.radians(parameters.angle))
        return Effect(warp=Warp.from_centred_matrix(np.array([[cos, sin], [-sin, cos]]), size, self.expand))
