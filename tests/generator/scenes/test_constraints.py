"""Counterfactual pairs, confounders and held-out combinations."""

import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.scene_domains import compute_pizza_labels, generate_scenes, get_class_labels, write_bowl_domain
from foxing.sources.scenes import Scenes

PAIRS = [{"name": "a", "family": "pairs"}, {"name": "b", "family": "pairs", "source": {"counterfactual": True}}]


def generate_pairs(count, **source):
    samples = list(foxing.stream({"source": source, "subsets": PAIRS}, count=2 * count))
    return list(zip(samples[::2], samples[1::2], strict=True))


def find_changed_pieces(first, second):
    before, after = ({int(piece.id): piece.label for piece in s.regions.of_kind("piece")} for s in (first, second))
    return dict(before.items() ^ after.items())


@pytest.mark.parametrize(
    ("domain", "flip"),
    [
        ("pizza", ["VegetarianPizza", "GenerousPizza", "ThickPizza"]),
        ("trains", ["HeavyTrain", "WeatherproofTrain", "LongTrain"]),
    ],
)
def test_pair_differs_only_at_edited_pieces(domain, flip):
    scene_pairs = generate_pairs(40, domain=domain, flip=flip)
    assert {first.labels["flipped"] for first, _ in scene_pairs} == set(flip)
    for first, second in scene_pairs:
        label = first.labels["flipped"]
        changed = list(find_changed_pieces(first, second))
        assert {first.labels[label], second.labels[label]} == {True, False}
        assert first.source_id == second.source_id
        touched = np.isin(first.masks["instance"], changed) | np.isin(second.masks["instance"], changed)
        assert np.array_equal(first.masks["instance"][~touched], second.masks["instance"][~touched])
        far = ~ndimage.binary_dilation(touched, np.ones((15, 15)))  # anti-aliased edges extend beyond the mask
        assert np.array_equal(first.image[far], second.image[far])


def test_counterfactual_edit_is_minimal():
    for first, second in generate_pairs(30, domain="pizza", classes="Napoletana", flip="GenerousPizza"):
        olives = first.labels["n_OliveTopping"]
        assert list(find_changed_pieces(first, second).values()) == ["OliveTopping"] * (
            olives - 7 if olives >= 8 else 8 - olives
        )
        assert get_class_labels(second) == compute_pizza_labels(second)


def test_a_confounding_cue_follows_the_label_in_training_only():
    confounder = {"label": "SpicyPizza", "cue": "hasCountryOfOrigin value Italy"}
    agreement = {
        split: np.mean(
            [
                s.labels["SpicyPizza"] == s.labels["RealItalianPizza"]
                for s in generate_scenes("pizza", 150, split, confounder=confounder)
            ]
        )
        for split in ("train", "test")
    }
    assert agreement["train"] == 1
    assert agreement["test"] < 0.7


def test_a_confounding_background_is_absent_in_test():
    confounder = {"label": "CheesyPizza or ThickPizza", "background": "#0000ff"}
    for split in ("train", "test"):
        for sample in generate_scenes("pizza", 30, split, confounder=confounder):
            has_cue = split == "train" and (sample.labels["CheesyPizza"] or sample.labels["ThickPizza"])
            assert (sample.image[-1, 0].tolist() == [0, 0, 255]) == has_cue


def test_a_held_out_combination_is_only_in_test(caplog):
    source = {
        "hold_out": "hasTopping some HamTopping and hasTopping some OliveTopping",
        "classes": ["Pizza", "LaReine"],
    }
    train, test = (generate_scenes("pizza", 200, split, **source) for split in ("train", "test"))
    both = [
        [bool(s.labels["n_HamTopping"] and s.labels["n_OliveTopping"]) for s in part if s.labels["type"] == "Pizza"]
        for part in (train, test)
    ]
    assert not any(both[0])
    assert len(both[0]) == 200
    assert np.mean(both[1]) == pytest.approx(0.5, abs=0.15)
    assert any(s.labels["n_HamTopping"] for s in train)
    assert any(s.labels["n_OliveTopping"] for s in train)
    assert "every LaReine is held out" in caplog.text


