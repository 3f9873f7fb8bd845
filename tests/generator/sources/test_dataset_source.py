import datasets
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import are_samples_equal, make_typeset_page


@pytest.fixture
def table():
    pages = [make_typeset_page(seed, width=60, height=40) for seed in range(6)]
    boxes = [{"bbox": [[5, 6, 70, 20], [9, 40, 30, 30]], "category": [1, 0]}] * 6
    columns = {"scan": [Image.fromarray(p.image) for p in pages], "truth": [p.text for p in pages], "objects": boxes}
    columns |= {"ink": [Image.fromarray(~p.masks["ink"]) for p in pages], "group": list("aabbcc")}
    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(datasets.ClassLabel(names=["stamp", "title"])),
    }
    return datasets.Dataset.from_dict(columns).cast_column("objects", objects), pages


def test_rows_keep_ground_truth_and_groups_share_a_split(table, tmp_path):
    rows, pages = table
    rows.to_parquet(tmp_path / "all.parquet")
    source = {"kind": "dataset", "path": tmp_path / "all.parquet", "columns": {"text": "truth", "image": "scan"}}
    dataset = foxing.generate({"source": source, "count": 12}, tmp_path / "ds", workers=1)
    by_text = {clean_page.text: clean_page for clean_page in pages}
    for sample in dataset:
        assert np.array_equal(sample.image, by_text[sample.text].image)
        assert np.array_equal(sample.masks["ink"], by_text[sample.text].masks["ink"])
        assert [(region.kind, region.box) for region in sample.regions] == [
            ("title", (5, 6, 75, 26)),
            ("stamp", (9, 40, 39, 70)),
        ]
    train, test = ({sample.source_id for sample in dataset.where(split)} for split in ("train", "test"))
    assert train | test == set("abc")
    assert not train & test


def test_existing_splits_are_preserved(table, tmp_path):
    rows, pages = table
    datasets.DatasetDict(train=rows.select([0, 1]), test=rows.select([4, 5])).save_to_disk(tmp_path / "saved")
    dataset = foxing.generate({"count": 30}, tmp_path / "ds", input=tmp_path / "saved", workers=1)
    assert {sample.source_id for sample in dataset.where("test")} == {"c"}
    assert any(np.array_equal(dataset.where("test")[0].image, clean_page.image) for clean_page in pages[4:])


def test_redegraded_scenes_keep_correct_labels(tmp_path):
    first = foxing.generate("pizzaiolo", tmp_path / "first", count=3, workers=1)
    recipe = {
        "source": {"kind": "dataset", "path": first.directory, "only": first[0].id},
        "splits": {"test": 1},
        "count": 1,
    }
    restored = foxing.generate(recipe, tmp_path / "again", workers=1)[0]
    fold = foxing.degradation("paper_3d", dog_ear=0.6)
    assert are_samples_equal(restored, first[0])
    assert are_samples_equal(fold(restored, seed=1), fold(first[0], seed=1))


def test_unknown_column_error_suggests_a_name(table, tmp_path):
    table[0].to_parquet(tmp_path / "all.parquet")
    with pytest.raises(foxing.InputError, match="no column 'truht'; did you mean 'truth'"):
        foxing.stream({"source": {"kind": "dataset", "path": tmp_path / "all.parquet", "columns": {"text": "truht"}}})


def test_postscript_image_cell_is_rejected(tmp_path):
    program = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\nshowpage\n"
    datasets.Dataset.from_dict({"image": [program]}).to_parquet(tmp_path / "all.parquet")
    with pytest.raises(foxing.InputError, match=r"all\.parquet, row 0.*not an image"):
        foxing.stream({"source": {"kind": "dataset", "path": tmp_path / "all.parquet"}})
