"""Test-time augmentation: a system predicts on several degraded copies of an image, and the predictions are merged."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from foxing.core import Array, InputError, Sample
from foxing.degrade import Degradation
from foxing.recipes import Pipeline
from foxing_eval.harness import IMAGE_PLACEHOLDER, import_object, resolve_system

DEFAULT_STEPS = ({"model": "sensor_noise", "level": 1}, {"model": "defocus", "level": {"min": 0, "max": 1}})


class Augmented:
    """Wraps a system so that it predicts on an image and on degraded copies, which are the same on every call.

    Args:
        system: A function, or a name as `evaluate` accepts it. Commands are not supported.
        steps: The degradations that produce the copies.
        copies: The number of copies, in addition to the original image.
        combine: Merges the list of predictions. Default: `merge_predictions`.
    """

    def __init__(
        self,
        system: Any,
        steps: Iterable[Degradation | Mapping[str, Any] | str] = DEFAULT_STEPS,
        copies: int = 4,
        combine: Callable[[Sequence[Any]], Any] | None = None,
    ) -> None:
        if copies < 1:
            raise InputError(f"copies: should be 1 or more, not {copies}")
        if isinstance(system, str) and IMAGE_PLACEHOLDER in system:
            raise InputError(f"{system}: a command cannot be wrapped; give a function that runs it")
        resolved_system = resolve_system(system)
        self.system = import_object(resolved_system) if isinstance(resolved_system, str) else resolved_system
        self.pipeline = Pipeline([{"model": step} if isinstance(step, str) else step for step in steps])
        self.copies = copies
        self.combine = combine
        self.task = getattr(self.system, "task", None)

    def __call__(self, image: Array) -> Any:
        corners = np.multiply([(0.3, 0.3), (0.7, 0.35), (0.45, 0.7)], image.shape[1::-1])
        copies = [self.pipeline(Sample(image, keypoints=corners), seed) for seed in range(self.copies)]
        images = [image, *(copy.image for copy in copies)]
        batch_size = getattr(self.system, "batch_size", None)
        predictions = list(self.system(images)) if batch_size else [self.system(variant) for variant in images]
        if self.combine:
            return self.combine(predictions)
        is_warped = not all(np.array_equal(copy.keypoints, corners) for copy in copies)
        if is_warped and isinstance(predictions[0], np.ndarray) and predictions[0].ndim > 1:
            raise InputError("steps: these move the page, so per-pixel predictions cannot be merged")
        return merge_predictions(predictions)


def merge_predictions(predictions: Sequence[Any]) -> Any:
    """Merge `predictions`: labels, texts and integer pixels by majority vote, and scores by their mean.

    Among tied texts, the one with the least total edit distance to the others wins. Any other tie goes to the first
    prediction, which is that for the original image.
    """
    first = predictions[0]
    if isinstance(first, str):
        return min(
            predictions,
            key=lambda candidate: (
                -predictions.count(candidate),
                sum(Levenshtein.distance(candidate, other) for other in predictions),
            ),
        )
    if isinstance(first, np.ndarray):
        stack = np.array(predictions)
        if stack.dtype.kind == "f":
            return stack.mean(0)
        return np.take_along_axis(
            stack, np.array([(stack == prediction).sum(0) for prediction in stack]).argmax(0)[None], 0
        )[0]
    if isinstance(first, Mapping) and all(isinstance(value, Real) for value in first.values()):
        names = dict.fromkeys(name for prediction in predictions for name in prediction)
        return {name: float(np.mean([prediction.get(name, 0) for prediction in predictions])) for name in names}
    if isinstance(first, Real):
        return float(np.mean(predictions)) if isinstance(first, float) else max(predictions, key=predictions.count)
    if isinstance(first, list | tuple | set) and all(
        isinstance(name, str) for prediction in predictions for name in prediction
    ):
        names = dict.fromkeys(name for prediction in predictions for name in prediction)
        return [
            name
            for name in names
            if 2 * sum(name in prediction for prediction in predictions) + (name in first) > len(predictions)
        ]
    raise InputError(f"combine: there is no default way to merge predictions of type {type(first).__name__}; give one")
