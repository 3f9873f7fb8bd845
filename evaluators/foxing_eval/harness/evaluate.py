"""Runs a system over a dataset and scores it."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from foxing.cluster import connected
from foxing.core import InputError
from foxing.runtime import Progress
from foxing_eval.harness.checksums import compute_legacy_truth_checksum
from foxing_eval.harness.estimators import FeatureExtractor
from foxing_eval.harness.execution.fingerprints import find_changed_file
from foxing_eval.harness.execution.loading import get_system_name, resolve_system
from foxing_eval.harness.execution.pool import RunnerPool
from foxing_eval.harness.execution.settings import DEFAULT_TIMEOUT, ExecutionSettings
from foxing_eval.harness.records import (
    UNSCORED,
    Record,
    Result,
    ScorerError,
    SystemResponse,
    iter_records,
    score_response,
)
from foxing_eval.harness.run import Run
from foxing_eval.harness.session import Job, Session
from foxing_eval.harness.store import SUMMARY_FILENAME, RunMetadata, RunStore, encode_prediction, to_result_row
from foxing_eval.harness.systems import get_estimator
from foxing_eval.tasks import Question, Task

_REPLAY_SAMPLE_COUNT = 4  # samples whose predictions must be reproduced for a run to resume


def evaluate(
    dataset: Any,
    system: Any,
    task: str | Task | None = None,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    batch_size: int | None = None,
    features: FeatureExtractor | str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Run `system` on one split of `dataset`, and score its predictions.

    Args:
        dataset: A path, URL, Hub id, dataset object or list of samples.
        system: A function, an estimator, a registered name, `file.py:name`, `module:name` or a command.
        task: A task or its name. Default: the system's own, or else inferred from the ground truth.
        split: The split to score. Default: `test` if it exists, or else all samples.
        out: The run directory. An existing run there is resumed if the system and data are unchanged.
        name: The system's name in reports.
        columns: The dataset column, or mask subdirectory, of each role.
        workers: The number of subprocesses. 0 runs the system in this process.
        scheduler: The address of a Dask scheduler, on whose workers the system then runs.
        timeout: The time limit per sample, in seconds.
        batch_size: The number of inputs per call, for a system that takes a list.
        features: The feature extractor of an estimator.
        overwrite: Whether to discard an existing run in `out`.
        resume: Whether to skip the replay check, which a nondeterministic or in-process system cannot pass.
        progress: Called with the completed and the total sample count.

    Raises:
        InputError: If `out` holds a run of another system, task or dataset.
        ScorerError: If the task's scorer raises. Every prediction is stored in `out` first.
    """
    system_name = name or get_system_name(system)
    system = resolve_system(system)
    session = Session(dataset, task or _get_default_task_name(system), split, columns, out)
    with ExitStack() as stack:
        cluster = stack.enter_context(connected(scheduler)) if scheduler else None
        settings = ExecutionSettings(
            workers=workers, timeout=timeout, batch_size=batch_size, features=features, cluster=cluster
        )
        pool = stack.enter_context(
            RunnerPool.open_system(system, session.task, settings, session.full_data, session.split)
        )
        store = stack.enter_context(session.open_store())
        metadata = session.build_metadata(system_name, pool.system_hash)
        scorer = _Scorer(pool.task, defer_errors=out is not None)
        if overwrite or not (stored_metadata := store.read_metadata()) or not store.count_samples():
            store.delete_all_results()
        elif mismatch := _describe_run_mismatch(stored_metadata, metadata, session, store) or (
            not resume and _describe_replay_mismatch(session, store, pool)
        ):
            raise InputError(
                f"{out}: holds a run {mismatch}; choose another directory, or pass --overwrite to start again"
            )
        else:
            store.mark_failures_pending()  # their cause may have been fixed
            logging.getLogger("foxing").warning(f"{out}: keeping the predictions for {store.count_samples()} sample(s)")
            if store.has_unscored_results() or store.has_legacy_results():
                _rescore_stored_predictions(session, store, scorer)
        (session.directory / SUMMARY_FILENAME).unlink(missing_ok=True)
        store.write_metadata(metadata)
        store.add_results((), (), pool.collect_new_fingerprints())
        jobs = _create_jobs(session, pool, lambda position: not store.has_sample(position))
        # One extra thread decodes and scores while all workers are busy.
        threads = 1 if pool.is_in_process else len(pool.runners) + 1
        session.run_jobs(
            store, jobs, partial(_run_job, pool, scorer), threads, progress, pool.collect_new_fingerprints, pool.close
        )
        if error := scorer.first_error:
            store.write_metadata(metadata.model_copy(update={"scorer_error": str(error)}))
            remedy = f"the predictions are kept in {out}; fix the task, then run the command again or `foxing score` it"
            raise ScorerError(f"{error}; {remedy}") from error.__cause__
        return session.finalize_run(store, metadata)


