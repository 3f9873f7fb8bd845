"""Converts samples to and from Arrow rows, in the layout that Hugging Face `datasets` reads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa

from foxing.core import (
    COLUMNS,
    STORED_FIELDS,
    AppliedStep,
    Array,
    Encoding,
    Label,
    Polylines,
    Reason,
    Regions,
    Sample,
    SampleField,
    WorkError,
    Yields,
)
from foxing.formats import decode_image, decode_mask, encode_array, encode_image, encode_mask, serialize_history

_IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_POINTS_TYPE = pa.list_(pa.list_(pa.float32(), 2))
_REGION_SCALAR_TYPES = {
    name: pa.string() if dtype is object else pa.from_numpy_dtype(dtype) for name, (dtype, _) in COLUMNS.items()
}
_REGION_TYPE = pa.struct([*_REGION_SCALAR_TYPES.items(), ("polygon", _POINTS_TYPE), ("baseline", _POINTS_TYPE)])
_STROKE_TYPE = pa.struct([*((name, pa.list_(pa.float64())) for name in "xyt"), ("letter", pa.list_(pa.int32()))])
_LABEL_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), tuple: pa.list_(pa.string())}

Row = dict[str, Any]
"""The encoded values of one sample, by column name."""


@dataclass(frozen=True)
class _Codec:
    """Converts between the value of a field and the value of its column."""

    arrow_type: pa.DataType | None
    """None for the labels, whose type depends on the dataset."""
    encode: Callable[[Any], Any] = lambda value: value
    """Returns None for an empty value."""
    decode: Callable[[Any], Any] = lambda value: value
    """Is not called for a null."""


def build_schema(yields: Yields) -> pa.Schema:
    """Return the schema of a dataset whose ground truth `yields` declares."""
    labels_type = pa.struct([(name, _LABEL_TYPES[label_type]) for name, label_type in sorted(yields.labels.items())])
    columns: dict[str, pa.DataType] = {}
    for field in STORED_FIELDS:
        arrow_type = labels_type if field.encoding is Encoding.LABELS else _get_codec(field).arrow_type
        if field.has_column_per_key:
            columns |= {field.column + key: arrow_type for key in sorted(getattr(yields, field.name))}
        elif not field.is_ground_truth or getattr(yields, field.name):
            columns[field.column] = arrow_type
    features = {name: {"_type": "Image"} for name, arrow_type in columns.items() if arrow_type == _IMAGE_TYPE}
    return pa.schema(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def to_row(sample: Sample) -> Row:
    """Encode every stored field of `sample`. An empty field becomes None."""
    values = {field.name: getattr(sample, field.name) for field in STORED_FIELDS}
    if len(sample.strokes):  # the strokes column also holds their keypoints
        values["strokes"] = np.column_stack([sample.keypoints, sample.strokes])
        values["keypoints"] = sample.keypoints[:0]
    row: Row = {}
    for field in STORED_FIELDS:
        encode = _get_codec(field).encode
        if field.has_column_per_key:
            row |= {field.column + key: encode(value) for key, value in values[field.name].items()}
        else:
            row[field.column] = encode(values[field.name])
    return row


def estimate_row_bytes(row: Row) -> int:
    """Return the approximate size of `row` in memory."""
    blobs = (value.get("bytes", b"") if isinstance(value, dict) else value for value in row.values())
    region_bytes = 2 * row["regions"].polygons.points.nbytes if row["regions"] else 0
    return region_bytes + sum(len(blob) for blob in blobs if isinstance(blob, bytes | str))


def to_table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    """Return `rows` as a table. Raises `WorkError` if they have a column or a label that `schema` lacks."""
    column_names = {name for row in rows for name, value in row.items() if value is not None}
    label_names = {name for row in rows for name in row["labels"] or ()}
    declared_labels = {label.name for label in schema.field("labels").type} if "labels" in schema.names else set()
    undeclared = sorted(column_names - set(schema.names))
    undeclared += [f"the label {name}" for name in sorted(label_names - declared_labels)]
    if undeclared:
        raise WorkError(f"samples have {', '.join(undeclared)}, which no source or step declares in its `Yields`")
    arrays = [
        _encode_regions([row["regions"] or Regions.from_roots() for row in rows])
        if column.name == "regions"
        else pa.array([row.get(column.name) for row in rows], column.type)
        for column in schema
    ]
    return pa.table(arrays, schema=schema)


def from_row(row: pa.RecordBatch, **unstored_fields: Any) -> Sample:
    """Decode `row`, a batch of length 1. `unstored_fields` are the fields of `Sample` that have no column."""
    # Regions stay in Arrow, since converting them to Python objects is slow.
    stored = {
        name: column.flatten() if name == "regions" else column[0].as_py()
        for name, column in zip(row.schema.names, row.columns, strict=True)
    }
    values: dict[str, Any] = {}
    for field in STORED_FIELDS:
        decode = _get_codec(field).decode
        if field.has_column_per_key:
            values[field.name] = {
                name.removeprefix(field.column): decode(value)
                for name, value in stored.items()
                if name.startswith(field.column) and value is not None
            }
        elif not field.is_ground_truth or stored.get(field.column) is not None:
            values[field.name] = decode(stored[field.column])
    pen_points = values.pop("strokes", ())
    if len(pen_points):
        values["keypoints"] = pen_points[:, :2]
        values["strokes"] = pen_points[:, 2:]
    # A null label means "unknown" if it has a reason. Otherwise the label belongs to other samples only.
    values["labels"] = {
        name: value
        for name, value in values.get("labels", {}).items()
        if value is not None or name in values.get("reasons", ())
    }
    return Sample(**values, **unstored_fields)


def _get_codec(field: SampleField) -> _Codec:
    assert field.encoding
    return _CODECS[field.encoding]


def _decode_history(text: str) -> tuple[AppliedStep, ...]:
    return tuple(AppliedStep(step.pop("model"), step) for step in json.loads(text))


def _decode_labels(labels: Mapping[str, Any]) -> dict[str, Label | None]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in labels.items()}


def _encode_strokes(pen_points: Array) -> list[dict[str, Array]] | None:
    """Split `pen_points`, whose columns are x, y, stroke index, time and letter index, into strokes."""
    if not len(pen_points):
        return None
    strokes = np.split(pen_points, np.flatnonzero(np.diff(pen_points[:, 2])) + 1)
    return [
        {"x": x, "y": y, "t": times, "letter": letters.astype(np.int32)}
        for x, y, _, times, letters in map(np.transpose, strokes)
    ]


def _decode_strokes(strokes: list[dict[str, list[float]]]) -> Array:
    """The inverse of `_encode_strokes`."""
    return np.array(
        [
            (x, y, stroke_index, time, letter)
            for stroke_index, stroke in enumerate(strokes)
            for x, y, time, letter in zip(*stroke.values(), strict=True)
        ]
    )


def _encode_reasons(reasons: Mapping[str, Reason]) -> str | None:
    return f"{{{', '.join(map(_serialize_reason, reasons.items()))}}}" if reasons else None


@lru_cache(20_000)
def _serialize_reason(entry: tuple[str, Reason]) -> str:
    """Return the JSON member for `entry`, which is a label's name and its reason."""
    name, reason = entry
    return json.dumps({name: reason._asdict()}, ensure_ascii=False)[1:-1]


