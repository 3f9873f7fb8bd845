"""The numba decorator for loops that numpy cannot vectorise, and its disk cache."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """numba's `cache=True` with a file lock for concurrent writers. A write error, such as a full disk, is ignored.

    numba assigns a new signature the first unused file name, so without the lock two processes could choose the same
    one.
    """

    def save_overload(self, signature: object, code: object) -> None:
        from filelock import FileLock

        with suppress(OSError), FileLock(Path(self.cache_path, "numba.lock"), timeout=60):
            super().save_overload(signature, code)


def compile_kernel(function: _Function) -> _Function:
    """Compile `function` on its first call, and cache the machine code on disk.

    numba invalidates the cache only when the function's own file changes, so a kernel must not call a kernel of
    another module.
    """
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no writable cache directory (read-only container): compile in each process
        kernel._cache = _SharedCache(function)
    return cast(_Function, kernel)
