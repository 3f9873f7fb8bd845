"""Ranks a directory of submissions, overall and by subset."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from operator import sub
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.dataset import open_dataset
from foxing.runtime import Progress, lock_directory, to_printable_name
from foxing_eval.competition.rules import FORMAT_VERSION, PRIVATE, Rules, resolve_part_directory
from foxing_eval.competition.scoring import score_submission
from foxing_eval.competition.submission import TABLE_SUFFIXES, SubmissionRejectedError
from foxing_eval.harness import Run, Summary
from foxing_eval.metrics.intervals import Estimate, combine_estimates
from foxing_eval.tasks import Measure

SIGNIFICANCE_LEVEL = 0.05
RUNS_DIRECTORY = "runs"
_IGNORED_PREFIXES = (".", "__MACOSX", "Thumbs.db", "desktop.ini", "~$")


@dataclass(frozen=True)
class Standing:
    team: str
    rank: int
    tied: bool
    value: float
    interval: tuple[float, float] | None
    samples: int
    failures: int

    @property
    def rank_label(self) -> str:
        return f"{self.rank}{'=' * self.tied}"


@dataclass(frozen=True)
class Leaderboard:
    name: str
    phase: str
    measure: Measure
    overall: list[Standing]
    subsets: dict[str, list[Standing]]
    rejected: dict[str, str]
    """The reason for each team whose submission is not ranked."""

    def to_dict(self) -> dict[str, Any]:
        metadata = {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "phase": self.phase,
            "measure": self.measure.title,
        }
        subsets = {name: list(map(asdict, standings)) for name, standings in self.subsets.items()}
        return metadata | {"overall": list(map(asdict, self.overall)), "subsets": subsets, "rejected": self.rejected}


def leaderboard(
    competition: str | os.PathLike[str],
    submissions: str | os.PathLike[str],
    *,
    phase: str | None = None,
    measure: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Leaderboard:
    """Score and rank the submissions for one phase. The runs are cached in the private directory.

    Args:
        competition: The competition's directory, or its private part.
        submissions: A directory with one zip file, directory or table for each team, named after the team.
        phase: `development` or `final`. Default: the first phase.
        measure: The metric to rank by. Default: the task's primary metric.
        workers: The number of scoring processes.
        progress: Called with the completed and total submission counts.
    """
    private = resolve_part_directory(Path(competition), PRIVATE)
    rules = Rules.from_directory(private)
    phase = rules.resolve_phase(phase)
    (measure, metric) = rules.create_task().get_metric(measure)
    if not (private / phase).is_dir():
        raise InputError(f"{competition}: has no ground truth; give the competition's private part")
    reference = open_dataset(private / phase)
    submission_paths = _find_submissions(Path(submissions))
    runs = dict[str, Run]()
    rejected = dict[str, str]()
    with lock_directory(private / RUNS_DIRECTORY):
        for completed, (team, path) in enumerate(submission_paths.items(), 1):
            try:
                with _prefix_log_messages(team):
                    run = score_submission(path, reference, rules, private / RUNS_DIRECTORY, workers)
                if measure not in run.scores:
                    raise SubmissionRejectedError(f"its predictions give no {metric.title}")
                runs[team] = run
            except SubmissionRejectedError as error:
                rejected[team] = str(error)
            if progress:
                progress(completed, len(submission_paths))
    subsets = {
        subset: compute_standings(
            {team: run.group_by_subset()[subset] for team, run in runs.items()}, measure, metric.sign
        )
        for subset in next((run.group_by_subset() for run in runs.values()), ())
    }
    return Leaderboard(rules.name, phase, metric, compute_standings(runs, measure, metric.sign), subsets, rejected)


def compute_standings(teams: Mapping[str, Summary], metric_name: str, sign: int) -> list[Standing]:
    """Rank `teams` by `metric_name`, best first. `sign` is 1 if higher values are better, and -1 otherwise."""
    estimates = {
        team: estimate for team, summary in teams.items() if (estimate := summary.compute_estimate(metric_name))
    }
    ranks = compute_ranks(estimates, sign)
    rank_counts = Counter(ranks.values())
    return [
        Standing(
            team=team,
            rank=rank,
            tied=rank_counts[rank] > 1,
            value=estimates[team].value,
            interval=estimates[team].compute_interval(),
            samples=teams[team].samples,
            failures=teams[team].failures,
        )
        for team, rank in ranks.items()
    ]


def compute_ranks(estimates: Mapping[str, Estimate], sign: int) -> dict[str, int]:
    """Return each team's rank, best first: 1 + the number of significantly better teams, paired by source.

    Ranks never decrease down the list, and do not depend on worse teams. `sign` is 1 if higher `estimates` are better.
    """
    order = sorted(estimates, key=lambda team: (-sign * estimates[team].value, team))
    ranks = dict[str, int]()
    rank = 1
    for index, team in enumerate(order):
        p_values = (
            combine_estimates(sub, [estimates[better], estimates[team]]).compute_p_value() for better in order[:index]
        )
        rank = ranks[team] = max(rank, 1 + sum(p is not None and p < SIGNIFICANCE_LEVEL for p in p_values))
    return ranks


@contextmanager
def _prefix_log_messages(team: str) -> Iterator[None]:
    """Prefix the scorer's log messages, such as those on missing ids, with `team`."""

    def add_prefix(record: logging.LogRecord) -> bool:
        record.msg = f"{team!r}: {record.getMessage()}"
        record.args = ()
        return True

    (log := logging.getLogger("foxing")).addFilter(add_prefix)
    try:
        yield
    finally:
        log.removeFilter(add_prefix)


def _find_submissions(directory: Path) -> dict[str, Path]:
    """Return the path for each team name. Submissions with the same stem keep their suffixes."""
    if not directory.is_dir():
        raise InputError(f"{directory}: is not a directory; give one that has a zip for each team")
    if not (paths := sorted(path for path in directory.iterdir() if not path.name.startswith(_IGNORED_PREFIXES))):
        raise InputError(f"{directory}: contains no submissions")
    names = [path.stem if path.suffix.lower() in (".zip", *TABLE_SUFFIXES) else path.name for path in paths]
    name_counts = Counter(names)
    return {
        to_printable_name(name if name_counts[name] == 1 else path.name): path
        for name, path in zip(names, paths, strict=True)
    }
