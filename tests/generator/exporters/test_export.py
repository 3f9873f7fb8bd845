import ast
import csv
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import rdflib
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import foxing
from fixtures.samples import SMALL_SOURCE
from fixtures.scene_domains import CONCEPTS
from foxing.cli import main
from foxing.exporters.yolo import select_validation_sources
from foxing.runtime.storage import lock_directory

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


@pytest.fixture(scope="module")
def pizzas(tmp_path_factory):
    return foxing.generate("pizzaiolo", tmp_path_factory.mktemp("pizzas"), count=30, workers=1)


def test_coco_scores_1_against_itself_and_matches_masks(pizzas, tmp_path):
    assert main(["export", str(pizzas.directory), "--format", "coco", "--out", str(tmp_path)]) == 0
    coco = COCO(tmp_path / "annotations/instances_train.json")
    assert [category["name"] for category in coco.loadCats(range(1, 23))] == CONCEPTS
    for kind in ("bbox", "segm"):
        detections = [{**entry, "segmentation": coco.annToRLE(entry), "score": 1} for entry in coco.anns.values()]
        scorer = COCOeval(coco, coco.loadRes(detections), kind)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
        assert scorer.stats[0] == 1
    for number, sample in enumerate(pizzas.where("train"), 1):
        assert np.array_equal(Image.open(tmp_path / "images/train" / coco.imgs[number]["file_name"]), sample.image)
        semantic = sum(coco.annToMask(entry) * entry["category_id"] for entry in coco.imgToAnns[number])
        assert (semantic != sample.masks["semantic"]).mean() < 0.001
        assert sum(entry["area"] for entry in coco.imgToAnns[number]) == np.count_nonzero(sample.masks["instance"])


@pytest.mark.parametrize("format", ["yolo", "yolo-segments"])
def test_yolo_fractions_reproduce_boxes(tmp_path, format):
    trains = foxing.generate("trains", tmp_path / "ds", count=10, workers=1)
    foxing.export(trains.directory, format, tmp_path / "out")
    index = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert [index[key] for key in ("train", "val", "test")] == ["images/train", "images/validation", "images/test"]
    for sample in trains:
        lines = (tmp_path / f"out/labels/{sample.split}/{sample.id}.txt").read_text().splitlines()
        for line, region in zip(lines, sample.regions.of_kind("piece"), strict=True):
            points = np.array(line.split()[1:], float).reshape(-1, 2) * (512, 128)
            points = points[0] + np.outer([-0.5, 0.5], points[1]) if format == "yolo" else points
            assert index["names"][int(line.split()[0])] == region.label
            assert (*points.min(0), *points.max(0)) == pytest.approx(region.box, abs=0.01)


def test_pizzaiolo_layout_matches_samples(pizzas, tmp_path):
    foxing.export(pizzas.directory, "pizzaiolo", tmp_path)
    rows = list(csv.DictReader((tmp_path / "csv/pizzaiolo_dataset.csv").read_text().splitlines()))
    toppings = sorted(name for name in CONCEPTS if name.endswith("Topping"))
    names = ["boxes_name", "contours_name", "segmentation_name"]
    assert list(rows[0]) == [
        "ref",
        "img_name",
        "type",
        "hasTopping",
        *toppings,
        "hasBase",
        "hasCountryOfOrigin",
        *names,
        "multilabel",
    ]
    assert [row["ref"] for row in rows] == [f"img_{number:05d}" for number in range(30)]
    assert (rows[0]["type"], rows[-1]["type"]) == ("American", "None")
    assert [
        len((tmp_path / f"csv/pizzaiolo_{s}.csv").read_text().splitlines()) - 1 for s in ("train", "valid", "test")
    ] == [18, 6, 6]
    concepts = json.loads((tmp_path / "labels/concepts.json").read_text())
    assert list(concepts.values()) == ["None", *CONCEPTS]
    by_image = {sample.image.tobytes(): sample for sample in pizzas}
    for row in rows:
        sample = by_image[np.array(Image.open(tmp_path / "images" / row["img_name"])).tobytes()]
        boxes, contours = (json.loads((tmp_path / "labels" / row[name]).read_text()) for name in names[:2])
        assert np.array_equal(np.loadtxt(tmp_path / "labels" / row["segmentation_name"]), sample.masks["semantic"])
        assert {name: len(boxes[name]) for name in ast.literal_eval(row["hasTopping"])} == {
            n: int(row[n]) for n in toppings if row[n] != "0"
        }
        assert row["hasBase"] in boxes
        assert contours.keys() == boxes.keys()
        assert ("VegetarianPizza" in ast.literal_eval(row["multilabel"])) == sample.labels["VegetarianPizza"]
        assert row["type"] == sample.labels["type"].replace("Random", "None")
    assert len(rdflib.Graph().parse(tmp_path / "ontology/pizzaiolo.xml", format="xml")) > 500


