"""Faded ink."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.primitives.compositing import blend_linear
from foxing.degrade.primitives.fields import (
    compute_grid_size,
    compute_page_length,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_BROWNING_AXIS = np.array([0.3, -0.05, -0.5])  # iron-gall ink stops absorbing red first; the luma is unchanged
_MAX_AMOUNT = 0.78  # the fraction of the ink that is lost at the palest point


@dataclass(frozen=True, eq=False)
class FadingParameters(ParameterRecord):
    amount: Recorded[float]
    variation_field: Array
    noise_offsets: Array


class Fading(InkDegradation[FadingParameters]):
    """Fades the ink unevenly towards the paper's colour, and shifts it towards brown."""

    name: ClassVar[str] = "fading"

    amount: float | None = declare_level_field(0, 0.15, 0.42, 0.69, ge=0, le=_MAX_AMOUNT)
    """The fraction of the ink that is lost."""
    patchiness: float = Field(default=0.2, ge=0, le=1)
    """The variation of `amount` over the page, as a fraction of it."""
    grain: float = Field(default=0.1, ge=0, le=1)
    """The variation of `amount` within a stroke, as a fraction of it."""
    browning: float = Field(default=0.35, ge=0, le=1)
    """The shift of faded ink from grey to brown, on a colour page."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> FadingParameters:
        size = inputs.size
        return FadingParameters(
            amount=self.resolve_field("amount"),
            variation_field=sample_smooth_field(size, compute_grid_size(size, 160), compute_page_length(size) / 6, rng),
            noise_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: FadingParameters) -> Effect:
        ink = inputs.ink
        fractions = np.minimum(parameters.amount * (1 + self.patchiness * parameters.variation_field), _MAX_AMOUNT)
        loss = render_noise(
            fractions,
            inputs.size,
            parameters.noise_offsets,
            ink.stroke_width / 2,
            relative=self.grain,
            texture="mottle",
        )
        cv2.multiply(loss, ink.depth, dst=loss, scale=1 / 255)
        return Effect(image=blend_linear(inputs.image, loss, 0, 255 * (ink.colour + self.browning * _BROWNING_AXIS)))
