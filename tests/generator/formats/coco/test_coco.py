import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as masks
from pycocotools.coco import COCO

import foxing
from fixtures.annotation_files import create_occlusion, degrade_directory, rasterize_polygon
from fixtures.samples import write_small_scan
from foxing.formats.coco.rle import decode_runs, encode_runs
from foxing.sources.scans.source import Scans

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
SIZE = (64, 48)
# Too few pixels, too many, a negative run, an unterminated number, a non-ASCII character, and no runs.
MALFORMED_COUNTS = ["d?d0", "d?d0h_3", "hm2K]2", "d?d0h_", "d?é", ""]
ROTATE_90 = {"model": "rotation", "angle": 90}


def make_random_mask(seed):
    return np.kron(np.random.default_rng(seed).random((12, 16)) < 0.4, np.ones((4, 4), bool)).astype(bool)


def encode_with_pycocotools(mask):
    runs = masks.encode(np.asfortranarray(mask, np.uint8))
    return runs | {"counts": runs["counts"].decode()}


def write_coco_file(path, names, annotations=None, **extra_keys):
    """By default each image has one box, whose left edge is the image's id."""
    images = [{"id": n, "file_name": name, "width": 64, "height": 48} for n, name in enumerate(names, 1)]
    records = annotations or [{"image_id": image["id"], "bbox": [image["id"], 2, 3, 4]} for image in images]
    records = [
        {"id": n, "image_id": 1, "category_id": 7, "iscrowd": 0} | annotation for n, annotation in enumerate(records, 1)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        json.dumps({"images": images, "annotations": records, "categories": [{"id": 7, "name": "stamp"}]} | extra_keys)
    )


def read_left_edges(directory):
    scans = [item.content for item in Scans(path=directory).inventory().items]
    return {
        scan_file.name: ([region.box[0] for region in scan_file.read_sample().regions], scan_file.metadata.split)
        for scan_file in scans
    }


OBJECTS = [
    {"bbox": [5, 10, 35, 4], "own": {"a": 1}, "keypoints": [6, 11, 2, 0, 0, 0, 60, 40, 1]},
    {"bbox": [2, 20, 28, 10], "segmentation": [[2, 20, 10, 20, 10, 30, 2, 30], [20, 22, 30, 22, 30, 26, 20, 26]]},
    {"bbox": [0, 0, 64, 48], "segmentation": encode_with_pycocotools(make_random_mask(0))},
    {"bbox": [0, 0, 64, 48], "segmentation": encode_runs(make_random_mask(1), compressed=False), "iscrowd": 1},
    {"bbox": [58, 38, 4, 4]},
]


@pytest.mark.parametrize("seed", range(20))
def test_rle_matches_pycocotools(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 200, 2)) < rng.choice([0, 0.001, 0.5, 0.999, 1])
    assert encode_runs(mask, compressed=True) == encode_with_pycocotools(mask)
    assert np.array_equal(decode_runs(encode_with_pycocotools(mask), mask.shape[::-1]), mask)
    assert np.array_equal(masks.decode(masks.frPyObjects(encode_runs(mask, compressed=False), *mask.shape)), mask)


def test_polygons_and_masks_become_regions(tmp_path):
    write_small_scan(tmp_path / "p.png")
    write_coco_file(tmp_path / "_annotations.coco.json", ["p.png"], OBJECTS)
    regions = foxing.load(tmp_path / "p.png").regions
    coco = COCO(tmp_path / "_annotations.coco.json")
    assert [(region.kind, region.ignore) for region in regions] == [("stamp", n == 3) for n in range(5)]
    assert regions[0].box == (5, 10, 40, 14)
    for row in (1, 2, 3):
        assert np.array_equal(rasterize_polygon(regions[row].polygon, SIZE), coco.annToMask(coco.anns[row + 1]))


