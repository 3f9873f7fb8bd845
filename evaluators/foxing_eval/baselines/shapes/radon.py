"""The Radon signature, or R-transform."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, compile_kernel
from foxing_eval.baselines.shapes.cloud import build_point_cloud, extract_ink
from foxing_eval.harness import Descriptor

_BINS = 4  # per cloud radius, along a projection
_EXTENT = 4  # radii


class Radon(Descriptor):
    """The energy of the ink's projection in each direction, divided by its mean."""

    name: ClassVar[str] = "radon"

    values: int = Field(default=50, ge=2, le=360)
    """The number of features."""
    upright: bool = False
    """Return the energies, which depend on rotation, instead of the magnitudes of their Fourier series."""

    def __call__(self, image: Array, /) -> Array:
        points, weights, _ = build_point_cloud(extract_ink(image), 2 * _BINS)
        energies = _compute_energies(points, weights, self.values if self.upright else max(180, 2 * self.values))
        energies /= energies.mean() or 1
        return energies if self.upright else np.abs(np.fft.rfft(energies, norm="forward"))[1 : self.values + 1]


@compile_kernel
def _compute_energies(points: Array, weights: Array, directions: int) -> Array:
    energies = np.empty(directions)
    projection = np.empty(2 * _EXTENT * _BINS + 2)
    for direction in range(directions):
        axis = _BINS * np.exp(1j * np.pi * direction / directions)
        projection[:] = 0
        for index in range(len(points)):
            position = points[index].real * axis.real + points[index].imag * axis.imag + _EXTENT * _BINS
            if 0 <= position <= 2 * _EXTENT * _BINS:
                lower_bin = int(position)
                projection[lower_bin] += weights[index] * (1 + lower_bin - position)
                projection[lower_bin + 1] += weights[index] * (position - lower_bin)
        energies[direction] = (projection**2).sum()
    return energies
