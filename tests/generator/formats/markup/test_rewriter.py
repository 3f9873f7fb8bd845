import re

import numpy as np
import pytest
from lxml import etree

import foxing
from fixtures.annotation_files import (
    assert_regions_match,
    assert_schema_valid,
    copy_annotated_scan,
    create_occlusion,
    degrade_directory,
)
from fixtures.samples import format_page_xml, require_public_data, write_small_scan
from foxing.core.seeds import Seed
from foxing.formats.annotations import read_annotation

KANT = "page/kant_1784/INPUT_0017.tif"
FILES = {
    "page/kant_1784/PAGE_0017_PAGE.xml": KANT,
    "page/kant_1784/OCR-D-GT-SEG-WORD_GLYPH_0001.xml": KANT,
    "page/ocrd_gt/laube_europa0202_1837_0105.xml": (1280, 2091),
    "page/page2013/170025120000003,0074.xml": (2743, 3965),
    "alto/v2/PAGE_0017_ALTO.xml": KANT,
    "alto/v3_mm10/1860-11-30_01-00001.xml": (1585, 2445),
    "alto/v4/9200518_ark__12148_btv1b53157893j.xml": (512, 708),
    "alto/v4/bsb00084914_00007.xml": (3177, 4308),
    "hocr/tess.hocr": (2488, 3507),
    "hocr/sample.html": (2488, 3507),
}
ROTATE_90 = {"model": "rotation", "angle": 90}


def find_annotation(image):
    return next(path for path in (image.with_suffix(".xml"), image.with_suffix(".hocr")) if path.exists())


def list_elements(path):
    parser = etree.HTMLParser(encoding="utf-8") if path.suffix != ".xml" else None
    return [
        element for element in etree.parse(path, parser).iter("{*}*") if not element.tag.endswith("AlternativeImage")
    ]


def parse_box(element):
    """Return the left, top, right and bottom of the coordinates of `element`, parsed without foxing."""
    if "HPOS" in element.attrib:
        x, y, width, height = (float(element.get(name, 0)) for name in ("HPOS", "VPOS", "WIDTH", "HEIGHT"))
        return np.array([min(x, x + width), y, max(x, x + width), y + height])
    text = (
        element.get("points") or element.get("POINTS") or "".join(re.findall(r"bbox([ \d]+)", element.get("title", "")))
    )
    points = np.array(text.replace(",", " ").split(), float).reshape(-1, 2)
    return np.concatenate([points.min(0), points.max(0)]) if len(points) else None


@pytest.mark.parametrize("name", FILES)
def test_rotation_changes_all_coordinates_and_no_other_content(tmp_path, name):
    copy_annotated_scan(tmp_path, name, FILES[name])
    result = find_annotation(degrade_directory(tmp_path, ROTATE_90))
    width, height = read_annotation(require_public_data(name)).size
    assert read_annotation(result).size == (height, width)
    coordinate_attributes = {"points", "POINTS", "HPOS", "VPOS", "WIDTH", "HEIGHT", "BASELINE", "title"}
    coordinate_attributes |= {"imageWidth", "imageHeight", "imageFilename"}
    for before, after in zip(list_elements(require_public_data(name)), list_elements(result), strict=True):
        assert before.tag == after.tag
        assert {k: v for k, v in before.items() if k not in coordinate_attributes} == {
            k: v for k, v in after.items() if k not in coordinate_attributes
        }
        assert (before.text or "").split() == (after.text or "").split() or before.tag.endswith("fileName")
        if (original_box := parse_box(before)) is not None:
            left, top, right, bottom = np.clip(original_box, 0, (width, height) * 2)
            expected = np.array([top, width - right, bottom, width - left])
            if "HPOS" in before.attrib and "HEIGHT" not in before.attrib:  # an SP element has no height
                expected[3] = expected[1]
            assert parse_box(after) == pytest.approx(expected, abs=1.01), before.attrib


