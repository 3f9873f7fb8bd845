"""A process pool, and a map over it that bounds the pending jobs so that memory is independent of the job count."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import contextmanager
from typing import TypeVar

from foxing.core import InputError, WorkError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

Progress = Callable[[int, int], None]
"""A callback that receives the completed count and the total count."""

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
WORKER_ENVIRONMENT = {
    **dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
    # Use one heap and retain freed memory: mapping new pages for each large array costs 10% of the run time.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "8e9",  # at the default of 300 MB, one large page makes loky restart the worker
}
_MAX_FROZEN_OBJECTS = 600_000  # covers the libraries' objects, and bounds the uncollectable memory


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, or the number of cores available to this process if it is None."""
    import loky

    if workers is not None and workers < 1:
        raise InputError(f"workers: should be 1 or more, not {workers}")
    return workers or int(loky.cpu_count())


def choose_worker_count(workers: int | None, job_count: int, default_limit: int) -> int:
    """Return the number of worker processes to start.

    Args:
        workers: The count that the user requested, or None for one on each core.
        job_count: The number of jobs, which is an upper bound.
        default_limit: An upper bound if `workers` is None, since each process takes a second to start.
    """
    return max(1, min(resolve_worker_count(workers), job_count, workers or default_limit))


@contextmanager
def open_process_pool(workers: int) -> Iterator[Executor | None]:
    """Yield a pool of `workers` processes, or None for a single worker. An exception kills the workers immediately."""
    if workers <= 1:
        yield None
        return
    import loky

    pool = loky.ProcessPoolExecutor(
        workers, initializer=_initialize_worker, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
    )
    try:
        yield pool
    except BaseException as error:
        pool.shutdown(kill_workers=True)
        if isinstance(error, BrokenExecutor):
            raise WorkError(
                "a worker process died, perhaps for lack of memory, which fewer workers would help"
            ) from error
        raise
    pool.shutdown()


def map_unordered_jobs(
    function: Callable[[_Job], _Result], jobs: Iterable[_Job], pool: Executor | None, max_pending: int
) -> Iterator[_Result]:
    """Yield the result of each job, in order of completion.

    Args:
        function: Called with each job.
        jobs: Consumed lazily.
        pool: The executor, or None to run in this process.
        max_pending: The maximum number of submitted jobs that have not finished.
    """
    if pool is None:
        yield from map(function, jobs)
        return
    pending: set[Future[_Result]] = set()
    job_iterator = iter(jobs)
    while True:
        for job in job_iterator:
            pending.add(pool.submit(function, job))
            if len(pending) >= max_pending:
                break
        if not pending:
            return
        done, pending = wait(pending, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in done)


def watch_parent_process(parent_pid: int, callback: Callable[[], None]) -> None:
    """Call `callback` from a daemon thread when the parent process `parent_pid` exits."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        callback()

    threading.Thread(target=poll_parent, daemon=True).start()


def freeze_survivors(phase: str, info: dict[str, int]) -> None:
    """A `gc.callbacks` hook for foxing's own processes, which freezes the survivors of each full collection.

    Otherwise every full collection would traverse all of numba's objects. `phase` and `info` are passed by `gc`.
    """
    if phase == "stop" and info["generation"] == 2 and gc.get_freeze_count() < _MAX_FROZEN_OBJECTS:
        gc.freeze()


def _initialize_worker(parent_pid: int) -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent does."""

    gc.callbacks.append(freeze_survivors)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        watch_parent_process(parent_pid, lambda: os._exit(1))
