"""The clustering task: grouping images without training labels."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import cv2
import numpy as np

from foxing.core import Array, Sample
from foxing_eval.metrics.partitions import clustering, compute_silhouette
from foxing_eval.tasks.base import DataView, Example, Question, Task, Visualization, get_input
from foxing_eval.tasks.labels import find_class_label, format_class_name, hash_name
from foxing_eval.tasks.prediction_parsing import make_type_error
from foxing_eval.tasks.tally import Measure, Tally

_THUMBNAIL_SIZE = (8, 8)
_FAILED_CLUSTER = -1


class _ClusteringTruth(NamedTuple):
    name: str
    subset: str
    embedding: Array


def _make_subset_metric(
    title: str, score: Callable[[Array], float], best: float = 1, worst: float = 0, unit: str = "%"
) -> Measure:
    """Return the mean of `score` over the separately clustered subsets, weighted by their sizes.

    A subset with a failure gets the worst score: finding the worst clusters for its failed samples is intractable,
    and with any other assignment, omitting a prediction could improve the score.
    """

    def score_subset(rows: Array) -> float:
        return worst if (rows[:, 1] == _FAILED_CLUSTER).any() else score(rows)

    def compute_weighted_mean(tally: Tally) -> float:
        return (
            sum(len(rows) * score_subset(np.asarray(rows)) for rows in tally.rows.values() if len(rows))
            / tally["samples"]
        )

    return Measure(title, compute_weighted_mean, best, worst, unit)


def _make_external_metric(title: str, name: str, best: float = 1, worst: float = 0) -> Measure:
    return _make_subset_metric(
        title, lambda rows: float(getattr(clustering(rows[:, 0], rows[:, 1]), name)), best, worst
    )


def _compute_embedding(item: Sample | Example) -> Array:
    """Return the system-independent vector for the silhouette: a thumbnail, or an example's numeric input."""
    if isinstance(item, Example):
        return item.input.ravel() if isinstance(item.input, np.ndarray) else np.zeros(1)
    thumbnail = np.atleast_3d(cv2.resize(item.image, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA))
    return np.broadcast_to(thumbnail, (*_THUMBNAIL_SIZE, 3)).ravel()


class Clustering(Task):
    """Input: a list of all the images of a subset. Prediction: a cluster for each, compared with a class label."""

    name: ClassVar[str] = "clustering"
    needs: ClassVar[str] = "class label"
    columns: ClassVar[tuple[str, ...]] = ("labels",)
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".json")
    is_joint: ClassVar[bool] = True
    accepts_examples: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = {
        "v_measure": _make_external_metric("V", "v_measure"),
        "purity": _make_external_metric("purity", "purity"),
        "entropy": _make_external_metric("entropy", "entropy", 0, 1),
        "f_measure": _make_external_metric("F", "f_measure"),
        "rand": _make_external_metric("Rand", "rand"),
        "adjusted_rand": _make_external_metric("adj. Rand", "adjusted_rand", 1, -0.5),
        "jaccard": _make_external_metric("Jaccard", "jaccard"),
        "fowlkes_mallows": _make_external_metric("FM", "fowlkes_mallows"),
        "mirkin": _make_external_metric("Mirkin", "mirkin", 0, 1),
        "silhouette": _make_subset_metric(
            "silhouette", lambda rows: compute_silhouette(rows[:, 2:], rows[:, 1]), 1, -1, ""
        ),
    }

    label: str | None = None
    """The label that holds the classes. Default: as for classification."""

    def resolve_defaults(self, data: DataView) -> Self:
        return self.model_copy(update={"label": find_class_label(self.label, data)})

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if (value := sample.labels.get(str(self.label))) is not None:
            yield Question(
                get_input(sample),
                _ClusteringTruth(format_class_name(value), str(sample.subset), _compute_embedding(sample)),
            )

    def check(self, prediction: Any, input: Any) -> str:
        if not isinstance(prediction, str | int | float | np.generic) or prediction == "":
            raise make_type_error(prediction, "a cluster's name or number")
        return format_class_name(prediction)

    def tally(self, truth: _ClusteringTruth, prediction: str | None) -> Tally:
        row = [
            hash_name(truth.name),
            _FAILED_CLUSTER if prediction is None else hash_name(prediction),
            *truth.embedding.tolist(),
        ]
        return Tally({}, {truth.subset: [row]}, {(truth.name, f"{truth.subset}: {prediction or '(failed)'}"): 1})

    def visualize_prediction(self, question: Question, prediction: str | None) -> Visualization:
        return Visualization(question.input, question.truth.name, f"cluster {prediction}")
