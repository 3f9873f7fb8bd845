"""Navigala: navigation in a Galois lattice (Visani, Bertet and Ogier 2011)."""

from numbers import Real

import numpy as np

from foxing.core import Array, InputError, suggest_name
from foxing_eval.baselines.lattices.criteria import CRITERIA
from foxing_eval.baselines.lattices.discretisation import find_global_cuts
from foxing_eval.baselines.lattices.intervals import Intervals
from foxing_eval.baselines.lattices.lattice import MAX_CONCEPTS
from foxing_eval.baselines.lattices.navigation import LatticeClassifier

_MEMBERSHIP_TOLERANCE = 0.5  # the paper's c, in its second choice


class Navigala(LatticeClassifier):
    """Discretises features into fuzzy intervals, and classifies a sample by its path through their concept lattice.

    Args:
        criterion: The cut criterion: `hotelling`, `entropy` or `distance`.
        fuzziness: The paper's θ. 0 gives crisp intervals.
        on_demand: Generate concepts during prediction. If false, fitting builds the whole lattice.
        max_concepts: The maximum size of a whole lattice. A larger one raises `InputError`.
    """

    def __init__(
        self,
        criterion: str = "hotelling",
        fuzziness: float = 1.0,
        on_demand: bool = True,
        max_concepts: int = MAX_CONCEPTS,
    ) -> None:
        self.criterion = criterion
        self.fuzziness = fuzziness
        self.on_demand = on_demand
        self.max_concepts = max_concepts

    def _fit_intervals(self, table: Array, classes: Array) -> Intervals:
        if self.criterion not in CRITERIA:
            raise InputError(f"criterion: {self.criterion!r} is unknown; {suggest_name(str(self.criterion), CRITERIA)}")
        if not (isinstance(self.fuzziness, Real) and self.fuzziness >= 0):
            raise InputError(f"fuzziness: should be a number of 0 or more, not {self.fuzziness!r}")
        return Intervals.from_cuts(find_global_cuts(table, classes, self.criterion)).to_fuzzy(table, self.fuzziness)

    def _finalise_fit(self, table: Array, classes: Array) -> None:
        if not self.on_demand:
            self.lattice_.enumerate_concepts()

    def _compute_costs(self, table: Array) -> Array:
        """Return the paper's three selection criteria, then distance, for values outside every fuzzy margin."""
        membership = self.intervals_.compute_membership(table)
        return np.array(
            [
                -1.0 * (membership == 1),
                -1.0 * (membership >= 1 - _MEMBERSHIP_TOLERANCE),
                1 - membership,
                self.intervals_.compute_distances(table),
            ]
        )
