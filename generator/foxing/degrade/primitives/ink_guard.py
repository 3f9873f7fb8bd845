"""Keeps occlusions off the ink of a page whose transcription has no positions.

On such a page the occluded words cannot be identified, so the transcription stays correct only if none is occluded.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from foxing.core import Array, Sample, get_image_size
from foxing.degrade.primitives.sheet import Sheet
from foxing.ground_truth import find_text_segments
from foxing.imaging import analyse_ink

_CELLS_PER_PAGE_LENGTH = 600
_SAFETY_MARGIN = 1 / 200  # of the page length; more than the frayed rim of a hole
_MIN_SAFETY_MARGIN = 3  # px
_ANALYSIS_LENGTH = 1200  # px; a larger page is averaged down to about this, which suppresses its grain
_MIN_INK_CONTRAST = 0.07  # of the local paper's intensity
_MIN_INK_SIGMAS = 5  # standard deviations of the paper's grain
_SPECK_SIZE = 1 / 300  # of the page length; a 6 pt digit on A4 is about 1/200 tall
_CANDIDATE_COUNT = 256
_SCALES = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2)


@dataclass(frozen=True, eq=False)
class InkGuard:
    """Moves and shrinks shapes into the blank paper of `sheet`. Unless `is_active`, it returns them unchanged."""

    sheet: Sheet
    is_active: bool

    def fit_shape(self, points: Array, rng: np.random.Generator, min_scale: float = 0.0) -> Array | None:
        """The N×2 `points` of a shape, where their bounding box is clear of the ink; None if it fits nowhere.

        A clear shape is unchanged. Any other moves to a random position, and shrinks, to no less than `min_scale`,
        only if it fits nowhere. Positions come from a child of `rng`, whose own stream is unaffected.
        """
        if not self.is_active:
            return points
        centre = (points.min(0) + points.max(0)) / 2
        half_size = np.ptp(points, axis=0) / 2
        candidates = self.sheet.locate_fractions(rng.spawn(1)[0].random((_CANDIDATE_COUNT, 2)))
        candidates = np.vstack([centre, candidates])
        for scale in (scale for scale in _SCALES if scale >= min_scale):
            lower = candidates - scale * half_size
            upper = candidates + scale * half_size
            is_on_sheet = self.sheet.contains_points(lower) & self.sheet.contains_points(upper)
            is_on_sheet[0] = True
            feasible_indices = np.flatnonzero(is_on_sheet & self._are_boxes_clear(lower, upper))
            if len(feasible_indices):
                fitted: Array = candidates[feasible_indices[0]] + scale * (points - centre)
                return fitted
        return None

    def limit_depths(self, side: int, positions: Array, depths: Array) -> Array:
        """The `depths` of a loss from an edge, as in `Sheet.locate_from_edge`, each cut short of the first ink."""
        if not self.is_active:
            return depths
        steps = np.arange(0, max(depths.max(), 0) + self._cell_size, self._cell_size / 2)
        points = self.sheet.locate_from_edge(side, positions.repeat(len(steps)), np.tile(steps, len(positions)))
        is_clear = self._are_boxes_clear(points, points).reshape(len(positions), -1)
        clear_depths = (np.logical_and.accumulate(is_clear, axis=1).sum(1) - 1) * steps[1]
        # With ink at the very edge, the loss must stay outside the sheet.
        limited: Array = np.minimum(depths, np.where(clear_depths < 0, -self._margin, clear_depths))
        return limited

    def _are_boxes_clear(self, lower: Array, upper: Array) -> Array:
        """Whether each box, from its top left and bottom right corners, is clear of the ink and its safety margin."""
        table = self._summed_area_table
        grid = np.subtract(get_image_size(table), 1)
        left, top = np.clip(lower // self._cell_size, 0, grid - 1).astype(int).T
        right, bottom = np.clip(upper // self._cell_size + 1, 1, grid).astype(int).T
        is_clear: Array = table[bottom, right] - table[top, right] == table[bottom, left] - table[top, left]
        return is_clear

    @property
    def _cell_size(self) -> int:
        return max(1, round(self.sheet.length / _CELLS_PER_PAGE_LENGTH))

    @property
    def _margin(self) -> float:
        return max(_MIN_SAFETY_MARGIN, _SAFETY_MARGIN * self.sheet.length)

    @cached_property
    def _summed_area_table(self) -> Array:
        """Of the cells that contain ink or lie within the safety margin of it."""
        ink_mask = self.sheet.ink_mask
        image = self.sheet.erase_bed()
        is_ink = _estimate_ink(image, self.sheet.length) if ink_mask is None else ink_mask != 0
        # A hole between the letters of a word would be read as one of them.
        segments, _ = find_text_segments(Sample(image, masks={} if ink_mask is None else {"ink": ink_mask}))
        for index in range(len(segments)):
            cv2.fillPoly(is_ink.view(np.uint8), [segments[index].round().astype(np.int32)], 1)
        cell_size = self._cell_size
        pooled = cv2.dilate(is_ink.view(np.uint8), np.ones((cell_size, cell_size), np.uint8), anchor=(0, 0))
        diameter = 2 * math.ceil(self._margin / cell_size) + 1
        return cv2.integral(cv2.dilate(pooled[::cell_size, ::cell_size], np.ones((diameter, diameter), np.uint8)))


def _estimate_ink(image: Array, length: float) -> Array:
    """A conservative boolean mask of the ink: the binarised page, and whatever else is darker than the paper's grain.

    A single threshold would lose pale print beside black. `length` is the page length in pixels.
    """
    ink = analyse_ink(image)
    width, height = get_image_size(image)
    factor = max(1, min(round(length / _ANALYSIS_LENGTH), width, height))
    reduced = cv2.resize(ink.grey, (width // factor, height // factor), interpolation=cv2.INTER_AREA)
    smooth = cv2.blur(reduced, (2, 2))
    window = 2 * round(length / factor / 120) + 5
    paper = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, np.ones((window, window), np.uint8))
    contrast = cv2.divide(cv2.subtract(paper, smooth), paper, scale=255)
    # Most pixels are paper, so the lower half of the distribution describes its grain.
    low, median = np.percentile(contrast[::3, ::3], (16, 50)).tolist()
    threshold = median + max(255 * _MIN_INK_CONTRAST, _MIN_INK_SIGMAS * (median - low))
    is_pale = _remove_specks(contrast > threshold, length / factor)
    is_pale = cv2.resize(is_pale.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    is_ink: Array = ink.mask | is_pale.view(bool)
    return is_ink


def _remove_specks(mask: Array, length: float) -> Array:
    """The boolean `mask` without the components that are too small for a letter and are far from any other."""
    speck_size = _SPECK_SIZE * length
    radius = math.ceil(speck_size)
    clusters = cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1, 2 * radius + 1), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(clusters)
    extents = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(1) - 2 * radius
    is_kept: Array = mask & (extents > speck_size).take(labels)
    return is_kept
