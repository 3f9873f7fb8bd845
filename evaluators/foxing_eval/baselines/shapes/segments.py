"""Extracts the straight segments of a line drawing. An arc is approximated by chords."""

import cv2
import numpy as np

from foxing.core import Array, compile_kernel
from foxing_eval.baselines.shapes.cloud import build_point_cloud
from foxing_eval.metrics.bits import compute_skeleton

RADIUS = 48  # px: shapes are scaled to this radius, and the lengths below refer to that scale
_SMOOTHING = 1.2  # reconnects the fragments of a noisy stroke
_MAX_OFFSET = 2.0  # from a point to its segment
_MAX_GAP = 5.0  # between consecutive points of a segment
_MIN_POINTS = 11  # unassigned points needed for a new segment
_DIRECTIONS = 180
_MAX_SEGMENTS = 64


def extract_segments(ink: Array) -> Array:
    """Return one row of two complex endpoints for each segment of `ink`."""
    zoom = RADIUS / build_point_cloud(ink, 1).radius
    size = [min(max(1, round(side * zoom)), 20 * RADIUS) for side in ink.shape[::-1]]
    small = cv2.resize(ink.astype(np.float32), size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    smooth = cv2.GaussianBlur(np.pad(small, 6), (0, 0), _SMOOTHING)
    typical = (smooth**2).sum() / max(smooth.sum(), 1e-9)
    ys, xs = np.nonzero(compute_skeleton(smooth > 0.6 * typical))
    points = xs + 1j * ys
    return _detect_hough_segments(points - points.mean()) if len(points) else np.empty((0, 2), complex)


@compile_kernel
def _detect_hough_segments(points: Array) -> Array:
    """Repeatedly take the best contiguous run on the line with the most votes, and remove its points' votes."""
    radius = int(np.abs(points).max()) + 3
    axes = np.exp(-1j * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS)
    votes = np.zeros((_DIRECTIONS, 2 * radius + 1), np.int32)
    is_unassigned = np.ones(len(points), np.bool_)
    _add_votes(votes, points, axes, 1)
    segments = np.empty((_MAX_SEGMENTS, 2), np.complex128)
    count = 0
    for _ in range(8 * _MAX_SEGMENTS):
        direction, offset = divmod(votes.argmax(), votes.shape[1])
        if votes[direction, offset] < _MIN_POINTS or count == _MAX_SEGMENTS:
            break
        rotated = points * axes[direction] - 1j * (offset - radius)
        near = np.flatnonzero(np.abs(rotated.imag) <= _MAX_OFFSET)
        near = near[np.argsort(rotated[near].real)]
        start = 0
        run = near[:0]
        for stop in range(1, len(near) + 1):
            if stop == len(near) or rotated[near[stop]].real - rotated[near[stop - 1]].real > _MAX_GAP:
                if is_unassigned[near[start:stop]].sum() > is_unassigned[run].sum():
                    run = near[start:stop]
                start = stop
        unassigned = run[is_unassigned[run]]
        if len(unassigned) < _MIN_POINTS / 1.4:  # a diagonal has fewer pixels for its length
            votes[max(direction - 1, 0) : direction + 2, max(offset - 1, 0) : offset + 2] = 0
            continue
        centre = points[unassigned].mean()
        axis = np.exp(0.5j * np.angle(((points[unassigned] - centre) ** 2).sum()))
        projections = ((points[run] - centre) / axis).real
        segments[count, 0] = centre + axis * projections.min()
        segments[count, 1] = centre + axis * projections.max()
        count = count + 1
        is_unassigned[unassigned] = False
        _add_votes(votes, points[unassigned], axes, -1)
    return segments[:count]


@compile_kernel
def _add_votes(votes: Array, points: Array, axes: Array, sign: int) -> None:
    for direction in range(len(axes)):
        for point in points:
            offset = round((point * axes[direction]).imag) + votes.shape[1] // 2
            for offset_bin in range(offset - 1, offset + 2):
                votes[direction, offset_bin] += sign
