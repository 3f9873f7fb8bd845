"""Occlusions stay off the ink of a page whose transcription has no positions."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.samples import make_typeset_page, require_public_data
from foxing import Sample

TEXT = "a transcription whose lines match none on the page"
OCCLUSIONS = {
    "holes": ("holes", {}),
    "tears": ("torn_edges", {}),
    "blots": ("marks", {"kinds": "blot"}),
    "opaque marks": (
        "marks",
        {"kinds": ["stamp", "scribble", "underline"], "colour": "#000000", "opacity": 1, "in_margins": 0},
    ),
}


def make_two_tone_page():
    """Black print above grey 190 print, and the mask of both."""
    black, pale = (make_typeset_page(width=105, height=148, dpi=150, margin=0.08, ink=ink) for ink in (20, 190))
    middle = len(black.image) // 2
    return np.vstack([black.image[:middle], pale.image[middle:]]), black.masks["ink"]


def apply_occlusion(sample, occlusion, level, seed):
    name, parameters = OCCLUSIONS[occlusion]
    return foxing.degradation(name, level=level, **parameters)(sample, seed=seed)


@pytest.mark.parametrize("occlusion", OCCLUSIONS)
@pytest.mark.parametrize("variant", ["mask", "no mask", "negative", "on a bed"])
def test_ink_is_unchanged_and_changed_area_grows_with_level(occlusion, variant):
    image, is_ink = make_two_tone_page()
    if variant == "negative":
        image = 255 - image
    if variant == "on a bed":
        image = np.pad(image, 60, constant_values=15)
        is_ink = np.pad(is_ink, 60)
    clean = Sample(image, text=TEXT, masks={"ink": is_ink} if variant == "mask" else {})
    is_near_ink = ndimage.binary_dilation(is_ink)
    changed_areas = []
    for level in (2, 3, 5):
        results = [apply_occlusion(clean, occlusion, level, seed) for seed in range(2)]
        changes = np.array([cv2.absdiff(result.image, image) for result in results])
        assert changes[:, is_near_ink].max() <= 2
        assert [result.text for result in results] == [TEXT, TEXT]
        changed_areas.append(np.count_nonzero(changes > 5))
    assert 0 < changed_areas[0] < changed_areas[1] < changed_areas[2]


@pytest.mark.parametrize("occlusion", OCCLUSIONS)
def test_page_without_transcription_is_not_guarded(occlusion):
    image, is_ink = make_two_tone_page()
    assert (apply_occlusion(Sample(image), occlusion, 5, seed=0).image != image)[is_ink].any()


@pytest.mark.parametrize("occlusion", OCCLUSIONS)
@pytest.mark.parametrize("name", ["PR2", "PR7", "PR8"])
def test_ink_of_a_real_scan_is_not_covered(name, occlusion):
    image = foxing.load(require_public_data(f"binarisation/dibco2011/{name}.png")).image
    is_ink = cv2.imread(str(require_public_data(f"binarisation/dibco2011/{name}_gt.tif")), cv2.IMREAD_GRAYSCALE) < 128
    degraded = apply_occlusion(Sample(image, text=TEXT), occlusion, 5, seed=1)
    assert cv2.absdiff(degraded.image, image)[is_ink].max() < 20
    assert degraded.text == TEXT
