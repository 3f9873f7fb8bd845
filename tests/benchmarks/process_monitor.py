"""Runs the command in a subprocess, and measures its wall time, CPU time and peak memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The highest peak among its processes."""


def measure_command(*arguments, exit_codes=(0,)):
    before = psutil.Process().cpu_times()
    start = time.perf_counter()
    peak = 0
    process = psutil.Popen([sys.executable, "-m", "foxing", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while True:
        try:
            exit_code = process.wait(0.05)
            break
        except psutil.TimeoutExpired:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *map(read_peak_megabytes, [process, *process.children(recursive=True)]))
    seconds = time.perf_counter() - start
    after = psutil.Process().cpu_times()
    assert exit_code in exit_codes
    return ResourceUsage(seconds, sum(after[2:4]) - sum(before[2:4]), peak)


def read_peak_megabytes(process):
    """Read VmHWM, since `getrusage` would include pytest's memory from before the `exec`."""
    try:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    except OSError:  # the process has exited
        return 0
    return next((int(line.split()[1]) / 1024 for line in lines if "VmHWM" in line), 0)
