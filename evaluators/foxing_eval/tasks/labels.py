"""Shared by the label tasks: label selection, class name normalisation and counterfactual pairs."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np

from foxing.core import InputError, Sample, suggest_name
from foxing.sources import normalise_name
from foxing_eval.tasks.base import DataView, Malformed
from foxing_eval.tasks.numerals import parse_number
from foxing_eval.tasks.tally import Measure, Tally

_DEFAULT_CLASS_LABELS = ("type", "label", "class", "category", "folder")
_BOOLEAN_STRINGS = {"true": True, "yes": True, "y": True, "x": True, "false": False, "no": False, "n": False, "": False}


def find_class_label(requested: str | None, data: DataView) -> str:
    """Return the name of the label of `data` that holds each sample's class: `requested`, or else a default."""
    names = list({name: None for labels in data.iter_labels() for name in labels})
    if requested is not None and (matched := match_known_name(requested, tuple(names))) in names:
        return matched
    if requested is not None:
        raise InputError(f"label: the samples have no label {requested!r}; {suggest_name(requested, names)}")
    if default := next(
        (name for name in _DEFAULT_CLASS_LABELS if name in names), names[0] if len(names) == 1 else None
    ):
        return default
    raise InputError(
        f"label: name the class's label, by --label or classification:label=NAME; {suggest_name('', names)}"
    )


def format_class_name(value: object) -> str:
    """Convert `value` to a class name. True becomes `true`, and 3.0 becomes `3`."""
    scalar = value.item() if isinstance(value, np.generic) else value
    if isinstance(scalar, bool):
        return str(scalar).lower()
    return str(int(scalar) if isinstance(scalar, float) and scalar.is_integer() else scalar)


def match_known_name(name: str, known: tuple[str, ...]) -> str:
    """Return the unique name in `known` that equals `name` except for case and whitespace, or else `name`."""
    name_index = _index_known_names(known)
    return name_index.get(name) or name_index.get(f" {normalise_name(name)}") or name


def parse_boolean(value: Any) -> bool:
    """Convert a boolean, a probability or a string of either to a boolean."""
    if isinstance(value, str) and normalise_name(value) in _BOOLEAN_STRINGS:
        return _BOOLEAN_STRINGS[normalise_name(value)]
    try:
        if 0 <= (probability := parse_number(value)) <= 1:
            return probability >= 0.5
    except (TypeError, ValueError):
        pass
    raise Malformed(f"{value!r} is neither true, false nor a probability")


def compute_pair_id(sample: Sample) -> int:
    """Return an id that is equal for the two scenes of a counterfactual pair."""
    return hash_name(f"{sample.source_id} {[(step.name, step.values.get('level')) for step in sample.history]}")


def hash_name(name: str) -> int:
    """Hash `name` to 48 bits, which a float represents exactly."""
    return int.from_bytes(blake2b(name.encode(errors="replace"), digest_size=6).digest())


def make_pair_row(pair: int, value: bool, is_correct: bool) -> Mapping[str, Iterable[Iterable[float]]]:
    return {"pairs": [[pair, int(value), int(is_correct)]]}


def _compute_pair_consistency(tally: Tally) -> float | None:
    pairs, values, is_correct = np.reshape(tally.rows.get("pairs", ()), (-1, 3)).T
    pair_indexes = np.unique(pairs, return_inverse=True)[1]
    row_counts, true_counts, error_counts = (
        np.bincount(pair_indexes, weights) for weights in (None, values, 1 - is_correct)
    )
    flipped = (true_counts > 0) & (true_counts < row_counts)
    return float(np.mean(error_counts[flipped] == 0)) if flipped.any() else None


CONSISTENCY = Measure("pairs right", _compute_pair_consistency)


@lru_cache(16)
def _index_known_names(known: tuple[str, ...]) -> dict[str, str | None]:
    """Map exact and case-folded names to known names. Folded keys start with a space, to avoid collisions."""
    name_index: dict[str, str | None] = {name: name for name in known}
    for name in known:
        name_index[f" {normalise_name(name)}"] = None if f" {normalise_name(name)}" in name_index else name
    return name_index
