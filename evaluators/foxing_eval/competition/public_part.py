"""Writes a competition's public files. The final phase's inputs are written only when the organiser releases them."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

import numpy as np

from foxing.core import InputError, Size, WorkError
from foxing.dataset import Dataset, finalize_dataset, open_dataset
from foxing.runtime import compute_file_sha256, lock_directory, write_file_atomically
from foxing_eval.competition.description import TASK_FILE, format_task_description
from foxing_eval.competition.hidden_split import FINAL
from foxing_eval.competition.inputs import measure_inputs, write_inputs
from foxing_eval.competition.rules import PRIVATE, PUBLIC, RULES_FILE, Rules
from foxing_eval.competition.submission_writer import create_empty_prediction, is_valid_prediction, write_submission
from foxing_eval.harness import GeneratedData
from foxing_eval.tasks import Task

_CHECKER = "check.py"
_EXTRA_FILE_ALLOWANCE = 1000
_EXTRA_BYTE_ALLOWANCE = 200_000_000
_BYTES_PER_PIXEL = 8  # a map of two 32-bit numbers
_log = logging.getLogger("foxing")


def write_public_part(training: Dataset, phase_datasets: Mapping[str, Dataset], task: Task) -> Rules:
    """Add the rules, the checker and the released phases to the public part, and return the rules with all phases.

    Args:
        training: The public part's dataset. Its manifest records whether the final phase has been released.
        phase_datasets: Each phase's private dataset. Only ids and input images are copied from it.
        task: The task, before it is fitted to any data.
    """
    public = training.directory
    task = task.resolve_defaults(GeneratedData(training))
    withheld_phases = tuple(
        phase for phase in phase_datasets if phase == FINAL and phase not in training.manifest.phases
    )
    sizes: dict[str, dict[str, Size]] = {}
    file_names = [RULES_FILE, _CHECKER]
    for phase, dataset in phase_datasets.items():
        if phase in withheld_phases:
            sizes[phase] = measure_inputs(dataset, task)
        else:
            sizes[phase], phase_file_names = _write_phase(public, phase, dataset, task)
            file_names += phase_file_names
    rules = _create_rules(training.manifest.recipe["name"], task, sizes)
    released = {phase: phase_sizes for phase, phase_sizes in sizes.items() if phase not in withheld_phases}
    public_rules = rules.model_copy(update={"phases": released, "withheld_phases": withheld_phases})
    write_file_atomically(public / RULES_FILE, public_rules.to_json())
    write_file_atomically(public / _CHECKER, (files("foxing_eval.competition") / "submission.py").read_bytes())

    previous_hashes = training.manifest.extras
    if (
        TASK_FILE in previous_hashes
        and (public / TASK_FILE).exists()
        and compute_file_sha256(public / TASK_FILE) != previous_hashes[TASK_FILE]
    ):
        _log.warning(f"{public / TASK_FILE} has been edited and is left as it is")
    else:
        write_file_atomically(
            public / TASK_FILE,
            format_task_description(rules, training, _has_sample_submission(task, sizes[rules.resolve_phase(None)])),
        )
        file_names.append(TASK_FILE)
    for stale_name in set(previous_hashes) - {TASK_FILE, *file_names}:
        (public / stale_name).unlink(missing_ok=True)
    _update_manifest(training, {TASK_FILE: previous_hashes.get(TASK_FILE, "")}, file_names)
    return rules


def release_final_phase(competition: str | os.PathLike[str]) -> int:
    """Add the final phase's images, ids and sample submission to the public part, and return the image count.

    Args:
        competition: The directory that `build_competition` wrote. If the phase is already public, nothing changes.
    """
    directory = Path(competition)
    public = directory / PUBLIC
    if not all((directory / part / RULES_FILE).is_file() for part in (PUBLIC, PRIVATE)):
        raise InputError(
            f"{directory}: has no {PUBLIC}/{RULES_FILE} or no {PRIVATE}/{RULES_FILE}; "
            "give the --out directory of a finished `foxing competition build`"
        )
    try:
        with lock_directory(directory):
            training = open_dataset(public)
            rules = Rules.from_directory(public)
            private_rules = Rules.from_directory(directory / PRIVATE)
            private_rules.resolve_phase(FINAL)
            if FINAL not in training.manifest.phases:
                dataset = open_dataset(directory / PRIVATE / FINAL)
                sizes, file_names = _write_phase(public, FINAL, dataset, rules.create_task())
                rules = rules.model_copy(update={"phases": rules.phases | {FINAL: sizes}, "withheld_phases": ()})
                write_file_atomically(public / RULES_FILE, rules.to_json())
                _update_manifest(training, training.manifest.extras, [RULES_FILE, *file_names])
    except (OSError, sqlite3.OperationalError) as error:
        raise WorkError(f"{directory}: {error}; run the same command again to finish the release") from error
    return len(rules.phases[FINAL])


def _write_phase(public: Path, phase: str, dataset: Dataset, task: Task) -> tuple[dict[str, Size], list[str]]:
    """Write a phase's inputs and sample submission. Return the image size for each id, and the file names."""
    sizes, file_names = write_inputs(dataset, task, public, phase)
    if _has_sample_submission(task, sizes):
        file_names.append(f"sample-{phase}.zip")
        predictions = ((name, create_empty_prediction(task, size)) for name, size in sizes.items())
        write_submission(public / file_names[-1], task, predictions)
    return sizes, file_names


def _has_sample_submission(task: Task, sizes: Mapping[str, Size]) -> bool:
    return create_empty_prediction(task, next(iter(sizes.values()))) is not None


def _create_rules(name: str, task: Task, phases: dict[str, dict[str, Size]]) -> Rules:
    sizes = [size for phase_sizes in phases.values() for size in phase_sizes.values()]
    pixel_count = sum(width * height for width, height in sizes)
    square = np.zeros((9, 9), np.uint8)
    return Rules(
        name=name,
        task=task.name,
        parameters=task.to_public_dict(),
        suffixes=task.suffixes,
        same_size=is_valid_prediction(task, square, square) and not is_valid_prediction(task, square[2:], square),
        most_files=_EXTRA_FILE_ALLOWANCE + 4 * len(sizes),
        most_bytes=_EXTRA_BYTE_ALLOWANCE + _BYTES_PER_PIXEL * pixel_count // len(phases),
        phases=phases,
    )


def _update_manifest(training: Dataset, retained_hashes: Mapping[str, str], file_names: Iterable[str]) -> None:
    """Rewrite the manifest and the card, which determine the files that `publish` and `export` include."""
    hashes = {**retained_hashes, **{name: compute_file_sha256(training.directory / name) for name in file_names}}
    manifest = training.manifest.model_copy(update={"extras": dict(sorted(hashes.items()))})
    finalize_dataset(training.directory, manifest, training.columns)
