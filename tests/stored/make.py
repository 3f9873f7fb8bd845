"""Stores tiny datasets and runs in the current format, as `v<version>/`, for every later version to open.

Run it once when a format version changes. What an earlier version wrote is never made again.
"""

import json
from hashlib import sha256
from pathlib import Path

import numpy as np

import foxing
import foxing_eval
from foxing.formats.manifest import FORMAT_VERSION
from foxing_eval.protocols.baseline import update_baseline

PAGE = {"width": 40, "height": 22, "dpi": 100, "colour": True}
# Between them they have every kind of column, and predictions that are text, masks and labels.
RECIPES = {
    "pages": {"source": PAGE, "steps": ["rotation"], "subsets": [{"name": "aged", "levels": [0, 3]}], "count": 8},
    "maps": {"source": PAGE | {"dpi": 72}, "steps": [{"model": "paper_3d", "maps": "depth"}], "count": 1},
    "scenes": {"source": {"domain": "trains"}, "count": 4},
    "pen": {"source": {"kind": "pen"}, "count": 1},
}
RUNS = {
    "ocr": ("pages", lambda image: "the paper"),
    "binarisation": ("pages", "otsu"),
    "concepts": (
        "scenes",
        lambda image: [name for name, value in foxing.stream(RECIPES["scenes"])[0].labels.items() if value is True],
    ),
}


def hash_array(array, dtype=None):
    array = np.ascontiguousarray(array, dtype)
    return f"{array.dtype} {array.shape} {sha256(array.tobytes()).hexdigest()[:16]}"


def describe_sample(sample):
    """Return every field of `sample` as JSON."""
    regions = [sample.regions.get_region(row) for row in range(sample.regions.row_count)]
    values = {
        name: getattr(sample, name)
        for name in ("id", "source_id", "subset", "split", "level", "text", "labels", "reasons")
    }
    values |= {"image": hash_array(sample.image), "history": [[step.name, step.values] for step in sample.history]}
    values |= {name: hash_array(getattr(sample, name), float) for name in ("keypoints", "strokes")}
    values |= {
        name: {key: hash_array(item) for key, item in getattr(sample, name).items()} for name in ("masks", "maps")
    }
    values["regions"] = hash_array(
        [
            ord(item)
            for item in repr([(region.kind, region.text, region.label, len(region.children)) for region in regions])
        ],
        np.int32,
    )
    values["polygons"] = hash_array(sample.regions.polygons.points, np.float32)
    return json.loads(json.dumps(values))


def list_predictions(run):
    return [
        hash_array(item.prediction) if isinstance(item.prediction, np.ndarray) else item.prediction
        for item in run.iter_results()
    ]


if __name__ == "__main__":
    directory = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    expected = {"datasets": {}, "runs": {}}
    directory.mkdir()
    for name, recipe in RECIPES.items():
        recipe |= {"name": name, "splits": {"test": 1}}
        foxing.generate(recipe, directory / name, workers=1)
        # Samples that were never stored are the reference, so that a bug in the writer is not recorded as expected.
        expected["datasets"][name] = {sample.id: describe_sample(sample) for sample in foxing.stream(recipe)}
    for task, (name, system) in RUNS.items():
        run = foxing_eval.evaluate(directory / name, system, task, out=directory / task, name="stored", workers=0)
        update_baseline(run, directory / f"{task}.json")
        expected["runs"][task] = {"scores": run.scores, "answers": list_predictions(run)}
    (directory / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")
