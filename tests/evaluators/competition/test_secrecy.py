"""The public part of a competition leaks nothing about the test split's ground truth."""

import json
import shutil
from collections import Counter
from zipfile import ZipFile

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import foxing
from fixtures.competitions import MUSIC, PAGES, build_cached_competition
from fixtures.mock_hub import run_mock_hub
from fixtures.music_pages import write_music_pages
from fixtures.samples import write_small_scan
from foxing.cli import main
from foxing.core.seeds import Seed
from foxing.dataset.hub import fetched
from foxing.hub.publish import publish
from foxing_eval.competition.build import build_competition

SWEEP = {"steps": ["rotation"], "subsets": [{"name": "turned", "levels": [1, 3, 5]}], "splits": {"train": 1, "test": 1}}


def build_without_bundle(recipe, directory, **options):
    return build_competition(recipe, directory, **{"bundle": False, "workers": 1} | options)


def read_phases(directory):
    return {phase.name: list(foxing.open_dataset(phase)) for phase in (directory / "private").glob("[df]*")}


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def dump_public_part(directory):
    """Return all public files as one string, including Parquet rows and zip listings."""
    parts = [f"{name} {content}" for name, content in read_files(directory / "public").items()]
    parts += [str(pq.read_table(path).to_pylist()) for path in directory.glob("public/**/*.parquet")]
    return "".join(parts + [str(ZipFile(path).infolist()) for path in directory.glob("public/*.zip")])


def write_labelled_scans(directory, count, group_size=1):
    rows = [f"page{index:02d}x.png,text{index:02d}x,book{index // group_size}" for index in range(count)]
    for index in range(count):
        write_small_scan(directory / f"page{index:02d}x.png", index)
    (directory / "metadata.csv").write_text("\n".join(["file_name,text,group", *rows]))
    return directory


def test_public_rows_have_only_ids_and_images_sorted_by_id():
    directory = build_cached_competition("staff_removal")
    for phase, samples in read_phases(directory).items():
        file = pq.ParquetFile(directory / "public" / "test" / f"{phase}-00000.parquet")
        rows = file.read().to_pylist()
        assert file.schema_arrow.names == ["id", "image"]
        assert not any(row["image"]["path"] for row in rows)
        assert [row["id"] for row in rows] == sorted(entry.id for entry in samples) != [entry.id for entry in samples]
        assert list(json.loads((directory / "public/rules.json").read_text())["phases"][phase]) == [
            r["id"] for r in rows
        ]
    assert foxing.verify(directory / "public") == foxing.verify(directory / "private/final") == []


def test_test_pages_are_unique_and_not_reproducible_from_recipe():
    directory = build_cached_competition("staff_removal")
    test_samples = [sample for samples in read_phases(directory).values() for sample in samples]
    regenerated = list(foxing.stream(MUSIC, split="all"))
    pages = Counter(sample.masks["staff"].tobytes() for sample in test_samples)
    assert len(pages) == 24
    assert not set(pages) & {sample.masks["staff"].tobytes() for sample in regenerated}
    trained = {sample.id: sample.image.tobytes() for sample in foxing.open_dataset(directory / "public")}
    assert trained == {sample.id: sample.image.tobytes() for sample in regenerated if sample.split == "train"}


def test_secret_determines_test_split(tmp_path):
    steps = [{"model": "paper_3d", "sheet": ["gutter"]}]
    for name, secret in {"first": None, "again": tmp_path / "first/private/secret.txt", "fresh": None}.items():
        build_without_bundle(PAGES | {"steps": steps}, tmp_path / name, secret=secret)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "again")
    samples = [entry for name in ("first", "fresh") for part in read_phases(tmp_path / name).values() for entry in part]
    samples += foxing.open_dataset(tmp_path / "first/public", subset="n-4")
    for get_feature in (lambda s: s.id, lambda s: s.text, lambda s: s.history[0].values["gutter"]):
        assert len(set(map(get_feature, samples))) == len(samples) == 10

    before = read_files(tmp_path / "first")
    next(tmp_path.glob("first/private/final/data/*/*.parquet")).unlink()
    build_without_bundle(PAGES | {"steps": steps}, tmp_path / "first")
    for other in ({"count": 12}, {"copies": 2}, {"seed": 1}, {"secret": tmp_path / "fresh/private/secret.txt"}):
        with pytest.raises(foxing.InputError, match="another"):
            build_without_bundle(PAGES | {"steps": steps}, tmp_path / "first", **other)
    assert read_files(tmp_path / "first") == before
    shutil.rmtree(tmp_path / "first/private")
    with pytest.raises(foxing.InputError, match="is not empty"):
        build_without_bundle(PAGES, tmp_path / "first")


def test_secret_is_hashed_before_seeding_numpy():
    secret = Seed(2**255 + 7)
    entropies = [secret.derive_child(name).create_generator().bit_generator.seed_seq.entropy for name in "ab"]
    assert len({*entropies, secret.root}) == 3


