import os
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import ROOT, SMALL_SOURCE, are_samples_equal, make_dot_grid, make_typeset_page, measure_dot_errors

EXAMPLES = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "training.md").read_text(encoding="utf-8"), re.S)
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # it otherwise queries the package index on import


@pytest.mark.parametrize(
    ("library", "expected_output"),
    [
        ("torch", r"(torch.Size\(\[16, 48, \d+\]\) .+\n){8}"),
        ("datasets", r"\(\d+, \d+\) (.+)\n.+\) \1\n"),
        ("albumentations", r"\(256, 256, 3\) \(256, 256\) \[\[[\s\S]+"),
    ],
    ids=["torch", "datasets", "albumentations"],
)
def test_the_examples_run_as_scripts(tmp_path, library, expected_output):
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    (code,) = [code for code in EXAMPLES if f"import {library}" in code]
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    environment = os.environ | {"HF_HOME": str(tmp_path / "cache"), "PYTHONUTF8": "1"}
    process = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, env=environment, capture_output=True, timeout=300
    )
    assert process.returncode == 0, process.stderr.decode()
    assert re.fullmatch(expected_output, process.stdout.decode())


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_one_and_four_loader_workers_give_the_same_sample_at_each_index():
    data = pytest.importorskip("torch.utils.data", reason="torch is not installed")
    stream = foxing.stream({"source": SMALL_SOURCE, "steps": ["ink_spots", "paper_3d"]}, count=8)
    expected = [[stream[epoch, index] for index in range(8)] for epoch in range(2)]
    for workers in (1, 4):
        sampler = foxing.EpochSampler(stream, seed=workers)
        loader = data.DataLoader(
            stream, None, sampler=sampler, num_workers=workers, persistent_workers=True, timeout=120
        )
        for epoch in range(2):
            sampler.set_epoch(epoch)
            loaded = sorted(loader, key=lambda sample: sample.id)
            assert len(loaded) == 8
            assert all(map(are_samples_equal, loaded, expected[epoch]))
    assert len({sample.image.tobytes() for samples in expected for sample in samples}) == 16


def test_sampler_yields_a_permutation_for_each_epoch():
    sampler = foxing.EpochSampler(range(50), seed=3)
    first = list(sampler)
    assert first == list(sampler) != sorted(first) == list(foxing.EpochSampler(range(50), shuffle=False))
    sampler.set_epoch(1)
    assert sorted(sampler) == [(1, index) for index in range(50)]
    assert [index for _, index in sampler] != [index for _, index in first]


def test_distinct_tuples_are_distinct_seeds():
    pipeline = foxing.Pipeline(["rotation"])
    angles = [
        pipeline(make_typeset_page(), seed).history[0].values["angle"]
        for seed in [(0, 1), (1, 0), (1, 1), (0, "a"), (np.int64(0), 1)]
    ]
    assert len(set(angles)) == 4
    assert angles[0] == angles[-1]
    with pytest.raises(foxing.InputError, match="integers and strings"):
        pipeline(make_typeset_page(), (0, 0.5))


def test_boxes_masks_and_labels_stay_aligned_when_some_leave_the_frame():
    boxes = np.array([[0, 0, 12, 12], [90, 40, 130, 60], [60, 80, 80, 110]])
    mask = np.zeros((150, 200), np.uint8)
    for number, (left, top, right, bottom) in enumerate(boxes, 1):
        mask[top:bottom, left:right] = number
    sample = foxing.from_arrays(
        Image.new("P", (200, 150)), mask=mask, bboxes=boxes, labels=[0, 1, 2], keypoints=boxes[:, :2]
    )
    assert foxing.to_arrays(sample)["labels"] == [0, 1, 2]
    assert np.array_equal(foxing.to_arrays(sample)["keypoints"], boxes[:, :2])
    result = foxing.to_arrays(foxing.degradation("rotation", angle=40, expand=False)(sample))
    assert result["labels"] == result["keypoint_ids"] == [1, 2]
    for label, box in zip(result["labels"], result["bboxes"], strict=True):
        ys, xs = np.nonzero(result["mask"] == label + 1)
        assert box == pytest.approx([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], abs=1.5)


def test_keypoints_follow_albumentations_convention():
    library = pytest.importorskip("albumentations", reason="albumentations is not installed")
    flips = [library.HorizontalFlip(p=1), library.VerticalFlip(p=1)]
    flip = library.Compose(flips, keypoint_params=library.KeypointParams("xy", label_fields=["keypoint_ids"]))
    arrays = foxing.to_arrays(foxing.degradation("rotation")(make_dot_grid(300, 200), seed=0))
    result = flip(**{key: arrays[key] for key in ("image", "keypoints", "keypoint_ids")})
    assert measure_dot_errors(foxing.from_arrays(result["image"], keypoints=result["keypoints"])).max() < 0.1


@pytest.mark.parametrize(
    ("ground_truth", "expected_message"),
    [
        ({"bboxes": [[5, 5, 2, 2]]}, "left, top, right and bottom"),
        ({"bboxes": [1, 2, 3, 4]}, "N×4"),
        ({"bboxes": [[1, 2, 3, 4]], "labels": ["a", "b"]}, "2 for 1 boxes"),
    ],
)
def test_from_arrays_rejects_invalid_ground_truth(ground_truth, expected_message):
    with pytest.raises(foxing.InputError, match=expected_message):
        foxing.from_arrays(np.zeros((8, 8), np.uint8), **ground_truth)
