"""Reads one prediction from a file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from foxing.core import InputError, get_image_size
from foxing.formats import (
    ANNOTATION_SUFFIXES,
    get_image_suffixes,
    normalize_transcription,
    read_annotation,
    read_frame,
    read_text,
)


def read_prediction_file(path: Path, input: Any) -> Any:
    """Read `path` by its suffix, as an image, an array, regions, JSON or text. Regions must match `input` in size."""
    suffix = path.suffix.lower()
    if suffix in get_image_suffixes():
        return read_frame(path)[0]
    if suffix in ANNOTATION_SUFFIXES:
        size = get_image_size(input if isinstance(input, np.ndarray) else input.image)
        if not (page := read_annotation(path, size)):
            raise InputError(f"{path}: is not PAGE, ALTO or hOCR")
        if page.size != size:
            raise InputError(f"{path}: is for an image of {page.size[0]}×{page.size[1]}, not {size[0]}×{size[1]}")
        return page.regions
    if suffix == ".npy":
        try:
            return np.array(np.load(path, "r"))  # memory-mapped, so a corrupt header cannot exhaust memory
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path}: not an array of numbers ({error})") from error
    return read_json(path) if suffix == ".json" else normalize_transcription(read_text(path))


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text, object_pairs_hook=_reject_conflicting_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _reject_conflicting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object. By default, `json` would silently keep the last value of a duplicate key."""
    if len(mapping := dict(pairs)) < len(pairs) and (
        key := next((name for name, value in pairs if mapping[name] != value), None)
    ):
        raise ValueError(f"the key {key!r} has two different values")
    return mapping
