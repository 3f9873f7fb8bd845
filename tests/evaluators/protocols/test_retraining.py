import runpy
from dataclasses import replace
from itertools import groupby, product

import cv2
import numpy as np
import pytest
from scipy.stats import permutation_test

import foxing
from fixtures.samples import ROOT, make_typeset_page
from foxing.cli import main
from foxing.fitting.pages import load_pages
from foxing_eval import evaluate, metrics
from foxing_eval.baselines.error_prediction import ErrorPredictor
from foxing_eval.baselines.pixel_classifier import PixelClassifier
from foxing_eval.baselines.thresholds import Otsu
from foxing_eval.protocols.augmented import Augmented, merge_predictions
from foxing_eval.protocols.retraining import compute_sign_flip_p_value, retrain


def create_degraded_page(seed, *steps):
    return replace(foxing.Pipeline(steps)(make_typeset_page(seed, width=60, height=40, dpi=150), seed), id=f"p{seed}")


def test_degraded_copies_share_source_id(tmp_path):
    (scans := tmp_path / "all/scans").mkdir(parents=True)
    for seed in range(2):
        cv2.imwrite(str(scans / f"p{seed}.tif"), create_degraded_page(seed).image)
    assert main(["degrade", str(scans), "--with", "fading", "--out", str(tmp_path / "out"), "--workers", "1"]) == 0
    assert [entry.source_id for entry in load_pages(tmp_path / "out", 9)] == ["p0.tif", "p1.tif"]
    for file in (tmp_path / "out").glob("p*"):
        file.rename(tmp_path / "all" / f"aged-{file.name}")
    sources = {entry.id: entry.source_id for entry in load_pages(tmp_path / "all", 9, by_unit=True)}
    assert sources["aged-p0.png"] == sources["scans/p0.tif"] != sources["aged-p1.png"] == sources["scans/p1.tif"]


def test_no_copy_of_the_test_page_is_trained_on():
    pages = [create_degraded_page(seed) for seed in range(3)]
    calls = []
    pages.append(replace(create_degraded_page(3), source_id="p2"))

    def train_system(images, masks):
        calls.append(
            training_indices := [
                next(index for index, p in enumerate(pages) if (p.masks["ink"] == m).all()) for m in masks
            ]
        )

        def predict(image):
            (test_index,) = (index for index, entry in enumerate(pages) if (entry.image == image).all())
            assert test_index not in training_indices
            assert test_index < 2 or not {2, 3} & set(training_indices)
            return pages[test_index].masks["ink"]

        return predict

    study = retrain(pages, train_system, "binarisation", models=["fading"], ratios=[2])
    assert study.errors == study.arms[0].gains == study.arms[0].control_gains == [0, 0, 0]
    assert list(map(len, calls)) == [3, 3, 2, 9, 9, 6, 9, 9, 6]
    assert study.least_p == 0.25


def test_gain_is_error_reduction():
    def train_system(images, masks):
        return Otsu() if len(images) > 2 else lambda image: np.zeros(image.shape, bool)

    study = retrain(
        [create_degraded_page(seed) for seed in range(3)], train_system, "binarisation", models=["fading then elastic"]
    )
    assert study.errors == [1, 1, 1]
    assert min(study.arms[0].gains) > 0.8
    assert study.arms[0].p_value_to_control == 1


@pytest.mark.parametrize("count", [4, 9, 20])
def test_sign_flip_matches_two_sided_permutation_test(count):
    gains = np.random.default_rng(count).normal(0.4, 1, count)
    expected = permutation_test([gains], np.mean, permutation_type="samples", random_state=0).pvalue
    assert compute_sign_flip_p_value(gains.tolist()) == pytest.approx(expected, abs=0.02 if count > 14 else 1e-9)


@pytest.mark.parametrize("gains", [[0.0, 0.0], [0.1, 0.2, -0.3, 0.1, 0.0], [0.3, 0.1, 0.2, -0.1, 0.4, 0.7]])
def test_sign_flip_matches_enumeration_with_ties(gains):
    sums = np.abs(np.array(list(product((1, -1), repeat=len(gains)))) @ np.round(np.multiply(gains, 10)))
    assert compute_sign_flip_p_value(gains) == np.mean(sums >= sums[0])


def test_pixel_classifier_outperforms_otsu_in_uneven_light():
    *training, test = (
        create_degraded_page(seed, "bleed_through", {"model": "uneven_light", "level": 5}) for seed in range(3)
    )
    classifier = PixelClassifier()([entry.image for entry in training], [entry.masks["ink"] for entry in training])
    f_measure, otsu = (
        metrics.binarisation(test.masks["ink"], predict(test.image)).f_measure for predict in (classifier, Otsu())
    )
    assert f_measure > max(88, otsu + 5)


def test_error_predictor_prefers_sauvola_in_uneven_light():
    training = [create_degraded_page(seed, {"model": "uneven_light", "level": 5 * (seed % 2)}) for seed in range(10)]
    forecast = ErrorPredictor()([entry.image for entry in training], [entry.masks["ink"] for entry in training])
    shaded = create_degraded_page(11, {"model": "uneven_light", "level": 5}).image
    clean = create_degraded_page(12).image
    assert forecast.select_binariser(shaded) == "sauvola"
    assert forecast(shaded)["otsu"] > forecast(clean)["otsu"] + 0.1


def test_command_reports_too_few_pages(tmp_path, capsys):
    for seed in range(3):
        cv2.imwrite(str(tmp_path / f"{seed}.png"), (sample := create_degraded_page(seed, "paper_texture")).image)
        cv2.imwrite(str(tmp_path / f"{seed}_gt.png"), ~sample.masks["ink"] * np.uint8(255))
    assert main(["retrain", str(tmp_path), "--learner", "error_predictor", "--with", "fading"]) == 0
    assert "3 pages prove no significance" in capsys.readouterr().out
    assert main(["retrain", str(tmp_path / "0.png")]) == 2
    assert "too few" in capsys.readouterr().err


def test_example_alignment_sums_over_all_paths():
    example = runpy.run_path(ROOT / "examples" / "line_recogniser.py")
    probabilities = np.random.default_rng(0).random((5, 3))
    states = np.array([0, 1, 0, 1, 0, 2, 0])
    ends = np.zeros(2)
    for path in product(range(3), repeat=5):
        if [letter for letter, _ in groupby(path) if letter] == [1, 1, 2]:
            ends[int(path[-1] == 0)] += probabilities[range(5), path].prod()
    actual = example["compute_entry_probabilities"].py_func(probabilities, states)[-1, -2:] * probabilities[-1, [2, 0]]
    assert actual / actual.sum() == pytest.approx(ends / ends.sum())


def test_predictions_are_merged_by_type():
    assert merge_predictions(["cat", "dog", "dog"]) == "dog"
    assert merge_predictions(["a", "b"]) == "a"
    assert merge_predictions(["tha fox", "the fox", "the f0x"]) == "the fox"
    assert merge_predictions(list(np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0]], bool))).tolist() == [True, True, False]
    assert merge_predictions([{"a": 1.0}, {"a": 0.0, "b": 1.0}]) == {"a": 0.5, "b": 0.5}
    assert merge_predictions([["a", "b"], ["a", "c"], ["c"]]) == ["a", "c"]


def test_an_augmented_system_runs_in_the_harness():
    run = evaluate([create_degraded_page(0)], Augmented("otsu"), workers=0)
    assert run.task.name == "binarisation"
    assert run.scores["f_measure"] > 0.8
    with pytest.raises(foxing.InputError, match="move the page"):
        Augmented(Otsu(), ["elastic"])(create_degraded_page(0).image)
