"""The contract that every registered degradation must satisfy."""

import copy
import json
from dataclasses import replace
from functools import cache
from itertools import product
from typing import ClassVar

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import (
    ROOT,
    add_word_id_mask,
    are_samples_equal,
    make_dot_grid,
    make_typeset_page,
    measure_dot_errors,
    measure_word_ink_coverage,
    require_public_data,
)
from foxing.degrade.base import DEGRADATIONS, Degradation
from foxing.degrade.ink.base import InkDegradation
from foxing.ground_truth.effect import Effect

for_each_degradation = pytest.mark.parametrize("name", foxing.degradations())
DETERMINISTIC_NAMES = {"defocus", "resolution", "jpeg"}  # these use no random numbers
OCCLUDING_NAMES = {"holes", "torn_edges", "marks"}
INK_DEGRADATION_NAMES = [name for name in foxing.degradations() if issubclass(DEGRADATIONS[name], InkDegradation)]


def add_keypoint_grid(sample):
    """Return `sample` with a 12×12 grid of keypoints."""
    lattice = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 12)] * 2), axis=-1).reshape(-1, 2)
    return replace(sample, keypoints=lattice * sample.size)


@cache
def is_geometric(name):
    return (
        not np.allclose(*(np.nan_to_num(s.keypoints) for s in make_degraded_pair(name))) and name not in OCCLUDING_NAMES
    )


def make_degraded_pair(name, level=3, seed=2, **source):
    clean = add_keypoint_grid(make_typeset_page(**source))
    return clean, foxing.degradation(name, level=level)(clean, seed=seed)


def compute_change(name, clean, degraded):
    """Return the keypoint displacements in page widths for a warp, and otherwise the change in each pixel."""
    if is_geometric(name):
        return np.nan_to_num(degraded.keypoints - clean.keypoints) / clean.size[0]
    return degraded.image.astype(np.float32) - clean.image


@for_each_degradation
def test_level_zero_is_identity(name):
    assert are_samples_equal(foxing.degradation(name, level=0)(make_typeset_page(), seed=1), make_typeset_page())


@for_each_degradation
@pytest.mark.parametrize("seed", [0, 7])
def test_seed_is_reproducible_and_input_is_unmodified(name, seed):
    degradation = foxing.degradation(name)
    before = copy.deepcopy(make_typeset_page())
    first = degradation(make_typeset_page(), seed=seed)
    assert are_samples_equal(make_typeset_page(), before)
    assert are_samples_equal(first, degradation(make_typeset_page(), seed=seed))
    assert are_samples_equal(first, degradation(make_typeset_page(), seed=seed + 1)) == (name in DETERMINISTIC_NAMES)
    assert (first.history[0].name, first.history[0].values["level"]) == (name, 3)


@for_each_degradation
def test_history_is_json_and_outputs_are_declared(name):
    degradation = foxing.degradation(name, level=5)
    degraded = degradation(foxing.Sample(make_typeset_page().image), seed=1)
    assert json.loads(json.dumps(degraded.history[0].values, allow_nan=False))["level"] == 5
    assert degraded.masks.keys() == degradation.yields().masks
    assert (degraded.regions.row_count > 0) == degradation.yields().regions
    assert all(field.description for field in type(degradation).model_fields.values())


@for_each_degradation
@pytest.mark.parametrize("seed", [2, 3])
def test_change_increases_with_level(name, seed):
    changes = (compute_change(name, *make_degraded_pair(name, level, seed)) for level in range(6))
    # The blur models visual acuity, so that fine dithering counts as a smaller change than coarse dithering.
    mean_squared_changes = [
        np.square(change if is_geometric(name) else cv2.GaussianBlur(change, (0, 0), 1)).mean() for change in changes
    ]
    assert mean_squared_changes[0] == 0, mean_squared_changes
    assert (np.diff(mean_squared_changes) > 0).all(), mean_squared_changes


