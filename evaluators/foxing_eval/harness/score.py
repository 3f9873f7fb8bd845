"""Scores external predictions, or those of an earlier run."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.runtime import Progress, resolve_worker_count
from foxing_eval.harness.coco_results import is_coco, iter_coco_entries
from foxing_eval.harness.prediction_files import read_json
from foxing_eval.harness.prediction_index import PredictionIndex
from foxing_eval.harness.predictions import (
    MISSING_PREDICTION,
    TABLE_SUFFIXES,
    PredictionEntry,
    read_prediction_entries,
)
from foxing_eval.harness.records import Record, Result, SystemResponse, iter_records, score_response
from foxing_eval.harness.run import Run
from foxing_eval.harness.session import Job, Session
from foxing_eval.harness.store import STORE_FILENAME, RunStore
from foxing_eval.tasks import Question, Task, get_input

_ResponseLookup = Callable[[Record, Question], SystemResponse]
_JOB_SIZE = 8  # samples


def score(
    dataset: Any,
    predictions: str | os.PathLike[str] | Mapping[str, Any] | Run,
    task: str | Task | None = None,
    *,
    split: str | None = None,
    out: str | os.PathLike[str] | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    coco: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Score existing predictions.

    Args:
        dataset: The data with the ground truth. If `predictions` is a run, None selects that run's dataset.
        predictions: A directory of files, a table, COCO JSON, a dict by id, or a run to score again.
        task: A task or its name. Default: the run's, or else inferred from the ground truth.
        split: The split to score. Default: the run's, or `test` if it exists, or else all samples.
        out: The directory in which the run is stored. Default: a temporary one.
        name: The system's name in reports.
        columns: The dataset column, or mask subdirectory, of each role.
        coco: The COCO file that defines the image and category ids of COCO results.
        workers: The number of scoring threads.
        overwrite: Whether to replace an existing run in `out`.
        progress: Called with the completed and the total sample count.
    """
    if isinstance(predictions, str | os.PathLike) and (Path(predictions) / STORE_FILENAME).is_file():
        predictions = Run(Path(predictions), allow_unscored=True)
    if isinstance(predictions, Run):
        if out is not None and Path(out).resolve() == predictions.folder.resolve():
            raise InputError(f"{out}: is the run that is being scored; choose another directory")
        task = task or predictions.task
        name = name or predictions.system
        split = split or predictions.split
        if dataset is None:
            dataset = predictions.data
            columns = predictions.metadata.columns
    elif dataset is None:
        raise InputError(f"{predictions}: is not a run, so give both: `foxing score DATASET --predictions PATH`")
    session = Session(dataset, task, split, columns, out)
    default_name = Path(predictions).stem if isinstance(predictions, str | os.PathLike) else "predictions"
    metadata = session.build_metadata(name or default_name, "")
    with (
        _open_response_lookup(predictions, session, Path(coco) if coco else None) as (look_up_response, notes),
        session.open_store(atomic=True) as store,
    ):
        if store.count_samples() and not overwrite:
            raise InputError(f"{out}: holds a run; choose another directory, or pass --overwrite")
        store.delete_all_results()
        store.write_metadata(metadata)

        def score_job(job: Job) -> list[Result]:
            questions = (
                pair
                for position, decode_sample in job
                for pair in iter_records(session.task, position, decode_sample())
            )
            return [
                score_response(session.task, record, question, look_up_response(record, question))
                for record, question in questions
            ]

        # Threads help only if image decoding, which releases the GIL, dominates the time.
        has_large_images = getattr(get_input(session.data.read_first_sample()), "size", 0) > 200_000
        threads = resolve_worker_count(workers) if workers or has_large_images else 1
        session.run_jobs(
            store, session.iter_jobs(_JOB_SIZE if threads > 1 else 100, lambda _: True), score_job, threads, progress
        )
        for note in notes:
            logging.getLogger("foxing").warning(note)
        return session.finalize_run(store, metadata.model_copy(update={"notes": notes}))


@contextmanager
def _open_response_lookup(
    predictions: Any, session: Session, coco: Path | None
) -> Iterator[tuple[_ResponseLookup, list[str]]]:
    if isinstance(predictions, Run):
        yield _make_run_lookup(predictions), []
        return
    task = session.task
    missing_response = SystemResponse(None, MISSING_PREDICTION)
    entries: Iterator[PredictionEntry]
    # COCO results and tables with a row per object omit the images that have no detections.
    if isinstance(predictions, Mapping):
        entries = ((str(name), "the dict", value) for name, value in predictions.items())
    elif (
        task.has_row_per_object
        and Path(predictions).suffix.lower() == ".json"
        and is_coco(document := read_json(Path(predictions)))
    ):
        entries = iter_coco_entries(document, Path(predictions), coco, session.data, task)
        missing_response = SystemResponse([])
    elif task.has_row_per_object and Path(predictions).suffix.lower() in TABLE_SUFFIXES:
        entries = read_prediction_entries(Path(predictions), task)
        missing_response = SystemResponse([])
    else:
        entries = read_prediction_entries(Path(predictions), task)
    with closing(PredictionIndex(entries, task.has_row_per_object, missing_response)) as index:
        index.match_ids(session.iter_question_ids())
        if mismatch := index.describe_id_mismatch():
            raise InputError(f"{'predictions' if isinstance(predictions, Mapping) else predictions}: {mismatch}")
        yield lambda record, question: index.get_response(record.id, question.input), index.list_warnings()


def _make_run_lookup(run: Run) -> _ResponseLookup:
    """Return a lookup of the responses in `run`. The ground truth may have changed, but the inputs must not."""

    def look_up_response(record: Record, question: Question) -> SystemResponse:
        with RunStore.open_directory(run.folder) as store:
            stored = store.find_result_by_id(record.id)
        if not stored or stored.checksum != record.checksum:
            raise InputError(
                f"{run.folder}: has no prediction for {record.id}; it was made on other images, or other parts of them"
            )
        return SystemResponse(stored.prediction, stored.failure, stored.seconds)

    return look_up_response
