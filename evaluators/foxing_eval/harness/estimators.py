"""Adapts a scikit-learn estimator to the system interface."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, InputError, Sample, Size, WorkError, get_image_size, to_grey, to_rgb
from foxing_eval.harness.data import EvaluationData
from foxing_eval.harness.descriptors import LearnedDescriptor, descriptor
from foxing_eval.tasks import Classification, Example, Task

FeatureExtractor = Callable[[Any], Any]
_THUMBNAIL_SIDE = 32
ESTIMATOR_BATCH_SIZE = 256


@dataclass(frozen=True)
class PixelFeatures:
    """The default feature extractor: a fixed-size thumbnail, flattened and scaled to [0, 1]."""

    size: Size
    colour: bool

    @classmethod
    def from_image(cls, image: Array) -> "PixelFeatures":
        scale = min(1, _THUMBNAIL_SIDE / np.sqrt(image.shape[0] * image.shape[1]))
        width, height = (max(1, round(side * scale)) for side in get_image_size(image))
        return cls((width, height), image.ndim == 3)

    def __call__(self, image: Array) -> Array:
        thumbnail = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        return (to_rgb(thumbnail) if self.colour else to_grey(thumbnail)).ravel() / np.float32(255)


def fit_estimator_system(
    estimator: Any, task: Task, data: EvaluationData, split: str, features: FeatureExtractor
) -> Callable[[list[Any]], Any]:
    """Fit a clone of `estimator`, and return a function from a batch of feature vectors to predictions.

    Args:
        estimator: The estimator, which is not modified.
        task: Supplies the training targets. For a joint task, each call runs `fit_predict` instead.
        data: The data whose train split is used for fitting.
        split: The split to be scored, which must not be `all`.
        features: Maps an input to its feature vector.
    """
    from sklearn.base import clone, is_clusterer

    model = clone(estimator)
    if task.is_joint:
        if not hasattr(model, "fit_predict"):
            raise InputError(f"{type(estimator).__name__} has no fit_predict, so it cannot do {task.name}")
        return lambda rows: clone(model).fit_predict(_stack_rows(rows))
    if hasattr(model, "__sklearn_tags__") and is_clusterer(model):
        raise InputError(f"{type(estimator).__name__} finds clusters, so its task is clustering, not {task.name}")
    if "train" not in data.splits:
        raise InputError(f"{data.name}: has no train split to fit the estimator on; make one, or give a function")
    if split == "all":
        others = ", ".join(name for name in data.splits if name != "train") or "there is no other"
        raise InputError(
            f"split: the estimator is fitted on train, so it cannot be scored on all; name another: {others}"
        )
    rows, targets = _collect_training_data(task, data, features)
    if isinstance(task, Classification) and (unseen := sorted(set(task.known) - set(targets))):
        logging.getLogger("foxing").warning(
            f"{len(unseen)} of {len(task.known)} classes, such as {unseen[0]}, are not in the train split, "
            "so the estimator cannot predict them"
        )
    try:
        model.fit(_stack_rows(rows), np.asarray(targets))
    except Exception as error:
        raise WorkError(f"{type(estimator).__name__} could not be fitted to {len(rows)} samples: {error}") from error
    return lambda rows: model.predict(_stack_rows(rows))


def prepare_feature_extractor(
    specification: FeatureExtractor | str | None, task: Task, data: EvaluationData
) -> FeatureExtractor:
    """Resolve the extractor `specification`. A learned descriptor is fitted on the train split of `data`."""
    features = resolve_feature_extractor(specification, data.read_first_sample(), task)
    if not isinstance(features, LearnedDescriptor):
        return features
    if task.is_joint or "train" not in data.splits:
        raise InputError(f"features: {features.name} learns from the classes of a train split; fit it yourself first")
    return features.fitted(*_collect_training_data(task, data, features.preprocess_image))


def _collect_training_data(task: Task, data: EvaluationData, features: FeatureExtractor) -> tuple[list[Any], list[Any]]:
    rows = []
    targets = []
    for decode_sample in data.select_split("train").iter_decoders(task.columns):
        for question in task.iter_questions(decode_sample()):
            targets.append(task.get_training_target(question.truth))
            rows.append(apply_feature_extractor(features, question.input))
    return rows, targets


def resolve_feature_extractor(
    specification: FeatureExtractor | str | None, first: Sample | Example, task: Task | None = None
) -> FeatureExtractor:
    """Resolve `specification`. The default is `pixels` if the inputs of `first` are images, or else the identity."""
    if specification and specification != "pixels":
        return descriptor(specification)
    is_image = task is None or all(isinstance(question.input, np.ndarray) for question in task.iter_questions(first))
    return PixelFeatures.from_image(first.image) if isinstance(first, Sample) and is_image else _return_input


def _return_input(input: Any) -> Any:
    return input


def _stack_rows(rows: list[Any]) -> Any:
    """Stack numeric rows of equal length into a matrix. Other inputs, such as text, remain a list."""
    return np.asarray(rows) if isinstance(rows[0], np.ndarray | list) and len(set(map(len, rows))) == 1 else rows


def apply_feature_extractor(features: FeatureExtractor, input: Any) -> Any:
    try:
        return features(input)
    except Exception as error:
        raise WorkError(f"features: {type(error).__name__}: {error}") from error