@for_each_degradation
def test_changes_at_adjacent_levels_are_correlated(name):
    lower, higher = (compute_change(name, *make_degraded_pair(name, level)) for level in (3, 4))
    if name in ("dithering", "fax", "scanner", "jpeg"):  # the raster varies with the level
        lower, higher = (cv2.GaussianBlur(np.abs(change), (0, 0), 8) for change in (lower, higher))
    assert np.corrcoef(lower.ravel(), higher.ravel())[0, 1] > 0.55


@for_each_degradation
def test_change_is_similar_at_150_and_600_dpi(name):
    """The mean absolute change is similar at full resolution, and after both are reduced to 75 dpi."""
    source = {"width": 76.2, "height": 50.8, "font_size": 16}
    coarse, fine = (compute_change(name, *make_degraded_pair(name, dpi=dpi, **source)) for dpi in (150, 600))
    if is_geometric(name):
        assert np.abs(coarse - fine).max() < 0.003
        return
    assert 0.6 < np.abs(fine).mean() / np.abs(coarse).mean() < 1.65
    coarse, fine = (cv2.resize(change, (225, 150), interpolation=cv2.INTER_AREA) for change in (coarse, fine))
    assert 0.5 < np.abs(fine).mean() / np.abs(coarse).mean() < 2


@cache
def make_page_with_word_ids():
    return add_word_id_mask(make_typeset_page(margin=0.03, dpi=200))


def measure_ink_offsets(sample):
    """For each quadrant, the offset in pixels at which the `ink` mask correlates best with the image's dark strokes."""
    radius = 48
    darkness = 255 - sample.image.astype(np.float32)
    strokes = cv2.GaussianBlur(darkness, (0, 0), 1) - cv2.GaussianBlur(darkness, (0, 0), 4)
    padded = np.pad(strokes, radius)
    half_height, half_width = np.array(strokes.shape) // 2
    offsets = []
    for top, left in product((0, half_height), (0, half_width)):
        template = sample.masks["ink"][top : top + half_height, left : left + half_width].astype(np.float32)
        window = padded[top : top + half_height + 2 * radius, left : left + half_width + 2 * radius]
        peak = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCORR))[3]
        offsets.append(np.abs(np.subtract(peak, radius)).max())
    return offsets


def assert_ground_truth_matches(degradation):
    """The pixels match the `ink` mask, the mask matches the polygons, and the polygons match the text."""
    clean = make_page_with_word_ids()
    degraded = degradation(clean, seed=4)
    assert max(measure_ink_offsets(degraded)) <= 1, "the ink mask is offset from the pixels"
    legible_words = [word for word in degraded.regions.of_kind("word") if not word.ignore]
    assert degraded.text.split() == [word.text for word in legible_words]
    assert len(legible_words) > len(clean.text.split()) / 2
    assert np.array_equal(degraded.masks["ink"], degraded.masks["word"] > 0)  # so no added mark is in the ink mask
    has_id = (degraded.regions.kind != "word") | degraded.regions.id.astype(bool)  # a stamp's words have no id
    assert measure_word_ink_coverage(replace(degraded, regions=degraded.regions.filter_rows(has_id))) >= 0.999
    return degraded


@for_each_degradation
def test_ground_truth_matches_pixels(name):
    degraded = assert_ground_truth_matches(foxing.degradation(name, level=5))
    if is_geometric(name):
        errors = measure_dot_errors(foxing.degradation(name)(make_dot_grid(900, 700), seed=4))
        assert len(errors) > 130
        assert errors.mean() < 0.1
    else:
        others = (
            foxing.degradation(name, level=5)(make_page_with_word_ids(), seed=seed)
            for seed in range(3)
            if name in OCCLUDING_NAMES
        )
        unchanged = (
            np.array_equal(result.masks["word"], make_page_with_word_ids().masks["word"])
            for result in (degraded, *others)
        )
        assert all(unchanged) == (name not in OCCLUDING_NAMES)


