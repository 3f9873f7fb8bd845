"""Listing and hashing input files, and writing output files atomically."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from foxing.core import InputError
from foxing.runtime.outputs import check_not_reserved, check_output_file

PARTIAL_SUFFIX = ".partial"


def list_files_recursively(directory: Path) -> list[Path]:
    """Return the sorted files under `directory`, except hidden files and `__MACOSX` directories."""
    files = []
    visited = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True, onerror=_raise_read_error):
        visited.add(Path(parent).resolve())
        visible_names = (name for name in sorted(subdirectories) if not name.startswith((".", "__MACOSX")))
        subdirectories[:] = [name for name in visible_names if Path(parent, name).resolve() not in visited]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(files)


def expand_paths(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Return `paths` with each directory replaced by the files under it whose suffix is in `suffixes`."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        matches = (
            [file for file in list_files_recursively(path) if file.suffix.lower() in suffixes]
            if path.is_dir()
            else [path]
        )
        if not matches:
            raise InputError(f"{path}: contains no {', '.join(suffixes)} file")
        files += matches
    return files


def require_empty_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is absent or empty, and is not a reserved path."""
    check_not_reserved(directory)
    target = directory.resolve()
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise InputError(f"{directory}: is not empty, and is never overwritten; choose a new directory")


def require_absent_file(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` is reserved, or if it exists and `overwrite` is false."""
    check_output_file(path, overwrite)


def compute_file_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file `path`."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def to_printable_name(name: str) -> str:
    """Return the file name `name` as valid Unicode, with undecodable bytes escaped."""
    return os.fsencode(name).decode(errors="backslashreplace")


@contextmanager
def open_atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path to write. When the block succeeds, it is synced to disk and renamed to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name[:50]}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):  # a failed write has no file name
            error.filename = str(path)
            error.filename2 = None
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: str | bytes) -> None:
    """Write `content` to `path` through a temporary file. Text is encoded as UTF-8."""
    with open_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def _raise_read_error(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")
