"""Impulse noise."""

import copy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Sample, compile_kernel
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_BATCH_SIZE = 100_000  # specks sampled at a time, which bounds the memory


@dataclass(frozen=True, eq=False)
class SaltAndPepperParameters(ParameterRecord):
    share: Recorded[float]
    size: Recorded[int]
    speck_rng: np.random.Generator
    """The source of the specks, which are too many to store. `render` consumes a copy of it."""


class SaltAndPepper(ImageDegradation[SaltAndPepperParameters]):
    """Sets uniformly distributed specks to pure white or pure black."""

    name: ClassVar[str] = "salt_and_pepper"

    share: float | None = declare_level_field(0, 0.003, 0.03, 0.11, ge=0, le=0.5)
    """The fraction of the pixels that are replaced."""
    salt: float = Field(default=0.5, ge=0, le=1)
    """The fraction of the specks that are white."""
    size: int | None = Field(default=None, ge=1, le=100)
    """The side of a speck, in pixels. Default: half a stroke width."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> SaltAndPepperParameters:
        size = max(1, round(measure_ink(sample).detail_scale / 2)) if self.size is None else self.size
        return SaltAndPepperParameters(share=self.resolve_field("share"), size=size, speck_rng=rng)

    def render(self, sample: Sample, parameters: SaltAndPepperParameters) -> Effect:
        image = sample.image.copy()
        rng = copy.deepcopy(parameters.speck_rng)
        column_count, row_count = (-(-side // parameters.size) for side in sample.size)
        count = round(-np.log1p(-parameters.share) * column_count * row_count)  # compensates for coincident specks
        for start in range(0, count, _BATCH_SIZE):
            quantiles = rng.random(min(_BATCH_SIZE, count - start))
            _paint_specks(np.atleast_3d(image), quantiles, column_count, row_count, parameters.size, self.salt)
        return Effect(image=image)


@compile_kernel
def _paint_specks(image: Array, quantiles: Array, column_count: int, row_count: int, side: int, salt: float) -> None:
    """The successive digits of each of `quantiles` give a speck's row, column and colour."""
    for quantile in quantiles:
        row = quantile * row_count
        column = (row - int(row)) * column_count
        intensity = 255 if column - int(column) < salt else 0
        top = int(row) * side
        left = int(column) * side
        for y in range(top, min(top + side, image.shape[0])):
            for x in range(left, min(left + side, image.shape[1])):
                for channel in range(image.shape[2]):
                    image[y, x, channel] = intensity
