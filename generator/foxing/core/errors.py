"""foxing's two exception types, and functions that build their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from operator import index
from types import ModuleType
from typing import SupportsIndex

_MAX_LISTED_NAMES = 30


class InputError(ValueError):
    """Invalid input. Each message in `faults` names the file or key, the cause and, where there is one, the fix."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        if len(self.faults) == 1:
            return self.faults[0]
        return "\n  ".join([f"{len(self.faults)} errors:", *self.faults])


class WorkError(RuntimeError):
    """The input was valid, but the operation could not be completed."""


class ErrorCollector:
    """Collects the errors of several validations, so that they are reported together."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add_error(self, message: str) -> None:
        """Record the error `message`."""
        self.messages.append(message)

    @contextmanager
    def catch_errors(self, prefix: str = "") -> Iterator[None]:
        """Record the messages of an `InputError` raised in the block, each preceded by `prefix`."""
        try:
            yield
        except InputError as error:
            self.messages.extend(prefix + message for message in error.faults)

    def raise_errors(self) -> None:
        """Raise one `InputError` with all distinct messages, if any were recorded."""
        if self.messages:
            raise InputError(*dict.fromkeys(self.messages))


def suggest_name(query: str, known_names: Iterable[str]) -> str:
    """Return a hint that gives the one of `known_names` closest to `query`, or else lists them."""
    names = {name.lower(): name for name in sorted(known_names)}
    matches = get_close_matches(query.lower(), names, n=1) or [
        name for name in names if query and query.lower() in name
    ]
    listing = ", ".join(list(names.values())[:_MAX_LISTED_NAMES]) + (", ..." if len(names) > _MAX_LISTED_NAMES else "")
    return (
        f"did you mean {names[matches[0]]!r}?" if matches else f"choose from {listing}" if names else "there are none"
    )


def normalize_index(count: int, position: SupportsIndex) -> int:
    """Return `position` as a non-negative index into `count` samples, or raise `IndexError`."""
    if isinstance(position, slice):
        raise TypeError("samples cannot be sliced; index one at a time, or use itertools.islice")
    if not -count <= index(position) < count:
        raise IndexError(f"index {position} is out of range: there are {count} samples")
    return index(position) % count


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`. If it is missing, raise an `InputError` that names the package `extra` to install."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; it comes with foxing's {extra!r} extra: "
            f'install foxing again with it, as in `pip install ".[{extra}]"` from a clone'
        ) from error
