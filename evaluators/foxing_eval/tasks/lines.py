"""The text line detection task."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from foxing.core import Array, RegionKind, Sample
from foxing.formats import ANNOTATION_SUFFIXES
from foxing.ground_truth import find_added_text_rows, propagate_ignore
from foxing.imaging import analyse_ink
from foxing_eval.metrics.counts import compute_harmonic_mean
from foxing_eval.metrics.detection import compute_box_overlaps
from foxing_eval.metrics.lines import baselines, line_iu
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import DataView, Malformed, Question, Task, Visualization, require_first_sample
from foxing_eval.tasks.prediction_parsing import parse_outline, parse_points, parse_shape_list
from foxing_eval.tasks.tally import Measure, Tally, ratio

_MIN_STAMP_OVERLAP = 0.5  # a line with at least this fraction of its box in a stamp is not a false positive
_MIN_LINE_OVERLAP = 0.5  # the IoU along a true line at which a predicted line matches it


@dataclass(frozen=True)
class _LineTruth:
    polygons: list[Array]
    baselines: list[Array]
    ignored: Array
    ink: Array
    stamp_boxes: Array


def _compute_baseline_f(tally: Tally) -> float | None:
    return compute_harmonic_mean(tally["precision"], tally["recall"]) / tally["lined"] if tally["lined"] else None


class Lines(Task):
    """Input: an image. Prediction: a list of lines, each a `baseline`, a `polygon` or both. cBAD's F and line IU."""

    name: ClassVar[str] = "lines"
    needs: ClassVar[str] = "text lines"
    columns: ClassVar[tuple[str, ...]] = ("regions", "mask_ink")
    suffixes: ClassVar[tuple[str, ...]] = (*ANNOTATION_SUFFIXES, ".json")
    has_row_per_object: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = {
        "baseline_f": Measure("baseline F", _compute_baseline_f),
        "baseline_precision": Measure("precision", ratio("precision", "lined")),
        "baseline_recall": Measure("recall", ratio("recall", "lined")),
        "line_iu": Measure("line IU", ratio("line_iu")),
        "pixel_iu": Measure("pixel IU", ratio("pixel_iu")),
    }

    by: Literal["baseline", "polygon"] | None = None
    """The geometry for the primary metric and for a bare point list. Default: baselines, if the ground truth has any.
    """

    @property
    def primary_metric(self) -> str:
        return "line_iu" if self.by == "polygon" else "baseline_f"

    def resolve_defaults(self, data: DataView) -> Self:
        regions = require_first_sample(data).regions
        has_baselines = regions.baselines.points.size or not regions.row_count
        return self.model_copy(update={"by": self.by or ("baseline" if has_baselines else "polygon")})

    def questions(self, sample: Sample) -> Iterator[Question]:
        regions = sample.regions
        rows = np.flatnonzero(regions.kind == RegionKind.LINE).tolist()
        ignored = propagate_ignore(regions)[rows]
        if not ignored.all():
            ink = sample.masks["ink"] != 0 if "ink" in sample.masks else analyse_ink(sample.image).mask
            polygons, lines = ([outlines[row] for row in rows] for outlines in (regions.polygons, regions.baselines))
            stamp_boxes = regions.polygons.compute_boxes()[find_added_text_rows(regions)]
            yield Question(sample.image, _LineTruth(polygons, lines, ignored, ink, stamp_boxes))

    def check(self, prediction: Any, input: Array) -> list[dict[str, Any]]:
        parsed_lines = []
        for shape in parse_shape_list(prediction):
            line = shape if isinstance(shape, Mapping) else {self.by or "baseline": shape}
            if line and line.get("kind", RegionKind.LINE) == RegionKind.LINE:
                baseline = None if line.get("baseline") is None else parse_points(line["baseline"], "baseline", 1)
                geometry = {"baseline": baseline, "polygon": parse_outline(line)}
                parsed_lines.append({name: part.tolist() for name, part in geometry.items() if part is not None})
        if not all(parsed_lines):
            raise Malformed("a line has no baseline, polygon or box")
        if (
            sum(np.abs(np.diff(line, axis=0)).sum() for line in _collect_geometry(parsed_lines, "baseline"))
            > input.shape[0] * input.shape[1]
        ):
            # scoring time is proportional to their length
            raise Malformed("the baselines' total length is longer than the image's pixel count")
        return parsed_lines

    def tally(self, truth: _LineTruth, prediction: list[dict[str, Any]] | None) -> Tally:
        baseline_indexes = [index for index, line in enumerate(truth.baselines) if len(line)]
        sums: dict[str, float] = {"lined": int(bool(baseline_indexes))}
        if prediction is not None:
            prediction = _remove_lines_on_stamps(truth, prediction)
            lines, pixels = line_iu(
                truth.polygons, _collect_geometry(prediction, "polygon"), truth.ink, truth.ignored.tolist()
            )
            sums |= {"line_iu": lines.iou, "pixel_iu": pixels.iou}
        if prediction is not None and baseline_indexes:
            expected = [truth.baselines[index] for index in baseline_indexes]
            sums |= baselines(
                expected, _collect_geometry(prediction, "baseline"), truth.ignored[baseline_indexes].tolist()
            )._asdict()
        return Tally(sums)

    def visualize_prediction(self, question: Question, prediction: list[dict[str, Any]] | None) -> Visualization:
        closed = self.by == "polygon"
        truth = [line for line in (question.truth.polygons if closed else question.truth.baselines) if len(line)]
        predicted = _collect_geometry(prediction or [], self.by or "baseline")
        return Visualization(
            overlays.draw_outlines(overlays.fade_image(question.input), truth, predicted, closed),
            legend=overlays.OUTLINE_LEGEND,
        )


def _remove_lines_on_stamps(truth: _LineTruth, lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """`lines` without those that lie on a stamp. A true line under a stamp keeps the one that matches it best."""
    if not len(truth.stamp_boxes) or not lines:
        return lines
    boxes = _compute_boxes([np.vstack(list(line.values())) for line in lines])
    is_crowd = np.ones(len(truth.stamp_boxes), bool)
    keep = compute_box_overlaps(boxes, truth.stamp_boxes, is_crowd).max(1) < _MIN_STAMP_OVERLAP
    for polygon, baseline in zip(truth.polygons, truth.baselines, strict=True):
        [true_box] = _compute_boxes([np.vstack([polygon, baseline])])
        axis = int(np.argmax(true_box[2:] - true_box[:2]))
        starts = boxes[:, axis]
        ends = boxes[:, axis + 2]
        intersections = np.minimum(ends, true_box[axis + 2]) - np.maximum(starts, true_box[axis])
        overlaps = intersections / (np.maximum(ends, true_box[axis + 2]) - np.minimum(starts, true_box[axis]))
        centres = (boxes[:, 1 - axis] + boxes[:, 3 - axis]) / 2
        overlaps *= (true_box[1 - axis] <= centres) & (centres <= true_box[3 - axis])
        keep[overlaps.argmax()] |= overlaps.max() >= _MIN_LINE_OVERLAP
    return [line for line, is_kept in zip(lines, keep, strict=True) if is_kept]


def _compute_boxes(outlines: list[Array]) -> Array:
    """Left, top, right and bottom, padded by a pixel so that a horizontal baseline has an area."""
    return np.array([[*(points.min(0) - 1), *(points.max(0) + 1)] for points in outlines], float)


def _collect_geometry(lines: list[dict[str, Any]], name: str) -> list[Array]:
    return [np.array(line[name]) for line in lines if name in line]
