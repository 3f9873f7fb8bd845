"""The detection and layout tasks: locating objects or page regions."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import index
from typing import Any, ClassVar, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, OneOrMany, RegionKind, Sample, Size, get_image_size
from foxing.formats import ANNOTATION_SUFFIXES, parse_run_lengths
from foxing.ground_truth import find_added_text_rows, propagate_ignore
from foxing.sources import normalise_name
from foxing_eval.metrics.detection import (
    AREA_RANGES,
    IOU_THRESHOLDS,
    compute_average_precision_and_recall,
    compute_box_overlaps,
    match_detections,
)
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import Malformed, Question, Task, Visualization
from foxing_eval.tasks.prediction_parsing import (
    make_type_error,
    parse_numeric_array,
    parse_outline,
    parse_points,
    parse_shape_list,
)
from foxing_eval.tasks.tally import Measure, Tally

_DEGRADATION_KINDS = (RegionKind.DARK_SPOT, RegionKind.LIGHT_SPOT)
_UNSCORED_KINDS = (RegionKind.SCENE, RegionKind.VISIBLE_PART, RegionKind.GLYPH, *_DEGRADATION_KINDS)
_SCORE_KEYS = ("score", "confidence", "conf", "probability", "prob")
_EXTRA_FALSE_POSITIVES = 10  # of one category in one image, beyond its number of objects
_MIN_STAMP_OVERLAP = 0.5  # a detection with at least this fraction inside a stamp is not a false positive


class _TrueObject(NamedTuple):
    label: str
    polygon: Array
    crowd: bool


def _make_coco_metric(
    title: str, size: str = "all", overlaps: range = range(len(IOU_THRESHOLDS)), recall: bool = False
) -> Measure:
    def compute_metric(tally: Tally) -> float | None:
        object_counts = {
            key.partition(" ")[2]: count for key, count in tally.sums.items() if key.startswith(f"{size} ")
        }
        values = []
        for label, count in object_counts.items():
            rows = np.reshape(tally.rows.get(label, ()), (-1, 3))
            failure_penalty = int(tally["false_in_every_class"] + tally[f"failed {label}"])
            if count:
                values.append(
                    compute_average_precision_and_recall(rows, count, size, overlaps, failure_penalty)[recall]
                )
        return float(np.mean(values)) if values else None

    return Measure(title, compute_metric)


@dataclass(frozen=True)
class _DetectionTruth:
    objects: list[_TrueObject]
    size: Size
    stamps: Sequence[Array] = ()


class Detection(Task):
    """Input: an image. Prediction: a list of objects with a `label`, a `box` or `polygon`, and a `score`. COCO's AP."""

    name: ClassVar[str] = "detection"
    needs: ClassVar[str] = "regions"
    columns: ClassVar[tuple[str, ...]] = ("regions",)
    suffixes: ClassVar[tuple[str, ...]] = (".json", *ANNOTATION_SUFFIXES)
    has_row_per_object: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = {
        "ap": _make_coco_metric("AP"),
        "ap50": _make_coco_metric("AP50", overlaps=range(1)),
        "ap75": _make_coco_metric("AP75", overlaps=range(5, 6)),
        **{f"ap_{size}": _make_coco_metric(f"AP {size}", size) for size in ("small", "medium", "large")},
        "ar": _make_coco_metric("AR", recall=True),
    }

    kinds: OneOrMany[str] = ()
    """The categories to score. Default: all in the ground truth."""
    overlap: Literal["box", "mask"] = "box"
    """Whether IoU is computed on boxes, or on the pixels of polygons and masks."""
    max_detections: int | None = Field(default=None, ge=1)
    """The maximum number of detections scored per category and image. COCO's 100 is too few for a page's words."""

    def get_category(self, kind: str, role: str | None, nested: bool) -> str | None:
        """Return a region's category, or None if it is not scored: the label of a scene object, or else `kind`."""
        return role if kind == RegionKind.PIECE else kind if self.kinds or kind not in _UNSCORED_KINDS else None

    def questions(self, sample: Sample) -> Iterator[Question]:
        regions = sample.regions
        objects = []
        ignored = propagate_ignore(regions)
        for row, kind in enumerate(regions.kind):
            if self._is_scored(label := self.get_category(kind, regions.label[row], regions.parent[row] >= 0)):
                polygon = np.clip(regions.polygons[row].astype(float), 0, sample.size)
                if np.ptp(polygon, axis=0).all():
                    objects.append(_TrueObject(normalise_name(str(label)), polygon, bool(ignored[row])))
        # a sample with only degradation regions was never annotated
        if not set(regions.kind) <= set(_DEGRADATION_KINDS):
            stamps = [regions.polygons[row].astype(float) for row in find_added_text_rows(regions)]
            yield Question(sample.image, _DetectionTruth(objects, sample.size, stamps))

    def check(self, prediction: Any, input: Array) -> list[dict[str, Any]]:
        if isinstance(prediction, Mapping) and "boxes" in prediction:  # parallel lists, as torchvision gives them
            count = len(prediction["boxes"])
            columns = (
                prediction["boxes"],
                prediction.get("labels", [None] * count),
                prediction.get("scores", [1] * count),
            )
            prediction = [dict(zip(("box", "label", "score"), row, strict=True)) for row in zip(*columns, strict=True)]
        detections = (self._parse_detection(detection, input) for detection in parse_shape_list(prediction))
        return [detection for detection in detections if detection]

    def tally(self, truth: _DetectionTruth, prediction: list[dict[str, Any]] | None) -> Tally:
        objects_by_label = defaultdict[str, list[_TrueObject]](list)
        detections_by_label = defaultdict[str, list[dict[str, Any]]](list)
        for true_object in truth.objects:
            objects_by_label[true_object.label].append(true_object)
        for detection in sorted(prediction or (), key=lambda detection: -detection["score"]):
            detections_by_label[normalise_name(detection["label"])].append(detection)
        sums = dict[str, float]()
        rows = dict[str, Any]()
        # A prediction's false positives count up to a limit. A failure gets that many, at the highest confidence.
        extra_false_positives = self.max_detections or _EXTRA_FALSE_POSITIVES
        if prediction is None:
            sums["false_in_every_class"] = extra_false_positives
        stamps = [_TrueObject("", polygon, True) for polygon in truth.stamps]
        for label in filter(self._is_scored, {**objects_by_label, **detections_by_label}):
            detections = detections_by_label[label][: self.max_detections]
            objects = objects_by_label[label] + stamps
            crowd = np.array([instance.crowd for instance in objects], bool)
            areas = np.array([_compute_area(instance.polygon) for instance in objects])
            object_count = 0 if self.max_detections else int(np.count_nonzero(~crowd))
            if detections:
                overlaps, predicted_areas = self._compute_overlaps(detections, objects, crowd, truth.size)
                stamp_overlaps = overlaps[:, len(objects_by_label[label]) :]
                stamp_overlaps[stamp_overlaps >= _MIN_STAMP_OVERLAP] = 1
            else:
                overlaps = np.zeros((0, len(objects)))
                predicted_areas = np.zeros(0)
            bits, counts = match_detections(
                overlaps, predicted_areas, areas, crowd, object_count + extra_false_positives
            )
            sums |= {
                f"{size} {label}": count for size, count in zip(AREA_RANGES, counts.tolist(), strict=True) if count
            }
            if prediction is None:
                sums[f"failed {label}"] = object_count
            elif detections:
                rows[label] = np.column_stack([[detection["score"] for detection in detections], bits])
        return Tally(sums, rows)

    def visualize_prediction(self, question: Question, prediction: list[dict[str, Any]] | None) -> Visualization:
        truth = [true_object.polygon for true_object in question.truth.objects]
        detections = sorted(
            (detection for detection in prediction or () if self._is_scored(detection["label"])),
            key=lambda detection: -detection["score"],
        )
        overlay = overlays.draw_outlines(
            overlays.fade_image(question.input),
            truth,
            [detection["polygon"] for detection in detections[: 2 * len(truth)]],
        )
        return Visualization(overlay, legend=overlays.OUTLINE_LEGEND)

    def get_class_name_sets(self, tally: Tally) -> tuple[Collection[str], Collection[str]]:
        return {key.partition(" ")[2] for key in tally.sums if " " in key}, tally.rows

    def _is_scored(self, label: str | None) -> bool:
        return label is not None and (
            not self.kinds or label in self.kinds or normalise_name(label) in map(normalise_name, self.kinds)
        )

    def _parse_detection(self, detection: Any, image: Array) -> dict[str, Any] | None:
        if not isinstance(detection, Mapping):
            raise make_type_error(detection, "a dict with a label, a box and a score, for each detection")
        label = next((detection[key] for key in ("label", "category", "class") if detection.get(key) is not None), None)
        if (
            "nested" in detection
            and (label := self.get_category(detection["kind"], detection["role"], detection["nested"])) is None
        ):
            return None
        if not detection:  # a table row with only an id
            return None
        if label is None and len(self.kinds) == 1:
            label = self.kinds[0]
        if isinstance(label, int | np.integer) and 0 <= label < len(self.kinds):
            label = self.kinds[label]
        if not isinstance(label, str):
            raise Malformed(f"a detection has the label {label!r}; give a name, or list the names under `kinds`")
        segmentation = _parse_segmentation(detection["segmentation"], image) if detection.get("segmentation") else None
        if (polygon := parse_outline(detection)) is None and segmentation:
            from foxing_eval.metrics.masks import compute_segmentation_box

            polygon = parse_outline({"bbox": compute_segmentation_box(segmentation, get_image_size(image))})
        if polygon is None:
            raise Malformed("a detection has no box, bbox or polygon")
        score = float(
            parse_numeric_array([next((detection[key] for key in _SCORE_KEYS if key in detection), 1)], "a score")[0]
        )
        parsed = {"label": label, "score": score, "polygon": polygon.tolist()}
        return parsed | ({"segmentation": segmentation} if segmentation else {})

    def _compute_overlaps(
        self, detections: list[dict[str, Any]], objects: list[_TrueObject], crowd: Array, size: Size
    ) -> tuple[Array, Array]:
        """Return the IoU of each detection with each true object, and the areas of the detections."""
        if self.overlap == "box":
            boxes = _compute_boxes([np.array(detection["polygon"]) for detection in detections])
            overlaps = compute_box_overlaps(
                boxes, _compute_boxes([true_object.polygon for true_object in objects]), crowd
            )
            return overlaps, (boxes[:, 2:] - boxes[:, :2]).prod(1)
        from foxing_eval.metrics.masks import compute_mask_overlaps

        segmentations = [
            detection.get("segmentation") or [np.ravel(detection["polygon"]).tolist()] for detection in detections
        ]
        return compute_mask_overlaps(
            segmentations, [[true_object.polygon.ravel().round(2).tolist()] for true_object in objects], crowd, size
        )


