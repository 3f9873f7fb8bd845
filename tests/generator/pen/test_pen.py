from dataclasses import replace

import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import count_pixels_outside
from foxing.pen.letters import load_stroke_font
from foxing.pen.perturbations import PERTURBATIONS
from foxing.pen.synthesis import WriterStyle
from foxing.pen.trajectory import Writing
from foxing.sources.pen import Pen


def generate_word(seed=0, **parameters):
    return Pen(**parameters).sample(None, np.random.default_rng(seed), None)


def write_word(word, **overrides):
    rng = np.random.default_rng(1)
    return replace(WriterStyle.sample_style(rng), **overrides).write_word(word, rng)


def measure_max_ink_distance(sample):
    distances = cv2.distanceTransform((~sample.masks["ink"]).astype(np.uint8), cv2.DIST_L2, 3)
    x, y = Writing.of(sample).trajectory.points.astype(int).T
    return distances[y, x].max()


@pytest.mark.parametrize("seed", range(8))
def test_ground_truth_coincides_with_ink(seed):
    word = generate_word(seed)
    assert measure_max_ink_distance(word) == 0
    assert (np.diff(word.strokes[:, 1]) > 0).all()
    assert (
        count_pixels_outside(word.regions.of_kind("word")[0].polygon, *map(list, np.nonzero(word.image < 150)[::-1]))
        == 0
    )
    assert "".join(letter.text for letter in Writing.of(word).split_letters()) == word.text
    assert "".join(glyph.text for glyph in word.regions.of_kind("glyph")) == word.text


@pytest.mark.parametrize(("degradation", "values"), [("rotation", {"angle": 20}), ("paper_3d", {"level": 3})])
def test_strokes_follow_warps(degradation, values):
    clean = generate_word(size=60)
    warped = foxing.degradation(degradation, **values)(clean, seed=1)
    assert np.nanmax(np.abs(warped.keypoints - clean.keypoints)) > 2
    assert measure_max_ink_distance(warped) <= 1


def test_every_font_character_is_written():
    assert [letter.text for letter in write_word("".join(load_stroke_font())).split_letters()] == list(
        load_stroke_font()
    )


def test_style_parameters_take_effect():
    assert (
        len(write_word("minimum", joins=1).trajectory.split_strokes())
        == 3
        < 9
        <= len(write_word("minimum", joins=0).trajectory.split_strokes())
    )
    assert (
        write_word("into", delayed=1, joins=0, form_seed=0).letters[-1]
        == 2
        != write_word("into", delayed=0, joins=0).letters[-1]
    )
    assert write_word("word", speed=5).trajectory.seconds[-1] > 3 * write_word("word", speed=25).trajectory.seconds[-1]
    x, y = write_word("l", slant=30, joins=0, irregularity=0, form_seed=0).trajectory.points.T
    assert np.degrees(np.arctan(-np.polyfit(y, x, 1)[0])) == pytest.approx(30, abs=5)


def test_strokes_are_stored(tmp_path):
    foxing.generate("pen-words", out=tmp_path / "a", count=10, workers=1)
    recipe = {"source": {"kind": "dataset", "path": str(tmp_path / "a")}, "count": 10}
    foxing.generate(recipe, out=tmp_path / "b", workers=1)
    streamed = {entry.id: entry for entry in foxing.stream("pen-words", count=10)}
    stored = [
        entry
        for entry in foxing.open_dataset(tmp_path / "a").iter_samples(masks_and_maps=False)
        if entry.id in streamed
    ]
    assert stored
    assert all(np.array_equal(entry.keypoints, streamed[entry.id].keypoints) for entry in stored)
    assert all(np.array_equal(entry.strokes, streamed[entry.id].strokes) for entry in stored)
    assert all(measure_max_ink_distance(entry) <= 1 for entry in foxing.open_dataset(tmp_path / "b"))


def test_custom_letters_are_used_and_writers_stay_in_one_split(tmp_path):
    (tmp_path / "words.txt").write_text("λλλ", encoding="utf-8")
    source = {"kind": "pen", "words": str(tmp_path / "words.txt"), "joins": 0}
    with pytest.raises(foxing.InputError, match="lacks the characters λ"):
        foxing.stream({"source": source, "count": 1})[0]
    for writer in range(4):
        ink = f".PEN_DOWN\n0 9\n{5 + writer} 0\n.PEN_DOWN\n3 5\n0 0\n"
        (tmp_path / f"{writer}.dat").write_text(f'.SEGMENT CHARACTER 0-1 OK "λ"\n{ink}', encoding="utf-8")
    recipe = {"source": source | {"letters": str(tmp_path)}, "count": 16, "splits": {"train": 0.5, "test": 0.5}}
    foxing.generate(recipe, out=tmp_path / "out", workers=1)
    samples = list(foxing.open_dataset(tmp_path / "out"))
    assert len({(entry.source_id, entry.split) for entry in samples}) == 4
    assert all(entry.strokes[-1, 0] == 5 for entry in samples)


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_perturbation_increases_with_level(name):
    clean = write_word("perturbation").trajectory

    def measure_change(level):
        points = PERTURBATIONS[name](clean, level, np.random.default_rng(0)).points
        return len(clean.points) - len(points) or np.abs(points - clean.points).sum()

    assert 0 == measure_change(0) < measure_change(1) < measure_change(3) < measure_change(5)
