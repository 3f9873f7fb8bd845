"""Measures the text lines of a page without ground truth: their height, pitch, curvature and position."""

from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size
from foxing.imaging import InkAnalysis, analyse_ink

_MIN_LETTER_COUNT = 30
_MIN_LETTER_HEIGHT = 3  # px, of a small letter
_HEIGHT_QUANTILE_RANGES = (0.15, 0.4), (0.75, 0.92)  # of the small and the tall letters
_BLOCK_SIZE = 16  # px: windows are aligned with JPEG's block grid


class UnmeasurablePageError(Exception):
    """A page has no measurable text. The message gives the reason."""


@dataclass(frozen=True, eq=False)
class TextLayout:
    """The geometry of a page's text. Lengths are in pixels."""

    ink: InkAnalysis
    letters: Array
    """A mask of the connected components that are the size of letters."""
    height: float
    """The approximate height of a small letter."""
    ascender_ratio: float
    """The height of a tall letter over that of a small one."""
    pitch: float
    """The distance between consecutive lines."""

    def select_windows(self, size: Size, max_count: int) -> list[tuple[slice, slice]]:
        """Return up to `max_count` windows of `size` that are full of text, spread over the page."""
        cells = downsample_image(self.letters, _BLOCK_SIZE)
        column_count, row_count = (
            max(1, min(side // _BLOCK_SIZE, available))
            for side, available in zip(size, get_image_size(cells), strict=True)
        )
        density = cv2.blur(cells, (column_count, row_count), anchor=(0, 0))[
            : len(cells) - row_count + 1, : cells.shape[1] - column_count + 1
        ]
        candidates = np.argwhere(density >= 0.75 * density.max())
        chosen = [candidates[len(candidates) // 2]]
        distances = np.full(len(candidates), np.inf)
        while len(chosen) < max_count:  # farthest-point sampling, until the windows would mostly overlap
            distances = np.minimum(distances, np.abs((candidates - chosen[-1]) / (row_count, column_count)).max(1))
            if distances.max() < 0.6:
                break
            chosen.append(candidates[distances.argmax()])
        return [
            np.s_[y * _BLOCK_SIZE : (y + row_count) * _BLOCK_SIZE, x * _BLOCK_SIZE : (x + column_count) * _BLOCK_SIZE]
            for y, x in chosen
        ]

    def track_line_offsets(self) -> tuple[Array, Array]:
        """Return x positions across the text, and the vertical offset of the lines at each."""
        width = max(2, round(self.pitch))
        search_radius = max(2, round(0.45 * self.pitch))
        strips = cv2.GaussianBlur(_sum_strips(self.letters, width), (1, 0), 0, sigmaY=self.height / 8).T
        used = np.flatnonzero(strips.sum(1) > 0.4 * np.percentile(strips.sum(1), 90))
        strips = np.gradient(strips, axis=1)  # the top and bottom edges of the small letters
        pattern = strips[used[0]]
        offsets = [0.0]
        rows = np.arange(strips.shape[1])
        for strip in strips[used[1:]]:
            correlation = np.correlate(np.pad(np.interp(rows + offsets[-1], rows, strip), search_radius), pattern)
            offsets.append(offsets[-1] + _locate_peak(correlation) - search_radius)
            pattern = 0.7 * pattern + np.interp(rows + offsets[-1], rows, strip)
        return (used + 0.5) * width, np.array(offsets)


def analyse_layout(image: Array) -> TextLayout:
    """Measure the text lines of `image`, or raise `UnmeasurablePageError`."""
    ink = analyse_ink(image)
    if not ink.relative_threshold:
        raise UnmeasurablePageError("is blank")
    if ink.is_negative:
        raise UnmeasurablePageError("is light on dark; invert it first")
    _, labels, stats, _ = cv2.connectedComponentsWithStats(ink.mask.view(np.uint8))
    heights = stats[:, cv2.CC_STAT_HEIGHT]
    is_letter = stats[:, cv2.CC_STAT_AREA] > max(5, 1.5 * ink.stroke_width**2)
    is_letter[0] = False
    typical_height = float(np.percentile(heights[is_letter], 60)) if is_letter.any() else 0
    is_letter &= (heights < 6 * typical_height) & (heights > 0.25 * typical_height)
    if is_letter.sum() < _MIN_LETTER_COUNT:
        raise UnmeasurablePageError(f"is blank or nearly so, with under {_MIN_LETTER_COUNT} letters")
    letters = is_letter[np.asarray(labels, np.int32)]
    height, ascender_ratio = measure_letter_heights(letters, measure_letter_heights(letters, typical_height)[0])
    if height < _MIN_LETTER_HEIGHT:
        raise UnmeasurablePageError(
            f"has letters under {_MIN_LETTER_HEIGHT} pixels high; scan it at a higher resolution"
        )
    return TextLayout(ink, letters, height, ascender_ratio, _measure_line_pitch(letters, height))


def measure_letter_heights(letters: Array, approximate_height: float) -> tuple[float, float]:
    """Return the height of the small letters in the mask `letters`, and the ratio of the tall letters' height to it.

    Heights are vertical run lengths in strips about `approximate_height` wide, which are robust to broken and merged
    letters.
    """
    strips = (_sum_strips(letters, max(2, round(0.8 * approximate_height))) > 0).view(np.uint8)
    max_gap = round(0.2 * approximate_height) | 1
    closed = cv2.morphologyEx(strips, cv2.MORPH_CLOSE, np.ones((max_gap, 1), np.uint8)) > 0
    transitions = np.diff(np.pad(closed.T, ((0, 0), (1, 1))).ravel())
    runs = np.sort(np.diff(np.flatnonzero(transitions))[::2])
    runs = runs[runs > 0.55 * np.median(runs)]
    small, tall = (
        runs[int(low * len(runs)) : int(high * len(runs)) + 1].mean() for low, high in _HEIGHT_QUANTILE_RANGES
    )
    return float(small), float(tall / small)


def _measure_line_pitch(letters: Array, approximate_height: float) -> float:
    """Use the vertical autocorrelation of narrow strips, which is robust to skew and curl."""
    strips = _sum_strips(letters, max(2, round(3 * approximate_height)))
    power = (np.abs(np.fft.rfft(strips, 2 * len(strips), axis=0)) ** 2).sum(1)
    autocorrelation = np.fft.irfft(power)[: min(len(strips), round(12 * approximate_height))]
    rise = autocorrelation - np.minimum.accumulate(autocorrelation)
    rise[: round(1.3 * approximate_height)] = 0  # excludes the correlation between the top and bottom of a letter
    if rise.max() < 0.02 * autocorrelation[0]:
        raise UnmeasurablePageError("has no horizontal lines of text; three or more are required")
    first = int(np.argmax(rise > 0.5 * rise.max()))
    return first - 1 + _locate_peak(autocorrelation[first - 1 : round(1.45 * first) + 2])


def downsample_image(image: Array, step: int) -> Array:
    """Return the float32 mean of each complete square of `step` pixels of `image`."""
    cells = max(1, image.shape[1] // step), max(1, len(image) // step)
    cropped = image[: cells[1] * step, : cells[0] * step]
    if image.dtype == bool:
        return downsample_image(cropped * np.uint8(255), step) / 255
    return cv2.resize(cropped, cells, interpolation=cv2.INTER_AREA).astype(np.float32)


def _sum_strips(letters: Array, width: int) -> Array:
    width = min(width, letters.shape[1])
    cropped = letters[:, : letters.shape[1] // width * width]
    sums: Array = cropped.reshape(len(letters), -1, width).sum(2, np.float32)
    return sums


def _locate_peak(values: Array) -> float:
    """Return the index of the maximum, refined by parabolic interpolation."""
    index = int(values.argmax())
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2].tolist()
    return index + float((after - before) / (2 * (2 * peak - before - after) or 1))
