import numpy as np
import pytest
from lxml import etree

import foxing
from fixtures.samples import (
    format_page_xml,
    format_text_region,
    make_box_polygon,
    make_typeset_page,
    require_public_data,
)
from foxing.formats.annotations import read_annotation
from foxing.formats.page_xml.writer import write_page
from foxing.ground_truth.transcript import transcribe_regions

REGION_COUNTS = {
    "kant_1784/PAGE_0017_PAGE.xml": (11, 24, 161, 0),
    "kant_1784/OCR-D-GT-SEG-WORD_GLYPH_0001.xml": (8, 23, 125, 661),
    "ocrd_gt/bebel_frau_1879_0186.xml": (3, 8, 0, 0),
    "ocrd_gt/clauren_mimil_1815_0043.xml": (6, 23, 0, 0),
    "ocrd_gt/laube_europa0202_1837_0105.xml": (5, 26, 0, 0),
    "page2013/170025120000003,0074.xml": (4, 44, 0, 0),
}


def read_body(tmp_path, body, prolog=""):
    (tmp_path / "p.xml").write_text(prolog + format_page_xml("p.png", (64, 48), body), encoding="utf-8")
    return read_annotation(tmp_path / "p.xml").regions


def assert_valid(xml):
    etree.XMLSchema(etree.parse(require_public_data("page/schema/pagecontent-2019-07-15.xsd"))).assertValid(
        etree.fromstring(xml)
    )


@pytest.mark.parametrize("name", REGION_COUNTS)
def test_public_files_round_trip(tmp_path, name):
    original = read_annotation(require_public_data(f"page/{name}"))
    assert (
        tuple(len(original.regions.of_kind(kind)) for kind in ("block", "line", "word", "glyph")) == REGION_COUNTS[name]
    )
    (tmp_path / "copy.xml").write_bytes(write_page(original.image_name, original.size, original.regions))
    assert_valid((tmp_path / "copy.xml").read_bytes())
    assert read_annotation(tmp_path / "copy.xml") == original


def test_warped_page_is_schema_valid(tmp_path):
    warped = foxing.Pipeline(["ink_spots", {"model": "paper_3d", "dog_ear": 0.5}])(make_typeset_page(), seed=0)
    (tmp_path / "p.xml").write_bytes(write_page("p.png", warped.size, warped.regions))
    assert_valid((tmp_path / "p.xml").read_bytes())
    assert transcribe_regions(read_annotation(tmp_path / "p.xml").regions) == warped.text
    ignored = [
        sum(w.ignore for w in regions.of_kind("word"))
        for regions in (warped.regions, read_annotation(tmp_path / "p.xml").regions)
    ]
    assert ignored[0] == ignored[1] > 0


def test_markup_characters_are_escaped(tmp_path):
    text = '<b>&amp; "x" ]]>'
    regions = foxing.Regions.from_roots(
        [foxing.Region("block", make_box_polygon(0, 0, 5, 5), text=text + "\x01", id="1 <", label="a}<")]
    )
    (tmp_path / "p.xml").write_bytes(write_page("p.png", (9, 9), regions))
    assert read_annotation(tmp_path / "p.xml").regions[0].text == text


def test_reading_order_overrides_document_order(tmp_path):
    refs = '<RegionRefIndexed index="10" regionRef="a"/><RegionRefIndexed index="9" regionRef="b"/>'
    body = "".join(format_text_region(name, name=name) for name in "cab")
    assert (
        transcribe_regions(
            read_body(tmp_path, f'<ReadingOrder><OrderedGroup id="o">{refs}</OrderedGroup></ReadingOrder>{body}')
        )
        == "b\na\nc"
    )


def test_an_untranscribed_line_is_ignored(tmp_path):
    regions = read_body(tmp_path, format_text_region("read", name="a") + format_text_region("", name="b"))
    assert [format_line.ignore for format_line in regions.of_kind("line")] == [False, True]
    assert not read_body(tmp_path, format_text_region("")).ignore.any()


def test_legacy_point_elements_are_parsed(tmp_path):
    points = '<Point x="1" y="2"/><Point x="9" y="2"/><Point x="9" y="7"/>'
    regions = read_body(tmp_path, f'<ImageRegion id="i"><Coords>{points}</Coords></ImageRegion>')
    assert np.array_equal(regions[0].polygon, [[1, 2], [9, 2], [9, 7]])


@pytest.mark.parametrize(
    ("body", "prolog", "message"),
    [
        (format_text_region("a", points="1,2 x"), "", "not a list of x,y points"),
        (format_text_region("a", points="1,2 3,nan"), "", "far outside"),
        ('<TextRegion id="r"/>', "", "has no Coords"),
        ("<TextRegion>", "", "not well-formed"),
        (format_text_region("&e;"), '<!DOCTYPE PcGts [<!ENTITY e SYSTEM "p.xml">]>', "entities are not expanded"),
        ("<TextRegion>" * 300 + "</TextRegion>" * 300, "", "depth"),
    ],
    ids=range(6),
)
def test_errors_include_file_name(tmp_path, body, prolog, message):
    with pytest.raises(foxing.InputError, match=rf"p\.xml: .*{message}"):
        read_body(tmp_path, body, prolog)


def format_line(text, attributes=""):
    return (
        f'<TextLine {attributes}><Coords points="1,1 9,9"/><TextEquiv><Unicode>{text}</Unicode></TextEquiv></TextLine>'
    )


def test_lines_in_table_cell_are_sorted_by_index(tmp_path):
    lines = (
        format_line("c", 'index="2"')
        + format_line("a", 'custom="readingOrder {index:0;}"')
        + format_line("b", 'index="1"')
    )
    assert (
        transcribe_regions(read_body(tmp_path, f"<TableRegion><TableCell>{lines}</TableCell></TableRegion>"))
        == "a\nb\nc"
    )


def test_a_blank_line_among_transcribed_ones_is_ignored(tmp_path):
    regions = read_body(
        tmp_path,
        f"<TextRegion>{format_line('a')}{format_line('')}<TextEquiv><Unicode>a b</Unicode></TextEquiv></TextRegion>",
    )
    assert (transcribe_regions(regions), regions.ignore.tolist()) == ("a", [False, False, True])
