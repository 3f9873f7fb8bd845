"""The intervals that are a lattice's attributes, with distances and fuzzy membership."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foxing.core import Array
from foxing_eval.baselines.lattices.discretisation import Cut


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each array has one value per interval."""

    features: Array
    lows: Array
    highs: Array
    left_margins: Array
    """The distance below `lows` at which membership falls to 0. `right_margins` is the same above `highs`."""
    right_margins: Array

    @classmethod
    def from_cuts(cls, cuts: Sequence[Cut]) -> "Intervals":
        """Return the crisp intervals between consecutive `cuts`, so that every value is in exactly one."""
        rows = []
        for feature in sorted({feature for feature, _ in cuts}):
            thresholds = np.sort([threshold for cut, threshold in cuts if cut == feature])
            ends = zip(np.r_[-np.inf, np.nextafter(thresholds, np.inf)], np.r_[thresholds, np.inf], strict=True)
            rows += [(feature, low, high, 0, 0) for low, high in ends]
        features, lows, highs, left_margins, right_margins = np.reshape(rows, (-1, 5)).T
        return cls(features.astype(np.intp), lows, highs, left_margins, right_margins)

    def to_fuzzy(self, table: Array, theta: float) -> "Intervals":
        """Shrink each interval to its values in `table`, and add margins scaled by `theta` (the paper's figure 2)."""
        contained = [
            table[inside, feature]
            for feature, inside in zip(self.features, self.compute_containment(table).T, strict=True)
        ]
        lows, highs, centres = (
            np.array([statistic(values) for values in contained]) for statistic in (np.min, np.max, np.mean)
        )
        gaps = np.where(np.diff(self.features) == 0, lows[1:] - highs[:-1], np.nan)
        left_gaps = np.r_[np.nan, gaps][: len(lows)]
        right_gaps = np.r_[gaps, np.nan][: len(lows)]
        left_gaps, right_gaps = (
            np.where(np.isnan(left_gaps), right_gaps, left_gaps),
            np.where(np.isnan(right_gaps), left_gaps, right_gaps),
        )
        left_margins = theta * np.minimum(left_gaps, highs - centres)
        right_margins = theta * np.minimum(right_gaps, centres - lows)
        return Intervals(self.features, lows, highs, left_margins, right_margins)

    def compute_containment(self, table: Array) -> Array:
        return np.less_equal(self.compute_distances(table), 0)

    def compute_distances(self, table: Array) -> Array:
        """Return the distance from each sample of `table` to each interval; 0 inside it."""
        values = table[:, self.features]
        distances: Array = np.abs(values - np.clip(values, self.lows, self.highs))
        return distances

    def compute_membership(self, table: Array) -> Array:
        distances = self.compute_distances(table)
        margins = np.where(table[:, self.features] < self.lows, self.left_margins, self.right_margins)
        membership: Array = 1 - np.divide(distances, margins, out=(distances > 0) * 1.0, where=distances < margins)
        return membership
