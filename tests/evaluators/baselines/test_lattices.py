import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from lxml import etree
from scipy.stats import chi2_contingency, entropy
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import foxing
from fixtures.symbol_data import load_uci_table
from foxing_eval.baselines import HybridLattice, IterativeNavigala, Navigala
from foxing_eval.baselines.lattices import criteria
from foxing_eval.baselines.lattices.lattice import Lattice, to_indices

IRIS = load_iris(return_X_y=True)


def generate_context(seed, shape=(12, 9)):
    return np.random.default_rng(seed).random(shape) < 0.3 + seed % 3 / 5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [Navigala(), Navigala("entropy", 0), HybridLattice(), IterativeNavigala()], ids=str
)
def test_scikit_learn_estimator_checks(estimator):
    assert {result["status"] for result in check_estimator(estimator)} <= {"passed", "skipped"}


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize(
    ("name", "published_error"), [("breast cancer", 5.4), ("iris", 7.4), ("soybean", 2.5), ("zoo", 4.0)]
)
def test_error_is_within_two_points_of_paper(name, published_error):
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    assert 100 - 100 * cross_val_score(Navigala(), *load_uci_table(name), cv=folds).mean() <= published_error + 2


@pytest.mark.parametrize("seed", range(7))
def test_lattice_matches_concepts_package(seed):
    concepts = pytest.importorskip("concepts")
    table = generate_context(seed) if seed else Navigala().fit(*IRIS).lattice_.context
    names = [f"o{index}" for index in range(len(table))], [f"a{index}" for index in range(table.shape[1])]
    expected = concepts.Context(*names, table.tolist()).lattice
    actual = Lattice(table)

    def to_names(concept):
        return tuple(
            tuple(side[index] for index in to_indices(bits)) for side, bits in zip(names, concept, strict=True)
        )

    assert {
        to_names(node): {to_names(s) for s in actual.get_successors(node)} for node in actual.enumerate_concepts()
    } == {(node.extent, node.intent): {(s.extent, s.intent) for s in node.lower_neighbors} for node in expected}


@pytest.mark.parametrize("seed", range(3))
def test_stability_matches_definition(seed):
    table = generate_context(seed, (6, 6))
    weights = np.array([1, 2, 1, 3, 1, 1])
    for concept, stability in Lattice(table).compute_stability(weights).items():
        objects = np.repeat(to_indices(concept.objects), weights[to_indices(concept.objects)])
        shared = concept.attributes
        subsets = [list(subset) for size in range(len(objects) + 1) for subset in combinations(objects, size)]
        assert stability == pytest.approx(
            np.mean([table[subset].all(0).sum() == shared.bit_count() for subset in subsets])
        )


def test_criteria_match_formulas():
    rng = np.random.default_rng(1)
    values = np.sort(rng.normal(size=30))
    classes = rng.integers(3, size=30)

    def compute_hotelling(part):
        means = np.array([values[part][classes[part] == label].mean() for label in classes[part]])
        return means.var() / ((values[part] - means).var() + criteria.RIDGE)

    for name, criterion in (
        ("hotelling", compute_hotelling),
        ("entropy", lambda part: entropy(np.bincount(classes[part]), base=2)),
    ):
        expected = [
            criterion(np.s_[:]) - index / 30 * criterion(np.s_[:index]) - (1 - index / 30) * criterion(np.s_[index:])
            for index in range(1, 30)
        ]
        assert criteria.compute_gains(name, values, classes) == pytest.approx(expected)
    tables = ([np.bincount(side, minlength=3) for side in np.split(classes, [index])] for index in range(1, 30))
    squares = [chi2_contingency(table, correction=False).statistic for table in tables]
    best, _, threshold = criteria.find_best_chi_square_cut(values[:, None], classes)
    assert (best, np.sum(values <= threshold)) == (pytest.approx(max(squares), abs=1e-4), np.argmax(squares) + 1)
    assert criteria.sum_cell_chi_squares(0 * classes, classes, values <= threshold) == pytest.approx(max(squares))


def test_fuzzy_intervals_match_paper():
    model = Navigala(fuzziness=0.5).fit([[0], [1], [5], [9], [13], [17]], [0, 0, 0, 1, 1, 1])
    # The first interval is [0, 5], with mean 2 and a gap of 4. Its margins are 0.5·min(4, 3) and 0.5·min(4, 2).
    membership = model.intervals_.compute_membership(
        model.standardise_features([[-1.6], [-0.75], [3], [5.5], [8], [18]])
    )
    assert membership == pytest.approx(np.array([[0, 0], [0.5, 0], [1, 0], [0.5, 0], [0, 0.5], [0, 0.5]]))


