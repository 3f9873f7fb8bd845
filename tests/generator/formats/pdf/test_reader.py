import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import foxing
from fixtures.pdf_files import measure_ink_coverage, write_pdf
from fixtures.samples import make_typeset_page, require_public_data
from foxing.cli import main
from foxing.sources.scans.reader import describe_unused_ocr_layer
from foxing.sources.scans.source import Scans

HELLO = "BT /F 14 Tf 20 150 Td (Plain jumping words) Tj 0 -17 Td (and a second line.) Tj ET "


def assert_boxes_fit_ink(sample):
    for word in sample.regions.of_kind("word"):
        left, top, right, bottom = np.round(word.box).astype(int)
        ink = sample.image[top:bottom, left:right] < 240
        assert ink[0].any(), word.text
        assert ink[-1].any(), word.text
        assert ink[:, 0].any(), word.text
        assert ink[:, -1].any(), word.text


def test_public_pdf_text_and_boxes_match_reference():
    sample = foxing.load(require_public_data("formats/minimal-document.pdf"))
    assert sample.image.shape == (3508, 2480)
    lorem = foxing.load(
        require_public_data("alto/v3/lorem-ipsum-scan.pdf")
    ).text  # the same words, from Tesseract's ALTO
    assert sample.text.replace("-\n", "").split() == [*lorem.split(), "1"]
    assert [len(block.children) for block in sample.regions] == [8, 1]
    assert measure_ink_coverage(sample) > 0.999
    assert_boxes_fit_ink(sample)


def test_sidecar_annotation_is_scaled_to_dpi(tmp_path):
    for dpi in (100, 300):
        sample = foxing.load(require_public_data("alto/v3/lorem-ipsum-scan.pdf"), dpi=dpi)
        assert len(sample.regions.of_kind("word")) == 100
        assert measure_ink_coverage(sample) > 0.99
    assert foxing.load(shutil.copy(require_public_data("alto/v3/lorem-ipsum-scan.pdf"), tmp_path)).text is None


def test_pdf_is_one_split_unit_and_reading_is_thread_safe(tmp_path):
    shutil.copy(require_public_data("formats/pdflatex-4-pages.pdf"), tmp_path / "book.PDF")
    write_pdf(tmp_path / "note.pdf", HELLO)
    items = Scans(path=tmp_path, dpi=72).inventory().items
    assert [item.content.name for item in items] == [*(f"book.PDF#{n}" for n in (1, 2, 3, 4)), "note.pdf"]
    assert len({item.unit for item in items[:4]}) == 1
    assert items[4].unit != items[0].unit
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda item: item.content.read_sample().text, items))
    assert [text.split()[-1] for text in texts] == ["1", "2", "3", "4", "line."]
    assert texts[0].startswith("Hello, here is some text without a meaning.")
    assert "difference" in texts[0]
    assert foxing.stream({"source": {"path": tmp_path / "note.pdf", "dpi": 144}}, split="all")[0].size == (600, 400)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("crop", ["", "/CropBox[10 100 250 190]"])
def test_word_boxes_fit_ink_on_rotated_and_cropped_pages(tmp_path, rotation, crop):
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", HELLO, keys=f"/Rotate {rotation}{crop}"), dpi=144)
    assert sample.size == ((480, 180) if crop else (600, 400))[:: -1 if rotation % 180 else 1]
    assert sample.text == "Plain jumping words\nand a second line."
    assert len(sample.regions) == 1
    assert measure_ink_coverage(sample) == 1
    assert_boxes_fit_ink(sample)
    start, end = sample.regions.of_kind("line")[0].baseline
    assert np.degrees(np.arctan2(*(end - start)[::-1])) % 360 == pytest.approx(rotation)
    assert rotation or start[1] == pytest.approx(80 if crop else 100)


def test_rotated_text_has_rotated_polygons(tmp_path):
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", f"q .866 .5 -.5 .866 100 -80 cm {HELLO} Q"), dpi=200)
    assert sample.text == "Plain jumping words\nand a second line."
    assert measure_ink_coverage(sample) == 1
    assert cv2.contourArea(sample.regions.of_kind("line")[0].polygon) < 130 * 22 * (200 / 72) ** 2


SECRET = "BT /F 14 Tf 20 50 Td (secret) Tj ET"


