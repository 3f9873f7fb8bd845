"""The bag of paths: counts of paths in the graph of a drawing's segments."""

from itertools import combinations_with_replacement
from typing import ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Array
from foxing_eval.baselines.shapes.cloud import extract_ink
from foxing_eval.baselines.shapes.segments import RADIUS, extract_segments
from foxing_eval.harness import Descriptor, Distance

_TOUCH_DISTANCE = 7  # px, where the shape's radius is RADIUS
_PARALLEL_ANGLE = 10  # degrees
_KINDS = "XYVPO"
# The bin edges avoid the angles and proportions that are common in drawings.
_ANGLES = ((37, 75), ("sharp", "oblique", "square"))
_GAPS = ((0.45 * RADIUS, 1.1 * RADIUS), ("close", "apart", "far"))
_RATIOS = ((0.42, 0.8), ("unequal", "unlike", "equal"))


class BagOfPaths(Descriptor):
    """Counts paths in the relation graph of a drawing's straight segments.

    The relations are crossing (X), one ending on another (Y), end to end (V), parallel (P) and other (O). Paths of one
    edge are counted by relation, angle or gap, and length ratio; paths of two edges by their relations; and cycles
    among segments that touch.
    """

    name: ClassVar[str] = "bag_of_paths"
    distance: ClassVar[Distance] = "braycurtis"

    longest: int = Field(default=4, ge=1, le=4)
    """The maximum number of edges in a path."""

    def names(self) -> list[str]:
        """Return the name of each feature."""
        return list(self._count_paths(np.empty((0, 2), complex)))

    def __call__(self, image: Array, /) -> Array:
        return np.array(list(self._count_paths(extract_segments(extract_ink(image))).values()), float)

    def _count_paths(self, segments: Array) -> dict[str, float]:
        kinds, values, ratios = _compute_relations(segments)
        histogram = np.bincount(((kinds * 3 + values) * 3 + ratios)[np.triu_indices(len(kinds), 1)], minlength=45)
        names = [f"{k} {v} {r}" for k in _KINDS for v in (_GAPS if k == "P" else _ANGLES)[1] for r in _RATIOS[1]]
        counts = {"segments": float(len(segments)), **dict(zip(names, histogram.tolist(), strict=True))}
        graphs = {kind: (kinds == index) * 1.0 for index, kind in enumerate("XYVP")}
        for first, second in combinations_with_replacement(graphs, 2) if self.longest > 1 else ():
            walks = graphs[first] @ graphs[second]
            counts[f"{first}-{second}"] = (walks.sum() - walks.trace()) / (1 + (first == second))
        for name, graph in (("V", graphs["V"]), ("touching", graphs["X"] + graphs["Y"] + graphs["V"])):
            walks = graph @ graph
            if self.longest > 2:
                counts[f"{name} triangles"] = (walks @ graph).trace() / 6
            if self.longest > 3:
                shared = np.triu(walks, 1)
                counts[f"{name} quadrilaterals"] = (shared * (shared - 1)).sum() / 4
        return counts


def _compute_relations(segments: Array) -> tuple[Array, Array, Array]:
    """Return each pair's relation (−1 on the diagonal), its angle or gap bin, and its length-ratio bin."""
    middles = segments.mean(axis=1)
    spans = segments[:, 1] - segments[:, 0]
    lengths = np.abs(spans)
    axes = spans / lengths
    rotations = axes / axes[:, None]
    offsets = (middles - middles[:, None]) / axes[:, None]
    angles = np.degrees(np.arcsin(np.minimum(np.abs(rotations.imag), 1)))
    parallel = angles < _PARALLEL_ANGLE
    # Distance from the nearer end of the row's segment to its intersection with the column's line; positive inside.
    depths = lengths[:, None] / 2 - np.abs(
        offsets.real - offsets.imag * rotations.real / np.where(parallel, 1, rotations.imag)
    )
    inner = depths > _TOUCH_DISTANCE
    touching = (depths > -_TOUCH_DISTANCE) & (depths.T > -_TOUCH_DISTANCE)
    kinds = np.select([parallel, ~touching, inner & inner.T, inner | inner.T], [3, 4, 0, 1], 2)
    np.fill_diagonal(kinds, -1)
    gaps = (np.abs(offsets.imag) + np.abs(offsets.imag.T)) / 2
    values = np.where(parallel, np.digitize(gaps, _GAPS[0]), np.digitize(angles, _ANGLES[0]))
    return kinds, values, np.digitize(np.minimum(lengths / lengths[:, None], lengths[:, None] / lengths), _RATIOS[0])
