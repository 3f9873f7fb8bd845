import re
from itertools import combinations

import numpy as np
import pyphen
import pytest
from lxml import etree
from PIL import Image

import foxing
from fixtures.samples import SMALL_SOURCE, make_typeset_page, require_public_data
from fixtures.script_texts import SCRIPTS
from foxing.formats.annotations import read_annotation
from foxing.formats.page_xml.writer import write_page

ALL_FEATURES = {"width": 170, "height": 200, "dpi": 120, "font_size": 9, "hyphenate": True, "running_head": True}
ALL_FEATURES |= {
    "headings": 0.3,
    "marginalia": 0.5,
    "drop_capitals": 1,
    "tables": 0.3,
    "figures": 0.3,
    "column_rules": True,
}


def typeset_text(tmp_path, text, name="text.txt", **source):
    (tmp_path / name).write_text(text, encoding="utf-8")
    source = {"text": tmp_path / name, "width": 120, "height": 90, "dpi": 150, "fonts": "cardo", **source}
    return foxing.stream({"splits": {"train": 1}, "source": source})[0]


def assert_exact_ground_truth(sample):
    """All ink is in a region, regions are tight and disjoint, and the glyph texts concatenate to the text."""
    ink = sample.image != 238
    covered = np.zeros(sample.image.shape, bool)
    for region in sample.regions:
        left, top, right, bottom = map(int, region.box)
        covered[top:bottom, left:right] = True
        inside = ink[top:bottom, left:right]
        assert inside[0].any()
        assert inside[-1].any()
        assert inside[:, 0].any()
        assert inside[:, -1].any()
    assert not (ink & ~covered).any()
    tolerance = sample.labels["font_size"]  # px: descenders may reach between the next line's ascenders
    for first, second in combinations(sample.regions, 2):
        intersection = np.minimum(first.box[2:], second.box[2:]) - np.maximum(first.box[:2], second.box[:2])
        assert intersection.min() < tolerance or (first.label, second.label) == ("drop-capital", "paragraph")
    assert "".join(glyph.text for glyph in sample.regions.of_kind("glyph")) == "".join(sample.text.split())


@pytest.mark.parametrize("seed", range(40))
def test_random_layout_has_exact_ground_truth(tmp_path, seed):
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(1, 5))
    source = ALL_FEATURES | {
        "columns": columns,
        "width": rng.uniform(30, 70) * columns,
        "height": rng.choice([12, 40, 90, 200]),
    }
    source |= {key: rng.random() for key in ("headings", "marginalia", "tables", "figures")}
    source |= {"line_spacing": [None, None, 2.5][seed % 3], "fonts": []}
    text = "\n".join([list(SCRIPTS.values())[seed % len(SCRIPTS)][1]] * 30)
    assert_exact_ground_truth(
        typeset_text(tmp_path, text, **source) if seed % 2 else foxing.stream({"source": source}, seed=seed)[0]
    )


def test_all_region_types_round_trip_through_page_xml(tmp_path):
    schema = etree.XMLSchema(file=str(require_public_data("page/schema/pagecontent-2019-07-15.xsd")))
    region_types = set()
    for seed in range(4):
        sample = make_typeset_page(seed, **ALL_FEATURES, columns=2)
        (tmp_path / "p.xml").write_bytes(write_page("p.png", sample.size, sample.regions))
        schema.assertValid(etree.parse(tmp_path / "p.xml"))
        expected = [(block.label, block.text) for block in sample.regions.of_kind("block")]
        assert [
            (block.label, block.text) for block in read_annotation(tmp_path / "p.xml").regions.of_kind("block")
        ] == expected
        region_types |= {region.label or region.kind for region in sample.regions}
    roles = {"header", "heading", "paragraph", "marginalia", "drop-capital", "caption", "page-number"}
    assert region_types == roles | {"table", "chart", "linedrawing", "separator"}


