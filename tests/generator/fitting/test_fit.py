import json
import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import make_typeset_page, require_public_data
from foxing.cli import main
from foxing.fitting.fit import fit
from foxing.fitting.global_features import measure_global_features
from foxing.fitting.jpeg_quality import estimate_jpeg_quality
from foxing.fitting.layout import analyse_layout


def make_degraded_page(seed=0, source=(), **levels):
    steps = [
        {"model": model, **(keys if isinstance(keys, dict) else {"level": keys})} for model, keys in levels.items()
    ]
    return foxing.Pipeline(steps)(make_typeset_page(seed, **dict(source)), seed)


def test_fit_recovers_known_levels():
    levels = {"uneven_light": 2, "defocus": 2, "sensor_noise": 1.5}
    result = fit([make_degraded_page(seed, **levels) for seed in range(3)])
    assert {model: result.level(model) for model in levels} == pytest.approx(levels, abs=0.5)
    assert max(result.level(model) for model in ("bleed_through", "foxing", "line_warp")) < 0.5


@pytest.mark.parametrize("points", [7, 12, 17])
def test_line_pitch_is_measured(points):
    layout = analyse_layout(
        make_degraded_page(2, {"font_size": points, "line_spacing": 1.6, "headings": 0}, ink_spots=3).image
    )
    assert layout.pitch == pytest.approx(1.6 * points * 300 / 72, rel=0.02)


@pytest.mark.parametrize("angle", [-6, -0.5, 2])
def test_skew_angle_is_recovered(angle):
    image = make_degraded_page(rotation={"angle": angle}).image
    assert measure_global_features(image, analyse_layout(image)).steps["rotation"]["angle"] == pytest.approx(
        angle, abs=0.12
    )


def test_line_warp_is_recovered():
    image = make_degraded_page(line_warp={"level": 3, "shape": "wave"}).image
    parameters = measure_global_features(image, analyse_layout(image)).steps["line_warp"]
    assert parameters == {"shape": "wave", "level": pytest.approx(3, abs=0.5)}


@pytest.mark.parametrize("quality", [None, 20, 50, 75, 90])
def test_jpeg_quality_is_read_from_the_pixels(quality, tmp_path):
    image = make_degraded_page(defocus=1, sensor_noise=1).image
    if quality:
        Image.fromarray(image).save(tmp_path / "page.jpg", quality=quality)
        image = np.asarray(Image.open(tmp_path / "page.jpg"))
    assert estimate_jpeg_quality(image) == (quality and pytest.approx(quality, abs=2))


def test_fit_matches_colour_and_bleed_through_of_real_page():
    real = foxing.load(require_public_data("binarisation/dibco2011/PR2.png"))
    result = fit([real])
    synthetic = foxing.stream(result.recipe)[0]
    assert synthetic.size == pytest.approx(real.size, rel=0.08)
    assert np.median(synthetic.image, axis=(0, 1)) == pytest.approx(np.median(real.image, axis=(0, 1)), abs=12)
    assert result.level("bleed_through") > 1.5


def test_command_warns_of_blank_too_few_and_mixed_scans(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scans").mkdir()
    small = {"dpi": 150, "font_size": 12}
    cv2.imwrite("scans/grey.png", make_degraded_page(0, small, sensor_noise=1).image)
    cv2.imwrite("scans/fax.png", make_degraded_page(1, small, kanungo=1).image)
    cv2.imwrite("scans/leaf.png", np.full((400, 300), 230, np.uint8))
    assert main(["fit", "scans", "--font", "cardo", "--json"]) == 0
    stdout, stderr = capsys.readouterr()
    assert "leaf.png: is blank" in stderr
    assert "too few" in stderr
    assert "mixed" in stderr
    recipe = tomllib.loads((tmp_path / "recipe.toml").read_text())
    assert recipe == json.loads(stdout)["recipe"]
    grey_level_counts = {
        sample.subset: len(np.unique(sample.image)) for sample in foxing.stream("recipe.toml", count=2)
    }
    assert sorted(grey_level_counts.values())[0] == 2
    assert sorted(grey_level_counts.values())[1] > 2
    assert Image.open("recipe.png").width > 1000
    assert main(["fit", "scans"]) == 2
    assert "already exists" in capsys.readouterr().err


def test_pages_without_text_raise_input_error():
    blank = foxing.Sample(np.full((500, 400), 235, np.uint8), id="leaf")
    grainy = replace(foxing.Pipeline(["paper_texture", "foxing"])(blank, 0), id="spotted")
    with pytest.raises(foxing.InputError, match=r"(?s)leaf: is blank.*spotted: .*negative: is light on dark"):
        fit([blank, grainy, foxing.Sample(255 - make_typeset_page().image, id="negative")])
