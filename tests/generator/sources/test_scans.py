import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import format_page_xml, format_text_region, require_public_data, write_small_scan
from foxing.sources.scans.source import Scans


def read_all_scans(directory, **parameters):
    source = Scans(path=directory, **parameters)
    return {s.source_id: s for s in (source.sample(item, None, None) for item in source.inventory().items)}


def collect_splits(directory, seed=0):
    samples = foxing.stream(
        {"source": {"path": directory}, "splits": {"train": 1, "test": 1}}, split="all", count=60, seed=seed
    )
    return {(sample.source_id, sample.split) for sample in samples}


def write_annotation(path, image, text, size=(64, 48)):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(format_page_xml(image, size, format_text_region(text)))


def test_real_directory_inventory():
    inventory = Scans(path=require_public_data("page")).inventory()
    assert len(inventory.items) == 5
    assert inventory.notes == ["INPUT_0017.tif: using PAGE_0017_PAGE.xml before OCR-D-GT-SEG-WORD_GLYPH_0001.xml"]
    assert foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif")).text.startswith(
        "Berliniſche Monatsſchrift.\n1784"
    )


@pytest.mark.parametrize("name", ["ocrd_gt/laube_europa0202_1837_0105.jpg", "kant_1784/INPUT_0017.tif"])
def test_polygons_follow_ink_under_3d_warp(name):
    def measure_line_ink_fraction(sample):
        lines = np.zeros(sample.image.shape[:2], np.uint8)
        for line in sample.regions.of_kind("line"):
            cv2.fillPoly(lines, [np.round((line.polygon - 0.5) * 16).astype(np.int32)], 1, shift=4)
        return (np.atleast_3d(sample.image)[..., 0][lines > 0] < 128).mean()

    flat = foxing.load(require_public_data(f"page/{name}"))
    for sheet in ("gutter", "worn_map", "cockle"):
        bent = foxing.degradation("paper_3d", sheet=sheet, level=5, lighting="none")(flat, seed=1)
        assert measure_line_ink_fraction(bent) == pytest.approx(measure_line_ink_fraction(flat), rel=0.06)
        assert bent.text == flat.text


def test_real_ink_masks_are_decoded():
    samples = read_all_scans(require_public_data("binarisation/dibco2011"))
    assert list(samples) == ["PR2.png", "PR7.png", "PR8.png"]
    assert np.array_equal(
        samples["PR2.png"].masks["ink"], ~np.array(Image.open(require_public_data("binarisation/dibco2011/PR2_gt.tif")))
    )
    assert foxing.load(require_public_data("binarisation/doxa/2JohnC1V3.ppm")).masks["ink"].sum() == 49789 + 4696


def test_annotations_are_matched_across_layouts(tmp_path):
    for seed, name in enumerate(["a/1.JPG", "b/1.png", "b/2.png", "c/images/3.png", "d/4.png", "d/5.png", "d/._5.png"]):
        write_small_scan(tmp_path / name, seed)
    write_annotation(tmp_path / "a/page/1.xml", "", "in a page folder")
    write_annotation(tmp_path / "b/other.XML", r"C:\scans\2.tif", "by the name it states")
    (tmp_path / "b/2.txt").write_text("PAGE comes first")
    write_annotation(tmp_path / "c/truth/3.xml", "", "in a sister folder")
    (tmp_path / "d/4.gt.txt").write_bytes("\ufeff  two \r\n\r\nlines\r\n".encode())
    write_annotation(tmp_path / "d/1.xml", "", "its own scan is missing")
    (tmp_path / "d/5.xml").write_text("<mets/>")
    assert {name: sample.text for name, sample in read_all_scans(tmp_path).items()} == {
        "a/1.JPG": "in a page folder",
        "b/1.png": None,
        "b/2.png": "by the name it states",
        "c/images/3.png": "in a sister folder",
        "d/4.png": "two\nlines",
        "d/5.png": None,
    }
    assert len(Scans(path=tmp_path).inventory().notes) == 3
    assert foxing.load(tmp_path / "a/1.JPG").text == "in a page folder"


def test_mirrored_trees_are_matched_per_book(tmp_path):
    for seed, book in enumerate("ab"):
        write_small_scan(tmp_path / f"images/{book}/1.png", seed)
        write_annotation(tmp_path / f"truth/{book}/1.xml", "1.png", book)
    assert [sample.text for sample in read_all_scans(tmp_path).values()] == ["a", "b"]


