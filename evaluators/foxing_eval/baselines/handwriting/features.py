"""Features of a span of a word: its path, shape, geometry, and nearby dots and bars."""

import numpy as np

from foxing.core import Array, compile_kernel

_POINTS = 10
_CELLS = 3
_DIRECTIONS = 8
_PATH = 5 * _POINTS
_SHAPE = _CELLS * _CELLS * _DIRECTIONS
_MARKS = 8
_GEOMETRY = 14
FEATURE_COUNT = _PATH + _SHAPE + _MARKS + _GEOMETRY


@compile_kernel
def compute_span_features(points: Array, strokes: Array, marks: Array, spans: Array) -> Array:
    """Return one row per span. The constant factors weight the four feature groups for Euclidean distance."""
    rows = np.zeros((len(spans), FEATURE_COUNT), np.float32)
    top = points[:, 1].min()
    bottom = points[:, 1].max()
    for number in range(len(spans)):
        row = rows[number]
        start = spans[number, 0]
        end = spans[number, 1]
        continues = end < len(points) and strokes[end] == strokes[end - 1]
        line = points[start : end + continues]
        stroke_ids = strokes[start : end + continues]
        low = np.array([line[:, 0].min(), line[:, 1].min()])
        high = np.array([line[:, 0].max(), line[:, 1].max()])
        size = high - low
        box = np.maximum(size, max(0.5 * size.max(), 0.3))  # limits the stretching of thin letters
        normalised = (line - (low + high) / 2) / box
        _write_path_features(normalised, stroke_ids, row[:_PATH])
        _write_shape_features(normalised, stroke_ids, row[_PATH : _PATH + _SHAPE])
        _write_mark_features(marks, low, high, row[_PATH + _SHAPE : -_GEOMETRY])
        left_gap = low[0] - points[:start, 0].max() if start else 0.5
        right_gap = points[end:, 0].min() - high[0] if end < len(points) else 0.5
        geometry = (
            0.9 * np.log((size[0] + 0.2) / (size[1] + 0.2)),
            0.9 * np.log(size[0] + 0.3),
            1.2 * np.log(size[1] + 0.3),
            0.8 * np.log(len(line) + 4.0),
            1.3 * np.arcsinh(low[1] + 1),
            1.3 * np.arcsinh(high[1]),
            1.2 * (low[1] - top) / (bottom - top + 0.1),
            1.2 * (bottom - high[1]) / (bottom - top + 0.1),
            0.7 * (start == 0 or strokes[start] != strokes[start - 1]),
            0.7 * (not continues),
            np.tanh(2 * left_gap) * 0.7,
            np.tanh(2 * right_gap) * 0.7,
            0.6 * min((stroke_ids[1:] != stroke_ids[:-1]).sum(), 3),
            0.3 * (start == 0),
        )
        for index in range(_GEOMETRY):
            row[index - _GEOMETRY] = geometry[index]
    return rows


@compile_kernel
def _write_path_features(line: Array, stroke_ids: Array, out: Array) -> None:
    """Write position, direction and pen state at equal arc-length intervals."""
    arc_lengths = np.zeros(len(line))
    arc_lengths[1:] = np.cumsum(np.hypot(line[1:, 0] - line[:-1, 0], line[1:, 1] - line[:-1, 1]) + 1e-9)
    targets = np.linspace(0, arc_lengths[-1], _POINTS + 1)
    x = np.interp(targets, arc_lengths, line[:, 0])
    y = np.interp(targets, arc_lengths, line[:, 1])
    lifts = np.zeros(len(line))
    lifts[1:] = np.cumsum((arc_lengths[1:] - arc_lengths[:-1]) * (stroke_ids[1:] != stroke_ids[:-1]))
    lifted = np.interp(targets, arc_lengths, lifts)
    step = arc_lengths[-1] / _POINTS + 1e-9
    for index in range(_POINTS):
        out[5 * index] = (x[index] + x[index + 1]) * 0.55
        out[5 * index + 1] = (y[index] + y[index + 1]) * 0.55
        out[5 * index + 2] = 0.4 * (x[index + 1] - x[index]) / step
        out[5 * index + 3] = 0.4 * (y[index + 1] - y[index]) / step
        out[5 * index + 4] = 0.3 * (lifted[index + 1] - lifted[index]) / step


@compile_kernel
def _write_shape_features(line: Array, stroke_ids: Array, out: Array) -> None:
    """Write a histogram of stroke directions for each grid cell, which is independent of stroke order."""
    for index in range(len(line) - 1):
        if stroke_ids[index] == stroke_ids[index + 1]:
            dx = line[index + 1, 0] - line[index, 0]
            dy = line[index + 1, 1] - line[index, 1]
            length = np.hypot(dx, dy)
            direction = (np.arctan2(dy, dx) / (2 * np.pi) + 1) * _DIRECTIONS
            x = min(max((line[index, 0] + dx / 2 + 0.5) * _CELLS - 0.5, 0), _CELLS - 1.001)
            y = min(max((line[index, 1] + dy / 2 + 0.5) * _CELLS - 0.5, 0), _CELLS - 1.001)
            for corner in range(8):
                i = corner & 1
                j = corner >> 1 & 1
                k = corner >> 2
                weight = abs(1 - i - x % 1) * abs(1 - j - y % 1) * abs(1 - k - direction % 1)
                out[((int(y) + j) * _CELLS + int(x) + i) * _DIRECTIONS + (int(direction) + k) % _DIRECTIONS] += (
                    weight * length
                )
    out[:] = 1.3 * np.sqrt(out)


@compile_kernel
def _write_mark_features(marks: Array, low: Array, high: Array, out: Array) -> None:
    """Write the responses to a dot above or nearby, and to bars at four heights and on each side."""
    middle = (low[0] + high[0]) / 2
    half = (high[0] - low[0]) / 2
    for index in range(len(marks)):
        x = marks[index, 0]
        y = marks[index, 1]
        weight = marks[index, 2]
        if weight < 0 and y < low[1] + 0.3:
            out[0] = max(out[0], np.exp(-(((x - middle - 0.1) / 0.45) ** 2)))
            out[1] = max(out[1], 0.8 * np.exp(-(((x - middle - 0.2) / 1.1) ** 2)))
        elif weight > 0 and abs(x - middle) < half + 0.35:
            depth = min(max(3 * (y - low[1]) / (high[1] - low[1] + 0.01), 0), 2.999)
            out[2 + int(depth)] += weight * (1 - depth % 1)
            out[3 + int(depth)] += weight * (depth % 1)
            out[6 + (x > middle)] += weight
    out[2:] = 0.8 * np.sqrt(np.minimum(out[2:], 1))
