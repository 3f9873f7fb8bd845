"""The base class of the degradations that act on strokes."""

from dataclasses import dataclass
from typing import Generic

import cv2

from foxing.core import Array, Sample, Size, get_image_size
from foxing.degrade.primitives.ink_measurement import finalize_ink_effect, measure_ink
from foxing.degrade.sampled import RecordT, SampledDegradation
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis


@dataclass(frozen=True, eq=False)
class InkInput:
    """An image of dark ink on light paper, with its analysis."""

    image: Array
    """The sample's image, inverted if it is a negative."""
    ink: InkAnalysis
    ink_mask: Array | None
    """The sample's `ink` mask, if it has one."""

    @property
    def size(self) -> Size:
        """The width and height of `image`."""
        return get_image_size(self.image)


class InkDegradation(SampledDegradation[InkInput, RecordT], Generic[RecordT]):
    """A degradation of dark ink on light paper. A negative is inverted for it, and inverted back afterwards."""

    def prepare_input(self, sample: Sample) -> InkInput:
        ink = measure_ink(sample)
        image = cv2.bitwise_not(sample.image) if ink.is_negative else sample.image
        return InkInput(image=image, ink=ink, ink_mask=sample.masks.get("ink"))

    def finalize_effect(self, inputs: InkInput, effect: Effect) -> Effect:
        return finalize_ink_effect(effect, inputs.ink)
