import socket
import sys

import fsspec
import pytest

import foxing
from fixtures.dask_cluster import start_dask_cluster
from fixtures.samples import SMALL_SOURCE, are_samples_equal, write_small_scan
from foxing.cli import main
from foxing.cluster.executor import connected

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="ends workers with a signal")
RECIPE = {"count": 48, "source": SMALL_SOURCE, "steps": ["rotation"]}


def test_cluster_build_equals_local_build_after_worker_is_killed(tmp_path):
    local = foxing.generate(RECIPE, tmp_path / "local", workers=1)
    for number in range(3):
        write_small_scan(tmp_path / "scans" / f"{number}.png", number)
    (tmp_path / "r.toml").write_text('count = 6\nsteps = ["rotation"]\n')
    with start_dask_cluster(tmp_path / "dask") as cluster:

        def kill_first_worker(done, total):
            if done >= 12 and cluster.workers[0].poll() is None:
                assert done < total
                cluster.workers[0].kill()
                cluster.workers[0].wait()

        with connected(cluster.address) as executor:
            assert executor.slot_count == 2
            distributed = foxing.generate(RECIPE, tmp_path / "spread", executor=executor, progress=kill_first_worker)
            with pytest.raises(foxing.InputError, match="a worker cannot access this directory"):
                foxing.generate(RECIPE, "memory://only-here/ds", executor=executor)
        url_options = ["--input", (tmp_path / "scans").as_uri(), "--out", (tmp_path / "stored").as_uri()]
        assert main(["generate", str(tmp_path / "r.toml"), *url_options, "--scheduler", cluster.address]) == 0
    assert cluster.workers[0].returncode == -9
    assert distributed.shards == local.shards
    assert foxing.verify(distributed.directory) == []
    local_from_scans = foxing.generate(tmp_path / "r.toml", tmp_path / "here", input=tmp_path / "scans", workers=1)
    assert foxing.open_dataset(tmp_path / "stored").shards == local_from_scans.shards


def test_missing_scheduler_or_workers_raise_errors(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(foxing.InputError, match="no Dask scheduler answers"), connected(address, timeout=0.2):
            pass
    with (
        start_dask_cluster(tmp_path, workers=0) as cluster,
        pytest.raises(foxing.WorkError, match="has no workers"),
        connected(cluster.address, worker_timeout=0),
    ):
        pass


def test_fsspec_storage_is_written_resumed_and_validated(tmp_path):
    storage = fsspec.filesystem("memory")
    root = f"memory://{tmp_path.name}"
    local = foxing.generate(RECIPE, tmp_path / "ds", count=10, workers=1)
    stored = foxing.generate(RECIPE, f"{root}/ds", count=10, workers=1)
    assert stored.shards == local.shards
    assert are_samples_equal(stored[9], local[9])
    storage.rm(f"{root}/ds/{local.shards[3].path}")
    assert foxing.verify(f"{root}/ds") == [f"{local.shards[3].path}: is missing"]
    progress_counts = []
    foxing.generate(
        RECIPE, f"{root}/ds", count=10, workers=1, progress=lambda done, total: progress_counts.append(done)
    )
    assert progress_counts == [9, 10]
    assert foxing.verify(f"{root}/ds") == []
    storage.pipe(f"{root}/other/notes.txt", b"mine")
    with pytest.raises(foxing.InputError, match=r"holds notes\.txt"):
        foxing.generate(RECIPE, f"{root}/other", workers=1)
    with pytest.raises(foxing.InputError, match="no such file or directory"):
        foxing.generate(RECIPE, tmp_path / "none", input=f"{root}/absent")
    with pytest.raises(foxing.InputError, match="nonsense"):
        foxing.generate(RECIPE, "nonsense://place")
