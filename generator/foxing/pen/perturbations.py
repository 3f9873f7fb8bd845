"""Perturbations of a trajectory by level. Amplitudes scale with the standard deviation of y, about half an x-height."""

from dataclasses import replace

import numpy as np

from foxing.pen.trajectory import Trajectory, compute_arc_lengths


def add_tremor(trajectory: Trajectory, level: float, rng: np.random.Generator) -> Trajectory:
    """Displace the points by random sinusoids of the arc length."""
    spread = _measure_spread(trajectory)
    angles = compute_arc_lengths(trajectory.points)[:, None] / spread * rng.uniform(2, 7, 6) + rng.uniform(
        0, 2 * np.pi, 6
    )
    return replace(
        trajectory, points=trajectory.points + np.sin(angles) @ rng.normal(0, 0.025 * level * spread, (6, 2))
    )


def add_slant(trajectory: Trajectory, level: float, rng: np.random.Generator) -> Trajectory:
    """Shear by 8° horizontally and 1.5° vertically per `level`, each with a random sign."""
    shear, slope = np.tan(np.radians(level * np.array([8, 1.5]) * rng.choice([-1, 1], 2)))
    return replace(
        trajectory, points=trajectory.points @ np.array([[1, 0], [shear, 1]]) @ np.array([[1, slope], [0, 1]])
    )


def drop_points(trajectory: Trajectory, level: float, rng: np.random.Generator) -> Trajectory:
    """Simulate a low sampling rate: keep one point in 1 + `level`, and the ends of each stroke."""
    is_kept = rng.random(len(trajectory.points)) < 1 / (1 + level)
    ends = np.flatnonzero(np.diff(trajectory.strokes))
    is_kept[[0, -1, *ends, *ends + 1]] = True
    return Trajectory(trajectory.points[is_kept], trajectory.strokes[is_kept], trajectory.seconds[is_kept])


def drop_segments(trajectory: Trajectory, level: float, rng: np.random.Generator) -> Trajectory:
    """Simulate lost pen contact over 3% of the arc length per `level`."""
    segment_indices = np.unique(
        compute_arc_lengths(trajectory.points) // (0.6 * _measure_spread(trajectory)), return_inverse=True
    )[1]
    is_kept = rng.random(segment_indices[-1] + 1)[segment_indices] >= 0.03 * level
    return trajectory.select_points(np.flatnonzero(is_kept)) if is_kept.any() else trajectory


def _measure_spread(trajectory: Trajectory) -> float:
    return float(max(trajectory.points[:, 1].std(), trajectory.points[:, 0].std() / 30)) or 1.0


PERTURBATIONS = {"tremor": add_tremor, "slant": add_slant, "sampling": drop_points, "skips": drop_segments}
