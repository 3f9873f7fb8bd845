"""Text extraction from content streams that are written for each case."""

import numpy as np
import pytest
from bidi import get_display
from PIL import Image, ImageDraw, ImageFont

import foxing
from fixtures.pdf_files import create_stream, measure_ink_coverage, show_text, write_mapped_pdf, write_pdf

DOUBLES = "Hollow bookkeeper will fill 1100 iii..."
LINE = show_text(DOUBLES, size=14)
HEBREW = dict(zip("abcd", "שלום", strict=True))


def translate_content(content, x, y):
    return f"q 1 0 0 1 {x} {y} cm {content} Q "


def repeat_each_glyph(x, y):
    """In a font whose glyphs are all 7 points wide."""
    glyphs = [show_text(character, 20 + 7 * index, size=10) for index, character in enumerate(DOUBLES)]
    return "".join(glyph + translate_content(glyph, x, y) for glyph in glyphs)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(LINE, id="once"),
        pytest.param(f"{LINE} 1 Tr .3 w {LINE}", id="fill then stroke"),
        pytest.param(LINE + translate_content(LINE, 0.4, 0), id="bold"),
        pytest.param("".join(translate_content(LINE, x, y) for x in (0, 0.4) for y in (0, 0.4)), id="four copies"),
        pytest.param(translate_content(f".6 g {LINE}", 1.5, -1.5) + LINE, id="shadow"),
        pytest.param(translate_content(f".6 g {LINE}", 2.8, -0.5) + LINE, id="shadow on the next narrow letter"),
        pytest.param("/X Do /X Do", id="form"),
        pytest.param("/X Do " + translate_content("/X Do", 1.2, 0.5), id="shifted form"),
        pytest.param(f"3 Tr {LINE} 0 Tr /X Do", id="invisible copy"),
        pytest.param(f"-.8 Tc {LINE}", id="tight"),
    ],
)
def test_repeated_text_is_read_once(tmp_path, content):
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", content, form=LINE), dpi=150)
    assert sample.text == DOUBLES
    assert not sample.regions.ignore.any()
    assert measure_ink_coverage(sample) > 0.99


@pytest.mark.parametrize("offset", [(0, 0), (0.3, 0), (1, -1)])
def test_repeated_glyphs_are_read_once(tmp_path, offset):
    font = "/FirstChar 32/LastChar 126/Widths[" + "700 " * 95 + "]"
    assert foxing.load(write_pdf(tmp_path / "p.pdf", repeat_each_glyph(*offset), font=font), dpi=150).text == DOUBLES


@pytest.mark.parametrize(
    ("actual_text", "expected"),
    [("( )", "Total due"), ("()", "Total due"), ("(TOTAL DUE)", "Total due"), ("(The sum that you owe)", "")],
)
def test_actual_text_does_not_replace_printed_text(tmp_path, actual_text, expected):
    content = f"/Span<</ActualText{actual_text}>>BDC {show_text('Total due')} EMC {show_text('next line', y=138)}"
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=150)
    assert sample.text == f"{expected}\nnext line".strip()
    assert measure_ink_coverage(sample) == 1


@pytest.mark.parametrize("unicode", ["\0", " ", "\ufffd", "\ue000"])
def test_visible_glyph_without_unicode_is_ignored(tmp_path, unicode):
    sample = foxing.load(write_mapped_pdf(tmp_path / "p.pdf", show_text("one tXo three"), {"X": unicode}), dpi=150)
    assert sample.text == "one three"
    assert [word.ignore for word in sample.regions.of_kind("word")] == [False, True, False]
    assert measure_ink_coverage(sample) == 1


@pytest.mark.parametrize(
    "logical",
    ["שלום XY 12 של.", "של 04-1234 שלום", "שלום 1,250.50 של, 50% לו", "של XY ZW, לו 7", "XY שלום של ZW."],
)
def test_visual_order_of_bidi_library_is_inverted(tmp_path, logical):
    visual = get_display(logical).translate({ord(letter): code for code, letter in HEBREW.items()})
    assert foxing.load(write_mapped_pdf(tmp_path / "p.pdf", show_text(visual), HEBREW), dpi=100).text == logical