@pytest.mark.parametrize(
    "invisible_content",
    [
        f"q 3 Tr {SECRET} Q",
        f"q 1 g {SECRET} Q",
        f"q /Clear gs {SECRET} Q",
        f"q 0 0 5 5 re W n {SECRET} Q",
        f"q 1 0 0 1 0 -90 cm {SECRET} Q",
        f"{SECRET} q 10 40 100 30 re f Q",
        f"{SECRET} q 100 0 0 30 10 40 cm /P Do Q",
        "q 3 Tr BT /F 14 Tf 22 151 Td (secret) Tj ET Q",
        "BT /F 14 Tf 21 150 Td (secret) Tj ET q 1 g 10 140 100 30 re f Q",
    ],
    ids=["invisible", "white", "clear", "clipped", "off", "blacked out", "under a picture", "behind", "corrected"],
)
def test_invisible_text_is_not_ground_truth(tmp_path, invisible_content):
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", f"{invisible_content} {HELLO}"), dpi=150)
    assert sample.text == "Plain jumping words\nand a second line."
    assert len(sample.regions.of_kind("word")) == 7


def test_light_and_highlighted_text_is_visible(tmp_path):
    content = f"q 0 0 300 100 re f 1 g {SECRET} Q {HELLO} q /Half gs 1 1 0 rg 10 145 200 20 re f Q"
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=100)
    assert sample.text == "Plain jumping words\nand a second line.\nsecret"
    assert sample.image[58, 285].tolist() == [255, 255, pytest.approx(153, abs=2)]


@pytest.mark.parametrize(("keys", "cover"), [("/CropBox[0 0 125 200]", ""), ("", "q 1 g 105 154 60 9 re f Q")])
def test_partly_occluded_word_is_ignored(tmp_path, keys, cover):
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", HELLO.replace("a second line.", "so on") + cover, keys=keys))
    assert sample.text == "Plain jumping\nand so on"
    assert [word.text for word in sample.regions.of_kind("word") if word.ignore] == ["words"]


def test_accents_and_ligatures_are_decoded_and_private_use_is_ignored(tmp_path):
    font = "/Encoding<</Differences[1/dieresis/fi]>>"
    content = r"BT /F 14 Tf 20 150 Td [(f) -110 (\001) 444 (ur \002ve)] TJ ET"
    assert foxing.load(write_pdf(tmp_path / "p.pdf", content, font=font)).text == "für five"
    private = "1 beginbfchar <6A><E000> endbfchar"
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", HELLO, font="/ToUnicode 5 0 R", unicode=private))
    assert sample.text == "Plain words\nand a second line."
    assert sample.regions.ignore.sum() == 1


def write_searchable_pdf(path, mode, cover=""):
    """Write a scan of a typeset page with an OCR layer, in which each word is repeated in Helvetica."""
    source_page = make_typeset_page()
    layer = ""
    scale_x = 300 / source_page.size[0]
    scale_y = 200 / source_page.size[1]
    for line in source_page.regions.of_kind("line"):
        for word in line.children:
            left, _, right, _ = word.box
            stretch = (right - left) * scale_x / (0.556 * len(word.text))
            text_matrix = f"{stretch} 0 0 9 {left * scale_x} {200 - line.baseline[0, 1] * scale_y} Tm"
            layer += f"BT /F 1 Tf {text_matrix} ({word.text} ) Tj ET\n"
    picture = "q 300 0 0 200 0 0 cm /P Do Q "
    content = f"{picture} 3 Tr {layer}" if mode == "over" else layer + picture if mode == "under" else picture + mode
    fixed_widths = "/FirstChar 32/LastChar 126/Widths[" + "556 " * 95 + "]"
    return write_pdf(path, content + cover, picture=source_page.image, font=fixed_widths)


@pytest.mark.parametrize("mode", ["over", "under"])
def test_ocr_layer_is_ground_truth_on_request(tmp_path, mode):
    sample = foxing.load(write_searchable_pdf(tmp_path / "p.pdf", mode), ocr_layer=True)
    assert sample.text == make_typeset_page().text
    assert measure_ink_coverage(sample) > 0.99
    assert_boxes_fit_ink(sample)
    assert "OCR layer" in Scans(path=tmp_path, dpi=150, ocr_layer=True).inventory().notes[0]
    recipe = {"source": {"path": tmp_path, "ocr_layer": True}}
    assert foxing.stream(recipe, split="all")[0].text == make_typeset_page().text


@pytest.mark.parametrize("mode", ["over", "under"])
def test_ocr_layer_is_not_ground_truth_by_default(tmp_path, mode):
    path = write_searchable_pdf(tmp_path / "p.pdf", mode)
    for sample in (foxing.load(path, dpi=100), foxing.stream({"source": {"path": path, "dpi": 100}}, split="all")[0]):
        assert sample.text is None
        assert sample.regions.row_count == 0
    assert main(f"degrade {path} --dpi 100 --with rotation:angle=90 --out {tmp_path}/out".split()) == 0
    assert foxing.load(tmp_path / "out/p.png").text is None


