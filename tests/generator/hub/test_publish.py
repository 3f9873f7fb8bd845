import json
import subprocess
import sys
from io import BytesIO

import pytest
import yaml
from PIL import Image

import foxing
from fixtures.mock_hub import Repo, run_mock_hub
from fixtures.samples import SMALL_SOURCE, write_small_scan
from foxing.cli import main
from foxing.dataset.hub import fetched, is_hub_id
from foxing.hub.publish import publish

RECIPE = {
    "count": 20,
    "source": SMALL_SOURCE,
    "steps": [{"model": "rotation", "probability": 0.7}],
    "subsets": [{"name": "turned", "levels": [1, 4], "source": {"paper": [200, 230]}}],
}
LOAD = """
import json, datasets
datasets.config.USE_PARQUET_EXPORT = False  # a service of the real Hub's, at another host
whole = datasets.load_dataset("me/pages", split="test")
streamed = datasets.load_dataset("me/pages", "turned-4", split="train", streaming=True)
print(json.dumps([[(row["id"], row["image"].size, row["text"]) for row in rows] for rows in (whole, streamed)]))
"""


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return foxing.generate(RECIPE, tmp_path_factory.mktemp("published") / "ds", workers=1)


@pytest.fixture
def hub(tmp_path):
    with run_mock_hub(tmp_path / "home") as server:
        yield server


def read_card_header(repo):
    return yaml.safe_load(repo.files["README.md"].decode().split("---\n")[1])


def test_a_killed_upload_resumes_and_loads_in_datasets(dataset, hub):
    command = [sys.executable, "-m", "foxing", "publish", dataset.directory, "me/pages"]
    hub.before_upload = lambda: len(hub.uploads) >= 8 and (process.kill() or True)
    process = subprocess.Popen(command, env=hub.environment, stderr=subprocess.DEVNULL)
    assert process.wait() != 0
    assert 8 <= len(hub.uploads) < 20
    assert "manifest.json" not in hub.repos["me/pages"].files
    hub.before_upload = lambda: None
    assert main(["publish", str(dataset.directory), "me/pages"]) == 0
    assert len(hub.uploads) == len(set(hub.uploads)) == 21, "each shard and the picture, once"
    assert hub.repos["me/pages"].private

    result = subprocess.run([sys.executable, "-c", LOAD], env=hub.environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    parts = dataset.where("test"), dataset.where("train", "turned-4")
    assert json.loads(result.stdout) == [
        [[sample.id, list(sample.size), sample.text] for sample in part] for part in parts
    ]
    assert foxing.verify(fetched("me/pages")) == []


def test_card_and_croissant_describe_reproducible_dataset(dataset, hub, tmp_path):
    publish(dataset.directory, "me/pages", public=True, licence="cc0-1.0")
    repo = hub.repos["me/pages"]
    card = repo.files["README.md"].decode()
    assert not repo.private
    assert read_card_header(repo)["license"] == "cc0-1.0"
    assert [config["config_name"] for config in read_card_header(repo)["configs"]] == [
        "default",
        "turned-1",
        "turned-4",
    ]
    assert "| train | 16 | 8 | 1 to 4 |" in card
    assert "(samples.jpg)" in card
    assert Image.open(BytesIO(repo.files["samples.jpg"])).width > 1000
    assert "foxing generate manifest.json" in card
    regenerated = foxing.generate(
        fetched("hf://datasets/me/pages@main") / "manifest.json", tmp_path / "again", workers=1
    )
    assert regenerated.shards == dataset.shards

    import mlcroissant

    metadata = json.loads(repo.files["croissant.json"])
    assert all(
        metadata[key] for key in ("conformsTo", "description", "license", "name", "url", "creator", "datePublished")
    )
    loaded = mlcroissant.Dataset(metadata, mapping={"repo": dataset.directory})
    assert not loaded.metadata.issues.errors
    rows = {row["test/id"].decode(): row["test/image"].size for row in loaded.records("test")}
    assert rows == {sample.id: sample.size for sample in dataset.where("test")}


def test_dry_run_sends_no_requests_and_unlisted_files_are_not_uploaded(hub, tmp_path, capsys):
    directory = foxing.generate(RECIPE, tmp_path / "ds", count=2, workers=1).directory
    (directory / "notes.txt").write_text("mine")
    (directory / "README.md").write_text((directory / "README.md").read_text() + "\nMy own words.\n")
    assert main(["publish", str(directory), "me/pages", "--dry-run"]) == 0
    listed_names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]]
    assert not hub.requests
    assert "notes.txt" not in listed_names
    assert main(["publish", str(directory), "me/pages.git", "--dry-run"]) == 2, "the Hub would refuse the name"
    publish(directory, "me/pages")
    files = hub.repos["me/pages"].files
    assert sorted(files) == sorted([".gitattributes", *listed_names])
    assert b"My own words." in files["README.md"]
    next(directory.glob("data/*/*.parquet")).write_bytes(b"other")
    with pytest.raises(foxing.InputError, match="has changed"):
        publish(directory, "me/more")


