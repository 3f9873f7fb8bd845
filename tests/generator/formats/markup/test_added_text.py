"""A stamp's text survives export and `foxing degrade` as an ignored region, so that recognising it is no error."""

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import make_box_polygon, make_typeset_page
from foxing.formats.alto.writer import write_alto
from foxing.formats.hocr.writer import write_hocr
from foxing.formats.page_xml.writer import write_page

STAMP = {"model": "marks", "level": 5, "kinds": ["stamp"], "in_margins": 1}
WRITERS = {"page.xml": write_page, "alto.xml": write_alto, "hocr": write_hocr}


def get_stamps(sample):
    return [region for region in sample.regions.of_kind("dark_spot") if region.text and region.ignore]


def save_page(directory, suffix, regions):
    directory.mkdir(exist_ok=True)
    Image.fromarray(make_typeset_page().image).save(directory / "a.png")
    content = (
        make_typeset_page().text.encode()
        if suffix == "txt"
        else WRITERS[suffix]("a.png", make_typeset_page().size, regions)
    )
    (directory / f"a.{suffix}").write_bytes(content)


@pytest.mark.parametrize("suffix", WRITERS)
def test_added_text_round_trips(suffix, tmp_path):
    stamp = foxing.Region(
        "dark_spot", make_box_polygon(-5, 6, 70, 40), text="PAYÉ --> <b>\n100%", label="stamp", ignore=True
    )
    save_page(tmp_path, suffix, make_typeset_page().regions + foxing.Regions.from_roots([stamp]))
    loaded = foxing.load(tmp_path / "a.png")
    assert loaded.text == make_typeset_page().text
    assert [(region.text, region.label, region.box) for region in get_stamps(loaded)] == [
        (stamp.text, "stamp", stamp.box)
    ]


@pytest.mark.parametrize("suffix", [*WRITERS, "txt"])
def test_degraded_files_keep_their_stamps_through_a_second_run(suffix, tmp_path):
    save_page(tmp_path / "scans", suffix, make_typeset_page().regions)
    foxing.degrade_files([tmp_path / "scans"], foxing.Pipeline([STAMP]), tmp_path / "stamped")
    foxing.degrade_files(
        [tmp_path / "stamped"], foxing.Pipeline([{"model": "rotation", "angle": 90}]), tmp_path / "rotated"
    )
    stamps = get_stamps(foxing.load(tmp_path / "stamped" / "a.png"))
    rotated = foxing.load(tmp_path / "rotated" / "a.png")
    assert stamps
    assert set(rotated.text.split()) <= set(make_typeset_page().text.split())
    assert [stamp.text for stamp in get_stamps(rotated)] == [stamp.text for stamp in stamps]
    left_edges = [stamp.box[0] for stamp in get_stamps(rotated)]
    assert np.allclose(left_edges, [max(stamp.box[1], 0) for stamp in stamps], atol=2)


def test_a_malformed_comment_is_reported_with_its_file(tmp_path):
    save_page(tmp_path, "page.xml", make_typeset_page().regions)
    path = tmp_path / "a.page.xml"
    path.write_bytes(path.read_bytes().replace(b"</Page>", b"<!--foxing:added_text {}--></Page>"))
    with pytest.raises(foxing.InputError, match=r"a\.page\.xml.*added_text"):
        foxing.load(tmp_path / "a.png")
