"""A sample whose images are encoded, so that an export can copy them without decoding."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from foxing.core import SAMPLE_FIELDS, AppliedStep, Array, Encoding, InputError, Regions, Sample, Size
from foxing.formats.png import encode_image, encode_mask

_JSON_FIELDS = sorted(
    ((field.json_key, field) for field in SAMPLE_FIELDS if field.json_key), key=lambda entry: entry[0].position
)
_JSON_CONVERTERS: dict[Encoding | None, Callable[[Any], Any]] = {
    Encoding.HISTORY: lambda history: json.loads(serialize_history(history)),
    Encoding.KEYPOINTS: lambda points: [xy if np.isfinite(xy).all() else None for xy in points.tolist()] or None,
    Encoding.STROKES: lambda strokes: np.where(np.isfinite(strokes), strokes, np.array(None)).tolist() or None,
    Encoding.REASONS: lambda reasons: {name: reason._asdict() for name, reason in reasons.items()} or None,
}
"""For the encodings whose values are not JSON-serializable as they are."""


@dataclass(frozen=True)
class EncodedSample:
    """A `Sample` with its image and masks as PNG files, and its maps as `.npy` files."""

    id: str
    png: bytes
    regions: Regions
    text: str | None
    metadata: Mapping[str, Any]
    """The remaining fields, as JSON-serializable values."""
    masks: Mapping[str, bytes]
    maps: Mapping[str, bytes]

    @classmethod
    def from_sample(cls, sample: Sample) -> "EncodedSample":
        return cls(
            id=sample.id or "",
            png=encode_image(sample.image),
            regions=sample.regions,
            text=sample.text,
            metadata=_build_metadata(sample),
            masks={name: encode_mask(mask) for name, mask in sample.masks.items()},
            maps={name: encode_array(array) for name, array in sample.maps.items()},
        )

    @property
    def size(self) -> Size:
        """The width and height, from the PNG header."""
        if self.png[12:16] != b"IHDR":
            raise InputError(f"{self.id}: its PNG image is corrupt")
        return int.from_bytes(self.png[16:20]), int.from_bytes(self.png[20:24])

    @property
    def key(self) -> str:
        """The id without dots, for tools in which a file's extension starts at the first dot."""
        return self.id.replace(".", ",")


def serialize_history(history: Iterable[AppliedStep]) -> str:
    """Return `history` as a JSON array, with one object for each step."""
    steps = [{"model": step.name, **step.values} for step in history]
    return json.dumps(steps, ensure_ascii=False, allow_nan=False, default=lambda value: value.tolist())


def encode_array(array: Array) -> bytes:
    """Return `array` as the bytes of a `.npy` file."""
    buffer = BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _build_metadata(sample: Sample) -> dict[str, Any]:
    metadata = {}
    for key, field in _JSON_FIELDS:
        value = getattr(sample, field.name)
        if convert := _JSON_CONVERTERS.get(field.encoding):
            value = convert(value)
        if value is not None or key.is_nullable:
            metadata[key.name] = value
    return metadata
