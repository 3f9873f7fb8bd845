"""YOLO: images/<split>/, labels/<split>/ and data.yaml, with boxes or with segments."""

import logging
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import ClassVar

import numpy as np
import yaml

from foxing.core import InputError
from foxing.dataset import Dataset
from foxing.exporters.base import Exporter, ExportJob
from foxing.exporters.encoded_rows import read_encoded_samples
from foxing.formats import EncodedSample, extract_objects

VALIDATION = "validation"
VALIDATION_FRACTION = 0.1
_VALIDATION_NAMES = (VALIDATION, "val", "valid", "dev")

_log = logging.getLogger("foxing")


class YoloExporter(Exporter):
    """YOLO labels with boxes, and a data.yaml for Ultralytics."""

    name: ClassVar[str] = "yolo"
    ground_truth_columns: ClassVar[tuple[str, ...]] = ("regions",)
    writes_segments: ClassVar[bool] = False

    def write_dataset(self, job: ExportJob) -> None:
        dataset = job.dataset
        training_split = find_training_split(dataset.splits)
        held_out = set[str]()
        if training_split and not find_validation_split(dataset.splits):
            held_out = _hold_out_sources(dataset, training_split)
        for split in dataset.splits:
            for sample in job.track_progress(read_encoded_samples(dataset.where(split), masks_and_maps=False)):
                is_held_out = split == training_split and str(sample.metadata["source"]) in held_out
                output_split = VALIDATION if is_held_out else split
                write_yolo_sample(sample, output_split, job.categories, job.output_directory, self.writes_segments)
        output_splits = [*dataset.splits, VALIDATION] if held_out else dataset.splits
        write_yolo_index(output_splits, job.categories, job.output_directory)


class YoloSegmentsExporter(YoloExporter):
    """YOLO labels with polygons, and a data.yaml for Ultralytics."""

    name: ClassVar[str] = "yolo-segments"
    writes_segments: ClassVar[bool] = True


def _hold_out_sources(dataset: Dataset, training_split: str) -> set[str]:
    """Return the source ids of `training_split` whose samples form the validation split that `dataset` lacks."""
    columns = dataset.where(training_split).read_column("source_id")
    source_ids = {str(name) for column in columns for name in column.to_pylist()}
    if len(source_ids) < 2:  # without `val`, Ultralytics fails or validates on the test set, depending on its version
        raise InputError(
            f"{dataset.directory}: YOLO needs a validation set, and the {training_split} split has only one source; "
            "generate from more pages, or add `validation` to the recipe's splits"
        )
    held_out = select_validation_sources(source_ids)
    _log.warning(f"val holds {len(held_out)} of the {len(source_ids)} sources of the {training_split} split")
    return held_out


def find_validation_split(splits: Sequence[str]) -> str | None:
    """Return the member of `splits` that becomes `val`, if there is one."""
    return next((name for name in _VALIDATION_NAMES if name in splits), None)


def find_training_split(splits: Sequence[str]) -> str | None:
    """Return the member of `splits` that becomes `train`: never a test or validation split."""
    candidates = [name for name in splits if "test" not in name and name not in _VALIDATION_NAMES]
    return "train" if "train" in candidates else next(iter(candidates), None)


def select_validation_sources(source_ids: Iterable[str]) -> set[str]:
    """Return about `VALIDATION_FRACTION` of the `source_ids`, of which there must be two or more.

    An id is selected by its own hash, so a larger dataset reassigns none, except to keep each side non-empty.
    """
    hashes = {name: int.from_bytes(sha256(name.encode()).digest()[:8]) / 2**64 for name in set(source_ids)}
    ranked = sorted(hashes, key=hashes.__getitem__)
    selected_count = sum(value < VALIDATION_FRACTION for value in hashes.values())
    return set(ranked[: min(max(selected_count, 1), len(ranked) - 1)])


def write_yolo_sample(
    sample: EncodedSample, split: str, categories: Sequence[str], output_directory: Path, segments: bool
) -> None:
    """Write the image and the labels of `sample` below `output_directory`, in the subdirectories of `split`.

    `categories` are the class names. `segments` selects polygons instead of boxes. Ignored regions are omitted.
    """
    for directory in ("images", "labels"):
        (output_directory / directory / split).mkdir(parents=True, exist_ok=True)
    lines = []
    for annotation in (annotation for annotation in extract_objects(sample, categories) if not annotation.ignore):
        low = annotation.polygon.min(0)
        high = annotation.polygon.max(0)
        fractions = (
            (annotation.polygon if segments else np.array([(low + high) / 2, high - low])) / sample.size
        ).ravel()
        lines.append(f"{annotation.category}{' %.6f' * len(fractions) % tuple(fractions.tolist())}\n")
    (output_directory / "images" / split / f"{sample.id}.png").write_bytes(sample.png)
    (output_directory / "labels" / split / f"{sample.id}.txt").write_text("".join(lines))


def write_yolo_index(splits: Sequence[str], categories: Sequence[str], output_directory: Path) -> None:
    """Write data.yaml for `splits` in `output_directory`. Ultralytics requires the keys `train` and `val`."""
    roles = {"train": find_training_split(splits), "val": find_validation_split(splits)}
    roles |= {split: split for split in splits if split not in (*roles, *roles.values())}
    index: dict[str, object] = {role: split and f"images/{split}" for role, split in roles.items()}
    index |= {"nc": len(categories), "names": dict(enumerate(categories))}
    (output_directory / "data.yaml").write_text(
        yaml.safe_dump(index, sort_keys=False, allow_unicode=True), encoding="utf-8"
    )
