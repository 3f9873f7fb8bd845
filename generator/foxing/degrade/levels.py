"""Level curves, which map a degradation's level to the value of a physical parameter."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from foxing.core import Array

LEVELS = (0, 1, 3, 5)
_MIN_JITTER_FACTOR = 0.9


@dataclass(frozen=True)
class LevelCurve:
    """A piecewise linear function of the level."""

    values: tuple[float, ...]
    """The parameter's values at `LEVELS`."""

    def evaluate_level(self, level: float) -> float:
        """Return the value at `level`, which is from 0 to 5."""
        upper = bisect_left(LEVELS, level, 1)
        fraction = (level - LEVELS[upper - 1]) / (LEVELS[upper] - LEVELS[upper - 1])
        return self.values[upper - 1] * (1 - fraction) + self.values[upper] * fraction

    def evaluate_array(self, levels: Array) -> Array:
        """Return the value at each of `levels`. It can differ from `evaluate` in the last bit."""
        return np.asarray(np.interp(levels, LEVELS, self.values))

    def find_level(self, value: float) -> float:
        """Return the lowest level at which a monotonic curve reaches `value`, clamped to the range 0 to 5."""
        direction = 1 if self.values[-1] >= self.values[0] else -1
        upper = bisect_left([direction * point for point in self.values], direction * value)
        if upper == 0:
            return float(LEVELS[0])
        if upper == len(self.values):
            return float(LEVELS[-1])
        fraction = (value - self.values[upper - 1]) / (self.values[upper] - self.values[upper - 1])
        return LEVELS[upper - 1] + fraction * (LEVELS[upper] - LEVELS[upper - 1])

    def scale_values(self, factor: float) -> "LevelCurve":
        """Return the curve with its values multiplied by `factor`, such as from stroke widths to pixels."""
        return LevelCurve(tuple(value * factor for value in self.values))


class _ProportionalCurve(LevelCurve):
    """A straight line through the origin, evaluated in closed form to avoid the rounding error of interpolation."""

    def evaluate_level(self, level: float) -> float:
        return level / LEVELS[2] * self.values[2]


RELATIVE_STRENGTH_CURVE: LevelCurve = _ProportionalCurve((0, 1 / 3, 1, 5 / 3))
"""The strength of an input that level 3 reproduces unchanged, such as a mesh or a blank page."""


def sample_jitter(rng: np.random.Generator) -> float:
    """Sample a factor for a magnitude from `rng`. It is close to 1, so the magnitude still matches its level."""
    return rng.uniform(_MIN_JITTER_FACTOR, 1)


def sample_signed_jitter(rng: np.random.Generator) -> float:
    """Sample a jitter factor with a random sign from `rng`."""
    return sample_jitter(rng) * (1 if rng.integers(2) else -1)
