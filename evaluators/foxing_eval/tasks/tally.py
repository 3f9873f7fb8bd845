"""Additive per-prediction statistics, and the metrics that are computed from their sums."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from foxing_eval.metrics.counts import Counts


@dataclass(frozen=True, slots=True)
class Tally:
    """The additive statistics of predictions. The same formula scores a sample, a subset or a run."""

    sums: Mapping[str, float]
    rows: Mapping[str, Any] = field(default_factory=dict)
    """Numeric tables that are concatenated instead of summed, for metrics that rank or pair samples."""
    confusions: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """The count of each (ground truth, prediction) pair."""

    def __getitem__(self, name: str) -> float:
        return self.sums.get(name, 0)

    def get_counts(self, name: str = "") -> Counts:
        return Counts(*(self[f"{part} {name}"] for part in Counts._fields))

    def list_class_counts(self) -> list[Counts]:
        """Return the counts of each class that occurs in the ground truth or in a prediction."""
        names = sorted({key.partition(" ")[2] for key, value in self.sums.items() if value and " " in key})
        return [self.get_counts(name) for name in names]


def encode_counts(counts: Counts, name: str = "") -> dict[str, float]:
    """Convert the `counts` of the class `name` to tally sums, which `Tally.get_counts` decodes."""
    return {f"{part} {name}": value for part, value in counts._asdict().items() if value}


@dataclass(frozen=True)
class Measure:
    """A metric: its title, its formula over a `Tally`, its range and its unit."""

    title: str
    compute_value: Callable[[Tally], float | None]
    """Returns None if the metric is undefined for the tally."""
    best: float = 1.0
    worst: float = 0.0
    unit: str = "%"
    """A metric in % is stored as a fraction."""

    @property
    def sign(self) -> int:
        """1 if higher is better, and otherwise -1."""
        return 1 if self.best > self.worst else -1

    @property
    def scale(self) -> float:
        return 100 if self.unit == "%" else 1

    @property
    def heading(self) -> str:
        return f"{self.title} {self.unit}".strip()

    def compute_error(self, value: float) -> float:
        """Return the distance of `value` from `best`."""
        return self.sign * (self.best - value)

    def format_value(self, value: float | None, signed: bool = False) -> str:
        if value is None or not math.isfinite(value):
            return "-"
        return f"{round(self.scale * value, 3) + 0.0:{'+' * signed}.{2 if self.unit else 3}f}"


def ratio(part: str, whole: str = "samples") -> Callable[[Tally], float | None]:
    """Return the formula that divides the sum `part` by the sum `whole`. By default, it is a mean over samples."""
    return lambda tally: tally[part] / tally[whole] if tally[whole] else None


def make_pooled_rate(rate: str, name: str = "") -> Callable[[Tally], float]:
    """Return the formula for the `Counts` property `rate`, on the pooled counts of the class `name`."""
    return lambda tally: float(getattr(tally.get_counts(name), rate))


def make_macro_average(rate: str, true_only: bool = True) -> Callable[[Tally], float | None]:
    """Return the formula for the mean over classes of the `Counts` property `rate`.

    `true_only` skips classes absent from the ground truth, or one spurious class could score worse than a failure.
    """

    def compute_macro_average(tally: Tally) -> float | None:
        class_counts = [counts for counts in tally.list_class_counts() if counts.hits or counts.misses or not true_only]
        rates = [
            getattr(entry._replace(false_alarms=entry.false_alarms + tally["false_in_every_class"]), rate)
            for entry in class_counts
        ]
        return float(np.mean(rates)) if rates else None

    return compute_macro_average
