"""Shear of the page, as from slippage in a document feeder."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from foxing.core import Size
from foxing.degrade.levels import LevelCurve, sample_signed_jitter
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.geometry import Warp
from foxing.ground_truth import Effect

_ANGLE_CURVE = LevelCurve((0, 1, 5, 12))


@dataclass(frozen=True, eq=False)
class SkewParameters(ParameterRecord):
    angle: Recorded[float]


class Skew(SampledDistortion[SkewParameters]):
    """Shears the page, which slants its letters or its lines."""

    name: ClassVar[str] = "skew"

    angle: float | None = Field(default=None, ge=-60, le=60)
    """Degrees; above 0, letters slant right or lines rise. By level: 90 to 100% of 1, 5 and 12, with a random sign."""
    along: Literal["x", "y"] = "x"
    """`x` shifts the rows, which slants the letters; `y` shifts the columns, which tilts the lines."""
    expand: bool = True
    """Enlarge the image to contain the whole page. If false, the size is unchanged and the corners are cropped."""

    def get_effective_level(self) -> float:
        return self.derive_level(_ANGLE_CURVE, None if self.angle is None else abs(self.angle))

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> SkewParameters:
        sampled_angle = _ANGLE_CURVE.evaluate_level(self.level) * sample_signed_jitter(rng)
        return SkewParameters(angle=prefer_given(self.angle, sampled_angle))

    def render(self, size: Size, parameters: SkewParameters) -> Effect:
        shear = np.array([[1, -np.tan(np.radians(parameters.angle))], [0, 1]])
        return Effect(warp=Warp.from_centred_matrix(shear if self.along == "x" else shear.T, size, self.expand))
