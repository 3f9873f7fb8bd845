"""Paper degradations act on the sheet, and not on the scanner bed around it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.samples import make_typeset_page, require_public_data
from foxing import Sample
from foxing.degrade.primitives.sheet import SheetOnBed, detect_sheet

TINTING_NAMES = ["paper_texture", "yellowing", "foxing", "water_stains", "marks", "bleed_through"]
PAPER_LOSS_NAMES = ["holes", "torn_edges"]
BEDS = {"black": (12, 12, 12), "grey": (150, 150, 150), "white": (255, 255, 255), "green": (40, 130, 70)}


def make_page():
    return make_typeset_page(width=105, height=148, dpi=130, colour=True)


def place_on_bed(bed_colour, angle=0, margin=90):
    """The page on a bed, and the exact mask of its sheet."""
    image = make_page().image
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1)
    matrix[:, 2] += margin
    size = (width + 2 * margin, height + 2 * margin)
    scan = cv2.warpAffine(image, matrix, size, borderValue=bed_colour)
    return Sample(scan), cv2.warpAffine(np.full((height, width), 255, np.uint8), matrix, size) >= 128


def detect_sheet_mask(sample):
    sheet = detect_sheet(sample)
    if not isinstance(sheet, SheetOnBed):
        return np.ones(sample.image.shape[:2], bool)
    mask = np.zeros(sample.image.shape[:2], bool)
    mask[sheet.window] = sheet.mask
    return mask


def find_changed_pixels(before, after, tolerance=0):
    return np.atleast_3d(cv2.absdiff(before.image, after.image)).max(2) > tolerance


@pytest.mark.parametrize("angle", [0, 11])
@pytest.mark.parametrize("bed", BEDS)
def test_sheet_mask_is_exact_to_two_pixels(bed, angle):
    scan, expected = place_on_bed(BEDS[bed], angle)
    near_edge = ndimage.binary_dilation(expected, iterations=2) & ~ndimage.binary_erosion(expected, iterations=2)
    assert np.count_nonzero((detect_sheet_mask(scan) != expected) & ~near_edge) < 30  # the corners are rounded
    assert detect_sheet(scan).size == pytest.approx(make_page().size, rel=0.03)


@pytest.mark.parametrize("name", TINTING_NAMES + PAPER_LOSS_NAMES)
@pytest.mark.parametrize(("bed", "angle"), [("green", 11), ("white", 0)])
def test_pixels_masks_and_regions_stay_on_the_sheet(name, bed, angle):
    scan, is_sheet = place_on_bed(BEDS[bed], angle)
    degraded = foxing.degradation(name, level=4)(scan, seed=1)
    is_near_sheet = ndimage.binary_dilation(is_sheet, iterations=3)
    is_changed = find_changed_pixels(scan, degraded, tolerance=2 if name in PAPER_LOSS_NAMES else 0)
    assert np.count_nonzero(is_changed) > 1000
    assert not is_changed[~is_near_sheet].any()
    assert not any(mask[~is_near_sheet].any() for mask in degraded.masks.values())
    assert (degraded.regions.row_count > 0) == foxing.degradation(name).yields().regions
    columns, rows = degraded.regions.polygons.points.astype(int).T
    assert is_near_sheet[rows, columns].all()


@pytest.mark.parametrize("name", ["foxing", "holes", "marks"])
def test_count_and_size_scale_with_the_sheet(name):
    degradation = foxing.degradation(name, **({"kinds": "blot"} if name == "marks" else {}))
    expected = degradation(Sample(make_page().image), seed=1).regions
    actual = degradation(place_on_bed(BEDS["black"], margin=400)[0], seed=1).regions
    assert actual.row_count == pytest.approx(expected.row_count, rel=0.05, abs=1)
    widths = [[np.ptp(region.polygon[:, 0]) for region in pair] for pair in zip(actual, expected, strict=False)]
    actual_width, expected_width = np.median(widths, axis=0)
    assert actual_width == pytest.approx(expected_width, rel=0.1)


def test_yellowing_follows_the_edges_of_a_rotated_sheet():
    scan, is_sheet = place_on_bed(BEDS["black"], angle=14, margin=130)
    blue = foxing.degradation("yellowing", patchiness=0)(scan, seed=1).image[..., 2]
    depths = ndimage.distance_transform_edt(is_sheet)
    is_paper = scan.image[..., 2] == 238
    assert np.percentile(blue[is_paper & (depths > 2) & (depths < 5)], 95) < blue[is_paper & (depths > 120)].mean() - 4


def test_fraying_removes_the_whole_edge_of_a_rotated_sheet():
    scan, is_sheet = place_on_bed(BEDS["green"], angle=14, margin=130)
    degraded = foxing.degradation("torn_edges", fraying=0.02, tears=0)(scan, seed=1)
    is_lost = degraded.image[..., 0] < 100
    depths = ndimage.distance_transform_edt(is_sheet)
    assert is_lost[is_sheet & (depths < 3)].mean() > 0.95
    expected_area = 0.02 * min(make_page().size) * 2 * sum(make_page().size)
    assert np.count_nonzero(is_lost & (scan.image[..., 0] == 238)) == pytest.approx(expected_area, rel=0.2)


@pytest.mark.parametrize("name", PAPER_LOSS_NAMES)
@pytest.mark.parametrize("bed", ["green", "black"])
def test_losses_show_the_bed(name, bed):
    scan, _ = place_on_bed(BEDS[bed])
    degraded = foxing.degradation(name, level=5)(scan, seed=1)
    is_inside_loss = ndimage.binary_erosion(find_changed_pixels(scan, degraded, tolerance=100), iterations=4)
    assert np.median(degraded.image[is_inside_loss], axis=0) == pytest.approx(BEDS[bed], abs=3)


def test_given_backdrop_replaces_the_bed_colour():
    scan, is_sheet = place_on_bed(BEDS["green"])
    degraded = foxing.degradation("torn_edges", backdrop=0)(scan, seed=1)
    is_black = degraded.image.max(2) == 0
    assert np.count_nonzero(is_black) > 5000
    assert not is_black[~is_sheet].any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "steps", [["paper_3d"], ["torn_edges"], ["torn_edges", "rotation"], ["paper_3d", "rotation", "yellowing"]]
)
def test_backdrop_of_earlier_steps_is_bed(steps, seed):
    clean = Sample(make_page().image, masks={"sheet": np.ones(make_page().image.shape[:2], bool)})
    degraded = foxing.Pipeline(steps)(clean, seed=seed)
    is_backdrop = ~degraded.masks["sheet"]
    assert np.count_nonzero(detect_sheet_mask(degraded) == is_backdrop) < 0.25 * np.count_nonzero(is_backdrop)


def draw_picture(window):
    image = make_page().image.copy()
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=image[window].shape), (12, 12, 0))
    image[window] = np.clip(60 + 30 * noise / noise.std(), 0, 255)
    return image


def draw_solid(window, colour, text=""):
    image = make_page().image.copy()
    image[window] = colour
    return cv2.putText(image, text, (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (255, 255, 255), 2)


BORDERLESS = {
    "clean": lambda: make_page().image,
    "negative": lambda: 255 - make_page().image,
    "picture across the top": lambda: draw_picture(np.s_[:250]),
    "picture within margins": lambda: draw_picture(np.s_[60:-60, 50:-50]),
    "solid in a corner": lambda: draw_solid(np.s_[:300, :260], 20),
    "solid on one edge": lambda: draw_solid(np.s_[150:600, :200], 20),
    "banner with text": lambda: draw_solid(np.s_[:100], 20, "Annual report of the society"),
    "coloured banner": lambda: draw_solid(np.s_[:100], (10, 40, 120)),
}


@pytest.mark.parametrize("kind", BORDERLESS)
def test_dark_content_is_not_bed(kind):
    assert detect_sheet_mask(Sample(BORDERLESS[kind]())).all()


@pytest.mark.parametrize("level", [3, 5])
@pytest.mark.parametrize("name", ["cast_shadow", "gutter_shadow", "uneven_light", "yellowing", "water_stains"])
def test_shadows_and_stains_are_not_bed(name, level):
    for seed in range(6):
        assert detect_sheet_mask(foxing.degradation(name, level=level)(Sample(make_page().image), seed=seed)).all()


def test_area_in_the_ink_mask_is_not_bed():
    scan, is_sheet = place_on_bed(BEDS["black"])
    assert detect_sheet_mask(replace(scan, masks={"ink": ~is_sheet})).all()


@pytest.mark.parametrize("name", ["marks", "bleed_through"])
def test_ink_added_to_a_negative_is_inverted(name):
    degradation = foxing.degradation(name)
    negative = degradation(replace(make_page(), image=255 - make_page().image), seed=1)
    assert np.array_equal(255 - negative.image, degradation(make_page(), seed=1).image)


def test_bed_of_a_real_scan_is_unchanged():
    scan = foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif"))
    degraded = foxing.Pipeline([*TINTING_NAMES, *PAPER_LOSS_NAMES])(scan, seed=1)
    is_changed = find_changed_pixels(scan, degraded)
    assert not is_changed[:, 1250:].any()  # right of the book's cover
    assert not is_changed[:60].any()
    assert is_changed[200:1900, 50:1050].mean() > 0.95


@pytest.mark.parametrize(
    ("name", "has_bed"),
    [
        ("page/page2013/170025120000003,0074.jpg", True),
        ("page/kant_1784/INPUT_0017.tif", True),
        ("page/ocrd_gt/clauren_mimil_1815_0043.jpg", False),
        ("page/ocrd_gt/laube_europa0202_1837_0105.jpg", False),
        ("binarisation/dibco2011/PR2.png", False),
        ("binarisation/dibco2011/PR7.png", False),
        ("binarisation/doxa/2JohnC1V3.ppm", False),
    ],
)
def test_sheet_of_a_real_scan_contains_its_annotated_lines(name, has_bed):
    scan = foxing.load(require_public_data(name))
    mask = detect_sheet_mask(scan)
    assert mask.all() != has_bed
    centres = [line.polygon.mean(0).astype(int) for line in scan.regions.of_kind("line")]
    assert all(mask[y, x] for x, y in centres)
