"""The perspective projection of a flat page."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.outlines import to_box_outlines
from foxing.degrade.records import ParameterRecord, Recorded, prefer_given
from foxing.degrade.sampled import SampledDistortion
from foxing.geometry import Warp
from foxing.ground_truth import Effect

_MAX_LINE_HEADING = 30  # degrees from the direction of a line of text


@dataclass(frozen=True, eq=False)
class PerspectiveParameters(ParameterRecord):
    tilt: Recorded[float]
    heading: Recorded[float]


class Perspective(SampledDistortion[PerspectiveParameters]):
    """Tilts the page in front of a pinhole camera. The image keeps its size and contains the whole page."""

    name: ClassVar[str] = "perspective"

    tilt: float | None = declare_level_field(0, 4, 16, 32, ge=0, le=65)
    """The angle between the optical axis and the page's normal, in degrees."""
    heading: float | None = Field(default=None, ge=-360, le=360)
    """The direction of the far side, in degrees anticlockwise from the right. Default: random; a text line's end."""
    distance: float = Field(default=1.4, ge=0.8, le=100)
    """From the camera to the page, in units of the image's longer side."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> PerspectiveParameters:
        heading = rng.uniform(0, 360)
        if _is_text_line(size):  # a tilt about the line's own axis would hardly change it
            side, offset = divmod(heading, 180)
            heading = 180 * side + (offset / 90 - 1) * _MAX_LINE_HEADING
        return PerspectiveParameters(tilt=self.resolve_field("tilt"), heading=prefer_given(self.heading, heading))

    def render(self, size: Size, parameters: PerspectiveParameters) -> Effect:
        heading, tilt = np.radians([parameters.heading, parameters.tilt])
        direction = np.array([np.cos(heading), -np.sin(heading)])
        corners = to_box_outlines(np.array([0, 0, *size], np.float32))[0]
        centred = corners - corners[2] / 2
        offsets = centred @ direction
        foreshortened = centred + np.outer(offsets * (np.cos(tilt) - 1), direction)
        projected = foreshortened / (1 + offsets * np.sin(tilt) / (self.distance * max(size)))[:, None]
        if _is_text_line(size):  # the camera rolls with a line, which would otherwise shrink to fit the image's height
            dx, dy = projected[1] + projected[2] - projected[0] - projected[3]
            projected = projected @ np.array([[dx, -dy], [dy, dx]])
        scale = (size / np.ptp(projected, axis=0)).min()
        fitted = (projected - (projected.min(0) + projected.max(0)) / 2) * scale + corners[2] / 2
        return Effect(warp=Warp.from_matrix(cv2.getPerspectiveTransform(corners, fitted.astype(np.float32)), size))


def _is_text_line(size: Size) -> bool:
    return size[0] > 4 * size[1]
