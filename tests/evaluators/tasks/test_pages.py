import json
from contextlib import redirect_stdout
from io import StringIO

import cv2
import jiwer
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import foxing
from fixtures.evaluation import get_cached_dataset, make_oracle_system
from fixtures.music_pages import write_music_pages
from fixtures.samples import SMALL_SOURCE, format_page_xml, format_text_region, require_public_data, write_small_scan
from foxing_eval import evaluate, metrics, report, score
from foxing_eval.tasks.base import TASKS


def evaluate_in_process(data, system, task, **options):
    return evaluate(data, system, task, workers=0, **options)


def test_ocr_subset_scores_match_jiwer():
    data = get_cached_dataset("pages")
    run = evaluate_in_process(data, make_oracle_system(data, lambda s: s.text.replace("e", "c")), "ocr")
    assert list(run.by_subset_and_level()) == [("noise-0", 0), ("noise-2", 2), ("noise-5", 5)]
    for subset, summary in run.group_by_subset().items():
        truths = [sample.text for sample in data.where("test", subset)]
        assert summary.scores["cer"] == pytest.approx(jiwer.cer(truths, [text.replace("e", "c") for text in truths]))
    assert list(run.confusions) == [("e", "c")]


def test_ignored_words_do_not_affect_scores():
    data = get_cached_dataset("bent")
    assert sum(word.ignore for sample in data for word in sample.regions.of_kind("word")) > 5

    def transcribe_all_words(sample):
        return "\n".join(" ".join(word.text for word in line.children) for line in sample.regions.of_kind("line"))

    for predict in (lambda sample: sample.text, transcribe_all_words):
        for task in ("ocr", "ocr:profile=plain"):
            scores = evaluate_in_process(data, make_oracle_system(data, predict), task).scores
            assert scores.pop("word_f") == 1
            assert set(scores.values()) == {0}


def test_runaway_output_ranks_no_worse_than_a_failure():
    run = evaluate_in_process(get_cached_dataset("pages"), lambda image: "and so on " * 500, "ocr")
    assert run.scores["cer"] > 2
    assert run.scores == pytest.approx(evaluate_in_process(get_cached_dataset("pages"), len, "ocr").scores, abs=0.05)
    assert [run.scores[name] for name in ("cer_capped", "runaway", "invented")] == [1, 1, pytest.approx(1, abs=0.05)]


def test_pages_without_ground_truth_are_counted_separately(tmp_path):
    for seed in range(2):
        write_small_scan(tmp_path / f"{seed}.png", seed)
    with pytest.raises(foxing.InputError, match="no sample has the text"):
        evaluate_in_process(tmp_path, repr, "ocr")
    Image.new("L", (64, 48), 230).save(tmp_path / "0.png")
    for name in "01":  # an empty transcription is ground truth only for a blank page
        (tmp_path / f"{name}.txt").write_text("")
    run = evaluate_in_process(tmp_path, lambda image: "abc", "ocr")
    assert (run.samples, run.without_truth, run.scores["cer"]) == (1, 1, 3)
    json.loads(report(run, format="json"), parse_constant=pytest.fail)


@pytest.mark.parametrize("unit", ["line", "word"])
def test_line_and_word_crops_are_legible(unit, tmp_path):
    recipe = {
        "source": SMALL_SOURCE | {"dpi": 300},
        "steps": [{"model": "rotation", "angle": 6}],
        "count": 2,
        "splits": {"test": 1},
    }
    data = foxing.generate(recipe, tmp_path, workers=1)
    run = evaluate_in_process(data, "tesseract", f"ocr:unit={unit}")
    assert run.samples == sum(len(sample.regions.of_kind(unit)) for sample in data)
    assert run.scores["cer"] < 0.08


@pytest.mark.parametrize(
    "convert_mask",
    [
        lambda m: m,
        lambda m: m.astype(np.uint8),
        lambda m: 0.1 + 0.8 * m,
        lambda m: np.uint8(255) * ~m,
        lambda m: Image.fromarray(~m),
        Image.fromarray,
    ],
)
def test_binarisation_accepts_masks_and_images(convert_mask):
    data = get_cached_dataset("pages").where("test", "noise-2")
    run = evaluate_in_process(data, lambda image: convert_mask(image < 128), "binarisation")
    f_measures = [metrics.binarisation(sample.masks["ink"], sample.image < 128).f_measure for sample in data]
    assert 100 * run.scores["f_measure"] == pytest.approx(np.mean(f_measures))


