"""Compares how real and synthetic degradation rank systems, and which errors they cause (after Li et al. 1996)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from foxing.core import InputError, Sample
from foxing_eval.harness import Run, get_system_name
from foxing_eval.harness.evaluate import evaluate


@dataclass(frozen=True)
class SystemScores:
    system: str
    real: float
    synthetic: float
    failures: int
    same_mistakes: float | None
    """The cosine similarity of its confusion counts on the two sets; None if either has no confusions."""


@dataclass(frozen=True)
class RankingAgreement:
    measure: str
    systems: list[SystemScores]
    tau: float | None
    """Kendall's τ-b between the two rankings; None with one system, or if all systems tie on one set."""
    swapped: list[tuple[str, str]]
    """The pairs of systems whose order differs."""


def compare_rankings(
    real: Sequence[Sample], synthetic: Sequence[Sample], systems: Sequence[Any], task: str | None
) -> RankingAgreement:
    """Evaluate `systems` on the `real` and the `synthetic` pages under `task`, and compare the two rankings."""
    from scipy.stats import kendalltau

    rows = []
    for system in systems:
        runs = []
        for set_name, pages in (("real", real), ("synthetic", synthetic)):
            try:
                runs.append(evaluate(list(pages), system, task, split="all", workers=1))
            except InputError as error:
                raise InputError(f"{get_system_name(system)}, on the {set_name} pages: {error}") from error
            task = task or runs[0].task.name
        metric_name = runs[0].task.primary_metric
        failures = sum(run.failures for run in runs)
        rows.append(
            SystemScores(
                get_system_name(system),
                runs[0].scores[metric_name],
                runs[1].scores[metric_name],
                failures,
                _compute_confusion_similarity(*runs),
            )
        )
    tau = kendalltau([row.real for row in rows], [row.synthetic for row in rows]).statistic if rows[1:] else np.nan
    swapped = [
        (a.system, b.system) for a, b in combinations(rows, 2) if (a.real - b.real) * (a.synthetic - b.synthetic) < 0
    ]
    return RankingAgreement(metric_name, rows, None if np.isnan(tau) else float(tau), swapped)


def _compute_confusion_similarity(first: Run, second: Run) -> float | None:
    confusions = [
        Counter({pair: n for pair, n in run.confusions.items() if pair[0] != pair[1]}) for run in (first, second)
    ]
    norm_product = float(np.prod([np.linalg.norm(list(counts.values())) for counts in confusions]))
    return (
        sum(count * confusions[1][pair] for pair, count in confusions[0].items()) / norm_product
        if norm_product
        else None
    )
