"""Separates ink from paper and measures both, for the degradations that act on strokes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel, get_image_size, to_grey
from foxing.imaging.ink_search import estimate_sparse_threshold, restore_shadowed_paper

_MIN_CONTRAST = 0.15  # of the paper's intensity: less contrast is the grain of a blank page
# sparse text: its page fraction, and its contrast above the grain
_SPARSE_INK_FRACTION = 0.003
_SPARSE_CONTRAST = 0.2
_MIN_PAPER_INTENSITY = 0.4  # of the median paper intensity: a large area that is darker is not paper
_PAPER_CELLS = 32  # along the longer side of the paper intensity map
_MAX_TILE_COUNT = 16  # per axis, for measuring stroke width
_SUBSAMPLE_PIXELS = 150_000  # for measuring intensities
_MAX_SAMPLED_ROWS = 400  # for measuring stroke width
_STROKE_PITCH_RATIO = 4.2  # stroke pitch over stroke width, in a book typeface
_UNBIASED_WIDTH = 3.0  # px; anti-aliasing makes thinner strokes measure too wide
_WIDTH_BIAS = 0.25  # px of excess for each px below that, fitted on type set at 72 to 600 dpi
_MIN_DETAIL = 0.7  # px
_MIN_INK_SAMPLES = 300  # with fewer ink pixels in the subsample, the ink is measured at full resolution
_BARE_PAPER_INTENSITY = 0.94  # of the local maximum paper intensity: any lighter pixel is bare paper


@dataclass(frozen=True, eq=False)
class InkAnalysis:
    """A binarised page. Intensities are those of dark ink on light paper, even if `is_negative`.

    Properties that need a pass over the whole page are computed lazily.
    """

    image: Array
    is_negative: bool
    sampled_grey: Array
    """A regular subsample of the grey page."""
    paper: Array
    """The local paper intensity at each pixel of `sampled_grey`; 0 in a scan's dark border."""
    relative_threshold: float
    """The fraction of the paper intensity below which a pixel is ink; 0 on a blank page."""
    sparse_mask: Array | None = None
    """The known ink of a sparse page, where stains and grain could outnumber the strokes."""

    @cached_property
    def grey(self) -> Array:
        return _to_positive_grey(self.image, self.is_negative)

    @cached_property
    def threshold(self) -> Array:
        """For each pixel, the grey level below which it is ink."""
        return self._scale_paper(self.relative_threshold, get_image_size(self.image))

    @cached_property
    def mask(self) -> Array:
        ink_mask: Array = np.less(self.grey, self.threshold)
        return ink_mask

    @cached_property
    def depth(self) -> Array:
        """For each pixel, the number of grey levels by which it is darker than bare paper."""
        return self.compute_depth(self.grey)

    def compute_depth(self, grey: Array) -> Array:
        """Return `depth` for `grey`, a resized copy of the grey page."""
        paper = self._scale_paper(self._bare_paper_intensity, get_image_size(grey))
        return cv2.subtract(paper, grey, dst=paper)

    @cached_property
    def sampled_mask(self) -> Array:
        """The ink mask of `sampled_grey`."""
        ink_mask: Array = self.sampled_grey < self._scale_paper(
            self.relative_threshold, get_image_size(self.sampled_grey)
        )
        return ink_mask

    @cached_property
    def full_depth(self) -> float:
        """The depth at the centre of a fully inked stroke."""
        if self._is_sparse:
            return max(1.0, float(np.quantile(self.depth[self.mask], 0.75)))
        return max(1.0, _measure_full_depth(self.sampled_grey, self.paper, self.relative_threshold))

    @cached_property
    def colour(self) -> Array:
        """For each channel, its decrease per grey level of depth."""
        if self.image.ndim == 2 or not (self._is_sparse or self.sampled_mask.any()):
            return np.ones(3)
        sampled_grey = np.ascontiguousarray(_subsample_image(self.image))
        is_paper = ~self.sampled_mask & (self.paper > 0)
        pixels, ink_mask = (self.image, self.mask) if self._is_sparse else (sampled_grey, self.sampled_mask)
        contrast = np.subtract(
            cv2.mean(sampled_grey, is_paper.view(np.uint8))[:3], cv2.mean(pixels, ink_mask.view(np.uint8))[:3]
        )
        colour: Array = np.clip(contrast / (contrast @ (0.299, 0.587, 0.114) or 1), 0, 3)
        return colour

    @property
    def stroke_width(self) -> float:
        """Twice the ink's area over its perimeter, in pixels; 1 on a blank page.

        It is the median over tiles, weighted by perimeter, which makes it robust to blots and to the scan's border.
        """
        return self._stroke_statistics[0]

    @property
    def unbiased_stroke_width(self) -> float:
        """`stroke_width` without the excess that anti-aliasing adds, so that it is proportional to the resolution."""
        return self.stroke_width - _WIDTH_BIAS * max(0, _UNBIASED_WIDTH - self.stroke_width)

    @property
    def detail_scale(self) -> float:
        """The length unit of blur and grain, in pixels: the stroke width, limited by the stroke pitch.

        The limit applies to bold, condensed type, whose gaps fill first. It is also at most 1/8 of the image's
        shorter side, since the dark shapes of a picture are not strokes.
        """
        pitch = self._stroke_statistics[1]
        return max(
            _MIN_DETAIL, min(self.unbiased_stroke_width, pitch / _STROKE_PITCH_RATIO, min(self.image.shape[:2]) / 8)
        )

    @cached_property
    def _bare_paper_intensity(self) -> float:
        """Relative to `paper`. On a sparse page, it is below the grain, which would otherwise count as faint ink."""
        if not self._is_sparse:
            return _BARE_PAPER_INTENSITY if self.relative_threshold else 0.0
        grain_intensity = (
            _find_quantile(_compute_histogram(cv2.divide(self.sampled_grey, self.paper, scale=255), self.paper), 0.02)
            / 255
        )
        return min(_BARE_PAPER_INTENSITY, max(grain_intensity, self.relative_threshold))

    @cached_property
    def _is_sparse(self) -> bool:
        """Whether the page has ink, but too little of it in `few` to measure there."""
        if not self.relative_threshold or self.image.shape[0] * self.image.shape[1] <= _SUBSAMPLE_PIXELS:
            return False
        return bool(np.count_nonzero(self.sampled_mask) < _MIN_INK_SAMPLES and self.mask.any())

    @cached_property
    def _stroke_statistics(self) -> tuple[float, float]:
        width, height = get_image_size(self.image)
        if self.sparse_mask is not None or self._is_sparse:
            mask = self.mask if self.sparse_mask is None else self.sparse_mask
            inked_rows = np.flatnonzero(mask.any(axis=1))
            rows = np.minimum(np.column_stack([inked_rows, inked_rows + 1]), height - 1).ravel()
            pairs = np.logical_not(mask[rows]).view(np.uint8)
            thresholds = np.ones((1, width), np.uint8)
            height = len(inked_rows)
        else:
            pairs = _to_positive_grey(self.image.take(_sample_row_pairs(height), axis=0), self.is_negative)
            thresholds = self._scale_paper(self.relative_threshold, (width, min(1 + height // 12, 128)))
        tiles = min(_MAX_TILE_COUNT, 1 + height // 32), min(_MAX_TILE_COUNT, 1 + width // 32)
        return _measure_stroke_width(pairs, thresholds, *tiles), _measure_stroke_pitch(pairs, thresholds)

    def _scale_paper(self, factor: float, size: Size) -> Array:
        thresholds = cv2.convertScaleAbs(self.paper, alpha=factor, beta=0.4999)  # rounds up
        return cv2.resize(thresholds, size, interpolation=cv2.INTER_LINEAR)


def estimate_paper_colour(image: Array) -> Array:
    """Return the median colour of the centre of `image`, which excludes a scan's dark border."""
    middle = np.atleast_3d(_sample_centre(image))
    return np.array(
        [_find_quantile(_compute_histogram(middle[..., channel]), 0.5) for channel in range(middle.shape[2])], np.uint8
    )


def analyse_ink(image: Array, ink_mask: Array | None = None) -> InkAnalysis:
    """Binarise `image` with Otsu's threshold relative to the local paper, so that shadows and dark borders are not ink.

    `ink_mask` marks the known ink of `image`. It is used only for ink that is too sparse to show in the histogram.
    """
    sampled_grey = _to_positive_grey(np.ascontiguousarray(_subsample_image(image)), False)
    is_negative = _is_negative(sampled_grey, use_whole_image=min(image.shape[:2]) < 400)
    sampled_grey = _to_positive_grey(sampled_grey, is_negative)
    is_small = image.shape[0] * image.shape[1] <= 100_000  # such as a symbol, which has no dark border
    radius = min(sampled_grey.shape) if is_small else max(max(sampled_grey.shape) // _PAPER_CELLS // 2, 1)
    closed = _remove_strokes(sampled_grey, 2 * radius + 1)
    median_paper = _find_quantile(_compute_histogram(_sample_centre(closed)), 0.5)
    # Dark areas are excluded from the paper, since noise in a black border would be classified as ink.
    paper = cv2.threshold(closed, _MIN_PAPER_INTENSITY * median_paper - 1e-3, 0, cv2.THRESH_TOZERO)[1]
    paper = paper if len(paper) == len(sampled_grey) else paper.repeat(len(sampled_grey), axis=0)
    relative_threshold = (
        _compute_otsu_threshold(_compute_histogram(cv2.divide(sampled_grey, paper, scale=255), paper)) / 255
    )
    if not paper.min():
        has_solids = _fill_solid_ink(paper, median_paper, 2 * radius)
        if not is_small and restore_shadowed_paper(
            paper, sampled_grey, np.broadcast_to(closed, sampled_grey.shape), median_paper
        ):
            relative_threshold = (
                _compute_otsu_threshold(_compute_histogram(cv2.divide(sampled_grey, paper, scale=255), paper)) / 255
            )
        if has_solids:
            relative_threshold = relative_threshold or (1 + _MIN_PAPER_INTENSITY) / 2
    if ink_mask is not None and (not relative_threshold or _is_sparse_mask(ink_mask)) and ink_mask.any():
        sparse_threshold = estimate_sparse_threshold(
            _to_positive_grey(image, is_negative), sampled_grey, paper, ink_mask
        )
        if sparse_threshold:
            return InkAnalysis(image, is_negative, sampled_grey, paper, sparse_threshold, ink_mask)
    if not relative_threshold and not is_small:
        relative_threshold = estimate_sparse_threshold(_to_positive_grey(image, is_negative), sampled_grey, paper, None)
    return InkAnalysis(image, is_negative, sampled_grey, paper, relative_threshold)


def _is_sparse_mask(ink_mask: Array) -> bool:
    subsample = ink_mask[:: 1 + ink_mask.shape[0] // 300, :: 1 + ink_mask.shape[1] // 100]
    return bool(np.count_nonzero(subsample) < _SPARSE_INK_FRACTION * subsample.size)


def _to_positive_grey(image: Array, is_negative: bool) -> Array:
    grey = to_grey(image)
    return cv2.bitwise_not(grey) if is_negative else grey


def _subsample_image(image: Array) -> Array:
    height, width = image.shape[:2]
    step = max(1 + (height * width > _SUBSAMPLE_PIXELS // 5), round((height * width / _SUBSAMPLE_PIXELS) ** 0.5))
    if step == 1 or min(height, width) <= step:
        return image
    return cv2.resize(image, (width // step, height // step), interpolation=cv2.INTER_NEAREST_EXACT)


def _sample_centre(image: Array, use_whole_image: bool | None = None) -> Array:
    height, width = image.shape[:2]
    margin_y, margin_x = (
        (0, 0)
        if (min(height, width) < 400 if use_whole_image is None else use_whole_image)
        else (height // 8, width // 8)
    )
    return image[margin_y : height - margin_y : 1 + height // 100, margin_x : width - margin_x : 1 + width // 100]


def _is_negative(grey: Array, use_whole_image: bool) -> bool:
    """Detect light ink on a dark background, from a long tail of intensities above the median."""
    counts = _compute_histogram(_sample_centre(grey, use_whole_image))
    darkest, median, lightest = (_find_quantile(counts, quantile) for quantile in (0.002, 0.5, 0.998))
    if median >= 100 or lightest - median <= 2 * (median - darkest):
        return False
    # A page that is mostly in shadow has that tail too, but its fine marks are darker than their background.
    centre = _sample_centre(grey, use_whole_image)
    kernel_size = 2 * max(4, min(grey.shape) // 3 if use_whole_image else 0) + 1
    background = _sample_centre(cv2.medianBlur(grey, min(kernel_size, 99)), use_whole_image)
    return bool(((centre.astype(np.float32) - background) ** 3).sum() >= 0)


def _remove_strokes(grey: Array, kernel_size: int) -> Array:
    """Apply a morphological closing, which removes strokes but keeps large dark areas."""
    height, width = grey.shape
    if kernel_size > 2 * height:  # all output rows are equal, so only one is computed
        return cv2.morphologyEx(grey.max(0)[None], cv2.MORPH_CLOSE, np.ones((1, kernel_size), np.uint8))
    return cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((kernel_size, min(kernel_size, 2 * width + 1)), np.uint8))


def _fill_solid_ink(paper: Array, median_paper: float, margin: int) -> bool:
    """Set `paper` under dark areas at least `margin` from the image's edges, which are solid ink, not a border."""
    dark = (paper == 0).view(np.uint8)
    has_solid_ink = False
    for outline in cv2.findContours(dark, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(outline)
        is_interior = min(left, top, paper.shape[1] - left - width, len(paper) - top - height) >= margin
        if not is_interior or cv2.contourArea(outline, oriented=True) > 0:  # a positive area is a hole
            continue
        has_solid_ink = True
        window = np.s_[top - 1 : top + height + 1, left - 1 : left + width + 1]
        solid_mask = cv2.fillPoly(np.zeros_like(dark[window]), [outline], 1, offset=(1 - left, 1 - top)) & dark[window]
        # including its blurred edge
        paper[window][cv2.dilate(solid_mask, np.ones((3, 3), np.uint8)) > 0] = median_paper
    return has_solid_ink


@lru_cache(64)
def _sample_row_pairs(height: int) -> Array:
    """Return pairs of adjacent row indexes. The spacing is jittered to avoid aliasing with the lines of text."""
    count = max(1, min(height - 1, _MAX_SAMPLED_ROWS))
    rows = ((np.arange(count) + np.random.default_rng(0).random(count)) * (height - 1) / count).astype(int)
    return np.ravel(np.minimum(np.column_stack([rows, rows + 1]), height - 1))


def _compute_histogram(intensities: Array, mask: Array | None = None) -> Array:
    return cv2.calcHist([intensities], [0], None if mask is None else mask.view(np.uint8), [256], [0, 256]).ravel()


@compile_kernel
def _find_quantile(counts: Array, quantile: float) -> float:
    """Return the intensity at `quantile` of the histogram `counts`."""
    return float(np.searchsorted(np.cumsum(counts), quantile * counts.sum()))


@compile_kernel
def _measure_full_depth(sampled_grey: Array, paper: Array, relative_threshold: float) -> float:
    counts = np.zeros(256)
    for y in range(len(sampled_grey)):
        for x in range(sampled_grey.shape[1]):
            if sampled_grey[y, x] < relative_threshold * paper[y, x]:
                counts[max(0, int(_BARE_PAPER_INTENSITY * paper[y, x]) + 1 - sampled_grey[y, x])] += 1
    return _find_quantile(counts, 0.75)


@compile_kernel
def _compute_otsu_threshold(counts: Array) -> float:
    """Return the midpoint of the means of Otsu's two classes, or 0 on a blank page."""
    cumulative_counts = np.cumsum(counts.astype(np.float64))
    sums = np.cumsum(counts * np.arange(256.0))
    max_variance = 0.0
    dark = 0.0
    light = 0.0
    for split in range(255):
        if 0 < cumulative_counts[split] < cumulative_counts[-1]:
            low = sums[split] / cumulative_counts[split]
            high = (sums[-1] - sums[split]) / (cumulative_counts[-1] - cumulative_counts[split])
            variance = cumulative_counts[split] * (cumulative_counts[-1] - cumulative_counts[split]) * (high - low) ** 2
            if variance > max_variance:
                max_variance = variance
                dark = low
                light = high
    if light - dark >= 255 * _MIN_CONTRAST:
        return (dark + light) / 2
    # Otsu has split the paper's grain. Grain is symmetric about the median, so sparse ink is a longer dark tail.
    dark = _find_quantile(counts, _SPARSE_INK_FRACTION)
    median = _find_quantile(counts, 0.5)
    light = _find_quantile(counts, 1 - _SPARSE_INK_FRACTION)
    return 0.6 * dark + 0.4 * median if (median - dark) - (light - median) >= 255 * _SPARSE_CONTRAST else 0.0


@compile_kernel
def _measure_stroke_width(pairs: Array, thresholds: Array, tile_rows: int, tile_columns: int) -> float:
    rows = len(pairs) // 2
    width = pairs.shape[1] - 1
    areas = np.zeros(tile_rows * tile_columns)
    crossings = np.zeros(tile_rows * tile_columns)
    ink_counts = np.zeros(width, np.uint16)
    crossing_counts = np.zeros(width, np.uint16)
    for band in range(tile_rows):
        ink_counts[:] = 0
        crossing_counts[:] = 0
        for row in range(band * rows // tile_rows, (band + 1) * rows // tile_rows):
            upper = pairs[2 * row]
            right_neighbours = pairs[2 * row, 1:]
            lower = pairs[2 * row + 1]
            row_thresholds = thresholds[(2 * row + 1) * len(thresholds) // (2 * rows)]
            for x in range(width):
                is_ink = upper[x] < row_thresholds[x]
                ink_counts[x] += is_ink
                crossing_counts[x] += np.uint16(is_ink != (lower[x] < row_thresholds[x])) + np.uint16(
                    is_ink != (right_neighbours[x] < row_thresholds[x])
                )
        for tile in range(tile_columns):
            left = tile * width // tile_columns
            right = (tile + 1) * width // tile_columns
            areas[band * tile_columns + tile] = ink_counts[left:right].sum()
            crossings[band * tile_columns + tile] = crossing_counts[left:right].sum()
    # A curve of any direction crosses 4/π of its length in rows and columns (Cauchy-Crofton).
    widths = 2 * areas / np.maximum(crossings * np.pi / 4, 1)
    order = np.argsort(widths)
    median_index = np.searchsorted(np.cumsum(crossings[order]), crossings.sum() / 2)
    return max(1.0, float(widths[order[median_index]])) if crossings.any() else 1.0


@compile_kernel
def _measure_stroke_pitch(pairs: Array, thresholds: Array) -> float:
    """Return the median distance along a row between the starts of consecutive strokes."""
    counts = np.zeros(pairs.shape[1])
    for row in range(0, len(pairs), 6 if len(pairs) < _MAX_SAMPLED_ROWS else 14):
        greys = pairs[row]
        row_thresholds = thresholds[row * len(thresholds) // len(pairs)]
        last_start = -1
        was_ink = False
        for x in range(len(greys)):
            is_ink = greys[x] < row_thresholds[x]
            if is_ink and not was_ink:
                counts[x - last_start if last_start >= 0 else 0] += 1
                last_start = x
            was_ink = is_ink
    counts[0] = 0
    if counts.sum() < 8:
        return np.inf
    median = int(_find_quantile(counts, 0.5))
    return float(median + 0.5 - (counts[: median + 1].sum() - counts.sum() / 2) / counts[median])
