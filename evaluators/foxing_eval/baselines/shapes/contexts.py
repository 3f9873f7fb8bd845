"""Shape contexts, pooled into one feature vector."""

from functools import cache
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, compile_kernel
from foxing_eval.baselines.shapes.cloud import build_point_cloud, extract_contour, extract_ink
from foxing_eval.harness import Descriptor

_CELLS = 12
# Offsets are accumulated on a square grid with `_STEPS` cells per radius, out to `_EXTENT` radii.
_STEPS = 10
_EXTENT = 3.2
_SIDE = round(2 * _STEPS * _EXTENT) + 1
# Centres of the first bin, the last bin and the last ring, in radii.
_FIRST_BIN_RADIUS = 0.25
_LAST_BIN_RADIUS = 2.4
_LAST_RING_RADIUS = 1.8


class ShapeContext(Descriptor):
    """For each contour point, a log-polar histogram of the other points' positions.

    Angles are relative to the direction away from the centroid. The histograms are summed within each ring around the
    centroid, so shapes are compared without matching points.
    """

    name: ClassVar[str] = "shape_context"

    radial: int = Field(default=5, ge=2, le=12)
    """The number of log-distance bins."""
    angular: int = Field(default=12, ge=2, le=36)
    """The number of angle bins."""
    rings: int = Field(default=6, ge=1, le=16)
    """The number of rings around the centroid."""

    def __call__(self, image: Array, /) -> Array:
        points, weights, _ = build_point_cloud(extract_contour(extract_ink(image)), _CELLS)
        bin_weights = (
            _interpolate_bins(np.abs(points) / _LAST_RING_RADIUS * (self.rings - 1), self.rings) * weights[:, None]
        )
        grids = _accumulate_offsets(points, weights, bin_weights)
        # The square root makes Euclidean distance equal Hellinger distance, which approximates the original χ².
        return np.ravel(np.sqrt(grids @ _build_log_polar_matrix(self.radial, self.angular)))


def _interpolate_bins(positions: Array, bins: int) -> Array:
    """Return the weight of each of `positions` in each bin, by linear interpolation."""
    bin_weights: Array = np.maximum(1 - np.abs(np.clip(positions, 0, bins - 1)[:, None] - np.arange(bins)), 0)
    return bin_weights


@cache
def _build_log_polar_matrix(radial: int, angular: int) -> Array:
    steps = (np.arange(_SIDE) - _SIDE // 2) / _STEPS
    offsets = (steps + 1j * steps[:, None]).ravel()
    lengths = np.log(np.maximum(np.abs(offsets), _FIRST_BIN_RADIUS) / _FIRST_BIN_RADIUS) / np.log(
        _LAST_BIN_RADIUS / _FIRST_BIN_RADIUS
    )
    angle_weights = _interpolate_bins(np.angle(offsets) / (2 * np.pi) % 1 * angular, angular + 1)
    angle_weights[:, 0] += angle_weights[:, -1]
    angle_weights[offsets == 0] = 1 / angular
    bins = _interpolate_bins(lengths * (radial - 1), radial)[:, :, None] * angle_weights[:, None, :-1]
    return bins.reshape(len(offsets), -1).astype(np.float32)


@compile_kernel
def _accumulate_offsets(points: Array, weights: Array, ring_weights: Array) -> Array:
    """Return, for each ring, a histogram of the offsets from its points to all points."""
    grids = np.zeros((ring_weights.shape[1], _SIDE * _SIDE), np.float32)
    xs = points.real.astype(np.float32)
    ys = points.imag.astype(np.float32)
    cells = np.empty(len(points), np.uint32)
    masses = weights.astype(np.float32)
    last = np.float32(_SIDE - 1)
    for index in range(len(points)):
        length = abs(points[index])
        axis = _STEPS * (points[index] / length if length else 1 + 0j)
        cos = np.float32(axis.real)
        sin = np.float32(axis.imag)
        left = np.float32(_SIDE / 2 - _STEPS * length)
        top = np.float32(_SIDE / 2)
        for other in range(len(points)):
            x = min(max(xs[other] * cos + ys[other] * sin + left, np.float32(0)), last)
            y = min(max(ys[other] * cos - xs[other] * sin + top, np.float32(0)), last)
            cells[other] = np.int32(y) * _SIDE + np.int32(x)
        for ring in range(len(grids)):
            grid = grids[ring]
            ring_weight = np.float32(ring_weights[index, ring])
            for other in range(len(points) if ring_weight else 0):
                grid[cells[other]] += ring_weight * masses[other]
    return grids
