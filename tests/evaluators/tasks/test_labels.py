import datasets
import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as peer
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import foxing
from fixtures.evaluation import get_cached_dataset, make_oracle_system
from foxing_eval import Example, evaluate, report, score


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    images = (data.images[:500] * 15).astype(np.uint8)
    features = datasets.Features(scan=datasets.Image(), digit=datasets.ClassLabel(names=list("abcdefghij")))
    full_dataset = datasets.Dataset.from_dict(
        {"scan": list(map(Image.fromarray, images)), "digit": data.target[:500]}, features
    )
    splits = datasets.DatasetDict(train=full_dataset.select(range(300)), test=full_dataset.select(range(300, 500)))
    return splits, images.reshape(500, -1) / np.float32(255), data.target[:500]


def test_estimator_is_fitted_on_train_and_matches_scikit_learn(digits):
    splits, rows, classes = digits
    estimator = SVC(C=0.3)
    run = evaluate(splits, estimator, columns={"label": "digit"})
    predictions = SVC(C=0.3).fit(rows[:300], classes[:300]).predict(rows[300:])
    expected = [
        peer.accuracy_score(classes[300:], predictions),
        peer.balanced_accuracy_score(classes[300:], predictions),
    ]
    assert list(run.scores.values()) == pytest.approx(
        [*expected, peer.f1_score(classes[300:], predictions, average="macro")]
    )
    assert run.confusions["b", "b"] == peer.confusion_matrix(classes[300:], predictions)[1, 1]
    assert not hasattr(estimator, "support_")
    with pytest.raises(foxing.InputError, match="cannot be scored on all"):
        evaluate(splits, estimator, columns={"label": "digit"}, split="all")


def test_built_in_estimators_run_on_a_saved_dataset(digits, tmp_path):
    splits, rows, classes = digits
    splits.save_to_disk(tmp_path / "saved")
    splits["test"].to_parquet(tmp_path / "test-0.parquet")
    run = evaluate(tmp_path / "saved", "nearest_neighbour", columns={"label": "digit"}, workers=0)
    assert run.scores["accuracy"] == KNeighborsClassifier(1).fit(rows[:300], classes[:300]).score(
        rows[300:], classes[300:]
    )
    run = evaluate(tmp_path / "test-0.parquet", "kmeans", columns={"label": "digit"}, out=tmp_path / "run")
    clusters = [result.prediction for result in run.iter_results()]
    assert len(set(clusters)) == 10
    assert run.scores["purity"] > 0.7
    assert run.scores["v_measure"] == pytest.approx(peer.v_measure_score(classes[300:], clusters))
    assert run.scores["silhouette"] == pytest.approx(peer.silhouette_score(rows[300:], clusters), abs=1e-6)
    assert 'class="matrix"' in report(tmp_path / "run", format="html")


def test_class_indexes_follow_the_dataset_class_order(digits):
    splits, _, classes = digits
    predictions_by_id = {f"test-{index:06d}": int(number) for index, number in enumerate(classes[300:])}
    assert score(splits, predictions_by_id, "classification", columns={"label": "digit"}).scores["accuracy"] == 1
    unnumbered = evaluate(get_cached_dataset("pizzas"), lambda image: 1, workers=0)
    assert "give the class's name" in unnumbered.find_first_failure().failure


@pytest.mark.parametrize("task", ["clustering", "classification"])
@pytest.mark.parametrize("seed", range(8))
def test_missing_predictions_never_outscore_incorrect_ones(task, seed):
    rng = np.random.default_rng(seed)
    examples = [Example(f"e{index}", rng.random(2), labels={"class": "abc"[index % 3]}) for index in range(30)]
    correct = {example.id: example.labels["class"] for example in examples[rng.integers(1, 6) :]}
    incorrect = {
        example.id: rng.choice(list(set("abcz") - {example.labels["class"]})) for example in examples
    } | correct
    with_errors, omitted = (score(examples, predictions_by_id, task) for predictions_by_id in (incorrect, correct))
    for name in ["v_measure", "purity"] if task == "clustering" else with_errors.scores:
        assert omitted.scores[name] <= with_errors.scores[name] + 1e-9, name


