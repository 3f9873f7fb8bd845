"""The degradations of the paper, and the ground truth that they occlude."""

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import foxing
from fixtures.samples import add_word_id_mask, make_typeset_page
from foxing import Sample
from foxing.degrade import Foxing, Holes, Marks, PaperTexture, TornEdges, WaterStains, Yellowing
from foxing.degrade.primitives import mark_shapes

BLANK_PAGE = Sample(np.full((900, 700, 3), 200, np.uint8))


def rasterize_regions(sample, kind, margin=2):
    inside = np.zeros(sample.image.shape[:2], np.uint8)
    for region in sample.regions.of_kind(kind):
        cv2.fillPoly(inside, [np.round(region.polygon).astype(np.int32)], 1)
    return ndimage.binary_dilation(inside, iterations=margin)


def test_texture_has_given_roughness_and_colour():
    paper = PaperTexture(roughness=0.04, cloudiness=0, tone="#ffe0c0")(BLANK_PAGE, seed=1).image.reshape(-1, 3)
    assert paper.mean(0) == pytest.approx(200 * np.array([255, 224, 192]) / 255, abs=1)
    assert paper[:, 1].std() / paper[:, 1].mean() == pytest.approx(0.04, rel=0.08)


def test_level_3_reproduces_blank_page(tmp_path):
    blank = np.random.default_rng(0).normal((220, 200, 160), 6, (*make_typeset_page().image.shape, 3)).astype(np.uint8)
    Image.fromarray(blank).save(tmp_path / "blank.png")
    printed = PaperTexture(blank=tmp_path)(make_typeset_page(colour=True), seed=1).image
    assert np.abs(printed - blank * (make_typeset_page(colour=True).image / 238)).max() < 2


def test_uniform_yellowing_is_a_tint():
    degraded = Yellowing(amount=0.5, edges=0, patchiness=0, colour="#ff8000")(BLANK_PAGE, seed=1)
    assert degraded.image.mean((0, 1)) == pytest.approx([200, 150, 100], abs=1)


def test_yellowing_is_strongest_at_edges():
    blue = Yellowing()(BLANK_PAGE, seed=1).image[..., 2]
    assert max(blue[0].mean(), blue[-1].mean(), blue[:, 0].mean(), blue[:, -1].mean()) < blue[300:600, 250:450].mean()


def test_foxing_count_scales_with_area_and_spots_are_recorded():
    degraded = Foxing(spots=90)(BLANK_PAGE, seed=1)
    assert [region.label for region in degraded.regions] == ["foxing"] * 70
    assert degraded.image[~rasterize_regions(degraded, "dark_spot")].min() > 190 > 160 > degraded.image.min()


def test_foxing_spots_are_clustered():
    def compute_dispersion_index(clustering):
        spots = Foxing(spots=1000, clustering=clustering)(BLANK_PAGE, seed=1).regions
        counts = np.histogram2d(*np.array([spot.polygon.mean(0) for spot in spots]).T, bins=8)[0]
        return counts.var() / counts.mean()

    assert compute_dispersion_index(0) < 1.6  # 1 for a Poisson process
    assert compute_dispersion_index(0.65) > 4


@pytest.mark.parametrize("seed", range(3))
def test_stain_is_darkest_at_its_tide_line(seed):
    degraded = WaterStains(count=1)(BLANK_PAGE, seed=seed)
    dirt = 200.0 - degraded.image[..., 2]
    depths = ndimage.distance_transform_edt(dirt > 5)
    assert dirt[(depths > 1) & (depths < 6)].mean() > 1.5 * dirt[depths > 60].mean() > 0
    assert dirt[~rasterize_regions(degraded, "dark_spot", margin=6)].max() < 5


