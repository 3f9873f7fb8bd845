"""Precision, recall, F score and IoU from confusion counts."""

from typing import NamedTuple


class Counts(NamedTuple):
    """True positives, false positives and false negatives. If all three are 0, every rate is 1.

    The field names are stored as keys in the tallies of runs.
    """

    hits: float
    false_alarms: float
    misses: float

    @property
    def precision(self) -> float:
        return self._compute_rate(self.hits, self.false_alarms)

    @property
    def recall(self) -> float:
        return self._compute_rate(self.hits, self.misses)

    @property
    def f(self) -> float:
        return self._compute_rate(2 * self.hits, self.false_alarms + self.misses)

    @property
    def iou(self) -> float:
        return self._compute_rate(self.hits, self.false_alarms + self.misses)

    def _compute_rate(self, correct: float, incorrect: float) -> float:
        return correct / (correct + incorrect) if correct else float(not any(self))


def compute_harmonic_mean(first: float, second: float) -> float:
    return 2 * first * second / (first + second) if first + second else 0.0
