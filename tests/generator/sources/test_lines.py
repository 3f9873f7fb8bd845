import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import make_typeset_page, require_public_data
from foxing.formats.page_xml.writer import write_page
from foxing.imaging.ink import analyse_ink
from foxing.sources.lines import Lines
from foxing_eval import metrics


def test_recipe_generates_varied_single_lines(tmp_path):
    samples = list(foxing.generate("ocr-lines", tmp_path / "ds", count=60, workers=1))
    assert not foxing.verify(tmp_path / "ds")
    assert all([line.text for line in sample.regions.of_kind("line")] == [sample.text] for sample in samples)
    assert len({sample.labels["font"] for sample in samples}) == 9
    assert len({sample.size[1] for sample in samples}) > 20
    assert len({sample.text for sample in samples}) == 60
    assert max(len(sample.text) for sample in samples) <= 60


@pytest.mark.parametrize("padding", [0, 0.3])
def test_box_is_tight_and_ink_is_not_clipped(padding):
    for seed in range(20):
        tight, wide = (
            Lines(fonts="eb-garamond-italic", padding=line_padding).sample(None, np.random.default_rng(seed), None)
            for line_padding in (padding, 2)
        )
        left, top, width, height = cv2.boundingRect((tight.image != 238).view(np.uint8))
        assert tight.regions[0].box == (left, top, left + width, top + height)
        assert tight.masks["ink"].sum() == wide.masks["ink"].sum()


def test_tesseract_output_matches_ground_truth():
    pytest.importorskip("tesserocr")
    from foxing_eval.baselines.tesseract import Tesseract

    recogniser = Tesseract()
    lines = list(foxing.stream({"source": {"kind": "lines", "fonts": "arimo"}}, count=8))
    assert metrics.cer(" ".join(s.text for s in lines), " ".join(recogniser(s.image).strip() for s in lines)) < 0.03


def test_every_text_line_is_used_in_one_split(tmp_path):
    lines = [f"line number {n}" for n in range(30)]
    long = " ".join(f"word{n}" for n in range(40))
    (tmp_path / "t.txt").write_text("\n".join([*lines, "", *lines[:10], long]))
    pairs = {(s.text, s.split) for s in foxing.stream("ocr-lines", input=tmp_path / "t.txt", split="all", count=120)}
    assert len(pairs) == len(dict(pairs))
    assert set(lines) < dict(pairs).keys()
    assert sorted(" ".join(dict(pairs).keys() - lines).split()) == sorted(long.split())


@pytest.mark.parametrize("angle", [0, 4])
def test_extracted_lines_keep_their_ink_and_split(tmp_path, angle):
    ink_areas = {}
    for seed in range(3):
        rotated = foxing.degradation("rotation", angle=angle)(make_typeset_page(seed))
        Image.fromarray(rotated.image).save(tmp_path / f"{seed}.png")
        (tmp_path / f"{seed}.xml").write_bytes(write_page(f"{seed}.png", rotated.size, rotated.regions))
        for line in make_typeset_page(seed).regions.of_kind("line"):
            left, top, right, bottom = map(int, line.box)
            ink_areas[f"{seed}.png", line.text] = make_typeset_page(seed).masks["ink"][top:bottom, left:right].sum()
    samples = list(foxing.stream({"source": {"kind": "lines"}}, input=tmp_path, split="all", count=80))
    assert {(sample.source_id, sample.text) for sample in samples} == ink_areas.keys()
    assert len({(sample.source_id, sample.split) for sample in samples}) == 3
    for sample in samples:
        (line,) = sample.regions.of_kind("line")
        ink = sample.image < 133
        left, top, width, height = cv2.boundingRect((sample.image < 220).view(np.uint8))
        assert ink.sum() == pytest.approx(ink_areas[sample.source_id, sample.text], rel=0.08)
        assert line.box == pytest.approx((left, top, left + width, top + height), abs=3)


def test_real_scans_yield_transcribed_lines():
    lines = foxing.stream(
        {"splits": {"train": 1}, "source": {"kind": "lines", "path": require_public_data("page/ocrd_gt")}}, count=57
    )
    assert len({sample.image.tobytes() for sample in lines}) == 8 + 23 + 26
    assert all(sample.text and analyse_ink(sample.image).mask.any() for sample in lines)


def test_single_line_scan_requires_a_transcription_and_is_not_cropped(tmp_path):
    image = make_typeset_page().image[80:160]
    Image.fromarray(image).save(tmp_path / "a.png")
    with pytest.raises(foxing.InputError, match="no scan has a transcribed line"):
        foxing.stream("ocr-lines", input=tmp_path)
    (tmp_path / "a.gt.txt").write_text("what it says\n")
    sample = foxing.stream({"source": {"kind": "lines"}}, input=tmp_path)[0]
    assert sample.text == "what it says"
    assert np.array_equal(sample.image, image)
