"""The verso's ink, visible from the recto (after Moghaddam and Cheriet 2009)."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, OneOrMany, Yields, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperInkDegradation, SheetInkInput
from foxing.degrade.primitives.compositing import Colour, apply_tint, parse_colour
from foxing.degrade.primitives.fields import (
    apply_gaussian_blur,
    compute_grid_size,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.primitives.user_images import list_images, sample_crop, sample_image, validate_images
from foxing.degrade.primitives.verso import synthesize_verso
from foxing.degrade.records import ParameterRecord, Recorded, RecordedIfSet
from foxing.ground_truth import Effect
from foxing.imaging import analyse_ink

_DEFAULT_CONTRAST = 0.8  # of ink on paper, for a blank page
_MASK_THRESHOLD = 12  # of 255: the minimum amount that is included in the mask


@dataclass(frozen=True, eq=False)
class BleedThroughParameters(ParameterRecord):
    strength: Recorded[float]
    verso: RecordedIfSet[str]
    """The file name; None for a synthetic verso."""
    verso_depth: Array
    """The depth of the verso's ink, unmirrored and at a reduced size."""
    full_depth: float
    """The depth of a fully inked stroke on the verso."""
    thinness_field: Array
    noise_offsets: Array


class BleedThrough(PaperInkDegradation[BleedThroughParameters]):
    """Diffuses the mirrored verso through the paper, more strongly where the paper is thin.

    With no `verso` given, one is synthesised from randomly sampled letter-sized fragments of this page's ink, so that
    it contains none of the page's words. The mask `bleed_through` marks where it is visible.
    """

    name: ClassVar[str] = "bleed_through"

    verso: OneOrMany[Path] = ()
    """Pages to sample from, not mirrored: image files, or directories of them."""
    strength: float | None = declare_level_field(0, 0.14, 0.42, 0.72, ge=0, le=1)
    """The fraction of the verso's ink that is visible. That ink is as dark as this page's."""
    diffusion: float = Field(default=0.55, ge=0, le=5)
    """The standard deviation of the diffusion, in stroke widths."""
    patchiness: float = Field(default=0.25, ge=0, le=1)
    """The variation of the paper's thickness."""
    colour: Colour = "#2e1c0a"
    """The colour of the verso's ink, as it appears on the recto."""

    def yields(self) -> Yields:
        return Yields(masks=frozenset({"bleed_through"}))

    def validate_inputs(self) -> list[Path]:
        return validate_images(self.verso)

    def dealt(self) -> dict[str, list[Path]]:
        return {"verso": list_images(self.verso)} if self.verso else {}

    def sample_parameters(self, inputs: SheetInkInput, rng: np.random.Generator) -> BleedThroughParameters:
        verso_rng, paper_rng = rng.spawn(2)
        size = inputs.sheet.frame_size
        factor = _compute_reduction_factor(inputs)
        reduced_size = (size[0] // factor, size[1] // factor)
        if self.verso:
            image, file_name = sample_image(self.verso, verso_rng)
            verso_ink = analyse_ink(image)
            depth = sample_crop(verso_ink.depth, reduced_size, verso_rng)
        else:
            file_name = None
            verso_ink = inputs.ink
            depth = synthesize_verso(verso_ink, reduced_size, verso_ink.stroke_width / factor, verso_rng)
        return BleedThroughParameters(
            strength=self.resolve_field("strength"),
            verso=file_name,
            verso_depth=depth,
            full_depth=verso_ink.full_depth,
            thinness_field=sample_smooth_field(size, compute_grid_size(size, 200), inputs.sheet.length / 12, paper_rng),
            noise_offsets=sample_noise_offsets(paper_rng),
        )

    def render(self, inputs: SheetInkInput, parameters: BleedThroughParameters) -> Effect:
        ink = inputs.ink
        factor = _compute_reduction_factor(inputs)
        diffused = apply_gaussian_blur(cv2.flip(parameters.verso_depth, 1), self.diffusion * ink.detail_scale / factor)
        thinness = np.exp(self.patchiness * parameters.thinness_field)
        scale = ink.stroke_width / factor / 1.5
        transmittance = render_noise(
            thinness / 3, get_image_size(diffused), parameters.noise_offsets, scale, relative=0.2, texture="mottle"
        )
        contrast = min(1, ink.full_depth / max(1, ink.paper.max())) if ink.relative_threshold else _DEFAULT_CONTRAST
        gain = 3 * parameters.strength * contrast / parameters.full_depth
        cv2.multiply(diffused, transmittance, dst=diffused, scale=gain)
        amount = cv2.resize(diffused, inputs.sheet.frame_size, interpolation=cv2.INTER_LINEAR)
        image = apply_tint(inputs.sheet.image, amount, parse_colour(self.colour))
        return Effect(image=image, masks={"bleed_through": amount >= _MASK_THRESHOLD})


def _compute_reduction_factor(inputs: SheetInkInput) -> int:
    """Return the downsampling factor at which a stroke is about two pixels wide."""
    return max(1, min(round(inputs.ink.stroke_width / 2), *inputs.sheet.frame_size))
