import pickle
from collections import Counter
from typing import ClassVar

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import foxing
from fixtures.samples import are_samples_equal
from fixtures.scene_domains import compute_pizza_labels, generate_scenes, get_class_labels, write_bowl_domain
from foxing.imaging.contours import trace_instance_contours


def fill_polygon(polygon, shape):
    """Fill `polygon` by the even-odd rule, counting the vertical edges to the left of each pixel."""
    crossings = np.zeros((shape[0], shape[1] + 1), int)
    for (x, y), (to_x, to_y) in zip(polygon.astype(int), np.roll(polygon, -1, 0).astype(int), strict=True):
        if x == to_x:
            crossings[min(y, to_y) : max(y, to_y), x] += 1
    return crossings.cumsum(1)[:, :-1] % 2 == 1


@pytest.mark.parametrize("seed", range(20))
def test_contours_rasterize_to_original_mask(seed):
    mask = np.random.default_rng(seed).integers(4, size=(9, 13)).astype(np.uint8)
    polygons, _, owners = trace_instance_contours(mask, np.array([3, 1, 2]))
    for index, number in enumerate([3, 1, 2]):
        assert np.array_equal(fill_polygon(polygons[index], mask.shape), mask == number)
        assert cv2.contourArea(polygons[index]) == (mask == number).sum()
        parts = ndimage.label(mask == number, np.ones((3, 3)))[1]
        assert (owners == index).sum() == (parts if parts > 1 else 0)


def test_split_piece_is_one_instance_with_visible_parts():
    split_count = 0
    for sample in generate_scenes("pizza", 40, classes="Fiorentina"):
        for piece in sample.regions.of_kind("piece"):
            mask = sample.masks["instance"] == int(piece.id)
            ys, xs = np.nonzero(mask)
            assert piece.box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
            assert max(len(piece.children), 1) == ndimage.label(mask, np.ones((3, 3)))[1]
            assert piece.visible >= (0.35 if piece.label == "ParmesanTopping" else 0.6) - 1e-6
            split_count += piece.label == "SlicedTomatoTopping" and len(piece.children) > 1
    assert split_count


def test_masks_match_pixels_and_z_order(tmp_path):
    Image.new("RGB", (10, 5), "blue").save(tmp_path / "pear.png")
    write_bowl_domain(tmp_path, top="least_visible = 0.2")
    text = (tmp_path / "scene.toml").read_text().replace('shape = "triangle"', 'sprite = "pear.png"\nsize = 40')
    (tmp_path / "scene.toml").write_text(text)
    overlaps = 0
    for sample in generate_scenes(tmp_path, classes="holds exactly 1 Pear and holds min 2 Apple"):
        blue = (sample.image == (0, 0, 255)).all(2)
        assert np.array_equal(blue, sample.masks["semantic"] == 2)
        assert blue.sum() == 40 * 20
        assert (sample.masks["semantic"][(sample.image == (255, 0, 0)).all(2)] == 1).all()
        overlaps += any(piece.visible < 1 for piece in sample.regions.of_kind("piece"))
    assert overlaps


def test_ring_row_and_slot_layouts():
    for sample in generate_scenes("pizza", 10, classes="Parmense and RealFrenchPizza"):
        pieces = sample.regions.of_kind("piece")
        ham = np.array(
            [np.argwhere(sample.masks["instance"] == int(p.id)).mean(0) for p in pieces if p.label == "HamTopping"]
        )
        assert np.hypot(*(ham - 111.5).T) == pytest.approx(35, abs=3)
        assert next(piece.box for piece in pieces if piece.label == "France") == pytest.approx(
            (191, 3.5, 221, 24.5), abs=0.5
        )
    for sample in generate_scenes("trains", 10):
        boxes = np.array([car.box for car in sample.regions[0].children])
        assert np.abs(boxes[1:, 0] - boxes[:-1, 2]).max(initial=0) <= 3
        assert np.abs(boxes[:, 3] - 110).max() <= 1


@pytest.mark.parametrize(
    ("parameters", "size"), [({"width": 64}, (64, 64)), ({"width": 900, "height": 500}, (900, 500))]
)
def test_custom_image_size(parameters, size):
    for sample in generate_scenes("pizza", 5, **parameters):
        assert sample.size == size
        assert get_class_labels(sample) == compute_pizza_labels(sample)
        assert np.ptp(np.nonzero(sample.masks["semantic"])[0]) > 0.9 * min(size)