@pytest.mark.parametrize("dpi", [72, 200])
@pytest.mark.parametrize("brackets", [{}, {"(": ")", ")": "("}], ids=["mapped to shape", "mapped to meaning"])
def test_brackets_are_read_by_shape(tmp_path, brackets, dpi):
    path = write_mapped_pdf(tmp_path / "p.pdf", show_text(r"ba \(dcba\) cb\(a\)"), HEBREW | brackets)
    assert foxing.load(path, dpi=dpi).text == "(ש)לו (שלום) של"


@pytest.mark.parametrize(("ligature", "expected"), [("لم", "علم"), ("\ufc42", "علم"), ("لا", "علا"), ("\ufefc", "علا")])
def test_arabic_ligature_keeps_letter_order(tmp_path, ligature, expected):
    path = write_mapped_pdf(tmp_path / "p.pdf", show_text("ba"), {"a": "ع", "b": ligature})
    assert foxing.load(path, dpi=100).text == expected


def test_right_to_left_words_painted_in_logical_order(tmp_path):
    content = show_text("dcba", x=100) + show_text("ba", x=86) + show_text("cb", x=72.5)
    assert foxing.load(write_mapped_pdf(tmp_path / "p.pdf", content, HEBREW), dpi=100).text == "שלום של לו"


@pytest.mark.parametrize(
    ("painted", "expected"),
    [
        (["ि", "क", "त", "ा", "ब"], "किताब"),
        (["ि", "स्", "थ", "ि", "त"], "स्थिति"),
        (["क", "म", "ीर्"], "कर्मी"),
        (["ে", "ক", "া", "ন"], "কোন"),
        (["ெ", "ம", "ா", "ழ", "ி"], "மொழி"),
        (["េ", "្រ", "ព", "ង"], "ព្រេង"),
        (["เ", "ม", "ื", "อ", "ง"], "เมือง"),
        (["น", "ํ", "้", "า"], "น้ำ"),
        (["ि", "ा", "क"], None),
    ],
)
def test_syllables_without_actual_text_are_reordered(tmp_path, painted, expected):
    codes = "ailbc"[: len(painted)]
    path = write_mapped_pdf(tmp_path / "p.pdf", show_text(codes), dict(zip(codes, painted, strict=True)))
    (word,) = foxing.load(path, dpi=100).regions.of_kind("word")
    assert word.text == expected
    assert word.ignore == (expected is None)


def test_cluster_whose_glyphs_each_map_to_its_text_is_read_once(tmp_path):
    content = show_text(".", x=21, y=158) + show_text("ab")
    path = write_mapped_pdf(tmp_path / "p.pdf", content, {".": "ގެ", "a": "ގެ", "b": "ބަ"})
    assert foxing.load(path, dpi=150).text == "ބަގެ"


def paint_table(rows, positions, by_column):
    cells = [(row, column) for row in range(len(rows)) for column in range(len(positions))]
    cells.sort(key=lambda cell: cell[::-1] if by_column else cell)
    return "".join(show_text(rows[row][column], positions[column], 160 - 12 * row) for row, column in cells)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize(
    "rows",
    [
        [("Flat white", "3.50"), ("Rye bread with seeds", "12.00"), ("Total", "15.50")],
        [("Name:", "Ada Byron"), ("Town:", "Bath"), ("Trade:", "Printer")],
    ],
)
def test_table_is_read_by_row(tmp_path, rows, by_column):
    content = show_text("SHOP", 135, 180) + paint_table(rows, (20, 240), by_column) + show_text("Thanks", 132, 100)
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=100)
    assert sample.text.splitlines() == ["SHOP", *map(" ".join, rows), "Thanks"]


@pytest.mark.parametrize("by_column", [False, True])
def test_prose_is_read_by_column(tmp_path, by_column):
    left = ["Paper that is kept in damp", "rooms slowly grows brown", "spots, which a collector will"]
    right = ["call foxing, and which lower", "the price of an old book by", "a good deal at any auction."]
    title = "A title that is painted last and spans both columns"
    content = paint_table(list(zip(left, right, strict=True)), (20, 155), by_column) + show_text(title, 30, 180)
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", show_text("7", 20, 20) + content), dpi=100)
    assert sample.text.splitlines() == [title, *left, *right, "7"]


