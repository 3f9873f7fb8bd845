import json
from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.cluster import Birch
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from fixtures.clustering_data import generate_blobs, write_digit_images
from foxing import InputError
from foxing.cli import main
from foxing.core.errors import WorkError
from foxing_eval import report
from foxing_eval.baselines.interactive.birch import compute_leaf_entries, split_impure_entries
from foxing_eval.baselines.interactive.constraints import Constraints
from foxing_eval.baselines.interactive.methods import HmrfKMeans, InteractiveBirch
from foxing_eval.baselines.interactive.relocation import Links, relocate_points
from foxing_eval.metrics.centroids import compute_group_means, compute_silhouette_widths
from foxing_eval.protocols import Feedback, simulate_feedback
from foxing_eval.protocols.feedback_study import open_feedback_study
from foxing_eval.protocols.simulated_user import SCENARIOS, SimulatedUser


def create_feedback(cluster, positive, negative=()):
    return Feedback(cluster, np.array(positive, int), np.array(negative, int))


def test_feedback_improves_digit_clustering():
    result = simulate_feedback(*load_digits(return_X_y=True), rounds=3, seed=1)
    assert result.v_measure[3] > result.v_measure[0] + 0.1
    assert result.clicks == [0, 210, 420, 630]


def test_leaf_entries_match_scikit_learn_and_respect_radius():
    points = generate_blobs(600, 5, width=4)[0]
    actual = compute_leaf_entries(points, 14)
    expected_centres = Birch(threshold=14, n_clusters=None).fit(points).subcluster_centers_
    assert len(expected_centres) < 50
    assert np.allclose(compute_group_means(points, actual)[0], expected_centres, atol=1e-3)
    entries = compute_leaf_entries(points, 4)
    assert 100 < entries.max() < 500
    assert max(points[entries == entry].var(axis=0).sum() for entry in set(entries)) <= 16.001


def test_impure_entry_is_split_around_seeds():
    points = np.array([[0], [1], [8], [9], [20], [21]], np.float32)
    groups = np.array([3, -1, -1, 5, 3, -1])
    assert split_impure_entries(points, np.array([0, 0, 0, 0, 1, 1]), groups).tolist() == [0, 0, 2, 2, 1, 1]


def test_silhouettes_match_scikit_learn():
    points, labels = generate_blobs(200, 4, width=6)
    labels[0] = 9
    assert np.allclose(
        compute_silhouette_widths(points, labels), silhouette_samples(points, labels, metric="sqeuclidean"), atol=1e-4
    )


def test_objective_matches_formula():
    rng = np.random.default_rng(0)
    points = generate_blobs(30, 3, width=4)[0].astype(float)
    sizes = rng.integers(1, 5, 30).astype(float)
    together = rng.random(40) < 0.5
    pairs = rng.permutation(list(combinations(range(30), 2)))[:40]
    distances = cdist(points, points, "sqeuclidean")
    links = Links.from_pairs(points, sizes, pairs, together, distances.max())
    result, centres, objective = relocate_points(points, sizes, np.arange(30) % 3, points[:3], rng, links)
    expected = sum(sizes * ((points - centres[result]) ** 2).sum(axis=1))
    for (a, b), is_must_link in zip(pairs, together, strict=True):
        if is_must_link != (result[a] == result[b]):
            expected += sizes[a] * sizes[b] * (distances[a, b] if is_must_link else distances.max() - distances[a, b])
    assert objective[-1] == pytest.approx(expected, rel=1e-3)
    assert objective[-1] < objective[0]


@pytest.mark.parametrize("kind", [InteractiveBirch, HmrfKMeans])
@pytest.mark.parametrize("strategy", range(1, 7))
def test_objective_never_increases_under_random_feedback(kind, strategy):
    rng = np.random.default_rng(strategy)
    method = kind(strategy=strategy, guided=strategy % 2 == 0)
    has_decreased = False
    method.start(generate_blobs(90, 4, width=8)[0], 4, 0)
    for _ in range(15):
        images = rng.permutation(90)[:24].reshape(3, 8)
        method.revise(
            [create_feedback(index, row[: (cut := rng.integers(8))], row[cut:]) for index, row in enumerate(images)]
        )
        assert all(after <= before * (1 + 1e-5) for before, after in pairwise(method.objective))
        has_decreased |= method.objective[-1] < method.objective[0]
    assert has_decreased


def compute_links(strategy, rounds, points=None):
    points = np.arange(8, dtype=np.float32)[:, None] ** 2 if points is None else points
    constraints = Constraints(points, strategy)
    for entry in rounds:
        constraints.add_feedback(entry)
    pairs, together = constraints.compute_links(np.arange(len(points)))
    return [set(map(tuple, pairs[kind].tolist())) for kind in (together, ~together)]


