"""Overlaps of COCO segmentations, each a list of flat polygons or a run-length encoding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval.core import mask

from foxing.core import Array, Size


def compute_mask_overlaps(
    predicted: Sequence[Any], truth: Sequence[Any], crowd: Array, size: Size
) -> tuple[Array, Array]:
    """Return the IoU of each `predicted` segmentation with each in `truth`, and the predicted areas.

    `crowd` marks the true segmentations that are crowds, and `size` is the image's width and height.
    """
    predicted_codes, true_codes = (
        [mask.segmToRle(segmentation, *size) for segmentation in segmentations] for segmentations in (predicted, truth)
    )
    overlaps = (
        mask.iou(predicted_codes, true_codes, crowd.astype(int).tolist())
        if predicted_codes and true_codes
        else np.zeros((len(predicted_codes), len(true_codes)))
    )
    return np.asarray(overlaps), np.array(mask.area(predicted_codes) if predicted_codes else [], float)


def compute_segmentation_box(segmentation: Any, size: Size) -> list[float]:
    """Return the left, top, width and height of `segmentation`, in an image of the given `size`."""
    return [float(value) for value in mask.toBbox([mask.segmToRle(segmentation, *size)])[0]]
