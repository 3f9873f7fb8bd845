"""The types, counts and colours of ink spots."""

from collections import Counter

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import make_typeset_page, measure_spot_label_accuracy, require_public_data
from foxing.degrade import InkSpots
from foxing.imaging.ink import analyse_ink

TYPES = ("isolated", "connected", "disconnecting")


def compute_otsu_threshold(sample):
    grey = cv2.cvtColor(sample.image, cv2.COLOR_RGB2GRAY) if sample.image.ndim == 3 else sample.image
    return cv2.threshold(grey, 0, 1, cv2.THRESH_OTSU)[0] + 0.5 if len(np.unique(grey)) > 2 else 128


def get_spot_regions(sample):
    return sample.regions.of_kind("dark_spot", "light_spot")


@pytest.mark.parametrize("level", [1, 3, 5])
@pytest.mark.parametrize(
    ("font", "dpi"), [("cardo", 300), ("eb-garamond", 300), ("libre-baskerville", 600), ("crimson-text", 200)]
)
def test_spot_labels_match_topology(font, dpi, level):
    clean = make_typeset_page(fonts=font, dpi=dpi)
    degraded = InkSpots(level=level)(clean, seed=level)
    assert measure_spot_label_accuracy(clean, degraded, compute_otsu_threshold(clean)) >= 0.95
    assert measure_spot_label_accuracy(clean, degraded, 128) >= 0.95


@pytest.mark.parametrize(
    "name", ["bebel_frau_1879_0186.tif", "laube_europa0202_1837_0105.jpg", "clauren_mimil_1815_0043.jpg"]
)
def test_spot_labels_match_topology_on_real_scans(name):
    clean = foxing.load(require_public_data(f"page/ocrd_gt/{name}"))
    assert measure_spot_label_accuracy(clean, InkSpots()(clean, seed=1), compute_otsu_threshold(clean)) >= 0.95


@pytest.mark.parametrize(("kind", "change_per_spot"), [("connected", 0), ("disconnecting", 1)])
def test_page_euler_number_changes_by_spot_count(kind, change_per_spot):
    def compute_euler_number(image):
        ink = (image < compute_otsu_threshold(make_typeset_page())).astype(np.uint8)
        return cv2.connectedComponents(ink)[0] - cv2.connectedComponents(1 - ink, connectivity=4)[0]

    degraded = InkSpots(spots_per_component=1, **{kind: 1})(make_typeset_page(), seed=0)
    assert compute_euler_number(degraded.image) - compute_euler_number(make_typeset_page().image) == pytest.approx(
        change_per_spot * len(get_spot_regions(degraded)), abs=0.02 * len(get_spot_regions(degraded))
    )


@pytest.mark.parametrize("fractions", [(0.2, 0.3, 0.5), (20, 30, 50)])
def test_given_fractions_determine_type_counts(fractions):
    components = (
        cv2.connectedComponents(
            (make_typeset_page().image < compute_otsu_threshold(make_typeset_page())).astype(np.uint8)
        )[0]
        - 1
    )
    degraded = InkSpots(spots_per_component=1.5, **dict(zip(TYPES, fractions, strict=True)))(
        make_typeset_page(), seed=0
    )
    counts = Counter(spot.label for spot in get_spot_regions(degraded))
    assert [counts[kind] for kind in TYPES] == pytest.approx(1.5 * components * np.array([0.2, 0.3, 0.5]), rel=0.02)
    assert degraded.history[0].values["spots"] == counts


def test_higher_level_contains_spots_of_lower_level():
    low, high = (InkSpots(level=level)(make_typeset_page(), seed=4) for level in (2, 4))
    assert {spot.box for spot in get_spot_regions(low)} < {spot.box for spot in get_spot_regions(high)}


def test_shortfall_is_recorded():
    image = np.full((80, 80), 240, np.uint8)
    cv2.circle(image, (40, 40), 12, 20, -1)
    values = InkSpots(spots_per_component=20, disconnecting=1)(foxing.Sample(image), seed=0).history[0].values
    assert values["shortfall"]["disconnecting"] == 20 - values["spots"]["disconnecting"] > 10


def test_spots_interpolate_page_ink_and_paper_colours():
    ink = np.array([90, 40, 10])
    paper = np.array([230, 210, 160])
    image = np.where(make_typeset_page().masks["ink"][..., None], ink, paper).astype(np.uint8)
    degraded = InkSpots(level=5)(foxing.Sample(image), seed=0).image
    fractions = (degraded[(degraded != image).any(2)] - ink) / (paper - ink)
    assert len(fractions) > 5000
    assert np.ptp(fractions, axis=1).max() < 0.03
    assert fractions.min() >= 0
    assert fractions.max() <= 1


@pytest.mark.parametrize("width", [3, 6, 14])
def test_stroke_width_is_measured_despite_a_dark_border(width):
    image = np.full((900, 900), 230, np.uint8)
    yy, xx = np.mgrid[:900, :900]
    image[np.abs(np.hypot(xx % 150 - 75, yy % 150 - 75) - 50) < width / 2] = 30
    image[:, :60] = 10
    assert analyse_ink(image).stroke_width == pytest.approx(width, rel=0.08)


def test_shadow_is_not_classified_as_ink():
    shaded = (make_typeset_page().image * np.linspace(0.45, 1, make_typeset_page().size[0])).astype(np.uint8)
    assert (analyse_ink(shaded).mask != analyse_ink(make_typeset_page().image).mask).mean() < 0.003
