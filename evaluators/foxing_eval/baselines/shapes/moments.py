"""Descriptors that project the ink on functions R(ρ)·exp(−imθ), and keep the magnitudes."""

from functools import cache
from math import comb
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array, compile_kernel
from foxing_eval.baselines.shapes.cloud import build_point_cloud, extract_ink
from foxing_eval.harness import Descriptor, Distance

_DISK_RADIUS = 2.0  # in cloud radii; the built-in symbols extend to between 1 and 2.2
_CELLS = 24


class Art(Descriptor):
    """The angular radial transform of MPEG-7: R is 1 for n = 0, and 2·cos(πnρ) after."""

    name: ClassVar[str] = "art"
    distance: ClassVar[Distance] = "manhattan"

    radial: int = Field(default=3, ge=1, le=16)
    """The number of values of n."""
    angular: int = Field(default=12, ge=2, le=64)
    """The number of values of m."""

    def __call__(self, image: Array, /) -> Array:
        points, weights, _ = build_point_cloud(extract_ink(image), _CELLS)
        radial = 2 * np.cos(np.pi * np.arange(self.radial) * np.minimum(np.abs(points) / _DISK_RADIUS, 1)[:, None])
        radial[:, 0] = 1
        return np.abs(_project_points(points, radial * weights[:, None], self.angular).T).ravel()[1:]


class Zernike(Descriptor):
    """Zernike moments normalised by the ink's area, ordered by degree n and then by m."""

    name: ClassVar[str] = "zernike"

    degree: int = Field(default=12, ge=1, le=24)
    """The highest n."""
    radius: float | None = Field(default=None, gt=0)
    """The disk's radius in pixels; ink outside it is ignored. Default: proportional to the shape's size."""

    def __call__(self, image: Array, /) -> Array:
        points, _, radius = build_point_cloud(extract_ink(image))
        sums = _compute_power_sums(points * (radius / self.radius if self.radius else 1 / _DISK_RADIUS), self.degree)
        moments: Array = np.abs(_build_zernike_matrix(self.degree) @ sums.ravel()) / max(sums[0, 0].real, 1)
        return moments


class FourierMellin(Descriptor):
    """The analytical Fourier-Mellin transform: R is ρ^(σ − 2 − iv)."""

    name: ClassVar[str] = "fourier_mellin"

    radial: int = Field(default=4, ge=1, le=16)
    """The maximum absolute value of v."""
    angular: int = Field(default=7, ge=1, le=64)
    """The number of values of m."""
    sigma: float = Field(default=2.0, gt=0, le=5)
    """σ. Below 2, ink near the centroid has more weight."""

    def __call__(self, image: Array, /) -> Array:
        points, weights, _ = build_point_cloud(extract_ink(image), _CELLS)
        radii = np.maximum(np.abs(points), 0.5 / _CELLS)
        weights = weights * radii ** (self.sigma - 2)
        phases = np.exp(-1j * np.log(radii)[:, None] * np.arange(-self.radial, self.radial + 1))
        moments = _project_points(points, phases * (weights / weights.sum())[:, None], self.angular)
        return np.abs(moments).ravel()[self.radial + 1 :]  # at m = 0, ±v are equal and v = 0 gives 1


@compile_kernel
def _project_points(points: Array, radial: Array, orders: int) -> Array:
    """The sums of each column of `radial` times exp(−imθ), with a row for each m."""
    sums = np.zeros((orders, radial.shape[1]), np.complex128)
    for index in range(len(points)):
        length = abs(points[index])
        rotation = points[index].conjugate() / length if length > 1e-9 else 0j
        phase = 1 + 0j
        for m in range(orders):
            for n in range(radial.shape[1]):
                sums[m, n] += phase * radial[index, n]
            phase *= rotation
    return sums


@compile_kernel
def _compute_power_sums(points: Array, degree: int) -> Array:
    """The sums of z^m·|z|^2k over the unit disk, for m + 2k up to the degree."""
    sums = np.zeros((degree + 1, degree // 2 + 1), np.complex128)
    for point in points:
        square = point.real**2 + point.imag**2
        phase = 1 + 0j
        for m in range(degree + 1 if square <= 1 else 0):
            power = 1.0
            for k in range((degree - m) // 2 + 1):
                sums[m, k] += complex(phase.real * power, phase.imag * power)
                power *= square
            phase *= point
    return sums


@cache
def _build_zernike_matrix(degree: int) -> Array:
    """Each moment as a combination of the power sums."""
    orders = [(n, m) for n in range(degree + 1) for m in range(n % 2, n + 1, 2)]
    terms = np.zeros((len(orders), degree + 1, degree // 2 + 1))
    for row, (n, m) in enumerate(orders):
        half = (n - m) // 2
        for s in range(half + 1):
            terms[row, m, half - s] = (n + 1) / np.pi * (-1) ** s * comb(n - s, s) * comb(n - 2 * s, half - s)
    return terms.reshape(len(orders), -1)
