"""The recorded level is the amount of degradation, at every resolution."""

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import make_typeset_page
from foxing.degrade.levels import LEVELS, RELATIVE_STRENGTH_CURVE, LevelCurve

SHAPE_CHANGING = ["defocus", "motion_blur", "resolution", "jpeg", "sensor_noise", "salt_and_pepper", "dithering"]
SHAPE_CHANGING += ["kanungo", "toner", "fax", "scanner", "ink_spread", "letterpress", "ink_spots"]


def make_page(dpi):
    return foxing.Sample(make_typeset_page(width=70, height=40, dpi=dpi, font_size=11, headings=0).image)


def get_history(name, dpi=300, seed=1, **parameters):
    return foxing.degradation(name, **parameters)(make_page(dpi), seed=seed).history[0].values


def measure_similarity(name, level, dpi):
    """The correlation with the clean page, at one size and in the frequency band of the strokes."""
    clean = make_page(dpi)
    bands = []
    for sample in (clean, foxing.degradation(name, level=level)(clean, seed=1)):
        image = np.float32(cv2.resize(sample.image, (826, 472)))
        bands.append((cv2.GaussianBlur(image, (0, 0), 2) - cv2.GaussianBlur(image, (0, 0), 5)).ravel())
    return np.corrcoef(*bands)[0, 1]


@pytest.mark.parametrize("curve", [(0, 0.6, 3, 8), (16, 6, 3, 2)])
def test_find_level_inverts_linear_interpolation(curve):
    for level in np.linspace(0, 5, 21):
        value = np.interp(level, LEVELS, curve)
        assert LevelCurve(curve).evaluate_level(level) == pytest.approx(value)
        assert LevelCurve(curve).evaluate_array(np.array([level])) == pytest.approx([value])
        assert LevelCurve(curve).find_level(value) == pytest.approx(level)


def test_relative_strength_is_exactly_a_third_of_the_level():
    for level in np.linspace(0, 5, 51):
        assert RELATIVE_STRENGTH_CURVE.evaluate_level(level) == level / 3


def test_find_level_clamps_and_takes_the_start_of_a_plateau():
    assert [LevelCurve((16, 6, 2, 2)).find_level(value) for value in (64, 2, 1)] == [0, 3, 5]


@pytest.mark.parametrize(
    ("name", "parameters", "expected_level"),
    [
        ("rotation", {"angle": -0.03}, 0.05),
        ("rotation", {"angle": 0.03, "level": 5}, 0.05),
        ("rotation", {"angle": 90}, 5),
        ("rotation", {"expand": False}, 3),
        ("defocus", {"strokes": 0.14}, 0.5),
        ("letterpress", {"squash": 0.2}, 3),  # starvation is still at level 3
        ("letterpress", {"squash": 0.9, "level": 1}, 5),
        ("kanungo", {"alpha0": 0, "beta0": 0, "eta": 0}, 0.01),  # it still binarises
        ("rotation", {"angle": 3, "level": 0}, 0),
    ],
)
def test_level_is_derived_from_given_parameters(name, parameters, expected_level):
    assert get_history(name, **parameters)["level"] == pytest.approx(expected_level)


@pytest.mark.parametrize(("name", "nominal_angle"), [("rotation", 3), ("skew", 5)])
def test_sampled_angle_has_a_random_sign_and_a_narrow_range(name, nominal_angle):
    angles = np.array([get_history(name, dpi=90, seed=seed)["angle"] for seed in range(30)])
    assert set(np.sign(angles)) == {-1, 1}
    assert np.abs(angles) == pytest.approx(0.95 * nominal_angle, abs=0.05 * nominal_angle)


def test_row_level_follows_a_sampled_angle():
    recipe = {"source": {"kind": "lines"}, "steps": [{"model": "rotation", "angle": {"min": -0.6, "max": 0.6}}]}
    for sample in foxing.stream(recipe, count=10):
        assert sample.level == pytest.approx(abs(sample.history[0].values["angle"]) / 0.6, abs=0.01)


@pytest.mark.parametrize(
    ("name", "key"), [("scanner", "jitter"), ("sensor_noise", "sigma"), ("salt_and_pepper", "share"), ("fax", "slip")]
)
def test_unitless_parameters_are_the_same_at_every_resolution(name, key):
    assert get_history(name, dpi=90, level=5)[key] == get_history(name, dpi=300, level=5)[key]


@pytest.mark.parametrize(("name", "key"), [("defocus", "sigma"), ("motion_blur", "length")])
@pytest.mark.parametrize("dpi", [100, 150])
def test_blur_is_proportional_to_the_resolution(name, key, dpi):
    assert get_history(name, dpi=dpi)[key] / dpi == pytest.approx(get_history(name)[key] / 300, rel=0.3)


@pytest.mark.parametrize("name", SHAPE_CHANGING)
def test_level_1_is_mild_on_a_coarse_page(name):
    is_bilevel = name in ("kanungo", "toner", "fax", "scanner")  # thresholding alone thickens a stroke of one pixel
    assert measure_similarity(name, 1, dpi=100) > (0.92 if is_bilevel else 0.97)


@pytest.mark.parametrize("name", SHAPE_CHANGING)
def test_level_5_is_no_milder_on_a_coarse_page(name):
    assert measure_similarity(name, 5, dpi=100) < measure_similarity(name, 5, dpi=300) + 0.03
