"""Registered systems that wrap scikit-learn estimators."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from foxing_eval.harness import System


class NearestNeighbour(System):
    """Predicts the labels of the training images with the nearest features."""

    name: ClassVar[str] = "nearest_neighbour"

    neighbours: int = Field(default=1, ge=1)
    """The number of neighbours that vote."""

    def build_estimator(self) -> Any:
        from sklearn.neighbors import KNeighborsClassifier

        return KNeighborsClassifier(self.neighbours, algorithm="brute")


class KMeans(System):
    """Lloyd's k-means on the images' features, with the best of ten starts."""

    name: ClassVar[str] = "kmeans"
    task: ClassVar[str] = "clustering"

    clusters: int = Field(default=10, ge=1)
    """The number of clusters. It is not taken from the ground truth."""
    seed: int = Field(default=0, ge=0)
    """The seed for the initial centres."""

    def build_estimator(self) -> Any:
        from sklearn import cluster

        return cluster.KMeans(self.clusters, n_init=10, random_state=self.seed)


class NavigalaSystem(System):
    """Navigala: discretises features into fuzzy intervals, and classifies by navigating their concept lattice."""

    name: ClassVar[str] = "navigala"
    task: ClassVar[str] = "classification"

    criterion: Literal["hotelling", "entropy", "distance"] = "hotelling"
    """The criterion that selects the cuts."""
    fuzziness: float = Field(default=1.0, ge=0)
    """θ. At 0 the intervals are crisp."""

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.lattices.navigala import Navigala

        return Navigala(**self.model_dump())


class HybridLatticeSystem(System):
    """A concept lattice with local cuts, like a decision tree's, that is pruned by stability."""

    name: ClassVar[str] = "hybrid_lattice"
    task: ClassVar[str] = "classification"

    purity: float = Field(default=0.95, gt=0, le=1)
    """The majority-class fraction at which a concept gives the prediction."""
    stability: float | None = Field(default=None, ge=0, le=1)
    """The minimum stability of a retained concept; 0 disables pruning. Default: selected on the training samples."""
    max_concepts: int = Field(default=20_000, ge=1)
    """The maximum size of a lattice to prune. A larger one is an error."""

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.lattices.hybrid import HybridLattice

        return HybridLattice(self.purity, "auto" if self.stability is None else self.stability, self.max_concepts)
