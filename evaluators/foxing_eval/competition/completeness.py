"""Ensures that every test row has the task's ground truth. The scorer would skip a row that lacks it."""

import logging
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from foxing.core import InputError, Sample
from foxing.dataset import BuildSpecification, Dataset, build_dataset
from foxing.formats import Shard
from foxing.runtime import map_unordered_jobs
from foxing_eval.competition.hidden_split import MAX_ATTEMPTS, HiddenSeries, MissingGroundTruthError
from foxing_eval.harness import GeneratedData
from foxing_eval.tasks import Task

_MAX_LISTED_PAGES = 5
_log = logging.getLogger("foxing")


def ensure_ground_truth(
    phase_dataset: Dataset,
    specification: BuildSpecification,
    task: Task,
    input_name: object,
    workers: int,
    pool: Executor | None,
) -> Dataset:
    """Return a phase's dataset in which every row has the task's ground truth, or raise `InputError`.

    Shards with a row that lacks it are rebuilt with resampling. This follows the first build because a task's
    defaults, such as the label to classify by, are fitted to the stored rows.

    Args:
        phase_dataset: The phase's dataset.
        specification: The specification from which `phase_dataset` was built.
        task: The task, before it is fitted to any data.
        input_name: The input path or the recipe's name, for messages.
        workers: The number of concurrent jobs.
        pool: Runs the jobs, or None to run them in this process.
    """
    task = task.resolve_defaults(GeneratedData(phase_dataset))
    incomplete = _find_incomplete_shards(phase_dataset, task, workers, pool)
    if not incomplete:
        return phase_dataset
    source_ids = [source_id for shard_source_ids in incomplete.values() for source_id in shard_source_ids]
    summary = f"{len(source_ids)} of the {phase_dataset.directory.name} phase's {len(phase_dataset)} test image(s)"
    for shard in incomplete:
        (phase_dataset.directory / shard.path).unlink()
    series = {
        key: replace(subset_series, has_ground_truth=partial(_has_ground_truth, task))
        for key, subset_series in specification.series.items()
        if isinstance(subset_series, HiddenSeries)
    }
    try:
        phase_dataset = build_dataset(
            replace(specification, series=series), phase_dataset.directory, workers, pool, None
        )
    except MissingGroundTruthError as error:
        pages = sorted(set(source_ids))
        listed_pages = ", ".join(pages[:_MAX_LISTED_PAGES]) + (", ..." if len(pages) > _MAX_LISTED_PAGES else "")
        raise InputError(
            f"{input_name}: {summary} lack the {task.needs} that {task.name} needs ({listed_pages}), "
            f"and {MAX_ATTEMPTS} "
            f"attempts gave none for {error}; add the missing ground truth, remove those pages from the input, "
            "or use degradations that preserve it"
        ) from error
    _log.warning(f"{summary} lacked the {task.needs} that {task.name} needs, and were resampled")
    return phase_dataset


def _find_incomplete_shards(
    phase_dataset: Dataset, task: Task, workers: int, pool: Executor | None
) -> dict[Shard, list[str]]:
    """Return each shard that has rows without ground truth, with the `source_id` of those rows."""
    manifest = phase_dataset.manifest.model_copy(update={"shards": []})  # it is pickled with every job
    jobs = (Dataset(phase_dataset.directory.absolute(), manifest, [shard]) for shard in phase_dataset.shards)
    shard_results = map_unordered_jobs(partial(_validate_shard, task), jobs, pool, max_pending=2 * workers)
    return {shard: source_ids for shard, source_ids in shard_results if source_ids}


def _validate_shard(task: Task, dataset: Dataset) -> tuple[Shard, list[str]]:
    samples = (decode() for decode in dataset.iter_decoders(task.columns))
    return dataset.shards[0], [str(sample.source_id) for sample in samples if not _has_ground_truth(task, sample)]


def _has_ground_truth(task: Task, sample: Sample) -> bool:
    return next(task.iter_questions(sample), None) is not None