def test_dibco_directory_is_scored_without_conversion():
    runs = [
        evaluate_in_process(require_public_data("binarisation/dibco2011"), name, None) for name in ("otsu", "sauvola")
    ]
    assert [(run.task.name, run.samples, run.failures) for run in runs] == [("binarisation", 3, 0)] * 2
    assert all(0.75 < run.scores["f_measure"] < 0.95 for run in runs)


@pytest.mark.parametrize("system", ["staff_runs", "staff_opening"])
def test_staff_removal_baselines_score_well_on_real_music(system, tmp_path):
    write_music_pages(tmp_path)
    assert evaluate_in_process(tmp_path, system, None, columns={"staff": "staff"}).scores["f_measure"] > 0.9
    untouched = evaluate_in_process(tmp_path, lambda image: image, "staff_removal", columns={"staff": "staff"})
    assert (untouched.scores["recall"], untouched.failures) == (0, 0)


def generate_noisy_detections(truth, rng):
    """Yield shifted, duplicated, missing and spurious detections, with tied scores."""
    for image in truth["images"]:
        for annotation in (entry for entry in truth["annotations"] if entry["image_id"] == image["id"]):
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                shift = rng.normal(0, 0.08, 2) * annotation["bbox"][2:] + (rng.random() < 0.1) * 30
                moved = (np.reshape(annotation["segmentation"][0], (-1, 2)) + shift).ravel().tolist()
                geometry = {
                    "bbox": [*(annotation["bbox"][:2] + shift), *annotation["bbox"][2:]],
                    "segmentation": [moved],
                }
                yield {
                    "image_id": image["id"],
                    "category_id": annotation["category_id"],
                    "score": round(rng.random(), 1),
                    **geometry,
                }


def mark_illegible_parents_as_crowds(annotations):
    """The task ignores a line whose words are all ignored."""
    for parent_id in sorted({entry.get("parent_id") for entry in annotations.values()} - {None}, reverse=True):
        if all(entry["iscrowd"] for entry in annotations.values() if entry.get("parent_id") == parent_id):
            annotations[parent_id]["iscrowd"] = 1


@pytest.mark.parametrize(("name", "overlap"), [("pizzas", "box"), ("bent", "box"), ("bent", "mask")])
def test_detection_equals_pycocotools(name, overlap, tmp_path):
    foxing.export(get_cached_dataset(name).directory, "coco", tmp_path / "coco")
    truth = tmp_path / "coco/annotations/instances_test.json"
    results = list(generate_noisy_detections(json.loads(truth.read_text()), np.random.default_rng(1)))
    (tmp_path / "found.json").write_text(json.dumps(results))
    with redirect_stdout(StringIO()):
        coco = COCO(truth)
        mark_illegible_parents_as_crowds(coco.anns)
        detections = [
            {k: v for k, v in entry.items() if k != ("bbox" if overlap == "mask" else "segmentation")}
            for entry in results
        ]
        if overlap == "mask":
            detections = [entry | {"segmentation": coco.annToRLE(entry)} for entry in detections]
        coco_evaluation = COCOeval(coco, coco.loadRes(detections), "segm" if overlap == "mask" else "bbox")
        coco_evaluation.evaluate()
        coco_evaluation.accumulate()
        coco_evaluation.summarize()
    for index in (None, truth):
        run = score(
            get_cached_dataset(name),
            tmp_path / "found.json",
            f"detection:overlap={overlap},max_detections=100",
            coco=index,
        )
        actual = [run.scores.get(key, -1) for key in ("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large", "ar")]
        assert actual == pytest.approx(
            coco_evaluation.stats[[0, 1, 2, 3, 4, 5, 8]], abs=2e-3 if name == "bent" else 1e-9
        )
    assert 0.1 < actual[0] < 0.9
    assert score(get_cached_dataset(name), truth, "detection").scores["ap"] == pytest.approx(1)
    (tmp_path / "none.json").write_text("[]")
    empty_run = score(get_cached_dataset(name), tmp_path / "none.json", "detection")
    assert (empty_run.scores["ap"], empty_run.failures, empty_run.samples) == (0, 0, run.samples)


@pytest.mark.parametrize("task", ["lines", "lines:by=polygon", "layout", "detection:kinds=word"])
def test_ground_truth_scores_one_and_tesseract_exceeds_threshold(task):
    data = get_cached_dataset("bent")
    run = evaluate_in_process(data, make_oracle_system(data, lambda sample: sample.regions), task)
    assert list(run.scores.values()) == pytest.approx([1] * len(run.scores))
    run_by_tesseract = evaluate_in_process(get_cached_dataset("pages").where("test", "noise-0"), "tesseract", task)
    assert run_by_tesseract.scores.get("ap50", run_by_tesseract.scores[run_by_tesseract.task.primary_metric]) > (
        0.2 if task == "layout" else 0.8
    )


