"""Word spotting by a page's invariants, and by template matching."""

from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from foxing.core import Array, compile_kernel
from foxing.imaging import analyse_ink
from foxing_eval.baselines.invariants.consensus import cluster_by_consensus
from foxing_eval.baselines.invariants.strokes import compute_signature, denoise_ink, segment_strokes
from foxing_eval.harness import System
from foxing_eval.metrics.centroids import compute_group_means, compute_squared_distances

_TEMPLATE_SIZE = (96, 24)
_POSITION_COST = 0.25  # the cost of moving a stroke by its width
_SUBSTITUTION_COST = 0.5  # the cost of substituting an invariant, per unit of signature distance
_UNMATCHED_COST = 1.5  # the cost of a stroke that has no match


class Templates(System):
    """Correlates the words' ink after resizing it to a fixed size and blurring it."""

    name: ClassVar[str] = "templates"
    task: ClassVar[str] = "word_spotting"
    is_lightweight: ClassVar[bool] = True

    def __call__(self, words: Sequence[Array], /) -> Array:
        rows = []
        for mask in _binarise_words(words)[0]:
            left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
            ink = (mask[top : top + height, left : left + width] if width else mask).astype(np.float32)
            small = cv2.GaussianBlur(cv2.resize(ink, _TEMPLATE_SIZE, interpolation=cv2.INTER_AREA), (0, 0), 1.5).ravel()
            rows.append((small - small.mean()) / max(small.std(), 1e-6))
        distances: Array = 1 - np.array(rows) @ np.array(rows).T / len(rows[0])
        return distances


class Invariants(System):
    """Describes a word by the invariant (stroke cluster) and position of each of its strokes."""

    name: ClassVar[str] = "invariants"
    task: ClassVar[str] = "word_spotting"
    is_lightweight: ClassVar[bool] = True

    joined: bool = False
    """Use joined strokes. Primary strokes score better, since noise changes which of them are joined."""

    def __call__(self, words: Sequence[Array], /) -> Array:
        masks, stroke_width = _binarise_words(words)
        shapes = []
        nodes = []
        starts = [0]
        for mask in masks:
            segmentation = segment_strokes(mask, stroke_width)
            centroid = np.concatenate(segmentation.pixels).mean(axis=0) if segmentation.pixels else 0
            area = mask.sum()
            for name in np.unique(strokes := segmentation.stroke if self.joined else segmentation.primary):
                pixels = np.concatenate([segmentation.pixels[fragment] for fragment in np.flatnonzero(strokes == name)])
                shapes.append(compute_signature(pixels, stroke_width))
                nodes.append([*(pixels.mean(axis=0) - centroid) * _POSITION_COST / stroke_width, len(pixels) / area])
            starts.append(len(nodes))
        if not nodes:
            return np.zeros((len(words),) * 2)
        invariants = cluster_by_consensus(np.array(shapes))
        centres = compute_group_means(np.array(shapes, float), invariants)[0] * _SUBSTITUTION_COST
        return _compute_hausdorff_distances(
            np.array(nodes), invariants, np.array(starts), compute_squared_distances(centres, centres)
        )


def _binarise_words(words: Sequence[Array]) -> tuple[list[Array], float]:
    """Return each word's ink mask, and their median stroke width."""
    inks = [denoise_ink(analyse_ink(word)) for word in words]
    return [ink.mask for ink in inks], float(np.median([ink.stroke_width for ink in inks]))


@compile_kernel
def _compute_hausdorff_distances(nodes: Array, invariants: Array, starts: Array, substitution_costs: Array) -> Array:
    """Sum each node's cheapest match in the other word. A node is x, y and its fraction of the word's ink."""
    distances = np.zeros((len(starts) - 1, len(starts) - 1))
    for first in range(len(distances)):
        for second in range(len(distances)):
            total = 0.0 if starts[first + 1] > starts[first] else _UNMATCHED_COST
            for a in range(starts[first], starts[first + 1]):
                min_cost = _UNMATCHED_COST**2
                for b in range(starts[second], starts[second + 1]):
                    squared_distance = (nodes[a, 0] - nodes[b, 0]) ** 2 + (nodes[a, 1] - nodes[b, 1]) ** 2
                    min_cost = min(min_cost, squared_distance + substitution_costs[invariants[a], invariants[b]])
                total += nodes[a, 2] * np.sqrt(min_cost)
            distances[first, second] += total
            distances[second, first] += total
    return distances