class Layout(Detection):
    """Detection of a page's top-level regions, by role: paragraph, heading, table and so on."""

    name: ClassVar[str] = "layout"

    roles: bool = True
    """If false, every text block has the category `block`."""

    def get_category(self, kind: str, role: str | None, nested: bool) -> str | None:
        return (
            None
            if nested or kind in _UNSCORED_KINDS
            else role
            if role and kind == RegionKind.BLOCK and self.roles
            else kind
        )


def _parse_segmentation(segmentation: Any, image: Array) -> Any:
    """Validate COCO polygons or a COCO run-length encoding."""
    if not isinstance(segmentation, Mapping):
        return [parse_points(polygon, "segmentation", 3).ravel().tolist() for polygon in segmentation]
    if list(segmentation["size"]) != list(image.shape[:2]):
        raise Malformed(
            f"a segmentation has the size {segmentation['size']}, but the image has {list(image.shape[:2])}"
        )
    raw_counts = (
        segmentation["counts"].decode() if isinstance(segmentation["counts"], bytes) else segmentation["counts"]
    )
    counts = parse_run_lengths(
        raw_counts if isinstance(raw_counts, str) else list(map(index, raw_counts)), math.prod(image.shape[:2])
    )
    if counts is None:  # the COCO library does not terminate on such runs
        raise Malformed("the runs of a segmentation do not add up to the image's pixels")
    return {"size": list(image.shape[:2]), "counts": counts}


def _compute_boxes(polygons: list[Array]) -> Array:
    return np.reshape([(*polygon.min(0), *polygon.max(0)) for polygon in polygons], (-1, 4))


def _compute_area(polygon: Array) -> float:
    return cv2.contourArea(polygon.astype(np.float32))
