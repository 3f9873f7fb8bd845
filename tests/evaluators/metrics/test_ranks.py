import numpy as np
import pytest
from sklearn import metrics

from foxing_eval.metrics.ranks import Ranking, compute_complementarity
from foxing_eval.protocols.descriptor_study import DescriptorStudy


def make_ranking_from_confusions(rows):
    truths, nearest = np.repeat(np.indices(np.shape(rows)).reshape(2, -1), np.ravel(rows), axis=1)
    return Ranking.from_distances(2 - np.eye(len(rows))[nearest], truths)


@pytest.mark.parametrize(
    ("recalls", "intervals"),
    [
        ((100, 96.09, 94.71, 90.53, 52.91), (4, 8)),
        ((98.98, 98.87, 98.8, 98.76, 94.69), (8, 10)),
        ((100, 100, 99.58, 91.87, 28.64), (6, 8)),
        ((99.09, 98.80, 96.33, 66.33, 4.4), (6, 6)),
    ],
)
def test_published_recalls_reproduce_published_tolerance_intervals(recalls, intervals):
    is_incorrect = np.concatenate([np.arange(4500) >= round(45 * recall) for recall in recalls])
    ranking = Ranking.from_distances(np.eye(2)[1 - is_incorrect], np.zeros(len(is_incorrect), int))
    levels = {f"n-{n}": n for n in (2, 4, 6, 8, 10)}
    study = DescriptorStudy(["a", "b"], levels, np.repeat(range(5), 4500), {"d": ranking}, [], {})
    assert tuple(study.tolerances("d", p)["n"] for p in (0.05, 0.2)) == intervals


def test_published_confusions_reproduce_published_zoo():
    art = make_ranking_from_confusions(rows := [[30, 0, 0], [0, 11, 19], [0, 0, 30]])
    assert art.confusion().tolist() == rows
    assert art.list_confusions() == [(1, 2, 19)]
    assert art.classify_zoo()._asdict() == {"sheep": [0], "wolves": [1], "lambs": [2], "goats": []}
    assert (art.recall()[1].round(2), art.precision()[2].round(2)) == (0.37, 0.61)
    context = make_ranking_from_confusions([[1, 29, 0], [0, 30, 0], [0, 0, 30]])
    assert context.classify_zoo()._asdict() == {"sheep": [2], "wolves": [0], "lambs": [1], "goats": []}
    assert (context.recall()[0].round(2), context.precision()[1].round(2)) == (0.03, 0.51)
    assert compute_complementarity(art, context) == (90, 42, 29, 19, 0)


def test_a_goat_is_far_from_every_model():
    ranking = Ranking.from_distances([[1, 9, 9], [9, 1, 9], [9, 9, 5]], [0, 1, 2])
    assert (ranking.classify_zoo().goats, ranking.classify_zoo().sheep, ranking.classify_zoo(far=6).goats) == (
        [2],
        [0, 1],
        [],
    )


def test_ranking_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truths = np.arange(300) % 6
    distances, other_distances = rng.random((2, 300, 6)) - 0.3 * np.eye(6)[truths]
    ranking = Ranking.from_distances(distances, truths)
    order = distances.argsort(axis=1)
    assert np.array_equal(ranking.confusion(3), metrics.confusion_matrix(truths, order[:, 2]))
    assert ranking.recognition_rate(2) == metrics.accuracy_score(truths, order[:, 1])
    assert ranking.precision() == pytest.approx(metrics.precision_score(truths, order[:, 0], average=None))
    assert ranking.recall() == pytest.approx(metrics.recall_score(truths, order[:, 0], average=None))
    assert ranking.cmc()[:5] == pytest.approx(
        [metrics.top_k_accuracy_score(truths, -distances, k=k) for k in range(1, 6)]
    )
    pair = compute_complementarity(ranking, Ranking.from_distances(other_distances, truths), 2)
    assert pair.either == sum(pair[1:4]) == 300 - pair.neither
    assert (pair.both + pair.only_first) / 300 == ranking.recognition_rate(2)


def test_ties_and_failures_count_as_incorrect():
    ranking = Ranking.from_distances([[0, 0], [0, 0], [np.nan, 1], [0, 1]], [0, 1, 0, 0])
    assert (ranking.cmc().tolist(), ranking.failures, ranking.recall()[0]) == ([0.25, 0.75], 1, 1 / 3)