def test_dewarping_accepts_maps_and_images(tmp_path):
    steps = [{"model": "paper_3d", "gutter": 60, "lighting": "none", "maps": ["flat", "flatten_map"]}]
    data = foxing.generate(
        {"source": SMALL_SOURCE, "steps": steps, "count": 3, "splits": {"test": 1}}, tmp_path, workers=1
    )

    def compute_scores(predict):
        return evaluate_in_process(data, make_oracle_system(data, predict), "dewarping").scores

    assert compute_scores(lambda s: s.maps["flat"]) == pytest.approx({"ms_ssim": 1, "local_distortion": 0}, abs=0.01)
    assert compute_scores(lambda s: s.maps["flatten_map"] + (3, 4))["map_error"] == pytest.approx(5, abs=0.01)
    coarse = compute_scores(lambda s: cv2.resize(s.maps["flatten_map"], (48, 32)))
    assert coarse["map_error"] < 0.2
    assert coarse["ms_ssim"] > 0.95
    untouched = compute_scores(lambda s: s.image)
    blank = compute_scores(lambda s: np.full_like(s.image, 255))
    assert untouched["ms_ssim"] < 0.7
    assert coarse["local_distortion"] < 1 < untouched["local_distortion"] < blank["local_distortion"]


def test_unannotated_image_differs_from_an_empty_annotation(tmp_path):
    for seed, body in enumerate([format_text_region("a"), "", None]):
        write_small_scan(tmp_path / f"{seed}.png", seed)
        if body is not None:
            (tmp_path / f"{seed}.xml").write_text(format_page_xml(f"{seed}.png", (64, 48), body))
    run = evaluate_in_process(tmp_path, lambda image: [], "detection")
    assert (run.samples, run.without_truth) == (2, 1)


@pytest.mark.parametrize("name", TASKS.list_names())
def test_invalid_predictions_get_the_worst_score_in_every_task(name, tmp_path):
    if name in ("dewarping", "staff_removal"):
        steps = [{"model": "paper_3d", "maps": ["flat"]}]
        (tmp_path / "in/staves").mkdir(parents=True)
        Image.fromarray(write_small_scan(tmp_path / "in/a.png") < 128).save(tmp_path / "in/staves/a.png")
        recipe = {
            "source": {"path": tmp_path / "in", "masks": {"staff": "staves"}},
            "steps": steps,
            "count": 2,
            "splits": {"test": 1},
        }
        data = foxing.generate(recipe, tmp_path / "ds", workers=1)
    elif name == "handwriting":
        data = foxing.generate("pen-words", tmp_path / "ds", count=10, workers=1)
    elif name == "mail":
        for class_name in ("spam", "ham"):
            (tmp_path / class_name).write_text(f"From a 1:00\nSubject: {class_name}\n\n")
        data = tmp_path
    else:
        data = get_cached_dataset(
            "pages" if name in ("ocr", "binarisation", "lines", "layout", "word_spotting") else "pizzas"
        )
    for invalid_prediction in (None, object(), [[[None]]], {"x": object()}, np.full((3, 5, 7), np.nan)):
        run = evaluate_in_process(data, lambda input, invalid_prediction=invalid_prediction: invalid_prediction, name)
        assert run.failures == run.samples, invalid_prediction
        assert run.scores[run.task.primary_metric] == run.task.measures[run.task.primary_metric].worst
    assert "<html" in report(run, format="html", worst=1)
    json.loads(report(run, format="json"), parse_constant=pytest.fail)


def test_symbol_mask_is_perfect_staff_removal_on_degraded_pages():
    recipe = {"source": {"kind": "scores", "width": 120, "height": 60, "dpi": 150}, "steps": ["ink_spots", "paper_3d"]}
    pages = list(foxing.stream(recipe, count=2))
    for convert_mask in (lambda mask: mask, Image.fromarray, lambda mask: Image.fromarray(~mask)):
        run = evaluate_in_process(
            pages,
            make_oracle_system(pages, lambda page, convert_mask=convert_mask: convert_mask(page.masks["symbols"])),
            "staff_removal",
        )
        assert run.scores["f_measure"] == 1
