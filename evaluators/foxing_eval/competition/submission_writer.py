"""Writes submission archives: a system's predictions for the test inputs, or the empty sample submission."""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from foxing.core import Array, InputError, Size, WorkError
from foxing.dataset import open_dataset, read_phase_inputs
from foxing.formats import decode_image, encode_array, encode_image, encode_mask
from foxing.runtime import Progress, map_unordered_jobs, open_atomic_path, require_absent_file
from foxing_eval.competition.inputs import read_sorted_inputs
from foxing_eval.competition.rules import PRIVATE, PUBLIC, RULES_FILE, Rules, resolve_part_directory
from foxing_eval.harness import (
    DEFAULT_TIMEOUT,
    ExecutionSettings,
    RunnerPool,
    encode_prediction,
    open_data,
    resolve_system,
)
from foxing_eval.tasks import ExplanationQuery, Explanations, Malformed, Task


def enter(
    competition: str | os.PathLike[str],
    system: Any,
    out: str | os.PathLike[str],
    *,
    phase: str | None = None,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Run a system on a phase's test inputs, write its submission, and return the number of predictions.

    Args:
        competition: The competition's directory, or its public part.
        system: A system as `evaluate` accepts it. An estimator is fitted to the training set.
        out: The zip file to write.
        phase: `development` or `final`. Default: the first phase.
        workers: The number of processes for the system; 0 runs it in this process.
        timeout: The time limit for one input, in seconds.
        overwrite: Whether to replace an existing `out`.
        progress: Called with the completed and total input counts.
    """
    public = resolve_part_directory(Path(competition), PUBLIC)
    target = Path(out)
    rules = Rules.from_directory(public)
    task = rules.create_task()
    failures: list[str] = []
    private = Path(competition, PRIVATE)
    # The organiser, who has the private part, may run baselines on a phase before its release.
    available = Rules.from_directory(private) if (private / RULES_FILE).is_file() else rules
    phase = available.resolve_phase(phase)
    if target.is_dir() or target.suffix.lower() != ".zip":
        raise InputError(f"{out}: should be a file whose name ends in .zip")
    require_absent_file(target, overwrite)
    total = len(available.phases[phase])
    if phase in rules.phases:
        encoded_inputs = read_phase_inputs(open_dataset(public), phase)
    else:
        encoded_inputs = read_sorted_inputs(open_dataset(private / phase), task)
    inputs = ((name, decode_image(png)) for name, png in encoded_inputs)
    with RunnerPool.open_system(
        resolve_system(system), task, ExecutionSettings(workers, timeout), open_data(public), "train"
    ) as pool:

        def predict_batch(batch: list[tuple[str, Array]]) -> list[tuple[str, Any]]:
            system_inputs = [
                ExplanationQuery(image, name.partition("-")[2]) if isinstance(task, Explanations) else image
                for name, image in batch
            ]
            valid_predictions = []
            for (name, _), system_input, response in zip(
                batch, system_inputs, pool.predict_inputs(list(map(pool.prepare_input, system_inputs))), strict=True
            ):
                try:
                    if response.failure:
                        raise Malformed(response.failure)
                    valid_predictions.append((name, task.check(response.prediction, system_input)))
                except (TypeError, ValueError, LookupError) as error:
                    failures.append(f"{name}: {error}")
            return valid_predictions

        def iterate_predictions(threads: ThreadPoolExecutor | None) -> Iterator[tuple[str, Any]]:
            batch_size = total if task.is_joint else pool.batch_size or 1
            completed = 0
            for valid_predictions in map_unordered_jobs(
                predict_batch, iter(lambda: list(islice(inputs, batch_size)), []), threads, len(pool.runners) + 1
            ):
                yield from valid_predictions
                completed += len(valid_predictions)
                if progress:
                    progress(completed + len(failures), total)
            if not completed:
                raise WorkError(
                    f"the system made no valid prediction; {failures[0] if failures else 'the inputs are missing'}"
                )

        with ThreadPoolExecutor(len(pool.runners) + 1) as threads:
            try:
                count = write_submission(target, task, iterate_predictions(None if pool.is_in_process else threads))
            finally:
                pool.close()
    if failures:
        logging.getLogger("foxing").warning(f"{len(failures)} image(s) have no prediction, such as {failures[0]}")
    return count


def write_submission(path: Path, task: Task, predictions: Iterable[tuple[str, Any]]) -> int:
    """Write the (id, prediction) pairs `predictions` to the zip file `path`, and return their count.

    If `task` predicts images, each is a file; otherwise they form one table. The output is byte-for-byte reproducible.
    """
    count = 0
    with open_atomic_path(path) as partial, ZipFile(partial, "w") as archive:
        if task.suffixes[0] == ".png":
            for name, prediction in predictions:
                suffix, content = _encode_array_prediction(np.asarray(prediction))
                archive.writestr(ZipInfo(name + suffix), content, ZIP_DEFLATED, 1)
                count += 1
            return count
        (table := ZipInfo("predictions.jsonl")).compress_type = ZIP_DEFLATED
        with archive.open(table, "w", force_zip64=True) as file:
            for name, prediction in predictions:
                file.write(f'{{"id": {json.dumps(name)}, "prediction": {encode_prediction(prediction)}}}\n'.encode())
                count += 1
    return count


def create_empty_prediction(task: Task, size: Size) -> Any:
    """Return a trivial prediction that `task` accepts for an image of `size`, or None if there is none."""
    blank_image = np.zeros(size[::-1], np.uint8)
    candidates = {".png": [blank_image], ".txt": getattr(task, "known", ())[:1]}.get(task.suffixes[0], [[]])
    return next(
        (prediction for prediction in [*candidates, "", "0"] if is_valid_prediction(task, prediction, blank_image)),
        None,
    )


def is_valid_prediction(task: Task, prediction: Any, image: Array) -> bool:
    """Whether `task` accepts `prediction` for the input `image`."""
    try:
        task.check(prediction, image)
    except (TypeError, ValueError, LookupError, AttributeError):
        return False
    return True


def _encode_array_prediction(array: Array) -> tuple[str, bytes]:
    if array.ndim == 2 and array.dtype in (bool, np.uint8):
        return ".png", encode_mask(array.astype(np.uint8))  # values 0 and 1 identify it as a mask
    if array.dtype == np.uint8 and array.shape[2:] == (3,):
        return ".png", encode_image(array)
    return ".npy", encode_array(array)
