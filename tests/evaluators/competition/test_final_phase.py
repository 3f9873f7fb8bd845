"""The final phase's inputs are in no public output until the organiser releases them."""

import json
import shutil
import subprocess
import sys
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

import foxing
from fixtures.competitions import PAGES
from fixtures.mock_hub import run_mock_hub
from foxing.cli import main
from foxing.dataset.hub import fetched
from foxing.hub.publish import publish
from foxing_eval import build_competition, enter, leaderboard, release_final_phase
from foxing_eval.competition import bundle, public_part
from foxing_eval.competition.submission import validate_submission

OPTIONS = {"task": "ocr", "bundle": False, "workers": 1}


@pytest.fixture
def competition_directory(tmp_path):
    build_competition(PAGES, tmp_path / "contest", **OPTIONS)
    return tmp_path / "contest"


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def expand_contents(files):
    """Yield every file's name and bytes, zip members and Parquet ids included, and the pixels of every image."""
    for name, content in files.items():
        yield name.encode()
        if name.endswith(".zip"):
            archive = ZipFile(BytesIO(content))
            yield from expand_contents({member: archive.read(member) for member in archive.namelist()})
        elif name.endswith(".parquet"):
            rows = pq.read_table(BytesIO(content)).to_pylist()
            yield from expand_contents({f"{row['id']}.png": row["image"]["bytes"] for row in rows})
        else:
            yield Image.open(BytesIO(content)).tobytes() if name.endswith(".png") else content


def count_exposed(competition_directory, phase, files):
    """Return how many of the phase's ids, and how many of its images, occur in `files`."""
    contents = list(expand_contents(files))
    samples = list(foxing.open_dataset(competition_directory / "private" / phase))
    id_count = sum(any(sample.id.encode() in content for content in contents) for sample in samples)
    return id_count, sum(sample.image.tobytes() in contents for sample in samples)


def test_directory_export_and_hub_get_final_inputs_only_on_release(competition_directory, tmp_path):
    with run_mock_hub(tmp_path / "home"):
        for stage, expected in (("before", (0, 0)), ("after", (2, 2))):
            publish(competition_directory / "public", "me/contest", licence="mit")
            foxing.export(competition_directory / "public", "files", tmp_path / stage, workers=1)
            for directory in (competition_directory / "public", tmp_path / stage, fetched("me/contest")):
                assert count_exposed(competition_directory, "development", read_files(directory)) == (2, 2)
                assert count_exposed(competition_directory, "final", read_files(directory)) == expected
            assert ("test/final-" in (competition_directory / "public/README.md").read_text()) == (stage == "after")
            assert foxing.verify(competition_directory / "public") == []
            assert main(["competition", "release", str(competition_directory)]) == 0
    rules = json.loads((competition_directory / "public/rules.json").read_text())
    assert validate_submission(competition_directory / "public/sample-final.zip", rules) == ("final", [])


def test_bundle_has_final_inputs_only_in_reference_data(competition_directory, monkeypatch):
    monkeypatch.setattr(bundle, "install_dependencies", lambda *arguments: {})
    bundle.write_bundle(competition_directory / "private", foxing.open_dataset(competition_directory / "public"))
    with ZipFile(competition_directory / "private/codabench.zip") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    final_task = yaml.safe_load(members["competition.yaml"])["tasks"][1]
    assert count_exposed(competition_directory, "final", {"a.zip": members.pop(final_task["reference_data"])}) == (2, 2)
    assert count_exposed(competition_directory, "final", members)[1] == 0
    del members[final_task["scoring_program"]]  # has the private rules, with the ids
    assert count_exposed(competition_directory, "final", members) == (0, 0)


def test_rebuild_preserves_release_state(competition_directory):
    withheld = read_files(competition_directory)
    assert build_competition(PAGES, competition_directory, **OPTIONS).withheld_phases == ("final",)
    assert read_files(competition_directory) == withheld
    assert release_final_phase(competition_directory) == 2
    released = read_files(competition_directory)
    assert build_competition(PAGES, competition_directory, **OPTIONS).withheld_phases == ()
    assert release_final_phase(competition_directory) == 2
    assert read_files(competition_directory) == released


def test_interrupted_release_can_be_repeated(competition_directory, tmp_path, monkeypatch):
    release_final_phase(shutil.copytree(competition_directory, tmp_path / "expected"))

    def raise_disk_full(*arguments):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(foxing.WorkError, match="run the same command again"):
        patch.setattr(public_part, "finalize_dataset", raise_disk_full)
        release_final_phase(competition_directory)
    release_final_phase(competition_directory)
    assert read_files(competition_directory) == read_files(tmp_path / "expected")


def test_only_organiser_can_enter_withheld_phase(competition_directory, tmp_path):
    def describe_image(image):
        return str(np.sum(image))

    with pytest.raises(foxing.InputError, match="withheld until the organiser"):
        enter(competition_directory / "public", describe_image, tmp_path / "a.zip", phase="final", workers=0)
    with pytest.raises(foxing.InputError, match="give the --out directory"):
        release_final_phase(competition_directory / "public")
    enter(competition_directory, describe_image, tmp_path / "entries/early.zip", phase="final", workers=0)
    assert leaderboard(competition_directory, tmp_path / "entries", phase="final").overall[0].failures == 0
    release_final_phase(competition_directory)
    enter(competition_directory / "public", describe_image, tmp_path / "a.zip", phase="final", workers=0)
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "entries/early.zip").read_bytes()


def test_single_phase_is_withheld(tmp_path):
    build_competition(PAGES | {"competition": {"development": 0}}, tmp_path, **OPTIONS)
    assert count_exposed(tmp_path, "final", read_files(tmp_path / "public")) == (0, 0)
    with pytest.raises(foxing.InputError, match="withheld"):
        enter(tmp_path / "public", str, tmp_path / "a.zip", workers=0)
    checker = subprocess.run([sys.executable, tmp_path / "public/check.py", tmp_path], capture_output=True, text=True)
    assert checker.returncode == 2
    assert "no phase is released" in checker.stderr
    assert release_final_phase(tmp_path) == 4
    assert count_exposed(tmp_path, "final", read_files(tmp_path / "public")) == (4, 4)
