import cv2
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, average_precision_score, normalized_mutual_info_score

import foxing
from fixtures.clustering_data import generate_blobs
from fixtures.samples import require_public_data
from foxing_eval import evaluate
from foxing_eval.baselines.invariants.consensus import cluster_by_consensus, compute_nmi
from foxing_eval.baselines.invariants.strokes import segment_strokes
from foxing_eval.reports.writer import report
from foxing_eval.tasks.word_spotting import WordSpotting


@pytest.mark.parametrize(
    ("lines", "primaries"),
    [
        ([(10, 50, 90, 50), (50, 10, 50, 90)], 4),
        ([(15, 10, 85, 90), (85, 10, 15, 90)], 4),
        ([(10, 20, 90, 20), (50, 20, 50, 90)], 3),
        ([(20, 10, 20, 90), (80, 10, 80, 90), (20, 50, 80, 50)], 5),
    ],
    ids="+XTH",
)
def test_strokes_match_rendered_lines(lines, primaries):
    line_masks = np.array([cv2.line(np.zeros((100, 100), np.uint8), line[:2], line[2:], 1, 5) for line in lines]) > 0
    segmentation = segment_strokes(line_masks.any(axis=0), 6)
    stroke_labels = np.full((100, 100), -1)
    for pixels, stroke in zip(segmentation.pixels, segmentation.stroke, strict=True):
        stroke_labels[*pixels.T[::-1]] = stroke
    assert (len(set(segmentation.primary)), len(set(segmentation.stroke))) == (primaries, len(lines))
    assert (
        adjusted_rand_score(
            line_masks.argmax(axis=0)[is_unambiguous := line_masks.sum(axis=0) == 1], stroke_labels[is_unambiguous]
        )
        > 0.85
    )


@pytest.mark.parametrize("fraction", [0, 0.05, 0.5, 1])
def test_fragments_partition_ink_pixels(fraction):
    mask = np.random.default_rng(0).random((40, 50)) < fraction
    pixels = [tuple(pixel) for fragment in segment_strokes(mask, 2).pixels for pixel in fragment.tolist()]
    assert sorted(pixels) == sorted(map(tuple, np.argwhere(mask.T).tolist()))


def test_consensus_recovers_clusters():
    points, labels = generate_blobs(300, 17, width=20, spread=0.3)
    assert adjusted_rand_score(labels, cluster_by_consensus(points)) > 0.95
    other = labels // 3 + np.arange(300) % 2
    assert compute_nmi(labels, other) == pytest.approx(
        normalized_mutual_info_score(labels, other, average_method="max")
    )


def test_average_precision_matches_scikit_learn():
    rng = np.random.default_rng(0)
    task = WordSpotting()
    texts = rng.choice(["an", "of", "to"], 30)
    table = rng.integers(6, size=(30, 30))
    precisions = [
        average_precision_score(np.delete(texts == texts[index], index), -np.delete(table[index], index))
        for index in range(30)
    ]
    score = task.measures["map"].compute_value
    assert score(task.tally(texts.tolist(), table)) == pytest.approx(np.mean(precisions))
    assert score(task.tally(texts.tolist(), None)) == 0


@pytest.mark.parametrize("system", ["invariants", "templates"])
def test_words_are_spotted_on_a_real_page(system):
    page = foxing.load(require_public_data("page/kant_1784/INPUT_0017.tif"))
    run = evaluate([page], system=system, workers=0)
    assert not run.failures
    assert run.scores["map"] > 0.6
    assert "mAP" in report(run)
