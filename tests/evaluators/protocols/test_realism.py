import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import binom
from sklearn.kernel_ridge import KernelRidge

import foxing
from fixtures.samples import make_typeset_page
from foxing.cli import main
from foxing_eval.baselines.thresholds import Otsu, Sauvola
from foxing_eval.protocols.realism import classifier, glyphs
from foxing_eval.protocols.realism.assessment import realism
from foxing_eval.protocols.realism.permutations import compute_min_p_value, compute_p_value, permute_labels
from foxing_eval.protocols.realism.ranking import compare_rankings


def create_pages(seeds, steps):
    samples = (
        foxing.Pipeline(steps)(make_typeset_page(seed, width=70, height=50, dpi=150, headings=0), seed)
        for seed in seeds
    )
    return [replace(entry, id=f"p{seed}") for seed, entry in zip(seeds, samples, strict=True)]


def test_classifier_matches_kernel_ridge_fitted_per_fold():
    rng = np.random.default_rng(0)
    labels = np.array([True] * 3 + [False] * 4)
    features = [rng.normal(0.5 * real, 1, (25, 4)) for real in labels]
    sources = list("abcadef")
    rows = np.vstack(features)
    rows = (rows - rows.mean(0)) / rows.std(0)
    page_indices = np.repeat(np.arange(7), 25)
    expected = []
    for index, source in enumerate(sources):
        is_training = np.array(sources) != source
        targets = np.where(labels, 1 / (labels & is_training).sum(), -1 / (~labels & is_training).sum())
        model = KernelRidge(kernel="rbf", gamma=1 / np.median(pdist(rows, "sqeuclidean")))
        model.fit(rows[is_training[page_indices]], targets[page_indices][is_training[page_indices]])
        expected.append(np.mean((model.predict(rows[page_indices == index]) > 0) == labels[index]))
    assert classifier.compute_page_accuracies(features, sources, labels[None])[0] == pytest.approx(expected)


def test_glyph_distance_is_trimmed_mean_to_nearest():
    page_glyphs = list(np.random.default_rng(0).random((4, 10, 1024)) < 0.3)
    distances = cdist(np.vstack(page_glyphs[:2]), np.vstack(page_glyphs[2:]), "hamming")
    expected = np.sort([*distances.min(0), *distances.min(1)])[:36].mean()
    assert glyphs.compute_glyph_distances(page_glyphs, np.array([[True, True, False, False]])) == pytest.approx(
        [expected]
    )


def test_false_positive_rate_holds_with_between_page_variance():
    rng = np.random.default_rng(1)
    is_real = np.arange(10) < 5
    sources = list("abcdefghij")
    false_positives = np.zeros(2)
    for _ in range(100):
        labels = permute_labels(is_real, sources, rng)[:100]
        features = [rng.normal(rng.normal(0, 1, 3), 1, (8, 3)) for _ in sources]
        page_glyphs = [rng.random((6, 64)) < rng.uniform(0.2, 0.6) for _ in sources]
        accuracies = classifier.compute_balanced_accuracy(
            classifier.compute_page_accuracies(features, sources, labels), labels
        )
        false_positives += [
            compute_p_value(entry) <= 0.05
            for entry in (accuracies, glyphs.compute_glyph_distances(page_glyphs, labels))
        ]
    assert false_positives.max() <= binom.ppf(0.99, 100, 0.05)


def test_paired_pages_swap_only_with_each_other():
    is_real = np.arange(8) < 4
    sources = list("abcdabcd")
    labels = permute_labels(is_real, sources, np.random.default_rng(0))
    assert (labels[:, :4] != labels[:, 4:]).all()
    assert len(np.unique(labels, axis=0)) == 16
    assert compute_min_p_value(is_real, sources) == 2 / 16
    assert compute_min_p_value(is_real, list("abcdefgh")) == 2 / 70


