"""Local and fsspec directories behind one interface. Only a URL that the user passes is ever accessed."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, cast
from uuid import uuid4

from filelock import FileLock, Timeout

from foxing.core import InputError, import_extra
from foxing.runtime.files import PARTIAL_SUFFIX, list_files_recursively, open_atomic_path
from foxing.runtime.outputs import check_not_reserved

LOCK_FILE_NAME = ".foxing.lock"
_URL = re.compile(r"^\w\w+://")
_ATOMIC_UPLOAD_PROTOCOLS = {
    "s3",
    "s3a",
    "gs",
    "gcs",
    "az",
    "abfs",
    "abfss",
}  # an object is visible only once complete


def is_url(location: object) -> bool:
    """Whether `location` is a URL or a remote path object, as opposed to a local path."""
    return not isinstance(location, Path) and bool(_URL.match(str(location)))


def resolve_storage_path(location: str | os.PathLike[str]) -> Path:
    """Return `location` as a `Path`. A URL such as `s3://bucket/directory` gives a `UPath`, which has the same
    interface.
    """
    if not is_url(location):
        return Path(location)
    try:
        remote = import_extra("upath", "cluster").UPath(location)
        remote.fs  # noqa: B018 - accessing it detects a missing fsspec driver
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from error
    return cast(Path, remote)


def list_storage_files(directory: Path) -> list[Path]:
    """Return the sorted, non-hidden files under the local or remote `directory`, or none if it does not exist."""
    if not is_url(directory):
        return list_files_recursively(directory) if directory.is_dir() else []
    remote: Any = directory
    remote.fs.invalidate_cache()
    names = (PurePosixPath(name.removeprefix(remote.path.rstrip("/") + "/")) for name in remote.fs.find(remote.path))
    return [directory / str(name) for name in sorted(names) if not any(part.startswith(".") for part in name.parts)]


@contextmanager
def stage_storage_file(path: Path) -> Iterator[Path]:
    """Yield a local temporary path to write, which atomically becomes the local or remote `path` when the block
    succeeds.
    """
    if not is_url(path):
        with open_atomic_path(path) as temporary_path:
            yield temporary_path
        return
    remote: Any = path
    with TemporaryDirectory(prefix="foxing-") as temporary_directory:
        yield (local := Path(temporary_directory, path.name))
        if remote.protocol in _ATOMIC_UPLOAD_PROTOCOLS:
            remote.fs.put_file(str(local), remote.path)
        else:
            remote.parent.mkdir(parents=True, exist_ok=True)
            remote.fs.put_file(
                str(local), temporary_remote_path := remote.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}").path
            )
            remote.fs.mv(temporary_remote_path, remote.path)


def write_storage_file(path: Path, content: str | bytes) -> None:
    """Write `content` atomically to the local or remote `path`. Text is encoded as UTF-8."""
    with stage_storage_file(path) as local:
        local.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` against other runs. On any exit, delete the partially written files in it."""
    if is_url(directory):  # fsspec storage has no locks
        yield
        return
    check_not_reserved(directory)
    lock = FileLock(directory / LOCK_FILE_NAME, timeout=0)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{directory}: another run is writing to it; wait for that one, or choose another") from None
    except (NotADirectoryError, PermissionError) as error:
        raise InputError(f"{directory}: cannot be written ({error.strerror}); choose another directory") from error
    try:
        yield
    finally:
        for temporary_path in [*directory.glob(f".*{PARTIAL_SUFFIX}"), *directory.glob(f"data/*/.*{PARTIAL_SUFFIX}")]:
            temporary_path.unlink(missing_ok=True)
        lock.release()
        (directory / LOCK_FILE_NAME).unlink(missing_ok=True)


@dataclass(frozen=True)
class InputMirror:
    """An input on fsspec storage, which each machine copies once to the same local path."""

    remote: Path
    local: Path

    def fetch_files(self) -> None:
        """Copy `remote` to `local`, unless that already exists."""
        if self.local.exists():
            return
        self.local.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self.local.parent / ".lock"), TemporaryDirectory(dir=self.local.parent) as temporary_directory:
            if self.local.exists():
                return
            staged_path = Path(temporary_directory, self.local.name)
            if not (files := [self.remote] if self.remote.is_file() else list_storage_files(self.remote)):
                raise InputError(f"{self.remote}: no such file or directory")
            for file in files:
                local_file = staged_path / str(file).removeprefix(str(self.remote)).strip("/")
                local_file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("rb") as source, local_file.open("wb") as target:
                    shutil.copyfileobj(source, target)
            staged_path.rename(self.local)


@contextmanager
def mirror_input(location: str | os.PathLike[str] | None) -> Iterator[InputMirror | None]:
    """Yield a temporary local mirror of the URL `location`, or None if `location` is not a URL."""
    if location is None or not is_url(location):
        yield None
        return
    with TemporaryDirectory(prefix="foxing-input-") as temporary_directory:
        mirror = InputMirror(
            remote := resolve_storage_path(location), Path(temporary_directory, remote.name or "input")
        )
        mirror.fetch_files()
        yield mirror