def test_common_directory_layouts_are_matched(tmp_path):
    names = ["a/train2017/1.png", "a/val2017/1.png", "b/PNG/1.png", "b/PNG/2.png", "c/test/1.png", "d/images/x/1.png"]
    for seed, name in enumerate([*names, "d/images/y/1.png", "e/1.png"]):
        write_small_scan(tmp_path / name, seed)
    write_coco_file(tmp_path / "a/annotations/instances_train2017.json", ["1.png"])
    write_coco_file(tmp_path / "a/annotations/instances_val2017.json", ["0.png", "1.png"])
    (tmp_path / "a/annotations/captions_val2017.json").write_text(
        '{"images": [{"file_name": "1.png"}], "annotations": []}'
    )
    write_coco_file(tmp_path / "b/COCO/train.json", ["1.png"])
    write_coco_file(tmp_path / "b/COCO/test.json", ["2.png"])
    write_coco_file(tmp_path / "c/test/_annotations.coco.json", ["1.PNG"])
    write_coco_file(tmp_path / "d/result.json", ["y\\1.png", "x/1.png"])
    write_coco_file(tmp_path / "f/of_a_missing_book.json", ["1.png"])
    assert list(read_left_edges(tmp_path).values()) == [
        *[([1], "train"), ([2], "validation"), ([1], "train"), ([1], "test"), ([1], "test")],
        *[([2], None), ([1], None), ([], None)],
    ]
    assert read_left_edges(tmp_path / "a/val2017") == {"1.png": ([2], "validation")}
    assert foxing.load(tmp_path / "a/val2017/1.png").regions[0].box[0] == 2
    write_coco_file(tmp_path / "d/result.json", ["1.png"])
    with pytest.raises(foxing.InputError, match=r"result\.json: '1\.png' could be"):
        read_left_edges(tmp_path)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({}, "annotation 1: 'bbox' is missing"),
        ({"bbox": [1, 2, 3]}, "annotation 1"),
        ({"bbox": [1, 2, 3, 1e99]}, "far outside"),
        ({"bbox": [1, 2, 3, 4], "category_id": 0}, "no category 0"),
        ({"bbox": [1, 2, 3, 4], "image_id": 9}, "unlisted image 9"),
        ({"bbox": [1, 2, 3, 4], "parent_id": 1}, "its own ancestor"),
        ({"segmentation": {"size": [48, 64], "counts": [5, 10**12]}}, "does not fit"),
        *(({"segmentation": {"size": [48, 64], "counts": counts}}, "does not fit") for counts in MALFORMED_COUNTS),
    ],
)
def test_errors_include_file_name(tmp_path, annotation, message):
    write_small_scan(tmp_path / "p.png")
    write_coco_file(tmp_path / "c.json", ["p.png"], [annotation])
    with pytest.raises(foxing.InputError, match=rf"c\.json: .*{message}"):
        foxing.load(tmp_path / "p.png")


def test_degrade_rewrites_coco(tmp_path):
    write_small_scan(tmp_path / "images/p.jpg")
    write_coco_file(tmp_path / "annotations/c.json", ["p.jpg"], OBJECTS, info={"year": 1900})
    image = degrade_directory(tmp_path, create_occlusion(56, 36, 64, 48), ROTATE_90)
    before = COCO(tmp_path / "annotations/c.json")
    after = COCO(tmp_path / "out/annotations/c.json")
    assert after.imgs == {1: {"id": 1, "file_name": "p.png", "width": 48, "height": 64}}
    assert (after.dataset["info"], after.cats, list(after.anns)) == ({"year": 1900}, before.cats, [1, 2, 3, 4])
    first = after.anns[1]
    assert (first["bbox"], first["own"], first["keypoints"]) == ([10, 24, 4, 35], {"a": 1}, [11, 58, 2] + [0] * 6)
    for number in (2, 3, 4):
        expected = before.annToMask(before.anns[number])
        expected[36:, 56:] = 0
        assert np.array_equal(after.annToMask(after.anns[number]), np.rot90(expected))
        assert after.anns[number]["area"] == expected.sum()
    assert [type(after.anns[number]["segmentation"]["counts"]) for number in (3, 4)] == [str, list]
    assert len(foxing.load(image).regions) == 4
    assert not image.with_suffix(".xml").exists()


def test_rerun_merges_results_and_does_not_overwrite_other_files(tmp_path):
    for seed, name in enumerate("ab"):
        write_small_scan(tmp_path / f"in/{name}.png", seed)
    write_coco_file(tmp_path / "in/c.json", ["a.png", "b.png"])
    for name, step in (("b.png", ROTATE_90), ("a.png", ROTATE_90), ("b.png", "kanungo")):
        degrade_directory(tmp_path / "in", step, file_name=name, output_directory=tmp_path / "out")
    assert [annotation["bbox"] for annotation in COCO(tmp_path / "out/c.json").anns.values()] == [
        [2, 60, 4, 3],
        [2, 2, 3, 4],
    ]
    write_coco_file(tmp_path / "mine/c.json", ["x.png"])
    with pytest.raises(foxing.InputError, match="already exists"):
        degrade_directory(tmp_path / "in", ROTATE_90, output_directory=tmp_path / "mine")


def test_masks_follow_exif_rotation(tmp_path):
    exif = Image.Exif()
    ink = write_small_scan(tmp_path / "p.png") < 128
    exif[274] = 6
    Image.open(tmp_path / "p.png").save(tmp_path / "p.png", exif=exif)
    write_coco_file(tmp_path / "p.json", ["p.png"], [{"segmentation": encode_with_pycocotools(ink)}])
    image = degrade_directory(tmp_path, create_occlusion(0, 0, 1, 1))
    coco = COCO(tmp_path / "out/annotations/p.json")
    assert np.array_equal(coco.annToMask(coco.anns[1]), np.array(Image.open(image)) < 128)
