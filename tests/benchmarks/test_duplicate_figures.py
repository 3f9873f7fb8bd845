"""Near-duplicate grouping: recall and false merges on real pages, and growth with the number of pages."""

import resource
import time
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from benchmarks.duplicate_pages import COPIES, create_degrader, fill_invoice, list_pages, read_image, read_transcription
from fixtures.samples import make_typeset_page, require_public_data
from foxing.sources.scans.duplicates import grouping
from foxing.sources.scans.duplicates.features import MAX_FEATURES
from foxing.sources.scans.duplicates.grouping import MAX_REJECTIONS, Page, group_copies
from foxing.sources.scans.duplicates.signature import Signature, compute_signature
from foxing.sources.scans.duplicates.transcriptions import sketch_tokens, tokenise_text

HELD_OUT_SEED = 1000  # thresholds were chosen with seeds below 100


def make_page(name, image, text=None):
    return Page(name, compute_signature(image, text), image.copy)


def attach_text(original, text):
    with_text = compute_signature(np.zeros((1, 1), np.uint8), text)
    fields = {"text_features": with_text.text_features, "compressed_tokens": with_text.compressed_tokens}
    return replace(original, signature=replace(original.signature, **fields))


@cache
def get_original(path):
    return make_page(str(path), read_image(path))


@cache
def get_copies(kind):
    originals = enumerate(map(get_original, list_pages(held_out=True)), HELD_OUT_SEED)
    return [make_page(entry.name, COPIES[kind](entry.read_image(), seed)) for seed, entry in originals]


def count_grouped(originals, copies, labels):
    """The `copies` that have the label of the original with their name. `labels` begins with the originals'."""
    expected = {entry.name: label for entry, label in zip(originals, labels, strict=False)}
    return sum(expected[entry.name] == label for entry, label in zip(copies, labels[len(originals) :], strict=False))


def count_merged(pages, labels):
    """The distinct pages that share a group with a page of another name."""
    members = {(entry.name, label) for entry, label in zip(pages, labels, strict=True)}
    sizes = Counter(label for _, label in members)
    return len({name for name, label in members if sizes[label] > 1})


def drop_words(text, rng):
    return " ".join(word for word in text.split() if rng.random() > 0.1)


@cache
def measure_recall(kind):
    """Each page has one copy, so no copy is found through another. Returns (grouped, total) without and with text."""
    originals = [get_original(path) for held_out in (True, False) for path in list_pages(held_out)]
    copies = get_copies(kind)
    labels = group_copies(originals + copies)
    assert count_merged(originals + copies, labels) < 0.01 * len(originals)
    by_image = count_grouped(originals, copies, labels), len(copies)

    rng = np.random.default_rng(0)
    texts = {str(path): text for path in list_pages(True) + list_pages(False) if (text := read_transcription(path))}
    originals = [attach_text(entry, texts[entry.name]) for entry in originals if entry.name in texts]
    copies = [attach_text(entry, drop_words(texts[entry.name], rng)) for entry in copies if entry.name in texts]
    labels = group_copies(originals + copies)
    assert count_merged(originals + copies, labels) == 0
    return by_image, (count_grouped(originals, copies, labels), len(copies))


@pytest.mark.parametrize("kind", COPIES)
def test_recall_by_kind(kind, report):
    by_image, with_text = measure_recall(kind)
    report("image only {}/{}".format(*by_image) + "; with transcriptions {}/{}".format(*with_text))
    assert by_image[0] >= 0.95 * by_image[1]
    assert with_text[0] >= 0.99 * with_text[1]


def test_overall_recall(report):
    grouped, total = np.sum([measure_recall(kind)[0] for kind in COPIES], axis=0)
    report(f"image only {grouped}/{total}")
    assert grouped >= 0.99 * total


def test_photos_of_one_invoice_are_copies(report):
    paths = sorted(require_public_data("photos").glob("*/*.png")) + sorted(
        require_public_data("photos").glob("*/*.jpg")
    )
    pages = [make_page(path.parent.name, read_image(path)) for path in paths]
    labels = group_copies(pages)
    grouped = count_grouped(pages[:5], pages[5:], labels)
    report(f"{grouped}/{len(pages) - 5} photos; {len(set(labels))} groups")
    assert count_merged(pages, labels) == 0
    assert grouped >= 0.8 * (len(pages) - 5)  # sharp creases are the known limit