def test_scene_above_pixel_limit_is_rejected():
    with pytest.raises(foxing.InputError, match="width and height"):
        generate_scenes("trains", height=8000)


def test_the_pizzaiolo_recipe_is_balanced():
    for split, count in (("validation", 60), ("test", 60)):
        assert set(Counter(s.labels["type"] for s in foxing.stream("pizzaiolo", split=split)).values()) == {count}


class TopOcclusion(foxing.Degradation):
    name: ClassVar[str] = "top_occlusion"

    def effect(self, sample, rng):
        cover = np.zeros(sample.image.shape[:2], bool)
        cover[: rng.integers(60, 200)] = True
        return foxing.Effect(cover=cover)


@pytest.mark.parametrize(
    "step",
    [
        TopOcclusion(),
        foxing.degradation("paper_3d", dog_ear=0.6),
        foxing.degradation("rotation", angle=45, expand=False),
    ],
    ids=lambda s: s.name,
)
def test_occlusion_updates_labels(step):
    changed = 0
    for seed, clean in enumerate(foxing.stream("pizzaiolo", count=48)):
        degraded = step(pickle.loads(pickle.dumps(clean)), seed=seed)
        assert get_class_labels(degraded) == compute_pizza_labels(degraded)
        assert degraded.labels.get("type") in (None, "Random") or degraded.labels[degraded.labels["type"]]
        assert {int(p.id) for p in degraded.regions.of_kind("piece")} == set(np.unique(degraded.masks["instance"])) - {
            0
        }
        changed += any(degraded.labels[name] != clean.labels[name] for name in clean.reasons)
    assert changed > 2


@pytest.mark.parametrize("name", foxing.degradations())
def test_every_degradation_applies_and_is_stored(tmp_path, name):
    recipe = {"source": {"domain": "trains"}, "steps": [name, "rotation"], "count": 6}
    stored = {sample.id: sample for sample in foxing.generate(recipe, tmp_path, workers=1)}
    assert all(
        are_samples_equal(stored[s.id], s) and stored[s.id].reasons == s.reasons
        for s in foxing.stream(recipe, split="all")
    )
    assert foxing.verify(tmp_path) == []


def test_a_stored_scene_is_relabelled_when_it_is_degraded_later(tmp_path):
    for seed, sample in enumerate(foxing.generate("pizzaiolo", tmp_path, count=8, workers=2)):
        degraded = TopOcclusion()(sample, seed=seed)
        assert get_class_labels(degraded) == compute_pizza_labels(degraded) != get_class_labels(sample)


@pytest.mark.parametrize(
    ("more", "messages"),
    [
        (
            '[pieces.Quince]\nis = "Fruit"\nsprite = ["gone.svg"]\n[pieces.Fig]\nis = "Fruit"\nsprite = "o.ttl"',
            ["gone.svg: No such file", "o.ttl: not an image"],
        ),
        ('[pieces.Aple]\nshape = "star"', ["pieces.Aple: there is no such class or individual; did you mean 'Apple'?"]),
        ("size = 150", ["pieces.Pear: cannot fit"]),
        ('colour = "reddish"', ["not a colour"]),
        (
            "sise = 3\ncount = [1, 2]",
            ["pieces.Pear.sise: unknown key; did you mean 'size'?", "pieces.Pear.count: give one number"],
        ),
        ('parts = "fruit"', ["contains itself"]),
        ('[groups.none]\nproperty = "holds"\npieces = []', ["groups.none.pieces: "]),
        ('[groups.more]\nproperty = "hold"\npieces = "Pear"', ["did you mean 'holds'"]),
    ],
)
def test_errors_are_reported_before_output_is_written(tmp_path, more, messages):
    with pytest.raises(foxing.InputError) as raised:
        foxing.generate({"source": {"domain": write_bowl_domain(tmp_path, more=more)}}, tmp_path / "ds")
    assert all(message in str(raised.value) for message in messages)
    assert "scene.toml" in str(raised.value)
    assert not (tmp_path / "ds").exists()
