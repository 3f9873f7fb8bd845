from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import foxing
from fixtures.evaluation import get_cached_dataset
from fixtures.samples import require_public_data
from fixtures.score_simulation import simulate_intervals, simulate_regression_checks
from foxing_eval import Example, compare, curves, evaluate, mce, score, tolerances
from foxing_eval.metrics.intervals import Estimate, apply_holm_correction
from foxing_eval.protocols.comparison import OVERALL
from foxing_eval.protocols.robustness import find_tolerance_level


@pytest.mark.parametrize("source_count", [5, 12, 60])
def test_intervals_on_normal_scores_are_about_as_wide_as_students(source_count):
    coverage, width, student_width = simulate_intervals("normal", source_count, 800)
    assert 0.93 <= coverage <= 0.985
    assert width < 1.35 * student_width


@pytest.mark.parametrize("distribution", ["log-normal", "Pareto", "80% zeros", "binary, 5% wrong", "90% tied at 0.2"])
@pytest.mark.parametrize("source_count", [10, 40, 200])
def test_intervals_cover_skewed_and_tied_scores(distribution, source_count):
    assert simulate_intervals(distribution, source_count, 400)[0] >= 0.93


@pytest.mark.parametrize("source_count", [10, 300])
def test_the_interval_of_a_perfect_score_is_clopper_pearsons(source_count):
    examples = [Example(f"example{index}", "a", labels={"class": "a"}) for index in range(source_count)]
    run = score(examples, {example.id: "a" for example in examples}, "classification")
    expected = stats.binomtest(source_count, source_count).proportion_ci()
    assert run.interval() == pytest.approx(expected, abs=5e-4)
    low, high = compare(run, run)[OVERALL].estimate.compute_interval()
    assert low < 0 < high


def test_interval_stays_within_metric_range():
    jackknife_values = {0: 0.0, 1: 0.02, 2: 0.02, 3: 0.04}
    low, high = Estimate(0.02, jackknife_values, (0, 1)).compute_interval()
    assert 0 < low < 0.02 < high < 1
    assert Estimate(
        0.98, {index: 1 - v for index, v in jackknife_values.items()}, (0, 1)
    ).compute_interval() == pytest.approx((1 - high, 1 - low))
    low, high = Estimate(0.02, jackknife_values, (0, np.inf)).compute_interval()
    assert 0 <= low < 0.02 < high < np.inf


def test_regression_check_has_stated_false_positive_rate_and_power():
    assert simulate_regression_checks(8, 6, 0, 0.01, 300)[0] <= 0.05
    assert (
        simulate_regression_checks(12, 6, 0.01, 0.01, 200)[0] <= 0.05
    )  # one subset regresses by exactly the tolerance
    detectable = simulate_regression_checks(12, 6, 0, 0.01, 30)[1]
    assert simulate_regression_checks(12, 6, detectable, 0.01, 150)[0] == pytest.approx(0.8, abs=0.1)


def get_source_scores(run):
    values = {}
    for result in run.iter_results(predictions=False):
        values.setdefault(result.group, []).append(result.tally["f_measure"])
    return np.mean(list(values.values()), axis=1)


def test_intervals_and_comparisons_are_students_over_sources():
    first, other = (
        evaluate(get_cached_dataset("pages"), system, "binarisation", split="all", workers=0)
        for system in ("otsu", lambda i: i < 100)
    )
    assert (first.samples, first.sources) == (60, 20)
    mean = get_source_scores(first).mean()
    error = stats.sem(get_source_scores(first))
    assert (first.compute_estimate().value, first.compute_estimate().standard_error) == pytest.approx((mean, error))
    paired = stats.ttest_rel(get_source_scores(other), get_source_scores(first))
    actual = compare(other, first)[OVERALL]
    assert actual.p_value == pytest.approx(paired.pvalue)
    assert replace(actual.estimate, bounds=(-np.inf, np.inf)).compute_interval() == pytest.approx(
        paired.confidence_interval()
    )
    assert actual.verdict == "worse"
    assert {difference.verdict for difference in compare(first, first).values()} == {"unclear"}
    with pytest.raises(foxing.InputError, match="not given the same samples"):
        compare(first, evaluate(get_cached_dataset("pages"), "otsu", workers=0))


def test_one_source_gets_no_interval():
    assert evaluate(require_public_data("binarisation/dibco2011/PR7.png"), "otsu", workers=0).interval() is None


def test_holm_correction_matches_manual_calculation():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])


@pytest.mark.parametrize(
    ("recalls", "strict", "loose"),
    [
        ([100, 96.09, 94.71, 90.53, 52.91], 4, 8),
        ([98.98, 98.87, 98.8, 98.76, 94.69], 8, 10),
        ([100, 100, 99.58, 91.87, 28.64], 6, 8),
        ([99.09, 98.80, 96.33, 66.33, 4.4], 6, 6),
        ([90, 99, 99, 99, 10], None, 8),
    ],
)
def test_tolerance_levels_match_paper(recalls, strict, loose):
    assert [find_tolerance_level([2, 4, 6, 8, 10], np.divide(recalls, 100), p) for p in (0.05, 0.2)] == [strict, loose]


def test_mce_matches_known_error_rates():
    data = get_cached_dataset("pages")

    def score_truncated_text(fractions):
        return score(data, {s.id: s.text[round(fractions[s.level] * len(s.text)) :] for s in data}, split="all")

    run = score_truncated_text({0: 0.1, 2: 0.15, 5: 0.45})
    reference = score_truncated_text({0: 0, 2: 0.4, 5: 0.8})
    assert [point.value for point in curves(run)["noise"].values()] == pytest.approx([0.1, 0.15, 0.45], abs=0.005)
    assert mce(run, reference).mean.value == pytest.approx(0.6 / 1.2, abs=0.01)
    assert mce(run, reference, relative=True).mean.value == pytest.approx(0.4 / 1.2, abs=0.01)
    assert (tolerances(run, 0.2), tolerances(run, 0.05)) == ({"noise": 2}, {"noise": None})
