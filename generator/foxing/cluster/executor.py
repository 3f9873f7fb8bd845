"""A `concurrent.futures.Executor` that runs jobs on a Dask cluster."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from foxing.core import InputError, WorkError, import_extra

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class DaskExecutor(Executor):
    """Submits jobs to a Dask client. A job whose worker dies is run again on another, so it must be idempotent."""

    def __init__(self, client: Any, slot_count: int) -> None:
        self.client = client
        self.slot_count = slot_count
        """`slots` is the total number of worker threads at the time of connection."""
        self._executor = client.get_executor(pure=False)

    def submit(
        self, function: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Future[_Result]:
        # The closure stops Dask from interpreting the arguments as part of a task graph.
        def run_foxing_job() -> _Result:
            return function(*args, **kwargs)

        future: Future[_Result] = self._executor.submit(run_foxing_job)
        return future


@contextmanager
def connected(address: str, timeout: float = 30, worker_timeout: float = 600) -> Iterator[DaskExecutor]:
    """Yield an executor for a Dask cluster. Unfinished jobs are cancelled on exit.

    Args:
        address: The scheduler's address.
        timeout: Seconds to wait for the scheduler.
        worker_timeout: Seconds to wait for the first worker.
    """
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"scheduler: no Dask scheduler answers at {address} ({error}); "
            "start one with `dask scheduler`, and give the address that it prints"
        ) from error
    try:
        slot_count = _wait_for_slots(client, address, worker_timeout)
        _validate_worker_versions(client)
        yield DaskExecutor(client, slot_count)
    except distributed.KilledWorker as error:
        raise WorkError(
            "one job has killed several workers, perhaps for lack of memory; increase their memory"
        ) from error
    except Exception as error:
        if client.status == "running" and client.scheduler is not None:
            raise
        raise WorkError(f"the scheduler at {address} was lost; the same command resumes") from error
    finally:
        client.close()


def _wait_for_slots(client: Any, address: str, worker_timeout: float) -> int:
    """Return the workers' thread count once it stops increasing: workers started together join over a few seconds."""
    deadline = time.monotonic() + worker_timeout
    previous_slot_count = 0
    has_warned = False
    while not (slot_count := sum(client.nthreads().values())) or slot_count > previous_slot_count:
        if not slot_count and time.monotonic() > deadline:
            raise WorkError(f"the scheduler at {address} has no workers; start some with `dask worker {address}`")
        if not slot_count and not has_warned:
            logging.getLogger("foxing").warning(f"waiting for a worker to join {address}")
        previous_slot_count = slot_count
        has_warned = True
        time.sleep(0.5)
    return int(slot_count)


def _validate_worker_versions(client: Any) -> None:
    """Raise `InputError` if a worker has other library versions, which could produce different pixels."""
    from foxing.runtime import find_version_conflicts, get_library_versions

    def get_worker_versions() -> dict[str, str]:
        import cv2

        from foxing.runtime import get_library_versions

        cv2.setNumThreads(1)
        return get_library_versions()

    local_versions = get_library_versions()
    for worker, versions in client.run(get_worker_versions, on_error="return").items():
        if isinstance(versions, BaseException):
            raise InputError(f"the worker {worker} cannot load foxing ({versions}); install it there as it is here")
        if conflicts := find_version_conflicts(versions, local_versions):
            raise InputError(f"the worker {worker} has {'; '.join(conflicts)}; install the same versions there")
