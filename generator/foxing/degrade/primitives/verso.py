"""Synthesises the verso of a leaf from letter-sized fragments of the recto's ink, in random order.

The verso therefore has the page's script, size and margins, needs no font, and contains none of the page's words.
"""

import math

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel
from foxing.imaging import InkAnalysis

_FRAGMENT_WIDTH_RANGE = (4, 10)  # in stroke widths
_MIN_LINE_PITCH = 9  # stroke widths
_MAX_LETTER_HEIGHT = 30  # stroke widths
_SEARCH_RADIUS = 40  # fragments to either side; beyond that, a sloping line is at a different height


def synthesize_verso(ink: InkAnalysis, size: Size, stroke_width: float, rng: np.random.Generator) -> Array:
    """Sample the ink depth of an unmirrored verso for the recto `ink`, at a `size` with this `stroke_width`."""
    depth = _extract_text_depth(ink, size, stroke_width)
    columns = np.cumsum(cv2.reduce(depth, 0, cv2.REDUCE_SUM, dtype=cv2.CV_32S))
    left, right = np.searchsorted(columns, (0.03 * columns[-1], 0.97 * columns[-1])).tolist()
    # After mirroring, the text lies behind the recto's text block, with a nonzero registration error.
    x_error, y_error = (2 * rng.random(2) - 1).tolist()
    x = size[0] - left - right + 4 * x_error * stroke_width
    y = (5 * y_error + math.copysign(2, y_error)) * stroke_width
    translation = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(_shuffle_text(depth, stroke_width, rng), translation, size, flags=cv2.INTER_NEAREST)


def _extract_text_depth(ink: InkAnalysis, size: Size, stroke_width: float) -> Array:
    """Return the ink's depth without faint stains, and without shapes too tall for a letter, such as a fore-edge."""
    depth = ink.compute_depth(cv2.resize(ink.grey, size, interpolation=cv2.INTER_LINEAR))
    if (max_height := round(_MAX_LETTER_HEIGHT * stroke_width / 4)) < size[1] // 8:
        edges = cv2.erode(cv2.dilate(depth[::4], np.ones((1, 5), np.uint8)), np.ones((max_height, 1), np.uint8))
        kernel = np.ones((max_height + 2, round(6 * stroke_width) | 1), np.uint8)
        is_near_edge = cv2.dilate(edges, kernel) > 0.2 * ink.full_depth
        depth *= ~is_near_edge.repeat(4, axis=0)[: size[1]]
    return cv2.threshold(depth, 0.25 * ink.full_depth, 0, cv2.THRESH_TOZERO, dst=depth)[1]


def _shuffle_text(depth: Array, stroke_width: float, rng: np.random.Generator) -> Array:
    profile = cv2.reduce(depth, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).astype(np.float32)
    smoothed = cv2.GaussianBlur(profile, (1, 0), 0, sigmaY=1.5 * stroke_width).ravel()
    min_pitch = max(2, round(_MIN_LINE_PITCH * stroke_width))
    max_pitch = max(4, round(2.2 * _MIN_LINE_PITCH * stroke_width))
    cuts = _find_cuts(smoothed, min_pitch, max_pitch)
    bands = np.column_stack([cuts[:-1], cuts[1:]])
    weights = np.add.reduceat(profile.ravel(), cuts[:-1])
    text_bands = np.flatnonzero(weights > 0.15 * np.sort(weights)[len(weights) * 4 // 5])
    order = np.arange(len(bands))
    shift_fraction = rng.uniform(0.25, 0.75)
    if len(text_bands):  # a cyclic shift preserves the line spacing, and leaves no line behind itself
        first = text_bands[0]
        count = text_bands[-1] + 1 - first
        order[first : first + count] = first + (np.arange(count) + round(count * shift_fraction)) % count
    min_width, max_width = (max(2, round(widths * stroke_width)) for widths in _FRAGMENT_WIDTH_RANGE)
    quantiles = rng.random((len(bands), depth.shape[1] // min_width + 2))
    verso = np.zeros_like(depth)
    top = 0
    for (start, stop), band_quantiles in zip(bands[order].tolist(), quantiles, strict=True):
        _shuffle_line(depth[start:stop], min_width, max_width, band_quantiles, verso[top : top + stop - start])
        top += stop - start
    return verso


@compile_kernel
def _find_cuts(profile: Array, min_step: int, max_step: int) -> Array:
    """Return indices from 0 to the end of `profile`, `min_step` to `max_step` apart, each at the lowest value."""
    cuts = [0]
    while cuts[-1] + max_step < len(profile):
        cuts.append(cuts[-1] + min_step + int(np.argmin(profile[cuts[-1] + min_step : cuts[-1] + max_step])))
    cuts.append(len(profile))
    return np.array(cuts)


@compile_kernel
def _shuffle_line(line: Array, min_width: int, max_width: int, quantiles: Array, out: Array) -> None:
    """Fill `out` with random fragments of `line`. No fragment follows its original predecessor."""
    profile = np.zeros(line.shape[1], np.float32)
    for row in line:
        for x in range(len(row)):
            profile[x] += row[x]
    cuts = _find_cuts(profile, min_width, max_width)
    threshold = 0.05 * profile.max()
    has_ink = np.array([profile[cuts[index] : cuts[index + 1]].max() > threshold for index in range(len(cuts) - 1)])
    if not has_ink.any():
        return
    first = np.flatnonzero(has_ink)[0]
    last = np.flatnonzero(has_ink)[-1]
    x = cuts[first]
    previous = -9
    for quantile in quantiles:
        if x >= cuts[last + 1]:
            break
        current = np.searchsorted(cuts, x, "right") - 1
        low = max(first, current - _SEARCH_RADIUS)
        high = min(last + 1, current + _SEARCH_RADIUS)
        fragment = low + int(quantile * (high - low))
        if fragment == previous + 1:
            fragment = previous
        if not has_ink[max(0, current - 1) : current + 2].any():  # preserves the gap between text columns
            x += cuts[current + 1] - cuts[current]
            continue
        width = min(cuts[fragment + 1] - cuts[fragment], line.shape[1] - x)
        for y in range(len(line)):
            source = line[y, cuts[fragment] :]
            target = out[y, x:]
            for offset in range(width):
                target[offset] = source[offset]
        x += width
        previous = fragment
