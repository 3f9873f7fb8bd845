"""The transcription is what can be read in the final pixels."""

from collections import Counter
from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.mixed_pages import PAPER, make_mixed_page, remove_word_regions
from fixtures.samples import make_box_polygon, make_typeset_page, require_public_data
from foxing import Effect, Region, Sample
from foxing.core.polylines import Polylines
from foxing.ground_truth import legibility, legibility_kernels
from foxing.ground_truth.transcript import transcribe_regions
from foxing_eval.baselines.tesseract import Tesseract

BLACK_AND_GREY = [(11, 28), (11, 28), (11, 190), (11, 28), (11, 28)]
GROUND_TRUTH_FORMS = {
    "words": lambda sample: sample,
    "lines": remove_word_regions,
    "text": lambda sample: Sample(sample.image, text=sample.text),
}


class Fill(foxing.Degradation):
    """Paints a box."""

    name: ClassVar[str] = "fill"
    bounds: tuple[int, int, int, int]
    intensity: int = PAPER
    declares_cover: bool = False

    def effect(self, sample, rng):
        left, top, right, bottom = self.bounds
        image = sample.image.copy()
        image[top:bottom, left:right] = self.intensity
        cover = np.zeros(image.shape, bool)
        cover[top:bottom, left:right] = True
        return Effect(image=image, cover=cover if self.declares_cover else None)


def expand_box(region):
    left, top, right, bottom = region.box
    return int(left) - 1, int(top) - 1, int(right) + 2, int(bottom) + 2


def crop_region(image, region):
    left, top, right, bottom = expand_box(region)
    return image[top:bottom, left:right]


@pytest.mark.parametrize("form", GROUND_TRUTH_FORMS)
@pytest.mark.parametrize("name", ["kanungo", "scanner", "fax", "toner"])
def test_a_pale_line_that_binarisation_erases_leaves_the_text(name, form):
    clean = make_mixed_page([(11, 28), (11, 28), (11, 200), (11, 28), (11, 28)])
    pale_line = clean.regions.of_kind("line")[2]
    degraded = foxing.degradation(name, level=1)(GROUND_TRUTH_FORMS[form](clean), seed=0)
    assert np.mean(crop_region(degraded.image, pale_line) < 128) < 0.01
    assert degraded.text.split("\n") == [line for line in clean.text.split("\n") if line != pale_line.text]


