"""Holes through the sheet."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Yields
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperDegradation, SheetInput
from foxing.degrade.primitives.outlines import sample_blob, sample_periodic_noise
from foxing.degrade.primitives.paper_loss import PaperLossParameters, remove_paper, sample_loss_parameters
from foxing.ground_truth import Effect

_DEFAULT_BACKDROP = 0.62  # the relative intensity of the next leaf, in shadow
_WORM_RADIUS = 0.003  # of the page length: the radius of a larva's tunnel, 0.9 mm on A4


class Holes(PaperDegradation[PaperLossParameters]):
    """Adds worm holes, worm tracks and ragged holes. Words that they make illegible leave the transcription.

    Each is recorded as a `light_spot` region labelled `hole`.
    """

    name: ClassVar[str] = "holes"
    removes_paper: ClassVar[bool] = True

    count: float | None = declare_level_field(0, 4, 14, 34, ge=0, le=500)
    """The number of holes per square page length."""
    radius: float | None = declare_level_field(0.003, 0.004, 0.009, 0.014, ge=0.0005, le=0.1)
    """The typical radius of a ragged hole, in page lengths."""
    worms: float = Field(default=0.7, ge=0, le=1)
    """The fraction of the holes that are worm holes or worm tracks."""
    backdrop: float | None = Field(default=None, ge=0, le=4)
    """The intensity behind a hole, relative to the paper's. Default: the scanner bed, or 0.62 if there is none."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: SheetInput, rng: np.random.Generator) -> PaperLossParameters:
        sheet = inputs.sheet
        hole_rng, edge_rng = rng.spawn(2)
        outlines = []
        for _ in range(sheet.count_for_density(self.resolve_field("count"))):
            outline = self._sample_outline(sheet.locate_fractions(hole_rng.random(2)), sheet.length, hole_rng)
            if (fitted := inputs.guard.fit_shape(outline, hole_rng)) is not None:
                outlines.append(fitted)
        return sample_loss_parameters(
            sheet, outlines, edge_rng, backdrop=self.backdrop, default_backdrop=_DEFAULT_BACKDROP
        )

    def render(self, inputs: SheetInput, parameters: PaperLossParameters) -> Effect:
        return remove_paper(inputs.sheet, parameters, "hole")

    def _sample_outline(self, centre: Array, page_length: float, rng: np.random.Generator) -> Array:
        kind_quantile, size_quantile, length_quantile = rng.random(3).tolist()
        if kind_quantile >= self.worms:
            radius = self.resolve_field("radius") * page_length * (0.5 + 1.3 * size_quantile**2)
            return sample_blob(centre, radius, 0.3, rng, point_count=192)
        radius = _WORM_RADIUS * page_length * (0.7 + 0.6 * size_quantile)
        if kind_quantile < 0.55 * self.worms:
            return sample_blob(centre, radius, 0.09, rng)
        return _sample_worm_track(centre, radius, 5 + 14 * length_quantile, rng)


def _sample_worm_track(start: Array, radius: float, relative_length: float, rng: np.random.Generator) -> Array:
    """Sample the outline of a curved track that is `relative_length` times as long as its `radius`."""
    headings = rng.uniform(0, 2 * np.pi) + 0.9 * sample_periodic_noise(128, 4, rng, slope=3)[:64]
    tangents = np.column_stack([np.cos(headings), np.sin(headings)])
    path = start + np.cumsum(tangents, axis=0) * radius * relative_length / 64
    taper = np.sqrt(1 - np.abs(np.linspace(-1, 1, 64)) ** 16)
    widths = radius * 0.8 * taper * np.exp(0.22 * sample_periodic_noise(128, 10, rng)).reshape(2, 64)
    left, right = widths[..., None] * tangents[:, ::-1] * (1, -1)
    return np.vstack([path + left, (path - right)[::-1]])
