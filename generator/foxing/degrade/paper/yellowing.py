"""Paper discoloured by light and air."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.compositing import Colour, apply_tint, parse_colour
from foxing.degrade.primitives.fields import compute_grid_size, render_noise, sample_noise_offsets, sample_smooth_field
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect


@dataclass(frozen=True, eq=False)
class YellowingParameters(ParameterRecord):
    amount: Recorded[float]
    variation_field: Array
    edge_depths: Array
    """The decay lengths at the left, right, top and bottom edges, in page lengths."""
    edge_strengths: tuple[float, ...]
    noise_offsets: Array


class Yellowing(PaperDegradation[YellowingParameters]):
    """Tints the paper yellow to brown, most strongly along its edges, which are exposed to air."""

    name: ClassVar[str] = "yellowing"

    amount: float | None = declare_level_field(0, 0.08, 0.24, 0.44, ge=0, le=1)
    """The opacity of `colour` at the centre of the page."""
    edges: float = Field(default=0.8, ge=0, le=3)
    """The additional opacity at the edges, as a fraction of `amount`."""
    patchiness: float = Field(default=0.1, ge=0, le=1)
    """The variation of the opacity over the page, as a fraction of `amount`."""
    colour: Colour = "#c9a256"
    """The colour of white paper at full opacity."""

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> YellowingParameters:
        size = inputs.sheet.frame_size
        return YellowingParameters(
            amount=self.resolve_field("amount"),
            variation_field=sample_smooth_field(size, compute_grid_size(size, 240), inputs.sheet.length / 7, rng),
            edge_depths=rng.uniform(0.015, 0.05, 4),
            edge_strengths=tuple(rng.uniform(0.3, 1) for _ in range(4)),
            noise_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: SheetInput, parameters: YellowingParameters) -> Effect:
        sheet = inputs.sheet
        variation = parameters.variation_field
        edge_fields = sheet.compute_rim_fields(get_image_size(variation), parameters.edge_depths)
        left, right, top, bottom = (
            field * strength for field, strength in zip(edge_fields, parameters.edge_strengths, strict=True)
        )
        edge_weight = np.hypot(left + right, top + bottom) * (1 + 0.25 * variation)
        opacity = parameters.amount * (1 + self.edges * edge_weight + self.patchiness * variation)
        amount = render_noise(
            opacity, sheet.frame_size, parameters.noise_offsets, sheet.length / 700, relative=0.035, texture="mottle"
        )
        return Effect(image=apply_tint(sheet.image, amount, parse_colour(self.colour)))
