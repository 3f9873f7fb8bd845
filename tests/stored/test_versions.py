"""Datasets, runs and baselines that an earlier format version wrote open whole."""

import json
import shutil
from pathlib import Path

import pytest

import foxing
import foxing_eval
from foxing.formats import manifest
from foxing_eval.harness import store
from stored.make import describe_sample, list_predictions

STORED_DIRECTORY = Path(__file__).parent
VERSIONS = {path.parent.name: json.loads(path.read_bytes()) for path in STORED_DIRECTORY.glob("v*/expected.json")}


def parametrize_fixtures(kind):
    return pytest.mark.parametrize(
        ("version", "name"), [(version, name) for version in VERSIONS for name in VERSIONS[version][kind]]
    )


def test_current_format_versions_have_fixtures():
    assert {f"v{manifest.FORMAT_VERSION}", f"v{store.FORMAT_VERSION}"} <= VERSIONS.keys(), "run tests/stored/make.py"


@parametrize_fixtures("datasets")
def test_stored_dataset_opens_unchanged(version, name):
    directory = STORED_DIRECTORY / version / name
    assert {sample.id: describe_sample(sample) for sample in foxing.open_dataset(directory)} == VERSIONS[version][
        "datasets"
    ][name]
    assert foxing.verify(directory) == []


@parametrize_fixtures("runs")
def test_stored_run_keeps_its_scores(version, name, tmp_path):
    directory = shutil.copytree(STORED_DIRECTORY / version, tmp_path / "copy")
    expected = VERSIONS[version]["runs"][name]
    run = foxing_eval.open_run(directory / name)
    assert list_predictions(run) == expected["answers"]
    for scores in (run.scores, foxing_eval.score(None, directory / name, workers=1).scores):
        assert {key: scores[key] for key in expected["scores"]} == pytest.approx(expected["scores"])
    assert "data:image" in foxing_eval.report([run], format="html")  # it still finds its dataset
    assert foxing_eval.check(run, directory / f"{name}.json").passed
