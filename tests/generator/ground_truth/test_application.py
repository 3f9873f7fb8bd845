"""Ground truth stays aligned with the pixels through every warp and occlusion."""

from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import (
    add_word_id_mask,
    count_pixels_outside,
    make_box_polygon,
    make_dot_grid,
    make_typeset_page,
    measure_dot_errors,
    measure_word_ink_coverage,
)
from foxing import Effect, Region, Sample, Warp
from foxing.degrade import Paper3D, Rotation
from foxing.ground_truth.application import apply_effect
from foxing.ground_truth.transcript import GAP, insert_gaps
from foxing.rendering.paper_3d.catalogue import load_catalogue

DOTS = make_dot_grid(1240, 1754)


@pytest.mark.parametrize("level", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("sheet", load_catalogue())
def test_keypoints_match_dot_centroids(sheet, level):
    camera = "flatbed" if level == 4 else "pinhole"
    errors = measure_dot_errors(Paper3D(sheet=sheet, level=level, camera=camera)(DOTS, seed=level))
    assert len(errors) > 0.9 * len(DOTS.keypoints)
    assert errors.mean() < 0.1
    assert np.percentile(errors, 99) < 0.5


@pytest.mark.parametrize(
    "steps",
    [
        [Rotation(angle=33)],
        [Rotation(angle=5), Paper3D()],
        [Paper3D(sheet="old_book"), Rotation(angle=-20, expand=False)],
        [Paper3D(sheet="curl"), Paper3D(sheet="crumple")],
    ],
)
def test_keypoints_match_dot_centroids_after_composed_warps(steps):
    errors = measure_dot_errors(foxing.Pipeline(steps)(DOTS, seed=2))
    assert len(errors) > 300
    assert errors.mean() < 0.1


@pytest.mark.parametrize("sheet", load_catalogue())
def test_word_ink_is_inside_its_polygon(sheet):
    labelled = add_word_id_mask(make_typeset_page(margin=0.02))
    warped = Paper3D(sheet=sheet, level=5)(labelled, seed=3)
    assert measure_word_ink_coverage(warped) >= 0.999


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.uint16, np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("step", [Paper3D(), Rotation(angle=17)])
def test_mask_resampling_preserves_dtype_and_labels(step, dtype):
    values = np.array([0, 1] if dtype is bool else [0, 3, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    mask = np.random.default_rng(0).choice(values, (90, 120))
    warped = step(Sample(np.zeros((90, 120), np.uint8), masks={"m": mask}), seed=1).masks["m"]
    assert warped.dtype == mask.dtype
    assert set(np.unique(warped)) == set(values)


def test_ink_mask_is_aligned_with_dark_pixels():
    warped = Paper3D(level=5, lighting="none", backdrop=1)(make_typeset_page(), seed=4)
    dark = warped.image < 133
    ink = warped.masks["ink"]
    assert (dark & ink).sum() / (dark | ink).sum() > 0.85
    shifted_masks = [np.roll(ink, shift, axis) for shift in (-1, 1) for axis in (0, 1)]
    assert max((dark & mask).sum() for mask in shifted_masks) < 0.9 * (dark & ink).sum()


@pytest.mark.parametrize(
    "step",
    [
        Rotation(angle=3),
        Rotation(angle=45),
        Rotation(angle=45, expand=False),
        Paper3D(letter_fold=40, lighting="none", backdrop=1),
    ],
)
def test_long_bar_is_inside_its_warped_polygon(step):
    image = np.full((600, 2200), 255, np.uint8)
    image[200:242, 100:2100] = 0
    warped = step(Sample(image, regions=[Region("line", make_box_polygon(100, 200, 2100, 242))]), seed=5)
    ys, xs = np.nonzero(warped.image < 128)
    assert count_pixels_outside(warped.regions[0].polygon, xs.tolist(), ys.tolist(), tolerance=0.25) == 0
    assert np.abs(np.subtract(warped.regions[0].box, (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1))).max() <= (
        1 if getattr(step, "expand", True) else 2
    )


def test_only_nonlinear_warps_subdivide_polygons():
    warped = Paper3D(gutter=60)(make_typeset_page(), seed=1)
    assert np.median([len(line.polygon) for line in warped.regions.of_kind("line")]) > 8
    assert {len(line.polygon) for line in Rotation(angle=9)(make_typeset_page()).regions.of_kind("line")} == {4}


def test_warps_preserve_keypoint_count_and_order():
    rng = np.random.default_rng(0)
    sample = Sample(np.zeros((120, 160), np.uint8), keypoints=rng.uniform(10, 110, (128, 2)))
    for seed in range(100):
        warped = (Paper3D(level=2) if seed % 2 else Rotation(level=2, expand=False))(sample, seed=seed).keypoints
        assert warped.shape == (128, 2)
        assert np.nanmax(np.hypot(*(warped - sample.keypoints).T)) < 20


def test_consecutive_warps_resample_once():
    round_trip = foxing.Pipeline([Rotation(angle=7, expand=False), Rotation(angle=-7, expand=False)])
    assert np.array_equal(round_trip(make_typeset_page(), seed=0).image, make_typeset_page().image)


def test_composed_warp_matches_sequential_steps():
    steps = [Paper3D(sheet="old_book"), Rotation(angle=4)]
    composed = foxing.Pipeline(steps)(make_typeset_page(), seed=1)
    sequential = steps[1](steps[0](make_typeset_page(), seed=1), seed=1)
    assert composed.text == sequential.text
    assert np.abs(composed.image.astype(int) - sequential.image).mean() < 2
    assert [step.name for step in composed.history] == ["paper_3d", "rotation"]


def test_90_degree_rotation_equals_rot90():
    rotated = Rotation(angle=90)(replace(make_typeset_page(), keypoints=[[0, 0], [10.5, 3.5]]))
    assert np.array_equal(rotated.image, np.rot90(make_typeset_page().image))
    assert np.array_equal(rotated.masks["ink"], np.rot90(make_typeset_page().masks["ink"]))
    assert np.allclose(rotated.keypoints, [[0, make_typeset_page().size[0]], [3.5, make_typeset_page().size[0] - 10.5]])


def test_minification_matches_area_resampling():
    stripes = np.tile(np.array([0, 255, 255, 255, 255], np.uint8), (400, 80))
    small = apply_effect(Sample(stripes), Effect(warp=Warp.from_matrix([[0.2, 0, 0], [0, 0.2, 0]], (80, 80))))
    assert np.abs(small.image.astype(int) - cv2.resize(stripes, (80, 80), interpolation=cv2.INTER_AREA)).max() <= 1


def test_backdrop_fills_unmapped_pixels():
    xs, ys = np.meshgrid(np.arange(40) + 0.5, np.arange(30) + 0.5)
    sources = np.dstack([np.where(xs < 5, np.nan, xs - 5), ys])
    warp = Warp.from_map(sources, lambda points: (np.add(points, (5, 0)), np.ones(len(points), bool)))
    image = np.random.default_rng(0).integers(256, size=(30, 40), dtype=np.uint8)
    warped = apply_effect(
        Sample(image, keypoints=[[1, 1], [38, 1]]), Effect(warp=warp, backdrop=np.full((30, 40), 7, np.uint8))
    )
    assert np.array_equal(warped.image[:, 5:], image[:, :-5])
    assert (warped.image[:, :5] == 7).all()
    assert np.array_equal(warped.keypoints, [[6, 1], [np.nan, np.nan]], equal_nan=True)


def test_light_equals_image_times_resized_gain():
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(50, 70, 3), dtype=np.uint8)
    light = rng.uniform(0, 1.3, (9, 13)).astype(np.float32)
    expected = np.minimum(image * cv2.resize(light, (70, 50))[..., None], 255)
    assert np.abs(apply_effect(Sample(image), Effect(light=light)).image - expected).max() < 0.51


class Cover(foxing.Degradation):
    name: ClassVar[str] = "cover"
    left: int
    right: int

    def effect(self, sample, rng):
        cover = np.zeros(sample.image.shape, bool)
        cover[:20, self.left : self.right] = True
        return Effect(cover=cover)


def make_two_line_sample():
    words = [
        Region("word", make_box_polygon(30 * index, 0, 30 * index + 20, 10), text=text)
        for index, text in enumerate(["one", "two", "!"])
    ]
    lines = [
        Region("line", make_box_polygon(0, 0, 80, 10), text="one two!", children=words),
        Region("line", make_box_polygon(0, 30, 80, 40), text="second line"),
    ]
    block = Region("block", make_box_polygon(0, 0, 80, 40), text="one two!\nsecond line", children=lines)
    ink = np.ones((50, 90), bool)
    return Sample(
        np.zeros((50, 90), np.uint8), masks={"ink": ink}, regions=[block], text=block.text, keypoints=[[5, 5], [40, 5]]
    )


def test_occluded_word_is_removed_from_ground_truth():
    covered = Cover(left=0, right=25)(make_two_line_sample())
    assert covered.text == covered.regions[0].text == "two!\nsecond line"
    assert [word.text for word in covered.regions.of_kind("word")] == ["two", "!"]
    assert covered.regions.of_kind("line")[0].visible == pytest.approx(55 / 80, abs=0.03)
    assert np.isnan(covered.keypoints[:, 0]).tolist() == [True, False]
    assert not covered.masks["ink"][:20, :25].any()


def test_half_occluded_word_is_ignored():
    covered = Cover(left=40, right=55)(make_two_line_sample())
    assert covered.text == "one !\nsecond line"
    assert [(word.text, word.ignore) for word in covered.regions.of_kind("word")][1] == ("two", True)
    assert insert_gaps(covered.regions, covered.text) == f"one{GAP * 4} {GAP * 4}!\nsecond line"


def test_a_cropped_line_without_words_is_ignored():
    cropped = apply_effect(make_two_line_sample(), Effect(warp=Warp.from_matrix(np.eye(3), (55, 50))))
    assert cropped.text == "one two"
    assert cropped.regions.of_kind("line")[1].ignore
    assert cropped.regions.of_kind("line")[1].box[2] == 55


def test_a_dog_ear_removes_the_words_whose_ink_it_covers():
    labelled = add_word_id_mask(make_typeset_page())
    warped = Paper3D(dog_ear=0.5, camera="flatbed")(labelled, seed=1)
    before, after = (np.bincount(s.masks["word"].ravel(), minlength=999) for s in (labelled, warped))
    legible_words = [word for word in warped.regions.of_kind("word") if not word.ignore]
    assert warped.text.split() == [word.text for word in legible_words]
    assert len(legible_words) < len(labelled.text.split()) - 3
    assert min(after[int(word.id)] / before[int(word.id)] for word in legible_words) > 0.9


def test_relabel_is_called_after_a_step():
    sample = replace(
        make_two_line_sample(), relabel=lambda s: replace(s, labels={"words": len(s.regions.of_kind("word"))})
    )
    assert Cover(left=0, right=25)(sample).labels == {"words": 2}


def test_regions_round_trip_through_roots():
    rebuilt = foxing.Regions.from_roots(make_typeset_page().regions)
    assert [g.box for g in rebuilt.of_kind("glyph")] == [g.box for g in make_typeset_page().regions.of_kind("glyph")]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"image": np.zeros((4, 4))}, "uint8"),
        ({"image": np.zeros((4, 4, 4), np.uint8)}, "H×W×3"),
        ({"image": np.zeros((1, 32_001), np.uint8)}, "limit"),
        ({"masks": {"ink": np.zeros((4, 5), bool)}}, "ink"),
        ({"keypoints": [1, 2, 3]}, "N×2"),
    ],
)
def test_invalid_sample_raises_input_error(arguments, expected_message):
    with pytest.raises(foxing.InputError, match=expected_message):
        Sample(**{"image": np.zeros((4, 4), np.uint8), **arguments})
