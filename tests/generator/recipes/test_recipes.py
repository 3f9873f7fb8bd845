import tomllib
from collections import Counter
from itertools import pairwise

import jsonschema
import numpy as np
import pytest

import foxing
from fixtures.samples import SMALL_SOURCE, are_samples_equal, make_typeset_page, write_small_scan
from foxing.recipes.apportionment import apportion_count
from foxing.recipes.recipe import find_built_in_recipes, load_recipe
from foxing.recipes.schema import build_recipe_schema

TINY = foxing.Sample(np.zeros((8, 8), np.uint8))


def sample_parameter_values(step, key, sample_count=200):
    pipeline = foxing.Pipeline([step])
    return [pipeline(TINY, seed=seed).history[0].values[key] for seed in range(sample_count)]


def test_nesting_does_not_change_a_steps_result():
    rotation = {"model": "rotation", "level": 4}
    expected = foxing.degradation("rotation", level=4)(make_typeset_page(), seed=5)
    assert are_samples_equal(
        expected, foxing.Pipeline([{"one_of": [{"sequence": [rotation]}]}])(make_typeset_page(), seed=5)
    )
    assert are_samples_equal(
        expected, foxing.Pipeline([{"sequence": [{"one_of": [rotation]}]}])(make_typeset_page(), seed=5)
    )


def test_skipped_step_does_not_affect_sample_or_later_steps():
    skipped = {"model": "kanungo", "probability": 0}
    assert foxing.Pipeline([skipped])(make_typeset_page(), seed=0) is make_typeset_page()
    assert are_samples_equal(
        foxing.Pipeline([skipped, "rotation"])(make_typeset_page(), seed=0),
        foxing.Pipeline(["rotation"])(make_typeset_page(), seed=0),
    )


def test_step_frequencies_match_probabilities_and_weights():
    choices = [{"model": "rotation", "angle": angle, "weight": angle} for angle in (1, 2, 5)]
    pipeline = foxing.Pipeline([{"one_of": choices, "probability": 0.8}])
    angles = Counter(sum(step.values["angle"] for step in pipeline(TINY, seed=seed).history) for seed in range(1000))
    assert [angles[angle] / 1000 for angle in (0, 1, 2, 5)] == pytest.approx([0.2, 0.1, 0.2, 0.5], abs=0.045)


def test_ranges_and_choices_are_sampled():
    angles = sample_parameter_values({"model": "rotation", "angle": {"min": -2, "max": 6}}, "angle")
    assert -2 <= min(angles) < -1.5
    assert 5.5 < max(angles) <= 6
    assert len(set(angles)) == 200
    assert set(sample_parameter_values({"model": "rotation", "angle": [1, 7]}, "angle")) == {1, 7}
    assert set(sample_parameter_values({"model": "kanungo", "k": {"min": 0, "max": 3}}, "k")) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("cuont = 3", "cuont: unknown key; did you mean 'count'?"),
        ("[[steps]]\nmodel = 'paper3d'", "steps[1].model: there is no degradation 'paper3d'; did you mean 'paper_3d'?"),
        (
            "steps = [{model = 'kanungo', probabilty = 1}]",
            "steps[1].probabilty: unknown key; did you mean 'probability'?",
        ),
        (
            "steps = [{model = 'kanungo', level = {min = 1, max = 9}}]",
            "steps[1].level: should be less than or equal to 5",
        ),
        ("steps = [{model = 'kanungo', level = {min = 3, max = 1}}]", "min (3) is above max (1)"),
        (
            "steps = [{model = 'kanungo', level = {min = 1, mx = 3}}]",
            "steps[1].level.mx: unknown key; did you mean 'max'?",
        ),
        ("steps = [{model = 'kanungo', level = nan}]", "steps[1].level: should be a finite number"),
        ("steps = [{model = 'kanungo', level = true}]", "steps[1].level: should be a number"),
        (
            "steps = [{one_of = ['kanungo', {model = 'paper_3d', camera = 'flatbad'}]}]",
            "steps[1].one_of[2].camera: 'flatbad' is unknown; did you mean 'flatbed'?",
        ),
        ("[steps]\nmodel = 'kanungo'", "[[steps]]"),
        ("[source]\nkind = 'scan'", "source.kind: there is no source 'scan'; did you mean 'scans'?"),
        ("[source]\nkind = 'scans'", "source.path: this key is required"),
        ("[source]\nfont = 'cardo'", "source.font: unknown key; did you mean 'fonts'?"),
        ("[splits]\ntrain = -1", "splits.train: should be greater"),
        ("[[subsets]]\nname = '../x'", "subsets[1].name"),
        ("[[subsets]]\nname = 'a'\n[[subsets]]\nname = 'A'", "used twice"),
        (
            "[[subsets]]\nname = 'a'\nlevels = [1]\nsteps = [{model = 'kanungo', level = 2}]",
            "no step would follow the sweep",
        ),
        ("steps = [" + "{sequence = [" * 25 + "]}" * 25 + "]", "limit of 20 levels"),
        ("count = ", "not valid TOML"),
    ],
)
def test_error_names_key_and_suggestion(tmp_path, text, expected_message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(foxing.InputError) as raised:
        load_recipe(tmp_path / "r.toml")
    assert all(message.startswith(f"{tmp_path / 'r.toml'}: ") for message in raised.value.faults)
    assert expected_message in str(raised.value)


def test_all_errors_are_reported_together():
    with pytest.raises(foxing.InputError) as raised:
        load_recipe({"count": 0, "source": {"dip": 1}, "steps": ["nope", {"model": "kanungo", "eta": 2, "kk": 1}]})
    assert len(raised.value.faults) == 5


def test_the_json_schema_agrees_with_the_parser():
    archive = tomllib.loads(find_built_in_recipes()["archive"].read_text())
    jsonschema.validate(archive, build_recipe_schema())
    jsonschema.validate(
        {"steps": [{"one_of": ["kanungo", {"model": "paper_3d", "maps": "depth"}]}]}, build_recipe_schema()
    )
    for step in ({"model": "kanungo", "levle": 1}, {"model": "kanungo", "level": 9}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"steps": [step]}, build_recipe_schema())


