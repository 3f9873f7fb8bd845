"""Converts COCO JSON detections to prediction entries."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from foxing.core import InputError
from foxing.dataset import open_dataset
from foxing.exporters import CocoExporter
from foxing_eval.harness.data import EvaluationData, GeneratedData
from foxing_eval.harness.prediction_files import read_json
from foxing_eval.harness.predictions import PredictionEntry
from foxing_eval.tasks import Task


def is_coco(document: Any) -> bool:
    """Return whether the parsed JSON `document` is a COCO dataset or a COCO results list."""
    if isinstance(document, dict):
        return isinstance(document.get("annotations"), list)
    return isinstance(document, list) and all(isinstance(item, dict) and "category_id" in item for item in document[:1])


def iter_coco_entries(
    document: Any, path: Path, index_path: Path | None, data: EvaluationData, task: Task
) -> Iterator[PredictionEntry]:
    """Yield one entry per annotation of `document`, which was read from `path`.

    Image and category ids are resolved by the COCO file `index_path`, or else by `document`, or else as an export
    of `data` for `task` would assign them.
    """
    index_document = (
        read_json(index_path)
        if index_path
        else document
        if isinstance(document, dict) and "images" in document
        else None
    )
    try:
        images, categories = (
            _derive_export_id_mappings(path, data, task)
            if index_document is None
            else _read_id_mappings(index_document)
        )
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{index_path or path}: not a COCO file with images and categories: it lacks {error}"
        ) from error
    for item_number, annotation in enumerate(document["annotations"] if isinstance(document, dict) else document, 1):
        if not isinstance(annotation, dict) or not all(
            isinstance(annotation.get(required_key), int | str) for required_key in ("image_id", "category_id")
        ):
            raise InputError(f"{path}, item {item_number}: a result needs an image_id and a category_id")
        if (label := categories.get(str(annotation["category_id"]))) is None:
            raise InputError(
                f"{path}, item {item_number}: there is no category {annotation['category_id']}; they are {categories}"
            )
        shape = {key: annotation[key] for key in ("bbox", "score", "segmentation") if key in annotation}
        yield (
            images.get(str(annotation["image_id"]), f"{annotation['image_id']}"),
            f"item {item_number}",
            [{"label": label, **shape}],
        )


def _read_id_mappings(coco: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    images = {str(image["id"]): str(image["file_name"]) for image in coco["images"]}
    return images, {str(category["id"]): str(category["name"]) for category in coco["categories"]}


def _derive_export_id_mappings(path: Path, data: EvaluationData, task: Task) -> tuple[dict[str, str], dict[str, str]]:
    """Return the image and category ids that `foxing export --format coco` assigns within one split."""
    if not isinstance(data, GeneratedData) or len(data.splits) > 1:
        raise InputError(f"{path}: numbers its images and categories; give the COCO file that names them, with --coco")
    names = CocoExporter().select_categories(open_dataset(data.dataset.directory), getattr(task, "kinds", ()))
    return {str(coco_id): name for coco_id, name in enumerate(data.iter_ids(), 1)}, {
        str(coco_id): name for coco_id, name in enumerate(names, 1)
    }