class ShiftPixelsOnly(Degradation):
    """A faulty degradation, which moves pixels without a warp and so leaves the ground truth behind."""

    name: ClassVar[str] = "shift_pixels_only"

    shift: tuple[int, int]
    first_row: int = 0

    def effect(self, sample, rng):
        image = sample.image.copy()
        image[self.first_row :] = np.roll(image[self.first_row :], self.shift, axis=(0, 1))
        return Effect(image=image)


@pytest.mark.parametrize(
    ("shift", "first_row"), [((0, 40), 0), ((40, 0), 0), ((-40, 40), 0), ((0, 3), 0), ((0, 200), 0), ((0, 40), 315)]
)
def test_ground_truth_check_rejects_shifted_pixels(shift, first_row):
    with pytest.raises(AssertionError, match="offset from the pixels"):
        assert_ground_truth_matches(ShiftPixelsOnly(shift=shift, first_row=first_row))


@for_each_degradation
@pytest.mark.parametrize("level", [1, 3])
def test_no_seed_gives_a_negligible_magnitude(name, level):
    clean = add_keypoint_grid(make_typeset_page(width=70, height=50, dpi=150))
    degradation = foxing.degradation(name, level=level)
    magnitudes = []
    for seed in range(16):
        change = compute_change(name, clean, degradation(clean, seed=seed))
        magnitudes.append(np.sqrt(np.square(change - change.mean(0) if is_geometric(name) else change).mean()))
    assert min(magnitudes) > 0.25 * np.median(magnitudes) > 0


@for_each_degradation
def test_single_word_is_always_changed(name):
    clean = make_typeset_page(dpi=200)
    left, top, right, bottom = np.round(clean.regions.of_kind("word")[3].box).astype(int)
    word = foxing.Sample(np.pad(clean.image[top:bottom, left:right], 8, constant_values=clean.image[0, 0]))
    for seed in range(6):
        assert not np.array_equal(foxing.degradation(name, level=1)(word, seed=seed).image, word.image)


@for_each_degradation
@pytest.mark.parametrize("level", [1, 4])
def test_recorded_parameters_determine_the_recorded_level(name, level):
    """Given the parameters that a level set, and no level, a degradation records that level again."""
    clean = foxing.Sample(make_typeset_page(width=70, height=50).image)
    values = foxing.degradation(name, level=level)(clean, seed=1).history[0].values
    assert values["level"] == level
    parameters = {key: values[key] for key in DEGRADATIONS[name].model_fields if key in values and key != "level"}
    parameters.pop("sheet", None)  # paper_3d records the sheet's shapes too
    derived_level = foxing.degradation(name, **parameters)(clean, seed=1).history[0].values["level"]
    tolerance = {"paper_3d": 1.5, "dithering": 2}.get(name, 0.3)  # a sheet's shapes vary; a dot is whole pixels
    assert derived_level == pytest.approx(level, abs=tolerance)


@for_each_degradation
def test_greyscale_result_matches_colour_result(name):
    grey, colour = (make_degraded_pair(name, colour=colour)[1].image for colour in (False, True))
    assert np.abs(cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY).astype(int) - grey).mean() < 2


IMAGES = {
    "grey": lambda: make_typeset_page().image,
    "colour": lambda: (make_typeset_page().image[..., None] * [1, 0.9, 0.7]).astype(np.uint8),
    "white on black": lambda: 255 - make_typeset_page().image,
    "line": lambda: make_typeset_page().image[110:142, 200:400],
    "blank": lambda: np.full((300, 200), 240, np.uint8),
    "black": lambda: np.zeros((40, 50, 3), np.uint8),
    "one pixel": lambda: np.zeros((1, 1), np.uint8),
    "two rows": lambda: make_typeset_page().image[130:132],
    "column": lambda: make_typeset_page().image[:, 300:303],
    "noise": lambda: np.random.default_rng(0).integers(256, size=(70, 50), dtype=np.uint8),
}


