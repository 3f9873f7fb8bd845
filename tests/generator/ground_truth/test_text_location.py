"""A transcription without positions is located where that is unambiguous, and is otherwise kept whole or dropped."""

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.mixed_pages import make_mixed_page
from fixtures.samples import make_typeset_page, require_public_data
from foxing import Sample
from foxing.degrade import Paper3D
from foxing.ground_truth.text_location import locate_text


def remove_positions(sample, separator="\n"):
    return Sample(sample.image, text=sample.text.replace("\n", separator))


def assert_regions_match(located, expected):
    assert [region.text for region in located] == [region.text for region in expected]
    for region, reference in zip(located, expected, strict=True):
        tolerance = 0.5 * (reference.box[3] - reference.box[1]) + 2
        assert np.abs(np.subtract(region.box, reference.box)).max() <= tolerance


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("angle", [0, -3])
def test_located_lines_and_words_match_the_typesetter(seed, angle):
    clean = foxing.degradation("rotation", angle=angle)(make_typeset_page(seed, dpi=(150, 200, 300)[seed % 3]), seed=0)
    lines = list(locate_text(remove_positions(clean)))
    assert_regions_match(lines, clean.regions.of_kind("line"))
    assert np.mean([bool(line.children) for line in lines]) >= 0.5
    for line, reference in zip(lines, clean.regions.of_kind("line"), strict=True):
        if line.children:
            assert_regions_match(line.children, reference.children)


@pytest.mark.parametrize("seed", range(5))
def test_lines_of_mixed_sizes_and_intensities_are_located(seed):
    clean = make_mixed_page([(14, 28), (6, 28), (11, 190), (11, 28), (8, 120)], seed=seed)
    assert_regions_match(list(locate_text(remove_positions(clean))), clean.regions.of_kind("line"))


def test_the_lines_of_a_real_scan_are_located():
    scan = foxing.load(require_public_data("hocr/alice_1.png"))
    assert_regions_match(list(locate_text(remove_positions(scan))), scan.regions.of_kind("line"))


@pytest.mark.parametrize("seed", range(6))
def test_a_transcription_with_other_lines_is_not_located(seed):
    clean = make_typeset_page(seed)
    lines = clean.text.split("\n")
    swapped = list(lines)
    first, second = np.argsort([len(line.split()) for line in lines])[-2:]
    swapped[first] = lines[second]
    swapped[second] = lines[first]
    for text_lines in (lines[1:], [*lines[1:], lines[0]], lines[::-1], swapped, [" ".join(lines)]):
        assert locate_text(Sample(clean.image, text="\n".join(text_lines))) is None


def test_two_columns_are_not_located():
    assert locate_text(remove_positions(make_typeset_page(width=160, columns=2))) is None


def test_estimated_regions_are_output_only_when_text_was_removed():
    sample = remove_positions(make_typeset_page())
    assert foxing.degradation("defocus", level=1)(sample, seed=0).regions.row_count == 0
    folded = Paper3D(dog_ear=0.5)(sample, seed=0)
    assert {line.label for line in folded.regions.of_kind("line")} == {"located"}
    assert folded.text == Paper3D(dog_ear=0.5)(make_typeset_page(), seed=0).text != sample.text


def test_unlocated_text_is_dropped_only_when_some_of_it_cannot_be_read():
    sample = remove_positions(make_typeset_page(), separator=" ")
    assert Paper3D(dog_ear=0.05)(sample, seed=0).text == sample.text
    assert Paper3D(dog_ear=0.6)(sample, seed=0).text is None


@pytest.mark.parametrize("seed", range(5))
def test_unlocated_text_is_dropped_when_a_grey_line_is_erased(seed):
    clean = make_mixed_page([(11, 28), (11, 28), (11, 190), (11, 28)], dpi=(300, 200)[seed % 2], seed=seed)
    assert foxing.degradation("kanungo", level=1)(remove_positions(clean, separator=" "), seed=0).text is None


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.parametrize("name", ["holes", "torn_edges"])
def test_occlusions_leave_every_row_of_plainly_transcribed_scans_with_text(name, separator, tmp_path):
    (tmp_path / "scans").mkdir()
    for index in range(3):
        clean = make_typeset_page(index, dpi=200)
        Image.fromarray(clean.image).save(tmp_path / "scans" / f"{index}.png")
        (tmp_path / "scans" / f"{index}.txt").write_text(clean.text.replace("\n", separator), encoding="utf-8")
    recipe = {"source": {"kind": "scans", "path": tmp_path / "scans"}, "steps": [{"model": name, "level": 2}]}
    dataset = foxing.generate(recipe, tmp_path / "dataset", count=10, workers=1)
    for sample in dataset:
        expected_words = make_typeset_page(int(sample.source_id[0]), dpi=200).text.split()
        assert len(sample.text.split()) >= 0.7 * len(expected_words)
        assert set(sample.text.split()) <= set(expected_words)
