"""Pen trajectories and their transcriptions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from foxing.core import Array, InputError, Sample


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The points at which the pen was down, in the order of writing. As in an image, y grows downwards."""

    points: Array
    """N×2, x then y."""
    strokes: Array
    """For each point, a number that changes wherever the pen was lifted."""
    seconds: Array
    """For each point, its time since the first, or NaN."""

    @classmethod
    def from_strokes(cls, strokes: Sequence[ArrayLike]) -> "Trajectory":
        """Build a trajectory without timestamps from `strokes`, each an N×2 array of points."""
        lines = [np.asarray(stroke, np.float64) for stroke in strokes]
        if not lines or not all(line.size and line.shape[1:] == (2,) and np.isfinite(line).all() for line in lines):
            raise InputError("strokes: expected one or more, each of N×2 finite numbers, x then y")
        stroke_indices = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
        return cls(np.concatenate(lines), stroke_indices, np.full(len(stroke_indices), np.nan))

    def split_strokes(self, values: Array | None = None) -> list[Array]:
        """Split the points, or `values` with one row per point, into one array per stroke."""
        return np.split(self.points if values is None else values, np.flatnonzero(np.diff(self.strokes)) + 1)

    def select_points(self, rows: Array) -> "Trajectory":
        """Return the points at `rows`. A new stroke starts after each gap in `rows`."""
        lifts = (np.diff(rows) != 1) | (np.diff(self.strokes[rows]) != 0)
        return Trajectory(self.points[rows], np.append(0, np.cumsum(lifts)), self.seconds[rows] - self.seconds[rows[0]])


@dataclass(frozen=True, eq=False)
class Writing:
    """A written word or letter."""

    text: str
    trajectory: Trajectory
    letters: Array
    """For each point, the index in `text` of its letter, or -1 if unknown."""
    writer: str = ""
    id: str = ""

    @classmethod
    def of(cls, sample: Sample) -> "Writing | None":
        """Return the visible part of the strokes of `sample`, or None if there is none or it has no text."""
        visible_rows = np.flatnonzero(np.isfinite(sample.keypoints[:, 0]))
        if not len(sample.strokes) or not len(visible_rows) or not sample.text:
            return None
        strokes, seconds, letters = sample.strokes.T
        return cls(
            sample.text,
            Trajectory(sample.keypoints, strokes, seconds).select_points(visible_rows),
            letters[visible_rows].astype(int),
        )

    def split_letters(self) -> list["Writing"]:
        """Return one `Writing` for each letter that has labelled points."""
        letter_rows = [
            (self.text[index], np.flatnonzero(self.letters == index)) for index in np.unique(self.letters) if index >= 0
        ]
        return [
            Writing(text, self.trajectory.select_points(rows), np.zeros_like(rows), self.writer)
            for text, rows in letter_rows
        ]


def compute_arc_lengths(line: Array) -> Array:
    """Return the cumulative arc length at each point of `line`."""
    return np.append(0, np.cumsum(np.hypot(*(line[1:] - line[:-1]).T)))


def interpolate_polyline(line: Array, positions: Array, targets: Array) -> Array:
    """Interpolate `line`, whose points are at the parameter values `positions`, at the values `targets`."""
    return np.column_stack([np.interp(targets, positions, line[:, 0]), np.interp(targets, positions, line[:, 1])])


def resample_polyline(line: Array, step: float) -> tuple[Array, Array]:
    """Return at least two points about `step` apart along `line`, and the index of the nearest input point."""
    arc_lengths = compute_arc_lengths(line)
    targets = np.linspace(0, arc_lengths[-1], max(2, round(arc_lengths[-1] / step) + 1))
    return interpolate_polyline(line, arc_lengths, targets), np.interp(
        targets, arc_lengths, np.arange(len(line))
    ).round().astype(int)