def test_annotations_do_not_match_across_books(tmp_path):
    write_small_scan(tmp_path / "a/1.png")
    write_small_scan(tmp_path / "b/2.png", 1)
    write_annotation(tmp_path / "b/page/1.xml", "1.png", "of a scan that b lacks")
    assert [sample.text for sample in read_all_scans(tmp_path).values()] == [None, None]


@pytest.mark.parametrize(
    "encode_mask",
    [
        lambda ink: ink,
        lambda ink: ~ink,
        lambda ink: ink.astype(np.uint8),
        lambda ink: np.dstack([ink * 255] * 3).astype(np.uint8),
    ],
)
def test_ink_mask_polarity_and_dtype_are_detected(tmp_path, encode_mask):
    ink = write_small_scan(tmp_path / "p.png") < 128
    Image.fromarray(encode_mask(ink)).save(tmp_path / "p_GT.png")
    assert np.array_equal(foxing.load(tmp_path / "p.png").masks["ink"], ink)


def test_label_masks_keep_their_values(tmp_path):
    for name, max_label in (("p", 1), ("q", 7)):
        labels = (write_small_scan(tmp_path / f"{name}.png", max_label) < 128).astype(np.uint8) * max_label
        Image.fromarray(labels).save(tmp_path / f"{name}_mask.png")
        (tmp_path / "staff").mkdir(exist_ok=True)
        Image.fromarray(labels.astype(np.uint16) * 1000).save(tmp_path / f"staff/{name}.png")
    samples = read_all_scans(tmp_path, masks={"staff": "staff"})
    assert [{name: mask.max() for name, mask in s.masks.items()} for s in samples.values()] == [
        {"labels": 1, "staff": 1000},
        {"labels": 7, "staff": 7000},
    ]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_ground_truth_follows_exif_rotation(tmp_path, orientation):
    stored = write_small_scan(tmp_path / "p.png")
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / "p.png", exif=exif)
    Image.fromarray(stored > 128).save(tmp_path / "p_gt.png")
    (tmp_path / "p.xml").write_text(
        format_page_xml("p.png", (64, 48), format_text_region("bar", "5,10 40,10 40,14 5,14"))
    )
    sample = foxing.load(tmp_path / "p.png")
    ys, xs = np.nonzero(sample.image < 128)
    assert sample.regions[0].box == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
    assert np.array_equal(sample.masks["ink"], sample.image < 128)


def test_multi_page_tiff_transcription_splits_at_form_feeds(tmp_path):
    pages = [Image.fromarray(write_small_scan(tmp_path / "x" / ".p.png", seed)) for seed in range(3)]
    pages[0].save(tmp_path / "book.tif", save_all=True, append_images=pages[1:])
    (tmp_path / "book.txt").write_text("one\ftwo\fthree\f")
    assert {n: s.text for n, s in read_all_scans(tmp_path).items()} == {
        "book.tif#1": "one",
        "book.tif#2": "two",
        "book.tif#3": "three",
    }
    (tmp_path / "book.txt").write_text("all together")
    with pytest.raises(foxing.InputError, match="form feed"):
        read_all_scans(tmp_path)


def test_all_errors_are_reported_together(tmp_path):
    write_small_scan(tmp_path / "good.png")
    (tmp_path / "junk.jpg").write_text("not an image")
    write_small_scan(tmp_path / "cut.png", size=(600, 600))
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:300])
    write_small_scan(tmp_path / "sized.png")
    write_annotation(tmp_path / "sized.xml", "sized.png", "x", size=(128, 96))
    write_small_scan(tmp_path / "sized_gt.png", size=(10, 10))
    (tmp_path / "good.txt").write_bytes("café".encode("cp1252"))
    (tmp_path / "metadata.csv").write_text("file_name,group\ngone.png,a\n")
    with pytest.raises(foxing.InputError) as raised:
        foxing.generate(
            {"source": {"path": tmp_path}, "steps": [{"model": "paper_3d", "mesh": "no.obj"}]}, tmp_path / "out"
        )
    names = [
        "junk.jpg: not an image",
        "cut.png: cannot",
        "sized.xml: is for an image of 128×96",
        "sized_gt.png",
        "good.txt: not UTF-8",
        "gone.png",
        "no.obj",
    ]
    assert [name for name in names if name not in str(raised.value)] == []
    assert not (tmp_path / "out").exists()