def test_reading_order_is_column_major(tmp_path):
    sample = typeset_text(tmp_path, " ".join(f"w{n}" for n in range(600)), columns=3)
    words = sample.text.split()
    assert words == [f"w{n}" for n in range(len(words))]
    positions = [(line.box[0] * 3 // sample.size[0], line.baseline[0, 1]) for line in sample.regions.of_kind("line")]
    assert positions == sorted(positions)
    assert positions[-1][0] == 2


def test_drop_capital_spans_three_lines_as_a_separate_block(tmp_path):
    capital, paragraph = typeset_text(tmp_path, "Hereafter " + "we sail on " * 30, drop_capitals=1).regions
    first, _, third, fourth = paragraph.children[:4]
    assert (capital.label, capital.text, first.children[0].text) == ("drop-capital", "H", "ereafter")
    assert capital.box[3] == pytest.approx(third.baseline[0, 1], abs=2)
    assert fourth.box[0] < capital.box[2] < third.box[0]


def test_hyphenation_follows_patterns_and_is_transcribed(tmp_path):
    words = ["Unmündigkeit", "Entschließung", "selbstverschuldet,", "Wahlspruch", "Aufklärung"] * 8
    sample = typeset_text(tmp_path, " ".join(words), width=55, height=297, hyphenate=True, language="de")
    assert sample.text.replace("-\n", "").split() == words
    hyphenated = re.findall(r"(\w+)-\n(\w+)", sample.text)
    assert len(hyphenated) == sum(glyph.text == "-" for glyph in sample.regions.of_kind("glyph")) > 3
    assert all(len(head) in pyphen.Pyphen(lang="de").positions(head + tail) for head, tail in hyphenated)
    assert "-" not in typeset_text(tmp_path, " ".join(words), width=55).text


@pytest.mark.parametrize("space", ["\xa0", "\u202f", "\u2007"])
def test_no_break_space_prevents_line_break(tmp_path, space):
    sample = typeset_text(
        tmp_path, " ".join(f"{'x' * (n % 5 + 1)} {n}{space}km" for n in range(40)), width=50, height=200
    )
    assert sample.text.count("\n") > 10
    assert "\nkm" not in sample.text
    assert sample.text.split(" ")[:3] == ["x", "0", "km"]
    assert [word.text for word in sample.regions.of_kind("word")][:3] == ["x", "0", "km"]


def test_lines_break_at_hyphens_and_zero_width_spaces(tmp_path):
    sample = typeset_text(tmp_path, "well-known abc\u200bdef " * 20, width=47, height=200)
    assert "well-\nknown" in sample.text
    assert "abc\ndef" in typeset_text(tmp_path, "mmmm abc\u200bdef", width=34).text
    assert [word.text for word in sample.regions.of_kind("word")] == sample.text.split()
    assert "\u200b" not in sample.text


def test_markdown_yields_headings_notes_and_tables(tmp_path):
    text = "# Tides\n\n> See below\n\nThe *sea* [rises](x).![a](b.png)\n\n"
    text += "| Port | m |\n|--|--|\n| Brest | |\n| Hull | 7 |\n"
    sample = typeset_text(tmp_path, text, "text.md")
    heading, note, paragraph, table = sample.regions
    assert sample.text == "Tides\nSee below\nThe sea rises.\nPort\nm\nBrest\nHull\n7"
    assert (heading.label, note.label, table.kind) == ("heading", "marginalia", "table")
    assert note.box[0] > table.box[2] or note.box[2] < table.box[0]
    assert note.children[0].baseline[0, 1] == pytest.approx(paragraph.children[0].baseline[0, 1], abs=1)
    assert [cell.id[-5:] for cell in table.children] == ["r1_c1", "r1_c2", "r2_c1", "r3_c1", "r3_c2"]
    assert_exact_ground_truth(sample)


@pytest.mark.parametrize("column_count", [2, 30])
def test_oversized_table_keeps_all_cells(tmp_path, column_count):
    rows = [
        [f"r{row_index}c{column_index}" for column_index in range(column_count)]
        for row_index in range(30 // column_count + 1)
    ]
    lines = [f"|{'|'.join(row)}|" for row in (rows[0], ["-"] * column_count, *rows[1:])]
    sample = typeset_text(tmp_path, "\n".join(lines), "text.md", columns=2)
    assert sample.text.split() == [cell for row in rows for cell in row]
    assert_exact_ground_truth(sample)


def test_paper_and_ink_colours_are_applied():
    sample = make_typeset_page(paper_colour="#f0e0c0", ink_colour="navy")
    assert sample.image[0, 0].tolist() == [240, 224, 192]
    assert sample.image.min((0, 1)).tolist() == [0, 0, 128]
    assert np.array_equal(sample.masks["ink"], make_typeset_page().masks["ink"])
    assert make_typeset_page(paper_colour="ivory", colour=False).image.ndim == 2


def test_backgrounds_and_pictures_are_disjoint_across_splits(tmp_path):
    for number in range(5):
        for key, colour in (("backgrounds", (255, 255, 200 + number)), ("pictures", (40 * number, 90, 0))):
            (tmp_path / key).mkdir(exist_ok=True)
            for name in (number, f"{number} copy"):
                Image.new("RGB", (30, 20), colour).save(tmp_path / key / f"{name}.png")
    source = {**SMALL_SOURCE, "height": 150, "dpi": 80, "figures": 1} | {
        k: tmp_path / k for k in ("backgrounds", "pictures")
    }
    background_splits = set()
    pictures = set()
    for sample in foxing.stream({"source": source}, split="all", count=60):
        background_splits.add((sample.image[0, 0, 2], sample.split))
        for figure in sample.regions.of_kind("image"):
            left, top, right, bottom = map(int, figure.box)
            assert (sample.image[top:bottom, left:right, 1] == 90).all()
            assert sample.image[top - 1, left, 1] == 255
            pictures.add((sample.image[top, left, 0], sample.split))
    assert len(background_splits) == len(dict(background_splits)) == len(pictures) == len(dict(pictures)) == 5
    with pytest.raises(foxing.InputError, match="backgrounds: no file is left for the test split"):
        foxing.stream({"source": source | {"backgrounds": tmp_path / "backgrounds" / "0.png"}})


def test_words_on_low_contrast_background_are_ignored(tmp_path):
    background = np.full((80, 110), 240, np.uint8)
    background[:, :40] = 30
    Image.fromarray(background).save(tmp_path / "half.png")
    sample = make_typeset_page(backgrounds=tmp_path / "half.png")
    words = [word for word in sample.regions.of_kind("word") if not word.ignore]
    assert 0 < len(words) == len(sample.text.split()) < 0.8 * len(make_typeset_page().text.split())
    assert all(sample.image[int(word.box[1]) - 1, int(word.box[0] + word.box[2]) // 2, 0] > 50 for word in words)
