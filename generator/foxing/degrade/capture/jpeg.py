"""JPEG compression artefacts."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Sample
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_TABLE_SCALE_CURVE = LevelCurve((0, 100, 360, 1250))  # libjpeg scales its quantisation tables by this percentage
_REFERENCE_STROKE_WIDTH = 3.5  # px: 11 points at 300 dpi


@dataclass(frozen=True, eq=False)
class JpegParameters(ParameterRecord):
    quality: Recorded[int]
    level: Recorded[float]


class Jpeg(ImageDegradation[JpegParameters]):
    """Encodes the image as a JPEG and decodes it, which adds blocking, ringing and colour bleeding."""

    name: ClassVar[str] = "jpeg"

    quality: int | None = Field(default=None, ge=1, le=100)
    """On libjpeg's scale. By level: 50, 14 and 4 for strokes of 3.5 pixels; higher for thinner ones."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> JpegParameters:
        # Wider strokes need coarser tables for the same loss of legibility.
        stroke_factor = min(2, measure_ink(sample).detail_scale / _REFERENCE_STROKE_WIDTH) ** 0.8
        scale_curve = _TABLE_SCALE_CURVE.scale_values(stroke_factor)
        if self.quality is not None:
            percent = 5000 / self.quality if self.quality < 50 else 200 - 2 * self.quality
            return JpegParameters(quality=self.quality, level=self.derive_level(scale_curve, percent))
        percent = scale_curve.evaluate_level(self.level)
        quality = max(1, round(5000 / percent if percent > 100 else 100 - percent / 2))
        return JpegParameters(quality=quality, level=self.level)

    def render(self, sample: Sample, parameters: JpegParameters) -> Effect:
        has_colour = sample.image.ndim == 3
        source = cv2.cvtColor(sample.image, cv2.COLOR_RGB2BGR) if has_colour else sample.image
        _, encoded = cv2.imencode(".jpg", source, [cv2.IMWRITE_JPEG_QUALITY, parameters.quality])
        decoded = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)
        assert decoded is not None
        return Effect(image=cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB, dst=decoded) if has_colour else decoded)
