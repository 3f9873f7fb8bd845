"""Segments a scan into the sheet and the scanner bed (or table, or backdrop) that surrounds it.

The segmentation is a watershed on a coarse grid, seeded with the paper and with each stretch of the image border
that has another colour. A basin is bed only if its boundary with the sheet is sharp, which excludes shadows, and if it
has no text and extends along the border, which excludes pictures. An ambiguous image has no bed.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel, get_image_size, to_grey, to_rgb

_CELL_COUNT = 40_000
_MIN_IMAGE_SIDE = 96  # px; a smaller image is a symbol or a text line
_MIN_GRID_SIDE = 32
_MIN_CONTRAST = 12  # intensity difference between bed and paper, in the channel where it is largest
_MIN_LIGHT_PAPER = 128  # darker paper within a lighter border is a picture or a negative
_DARK_BED_RATIO = 0.5  # of the paper's intensity
_MIN_EDGE_SHARPNESS = 0.55  # intensity range over 3 cells, as a fraction of the range over 9 cells
_MAX_TEXT_FRACTION = 0.015  # of the bed's cells, that may look like text
_MAX_CLUTTER_FRACTION = 0.08  # the same for a bed that surrounds the sheet, which may have a grain or a ruler on it
_MIN_TEXT_BLOCK_FRACTION = 0.08
_STRAY_CELL_COUNT = 8  # cells of dust that any bed may have
_MIN_CONTACT = 0.12  # fraction of the image border that a dark, uniform bed must occupy
_SURROUNDING_CONTACT = 0.55  # the same for any other bed
_MIN_COMPONENT_CONTACT = 0.02
_MAX_UNIFORM_DEVIATION = 12  # mean absolute deviation of a uniform bed's intensity
_MAX_NEUTRAL_CHROMA = 32  # difference between the channels of a black or grey bed
_MAX_BED_VARIATION = 30  # from the bed's median colour, where it is extrapolated under the sheet
_MIN_PAPER_INTENSITY = 64
_MIN_SOLIDITY = 0.8  # area of the sheet over that of its convex hull
_MAX_PERIMETER_RATIO = 1.35  # perimeter of the sheet over that of its convex hull; a block of text is more ragged
_MIN_SHEET_AREA = 0.1  # of the image
_MIN_RECTANGULARITY = 0.8  # area of the sheet's convex hull over that of its minimal rectangle; a disc has 0.785
_PAPER_LABEL = 1
_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Bed:
    """A coarse segmentation. The outermost cells are the image's outermost pixels, so that a thin rim is included."""

    cell_colours: Array
    """The median-filtered RGB colour of each cell."""
    is_sheet: Array
    """Boolean, for each cell."""
    paper_colour: Array
    """The typical RGB colour of the sheet."""
    noise: float
    """The standard deviation of the bed's pixels about `cell_colours`."""

    def compute_sheet_mask(self, image: Array) -> Array:
        """A boolean mask of the sheet's pixels in `image`, which must be the image that was segmented."""
        sheet_cells = self.is_sheet.view(np.uint8)
        core = cv2.erode(sheet_cells, _KERNEL)
        paper_colours = _extrapolate_colours(self.cell_colours, cv2.erode(core, _KERNEL) if core.any() else sheet_cells)
        states = core + cv2.dilate(sheet_cells, _KERNEL)
        mask = np.zeros(image.shape[:2], bool)
        _classify_pixels(np.atleast_3d(image), states, paper_colours, self._compute_adjacent_colours(), mask)
        return mask

    def estimate_hidden_colours(self) -> Array:
        """For each cell, the RGB colour of the bed there: the nearest bed's at the edge, and the median far from it."""
        median = np.median(self.cell_colours[~self.is_sheet], axis=0)
        # An object next to the sheet, such as a book's fore-edge, does not continue under it.
        nearest = np.clip(self._compute_adjacent_colours(), median - _MAX_BED_VARIATION, median + _MAX_BED_VARIATION)
        depths = cv2.distanceTransform(self.is_sheet.view(np.uint8), cv2.DIST_L2, 3)
        colours = median + (cv2.GaussianBlur(nearest, (0, 0), 2) - median) * np.exp(-depths / 15)[..., None]
        rounded: Array = colours.round().astype(np.uint8)
        return rounded

    def _compute_adjacent_colours(self) -> Array:
        """For each cell, the RGB colour of the nearest bed."""
        bed_cells = (~self.is_sheet).view(np.uint8)
        core = cv2.erode(bed_cells, _KERNEL)  # without the cells that straddle the sheet's edge
        core[[0, -1]] = bed_cells[[0, -1]]
        core[:, [0, -1]] = bed_cells[:, [0, -1]]
        return _extrapolate_colours(self.cell_colours, core)


