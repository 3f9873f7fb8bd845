"""The lattice-tree hybrid (Girard 2013): local χ² cuts, and pruning by stability."""

from itertools import chain
from numbers import Real

import numpy as np

from foxing.core import Array, InputError
from foxing_eval.baselines.lattices.discretisation import find_local_cuts
from foxing_eval.baselines.lattices.intervals import Intervals
from foxing_eval.baselines.lattices.lattice import MAX_CONCEPTS, Concept
from foxing_eval.baselines.lattices.navigation import LatticeClassifier

_PRUNING_FRACTIONS = (0.5, 0.4, 0.3, 0.2, 0.1)  # of the concepts to try pruning; the thesis reports up to 50%
_MAX_ACCURACY_LOSS = 0.01  # in training accuracy, from pruning


class HybridLattice(LatticeClassifier):
    """A lattice whose cuts are chosen within its mixed coatoms, and whose unstable concepts are pruned.

    Args:
        purity: The majority-class fraction at which cutting and navigation stop.
        stability: The minimum stability of a retained concept. `auto` selects it, and 0 disables pruning.
        max_concepts: The maximum size of the whole lattice, which pruning requires.
    """

    def __init__(self, purity: float = 0.95, stability: float | str = "auto", max_concepts: int = MAX_CONCEPTS) -> None:
        self.purity = purity
        self.stability = stability
        self.max_concepts = max_concepts

    def find_next_concepts(self, concept: Concept) -> list[Concept]:
        """Return the successors of `concept`, with each pruned one replaced by its own successors."""
        if not self.pruned_:
            return super().find_next_concepts(concept)
        if concept not in self.kept_:
            expanded = [
                self.find_next_concepts(successor) if successor in self.pruned_ else [successor]
                for successor in super().find_next_concepts(concept)
            ]
            self.kept_[concept] = list(dict.fromkeys(chain(*expanded)))
        return self.kept_[concept]

    def _fit_intervals(self, table: Array, classes: Array) -> Intervals:
        if not (isinstance(self.purity, Real) and 0 < self.purity <= 1):
            raise InputError(f"purity: should be above 0 and at most 1, not {self.purity!r}")
        if self.stability != "auto" and not (isinstance(self.stability, Real) and 0 <= float(self.stability) <= 1):
            raise InputError(f"stability: should be 'auto' or from 0 to 1, not {self.stability!r}")
        return Intervals.from_cuts(find_local_cuts(table, classes, self.purity))

    def _finalise_fit(self, table: Array, classes: Array) -> None:
        self._prune_concepts({}, 0)
        if not self.stability:
            return
        stability = self.lattice_.compute_stability(self.counts_.sum(axis=1))
        inner = {
            concept: round(stability[concept], 9)
            for concept in self.list_concepts()[1:]
            if self.find_next_concepts(concept)
        }
        if self.stability != "auto":
            return self._prune_concepts(inner, float(self.stability))

        def compute_accuracy() -> float:
            return float(np.mean(self._compute_probabilities(table).argmax(axis=1) == classes))

        min_accuracy = compute_accuracy() - _MAX_ACCURACY_LOSS
        ordered = [*sorted(inner.values()), 1.0]
        count = len(self.list_concepts())
        for threshold in dict.fromkeys(
            ordered[min(int(fraction * count), len(inner))] for fraction in _PRUNING_FRACTIONS
        ):
            self._prune_concepts(inner, threshold)
            if compute_accuracy() >= min_accuracy:
                return None
        return self._prune_concepts({}, 0)

    def _prune_concepts(self, stability: dict[Concept, float], threshold: float) -> None:
        self.kept_: dict[Concept, list[Concept]] = {}
        self.pruned_ = {concept for concept, value in stability.items() if value < threshold}

    def _is_pure(self, counts: Array) -> bool:
        return bool(counts.max() >= self.purity * counts.sum())

    def _compute_costs(self, table: Array) -> Array:
        distances = self.intervals_.compute_distances(table)
        return np.array([distances > 0, distances])