def test_no_licence_is_chosen_for_scans(hub, tmp_path):
    write_small_scan(tmp_path / "in" / "a.png")
    directory = foxing.generate({"count": 1}, tmp_path / "ds", input=tmp_path / "in", workers=1).directory
    with pytest.raises(foxing.InputError, match="--licence"):
        publish(directory, "me/scans", public=True)
    assert not hub.repos
    publish(directory, "me/scans")
    assert "license" not in read_card_header(hub.repos["me/scans"])
    publish(directory, "me/scans", public=True, licence="CC-BY-4.0")
    assert read_card_header(hub.repos["me/scans"])["license"] == "cc-by-4.0"
    assert not hub.repos["me/scans"].private


def test_no_licence_is_chosen_for_synthetic_pages(dataset, hub):
    with pytest.raises(foxing.InputError, match="--licence"):
        publish(dataset.directory, "me/pages", public=True)
    assert publish(dataset.directory, "me/pages", dry_run=True).licence is None


@pytest.fixture
def published(hub, tmp_path):
    """The directory of a small dataset that is on the Hub as me/pages."""
    directory = foxing.generate(RECIPE, tmp_path / "ds", count=2, workers=1).directory
    publish(directory, "me/pages")
    return directory


def edit_on_hub(hub, old, new, name="README.md"):
    files = hub.repos["me/pages"].files
    assert old.encode() in files[name]
    files[name] = files[name].replace(old.encode(), new.encode(), 1)


def test_hub_edits_survive_repeated_publishing(published, hub, tmp_path):
    edit_on_hub(hub, "configs:", "language:\n- fr\nlicense: mit\nconfigs:")
    edit_on_hub(hub, "## Use", "Edited on the Hub.\n\n## Use")
    edit_on_hub(hub, '"1.0.0"', '"2.0.0"', "croissant.json")
    foxing.generate(RECIPE, published, count=4, workers=1)
    card_path = published / "README.md"
    card_path.write_text(card_path.read_text() + "\nEdited locally.\n")
    repo = hub.repos["me/pages"]
    for _ in range(2):
        assert publish(published, "me/pages", public=True).licence == "mit"
        for expected in ("Edited on the Hub.", "Edited locally.", "4 images made by", "## Licence\n\nmit"):
            assert repo.files["README.md"].decode().count(expected) == 1
        assert read_card_header(repo)["language"] == ["fr"]
        assert read_card_header(repo)["license"] == "mit"
        assert read_card_header(repo)["configs"] == yaml.safe_load(card_path.read_text().split("---\n")[1])["configs"]
        assert json.loads(repo.files["croissant.json"])["version"] == "2.0.0"


def test_an_edit_made_during_the_upload_survives(published, hub):
    def edit_once():
        hub.before_upload = lambda: None
        edit_on_hub(hub, "## Use", "## Usage")

    foxing.generate(RECIPE, published, count=3, workers=1)
    hub.before_upload = edit_once
    publish(published, "me/pages")
    assert b"## Usage" in hub.repos["me/pages"].files["README.md"]


@pytest.mark.parametrize("has_merge_base", [True, False])
def test_a_conflicting_edit_needs_overwrite(published, hub, has_merge_base):
    files = hub.repos["me/pages"].files
    if not has_merge_base:
        del files[".foxing-published.json"]
    edit_on_hub(hub, "2 images made by", "Two images made by")
    foxing.generate(RECIPE, published, count=4, workers=1)
    expected = dict(files)
    with pytest.raises(foxing.InputError, match=r"README\.md differs .* --overwrite"):
        publish(published, "me/pages")
    assert files == expected
    assert main(["publish", str(published), "me/pages", "--overwrite"]) == 0
    assert b"4 images made by" in files["README.md"]


def test_only_the_licence_option_changes_the_hubs_licence(published, hub):
    publish(published, "me/pages", licence="cc-by-4.0")
    assert publish(published, "me/pages").licence == "cc-by-4.0"
    card_path = published / "README.md"
    card_path.write_text(card_path.read_text().replace("configs:", "license: mit\nconfigs:"))
    with pytest.raises(foxing.InputError, match="choose one with --licence"):
        publish(published, "me/pages")
    publish(published, "me/pages", licence="mit")
    assert read_card_header(hub.repos["me/pages"])["license"] == "mit"


def test_other_repositories_are_not_modified(dataset, hub, monkeypatch):
    hub.repos = {"me/open": Repo(False), "me/theirs": Repo(True, {"train.csv": b"x"})}
    hub.repos["me/older"] = Repo(True, {"manifest.json": b"{}", dataset.shards[0].path: b"other"})
    for name, expected_message in {
        "me/open": "is public",
        "me/theirs": "another dataset",
        "me/older": "another dataset",
    }.items():
        with pytest.raises(foxing.InputError, match=expected_message):
            publish(dataset.directory, name)
    with pytest.raises(foxing.InputError, match="no such dataset"):
        fetched("me/absent")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(foxing.InputError, match="hf auth login"):
        publish(dataset.directory, "me/new")
    assert not hub.uploads


def test_hub_id_is_never_fetched_implicitly(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    assert [is_hub_id(text) for text in ("me/pages", "hf://datasets/me/pages@v1", "out/typo", "ds", "a/b/c")] == [
        1,
        1,
        0,
        0,
        0,
    ]
    for open_by_name in (
        foxing.open_dataset,
        lambda name: foxing.stream({"source": {"kind": "dataset", "path": name}}),
    ):
        with pytest.raises(foxing.InputError, match="no such"):
            open_by_name("me/pages")
    assert not hub.requests