def detect_bed(image: Array, ink_mask: Array | None = None) -> Bed | None:
    """The bed in `image`, or None if the sheet fills the image.

    `ink_mask`, if given, is nonzero on the page's content. An area that contains any is not bed.
    """
    size = get_image_size(image)
    grid = _choose_grid(size)
    if min(size) < _MIN_IMAGE_SIDE or min(grid) < _MIN_GRID_SIDE:
        return None
    samples = _sample_cells(image, grid)
    filtered = cv2.medianBlur(samples, 5)
    background = to_grey(filtered)
    deviation = cv2.subtract(to_grey(samples), background, dtype=cv2.CV_16S)
    noise_limit = round(5 * float(np.median(np.abs(deviation[::4, ::4]))))
    is_text = (-deviation > np.maximum(background // 3, min(max(24, noise_limit), 255))) | (deviation > 70)
    colours = to_rgb(filtered)
    paper_colour = _estimate_paper_colour(colours, is_text)
    if (np.abs(_get_border(colours) - paper_colour).max(1) >= _MIN_CONTRAST).mean() < _MIN_CONTACT:
        return None
    is_ink = np.zeros_like(is_text) if ink_mask is None else _sample_cells(ink_mask, grid) != 0
    is_sheet = _segment_sheet(colours, paper_colour, is_text, is_ink)
    if is_sheet is None or not _has_sheet_shape(is_sheet):
        return None
    if not _has_bed_appearance(is_sheet, colours, paper_colour, is_text):
        return None
    noise = 1.25 * float(np.minimum(np.abs(deviation[~is_sheet]), _MIN_CONTRAST).mean())
    return Bed(colours, is_sheet, paper_colour, noise)


def _choose_grid(size: Size) -> Size:
    scale = min(0.5, (_CELL_COUNT / (size[0] * size[1])) ** 0.5)
    return round(size[0] * scale), round(size[1] * scale)


def _sample_cells(array: Array, grid: Size) -> Array:
    columns = np.linspace(0, array.shape[1] - 1, grid[0]).round().astype(int)
    rows = np.linspace(0, array.shape[0] - 1, grid[1]).round().astype(int)
    return array.take(rows, axis=0).take(columns, axis=1)


def _max_over_channels(array: Array) -> Array:
    if array.ndim == 2:
        return array
    red, green, blue = cv2.split(array)
    return cv2.max(cv2.max(red, green), blue)


def _get_border(array: Array) -> Array:
    return np.concatenate([array[0], array[-1], array[1:-1, 0], array[1:-1, -1]])


def _estimate_paper_colour(colours: Array, is_text: Array) -> Array:
    """The median colour around the text, or of the image's centre if there is too little text."""
    height, width = is_text.shape
    inner = np.s_[height // 8 : -height // 8, width // 8 : -width // 8]
    candidates = colours[inner][is_text[inner]]
    if len(candidates) < 0.005 * is_text.size:
        candidates = colours[height // 3 : -height // 3 : 2, width // 3 : -width // 3 : 2].reshape(-1, 3)
    # Within dense text the median filter leaves some ink, so the upper half of the intensities is the paper.
    rank = 2 * len(candidates) // 3
    colour: Array = candidates[np.argpartition(candidates.sum(1), rank)[rank]].astype(np.int16)
    return colour


def _compute_local_range(colours: Array, window: int) -> Array:
    return _max_over_channels(cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((window, window), np.uint8)))


def _select_largest_component(mask: Array) -> Array:
    _, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    largest: Array = labels == 1 + np.argmax(np.bincount(labels.ravel(), minlength=2)[1:])
    return largest


def _compute_basins(colours: Array, paper_colour: Array, is_text: Array) -> Array:
    """Watershed labels: `_PAPER_LABEL`, and a larger one for each uniform stretch of border that is not paper."""
    contrast = _max_over_channels(np.abs(colours - paper_colour).astype(np.uint8))
    # Next to a bed of high contrast, a stretch of low contrast is stained or shaded paper.
    min_contrast = max(_MIN_CONTRAST, 0.4 * float(np.percentile(_get_border(contrast), 80)))
    is_seed = contrast >= min_contrast
    is_seed[1:-1, 1:-1] = False
    for side in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        steps = np.abs(np.diff(colours[side].astype(np.int16), axis=0)).max(1)
        is_seed[side][1:] &= steps < max(_MIN_CONTRAST, min_contrast / 2)
    _, markers = cv2.connectedComponents(is_seed.view(np.uint8), connectivity=4)
    markers[is_seed] += _PAPER_LABEL
    markers[_select_largest_component(contrast < max(_MIN_CONTRAST / 2, min_contrast / 4))] = _PAPER_LABEL
    # A block of text is on the paper even in deep shadow.
    is_text_block = cv2.blur(255 * is_text.view(np.uint8), (15, 15)) > 255 * _MIN_TEXT_BLOCK_FRACTION
    markers[cv2.erode(is_text_block.view(np.uint8), _KERNEL, iterations=5, borderValue=0) > 0] = _PAPER_LABEL
    # cv2.watershed overwrites the outermost markers, and labels the cells between basins -1.
    markers = cv2.copyMakeBorder(markers, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    cv2.watershed(cv2.copyMakeBorder(colours, 1, 1, 1, 1, cv2.BORDER_REPLICATE), markers)
    return _assign_ridge_cells(markers[1:-1, 1:-1].copy(), colours)


def _merge_smooth_basins(labels: Array, is_sheet_label: Array, is_sharp: Array) -> Array:
    """The sheet's cells, once each basin that joins it without a sharp edge is set in `is_sheet_label`."""
    while True:
        is_sheet: Array = is_sheet_label.take(labels)
        is_boundary = cv2.dilate(is_sheet.view(np.uint8), _KERNEL) > is_sheet
        is_smooth = np.bincount(labels[is_boundary], is_sharp[is_boundary] - 0.5, len(is_sheet_label)) < 0
        if not is_smooth.any():
            return is_sheet
        is_sheet_label |= is_smooth


def _segment_sheet(colours: Array, paper_colour: Array, is_text: Array, is_ink: Array) -> Array | None:
    """The sheet's cells: the paper's basin, and each basin that joins it smoothly or that contains text or ink."""
    labels = _compute_basins(colours, paper_colour, is_text)
    is_sheet_label = np.arange(labels.max() + 1) == _PAPER_LABEL
    narrow_range = _compute_local_range(colours, 3)
    is_sharp = narrow_range >= np.maximum(_MIN_EDGE_SHARPNESS * _compute_local_range(colours, 9), _MIN_CONTRAST)
    is_sheet = _merge_smooth_basins(labels, is_sheet_label, is_sharp)
    is_interior = cv2.dilate(is_sheet.view(np.uint8), _KERNEL, iterations=2) == 0
    areas, text_counts, ink_counts = (
        np.bincount(labels[is_interior & is_counted], minlength=len(is_sheet_label))
        for is_counted in (is_interior, is_text, is_ink)
    )
    is_surrounded = 1 - _get_border(is_sheet).mean() >= _SURROUNDING_CONTACT
    max_text_fraction = _MAX_CLUTTER_FRACTION if is_surrounded else _MAX_TEXT_FRACTION
    is_sheet_label |= (text_counts > max_text_fraction * areas + _STRAY_CELL_COUNT) | (ink_counts > 2)
    is_sheet = _merge_smooth_basins(labels, is_sheet_label, is_sharp)
    is_bed = ~_select_largest_component(is_sheet)
    components: Array = cv2.connectedComponents(is_bed.view(np.uint8))[1]
    border = _get_border(components)
    is_bed_component = np.bincount(border, minlength=components.max() + 1) >= _MIN_COMPONENT_CONTACT * len(border)
    is_bed_component[components[[0, 0, -1, -1], [0, -1, 0, -1]]] = True
    is_bed_component[0] = False
    return ~is_bed_component.take(components) if is_bed_component.any() else None


def _has_sheet_shape(is_sheet: Array) -> bool:
    """Whether the cells form a roughly convex quadrilateral, and not a disc, a ragged block of text or an L."""
    if is_sheet.mean() < _MIN_SHEET_AREA:
        return False
    outline = _trace_outline(is_sheet)
    hull = cv2.convexHull(outline)
    return bool(
        cv2.contourArea(hull) >= _MIN_RECTANGULARITY * np.prod(cv2.minAreaRect(hull)[1])
        and cv2.contourArea(outline) >= _MIN_SOLIDITY * cv2.contourArea(hull)
        and cv2.arcLength(outline, True) <= _MAX_PERIMETER_RATIO * cv2.arcLength(hull, True)
    )


def _has_bed_appearance(is_sheet: Array, colours: Array, paper_colour: Array, is_text: Array) -> bool:
    """Whether the cells outside the sheet look like a bed, and not like a picture, a stain or the page's margins."""
    contact = 1 - _get_border(is_sheet).mean()
    is_interior = cv2.dilate(is_sheet.view(np.uint8), _KERNEL, iterations=2) == 0
    text_fraction = (np.count_nonzero(is_text & is_interior) - _STRAY_CELL_COUNT) / (np.count_nonzero(is_interior) + 1)
    paper_intensity = paper_colour @ (0.299, 0.587, 0.114)
    if contact < _MIN_CONTACT or text_fraction > _MAX_CLUTTER_FRACTION or paper_intensity < _MIN_PAPER_INTENSITY:
        return False
    intensities = to_grey(colours)
    bed_intensities = intensities[~is_sheet]
    bed_intensity = np.median(bed_intensities)
    bed_deviation = np.abs(bed_intensities - bed_intensity).mean()
    if bed_intensity > paper_intensity:  # the alternative is a picture or a shaded box within white margins
        is_paper = np.abs(intensities[is_sheet] - paper_intensity) < 2 * _MIN_CONTRAST
        if paper_intensity < _MIN_LIGHT_PAPER or text_fraction > 0 or is_paper.mean() < 0.6:
            return False
    bed_colour = np.median(_get_border(colours)[~_get_border(is_sheet)], axis=0)
    if contact >= _SURROUNDING_CONTACT:
        return bool(np.abs(bed_colour - paper_colour).max() >= max(_MIN_CONTRAST, 2 * bed_deviation))
    # A picture that bleeds off the page is not dark, neutral and uniform, or cuts into the sheet's convex hull.
    in_hull = cv2.fillConvexPoly(np.zeros(is_sheet.shape, np.uint8), cv2.convexHull(_trace_outline(is_sheet)), 1)
    return bool(
        bed_intensity < _DARK_BED_RATIO * paper_intensity
        and np.ptp(bed_colour) < _MAX_NEUTRAL_CHROMA
        and bed_deviation < _MAX_UNIFORM_DEVIATION
        and np.count_nonzero(in_hull > is_sheet) < 0.3 * len(bed_intensities) + 0.01 * is_sheet.size
    )


def _trace_outline(is_sheet: Array) -> Array:
    contours, _ = cv2.findContours(is_sheet.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(contours, key=cv2.contourArea)


def _extrapolate_colours(colours: Array, is_known: Array) -> Array:
    """For each cell, the colour of the nearest cell where `is_known` (uint8) is nonzero."""
    if not is_known.any():
        return colours
    nearest: Array = cv2.distanceTransformWithLabels(1 - is_known, cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    known_colours = colours.reshape(-1, 3).take(np.flatnonzero(is_known), axis=0)
    return known_colours.take(nearest - 1, axis=0)


@compile_kernel
def _assign_ridge_cells(labels: Array, colours: Array) -> Array:
    """`labels`, with each cell that has none given the label of its most similar neighbour."""
    height, width = labels.shape
    assigned = labels.copy()
    for y in range(height):
        for x in range(width):
            if labels[y, x] > 0:
                continue
            assigned[y, x] = _PAPER_LABEL
            min_difference = np.int64(1000)
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(max(x - 1, 0), min(x + 2, width)):
                    difference = np.int64(0)
                    for channel in range(3):
                        difference += abs(np.int64(colours[row, column, channel]) - np.int64(colours[y, x, channel]))
                    if labels[row, column] > 0 and difference < min_difference:
                        min_difference = difference
                        assigned[y, x] = labels[row, column]
    return assigned


@compile_kernel
def _classify_pixels(image: Array, states: Array, paper_colours: Array, bed_colours: Array, mask: Array) -> None:
    """Set `mask` on the sheet. A cell's state is 0 on the bed, 2 on the sheet and 1 where each pixel is classified.

    A pixel is sheet if it is at least 40% of the way from the local bed colour to the local paper colour.
    """
    height, width, channel_count = image.shape
    row_count, column_count = states.shape
    tops = np.ceil((np.arange(row_count + 1) - 0.5) * (height - 1) / (row_count - 1)).astype(np.int64)
    lefts = np.ceil((np.arange(column_count + 1) - 0.5) * (width - 1) / (column_count - 1)).astype(np.int64)
    tops = np.minimum(np.maximum(tops, 0), height)
    lefts = np.minimum(np.maximum(lefts, 0), width)
    weights = np.zeros(3, np.int64)
    for row in range(row_count):
        top = tops[row]
        bottom = tops[row + 1]
        for column in range(column_count):
            if states[row, column] == 2:
                mask[top, lefts[column] : lefts[column + 1]] = True
        source = mask[top]
        for y in range(top + 1, bottom):
            target = mask[y]
            for x in range(width):
                target[x] = source[x]
        for column in range(column_count):
            if states[row, column] != 1:
                continue
            threshold = 0.0
            for channel in range(channel_count):
                bed = np.int64(bed_colours[row, column, channel])
                weights[channel] = np.int64(paper_colours[row, column, channel]) - bed
                threshold += weights[channel] * (bed + 0.4 * weights[channel])
            for y in range(top, bottom):
                for x in range(lefts[column], lefts[column + 1]):
                    projection = 0
                    for channel in range(channel_count):
                        projection += weights[channel] * image[y, x, channel]
                    mask[y, x] = projection >= threshold
