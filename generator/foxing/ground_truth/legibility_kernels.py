"""The compiled inner loops of `legibility.measure_legibility`: resampling, band-pass filtering and correlation."""

import numpy as np

from foxing.core import Array, Size, compile_kernel

LEGIBILITY_THRESHOLD = 0.76
"""Text with a lower score is illegible. Calibrated against Tesseract and RapidOCR; see docs/truth.md."""

SAMPLES_PER_LETTER = 7
_HIGH_PASS_RADIUS = 2  # samples
_PADDING = _HIGH_PASS_RADIUS + 1  # samples that the two filters read around a region
_CORRELATION_WINDOW = 3 * SAMPLES_PER_LETTER
_BAND_HEIGHT = 2.5 * SAMPLES_PER_LETTER  # a region that is much taller than a line is scored in horizontal bands
_LETTER_WINDOW = 5  # samples: the width of an ordinary letter
_NARROW_LETTER_WINDOW = 3
_MAX_COVERED_FRACTION = 0.85  # of a letter's ink
_CLIP_RADIUS = SAMPLES_PER_LETTER  # samples over which the local mean intensity is taken
_CLIP_RANGE = 0.7  # of the clean contrast: limits the weight of a mark that is much darker than the ink
_RESIDUAL_LIMIT = 1.5  # times the root mean square of the letters' signal
_NOISE_FLOOR = 0.4  # grey levels: contrast of this order is not visible, however well it correlates
_MIN_CONTRAST = 4.0  # grey levels: a region with less contains no ink
_INK_ENERGY_FRACTION = 0.3  # of the region's mean energy, from which a window contains ink
_MIN_LETTER_GAIN = 0.55  # of its neighbours' gain: a letter with less is missing
_MIN_FAINT_LETTER_CORRELATION = 0.8  # unless it keeps its shape, as in a shadow
_MIN_LETTER_CORRELATION = 0.45


@compile_kernel
def score_polygons(
    reference: tuple[Array, float],
    degraded: tuple[Array, float],
    cover: Array,
    lattice: tuple[Array, Size],
    geometry: tuple[Array, Array, Array, Array],
    indexes: Array,
    pale_ink_energy: float,
) -> Array:
    """Return the score of each polygon in `indexes`.

    Args:
        reference: A pyramid level of the clean image, and its pixels per full-resolution pixel.
        degraded: The same for the final image.
        cover: 1 where the final image is occluded, at full resolution; empty if nothing is.
        lattice: The nodes of a `PositionMap`, which are empty for the identity, and its `clean_size`.
        geometry: The points and starts of the polygons, their boxes, and their sampling steps in pixels.
        indexes: The polygons to score.
        pale_ink_energy: The mean energy from which a window contains ink, even beside much darker ink.
    """
    points, starts, boxes, steps = geometry
    scores = np.empty(len(indexes))
    for output_index, index in enumerate(indexes):
        xs = _compute_sample_positions(boxes[index, 0], boxes[index, 2], steps[index])
        ys = _compute_sample_positions(boxes[index, 1], boxes[index, 3], steps[index])
        clean = _sample_grid(reference[0], reference[1], xs, ys)
        final = _sample_output_grid(degraded[0], degraded[1], xs, ys, lattice)
        coverage = np.empty((0, 0), np.float32)
        if len(cover) and _sample_output_grid(cover, 1.0, xs[::2].copy(), ys[::2].copy(), lattice).any():
            coverage = _sample_output_grid(cover, 1.0, xs[_PADDING:-_PADDING], ys[_PADDING:-_PADDING], lattice)
        polygon = points[starts[index] : starts[index + 1]]
        weights = _rasterize_polygon(polygon, xs[_PADDING:-_PADDING], ys[_PADDING:-_PADDING])
        scores[output_index] = _score_patch(clean, final, coverage, weights, pale_ink_energy)
    return scores


@compile_kernel
def _compute_sample_positions(start: float, end: float, step: float) -> Array:
    positions = np.empty(int((end - start) / step) + 1 + 2 * _PADDING, np.float32)
    for index in range(len(positions)):
        positions[index] = (start + end) / 2 + step * (index - (len(positions) - 1) / 2)
    return positions


@compile_kernel
def _split_coordinate(coordinate: float, length: int) -> tuple[np.uint32, np.uint32, np.float32]:
    """Return the two indexes around a fractional index, and the weight of the second. NaN is clamped to 0."""
    clamped = min(np.float32(coordinate), np.float32(length - 1)) if coordinate > 0 else np.float32(0)
    first = np.uint32(clamped)
    return first, np.uint32(first + np.uint32(first < length - 1)), np.float32(clamped - np.float32(first))


