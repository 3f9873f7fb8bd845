import numpy as np
import pytest
from bidi import get_display

import foxing
from fixtures.samples import SMALL_SOURCE, make_typeset_page
from foxing.rendering.typesetting.fonts import BUILT_IN_FONTS, load_book_fonts


def typeset_text(tmp_path, text, **source):
    (tmp_path / "text.txt").write_bytes(text.encode())
    return foxing.stream({"source": {"text": tmp_path / "text.txt", "width": 120, "height": 60, **source}})[0]


@pytest.mark.parametrize("font", BUILT_IN_FONTS)
def test_boxes_are_tight_and_cover_all_ink(font):
    sample = make_typeset_page(fonts=font)
    ink = sample.image != 238
    assert sample.image[sample.masks["ink"]].max() <= 133 <= sample.image[~sample.masks["ink"]].min()
    for kind in ("block", "line", "word", "glyph"):
        covered = np.zeros_like(ink)
        for region in sample.regions.of_kind(kind):
            left, top, right, bottom = map(int, region.box)
            covered[top:bottom, left:right] = True
            inside = ink[top:bottom, left:right]
            assert inside[0].any()
            assert inside[-1].any()
            assert inside[:, 0].any()
            assert inside[:, -1].any()
        assert not (ink & ~covered).any()


def test_region_tree_matches_text():
    sample = make_typeset_page(3)
    lines = [line for block in sample.regions for line in block.children]
    assert sample.text == "\n".join(
        " ".join("".join(g.text for g in w.children) for w in line.children) for line in lines
    )
    for line in lines:
        bottoms = [glyph.box[3] for word in line.children for glyph in word.children if glyph.text in "xzmn"]
        assert bottoms == pytest.approx([line.baseline[0, 1]] * len(bottoms), abs=1)


def test_default_page_is_justified_a4_at_300_dpi():
    sample = foxing.stream("archive")[0]
    assert sample.size == (2480, 3508)
    rights = [line.box[2] for block in sample.regions for line in block.children[:-1]]
    assert np.ptp(np.percentile(rights, [10, 90])) < 6


def test_input_text_is_normalised(tmp_path):
    sample = typeset_text(tmp_path, "\ufeffCafe\u0301 <b>&\r\nsoft\xadly\ttold.\r\n\r\n\r\nNext one.\r\n")
    assert sample.text == "Café <b>& softly told.\nNext one."
    assert len(sample.regions) == 2


def test_overlong_word_is_split(tmp_path):
    sample = typeset_text(tmp_path, "abcdefghij" * 12)
    assert sample.text.replace("\n", "") == "abcdefghij" * 12
    assert max(line.box[2] for line in sample.regions.of_kind("line")) < 0.9 * sample.size[0]


def test_missing_glyph_is_an_error(tmp_path):
    with pytest.raises(foxing.InputError, match=r"text\.txt: no font has 'ሀ' \(U\+1200\)"):
        typeset_text(tmp_path, "aሀb", fonts="eb-garamond")


def test_hebrew_runs_right_to_left_in_a_fallback_font(tmp_path, caplog):
    sample = typeset_text(tmp_path, "שלום", fonts=load_book_fonts()[0].path)
    glyphs = sample.regions.of_kind("glyph")
    assert sample.text == "".join(glyph.text for glyph in glyphs) == "שלום"
    assert (np.diff([glyph.box[0] for glyph in glyphs]) < 0).all()
    assert glyphs[0].box[0] > sample.size[0] / 2
    assert "a built-in fallback font is used" in caplog.text


@pytest.mark.parametrize("text", ["one שלום עולם two", "שלום one two, עולם 123.", "עולם 10% abc!"])
def test_mixed_directions_follow_the_unicode_algorithm(tmp_path, text):
    sample = typeset_text(tmp_path, text, fonts="cardo")
    visual_text = "".join(
        glyph.text for glyph in sorted(sample.regions.of_kind("glyph"), key=lambda g: g.box[0] + g.box[2])
    )
    assert visual_text == get_display(text).replace(" ", "")
    assert sample.text == text


def test_passages_are_disjoint_across_splits(tmp_path):
    (tmp_path / "book.txt").write_text("\n".join(" ".join(f"w{p}x{n}" for n in range(50)) for p in range(200)))
    words = {"train": set(), "test": set()}
    for sample in foxing.stream({"source": {**SMALL_SOURCE, "text": tmp_path}}, split="all", count=200):
        words[sample.split] |= set(sample.text.split())
    assert len(words["test"]) > 100
    assert not words["train"] & words["test"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"fonts": "garamond"}, "did you mean 'eb-garamond'"),
        ({"fonts": __file__}, "cannot be read as a font"),
        ({"font_size": 200}, "not one line fits"),
        ({"columns": 12}, "only a few letters"),
        ({"hyphenate": True, "language": "km"}, "no patterns for the language 'km'"),
        ({"paper_colour": "parchment"}, "paper_colour: 'parchment' is not a colour"),
        ({"ink_colour": "#eee"}, "ink_colour: too close"),
        ({"backgrounds": __file__}, "not an image"),
        ({"dpi": 2400, "width": 900}, "limit"),
    ],
)
def test_invalid_parameters_are_rejected(tmp_path, source, message):
    with pytest.raises(foxing.InputError, match=message):
        typeset_text(tmp_path, "text", **source)
