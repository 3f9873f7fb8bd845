"""COCO average precision in two steps: matching within each image, and integration over any set of images."""

from collections.abc import Sequence

import numpy as np

from foxing.core import Array, compile_kernel

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREA_RANGES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_RECALL_THRESHOLDS = np.linspace(0, 1, 101)
_AREA_LIMITS = np.array(list(AREA_RANGES.values()), float)


def compute_box_overlaps(predicted: Array, truth: Array, crowd: Array) -> Array:
    """Return the IoU of each `predicted` box with each `truth` box, both as (left, top, right, bottom).

    Where `crowd` is set for a true box, the denominator is the area of the predicted box.
    """
    sides = (
        np.minimum(predicted[:, None, n + 2], truth[:, n + 2]) - np.maximum(predicted[:, None, n], truth[:, n])
        for n in (0, 1)
    )
    intersections = np.prod([np.maximum(side, 0) for side in sides], axis=0)
    predicted_areas, true_areas = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (predicted, truth))
    overlaps: Array = intersections / np.maximum(
        predicted_areas[:, None] + np.where(crowd, 0, true_areas - intersections), 1e-12
    )
    return overlaps


def match_detections(
    overlaps: Array, predicted_areas: Array, true_areas: Array, crowd: Array, false_positive_limit: int
) -> tuple[Array, Array]:
    """Match the detections of one category in one image, which are sorted by descending confidence.

    Args:
        overlaps: The IoU of each detection (row) with each true object (column).
        predicted_areas: The area of each detection.
        true_areas: The area of each true object.
        crowd: Whether each true object is a crowd.
        false_positive_limit: Detections that rank below this many false positives are ignored.

    Returns:
        A true-positive and a false-positive bit field for each detection, indexed by area range and then by IoU
            threshold; and the number of true objects in each area range.
    """
    ignored, outside = (
        (areas < _AREA_LIMITS[:, :1]) | (areas > _AREA_LIMITS[:, 1:]) for areas in (true_areas, predicted_areas)
    )
    ignored |= crowd
    bits = _match_by_confidence(
        np.ascontiguousarray(overlaps, float), IOU_THRESHOLDS, ignored, outside, crowd, false_positive_limit
    )
    return bits, (~ignored).sum(1)


def compute_average_precision_and_recall(
    detections: Array, object_count: float, size: str, overlaps: Sequence[int], leading_false_positives: int = 0
) -> tuple[float, float]:
    """Return the AP and AR of one category.

    Args:
        detections: Rows of a confidence and the two bit fields from `match_detections`.
        object_count: The number of true objects.
        size: A key of `AREA_RANGES`.
        overlaps: The indexes in `IOU_THRESHOLDS` to average over.
        leading_false_positives: Additional false positives that rank above every row.
    """
    bits = detections[np.argsort(-detections[:, 0], kind="stable"), 1:].astype(np.int64)
    shifts = list(AREA_RANGES).index(size) * len(IOU_THRESHOLDS) + np.array(overlaps)
    curves = [
        _integrate_precision_curve(bits, shift, object_count, _RECALL_THRESHOLDS, leading_false_positives)
        for shift in shifts
    ]
    precision, recall = np.mean(curves, axis=0).tolist()
    return precision, recall


@compile_kernel
def _match_by_confidence(
    overlaps: Array, thresholds: Array, ignored: Array, outside: Array, crowd: Array, limit: int
) -> Array:
    false_positives = np.zeros((len(ignored), len(thresholds)), np.int64)
    bits = np.zeros((len(overlaps), 2), np.int64)
    is_matched = np.zeros((len(ignored), len(thresholds), len(crowd)), np.bool_)
    for detection_index in range(len(overlaps)):
        candidates = np.flatnonzero(overlaps[detection_index] >= thresholds[0])
        for range_index in range(len(ignored)):
            for threshold_index, threshold in enumerate(thresholds):
                if false_positives[range_index, threshold_index] >= limit:
                    continue
                best = -1
                best_rank = -1.0
                for truth_index in candidates:
                    # scored objects match first
                    rank = overlaps[detection_index, truth_index] + 2 * (not ignored[range_index, truth_index])
                    if (
                        overlaps[detection_index, truth_index] >= threshold
                        and rank >= best_rank
                        and not is_matched[range_index, threshold_index, truth_index]
                    ):
                        best = int(truth_index)
                        best_rank = rank
                if best >= 0:
                    is_matched[range_index, threshold_index, best] = not crowd[best]
                if not (ignored[range_index, best] if best >= 0 else outside[range_index, detection_index]):
                    bits[detection_index, int(best < 0)] |= 1 << (range_index * len(thresholds) + threshold_index)
                    false_positives[range_index, threshold_index] += best < 0
    return bits


@compile_kernel
def _integrate_precision_curve(
    bits: Array, shift: int, object_count: float, recalls: Array, false_positives: int
) -> tuple[float, float]:
    """Return the mean interpolated precision over `recalls`, and the maximum recall."""
    best = np.zeros(len(recalls))
    true_positives = 0
    recall_index = 0
    for row in range(len(bits)):
        false_positives += bits[row, 1] >> shift & 1
        if bits[row, 0] >> shift & 1:
            true_positives += 1
            while recall_index + 1 < len(recalls) and recalls[recall_index + 1] <= true_positives / object_count:
                recall_index += 1
            best[recall_index] = max(best[recall_index], true_positives / (true_positives + false_positives))
    for recall_index in range(len(recalls) - 2, -1, -1):
        best[recall_index] = max(best[recall_index], best[recall_index + 1])
    return best.mean(), true_positives / object_count
