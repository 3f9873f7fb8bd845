"""The texture and colour of the paper."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, OneOrMany, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.levels import RELATIVE_STRENGTH_CURVE
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.compositing import Colour, apply_tint, blend_linear, parse_colour
from foxing.degrade.primitives.fields import (
    compute_cell_centres,
    compute_grid_size,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.primitives.sheet import Sheet
from foxing.degrade.primitives.user_images import list_images, sample_crop, sample_image, validate_images
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.ground_truth import Effect
from foxing.imaging import estimate_paper_colour

FIBRE_WIDTH = 1 / 2600  # of the page length: 0.1 mm on A4
FLOC_WIDTH = 1 / 70  # 4 mm on A4
_CHANNEL_ATTENUATION = np.array([0.93, 1, 1.12])  # thick areas are slightly warmer
_LAID_FREQUENCY = 270  # the mould's laid wires per page length: 1.1 mm apart on A4
_CHAIN_FREQUENCY = 11.5  # its chain wires: 26 mm apart


@dataclass(frozen=True, eq=False)
class SyntheticPaperParameters(ParameterRecord):
    roughness: Recorded[float]
    cloudiness: Recorded[float]
    tone_exponent: float
    floc_field: Array
    chain_phase: float
    """From 0 to 1."""
    noise_offsets: Array


@dataclass(frozen=True, eq=False)
class BlankPageParameters(ParameterRecord):
    blank: Recorded[str]
    """The file name."""
    strength: float
    """1 reproduces the blank page."""
    image: Array
    """A crop of the blank page, at the size of the sheet's image."""


PaperTextureParameters = SyntheticPaperParameters | BlankPageParameters


class PaperTexture(PaperDegradation[PaperTextureParameters]):
    """Multiplies the page by synthetic off-white paper with flocs and fibres, or by one of your own blank pages."""

    name: ClassVar[str] = "paper_texture"

    blank: OneOrMany[Path] = ()
    """Blank pages to sample from: image files, or directories of them. Level 3 is the page as given."""
    roughness: float | None = declare_level_field(0, 0.008, 0.018, 0.042, ge=0, le=0.15)
    """The standard deviation of the fibres' intensity, as a fraction of the paper's intensity."""
    cloudiness: float | None = declare_level_field(0, 0.005, 0.012, 0.028, ge=0, le=0.15)
    """The same for the flocs, which are clumps of pulp a few millimetres wide."""
    fibre: float | None = Field(default=None, ge=0, le=64)
    """The width of a fibre, in pixels. Default: 1/2600 of the page length."""
    floc: float | None = Field(default=None, ge=1, le=10_000)
    """The width of a floc, in pixels. Default: 1/70 of the page length."""
    laid: float = Field(default=0.0, ge=0, le=1)
    """The strength of the laid and chain lines of handmade paper."""
    tone: Colour = "#f9f4e8"
    """The colour of white paper at level 3."""

    def validate_inputs(self) -> list[Path]:
        return validate_images(self.blank)

    def dealt(self) -> dict[str, list[Path]]:
        return {"blank": list_images(self.blank)} if self.blank else {}

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> PaperTextureParameters:
        size = inputs.sheet.frame_size
        strength = RELATIVE_STRENGTH_CURVE.evaluate_level(self.level)
        if self.blank:
            image, file_name = sample_image(self.blank, rng)
            return BlankPageParameters(blank=file_name, strength=strength, image=sample_crop(image, size, rng))
        floc_width = prefer_given(self.floc, FLOC_WIDTH * inputs.sheet.length)
        return SyntheticPaperParameters(
            roughness=self.resolve_field("roughness"),
            cloudiness=self.resolve_field("cloudiness"),
            tone_exponent=strength,
            floc_field=sample_smooth_field(size, compute_grid_size(size, 420), floc_width, rng),
            chain_phase=rng.random() if self.laid else 0.0,
            noise_offsets=sample_noise_offsets(rng),
        )

    def render(self, inputs: SheetInput, parameters: PaperTextureParameters) -> Effect:
        sheet = inputs.sheet
        if isinstance(parameters, BlankPageParameters):
            return Effect(image=_apply_blank_page(sheet.image, parameters))
        darkening: Array = parameters.cloudiness * parameters.floc_field
        if self.laid:
            darkening = _add_wire_marks(darkening, sheet, self.laid * parameters.roughness, parameters.chain_phase)
        # The plane holds twice the darkening, offset by 128.
        texture = render_noise(
            128 / 255 + 2 * darkening,
            sheet.frame_size,
            parameters.noise_offsets,
            prefer_given(self.fibre, FIBRE_WIDTH * sheet.length),
            additive=2 * parameters.roughness,
            texture="paper",
        )
        colour = 255 * (parse_colour(self.tone) / 255) ** parameters.tone_exponent
        tinted = apply_tint(sheet.image, np.full_like(texture, 255), colour)
        return Effect(image=blend_linear(tinted, texture, -_CHANNEL_ATTENUATION / 2, 0, zero=128))


def _apply_blank_page(image: Array, parameters: BlankPageParameters) -> Array:
    """Replace the paper of `image` by the blank page. Above a strength of 1, only its blemishes grow stronger."""
    blank = parameters.image
    if blank.ndim != image.ndim:
        blank = cv2.cvtColor(blank, cv2.COLOR_GRAY2RGB if image.ndim == 3 else cv2.COLOR_RGB2GRAY)
    page_colour = np.maximum(estimate_paper_colour(image), 128.0)
    blank_colour = np.maximum(estimate_paper_colour(blank), 1.0)
    intensities = np.arange(256.0)[:, None]
    strength = parameters.strength
    gains = (blank_colour / page_colour) ** min(strength, 1) * (intensities / blank_colour) ** strength
    table = np.clip(gains * 128 + 0.5, 0, 255).astype(np.uint8)[:, None]
    return cv2.multiply(image, cv2.LUT(blank, table), scale=1 / 128)


def _add_wire_marks(darkening: Array, sheet: Sheet, strength: float, chain_phase: float) -> Array:
    """Add chain and laid lines to the coarse field `darkening`, with enough rows to resolve the laid lines."""
    size = sheet.frame_size
    grid = get_image_size(darkening)
    x = compute_cell_centres(size, grid)[0] / sheet.length
    offsets = (x * _CHAIN_FREQUENCY + chain_phase) % 1 - 0.5
    chain_lines = -1.6 * np.exp(-((offsets / 0.025) ** 2))  # the pulp is thinner, and so lighter, along a chain wire
    fine_grid = (grid[0], min(size[1], round(6 * _LAID_FREQUENCY * size[1] / sheet.length) + 1))
    darkening = cv2.resize(darkening + strength * chain_lines, fine_grid)
    laid_lines = np.sin(2 * np.pi * _LAID_FREQUENCY * compute_cell_centres(size, fine_grid)[1] / sheet.length)
    marked: Array = darkening + strength * 1.3 * laid_lines
    return marked