def test_input_order_does_not_leak_classes():
    examples = [Example(f"e{index}", np.zeros(2), labels={"class": index // 40}) for index in range(120)]
    run = evaluate(examples, lambda inputs: [index // 40 for index in range(120)], "clustering", workers=0)
    assert run.scores["v_measure"] < 0.1


def test_explanation_query_does_not_leak_the_label_value():
    run = evaluate(
        get_cached_dataset("pizzas"), lambda query: {"value": True, "evidence": []}, "explanations", workers=0
    )
    assert run.scores["accuracy"] == pytest.approx(0.5, abs=0.05)


def test_subdirectory_names_are_class_labels(tmp_path):
    for number, name in enumerate(["train/dark/1", "train/light/1", "test/dark/2", "test/light/2"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (9, 9), 20 + number + 200 * ("light" in name)).save(tmp_path / f"{name}.png")
    run = evaluate(tmp_path, lambda image: "Dark" if image.mean() < 99 else "LIGHT", workers=0)
    assert [(r.id, r.prediction) for r in run.iter_results()] == [("test/dark/2", "dark"), ("test/light/2", "light")]


def test_multilabel_scores_match_scikit_learn():
    data = get_cached_dataset("pizzas").where("test")
    rng = np.random.default_rng(0)
    names = ["American", "Soho", "SpicyPizza", "ThickPizza"]
    truth = np.array([[sample.labels[name] for name in names] for sample in data])
    probabilities = np.abs(truth - rng.random(truth.shape) ** 3)
    predictions_by_id = {
        sample.id: dict(zip(names, row.tolist(), strict=True)) for sample, row in zip(data, probabilities, strict=True)
    }
    run = score(data, predictions_by_id, f"multilabel:names={'+'.join(names)}")
    predictions = probabilities >= 0.5
    expected = [peer.f1_score(truth, predictions, average=kind) for kind in ("macro", "micro")]
    assert list(run.scores.values()) == pytest.approx(
        [*expected, peer.accuracy_score(truth, predictions), peer.hamming_loss(truth, predictions)]
    )


def list_true_concepts(sample):
    return [*sample.labels["concepts"], *(name for name in sample.reasons if sample.labels[name])]


@pytest.mark.parametrize(
    ("prediction", "contradicts"),
    [
        (["DeepPanBase", "ThickPizza", "VegetarianPizza", "OnionTopping"], False),
        (["DeepPanBase", "ThickPizza", "VegetarianPizza", "HamTopping"], True),
        (["DeepPanBase", "VegetarianPizza", "OnionTopping"], True),
        (["DeepPanBase", "ThickPizza", "VegetarianPizza", "NonVegetarianPizza"], True),
        # More topping kinds than scene.toml ever samples violate no axiom.
        (
            "DeepPanBase ThickPizza VegetarianPizza OnionTopping OliveTopping GarlicTopping RocketTopping "
            "SpinachTopping MushroomTopping SultanaTopping GreenPepperTopping SlicedTomatoTopping",
            False,
        ),
    ],
)
def test_concepts_detects_ontology_contradictions(prediction, contradicts):
    run = evaluate(get_cached_dataset("pizzas"), lambda image: prediction, "concepts", workers=0)
    assert (run.failures, run.scores["contradictions"]) == (0, contradicts)


def test_true_concepts_are_consistent_and_constant_predictions_fail_pairs():
    data = get_cached_dataset("pairs")
    scores = evaluate(data, make_oracle_system(data, list_true_concepts), "concepts", workers=0).scores
    assert scores == {"macro_f": 1, "micro_f": 1, "exact": 1, "hamming": 0, "contradictions": 0, "consistency": 1}
    assert evaluate(data, lambda image: ["SpicyPizza"], "concepts", workers=0).scores["consistency"] == 0
    assert (
        evaluate(get_cached_dataset("pizzas"), "nearest_neighbour", "concepts", workers=0).scores["contradictions"] == 0
    )


def test_segmentation_equals_scikit_learn():
    data = get_cached_dataset("pizzas").where("test")
    run = evaluate(
        data, make_oracle_system(data, lambda s: np.roll(s.masks["semantic"], 3, 1)), "segmentation", workers=0
    )
    truth = np.stack([sample.masks["semantic"] for sample in data])
    truth, predictions = truth.ravel(), np.roll(truth, 3, 2).ravel()
    expected = [score(truth, predictions, average="macro") for score in (peer.jaccard_score, peer.f1_score)]
    assert list(run.scores.values()) == pytest.approx([*expected, (truth == predictions).mean()])


def get_evidence(sample):
    return sample.reasons[sample.labels["flipped"]].pieces


@pytest.mark.parametrize(
    "predict",
    [
        lambda s: np.isin(s.masks["instance"], get_evidence(s)).astype(float),
        lambda s: [piece.box for piece in s.regions.of_kind("piece") if int(piece.id) in get_evidence(s)],
        lambda s: [np.argwhere(s.masks["instance"] == number)[0, ::-1] + 0.5 for number in get_evidence(s)],
        lambda s: {
            "value": s.labels[s.labels["flipped"]],
            "evidence": list({p.label for p in s.regions.of_kind("piece") if int(p.id) in get_evidence(s)}),
        },
    ],
)
def test_true_explanations_are_perfect_in_every_form(predict):
    data = get_cached_dataset("pairs")
    oracle_system = make_oracle_system(data, predict)
    scores = evaluate(data, lambda query: oracle_system(query.image), "explanations", workers=0).scores
    assert list(scores.values()) == pytest.approx([1] * len(scores))
    assert "consistency" in scores


def test_constant_heat_map_scores_the_evidence_area_fraction():
    data = get_cached_dataset("pairs")
    run = evaluate(data, lambda query: np.ones((7, 7)), "explanations", workers=0)
    fractions = [
        np.isin(sample.masks["instance"], get_evidence(sample)).mean() for sample in data if get_evidence(sample)
    ]
    assert run.scores["mass"] == pytest.approx(np.mean(fractions))
    assert run.scores["consistency"] < 0.5


def test_inputs_need_not_be_images(tmp_path):
    texts = {
        "spam": ["win money now", "money for you", "win <b>big</b> money"],
        "ham": ["see you at noon", "lunch at noon", "money at noon"],
    }
    examples = [
        Example(f"{kind}{index}", text.encode(), labels={"class": kind}, split="test" if index == 2 else "train")
        for kind, messages in texts.items()
        for index, text in enumerate(messages)
    ]
    assert evaluate(examples, make_pipeline(CountVectorizer(), MultinomialNB())).scores["accuracy"] == 1
    run = evaluate(examples, "sh -c 'grep -q noon $0 && echo spam || echo ham' {image}")
    assert run.scores["accuracy"] == 0
    assert "win &lt;b&gt;big" in report(run, format="html")
    with pytest.raises(foxing.InputError, match="needs images"):
        evaluate(examples, len, "segmentation")
