"""The dewarping task: flattening a warped page."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import cv2
import numpy as np

from foxing.core import MAX_SIDE, Array, Sample, get_image_size, to_grey
from foxing.imaging import estimate_paper_colour
from foxing_eval.metrics.dewarping import COMPARISON_AREA, local_distortion, ms_ssim
from foxing_eval.tasks import overlays
from foxing_eval.tasks.base import Malformed, Question, Task, Visualization
from foxing_eval.tasks.prediction_parsing import IMAGE_PREDICTION_SUFFIXES, parse_numeric_array, resize_to_match
from foxing_eval.tasks.tally import Measure, Tally, ratio


@dataclass(frozen=True)
class _DewarpingTruth:
    warped: Array
    flat: Array
    """Greyscale, at the size at which pages are compared."""
    flatten_map: Array | None


class Dewarping(Task):
    """Input: a warped page. Prediction: the flat page, or its pixels' x and y in the input, at any resolution."""

    name: ClassVar[str] = "dewarping"
    needs: ClassVar[str] = 'dense maps, which paper_3d adds with maps = ["flat", "flatten_map"]'
    columns: ClassVar[tuple[str, ...]] = ("map_flat",)
    suffixes: ClassVar[tuple[str, ...]] = IMAGE_PREDICTION_SUFFIXES
    measures: ClassVar[dict[str, Measure]] = {
        "ms_ssim": Measure("MS-SSIM", ratio("ms_ssim")),
        "local_distortion": Measure("local distortion", ratio("local_distortion"), 0, float("inf"), "px"),
        "map_error": Measure("map error", ratio("map_error", "maps"), 0, float("inf"), "px"),
    }

    def questions(self, sample: Sample) -> Iterator[Question]:
        flat = sample.maps.get("flat")
        flatten_map = sample.maps.get("flatten_map")
        if flat is None and flatten_map is not None:
            flat = _apply_flatten_map(sample.image, flatten_map)
        if flat is not None:
            truth = _DewarpingTruth(
                sample.image,
                to_grey(_downscale_to_comparison_area(flat)),
                None if flatten_map is None else _downscale_to_comparison_area(flatten_map),
            )
            yield Question(sample.image, truth)

    def check(self, prediction: Any, input: Array) -> Array:
        array = parse_numeric_array(prediction, "an image or a map")
        if max(array.shape, default=0) > MAX_SIDE:
            raise Malformed(f"the prediction has the shape {array.shape}; a side may have {MAX_SIDE:,} pixels")
        if array.ndim == 3 and array.shape[2] == 2:
            if np.abs(array).max() <= 1.5:
                raise Malformed("the map's values are at most 1; give x and y in pixels of the warped image")
            return _downscale_to_comparison_area(array.astype(np.float32))
        if array.dtype != np.uint8 or not (array.ndim == 2 or array.shape[2:] == (3,)):
            raise Malformed(f"expected a uint8 image or an H×W×2 map, not {array.dtype} of shape {array.shape}")
        return to_grey(_downscale_to_comparison_area(array))

    def tally(self, truth: _DewarpingTruth, prediction: Array | None) -> Tally:
        # Each distance is capped at an image diagonal, and a failure gets that cap.
        distortion_limit = float(np.hypot(*truth.flat.shape))
        map_error_limit = float(np.hypot(*get_image_size(truth.warped)))
        if prediction is None:
            has_map = truth.flatten_map is not None
            return Tally(
                {"local_distortion": distortion_limit, "maps": has_map, "map_error": has_map * map_error_limit}
            )
        page = _render_predicted_page(truth, prediction)
        sums = {"ms_ssim": ms_ssim(truth.flat, page)}
        sums["local_distortion"] = min(local_distortion(truth.flat, page), distortion_limit)
        if prediction.ndim == 3 and truth.flatten_map is not None:
            distances = np.linalg.norm(_resize_map(prediction, truth.flatten_map) - truth.flatten_map, axis=2)
            sums |= {"maps": 1, "map_error": float(np.fmin(np.nanmean(distances), map_error_limit))}
        return Tally(sums)

    def visualize_prediction(self, question: Question, prediction: Array | None) -> Visualization:
        truth = question.truth
        page = np.full_like(truth.flat, 255) if prediction is None else _render_predicted_page(truth, prediction)
        true_ink, predicted_ink = (image < 0.75 * np.median(image) for image in (truth.flat, page))
        return Visualization(
            overlays.draw_mask_errors(page, true_ink, predicted_ink),
            legend="blue: the flat page's ink; orange: the predicted ink",
        )


def _render_predicted_page(truth: _DewarpingTruth, prediction: Array) -> Array:
    if prediction.ndim == 3:
        prediction = _apply_flatten_map(to_grey(truth.warped), _resize_map(prediction, truth.warped))
    return resize_to_match(prediction, truth.flat)


def _apply_flatten_map(image: Array, flatten_map: Array) -> Array:
    x, y = np.moveaxis(np.nan_to_num(flatten_map, nan=-10) - np.float32(0.5), 2, 0)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderValue=np.resize(estimate_paper_colour(image), 4).tolist())


def _resize_map(flatten_map: Array, reference: Array) -> Array:
    """Resize `flatten_map` to the size of `reference`. It extrapolates at the border, where `cv2.resize` clamps."""
    padded = np.pad(flatten_map, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    x_scale, y_scale = np.divide(get_image_size(flatten_map), get_image_size(reference))
    inverse_matrix = np.array([[x_scale, 0, x_scale / 2 + 0.5], [0, y_scale, y_scale / 2 + 0.5]])
    return cv2.warpAffine(
        padded, inverse_matrix, get_image_size(reference), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )


def _downscale_to_comparison_area(array: Array) -> Array:
    if (scale := np.sqrt(COMPARISON_AREA / (array.shape[0] * array.shape[1]))) > 0.99:
        return array
    width, height = (max(1, round(side * scale)) for side in get_image_size(array))
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_AREA)
