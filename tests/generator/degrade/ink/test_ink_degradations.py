"""The degradations of the ink."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import foxing
from fixtures.samples import SMALL_SOURCE, make_typeset_page, require_public_data
from foxing import Sample
from foxing.degrade import BleedThrough, Fading, InkSpread, Letterpress, PhantomCharacters


def test_fading_removes_given_fraction_of_contrast():
    faded = Fading(amount=0.5, patchiness=0, grain=0)(make_typeset_page(), seed=1).image
    assert np.median(faded[make_typeset_page().image == 28]) == pytest.approx((28 + 238) / 2, abs=8)
    assert (faded[make_typeset_page().image == 238] == 238).all()


def test_faded_ink_is_brown():
    red, green, blue = Fading()(make_typeset_page(colour=True), seed=1).image[make_typeset_page().masks["ink"]].mean(0)
    assert red > green + 5 > blue + 10


def test_ink_spread_only_darkens_pixels_near_strokes():
    spread = InkSpread(level=5)(make_typeset_page(), seed=1)
    is_far_from_ink = (
        ndimage.distance_transform_edt(~make_typeset_page().masks["ink"])
        > 2.5 * spread.history[0].values["stroke_width"]
    )
    assert (spread.image <= make_typeset_page().image).all()
    assert np.array_equal(spread.image[is_far_from_ink], make_typeset_page().image[is_far_from_ink])
    assert (spread.image < 133).sum() > 1.25 * make_typeset_page().masks["ink"].sum()


def test_letterpress_prints_some_letters_heavier_and_others_lighter():
    pressed = Letterpress()(make_typeset_page(), seed=1).image
    boxes = (np.round(glyph.box).astype(int) for glyph in make_typeset_page().regions.of_kind("glyph"))
    ratios = [
        np.divide(*((238.0 - image[y0:y1, x0:x1]).sum() for image in (pressed, make_typeset_page().image)))
        for x0, y0, x1, y1 in boxes
    ]
    assert np.percentile(ratios, 10) < 0.93
    assert np.percentile(ratios, 90) > 1.1


def test_phantom_regions_contain_changes_and_match_letter_fraction():
    degraded = PhantomCharacters(share=0.3)(make_typeset_page(), seed=1)
    is_inside = np.zeros(make_typeset_page().image.shape, bool)
    phantoms = degraded.regions.of_kind("dark_spot")
    for left, top, right, bottom in (np.round(phantom.box).astype(int) for phantom in phantoms):
        is_inside[top:bottom, left:right] = True
    assert np.array_equal(degraded.image[~is_inside], make_typeset_page().image[~is_inside])
    assert len(phantoms) == pytest.approx(0.3 * len(make_typeset_page().regions.of_kind("glyph")), rel=0.2)


@pytest.mark.parametrize("name", ["fading", "ink_spread", "letterpress", "phantom_characters", "bleed_through"])
def test_dark_scan_border_is_unchanged(name):
    scan = foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif"))
    border = np.s_[200:1900, 1330:]
    assert np.abs(foxing.degradation(name)(scan, seed=1).image[border].astype(int) - scan.image[border]).mean() < 0.5


def test_given_verso_is_mirrored_and_diffused(tmp_path):
    verso = make_typeset_page(seed=5).image
    Image.fromarray(verso).save(tmp_path / "verso.png")
    degraded = BleedThrough(verso=tmp_path, diffusion=1, patchiness=0)(make_typeset_page(), seed=1)
    width = degraded.history[0].values["stroke_width"]
    expected = ndimage.gaussian_filter(238.0 - verso[:, ::-1], width)
    assert np.corrcoef((1 - degraded.image / make_typeset_page().image).ravel(), expected.ravel())[0, 1] > 0.93
    assert degraded.history[0].values["verso"] == "verso.png"
    assert (degraded.image < make_typeset_page().image)[degraded.masks["bleed_through"]].all()


def test_synthetic_verso_contains_no_word_of_the_page():
    """A word that a later hole occludes must not be legible in the mirrored bleed-through."""
    degraded = BleedThrough(strength=1, diffusion=0, patchiness=0)(make_typeset_page(), seed=1)
    mirrored = (1 - degraded.image / make_typeset_page().image)[:, ::-1].astype(np.float32)
    control = ndimage.gaussian_filter(238 - make_typeset_page().image.astype(np.float32), 0.7)
    words = [word for word in make_typeset_page().regions.of_kind("word") if len(word.text) >= 7]
    assert mirrored.mean() > 0.5 * make_typeset_page().masks["ink"].mean()
    assert len(words) > 5
    for left, top, right, bottom in (np.round(word.box).astype(int) for word in words):
        template = 238 - make_typeset_page().image[top:bottom, left:right].astype(np.float32)
        verso_score, control_score = (
            cv2.matchTemplate(image, template, cv2.TM_CCORR_NORMED).max() for image in (mirrored, control)
        )
        assert verso_score < 0.8 < control_score


def test_synthetic_verso_is_independent_of_earlier_samples():
    degradation = BleedThrough(level=5)
    blank = Sample(np.full(make_typeset_page().image.shape, 238, np.uint8))
    first = degradation(make_typeset_page(), seed=1).image
    degradation(make_typeset_page(seed=5), seed=1)
    assert np.array_equal(degradation(blank, seed=1).image, blank.image)
    assert np.array_equal(degradation(replace(make_typeset_page(), text=None), seed=1).image, first)


def test_repeated_bleed_through_merges_masks():
    first_result = BleedThrough()(make_typeset_page(), seed=1)
    assert (BleedThrough()(first_result, seed=2).masks["bleed_through"] >= first_result.masks["bleed_through"]).all()


@pytest.mark.parametrize(("name", "key"), [("bleed_through", "verso"), ("paper_texture", "blank")])
def test_user_image_is_assigned_to_one_split(tmp_path, name, key):
    for seed in range(4):
        Image.fromarray(make_typeset_page(seed).image[100:400, 100:500]).save(tmp_path / f"{seed}.png")
    recipe = {"source": SMALL_SOURCE, "steps": [{"model": name, key: str(tmp_path)}], "count": 60}
    train, test = (
        {sample.history[0].values[key] for sample in foxing.stream(recipe, split=split)} for split in ("train", "test")
    )
    assert len(train) == 3
    assert len(test) == 1
    assert not train & test
    (tmp_path / "bad.png").write_text("not a picture")
    with pytest.raises(foxing.InputError, match=r"bad\.png: not an image"):
        foxing.stream(recipe)


def test_source_scan_is_rejected_as_verso(tmp_path):
    for seed in range(4):
        Image.fromarray(make_typeset_page(seed).image[100:400, 100:500]).save(tmp_path / f"{seed}.png")
    with pytest.raises(foxing.InputError, match="is also one of the source's pages"):
        foxing.stream({"steps": [{"model": "bleed_through", "verso": str(tmp_path)}]}, input=tmp_path)
