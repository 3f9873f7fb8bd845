"""Kernels are cached on disk, and still run when the cache cannot be written."""

import runpy

import pytest
from numba.core import caching

KERNEL = "from foxing.core.jit import compile_kernel\n\n@compile_kernel\ndef double_value(x):\n    return 2 * x\n"


@pytest.fixture
def load_kernel(tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    return lambda: runpy.run_path(str(tmp_path / "kernel.py"), run_name="__main__")["double_value"]


def test_kernel_is_loaded_from_disk_cache(load_kernel):
    assert load_kernel()(2) == 4
    assert (reloaded := load_kernel())(3) == 6
    assert reloaded.stats.cache_hits


def test_kernel_runs_without_writable_cache_directory(load_kernel, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # a file blocks the creation of the directory, even for root
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert load_kernel()(2) == 4


def test_kernel_runs_when_disk_is_full(load_kernel, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", raise_disk_full)
    assert load_kernel()(2) == 4
