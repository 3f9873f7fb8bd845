"""Water stains and their tide lines."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, Size, Yields, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.compositing import Colour, apply_tint, parse_colour
from foxing.degrade.primitives.fields import (
    compute_cell_centres,
    compute_grid_size,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.primitives.outlines import create_spot_regions
from foxing.degrade.primitives.sheet import Sheet
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect

_BOUNDARY_WETNESS = 40  # the value of the uint8 wetness plane at the boundary of a stain
_WETNESS_RANGE = 0.09  # the distance, in page lengths, over which the wetness changes by 255


@dataclass(frozen=True, eq=False)
class WaterStain:
    """One stain."""

    depth_field: Array
    """On a coarse grid, the approximate signed distance inside the boundary, in page lengths."""
    noise_offsets: Array
    weight: float
    """From 0 to 1."""
    inner_tide_lines: Array
    """The wetness offset and relative strength of each fainter line, left where the receding water paused."""


@dataclass(frozen=True, eq=False)
class WaterStainsParameters(ParameterRecord):
    darkness: Recorded[float]
    tide_line: Recorded[float]
    stains: tuple[WaterStain, ...]
    noise_offsets: Array


class WaterStains(PaperDegradation[WaterStainsParameters]):
    """Adds water stains, each with a tide line of deposited dirt that is sharp outside and fades inwards.

    The first stain enters from an edge; others may be drops. Each is a `dark_spot` region labelled `water_stain`.
    """

    name: ClassVar[str] = "water_stains"

    count: float | None = declare_level_field(1, 1, 2, 4, ge=0, le=20)
    """The number of stains. A fractional part adds a fainter one."""
    radius: float = Field(default=0.25, ge=0.02, le=1)
    """The radius of a large stain, in page lengths."""
    darkness: float | None = declare_level_field(0, 0.07, 0.17, 0.26, ge=0, le=1)
    """The opacity of `colour` inside a stain."""
    tide_line: float | None = declare_level_field(0, 0.13, 0.36, 0.55, ge=0, le=1)
    """The additional opacity at the edge of a stain."""
    colour: Colour = "#9c6e22"
    """The colour of white paper at full opacity."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> WaterStainsParameters:
        count = self.resolve_field("count")
        stains = tuple(
            WaterStain(
                depth_field=self._sample_depth_field(inputs.sheet, rng, is_at_edge=index == 0),
                noise_offsets=sample_noise_offsets(rng),
                weight=min(1, count - index),
                inner_tide_lines=rng.uniform((25, 0), (130, 0.3), (2, 2)),
            )
            for index in range(int(np.ceil(count)))
        )
        return WaterStainsParameters(
            darkness=self.resolve_field("darkness"),
            tide_line=self.resolve_field("tide_line"),
            stains=stains,
            noise_offsets=sample_noise_offsets(rng.spawn(1)[0]),
        )

    def render(self, inputs: SheetInput, parameters: WaterStainsParameters) -> Effect:
        sheet = inputs.sheet
        size = sheet.frame_size
        grid = compute_grid_size(size, 1200)
        dirt = np.zeros(grid[::-1], np.uint8)
        outlines = []
        for stain in parameters.stains:
            mean_wetness = _BOUNDARY_WETNESS / 255 + stain.depth_field / _WETNESS_RANGE
            wetness = render_noise(mean_wetness, grid, stain.noise_offsets, 2, additive=0.011, texture="mottle")
            cv2.add(dirt, cv2.LUT(wetness, _compute_dirt_table(stain, parameters)), dst=dirt)
            outlines += _trace_stain_outlines(stain, size)
        opacity = dirt * np.float32(1 / 255)
        amount = render_noise(
            opacity, size, parameters.noise_offsets, sheet.length / 500, relative=0.13, texture="mottle"
        )
        regions = create_spot_regions(outlines, size, "water_stain")
        return Effect(image=apply_tint(sheet.image, amount, parse_colour(self.colour)), regions=regions)

    def _sample_depth_field(self, sheet: Sheet, rng: np.random.Generator, *, is_at_edge: bool) -> Array:
        size = sheet.frame_size
        length = sheet.length
        grid = compute_grid_size(size, 280)
        centre = rng.random(2)
        side_quantile, drop_quantile, radius_quantile, aspect_quantile = rng.random(4).tolist()
        radius = self.radius * (0.15 + 0.35 * radius_quantile)
        if is_at_edge or drop_quantile < 0.5:
            centre[int(side_quantile * 2)] = int(side_quantile * 4) % 2
            radius = self.radius * (0.7 + 0.6 * radius_quantile)
        radius = min(radius, 0.4 * max(sheet.size) / length)
        x, y = compute_cell_centres(size, grid)
        centre_x, centre_y = sheet.locate_fractions(centre).tolist()
        aspect = 0.75 + 0.58 * aspect_quantile
        distance = np.sqrt(((x - centre_x) * (aspect / length)) ** 2 + ((y - centre_y) / (aspect * length)) ** 2)
        lobes = sample_smooth_field(size, grid, 0.8 * radius * length, rng, is_rough=False)
        # A wetting front bulges between cusps.
        bulges = np.abs(sample_smooth_field(size, grid, 0.045 * length, rng, is_rough=False))
        depth: Array = radius * (1 + 0.17 * lobes) + 0.008 * bulges - distance
        return depth


def _compute_dirt_table(stain: WaterStain, parameters: WaterStainsParameters) -> Array:
    """Return the lookup table from wetness to the opacity of the dirt."""
    depth = np.arange(256.0) - _BOUNDARY_WETNESS
    dirt = parameters.darkness * (0.55 + 0.45 * np.exp(-np.abs(depth) / 70)) * np.clip(depth / 7 + 1, 0, 1)
    for start, strength in ((0, 1), *stain.inner_tide_lines.tolist()):
        offset = depth - start
        decay = 0.55 * np.exp(-offset / 4) + 0.45 * np.exp(-offset / 24)
        dirt += parameters.tide_line * strength * np.where(offset < 0, np.exp(-((offset / 4) ** 2)), decay)
    return np.clip(255 * stain.weight * dirt, 0, 255).astype(np.uint8)


def _trace_stain_outlines(stain: WaterStain, size: Size) -> list[Array]:
    is_stained = stain.depth_field > -0.005
    contours, _ = cv2.findContours(is_stained.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    scale = np.divide(size, get_image_size(is_stained))
    return [(cv2.approxPolyDP(contour, 0.7, True)[:, 0] + 0.5) * scale for contour in contours if len(contour) > 3]