def _decode_reasons(text: str) -> dict[str, Reason]:
    return {
        name: Reason(reason["value"], reason["axiom"], tuple(reason["conditions"]), tuple(reason["pieces"]))
        for name, reason in json.loads(text).items()
    }


def _encode_regions(forests: list[Regions]) -> pa.Array:
    """Return the `regions` column of a row group, given the regions of each of its samples."""
    fields = [
        pa.array(np.concatenate([getattr(regions, name) for regions in forests]), arrow_type)
        for name, arrow_type in _REGION_SCALAR_TYPES.items()
    ]
    polygons = Polylines.from_parts([regions.polygons for regions in forests])
    baselines = Polylines.from_parts([regions.baselines for regions in forests])
    for lines in (polygons, baselines):
        points = pa.FixedSizeListArray.from_arrays(lines.points.ravel(), 2)
        fields.append(pa.ListArray.from_arrays(lines.starts.astype(np.int32), points))
    starts = np.cumsum([0, *(regions.row_count for regions in forests)], dtype=np.int32)
    return pa.ListArray.from_arrays(starts, pa.StructArray.from_arrays(fields, fields=list(_REGION_TYPE)))


def _decode_regions(stored: pa.StructArray) -> Regions:
    def to_numpy(values: pa.Array) -> Array:
        return np.array(values.to_numpy(zero_copy_only=False))

    polygons, baselines = (
        Polylines.from_counts(to_numpy(lines.flatten().flatten()), to_numpy(lines.value_lengths()))
        for lines in (stored.field("polygon"), stored.field("baseline"))
    )
    return Regions.from_columns(polygons, baselines, **{name: to_numpy(stored.field(name)) for name in COLUMNS})


_CODECS = {
    Encoding.STRING: _Codec(pa.string()),
    Encoding.FLOAT: _Codec(pa.float64()),
    Encoding.IMAGE: _Codec(
        _IMAGE_TYPE,
        encode=lambda image: {"bytes": encode_image(image)},
        decode=lambda stored: decode_image(stored["bytes"]),
    ),
    Encoding.HISTORY: _Codec(pa.string(), encode=serialize_history, decode=_decode_history),
    # `to_table` converts the regions of a whole row group at once.
    Encoding.REGIONS: _Codec(
        pa.list_(_REGION_TYPE), encode=lambda regions: regions if regions.row_count else None, decode=_decode_regions
    ),
    Encoding.LABELS: _Codec(None, encode=lambda labels: dict(labels) or None, decode=_decode_labels),
    Encoding.REASONS: _Codec(pa.string(), encode=_encode_reasons, decode=_decode_reasons),
    Encoding.KEYPOINTS: _Codec(pa.list_(pa.list_(pa.float64(), 2)), encode=lambda points: points.tolist() or None),
    Encoding.STROKES: _Codec(pa.list_(_STROKE_TYPE), encode=_encode_strokes, decode=_decode_strokes),
    Encoding.MASK: _Codec(
        _IMAGE_TYPE,
        encode=lambda mask: {"bytes": encode_mask(mask)},
        decode=lambda stored: decode_mask(stored["bytes"]),
    ),
    Encoding.ARRAY: _Codec(pa.binary(), encode=encode_array, decode=lambda stored: np.load(BytesIO(stored))),
}
