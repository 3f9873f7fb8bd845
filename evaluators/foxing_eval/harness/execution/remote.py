"""Runs a system on Dask workers, which receive its inputs but never the ground truth."""

import multiprocessing
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from foxing.cluster import DaskExecutor
from foxing.core import WorkError
from foxing_eval.harness.execution.child_process import SystemCapabilities
from foxing_eval.harness.execution.runners import Runner, SubprocessRunner
from foxing_eval.harness.records import SystemResponse

_RUNNERS_BY_RUN = defaultdict[str, dict[int, SubprocessRunner]](dict)
"""On a worker: the runners of each run id, by thread id."""


class ClusterRunner(Runner):
    """Calls `start_runner` to create a subprocess on a worker, so that a hang or crash there fails one sample."""

    def __init__(self, cluster: DaskExecutor, run_id: str, start_runner: Callable[[], SubprocessRunner]) -> None:
        super().__init__()
        self._cluster = cluster
        self._run_id = run_id
        self._start_runner = start_runner

    def wait_until_ready(self) -> SystemCapabilities:
        capabilities: SystemCapabilities = self._call_on_worker(lambda runner: runner.wait_until_ready())
        return capabilities

    def request_prediction(self, input: Any, timeout: float) -> SystemResponse:
        response: SystemResponse = self._call_on_worker(lambda runner: runner.request_prediction(input, timeout))
        return response

    def _call_on_worker(self, operation: Callable[[SubprocessRunner], Any]) -> Any:
        future: Future[tuple[Any, list[str]]] = self._cluster.submit(
            _call_worker_runner, self._run_id, self._start_runner, operation
        )
        while not wait([future], 0.2).done:
            if self.closed:
                raise WorkError("the run was stopped")
        result, accessed_paths = future.result()
        self.accessed_paths += accessed_paths
        return result


def close_cluster_runners(cluster: DaskExecutor, run_id: str) -> None:
    with suppress(OSError):  # the scheduler may be unreachable
        cluster.client.run(_close_worker_runners, run_id, on_error="ignore")


def _call_worker_runner(
    run_id: str, start_runner: Callable[[], SubprocessRunner], operation: Callable[[SubprocessRunner], Any]
) -> tuple[Any, list[str]]:
    multiprocessing.current_process().daemon = False  # Dask workers are daemons, which cannot have children
    runners_by_thread = _RUNNERS_BY_RUN[run_id]
    thread = threading.get_ident()
    runner = runners_by_thread[thread] = runners_by_thread.get(thread) or start_runner()
    result = operation(runner)
    accessed_paths = runner.accessed_paths
    runner.accessed_paths = []
    return result, accessed_paths


def _close_worker_runners(run_id: str) -> None:
    for runner in _RUNNERS_BY_RUN.pop(run_id, {}).values():
        runner.close()
