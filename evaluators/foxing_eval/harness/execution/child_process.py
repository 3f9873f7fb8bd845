"""The subprocess that runs a system, so that a hang or crash fails one sample. It never receives ground truth."""

import gc
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from foxing.core import InputError
from foxing.runtime import freeze_survivors, watch_parent_process
from foxing_eval.harness.systems import System, get_estimator, import_object


class SystemCapabilities(NamedTuple):
    batch_size: int | None
    is_estimator: bool
    """Whether the system is an estimator, which must be fitted first."""


def call_system(system: Any, input: Any) -> tuple[Any, str | None, float]:
    """Return the prediction of `system` for `input`, the failure message or None, and the duration in seconds."""
    start = time.perf_counter()
    try:
        return _to_plain_data(system(input)), None, time.perf_counter() - start
    except (Exception, SystemExit) as error:
        last_frame = traceback.extract_tb(error.__traceback__)[-1]
        failure = f"{type(error).__name__}: {error} ({Path(last_frame.filename).name}, line {last_frame.lineno})"
        return None, failure, time.perf_counter() - start


def pickle_system(system: Any) -> bytes:
    """Pickle `system`. A user's module is pickled by value, since an import would lose its current globals."""
    import cloudpickle

    module = sys.modules.get(getattr(getattr(system, "func", system), "__module__", ""))
    file = getattr(module, "__file__", None) or ""
    is_user_module = (
        isinstance(module, ModuleType) and not is_installed(file) and not module.__name__.startswith("foxing_eval")
    )
    if is_user_module:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(system))
    finally:
        if is_user_module:
            cloudpickle.unregister_pickle_by_value(module)


def is_installed(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or path.startswith(os.path.dirname(os.__file__))  # noqa: PTH120


def serve_requests(connection: Any, parent_pid: int, source: str | bytes, working_directory: Path) -> None:
    """Load a system, and reply to each input on `connection` until it closes.

    Args:
        connection: The pipe to the parent. Every reply ends with the paths read since the previous reply.
        parent_pid: The process whose exit terminates this one.
        source: The system's import specification, or its pickle.
        working_directory: The directory in which the system runs, if it exists.
    """
    if os.name == "posix":
        os.setsid()  # a new process group can be killed as a whole, and does not receive Ctrl-C
        watch_parent_process(parent_pid, lambda: os.killpg(0, signal.SIGKILL))
    os.dup2(2, 1)  # keep the system's output out of foxing's standard output
    sys.stdout = sys.stderr
    if working_directory.is_dir():  # it may not exist on a cluster worker
        os.chdir(working_directory)
    gc.callbacks.append(freeze_survivors)
    tracker = _FileAccessTracker()
    try:
        system = import_object(source) if isinstance(source, str) else pickle.loads(source)
        capabilities = inspect_system(system)
    except Exception as error:
        message = str(error) if isinstance(error, InputError) else f"system: {type(error).__name__}: {error}"
        connection.send((message, []))
        return
    with suppress(EOFError, ConnectionError):  # the parent has exited
        connection.send((capabilities, tracker.collect_new_paths()))
        while True:
            prediction, failure, seconds = call_system(system, connection.recv())
            try:
                payload = pickle.dumps(prediction, pickle.HIGHEST_PROTOCOL)
            except Exception as error:
                payload = pickle.dumps(None)
                failure = f"the prediction is not plain data: {error}"
            connection.send(((payload, failure, seconds), tracker.collect_new_paths()))


def inspect_system(system: Any) -> SystemCapabilities:
    if get_estimator(system) is not None:
        return SystemCapabilities(None, True)
    if not callable(system):
        raise InputError(f"system: {system!r:.60} is not a function, an estimator, or a callable object")
    if isinstance(system, System):
        system.validate_setup()
    return SystemCapabilities(getattr(system, "batch_size", None), False)


def _to_plain_data(value: Any) -> Any:
    """Convert tensors to arrays and iterators to lists, so that the parent need not import the system's libraries."""
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        array = value.detach().cpu().numpy()
        return array if array.ndim else array.item()
    if isinstance(value, Mapping):
        return {key: _to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | Iterator) or type(value) is tuple:
        return [_to_plain_data(item) for item in value]
    return value


class _FileAccessTracker:
    """Records the modules and data files that the system reads, so that a resumed run can detect changes."""

    def __init__(self) -> None:
        self._seen = set[str]()
        self._opened = list[str]()
        self._module_count = 0
        sys.addaudithook(self._handle_audit_event)

    def collect_new_paths(self) -> list[str]:
        if len(sys.modules) != self._module_count:
            self._module_count = len(sys.modules)
            for name, module in list(sys.modules.items()):
                file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
                # an upgrade also rewrites the top-level module
                if isinstance(file, str) and not (is_installed(file) and "." in name):
                    self._opened.append(file)
        new_paths = [path for path in dict.fromkeys(self._opened) if path not in self._seen]
        self._opened = []
        self._seen.update(new_paths if len(self._seen) < 100_000 else ())
        return new_paths

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            path = os.path.abspath(arguments[0])  # noqa: PTH100
            if arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._seen.add(path)  # files that it writes, such as logs and caches, are excluded
            elif (
                not is_installed(path)
                and "__pycache__" not in path
                and not path.startswith(("/proc/", "/sys/", "/dev/"))
            ):
                self._opened.append(path)
