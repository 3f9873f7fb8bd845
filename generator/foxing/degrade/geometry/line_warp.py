"""Planar warps of text lines (after Liang et al. 2008)."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from pydantic import Field

from foxing.core import Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.geometry import create_lattice_warp
from foxing.ground_truth import Effect

CurveShape = Literal["wave", "arc", "curl", "kink"]

_NODE_COUNT = 257


@dataclass(frozen=True, eq=False)
class LineWarpParameters(ParameterRecord):
    amplitude: Recorded[float]
    shape: Recorded[CurveShape]
    waves: Recorded[float]
    position: float
    """From 0 to 1: the phase of a wave, the vertex of an arc or a kink, or the side of a curl."""
    sign: int


class LineWarp(SampledDistortion[LineWarpParameters]):
    """Shifts each column of pixels vertically, so that text lines follow a curve. The image grows to contain them."""

    name: ClassVar[str] = "line_warp"

    shape: CurveShape | None = None
    """A sinusoid, a parabola, an exponential at one end as near a binding, or a hyperbola. Default: random."""
    amplitude: float | None = declare_level_field(0, 0.005, 0.018, 0.04, ge=0, le=0.3)
    """The curve's peak-to-peak height, as a fraction of the image's width."""
    waves: float | None = Field(default=None, ge=0.25, le=12)
    """The number of periods of a `wave` across the image. Default: 1 to 2.5."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> LineWarpParameters:
        shape_quantile, waves_quantile, position, sign_quantile = rng.random(4).tolist()
        return LineWarpParameters(
            amplitude=self.resolve_field("amplitude"),
            shape=prefer_given(self.shape, get_args(CurveShape)[int(4 * shape_quantile)]),
            waves=prefer_given(self.waves, 1 + 1.5 * waves_quantile),
            position=position,
            sign=1 if sign_quantile < 0.5 else -1,
        )

    def render(self, size: Size, parameters: LineWarpParameters) -> Effect:
        x = np.linspace(0, 1, _NODE_COUNT)
        vertex = 0.25 + 0.5 * parameters.position
        curves = {
            "wave": np.sin(2 * np.pi * (parameters.waves * x + parameters.position)),
            "arc": (x - vertex) ** 2,
            "curl": np.exp(-7 * (x if parameters.position < 0.5 else 1 - x)),
            "kink": np.hypot(x - vertex, 0.03),
        }
        curve = curves[parameters.shape] * parameters.sign
        height = parameters.amplitude * size[0]
        shifts = np.zeros((2, 2, _NODE_COUNT), np.float32)
        shifts[1] = (curve.min() - curve) / np.ptp(curve) * height
        return Effect(warp=create_lattice_warp(shifts, (size[0], size[1] + int(np.ceil(height)))))
