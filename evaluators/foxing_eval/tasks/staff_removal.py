"""The staff removal task: erasing the staff lines from a music score."""

from collections.abc import Iterator
from typing import Any, ClassVar

from foxing.core import Array, Sample
from foxing.imaging import analyse_ink
from foxing_eval.metrics.binary import staff_removal
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import Question, Task, Visualization
from foxing_eval.tasks.prediction_parsing import (
    IMAGE_PREDICTION_SUFFIXES,
    extract_bilevel_ink,
    is_mask,
    parse_pixel_array,
)
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_pooled_rate, ratio


class StaffRemoval(Task):
    """Input: an image. Prediction: the image without staff lines, or a mask in which True is the remaining ink."""

    name: ClassVar[str] = "staff_removal"
    needs: ClassVar[str] = "staff mask"
    columns: ClassVar[tuple[str, ...]] = ("mask_staff", "mask_symbols")
    suffixes: ClassVar[tuple[str, ...]] = IMAGE_PREDICTION_SUFFIXES
    measures: ClassVar[dict[str, Measure]] = {
        "f_measure": Measure("F", make_pooled_rate("f")),
        "precision": Measure("precision", make_pooled_rate("precision")),
        "recall": Measure("recall", make_pooled_rate("recall")),
        "accuracy": Measure("accuracy", ratio("right", "pixels")),
    }

    def questions(self, sample: Sample) -> Iterator[Question]:
        if "staff" not in sample.masks:
            return
        ink = analyse_ink(sample.image).mask
        staff = sample.masks["staff"] != 0
        if "symbols" in sample.masks:
            # Pixels in neither mask are not scored: spots, resampling fringes and the backdrop.
            ink = ink & (staff | (sample.masks["symbols"] != 0))
        yield Question(sample.image, (ink, staff))

    def check(self, prediction: Any, input: Array) -> Array:
        if is_mask(array := parse_pixel_array(prediction, input, "a mask or an image")):
            return array > 0.5
        if (bilevel_ink := extract_bilevel_ink(array, input)) is not None:
            return bilevel_ink
        ink = analyse_ink(input)  # use the input's threshold and polarity
        kept: Array = (255 - array if ink.is_negative else array) < ink.threshold
        return kept

    def tally(self, truth: tuple[Array, Array], prediction: Array | None) -> Tally:
        ink, staff = truth
        counts = staff_removal(ink, staff, staff if prediction is None else prediction)
        return Tally(
            encode_counts(counts) | {"pixels": ink.size, "right": ink.size - counts.false_alarms - counts.misses}
        )

    def visualize_prediction(self, question: Question, prediction: Array | None) -> Visualization:
        ink, staff = question.truth
        overlay = overlays.draw_mask_errors(
            question.input, ink & staff, ink & ~(ink if prediction is None else prediction)
        )
        return Visualization(overlay, legend="blue: remaining staff pixels; orange: removed symbol pixels")
