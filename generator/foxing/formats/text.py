"""Reads text files, which must be UTF-8."""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar

from foxing.core import InputError

MAX_BYTES = 200_000_000
_MIN_CACHED_BYTES = 20_000  # bytes
_Content = TypeVar("_Content")


def read_text(path: Path) -> str:
    """Return the text of the file at `path`, with every line ending converted to a newline."""
    with open_bytes(path) as data:
        return decode_text(data)


def decode_text(data: bytes) -> str:
    """Decode `data` as UTF-8 with universal newlines. Raises `InputError` for invalid or NUL bytes."""
    try:
        text = TextIOWrapper(BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 text (at byte {error.start}); save it as UTF-8") from error
    if "\0" in text:
        raise InputError("contains NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    return text


@contextmanager
def open_bytes(path: Path, max_bytes: int = MAX_BYTES) -> Iterator[bytes]:
    """Yield the bytes of the file at `path`, of at most `max_bytes`. An `InputError` in the block gains the path."""
    with prefix_errors_with_path(path):
        try:
            if path.stat().st_size > max_bytes:
                raise InputError(f"exceeds the limit of {max_bytes // 10**6:,} MB for such a file; split it")
            data = path.read_bytes()
        except OSError as error:
            raise InputError(str(error.strerror)) from error
        yield data


@contextmanager
def prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Prefix `path` to each message of an `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(*(f"{path}: {message}" for message in error.faults)) from error.__cause__


def cache_large_files(read_file: Callable[[Path], _Content]) -> Callable[[Path], _Content]:
    """Cache `read_file` for the last two large files. One file may annotate a book, and is then read for each page."""
    read_cached = lru_cache(2)(lambda path, *version: read_file(path))

    @wraps(read_file)
    def read_with_cache(path: Path) -> _Content:
        status = path.stat() if path.is_file() else None
        if status is None or status.st_size < _MIN_CACHED_BYTES:
            return read_file(path)
        return read_cached(path, status.st_ino, status.st_size, status.st_mtime_ns)

    return read_with_cache


def read_toml(path: Path) -> dict[str, Any]:
    """Parse the TOML file at `path`. Raises `InputError` if it is invalid."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def normalize_transcription(text: str) -> str:
    """Return `text` without empty lines, no-break spaces, or whitespace at either end of a line."""
    return "\n".join(filter(None, map(str.strip, re.split("[\r\n]", text.replace("\xa0", " ")))))
