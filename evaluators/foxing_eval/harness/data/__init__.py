"""Evaluation data: a foxing dataset, a directory of annotated images, a `datasets` dataset or a list."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.dataset import Dataset, fetched, is_hub_id, open_dataset
from foxing.formats import MANIFEST
from foxing.recipes import find_built_in_recipes
from foxing.runtime import is_url
from foxing.sources import is_column_dataset, open_columns
from foxing_eval.harness.data.base import EvaluationData, SampleDecoder
from foxing_eval.harness.data.directory import DirectoryData
from foxing_eval.harness.data.generated import GeneratedData
from foxing_eval.harness.data.in_memory import InMemoryData
from foxing_eval.harness.data.tabular import TabularData
from foxing_eval.tasks import Task

__all__ = ["DirectoryData", "EvaluationData", "GeneratedData", "InMemoryData", "SampleDecoder", "open_data"]


def open_data(dataset: Any, columns: Mapping[str, str] | None = None, task: Task | None = None) -> EvaluationData:
    """Open `dataset` for evaluation.

    Args:
        dataset: A path, URL, Hub id, dataset object or list of samples.
        columns: The dataset column, or mask subdirectory, of each role.
        task: The task, which may load its own file format.
    """
    if isinstance(dataset, EvaluationData):
        return dataset
    if isinstance(dataset, Dataset):
        return GeneratedData(dataset)
    if isinstance(dataset, list | tuple):
        return InMemoryData.from_items(dataset)
    if not isinstance(dataset, str | os.PathLike):
        return TabularData(None, open_columns(dataset, columns or {}))
    if isinstance(dataset, str) and is_url(dataset) and not dataset.startswith("hf://"):
        return GeneratedData(open_dataset(dataset))
    path = Path(fetched(str(dataset)) if is_hub_id(dataset) else dataset)
    if path.suffix == ".toml" or (not path.exists() and str(path) in find_built_in_recipes()):
        raise InputError(f"{path}: is a recipe; make its dataset first, with `foxing generate {path} --out DIR`")
    if (path / MANIFEST).is_file():
        return GeneratedData(open_dataset(path))
    if task and (examples := task.load_examples(path)) is not None:
        return InMemoryData.from_items(examples, path)
    return (
        TabularData(path, open_columns(path, columns or {}))
        if is_column_dataset(path)
        else DirectoryData.from_path(path, columns or {})
    )
