from itertools import combinations

import numpy as np
import pytest
from sklearn import metrics as peer

from foxing_eval import metrics


@pytest.mark.parametrize("seed", range(40))
def test_clustering_scores_match_scikit_learn_and_pair_counts(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 60)
    truth = rng.integers(rng.integers(1, 6), size=count)
    prediction = np.where(rng.random(count) < rng.random(), truth, rng.integers(rng.integers(1, 8), size=count))
    scores = metrics.clustering(truth, prediction.astype(str))
    for name in ("v_measure", "homogeneity", "completeness", "rand", "adjusted_rand", "fowlkes_mallows"):
        assert getattr(scores, name) == pytest.approx(getattr(peer, f"{name}_score")(truth, prediction), abs=1e-9), name
    pairs = np.array([(truth[a] == truth[b], prediction[a] == prediction[b]) for a, b in combinations(range(count), 2)])
    assert scores.jaccard == pytest.approx(peer.jaccard_score(*pairs.T, zero_division=1))
    contingency = peer.cluster.contingency_matrix(truth, prediction)
    assert scores.mirkin * count**2 == pytest.approx(
        (contingency.sum(0) ** 2).sum() + (contingency.sum(1) ** 2).sum() - 2 * (contingency**2).sum()
    )
    assert scores.purity == contingency.max(0).sum() / count


def test_entropy_and_f_measure_match_closed_forms():
    scores = metrics.clustering(list("aabb"), [0, 0, 0, 1])
    assert scores.entropy == pytest.approx(0.75 * (np.log2(3) - 2 / 3))
    assert scores.f_measure == pytest.approx((4 / 5 + 2 / 3) / 2)