@pytest.mark.parametrize("form", GROUND_TRUTH_FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_a_grey_word_in_a_black_line_leaves_the_text_when_it_is_erased(seed, form):
    clean = make_mixed_page([(11, 28)] * 4, dpi=(200, 300)[seed % 2], seed=seed)
    word = max(clean.regions.of_kind("line")[1].children, key=lambda word: len(word.text))
    image = clean.image.copy()
    pixels = crop_region(image, word)
    pixels[:] = PAPER - (PAPER - pixels) * ((PAPER - 190) / (PAPER - 28))
    degraded = foxing.degradation("kanungo", level=1)(GROUND_TRUTH_FORMS[form](replace(clean, image=image)), seed=0)
    assert np.mean(crop_region(degraded.image, word) < 128) < 0.01
    assert degraded.text.split().count(word.text) == clean.text.split().count(word.text) - 1
    assert degraded.text.split("\n")[0] == clean.text.split("\n")[0]


@pytest.mark.parametrize("form", GROUND_TRUTH_FORMS)
def test_a_fax_pipeline_removes_the_grey_print_that_it_erases(form):
    clean = GROUND_TRUTH_FORMS[form](make_mixed_page(BLACK_AND_GREY))
    steps = [{"model": "rotation", "angle": 1}, {"model": "skew", "angle": 0.5}, {"model": "fax", "level": 1}]
    degraded = foxing.Pipeline(steps)(clean, seed=0)
    expected_lines = clean.text.split("\n")
    del expected_lines[2]
    assert degraded.text.split("\n") == expected_lines
    assert len(Tesseract()(degraded.image).split("\n")) == len(expected_lines)


@pytest.mark.parametrize("enlarge", ["linear", "none"])
def test_small_type_is_removed_at_a_resolution_that_large_type_survives(enlarge):
    clean = make_mixed_page([(14, 28)] * 5 + [(6, 28)])
    large_lines = clean.text.split("\n")[:-1]
    degraded = foxing.degradation("resolution", level=5, enlarge=enlarge)(clean, seed=0)
    assert all(word.ignore for word in degraded.regions.of_kind("line")[-1].children if word.text.isalnum())
    assert len(degraded.text.split()) >= 0.9 * len(" ".join(large_lines).split())


def test_a_page_lost_to_combined_degradations_leaves_the_text():
    clean = make_typeset_page(dpi=110)
    steps = [{"model": name, "level": 5} for name in ("paper_3d", "cast_shadow", "defocus", "jpeg")]
    degraded = foxing.Pipeline(steps)(clean, seed=0)
    assert len(degraded.text.split()) < 0.5 * len(clean.text.split())
    assert degraded.text == transcribe_regions(degraded.regions)


@pytest.mark.parametrize("intensity", [PAPER, 140, 20])
def test_a_word_stays_when_three_percent_of_it_is_covered(intensity):
    for word in [word for word in make_typeset_page().regions.of_kind("word") if len(word.text) >= 4][:12]:
        left, top, right, bottom = map(int, word.box)
        side = int(np.sqrt(0.03 * (right - left) * (bottom - top)))
        centre = (left + right) // 2
        bounds = (centre - side, top, centre + side, top + side // 2)
        assert (
            Fill(bounds=bounds, intensity=intensity, declares_cover=intensity == 140)(make_typeset_page()).text
            == make_typeset_page().text
        )


@pytest.mark.parametrize("intensity", [PAPER, 140, 20])
def test_a_word_is_removed_when_one_letter_is_covered(intensity):
    rng = np.random.default_rng(0)
    for word in make_typeset_page().regions.of_kind("word")[:20]:
        letters = [glyph for glyph in word.children if glyph.text in set("abcdeghkmnopqsuvwxyz")]
        if letters:
            bounds = expand_box(letters[rng.integers(len(letters))])
            degraded = Fill(bounds=bounds, intensity=intensity, declares_cover=True)(make_typeset_page())
            assert Counter(make_typeset_page().text.split()) - Counter(degraded.text.split()) == {word.text: 1}


@pytest.mark.parametrize("intensities", [{}, {"ink": 230, "paper": 20}, {"ink": 200}])
@pytest.mark.parametrize("name", foxing.degradations())
def test_level_one_removes_no_word_that_it_does_not_occlude(name, intensities):
    clean = make_typeset_page(width=70, height=40, **intensities)
    degraded = foxing.degradation(name, level=1)(clean, seed=1)
    assert [word.text for word in degraded.regions.of_kind("word") if word.ignore and word.visible == 1] == []


def test_degradations_accumulate_over_separate_calls():
    blur = foxing.degradation("defocus", level=3)
    degraded = blur(make_typeset_page(), seed=0)
    assert degraded.text == make_typeset_page().text
    for _ in range(7):
        degraded = blur(degraded, seed=0)
    assert len(degraded.text) < 0.1 * len(make_typeset_page().text)


def test_a_mild_second_call_removes_nothing_from_a_coarse_page():
    first = foxing.degradation("rotation", angle=2)(make_typeset_page(dpi=75), seed=0)
    assert foxing.degradation("uneven_light", level=1)(first, seed=0).text == first.text


@pytest.mark.parametrize("name", ["page/kant_1784/INPUT_0017.tif", "page/ocrd_gt/clauren_mimil_1815_0043.jpg"])
def test_binarising_a_real_scan_keeps_its_text_although_it_erases_the_bleed_through(name):
    scan = foxing.load(require_public_data(name))
    for convert in GROUND_TRUTH_FORMS.values():
        assert foxing.degradation("kanungo", level=1)(convert(scan), seed=0).text == scan.text


def test_a_stamp_is_an_ignored_region_outside_the_transcription():
    stamped = foxing.degradation("marks", level=5, kinds=["stamp"], in_margins=1)(make_typeset_page(), seed=0)
    stamps = [region for region in stamped.regions.of_kind("dark_spot") if region.text]
    assert stamps
    assert all(stamp.ignore for stamp in stamps)
    assert set(transcribe_regions(stamped.regions).split()) <= set(make_typeset_page().text.split())


@pytest.mark.parametrize("seed", range(5))
def test_band_pass_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    patch = rng.uniform(0, 255, rng.integers(9, 40, 2)).astype(np.float32)
    blurred = ndimage.convolve(patch, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    expected = (blurred - ndimage.uniform_filter(blurred, 5))[3:-3, 3:-3]
    assert np.allclose(legibility_kernels._apply_band_pass(patch)[:, : expected.shape[1]], expected, atol=1e-3)


def test_warped_sampling_equals_opencv():
    image = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(90, 120), dtype=np.uint8), (0, 0), 2)
    warp = foxing.Warp.from_matrix([[0.9, 0.1, 3], [-0.1, 0.9, 12]], (120, 90))
    nodes = legibility.PositionMap((120, 90)).apply_warp(warp).nodes
    xs = np.linspace(10, 100, 31, dtype=np.float32)
    ys = np.linspace(10, 70, 17, dtype=np.float32)
    positions = warp.forward(np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2))[0].reshape(17, 31, 2)
    expected = cv2.remap(image.astype(np.float32), positions.astype(np.float32) - 0.5, None, cv2.INTER_LINEAR)
    assert np.allclose(legibility_kernels._sample_warped_grid(image, 1.0, xs, ys, nodes, (120, 90)), expected, atol=0.5)


@pytest.mark.parametrize("seed", range(20))
def test_an_unchanged_image_keeps_text_in_any_polygon(seed):
    rng = np.random.default_rng(seed)
    polygons = [rng.uniform(-200, 1500, (rng.integers(1, 7), 2)) for _ in range(10)] + [make_box_polygon(5, 5, 5, 900)]
    regions = [Region("line", polygon, text="x" * rng.integers(1, 80)) for polygon in polygons]
    sample = Sample(make_typeset_page().image, regions=regions)
    assert not Fill(bounds=(0, 0, 0, 0))(sample).regions.ignore.any()
    assert np.allclose(
        Polylines.from_lines(polygons).compute_areas(), [cv2.contourArea(region.polygon) for region in regions], atol=1
    )