@compile_kernel
def _sample_output_grid(image: Array, scale: float, xs: Array, ys: Array, lattice: tuple[Array, Size]) -> Array:
    if len(lattice[0]):
        return _sample_warped_grid(image, scale, xs, ys, lattice[0], lattice[1])
    return _sample_grid(image, scale, xs, ys)


@compile_kernel
def _sample_grid(image: Array, scale: float, xs: Array, ys: Array) -> Array:
    patch = np.empty((len(ys), len(xs)), np.float32)
    first_column = int(_split_coordinate(xs[0] * scale - 0.5, image.shape[1])[0])
    last_column = int(_split_coordinate(xs[-1] * scale - 0.5, image.shape[1])[1])
    blended_row = np.empty(last_column - first_column + 1, np.float32)
    columns = [_split_coordinate(x * scale - 0.5 - first_column, len(blended_row)) for x in xs]
    for row in range(len(ys)):
        top, bottom, y_weight = _split_coordinate(ys[row] * scale - 0.5, image.shape[0])
        upper = image[top, first_column:]
        lower = image[bottom, first_column:]
        for x in range(len(blended_row)):
            blended_row[x] = np.float32(upper[x]) + (np.float32(lower[x]) - np.float32(upper[x])) * y_weight
        for column, (left, right, x_weight) in enumerate(columns):
            patch[row, column] = blended_row[left] + (blended_row[right] - blended_row[left]) * x_weight
    return patch


@compile_kernel
def _sample_warped_grid(image: Array, scale: float, xs: Array, ys: Array, nodes: Array, clean_size: Size) -> Array:
    patch = np.empty((len(ys), len(xs)), np.float32)
    x_factor = (nodes.shape[1] - 1) / clean_size[0]
    y_factor = (nodes.shape[0] - 1) / clean_size[1]
    columns = [_split_coordinate(x * x_factor, nodes.shape[1]) for x in xs]
    node_row = np.empty((nodes.shape[1], 2), np.float32)
    for row in range(len(ys)):
        top, bottom, y_weight = _split_coordinate(ys[row] * y_factor, nodes.shape[0])
        for x in range(int(columns[0][0]), int(columns[-1][1]) + 1):
            for axis in range(2):
                position = nodes[top, x, axis] + (nodes[bottom, x, axis] - nodes[top, x, axis]) * y_weight
                node_row[x, axis] = position * scale - 0.5
        for column, (left, right, x_weight) in enumerate(columns):
            warped_x = node_row[left, 0] + (node_row[right, 0] - node_row[left, 0]) * x_weight
            warped_y = node_row[left, 1] + (node_row[right, 1] - node_row[left, 1]) * x_weight
            x0, x1, x_fraction = _split_coordinate(warped_x, image.shape[1])
            y0, y1, y_fraction = _split_coordinate(warped_y, image.shape[0])
            upper = np.float32(image[y0, x0]) + (np.float32(image[y0, x1]) - np.float32(image[y0, x0])) * x_fraction
            lower = np.float32(image[y1, x0]) + (np.float32(image[y1, x1]) - np.float32(image[y1, x0])) * x_fraction
            patch[row, column] = upper + (lower - upper) * y_fraction
    return patch


@compile_kernel
def _rasterize_polygon(polygon: Array, xs: Array, ys: Array) -> Array:
    """Return 1 for the samples inside the polygon and 0 for the others, by the even-odd rule."""
    weights = np.zeros((len(ys), len(xs)), np.float32)
    for row, y in enumerate(ys):
        for index in range(len(polygon)):
            x0 = polygon[index - 1, 0]
            y0 = polygon[index - 1, 1]
            x1 = polygon[index, 0]
            y1 = polygon[index, 1]
            if (y0 > y) != (y1 > y):
                crossing = np.float32(x0 + (y - y0) * (x1 - x0) / (y1 - y0))
                for column in range(len(xs)):
                    weights[row, column] = abs(weights[row, column] - np.float32(xs[column] > crossing))
    return weights