def test_directory_without_images_is_rejected(tmp_path):
    (tmp_path / "book.djvu").touch()
    with pytest.raises(foxing.InputError, match=r"no images found.*1 \.djvu"):
        read_all_scans(tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        'file_name,group,split,hand\nsub/a.png,G,test,"x, y"\nb.png,g,,\n',
        "\ufeffMy scans\r\n\r\nFile Name; Group ;SPLIT;Hand\r\n;;;\r\nsub\\A.PNG;G;Test;x, y\r\nb;g;;\r\n",
        "hand\tfile\tsplit\tgroup\t\nx, y\ta.png\ttest\tvol\xa01\t\n\tb.png\t\tVol  1\t\n",
    ],
)
def test_metadata_dialects_are_parsed(tmp_path, table):
    for seed, name in enumerate(["sub/a.png", "b.png", "c.png"]):
        write_small_scan(tmp_path / name, seed)
    (tmp_path / "Metadata.csv").write_bytes(table.encode())
    assert read_all_scans(tmp_path)["sub/a.png"].labels == {"hand": "x, y"}
    assert collect_splits(tmp_path) == {("sub/a.png", "test"), ("b.png", "test"), ("c.png", "train")}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,group\na.png,1", "no column is headed file_name"),
        ("file_name,hand\na.png,x,y", "line 2: a value lies under no heading"),
        ("file_name,hand\na.png,x\na.png,y", "line 3: 'a.png' already has a different row"),
        ('file_name,hand\na.png,"x\nb.png,y', "line 3"),
        ("file_name,split\na.png,trian", "did you mean 'train'"),
        ("file_name,split,group\na.png,train,g\nb.png,test,g", "different splits"),
    ],
)
def test_ambiguous_metadata_is_rejected(tmp_path, table, message):
    write_small_scan(tmp_path / "a.png")
    write_small_scan(tmp_path / "b.png", 1)
    (tmp_path / "metadata.csv").write_text(table)
    with pytest.raises(foxing.InputError, match=message):
        collect_splits(tmp_path)


@pytest.mark.parametrize("seed", range(6))
def test_copies_and_pages_of_one_document_share_a_split(tmp_path, seed):
    for number in range(4):
        write_small_scan(tmp_path / f"{number}.png", number)
    shutil.copy(tmp_path / "0.png", tmp_path / "copy.png")
    Image.open(tmp_path / "1.png").save(tmp_path / "converted.bmp")
    pages = [Image.fromarray(write_small_scan(tmp_path / ".p.png", number)) for number in (8, 9)]
    pages[0].save(tmp_path / "book.tif", save_all=True, append_images=pages[1:])
    pairs = collect_splits(tmp_path, seed)
    split = dict(pairs)
    assert len(split) == len(pairs) == 8
    assert set(split.values()) == {"train", "test"}
    assert (split["copy.png"], split["converted.bmp"], split["book.tif#2"]) == (
        split["0.png"],
        split["1.png"],
        split["book.tif#1"],
    )


def test_annotations_do_not_match_across_splits(tmp_path):
    write_small_scan(tmp_path / "train/images/1.png")
    write_annotation(tmp_path / "test/page/1.xml", "1.png", "a test answer")
    write_small_scan(tmp_path / "a/2.png", 1)
    write_annotation(tmp_path / "b/2.xml", "b_2.png", "of another book")
    assert [sample.text for sample in read_all_scans(tmp_path).values()] == [None, None]


def test_split_directories_are_preserved(tmp_path):
    for seed, name in enumerate(["train/1", "train/2", "Test/3", "val/4"]):
        ink = write_small_scan(tmp_path / f"{name.replace('/', '/images/')}.png", seed) < 128
        mask = np.where(ink, 0, 255).astype(np.uint8)
        mask[40, 40] -= seed == 1
        (tmp_path / name).with_name("masks").mkdir(exist_ok=True)
        Image.fromarray(mask).save(tmp_path / f"{name.replace('/', '/masks/')}.png")
    assert all(np.array_equal(sample.masks["ink"], ink) for sample in read_all_scans(tmp_path).values())
    assert {name[-5]: split for name, split in collect_splits(tmp_path)} == {
        "1": "train",
        "2": "train",
        "3": "test",
        "4": "validation",
    }