def test_wide_space_does_not_start_a_column(tmp_path):
    content = show_text("One ends.") + show_text("Another starts", x=80) + show_text("and ends.", y=138)
    assert foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=100).text == "One ends. Another starts\nand ends."


def test_structure_tree_overrides_geometry(tmp_path):
    lines = ["third in the tree", "first in the tree", "second in the tree"]
    content = "".join(
        f"/P<</MCID {index}>>BDC {show_text(line, y=150 - 30 * index)} EMC " for index, line in enumerate(lines)
    )
    content += show_text("footer", y=10) + show_text("header", y=185)
    tree = [
        "<</Type/StructTreeRoot/K 8 0 R/ParentTree<</Nums[0[9 0 R 10 0 R 11 0 R]]>>>>",
        "<</Type/StructElem/S/Document/P 7 0 R/K[10 0 R 11 0 R 9 0 R]>>",
        *(f"<</Type/StructElem/S/P/P 8 0 R/Pg 12 0 R/K {index}>>" for index in range(3)),
    ]
    catalog = "/MarkInfo<</Marked true>>/StructTreeRoot 7 0 R"
    path = write_pdf(tmp_path / "p.pdf", content, keys="/StructParents 0", catalog=catalog, extra=tree)
    assert foxing.load(path, dpi=100).text.splitlines() == ["header", lines[1], lines[2], lines[0], "footer"]


@pytest.mark.parametrize("subtype", ["/Widget/FT/Tx/T(name)", "/FreeText", "/Stamp"])
@pytest.mark.parametrize(("flags", "expected"), [(4, "Name: Ada Byron"), (2, "Name:"), (32, "Name:")])
def test_displayed_annotation_is_ground_truth(tmp_path, subtype, flags, expected):
    appearance = create_stream(
        show_text("Ada Byron", 2, 5), "/Subtype/Form/BBox[0 0 99 20]/Resources<</Font<</F 3 0 R>>>>"
    )
    annotation = f"<</Subtype{subtype}/F {flags}/Rect[70 145 169 165]/AP<</N 7 0 R>>>>"
    keys = f"/Rotate 90/CropBox[10 100 250 190]/Annots[{annotation}]"
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", show_text("Name:"), keys=keys, extra=[appearance]), dpi=144)
    assert sample.text == expected
    assert measure_ink_coverage(sample) == 1


def test_lettering_in_image_is_ignored_and_shapes_are_not(tmp_path):
    picture = Image.new("L", (400, 80), 255)
    ImageDraw.Draw(picture).text((10, 10), "Acme Stores", fill=0, font=ImageFont.load_default(48))
    logo = "q 100 0 0 20 20 170 cm /P Do Q " + show_text("Plain words")
    sample = foxing.load(write_pdf(tmp_path / "p.pdf", logo, picture=np.asarray(picture)), dpi=200)
    assert sample.text == "Plain words"
    assert sample.regions.of_kind("word")[0].ignore
    assert measure_ink_coverage(sample) == 1
    shapes = "".join(f"{20 + 12 * index} 20 8 {10 + index} re f {20 + 12 * index} 60 9 9 re S " for index in range(8))
    noise = np.random.default_rng(0).integers(0, 256, (30, 60), np.uint8)
    content = shapes + "q 120 0 0 60 150 20 cm /P Do Q " + show_text("Plain words")
    assert not foxing.load(write_pdf(tmp_path / "p.pdf", content, picture=noise), dpi=200).regions.ignore.any()


def test_correction_keeps_letters_that_it_shares_with_hidden_text(tmp_path):
    content = show_text("100") + "q 1 g 10 140 100 30 re f Q " + show_text("200") + show_text("due", x=40)
    assert foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=150).text == "200 due"


def test_letter_painted_later_fills_its_gap(tmp_path):
    content = "BT /F 10 Tf 20 150 Td [(00) -556 (00 end)] TJ ET " + show_text("next", y=138) + show_text("1", x=31.12)
    assert foxing.load(write_pdf(tmp_path / "p.pdf", content), dpi=150).text == "00100 end\nnext"
