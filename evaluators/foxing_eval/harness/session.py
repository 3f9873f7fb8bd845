"""The steps common to `evaluate` and `score`: selecting the task and the split, and writing the run directory."""

import json
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from foxing.core import InputError
from foxing.runtime import (
    PARTIAL_SUFFIX,
    InputMirror,
    Progress,
    is_url,
    lock_directory,
    map_unordered_jobs,
    resolve_storage_path,
    stage_storage_file,
    to_printable_name,
    write_file_atomically,
)
from foxing_eval.harness.data import SampleDecoder, open_data
from foxing_eval.harness.records import Result
from foxing_eval.harness.run import Run
from foxing_eval.harness.store import STORE_FILENAME, SUMMARY_FILENAME, ResultRow, RunMetadata, RunStore, to_result_row
from foxing_eval.tasks import DataView, Example, Task, load_task

Job = Sequence[tuple[int, SampleDecoder]]
"""A batch of samples, as (position, decoder) pairs."""

_COMMIT_INTERVAL = 1.0  # seconds
_MIN_SOURCE_COUNT = 5  # sources


def infer_task_name(data: DataView) -> str:
    """Return the default task for the ground truth of the first sample of `data`."""
    if isinstance(sample := data.read_first_sample(), Example):
        return "classification" if sample.labels else "ocr"
    availability = {
        "staff_removal": "staff" in sample.masks,
        "ocr": sample.text is not None,
        "classification": any(name in sample.labels for name in ("type", "label", "symbol")),
        "concepts": bool(sample.reasons),
        "binarisation": "ink" in sample.masks,
        "segmentation": bool(sample.masks),
        "detection": bool(sample.regions.row_count),
    }
    return next(
        (name for name, is_available in availability.items() if is_available),
        "classification" if sample.labels else "ocr",
    )


