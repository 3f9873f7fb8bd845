"""The blur of an out-of-focus lens."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, Sample
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.fields import apply_gaussian_blur
from foxing.degrade.primitives.ink_measurement import measure_ink
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import ImageDegradation
from foxing.ground_truth import Effect

_SIGMA_CURVE = LevelCurve((0, 0.28, 0.7, 1.2))  # in stroke widths


@dataclass(frozen=True, eq=False)
class DefocusParameters(ParameterRecord):
    sigma: Recorded[float]
    level: Recorded[float]


class Defocus(ImageDegradation[DefocusParameters]):
    """Blurs the whole image uniformly."""

    name: ClassVar[str] = "defocus"

    sigma: float | None = Field(default=None, ge=0, le=100)
    """The blur's standard deviation, in pixels. By level: 0.28, 0.7 and 1.2 stroke widths."""
    strokes: float | None = Field(default=None, ge=0, le=10)
    """The standard deviation in stroke widths, which suits scans of any resolution. `sigma` takes precedence."""
    kernel: Literal["gaussian", "disk"] = "gaussian"
    """A disk, of radius 2σ, is the point spread function of an ideal lens. It is slower."""
    glare: float = Field(default=0.0, ge=0, le=0.8)
    """The fraction of the light that paper and lens scatter four times as far, which gives strokes a halo."""

    def sample_parameters(self, sample: Sample, rng: np.random.Generator) -> DefocusParameters:
        stroke_width = measure_ink(sample).detail_scale
        given_strokes = self.strokes if self.sigma is None else self.sigma / stroke_width
        strokes = prefer_given(given_strokes, _SIGMA_CURVE.evaluate_level(self.level))
        return DefocusParameters(
            sigma=prefer_given(self.sigma, strokes * stroke_width), level=self.derive_level(_SIGMA_CURVE, given_strokes)
        )

    def render(self, sample: Sample, parameters: DefocusParameters) -> Effect:
        apply_blur = apply_gaussian_blur if self.kernel == "gaussian" else _apply_disk_blur
        image = apply_blur(sample.image, parameters.sigma)
        if self.glare:
            halo = apply_gaussian_blur(sample.image, 4 * parameters.sigma)
            image = cv2.addWeighted(image, 1 - self.glare, halo, self.glare, 0)
        return Effect(image=image)


def _apply_disk_blur(image: Array, sigma: float) -> Array:
    offsets = np.arange(-int(2 * sigma) - 1, int(2 * sigma) + 2)
    disk = np.clip(2 * sigma + 0.5 - np.hypot(offsets, offsets[:, None]), 0, 1)
    return cv2.filter2D(image, -1, disk / disk.sum())
