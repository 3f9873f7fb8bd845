"""The streaks that a worn copier leaves along the feed direction."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np

from foxing.core import Array, Sample, Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.compositing import apply_paint
from foxing.degrade.primitives.fields import compute_page_length, render_noise, sample_noise_offsets
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect
from foxing.imaging import estimate_paper_colour

_ROWS_PER_PAGE_LENGTH = 96  # of the coarse field, along the feed direction
_ROWS_PER_REVOLUTION = 30  # of the drum
_TONER_INTENSITY = 25


@dataclass(frozen=True, eq=False)
class CopierStreaksParameters(ParameterRecord):
    darkness: Recorded[float]
    dropout: Recorded[float]
    dark_field: Array
    """From 0 to 1, with the feed direction vertical."""
    pale_field: Array
    pale_offsets: Array
    dark_offsets: Array


class CopierStreaks(ImageDegradation[CopierStreaksParameters]):
    """Dark lines from a scratched drum, grey bands from a dirty one, and pale bands from a lack of toner."""

    name: ClassVar[str] = "copier_streaks"

    count: float | None = declare_level_field(0, 5, 22, 55, ge=0, le=500)
    """The number of lines and bands per page length."""
    darkness: float | None = declare_level_field(0.1, 0.25, 0.55, 0.75, ge=0, le=0.85)
    """The toner coverage of the darkest lines."""
    dropout: float | None = declare_level_field(0, 0.15, 0.42, 0.62, is_magnitude=False, ge=0, le=0.75)
    """The fraction of the toner that is missing in the palest bands."""
    direction: Literal["vertical", "horizontal"] = "vertical"
    """The paper's feed direction."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> CopierStreaksParameters:
        dark_rng, pale_rng, noise_rng = rng.spawn(3)
        size = self._get_feed_size(sample)
        count = int(np.ceil(self.resolve_field("count") * size[0] / compute_page_length(size)))
        return CopierStreaksParameters(
            darkness=self.resolve_field("darkness"),
            dropout=self.resolve_field("dropout"),
            dark_field=_sample_streaks(size, count, dark_rng, line_fraction=0.75, band_strength=0.3),
            pale_field=_sample_streaks(size, (count + 2) // 3, pale_rng, line_fraction=0.2, band_strength=1.0),
            pale_offsets=sample_noise_offsets(noise_rng),
            dark_offsets=sample_noise_offsets(noise_rng),
        )

    def render(self, sample: Sample, parameters: CopierStreaksParameters) -> Effect:
        image = sample.image
        size = self._get_feed_size(sample)
        paper_colour = np.resize(estimate_paper_colour(image), 3)
        for field, offsets, colour, grain in (
            (parameters.dropout * parameters.pale_field, parameters.pale_offsets, paper_colour, 0.25),
            (parameters.darkness * parameters.dark_field, parameters.dark_offsets, _TONER_INTENSITY, 0.45),
        ):
            amount = render_noise(field, size, offsets, compute_page_length(size) / 2200, relative=grain)
            image = apply_paint(image, amount if self.direction == "vertical" else cv2.transpose(amount), colour)
        return Effect(image=image)

    def _get_feed_size(self, sample: Sample) -> Size:
        """Return the image's extent across and along the feed direction."""
        return sample.size if self.direction == "vertical" else sample.size[::-1]


def _sample_streaks(
    size: Size, count: int, rng: np.random.Generator, *, line_fraction: float, band_strength: float
) -> Array:
    """Sample a coarse field of `count` vertical streaks: thin lines, and bands of relative `band_strength`."""
    length = compute_page_length(size)
    x = np.arange(size[0], dtype=np.float32) + 0.5
    row_count = max(2, round(_ROWS_PER_PAGE_LENGTH * size[1] / length))
    field = np.zeros((row_count, size[0]), np.float32)
    for _ in range(count):
        position, kind_quantile, width_quantile, strength = rng.random(4).tolist()
        is_line = kind_quantile < line_fraction
        centre = position * size[0]
        width = length * (0.0003 + 0.0007 * width_quantile**2 if is_line else 0.002 + 0.012 * width_quantile**2)
        columns = slice(max(0, int(centre - 3 * width - 1)), int(centre + 3 * width + 2))
        profile = np.exp(-(((x[columns] - centre) / max(width, 0.6)) ** 2)) * min(1, width / 0.6)
        # A defect on the drum repeats with each revolution, and the toner supply modulates it slowly.
        periodic = np.resize(rng.random(_ROWS_PER_REVOLUTION), row_count)
        drift = np.interp(np.linspace(0, 4, row_count), range(5), np.minimum(1.7 * rng.random(5), 1))
        envelope = (0.6 + 0.4 * periodic) * drift
        field[:, columns] += np.outer(envelope, profile) * (
            (0.35 + 0.65 * strength) * (1 if is_line else band_strength)
        )
    return np.minimum(field, 1)
