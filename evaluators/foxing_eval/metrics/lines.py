"""Metrics for the text lines detected on one page. `ignored` ground-truth lines do not affect them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from foxing.core import Array, compile_kernel
from foxing_eval.metrics.counts import Counts, compute_harmonic_mean

_POINT_SPACING = 5  # px between the points of a baseline
_MIN_POINT_COUNT = 20
_MAX_NEIGHBOUR_DISTANCE = 250  # px; more distant lines are not neighbours
_TOLERANCE_FRACTION = 0.25  # of the distance between lines


class BaselineScores(NamedTuple):
    precision: float
    recall: float

    @property
    def f(self) -> float:
        return compute_harmonic_mean(*self)


def baselines(truth: Sequence[Array], prediction: Sequence[Array], ignored: Sequence[bool] = ()) -> BaselineScores:
    """Return cBAD's baseline precision and recall (Grüning et al. 2017).

    A point scores 1 within a line's tolerance, falling linearly to 0 at three times the tolerance. Recall is the
    coverage of each true line by all predicted lines. Precision matches lines one to one, so it penalises splits.

    Args:
        truth: The ground-truth baselines, each N×2.
        prediction: The predicted baselines.
        ignored: Whether each line of `truth` is excluded from scoring.
    """
    expected, predicted = (
        [_resample_baseline(np.asarray(line, float)) for line in lines] for lines in (truth, prediction)
    )
    is_scored_truth = ~np.array(ignored or [False] * len(expected), bool)
    if not expected or not predicted:
        return BaselineScores(*[float(not is_scored_truth.any() and not predicted)] * 2)
    tolerances = _compute_tolerances(expected)
    points = np.vstack(predicted)
    line_indexes = np.repeat(np.arange(len(predicted)), list(map(len, predicted)))
    predicted_tree = KDTree(points)
    recalls = np.empty(len(expected))
    coverage = np.empty((len(predicted), len(expected)))
    for index, (line, tolerance) in enumerate(zip(expected, tolerances, strict=True)):
        recalls[index] = _score_points(predicted_tree, line, tolerance).mean()
        near = ((points > line.min(0) - 3 * tolerance) & (points < line.max(0) + 3 * tolerance)).all(1)
        coverage[:, index] = np.bincount(
            line_indexes[near], _score_points(KDTree(line), points[near], tolerance), len(predicted)
        )
    coverage /= np.bincount(line_indexes)[:, None]
    is_scored_prediction = _select_scored_predictions(coverage, is_scored_truth)
    precisions = np.zeros(len(predicted))
    for row, column in _match_greedily(coverage * is_scored_truth):
        precisions[row] = coverage[row, column]
    if not is_scored_truth.any() or not is_scored_prediction.any():
        return BaselineScores(*[float(not is_scored_truth.any() and not is_scored_prediction.any())] * 2)
    return BaselineScores(float(precisions[is_scored_prediction].mean()), float(recalls[is_scored_truth].mean()))


def line_iu(
    truth: Sequence[Array], prediction: Sequence[Array], ink: Array, ignored: Sequence[bool] = (), least: float = 0.75
) -> tuple[Counts, Counts]:
    """Return line counts and ink pixel counts, whose `iou` are ICDAR 2017's line IU and pixel IU.

    Args:
        truth: The ground-truth polygons, each N×2.
        prediction: The predicted polygons, which are matched to `truth` by the IoU of their ink.
        ink: The page's boolean ink mask.
        ignored: Whether each line of `truth` is excluded from scoring.
        least: A match with a lower precision is a false positive, and one with a lower recall a false negative.
    """
    expected = _find_enclosed_ink(truth, ink)
    predicted = _find_enclosed_ink(prediction, ink)
    shared, true_sizes, predicted_sizes = (
        _count_shared_pixels(predicted, expected),
        *(np.array(list(map(len, s))) for s in (expected, predicted)),
    )
    is_scored_truth = ~np.array(ignored or [False] * len(expected), bool) & (true_sizes > 0)
    overlaps = shared / np.maximum(predicted_sizes[:, None] + true_sizes - shared, 1)
    is_scored_prediction = _select_scored_predictions(shared / np.maximum(predicted_sizes[:, None], 1), is_scored_truth)
    rows, columns = (
        np.array(_match_greedily(overlaps * is_scored_truth * is_scored_prediction[:, None]), int).reshape(-1, 2).T
    )
    hits = shared[rows, columns]
    precise = hits >= least * predicted_sizes[rows]
    complete = hits >= least * true_sizes[columns]
    lines = Counts(
        int((precise & complete).sum()),
        int(is_scored_prediction.sum() - precise.sum()),
        int(is_scored_truth.sum() - complete.sum()),
    )
    total = int(hits.sum())
    return lines, Counts(
        total, int(predicted_sizes[is_scored_prediction].sum()) - total, int(true_sizes[is_scored_truth].sum()) - total
    )


def _resample_baseline(line: Array) -> Array:
    arc_lengths = np.append(0, np.cumsum(np.abs(np.diff(line, axis=0)).max(1, initial=0)))
    positions = np.linspace(0, arc_lengths[-1], max(_MIN_POINT_COUNT, int(arc_lengths[-1] / _POINT_SPACING) + 1))
    return np.column_stack([np.interp(positions, arc_lengths, axis) for axis in line.T])


def _score_points(tree: KDTree, points: Array, tolerance: float) -> Array:
    distances = tree.query(points, p=1, distance_upper_bound=3 * tolerance)[0]
    hits: Array = np.clip((3 * tolerance - distances) / (2 * tolerance), 0, 1)
    return hits


def _compute_tolerances(lines: list[Array]) -> Array:
    """Return a quarter of each line's distance to its nearest neighbour, capped at a quarter of the mean distance."""
    boxes = np.array([[line.min(0), line.max(0)] for line in lines])
    gaps = np.full(len(lines), float(_MAX_NEIGHBOUR_DISTANCE))
    for index, line in enumerate(lines):
        axes = np.linalg.svd(line - line.mean(0), full_matrices=False)[2].T
        projected = line @ axes
        box_distances = np.maximum(np.maximum(boxes[:, 0] - boxes[index, 1], boxes[index, 0] - boxes[:, 1]), 0).sum(1)
        for other in np.argsort(box_distances).tolist():
            if box_distances[other] > gaps[index]:
                break
            projected_other = lines[other] @ axes
            if (
                other != index
                and projected_other[:, 0].min() <= projected[:, 0].max()
                and projected_other[:, 0].max() >= projected[:, 0].min()
            ):
                gaps[index] = min(gaps[index], _compute_perpendicular_gap(projected, projected_other))
    has_neighbour = (gaps > 0) & (gaps < _MAX_NEIGHBOUR_DISTANCE)
    mean = gaps[has_neighbour].mean() if has_neighbour.any() else _MAX_NEIGHBOUR_DISTANCE
    return _TOLERANCE_FRACTION * np.where(has_neighbour, np.minimum(gaps, mean), mean)


