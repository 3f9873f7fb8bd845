"""Shares the runners of a loaded system between threads."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from queue import SimpleQueue
from typing import Any

from foxing.core import WorkError
from foxing_eval.harness.data import EvaluationData
from foxing_eval.harness.estimators import apply_feature_extractor
from foxing_eval.harness.execution.batching import Batcher
from foxing_eval.harness.execution.fingerprints import fingerprint_files
from foxing_eval.harness.execution.loading import SystemLoader
from foxing_eval.harness.execution.runners import InProcessRunner, Runner
from foxing_eval.harness.execution.settings import ExecutionSettings
from foxing_eval.harness.records import SystemResponse
from foxing_eval.tasks import Task


class RunnerPool:
    """Assigns an idle runner to each call of `predict_inputs`, which is thread-safe."""

    def __init__(self, task: Task, loader: SystemLoader, timeout: float) -> None:
        self.task = task
        self.runners = loader.runners
        self.system_hash = loader.system_hash
        self.batch_size = loader.batch_size
        self._loader = loader
        self._batcher = Batcher(
            batch_size=loader.batch_size,
            timeout=timeout,
            is_joint=task.is_joint,
            is_estimator=loader.feature_extractor is not None,
        )
        self._new_paths = list(loader.accessed_paths)
        self._idle_runners = SimpleQueue[Runner]()
        for runner in self.runners:
            self._idle_runners.put(runner)

    @classmethod
    @contextmanager
    def open_system(
        cls, system: Any, task: Task, settings: ExecutionSettings, data: EvaluationData | None = None, split: str = ""
    ) -> Iterator["RunnerPool"]:
        """Load a system into a pool, and close its runners on exit.

        Args:
            system: A result of `resolve_system`.
            task: The task whose inputs the system receives.
            settings: How the system is run.
            data: The data on whose train split an estimator is fitted.
            split: The split of `data` to be scored. Its length limits the worker count.
        """
        with closing(SystemLoader(task, settings, data, split)) as loader:
            loader.load_system(system)
            yield cls(task, loader, settings.timeout)

    def close(self) -> None:
        """Close the runners, which aborts the calls of `predict_inputs` in other threads."""
        self._loader.close()

    @property
    def is_in_process(self) -> bool:
        return isinstance(self.runners[0], InProcessRunner)

    def prepare_input(self, input: Any) -> Any:
        """Return the features of `input` if the system is an estimator, or else `input` itself."""
        extractor = self._loader.feature_extractor
        return apply_feature_extractor(extractor, input) if extractor else input

    def predict_inputs(self, inputs: Sequence[Any]) -> list[SystemResponse]:
        """Return the system's response to each of `inputs`, which are results of `prepare_input`."""
        runner = self._idle_runners.get()
        try:
            responses = self._batcher.predict_inputs(runner, inputs)
            if runner.closed:
                raise WorkError("the run was stopped")
            self._new_paths += runner.accessed_paths
            runner.accessed_paths = []
            return responses
        finally:
            self._idle_runners.put(runner)

    def collect_new_fingerprints(self) -> dict[str, str]:
        """Return the fingerprints of the files that the system has read since the last call."""
        count = len(self._new_paths)  # other threads may append meanwhile
        paths = self._new_paths[:count]
        del self._new_paths[:count]
        return fingerprint_files(paths)
