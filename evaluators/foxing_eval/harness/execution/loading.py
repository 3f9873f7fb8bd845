"""Loads a system of any kind into one runner per worker."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from foxing.core import InputError
from foxing.runtime import THREAD_COUNT_VARIABLES, resolve_worker_count
from foxing_eval.harness.data import EvaluationData
from foxing_eval.harness.estimators import ESTIMATOR_BATCH_SIZE, FeatureExtractor
from foxing_eval.harness.execution.child_process import pickle_system
from foxing_eval.harness.execution.command import IMAGE_PLACEHOLDER, CommandRunner, parse_command
from foxing_eval.harness.execution.fingerprints import find_weight_files
from foxing_eval.harness.execution.fitting import fit_estimator
from foxing_eval.harness.execution.remote import ClusterRunner, close_cluster_runners
from foxing_eval.harness.execution.runners import InProcessRunner, Runner, SubprocessRunner
from foxing_eval.harness.execution.settings import ExecutionSettings
from foxing_eval.harness.execution.system_hash import compute_system_hash, serialize_identity
from foxing_eval.harness.systems import System, get_estimator, import_object, is_registered, load_registered_system
from foxing_eval.tasks import Task

_log = logging.getLogger("foxing")


def resolve_system(system: Any) -> Any:
    """Load `system` if it is a registered name. Any other string is imported later, in the system's subprocess."""
    if isinstance(system, str) and IMAGE_PLACEHOLDER not in system and is_registered(system):
        return load_registered_system(system)
    if isinstance(system, type):
        raise InputError(f"system: {system.__name__} is a class; give an instance, as in {system.__name__}()")
    return system


def get_system_name(system: Any) -> str:
    return system if isinstance(system, str) else getattr(system, "__name__", type(system).__name__)


class SystemLoader:
    """Starts and owns the runners of one system. Call `close` even if `load_system` raises."""

    def __init__(self, task: Task, settings: ExecutionSettings, data: EvaluationData | None, split: str) -> None:
        self.runners: list[Runner] = []
        self.system_hash = ""
        self.batch_size = settings.batch_size
        self.feature_extractor: FeatureExtractor | None = None
        self.accessed_paths: list[str] = []
        """The files that the system may have read while loading."""
        self._task = task
        self._settings = settings
        self._data = data
        self._split = split
        self._run_id = uuid4().hex
        self._imported_system: Any = None

    def load_system(self, system: Any) -> None:
        """Start the runners of `system`, which is a result of `resolve_system`."""
        if isinstance(system, System):
            system = system.adapt_to_task(self._task)
        worker_count = self._choose_worker_count(system)
        if not isinstance(system, System):
            source_file = system.rpartition(":")[0] if isinstance(system, str) and ".py:" in system else ""
            self.accessed_paths += find_weight_files([Path(), Path(source_file).parent])
        if _is_command(system):
            self._load_command(system, worker_count)
        else:
            self._load_python_system(system, worker_count)
        if self._settings.features and not self.feature_extractor:
            raise InputError("features: only a scikit-learn estimator is given features; a function computes its own")
        for runner in self.runners:
            self.accessed_paths += runner.accessed_paths

    def close(self) -> None:
        for runner in self.runners:
            runner.close()
        if self._settings.cluster:
            close_cluster_runners(self._settings.cluster, self._run_id)

    def _choose_worker_count(self, system: Any) -> int:
        requested = self._settings.workers
        is_lightweight = _is_command(system) or (isinstance(system, System) and system.is_lightweight)
        count = resolve_worker_count(None if is_lightweight and requested is None else requested or 1)
        return count if self._data is None else min(count, len(self._data.select_split(self._split)))

    def _build_environment(self, worker_count: int) -> dict[str, str]:
        """Limit native libraries to one thread if several workers share the cores."""
        if worker_count > 1 or self._settings.cluster:
            return {name: "1" for name in THREAD_COUNT_VARIABLES if name not in os.environ}
        return {}

    def _start_runners(self, start_runner: Callable[[], SubprocessRunner], worker_count: int) -> None:
        if cluster := self._settings.cluster:
            self.runners = [ClusterRunner(cluster, self._run_id, start_runner) for _ in range(cluster.slot_count)]
        else:
            self.runners = [start_runner() for _ in range(worker_count)]

    def _load_command(self, template: str, worker_count: int) -> None:
        if self.batch_size:
            raise InputError("batch_size: a command is given one image at a time")
        arguments = parse_command(template)
        self.system_hash = compute_system_hash(arguments)
        environment = self._build_environment(worker_count)
        self._start_runners(partial(CommandRunner, arguments, self._task, environment, Path.cwd()), worker_count)

    def _load_python_system(self, system: Any, worker_count: int) -> None:
        if (estimator := get_estimator(system)) is not None:
            self._load_estimator(estimator, worker_count)
            return
        self._start_python_runners(system, worker_count)
        capabilities = self.runners[0].wait_until_ready()
        if capabilities.is_estimator:  # unknown until the runner has imported the system's module
            self.close()
            self.accessed_paths += self.runners[0].accessed_paths
            self._load_estimator(get_estimator(self._get_in_process_system(system)), worker_count)
        else:
            self.batch_size = self.batch_size or capabilities.batch_size

    def _load_estimator(self, estimator: Any, worker_count: int) -> None:
        fitted = fit_estimator(estimator, self._settings.features, self._task, self._data, self._split)
        self.feature_extractor = fitted.feature_extractor
        self.system_hash = fitted.system_hash
        self.batch_size = self.batch_size or ESTIMATOR_BATCH_SIZE
        self._load_python_system(fitted.predict_batch, worker_count)

    def _start_python_runners(self, system: Any, worker_count: int) -> None:
        name = get_system_name(system)
        source = self._serialize_system(system)
        identity = serialize_identity(system) if isinstance(system, System) else source
        if not self.system_hash:
            self.system_hash = uuid4().hex if source is None else compute_system_hash(identity, self.batch_size)
        if source is not None and self._settings.workers != 0:
            environment = self._build_environment(worker_count)
            self._start_runners(partial(SubprocessRunner, source, name, environment, Path.cwd()), worker_count)
        elif self._settings.cluster:
            raise InputError(f"{name} cannot be sent to a cluster; specify it as file.py:name")
        else:
            self.runners = [InProcessRunner(self._get_in_process_system(system))]
            self.system_hash += " here"  # stored in runs, so the suffix must not change

    def _get_in_process_system(self, system: Any) -> Any:
        """Import `system` if it is a string. Each specification is imported once, since importing runs user code."""
        if not isinstance(system, str):
            return system
        if self._imported_system is None:
            self._imported_system = import_object(system)
        return self._imported_system

    def _serialize_system(self, system: Any) -> str | bytes | None:
        """Return the import specification or the pickle of `system`, or None if it cannot be pickled."""
        try:
            return system if isinstance(system, str) else pickle_system(system)
        except Exception as error:
            if self._settings.workers != 0:
                _log.warning(
                    f"{get_system_name(system)} cannot be sent to another process ({error}), so it runs in this one, "
                    "where a hang or a crash ends the run; specify it as file.py:name to isolate it"
                )
            return None


def _is_command(system: Any) -> bool:
    return isinstance(system, str) and IMAGE_PLACEHOLDER in system