@compile_kernel
def _compute_perpendicular_gap(first: Array, second: Array) -> float:
    minimum = np.inf
    for i in range(len(first)):
        for j in range(len(second)):
            if abs(first[i, 0] - second[j, 0]) <= 2 * _POINT_SPACING:
                minimum = min(minimum, abs(first[i, 1] - second[j, 1]))
    return minimum


def _select_scored_predictions(coverage: Array, is_scored_truth: Array) -> Array:
    """Return False for each prediction that lies mostly on an ignored line."""
    on_ignored = coverage[:, ~is_scored_truth].max(1, initial=0)
    is_scored_prediction: Array = (on_ignored < 0.5) | (on_ignored <= coverage[:, is_scored_truth].max(1, initial=0))
    return is_scored_prediction


def _match_greedily(scores: Array) -> list[tuple[int, int]]:
    """Match rows to columns one to one, in descending order of `scores`."""
    rows, columns = np.nonzero(scores)
    order = np.argsort(-scores[rows, columns], kind="stable")
    pairs = dict[int, int]()
    used = set[int]()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in used:
            pairs[row] = column
            used.add(column)
    return list(pairs.items())


def _find_enclosed_ink(polygons: Sequence[Array], ink: Array) -> list[Array]:
    """Return the flat indexes of the ink pixels within each polygon."""
    indexes = []
    for polygon in map(np.asarray, polygons):
        (left, top), (right, bottom) = np.clip([polygon.min(0), polygon.max(0) + 1], 0, ink.shape[::-1]).astype(int)
        polygon_mask = np.zeros((bottom - top, right - left), np.uint8)
        if polygon_mask.size:
            cv2.fillPoly(polygon_mask, [np.round((polygon - (left, top) - 0.5) * 16).astype(np.int32)], 1, shift=4)
        y, x = np.nonzero(polygon_mask.view(bool) & ink[top:bottom, left:right])
        indexes.append((y + top) * ink.shape[1] + x + left)
    return indexes


def _count_shared_pixels(first: list[Array], second: list[Array]) -> Array:
    if not first or not second:
        return np.zeros((len(first), len(second)), int)
    pixels, pixel_indexes = np.unique(np.concatenate(first + second), return_inverse=True)
    starts = np.cumsum([0, *map(len, first + second)])
    incidence = csr_array(
        (np.ones(len(pixel_indexes), np.int32), pixel_indexes, starts), (len(starts) - 1, max(len(pixels), 1))
    )
    shared: Array = (incidence[: len(first)] @ incidence[len(first) :].T).toarray()
    return shared
