import json
import os
import signal
import subprocess
import sys
import threading
import time

import datasets
import numpy as np
import pytest

import foxing
from fixtures.evaluation import RECIPES, get_cached_dataset, make_oracle_system
from fixtures.samples import write_small_scan
from foxing.cli import main
from foxing_eval import batched, evaluate, find_break, open_run, score
from foxing_eval.baselines.thresholds import Sauvola


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return get_cached_dataset("pages")


def sleep_past_timeout():
    time.sleep(60)


@pytest.mark.parametrize(
    ("cause_failure", "expected_message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: os._exit(7), "exited with code 7"),
        (lambda: os.kill(os.getpid(), signal.SIGSEGV), "killed by SIGSEGV"),
        (sleep_past_timeout, "timed out after 2 s"),
        (threading.Lock, "not plain data"),
    ],
)
def test_crash_or_timeout_fails_only_one_sample(data, cause_failure, expected_message):
    oracle_system = make_oracle_system(data, lambda s: s.text)
    failing_sample = data.where("test")[5]
    pixels = failing_sample.image.tobytes()
    run = evaluate(
        data, lambda image: cause_failure() if image.tobytes() == pixels else oracle_system(image), timeout=2
    )
    failed = run.find_first_failure()
    assert run.failures == 1
    assert failed.id == failing_sample.id
    assert expected_message in failed.failure
    assert run.scores["cer_capped"] == len(failing_sample.text) / sum(len(sample.text) for sample in data.where("test"))


def test_failed_batch_is_retried_per_sample(data):
    pixels = data.where("test")[1].image.tobytes()

    @batched(5)
    def read_images(images):
        return [os._exit(1) if image.tobytes() == pixels else str(len(images)) for image in images]

    assert [result.prediction for result in evaluate(data, read_images).iter_results()] == [
        "1",
        None,
        *"11155555",
        "2",
        "2",
    ]


def test_system_receives_only_the_image(data):
    calls = []
    evaluate(data, lambda *args, **kwargs: calls.append((args, kwargs)), workers=0)
    assert len(calls) == 12
    assert all(len(args) == 1 and type(args[0]) is np.ndarray and not kwargs for args, kwargs in calls)


def test_workers_are_processes_and_do_not_change_the_result(data):
    run = evaluate(data, lambda image: (time.sleep(0.1), f"{os.getpid()}")[1], workers=2, split="all")
    assert len({result.prediction for result in run.iter_results()} - {str(os.getpid())}) == 2
    assert evaluate(data, "otsu", workers=2).to_dict() == evaluate(data, "otsu", workers=0).to_dict()


def test_unpicklable_system_runs_in_process(data, caplog):
    lock = threading.Lock()
    assert evaluate(data, lambda image: str(lock.locked())).failures == 0
    assert "runs in this one" in caplog.text


def test_command_runs_without_shell_on_a_constant_file_name(data, tmp_path):
    (tmp_path / "my tool.py").write_text(
        "import sys, pathlib\nprint(pathlib.Path(sys.argv[1]).name, sys.argv[2], end='\\r\\n\\n')"
    )
    run = evaluate(data.where(subset="noise-0"), f"{sys.executable} 'my tool.py' {{image}} '$(touch x);*'")
    assert {result.prediction for result in run.iter_results()} == {"input.png $(touch x);*"}
    copied = evaluate(data, "cp {image} {output}", "binarisation")
    assert copied.scores == evaluate(data, lambda image: image < 128, "binarisation", workers=0).scores
    for command, expected_message in (
        ("sh -c 'echo oh no >&2; exit 4' {image}", "code 4: oh no"),
        ("true {image} {output}", "wrote nothing"),
        ("sh -c 'sleep 60' {image}", "timed out after"),
    ):
        assert (
            expected_message
            in evaluate(data.where(subset="noise-0"), command, timeout=0.5).find_first_failure().failure
        )


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ("teseract", "did you mean 'tesseract'"),
        ("tesseract:language=xyz", "has no xyz.traineddata"),
        ("json:dumbs", "did you mean 'dumps'"),
        ("no_such_module:read", "could not be imported"),
        ("gone.py:read", "no such file"),
        ("math:pi", "not a function"),
        ("ocr scan.png", "needs {image}"),
        ("no-such-program {image}", "no such program"),
        ("cat {image} | wc", "no shell"),
        ("sklearn.svm:SVC", "cannot be fitted to the ocr task"),
    ],
)
def test_invalid_system_is_rejected_before_the_run_starts(data, system, cause, tmp_path):
    with pytest.raises(foxing.InputError, match=cause):
        evaluate(data, system, out="run")
    assert not (tmp_path / "run").exists()


def test_error_names_the_missing_extra(data, monkeypatch):
    monkeypatch.setitem(sys.modules, "tesserocr", None)
    with pytest.raises(foxing.InputError, match="'ocr' extra"):
        evaluate(data, "tesseract:psm=4", workers=0)


SYSTEM = """
import os, pathlib, time
from neighbour import PREFIX
WEIGHTS = pathlib.Path("weights.txt").read_text()
def read(image):
    print("noise")
    with open("calls.log", "a") as log:
        log.write("x")
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return "" + os.environ.get("ANSWER", "")
"""


