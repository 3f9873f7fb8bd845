from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.symbol_data import SYMBOL_NAMES, render_symbol_image
from foxing.imaging.ink import analyse_ink
from foxing.recipes.plan import Plan
from foxing.recipes.recipe import load_recipe

SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 20"><path d="M2 2H38V18Z"/></svg>'


def generate_symbol(**source):
    return foxing.stream({"source": {"kind": "symbols", **source}})[0]


def compute_iou(first_mask, second_mask):
    return (first_mask & second_mask).sum() / (first_mask | second_mask).sum()


def test_symbols_are_distinct_under_rotation_and_reflection():
    inks = np.array([render_symbol_image(name, 128) == 0 for name in SYMBOL_NAMES], np.float32)
    flat = inks.reshape(150, -1)
    areas = inks.sum(axis=(1, 2))
    for rotated in (np.rot90(variant, turns, (1, 2)) for variant in (inks, inks[:, ::-1]) for turns in range(4)):
        intersection = flat @ rotated.reshape(150, -1).T
        assert (intersection / (areas + areas[:, None] - intersection))[~np.eye(150, dtype=bool)].max() < 0.95


def test_recipe_matches_published_protocol():
    plan = Plan(load_recipe("symbols"))
    copies = Counter(
        (subset, plan.get_item(plan.series[subset, split], index).content[0])
        for (subset, split), count in plan.count_rows(45_000).items()
        for index in range(count)
    )
    assert len(copies) == 10 * 150
    assert set(copies.values()) == {30}
    for sample in foxing.stream("symbols", count=10):
        kind = sample.subset[:-2]
        values = sample.history[0].values
        clean = sample.masks["ink"]
        assert values[kind] == pytest.approx(2 ** (-2 * sample.level), rel=0.03)
        gained = ((sample.image == 0) & ~clean).sum()
        lost = ((sample.image > 0) & clean).sum()
        assert (gained == 0, lost == 0) == (kind == "alpha", kind == "beta")
        assert np.array_equal(analyse_ink(np.uint8(255) * ~clean).mask, clean)


def test_rotation_scale_and_pen_take_effect():
    upright = generate_symbol(only="door")
    assert upright.labels == {"symbol": "door"}
    assert np.array_equal(upright.masks["ink"], upright.image == 0)
    assert compute_iou(generate_symbol(only="door", rotation=90).masks["ink"], np.rot90(upright.masks["ink"])) > 0.85
    full_width, half_width = (
        cv2.boundingRect(generate_symbol(only="door", scale=s).masks["ink"].view(np.uint8))[2] for s in (1, 0.5)
    )
    assert half_width == pytest.approx(full_width / 2, abs=2)
    assert generate_symbol(only="window", size=500, pen=0.02).masks["ink"][:, 250].sum() == pytest.approx(10, abs=1)


def test_distortion_is_monotonic_and_stays_in_frame():
    distances = cv2.distanceTransform(generate_symbol(only="boiler").image, cv2.DIST_L2, 5)
    mean_distances = [
        distances[generate_symbol(only="boiler", distortion=amount).masks["ink"]].mean() for amount in (0, 0.3, 1)
    ]
    assert mean_distances[0] == 0 < mean_distances[1] < mean_distances[2]
    source = {"kind": "symbols", "size": 64, "distortion": 1, "rotation": {"min": 0, "max": 360}}
    for sample in foxing.stream({"source": source}, count=150):
        assert sample.masks["ink"].sum() == sample.masks["ink"][1:-1, 1:-1].sum() > 0


def test_model_is_independent_of_file_format(tmp_path):
    door = render_symbol_image("door")
    transparent = np.dstack([0 * door] * 3 + [255 - door])
    forms = {
        "a.png": door,
        "b.JPG": door,
        "c.png": 255 - door,
        "d.png": transparent,
        "e.tif": door.astype(np.uint16) * 200,
    }
    forms |= {"f.png": np.pad(door, ((90, 0), (0, 200)), constant_values=255), "sub/é.bmp": np.dstack([door] * 3)}
    (tmp_path / "sub").mkdir()
    for name, pixels in forms.items():
        Image.fromarray(pixels).save(tmp_path / name)
    samples = list(foxing.stream({"source": {"kind": "symbols", "rotation": 90}}, input=tmp_path, count=7))
    assert sorted(sample.labels["symbol"] for sample in samples) == [*"abcdef", "sub/é"]
    assert min(compute_iou(sample.masks["ink"], samples[0].masks["ink"]) for sample in samples) > 0.8
    assert cv2.distanceTransform(np.rot90(door).copy(), cv2.DIST_L2, 5)[samples[0].masks["ink"]].max() < 4


def test_filled_svg_stays_filled(tmp_path):
    (tmp_path / "wedge.svg").write_text(SVG)
    side = 2 * 0.45 * 512 / np.hypot(36, 16)
    assert generate_symbol(models=tmp_path, size=512).masks["ink"].sum() == pytest.approx(
        36 * 16 / 2 * side**2, rel=0.03
    )


def test_invalid_models_are_reported(tmp_path):
    Image.new("L", (20, 20), 255).save(tmp_path / "blank.png")
    (tmp_path / "cut.svg").write_text(SVG[:30])
    with pytest.raises(foxing.InputError, match=r"(?s)blank.png: has no ink.*cut.svg: cannot be read"):
        generate_symbol(models=tmp_path)
    (tmp_path / "blank.svg").write_text(SVG)
    with pytest.raises(foxing.InputError, match="the model of 'blank' too"):
        generate_symbol(models=tmp_path)
    with pytest.raises(foxing.InputError, match="did you mean 'resistor'"):
        generate_symbol(only="resister")


def test_kanungo_preserves_solid_areas(tmp_path):
    (tmp_path / "wedge.svg").write_text(SVG)
    for sample in foxing.stream("symbols", input=tmp_path, count=10):
        assert sample.subset.startswith("alpha") or not sample.image[sample.masks["ink"]].any()