@dataclass
class _Scorer:
    """Scores predictions. With `defer_errors`, a scorer's exception does not stop predictions from being stored."""

    task: Task
    defer_errors: bool
    first_error: ScorerError | None = None

    def score_prediction(self, record: Record, question: Question, response: SystemResponse) -> Result:
        try:
            return score_response(self.task, record, question, response)
        except ScorerError as error:
            if not self.defer_errors or not error.result or not _is_storable(error.result):
                raise
            self.first_error = self.first_error or error
            return error.result


def _is_storable(result: Result) -> bool:
    try:
        encode_prediction(result.prediction)
    except (TypeError, ValueError, RecursionError):
        return False
    return True


def _rescore_stored_predictions(session: Session, store: RunStore, scorer: _Scorer) -> None:
    """Score every kept prediction again, so that no run mixes the tallies of two versions of a scorer."""
    for [(position, decode_sample)] in session.iter_jobs(1, store.has_sample):
        stored = {result.id: result for result in store.iter_sample_results(position)}
        questions = list(iter_records(session.task, position, decode_sample()))
        rows = []
        for record, question in questions:
            if result := stored.get(record.id):
                response = SystemResponse(result.prediction, result.failure, result.seconds)
                rows.append(to_result_row(scorer.score_prediction(record, question, response)))
        store.delete_sample(position)
        if len(rows) == len(questions):  # otherwise the sample is predicted again
            store.add_results([position], rows, {})


def _get_default_task_name(system: Any) -> str | None:
    estimator = get_estimator(system)
    return getattr(system, "task", None) or ("clustering" if hasattr(estimator, "fit_predict") else None)


def _create_jobs(session: Session, pool: RunnerPool, is_pending: Callable[[int], bool]) -> Iterator[Job]:
    if not session.task.is_joint:
        return session.iter_jobs(pool.batch_size or 1, is_pending)
    # A joint task needs whole subsets, so if any sample is pending, all are predicted again.
    has_pending = any(map(is_pending, range(len(session.data))))
    return session.iter_jobs(len(session.data), lambda _: has_pending)


def _run_job(pool: RunnerPool, scorer: _Scorer, job: Job) -> list[Result]:
    task = pool.task
    groups = defaultdict[str, list[tuple[Record, Question, Any]]](list)
    for position, decode_sample in job:
        for record, question in iter_records(task, position, decode_sample()):
            prepared_input = pool.prepare_input(question.input)
            # Once an estimator's features are computed, the image is released.
            groups[record.subset if task.is_joint else ""].append(
                (
                    record,
                    question if prepared_input is question.input else replace(question, input=None),
                    prepared_input,
                )
            )
    for group in groups.values() if task.is_joint else ():
        group.sort(key=lambda entry: entry[0].checksum)  # directory or recipe order could leak the classes
    return [
        scorer.score_prediction(record, question, response)
        for group in groups.values()
        for (record, question, _), response in zip(
            group, pool.predict_inputs([prepared_input for *_, prepared_input in group]), strict=True
        )
    ]


def _describe_run_mismatch(
    stored_metadata: RunMetadata, current_metadata: RunMetadata, session: Session, store: RunStore
) -> str | None:
    if stored_metadata.split != current_metadata.split:
        return f"on the split {stored_metadata.split}"
    if stored_metadata.content != current_metadata.content and not (
        store.has_legacy_results()
        and stored_metadata.content == session.full_data.compute_content_hash(compute_legacy_truth_checksum)
    ):
        return "on other data"
    if (stored_metadata.task, stored_metadata.parameters) != (current_metadata.task, current_metadata.parameters):
        return "of another task, or with other parameters (`foxing score` scores a run again)"
    if stored_metadata.system_hash != current_metadata.system_hash:
        return f"of another system, or another version of it ({stored_metadata.system})"
    return (
        changed_path := find_changed_file(store.read_fingerprints())
    ) and f"of this system from before {changed_path} changed"


def _describe_replay_mismatch(session: Session, store: RunStore, pool: RunnerPool) -> str | None:
    """Predict a few stored samples again, since fingerprints miss a system that uses a server or the environment."""
    if pool.is_in_process:
        return "of an in-process system, whose file access is not tracked (if it is unchanged, pass --resume)"
    positions = store.select_successful_positions(_REPLAY_SAMPLE_COUNT)
    if session.task.is_joint:
        jobs = _create_jobs(session, pool, positions.__contains__)
    else:
        jobs = ([(position, partial(session.data.read_sample, position))] for position in positions)
    scorer = _Scorer(pool.task, defer_errors=True)
    for replayed in (result for job in jobs for result in _run_job(pool, scorer, job)):
        stored = store.find_result(replayed.position, replayed.question_index)
        if not stored or stored.failure or stored.tally == UNSCORED:  # an unscored prediction may not be normalised
            continue
        if encode_prediction(stored.prediction) != encode_prediction(replayed.prediction):
            return (
                f"in which the system returned a different prediction for {replayed.id} "
                "(if it is nondeterministic, pass --resume)"
            )
    return None