def test_input_test_pages_are_private_and_appear_once(tmp_path, caplog):
    scans = write_labelled_scans(tmp_path / "collection-name", 16, group_size=2)
    summary = build_without_bundle(SWEEP | {"count": 60, "seed": 987654321}, tmp_path / "c", input=scans)
    phases = read_phases(tmp_path / "c")
    public = dump_public_part(tmp_path / "c")
    training_pages = {sample.source_id for sample in foxing.open_dataset(tmp_path / "c/public")}
    test_pages = [sample.source_id for samples in phases.values() for sample in samples]
    assert sorted([*training_pages, *test_pages]) == sorted(path.name for path in scans.glob("*.png"))
    assert summary.most_copies == 1
    assert abs(summary.phases["final"] - summary.phases["development"]) <= 2
    assert f"{len(test_pages)} image(s), not 30" in caplog.text
    parts = [*phases.values(), foxing.open_dataset(tmp_path / "c/public")]
    assert sum(len({int(entry.source_id[4:6]) // 2 for entry in part}) for part in parts) == 8, (
        "each book is in one part"
    )
    manifest = json.loads((tmp_path / "c/private/final/manifest.json").read_text())
    secret_strings = [(tmp_path / "c/private/secret.txt").read_text().strip(), "collection-name", "987654321"]
    secret_strings += [*manifest["inputs"].values(), *(shard["sha256"] for shard in manifest["shards"])]
    secret_strings += [word for part in phases.values() for entry in part for word in (entry.source_id[:7], entry.text)]
    assert not [word for word in secret_strings if word in public]
    assert parts[2][0].text in public


def test_requested_copies_are_reported(tmp_path, caplog):
    summary = build_without_bundle(PAGES | {"count": 16, "competition": {"copies": 2}}, tmp_path)
    assert (summary.pages, summary.most_copies) == (4, 2)
    assert "8 test images are copies of 4 page(s)" in caplog.text
    for samples in read_phases(tmp_path).values():
        assert Counter(entry.text for entry in samples).most_common()[-1][1] == 2
        assert len({(entry.text, entry.source_id) for entry in samples}) == 2
        assert len({(s.text, s.subset) for s in samples}) == 4


def test_repeated_test_page_is_excluded_and_training_page_in_test_is_an_error(tmp_path, caplog):
    import datasets

    pages = [Image.fromarray(write_small_scan(tmp_path / f"{index}.png", index)) for index in range(5)]

    def build_from_table(name, **indexes_by_split):
        tables = {
            split: datasets.Dataset.from_dict({"image": [pages[n] for n in indexes], "text": list(map(str, indexes))})
            for split, indexes in indexes_by_split.items()
        }
        datasets.DatasetDict(tables).save_to_disk(tmp_path / name)
        build_without_bundle(
            SWEEP | {"count": 30, "source": {"kind": "dataset", "path": tmp_path / name}}, tmp_path / "c"
        )

    with pytest.raises(foxing.InputError, match=r"row 1 of train.*row 0 of test"):
        build_from_table("leaking", train=[0, 1], test=[1, 2, 3, 4])
    build_from_table("repeating", train=[0, 1], test=[2, 3, 3, 4])
    assert sorted(entry.text for part in read_phases(tmp_path / "c").values() for entry in part) == ["2", "3", "4"]
    assert "1 test input(s) repeat" in caplog.text


def test_only_the_public_part_can_be_published(tmp_path):
    import datasets

    directory = build_cached_competition("staff_removal")
    shutil.copytree(directory / "private/final", tmp_path / "moved")
    with run_mock_hub(tmp_path / "home") as hub:
        for part in (directory, directory / "private", directory / "private/final", tmp_path / "moved"):
            with pytest.raises(foxing.InputError, match=r"never published|may be published"):
                publish(part, "me/contest")
        assert not hub.requests
        publish(directory / "public", "me/contest")
        assert set(map(str, read_files(directory / "public"))) <= set(hub.repos["me/contest"].files)
        downloaded = fetched("me/contest")
    rows = datasets.load_dataset(str(downloaded), "test-inputs", split="final", cache_dir=tmp_path / "cache")
    images = {entry.id: entry.image for entry in read_phases(directory)["final"]}
    assert len(rows) == 12
    assert all(np.array_equal(row["image"], images[row["id"]]) for row in rows)


def test_commands_run_competition_on_real_pages(tmp_path, capsys):
    write_music_pages(tmp_path / "scans", width_divisor=3)
    out = str(tmp_path / "c")
    options = ["--workers", "1", "--json"]
    build_arguments = [
        "staff-removal",
        "--input",
        str(tmp_path / "scans"),
        "--count",
        "22",
        "--copies",
        "3",
        "--no-bundle",
    ]
    assert main(["competition", "build", *build_arguments, "--out", out, *options]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["phases"] == {"final": 3}
    assert "no development phase" in printed.err
    assert {s.source_id for s in read_phases(tmp_path / "c")["final"]}.isdisjoint(
        name.as_py() for column in foxing.open_dataset(f"{out}/public").read_column("source_id") for name in column
    )
    assert main(["competition", "release", out]) == 0
    for system in ("staff_filaments", "staff_rows"):
        entry = str(tmp_path / "entries" / f"{system}.zip")
        assert (
            main(["competition", "enter", f"{out}/public", "--system", system, "--out", entry, "--workers", "0"]) == 0
        )
    capsys.readouterr()
    assert main(["competition", "leaderboard", out, str(tmp_path / "entries"), "--out", str(tmp_path), *options]) == 0
    assert all(sample["value"] > 0.7 for sample in json.loads(capsys.readouterr().out)["overall"])