def test_ground_truth_beside_images_directory_is_found(tmp_path):
    write_small_scan(tmp_path / "images/1.png")
    write_annotation(tmp_path / "page/1.xml", "1.png", "found")
    (tmp_path / "metadata.csv").write_text("file_name,hand\nimages/1.png,italic\nother/1.png,gothic")
    for sample in (read_all_scans(tmp_path / "images")["1.png"], foxing.load(tmp_path / "images/1.png")):
        assert (sample.text, sample.labels) == ("found", {"hand": "italic"})


def test_non_ink_mask_is_labels_with_white_as_background(tmp_path):
    write_small_scan(tmp_path / "p.png")
    write_small_scan(tmp_path / "q.png")
    box = np.zeros((48, 64), bool)
    colours = np.full((48, 64, 3), 255, np.uint8)
    box[30:40, 10:30] = True
    colours[30:40, 10:30] = (255, 0, 0)
    Image.fromarray(box).save(tmp_path / "p_mask.png")
    Image.fromarray(colours).save(tmp_path / "q_mask.png")
    assert np.array_equal(foxing.load(tmp_path / "p.png").masks["labels"], box)
    assert np.array_equal(foxing.load(tmp_path / "q.png").masks["labels"], box * 0xFF0000)


@pytest.mark.parametrize("image", ["1.png", "Images/1.png"])
@pytest.mark.parametrize("directory", ["page", "Page", "PAGE"])
def test_page_directory_name_is_case_insensitive(tmp_path, directory, image):
    write_small_scan(tmp_path / image)
    write_annotation(tmp_path / directory / "1.xml", "1.png", "found")
    assert foxing.load(tmp_path / image).text == "found"


@pytest.mark.parametrize("names", [("A", "a"), ("x2", "x²")])
def test_names_differing_by_case_or_unicode_form_are_matched_exactly(tmp_path, names):
    for seed, name in enumerate(names):
        for directory in ("page", "text", "coco"):
            write_small_scan(tmp_path / f"{directory}/{name}.png", seed)
        write_annotation(tmp_path / f"page/{name}.xml", "", name)
        (tmp_path / f"text/{name}.gt.txt").write_text(name, encoding="utf-8")
    if len(list(tmp_path.glob("page/*.png"))) == 1:
        pytest.skip("the file system does not distinguish the two names")
    images = [{"id": name, "file_name": f"{name}.png"} for name in names]
    boxes = [{"image_id": name, "category_id": 1, "bbox": [1, 1, 5, 5], "text": name} for name in names]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "word"}]}
    (tmp_path / "coco/all.json").write_text(json.dumps(coco), encoding="utf-16")  # as PowerShell saves it
    rows = "".join(f"{name}.png,{name}\n" for name in names)
    (tmp_path / "text/metadata.csv").write_text(f"file_name,hand\n{rows}", encoding="utf-8")
    samples = read_all_scans(tmp_path)
    assert {key: sample.text for key, sample in samples.items()} == {key: key[5:-4] for key in samples}
    assert len(samples) == 6
    assert tuple(samples[f"text/{name}.png"].labels["hand"] for name in names) == names


def test_ground_truth_images_are_not_scans(tmp_path):
    """DIBCO's layout with an unmatched mask, beside line images in a directory named gt."""
    image = write_small_scan(tmp_path / "Originals/H01.bmp")
    for name in ("H01_estGT.tiff", "H01_skelGT.tiff", "truth-of-2.png"):
        (tmp_path / "GT").mkdir(exist_ok=True)
        Image.fromarray(image > 100).save(tmp_path / "GT" / name)
    write_small_scan(tmp_path / "lines/gt/0001.png", seed=1)
    (tmp_path / "lines/gt/0001.gt.txt").write_text("a line")
    samples = {sample.source_id: sample for sample in foxing.stream({"splits": {"train": 1}}, input=tmp_path, count=8)}
    assert samples.keys() == {"Originals/H01.bmp", "lines/gt/0001.png"}
    assert np.array_equal(samples["Originals/H01.bmp"].masks["ink"], image < 100)
