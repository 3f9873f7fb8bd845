"""Compares interactive clusterers under the same simulated user, and stores the result in feedback.json."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from foxing.core import InputError
from foxing.formats import validate_format_version
from foxing.runtime import Progress, write_file_atomically
from foxing_eval.harness import DescriptorFunction, compute_feature_matrix, open_data
from foxing_eval.protocols.feedback import (
    Clusterer,
    Simulation,
    SimulationParameters,
    resolve_clusterer,
    simulate_feedback,
)
from foxing_eval.protocols.study_validation import read_class_names, validate_output_directory

STUDY_FILE = "feedback.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class FeedbackStudy:
    images: int
    classes: int
    scenario: int
    mistakes: float
    runs: dict[str, list[Simulation]]
    """For each system, one simulation for each seed."""
    format_version: int = FORMAT_VERSION


def study_feedback(
    dataset: Any,
    systems: Sequence[str] | Mapping[str, str | Clusterer] = ("birch", "hmrf"),
    *,
    features: str | DescriptorFunction | None = None,
    label: str | None = None,
    split: str = "all",
    rounds: int = 50,
    repeats: int = 3,
    seed: int = 0,
    scenario: int = 3,
    mistakes: float = 0.0,
    clusters: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> FeedbackStudy:
    """Run `simulate_feedback` on labelled images, for each system and seed.

    Args:
        dataset: Labelled images, as `evaluate` accepts them.
        systems: Clusterer names, or a mapping from titles to clusterers.
        features: The descriptor that computes each image's features.
        label: The label that gives each image's class.
        split: The split to use.
        rounds: The number of feedback rounds.
        repeats: The number of consecutive seeds.
        seed: The first seed.
        scenario: The user's strategy for selecting clusters, from 1 to 7.
        mistakes: The probability that the user misclassifies an image.
        clusters: The initial number of clusters. Default: the number of classes.
        out: A directory in which to store the study.
        overwrite: Whether to replace an existing study in `out`.
        progress: Called with the completed and total simulation counts.
    """
    validate_output_directory(out, STUDY_FILE, overwrite)
    parameters = SimulationParameters(
        rounds=rounds, seed=seed, scenario=scenario, mistakes=mistakes, clusters=clusters
    ).model_dump()
    systems_by_title = systems if isinstance(systems, Mapping) else dict(zip(systems, systems, strict=True))
    if repeats < 1 or not systems_by_title:
        raise InputError("give one system or more, and one repeat or more")
    clusterers = {title: resolve_clusterer(specification) for title, specification in systems_by_title.items()}
    data = open_data(dataset).select_split(split)
    classes = read_class_names(data, label)
    matrix = compute_feature_matrix(data, features, progress)
    simulate_feedback(np.eye(12), [0] * 12, rounds=1)  # warm-up, so that the first system's time excludes loading
    runs: dict[str, list[Simulation]] = {title: [] for title in clusterers}
    for title, system in clusterers.items():
        for repeat in range(repeats):
            runs[title].append(
                simulate_feedback(matrix, classes, system=system, **parameters | {"seed": seed + repeat})
            )
            if progress:
                progress(sum(map(len, runs.values())), repeats * len(runs))
    study = FeedbackStudy(len(classes), len(set(classes)), scenario, mistakes, runs)
    if out:
        write_file_atomically(Path(out, STUDY_FILE), json.dumps(asdict(study)))
    return study


def is_feedback_study(source: object) -> bool:
    return isinstance(source, FeedbackStudy) or (
        isinstance(source, str | os.PathLike) and Path(source, STUDY_FILE).is_file()
    )


def open_feedback_study(directory: str | os.PathLike[str] | FeedbackStudy) -> FeedbackStudy:
    """Load the study that `study_feedback` wrote to `directory`."""
    if isinstance(directory, FeedbackStudy):
        return directory
    path = Path(directory, STUDY_FILE)
    try:
        study = TypeAdapter(FeedbackStudy).validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(f"{path}: cannot be read; `foxing feedback` recreates it") from error
    validate_format_version(study.format_version, FORMAT_VERSION, path)
    return study
