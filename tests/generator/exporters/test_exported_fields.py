"""The `files` and `webdataset` exports hold every field of a sample, and the other formats name what they omit."""

import json
import tarfile
from dataclasses import fields
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import SMALL_SOURCE

RECIPES = {
    "page": {"source": SMALL_SOURCE, "steps": [{"model": "paper_3d", "level": 1, "maps": ["depth"]}]},
    "pen": {"source": {"kind": "pen"}},
    "scene": {"source": {"domain": "trains"}},
}
NOT_DATA = {"relabel"}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    return [
        foxing.generate(recipe | {"splits": {"train": 1}}, tmp_path_factory.mktemp(name), count=1, workers=1)
        for name, recipe in RECIPES.items()
    ]


def read_parts(directory):
    """Return the split of an export's only sample, its id, and the bytes of each file by its suffix."""
    (split_directory,) = directory.iterdir()
    files = {path.name: path.read_bytes() for path in split_directory.iterdir()}
    for name in [name for name in files if name.endswith(".tar")]:
        with tarfile.open(fileobj=BytesIO(files.pop(name))) as archive:
            files |= {member.name: archive.extractfile(member).read() for member in archive}
    sample_id = min(name for name in files if name.endswith(".json")).removesuffix(".json")
    return split_directory.name, sample_id, {name.removeprefix(sample_id): content for name, content in files.items()}


def decode_png(content):
    return np.asarray(Image.open(BytesIO(content)))


def read_export(directory, sample):
    """Return each field as the export holds it. `sample` only supplies the names of the masks and maps."""
    split, sample_id, parts = read_parts(directory)
    metadata = json.loads(parts[".json"])
    for name in ("history", "reasons"):
        metadata[name] = json.loads(metadata[name]) if isinstance(metadata.get(name), str) else metadata.get(name)
    masks = {}
    for name in sample.masks:
        if name == "ink" and "_gt.png" in parts:
            masks[name] = decode_png(parts["_gt.png"]) == 0
        else:
            masks[name] = decode_png(parts.get(f".mask_{name}.png") or parts[f".{name}_mask.png"])
    if "regions" in metadata:
        leaves = [region for region in metadata["regions"] if region["kind"] not in ("block", "line")]
        region_names = [region["text"] if region["kind"] == "word" else region["kind"] for region in leaves]
    else:
        regions = foxing.load(directory / split / f"{sample_id}.png").regions
        region_names = [word.text for word in regions.of_kind("word")]
    return {
        "image": decode_png(parts[".png"]),
        "masks": masks,
        "maps": {
            name: np.load(BytesIO(parts.get(f".map_{name}.npy") or parts[f".{name}.npy"])) for name in sample.maps
        },
        "regions": region_names,
        "keypoints": np.reshape([point or [np.nan] * 2 for point in metadata.get("keypoints", [])], (-1, 2)),
        "strokes": np.array(metadata.get("strokes", []), float).reshape(-1, 3),
        "labels": metadata["labels"],
        "reasons": metadata["reasons"] or {},
        "text": parts[".txt"].decode().strip() if ".txt" in parts else None,
        "history": metadata["history"],
        "id": sample_id,
        "source_id": metadata["source"],
        "subset": metadata["subset"],
        "split": split,
        "level": metadata["level"],
    }


def get_expected(sample, name):
    if name == "regions":
        return [region.text or region.label for region in sample.regions.of_kind("word", "piece")]
    converted = {
        "labels": sample.labels,
        "reasons": {label: reason._asdict() for label, reason in sample.reasons.items()},
        "history": [{"model": step.name, **step.values} for step in sample.history],
    }
    return json.loads(json.dumps(converted[name])) if name in converted else getattr(sample, name)


@pytest.mark.parametrize("format", ["files", "webdataset"])
def test_every_sample_field_is_exported(datasets, tmp_path, format):
    field_names = {field.name for field in fields(foxing.Sample)} - NOT_DATA
    populated = set()
    for index, dataset in enumerate(datasets):
        foxing.export(dataset.directory, format, tmp_path / str(index), workers=1)
        exported = read_export(tmp_path / str(index), dataset[0])
        assert exported.keys() == field_names
        for name in field_names:
            expected = get_expected(dataset[0], name)
            np.testing.assert_equal(exported[name], expected, err_msg=name)
            if expected.size if isinstance(expected, np.ndarray) else expected:
                populated.add(name)
    assert populated == field_names, "each field needs a recipe that fills it"


def test_other_formats_name_the_columns_that_they_omit(datasets, tmp_path, caplog):
    foxing.export(datasets[1].directory, "lines", tmp_path, workers=1)
    assert "strokes" in caplog.text
