"""Draws ground truth and predictions over an image, in a colour-blind-safe palette."""

from collections.abc import Iterable

import cv2
import numpy as np

from foxing.core import Array, to_grey, to_rgb

BLUE = (0, 114, 178)
ORANGE = (230, 110, 0)
OUTLINE_LEGEND = "blue: ground truth; orange: prediction"
ERROR_LEGEND = "blue: false negatives; orange: false positives"


def is_image(content: object) -> bool:
    return isinstance(content, np.ndarray) and content.dtype == np.uint8 and content.ndim > 1


def format_input_preview(content: object) -> str:
    """Return the first 3,000 characters of a non-image input."""
    return (content.decode(errors="replace") if isinstance(content, bytes) else str(content))[:3000]


def fade_image(image: Array) -> Array:
    return to_rgb(to_grey(image) // 2 + 127)


def draw_mask_errors(image: Array, truth: Array, prediction: Array) -> Array:
    canvas = fade_image(image)
    canvas[truth & ~prediction] = BLUE
    canvas[prediction & ~truth] = ORANGE
    return canvas


def draw_outlines(canvas: Array, truth: Iterable[Array], prediction: Iterable[Array], closed: bool = True) -> Array:
    """Draw the polylines of `truth` and `prediction` on `canvas` in place, and return it."""
    width = 1 + max(canvas.shape) // 900
    for lines, colour, thickness in ((truth, BLUE, width + 1), (prediction, ORANGE, width)):
        fixed_point_lines = [np.round((np.asarray(line) - 0.5) * 16).astype(np.int32) for line in lines]
        cv2.polylines(canvas, fixed_point_lines, closed, colour, thickness, cv2.LINE_AA, shift=4)
    return canvas