@compile_kernel
def _score_patch(clean: Array, final: Array, coverage: Array, weights: Array, pale_ink_energy: float) -> float:
    height, width = weights.shape
    darkest = np.full(width, 255, np.float32)
    lightest = np.zeros(width, np.float32)
    for row in range(height):
        intensities = clean[row + _PADDING, _PADDING:]
        for column in range(width):
            darkest[column] = min(darkest[column], intensities[column])
            lightest[column] = max(lightest[column], intensities[column])
    contrast = lightest.max() - darkest.min()
    if contrast < _MIN_CONTRAST:
        return np.nan
    if coverage.any() and _is_letter_covered(clean, coverage, weights):
        return 0.0

    _clip_to_local_mean(final, np.float32(_CLIP_RANGE * contrast))
    clean_detail = _apply_band_pass(clean)
    final_detail = _apply_band_pass(final)
    for row in range(len(coverage)):
        for column in range(width):
            final_detail[row, column] *= 1 - coverage[row, column]
    return _score_moments(_compute_moments(clean_detail, final_detail, weights), pale_ink_energy)


@compile_kernel
def _is_letter_covered(clean: Array, coverage: Array, weights: Array) -> bool:
    """Whether an occluder covers nearly all the ink over the width of a narrow letter, in a single line of text."""
    height, width = weights.shape
    paper = clean[0].mean() / 2 + clean[-1].mean() / 2
    ink = np.zeros(width)
    covered_ink = np.zeros(width)
    for row in range(height):
        for column in range(width):
            amount = (clean[row + _PADDING, column + _PADDING] - paper) ** 2 * weights[row, column]
            ink[column] += amount
            covered_ink[column] += amount * coverage[row, column]
    min_ink = _INK_ENERGY_FRACTION * _NARROW_LETTER_WINDOW * ink.sum() / width
    for start in range(width - _NARROW_LETTER_WINDOW + 1):
        letter_ink = ink[start : start + _NARROW_LETTER_WINDOW].sum()
        covered_amount = covered_ink[start : start + _NARROW_LETTER_WINDOW].sum()
        if letter_ink > min_ink and covered_amount > _MAX_COVERED_FRACTION * letter_ink:
            return True
    return False


@compile_kernel
def _clip_to_local_mean(patch: Array, limit: np.float32) -> None:
    height, width = patch.shape
    column_sums = np.zeros(width, np.float32)
    for row in range(_PADDING, height - _PADDING):
        for column in range(width):
            column_sums[column] += patch[row, column]
    cumulative = np.zeros(width + 1)
    for column in range(width):
        cumulative[column + 1] = cumulative[column] + column_sums[column]
    means = column_sums
    for column in range(width):
        start = max(column - _CLIP_RADIUS, 0)
        end = min(column + _CLIP_RADIUS, width)
        means[column] = (cumulative[end] - cumulative[start]) / ((end - start) * (height - 2 * _PADDING))
    for row in range(height):
        for column in range(width):
            patch[row, column] = min(max(patch[row, column], means[column] - limit), means[column] + limit)


@compile_kernel
def _apply_band_pass(patch: Array) -> Array:
    """Return a 3×3 binomial blur minus its box mean, without the padding.

    Each pass runs over the flattened patch, which vectorises; what wraps around a row's end lands in the padding.
    """
    height, width = patch.shape
    side = 2 * _HIGH_PASS_RADIUS + 1
    blurred = _apply_binomial_filter(_apply_binomial_filter(patch.ravel(), width), 1)
    local_sums = _apply_box_filter(_apply_box_filter(blurred, width), 1)
    centres = blurred[_HIGH_PASS_RADIUS * (width + 1) :]
    detail = np.empty((height - 2 * _PADDING) * width, np.float32)
    for index in range(len(local_sums)):
        detail[index] = centres[index] - local_sums[index] * np.float32(1 / side**2)
    return detail.reshape(-1, width)


@compile_kernel
def _apply_binomial_filter(values: Array, stride: int) -> Array:
    filtered = np.empty(len(values) - 2 * stride, np.float32)
    centres = values[stride:]
    successors = values[2 * stride :]
    for index in range(len(filtered)):
        filtered[index] = (values[index] + successors[index]) * np.float32(0.25) + centres[index] * np.float32(0.5)
    return filtered


@compile_kernel
def _apply_box_filter(values: Array, stride: int) -> Array:
    sums = np.zeros(len(values) - 2 * _HIGH_PASS_RADIUS * stride, np.float32)
    for offset in range(2 * _HIGH_PASS_RADIUS + 1):
        shifted = values[offset * stride :]
        for index in range(len(sums)):
            sums[index] += shifted[index]
    return sums


