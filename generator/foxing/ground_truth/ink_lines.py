"""Groups the connected components of a page's ink into lines."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, Sample, to_grey
from foxing.imaging import InkAnalysis, analyse_ink

_MAX_PIXELS = 4_000_000  # a larger image is analysed at a fraction of its size
_MIN_PALE_DEPTH = 16  # grey levels below the local background
_MIN_RELATIVE_SHARPNESS = 0.95  # of the dark ink's gradient per grey level of depth
_SLOPES = np.tan(np.radians(sorted(np.arange(-6, 6.01, 0.1), key=abs)))
_MIN_HEIGHT = 0.3  # of the median component: smaller ones are dots and specks
_MAX_HEIGHT = 6.0  # likewise: larger ones are pictures, rules and borders
_MIN_LINE_DISTANCE = 1.3  # letter heights between the centres of two lines


@dataclass(frozen=True, eq=False)
class InkLine:
    """The connected components of one line of ink."""

    boxes: Array
    """N×4 left, top, right and bottom, sheared so that the line is horizontal, and sorted by left."""
    slope: float
    """The shear: y in the image is y here plus `slope` times x."""
    letter_height: float

    def compute_gaps(self) -> Array:
        """Return the blank width after each component but the last; it is negative where components overlap."""
        gaps: Array = self.boxes[1:, 0] - np.maximum.accumulate(self.boxes[:-1, 2])
        return gaps

    def compute_polygon(self, start: int = 0, end: int | None = None) -> Array:
        """Return the outline, in the image, of the components from index `start` up to `end`."""
        left, top = self.boxes[start:end, :2].min(0) - 1
        right, bottom = self.boxes[start:end, 2:].max(0) + 1
        polygon = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        polygon[:, 1] += self.slope * polygon[:, 0]
        return polygon


def find_ink_lines(sample: Sample) -> Iterator[list[InkLine]]:
    """Yield the lines of each estimate of the ink, starting with the one that includes the palest."""
    factor = int(np.ceil(np.sqrt(sample.image.shape[0] * sample.image.shape[1] / _MAX_PIXELS)))
    if "ink" in sample.masks:
        mask = _shrink_image((sample.masks["ink"] != 0) * np.uint8(255), factor)
        yield _group_components(_find_components(mask >= 96) * factor)
        return
    ink = analyse_ink(_shrink_image(to_grey(sample.image), factor))
    dark_boxes = _find_components(ink.mask)
    pale_boxes = _find_pale_components(ink)
    if len(pale_boxes):
        yield _group_components(np.vstack([dark_boxes, pale_boxes]) * factor)
    yield _group_components(dark_boxes * factor)


def _shrink_image(image: Array, factor: int) -> Array:
    if factor == 1 or min(image.shape) < factor:
        return image
    return cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _find_pale_components(ink: InkAnalysis) -> Array:
    """Return the boxes of the marks that binarisation misses but are as sharp as its ink, unlike bleed-through."""
    grey = cv2.GaussianBlur(ink.grey, (3, 3), 0)
    side = max(15, min(max(grey.shape) // 60, min(grey.shape) // 3)) | 1
    depth = cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, np.ones((side, side), np.uint8))
    gradient = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_marked = (depth >= _MIN_PALE_DEPTH) & (ink.threshold > 0 if ink.relative_threshold else True)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats((is_marked | ink.mask).view(np.uint8))
    pixel_indexes = np.flatnonzero(is_marked)
    pixel_labels = labels.ravel()[pixel_indexes].astype(np.intp)

    def compute_maxima(values: Array) -> Array:
        maxima = np.zeros(count, np.uint8)
        np.maximum.at(maxima, pixel_labels, values.ravel()[pixel_indexes])
        return maxima

    depths = compute_maxima(depth)
    sharpness = compute_maxima(gradient) / np.maximum(depths, 1)
    is_dark = compute_maxima(ink.mask.view(np.uint8)) > 0
    min_sharpness = _MIN_RELATIVE_SHARPNESS * np.median(sharpness[is_dark]) if is_dark.any() else 0
    is_pale = ~is_dark & (depths >= 1.5 * _MIN_PALE_DEPTH) & (sharpness >= min_sharpness)
    return _convert_to_boxes(statistics[is_pale])


def _find_components(mask: Array) -> Array:
    """Return the N×4 boxes of the connected components."""
    return _convert_to_boxes(cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:])


def _convert_to_boxes(statistics: Array) -> Array:
    boxes: Array = statistics[:, :4].astype(float)
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def _group_components(boxes: Array) -> list[InkLine]:
    """Return the lines from top to bottom."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    if not len(boxes):
        return []
    # Weighting by height discounts specks, and the bound discounts a few very large components.
    heights = np.sort(sizes[:, 1])
    cumulative_weights = np.cumsum(np.minimum(heights, heights[int(0.95 * (len(heights) - 1))]) ** 2)
    median_height = heights[np.searchsorted(cumulative_weights, cumulative_weights[-1] * 0.4)]
    is_rule = (sizes[:, 0] > 5 * median_height) & (sizes[:, 1] < 0.6 * median_height)
    boxes = boxes[(sizes[:, 1] <= _MAX_HEIGHT * median_height) & ~is_rule]
    is_letter = boxes[:, 3] - boxes[:, 1] >= max(_MIN_HEIGHT * median_height, 3)
    if not is_letter.any():
        return []

    slope = _estimate_slope(boxes[is_letter], median_height)
    boxes[:, 1::2] -= slope * (boxes[:, :1] + boxes[:, 2:3]) / 2
    centres, letter_heights = _find_line_centres(boxes[is_letter], median_height)
    if not len(centres):
        return []
    box_centres = (boxes[:, 1] + boxes[:, 3]) / 2
    boundaries = centres[:-1] + np.diff(centres) * letter_heights[:-1] / (letter_heights[:-1] + letter_heights[1:])
    line_indexes = np.searchsorted(boundaries, box_centres)
    is_near = np.abs(box_centres - centres[line_indexes]) < _MIN_LINE_DISTANCE * letter_heights[line_indexes]
    lines = []
    for index, letter_height in enumerate(letter_heights.tolist()):
        members = _remove_specks(boxes[(line_indexes == index) & is_near], letter_height)
        if len(members):
            lines.append(InkLine(members[np.argsort(members[:, 0])], slope, letter_height))
    return lines


