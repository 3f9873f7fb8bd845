"""The overwrite policy for output paths that the user names.

An existing file is replaced only if the same kind of command wrote it, or with `overwrite`. A path that belongs to a
dataset, a run, a study or a competition is never an output, whether or not it exists yet.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from foxing.core import InputError

_HEADER_SIZE = 4096  # bytes


@dataclass(frozen=True)
class _Layout:
    """A directory structure that foxing maintains."""

    description: str
    marker_name: str
    """The file that identifies such a directory."""
    marker_content: bytes
    """Occurs in the header of that file, which distinguishes it from another program's file of the same name."""
    patterns: tuple[str, ...]
    """The reserved paths, relative to the directory and in lower case. `*` also matches `/`."""


_LAYOUTS = (
    _Layout(
        "dataset",
        "manifest.json",
        b'"format_version"',
        ("manifest.json", "readme.md", "task.md", "rules.json", "data", "data/*", "source/*", "test/*.parquet"),
    ),
    _Layout("run", "run.sqlite", b"", ("run.sqlite*", "run.json")),
    _Layout("study", "descriptors.npz", b"", ("descriptors.npz",)),
    _Layout("study", "feedback.json", b'"scenario"', ("feedback.json",)),
    _Layout("competition", "secret.txt", b"", ("secret.txt", "rules.json", "codabench.zip", "scorer/*")),
)


def read_header(path: Path) -> bytes:
    """Return the first 4 KiB of the file `path`, or no bytes if it is not a readable regular file."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEADER_SIZE)
    except OSError:
        return b""


def check_not_reserved(path: Path) -> None:
    """Raise `InputError` if `path`, with symbolic links followed, belongs to a dataset, run, study or competition."""
    link_location = Path(os.path.realpath(path.parent), path.name)
    for location in (Path(os.path.realpath(path)), link_location):
        for directory in location.parents:
            if layout := _find_owner(directory, location.relative_to(directory).as_posix()):
                raise InputError(
                    f"{path}: is part of the {layout.description} in {directory}, which is never overwritten; "
                    "choose another output path"
                )


def _find_owner(directory: Path, relative_path: str) -> _Layout | None:
    for layout in _LAYOUTS:
        if any(fnmatchcase(relative_path.lower(), pattern) for pattern in layout.patterns):
            header = read_header(directory / layout.marker_name)
            if header and layout.marker_content in header:
                return layout
    return None


def check_output_file(
    path: Path, overwrite: bool | None = None, is_own_output: Callable[[Path], bool] | None = None
) -> None:
    """Raise `InputError` unless the file `path` may be written.

    `overwrite` permits replacing any file that is not reserved; pass None if the command has no such option.
    `is_own_output` recognises a file that the same kind of command wrote, which is replaced without `overwrite`.
    """
    check_not_reserved(path)
    if path.is_dir():
        raise InputError(f"{path}: is a directory; name a file, as in {path / 'NAME'}")
    if overwrite or not os.path.lexists(path):
        return
    if is_own_output and is_own_output(path):
        return
    origin = ", and this command did not write it" if is_own_output else ""
    raise InputError(f"{path}: already exists{origin}; choose another name{_describe_option(overwrite)}")


def reserve_output_directory(directory: Path, command: str, overwrite: bool | None = None) -> None:
    """Mark `directory` as the output of `command`, which writes files of varying names into it.

    Raises `InputError` unless the directory is absent, empty or already marked. `overwrite` is as for
    `check_output_file`, and leaves a directory with other content unmarked.
    """
    check_not_reserved(directory)
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file; the output must be a directory")
    marker = directory / f".foxing-{command}"
    if marker.is_file():
        return
    if directory.is_dir() and any(directory.glob("[!.]*")):
        if overwrite:
            return
        raise InputError(
            f"{directory}: is not empty, and `foxing {command}` did not write it; "
            f"choose a new directory{_describe_option(overwrite)}"
        )
    directory.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _describe_option(overwrite: bool | None) -> str:
    return "" if overwrite is None else ", or pass --overwrite"