def test_pages_export_to_coco_and_yolo_and_invalid_exports_leave_no_files(tmp_path):
    pages = foxing.generate({"source": SMALL_SOURCE, "steps": ["ink_spots"], "count": 5}, tmp_path / "ds", workers=1)
    foxing.export(pages.directory, "coco", tmp_path / "coco", kinds=["word"])
    words = json.loads((tmp_path / "coco/annotations/instances_test.json").read_text())["annotations"]
    assert [word["text"] for word in words] == pages.where("test")[0].text.split()
    foxing.export(pages.directory, "yolo", tmp_path / "yolo")
    index = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert (index["val"], index["names"]) == ("images/validation", {0: "block", 1: "line", 2: "word"})
    for format, output_name, expected_message in (
        ("coco", "yolo", "not empty"),
        ("pizzaiolo", "new", "needs scenes"),
        ("cocoa", "new", "'coco'"),
    ):
        with pytest.raises(foxing.InputError, match=expected_message):
            foxing.export(pages.directory, format, tmp_path / output_name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["coco", "ds", "yolo"]


def test_yolo_never_trains_or_validates_on_the_test_set(tmp_path):
    dataset = foxing.generate({"source": SMALL_SOURCE, "splits": {"test": 1}}, tmp_path / "d", count=1, workers=1)
    foxing.export(dataset.directory, "yolo", tmp_path / "yolo")
    index = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert [index[key] for key in ("train", "val", "test")] == [None, None, "images/test"]


def list_yolo_images(directory, key):
    """Resolve `key` of data.yaml as Ultralytics does: from the file's directory, with labels beside `images`."""
    index = yaml.safe_load((directory / "data.yaml").read_text())
    images = list((directory / index[key]).glob("**/*.*"))
    for image in images:
        assert (directory / "labels" / image.relative_to(directory / "images")).with_suffix(".txt").is_file()
    return {image.stem for image in images}


def test_yolo_holds_whole_training_sources_out_for_val(tmp_path):
    recipe = {
        "source": SMALL_SOURCE,
        "steps": ["rotation"],
        "subsets": [{"name": "turned", "levels": [1, 2]}],
        "count": 30,
    }
    dataset = foxing.generate(recipe, tmp_path / "ds", workers=1)
    foxing.export(dataset.directory, "yolo", tmp_path / "yolo")
    train, val, test = (list_yolo_images(tmp_path / "yolo", key) for key in ("train", "val", "test"))
    source_ids = {sample.id: sample.source_id for sample in dataset}
    assert 0 < len(val) < len(train)
    assert train | val == {sample.id for sample in dataset.where("train")}
    assert test == {sample.id for sample in dataset.where("test")}
    assert {source_ids[name] for name in train}.isdisjoint(source_ids[name] for name in val)


def test_a_larger_dataset_keeps_the_validation_sources():
    source_ids = [f"page-{index}" for index in range(2000)]
    selected = select_validation_sources(source_ids)
    assert len(selected) == pytest.approx(200, abs=45)
    assert select_validation_sources(source_ids[:500]) == selected.intersection(source_ids[:500])


def test_yolo_rejects_single_training_source(tmp_path):
    dataset = foxing.generate(
        {"source": SMALL_SOURCE, "splits": {"train": 1, "test": 1}}, tmp_path / "d", count=2, workers=1
    )
    with pytest.raises(foxing.InputError, match="only one source"):
        foxing.export(dataset.directory, "yolo", tmp_path / "yolo")


def test_yolo_never_trains_on_the_validation_set(tmp_path):
    recipe = {"source": SMALL_SOURCE, "splits": {"validation": 1, "test": 1}, "count": 2}
    foxing.export(foxing.generate(recipe, tmp_path / "ds", workers=1).directory, "yolo", tmp_path / "yolo")
    index = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert [index[key] for key in ("train", "val", "test")] == [None, "images/validation", "images/test"]


def test_export_removes_stale_files_and_locks_out_concurrent_run(pizzas, tmp_path, monkeypatch):
    (tmp_path / ".out.partial/export").mkdir(parents=True)
    (tmp_path / ".out.partial/export/stale.png").touch()
    with lock_directory(tmp_path / ".out.partial"), pytest.raises(foxing.InputError, match="another run"):
        foxing.export(pizzas.directory, "yolo", tmp_path / "out")
    assert foxing.export(pizzas.directory, "yolo", tmp_path / "out") == 30
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert not (tmp_path / "out/stale.png").exists()
    (long_directory := tmp_path / ("long" * 63)).mkdir()
    with monkeypatch.context() as patch, pytest.raises(foxing.InputError, match="current directory"):
        patch.chdir(long_directory)
        foxing.export(pizzas.directory, "yolo", ".")
    foxing.export(pizzas.directory, "yolo", long_directory)
    assert (long_directory / "data.yaml").is_file()


def test_id_with_path_separator_is_rejected(tmp_path):
    dataset = foxing.generate({"source": SMALL_SOURCE, "count": 1}, tmp_path / "ds", workers=1)
    table = pq.read_table(path := dataset.directory / dataset.shards[0].path)
    pq.write_table(table.set_column(0, table.field("id"), [["../../../escaped"]]), path)
    with pytest.raises(foxing.InputError, match="cannot be the name of a file"):
        foxing.export(dataset.directory, "page", tmp_path / "out", workers=1)
    assert [entry.name for entry in tmp_path.iterdir()] == ["ds"]
