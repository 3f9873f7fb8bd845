"""Impressions of the accidentally inked shoulders of metal type."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, Yields
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.primitives.compositing import blend_linear
from foxing.degrade.primitives.fields import render_noise, sample_noise_offsets
from foxing.degrade.primitives.outlines import create_spot_regions, to_box_outlines, to_fixed_point
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis


@dataclass(frozen=True, eq=False)
class PhantomCharactersParameters(ParameterRecord):
    darkness: Recorded[float]
    slivers: Array
    """N×3×2: the polyline of each phantom."""
    noise_offsets: Array


class PhantomCharacters(InkDegradation[PhantomCharactersParameters]):
    """Adds thin, broken slivers of ink beside letters, where the edge of the type touched the paper.

    Each is recorded as a `dark_spot` region labelled `phantom`.
    """

    name: ClassVar[str] = "phantom_characters"

    share: float | None = declare_level_field(0, 0.03, 0.16, 0.5, ge=0, le=1)
    """The fraction of the letters that have a sliver."""
    thickness: float = Field(default=0.5, ge=0.1, le=2)
    """The thickness of a sliver, in stroke widths."""
    darkness: float | None = declare_level_field(0.5, 0.6, 0.75, 0.9, ge=0, le=1)
    """The darkness of a sliver, relative to that of the letters."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> PhantomCharactersParameters:
        return PhantomCharactersParameters(
            darkness=self.resolve_field("darkness"),
            slivers=_sample_slivers(inputs.ink, self.resolve_field("share"), rng),
            noise_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: PhantomCharactersParameters) -> Effect:
        slivers = parameters.slivers
        if not len(slivers):
            return Effect()
        ink = inputs.ink
        thickness = self.thickness * ink.stroke_width
        line_width = max(1, round(thickness - 0.5))  # anti-aliasing adds the remainder
        plane = np.zeros(inputs.size[::-1], np.uint8)
        cv2.polylines(plane, list(to_fixed_point(slivers)), False, 255, line_width, cv2.LINE_AA, shift=4)
        coverage = min(1, thickness / (line_width + 0.4))
        noise = render_noise(
            coverage, inputs.size, parameters.noise_offsets, ink.stroke_width * 0.7, relative=0.5, texture="mottle"
        )
        cv2.multiply(plane, noise, dst=plane, scale=parameters.darkness * ink.full_depth / 255**2)
        cv2.subtract(plane, ink.depth, dst=plane)
        margin = line_width / 2 + 1.5
        outlines = to_box_outlines(np.hstack([slivers.min(1) - margin, slivers.max(1) + margin]))
        return Effect(
            image=blend_linear(inputs.image, plane, 0, -255 * ink.colour),
            regions=create_spot_regions(outlines, inputs.size, "phantom"),
        )


def _sample_slivers(ink: InkAnalysis, fraction: float, rng: np.random.Generator) -> Array:
    """Sample a polyline of three points beside each of a `fraction` of the letters."""
    boxes = _find_letter_boxes(ink)
    if not len(boxes) or not fraction:
        return np.empty((0, 3, 2))
    quantiles = rng.random((len(boxes), 7))
    is_selected = quantiles[:, 0] < fraction
    is_selected[quantiles[:, 0].argmin()] = True  # at least one, or a short text would be unchanged
    left, _, right, bottom = boxes[is_selected].T
    _, side, gap, length, rise, slant, corner_length = quantiles[is_selected].T
    letter_height = np.median(boxes[:, 3] - boxes[:, 1])
    outward = np.where(side < 0.5, -1, 1)
    x = np.where(side < 0.5, left, right) + outward * ink.stroke_width * (0.3 + 0.8 * gap)
    bottom_y = bottom + letter_height * (0.35 - 0.7 * rise)
    top_y = bottom_y - letter_height * (0.4 + 0.9 * length)
    top_x = x + ink.stroke_width * (slant - 0.5) * 0.6
    # Some slivers include the corner of the type.
    corner_x = x - outward * ink.stroke_width * np.maximum(corner_length - 0.7, 0) * 8
    return np.stack([top_x, top_y, x, bottom_y, corner_x, bottom_y], axis=1).reshape(-1, 3, 2)


def _find_letter_boxes(ink: InkAnalysis) -> Array:
    """Return the left, top, right and bottom of each connected component that is about as tall as a letter."""
    step = max(1, min(round(ink.stroke_width / 2), *ink.depth.shape))
    reduced = cv2.resize(ink.depth, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_LINEAR)
    stats = cv2.connectedComponentsWithStats((reduced > 0.35 * ink.full_depth).view(np.uint8))[2][1:, :4] * step
    stats = stats[(stats[:, 3] > 2.5 * ink.stroke_width) & (stats[:, 3] < 30 * ink.stroke_width)]
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])
