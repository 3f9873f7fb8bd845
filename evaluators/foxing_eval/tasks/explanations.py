"""The explanations task: locating the evidence for a label's value."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import cv2
import numpy as np
from PIL import Image

from foxing.core import Array, InputError, OneOrMany, RegionKind, Sample, suggest_name
from foxing_eval.metrics.counts import Counts
from foxing_eval.metrics.evidence import relevance
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import DataView, Malformed, Question, Task, Visualization, require_first_sample
from foxing_eval.tasks.labels import CONSISTENCY, compute_pair_id, hash_name, make_pair_row, parse_boolean
from foxing_eval.tasks.prediction_parsing import (
    IMAGE_PREDICTION_SUFFIXES,
    parse_numeric_array,
    parse_shape_list,
    resize_to_match,
)
from foxing_eval.tasks.tally import Measure, Tally, ratio

_MAX_HEAT = 1e30  # larger values could overflow float32 when they are summed


class ExplanationQuery(NamedTuple):
    """The system's input: an image, and the name of the label to explain."""

    image: Array
    label: str


@dataclass(frozen=True)
class _ExplanationTruth:
    value: bool
    evidence: set[int]
    instances: Array
    names: dict[int, str]
    boxes: dict[int, Array]
    pair: int | None


class Explanations(Task):
    """Input: an image and a label. Prediction: a heat map or a list of cited objects, scored against the evidence."""

    name: ClassVar[str] = "explanations"
    needs: ClassVar[str] = "scenes with reasons"
    columns: ClassVar[tuple[str, ...]] = ("labels", "reasons", "regions", "mask_instance")
    suffixes: ClassVar[tuple[str, ...]] = (".json", *IMAGE_PREDICTION_SUFFIXES)
    measures: ClassVar[dict[str, Measure]] = {
        "mass": Measure("relevance mass", ratio("mass", "evident")),
        "rank": Measure("relevance rank", ratio("rank", "evident")),
        "pointing": Measure("pointing", ratio("pointing", "evident")),
        "piece_f": Measure("piece F", ratio("piece_f", "evident")),
        "accuracy": Measure("verdicts right", ratio("right", "verdicts")),
        "consistency": CONSISTENCY,
    }

    labels: OneOrMany[str] = ()
    """The labels to explain. Default: a counterfactual pair's flipped label, or the true ones and as many false."""

    @property
    def has_multiple_questions(self) -> bool:
        return True

    def resolve_defaults(self, data: DataView) -> Self:
        known = require_first_sample(data).reasons
        if unknown := [name for name in self.labels if name not in known]:
            raise InputError(f"labels: the scenes have no reason for {unknown[0]!r}; {suggest_name(unknown[0], known)}")
        return self

    def questions(self, sample: Sample) -> Iterator[Question]:
        regions = sample.regions
        flipped = sample.labels.get("flipped")
        rows = (
            {int(regions.id[row]): row for row in np.flatnonzero(regions.kind == RegionKind.PIECE)}
            if sample.reasons
            else {}
        )
        names = {instance_id: regions.label[row] for instance_id, row in rows.items()}
        boxes = regions.polygons.compute_boxes()
        default_labels = [flipped] if flipped in sample.reasons else _select_balanced_labels(sample)
        for label in map(str, self.labels or default_labels):
            value = sample.reasons[label].value
            evidence = set(sample.reasons[label].pieces) & set(rows)
            if value is not None and (evidence or label == flipped):
                instance_boxes = {instance_id: boxes[row] for instance_id, row in rows.items()}
                pair = compute_pair_id(sample) if label == flipped else None
                truth = _ExplanationTruth(value, evidence, sample.masks["instance"], names, instance_boxes, pair)
                yield Question(ExplanationQuery(sample.image, label), truth, f"-{label}")

    def check(self, prediction: Any, input: ExplanationQuery) -> dict[str, Any]:
        fields = prediction if isinstance(prediction, Mapping) else {"evidence": prediction}
        evidence = fields.get("evidence")
        value = None if fields.get("value") is None else parse_boolean(fields["value"])
        if isinstance(evidence, np.ndarray | Image.Image):
            heat = parse_numeric_array(evidence, "a heat map")
            if np.abs(heat.astype(float)).max() > _MAX_HEAT:
                raise Malformed(f"a heat map's values must be at most {_MAX_HEAT:g} in magnitude")
            heat = heat.astype(np.float32)
            if heat.shape[2:] == (3,):
                heat = heat.sum(2)
            elif heat.shape[:-2] in ((1,), (1, 1)):
                heat = heat.reshape(heat.shape[-2:])
            if heat.ndim != 2:
                raise Malformed(f"a heat map is H×W, not {heat.shape}")
            return {"value": value, "evidence": heat}
        citations = evidence.replace(",", " ").split() if isinstance(evidence, str) else parse_shape_list(evidence)
        cited = [
            citation
            if isinstance(citation, str)
            else parse_numeric_array(citation, "a name, a point or a box").tolist()
            for citation in citations
        ]
        if any(not isinstance(citation, str) and np.shape(citation) not in ((2,), (4,)) for citation in cited):
            raise Malformed(
                "an object is cited by its name, a point on it or its box; a heat map is an array, not a list"
            )
        return {"value": value, "evidence": cited}

    def tally(self, truth: _ExplanationTruth, prediction: dict[str, Any] | None) -> Tally:
        sums: dict[str, float] = {"evident": int(bool(truth.evidence)), "verdicts": 1}
        is_correct = False
        if prediction is not None:
            heat, cited = _resolve_evidence(truth, prediction["evidence"])
            hits = len(cited & truth.evidence)
            agreement = Counts(hits, len(cited) - hits, len(truth.evidence) - hits).f
            if truth.evidence:
                sums |= relevance(np.isin(truth.instances, list(truth.evidence)), heat)._asdict() | {
                    "piece_f": agreement
                }
            sums |= {"verdicts": int(prediction["value"] is not None), "right": int(prediction["value"] == truth.value)}
            # A heat map cannot indicate an absent object, so the predicted value suffices in that case.
            is_exempt = not truth.evidence and isinstance(prediction["evidence"], np.ndarray)
            is_correct = prediction["value"] in (None, truth.value) and (is_exempt or agreement >= 0.5)
        return Tally(sums, {} if truth.pair is None else make_pair_row(truth.pair, truth.value, is_correct))

    def visualize_prediction(self, question: Question, prediction: dict[str, Any] | None) -> Visualization:
        truth = question.truth
        overlay = overlays.fade_image(question.input.image)
        heat = np.maximum(_resolve_evidence(truth, prediction["evidence"] if prediction else [])[0], 0)[..., None]
        opacity = 0.8 * heat / max(heat.max(), 1e-30)
        overlay = (overlay * (1 - opacity) + opacity * overlays.ORANGE).astype(np.uint8)
        evidence = np.isin(truth.instances, list(truth.evidence)).view(np.uint8)
        overlay[cv2.dilate(evidence, np.ones((3, 3), np.uint8)) > evidence] = overlays.BLUE
        return Visualization(overlay, legend=f"{question.input.label}; blue: the evidence; orange: the explanation")

    def parse_row(self, cells: Mapping[str, Any]) -> Any:
        return cells if "evidence" in cells else super().parse_row(cells)