@pytest.mark.parametrize("name", FILES)
def test_rewritten_file_matches_pipeline_output(tmp_path, name):
    source = copy_annotated_scan(tmp_path, name, FILES[name])
    original = foxing.load(source)
    width, height = original.size
    steps = (
        create_occlusion(0, height // 2, width * 2 // 5, height * 5 // 7),
        {"model": "paper_3d", "sheet": "gutter", "lighting": "none"},
    )
    image = degrade_directory(tmp_path, *steps)
    expected = foxing.Pipeline(steps)(original, Seed.from_value(0).derive_child(source.name))
    actual = foxing.load(image)
    assert np.array_equal(actual.image, expected.image)
    assert actual.text == expected.text
    assert len(actual.text) < len(original.text)
    assert expected.regions.ignore.any()
    assert_regions_match(actual.regions, expected.regions, ("line", "word"), tolerance=3 if "mm10" in name else 0.51)
    if "bsb" not in name:  # this input is not schema-valid itself
        assert_schema_valid(find_annotation(image))


def test_coordinates_are_unchanged_without_warp(tmp_path):
    copy_annotated_scan(tmp_path, "alto/v4/bsb00084914_00007.xml", (3177, 4308))
    after = list_elements(find_annotation(degrade_directory(tmp_path, create_occlusion(0, 0, 5, 5))))
    assert [dict(element.attrib) for element in after] == [
        dict(element.attrib) for element in list_elements(tmp_path / "p.xml")
    ]


def rewrite_content(tmp_path, content, *steps, name="p.xml"):
    write_small_scan(tmp_path / "p.png")
    (tmp_path / name).write_text(content, encoding="utf-8")
    return find_annotation(degrade_directory(tmp_path, *steps)).read_text(encoding="utf-8")


def test_page_xml_keeps_unknown_content_and_removes_occluded_text(tmp_path):
    def format_text_equivs(*texts):
        return "".join(
            f"<TextEquiv><PlainText>{text}</PlainText><Unicode>{text}</Unicode></TextEquiv>" for text in texts
        )

    def format_region(tag, name, left, right, body_xml, attributes=""):
        coords = f'<Coords points="{left},10 {right},10 {right},14 {left},14"/>'
        return f'<{tag} id="{name}" {attributes}>{coords}{body_xml}</{tag}>'

    occluded_word = format_region(
        "Word",
        "w2",
        20,
        34,
        format_region("Glyph", "g", 20, 24, format_text_equivs("secret")) + format_text_equivs("secret"),
    )
    line = (
        format_region("Word", "w1", 5, 15, format_text_equivs("open"))
        + occluded_word
        + format_text_equivs("open secret", "opem secret")
    )
    line = format_region(
        "TextLine", "l", 5, 34, line, 'custom="readingOrder {index:0;} abbrev {offset:5; length:6; expansion:secret;}"'
    )
    refs = '<RegionRefIndexed index="0" regionRef="a"/><OrderedGroupIndexed id="i" index="1">'
    refs += '<RegionRefIndexed index="0" regionRef="b"/></OrderedGroupIndexed>'
    body = '<!-- a note --><AlternativeImage filename="clean.png"/><ReadingOrder>'
    body += f'<OrderedGroup id="o">{refs}</OrderedGroup></ReadingOrder>'
    body += '<Relations><Relation id="r"><SourceRegionRef regionRef="a"/>'
    body += '<TargetRegionRef regionRef="b"/></Relation></Relations>'
    body += format_region(
        "TextRegion",
        "a",
        5,
        34,
        line + format_text_equivs("open secret"),
        'orientation="100" xmlns:my="urn:my" my:key="1"',
    )
    body += (
        format_region("TextRegion", "b", 40, 50, format_text_equivs("secret"))
        + '<my:Own xmlns:my="urn:my">kept</my:Own>'
    )
    body += '<TableRegion id="t"><Coords points="0,20 9,30"/><Grid>'
    body += '<GridPoints index="0" points="1,20 9,20"/></Grid></TableRegion>'
    text = rewrite_content(
        tmp_path, format_page_xml("p.png", (64, 48), body), create_occlusion(30, 0, 64, 16), ROTATE_90
    )
    assert [word for word in ("secret", "clean.png", '"b"', "Relation", "GroupIndexed") if word in text] == []
    expected_fragments = (
        "<!-- a note -->",
        'my:key="1"',
        ">kept<",
        'orientation="-170"',
        'custom="readingOrder {index:0;}"',
        "20,63 20,55",
    )
    assert [part for part in expected_fragments if part not in text] == []
    assert foxing.load(tmp_path / "out/p.png").regions.of_kind("word")[1].ignore


def test_warped_table_cell_updates_corner_indices(tmp_path):
    cell = '<TableCell id="c"><Coords points="8,8 8,40 56,40 56,8"/><CornerPts>0 1 2 3</CornerPts></TableCell>'
    body = f'<TableRegion id="t"><Coords points="8,8 8,40 56,40 56,8"/>{cell}</TableRegion>'
    warp = {"model": "paper_3d", "curl": 80}
    cell = etree.fromstring(rewrite_content(tmp_path, format_page_xml("p.png", (64, 48), body), warp).encode()).find(
        ".//{*}TableCell"
    )
    points = np.array([pair.split(",") for pair in cell[0].get("points").split()], float)
    corner_sample = foxing.Sample(write_small_scan(tmp_path / ".p.png"), keypoints=[(8, 8), (8, 40), (56, 40), (56, 8)])
    corners = foxing.Pipeline([warp])(corner_sample, Seed.from_value(0).derive_child("p.png")).keypoints
    assert len(points) > 4
    assert points[list(map(int, cell[1].text.split()))] == pytest.approx(corners, abs=1)


def test_alto_clears_subs_content_of_occluded_hyphenated_word(tmp_path):
    def format_string(text, left, top, attributes=""):
        return f'<String CONTENT="{text}" HPOS="{left}" VPOS="{top}" WIDTH="10" HEIGHT="4" {attributes}/>'

    halves = [f'SUBS_TYPE="HypPart{half}" SUBS_CONTENT="secretary"' for half in (1, 2)]
    first = f"{format_string('a', 5, 10)}<SP/>{format_string('secret', 30, 10, halves[0])}"
    first += '<HYP CONTENT="-" HPOS="40" VPOS="10" WIDTH="2"/>'
    second = f"{format_string('ary', 5, 20, halves[1])}<SP/>{format_string('b', 30, 20)}"
    lines = f"<TextLine>{first}</TextLine><TextLine>{second}</TextLine>"
    layout = '<Layout><Page WIDTH="64" HEIGHT="48"><PrintSpace>'
    layout += f'<TextBlock ROTATION="0">{lines}</TextBlock></PrintSpace></Page></Layout>'
    text = rewrite_content(tmp_path, f"<alto>{layout}</alto>", create_occlusion(25, 0, 64, 16), ROTATE_90)
    assert "secret" not in text
    assert "HYP" not in text
    assert text.count("<SP") == 1
    assert 'ROTATION="90"' in text
    assert foxing.load(tmp_path / "out/p.png").text == "a\nary b"


def test_hocr_transforms_character_boxes(tmp_path):
    word = "<span class='ocrx_word' title='bbox 5 10 15 14;"
    word += ' x_bboxes 5 10 9 14 11 10 15 14; cuts 5; x_own "a;b"\'>ab</span>'
    page = "<div class='ocr_page' title='image \"p.png\"; bbox 0 0 64 48; ppageno {}'>"
    page += "<span class='ocr_line' title='bbox 5 10 15 14; baseline 0 0'>{}</span></div>"
    text = rewrite_content(tmp_path, f"<html><body>{page.format(7, word)}</body></html>", ROTATE_90, name="p.html")
    assert "bbox 10 49 14 59; x_bboxes 10 55 14 59 10 49 14 53; x_own &quot;a;b&quot;" in text
    assert "bbox 0 0 48 64; ppageno 7" in text
    assert foxing.load(tmp_path / "out/p.png").regions[0].baseline.tolist() == [[14, 59], [14, 49]]


def test_word_with_occluded_glyph_loses_all_text(tmp_path):
    glyphs = (
        f"<span class='ocrx_cinfo' title='x_bboxes {box}'>{text}</span>"
        for text, box in (("a", "0 0 60 40"), (".", "62 38 64 40"))
    )
    word = f"<span class='ocrx_word' title='bbox 0 0 64 40'>{''.join(glyphs)}</span>"
    for left in (61, 62):
        rewrite_content(
            tmp_path, f"<div class='ocr_page'>{word}</div>", create_occlusion(left, 38, 64, 40), name="p.hocr"
        )
        assert not foxing.load(tmp_path / "out/p.png").text
        assert ">a<" not in (tmp_path / "out/p.hocr").read_text()


def test_invalid_non_region_coordinates_fail_before_output(tmp_path):
    with pytest.raises(foxing.InputError, match=r"p\.xml: line 1: .*not a list of x,y points"):
        rewrite_content(
            tmp_path, format_page_xml("p.png", (64, 48), '<Border><Coords points="1,x"/></Border>'), ROTATE_90
        )
    assert not (tmp_path / "out").exists()
