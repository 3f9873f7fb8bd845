"""Runs a command-line system, without a shell."""

import os
import pickle
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from foxing.core import Array, InputError
from foxing.formats import encode_image
from foxing_eval.harness.execution.output_limits import BYTES_PER_PIXEL, TEXT_LIMIT, CommandJob, run_command
from foxing_eval.harness.execution.runners import SubprocessRunner, describe_exit_code
from foxing_eval.harness.prediction_files import read_prediction_file
from foxing_eval.harness.records import SystemResponse
from foxing_eval.tasks import ExplanationQuery, Task

IMAGE_PLACEHOLDER = "{image}"
OUTPUT_PLACEHOLDER = "{output}"
LABEL_PLACEHOLDER = "{label}"
_SHELL_OPERATORS = ("|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1", "2>/dev/null", ">/dev/null")
_STDERR_TAIL_LENGTH = 300  # bytes of standard error quoted in a failure message


def parse_command(template: str) -> list[str]:
    """Split `template` into arguments, and resolve the program's path."""
    try:
        arguments = shlex.split(template, posix=os.name == "posix")
    except ValueError as error:
        raise InputError(f"{template}: {error}") from error
    if operator := next(
        (argument for argument in arguments if argument in _SHELL_OPERATORS or argument.startswith(">{")), None
    ):
        raise InputError(f"{template}: there is no shell to interpret {operator!r}; put the command in a script")
    if not (program := shutil.which(arguments[0])):
        raise InputError(f"{arguments[0]}: no such program, or it is not executable")
    return [program, *arguments[1:]]


class CommandRunner(SubprocessRunner):
    """Reads the prediction from the file at `{output}`, with any suffix, or else from standard output.

    An intermediate subprocess starts the command, so that it is terminated even if foxing is killed.
    """

    _poll_interval = 0.02  # a file grows by a few megabytes in this time
    _job: CommandJob | None = None

    def __init__(self, arguments: list[str], task: Task, environment: dict[str, str], working_directory: Path) -> None:
        if task.is_joint:
            raise InputError(f"a command receives one image at a time, and {task.name} needs all; use `foxing score`")
        super().__init__(pickle.dumps(run_command), arguments[0], environment, working_directory)
        self._arguments = arguments
        self._suffix = task.suffixes[0]
        self.accessed_paths = [str(working_directory / argument.rpartition("=")[2]) for argument in arguments]

    def request_prediction(self, input: Any, timeout: float) -> SystemResponse:
        image, label = input if isinstance(input, ExplanationQuery) else (input, "")
        if not isinstance(image, np.ndarray | bytes):
            raise InputError(f"a command is given an image's file, and this task's input is a {type(image).__name__}")
        with TemporaryDirectory(prefix="foxing-") as directory_name:
            self._job = job = self._prepare_job(image, label, Path(directory_name))
            response = super().request_prediction(job, timeout)
            if failure := job.find_exceeded_limit():
                if self._process.is_alive():  # a background process may still be writing
                    self._kill_process()
                return SystemResponse(None, failure, response.seconds)
            writes_file = any(OUTPUT_PLACEHOLDER in argument for argument in self._arguments)
            output_paths = sorted(job.directory.glob("answer*" if writes_file else "stdout*"))
            exit_code = response.prediction
            if failure := response.failure or _describe_command_failure(exit_code, job.stderr_path, bool(output_paths)):
                return SystemResponse(None, failure, response.seconds)
            try:
                return SystemResponse(read_prediction_file(output_paths[0], input), None, response.seconds)
            except InputError as error:
                return SystemResponse(None, str(error).replace(f"{directory_name}{os.sep}", ""), response.seconds)

    def _prepare_job(self, image: Array | bytes, label: str, directory: Path) -> CommandJob:
        """Write `image` to `directory`, and substitute the placeholders in the arguments."""
        input_name = "input" if isinstance(image, bytes) else "input.png"  # a constant name leaks no label
        (directory / input_name).write_bytes(image if isinstance(image, bytes) else encode_image(image))
        substitutions = {
            IMAGE_PLACEHOLDER: str(directory / input_name),
            OUTPUT_PLACEHOLDER: str(directory / "answer"),
            LABEL_PLACEHOLDER: label,
        }
        arguments = [argument + self._suffix * argument.endswith(OUTPUT_PLACEHOLDER) for argument in self._arguments]
        for placeholder, value in substitutions.items():
            arguments = [argument.replace(placeholder, value) for argument in arguments]
        pixel_count = 0 if isinstance(image, bytes) else image.shape[0] * image.shape[1]
        file_limit = TEXT_LIMIT + BYTES_PER_PIXEL * pixel_count
        return CommandJob(
            arguments=arguments,
            directory=directory,
            stdout_name=f"stdout{self._suffix}",
            input_name=input_name,
            stdout_limit=TEXT_LIMIT if self._suffix == ".txt" else file_limit,
            file_limit=file_limit,
        )

    def _find_exceeded_limit(self) -> str | None:
        return self._job.find_exceeded_limit() if self._job else None


def _describe_command_failure(exit_code: int, stderr_path: Path, has_output: bool) -> str | None:
    if not exit_code:
        return None if has_output else f"the command wrote nothing at {OUTPUT_PLACEHOLDER}"
    with stderr_path.open("rb") as file:
        file.seek(max(stderr_path.stat().st_size - _STDERR_TAIL_LENGTH, 0))
        stderr_tail = " ".join(file.read().decode(errors="replace").split())
    return f"the command {describe_exit_code(exit_code)}{f': {stderr_tail}' if stderr_tail else ''}"
