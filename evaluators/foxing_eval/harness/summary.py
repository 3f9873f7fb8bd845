"""Aggregates results into scores and confidence intervals."""

import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from foxing.core import Array
from foxing_eval.harness.checksums import SIGNATURE_LENGTH
from foxing_eval.harness.records import Result
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.tasks import Tally, Task

BLOCK_COUNT = 64
"""Sources are assigned to this many independent blocks, which is few enough to keep one tally per block."""

_SOURCE_BUCKETS = 2**14


@dataclass
class CellTotals:
    """The running totals of one subset at one level."""

    subset: str
    level: float
    samples: int = 0
    failures: int = 0
    seconds: float = 0.0
    checksum: int = 0
    input_checksum: int = 0
    truth_checksum: int | None = 0
    source_buckets: Array = field(default_factory=lambda: np.zeros(_SOURCE_BUCKETS, bool))
    """The hash buckets of its sources, whose count is a lower bound on the number of sources, in constant memory."""
    image_signature: Array = field(default_factory=lambda: np.zeros(SIGNATURE_LENGTH))
    degradation_counts: Counter[str] = field(default_factory=Counter)
    confusions: Counter[tuple[str, str]] = field(default_factory=Counter)
    sums: defaultdict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The tally sums of each block."""
    rows: dict[str, tuple[int, "array[float]"]] = field(default_factory=dict)
    """Each table's column count and flat values. A row starts with its result's index in the run and its block."""

    def add_result(self, result: Result, result_index: int, block: int) -> None:
        self.samples, self.failures = self.samples + 1, self.failures + (result.failure is not None)
        self.seconds += result.seconds
        self.checksum += result.checksum ^ result.legacy_truth_checksum
        self.input_checksum += result.checksum
        self.truth_checksum = _sum_checksums([self.truth_checksum, result.truth_checksum])
        self.source_buckets[zlib.crc32(result.group.encode()) % _SOURCE_BUCKETS] = True
        self.image_signature += result.image_signature
        self.degradation_counts[result.degradation_names] += 1
        for total, part in ((self.sums[block], result.tally.sums), (self.confusions, result.tally.confusions)):
            for key, value in part.items():
                total[key] += value  # type: ignore[index, assignment]
        for name, rows in result.tally.rows.items():
            for row in rows:
                self.rows.setdefault(name, (len(row) + 2, array("d")))[1].extend([result_index, block, *row])


class Summary:
    """The scores of `task` over the results accumulated in `cells`."""

    def __init__(self, task: Task, cells: Sequence[CellTotals]) -> None:
        self.task = task
        self.cells = cells
        self._estimates = dict[str, Estimate | None]()

    @property
    def samples(self) -> int:
        return sum(cell.samples for cell in self.cells)

    @property
    def failures(self) -> int:
        return sum(cell.failures for cell in self.cells)

    @property
    def checksum(self) -> int:
        """The checksum of the ids, the inputs and the part of the ground truth that runs of every version cover."""
        return sum(cell.checksum for cell in self.cells)

    @property
    def input_checksum(self) -> int:
        """The checksum of the ids and the inputs."""
        return sum(cell.input_checksum for cell in self.cells)

    @property
    def truth_checksum(self) -> int | None:
        """The checksum of the ids and all the ground truth. None for an older run."""
        return _sum_checksums([cell.truth_checksum for cell in self.cells])

    @property
    def image_signature(self) -> list[float]:
        signature: list[float] = (
            (np.sum([cell.image_signature for cell in self.cells], axis=0) / np.sqrt(self.samples)).round(1).tolist()
        )
        return signature

    @property
    def degradations(self) -> list[str]:
        return list(
            dict.fromkeys(
                name for cell in self.cells for names in cell.degradation_counts for name in names.split("+") if name
            )
        )

    @property
    def confusions(self) -> Counter[tuple[str, str]]:
        return _sum_counters(cell.confusions for cell in self.cells)

    @cached_property
    def scores(self) -> dict[str, float]:
        """The value of each metric that is defined for these results. Rates are fractions."""
        values = {name: measure.compute_value(self._build_tally()) for name, measure in self.task.measures.items()}
        return {name: float(value) for name, value in values.items() if value is not None}

    def describe_class_mismatch(self) -> str | None:
        """If no predicted class occurs in the ground truth, return a message with example names from both."""
        expected, predicted = self.task.get_class_name_sets(replace(self._build_tally(), confusions=self.confusions))
        if not expected or not predicted or not set(expected).isdisjoint(predicted):
            return None
        return (
            "no predicted class occurs in the ground truth: "
            f"the predictions have {sorted(predicted)[:5]}, and it has {sorted(expected)[:5]}"
        )

    def compute_estimate(self, measure: str | None = None) -> Estimate | None:
        """Return the jackknife estimate of the metric named `measure`, by default the primary one."""
        name, metric = self.task.get_metric(measure)
        if name not in self._estimates:
            value = metric.compute_value(self._build_tally())
            jackknife_values = {}
            if value is not None and len(self._sums_by_block) > 1:
                values = {
                    block: metric.compute_value(self._build_tally(block)) for block in sorted(self._sums_by_block)
                }
                jackknife_values = {
                    block: float(replicate) for block, replicate in values.items() if replicate is not None
                }
            bounds = min(metric.best, metric.worst), max(metric.best, metric.worst)
            buckets = np.logical_or.reduce([cell.source_buckets for cell in self.cells])
            # With fewer replicates than blocks, the replicate count is used as the source count.
            source_count = int(np.count_nonzero(buckets)) if len(jackknife_values) == BLOCK_COUNT else 0
            self._estimates[name] = (
                None if value is None else Estimate(float(value), jackknife_values, bounds, source_count)
            )
        return self._estimates[name]

    def interval(self, measure: str | None = None) -> tuple[float, float] | None:
        """Return the 95% confidence interval of `measure` over sources, or None if there is only one source."""
        estimate = self.compute_estimate(measure)
        return estimate.compute_interval() if estimate else None

    def to_dict(self) -> dict[str, Any]:
        return {"samples": self.samples, "failures": self.failures, **self.scores, "interval": self.interval()}

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={value:.4g}" for name, value in self.scores.items())
        return f"{type(self).__name__}({self.samples} samples, {self.failures} failures, {scores})"

    @cached_property
    def _sums_by_block(self) -> dict[int, Counter[str]]:
        blocks = {block for cell in self.cells for block in cell.sums}
        return {block: _sum_counters(cell.sums[block] for cell in self.cells if block in cell.sums) for block in blocks}

    @cached_property
    def _sums(self) -> Counter[str]:
        return _sum_counters(self._sums_by_block.values())

    @cached_property
    def _tables(self) -> dict[str, Array]:
        parts = defaultdict[str, list[Array]](list)
        for name, (width, values) in (item for cell in self.cells for item in cell.rows.items()):
            parts[name].append(np.frombuffer(values).reshape(-1, width))
        joined = {name: np.concatenate(tables) for name, tables in parts.items()}
        return {name: table[np.argsort(table[:, 0], kind="stable")] for name, table in joined.items()}

    def _build_tally(self, jackknife_values: int | None = None) -> Tally:
        if jackknife_values is None:
            return Tally(self._sums, {name: table[:, 2:] for name, table in self._tables.items()})
        sums = dict(self._sums) | {
            key: self._sums[key] - value for key, value in self._sums_by_block[jackknife_values].items()
        }
        return Tally(sums, {name: table[table[:, 1] != jackknife_values, 2:] for name, table in self._tables.items()})


def _sum_checksums(checksums: Sequence[int | None]) -> int | None:
    return None if None in checksums else sum(filter(None, checksums))


def _sum_counters(parts: Iterable[Mapping[Any, Any]]) -> Counter[Any]:
    total = Counter[Any]()
    for part in parts:
        total.update(part)
    return total
