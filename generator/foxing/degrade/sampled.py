"""The base classes of the built-in degradations, which separate the sampling of parameters from rendering."""

from abc import abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from foxing.core import Sample, Size
from foxing.degrade.base import Degradation, Distortion
from foxing.degrade.records import ParameterRecord
from foxing.ground_truth import Effect

InputT = TypeVar("InputT")
RecordT = TypeVar("RecordT", bound=ParameterRecord)


class SampledDegradation(Degradation, Generic[InputT, RecordT]):
    """A degradation in two phases, like `make_params` and `transform` in torchvision.

    A degradation implements `sample_parameters` and `render`. The base class of its family implements `prepare_input`
    and `finalize_effect`.
    """

    @abstractmethod
    def prepare_input(self, sample: Sample) -> InputT:
        """Extract from `sample` the input that both phases share."""

    @abstractmethod
    def sample_parameters(self, inputs: InputT, rng: np.random.Generator, /) -> RecordT:
        """Resolve the level, and sample every random value for `inputs` from `rng`."""

    @abstractmethod
    def render(self, inputs: InputT, parameters: RecordT, /) -> Effect:
        """Return the effect of `parameters` on `inputs`.

        It is deterministic, does not read `level` and modifies neither argument. The effect's `drawn` holds only
        measurements of the result, which follow the recorded parameters in the history.
        """

    def finalize_effect(self, inputs: InputT, effect: Effect) -> Effect:
        """Convert an `effect` on `inputs` to the effect on the sample that they were extracted from."""
        return effect

    def effect(self, sample: Sample, rng: np.random.Generator) -> Effect:
        return self._compute_effect(self.prepare_input(sample), rng)

    def _compute_effect(self, inputs: InputT, rng: np.random.Generator) -> Effect:
        parameters = self.sample_parameters(inputs, rng)
        effect = self.render(inputs, parameters)
        return self.finalize_effect(inputs, replace(effect, drawn={**parameters.to_history(), **effect.drawn}))


class ImageDegradation(SampledDegradation[Sample, RecordT], Generic[RecordT]):
    """A degradation whose input is the sample itself."""

    def prepare_input(self, sample: Sample) -> Sample:
        return sample


class SampledDistortion(SampledDegradation[Size, RecordT], Distortion, Generic[RecordT]):
    """A degradation whose input is the image size."""

    def prepare_input(self, sample: Sample) -> Size:
        return sample.size

    def distort(self, size: Size, rng: np.random.Generator) -> Effect:
        return self._compute_effect(size, rng)