def test_counterfactual_excludes_held_out_classes():
    held_out = "CheesyPizza and ThickPizza"
    scene_pairs = generate_pairs(30, domain="pizza", flip="CheesyPizza", hold_out=held_out)
    assert not any(s.labels["CheesyPizza"] and s.labels["ThickPizza"] for pair in scene_pairs for s in pair)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"counterfactual": True}, "say which labels to `flip`"),
        ({"flip": "Pizza"}, "no change can flip Pizza"),
        ({"confounder": {"label": "Soho", "cues": "Soho"}}, "confounder.cues: unknown key; did you mean 'cue'"),
        ({"hold_out": "Soho and Cajun"}, "no scene of these types can be"),
    ],
)
def test_invalid_constraints_are_rejected(source, message):
    with pytest.raises(foxing.InputError, match=message):
        generate_scenes("pizza", **source)


def test_counterfactual_preserves_unrelated_pieces(tmp_path):
    for first, second in generate_pairs(
        40, domain=write_bowl_domain(tmp_path), classes="holds some Apple", flip="holds some Apple"
    ):
        assert (second.labels["n_Apple"], second.labels["n_Pear"]) == (0, first.labels["n_Pear"])


def test_degradation_does_not_leak_held_out_classes_into_training():
    step = {"model": "rotation", "angle": {"min": 0, "max": 45}, "expand": False}
    samples = generate_scenes("pizza", 60, steps=[step], hold_out="hasCountryOfOrigin max 0")
    assert all(
        any(sample.labels[f"n_{name}"] for name in ("America", "England", "France", "Italy")) for sample in samples
    )
    assert sum(bool(sample.history) for sample in samples) > 50


def collect_split_images(source, count, **recipe):
    """Return the sets of image bytes in `train` and in `test`."""
    streams = (foxing.stream({"source": source, **recipe}, count=count, split=split) for split in ("train", "test"))
    return [{sample.image.tobytes() for sample in part} for part in streams]


@pytest.mark.parametrize(
    ("top", "layout"),
    [
        ("", "min = 0, max = 4 }\nrow = [-48, 0]"),
        ("jitter = [2, 0]", "min = 0, max = 2 }\nrow = [-24, 0]\njitter = [2, 0]"),
        ("", "min = 3, max = 3 }\nring = 20"),
    ],
    ids=["row", "two shifts that cancel", "ring"],
)
def test_train_and_test_images_are_disjoint_in_small_domain(tmp_path, top, layout):
    text = (write_bowl_domain(tmp_path, top=top) / "scene.toml").read_text()
    (tmp_path / "scene.toml").write_text(text.replace("min = 0, max = 4 }", layout))
    train, test = collect_split_images({"domain": tmp_path}, 100)
    assert len(train) > 3 < len(test)
    assert not train & test


def test_counterfactuals_are_split_disjoint_and_minimal(tmp_path):
    source = {"domain": write_bowl_domain(tmp_path), "classes": "holds max 2", "flip": "holds some Apple"}
    train, test = collect_split_images(source, 60, subsets=PAIRS)
    assert not train & test
    samples = list(foxing.stream({"source": source, "subsets": PAIRS}, count=40, split="test"))
    for first, second in zip(samples[::2], samples[1::2], strict=True):
        assert len(find_changed_pieces(first, second)) == max(1, first.labels["n_Apple"])


def test_single_image_type_is_restricted_to_one_split(tmp_path, caplog):
    classes = {"empty": "holds max 0", "Full": "Full"}
    types = [
        {s.labels["type"] for s in generate_scenes(write_bowl_domain(tmp_path), 6, split, classes=classes)}
        for split in ("train", "test")
    ]
    assert types == [{"empty", "Full"}, {"Full"}]
    assert "every empty is restricted to the train split" in caplog.text


def test_identical_pieces_log_warning(tmp_path, caplog):
    generate_scenes(write_bowl_domain(tmp_path, more='[pieces.Quince]\nis = "Fruit"\nshape = "triangle"'), 1)
    assert "Quince looks identical to Pear" in caplog.text


def test_restricted_type_is_generated_without_test_split(tmp_path):
    inventory = Scenes(domain=write_bowl_domain(tmp_path), classes={"empty": "holds max 0"}).inventory()
    assert [item.split for item in inventory.items] == ["train"]
    recipe = {
        "source": {"domain": write_bowl_domain(tmp_path), "classes": {"empty": "holds max 0"}},
        "splits": {"only": 1},
    }
    assert foxing.stream(recipe)[0].labels["type"] == "empty"
