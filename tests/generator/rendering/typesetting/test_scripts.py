import sys
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
import regex
from bidi import get_display
from PIL import Image, ImageDraw, ImageFont, features

import foxing
from fixtures.samples import make_box_polygon
from fixtures.script_texts import SCRIPTS
from foxing.ground_truth.application import apply_effect
from foxing.ground_truth.effect import Effect
from foxing.ground_truth.transcript import find_trailing_spaces, transcribe_regions
from foxing.rendering.typesetting import fonts
from foxing.rendering.typesetting.direction import compute_visual_order, resolve_bidi_levels


def typeset_text(tmp_path, text, **source):
    (tmp_path / "text.txt").write_text(text, encoding="utf-8")
    return foxing.stream({"splits": {"train": 1}, "source": {"text": tmp_path / "text.txt", "dpi": 200, **source}})[0]


def render_with_pillow(text, font, engine, language=None):
    face = ImageFont.truetype(fonts.open_fonts((Path(font),))[0].path, 100, layout_engine=engine)
    image = Image.new("L", (100 * len(text) + 200, 400))
    ImageDraw.Draw(image).text((100, 100), text, 255, face, language=language)
    return np.array(image) >= 128


def compute_iou(first, second):
    """The intersection over union of two cropped ink masks, with `second` resized to `first`."""
    first, second = (np.array(image.crop(image.getbbox()), np.uint8) for image in map(Image.fromarray, (first, second)))
    second = cv2.resize(second, first.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return (first & second).sum() / (first | second).sum()


@pytest.mark.skipif(not features.check("raqm"), reason="Pillow lacks raqm here, which needs the system's FriBiDi")
@pytest.mark.parametrize(
    ("font", "text", "language"),
    [
        ("amiri", "المكتبة لا", None),
        ("amiri", "كتابًا (12)", None),
        ("cardo", "סֵפֶר(ישן)", None),
        ("noto-sans-devanagari", "पृष्ठों किताब", None),
        ("noto-sans-devanagari", "PDFकिर्क्ष", None),
        ("noto-sans-khmer", "អក្សរខ្មែរលើក្រដាស", None),
        ("noto-sans-cjk", "骨直、角", "zh-Hans"),
    ],
)
def test_shaping_matches_raqm(tmp_path, font, text, language):
    actual = typeset_text(tmp_path, text, kind="lines", fonts=font, font_size=36, language=language).masks["ink"]
    assert compute_iou(actual, render_with_pillow(text, font, ImageFont.Layout.RAQM, language)) > 0.8
    assert compute_iou(actual, render_with_pillow(text, font, ImageFont.Layout.BASIC)) < 0.75


@pytest.mark.parametrize("script", SCRIPTS)
def test_transcription_equals_input_with_line_breaks(tmp_path, script):
    font, sentence = SCRIPTS[script]
    text = ("" if script in ("chinese", "japanese") else " ").join([sentence] * 3)
    sample = typeset_text(tmp_path, text, width=60, height=150)
    lines = sample.regions.of_kind("line")
    assert sample.labels["font"] == font
    assert len(lines) > 5
    assert regex.fullmatch(" ?".join(regex.escape(line.text) for line in lines), text)
    assert "".join(glyph.text for glyph in sample.regions.of_kind("glyph")) == text.replace(" ", "")
    assert not [line.text for line in lines if regex.search(r"^[，。、）」។\p{M}ょっ]|[（「\u17d2]$", line.text)]
    assert max(line.box[2] for line in lines) < 0.9 * sample.size[0]
    assert all(above.box[3] <= below.box[1] for above, below in pairwise(lines))


def test_khmer_breaks_at_word_boundaries(tmp_path):
    words = ["យើង", "ឃើញ", "សៀវភៅ", "ចាស់", "មួយ"] * 6
    sample = typeset_text(tmp_path, "".join(words), width=50, height=120)
    assert [word.text for word in sample.regions.of_kind("word")] == words


def test_chinese_is_justified_and_unwrapped_without_spaces(tmp_path):
    sentence = SCRIPTS["chinese"][1]
    sample = typeset_text(tmp_path, f"{sentence[:5]}\r\n{sentence[5:]}\r\n\r\n{'书' * 50}", width=63, height=100)
    assert " " not in sample.text
    assert [line.box[2] for line in sample.regions[1].children[:-1]] == pytest.approx(
        [0.89 * sample.size[0]] * 5, abs=5
    )


def test_occluded_han_character_adds_no_space(tmp_path):
    sample = typeset_text(tmp_path, "纸已经发黄", width=60, height=30)
    left, top, right, bottom = map(int, sample.regions.of_kind("word")[2].box)
    cover = np.zeros(sample.image.shape, bool)
    cover[top:bottom, left : (left + right) // 2] = True
    assert apply_effect(sample, Effect(cover=cover)).text == "纸已发黄"


def test_word_spacing_follows_script():
    words = [foxing.Region("word", make_box_polygon(0, 0, 1, 1), text=text) for text in ["旧", "书。", "old", "book"]]
    assert (
        transcribe_regions(
            foxing.Regions.from_roots([foxing.Region("line", make_box_polygon(0, 0, 1, 1), children=words)])
        )
        == "旧书。 old book"
    )
    assert find_trailing_spaces("旧 书。old book", [word.text for word in words]) == [True, False, True, False]


def test_right_to_left_columns_start_at_the_right(tmp_path):
    sample = typeset_text(tmp_path, " ".join([SCRIPTS["hebrew"][1]] * 20), width=150, height=50, columns=3)
    assert len(sample.regions) == 3
    assert (np.diff([block.box[0] for block in sample.regions]) < 0).all()


def test_han_uses_fallback_font(tmp_path, caplog):
    sample = typeset_text(tmp_path, "a漢b", kind="lines", fonts="eb-garamond", font_size=36)
    assert sample.text == "a漢b"
    assert "lack 漢; a built-in fallback font is used" in caplog.text
    left, top, right, bottom = map(int, sample.regions.of_kind("glyph")[1].box)
    han = render_with_pillow("漢", "noto-sans-cjk", ImageFont.Layout.BASIC)
    assert compute_iou(sample.masks["ink"][top:bottom, left:right], han) > 0.8


def test_missing_scripts_extra_is_reported(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "noto_cjk_sans_jp_regular", None)
    monkeypatch.setattr(fonts, "_load_built_in_font", fonts._load_built_in_font.__wrapped__)
    with pytest.raises(foxing.InputError, match=r"text\.txt: .* 'scripts' extra"):
        typeset_text(tmp_path, "a漢b")


def test_visual_order_matches_python_bidi():
    rng = np.random.default_rng(0)
    for _ in range(300):
        parts = rng.choice(["ab", "אב", "12", "ع", " ", " ", ",", "(", ")", "[", "]", "%"], rng.integers(1, 14))
        text = rng.choice(["a", "א"]) + "".join(parts).rstrip()
        visual_text = "".join(text[index] for index in compute_visual_order(resolve_bidi_levels(text)[0]))
        unmirrored = str.maketrans(")]", "([")
        assert visual_text.translate(unmirrored) == get_display(text).translate(unmirrored), text


def test_combining_mark_after_space_uses_fallback_font(tmp_path):
    assert typeset_text(tmp_path, "the sign \u064e alone", width=80, height=40).text == "the sign \u064e alone"


def test_excessive_combining_marks_are_rejected(tmp_path):
    with pytest.raises(foxing.InputError, match=r"text\.txt: .*limit of 100 marks"):
        typeset_text(tmp_path, "a" + "\u0301" * 200)


def test_empty_heading_uses_no_space(tmp_path):
    for seed in range(6):
        (tmp_path / "t.txt").write_text("a" + " \u200b" * 3 + "\u200b\u3164" * 60 + "b", encoding="utf-8")
        source = {"text": tmp_path / "t.txt", "dpi": 100, "width": 100, "height": 11.5, "headings": 1}
        assert foxing.stream({"splits": {"train": 1}, "source": source, "seed": seed})[0].text


def test_ansi_colour_codes_are_removed(tmp_path):
    assert typeset_text(tmp_path, "\x1b[1;32mgreen\x1b[0m [32m", width=80, height=40).text == "green [32m"
