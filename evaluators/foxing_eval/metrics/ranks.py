"""Metrics from ranking the model symbols by their distance from each degraded symbol (Visani et al. 2011)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foxing.core import Array, InputError

HIGH_RATE_THRESHOLD = 0.8  # the paper classifies a symbol with a precision of 0.81 as a sheep
_GOAT_DISTANCE_FACTOR = 3  # times the median distance from the nearest model


class Zoo(NamedTuple):
    """The symbol indexes in each category of Doddington's zoo. All categories but `sheep` may overlap."""

    sheep: list[int]
    lambs: list[int]
    """Symbols with low precision: other symbols are misclassified as these."""
    wolves: list[int]
    """Symbols with low recall: these are misclassified as other symbols."""
    goats: list[int]
    """Symbols of which most degraded copies are far from every model."""


class Complementarity(NamedTuple):
    """The numbers of symbols that two descriptors classify correctly: the paper's U, I, I_D1, I_D2 and C."""

    either: int
    both: int
    only_first: int
    only_second: int
    neither: int


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each array has one row per degraded symbol. Model indexes start at 0, and ranks at 1."""

    models: int
    truths: Array
    nearest: Array
    """The indexes of the nearest models, by ascending distance; −1 where the descriptor failed."""
    ranks: Array
    """The rank of the true model; 0 where the descriptor failed."""
    gaps: Array
    """The distance from the nearest model."""

    @classmethod
    def from_distances(cls, distances: Array, truths: Array, kept: int = 10) -> "Ranking":
        """Rank the models for each symbol.

        Args:
            distances: One row per symbol and one column per model. A row that contains NaN is a failure.
            truths: The index of each symbol's true model, which ranks last among ties.
            kept: The number of nearest models to store.
        """
        distances = np.asarray(distances, float)
        truths = np.asarray(truths)
        is_true_model = np.arange(distances.shape[1]) == truths[:, None]
        order = np.lexsort((is_true_model, distances))
        failed = np.isnan(distances).sum(axis=1) > 0
        ranks = np.where(failed, 0, 1 + (order == truths[:, None]).argmax(axis=1))
        nearest = np.where(failed[:, None], -1, order[:, :kept]).astype(np.int32)
        return cls(distances.shape[1], truths, nearest, ranks, np.where(failed, np.inf, distances.min(axis=1)))

    def __getitem__(self, rows: Array) -> "Ranking":
        return Ranking(self.models, self.truths[rows], self.nearest[rows], self.ranks[rows], self.gaps[rows])

    @property
    def failures(self) -> int:
        return int(np.sum(self.ranks == 0))

    def confusion(self, rank: int = 1) -> Array:
        """Return the confusion matrix at `rank`, with true symbols as rows and models as columns."""
        if not 1 <= rank <= self.nearest.shape[1]:
            raise InputError(f"rank: {rank} is outside the stored range of 1 to {self.nearest.shape[1]}")
        cells = (self.truths * self.models + self.nearest[:, rank - 1])[self.ranks > 0]
        return np.bincount(cells, minlength=self.models**2).reshape(self.models, self.models)

    def recognition_rate(self, rank: int = 1) -> float:
        """Return the fraction of symbols whose true model is at exactly `rank`."""
        return float(np.mean(self.ranks == rank))

    def cmc(self) -> Array:
        """Return the cumulative match characteristic: the fraction of true models within rank 1, 2 and so on."""
        fractions: Array = np.bincount(self.ranks, minlength=self.models + 1)[1:].cumsum() / len(self.ranks)
        return fractions

    def recall(self) -> Array:
        """Return each symbol's recall, which is NaN if it has no degraded copies."""
        return self._divide_correct_counts(self.count_per_model(self.truths))

    def precision(self) -> Array:
        """Return each symbol's precision, which is 0 if it has copies but is never the nearest model."""
        return self._divide_correct_counts(
            np.maximum(self.count_per_model(self.nearest[:, 0]), self.count_per_model(self.truths) > 0)
        )

    def count_per_model(self, model_indexes: Array) -> Array:
        return np.bincount(model_indexes[model_indexes >= 0], minlength=self.models)

    def list_confusions(self) -> list[tuple[int, int, int]]:
        """Return (true model, nearest model, count) for each kind of error, most frequent first."""
        pairs, counts = np.unique(np.c_[self.truths, self.nearest[:, 0]][self.ranks > 1], axis=0, return_counts=True)
        return [(a, b, count) for a, b, count in np.c_[pairs, counts][np.argsort(-counts, kind="stable")].tolist()]

    def classify_zoo(self, high: float = HIGH_RATE_THRESHOLD, far: float | None = None) -> Zoo:
        """Assign the symbols to the categories of `Zoo`.

        Args:
            high: The threshold between low and high precision or recall.
            far: The goat distance θ. Default: three times the median distance from the nearest model.
        """
        copies = self.count_per_model(self.truths)
        far = _GOAT_DISTANCE_FACTOR * float(np.median(self.gaps)) if far is None else far
        lambs = (self.precision() < high) & (self.count_per_model(self.nearest[self.ranks > 1, 0]) > 0)
        wolves = self.recall() < high
        goats = 2 * self.count_per_model(self.truths[self.gaps > far]) > copies
        sheep = (copies > 0) & ~(lambs | wolves | goats)
        return Zoo(*(np.flatnonzero(kind).tolist() for kind in (sheep, lambs, wolves, goats)))

    def _divide_correct_counts(self, totals: Array) -> Array:
        fractions: Array = self.count_per_model(self.truths[self.ranks == 1]) / np.where(totals, totals, np.nan)
        return fractions


def compute_complementarity(first: Ranking, second: Ranking, rank: int = 1) -> Complementarity:
    """Count the symbols whose true model is at `rank` in the rankings `first` and `second`."""
    if not np.array_equal(first.truths, second.truths):
        raise InputError("complementarity: the two rankings are not of the same symbols")
    first_correct = first.ranks == rank
    second_correct = second.ranks == rank
    masks = (
        first_correct | second_correct,
        first_correct & second_correct,
        first_correct & ~second_correct,
        second_correct & ~first_correct,
        ~(first_correct | second_correct),
    )
    return Complementarity(*(int(mask.sum()) for mask in masks))
