"""File fingerprints, with which a resumed run detects changes to a system's files."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from foxing.core import InputError
from foxing.runtime import compute_file_sha256
from foxing_eval.harness.execution.child_process import is_installed

_MAX_HASHED_SIZE = 16_000_000  # bytes; a larger file is identified by its size and modification time
_WEIGHT_SUFFIXES = (
    ".onnx", ".pt", ".pth", ".safetensors", ".bin", ".ckpt", ".h5", ".keras", ".pb", ".tflite", ".gguf", ".engine",
    ".pdiparams", ".traineddata", ".mlmodel", ".pkl", ".joblib",
)  # fmt: skip
_MAX_SEARCHED_DIRECTORIES = 300


def fingerprint_files(paths: Iterable[str]) -> dict[str, str]:
    """Return the fingerprint of each of `paths` that is a readable regular file."""
    return {path: fingerprint for path in paths if (fingerprint := _fingerprint_file(path)) and path.isprintable()}


def find_changed_file(recorded: Mapping[str, str]) -> str | None:
    """Return the first path whose fingerprint differs from that in `recorded`, or None."""
    return next((path for path, fingerprint in recorded.items() if _fingerprint_file(path) != fingerprint), None)


def find_weight_files(directories: Iterable[Path]) -> Iterator[str]:
    """Yield the model weight files up to two levels below `directories`.

    Libraries open these in native code, which raises no Python audit event.
    """
    for directory in dict.fromkeys(directory.resolve() for directory in directories):
        for parent, subdirectories, names in islice(os.walk(directory), _MAX_SEARCHED_DIRECTORIES):
            is_leaf = len(Path(parent).parts) >= len(directory.parts) + 2 or "pyvenv.cfg" in names
            subdirectories[:] = (
                [] if is_leaf else sorted(name for name in subdirectories if not name.startswith((".", "node_modules")))
            )
            yield from (str(Path(parent, name)) for name in names if name.lower().endswith(_WEIGHT_SUFFIXES))


def _fingerprint_file(path: str) -> str | None:
    try:
        if not Path(path).is_file():
            return None
        status = Path(path).stat()
        should_hash = status.st_size < _MAX_HASHED_SIZE and not is_installed(path)
        return compute_file_sha256(Path(path)) if should_hash else f"{status.st_size} {status.st_mtime_ns}"
    except (OSError, InputError):
        return None
