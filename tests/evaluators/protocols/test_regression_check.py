import json
import subprocess
import sys
from itertools import permutations

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.evaluation import RECIPES, get_cached_dataset
from fixtures.samples import SMALL_SOURCE
from fixtures.task_cases import sample_predictions, score_predictions
from foxing.cli import main
from foxing_eval import Example, check, evaluate, score
from foxing_eval.baselines.tesseract import Tesseract
from foxing_eval.protocols.baseline import Baseline, SubsetBaseline
from foxing_eval.tasks.base import TASKS


def score_truncated_text(fraction, level=None, data=None, **options):
    data = data or get_cached_dataset("pages")
    predictions = {s.id: s.text[round(fraction * len(s.text)) * (level in (None, s.level)) :] for s in data}
    return score(data, predictions, **{"split": "all", **options})


def test_regression_names_degradation_and_saves_images(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    score_truncated_text(0, out="old"), score_truncated_text(0.05, level=2, out="new")
    assert main(["check", "old", "--baseline", "base.json"]) == 2
    assert main(["check", "old", "--baseline", "base.json", "--update"]) == 0
    assert (tmp_path / "base.json").stat().st_size < 4000
    assert main(["check", "old", "--baseline", "base.json"]) == 0
    assert "detectable regression in every subset is 1.00 points" in capsys.readouterr().out
    assert main(["check", "new", "--baseline", "base.json", "--tolerance", "6%"]) == 0
    assert main(["check", "new", "--baseline", "base.json"]) == 1
    output = capsys.readouterr().out
    assert "worse on kanungo at level 2 (noise-2)" in output
    assert "level 5" not in output
    saved = sorted((tmp_path / "new/worse").glob("*.png"))
    samples = {sample.id: sample for sample in get_cached_dataset("pages").where(subset="noise-2")}
    assert len(saved) == 3
    assert all(np.array_equal(Image.open(file), samples[file.stem].image) for file in saved)
    assert main(["check", "old", "--baseline", "new", "--json"]) == 0  # an improvement passes
    assert json.loads(capsys.readouterr().out)["status"] == "passed"
    (tmp_path / "mine.json").write_text("{}")
    assert main(["check", "old", "--baseline", "mine.json", "--update"]) == 2


def test_check_without_statistical_power_is_inconclusive(tmp_path):
    single = foxing.generate(RECIPES["pages"] | {"count": 3, "splits": {"test": 1}}, tmp_path, workers=1)
    assert check(score_truncated_text(0, data=single), score_truncated_text(0, data=single)).status == "inconclusive"
    assert check(score_truncated_text(1), score_truncated_text(1)).status == "inconclusive"
    assert check(score_truncated_text(0.5), score_truncated_text(0.5), tolerance=0.6).status == "inconclusive"
    assert check(score_truncated_text(1, level=5), score_truncated_text(1, level=5)).status == "passed"
    data = get_cached_dataset("pages")
    erratic = score(data, {s.id: s.text * (not s.id.endswith("test-000001")) for s in data}, split="all")
    assert check(erratic, erratic).status == "passed"
    assert check(score_truncated_text(0), erratic).status == "passed"
    assert check(score_truncated_text(0), erratic, detect=0.02).status == "inconclusive"


@pytest.mark.parametrize("name", TASKS.list_names())
def test_an_overall_regression_above_the_tolerance_never_passes(name):
    rng = np.random.default_rng(1)
    runs = [score_predictions(name, sample_predictions(name, rng, rate)) for rate in (0, 0.1, 0.2, 0.5)]
    primary_metric, measure = runs[0].task.get_metric(None)
    regression_count = 0
    for before, now in permutations(runs, 2):
        regression = measure.sign * (before.scores[primary_metric] - now.scores[primary_metric])
        if regression > 1e-3:
            regression_count += 1
            assert check(now, before, tolerance=regression - 1e-5).status == "worse"
    assert regression_count >= 3


def make_text_examples(texts, subset_count=1):
    return [
        Example(f"page{index}-{subset}", None, text=text, source_id=f"page{index}", subset=f"subset{subset}")
        for subset in range(subset_count)
        for index, text in enumerate(texts)
    ]


PAGE_TEXT = "the quick brown fox " * 50


def test_empty_predictions_on_3_of_30_pages_fail(tmp_path):
    examples = make_text_examples([PAGE_TEXT] * 30)
    perfect = {example.id: example.text for example in examples}
    score(examples, perfect, "ocr", out=tmp_path / "old")
    score(examples, perfect | {example.id: "" for example in examples[:3]}, "ocr", out=tmp_path / "new")
    assert main(["check", str(tmp_path / "new"), "--baseline", str(tmp_path / "old"), "--tolerance", "1%"]) == 1


def test_empty_predictions_on_3_of_30_pages_of_one_subset_among_many_do_not_pass():
    examples = make_text_examples([PAGE_TEXT] * 30, subset_count=20)
    perfect = {example.id: example.text for example in examples}
    emptied = perfect | {example.id: "" for example in examples[:3]}
    assert not check(score(examples, emptied, "ocr"), score(examples, perfect, "ocr"))


@pytest.mark.parametrize(("short_text", "short_count"), [("", 2), ("", 30), ("12", 5)])
def test_hallucination_on_blank_or_nearly_blank_pages_fails(short_text, short_count):
    examples = make_text_examples([short_text] * short_count + [PAGE_TEXT] * (30 - short_count))
    perfect = {example.id: example.text for example in examples}
    run = score(examples, perfect | {example.id: "x" * 840 for example in examples[:short_count]}, "ocr")
    assert check(run, score(examples, perfect, "ocr")).status == "worse"
    if not short_text:
        expected = min(840 * short_count / max((30 - short_count) * len(PAGE_TEXT), 1), 1)
        assert run.scores["cer_capped"] == pytest.approx(expected)


def test_few_empty_or_missing_predictions_do_not_pass():
    data = get_cached_dataset("pages")
    before = score_truncated_text(0)
    emptied_ids = {sample.id for sample in data.where("test", "noise-2")}
    blank = score(data, {s.id: s.text * (s.id not in emptied_ids) for s in data}, split="all")
    assert check(blank, before).findings["noise-2"].status == "inconclusive"
    assert not check(blank, before)
    crashed = score(data, {s.id: s.text for s in data if s.id != min(emptied_ids)}, split="all")
    for measure in ("cer_capped", "cer", "runaway"):
        assert check(crashed, before, measure=measure).status == "worse"
    assert check(score_truncated_text(1), score_truncated_text(1), measure="cer").status == "inconclusive"


def test_data_change_is_distinguished_from_regression(tmp_path):
    before = score_truncated_text(0)
    for index, change in enumerate([{"seed": 1}, {"count": 66}, {"steps": [{"model": "kanungo", "eta": 1e-5}]}]):
        other = foxing.generate(RECIPES["pages"] | change, tmp_path / str(index), workers=1)
        assert check(score_truncated_text(0.5, data=other), before).status == "data changed"
    assert check(score_truncated_text(0, task="ocr:ignore=case"), before).status == "data changed"
    # The same recipe on another processor: the checksums differ, but the images are almost equal.
    baseline = Baseline.from_run(before)
    for shift, status in ((0.3, "passed"), (30, "data changed")):
        parts = {
            n: SubsetBaseline(**vars(p) | {"checksum": 1, "input_checksum": 1, "look": np.add(p.look, shift).tolist()})
            for n, p in baseline.subsets.items()
        }
        baseline.model_copy(update={"subsets": parts}).write_json(tmp_path / "moved.json")
        assert check(before, tmp_path / "moved.json").status == status


def test_tesseract_on_half_size_images_fails(tmp_path):
    recipe = {
        "source": SMALL_SOURCE | {"dpi": 130},
        "steps": ["ink_spots"],
        "subsets": [{"name": "spots", "levels": [0, 3]}],
    }
    data = foxing.generate(recipe | {"count": 40, "splits": {"test": 1}}, tmp_path, workers=1)
    full_size = evaluate(data, "tesseract", workers=0)
    assert check(evaluate(data, "tesseract", workers=0), full_size)
    half_size = evaluate(data, lambda image: Tesseract()(cv2.resize(image, None, fx=0.5, fy=0.5)), workers=0)
    assert check(half_size, full_size).status == "worse"


def test_pytest_plugin_updates_and_checks_baselines(tmp_path):
    def run_pytest(thresholds, *options):
        test = "def test_{}(robustness):\n    robustness(lambda i: i < {}, {}, task='binarisation', workers=0)\n"
        (tmp_path / "test_mine.py").write_text("".join(test.format(*t, RECIPES["pages"]) for t in thresholds.items()))
        command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run_pytest({"same": 128, "ink": 128}, "--foxing-update").returncode == 0
    assert (tmp_path / "baselines/test_mine/test_ink.json").exists()
    output = run_pytest({"same": 128, "ink": 40, "new": 128}).stdout
    assert "PASSED test_mine.py::test_same" in output
    assert "2 failed, 1 passed" in output
    assert "worse on level 0 (noise-0)" in output
    assert "run pytest --foxing-update" in output
    assert list(tmp_path.glob("foxing-failures/test_mine/test_ink/*.overlay.png"))


def test_the_pytest_plugin_fails_on_3_empty_predictions_of_30(tmp_path):
    source = """
from foxing_eval import Example

def test_ocr(robustness):
    pages = [Example(f"page{index}", index, text="some text") for index in range(30)]
    robustness(lambda index: "some text" * (index >= EMPTY_COUNT), pages, task="ocr", workers=0, tolerance=0.01)
"""
    command = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
    (tmp_path / "test_mine.py").write_text(source.replace("EMPTY_COUNT", "0"))
    subprocess.run([*command, "--foxing-update"], cwd=tmp_path, capture_output=True, check=True)
    (tmp_path / "test_mine.py").write_text(source.replace("EMPTY_COUNT", "3"))
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "went from 0.00 to 10.00" in output
    assert "1 failed" in output


def test_invalid_tolerance_or_baseline_is_rejected(tmp_path):
    run = score_truncated_text(0)
    for arguments, message in (
        ({"tolerance": -1}, "from 0"),
        ({"tolerance": 1}, "100 points"),
        ({"detect": 5}, "500 points"),
    ):
        with pytest.raises(foxing.InputError, match=message):
            check(run, run, **arguments)
    for corruption in ({"samples": 0}, {"failures": 99}, {"look": [1]}, {"value": float("nan")}):
        values = Baseline.from_run(run).model_dump()
        values["subsets"]["noise-2"] |= corruption
        (tmp_path / "base.json").write_text(json.dumps(values))
        with pytest.raises(foxing.InputError, match="is not a baseline"):
            check(run, tmp_path / "base.json")


def test_result_is_returned_when_saving_images_fails(tmp_path):
    (tmp_path / "file").touch()
    result = check(score_truncated_text(0.5), score_truncated_text(0), save=tmp_path / "file/worse")
    assert (result.status, result.saved) == ("worse", ())
    assert "could not be saved" in result.notes[0]
