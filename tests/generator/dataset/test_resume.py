"""After any interruption, the same command completes the build with identical bytes."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import foxing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc to find the run's own workers")

RECIPE = 'count = 130\nsteps = ["ink_spots", "paper_3d"]\n[source]\nwidth = 60\nheight = 50\n'


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    directory = tmp_path_factory.mktemp("whole")
    (directory / "r.toml").write_text(RECIPE)
    return foxing.generate(directory / "r.toml", directory / "ds", workers=1)


def start_build(reference, output_directory, **options):
    command = [
        sys.executable,
        "-m",
        "foxing",
        "generate",
        reference.directory.parent / "r.toml",
        "--out",
        output_directory,
        "--workers",
        "2",
    ]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options)


def list_worker_pids(process):
    children = [
        pid for task in Path(f"/proc/{process.pid}/task").iterdir() for pid in (task / "children").read_text().split()
    ]
    return [int(pid) for pid in children if b"popen_loky" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def assert_resumes(reference, output_directory):
    with pytest.raises(foxing.InputError, match="not finished"):
        foxing.open_dataset(output_directory)
    modification_times = {path: path.stat().st_mtime_ns for path in output_directory.rglob("*.parquet")}
    assert (
        foxing.generate(reference.directory.parent / "r.toml", output_directory, workers=1).manifest
        == reference.manifest
    )
    assert all(path.stat().st_mtime_ns == modification_time for path, modification_time in modification_times.items())
    assert not list(output_directory.rglob(".*"))


@pytest.mark.parametrize(
    ("stop", "code", "expected_stderr"),
    [
        (lambda process: process.kill(), -signal.SIGKILL, ""),
        (lambda process: os.killpg(process.pid, signal.SIGINT), 130, "interrupted; the same command resumes\n"),
        (lambda process: os.kill(list_worker_pids(process)[0], signal.SIGKILL), 1, "error: a worker process died"),
    ],
    ids=["killed", "ctrl-c", "dead worker"],
)
def test_interrupted_build_resumes(reference, tmp_path, stop, code, expected_stderr):
    process = start_build(reference, tmp_path)
    while len(list(tmp_path.rglob("*.parquet"))) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    stop(process)
    _, stderr = process.communicate(timeout=60)  # returns only after the workers, which share the pipe, have exited
    assert process.returncode == code
    assert expected_stderr in stderr
    assert not expected_stderr or "Traceback" not in stderr
    assert_resumes(reference, tmp_path)


def test_build_resumes_after_full_disk(reference, tmp_path):
    limit = sorted(shard.size for shard in reference.shards)[len(reference.shards) // 2]
    process = start_build(
        reference, tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 1
    assert stderr.endswith("File too large; what was finished is kept, and the same command resumes\n")
    assert "Traceback" not in stderr
    assert_resumes(reference, tmp_path)