@pytest.mark.parametrize("seed", range(20))
def test_apportionment_is_monotonic_and_proportional(seed):
    rng = np.random.default_rng(seed)
    weights = rng.choice([0.1, 0.2, 0.8, 1, 3], rng.integers(1, 7))
    start = int(rng.choice([0, 10**9]))
    counts = np.array([apportion_count(count, weights.tolist()) for count in range(start, start + 60)])
    assert all(sorted(after - before)[-1:] == [1] and (after >= before).all() for before, after in pairwise(counts))
    assert np.abs(counts - np.outer(np.arange(start, start + 60), weights / weights.sum())).max() < 2


def generate_samples_by_id(recipe, **options):
    return {sample.id: sample for sample in foxing.stream({"source": SMALL_SOURCE, **recipe}, split="all", **options)}


def test_sweep_is_paired_and_independent_of_other_subsets():
    sweep = {"name": "aged", "levels": [1, 2.5]}
    first = generate_samples_by_id({"steps": ["ink_spots", "rotation"], "subsets": [sweep]}, count=10)
    extended = generate_samples_by_id(
        {"steps": ["ink_spots", "rotation"], "subsets": [{"name": "clean", "steps": []}, sweep]}, count=30
    )
    assert all(are_samples_equal(sample, extended[name]) for name, sample in first.items())
    low = first["aged-1-train-000001"]
    high = first["aged-2.5-train-000001"]
    assert (low.text, low.source_id, low.level, high.level) == (high.text, high.source_id, 1, 2.5)
    assert high.history[1].values["angle"] / low.history[1].values["angle"] == pytest.approx(2.4 / 0.6)
    assert len({extended[f"{name}-000000"].text for name in ("aged-1-train", "aged-1-test", "clean-train")}) == 3


def test_a_mesh_is_never_in_two_splits(tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.obj").write_text(f"v 0 0 0\nv 1 0 0\nv 1 1 0.{number}\nv 0 1 0\nf 1 2 3\nf 1 3 4\n")
    step = {"model": "paper_3d", "mesh": tmp_path}
    pairs = {
        (s.history[0].values["mesh"], s.split) for s in generate_samples_by_id({"steps": [step]}, count=40).values()
    }
    assert len(pairs) == len(dict(pairs)) == 3
    with pytest.raises(foxing.InputError, match="no file is left for the test split"):
        generate_samples_by_id({"steps": [step | {"mesh": tmp_path / "0.obj"}]})


def test_input_of_another_kind_is_one_error_if_subsets_set_source_keys(tmp_path):
    write_small_scan(tmp_path / "p.png")
    subsets = [{"name": name, "source": {"font_size": 9, "ink": 30}} for name in "ab"]
    with pytest.raises(foxing.InputError, match="cannot turn it into scans") as raised:
        foxing.stream({"subsets": subsets}, input=tmp_path)
    assert len(raised.value.faults) == 1
