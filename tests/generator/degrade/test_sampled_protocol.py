"""The contract of `sample_parameters` and `render`, checked for every built-in degradation."""

import ast
import dataclasses
import inspect
import json
import pickle

import numpy as np
import pytest

import foxing
from fixtures.samples import are_samples_equal, make_typeset_page
from foxing.degrade.base import DEGRADATIONS
from foxing.degrade.records import ParameterRecord, Recorded, RecordedIfSet
from foxing.degrade.sampled import SampledDegradation
from foxing.ground_truth.application import apply_effect

BUILT_IN_NAMES = [name for name in foxing.degradations() if DEGRADATIONS[name].__module__.startswith("foxing.")]
for_each_degradation = pytest.mark.parametrize("name", BUILT_IN_NAMES)


def make_page():
    return make_typeset_page(width=60, height=45, colour=True)


def sample_record(degradation):
    inputs = degradation.prepare_input(make_page())
    return inputs, degradation.sample_parameters(inputs, np.random.default_rng(1))


def render_record(degradation, inputs, record):
    return apply_effect(make_page(), degradation.finalize_effect(inputs, degradation.render(inputs, record)))


@for_each_degradation
def test_effect_is_inherited_from_the_generic_base_class(name):
    assert DEGRADATIONS[name].effect is SampledDegradation.effect


@for_each_degradation
def test_record_is_a_frozen_dataclass(name):
    _, record = sample_record(foxing.degradation(name))
    assert isinstance(record, ParameterRecord)
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(record, dataclasses.fields(record)[0].name, None)


@for_each_degradation
def test_effect_equals_render_of_sampled_parameters(name):
    degradation = foxing.degradation(name, level=3.5)
    inputs, record = sample_record(degradation)
    effect = degradation.effect(make_page(), np.random.default_rng(1))
    assert are_samples_equal(apply_effect(make_page(), effect), render_record(degradation, inputs, record))
    recorded = json.loads(json.dumps(record.to_history(), allow_nan=False))
    assert list(effect.drawn.items())[: len(recorded)] == list(recorded.items())


@for_each_degradation
def test_render_is_repeatable_and_independent_of_the_level_field(name):
    degradation = foxing.degradation(name, level=4)
    inputs, record = sample_record(degradation)
    expected = render_record(degradation, inputs, record)
    assert not np.array_equal(expected.image, make_page().image)
    assert are_samples_equal(render_record(degradation, inputs, record), expected)
    assert are_samples_equal(render_record(foxing.degradation(name, level=0), inputs, record), expected)


@for_each_degradation
def test_level_is_converted_only_by_level_curves(name):
    tree = ast.parse(inspect.getsource(inspect.getmodule(DEGRADATIONS[name])))
    binary_operations = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp)]
    assert "self.level" not in {
        ast.unparse(operand) for node in binary_operations for operand in (node.left, node.right)
    }
    assert "at_level" not in {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


@for_each_degradation
def test_degradation_survives_pickling(name):
    degradation = foxing.degradation(name, level=2)
    assert pickle.loads(pickle.dumps(degradation)) == degradation


def test_history_contains_only_marked_fields_in_declaration_order():
    @dataclasses.dataclass(frozen=True)
    class Offset:
        x: int
        y: int

    @dataclasses.dataclass(frozen=True)
    class ExampleParameters(ParameterRecord):
        width: Recorded[float]
        noise: np.ndarray
        backdrop: Recorded[float | None]
        file_name: RecordedIfSet[str]
        offset: RecordedIfSet[Offset]

    record = ExampleParameters(width=1.5, noise=np.zeros(3), backdrop=None, file_name=None, offset=Offset(x=2, y=3))
    assert list(record.to_history().items()) == [("width", 1.5), ("backdrop", None), ("x", 2), ("y", 3)]
