from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import are_samples_equal, make_typeset_page, require_public_data
from fixtures.script_texts import SCRIPTS
from foxing.formats.page_xml.writer import write_page
from foxing.imaging.ink import analyse_ink
from foxing.sources.scans.source import build_scan_inventory
from foxing_eval import metrics


def write_annotated_scan(sample, path):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(sample.image).save(path)
    path.with_suffix(".xml").write_bytes(write_page(path.name, sample.size, sample.regions))


def stream_reset_pages(path, **source):
    return foxing.stream({"splits": {"train": 1}, "source": {"kind": "reset", "path": path, **source}})


@pytest.fixture(scope="module")
def kant():
    return require_public_data("page/kant_1784")


def test_text_is_replaced_and_other_content_is_preserved(kant):
    scan = build_scan_inventory([kant], {}, region_kind="glyph").items[0].content.read_sample()
    pages = stream_reset_pages(kant)
    sample = pages[0]
    glyphs = np.zeros(scan.image.shape[:2], bool)
    for glyph in sample.regions.of_kind("glyph"):
        left, top, right, bottom = map(int, glyph.box)
        glyphs[top:bottom, left:right] = True
    ink = analyse_ink(sample.image).mask
    body = np.s_[1050:1790, 100:935]
    assert (ink & ~glyphs)[body].sum() < 0.005 * ink[body].sum()
    assert (ink & sample.masks["ink"])[body].sum() > 0.8 * (ink | sample.masks["ink"])[body].sum()
    assert np.array_equal(sample.image[:300], scan.image[:300])
    assert len(sample.regions.of_kind("separator")) == 3
    assert {g.text for g in sample.regions.of_kind("glyph")} <= {g.text for g in scan.regions.of_kind("glyph")}
    assert are_samples_equal(sample, pages[0])
    assert len({scan.text, sample.text, pages[1].text}) == 3


def test_words_with_missing_glyphs_are_omitted(kant, tmp_path, caplog):
    (tmp_path / "t.txt").write_text("der Quell und das Ufer, ſchön laͤngﬅ Text " * 20, encoding="utf-8")
    sample = stream_reset_pages(kant, text=tmp_path / "t.txt")[0]
    assert set(sample.text.split()) == {"der", "und", "das", "Ufer,", "laͤngﬅ"}
    assert "words with Q x ö are left out" in caplog.text
    (tmp_path / "t.txt").write_text("xxx qqq")
    with pytest.raises(foxing.InputError, match=r"INPUT_0017\.tif: its glyphs spell no word"):
        stream_reset_pages(kant, text=tmp_path / "t.txt")


def test_skewed_page_with_mislabelled_glyphs_matches_tesseract(tmp_path):
    pytest.importorskip("tesserocr")
    from foxing_eval.baselines.tesseract import Tesseract

    scan = foxing.degradation("rotation", angle=1.5)(make_typeset_page(2, fonts="arimo"))
    texts = scan.regions.text.copy()
    texts[np.flatnonzero((scan.regions.kind == "glyph") & (texts == "t"))[:6]] = "e"
    write_annotated_scan(replace(scan, regions=replace(scan.regions, text=texts)), tmp_path / "a.png")
    sample = stream_reset_pages(tmp_path)[0]
    assert metrics.cer(" ".join(sample.text.split()), " ".join(Tesseract()(sample.image).split())) < 0.02
    for old, new in list(zip(scan.regions.of_kind("line"), sample.regions.of_kind("line"), strict=False))[:8]:
        assert np.interp(new.baseline[:, 0], *old.baseline.T) == pytest.approx(new.baseline[:, 1], abs=2)


def test_splits_share_no_paper_glyphs_or_text(tmp_path):
    for seed in range(4):
        write_annotated_scan(
            make_typeset_page(seed, height=50, dpi=150, paper=200 + 10 * seed, ink=20 * seed),
            tmp_path / "scans" / f"{seed}.png",
        )
    words = ["".join(letters) for letters in np.random.default_rng(0).choice(list("etaon"), (3000, 12))]
    (tmp_path / "t.txt").write_text("\n".join(words))
    source = {"kind": "reset", "text": tmp_path / "t.txt"}
    dataset = foxing.generate({"source": source}, tmp_path / "ds", input=tmp_path / "scans", count=25, workers=1)
    assert not foxing.verify(tmp_path / "ds")
    used = {"train": set(), "test": set()}
    for sample in dataset:
        seed = int(sample.source_id[0])
        assert (np.median(sample.image), sample.image.min()) == pytest.approx((200 + 10 * seed, 20 * seed), abs=4)
        used[sample.split] |= {sample.source_id, *sample.text.split()}
    assert len(used["test"] & set(words)) > 20
    assert not used["train"] & used["test"]
    (tmp_path / "t.txt").write_text("a note")
    with pytest.raises(foxing.InputError, match="text: none is left for the test split"):
        foxing.stream({"source": source}, input=tmp_path / "scans")


def test_hebrew_is_right_to_left_and_arabic_is_rejected(tmp_path):
    for script in ("hebrew", "arabic"):
        (tmp_path / "t.txt").write_text(" ".join([SCRIPTS[script][1]] * 3), encoding="utf-8")
        scan = foxing.stream({"source": {"text": tmp_path / "t.txt", "width": 100, "height": 60}})[0]
        write_annotated_scan(scan, tmp_path / script / "a.png")
    words = [word for word in stream_reset_pages(tmp_path / "hebrew")[0].regions.of_kind("word") if word.text.isalpha()]
    assert words
    assert all((np.diff([glyph.box[0] for glyph in word.children]) < 0).all() for word in words)
    with pytest.raises(foxing.InputError, match=r"a\.png: .* joins its neighbours"):
        stream_reset_pages(tmp_path / "arabic")


def test_inverted_polarity_is_preserved(tmp_path):
    write_annotated_scan(make_typeset_page(paper=20, ink=230), tmp_path / "a.png")
    sample = stream_reset_pages(tmp_path)[0]
    is_background = cv2.dilate(sample.masks["ink"].view(np.uint8), np.ones((9, 9), np.uint8)) == 0
    assert np.median(sample.image[sample.masks["ink"]]) > 200
    assert np.percentile(sample.image[is_background], 99.9) < 25


def test_unannotated_text_is_erased(tmp_path):
    scan = make_typeset_page(height=60, dpi=200, margin=0.2)
    image = cv2.putText(scan.image.copy(), "Shelfmark 17", (40, 45), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 28, 2)
    write_annotated_scan(replace(scan, image=image), tmp_path / "a.png")
    sample = stream_reset_pages(tmp_path)[0]
    is_near_ink = cv2.dilate(sample.masks["ink"].view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    assert np.count_nonzero(image != scan.image) > 500
    assert sample.image[~is_near_ink].min() > 120


def test_scans_without_glyphs_are_rejected():
    with pytest.raises(foxing.InputError, match="no scan has transcribed glyphs"):
        stream_reset_pages(require_public_data("page/ocrd_gt"))
