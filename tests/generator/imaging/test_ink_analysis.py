"""The segmentation of ink from paper."""

from functools import cache

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import make_typeset_page, require_public_data
from foxing.imaging.ink import analyse_ink


def test_sparse_text_on_rough_paper_is_detected():
    detected = analyse_ink(foxing.load(require_public_data("binarisation/dibco2011/PR7.png")).image).mask
    expected = cv2.imread(str(require_public_data("binarisation/dibco2011/PR7_gt.tif")), cv2.IMREAD_GRAYSCALE) < 128
    assert 2 * (detected & expected).sum() / (detected.sum() + expected.sum()) > 0.8


@pytest.mark.parametrize(("name", "level"), [("paper_texture", 5), ("sensor_noise", 3), ("foxing", 3)])
def test_rough_blank_paper_has_no_ink(name, level):
    blank = foxing.Sample(np.full((900, 700), 235, np.uint8))
    assert not analyse_ink(foxing.degradation(name, level=level)(blank, seed=1).image).mask.any()


@pytest.mark.parametrize("has_text", [True, False])
def test_solid_area_is_ink_and_border_is_not(has_text):
    image = make_typeset_page().image.copy() if has_text else np.full_like(make_typeset_page().image, 238)
    height, width = image.shape
    shape = cv2.circle(np.zeros_like(image), (width // 2, height // 2), height // 4, 1, -1) > 0
    shape[height // 2 - 30 : height // 2 + 30, width // 2 - 30 : width // 2 + 30] = False
    image[shape] = 28
    framed = np.pad(cv2.GaussianBlur(image, (0, 0), 0.7), 80, constant_values=15)
    detected = analyse_ink(framed).mask
    assert detected[80:-80, 80:-80][shape].mean() > 0.995
    assert not detected[:70].any()
    assert not detected[:, -70:].any()
    assert (detected[80:-80, 80:-80] != (image < 133)).mean() < 0.01


@cache
def make_sparse_page(*step_names):
    """One word of 11 points on an A4 page at 200 dpi, after the named degradations at level 5."""
    source = make_typeset_page(dpi=200, font_size=11, headings=0)
    left, top, right, bottom = np.round(source.regions.of_kind("word")[3].box).astype(int)
    image = np.full((2339, 1654), source.image[0, 0])
    ink = np.zeros(image.shape, bool)
    target = np.s_[900 : 900 + bottom - top, 500 : 500 + right - left]
    image[target] = source.image[top:bottom, left:right]
    ink[target] = source.masks["ink"][top:bottom, left:right]
    steps = [{"model": name, "level": 5} for name in step_names]
    return foxing.Pipeline(steps)(foxing.Sample(image), seed=1).image, ink


@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize("name", ["fading", "ink_spread", "letterpress", "ink_spots"])
def test_one_word_on_textured_a4_is_degraded(name, has_mask):
    image, ink = make_sparse_page("paper_texture")
    sample = foxing.Sample(image, masks={"ink": ink} if has_mask else {})
    change = cv2.absdiff(foxing.degradation(name)(sample, seed=1).image, image)
    near_ink = cv2.dilate(ink.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    assert (change[near_ink] > 20).mean() > 0.02
    assert (change[~near_ink] > 20).mean() < 0.001


def test_ink_mask_separates_sparse_text_from_stains():
    image, ink = make_sparse_page("water_stains", "foxing")
    expected_width = analyse_ink(make_typeset_page(dpi=200, font_size=11, headings=0).image).stroke_width
    analysis = analyse_ink(image, ink)
    assert analysis.stroke_width == pytest.approx(expected_width, rel=0.2)
    assert analysis.mask[ink].mean() > 0.9


def test_dust_on_textured_paper_is_not_text():
    blank = foxing.Sample(np.full((1600, 1200), 235, np.uint8))
    image = foxing.degradation("paper_texture", level=4)(blank, seed=1).image.copy()
    for centre in ((300, 400), (312, 404), (900, 1100)):
        cv2.circle(image, centre, 4, 20, -1)
    assert not analyse_ink(image).mask.any()


def test_text_in_a_deep_shadow_is_ink():
    clean = make_typeset_page()
    shaded = clean.image.copy()
    shadow = np.s_[:, : clean.size[0] // 3]
    shaded[shadow] //= 4
    expected = clean.masks["ink"][shadow]
    detected = analyse_ink(shaded).mask[shadow]
    assert 2 * (detected & expected).sum() / (detected.sum() + expected.sum()) > 0.9
    faxed = foxing.degradation("fax", level=1)(foxing.Sample(shaded), seed=1).image[shadow]
    assert (faxed == 0).mean() == pytest.approx(expected.mean(), rel=0.3)
