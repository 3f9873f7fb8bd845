"""Loss of resolution."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Sample
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.primitives.rasters import downsample_image
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import ImageDegradation
from foxing.geometry import Warp
from foxing.ground_truth import Effect

_PIXEL_CURVE = LevelCurve((0, 0.45, 1.1, 1.75))  # in stroke widths; it adds to the image's own pixel in quadrature


@dataclass(frozen=True, eq=False)
class ResolutionParameters(ParameterRecord):
    factor: Recorded[float]
    level: Recorded[float]


class Resolution(ImageDegradation[ResolutionParameters]):
    """Downsamples the page by area averaging."""

    name: ClassVar[str] = "resolution"

    factor: float | None = Field(default=None, ge=1, le=100)
    """The side of a new pixel, in original pixels. By level: about 0.5, 1.1 and 1.8 stroke widths."""
    enlarge: Literal["linear", "nearest", "none"] = "linear"
    """The interpolation that restores the image's size. With `none`, the image and the ground truth stay reduced."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> ResolutionParameters:
        stroke_width = measure_ink(sample).detail_scale
        given_strokes = None if self.factor is None else (self.factor**2 - 1) ** 0.5 / stroke_width
        return ResolutionParameters(
            factor=prefer_given(
                self.factor, float(np.hypot(1, _PIXEL_CURVE.evaluate_level(self.level) * stroke_width))
            ),
            level=self.derive_level(_PIXEL_CURVE, given_strokes),
        )

    def render(self, sample: Sample, parameters: ResolutionParameters) -> Effect:
        factor = parameters.factor
        width, height = (max(1, round(side / factor)) for side in sample.size)
        if self.enlarge == "none":
            matrix = np.diag([width / sample.size[0], height / sample.size[1], 1])
            return Effect(warp=Warp.from_matrix(matrix, (width, height)))
        interpolation = cv2.INTER_LINEAR if self.enlarge == "linear" else cv2.INTER_NEAREST_EXACT
        image = cv2.resize(downsample_image(sample.image, (width, height)), sample.size, interpolation=interpolation)
        if self.factor is None and self.enlarge == "linear" and factor**2 < 2:
            # Resampling twice blurs by about a pixel however close `factor` is to 1, which exceeds the level.
            weight = factor**2 - 1
            image = cv2.addWeighted(image, weight, sample.image, 1 - weight, 0)
        return Effect(image=image)
