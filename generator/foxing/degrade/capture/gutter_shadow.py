"""The shadow along a book's binding in a scan."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from foxing.core import Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import SampledDistortion
from foxing.ground_truth import Effect

Side = Literal["left", "right", "top", "bottom"]


@dataclass(frozen=True, eq=False)
class GutterShadowParameters(ParameterRecord):
    darkness: Recorded[float]
    width: Recorded[float]
    side: Recorded[Side]
    taper: float
    """From −1 to 1: the linear variation of the width along the binding, as one end is pressed flatter."""
    curvature: float
    """From −1 to 1: its quadratic variation."""


class GutterShadow(SampledDistortion[GutterShadowParameters]):
    """Darkens the page towards the binding, where it lifts off the scanner's glass. `paper_3d` also bends it."""

    name: ClassVar[str] = "gutter_shadow"

    darkness: float | None = declare_level_field(0, 0.25, 0.68, 0.88, ge=0, le=0.92)
    """The fraction of the light that is lost at the binding."""
    width: float | None = declare_level_field(0.03, 0.04, 0.085, 0.16, ge=0.005, le=0.5)
    """The fraction of the page over which the shadow decays to about a third."""
    side: Side | None = None
    """The side of the binding. Default: left or right."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> GutterShadowParameters:
        side_sign, taper, curvature = rng.uniform(-1, 1, 3).tolist()
        return GutterShadowParameters(
            darkness=self.resolve_field("darkness"),
            width=self.resolve_field("width"),
            side=self.side or ("left" if side_sign < 0 else "right"),
            taper=taper,
            curvature=curvature,
        )

    def render(self, size: Size, parameters: GutterShadowParameters) -> Effect:
        positions = np.linspace(-1, 1, 12)[:, None]
        distances = (np.arange(400) + 0.5) / 400
        widths = parameters.width * (
            1 + 0.2 * parameters.taper * positions + 0.15 * parameters.curvature * positions**2
        )
        light = 1 - parameters.darkness * np.exp(-((distances / widths) ** 1.3))
        quarter_turns = ("left", "bottom", "right", "top").index(parameters.side)
        return Effect(light=np.rot90(light, quarter_turns))
