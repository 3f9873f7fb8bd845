import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import SMALL_SOURCE, are_samples_equal, format_page_xml, format_text_region, write_small_scan
from foxing.core.sample import Yields
from foxing.dataset.rows import build_schema, from_row, to_row, to_table
from foxing.runtime.storage import lock_directory

RECIPE = {
    "source": SMALL_SOURCE,
    "steps": ["ink_spots", "paper_3d"],
    "subsets": [{"name": "aged", "levels": [0, 3]}],
    "count": 14,
}


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def built_dataset(tmp_path_factory):
    return foxing.generate(RECIPE, tmp_path_factory.mktemp("built"), workers=1)


@pytest.fixture
def dataset_copy(built_dataset, tmp_path):
    return shutil.copytree(built_dataset.directory, tmp_path / "copy")


def test_stored_samples_equal_streamed_samples(built_dataset):
    streamed = {sample.id: sample for sample in foxing.stream(RECIPE, split="all")}
    assert len(built_dataset) == len(streamed) == 14
    for position, sample in enumerate(built_dataset):
        assert are_samples_equal(sample, streamed[sample.id])
        assert are_samples_equal(sample, built_dataset[position])
        assert (sample.history, sample.split) == (streamed[sample.id].history, streamed[sample.id].split)
    assert foxing.verify(built_dataset.directory) == []


def test_bytes_are_independent_of_worker_count(built_dataset, tmp_path):
    foxing.generate(RECIPE, tmp_path / "three", workers=3)
    with ThreadPoolExecutor(2) as pool:
        foxing.generate(RECIPE, tmp_path / "threads", executor=pool)
    assert read_tree(tmp_path / "three") == read_tree(tmp_path / "threads") == read_tree(built_dataset.directory)


@pytest.mark.parametrize("streaming", [False, True])
def test_hugging_face_datasets_loads_the_directory(built_dataset, tmp_path, streaming):
    all_splits = datasets.load_dataset(str(built_dataset.directory), streaming=streaming, cache_dir=tmp_path)
    assert {split: len(list(rows)) for split, rows in all_splits.items()} == {"train": 12, "test": 2}
    subset_rows = datasets.load_dataset(
        str(built_dataset.directory), "aged-3", split="test", streaming=streaming, cache_dir=tmp_path
    )
    row = next(iter(subset_rows))
    sample = built_dataset.where("test", "aged-3")[0]
    assert np.array_equal(row["image"], sample.image)
    assert np.array_equal(row["mask_ink"], sample.masks["ink"])
    assert (row["text"], row["labels"], row["level"]) == (sample.text, sample.labels, 3)
    assert np.array_equal(row["regions"][0]["polygon"], sample.regions[0].polygon)


def test_row_round_trip_and_undeclared_column_error():
    sample = foxing.Sample(
        np.zeros((4, 5, 3), np.uint8),
        masks={"wide": np.full((4, 5), 40_000, np.uint16)},
        maps={"depth": np.full((4, 5), np.nan, np.float32)},
        keypoints=[[1.25, 2], [np.nan, np.nan]],
        labels={"count": 3, "spicy": False},
    )
    yields = Yields(
        text=True,
        regions=True,
        keypoints=True,
        reasons=True,
        masks=frozenset({"wide", "absent"}),
        maps=frozenset({"depth"}),
        labels={"count": int, "spicy": bool},
    )
    decoded = from_row(to_table([to_row(sample)], build_schema(yields)).to_batches()[0])
    assert are_samples_equal(decoded, sample)
    assert np.isnan(decoded.maps["depth"]).all()
    with pytest.raises(foxing.WorkError, match="mask_wide"):
        to_table([to_row(sample)], build_schema(Yields()))


def test_larger_count_extends_the_dataset(built_dataset, dataset_copy):
    larger = foxing.generate(RECIPE, dataset_copy, count=150, workers=1)
    assert {
        name: data for name, data in read_tree(built_dataset.directory).items() if name.suffix == ".parquet"
    }.items() < read_tree(dataset_copy).items()
    assert sorted(sample.id for sample in larger) == sorted(s.id for s in foxing.stream(RECIPE, split="all", count=150))
    assert larger[70].id == list(larger)[70].id
    assert foxing.verify(dataset_copy) == []


def test_corrupt_shards_are_detected_and_regenerated(built_dataset, dataset_copy):
    first, second = (dataset_copy / shard.path for shard in built_dataset.shards[:2])
    first.unlink()
    second.write_bytes(second.read_bytes()[:-9])
    assert foxing.verify(dataset_copy) == [
        f"{built_dataset.shards[0].path}: is missing",
        f"{built_dataset.shards[1].path}: has changed since it was written",
    ]
    with pytest.raises(foxing.InputError, match=first.name):
        list(foxing.open_dataset(dataset_copy))
    foxing.generate(RECIPE, dataset_copy, workers=1)
    assert read_tree(dataset_copy) == read_tree(built_dataset.directory)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [({"seed": 1}, "differs in seed"), ({"steps": ["kanungo"]}, "another recipe"), ({"count": 5}, "never truncated")],
)
def test_different_recipe_never_overwrites_dataset(built_dataset, dataset_copy, change, expected_message):
    with pytest.raises(foxing.InputError, match=expected_message):
        foxing.generate(RECIPE | change, dataset_copy)
    assert read_tree(dataset_copy) == read_tree(built_dataset.directory)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "README.md"])
def test_non_dataset_directory_is_not_modified(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(foxing.InputError):
        foxing.generate(RECIPE, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_an_edited_card_is_kept(dataset_copy):
    (dataset_copy / "README.md").write_text("mine")
    foxing.generate(RECIPE, dataset_copy, count=16, workers=1)
    assert (dataset_copy / "README.md").read_text() == "mine"
    assert "16 images" in (dataset_copy / "README.new.md").read_text()


def test_concurrent_build_is_locked_out(tmp_path):
    with lock_directory(tmp_path), pytest.raises(foxing.InputError, match="another run"):
        foxing.generate(RECIPE, tmp_path)


def test_newer_format_version_is_rejected(dataset_copy):
    (dataset_copy / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(foxing.InputError, match="upgrade foxing"):
        foxing.open_dataset(dataset_copy)


def test_scan_paths_and_exif_are_omitted_and_changed_inputs_rejected(tmp_path, caplog):
    directory = tmp_path / "private-home" / "scans"
    exif = Image.Exif()
    exif[315] = "secret-author"
    Image.fromarray(write_small_scan(directory / "a.png")).save(directory / "a.png", exif=exif)
    (directory / "a.xml").write_text(format_page_xml(f"{directory}/a.png", (64, 48), format_text_region("bar")))
    dataset = foxing.generate("archive", tmp_path / "ds", input=directory, count=12, workers=1)
    assert dataset.splits == ["train"]
    assert "the test split is left out" in caplog.text
    stored = b"".join(read_tree(tmp_path / "ds").values()) + repr([(s.source_id, s.history) for s in dataset]).encode()
    assert b"private-home" not in stored
    assert b"secret-author" not in stored
    write_small_scan(directory / "a.png", 1)
    with pytest.raises(foxing.InputError, match=r"other inputs \(a\.png"):
        foxing.generate("archive", tmp_path / "ds", input=directory, count=12)


def test_datasets_cache_distinguishes_directories_with_equal_names(tmp_path):
    for seed in range(2):
        dataset = foxing.generate(RECIPE, tmp_path / f"{seed}/ds", count=2, seed=seed, workers=1)
        assert (
            datasets.load_dataset(str(dataset.directory), split="train", cache_dir=tmp_path)[0]["text"]
            == dataset[0].text
        )
