"""Runners, each of which sends inputs to one instance of a system, for one thread at a time."""

import os
import pickle
import signal
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

from foxing.core import InputError, WorkError
from foxing_eval.harness.execution.child_process import SystemCapabilities, call_system, inspect_system, serve_requests
from foxing_eval.harness.records import SystemResponse

_LOAD_TIMEOUT = 1800  # seconds that a system may take to load, downloads included
_SHUTDOWN_TIMEOUT = 2  # seconds
_START_LOCK = threading.Lock()  # a concurrently started process could inherit another's pipe


class Runner(ABC):
    def __init__(self) -> None:
        self.accessed_paths: list[str] = []
        """The files that the system has read."""
        self.closed = False

    @abstractmethod
    def wait_until_ready(self) -> SystemCapabilities:
        """Block until the system has loaded. Raises `InputError` if loading fails."""

    @abstractmethod
    def request_prediction(self, input: Any, timeout: float) -> SystemResponse: ...

    def close(self) -> None:
        """Release the system. Another thread may call this during `request_prediction`."""
        self.closed = True


class InProcessRunner(Runner):
    """Calls the system in this process, with no timeout or crash isolation."""

    def __init__(self, system: Any) -> None:
        super().__init__()
        self._system = system

    def wait_until_ready(self) -> SystemCapabilities:
        return inspect_system(self._system)

    def request_prediction(self, input: Any, timeout: float) -> SystemResponse:
        return SystemResponse(*call_system(self._system, deepcopy(input)))  # the system may modify its input


class SubprocessRunner(Runner):
    """Calls the system in a subprocess, which is restarted after a crash or a timeout."""

    _poll_interval = 0.2  # seconds

    def __init__(self, source: str | bytes, name: str, environment: dict[str, str], working_directory: Path) -> None:
        """Start the subprocess.

        Args:
            source: The system's import specification, or its pickle.
            name: The system's name in error messages.
            environment: Additional environment variables.
            working_directory: The directory in which the system runs.
        """
        super().__init__()
        self._source = source
        self._name = name
        self._environment = environment
        self._working_directory = working_directory
        self._capabilities: SystemCapabilities | None = None
        self._is_idle = False
        self._start_process()

    def wait_until_ready(self) -> SystemCapabilities:
        if self._capabilities is None:
            reply, failure = self._receive_reply(_LOAD_TIMEOUT)
            if not isinstance(reply, SystemCapabilities):
                raise InputError(reply or f"{self._name}: while it was loading, {failure}")
            self._capabilities = reply
        return self._capabilities

    def request_prediction(self, input: Any, timeout: float) -> SystemResponse:
        if not self._process.is_alive() and not self.closed:
            self._kill_process()
            self._start_process()
        try:
            self.wait_until_ready()
        except InputError as error:
            raise WorkError(f"the system could not be restarted: {error}") from error
        start = time.perf_counter()
        self._is_idle = False
        with suppress(OSError):  # `_receive_reply` reports a dead process
            self._connection.send(input)
        reply, failure = self._receive_reply(timeout)
        if failure:
            return SystemResponse(None, failure, time.perf_counter() - start)
        try:
            return SystemResponse(pickle.loads(reply[0]), *reply[1:])
        except Exception as error:
            return SystemResponse(None, f"the prediction is not plain data: {error}", reply[2])

    def close(self) -> None:
        super().close()
        if self._is_idle:  # it exits at end of input, which lets its libraries clean up
            self._connection.close()
            self._process.join(_SHUTDOWN_TIMEOUT)
        self._kill_process()

    def _start_process(self) -> None:
        from loky.backend import get_context

        context = get_context("loky")
        self._capabilities = None
        with _START_LOCK:
            self._connection, child_connection = context.Pipe()
            self._process = context.Process(
                target=serve_requests,
                args=(child_connection, os.getpid(), self._source, self._working_directory),
                env=self._environment,
            )
            self._process.start()
            child_connection.close()

    def _receive_reply(self, timeout: float) -> tuple[Any, str | None]:
        deadline = time.monotonic() + timeout
        with suppress(EOFError, OSError):
            while not self._connection.poll(min(self._poll_interval, timeout)):
                if not self._process.is_alive():
                    raise EOFError  # a descendant process still holds the pipe open
                if failure := self._find_exceeded_limit():
                    self._kill_process()
                    return None, failure
                if time.monotonic() > deadline:
                    self._kill_process()
                    return None, f"timed out after {timeout:g} s"
            reply, accessed_paths = self._connection.recv()
            self.accessed_paths = self.accessed_paths + accessed_paths
            self._is_idle = True
            return reply, None
        self._process.join(1)
        self._kill_process()
        return None, f"its process {describe_exit_code(self._process.exitcode)}"

    def _find_exceeded_limit(self) -> str | None:
        """Polled while a reply is awaited. A message stops the process, and becomes the sample's failure."""
        return None

    def _kill_process(self) -> None:
        """Kill the subprocess and its descendants."""
        try:
            os.killpg(self._process.pid, signal.SIGKILL)
        except (AttributeError, OSError):  # not POSIX, or the process group does not exist
            with suppress(OSError):
                self._process.terminate()
        self._process.join()


def describe_exit_code(exit_code: int | None) -> str:
    if exit_code is not None and -exit_code in signal.valid_signals():
        return f"was killed by {signal.Signals(-exit_code).name}"
    return f"exited with code {exit_code}"
