"""Converts the formats in which systems return images and shapes to one canonical form."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from PIL import Image

from foxing.core import MAX_SIDE, Array, Region, RegionKind, Regions, get_image_size
from foxing.formats import to_page_array
from foxing.imaging import analyse_ink
from foxing_eval.tasks.base import Malformed
from foxing_eval.tasks.numerals import parse_number

IMAGE_PREDICTION_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".pbm", ".pgm", ".ppm", ".webp", ".jpg", ".jpeg", ".npy")
MAX_SHAPES = 20_000


def make_type_error(prediction: object, expected: str) -> Malformed:
    """Return the error for a `prediction` of the wrong type. `expected` describes the correct one."""
    actual = "None" if prediction is None else f"of the type {type(prediction).__name__}"
    return Malformed(f"the prediction is {actual}, not {expected}")


def parse_numeric_array(value: Any, description: str) -> Array:
    """Convert an array, an image, nested lists or numeric strings in `value` to an array of finite numbers.

    `description` names the expected value in error messages.
    """
    try:
        array = to_page_array(value) if isinstance(value, Image.Image) else np.asarray(value)
    except (TypeError, ValueError):
        raise make_type_error(value, description) from None
    if array.dtype.kind not in "biuf":
        if not array.ndim and array.dtype == object:
            raise make_type_error(value, description)
        array = np.reshape([_parse_element(element, description) for element in array.ravel().tolist()], array.shape)
    if not array.size or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise Malformed(f"expected {description}, but the prediction is empty, or contains NaN or infinity")
    return array


def parse_pixel_array(value: Any, image: Array, description: str) -> Array:
    """Convert `value` to an H×W array of the size of `image`. RGB is converted to greyscale."""
    array = parse_numeric_array(value, description)
    if array.ndim == 3 and array.shape[2] == 3 and array.dtype == np.uint8:
        array = cv2.cvtColor(array, cv2.COLOR_RGB2GRAY)
    if [side for side in array.shape if side > 1] != [side for side in image.shape[:2] if side > 1]:
        raise Malformed(f"the prediction has the shape {array.shape}, but the image has {image.shape[:2]}")
    return array.reshape(image.shape[:2])


def is_mask(array: Array) -> bool:
    """Return whether `array` holds booleans or probabilities, as opposed to 8-bit intensities."""
    if array.dtype != bool and not 0 <= array.min() <= array.max() <= 255:
        raise Malformed(
            "the predicted values are neither probabilities nor intensities; for logits, return `logits > 0`"
        )
    return bool(array.dtype == bool or array.max() <= 1)


def extract_bilevel_ink(predicted_image: Array, image: Array) -> Array | None:
    """Return the ink mask of `predicted_image`, or None if it has values other than 0 and 255.

    Ink is black by contest convention, but white in a mask saved as an image. So if most pixels are black, the ink is
    the value that better overlaps the ink of the input `image`.
    """
    black: Array = predicted_image == 0
    if np.count_nonzero(black) + np.count_nonzero(predicted_image == 255) < predicted_image.size:
        return None
    if not 0.5 < black.mean() < 1:
        return black
    input_ink = analyse_ink(image).mask
    return ~black if input_ink[~black].mean() > input_ink[black].mean() else black


def parse_shape_list(prediction: Any) -> list[Any]:
    """Convert `prediction` to a list of detections. A region tree is flattened, without its glyphs."""
    if isinstance(prediction, list | tuple) and prediction and all(isinstance(item, Region) for item in prediction):
        prediction = Regions.from_roots(prediction)
    if isinstance(prediction, Regions):
        return [
            _convert_region_to_shape(prediction, row)
            for row in range(prediction.row_count)
            if prediction.kind[row] != RegionKind.GLYPH
        ]
    if not isinstance(prediction, list | tuple | np.ndarray):
        raise make_type_error(prediction, "a list of detections")
    if len(prediction) > MAX_SHAPES:
        raise Malformed(f"exceeds the limit of {MAX_SHAPES:,} detections per image")
    return list(prediction)


def parse_points(value: Any, description: str, min_count: int = 2) -> Array:
    """Convert `value` to an N×2 array of at least `min_count` points. `description` names it in errors."""
    array = parse_numeric_array(
        value.replace(",", " ").split() if isinstance(value, str) else value, f"a {description} of x, y points"
    )
    if array.size % 2 or array.size < 2 * min_count or (array.ndim > 1 and array.shape[-1] != 2):
        raise Malformed(
            f"a {description} needs {min_count} or more points, each x then y; this has the shape {array.shape}"
        )
    if np.abs(array).max() > 2 * MAX_SIDE:
        raise Malformed(f"a point of a {description} lies far outside any image")
    return array.astype(float).reshape(-1, 2)


def parse_outline(shape: Mapping[str, Any]) -> Array | None:
    """Return the polygon of `shape`, or None if it has no geometry.

    It reads `polygon`, `box` (left, top, right, bottom), COCO's `bbox` (left, top, width, height) or coordinate keys.
    """
    if shape.get("polygon") is not None:
        return parse_points(shape["polygon"], "polygon")
    box = shape.get("box")
    has_size = False
    if isinstance(box, Mapping):
        return parse_outline(box)
    if box is None:
        box = shape.get("bbox")
        has_size = True
    for names in ("left top right bottom", "xmin ymin xmax ymax", "x1 y1 x2 y2", "x y width height", "x y w h"):
        if box is None and all(name in shape for name in names.split()):
            box = [shape[name] for name in names.split()]
            has_size = names.startswith("x y")
    if box is None:
        return None
    if len(corners := parse_points(box, "box")) != 2:
        raise Malformed(f"a box is four numbers, not {corners.size}")
    (left, top) = corners[0]
    (right, bottom) = corners[1] + has_size * corners[0]
    if right < left or bottom < top:
        raise Malformed(
            "a box has a negative size: `box` is left, top, right, bottom, and `bbox` is left, top, width, height"
        )
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def resize_to_match(array: Array, reference: Array) -> Array:
    shrinking = array.shape[0] > reference.shape[0]
    return cv2.resize(array, get_image_size(reference), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _parse_element(value: Any, description: str) -> float:
    try:
        return parse_number(value)
    except (TypeError, ValueError):
        raise Malformed(f"expected {description}, but {value!r:.40} is not a number") from None


def _convert_region_to_shape(regions: Regions, row: int) -> dict[str, Any]:
    baseline = regions.baselines[row]
    shape = {"kind": regions.kind[row], "role": regions.label[row], "nested": regions.parent[row] >= 0}
    return shape | {"polygon": regions.polygons[row], "baseline": baseline if len(baseline) else None}
