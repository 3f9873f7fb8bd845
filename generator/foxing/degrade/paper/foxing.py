"""The brown spotting of old paper."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Yields, compile_kernel
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.compositing import Colour, apply_tint, parse_colour
from foxing.degrade.primitives.fields import compute_grid_size, render_noise, sample_noise_offsets
from foxing.degrade.primitives.outlines import create_spot_regions, to_box_outlines
from foxing.degrade.records import ParameterRecord
from foxing.ground_truth import Effect

_CLUSTER_DENSITY = 14  # per square page length
_LOBE_COUNT = 4
_MAX_SPOT_COUNT = 50_000


@dataclass(frozen=True, eq=False)
class FoxingParameters(ParameterRecord):
    centres: Array
    """N×2, in pixels."""
    radii: Array
    strengths: Array
    lobe_offsets: Array
    """N rows with the standard normal x and y of each lobe."""
    noise_offsets: Array


class Foxing(PaperDegradation[FoxingParameters]):
    """Adds loosely clustered brown spots: many small ones, and a few large ones with a dark centre and a pale halo.

    Each is recorded as a `dark_spot` region labelled `foxing`.
    """

    name: ClassVar[str] = "foxing"

    spots: float | None = declare_level_field(0, 70, 420, 1300, ge=0, le=10_000)
    """The number of spots per square page length."""
    radius: float | None = declare_level_field(0.0012, 0.0014, 0.0019, 0.0025, ge=0.0002, le=0.02)
    """The median radius of a spot, in page lengths."""
    darkness: float | None = declare_level_field(0.3, 0.4, 0.55, 0.7, ge=0, le=1)
    """The opacity of `colour` in the darkest spots."""
    clustering: float = Field(default=0.65, ge=0, le=1)
    """The fraction of the spots that are in clusters."""
    colour: Colour = "#a8661a"
    """The colour of white paper at the centre of a spot."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> FoxingParameters:
        sheet = inputs.sheet
        spot_rng, shape_rng, noise_rng = rng.spawn(3)
        area = sheet.size[0] * sheet.size[1] / sheet.length**2
        clusters = noise_rng.random((1 + round(_CLUSTER_DENSITY * area), 3))
        count = min(_MAX_SPOT_COUNT, int(np.ceil(self.resolve_field("spots") * area)))
        quantiles = spot_rng.random((count, 5))
        normals = shape_rng.standard_normal((count, 3 + 2 * _LOBE_COUNT))
        parents = clusters[(quantiles[:, 2] * len(clusters)).astype(int)]
        clustered = (parents[:, :2] + normals[:, :2] * (0.02 + 0.06 * parents[:, 2:]) * sheet.length / sheet.size) % 1
        return FoxingParameters(
            centres=sheet.locate_fractions(np.where(quantiles[:, 3:4] < self.clustering, clustered, quantiles[:, :2])),
            radii=self.resolve_field("radius") * sheet.length * np.exp(np.minimum(0.75 * normals[:, 2], 1.9)),
            strengths=self.resolve_field("darkness") * (0.2 + 0.8 * quantiles[:, 4] ** 2),
            lobe_offsets=normals[:, 3:].copy(),
            noise_offsets=sample_noise_offsets(noise_rng),
        )

    def render(self, inputs: SheetInput, parameters: FoxingParameters) -> Effect:
        sheet = inputs.sheet
        centres = parameters.centres
        radii = parameters.radii
        grid = compute_grid_size(sheet.frame_size, 1000)
        scale = np.divide(grid, sheet.frame_size)
        field = np.zeros(grid[::-1], np.float32)
        _accumulate_spots(field, centres * scale, radii * scale.max(), parameters.strengths, parameters.lobe_offsets)
        amount = render_noise(
            field, sheet.frame_size, parameters.noise_offsets, sheet.length / 1100, relative=0.19, texture="mottle"
        )
        outlines = to_box_outlines(np.hstack([centres - 2 * radii[:, None], centres + 2 * radii[:, None]]))
        regions = create_spot_regions(outlines, sheet.frame_size, "foxing")
        return Effect(image=apply_tint(sheet.image, amount, parse_colour(self.colour)), regions=regions)


@compile_kernel
def _accumulate_spots(field: Array, centres: Array, radii: Array, strengths: Array, lobe_offsets: Array) -> None:
    """Add each spot to `field`, as a few off-centre lobes within a halo."""
    for index in range(len(radii)):
        radius = max(radii[index], 0.6)
        centre_x = centres[index, 0]
        centre_y = centres[index, 1]
        strength = strengths[index] * min(1.0, radii[index] / radius)
        extent = 3.2 * radius
        for y in range(max(0, int(centre_y - extent)), min(field.shape[0], int(centre_y + extent) + 1)):
            for x in range(max(0, int(centre_x - extent)), min(field.shape[1], int(centre_x + extent) + 1)):
                u = (x + 0.5 - centre_x) / radius
                v = (y + 0.5 - centre_y) / radius
                halo = max(0.0, 1 - (u * u + v * v) / 3.2**2) ** 4
                core = 0.0
                for lobe in range(_LOBE_COUNT):
                    du = u - 0.45 * lobe_offsets[index, 2 * lobe]
                    dv = v - 0.45 * lobe_offsets[index, 2 * lobe + 1]
                    core += 1 / (1 + 4 * (du**2 + dv**2)) ** 2
                field[y, x] += strength * halo * (0.3 + 1.1 * core / (0.6 + core)) * max(0.0, 1 - field[y, x])
