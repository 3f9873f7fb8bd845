"""A command with unbounded output fails only its own sample."""

import sys

import pytest

import foxing
from fixtures.samples import SMALL_SOURCE
from foxing_eval import evaluate

PROGRAM = """
import pathlib, subprocess, sys
mode, image = sys.argv[1], pathlib.Path(sys.argv[2])
marker = pathlib.Path(__file__).with_name("called")
if not marker.exists():
    marker.touch()
    if mode == "child":
        subprocess.run(["yes"])
    stream = {"stdout": sys.stdout, "stderr": sys.stderr}.get(mode) or image.with_name("answer.txt").open("w")
    for _ in range(300):
        stream.write("x" * 1_000_000)
print("text")
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    recipe = {"source": SMALL_SOURCE, "splits": {"test": 1}, "count": 2}
    return foxing.generate(recipe, tmp_path_factory.mktemp("dataset"), workers=1)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("stdout", "16 MB to standard output"),
        ("child", "16 MB to standard output"),
        ("stderr", "16 MB to standard error"),
        ("file", "21 MB to its output files"),
    ],
)
def test_exceeding_a_limit_fails_one_sample(dataset, tmp_path, mode, expected):
    (tmp_path / "program.py").write_text(PROGRAM)
    run = evaluate(dataset, f"{sys.executable} {tmp_path / 'program.py'} {mode} {{image}}", "ocr", workers=1)
    assert run.failures == 1
    assert run.find_first_failure().failure == f"the command wrote more than the limit of {expected}"
    assert [result.prediction for result in run.iter_results() if not result.failure] == ["text"]
