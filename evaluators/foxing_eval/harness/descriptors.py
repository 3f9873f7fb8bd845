"""The descriptor base classes, and the lookup of descriptors and distances by name."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from foxing.core import Array, InputError, Plugin, Registry, parse_shorthand, suggest_name
from foxing_eval.harness.systems import import_object, is_registered

DescriptorFunction = Callable[[Any], Any]
Distance = str | Callable[[Any, Any], float]
_SCIPY_METRICS = {"manhattan": "cityblock"} | {
    name: name for name in ("euclidean", "chebyshev", "cosine", "correlation", "canberra", "braycurtis", "hamming")
}


class Descriptor(Plugin):
    """A callable with typed parameters that maps an image to a feature vector."""

    distance: ClassVar[Distance] = "euclidean"
    """The default distance for its feature vectors."""

    @abstractmethod
    def __call__(self, image: Array, /) -> Array: ...


class LearnedDescriptor(Descriptor):
    """A descriptor that must be fitted to training images first."""

    needs_classes: ClassVar[bool] = True
    """Whether fitting uses class labels. If not, it may be fitted to the images that are to be clustered."""

    @abstractmethod
    def preprocess_image(self, image: Array) -> Array:
        """Reduce `image` to the data that fitting needs. This must be idempotent."""

    @abstractmethod
    def fitted(self, images: Sequence[Array], labels: Sequence[Any]) -> DescriptorFunction: ...

    def __call__(self, image: Array, /) -> Array:
        raise InputError(f"{self.name} must be fitted first; call the result of `fitted(images, labels)`")


DESCRIPTORS = Registry[Descriptor]("descriptor")


def descriptor(specification: str | DescriptorFunction, /, **parameters: Any) -> DescriptorFunction:
    """Resolve a descriptor, and bind `parameters` to it.

    `specification` is `name`, `name:key=value,...`, `file.py:name`, `module:name` or a function.
    """
    resolved: Any = specification
    if isinstance(specification, str) and is_registered(specification):
        name, values = parse_shorthand(specification)
        resolved = DESCRIPTORS[name]
        parameters = values | parameters
    elif isinstance(specification, str):
        resolved = import_object(specification)
    if isinstance(resolved, type) or parameters:
        resolved = resolved(**parameters) if isinstance(resolved, type) else partial(resolved, **parameters)
    if not callable(resolved):
        raise InputError(f"{specification!r:.60} is not a descriptor, which is a function from an image to numbers")
    function: DescriptorFunction = resolved
    return function


def make_distance_function(specification: Distance) -> Callable[[Any, Sequence[Any]], Array]:
    """Return a function that computes the distance `specification` from one feature vector to each of several."""
    if isinstance(specification, str) and ":" not in specification:
        if specification.lower() not in _SCIPY_METRICS:
            raise InputError(f"there is no distance {specification!r}; {suggest_name(specification, _SCIPY_METRICS)}")
        return partial(_compute_scipy_distances, _SCIPY_METRICS[specification.lower()])
    measure_distance = import_object(specification) if isinstance(specification, str) else specification
    if not callable(measure_distance):
        raise InputError(f"{specification!r:.60} is not a distance, which is a function of two feature vectors")
    return lambda query, candidates: np.array([float(measure_distance(query, candidate)) for candidate in candidates])


def _compute_scipy_distances(metric: str, query: Any, candidates: Sequence[Any]) -> Array:
    from scipy.spatial.distance import cdist

    resolved: Array = cdist(np.reshape(query, (1, -1)), np.reshape(candidates, (len(candidates), -1)), metric)[0]
    return resolved
