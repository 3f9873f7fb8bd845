"""Checksums of a sample's input and ground truth, by which runs on the same data are recognised."""

import json
import pickle
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np
from isal import isal_zlib

from foxing.core import SAMPLE_FIELDS, Array, Sample
from foxing_eval.tasks import Example

SIGNATURE_LENGTH = 4
"""The length of an image's signature."""

NON_TRUTH_FIELDS = frozenset({"input", *(field.name for field in SAMPLE_FIELDS if not field.is_ground_truth)})
"""Every other field of a `Sample` or an `Example` is ground truth, including any that is added later."""

_PROBE_COUNT = 4096


def compute_input_checksum(item: Sample | Example) -> int:
    """The CRC-32 of the image or other input of `item`."""
    if isinstance(item, Example):
        return zlib.crc32(pickle.dumps(item.input, 4))
    return _checksum_arrays([item.image])


def compute_truth_checksum(item: Sample | Example) -> int:
    """The CRC-32 of every ground-truth field of `item`. Empty fields do not contribute, so adding one changes none."""
    checksum = 0
    for field in fields(item):
        value = getattr(item, field.name)
        if field.name not in NON_TRUTH_FIELDS and not _is_empty(value):
            for chunk in _serialize_value((field.name, value)):
                checksum = isal_zlib.crc32(chunk, checksum)
    return checksum


def compute_legacy_truth_checksum(item: Sample | Example) -> int:
    """The only checksum in older runs and baselines. It omits keypoints, maps and `ignore`, and must not change."""
    if isinstance(item, Example):
        return _checksum_arrays([], repr((item.text, item.labels)))
    regions = item.regions
    text = repr((item.text, item.labels, regions.kind.tolist(), regions.text.tolist(), regions.label.tolist()))
    return _checksum_arrays([regions.polygons.points, regions.baselines.points, *item.masks.values()], text)


def compute_image_signature(item: Sample | Example) -> list[float]:
    """Random projections of the image of `item`, which change with its content and hardly at all with rounding."""
    if isinstance(item, Example):
        return [0.0] * SIGNATURE_LENGTH
    stride = 1 + item.image.size // _PROBE_COUNT | 1
    probes = item.image.ravel()[::stride][:_PROBE_COUNT].astype(np.float32)
    projections = _get_projection_signs()[:, : len(probes)] @ probes / np.sqrt(len(probes))
    signature: list[float] = projections.astype(float).round(1).tolist()
    return signature


def _is_empty(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return not value.size
    return value is None or (isinstance(value, Mapping | tuple | list) and not value)


def _serialize_value(value: Any) -> Iterator[bytes | memoryview]:
    """Bytes that depend on the content of `value` alone: not on key order, memory layout or the sign of a NaN."""
    if isinstance(value, np.ndarray):
        yield f"{value.dtype.str}{value.shape}".encode()
        if value.dtype == object:
            yield json.dumps(value.tolist(), default=str).encode()
        else:
            canonical = np.where(np.isnan(value), np.nan, value) if value.dtype.kind == "f" else value
            yield canonical.ravel().view(np.uint8).data
    elif is_dataclass(value):
        yield from _serialize_value({field.name: getattr(value, field.name) for field in fields(value)})
    elif isinstance(value, Mapping):
        yield from _serialize_value(sorted(value.items(), key=lambda entry: str(entry[0])))
    elif isinstance(value, tuple | list):
        yield f"[{len(value)}]".encode()
        for element in value:
            yield from _serialize_value(element)
    else:
        yield ascii(value.item() if isinstance(value, np.generic) else value).encode() + b","


def _checksum_arrays(arrays: list[Array], text: str = "") -> int:
    checksum = zlib.crc32(text.encode())
    for array in arrays:
        checksum = isal_zlib.crc32(array.ravel().view(np.uint8).data, checksum)
    return checksum


@cache
def _get_projection_signs() -> Array:
    """Derived from a checksum, since numpy does not promise the same random numbers in every release."""
    indexes = range(_PROBE_COUNT)
    bits = [
        [zlib.crc32(str(row + index * index).encode()) >> 7 & 1 for index in indexes] for row in range(SIGNATURE_LENGTH)
    ]
    return np.array(bits, np.float32) * 2 - 1
