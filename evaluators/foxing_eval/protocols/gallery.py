"""Loads the clean symbol models that the descriptor protocol compares noisy samples with."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from foxing.core import Array, InputError, Sample
from foxing.formats import SOURCE_DIRECTORY, read_frame, read_text, to_page_array
from foxing.rendering import read_model_image
from foxing.sources import MODEL_INDEX_FILE_NAME, find_model_files
from foxing_eval.harness import EvaluationData
from foxing_eval.tasks import format_class_name

Models = str | os.PathLike[str] | Mapping[str, Array] | None
_SVG_SIDE = 512


def load_gallery(models: Models, data: EvaluationData) -> dict[str, Array]:
    """Return each model's image by name. If `models` is None, use those that the `symbols` source stored in `data`."""
    if isinstance(models, Mapping):
        images = {format_class_name(name): Sample(image).image for name, image in models.items()}
    else:
        files = _find_stored_models(data) if models is None else find_model_files(Path(models))
        images = {
            name: read_model_image(path, _SVG_SIDE)
            if path.suffix.lower() == ".svg"
            else to_page_array(read_frame(path)[0])
            for name, path in files.items()
        }
    if len(images) < 2:
        raise InputError("models: two or more are required")
    return images


def _find_stored_models(data: EvaluationData) -> dict[str, Path]:
    if not data.path or not (index_path := data.path / SOURCE_DIRECTORY / MODEL_INDEX_FILE_NAME).is_file():
        raise InputError(
            f"{data.name}: contains no models; give --models, a directory with an image named after each class"
        )
    try:
        return {
            name: index_path.parent / "models" / Path(file).name
            for name, file in json.loads(read_text(index_path)).items()
        }
    except (json.JSONDecodeError, AttributeError, TypeError) as error:
        raise InputError(f"{index_path}: is corrupt ({error}); generate the dataset again") from error
