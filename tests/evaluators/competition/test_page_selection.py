"""Each test page appears at most `copies` times, and every test row has the task's ground truth."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.competitions import write_test_submission
from fixtures.samples import SMALL_SOURCE, make_typeset_page
from foxing.cli import main
from foxing_eval import build_competition, leaderboard, score
from foxing_eval.tasks.ocr import Ocr

EQUAL_SPLITS = {"splits": {"train": 1, "test": 1}}
SWEEP = EQUAL_SPLITS | {"steps": ["rotation"], "subsets": [{"name": "turned", "levels": [1, 3, 5]}]}
OPTIONS = {"bundle": False, "workers": 1}


def read_test_rows(competition_directory):
    return [
        sample
        for phase in ("development", "final")
        for sample in foxing.open_dataset(competition_directory / "private" / phase)
    ]


def write_scans(directory, page_count):
    """Write typeset pages, each with only a plain transcription beside it, and return the transcriptions."""
    directory.mkdir()
    pages = [make_typeset_page(seed, width=90, height=60, dpi=150) for seed in range(page_count)]
    for index, sample in enumerate(pages):
        Image.fromarray(sample.image).save(directory / f"{index}.png")
        (directory / f"{index}.txt").write_text(sample.text)
    return [sample.text for sample in pages]


@pytest.mark.parametrize("copies", [1, 2])
def test_swept_dataset_page_appears_at_most_copies_times(tmp_path, copies):
    swept = foxing.generate(
        SWEEP | {"source": SMALL_SOURCE, "steps": ["kanungo"], "count": 48}, tmp_path / "swept", workers=1
    )
    page_ids = {sample.source_id for sample in swept.where("test")}
    competition_directory = tmp_path / "contest"
    summary = build_competition(
        SWEEP, competition_directory, input=swept.directory, count=96, copies=copies, task="ocr", **OPTIONS
    )
    rows = read_test_rows(competition_directory)
    assert Counter(row.source_id for row in rows) == dict.fromkeys(page_ids, copies)
    assert {row.history[0].values["level"] for row in rows} == {1}, "the least degraded row is selected"
    assert summary.pages == len(page_ids) == 8
    assert summary.most_copies == copies
    final = foxing.open_dataset(competition_directory / "private/final")
    assert score(final, {row.id: row.text for row in final}, "ocr").sources == 4


def test_lines_of_one_scan_remain_distinct_pages(tmp_path):
    import datasets

    lines = [make_typeset_page(seed, width=60, height=20, dpi=150).image for seed in range(12)]
    rows = [
        {
            "image": Image.fromarray(image // level),
            "text": f"line{index} of{index}",
            "group": f"scan{index // 3}",
            "level": level,
        }
        for index, image in enumerate(lines)
        for level in (1, 2)
    ]
    splits = {"train": datasets.Dataset.from_list(rows[:12]), "test": datasets.Dataset.from_list(rows[12:])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "lines")
    recipe = SWEEP | {"source": {"kind": "dataset", "path": tmp_path / "lines"}, "count": 48}
    build_competition(recipe, tmp_path / "contest", **OPTIONS)
    texts = Counter(row.text for row in read_test_rows(tmp_path / "contest"))
    assert texts == {f"line{index} of{index}": 1 for index in range(6, 12)}


@pytest.mark.parametrize("grouped", [False, True])
def test_duplicate_scans_appear_once(tmp_path, grouped):
    texts = write_scans(tmp_path / "scans", 6)
    metadata = ["file_name,split,group"]
    for index in range(6):
        image = Image.open(tmp_path / f"scans/{index}.png").convert("RGB")
        image.resize((image.width * 4 // 5, image.height * 4 // 5)).save(
            tmp_path / f"scans/copy{index}.jpg", quality=70
        )
        fields = f"{'train' if index < 2 else 'test'},{f'book{index // 2}' if grouped else ''}"
        metadata += [f"{index}.png,{fields}", f"copy{index}.jpg,{fields}"]
    (tmp_path / "scans/metadata.csv").write_text("\n".join(metadata))
    summary = build_competition(SWEEP, tmp_path / "contest", input=tmp_path / "scans", count=24, task="ocr", **OPTIONS)
    assert Counter(row.text for row in read_test_rows(tmp_path / "contest")) == Counter(texts[2:])
    assert summary.pages == 4


def test_original_is_preferred_to_degraded_copy(tmp_path):
    scans = tmp_path / "scans"
    write_scans(scans, 4)
    for transcription in scans.glob("*.txt"):
        transcription.unlink()
    metadata = ["file_name,split,label", *(f"{i}.png,{'train' if i < 2 else 'test'},page{i}" for i in range(4))]
    inputs = [str(scans / "2.png"), str(scans / "3.png")]
    assert (
        main(["degrade", *inputs, "--with", "defocus:level=5", "--out", str(scans / "blurred"), "--workers", "1"]) == 0
    )
    (scans / "metadata.csv").write_text("\n".join(metadata))
    build_competition(SWEEP, tmp_path / "contest", input=scans, count=24, task="classification", **OPTIONS)
    assert sorted(row.source_id for row in read_test_rows(tmp_path / "contest")) == ["2.png", "3.png"]


def test_test_scan_without_transcription_is_an_error(tmp_path):
    write_scans(tmp_path / "scans", 6)
    metadata = [f"{index}.png,{'train' if index < 2 else 'test'}" for index in range(6)]
    (tmp_path / "scans/metadata.csv").write_text("\n".join(["file_name,split", *metadata]))
    transcription = (tmp_path / "scans/4.txt").rename(tmp_path / "4.txt")
    options = OPTIONS | {"input": tmp_path / "scans", "count": 12, "task": "ocr"}
    with pytest.raises(foxing.InputError, match=r"1 of the \w+ phase's 2 test image.* lack the text .*\(4\.png\)"):
        build_competition(SWEEP, tmp_path / "contest", **options)
    assert not (tmp_path / "contest/public").exists()
    transcription.rename(tmp_path / "scans/4.txt")
    assert build_competition(SWEEP, tmp_path / "contest", **options).phases == {
        "development": 2,
        "final": 2,
    }


def test_rows_that_lose_ground_truth_are_resampled_reproducibly(tmp_path, monkeypatch, caplog):
    questions = Ocr.questions

    def get_questions_if_checksum_is_even(self, sample):
        return questions(self, sample) if np.sum(sample.image) % 2 == 0 else iter(())

    monkeypatch.setattr(Ocr, "questions", get_questions_if_checksum_is_even)
    (tmp_path / "secret.txt").write_text("a5" * 32)
    recipe = SWEEP | {"source": SMALL_SOURCE, "count": 48}
    for name in ("first", "first", "second"):
        build_competition(recipe, tmp_path / name, task="ocr", secret=tmp_path / "secret.txt", **OPTIONS)
    rows = read_test_rows(tmp_path / "first")
    assert "were resampled" in caplog.text
    assert Counter(row.subset for row in rows) == {"turned-1": 8, "turned-3": 8, "turned-5": 8}
    assert not any(np.sum(row.image) % 2 for row in rows)
    assert [row.image.tobytes() for row in rows] == [row.image.tobytes() for row in read_test_rows(tmp_path / "second")]
    assert foxing.verify(tmp_path / "first/private/final") == []


def test_scans_with_plain_transcriptions_keep_every_row_under_holes_and_tears(tmp_path, caplog):
    write_scans(tmp_path / "scans", 10)
    metadata = [f"{index}.png,{'train' if index < 2 else 'test'}" for index in range(10)]
    (tmp_path / "scans/metadata.csv").write_text("\n".join(["file_name,split", *metadata]))
    subsets = [{"name": name, "steps": [name], "levels": [2, 4]} for name in ("holes", "torn_edges")]
    competition_directory = tmp_path / "contest"
    summary = build_competition(
        EQUAL_SPLITS | {"subsets": subsets}, competition_directory, input=tmp_path / "scans", count=16, **OPTIONS
    )
    assert summary.task == "ocr"
    assert "resampled" not in caplog.text
    for phase in ("development", "final"):
        write_test_submission(
            competition_directory, tmp_path / phase / "perfect.zip", lambda sample, _: sample.text, phase
        )
        board = leaderboard(competition_directory, tmp_path / phase, phase=phase)
        assert list(board.subsets) == ["holes-2", "holes-4", "torn_edges-2", "torn_edges-4"]
        assert board.overall[0].samples == 4
        assert board.overall[0].value == 0