@pytest.mark.parametrize("is_scanned", [False, True])
def test_invoices_on_one_template_are_distinct(is_scanned, report):
    pages = []
    texts = []
    for path in sorted(require_public_data("photos").glob("*/flat_document.png")):
        for seed in range(HELD_OUT_SEED, HELD_OUT_SEED + 6):
            image, text = fill_invoice(path, seed)
            image = create_degrader(rotation=2, kanungo=1, jpeg=2)(image, seed) if is_scanned else image
            pages.append(make_page(f"{path} {seed}", image))
            texts.append(text)
    transcribed = list(map(attach_text, pages, texts))
    by_image, with_text = (count_merged(page_set, group_copies(page_set)) for page_set in (pages, transcribed))
    report(f"of {len(pages)}, merged by image only {by_image}; with transcriptions {with_text}")
    assert by_image == 0
    assert with_text == 0


def test_cost_per_page(passes, report):
    sample = make_typeset_page(width=210, height=297, dpi=300)
    pages = [make_page("page", sample.image), make_page("copy", COPIES["JPEG 25"](sample.image, 0))]
    signature = passes(lambda _: compute_signature(sample.image, sample.text), rounds=5)
    size = signature.image_features.nbytes + signature.text_features.nbytes + len(signature.compressed_tokens)
    group_copies(pages)
    start = time.process_time()
    labels = group_copies(pages)
    report(f"signature {size} bytes; one pixel comparison {1000 * (time.process_time() - start):.0f} ms")
    assert labels[0] == labels[1]


def simulate_features(pool, count, rng):
    """Real features, each with a quarter of its bits and half of its key's bytes replaced, at random positions."""
    features = pool[rng.integers(len(pool), size=count)]
    features["code"] ^= np.bitwise_and.reduce(rng.integers(2**64, size=(2, count), dtype=np.uint64))
    replaced = (255 * rng.integers(2, size=(count, 4), dtype=np.uint8)).view(np.uint32).ravel()
    features["key"] = features["key"] & ~replaced | pool["key"][rng.integers(len(pool), size=count)] & replaced
    features["point"] = rng.integers(900, size=(count, 2))
    return features


def simulate_pages(count):
    """Every fourth page is on one template, which gives it 60% of its features and 80% of its words."""
    rng = np.random.default_rng(0)
    pool = np.concatenate([get_original(path).signature.image_features for path in list_pages(held_out=False)])
    template = simulate_features(pool, int(0.6 * MAX_FEATURES), rng)
    boilerplate = tokenise_text(make_typeset_page().text)[:80]
    read_blank = partial(np.zeros, (1, 1), np.uint8)
    pages = []
    for index in range(count):
        features = simulate_features(pool, MAX_FEATURES, rng)
        tokens = list(map(str, rng.integers(10**5, size=100).tolist()))
        if index % 4 == 0:
            features[: len(template)] = template
            tokens[: len(boilerplate)] = boilerplate
        signature = Signature(str(index), 1, features, sketch_tokens(tokens), zlib.compress(" ".join(tokens).encode()))
        pages.append(Page(str(index), signature, read_blank))
    return pages


def test_growth(report, monkeypatch):
    """Real pages and their copies among simulated signatures, whose pixel comparisons are counted and take no time."""
    originals = list(map(get_original, list_pages(held_out=True)))
    copies = get_copies("photo 2")
    compare_pixels = grouping.compare_pixels
    calls = Counter()

    def count_comparison(first, second, points):
        calls["simulated"] += first is None
        start = time.process_time()
        difference = compare_pixels(first, second, points)
        calls["seconds"] += time.process_time() - start
        return difference

    monkeypatch.setattr(grouping, "compare_pixels", count_comparison)
    for count in (10_000, 100_000):
        calls.clear()
        pages = originals + copies + simulate_pages(count)
        start = time.process_time()
        labels = group_copies(pages)
        seconds = time.process_time() - start - calls["seconds"]
        grouped = count_grouped(originals, copies, labels)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        report(
            f"{count} pages: {1000 * seconds / count:.2f} ms and {calls['simulated'] / count:.2f} pixel comparisons a "
            f"page; process peak {peak:.0f} MB; {grouped}/{len(copies)} copies found"
        )
        assert calls["simulated"] <= MAX_REJECTIONS * count
        assert count_merged(pages, labels) == 0
        assert grouped >= 0.9 * len(copies)
