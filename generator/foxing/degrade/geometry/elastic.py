"""Elastic deformation of the page."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, Size
from foxing.degrade.base import declare_level_field
from foxing.degrade.primitives.fields import compute_page_length, sample_smooth_field
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.degrade.sampled import SampledDistortion
from foxing.geometry import create_lattice_warp
from foxing.ground_truth import Effect

_NODES_PER_FEATURE = 5
_MAX_SLOPE = 0.7  # of the displacement; at 1 the warp would no longer be invertible


@dataclass(frozen=True, eq=False)
class ElasticParameters(ParameterRecord):
    strain: Recorded[float]
    feature_width: float
    """In pixels."""
    unit_shifts: Array
    """2×rows×columns: the standard normal x and y displacements at the lattice nodes."""


class Elastic(SampledDistortion[ElasticParameters]):
    """Displaces every point by a smooth random field. Edge points move along the edge, so nothing is cropped."""

    name: ClassVar[str] = "elastic"

    strain: float | None = declare_level_field(0, 0.02, 0.06, 0.14, ge=0, le=0.2)
    """The typical stretch or shear, as a fraction."""
    scale: float = Field(default=0.03, ge=0.005, le=0.5)
    """The width of an area that moves together, in page lengths."""

    def sample_parameters(self, size: Size, rng: np.random.Generator) -> ElasticParameters:
        width = max(8.0, self.scale * compute_page_length(size))
        column_count, row_count = (max(3, round(_NODES_PER_FEATURE * side / width) + 1) for side in size)
        fields = [sample_smooth_field(size, (column_count, row_count), width, rng, is_rough=False) for _ in range(2)]
        return ElasticParameters(strain=self.resolve_field("strain"), feature_width=width, unit_shifts=np.array(fields))

    def render(self, size: Size, parameters: ElasticParameters) -> Effect:
        width = parameters.feature_width
        shifts = parameters.unit_shifts.copy()
        _, row_count, column_count = shifts.shape
        for field, node_count, side in ((shifts[0], column_count, size[0]), (shifts[1].T, row_count, size[1])):
            edge_distances = side * (0.5 - np.abs(np.linspace(-0.5, 0.5, node_count)))
            field *= np.sin(np.pi / 2 * np.minimum(edge_distances / min(width, side), 1))
        shifts *= parameters.strain * width * 0.8
        x_slopes = np.abs(np.diff(shifts, axis=2)) * (column_count - 1) / size[0]
        y_slopes = np.abs(np.diff(shifts, axis=1)) * (row_count - 1) / size[1]
        max_slope = (x_slopes[:, 1:] + y_slopes[..., 1:]).max()
        return Effect(warp=create_lattice_warp(shifts * min(1, _MAX_SLOPE / max(max_slope, 1e-9)), size))
