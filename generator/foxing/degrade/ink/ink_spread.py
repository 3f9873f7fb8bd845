"""Ink that has diffused along the paper's fibres."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.primitives.compositing import blend_linear
from foxing.degrade.primitives.fields import apply_gaussian_blur, render_noise, sample_noise_offsets
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_WETTING_THRESHOLD = 0.15  # of a full stroke's depth: less ink than this does not wet a fibre


@dataclass(frozen=True, eq=False)
class InkSpreadParameters(ParameterRecord):
    reach: Recorded[float]
    wetness: Recorded[float]
    noise_offsets: Array


class InkSpread(InkDegradation[InkSpreadParameters]):
    """Widens and feathers the strokes, as ink diffuses along the paper's fibres."""

    name: ClassVar[str] = "ink_spread"

    reach: float | None = declare_level_field(0.1, 0.22, 0.42, 0.72, is_magnitude=True, ge=0, le=3)
    """The standard deviation of the diffusion, in stroke widths."""
    wetness: float | None = declare_level_field(1.2, 1.45, 1.9, 2.15, ge=0, le=4)
    """The amount of ink that diffuses, relative to the amount in the strokes."""
    feathering: float = Field(default=0.4, ge=0, le=1)
    """The relative variation of that amount between fibres."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> InkSpreadParameters:
        return InkSpreadParameters(
            reach=self.resolve_field("reach"),
            wetness=self.resolve_field("wetness"),
            noise_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: InkSpreadParameters) -> Effect:
        ink = inputs.ink
        depth = apply_gaussian_blur(ink.depth, max(0.3, parameters.reach * ink.detail_scale))
        fibres = render_noise(
            0.25,
            inputs.size,
            parameters.noise_offsets,
            ink.detail_scale / 3,
            relative=self.feathering,
            texture="fibres",
        )
        cv2.multiply(depth, fibres, dst=depth, scale=parameters.wetness / 64)
        cv2.addWeighted(depth, 1, depth, 0, -_WETTING_THRESHOLD * ink.full_depth, dst=depth)
        cv2.threshold(depth, ink.full_depth, 0, cv2.THRESH_TRUNC, dst=depth)
        added_depth = cv2.subtract(depth, ink.depth, dst=depth)
        return Effect(image=blend_linear(inputs.image, added_depth, 0, -255 * ink.colour))