@pytest.mark.parametrize(
    "degradation",
    [Holes(level=5, backdrop=0), TornEdges(level=5, backdrop=0), Marks(level=5, kinds="blot", colour="#000000")],
)
@pytest.mark.parametrize("seed", range(3))
def test_occluded_pixels_are_removed_from_ground_truth(degradation, seed):
    clean = add_word_id_mask(make_typeset_page(margin=0.02, ink=140))
    degraded = degradation(clean, seed=seed)
    is_occluded = degraded.image < 30
    ink_areas = np.bincount(clean.masks["word"].ravel())
    lost_fractions = np.bincount(clean.masks["word"][is_occluded], minlength=len(ink_areas))[1:] / ink_areas[1:]
    is_kept = np.isin(
        np.arange(1, len(ink_areas)), [int(word.id) for word in degraded.regions.of_kind("word") if not word.ignore]
    )
    assert lost_fractions.any()
    assert not is_kept[lost_fractions > 0.5].any()
    assert is_kept[lost_fractions == 0].mean() > 0.9  # the others are under the rim of a loss
    assert not degraded.masks["ink"][is_occluded].any()
    assert not is_occluded[
        ~rasterize_regions(degraded, "dark_spot" if degradation.name == "marks" else "light_spot", margin=4)
    ].any()


def test_only_stamps_have_text_and_are_ignored():
    degraded = Marks(level=5)(make_typeset_page(), seed=1)
    marks = degraded.regions.of_kind("dark_spot")
    assert {mark.label for mark in marks} == {"stamp", "scribble", "underline", "blot"}
    assert all(bool(mark.text) == mark.ignore == (mark.label == "stamp") for mark in marks)
    assert not any(mark.text in degraded.text for mark in marks if mark.text)


def test_stamp_text_matches_stamp_image():
    """Each framed stamp correlates best with its own word, as drawn in OpenCV's unrelated font."""
    words = {}
    for seed in range(60):
        face, text = mark_shapes.sample_stamp(np.random.default_rng(seed))
        words[text] = face
    notices = [text for text in words if "\n" not in text]
    assert {"PAID", "FILED"} <= set(notices)
    assert "CITY MUSEUM\nCM\nCITY MUSEUM" in words

    def normalise_word(plane):
        left, top, width, height = cv2.boundingRect(plane)
        resized = cv2.resize(plane[top : top + height, left : left + width], (200, 40), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(resized, (0, 0), 3).ravel()

    rendered = [cv2.putText(np.zeros((100, 600), np.uint8), text, (5, 70), 0, 2, 255, 5) for text in notices]
    stamped = [words[text][16:-16, 16:-16].copy() for text in notices]
    correlations = np.corrcoef(list(map(normalise_word, stamped)), list(map(normalise_word, rendered)))
    assert correlations[: len(notices), len(notices) :].argmax(1).tolist() == list(range(len(notices)))


def test_underlines_are_just_below_baselines():
    degraded = Marks(kinds="underline", count=40)(make_typeset_page(), seed=1)
    baselines = np.array([line.baseline[0, 1] for line in make_typeset_page().regions.of_kind("line")])
    offsets = np.array([mark.polygon[:, 1].mean() - baselines for mark in degraded.regions.of_kind("dark_spot")])
    assert ((offsets > 0) & (offsets < 14)).any(1).mean() > 0.9


def test_stamps_and_scribbles_are_translucent():
    degraded = Marks(level=5, kinds=["stamp", "scribble"], in_margins=0)(make_typeset_page(), seed=1)
    assert degraded.text == make_typeset_page().text
    assert (
        np.percentile(degraded.image[make_typeset_page().image == 238], 0.1)
        > degraded.image[make_typeset_page().image == 28].max()
    )
    assert np.array_equal(
        *(sample.image[~rasterize_regions(degraded, "dark_spot")] for sample in (degraded, make_typeset_page()))
    )


@pytest.mark.parametrize("seed", range(4))
def test_marks_in_margins_avoid_text(seed):
    degraded = Marks(level=5, kinds=["stamp", "scribble"], in_margins=1)(make_typeset_page(), seed=seed)
    is_changed = degraded.image != make_typeset_page().image
    assert is_changed.sum() > 5000
    assert is_changed[make_typeset_page().masks["ink"]].sum() < 20


def test_hole_regions_follow_a_later_warp():
    degraded = foxing.Pipeline([Holes(backdrop=0), "rotation"])(BLANK_PAGE, seed=1)
    assert (degraded.image < 30).any()
    assert not (degraded.image[..., 0] < 30)[~rasterize_regions(degraded, "light_spot", margin=4)].any()