class Session:
    """The data, task and output directory of one call of `evaluate` or `score`."""

    def __init__(
        self,
        dataset: Any,
        task: str | Task | None,
        split: str | None,
        columns: Mapping[str, str] | None,
        out: str | os.PathLike[str] | None,
    ) -> None:
        self._out = None if out is None else resolve_storage_path(out)
        self._columns = dict(columns or {})
        self._remote_directory = self._out if self._out is not None and is_url(self._out) else None
        if self._out is not None:
            _validate_output_directory(self._out)
        requested_task = load_task(task) if task else None
        self.full_data = open_data(dataset, columns, requested_task)
        self.split = split or ("test" if "test" in self.full_data.splits else "all")
        self.data = self.full_data.select_split(self.split)
        self._is_split_explicit = split is not None
        self._is_task_explicit = requested_task is not None
        self.task = (requested_task or load_task(infer_task_name(self.data))).resolve_defaults(self.full_data)
        if not any(
            next(self.task.iter_questions(decode_sample()), None)
            for decode_sample in self.data.iter_decoders(self.task.columns)
        ):
            split_phrase = "" if self.split == "all" else f" in the {self.split} split"
            raise InputError(
                f"{self.data.name}: no sample{split_phrase} has the {self.task.needs} that {self.task.name} needs"
            )
        self._temporary_directory = (
            None if self._out and not self._remote_directory else TemporaryDirectory(prefix="foxing-run-")
        )
        self.directory = Path(self._temporary_directory.name) if self._temporary_directory else Path(out or "")

    def build_metadata(self, system: str, system_hash: str) -> RunMetadata:
        data_path = None if self._remote_directory else self.data.path
        return RunMetadata(
            system=to_printable_name(system),
            system_hash=system_hash,
            task=self.task.name,
            parameters=self.task.to_public_dict(),
            dataset=os.path.relpath(data_path.resolve(), self.directory.resolve()) if data_path else None,
            columns=self._columns,
            split=self.split,
            origin=self.data.origin_hash,
            content=self.full_data.content_hash if self._out and system_hash else "",
        )

    @contextmanager
    def open_store(self, atomic: bool = False) -> Iterator[RunStore]:
        """Open the run store for writing. A remote run is copied locally, and uploaded even after an exception."""
        if self._remote_directory and (self._remote_directory / STORE_FILENAME).exists():
            InputMirror(self._remote_directory / STORE_FILENAME, self.directory / STORE_FILENAME).fetch_files()
        try:
            with (
                lock_directory(self.directory),
                RunStore.open_directory(self.directory, writing=True, atomic=atomic) as store,
            ):
                yield store
        finally:
            for file in self.directory.glob("run.*") if self._remote_directory else ():
                with stage_storage_file(resolve_storage_path(str(self._remote_directory)) / file.name) as local:
                    shutil.copyfile(file, local)

    def iter_question_ids(self) -> Iterator[str]:
        """Return the id of every question. No image is decoded if each sample is one question."""
        if not self.task.has_multiple_questions:
            return self.data.iter_ids()
        samples = (decode_sample() for decode_sample in self.data.iter_decoders(self.task.columns))
        return (
            f"{sample.id}{question.id_suffix}" for sample in samples for question in self.task.iter_questions(sample)
        )

    def iter_jobs(self, size: int, is_pending: Callable[[int], bool]) -> Iterator[Job]:
        samples = (entry for entry in enumerate(self.data.iter_decoders(self.task.columns)) if is_pending(entry[0]))
        return iter(lambda: list(islice(samples, size)), [])

    def run_jobs(
        self,
        store: RunStore,
        jobs: Iterable[Job],
        process_job: Callable[[Job], list[Result]],
        threads: int,
        progress: Progress | None,
        collect_fingerprints: Callable[[], Mapping[str, str]] = dict,
        stop: Callable[[], None] = lambda: None,
    ) -> None:
        """Apply `process_job` to each of `jobs`, and add the results to `store` as they arrive.

        Args:
            store: The store, open for writing.
            jobs: The batches of samples.
            process_job: Returns the results of one job.
            threads: The number of concurrent jobs.
            progress: Called with the completed and the total sample count.
            collect_fingerprints: Returns the fingerprints of the files that the system has read since the last call.
            stop: Cancels the jobs in progress. It is always called before returning.
        """

        def run_job(job: Job) -> tuple[list[int], list[ResultRow], Result | None]:
            job_results = process_job(job)
            return (
                [position for position, _ in job],
                list(map(to_result_row, job_results)),
                next((result for result in job_results if result.failure), None),
            )

        count = store.count_samples()
        total = len(self.data)
        last_commit_time = time.monotonic()
        warned = False
        executor = ThreadPoolExecutor(threads) if threads > 1 else None
        try:
            for positions, rows, first_failure in map_unordered_jobs(run_job, jobs, executor, threads):
                store.add_results(positions, rows, collect_fingerprints())
                count += len(positions)
                if time.monotonic() - last_commit_time > _COMMIT_INTERVAL:
                    store.commit_progress()
                    last_commit_time = time.monotonic()
                if first_failure and not warned and count < total and progress:
                    logging.getLogger("foxing").warning(
                        f"{first_failure.id} failed, and the run continues: {first_failure.failure}"
                    )
                    warned = True
                if progress:
                    progress(count, total)
        finally:
            store.commit_progress()
            stop()
            if executor:
                executor.shutdown(cancel_futures=True)

    def finalize_run(self, store: RunStore, metadata: RunMetadata) -> Run:
        store.write_metadata(metadata.model_copy(update={"complete": True}))
        store.commit_transaction()
        run = Run(self.directory, self.data, self._temporary_directory, self.task)
        if self._out:
            write_file_atomically(
                self.directory / SUMMARY_FILENAME, json.dumps(run.to_dict(), indent=1, allow_nan=False) + "\n"
            )
        for hint in self._generate_hints(run):
            logging.getLogger("foxing").warning(hint)
        return run

    def _generate_hints(self, run: Run) -> Iterator[str]:
        """Yield warnings for poor results that may be caused by the options instead of the system."""
        if not self._is_split_explicit and run.sources < _MIN_SOURCE_COUNT and len(self.data) < len(self.full_data):
            yield f"the test split has {run.sources} source(s); --split all scores every split"
        if not self._is_task_explicit and run.failures == run.samples:
            yield f"every sample failed; the task was inferred to be {self.task.name}; select another with --task"
        if mismatch := run.describe_class_mismatch():
            yield mismatch


def _validate_output_directory(directory: Path) -> None:
    if directory.exists() and not (directory / STORE_FILENAME).is_file():
        existing_paths = (
            [directory]
            if not directory.is_dir()
            else [path for path in directory.glob("[!.]*") if not path.name.endswith(PARTIAL_SUFFIX)]
        )
        if existing_paths:
            raise InputError(f"{directory}: is not empty, and is not a run; choose a new directory")
