"""The field table covers `Sample`, and every field in it survives storage and export."""

from dataclasses import fields, replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from fixtures.samples import make_box_polygon
from foxing.core.regions import COLUMNS, Region, Regions
from foxing.core.sample import AppliedStep, Reason, Sample, Yields
from foxing.core.sample_fields import SAMPLE_FIELDS, STORED_FIELDS, find_column_field
from foxing.dataset.rows import build_schema, from_row, to_row, to_table
from foxing.formats.encoded_sample import EncodedSample

WORD = Region("word", make_box_polygon(1, 1, 3, 2), text="é", label="noun", visible=0.5, ignore=True, id="w1")
FIELD_VALUES = {
    "image": np.arange(60, dtype=np.uint8).reshape(4, 5, 3),
    "masks": {"ink": np.eye(4, 5, dtype=bool), "instance_id": np.full((4, 5), 40_000, np.uint16)},
    "regions": [Region("line", make_box_polygon(0, 0, 5, 3), baseline=[(0, 2), (5, 2)], children=[WORD])],
    "keypoints": [[1.25, 2], [np.nan, np.nan], [3, 4]],
    "strokes": [[0, 0.0, 0], [0, 0.5, 0], [1, 0.75, -1]],
    "labels": {"count": 3, "is_spicy": None, "toppings": ("ham", "olive")},
    "reasons": {"is_spicy": Reason(None, "axiom", ("condition",), (1, 2))},
    "text": "é",
    "maps": {"flatten_map": np.full((4, 5, 2), np.nan, np.float32)},
    "history": (AppliedStep("rotation", {"level": 2.0, "angle": 1.5}),),
    "relabel": replace,
    "id": "aged-test-000001",
    "source_id": "page.png",
    "subset": "aged",
    "split": "test",
    "level": 2.0,
}
YIELDS = Yields(
    text=True,
    regions=True,
    keypoints=True,
    reasons=True,
    masks=frozenset(FIELD_VALUES["masks"]),
    maps=frozenset(FIELD_VALUES["maps"]),
    labels={"count": int, "is_spicy": bool, "toppings": tuple},
    strokes=True,
)


def to_comparable(value):
    if not isinstance(value, Regions):
        return value
    geometry = [(lines.points, lines.starts) for lines in (value.polygons, value.baselines)]
    return [*geometry, *(getattr(value, name) for name in COLUMNS)]


def test_table_lists_each_sample_field_once():
    assert sorted(field.name for field in SAMPLE_FIELDS) == sorted(field.name for field in fields(Sample))


def test_yields_declares_each_ground_truth_field():
    assert {field.name for field in SAMPLE_FIELDS if field.is_ground_truth} == {field.name for field in fields(Yields)}


@pytest.mark.parametrize("has_strokes", [True, False])
def test_every_field_round_trips_through_parquet(tmp_path, has_strokes):
    assert FIELD_VALUES.keys() == {field.name for field in fields(Sample)}, "each field needs a non-default value"
    sample = Sample(**FIELD_VALUES if has_strokes else FIELD_VALUES | {"strokes": ()})
    pq.write_table(to_table([to_row(sample)], build_schema(YIELDS)), tmp_path / "shard.parquet")
    (row,) = pq.read_table(tmp_path / "shard.parquet").to_batches()
    decoded = from_row(row, split=sample.split, relabel=sample.relabel)
    for name in FIELD_VALUES:
        expected = to_comparable(getattr(sample, name))
        np.testing.assert_equal(to_comparable(getattr(decoded, name)), expected, err_msg=name)


def test_every_column_maps_back_to_a_described_field():
    column_fields = [find_column_field(name) for name in build_schema(YIELDS).names]
    assert tuple(dict.fromkeys(column_fields)) == STORED_FIELDS
    assert all(field.description for field in STORED_FIELDS)
    assert find_column_field("unknown_column") is None


def test_every_stored_field_reaches_the_exporters():
    encoded = EncodedSample.from_sample(Sample(**FIELD_VALUES))
    assert list(encoded.metadata) == [
        "source",
        "labels",
        "history",
        "subset",
        "level",
        "keypoints",
        "strokes",
        "reasons",
    ]
    for field in (field for field in STORED_FIELDS if not field.json_key):
        assert getattr(encoded, "png" if field.name == "image" else field.name), field.name