@compile_kernel
def _compute_moments(clean: Array, final: Array, weights: Array) -> Array:
    """Return bands × 6 × columns sums: 1, clean², clean × final, clipped², clean × clipped, and final².

    `clipped` is `final` with a bounded residual from a multiple of `clean`, so that a small mark beside a letter does
    not outweigh the letter. The products have the sign that makes their total positive.
    """
    height, width = weights.shape
    band_count = max(1, round(height / _BAND_HEIGHT))
    moments = np.zeros((band_count, 6, width), np.float32)
    for row in range(height):
        sums = moments[row * band_count // height]
        for column in range(width):
            weighted = clean[row, column] * weights[row, column]
            sums[0, column] += weights[row, column]
            sums[1, column] += weighted * clean[row, column]
            sums[2, column] += weighted * final[row, column]
            sums[5, column] += weights[row, column] * final[row, column] * final[row, column]
    clean_energy = max(moments[:, 1].sum(), 1e-9)
    gain = np.float32(moments[:, 2].sum() / clean_energy)
    limit = np.float32(_RESIDUAL_LIMIT * abs(gain) * np.sqrt(clean_energy / max(moments[:, 0].sum(), 1)))
    polarity = np.float32(-1 if gain < 0 else 1)
    for row in range(height):
        sums = moments[row * band_count // height]
        for column in range(width):
            expected = gain * clean[row, column]
            clipped = (expected + min(max(final[row, column] - expected, -limit), limit)) * weights[row, column]
            sums[3, column] += clipped * clipped
            sums[4, column] += clipped * clean[row, column] * polarity
    for band in range(band_count):
        for column in range(width):
            moments[band, 2, column] *= polarity
    return moments


@compile_kernel
def _score_moments(moments: Array, pale_ink_energy: float) -> float:
    """Return the least score of any window that contains ink."""
    band_count, moment_count, width = moments.shape
    cumulative = np.zeros((band_count, moment_count, width + 1))
    for band in range(band_count):
        for moment in range(moment_count):
            for column in range(width):
                cumulative[band, moment, column + 1] = cumulative[band, moment, column] + moments[band, moment, column]
    total_energy = cumulative[:, 1, -1].sum()
    if total_energy <= 0:
        return np.nan
    mean_energy = total_energy / cumulative[:, 0, -1].sum()
    ink_energy = min(_INK_ENERGY_FRACTION * mean_energy, pale_ink_energy)
    noise_energy = min(_NOISE_FLOOR**2, 0.1 * mean_energy)
    window = min(_CORRELATION_WINDOW, width)
    letter_window = min(_LETTER_WINDOW, width)
    min_count = cumulative[:, 0, -1].max() * window / width / 2  # skips the corners of a slanted polygon

    score = 1.0
    for sums in cumulative:
        for start in range(width - window + 1):
            end = start + window
            count = sums[0, end] - sums[0, start]
            clean_energy = sums[1, end] - sums[1, start]
            if count < min_count or clean_energy < ink_energy * count:
                continue
            final_energy = sums[3, end] - sums[3, start] + noise_energy * count
            score = min(score, (sums[4, end] - sums[4, start]) / np.sqrt(clean_energy * final_energy))
            # A missing letter lowers the correlation too little, so its gain is compared with its neighbours'.
            window_gain = max(sums[2, end] - sums[2, start], 1e-9) / clean_energy
            for letter_start in (start, (start + end - letter_window) // 2, end - letter_window):
                letter_end = letter_start + letter_window
                letter_energy = sums[1, letter_end] - sums[1, letter_start]
                if letter_energy > _INK_ENERGY_FRACTION * clean_energy * letter_window / window:
                    score = min(score, _score_letter(sums, letter_start, letter_end, window_gain, noise_energy))
    return max(score, 0.0)


@compile_kernel
def _score_letter(sums: Array, start: int, end: int, window_gain: float, noise_energy: float) -> float:
    """Return a score that is below the threshold if the letter in these columns is missing or replaced."""
    noise = noise_energy * (sums[0, end] - sums[0, start])
    clean_energy = sums[1, end] - sums[1, start]
    product = sums[2, end] - sums[2, start]
    correlation = product / np.sqrt(clean_energy * (sums[5, end] - sums[5, start] + noise))
    clipped_energy = sums[3, end] - sums[3, start] + noise
    clipped_correlation = (sums[4, end] - sums[4, start]) / np.sqrt(clean_energy * clipped_energy)
    relative_gain = product / clean_energy / window_gain
    presence = max(relative_gain / _MIN_LETTER_GAIN, correlation / _MIN_FAINT_LETTER_CORRELATION)
    return float(LEGIBILITY_THRESHOLD * min(presence, clipped_correlation / _MIN_LETTER_CORRELATION))
