import resource
import time

import numpy as np
import pytest
from sklearn.datasets import load_digits

import foxing
from fixtures.clustering_data import RECIPES, generate_blobs
from fixtures.samples import require_public_data
from foxing_eval import evaluate
from foxing_eval.baselines.interactive.methods import InteractiveBirch
from foxing_eval.harness.data import open_data
from foxing_eval.harness.estimators import PixelFeatures
from foxing_eval.harness.features import compute_feature_matrix
from foxing_eval.protocols import simulate_feedback

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize(("count", "classes", "rounds"), [(1000, 10, 50), (9000, 101, 50), (100_000, 101, 5)])
def test_speed_of_feedback(count, classes, rounds, benchmark, report):
    simulate_feedback(*generate_blobs(300, 3), 2)
    data = generate_blobs(count, classes)
    result = benchmark.pedantic(lambda: simulate_feedback(*data, rounds), rounds=1)
    user_seconds = (benchmark.stats["mean"] - sum(result.seconds)) / rounds
    report(
        f"{benchmark.stats['mean']:.1f} s in all; start {result.seconds[0]:.1f} s; slowest round "
        f"{max(result.seconds[1:]) + user_seconds:.2f} s; V {result.v_measure[0]:.2f} to {result.v_measure[-1]:.2f}; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
    )
    assert result.v_measure[-1] >= result.v_measure[0]


class FeedbackIgnoringBirch(InteractiveBirch):
    """The control: the same search with the feedback discarded."""

    def revise(self, feedback):
        return super().revise([])


@pytest.mark.parametrize("name", ["digits", "15 symbols", "75 symbols", "scenes"])
def test_strategies(name, benchmark, report, tmp_path):
    features, labels = load_digits(return_X_y=True)
    if name != "digits":
        recipe, count, label = ("scenes", 960, "type") if name == "scenes" else ("symbols", 2250, "symbol")
        data = open_data(foxing.generate(RECIPES[recipe], tmp_path / "d", count=count, workers=1))
        pixels = PixelFeatures((16, 16), False) if recipe == "symbols" else PixelFeatures((8, 8), True)
        features = compute_feature_matrix(data, pixels)
        labels = [sample_labels[label] for sample_labels in data.iter_labels()]
    if name == "15 symbols":
        is_selected = np.isin(labels, np.unique(labels)[:15])
        features = features[is_selected]
        labels = np.array(labels)[is_selected]

    def run_study(title, features, **options):
        runs = [simulate_feedback(features, labels, 50, seed, **options) for seed in range(3)]
        curves = np.array([run.v_measure for run in runs])
        seconds = np.mean([sum(run.seconds) for run in runs])
        curve = curves.mean(axis=0)
        spread = curves.mean(axis=1).std(ddof=1)
        report(f"{title}: {curve[[0, 3, 10, 50]].round(2)}, mean {curve.mean():.3f} ± {spread:.3f}, {seconds:.1f} s")
        return curve

    for guided in ("true", "false"):
        for method in (*(f"birch:strategy={strategy}" for strategy in range(1, 7)), "hmrf:strategy=6"):
            run_study(f"{method},guided={guided}", features, system=f"{method},guided={guided}")
    run_study("no feedback", features, system=FeedbackIgnoringBirch())
    run_study("5% mistakes", features, mistakes=0.05)
    if name == "scenes":
        run_study("rgsift", compute_feature_matrix(data, "rgsift"))
    curve = benchmark.pedantic(lambda: run_study("default", features), rounds=1)
    assert curve[-1] >= curve[0] + (0.05 if name == "75 symbols" else 0.1)


# From docs/clustering.md: the mean average precision by level on typeset pages, and on the real page.
EXPECTED_WORD_SPOTTING_SCORES = {
    "templates": ({0: 0.985, 2: 0.972, 4: 0.915}, 0.849),
    "invariants": ({0: 0.992, 2: 0.866, 4: 0.717}, 0.698),
    "invariants:joined=true": ({0: 0.973, 2: 0.776, 4: 0.557}, 0.644),
}


def test_word_spotting(benchmark, report, tmp_path):
    pages = foxing.generate(RECIPES["pages"], tmp_path / "d", workers=1)
    real = [foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif"))]
    for system, (expected_by_level, expected_real) in EXPECTED_WORD_SPOTTING_SCORES.items():
        run = evaluate(pages, system=system, workers=0)
        scores = {level: round(part.scores["map"], 3) for (_, level), part in run.by_subset_and_level().items()}
        real_score = evaluate(real, system=system, workers=0).scores["map"]
        report(f"{system}: {scores}, real {real_score:.3f}")
        for level, expected in expected_by_level.items():
            assert scores[level] >= expected - 0.04
        assert real_score >= expected_real - 0.04
    assert not benchmark.pedantic(lambda: evaluate(real, system="invariants", workers=0), rounds=1).failures