def test_strategies_match_paper_example():
    rounds = [[create_feedback(0, [1, 2], [3])], [create_feedback(0, [1, 4])]]
    assert compute_links(1, rounds) == [{(1, 2), (1, 4), (2, 4)}, {(1, 3), (2, 3), (3, 4)}]
    assert compute_links(2, rounds) == [{(1, 2), (1, 4)}, {(1, 3), (2, 3)}]
    assert compute_links(3, rounds) == [{(1, 2), (1, 4), (2, 4)}, {(1, 3), (2, 3)}]
    assert compute_links(3, [*rounds, []]) == compute_links(2, rounds)
    assert compute_links(4, rounds) == [{(1, 2), (1, 4)}, {(1, 3)}]
    assert compute_links(5, rounds) == compute_links(1, rounds)
    assert compute_links(6, rounds) == [{(1, 2), (1, 4), (2, 4)}, {(2, 3)}]


def test_must_links_join_the_most_distant_images():
    points = generate_blobs(25, 2, width=5)[0]
    tree = minimum_spanning_tree(np.triu(-cdist(points, points)))
    assert compute_links(6, [[create_feedback(0, range(25))]], points)[0] == set(zip(*tree.nonzero(), strict=True))


@pytest.mark.parametrize("strategy", range(1, 7))
def test_latest_feedback_overrides_earlier_feedback(strategy):
    method = InteractiveBirch(strategy=strategy)
    method.start(np.r_[np.arange(10), 15 + np.arange(10)][:, None], 2, 0)
    for _ in range(3):
        result = method.revise([create_feedback(0, [0, 1, 2, 3]), create_feedback(1, [15, 16, 17])])
    assert result[3] == result[0] != result[15]
    result = method.revise([create_feedback(0, [0, 1], [3]), create_feedback(1, [15, 16, 3])])
    assert result[3] == result[15] != result[0] == result[2]
    result = method.revise([create_feedback(0, [0, 3]), create_feedback(1, [15], [3])])
    assert result[3] == result[0] != result[15]


@pytest.mark.parametrize(("scenario", "error_rate"), [(1, 0), (2, 0), (6, 0), (7, 0.2)])
def test_simulated_user_follows_scenario(scenario, error_rate):
    points, labels = generate_blobs(2000, 40, width=12, spread=1)
    clusters = np.where(np.arange(2000) % 7 == 0, (labels + 1) % 40, labels)
    user = SimulatedUser(points, labels, SCENARIOS[scenario], error_rate, 0)
    count = SCENARIOS[scenario].open_count
    feedback = user.review_clusters(clusters)
    assert len(feedback) == count
    assert user.clicks == user.seen.sum() == 21 * count
    is_wrong = np.concatenate([labels[entry.positive] != entry.cluster for entry in feedback])
    assert is_wrong.any() == bool(error_rate)
    assert any((labels[entry.negative] == entry.cluster).any() for entry in feedback) == bool(error_rate)
    if scenario == 1:
        distances = cdist(*[compute_group_means(points, clusters)[0]] * 2) + 1e9 * np.eye(40)
        assert {feedback[0].cluster, feedback[1].cluster} == set(divmod(distances.argmin(), 40))
        user.review_clusters(clusters)
        assert user.seen.sum() == 41 * count


class DirectFeedbackClusterer:
    def start(self, features, clusters, seed):
        self.assignments = np.arange(len(features)) * clusters // len(features)
        return self.assignments

    def revise(self, feedback):
        for entry in feedback:
            self.assignments[entry.positive] = entry.cluster
        return self.assignments


def test_custom_clusterer_is_evaluated():
    points, labels = generate_blobs(40, 2)
    method = DirectFeedbackClusterer()
    result = simulate_feedback(points, np.array(["a", "b"])[labels], 6, system=method)
    assert result.v_measure[0] < 0.01
    assert result.v_measure[-1] == adjusted_rand_score(labels, method.assignments) == 1
    method.revise = lambda feedback: [0]
    with pytest.raises(WorkError, match="round 1: expected 40"):
        simulate_feedback(points, labels, system=method)


@pytest.mark.parametrize("features", [np.zeros((40, 3)), np.eye(2), np.ones((1, 1))])
def test_degenerate_features_are_accepted(features):
    assert len(simulate_feedback(features, np.arange(len(features)) % 2, 3, mistakes=0.5).v_measure) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": [[0], [np.nan]]}, "row 1 has NaN"),
        ({"labels": [0]}, "one for each"),
        ({"labels": ["a", None]}, "missing"),
        ({"clusters": 3}, "at most 2"),
        ({"system": "birch:strategy=7"}, "strategy"),
        ({"system": "brich"}, "did you mean"),
        ({"scenario": 8}, "scenario"),
    ],
)
def test_invalid_arguments_are_reported(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate_feedback(**{"features": [[0], [1]], "labels": [0, 1]} | arguments)


def test_feedback_command_writes_study(tmp_path, capsys):
    labels = write_digit_images(tmp_path / "d")
    (tmp_path / "d/metadata.csv").write_text("file_name,digit\n" + "".join(f"{a},{b}\n" for a, b in labels.items()))
    command = ["feedback", str(tmp_path / "d"), "--rounds", "3", "--out", str(tmp_path / "s"), "--json"]
    assert main(command) == 0
    printed = json.loads(capsys.readouterr().out)["runs"]["hmrf"][0]["v_measure"]
    assert printed == open_feedback_study(tmp_path / "s").runs["hmrf"][0].v_measure
    assert printed[-1] > printed[0]
    assert report(tmp_path / "s", format="html").count("<polyline") == 4
    assert main(command) == 2
