"""Hashes a system, so that a run is resumed only with the system that started it."""

from hashlib import sha256
from typing import Any

from foxing.core import Plugin
from foxing_eval.harness.execution.child_process import pickle_system


def serialize_identity(code: Any) -> bytes:
    """Return bytes that identify the function or plug-in `code`, and are the same in every process."""
    if isinstance(code, Plugin):  # its own pickle contains a set, whose order differs between processes
        return pickle_system(type(code)) + pickle_system((vars(code), code.__pydantic_private__))
    return pickle_system(code)


def compute_system_hash(*parts: object) -> str:
    """Return the SHA-256 of `parts`. A part that is not bytes contributes its `repr`."""
    hasher = sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return hasher.hexdigest()
