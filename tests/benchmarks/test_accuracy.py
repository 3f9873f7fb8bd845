"""The accuracy figures of docs/figures.md, on whole A4 pages."""

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import (
    add_word_id_mask,
    make_dot_grid,
    make_typeset_page,
    measure_dot_errors,
    measure_spot_label_accuracy,
    measure_word_ink_coverage,
    require_public_data,
)
from fixtures.scene_domains import compute_pizza_labels, get_class_labels
from fixtures.score_simulation import SCORE_DISTRIBUTIONS, simulate_intervals, simulate_regression_checks
from foxing.degrade import InkSpots, Paper3D
from foxing.rendering.paper_3d.catalogue import load_catalogue
from foxing.rendering.paper_3d.metrics import measure_distortion
from foxing_eval import evaluate

A4 = {"width": 210, "height": 297}
SHEETS = [Paper3D(sheet=sheet, level=level) for sheet in load_catalogue() for level in (1, 2, 3, 4, 5)]


def test_keypoint_error(benchmark, report):
    dots = make_dot_grid(2480, 3508)
    errors = benchmark.pedantic(
        lambda: [measure_dot_errors(model(dots, seed=seed)) for seed, model in enumerate(SHEETS)]
    )
    mean = max(map(np.mean, errors))
    tail = max(np.percentile(sheet_errors, 99) for sheet_errors in errors)
    report(f"worst of {len(errors)} sheets: mean {mean:.3f} px, 99% within {tail:.3f} px")
    assert mean < 0.1
    assert tail < 0.5


def test_word_ink_coverage(benchmark, report):
    labelled = add_word_id_mask(make_typeset_page(**A4))
    worst = benchmark.pedantic(
        lambda: min(measure_word_ink_coverage(m(labelled, seed=seed)) for seed, m in enumerate(SHEETS))
    )
    report(f"worst of {len(SHEETS)} sheets: {worst:.4%} inside")
    assert worst >= 0.999


def test_edge_strain(benchmark, report):
    views = (m.sample_view((2480, 3508), np.random.default_rng(seed))[0] for m in SHEETS[4::5] for seed in range(100))
    metrics = benchmark.pedantic(lambda: [measure_distortion(view.sheet) for view in views])
    mean, tail = (max(sheet_metrics[key] for sheet_metrics in metrics) for key in ("mean_strain", "strain_99"))
    report(f"worst of {len(metrics)} sheets at level 5: mean {mean:.2%}, 99% under {tail:.2%}")
    assert mean < 0.005
    assert tail < 0.02


def test_spot_label_accuracy(benchmark, report):
    def measure_accuracy(clean, level):
        grey = cv2.cvtColor(clean.image, cv2.COLOR_RGB2GRAY) if clean.image.ndim == 3 else clean.image
        otsu = cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0] + 0.5
        return measure_spot_label_accuracy(clean, InkSpots(level=level)(clean, seed=level), otsu)

    scans = [foxing.load(path) for path in sorted(require_public_data("page/ocrd_gt").glob("*.jpg"))]
    pages = [make_typeset_page(seed, **A4) for seed in range(4)]
    typeset, real = benchmark.pedantic(
        lambda: [
            min(measure_accuracy(clean, level) for clean in group for level in (1, 3, 5)) for group in (pages, scans)
        ]
    )
    report(f"worst page: {typeset:.1%} typeset, {real:.1%} scanned")
    assert min(typeset, real) >= 0.95


def test_tesseract_by_spot_type(benchmark, report, tmp_path):
    kinds = ("isolated", "connected", "disconnecting")
    subsets = [{"name": kind, "family": "spots", "steps": [{"model": "ink_spots", kind: 1}]} for kind in kinds]
    dataset = foxing.generate({"subsets": subsets, "splits": {"test": 1}, "count": 36}, tmp_path)
    run = benchmark.pedantic(lambda: evaluate(dataset, "tesseract"))
    rates = [part.scores["cer"] for part in run.by_subset_and_level().values()]
    report(", ".join(f"{kind} {rate:.2%}" for kind, rate in zip(kinds, rates, strict=True)))
    assert rates == sorted(rates)


def test_pizza_labels_from_stored_masks(benchmark, report, tmp_path):
    pizzas = foxing.generate("pizzaiolo", tmp_path)
    error_count = benchmark.pedantic(
        lambda: sum(get_class_labels(sample) != compute_pizza_labels(sample) for sample in pizzas)
    )
    report(f"{error_count} of {len(pizzas)} scenes have a wrong count or label")
    assert error_count == 0


@pytest.mark.parametrize(("recipe", "count"), [("pizzaiolo", 32), ("trains", 60)])
def test_labels_agree_with_hermit(benchmark, report, tmp_path, recipe, count):
    foxing.generate(recipe, tmp_path, count=480)
    errors = benchmark.pedantic(lambda: foxing.verify(tmp_path, reasoner=count))
    report(f"{len(errors)} disagreements in {count} scenes")
    assert errors == []


# From docs/figures.md: the false positive rate, and the power at regressions of 3 and 6 points.
EXPECTED_REGRESSION_CHECK_RATES = {
    (5, "normal"): (0.043, 0.27, 0.82),
    (12, "normal"): (0.005, 0.40, 1.0),
    (60, "normal"): (0.0, 1.0, 1.0),
    (5, "skewed"): (0.117, 0.40, 0.86),
    (12, "skewed"): (0.04, 0.45, 0.91),
    (60, "skewed"): (0.0, 0.83, 1.0),
}
POWER_MARGIN = 0.1  # covers the sampling error of 300 trials and of the documented figure


@pytest.mark.parametrize(("source_count", "distribution"), EXPECTED_REGRESSION_CHECK_RATES)
def test_regression_check_error_rates(benchmark, report, source_count, distribution):
    def simulate_checks(loss, trial_count):
        return simulate_regression_checks(source_count, 6, loss, 0.01, trial_count, distribution)

    false_positive_rate, detectable = benchmark.pedantic(simulate_checks, (0, 1000), rounds=1)
    power_at_3, power_at_6, power_at_detectable = (simulate_checks(loss, 300)[0] for loss in (0.03, 0.06, detectable))
    report(
        f"false positives {false_positive_rate:.1%}; power {power_at_3:.1%} at 3 points, {power_at_6:.1%} at 6, "
        f"and {power_at_detectable:.1%} at the minimum detectable regression of {detectable:.1%}"
    )
    expected_rate, expected_at_3, expected_at_6 = EXPECTED_REGRESSION_CHECK_RATES[source_count, distribution]
    assert false_positive_rate <= expected_rate + 0.02
    assert power_at_3 >= expected_at_3 - POWER_MARGIN
    assert power_at_6 >= expected_at_6 - POWER_MARGIN
    assert power_at_detectable >= 0.8 - POWER_MARGIN


@pytest.mark.parametrize("distribution", SCORE_DISTRIBUTIONS)
def test_intervals(benchmark, report, distribution):
    counts = (10, 20, 60, 200)
    results = benchmark.pedantic(lambda: [simulate_intervals(distribution, count, 1500) for count in counts], rounds=1)
    for count, (coverage, width, student_width) in zip(counts, results, strict=True):
        report(f"{count} sources: coverage {coverage:.1%}, width {width:.1%}, {width / student_width:.1f} × Student's")
        assert coverage >= 0.93
