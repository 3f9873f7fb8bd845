"""Validates the output directory and the class labels for descriptor and feedback studies."""

import os
from pathlib import Path

from foxing.core import InputError
from foxing.runtime import require_empty_directory
from foxing_eval.harness import EvaluationData
from foxing_eval.tasks import find_class_label, format_class_name


def validate_output_directory(out: str | os.PathLike[str] | None, file_name: str, overwrite: bool) -> None:
    """Require that `out` is empty, or that it contains the study `file_name` and `overwrite` is set."""
    if out and not Path(out, file_name).is_file():
        require_empty_directory(Path(out))
    elif out and not overwrite:
        raise InputError(f"{out}: contains a study; choose another directory, or pass --overwrite")


def read_class_names(data: EvaluationData, label: str | None) -> list[str]:
    """Return the class name of each sample in `data`, from `label` or else the default class label."""
    if not any(data.iter_labels()):
        raise InputError(f"{data.name}: has no labels; put each class in a subdirectory, or list them in metadata.csv")
    label = find_class_label(label, data)
    values = [labels.get(label) for labels in data.iter_labels()]
    if None in values:
        raise InputError(f"{data.name}: {list(data.iter_ids())[values.index(None)]} has no label {label!r}")
    return list(map(format_class_name, values))
