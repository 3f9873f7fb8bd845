"""Evaluates an interactive clusterer by how fast a simulated user's feedback makes it converge to the true classes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from foxing.core import Array, InputError, Parameters, WorkError, parse_shorthand, suggest_name
from foxing_eval.baselines.interactive.methods import HmrfKMeans, InteractiveBirch
from foxing_eval.harness import import_object, is_registered, to_feature_matrix, validate_cluster_count
from foxing_eval.metrics.partitions import clustering
from foxing_eval.protocols.simulated_user import SCENARIOS, SimulatedUser
from foxing_eval.tasks import Feedback as Feedback

_SYSTEMS = {"birch": InteractiveBirch, "hmrf": HmrfKMeans}


@runtime_checkable
class Clusterer(Protocol):
    """An interactive clusterer. Both methods return an integer cluster id for each row of the features."""

    def start(self, features: Array, clusters: int, seed: int) -> ArrayLike:
        """Cluster `features` into about `clusters` clusters with `seed`, discarding any earlier feedback."""

    def revise(self, feedback: Sequence[Feedback]) -> ArrayLike: ...


@dataclass(frozen=True)
class Simulation:
    """Each list has a value for the initial clustering, followed by one for each round of feedback."""

    v_measure: list[float]
    clicks: list[int]
    """Cumulative. Marking or dragging one image counts as one click."""
    seconds: list[float]
    """The CPU time of the clusterer."""


class SimulationParameters(Parameters):
    rounds: int = Field(ge=0, le=10_000)
    seed: int = Field(ge=0)
    scenario: int = Field(ge=1, le=len(SCENARIOS))
    mistakes: float = Field(ge=0, le=1)
    clusters: int | None = Field(ge=1)


def simulate_feedback(
    features: ArrayLike,
    labels: ArrayLike,
    rounds: int = 50,
    seed: int = 0,
    *,
    system: str | Clusterer = "birch",
    scenario: int = 3,
    mistakes: float = 0.0,
    clusters: int | None = None,
) -> Simulation:
    """Run an interactive clusterer against a simulated user, and score it after each round.

    Args:
        features: A matrix with one row for each image.
        labels: The true class of each row. The clusterer never receives them.
        rounds: The number of feedback rounds.
        seed: The seed of the clusterer and the user.
        system: `birch`, `hmrf`, either with `:key=value`, `file.py:name`, `module:name` or a `Clusterer`.
        scenario: The user's strategy for selecting clusters, from 1 to 7 as in the paper.
        mistakes: The probability that the user misclassifies an image.
        clusters: The initial number of clusters. Default: the number of classes.
    """
    parameters = SimulationParameters(rounds=rounds, seed=seed, scenario=scenario, mistakes=mistakes, clusters=clusters)
    matrix = to_feature_matrix(features, "features")
    classes = _encode_labels(labels)
    clusterer = resolve_clusterer(system)
    if classes.shape != (len(matrix),):
        raise InputError(f"labels: expected one for each of the {len(matrix)} rows of features, not {classes.shape}")
    cluster_count = parameters.clusters or int(classes.max()) + 1
    validate_cluster_count(len(matrix), cluster_count)
    user = SimulatedUser(
        (matrix - matrix.mean(axis=0)).astype(np.float32), classes, SCENARIOS[scenario], mistakes, seed
    )
    result = Simulation([], [], [])

    def run_round(step: Callable[..., ArrayLike], *arguments: object) -> Array:
        start_time = time.process_time()
        context = f"{type(clusterer).__name__}, round {len(result.clicks)}"
        try:
            assignments = np.array(step(*arguments))
        except InputError:
            raise
        except Exception as error:
            raise WorkError(f"{context}: {type(error).__name__}: {error}") from error
        if assignments.shape != classes.shape or assignments.dtype.kind not in "iu":
            raise WorkError(
                f"{context}: expected {len(classes)} integers, not {assignments.dtype} of shape {assignments.shape}"
            )
        validate_cluster_count(len(matrix), len(np.unique(assignments)))
        result.seconds.append(time.process_time() - start_time)
        result.v_measure.append(float(clustering(classes, assignments).v_measure))
        result.clicks.append(user.clicks)
        return assignments

    assignments = run_round(clusterer.start, matrix.copy(), cluster_count, seed)
    for _ in range(parameters.rounds):
        assignments = run_round(clusterer.revise, user.review_clusters(assignments))
    return result


def resolve_clusterer(system: str | Clusterer) -> Clusterer:
    """Return the clusterer for `system`: `birch`, `hmrf:strategy=2`, `file.py:name`, `module:name` or an object."""
    clusterer: object = system
    if isinstance(system, str) and is_registered(system):
        name, values = parse_shorthand(system)
        if name not in _SYSTEMS:
            raise InputError(f"there is no interactive clusterer {name!r}; {suggest_name(name, _SYSTEMS)}")
        clusterer = _SYSTEMS[name](**values)
    elif isinstance(system, str):
        clusterer = import_object(system)
    if isinstance(clusterer, type) or not isinstance(clusterer, Clusterer):
        raise InputError(f"system: {system!r:.60} is not an object with `start` and `revise`")
    return clusterer


def _encode_labels(labels: ArrayLike) -> Array:
    array = np.asarray(labels)
    if array.dtype.kind in "fO" and any(label is None or label != label for label in array.ravel().tolist()):
        raise InputError("labels: some are missing; leave out the images that have no class")
    return np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)[1]
