"""The binarisation task: separating ink from background."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from foxing.core import Array, Sample
from foxing_eval.metrics.binary import MAX_PSNR, binarisation
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import Question, Task, Visualization
from foxing_eval.tasks.prediction_parsing import (
    IMAGE_PREDICTION_SUFFIXES,
    extract_bilevel_ink,
    is_mask,
    parse_pixel_array,
)
from foxing_eval.tasks.tally import Measure, Tally, ratio


class Binarisation(Task):
    """Input: an image. Prediction: a mask in which True is ink, or an image with black ink. DIBCO's metrics."""

    name: ClassVar[str] = "binarisation"
    needs: ClassVar[str] = "ink mask"
    columns: ClassVar[tuple[str, ...]] = ("mask_ink",)
    suffixes: ClassVar[tuple[str, ...]] = IMAGE_PREDICTION_SUFFIXES
    measures: ClassVar[dict[str, Measure]] = {
        "f_measure": Measure("F", ratio("f_measure")),
        "pseudo_f": Measure("pseudo-F", ratio("pseudo_f")),
        "precision": Measure("precision", ratio("precision")),
        "recall": Measure("recall", ratio("recall")),
        "psnr": Measure("PSNR", ratio("psnr"), MAX_PSNR, 0, "dB"),
        "drd": Measure("DRD", ratio("drd"), 0, float("inf"), ""),
        "nrm": Measure("NRM", ratio("nrm"), 0, 1, ""),
    }

    def questions(self, sample: Sample) -> Iterator[Question]:
        if "ink" in sample.masks:
            yield Question(sample.image, sample.masks["ink"] != 0)

    def check(self, prediction: Any, input: Array) -> Array:
        array = parse_pixel_array(prediction, input, "a mask or an image")
        if not is_mask(array) and (bilevel_ink := extract_bilevel_ink(array, input)) is not None:
            return bilevel_ink
        ink: Array = array > 0.5 if is_mask(array) else array < 128
        return ink

    def tally(self, truth: Array, prediction: Array | None) -> Tally:
        scores = binarisation(truth, ~truth if prediction is None else prediction)
        return Tally({name: getattr(scores, name) / metric.scale for name, metric in self.measures.items()})

    def visualize_prediction(self, question: Question, prediction: Array | None) -> Visualization:
        predicted = np.zeros_like(question.truth) if prediction is None else prediction
        return Visualization(
            overlays.draw_mask_errors(question.input, question.truth, predicted), legend=overlays.ERROR_LEGEND
        )
