"""A line with an ignored word is never a labelled line, and text that a degradation added is never transcribed."""

import json
import tarfile
from dataclasses import replace

import numpy as np
import pytest
from lxml import etree
from PIL import Image

import foxing
from fixtures.annotation_files import assert_schema_valid, create_occlusion, degrade_directory
from fixtures.samples import make_box_polygon
from foxing.dataset import shards
from foxing.formats.alto.writer import write_alto
from foxing.formats.hocr.writer import write_hocr
from foxing.formats.page_xml.writer import write_page
from foxing.formats.training_arrays import to_arrays

WRITERS = {"page": (write_page, ".xml"), "alto": (write_alto, ".xml"), "hocr": (write_hocr, ".hocr")}
LINES = ("one two three", "four five six")
COVER_SECOND_WORD = create_occlusion(135, 0, 200, 55)  # three quarters of it


def write_scan(directory, format, lines=LINES):
    """Write a page whose words are groups of bars, 100 pixels apart, with its annotation in `format`."""
    image = np.full((60 * len(lines), 320), 240, np.uint8)
    line_regions = []
    for line_index, text in enumerate(lines):
        top = 15 + 60 * line_index
        words = []
        for word_index, word in enumerate(text.split()):
            left = 20 + 100 * word_index
            for bar_left in range(left, left + 60, 10):
                image[top : top + 25, bar_left : bar_left + 4] = 20
            words.append(foxing.Region("word", make_box_polygon(left, top, left + 60, top + 25), text=word))
        line_regions.append(foxing.Region("line", make_box_polygon(20, top, 280, top + 25), text=text, children=words))
    directory.mkdir()
    Image.fromarray(image).save(directory / "p.png")
    write, suffix = WRITERS[format]
    sample = foxing.Sample(image, regions=line_regions)
    (directory / f"p{suffix}").write_bytes(write("p.png", sample.size, sample.regions))
    return directory


def read_line_labels(path):
    """Return the label that a trainer takes from each line. For PAGE and ALTO, this follows kraken's parser."""
    root = etree.parse(path).getroot()
    if path.suffix == ".hocr":
        labels = ["".join(line.itertext()) for line in root.iterfind(".//*[@class='ocr_line']")]
    elif root.tag.endswith("alto"):
        labels = [" ".join(word.get("CONTENT") for word in line.iter("{*}String")) for line in root.iter("{*}TextLine")]
    else:
        text_elements = [next(line.iterchildren("{*}TextEquiv"), line) for line in root.iter("{*}TextLine")]
        labels = ["".join(text.text or "" for text in element.iter("{*}Unicode")) for element in text_elements]
    return [label.strip() for label in labels]


def add_stamp(sample):
    stamp = foxing.Region("dark_spot", make_box_polygon(285, 2, 318, 12), text="PAID", ignore=True)
    return replace(sample, regions=[*sample.regions, stamp])


@pytest.fixture
def build_dataset(tmp_path, monkeypatch):
    """Build a dataset of one page whose second word is covered, and which has a stamp."""

    def build_from(lines):
        def to_damaged_row(sample, to_row=shards.to_row):
            return to_row(add_stamp(COVER_SECOND_WORD(sample, seed=0)))

        monkeypatch.setattr(shards, "to_row", to_damaged_row)
        recipe = {"source": {"path": write_scan(tmp_path / "in", "page", lines)}, "splits": {"train": 1}, "count": 1}
        return foxing.generate(recipe, tmp_path / "ds", workers=1)

    return build_from


@pytest.mark.parametrize("format", ["page", "alto", "hocr", "files"])
def test_markup_exports_leave_the_line_unlabelled(build_dataset, tmp_path, format):
    dataset = build_dataset(LINES)
    assert foxing.verify(dataset.directory) == []
    foxing.export(dataset.directory, format, tmp_path / "out")
    (annotation,) = (path for path in tmp_path.glob("out/train/*") if path.suffix in (".xml", ".hocr"))
    assert_schema_valid(annotation)
    assert read_line_labels(annotation) == ["", "four five six"]
    assert foxing.load(annotation.with_suffix(".png")).text == "one three\nfour five six"


@pytest.mark.parametrize(
    ("kinds", "expected_text"),
    [
        (["line", "word"], "one three\nfour five six"),
        (["line", "word", "dark_spot"], "one three\nfour five six"),
        (["line"], "four five six"),
    ],
)
def test_coco_leaves_the_line_unlabelled(build_dataset, tmp_path, kinds, expected_text):
    foxing.export(build_dataset(LINES).directory, "coco", tmp_path / "out", kinds=kinds)
    degrade_directory(tmp_path / "out", create_occlusion(0, 0, 2, 2), output_directory=tmp_path / "aged")
    for directory in (tmp_path / "out", tmp_path / "aged"):
        annotations = json.loads((directory / "annotations/instances_train.json").read_text())["annotations"]
        assert [annotation.get("text") for annotation in annotations if annotation["category_id"] == 1] == [
            None,
            "four five six",
        ]
    assert foxing.stream({"splits": {"train": 1}}, input=tmp_path / "out")[0].text == expected_text


def test_line_pairs_webdataset_and_arrays_leave_the_line_unlabelled(build_dataset, tmp_path):
    dataset = build_dataset(LINES)
    foxing.export(dataset.directory, "lines", tmp_path / "lines")
    assert [path.read_text() for path in tmp_path.glob("lines/train/*.gt.txt")] == ["four five six\n"]
    foxing.export(dataset.directory, "webdataset", tmp_path / "tar")
    with tarfile.open(tmp_path / "tar/train/train-000000.tar") as archive:
        regions = json.load(archive.extractfile(f"{dataset[0].id}.json"))["regions"]
    assert [region["text"] for region in regions if region["kind"] == "line"] == ["", "four five six"]
    assert to_arrays(dataset[0], boxes="line")["labels"] == ["four five six"]


def test_a_line_image_with_an_ignored_word_gets_no_text_file(build_dataset, tmp_path, caplog):
    dataset = build_dataset(LINES[:1])
    foxing.export(dataset.directory, "files", tmp_path / "files")
    assert not list(tmp_path.glob("files/train/*.txt"))
    assert foxing.load(tmp_path / f"files/train/{dataset[0].id}.png").text == "one three"
    foxing.export(dataset.directory, "webdataset", tmp_path / "tar")
    assert not list(tmp_path.glob("tar/train/*.tar"))
    assert "1 line image(s)" in caplog.text
    (tmp_path / "in/p.gt.txt").write_text(LINES[0])
    degrade_directory(tmp_path / "in", COVER_SECOND_WORD, output_directory=tmp_path / "aged")
    assert not list(tmp_path.glob("aged/*.txt"))


@pytest.mark.parametrize("format", WRITERS)
def test_degrade_leaves_the_line_unlabelled_on_every_pass(tmp_path, format):
    directory = write_scan(tmp_path / "in", format)
    passes = [
        (COVER_SECOND_WORD, "one three"),
        (create_occlusion(0, 0, 2, 2), "one three"),
        (create_occlusion(0, 0, 100, 55), "three"),
    ]
    for index, (step, expected_line) in enumerate(passes):
        image = degrade_directory(directory, step, output_directory=tmp_path / str(index))
        directory = image.parent
        annotation = image.with_suffix(WRITERS[format][1])
        assert_schema_valid(annotation)
        assert read_line_labels(annotation) == ["", "four five six"]
        assert foxing.load(image).text == f"{expected_line}\nfour five six"
