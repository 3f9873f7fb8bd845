"""Times are CPU time on one thread, reported in passes: bilinear remaps of a grey A4 page, timed in the same run."""

import time

import cv2
import numpy as np
import pytest

FIGURES = []


@pytest.fixture(scope="session")
def one_pass():
    cv2.setNumThreads(1)
    image = np.random.default_rng(0).integers(256, size=(3508, 2480), dtype=np.uint8)
    y, x = np.mgrid[:3508, :2480].astype(np.float32)
    x, y = x + 10 * np.sin(y / 300), y + 10 * np.sin(x / 300)
    times = []
    for _ in range(21):
        start = time.process_time()
        cv2.remap(image, x, y, cv2.INTER_LINEAR)
        times.append(time.process_time() - start)
    FIGURES.append(("one pass", f"{1000 * np.median(times):.1f} ms"))
    return np.median(times)


@pytest.fixture
def report(request, benchmark):
    def add_figure(figure):
        benchmark.extra_info["figure"] = figure
        FIGURES.append((request.node.name.removeprefix("test_"), figure))
        print(*FIGURES[-1])  # shown immediately with -s

    return add_figure


@pytest.fixture
def passes(benchmark, one_pass, report):
    """Return a function that warms up and times `function(seed)`, one seed per round, and returns the last result."""

    def measure_passes(function, rounds=22, pages=1):
        for seed in range(min(rounds, 11)):
            function(1000 + seed)
        seeds = iter(range(rounds))
        result = benchmark.pedantic(lambda: function(next(seeds)), rounds=rounds)
        median = benchmark.stats["median"] / pages
        worst = benchmark.stats["max"] / pages
        report(f"{median / one_pass:.2f} passes ({1000 * median:.2f} ms); worst seed {worst / median:.1f}×")
        return result

    return measure_passes


def pytest_terminal_summary(terminalreporter):
    for name, figure in FIGURES:
        terminalreporter.write_line(figure if figure.startswith("|") else f"{name:50}{figure}")
