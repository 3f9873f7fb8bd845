import json
import os
import sys
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.annotation_files import degrade_directory
from fixtures.samples import format_page_xml, format_text_region, write_small_scan
from foxing.cli import main
from foxing.recipes import file_degradation as plain_files
from foxing.sources.scans.source import build_scan_inventory

BAR = "5,10 40,10 40,14 5,14"  # the outline of the ink in `write_small_scan`
UNUSUAL_NAMES = ["two words", "é漢／字", "-dash", "new\nline", "form\ffeed", "back\\slash", "[a]*?", "x" * 200]
UNUSUAL_NAMES += [os.fsdecode(b"caf\xe9")] * (sys.platform == "linux")


def make_rotation_step(angle):
    return {"model": "rotation", "angle": angle}


def write_coco_boxes(directory, *names):
    images = [{"id": name, "file_name": name} for name in names]
    boxes = [{"id": name, "image_id": name, "category_id": 1, "bbox": [5, 10, 35, 4]} for name in names]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "bar"}]}
    (directory / "coco.json").write_text(json.dumps(coco))


def test_groups_splits_labels_and_line_pairs_are_preserved(tmp_path):
    for seed, name in enumerate(["a1", "a2", "b1", "b2", "b3"]):
        write_small_scan(tmp_path / f"in/{name}.png", seed)
        (tmp_path / f"in/{name}.gt.txt").write_text(name)
    rows = ["file_name,group,split,hand", "a1,A,train,one", "a2,A,train,one", *(f"b{n},B,test,two" for n in "123")]
    (tmp_path / "in/metadata.csv").write_text("\n".join(rows))
    for letter in "ab":
        images = map(str, sorted(tmp_path.glob(f"in/{letter}*.png")))
        assert main(["degrade", *images, "--with", "sensor_noise", "--out", str(tmp_path / "out")]) == 0
    assert sorted(path.name for path in tmp_path.glob("out/*.txt")) == sorted(p.name for p in tmp_path.glob("in/*.txt"))
    reloaded = foxing.stream({"count": 30}, input=tmp_path / "out", split="all")
    assert {(s.text[0], s.split, s.labels["hand"]) for s in reloaded} == {("a", "train", "one"), ("b", "test", "two")}


@pytest.mark.skipif(os.name != "posix", reason="Windows allows few of these names")
def test_outputs_with_unusual_names_can_be_read_and_overwritten(tmp_path):
    for seed, name in enumerate(UNUSUAL_NAMES):
        write_small_scan(tmp_path / f"{name}.png", seed)
        write_small_scan(tmp_path / f"{name}.d/{name}.png", seed)  # a copy, so that the results need a metadata.csv
        (tmp_path / f"{name}.xml").write_text(format_page_xml("", (64, 48), format_text_region(seed)))
    for angle in (90, 180):
        degrade_directory(tmp_path, make_rotation_step(angle))
    reloaded = {item.content.files.image: item for item in build_scan_inventory([tmp_path / "out"], {}).items}
    for seed, name in enumerate(UNUSUAL_NAMES):
        result = reloaded[tmp_path / f"out/{name}.png"].content
        assert result.read_sample().text == str(seed)
        assert result.metadata.group
    assert len(reloaded) == 2 * len(UNUSUAL_NAMES)
    assert len({item.unit for item in reloaded.values()}) == len(UNUSUAL_NAMES)


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["x" * 250 + ".png"], "shorten it"),
        (["a.png", "A.tif"], "both become"),
        (["a.png", "a.gt.png"], r"both become .*a\.gt\.txt"),
    ],
)
def test_long_and_colliding_names_are_rejected(tmp_path, names, expected_message):
    for name in names:
        write_small_scan(tmp_path / name)
    with pytest.raises(foxing.InputError, match=expected_message):
        degrade_directory(tmp_path, make_rotation_step(90))
    assert not (tmp_path / "out").exists()


def test_globbed_mask_is_matched_to_its_scan(tmp_path):
    Image.fromarray(write_small_scan(tmp_path / "a.png") > 128).save(tmp_path / "a_gt.png")
    [image] = plain_files.degrade_files(
        list(tmp_path.glob("*.png")), foxing.Pipeline([make_rotation_step(90)]), tmp_path / "out"
    )
    assert np.array_equal(foxing.load(image).masks["ink"], foxing.load(image).image < 128)


def test_interrupted_run_leaves_no_stale_ground_truth(tmp_path, monkeypatch):
    write_small_scan(tmp_path / "a.png")
    write_small_scan(tmp_path / "b.png", 1)
    (tmp_path / "a.xml").write_text(format_page_xml("", (64, 48), format_text_region("a", BAR)))
    write_coco_boxes(tmp_path, "b.png")
    write = plain_files.write_file_atomically
    finished = False
    write_limits = count()

    def write_until_the_disk_is_full(path, content):
        if not remaining_writes:
            raise OSError("full")
        remaining_writes.pop()
        write(path, content)

    while not finished:
        degrade_directory(tmp_path, make_rotation_step(90))
        with monkeypatch.context() as patch, suppress(OSError):
            remaining_writes = [None] * next(write_limits)
            patch.setattr(plain_files, "write_file_atomically", write_until_the_disk_is_full)
            finished = degrade_directory(tmp_path, make_rotation_step(270))
        for result in map(foxing.load, tmp_path.glob("out/*.png")):
            ys, xs = np.nonzero(result.image < 128)
            boxes = [region.box for region in result.regions]
            assert boxes == [(xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)] or (result.source_id, boxes) == (
                "b.png",
                [],
            )
    assert next(write_limits) > 6
    assert boxes


def test_run_that_would_leave_stale_coco_file_is_rejected(tmp_path):
    write_small_scan(tmp_path / "a.png")
    write_coco_boxes(tmp_path, "a.png")
    degrade_directory(tmp_path, make_rotation_step(90))
    (tmp_path / "coco.json").unlink()
    with pytest.raises(foxing.InputError, match=r"coco\.json: would become stale for a\.png"):
        degrade_directory(tmp_path, make_rotation_step(270))


def test_concurrent_run_is_locked_out(tmp_path):
    def start_second_run(done, total):
        with pytest.raises(foxing.InputError, match="another run"):
            degrade_directory(tmp_path, make_rotation_step(180))

    write_small_scan(tmp_path / "a.png")
    [image] = plain_files.degrade_files(
        [tmp_path], foxing.Pipeline([make_rotation_step(90)]), tmp_path / "out", progress=start_second_run
    )
    assert foxing.load(image).size == (48, 64)


def test_user_file_beside_output_is_never_removed(tmp_path):
    write_small_scan(tmp_path / "in/a.png")
    degrade_directory(tmp_path / "in", make_rotation_step(90), output_directory=tmp_path / "out").with_suffix(
        ".txt"
    ).write_text("the user's")
    with pytest.raises(foxing.InputError, match=r"a\.txt: already exists, and foxing did not write it"):
        degrade_directory(tmp_path / "in", make_rotation_step(90), output_directory=tmp_path / "out")