def test_unused_ocr_layer_is_reported_and_degrade_opts_in(tmp_path, caplog):
    path = write_searchable_pdf(tmp_path / "p.pdf", "over")
    foxing.load(path, dpi=72)
    assert "has an invisible OCR layer" in caplog.text
    assert "has an invisible OCR layer" in Scans(path=path, dpi=72).inventory().notes[0]
    assert main(f"degrade {path} --ocr-layer --with rotation:angle=90 --out {tmp_path}/out".split()) == 0
    assert foxing.load(tmp_path / "out/p.png").text == make_typeset_page().text


def test_unused_ocr_layer_is_described(tmp_path):
    def describe_layer(path, **options):
        return describe_unused_ocr_layer(item.content for item in Scans(path=path, dpi=72, **options).inventory().items)

    (note,) = describe_layer(write_searchable_pdf(tmp_path / "p.pdf", "over"))
    assert note.startswith("p.pdf has an invisible OCR layer")
    assert "ocr_layer = true" in note
    assert describe_layer(tmp_path / "p.pdf", ocr_layer=True) == []
    assert describe_layer(write_searchable_pdf(tmp_path / "plain.pdf", "")) == []
    assert describe_layer(write_pdf(tmp_path / "digital.pdf", HELLO)) == []


def test_transcription_takes_word_boxes_from_ocr_layer(tmp_path):
    corrected = make_typeset_page().text.replace("Popular", "Poplar")
    (tmp_path / "p.txt").write_text(corrected)
    sample = foxing.load(write_searchable_pdf(tmp_path / "p.pdf", "over"))
    assert sample.text == corrected
    assert [word.text for word in sample.regions.of_kind("word")] == corrected.split()
    assert measure_ink_coverage(sample) > 0.99


def test_redacted_ocr_text_is_not_ground_truth(tmp_path):
    _, top, _, bottom = np.multiply(
        (lines := make_typeset_page().regions.of_kind("line"))[2].box, 200 / make_typeset_page().size[1]
    )
    path = write_searchable_pdf(tmp_path / "p.pdf", "over", f"10 {199.5 - bottom} 280 {bottom - top + 1} re f")
    sample = foxing.load(path, ocr_layer=True)
    assert sample.text.splitlines() == [line.text for line in lines[:2] + lines[3:]]


def test_a_stamp_on_a_scan_is_not_its_transcription(tmp_path):
    assert foxing.load(write_searchable_pdf(tmp_path / "p.pdf", "BT /F 8 Tf 5 3 Td (Downloaded) Tj ET")).text is None


def test_degrade_writes_each_page_with_page_xml(tmp_path):
    write_pdf(tmp_path / "book.pdf", HELLO, SECRET, "")
    line = f"degrade {tmp_path}/book.pdf --dpi 144 --with rotation:angle=90 --out {tmp_path}/out"
    assert main(line.split()) == 0
    pages = [foxing.load(tmp_path / f"out/book-{number}.png") for number in (1, 2, 3)]
    assert [sample.text for sample in pages] == ["Plain jumping words\nand a second line.", "secret", None]
    assert pages[0].size == (400, 600)
    assert measure_ink_coverage(pages[0]) == 1


def test_errors_include_file_name(tmp_path):
    encryption = f"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>"
    write_pdf(tmp_path / "locked.pdf", HELLO, trailer=encryption)
    write_pdf(tmp_path / "huge.pdf", HELLO, keys="/MediaBox[0 0 14000 14000]")
    (tmp_path / "cut.pdf").write_bytes(write_pdf(tmp_path / "cut.pdf", HELLO).read_bytes()[:200])
    (tmp_path / "empty.pdf").touch()
    with pytest.raises(foxing.InputError) as raised:
        Scans(path=tmp_path).inventory()
    expected_messages = [
        "cut.pdf: not a PDF, or a damaged",
        "empty.pdf: not a PDF",
        "huge.pdf, page 1, at 300 dpi",
        "is encrypted",
    ]
    assert [expected in message for expected, message in zip(expected_messages, raised.value.faults, strict=True)] == [
        True
    ] * 4
    with pytest.raises(foxing.InputError, match="dpi: should be from"):
        foxing.load(tmp_path / "huge.pdf", dpi=0)


def test_right_to_left_text_is_in_logical_order(tmp_path):
    """The letters a to d are drawn in Helvetica, and stand for shin, lamed, vav and final mem."""
    content = "BT /F 14 Tf 20 150 Td (.ba New York 12 dcba) Tj ET"
    pairs = "<61><05E9> <62><05DC> <63><05D5> <64><05DD>"
    sample = foxing.load(
        write_pdf(tmp_path / "p.pdf", content, font="/ToUnicode 5 0 R", unicode=f"4 beginbfchar {pairs} endbfchar")
    )
    assert sample.text == "שלום New York 12 של."
    assert sample.regions.of_kind("word")[0].box[2] == sample.regions[0].box[2]
