"""Fits a scikit-learn estimator before it is loaded into runners."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from foxing.core import InputError
from foxing_eval.harness.data import EvaluationData
from foxing_eval.harness.estimators import FeatureExtractor, fit_estimator_system, prepare_feature_extractor
from foxing_eval.harness.execution.child_process import pickle_system
from foxing_eval.harness.execution.system_hash import compute_system_hash, serialize_identity
from foxing_eval.tasks import Task


@dataclass(frozen=True)
class FittedEstimator:
    predict_batch: Callable[[list[Any]], Any]
    """Maps a list of feature vectors to predictions."""
    feature_extractor: FeatureExtractor
    system_hash: str
    """Of the unfitted estimator and `feature_extractor`. It is random if either cannot be pickled."""


def fit_estimator(
    estimator: Any, features: FeatureExtractor | str | None, task: Task, data: EvaluationData | None, split: str
) -> FittedEstimator:
    """Fit the extractor `features` and a clone of `estimator` on the train split of `data`, to score `split`."""
    if data is None:
        raise InputError("an estimator needs a dataset to be fitted on; wrap the fitted one in a function")
    feature_extractor = prepare_feature_extractor(features, task, data)
    try:
        system_hash = compute_system_hash(pickle_system(estimator), serialize_identity(feature_extractor))
    except Exception:
        system_hash = uuid4().hex
    predict_batch = fit_estimator_system(estimator, task, data, split, feature_extractor)
    return FittedEstimator(predict_batch, feature_extractor, system_hash)
