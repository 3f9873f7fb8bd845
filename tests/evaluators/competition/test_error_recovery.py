"""Recovery from interrupted builds, full disks and concurrent runs: no secret is lost, and no team is rejected."""

import errno
import shutil
import sqlite3

import pytest
from PIL import Image

import foxing
from fixtures.competitions import CASES, PAGES, build_cached_competition, write_test_submission
from fixtures.samples import write_small_scan
from foxing.core.errors import WorkError
from foxing.runtime.storage import lock_directory
from foxing_eval.competition import build, public_part, scoring
from foxing_eval.competition.leaderboard import leaderboard
from foxing_eval.competition.submission_writer import enter

OPTIONS = {"bundle": False, "workers": 1}


@pytest.fixture
def competition_directory(tmp_path):
    return shutil.copytree(build_cached_competition("ocr"), tmp_path / "c", ignore=shutil.ignore_patterns("runs"))


def create_failing_function(error):
    def raise_error(*arguments, **options):
        raise error

    return raise_error


def test_concurrent_build_preserves_existing_secret(tmp_path, monkeypatch):
    phases = build.plan_phases
    first_private = build_cached_competition("ocr") / "private"

    def plan_after_concurrent_build(*arguments):
        shutil.copytree(first_private, tmp_path / "private")
        return phases(*arguments)

    monkeypatch.setattr(build, "plan_phases", plan_after_concurrent_build)
    with pytest.raises(foxing.InputError, match="another run"):
        build.build_competition(PAGES, tmp_path, **OPTIONS)
    assert (tmp_path / "private/secret.txt").read_text() == (first_private / "secret.txt").read_text()


def test_rebuild_removes_partial_files_and_reports_full_disk(competition_directory, monkeypatch):
    (competition_directory / "private/.packages.partial").mkdir()
    for name in ("private/.codabench.zip.7.partial", "public/test/.final-00000.parquet.7.partial"):
        (competition_directory / name).touch()
    monkeypatch.setattr(
        public_part, "write_inputs", create_failing_function(sqlite3.OperationalError("database or disk is full"))
    )
    with pytest.raises(WorkError, match=r"disk is full.*resumes"):
        build.build_competition(PAGES, competition_directory, task="ocr", **OPTIONS)
    assert not list(competition_directory.rglob("*.partial"))
    assert foxing.verify(competition_directory / "public") == []


def test_build_succeeds_after_missing_ground_truth_is_added(tmp_path, caplog):
    recipe = {"steps": ["rotation"], "subsets": [{"name": "n", "levels": [1, 2]}], "splits": {"train": 1, "test": 1}}
    for index in range(4):
        write_small_scan(tmp_path / f"scans/{index}.png", index)
    (tmp_path / "scans/metadata.csv").write_text("file_name,split\n0.png,train\n1.png,train\n2.png,test\n3.png,test")
    with pytest.raises(foxing.InputError, match=r"scans: no sample .* the text"):
        build.build_competition(recipe, tmp_path / "c", input=tmp_path / "scans", count=4, **OPTIONS)
    for index in range(4):
        (tmp_path / f"scans/{index}.txt").write_text(f"page{index}")
    summary = build.build_competition(recipe, tmp_path / "c", input=tmp_path / "scans", count=4, **OPTIONS)
    assert summary.phases == {"development": 1, "final": 1}
    assert "final phase has too few images to test the subset(s) n-2" in caplog.text
    assert "count" not in caplog.text


def test_environment_errors_do_not_reject_submissions(competition_directory, tmp_path, monkeypatch, caplog):
    entries = write_test_submission(competition_directory, tmp_path / "entries/fair.zip", CASES["ocr"][1]).parent
    for owner, name, error in (
        (shutil, "copyfileobj", OSError(errno.ENOSPC, "the disk is full")),
        (scoring, "score", sqlite3.OperationalError("the disk is full")),
    ):
        with monkeypatch.context() as patch, pytest.raises((OSError, WorkError), match="disk is full"):
            patch.setattr(owner, name, create_failing_function(error))
            leaderboard(competition_directory, entries, phase="final")
    with lock_directory(competition_directory / "private/runs"), pytest.raises(foxing.InputError, match="another run"):
        leaderboard(competition_directory, entries, phase="final")

    (entries / "Thumbs.db").touch()
    (entries / "half.csv").write_text(
        f"id,prediction\n{foxing.open_dataset(competition_directory / 'private/final')[0].id},x"
    )
    board = leaderboard(competition_directory, entries, phase="final")
    assert [entry.team for entry in board.overall] == ["fair", "half"]
    assert not board.rejected
    assert "'half': 1 id(s) have no prediction" in caplog.text


def test_enter_requires_overwrite_and_all_input_files(competition_directory, tmp_path):
    (entry := tmp_path / "a.zip").write_text("earlier")
    with pytest.raises(foxing.InputError, match="--overwrite"):
        enter(competition_directory, lambda image: "x", entry, workers=0)
    (competition_directory / "public/test/final-00000.parquet").unlink()
    with pytest.raises(foxing.InputError, match=r"final-00000.*fetch it again"):
        enter(competition_directory, lambda image: "x", entry, workers=0, phase="final", overwrite=True)
    assert entry.read_text() == "earlier"
    assert enter(competition_directory, lambda image: "x", entry, workers=0, overwrite=True) == 2


def test_public_export_has_test_images_without_ground_truth(competition_directory, tmp_path):
    foxing.export(competition_directory / "public", "page", tmp_path / "plain", workers=1)
    for phase in ("development", "final"):
        images = {
            f"{entry.id}.png": entry.image.tobytes()
            for entry in foxing.open_dataset(competition_directory / "private" / phase)
        }
        files = (tmp_path / "plain/test-inputs" / phase).iterdir()
        assert {file.name: Image.open(file).tobytes() for file in files} == images
