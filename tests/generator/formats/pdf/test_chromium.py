"""Text extraction from pages that Chromium prints from known text."""

import base64
import html
import unicodedata
from importlib.resources import files

import pytest
import uharfbuzz as hb

import foxing
from fixtures.browser import open_browser_page
from fixtures.pdf_files import measure_ink_coverage
from foxing.rendering.typesetting.fonts import BUILT_IN_FONTS, EXTRA_FONTS

DOUBLES = "Hollow bookkeeper will fill 1100 illicit staff... off"
PROSE = "Paper that is kept in damp rooms slowly grows brown spots, which lower the price of a book. "
RECEIPT = [("Flat white", "3.50"), ("Rye bread with seeds", "12.00"), ("Tea", "2.25"), ("Total", "17.75")]


def subset_font(data, text):
    """A large font takes long to send to the browser."""
    if len(data) < 2_000_000:
        return data
    selection = hb.SubsetInput()
    selection.unicode_set.update(set(map(ord, text)))
    return hb.subset(hb.Face(data), selection).blob.data


@pytest.fixture(scope="module")
def browser():
    with open_browser_page() as page:
        yield page


@pytest.fixture
def print_page(browser, tmp_path):
    def load_printed(body, font="arimo", style="", tagged=False):
        package, name = (BUILT_IN_FONTS | EXTRA_FONTS)[font]
        data = base64.b64encode(subset_font((files(package) / name).read_bytes(), body)).decode()
        face = f"@font-face {{ font-family: F; src: url(data:font/ttf;base64,{data}) }}"
        browser.set_content(f"<!doctype html><style>{face} body {{ font: 16px/2 F; {style} }}</style>{body}")
        browser.evaluate("document.fonts.ready")
        browser.pdf(path=tmp_path / "p.pdf", width="7in", height="5in", tagged=tagged)
        return foxing.load(tmp_path / "p.pdf", dpi=150)

    return load_printed


@pytest.mark.parametrize("effect", ["", "text-shadow: 1px 1px #999"])
@pytest.mark.parametrize(
    ("font", "direction", "lines"),
    [
        ("arimo", "rtl", ["הוא גר ב-New York (USA) מאז 1998, ועובד.", "קניתי Red 66 ישן [מאוד] 50%", "שָׁלוֹם עֲלֵיכֶם"]),
        ("arimo", "ltr", ["The words שלום עולם mean hello world.", "See page 12 of (ספר חדש) today"]),
        ("amiri", "rtl", ["لم يحمل محمد (الكتاب) إلى الله ٢٥ مرة.", "لا أعرف Open Source منذ 2024-01-15 أبدا؟"]),
        ("amiri", "rtl", ["من می‌خواهم «کتاب‌ها» را در سال ۱۴۰۲ بخوانم.", "بَيْتٌ كَبِيرٌ مُمْتَازٌ"]),
        ("noto-sans-devanagari", "ltr", ["धर्म कर्मी स्थिति क्षत्रिय", "ममता पर्यावरण शक्ति आर्थिक"]),
        ("noto-sans-khmer", "ltr", ["ភាសាខ្មែរ ប្រទេស កម្ពុជា រឿង កោះ"]),
    ],
)
def test_script_is_read_in_logical_order(print_page, font, direction, lines, effect):
    sample = print_page("".join(f"<div dir={direction}>{html.escape(line)}</div>" for line in lines), font, effect)
    assert sample.text == unicodedata.normalize("NFC", "\n".join(lines))
    assert measure_ink_coverage(sample) > 0.999


@pytest.mark.parametrize(
    "style",
    [
        "-webkit-text-stroke: 1px red",
        "text-shadow: 3px 0 #888",
        "text-shadow: 4px 3px #888",
        "text-shadow: 1px 1px 1px #000",
        "color: #fff; text-shadow: 1px 1px #000, -1px 1px #000, 1px -1px #000, -1px -1px #000",
        "font-style: italic; letter-spacing: -1px",
        "letter-spacing: 4px",
    ],
)
def test_styled_text_keeps_double_letters(print_page, style):
    sample = print_page(DOUBLES, style=style)
    assert sample.text == DOUBLES
    assert not sample.regions.ignore.any()


@pytest.mark.parametrize("tagged", [False, True])
@pytest.mark.parametrize("row", ["{0}<span style=float:right>{1}</span>", "<span style=float:right>{1}</span>{0}"])
def test_receipt_with_floated_prices_is_read_by_row(print_page, row, tagged):
    rows = "".join(f"<div>{row.format(*cells)}</div>" for cells in RECEIPT)
    sample = print_page(f"<center>CORNER SHOP</center>{rows}<center>Thank you</center>", tagged=tagged)
    assert sample.text.splitlines() == ["CORNER SHOP", *map(" ".join, RECEIPT), "Thank you"]


@pytest.mark.parametrize("tagged", [False, True])
@pytest.mark.parametrize(
    "template",
    [
        "<center>{0}</center><div style='columns: 2; text-align: justify'>{1}{2}{3}</div><p>{4}",
        "<div style='columns: 3'>{0}{1}{2}{3}{4}</div>",
        "<table><tr><td>{0}<td>{1}<tr><td>{2}<td>{3}</table>{4}",
    ],
)
def test_columns_and_cells_are_read_in_turn(print_page, template, tagged):
    passages = [f"No{index} {PROSE}" for index in range(5)]
    sample = print_page(template.format(*passages), style="line-height: 1.2", tagged=tagged)
    assert sample.text.split() == "".join(passages).split()


def test_vertical_writing_gives_one_line_for_each_column(print_page):
    lines = ["朝は早く起きる。雨なら、", "家で「コーヒー」とPDFを読む"]
    sample = print_page("<br>".join(lines), "noto-sans-cjk", "writing-mode: vertical-rl")
    assert sample.text.splitlines() == lines
    assert measure_ink_coverage(sample) == 1


def test_outlined_lettering_is_ignored(print_page):
    letters = "M0 0V20H12 M18 0V20H30V0 M48 0H36V20H48 M54 0V20M54 10H66M66 0V20"
    path = f"<path transform=translate(5,5) d='{letters}' fill=none stroke=black stroke-width=3 />"
    sample = print_page(f"<svg height=30>{path}</svg><p>Plain words")
    assert sample.text == "Plain words"
    assert [word.ignore for word in sample.regions.of_kind("word")] == [True, False, False]
