import shutil
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from lxml import etree
from PIL import Image

import foxing
from fixtures.music_pages import write_music_pages
from fixtures.samples import are_samples_equal, require_public_data
from foxing.recipes.plan import Plan
from foxing.recipes.recipe import load_recipe
from foxing.rendering.music.musicxml import read_score, split_score
from foxing.rendering.music.score_generator import generate_score
from foxing.sources.scores import Scores

SMALL = {"width": 120, "height": 70, "dpi": 200}


def engrave_page(seed, **values):
    return Scores(**SMALL | values).sample(None, np.random.default_rng(seed), None)


@pytest.mark.parametrize("seed", range(5))
def test_masks_partition_ink_and_staves_have_five_lines(seed):
    page = engrave_page(seed, staff_space=2, unevenness=0)
    ink, staff, symbols = (page.masks[name] for name in ("ink", "staff", "symbols"))
    assert np.array_equal(ink, page.image < 128)
    assert np.array_equal(ink, staff | symbols)
    assert not (staff & symbols).any()
    heights = np.array([line.baseline[0, 1] for line in page.regions.of_kind("staff_line")]).reshape(-1, 5)
    assert np.diff(heights) == pytest.approx(2 / 25.4 * 200, abs=0.1)
    rows = np.flatnonzero(staff.any(1)) + 0.5
    assert np.abs(rows[:, None] - heights.ravel()).min(1).max() < 1.5
    assert staff[heights.astype(int)].mean(-1).min() > 0.1, "every line is drawn"
    long_runs = cv2.erode(symbols.view(np.uint8), np.ones((1, 500), np.uint8), borderValue=0)
    assert not long_runs[heights.astype(int)].any(), "no line is left among the symbols"


def test_generated_measures_match_time_signature():
    for seed in range(20):
        score = etree.fromstring(generate_score(90, 60, np.random.default_rng(seed)))
        lengths = {bar.xpath("sum(note[not(chord)]/duration)") for bar in score.iter("measure")}
        assert lengths == {4 * int(score.findtext(".//beats"))}


def test_page_is_deterministic_across_threads():
    with ThreadPoolExecutor(1) as pool:
        assert are_samples_equal(pool.submit(engrave_page, 1).result(), engrave_page(1))
    assert not are_samples_equal(engrave_page(1), engrave_page(2))


def test_recipe_matches_competition_counts():
    counts = Plan(load_recipe("staff-removal")).count_rows(6000)
    splits = Counter()
    for (_, split), rows in counts.items():
        splits[split] += rows
    assert splits == {"train": 4000, "test": 2000}
    assert len(counts) == 2 * 13
    pages = foxing.stream("staff-removal")
    assert {len(np.unique(pages[index].image[::3, ::3])) == 2 for index in range(6)} == {True, False}


def test_excerpts_keep_all_notes_and_start_with_clefs():
    score = read_score(require_public_data("music/lc30321236.mxl"))
    parts = [etree.fromstring(text) for text in split_score(score, 4)]
    assert sum(len(part.findall(".//note")) for part in parts) == len(score.findall(".//note"))
    for part in parts:
        opening = "part/measure[1]/attributes[1]/"
        assert part.xpath(opening + "clef/sign/text()") == score.xpath(opening + "clef/sign/text()")
        assert part.xpath(opening + "key/fifths/text()") == score.xpath(opening + "key/fifths/text()")


def test_copies_of_a_score_share_a_unit(tmp_path):
    shutil.copy(require_public_data("music/lc30321236.mxl"), tmp_path / "song.mxl")
    text = etree.tostring(read_score(tmp_path / "song.mxl"), encoding="unicode")
    (tmp_path / "Copy.MusicXML").write_text(text, encoding="utf-16")
    (tmp_path / "other.xml").write_text("<notes/>")
    source = Scores(path=tmp_path, width=180, height=120, dpi=120)
    items = source.inventory().items
    assert len({item.unit for item in items}) == 1
    assert len(items) >= 4
    page = source.sample(items[1], np.random.default_rng(0), None)
    assert page.regions.row_count % 15 == 0 < page.regions.row_count, "a voice and a piano have three staves"


def test_invalid_scores_are_reported_together(tmp_path):
    (tmp_path / "cut.musicxml").write_text("<score-partwise><part>")
    (tmp_path / "empty.musicxml").write_text("<score-partwise/>")
    (tmp_path / "timewise.xml").write_text("<score-timewise/>")
    (tmp_path / "text.mxl").write_text("no zip")
    zipfile.ZipFile(tmp_path / "bare.mxl", "w").close()
    with pytest.raises(foxing.InputError) as raised:
        Scores(path=tmp_path).inventory()
    assert [f.partition(": ")[0] for f in raised.value.faults] == sorted(map(str, tmp_path.iterdir()))


@pytest.mark.parametrize("mask_name", ["staff", "symbols"])
def test_missing_mask_is_inferred_for_inverted_scans(tmp_path, mask_name):
    pages = write_music_pages(tmp_path, width_divisor=4)
    if mask_name == "symbols":
        (tmp_path / "staff").rename(tmp_path / "Symbols")
        for name, (ink, staff) in pages.items():
            Image.fromarray(~(ink & ~staff)).save(tmp_path / "Symbols" / name)
    for page in foxing.stream({"source": {"kind": "scores"}, "splits": {"train": 1}}, count=2, input=tmp_path):
        ink, staff = pages[page.source_id]
        assert np.array_equal(page.image < 128, ink)
        assert np.array_equal(page.masks["symbols"], ink & ~staff)
        assert np.array_equal(page.masks["staff"] & ink, ink & staff)
    Image.new("L", (40, 40)).save(tmp_path / "bare.png")
    with pytest.raises(foxing.InputError, match=r"bare\.png: has no mask"):
        Scores(path=tmp_path).inventory()


def test_directory_split_is_preserved_and_copies_are_grouped_transitively(tmp_path):
    tunes = [generate_score(20, 10, np.random.default_rng(seed)) for seed in range(3)]
    for name, tune in {"a.xml": 0, "b.musicxml": 1, "b.xml": 0, "Test/c.xml": 2}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(tunes[tune])
    items = Scores(path=tmp_path).inventory().items
    assert [(item.unit, item.split) for item in items] == [("Test/c.xml", "test"), *[("a.xml", None)] * 3]