@for_each_degradation
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", IMAGES)
def test_edge_case_images_keep_dtype_and_shape(name, kind):
    image = IMAGES[kind]()
    for seed in range(12 if image.size < 10_000 else 2):
        degraded = foxing.degradation(name, level=(5, 0.01, 3)[seed % 3])(foxing.Sample(image), seed=seed).image
        assert (degraded.dtype, degraded.shape[2:]) == (np.uint8, image.shape[2:])
        assert degraded.shape == image.shape or is_geometric(name)


FILE_PARAMETERS = {
    "mesh": "mesh/1_1.obj",
    "verso": "binarisation/dibco2011/PR8.png",
    "blank": "binarisation/dibco2011/PR7.png",
}
STRING_PARAMETERS = {
    "colour": "#2060c0",
    "tone": "#2060c0",
    "sheet": "curl",
    "maps": "depth",
    "kinds": "stamp",
    "lighting": "none",
}
# so that every other parameter has an effect
BASE_PARAMETERS = {"paper_3d": {"sheet": "old_book"}, "line_warp": {"shape": "wave"}}


def list_parameter_values(name, key):
    """List valid values of `key`: each choice, or both bounds and one intermediate value."""
    if key in FILE_PARAMETERS or key in STRING_PARAMETERS:
        return [require_public_data(FILE_PARAMETERS[key]) if key in FILE_PARAMETERS else STRING_PARAMETERS[key]]
    field = DEGRADATIONS[name].model_json_schema()["properties"][key]
    field = field.get("anyOf", [field])[0]
    if "minimum" not in field:
        return field.get("enum", [False, True])
    low = field["minimum"]
    high = field.get("maximum", 5)
    intermediate = low + 0.37 * (high - low)
    return [round(intermediate) if field["type"] == "integer" else intermediate, low, high]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name in foxing.degradations() for key in DEGRADATIONS[name].model_fields]
)
def test_each_parameter_changes_the_output(name, key):
    base = (
        {"mesh": {}, "part": {"mesh": require_public_data(FILE_PARAMETERS["mesh"])}}[key]
        if key in ("mesh", "part")
        else BASE_PARAMETERS.get(name, {})
    )
    clean = make_typeset_page(colour=True, width=60, height=45)
    default_result, *results = (
        foxing.degradation(name, **values)(clean, seed=1)
        for values in (base, *(base | {key: value} for value in list_parameter_values(name, key)))
    )
    assert any(
        not np.array_equal(default_result.image, result.image) or default_result.maps.keys() != result.maps.keys()
        for result in results
    )


@pytest.mark.parametrize("name", INK_DEGRADATION_NAMES)
def test_negative_image_gives_inverted_result(name):
    degradation = foxing.degradation(name)
    negative = degradation(replace(make_typeset_page(), image=255 - make_typeset_page().image), seed=1)
    assert np.array_equal(255 - negative.image, degradation(make_typeset_page(), seed=1).image)


def test_invalid_parameters_report_key_and_suggestion():
    with pytest.raises(foxing.InputError, match="did you mean 'ink_spots'"):
        foxing.degradation("inkspots")
    with pytest.raises(foxing.InputError, match="levle: unknown key; did you mean 'level'"):
        foxing.degrade.Paper3D(levle=3)
    with pytest.raises(foxing.InputError, match="level: should be less than or equal to 5, not 6"):
        foxing.degradation("kanungo", level=6)
    with pytest.raises(foxing.InputError, match="colour: 'brown' is not a colour; write it like"):
        foxing.degradation("foxing", colour="brown")


@for_each_degradation
def test_degradation_is_in_gallery_and_manual(name):
    assert f"(gallery/{name}.jpg)" in (ROOT / "docs" / "gallery.md").read_text(encoding="utf-8")
    assert f"`{name}`" in (ROOT / "docs" / "degradations.md").read_text(encoding="utf-8")
