"""Photocopying."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.primitives.fields import (
    apply_gaussian_blur,
    compute_edge_fields,
    compute_grid_size,
    compute_page_length,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.primitives.rasters import compute_ink_coverage, upsample_to_image
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_PAPER_INTENSITY = 250
_TONER_INTENSITY = 22


@dataclass(frozen=True, eq=False)
class TonerParameters(ParameterRecord):
    blur: Recorded[float]
    unevenness: Recorded[float]
    dust: Recorded[float]
    exposure_field: Array
    exposure_offsets: Array
    edge_depths: Array
    """The decay lengths of the dust at the four edges, in page lengths."""
    dust_field: Array
    dust_offsets: Array


class Toner(InkDegradation[TonerParameters]):
    """A photocopy: black toner on white, with rounded, ragged letters, dust, and a dirty edge. Colour is lost."""

    name: ClassVar[str] = "toner"

    blur: float | None = declare_level_field(0.1, 0.16, 0.28, 0.4, is_magnitude=True, ge=0, le=2)
    """The standard deviation of the optical blur, in stroke widths."""
    unevenness: float | None = declare_level_field(0, 0.03, 0.075, 0.12, ge=0, le=0.3)
    """The variation of the exposure over the page, which thickens some letters and breaks others."""
    dust: float | None = declare_level_field(0, 0.2, 0.55, 0.85, ge=0, le=1)
    """The amount of stray toner, in patches and along the edges."""

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> TonerParameters:
        size = inputs.size
        length = compute_page_length(size)
        grid = compute_grid_size(size, 200)
        return TonerParameters(
            blur=self.resolve_field("blur"),
            unevenness=self.resolve_field("unevenness"),
            dust=self.resolve_field("dust"),
            exposure_field=sample_smooth_field(size, grid, length / 5, rng),
            exposure_offsets=sample_noise_offsets(rng),
            edge_depths=rng.random(4) ** 3 * 0.03 + 1e-6,
            dust_field=sample_smooth_field(size, grid, length / 4, rng),
            dust_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: InkInput, parameters: TonerParameters) -> Effect:
        size = inputs.size
        stroke_width = inputs.ink.detail_scale
        coverage = apply_gaussian_blur(compute_ink_coverage(inputs.ink, size), parameters.blur * stroke_width)
        mean_exposure = 0.5 + parameters.unevenness * np.tanh(parameters.exposure_field)
        sigma = 0.03 + 0.6 * parameters.unevenness
        exposure = render_noise(mean_exposure, size, parameters.exposure_offsets, stroke_width / 2, additive=sigma)
        charge = cv2.addWeighted(coverage, 0.5, exposure, 0.5, 0)
        # Toner adheres where the charge exceeds a coverage of 0.44, over a short ramp.
        toner = cv2.addWeighted(charge, 7, charge, 0, 128 - 7 * (64 + 0.44 * 128), dst=charge)
        cv2.max(toner, _render_dust(size, stroke_width, parameters), dst=toner)
        grey = cv2.addWeighted(toner, (_TONER_INTENSITY - _PAPER_INTENSITY) / 255, toner, 0, _PAPER_INTENSITY)
        return Effect(image=upsample_to_image(grey, inputs.image))


def _render_dust(size: Size, stroke_width: float, parameters: TonerParameters) -> Array:
    field = parameters.dust_field
    edges = sum(compute_edge_fields(size, get_image_size(field), parameters.edge_depths))
    # A speck appears where the noise exceeds this many standard deviations. The lower bound keeps the text legible.
    thresholds = 4.9 - parameters.dust * (2 + 0.45 * np.clip(field, -2, 1.6) + 4 * edges * (1 + 0.3 * field))
    mean = 0.5 - 1.2 * np.maximum(thresholds, 0.7)
    return render_noise(mean, size, parameters.dust_offsets, stroke_width / 2.2, additive=1.2)
