"""Metrics for the agreement of a heat map with the evidence for a label."""

from typing import NamedTuple

import numpy as np

from foxing.core import Array


class Relevance(NamedTuple):
    mass: float
    """The fraction of the total heat that is on the evidence."""
    rank: float
    """The fraction of the top k pixels that are on the evidence, where k is the evidence's area."""
    pointing: float
    """Whether the maximum is on the evidence, averaged over ties."""


def relevance(evidence: Array, heat: Array) -> Relevance:
    """Score the heat map `heat` against the boolean mask `evidence`, of the same shape.

    Negative values are clipped to 0. Ties are averaged, so a constant map scores the evidence's area fraction.
    """
    heat = np.maximum(heat, 0, dtype=float)
    if not heat.any() or not evidence.any():
        return Relevance(0.0, 0.0, 0.0)
    area = int(np.count_nonzero(evidence))
    threshold = np.partition(heat.ravel(), -area)[-area]
    above = heat > threshold
    top_overlap = np.count_nonzero(evidence & above) + (area - above.sum()) * evidence[heat == threshold].mean()
    mass = heat[evidence].sum() / heat.sum()
    pointing = evidence[heat == heat.max()].mean()
    return Relevance(float(mass), float(top_overlap / area), float(pointing))