def _select_balanced_labels(sample: Sample) -> list[str]:
    """Select as many false labels as true ones, so that a query does not leak its label's value."""
    labels_with_evidence = sorted(
        (candidate for candidate, reason in sample.reasons.items() if reason.pieces),
        key=lambda candidate: hash_name(f"{sample.id} {candidate}"),
    )
    true_labels, false_labels = (
        [name for name in labels_with_evidence if sample.reasons[name].value is value] for value in (True, False)
    )
    return sorted(true_labels + false_labels[: max(len(true_labels), 1)])


def _resolve_evidence(truth: _ExplanationTruth, evidence: Array | list[Any]) -> tuple[Array, set[int]]:
    """Return `evidence` both as a heat map and as a set of instance ids.

    A heat map cites the objects whose mean heat is at least half the maximum mean.
    """
    instances = truth.instances
    if not isinstance(evidence, np.ndarray):
        cited = {
            instance_id
            for index, citation in enumerate(evidence)
            for instance_id in _find_cited_instances(truth, citation) or [-1 - index]
        }
        citation_heat = np.isin(instances, list(cited)).astype(np.float32)
        unmatched_fraction = sum(instance_id < 0 for instance_id in cited) / max(len(cited), 1)
        if unmatched_fraction and (background := instances == 0).any():  # unmatched citations heat the background
            citation_heat[background] = (
                max(citation_heat.sum(), 1) * unmatched_fraction / max(1 - unmatched_fraction, 1e-6) / background.sum()
            )
        return citation_heat, cited
    heat = resize_to_match(evidence, instances)
    means = np.bincount(instances.ravel(), np.maximum(heat, 0).ravel()) / np.maximum(np.bincount(instances.ravel()), 1)
    return heat, {instance_id for instance_id in truth.names if means[instance_id] >= means.max() / 2 > 0}


def _find_cited_instances(truth: _ExplanationTruth, citation: str | list[float]) -> list[int]:
    if isinstance(citation, str):
        return [instance_id for instance_id, name in truth.names.items() if name.casefold() == citation.casefold()]
    if len(citation) == 2:
        (x, y) = citation
        (height, width) = truth.instances.shape
        instance_id = int(truth.instances[int(y), int(x)]) if 0 <= x < width and 0 <= y < height else 0
        return [instance_id] if instance_id else []
    from foxing_eval.metrics.detection import compute_box_overlaps

    boxes = np.reshape(list(truth.boxes.values()), (-1, 4))
    overlaps = compute_box_overlaps(np.array([citation], float), boxes, np.zeros(len(boxes), bool))[0]
    return [list(truth.boxes)[overlaps.argmax()]] if overlaps.max(initial=0) >= 0.5 else []
