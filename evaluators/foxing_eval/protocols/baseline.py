"""The baseline file: the summary of a run that the regression check compares later runs with."""

import json
import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from foxing.core import InputError
from foxing.formats import validate_format_version
from foxing.runtime import write_file_atomically
from foxing_eval.harness import SIGNATURE_LENGTH, Run, Summary, open_run, read_json
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.protocols.comparison import OVERALL

FORMAT_VERSION = 1
_DIGITS = 7


class SubsetBaseline(BaseModel, frozen=True, allow_inf_nan=False):
    """One subset's counts, checksums, image signature (`look`), score and jackknife values (`without`)."""

    samples: PositiveInt
    failures: int = Field(ge=0)
    checksum: int
    look: list[float] = Field(min_length=SIGNATURE_LENGTH, max_length=SIGNATURE_LENGTH)
    value: float | None
    without: dict[int, float]
    input_checksum: int | None = None
    truth_checksum: int | None = None
    """Like `input_checksum`, it is None in an older baseline, which is compared by `checksum` alone."""
    incidents: dict[str, NonNegativeInt] = {}
    """For each of the task's `incident_measures`, the number of samples that it counts."""

    @classmethod
    def from_summary(cls, summary: Summary, metric_name: str) -> "SubsetBaseline":
        estimate = summary.compute_estimate(metric_name)
        jackknife_values = {
            block: round(value, _DIGITS) for block, value in (estimate.jackknife_values if estimate else {}).items()
        }
        value = round(estimate.value, _DIGITS) if estimate else None
        incidents = {}
        for name in summary.task.incident_measures:
            rate = summary.compute_estimate(name)
            incidents[name] = round(rate.value * summary.samples) if rate else 0
        return cls(
            samples=summary.samples,
            failures=summary.failures,
            checksum=summary.checksum,
            look=summary.image_signature,
            value=value,
            without=jackknife_values,
            input_checksum=summary.input_checksum,
            truth_checksum=summary.truth_checksum,
            incidents=incidents,
        )

    @model_validator(mode="after")
    def _validate_counts(self) -> Self:
        if max([self.failures, *self.incidents.values()]) > self.samples:
            raise ValueError("more failures than samples")
        return self

    def has_same_data(self, other: "SubsetBaseline") -> bool:
        """Whether the ids, inputs and ground truth equal those of `other`, as far as both have checksums."""
        return self.checksum == other.checksum and len({self.truth_checksum, other.truth_checksum} - {None}) <= 1

    @property
    def estimate(self) -> Estimate | None:
        return None if self.value is None else Estimate(self.value, self.without)


class Baseline(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    system: str
    task: str
    parameters: dict[str, Any]
    measure: str
    split: str
    origin: str
    subsets: dict[str, SubsetBaseline]

    @classmethod
    def from_run(cls, run: Run, metric_name: str | None = None) -> "Baseline":
        name = run.task.get_metric(metric_name)[0]
        subsets = {
            subset: SubsetBaseline.from_summary(part, name) for subset, part in get_subset_summaries(run).items()
        }
        metadata = {"system": run.system, "task": run.task.name, "split": run.split, "origin": run.metadata.origin}
        return cls(parameters=run.task.get_scoring_parameters(), measure=name, subsets=subsets, **metadata)  # type: ignore[arg-type]

    @classmethod
    def from_path_or_run(cls, source: "str | os.PathLike[str] | Run", metric_name: str | None = None) -> "Baseline":
        """Load `source`: a baseline file, a run or a run's directory. `metric_name` must match a file's metric."""
        if isinstance(source, Run) or Path(source).is_dir():
            return cls.from_run(open_run(source), metric_name)
        if not Path(source).exists():
            raise InputError(f"{source}: there is no baseline yet; --update writes one")
        values = read_json(Path(source))
        try:
            validate_format_version(values["format_version"], FORMAT_VERSION, source)
            baseline = cls.model_validate(values)
        except (KeyError, TypeError, ValidationError) as error:
            raise InputError(
                f"{source}: is not a baseline; give a run's directory, or a file that --update wrote"
            ) from error
        if metric_name not in (None, baseline.measure):
            raise InputError(f"{source}: has the metric {baseline.measure}, not {metric_name}; --update rewrites it")
        return baseline

    def write_json(self, path: Path) -> None:
        """Write the baseline to `path`, with one line for each subset so that diffs are readable."""
        header = json.dumps(self.model_dump(exclude={"subsets"}), indent=1)
        rows = ",\n".join(f"  {json.dumps(name)}: {part.model_dump_json()}" for name, part in self.subsets.items())
        write_file_atomically(path, header.removesuffix("\n}") + f',\n "subsets": {{\n{rows}\n }}\n}}\n')


def update_baseline(run: "str | os.PathLike[str] | Run", path: Path, metric_name: str | None = None) -> None:
    """Write the baseline of `run` to `path`. An existing file is replaced only if it is a baseline.

    The metric is `metric_name`, or else that of the existing baseline, or else the task's primary metric.
    """
    if path.is_dir():
        raise InputError(f"{path}: is a directory; --update writes a file, such as baseline.json")
    run = open_run(run)
    previous = Baseline.from_path_or_run(path) if path.exists() else None
    if run.failures == run.samples:
        raise InputError(
            f"{run.system} failed on every sample, so it cannot be a baseline: "
            f"{getattr(run.find_first_failure(), 'failure', '')}"
        )
    baseline = Baseline.from_run(
        run, metric_name or (previous.measure if previous and previous.task == run.task.name else None)
    )
    if baseline.measure not in run.scores:
        raise InputError(
            f"{run.folder}: has no {baseline.measure} to check; it has {', '.join(run.scores) or 'no score'}"
        )
    baseline.write_json(path)


def get_subset_summaries(run: Run) -> dict[str, Summary]:
    """Return the summary of each subset of `run`, and that of the whole run if it has several subsets."""
    return run.group_by_subset() | ({OVERALL: run} if len(run.group_by_subset()) > 1 else {})