@pytest.mark.parametrize("criterion", criteria.CRITERIA)
def test_cuts_separate_classes_and_lazy_matches_eager(criterion):
    table, classes = make_blobs(400, 6, centers=8, cluster_std=3, random_state=0)
    lazy, eager = (
        Navigala(criterion, on_demand=on_demand).fit(table[:40], classes[:40]) for on_demand in (True, False)
    )
    assert (np.count_nonzero(lazy.counts_, axis=1) == 1).all()
    assert len(lazy.lattice_.get_generated_concepts()) == 1
    assert [lazy.trace_path(row) for row in table[40:70]] == [eager.trace_path(row) for row in table[40:70]]
    assert len(lazy.lattice_.get_generated_concepts()) < len(eager.lattice_.get_generated_concepts())
    assert np.array_equal(lazy.predict(table), eager.predict(table))
    assert lazy.score(table, classes) > 0.5


def test_cache_limit_does_not_change_predictions(monkeypatch):
    large_cache = Navigala().fit(*IRIS)
    monkeypatch.setattr("foxing_eval.baselines.lattices.lattice._CACHE_BYTES", 1000)
    small_cache = Navigala().fit(*IRIS)
    assert np.array_equal(small_cache.predict_proba(IRIS[0]), large_cache.predict_proba(IRIS[0]))
    assert len(small_cache.lattice_.get_generated_concepts()) < len(large_cache.lattice_.get_generated_concepts()) / 2


def test_exponential_lattice_is_rejected():
    # 2^39 concepts
    table = np.eye(40)
    classes = np.arange(40)
    for estimator in (Navigala(on_demand=False), HybridLattice()):
        with pytest.raises(foxing.InputError, match="past the limit of 20,000 concepts"):
            estimator.fit(table, classes)
    assert Navigala().fit(table, classes).score(table, classes) == 1


def test_inseparable_samples_get_majority_class():
    for estimator in (Navigala(), HybridLattice()):
        assert estimator.fit([[1.0]] * 3, [*"abb"]).predict([[1], [7]]).tolist() == ["b", "b"]


def test_hybrid_is_smaller_and_accurate():
    models = Navigala(), HybridLattice(stability=0), HybridLattice()
    sizes = [len(model.fit(*IRIS).list_concepts()) for model in models]
    assert sizes[0] > sizes[1] > sizes[2] >= sizes[1] / 2
    assert cross_val_score(models[2], *IRIS).mean() > 0.92


def test_second_signature_resolves_ambiguity():
    table = [[0, 0], [1, 0], [10, 5], [11, 5]]
    queries = [[0.5, 5], [5, 5], [6, 0]]
    assert Navigala().fit(np.array(table)[:, :1], [*"aabb"]).predict(np.array(queries)[:, :1]).tolist() == [*"aab"]
    assert IterativeNavigala([1, 1]).fit(table, [*"aabb"]).predict(queries).tolist() == [*"aba"]
    with pytest.raises(foxing.InputError, match="add up to 2"):
        IterativeNavigala([1, 2]).fit(table, [*"aabb"])


@pytest.mark.parametrize("model", [Navigala(), HybridLattice()], ids=str)
def test_diagram_highlights_path_and_escapes_text(model):
    names = np.array(["<script>&\x01", "b", "c"])[IRIS[1]]
    svg = etree.fromstring(model.fit(IRIS[0], names).draw(IRIS[0][70], [f"<{letter}>" for letter in "wxyz"]))
    boxes = ["|".join(box.itertext()) for box in svg.xpath("//*[@class='path']")]
    assert len(boxes) == len(model.trace_path(IRIS[0][70])) == len(svg.xpath("//*[@stroke-width=3]")) + 1
    assert "50 × <script>&" in boxes[0]
    assert f"× {model.predict(IRIS[0][70:71])[0]}" in boxes[-1]


def test_package_imports_lazily():
    code = "import sys, foxing_eval.baselines; sys.exit(bool({'numpy', 'sklearn'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_ties_are_broken_by_confidence_after_pruning():
    table = np.random.default_rng(0).normal(size=(60, 4))
    classes = np.arange(60) % 3
    model = HybridLattice(stability=0.6).fit(table, classes)
    model._compute_costs = lambda table: np.zeros((1, len(table), len(model.intervals_.lows)))
    assert model.pruned_
    for step in list(model.iter_steps(table[:1]))[:-1]:
        confidence = [(counts.max() + 1) / (counts.sum() + 3) for counts in map(model.count_classes, step.successors)]
        assert np.take(confidence, step.ranked[0]) == pytest.approx(sorted(confidence, reverse=True))