@pytest.fixture
def command(data, tmp_path):
    for name, text in {"mine.py": SYSTEM, "neighbour.py": "PREFIX = 1", "weights.txt": "1", "model.onnx": "1"}.items():
        (tmp_path / name).write_text(text)
    return ["evaluate", str(data.directory), "--system", "mine.py:read", "--split", "all", "--out", "run"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_resumes(command, tmp_path, capfd, signal_number):
    calls = tmp_path / "calls.log"
    process = subprocess.Popen([sys.executable, "-m", "foxing", *command], env=os.environ | {"PAUSE": "0.1"})
    while not calls.exists() or len(calls.read_text()) < 30:
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(signal_number)
    assert process.wait() == (130 if signal_number == signal.SIGINT else -signal_number)
    with pytest.raises(foxing.InputError, match="not finished"):
        open_run("run")
    time.sleep(0.5)
    calls.write_text("")
    capfd.readouterr()
    assert main([*command, "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result == json.loads((tmp_path / "run/run.json").read_text())
    assert (result["overall"]["samples"], result["overall"]["failures"]) == (60, 0)
    assert len(calls.read_text()) < 50


def test_changed_system_or_dataset_prevents_resume(command, tmp_path, monkeypatch, capsys):
    assert main(command) == main(command) == 0
    for name in ("mine.py", "neighbour.py", "weights.txt", "model.onnx"):
        before = (tmp_path / name).read_text()
        (tmp_path / name).write_text(before + " ")
        assert main(command) == 2
        assert f"{name} changed" in capsys.readouterr().err
        (tmp_path / name).write_text(before)
    monkeypatch.setenv("ANSWER", "other")
    assert main(command) == 2
    assert "returned a different prediction" in capsys.readouterr().err
    foxing.generate(RECIPES["pages"], "other", seed=1, workers=1)
    assert main([command[0], "other", *command[2:]]) == 2
    assert main([*command, "--overwrite"]) == 0
    assert {result.prediction for result in open_run("run").iter_results()} == {"other"}


def test_function_hash_covers_code_and_closure(data):
    def make_system(unused):
        return lambda image: "a" if unused else "a"  # noqa: RUF034

    evaluate(data, make_system(1), out="run")
    assert evaluate(data, make_system(1), out="run").samples == 12
    with pytest.raises(foxing.InputError, match="another version"):
        evaluate(data, make_system(2), out="run")


def test_plugin_hash_depends_on_parameter_values(data):
    # equal values, but different sets of explicitly set fields
    first = Sauvola(k=0.3)
    second = Sauvola(k=0.3, window=75)
    evaluate(data, first, out="run", workers=0)
    assert evaluate(data, second, out="run", workers=0, resume=True).samples == 12
    with pytest.raises(foxing.InputError, match="another version"):
        evaluate(data, Sauvola(window=9), out="run", workers=0, resume=True)


def test_evaluate_accepts_a_non_utf8_path(tmp_path):
    directory = tmp_path / os.fsdecode(b"caf\xe9")
    write_small_scan(directory / "a.png", 0)
    (directory / "a.txt").write_text("a")
    evaluate(directory, lambda image: "a", out=tmp_path / "run", name=directory.name, workers=0)
    run = open_run(tmp_path / "run")
    assert (run.system, list(run.data.iter_ids())) == ("caf\\xe9", ["a"])
    with pytest.raises(foxing.InputError, match="not UTF-8"):
        find_break(lambda image: "a", directory, out=tmp_path / "found", workers=0)


def test_resume_discards_or_rejects_unverifiable_predictions(data, tmp_path):
    evaluate(data, "otsu", out="here", workers=0)
    with pytest.raises(foxing.InputError, match="file access is not tracked"):
        evaluate(data, "otsu", out="here", workers=0)
    assert evaluate(data, "sh -c 'cat helper' {image}", out="run").failures == 12
    (tmp_path / "helper").write_text("fixed")
    assert evaluate(data, "sh -c 'cat helper' {image}", out="run").failures == 0
    files = [tmp_path / f"{seed}.png" for seed in range(9)]
    for seed, file in enumerate(files):
        write_small_scan(file, seed)
    table = datasets.Dataset.from_dict({"image": list(map(str, files)), "text": ["a"] * 9}).cast_column(
        "image", datasets.Image()
    )
    evaluate(table, "true {image}", out="table")
    write_small_scan(files[1], 99)
    with pytest.raises(foxing.InputError, match="on other data"):
        evaluate(table, "true {image}", out="table")


def test_command_terminates_when_foxing_is_killed(data, tmp_path):
    system = "sh -c 'while true; do echo >> alive; sleep 0.05; done' {image}"
    process = subprocess.Popen(
        [sys.executable, "-m", "foxing", "evaluate", data.directory, "--system", system],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    while not (tmp_path / "alive").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    process.wait()
    time.sleep(1.5)
    (tmp_path / "alive").unlink()
    time.sleep(0.3)
    assert not (tmp_path / "alive").exists()


def test_run_is_rescored_without_its_system(data, tmp_path, capsys):
    first = evaluate(data, make_oracle_system(data, lambda s: f"**{s.text.upper()}**"), out="run")
    assert first.scores["cer"] > 0.5
    assert main(["score", "run", "--task", "ocr:profile=plain,ignore=case", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["overall"]["cer"] == 0
    assert score(data, "run").scores == first.scores
    with pytest.raises(foxing.InputError, match="other images"):
        score(foxing.generate(RECIPES["pages"], "other", seed=1, workers=1), "run")
    assert score(data.where(subset="noise-5"), "run", out="kept").samples == 4
    with pytest.raises(foxing.InputError, match="other images"):
        score("other", "run", out="kept", overwrite=True)
    assert open_run("kept").samples == 4


def test_unrelated_output_directory_is_not_overwritten(data, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.tex").write_text("x")
    with pytest.raises(foxing.InputError, match="is not a run"):
        evaluate(data, "otsu", out="mine", overwrite=True)
    (tmp_path / "mine/run.sqlite").write_text("not a database, though long enough to be taken for one" * 9)
    with pytest.raises(foxing.InputError, match="foxing generate archive"):
        evaluate("archive", "otsu")
    with pytest.raises(foxing.InputError, match="damaged"):
        open_run("mine")
