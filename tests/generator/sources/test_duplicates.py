import shutil
from dataclasses import replace

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw, ImageFont

import foxing
from fixtures.samples import make_typeset_page
from foxing.formats.png import encode_image
from foxing.formats.sidecars import encode_sample_files
from foxing.recipes.plan import Plan
from foxing.recipes.recipe import load_recipe
from foxing.sources.lines import Lines
from foxing.sources.scans.duplicates import grouping
from foxing.sources.scans.duplicates.grouping import MAX_REJECTIONS, Page, group_copies
from foxing.sources.scans.duplicates.signature import compute_signature
from foxing.sources.scans.source import build_scan_inventory
from foxing_eval.competition.build import build_competition

HALVES = {"train": 1, "test": 1}
WORDS = [
    "north",
    "harbour",
    "letter",
    "winter",
    "copper",
    "garden",
    "river",
    "market",
    "window",
    "silver",
    "paper",
    "stone",
    "bridge",
    "orchard",
]


def make_page(seed):
    sample = make_typeset_page(seed, width=90, height=70, dpi=150, font_size=10)
    return replace(sample, image=np.asarray(Image.fromarray(sample.image).convert("L")))


def write_page(path, image, text=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    if text is not None:
        path.with_suffix(".txt").write_text(text)


def write_degraded(directory, stem, sample, seed=0):
    """The files of `foxing degrade`, without the JSON file that names the original."""
    directory.mkdir(exist_ok=True)
    degraded = foxing.Pipeline([{"model": "kanungo", "level": 1}, {"model": "rotation", "level": 3}])(sample, seed=seed)
    for name, content in encode_sample_files(degraded, stem):
        if not name.endswith(".json"):
            (directory / name).write_bytes(content)


def make_form(seed, is_filled=True):
    """Twelve fixed labels, each followed by a number that depends on `seed`."""
    image = Image.new("L", (520, 400), 255)
    label_rng = np.random.default_rng(0)
    value_rng = np.random.default_rng([1, seed])
    lines = []
    for row in range(12):
        value = f" {value_rng.integers(10**5, 10**6)}" if is_filled else ""
        lines.append(" ".join(label_rng.choice(WORDS, 5)) + value)
        ImageDraw.Draw(image).text((20, 20 + 30 * row), lines[-1], fill=0, font=ImageFont.load_default(18))
    return np.asarray(image), "\n".join(lines)


def group_images(images, texts=None):
    """The groups, as sorted lists of indices."""
    signatures = map(compute_signature, images, texts or [None] * len(images))
    labels = group_copies(
        [Page("", signature, image.copy) for signature, image in zip(signatures, images, strict=True)]
    )
    return sorted([index for index, page_label in enumerate(labels) if page_label == label] for label in set(labels))


def get_splits(directory, seed):
    plan = Plan(load_recipe({"source": {"path": directory}, "splits": HALVES, "seed": seed}))
    return {item.name: split for split, items in plan.items.items() for item in items}


@pytest.mark.parametrize("model", ["resolution", "jpeg", "rotation", "paper_3d", "kanungo", "bleed_through"])
def test_degraded_copy_is_grouped_by_image_alone(model):
    originals = [make_page(seed) for seed in range(2)]
    copy = foxing.degradation(model, level=2)(originals[0], seed=1)
    assert group_images([originals[0].image, originals[1].image, copy.image]) == [[0, 2], [1]]


def test_transcription_groups_pages_despite_lost_and_misspelt_words():
    text = make_page(0).text
    words = text.split()
    longest = max(words, key=len)
    damaged = " ".join(words[:5] + words[12:]).replace(longest, longest[:-1]).upper()
    images = [make_page(seed).image for seed in range(3)]
    assert group_images(images, [text, make_page(1).text, damaged]) == [[0, 2], [1]]


@pytest.mark.parametrize("text", ["", "12", "This page is intentionally left blank."])
def test_short_transcriptions_do_not_group_pages(text):
    assert group_images([make_page(seed).image for seed in range(2)], [text, text]) == [[0], [1]]


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 2), (9, 9), (12, 30_000)])
def test_images_of_extreme_shapes_are_compared(shape):
    first, second = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    assert [2] in group_images([first, first // 2 * 2, second])


def test_shared_blank_pages_do_not_join_documents(tmp_path):
    paper = np.random.default_rng(0).integers(235, 245, (300, 400), np.uint8)
    for seed in range(2):
        blanks = [Image.fromarray(paper), Image.new("L", (400, 300), 255)]
        Image.fromarray(make_page(seed).image).save(tmp_path / f"{seed}.tif", save_all=True, append_images=blanks)
    assert len({item.unit for item in build_scan_inventory([tmp_path], {}).items}) == 2


@pytest.mark.parametrize("has_text", [False, True])
def test_forms_on_one_template_are_distinct_with_bounded_work(has_text, monkeypatch):
    comparisons = []
    compare_pixels = grouping.compare_pixels
    monkeypatch.setattr(grouping, "compare_pixels", lambda *values: comparisons.append(1) or compare_pixels(*values))
    images, texts = map(list, zip(*map(make_form, range(7)), strict=True))
    images.append(cv2.resize(images[3], None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA))
    texts.append(texts[3])
    assert group_images(images, texts if has_text else None) == [[0], [1], [2], [3, 7], [4], [5], [6]]
    assert len(comparisons) <= MAX_REJECTIONS * len(images) + 1


@pytest.mark.parametrize("has_text", [False, True])
def test_empty_form_does_not_join_the_filled_forms(has_text):
    images, texts = zip(make_form(0, is_filled=False), *map(make_form, range(3)), strict=True)
    assert all(len(set(indices) - {0}) <= 1 for indices in group_images(images, texts if has_text else None))


def test_competition_keeps_hidden_transcriptions_out_of_the_training_set(tmp_path):
    scans = tmp_path / "scans"
    for seed in range(6):
        sample = make_page(seed)
        write_page(scans / f"page-{seed}.png", sample.image, sample.text)
        if seed % 3 == 0:
            write_page(scans / f"rgb-{seed}.png", np.dstack([sample.image] * 3), sample.text)
        elif seed % 3 == 1:
            write_page(scans / "web" / f"small-{seed}.jpg", sample.image, sample.text, quality=60)
        else:
            write_degraded(scans / "aged", f"old-{seed}", sample)
    recipe = {"source": {"path": scans}, "splits": HALVES, "count": 24}
    build_competition(recipe, tmp_path / "out", task="ocr", bundle=False, workers=1)
    texts = {"public": set(), "private": set()}
    for part, part_texts in texts.items():
        for shard in (tmp_path / "out" / part).rglob("*.parquet"):
            rows = pq.read_table(shard).to_pylist()
            if part == "private" or "train" in shard.name:
                part_texts.update(row["text"] for row in rows if row.get("text"))
    assert texts["public"]
    assert texts["private"]
    assert not texts["public"] & texts["private"]


def test_adding_copies_or_renaming_preserves_splits(tmp_path):
    for seed in range(4):
        write_page(tmp_path / f"page-{seed}.png", make_page(seed).image)
    keys = {item.name: item.key for item in build_scan_inventory([tmp_path], {}).items}
    splits = get_splits(tmp_path, seed=3)
    write_page(tmp_path / "a.png", np.dstack([make_page(0).image] * 3))
    write_page(tmp_path / "b.jpg", make_page(1).image, quality=95)
    write_page(tmp_path / "c.png", cv2.resize(make_page(2).image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA))
    write_degraded(tmp_path / "aged", "d", make_page(3))
    (tmp_path / "aged" / "d.txt").unlink()
    shutil.move(tmp_path / "page-0.png", tmp_path / "renamed.png")
    originals = {"a.png": 0, "renamed.png": 0, "b.jpg": 1, "c.png": 2, "aged/d.png": 3}
    original_names = {name: f"page-{number}.png" for name, number in originals.items()}
    for item in build_scan_inventory([tmp_path], {}).items:
        assert item.key == keys[original_names.get(item.name, item.name)]
    for name, split in get_splits(tmp_path, seed=3).items():
        assert split == splits[original_names.get(name, name)]


def test_copies_in_different_fixed_splits_are_an_error_but_forms_are_not(tmp_path):
    write_page(tmp_path / "train" / "first.png", make_form(0)[0])
    write_page(tmp_path / "test" / "second.png", make_form(1)[0])
    assert get_splits(tmp_path, seed=0) == {"train/first.png": "train", "test/second.png": "test"}
    write_page(tmp_path / "test" / "copy.jpg", make_form(0)[0], quality=50)
    with pytest.raises(foxing.InputError, match=r"test/copy\.jpg and train/first\.png are in different splits"):
        get_splits(tmp_path, seed=0)


def test_lines_of_a_page_and_of_its_copy_share_a_unit(tmp_path):
    for seed in range(2):
        for name, content in encode_sample_files(make_page(seed), f"page-{seed}"):
            (tmp_path / name).write_bytes(content)
    write_degraded(tmp_path, "copy", make_page(0))
    units = {item.name: item.unit for item in Lines(path=tmp_path).inventory().items}
    assert units["copy.png"] == units["page-0.png"]
    assert units["copy.png"] != units["page-1.png"]


def test_dataset_rows_that_are_copies_share_a_split(tmp_path):
    images = [make_page(seed).image for seed in range(3)]
    images += [cv2.resize(image, None, fx=0.8, fy=0.8, interpolation=cv2.INTER_AREA) for image in images]
    rows = [
        {"id": str(index), "image": {"bytes": encode_image(image), "path": None}} for index, image in enumerate(images)
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    plan = Plan(load_recipe({"source": {"kind": "dataset", "path": tmp_path / "rows.parquet"}, "splits": HALVES}))
    units = {item.content[1]: item.unit for items in plan.items.values() for item in items}
    assert len(set(units.values())) == 3
    assert all(units[index] == units[index + 3] for index in range(3))


def test_verso_that_is_a_copy_of_a_scan_is_an_error(tmp_path):
    write_page(tmp_path / "scans" / "recto.png", make_page(0).image)
    write_page(tmp_path / "versos" / "other.png", make_page(1).image)
    write_page(tmp_path / "versos" / "copy.jpg", make_page(0).image, quality=60)
    steps = [{"model": "bleed_through", "verso": [tmp_path / "versos"]}]
    with pytest.raises(foxing.InputError, match=r"copy\.jpg: is also one of the source's pages \(recto\.png\)"):
        Plan(load_recipe({"source": {"path": tmp_path / "scans"}, "steps": steps}))
