"""Normalises a word's size, slant and speed, and separates its dots and bars."""

from dataclasses import dataclass

import numpy as np

from foxing.core import Array, InputError, compile_kernel
from foxing.pen import Trajectory, compute_arc_lengths, resample_polyline

STEP = 0.1
"""The resampling interval, in x-heights."""
MAX_STROKES = 200
MAX_LENGTH = 600
"""The maximum total stroke length of a word, in x-heights. A letter has about 4."""

_DOT_SIZE = 0.45  # x-heights


@dataclass(frozen=True, eq=False)
class NormalisedWord:
    """Coordinates are in x-heights, with y increasing downwards from the baseline."""

    points: Array
    strokes: Array
    rows: Array
    """For each point, the index of the nearest point of the original trajectory."""
    marks: Array
    """M×3: x, y and weight of the points of the dots and bars. A dot is one point, with a negative weight."""


def normalise_word(trajectory: Trajectory) -> NormalisedWord:
    lines = trajectory.split_strokes()
    rows = trajectory.split_strokes(np.arange(len(trajectory.points)))
    baseline, height = _estimate_core_zone(lines, trajectory.points)
    if len(lines) > MAX_STROKES or sum(compute_arc_lengths(line)[-1] for line in lines) > MAX_LENGTH * height:
        raise InputError(f"too much ink for a word: the limits are {MAX_STROKES} strokes and {MAX_LENGTH} x-heights")
    resampled = [resample_polyline((line - (trajectory.points[0, 0], baseline)) / height, STEP) for line in lines]
    shear = np.array([[1, 0], [-_estimate_slant([line for line, _ in resampled]), 1]])
    lines = [_smooth_stroke(line) @ shear for line, _ in resampled]
    marks = _find_delayed_strokes(lines)
    body = [index for index in range(len(lines)) if index not in marks]
    return NormalisedWord(
        np.concatenate([lines[index] for index in body]),
        np.repeat(body, [len(lines[index]) for index in body]),
        np.concatenate([rows[index][resampled[index][1]] for index in body]),
        np.concatenate([np.empty((0, 3)), *marks.values()]),
    )


@compile_kernel
def find_extrema(y: Array, min_reversal: float) -> Array:
    """Return the first index, each index where `y` reverses by at least `min_reversal`, and the last index."""
    extrema = [0]
    direction = 0.0
    furthest = 0
    for index in range(1, len(y)):
        if direction == 0:
            if abs(y[index] - y[0]) >= min_reversal:
                direction = np.sign(y[index] - y[0])
                furthest = index
        elif direction * (y[index] - y[furthest]) > 0:
            furthest = index
        elif direction * (y[furthest] - y[index]) >= min_reversal:
            extrema.append(furthest)
            direction = -direction
            furthest = index
    extrema.append(len(y) - 1)
    return np.array(extrema)


def _estimate_core_zone(lines: list[Array], points: Array) -> tuple[float, float]:
    """Estimate the baseline and the x-height from the endpoints of the downstrokes."""
    width, height = np.ptp(points, axis=0)
    height = max(height, width / 30) or 1.0
    extrema = [line[find_extrema(line[:, 1].copy(), 0.04 * height), 1] for line in lines]
    tops = np.concatenate([y[:-1] for y in extrema])
    bottoms = np.concatenate([y[1:] for y in extrema])
    if not (is_downstroke := bottoms - tops > 0.09 * height).any():
        return points[:, 1].max(), height
    baseline = float(np.quantile(bottoms[is_downstroke], 0.5, method="lower"))
    return baseline, max(baseline - np.quantile(tops[is_downstroke], 0.65), 0.14 * height)


def _estimate_slant(lines: list[Array]) -> float:
    steps = np.concatenate([line[2:] - line[:-2] for line in lines])
    slant = 0.0
    for _ in range(3):  # each estimate changes which steps count as downstrokes
        dx, dy = steps[np.abs(steps[:, 0] - slant * steps[:, 1]) < 0.8 * steps[:, 1]].sum(0)
        slant = dx / (dy + 0.5)
    return slant


def _smooth_stroke(line: Array) -> Array:
    line[1:-1] = (line[:-2] + 2 * line[1:-1] + line[2:]) / 4
    return line


def _find_delayed_strokes(lines: list[Array]) -> dict[int, Array]:
    """Find dots, bars and strokes added far behind the pen, so that recognition is independent of their order."""
    lows = np.array([line.min(0) for line in lines])
    highs = np.array([line.max(0) for line in lines])
    widths, heights = (highs - lows).T
    dots = (np.maximum(widths, heights) < _DOT_SIZE) | (
        (highs[:, 1] < -1.1) & (widths < 2.2 * _DOT_SIZE) & (heights < 1.6 * _DOT_SIZE)
    )
    flat = heights < np.minimum(0.45 * widths, 0.9)
    solid = ~dots & ~flat
    crossing = (lows[:, None, 0] < highs[solid, 0] + 0.15) & (highs[:, None, 0] > lows[solid, 0] - 0.15)
    rightmost = np.maximum.accumulate(np.append(-np.inf, np.where(solid, highs[:, 0], -np.inf)[:-1]))
    is_delayed = (highs[:, 0] < rightmost - 1.3) & (widths < 2.5)
    marked = np.flatnonzero(dots | (flat & crossing.any(1)) | is_delayed).tolist() if solid.any() else []
    return {
        index: np.array([[*lines[index].mean(0), -1]]) if dots[index] else np.insert(lines[index], 2, STEP, axis=1)
        for index in marked
    }
