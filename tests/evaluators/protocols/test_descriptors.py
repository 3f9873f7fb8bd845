import csv
import io
import json

import lxml.html
import numpy as np
import pytest
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier

import foxing
from fixtures.symbol_data import render_symbol_image
from foxing.cli import main
from foxing_eval import evaluate, report
from foxing_eval.baselines import Art, Fisherfaces, Navigala
from foxing_eval.protocols.descriptor_study import open_study
from foxing_eval.protocols.descriptors import characterise

SIMILAR_SYMBOLS = ["diode", "diode_zener", "hob", "hob_mixed", "sofa", "sofa_long"]
CUSTOM_DESCRIPTOR = """
import numpy as np
def rows(image): return set(np.flatnonzero((image < 128).sum(axis=1) > 30))
def unshared(one, other): return len(one ^ other)
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    recipe = {"source": {"kind": "symbols", "only": SIMILAR_SYMBOLS, "size": 96, "distortion": 0.5}, "count": 90}
    recipe |= {"steps": ["kanungo"], "subsets": [{"name": "noise", "levels": [0, 2, 5]}]}
    return foxing.generate(recipe, tmp_path_factory.mktemp("symbols") / "ds", workers=1)


def test_ranking_matches_nearest_neighbour_classifier(data):
    study = characterise(data, ["art", Art()], [None, "cosine"], workers=1)
    models = [Art()(render_symbol_image(name, 96)) for name in SIMILAR_SYMBOLS]
    queries = [Art()(sample.image) for sample in data]
    for title, metric in (("art 1", "manhattan"), ("art 2", "cosine")):
        expected = KNeighborsClassifier(1, metric=metric).fit(models, SIMILAR_SYMBOLS).predict(queries)
        assert [study.symbols[index] for index in study.ranking(title).nearest[:, 0]] == expected.tolist()
    assert [study.symbols[index] for index in study.ranking("art 1").truths] == [
        sample.labels["symbol"] for sample in data
    ]
    assert list(study.compute_curves("art 1")["noise"]) == [0, 2, 5]


def test_custom_descriptor_is_independent_of_worker_count(data, tmp_path):
    (module_path := tmp_path / "own_shapes.py").write_text(CUSTOM_DESCRIPTOR)
    serial, parallel = (
        characterise(data, f"{module_path}:rows", f"{module_path}:unshared", workers=workers) for workers in (None, 2)
    )
    assert np.array_equal(
        serial.ranking(f"{module_path}:rows").nearest, parallel.ranking(f"{module_path}:rows").nearest
    )
    assert serial.ranking(f"{module_path}:rows").cmc()[1] > 0.5


def test_descriptor_failures_count_as_errors(data):
    def describe_models_only(image):
        return (
            Art()(image)
            if any(np.array_equal(image, render_symbol_image(name, 96)) for name in SIMILAR_SYMBOLS)
            else 1 / 0
        )

    study = characterise(data, describe_models_only)
    assert (study.ranking("describe_models_only").failures, study.ranking("describe_models_only").cmc()[-1]) == (90, 0)
    assert "ZeroDivisionError" in report(study, format="html")
    assert json.loads(report(study, format="json"))["descriptors"][0]["subsets"][0]["failures"] == 30


def test_command_output_matches_all_report_formats(data, tmp_path, capsys):
    command = ["descriptors", str(data.directory), "--out", str(out := tmp_path / "study"), "--workers", "1", "--json"]
    assert main([*command, "--features", "art", "--features", "radon"]) == 0
    printed = json.loads(capsys.readouterr().out)
    study = open_study(out)
    assert printed == json.loads(report(out, format="json"))
    worst = printed["descriptors"][0]["subsets"][2]
    rows = list(csv.DictReader(io.StringIO(report(out, format="samples"))))[60:90]
    assert np.mean([row["symbol"] == row["nearest"] for row in rows]) == worst["recognition_rate"] < 1
    assert f"{100 * worst['recognition_rate']:.2f}" in report(out)
    assert "noise-5" in report(out, format="csv")
    page = lxml.html.fromstring(report(out, tmp_path / "r.html"))
    assert {"The zoo", "Cumulative match", "Tolerance intervals", "Confused symbols"} < set(page.xpath("//h2/text()"))
    captions = page.xpath("//details[summary='art on noise-5']//img/@alt")
    assert captions[:3:2] == [worst["confusions"][0]["truth"], f"→ {worst['confusions'][0]['nearest']}"]
    true_class, predicted_class, _, position = study.find_top_confusions("art", "noise-5")[0]
    assert data[position].labels["symbol"] == study.symbols[true_class] != study.symbols[predicted_class]
    assert main(command) == 2
    assert "--overwrite" in capsys.readouterr().err
    (out / "descriptors.npz").write_bytes((out / "descriptors.npz").read_bytes()[:500])
    assert main(["report", str(out), "--json"]) == 2
    assert "cannot be read" in capsys.readouterr().err


def test_image_directories_are_accepted_and_names_escaped(tmp_path):
    for name, symbol_name in (("<b>&", "hob"), ("Sofa", "sofa")):
        (tmp_path / "copies" / name).mkdir(parents=True)
        (tmp_path / "models").mkdir(exist_ok=True)
        Image.fromarray(render_symbol_image(symbol_name)).save(tmp_path / "models" / f"{name.lower()}.png")
        Image.fromarray(render_symbol_image("sofa", rotation=len(name))).save(tmp_path / "copies" / name / "1.png")
        Image.fromarray(render_symbol_image(symbol_name, rotation=50)).save(tmp_path / "copies" / name / "2.png")
    study = characterise(tmp_path / "copies", "zernike", models=tmp_path / "models", workers=1)
    assert study.zoo("zernike")["wolves"] == ["<b>&"]
    assert study.ranking("zernike").recognition_rate() == 0.75
    assert "<b>&" in lxml.html.fromstring(report(study, format="html")).xpath("//figcaption/text()")
    with pytest.raises(foxing.InputError, match="contains no models; give --models"):
        characterise(tmp_path / "copies", "art")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"descriptors": "zernicke"}, "did you mean 'zernike'"),
        ({"descriptors": "art:radial=0"}, "radial: should be greater"),
        ({"descriptors": "fisherfaces"}, "must be fitted first"),
        ({"distance": "manhatan"}, "did you mean 'manhattan'"),
        ({"distance": ["cosine"] * 2}, "one distance for all or one for each"),
        ({"models": {"diode": render_symbol_image("diode"), "hob": render_symbol_image("hob")}}, "none is named"),
    ],
)
def test_invalid_arguments_are_reported(data, arguments, message):
    with pytest.raises(foxing.InputError, match=message):
        characterise(data, **{"descriptors": "art"} | arguments)


def test_descriptor_supplies_estimator_features(data):
    training, queries = (
        [(Art()(s.image), s.labels["symbol"]) for s in data.where(split)] for split in ("train", "test")
    )
    expected = Navigala().fit(*zip(*training, strict=True)).score(*zip(*queries, strict=True))
    assert evaluate(data, "navigala", features=Art(), workers=0).scores["accuracy"] == pytest.approx(expected)


def test_named_features_are_fitted_on_training_split(data):
    train = list(data.where("train"))
    learned = Fisherfaces().fitted([s.image for s in train], [s.labels["symbol"] for s in train])
    for name, features in (("art:radial=2", Art(radial=2)), ("fisherfaces", learned)):
        by_name, by_object = (
            evaluate(data, "nearest_neighbour", features=descriptor, workers=0) for descriptor in (name, features)
        )
        assert by_name.scores == by_object.scores
        assert by_name.scores["accuracy"] > 0.5
    with pytest.raises(foxing.InputError, match="fit it yourself first"):
        evaluate(data, "kmeans", features="fisherfaces", workers=0)