def _remove_specks(boxes: Array, letter_height: float) -> Array:
    """Drop the components that are too small for a full stop, and the small ones outside the line's letters."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    letters = boxes[sizes[:, 1] >= 0.6 * letter_height]
    if not len(letters):
        return letters
    is_inside = (boxes[:, 2] > letters[:, 0].min() - 2 * letter_height) & (
        boxes[:, 0] < letters[:, 2].max() + 2 * letter_height
    )
    remaining: Array = boxes[is_inside & (sizes.max(1) >= 0.14 * letter_height)]
    return remaining


def _estimate_slope(boxes: Array, letter_height: float) -> float:
    """Return the slope along which the bottoms of the letters align best."""
    boxes = boxes[:: 1 + len(boxes) // 2000]
    bottoms = boxes[:, 3] - _SLOPES[:, None] * (boxes[:, 0] + boxes[:, 2]) / 2
    bins = ((bottoms - bottoms.min()) / max(letter_height / 5, 1)).astype(int)
    alignments = [np.square(np.convolve(np.bincount(row), (1, 1))).sum() for row in bins]
    return float(_SLOPES[np.argmax(alignments)])


def _find_line_centres(boxes: Array, median_height: float) -> tuple[Array, Array]:
    """Return the y of each line and the height of its letters, by mode seeking over the components' centres."""
    heights = boxes[:, 3] - boxes[:, 1]
    widths = boxes[:, 2] - boxes[:, 0]
    order = np.argsort(boxes[:, 1] + boxes[:, 3])
    heights = heights[order]
    centres = (boxes[order, 1] + boxes[order, 3]) / 2
    cumulative_widths = np.concatenate([[0], np.cumsum(widths[order])])
    starts = np.searchsorted(centres, centres - heights / 3)
    ends = np.searchsorted(centres, centres + heights / 3, side="right")
    # The support is the width of the letters on the same row; a dot among dots has little.
    support = (cumulative_widths[ends] - cumulative_widths[starts]) * np.minimum(heights / median_height, 1)

    is_free = np.ones(len(centres), bool)
    lines = []
    for index in np.argsort(-support, kind="stable").tolist():
        if not is_free[index] or support[index] < 0.4 * median_height:
            continue
        row = slice(starts[index], ends[index])
        centre = float(np.median(centres[row]))
        letter_height = float(np.median(heights[row]))
        reach = _MIN_LINE_DISTANCE * letter_height
        if is_free[row].mean() > 0.5:
            lines.append((centre, letter_height))
            is_free[np.searchsorted(centres, centre - reach) : np.searchsorted(centres, centre + reach)] = False
    table = np.array(sorted(lines)).reshape(-1, 2)
    return table[:, 0], table[:, 1]
