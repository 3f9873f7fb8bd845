"""COCO: images/<split>/ and annotations/instances_<split>.json."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import ClassVar

from foxing.exporters.base import Exporter, ExportJob
from foxing.exporters.encoded_rows import read_encoded_samples
from foxing.formats import PARTIAL_TEXT, EncodedSample, ObjectAnnotation, compute_polygon_area, extract_objects


class CocoExporter(Exporter):
    """COCO JSON, with boxes and polygons."""

    name: ClassVar[str] = "coco"
    ground_truth_columns: ClassVar[tuple[str, ...]] = ("regions", "text", "labels")

    def write_dataset(self, job: ExportJob) -> None:
        for split in job.dataset.splits:
            samples = read_encoded_samples(job.dataset.where(split), masks_and_maps=False)
            _write_split(job.track_progress(samples), split, job.categories, job.output_directory)


def _write_split(
    samples: Iterable[EncodedSample], split: str, categories: Sequence[str], output_directory: Path
) -> None:
    """Ids start at 1. An ignored region has `iscrowd` set, so COCO's scorer does not count matches with it."""
    for directory in (output_directory / "images" / split, output_directory / "annotations"):
        directory.mkdir(parents=True, exist_ok=True)
    category_records = [
        {"id": category_id, "name": name, "supercategory": ""} for category_id, name in enumerate(categories, 1)
    ]
    header = json.dumps({"info": {"description": "made by foxing"}, "licenses": [], "categories": category_records})
    # Both lists are streamed, so that memory does not grow with the dataset.
    with (
        (output_directory / "annotations" / f"instances_{split}.json").open("w") as file,
        TemporaryFile("w+", dir=output_directory) as annotations_file,
    ):
        file.write(f'{header[:-1]}, "images": [')
        annotation_id = 0
        for image_id, sample in enumerate(samples, 1):
            (output_directory / "images" / split / f"{sample.id}.png").write_bytes(sample.png)
            image = {"id": image_id, "file_name": f"{sample.id}.png", "width": sample.size[0], "height": sample.size[1]}
            labels = {"labels": sample.metadata["labels"]} if sample.metadata["labels"] else {}
            file.write(",\n" * (image_id > 1) + json.dumps(image | labels))
            first_id = annotation_id + 1
            for annotation_id, annotation in enumerate(extract_objects(sample, categories), first_id):
                parent = {"parent_id": first_id + annotation.parent} if annotation.parent >= 0 else {}
                ids = {"id": annotation_id, "image_id": image_id, **parent}
                annotations_file.write(",\n" * (annotation_id > 1) + json.dumps(ids | _to_coco_annotation(annotation)))
        file.write('], "annotations": [')
        annotations_file.seek(0)
        shutil.copyfileobj(annotations_file, file)
        file.write("]}\n")


def _to_coco_annotation(annotation: ObjectAnnotation) -> dict[str, object]:
    optional_fields = {
        "text": annotation.text,
        "label": annotation.label,
        "baseline": annotation.baseline.ravel().tolist(),
    }
    optional_fields[PARTIAL_TEXT] = annotation.partial_text
    return {
        "category_id": annotation.category + 1,
        "bbox": annotation.box,
        "area": compute_polygon_area(annotation.polygon),
        "segmentation": [annotation.polygon.ravel().tolist()],
        "iscrowd": int(annotation.ignore),
        **{name: value for name, value in optional_fields.items() if value},
    }
