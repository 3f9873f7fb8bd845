"""The semantic segmentation task: one class per pixel."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from foxing.core import Array, Sample
from foxing.formats import pack_colours, to_page_array
from foxing_eval.metrics.counts import Counts
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import DataView, Malformed, Question, Task, Visualization, require_first_sample
from foxing_eval.tasks.prediction_parsing import IMAGE_PREDICTION_SUFFIXES, parse_numeric_array, parse_pixel_array
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_macro_average, ratio

MAX_CLASSES = 4096


class Segmentation(Task):
    """Input: an image. Prediction: an array of the same size with each pixel's class index, as in the true mask."""

    name: ClassVar[str] = "segmentation"
    needs: ClassVar[str] = "mask of classes"
    columns: ClassVar[tuple[str, ...]] = ("mask_",)
    suffixes: ClassVar[tuple[str, ...]] = IMAGE_PREDICTION_SUFFIXES
    measures: ClassVar[dict[str, Measure]] = {
        "mean_iou": Measure("mean IoU", make_macro_average("iou")),
        "mean_dice": Measure("mean Dice", make_macro_average("f")),
        "accuracy": Measure("accuracy", ratio("right", "pixels")),
    }

    mask: str | None = None
    """The name of the ground-truth mask. Default: `semantic`, `labels`, or the only mask."""
    void: int | None = None
    """A ground-truth value whose pixels are not scored, such as 255."""

    def resolve_defaults(self, data: DataView) -> Self:
        masks = list(require_first_sample(data).masks)
        default_mask = next(
            (name for name in ("semantic", "labels") if name in masks), masks[0] if len(masks) == 1 else None
        )
        return self.model_copy(update={"mask": self.mask or default_mask})

    def questions(self, sample: Sample) -> Iterator[Question]:
        if self.mask in sample.masks:
            yield Question(sample.image, sample.masks[str(self.mask)])

    def check(self, prediction: Any, input: Array) -> Array:
        if isinstance(prediction, Image.Image):
            prediction = to_page_array(prediction) if prediction.mode.startswith("RGB") else np.asarray(prediction)
        array = parse_numeric_array(prediction, "an array of classes")
        array = parse_pixel_array(
            pack_colours(array) if array.shape[2:] == (3,) and array.dtype == np.uint8 else array, input, ""
        )
        maximum = array.max()
        classes = array.astype(np.uint8 if maximum < 256 else np.int32)
        if (
            array.min() < 0
            or maximum >= 2**24
            or (classes != array).any()
            or (maximum > 255 and len(np.unique(array)) > MAX_CLASSES)
        ):
            raise Malformed(
                f"expected each pixel's class as a non-negative integer, with at most {MAX_CLASSES} classes"
            )
        return classes

    def tally(self, truth: Array, prediction: Array | None) -> Tally:
        pair_counts = _count_confusions(truth, truth if prediction is None else prediction)
        counts: dict[int, list[float]] = {}
        for (expected, predicted), pixels in pair_counts.items():
            if expected != self.void:
                is_correct = expected == predicted and prediction is not None
                counts.setdefault(expected, [0, 0, 0])[0 if is_correct else 2] += pixels
                if prediction is None:  # its pixels are false positives in every other class
                    counts[expected][1] -= pixels
                elif not is_correct and predicted != self.void:
                    counts.setdefault(predicted, [0, 0, 0])[1] += pixels
        sums = {
            key: value
            for name, class_counts in counts.items()
            for key, value in encode_counts(Counts(*class_counts), str(name)).items()
        }
        sums |= {
            "right": sum(row[0] for row in counts.values()),
            "pixels": sum(row[0] + row[2] for row in counts.values()),
        }
        if prediction is None:
            sums["false_in_every_class"] = sums["pixels"]
        confusions = {
            (str(expected), str(predicted)): pixel_count
            for (expected, predicted), pixel_count in pair_counts.items()
            if expected != self.void
        }
        return Tally(sums, confusions={} if prediction is None else confusions)

    def visualize_prediction(self, question: Question, prediction: Array | None) -> Visualization:
        errors = (question.truth != prediction) & (question.truth != self.void)
        overlay = overlays.draw_mask_errors(question.input, np.zeros_like(errors), errors)
        return Visualization(overlay, legend="orange: pixels of the wrong class")


def _count_confusions(truth: Array, prediction: Array) -> dict[tuple[int, int], int]:
    """Count the pixels of each (true class, predicted class) pair."""
    base = int(prediction.max()) + 1
    cells = truth.ravel().astype(np.int64) * base + prediction.ravel()
    if truth.min() >= 0 and int(truth.max()) * base < 2**20:
        counts = np.bincount(cells)
        cells = np.flatnonzero(counts)
        counts = counts[counts > 0]
    else:
        cells, counts = np.unique(cells, return_counts=True)
    return {divmod(cell, base): count for cell, count in zip(cells.tolist(), counts.tolist(), strict=True)}