def test_blur_is_detected_and_identified():
    noise = {"model": "sensor_noise", "sigma": 4}
    real = create_pages(range(5), [noise])
    blurred = realism(real, create_pages(range(5, 10), [{"model": "defocus", "sigma": 1.2}, noise]))
    assert blurred.glyphs.is_significant
    assert blurred.classifier.is_significant
    assert blurred.classifier.value > 0.85
    assert "blur" in [entry.property for entry in blurred.differences[:2]]
    similar = realism(real, create_pages(range(10, 15), [noise]))
    assert not similar.classifier.is_significant
    assert not similar.glyphs.is_significant


def test_reversed_system_ranking_is_detected():
    shaded = create_pages(range(2), [{"model": "uneven_light", "level": 5}])
    faded = create_pages(range(2), [{"model": "fading", "level": 5, "patchiness": 0}])
    result = compare_rankings(shaded, faded, [Otsu(), Sauvola(k=0.4)], None)
    assert result.tau == -1
    assert result.swapped == [("Otsu", "Sauvola")]


def test_near_duplicate_sets_are_inconclusive(tmp_path, capsys):
    for index, sample in enumerate(create_pages(range(5), ["paper_texture"])):
        for side in "ab":
            (tmp_path / side).mkdir(exist_ok=True)
            cv2.imwrite(str(tmp_path / side / f"{side}{index}.png"), sample.image - (side == "b"))
    assert main(["realism", str(tmp_path / "a"), str(tmp_path / "b")]) == 0
    assert "inconclusive" in capsys.readouterr().out


def test_pages_of_one_type_are_held_out_together():
    """The two sets have the same distribution, and each page has a similar one in the other set."""
    rng = np.random.default_rng(0)
    labels = (np.arange(12) < 6)[None]
    page_types = np.arange(12) % 6
    type_means = rng.normal(0, 3, (6, 8))
    features = [rng.normal(type_means[page_type], 1, (30, 8)) for page_type in page_types]
    sources = list("abcdefghijkl")
    alone, together = (
        classifier.compute_page_accuracies(features, sources, labels, similar).mean()
        for similar in (None, np.equal.outer(page_types, page_types))
    )
    assert alone < 0.1
    assert together == pytest.approx(0.5, abs=0.1)


def test_sets_of_different_page_types_are_distinguished():
    rng = np.random.default_rng(0)
    labels = np.arange(8) < 4
    features = [rng.normal(3 * real, 1, (20, 4)) for real in labels]
    assert (
        classifier.compute_page_accuracies(
            features, list("abcdefgh"), labels[None], np.equal.outer(labels, labels)
        ).min()
        > 0.9
    )


def test_each_page_of_a_document_is_paired_with_its_copy(tmp_path):
    (tmp_path / "book").mkdir()
    cv2.imwritemulti(str(tmp_path / "book" / "all.tif"), [entry.image for entry in create_pages(range(3), [])])
    copies = foxing.stream({"steps": [{"model": "sensor_noise", "level": 1}]}, input=tmp_path, split="all", count=3)
    result = realism(tmp_path / "book", list(copies))
    assert result.pages == (3, 3)
    assert result.least_p == 2 / 2**3


def test_command_reports_too_few_pages(tmp_path, capsys):
    for index, sample in enumerate(create_pages(range(4), ["paper_texture"])):
        (directory := tmp_path / "ab"[index % 2]).mkdir(exist_ok=True)
        cv2.imwrite(str(directory / f"{index}.png"), sample.image)
    assert main(["realism", str(tmp_path / "a"), str(tmp_path / "b"), "--json"]) == 0
    out, warnings = capsys.readouterr()
    assert json.loads(out)["least_p"] == pytest.approx(1 / 3)
    assert "too few pages" in warnings
    assert main(["realism", str(tmp_path / "a" / "0.png"), str(tmp_path / "b")]) == 2
    assert "one page is too few" in capsys.readouterr().err
