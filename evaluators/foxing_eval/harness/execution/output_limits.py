"""Bounds what a command under evaluation may write for one sample."""

import os
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

TEXT_LIMIT = 16_000_000  # bytes
BYTES_PER_PIXEL = 32  # four float64 channels, which is more than any task's prediction needs
_CHUNK_SIZE = 65_536
_DRAIN_TIMEOUT = 2  # seconds; expires only if a background process still holds the pipe


@dataclass(frozen=True)
class CommandJob:
    """One call of a command, with its limits in bytes."""

    arguments: list[str]
    directory: Path
    """Holds the input file, and receives all the output."""
    stdout_name: str
    input_name: str
    stdout_limit: int
    file_limit: int
    """For the total size of the other files that the command writes in `directory`."""

    @property
    def stderr_path(self) -> Path:
        return self.directory / "stderr"

    def find_exceeded_limit(self) -> str | None:
        """Return the failure message if the command has written more than a limit allows."""
        sizes = _measure_files(self.directory)
        sizes.pop(self.directory / self.input_name, None)
        stdout_size = sizes.pop(self.directory / self.stdout_name, 0)
        stderr_size = sizes.pop(self.stderr_path, 0)
        for destination, size, limit in (
            ("standard output", stdout_size, self.stdout_limit),
            ("standard error", stderr_size, TEXT_LIMIT),
            ("its output files", sum(sizes.values()), self.file_limit),
        ):
            if size > limit:
                return f"the command wrote more than the limit of {limit / 1e6:.0f} MB to {destination}"
        return None


def run_command(job: CommandJob) -> int:
    """Run `job` and return its exit code. A stream is closed once it exceeds its limit."""
    process = subprocess.Popen(
        job.arguments, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    streams = (
        (process.stdout, job.directory / job.stdout_name, job.stdout_limit),
        (process.stderr, job.stderr_path, TEXT_LIMIT),
    )
    errors: list[OSError] = []
    threads = [threading.Thread(target=_copy_stream, args=(*stream, errors), daemon=True) for stream in streams]
    for thread in threads:
        thread.start()
    exit_code = process.wait()
    for thread in threads:
        thread.join(_DRAIN_TIMEOUT)
    if errors:  # a truncated file must not be scored as the prediction
        raise errors[0]
    return exit_code


def _copy_stream(stream: IO[bytes], path: Path, limit: int, errors: list[OSError]) -> None:
    """Copy at most `limit` + 1 bytes, so that the size of `path` shows whether the limit was exceeded."""
    remaining = limit + 1
    try:
        with stream, path.open("wb") as file:
            while remaining and (chunk := stream.read(min(_CHUNK_SIZE, remaining))):
                remaining -= file.write(chunk)
                file.flush()
    except OSError as error:
        errors.append(error)


def _measure_files(directory: Path) -> dict[Path, int]:
    sizes = {}
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(OSError):  # the command may delete a file at any time
                sizes[Path(parent, name)] = Path(parent, name).lstat().st_size
    return sizes
