"""Measures how much of the letter shapes of a clean image remains in a degraded one.

Each text region is resampled in the clean frame at a fixed number of samples per letter, from both images, and
band-pass filtered around the frequencies that distinguish letters. The score is the least normalised correlation of
any three adjacent letters, so it is independent of type size, lighting and ink intensity.
"""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from foxing.core import Array, Polylines, Size, to_grey
from foxing.geometry import Warp
from foxing.ground_truth.legibility_kernels import SAMPLES_PER_LETTER, score_polygons

_PALE_INK_AMPLITUDES = (1.0, 4.5)  # grey levels, on flat paper and on a scan: ink, even beside much darker ink
_LATTICE_CELLS = 200  # along the longer side
_MIN_LATTICE_SPACING = 8  # px


@dataclass(frozen=True, eq=False)
class PositionMap:
    """The position in the degraded image of each point of the clean image, interpolated from a lattice."""

    clean_size: Size
    nodes: Array | None = None
    """Rows × columns × 2 positions of a regular lattice over the clean image. None is the identity."""

    def apply_warp(self, warp: Warp) -> Self:
        """Return the map that continues through `warp`."""
        nodes = self._create_lattice() if self.nodes is None else self.nodes
        positions = warp.forward(nodes.reshape(-1, 2))[0]
        return replace(self, nodes=np.asarray(positions, np.float64).reshape(nodes.shape))

    def compute_scale(self) -> float:
        """Return the median number of degraded pixels per clean pixel along a row."""
        if self.nodes is None:
            return 1.0
        steps = np.diff(self.nodes[len(self.nodes) // 2], axis=0)
        lengths = np.sort(np.nan_to_num(np.hypot(steps[:, 0], steps[:, 1])))
        return float(lengths[len(lengths) // 2]) * len(lengths) / self.clean_size[0]

    def _create_lattice(self) -> Array:
        width, height = self.clean_size
        spacing = max(_MIN_LATTICE_SPACING, max(width, height) / _LATTICE_CELLS)
        nodes = np.empty((int(height / spacing) + 2, int(width / spacing) + 2, 2))
        nodes[..., 0] = np.linspace(0, width, nodes.shape[1])
        nodes[..., 1] = np.linspace(0, height, nodes.shape[0])[:, None]
        return nodes


def measure_legibility(
    reference: Array,
    degraded: Array,
    polygons: Polylines,
    letter_sizes: Array,
    position_map: PositionMap,
    cover: Array | None = None,
) -> Array:
    """Return a score from 0 to 1 for each polygon, or NaN where `reference` has no ink in it.

    Args:
        reference: The clean uint8 image, or its ink mask as 0 and 255.
        degraded: The final uint8 image.
        polygons: The text regions, in the frame of `reference`.
        letter_sizes: For each polygon, the square root of its area per letter, in pixels.
        position_map: The warps between the two images.
        cover: True where `degraded` shows an occluder, whose shape is then not mistaken for a letter's.
    """
    scores = np.full(len(polygons), np.nan)
    boxes = polygons.compute_boxes()
    steps = letter_sizes / SAMPLES_PER_LETTER
    reference_levels = _select_pyramid_levels(steps)
    degraded_levels = _select_pyramid_levels(steps * position_map.compute_scale())
    reference_pyramid = _build_pyramid(reference, int(reference_levels.max(initial=0)))
    degraded_pyramid = _build_pyramid(degraded, int(degraded_levels.max(initial=0)))
    pale_ink_energy = _estimate_pale_ink_amplitude(reference_pyramid[0]) ** 2
    nodes = np.empty((0, 0, 2)) if position_map.nodes is None else position_map.nodes
    cover_image = np.empty((0, 0), np.uint8) if cover is None else np.ascontiguousarray(cover, bool).view(np.uint8)
    for reference_level, degraded_level in set(zip(reference_levels.tolist(), degraded_levels.tolist(), strict=True)):
        indexes = np.flatnonzero((reference_levels == reference_level) & (degraded_levels == degraded_level))
        scores[indexes] = score_polygons(
            (reference_pyramid[reference_level], 0.5**reference_level),
            (degraded_pyramid[degraded_level], 0.5**degraded_level),
            cover_image,
            (nodes, position_map.clean_size),
            (polygons.points, polygons.starts, boxes, steps),
            indexes,
            pale_ink_energy,
        )
    return scores


def _estimate_pale_ink_amplitude(grey: Array) -> float:
    """Return the weakest signal that is taken for ink. Paper with grain also has bleed-through and stains."""
    intensities = grey[:: 1 + len(grey) // 16, ::8]
    flat_fraction = np.mean(intensities == np.roll(intensities, 1, axis=1))
    return _PALE_INK_AMPLITUDES[0] if flat_fraction > 0.5 else _PALE_INK_AMPLITUDES[1]


def _select_pyramid_levels(steps: Array) -> Array:
    """Return for each sampling step the coarsest level whose pixels are at most one step wide."""
    levels: Array = np.log2(np.maximum(steps, 1)).astype(np.int64)
    return levels


def _build_pyramid(image: Array, last_level: int) -> list[Array]:
    pyramid = [to_grey(image)]
    for _ in range(last_level):
        height, width = pyramid[-1].shape
        cropped = pyramid[-1][: max(height // 2 * 2, 1), : max(width // 2 * 2, 1)]
        pyramid.append(cv2.resize(cropped, (max(width // 2, 1), max(height // 2, 1)), interpolation=cv2.INTER_AREA))
    return pyramid
