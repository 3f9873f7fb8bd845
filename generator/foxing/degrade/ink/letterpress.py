"""Unevenly inked and pressed metal type."""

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
    apply_gaussian_blur,
    compute_grid_size,
    compute_page_length,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_LETTER_WIDTH = 9  # stroke widths


@dataclass(frozen=True, eq=False)
class LetterpressParameters(ParameterRecord):
    squash: Recorded[float]
    starvation: Recorded[float]
    pressure_field: Array
    """From −1 to 1."""
    squash_offsets: Array
    pit_offsets: Array


class Letterpress(InkDegradation[LetterpressParameters]):
    """Thickens the letters that printed under high pressure, and makes the others pale and pitted."""

    name: ClassVar[str] = "letterpress"

    squash: float | None = declare_level_field(0, 0.2, 0.55, 0.9, ge=0, le=2)
    """The amount of ink that is squeezed past the edges of the heavy letters."""
    starvation: float | None = declare_level_field(0, 0.09, 0.22, 0.38, ge=0, le=0.6)
    """The approximate fraction of the ink that is missing from the light letters."""
    tooth: float = Field(default=0.5, ge=0.1, le=3)
    """The size of the pits in the paper's surface, in stroke widths."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> LetterpressParameters:
        size = inputs.size
        length = compute_page_length(size)
        letter_width = _LETTER_WIDTH * inputs.ink.detail_scale
        grid = compute_grid_size(size, min(700, 2.5 * length / letter_width))
        pressure = 0.8 * sample_smooth_field(size, grid, letter_width, rng, is_rough=False)
        pressure += 0.5 * sample_smooth_field(size, grid, length / 5, rng)
        return LetterpressParameters(
            squash=self.resolve_field("squash"),
            starvation=self.resolve_field("starvation"),
            pressure_field=np.tanh(pressure, out=pressure),
            squash_offsets=sample_noise_offsets(rng),
            pit_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: LetterpressParameters) -> Effect:
        ink = inputs.ink
        pit_size = self.tooth * ink.detail_scale
        squash_field = parameters.squash * (1 + parameters.pressure_field) / 4
        squeezed = render_noise(squash_field, inputs.size, parameters.squash_offsets, pit_size * 1.5, relative=0.3)
        blurred = apply_gaussian_blur(ink.depth, max(0.4, 0.33 * ink.detail_scale))
        cv2.multiply(squeezed, blurred, dst=squeezed, scale=8 / 255)
        depth = cv2.addWeighted(ink.depth, 1, squeezed, 1, -0.1 * parameters.squash * ink.full_depth)
        depth = cv2.max(cv2.threshold(depth, ink.full_depth, 0, cv2.THRESH_TRUNC)[1], ink.depth)

        starvation_field = parameters.starvation * (0.65 - 0.6 * parameters.pressure_field)
        pits = render_noise(starvation_field, inputs.size, parameters.pit_offsets, pit_size, relative=1.0)
        cv2.subtract(depth, cv2.multiply(depth, pits, dst=pits, scale=1 / 255), dst=depth)
        change = cv2.addWeighted(depth, 0.5, ink.depth, -0.5, 128, dst=depth)
        return Effect(image=blend_linear(inputs.image, change, 0, -510 * ink.colour, zero=128))
