"""A change to any ground truth is detected, and version 1 runs and baselines remain comparable."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import foxing
from fixtures.task_cases import make_page
from foxing.core.regions import COLUMNS
from foxing.core.sample import Reason
from foxing_eval import check, compare, evaluate, open_run, score
from foxing_eval.harness.checksums import NON_TRUTH_FIELDS, compute_truth_checksum
from foxing_eval.protocols.comparison import OVERALL

VERSION_1 = Path(__file__).parents[2] / "stored/v1"
PAGE = replace(make_page(1), keypoints=[[1, 2], [np.nan, np.nan]], strokes=np.zeros((2, 3)))
CHANGES = {
    "masks": PAGE.masks | {"ink": ~PAGE.masks["ink"]},
    "regions": replace(PAGE.regions, ignore=np.arange(PAGE.regions.row_count) == 1),
    "keypoints": [[1, 3], [np.nan, np.nan]],
    "strokes": np.ones((2, 3)),
    "labels": PAGE.labels | {"class": "z"},
    "reasons": {"first": Reason(True, "axiom", (), (1,))},
    "text": PAGE.text + ".",
    "maps": PAGE.maps | {"flatten_map": PAGE.maps["flatten_map"] + 1},
}


@pytest.mark.parametrize("name", [field.name for field in fields(foxing.Sample) if field.name not in NON_TRUTH_FIELDS])
def test_a_change_to_any_ground_truth_field_is_reported(name):
    before, after = (score([page], {PAGE.id: "text"}, "ocr") for page in (PAGE, replace(PAGE, **{name: CHANGES[name]})))
    assert check(after, before).status == "data changed"
    with pytest.raises(foxing.InputError, match="not given the same samples"):
        compare(after, before)


@pytest.mark.parametrize("column", COLUMNS)
def test_every_region_column_enters_the_checksum(column):
    values = getattr(PAGE.regions, column).copy()
    values[1] = "changed" if values.dtype == object else not values[1]
    changed = replace(PAGE, regions=replace(PAGE.regions, **{column: values}))
    assert compute_truth_checksum(changed) != compute_truth_checksum(PAGE)


def test_key_order_memory_layout_and_nan_sign_do_not_enter_the_checksum():
    maps = {name: np.asfortranarray(values) for name, values in reversed(PAGE.maps.items())}
    equal = replace(PAGE, maps=maps, keypoints=[[1, 2], [-np.nan, np.nan]])
    assert compute_truth_checksum(equal) == compute_truth_checksum(PAGE)


def test_a_new_run_is_checked_against_version_1(tmp_path):
    directory = shutil.copytree(VERSION_1, tmp_path / "copy")
    same = evaluate(directory / "pages", lambda image: "the paper", "ocr", workers=0)
    worse = evaluate(directory / "pages", lambda image: "", "ocr", workers=0)
    for baseline in (directory / "ocr.json", directory / "ocr"):
        verdict = check(same, baseline)
        assert (verdict.status, verdict.notes) == ("passed", ())
        assert check(worse, baseline).status == "worse"
    assert check(directory / "ocr", same).passed
    assert compare(same, open_run(directory / "ocr"))[OVERALL].estimate.value == 0


def test_a_version_1_run_is_migrated_when_it_resumes(tmp_path):
    directory = shutil.copytree(VERSION_1, tmp_path / "copy")
    fresh = evaluate(directory / "pages", "otsu", "binarisation", workers=0)
    with closing(sqlite3.connect(directory / "binarisation/run.sqlite")) as connection, connection:
        connection.execute("delete from samples where position > 3")
        connection.execute("delete from results where position > 3")
        connection.execute("delete from files")  # they record the files of the machine that wrote the run
        connection.execute("update about set json = json_set(json, '$.system_hash', ?)", [fresh.metadata.system_hash])
    options = {"workers": 0, "out": directory / "binarisation", "resume": True}
    resumed = evaluate(directory / "pages", "otsu", "binarisation", **options)
    assert resumed.scores == pytest.approx(fresh.scores)
    assert resumed.truth_checksum == fresh.truth_checksum
