"""Paints ink spots, and keeps only those that change the binarised page as their type requires."""

from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, compile_kernel
from foxing.imaging import InkAnalysis

_ISOLATED, _CONNECTED, _DISCONNECTING = range(3)
_GRAIN_TILE_SIZE = 64  # of the noise that roughens the edges of spots
# A spot must keep its type between these multiples of Otsu's threshold, which is biased high on print.
_UPPER_THRESHOLD_RATIO = 1.05
_LOWER_THRESHOLD_RATIO = 0.86


@dataclass(frozen=True, eq=False)
class SpotTexture:
    """The random appearance of the spots on one page."""

    grain: Array
    """A periodic tile of displacements of a spot's edge, in pixels."""
    opacities: Array
    """For each site."""
    softness: float
    """The width of a spot's edge, in pixels."""


def sample_spot_texture(stroke_width: float, site_count: int, rng: np.random.Generator) -> SpotTexture:
    """Sample from `rng` the texture of `site_count` spots on strokes that are `stroke_width` pixels wide."""
    fibre_width = max(1.0, stroke_width / 4)
    grain = cv2.GaussianBlur(
        rng.standard_normal((_GRAIN_TILE_SIZE, _GRAIN_TILE_SIZE), np.float32), (0, 0), 0.6 * fibre_width
    )
    grain *= 0.3 * fibre_width / grain.std()
    return SpotTexture(
        grain=grain, opacities=0.8 + 0.2 * rng.random(site_count, np.float32), softness=1.2 * fibre_width
    )


def paint_spots(
    image: Array,
    ink: InkAnalysis,
    *,
    colours: Array,
    sites: Array,
    queues: Array,
    requested_types: Array,
    texture: SpotTexture,
) -> tuple[Array, Array]:
    """Paint each requested spot at the next site in its type's queue where the result is verified to have that type.

    Args:
        image: Dark ink on light paper. It is modified in place.
        ink: The analysis of `image`.
        colours: Coarse maps of the colour of paper and of ink, 2×rows×columns×channels.
        sites: From `sample_sites`.
        queues: From `sample_sites`.
        requested_types: The index in `SPOT_TYPES` of each spot.
        texture: From `sample_spot_texture`.

    Returns:
        The ellipses that were painted, and their types.
    """
    page = (np.atleast_3d(image), ink.grey.copy(), ink.threshold, np.zeros(ink.mask.shape, np.uint8))
    site_indices = _paint_queued_spots(
        page, colours, sites, queues, requested_types, texture.grain, texture.opacities, texture.softness
    )
    types = requested_types[site_indices >= 0]
    return sites[types, site_indices[site_indices >= 0]], types


@compile_kernel
def _paint_queued_spots(
    page: tuple[Array, Array, Array, Array],
    colours: Array,
    sites: Array,
    queues: Array,
    requested_types: Array,
    grain: Array,
    opacities: Array,
    softness: float,
) -> Array:
    _, grey, threshold, is_occupied = page
    site_indices = np.full(len(requested_types), -1)
    queue_positions = np.zeros(3, np.int64)
    side = int(2 * (sites[:, :, 2].max() + softness) + 10) if sites.size else 0
    alpha = np.empty((side, side), np.float32)
    blended = np.empty((side, side), np.uint8)
    ink_buffer = np.zeros((side + 2, side + 2), np.uint8)
    queue = np.empty((side * side, 2), np.int32)
    for spot_index, spot_type in enumerate(requested_types):
        while site_indices[spot_index] < 0 and queue_positions[spot_type] < queues.shape[1]:
            site_index = queues[spot_type, queue_positions[spot_type]]
            queue_positions[spot_type] += 1
            site = sites[spot_type, site_index]
            x = site[0]
            y = site[1]
            major = site[2]
            minor = site[3]
            adds_ink = int(site[5])
            cos = np.cos(site[4])
            sin = np.sin(site[4])
            extent_x = np.sqrt((major * cos) ** 2 + (minor * sin) ** 2) + softness + 1
            extent_y = np.sqrt((major * sin) ** 2 + (minor * cos) ** 2) + softness + 1
            left = int(x - extent_x)
            top = int(y - extent_y)
            right = int(x + extent_x) + 1
            bottom = int(y + extent_y) + 1
            if major == 0 or x < extent_x or y < extent_y or right > grey.shape[1] or bottom > grey.shape[0]:
                continue
            if is_occupied[int(y), int(x)]:
                continue
            colour = colours[
                adds_ink, top * colours.shape[1] // grey.shape[0], left * colours.shape[2] // grey.shape[1]
            ]
            intensity = colour[0] if len(colour) == 1 else 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]
            window = (left, top, right - left, bottom - top)
            _compute_alpha(alpha, window, site, cos, sin, grain, softness, opacities[site_index])
            local_threshold = threshold[int(y), int(x)]
            isolation_threshold = local_threshold if spot_type == _ISOLATED else -1
            if not _blend_spot(blended, alpha, grey, is_occupied, window, intensity, adds_ink, isolation_threshold):
                continue
            if _has_type(spot_type, adds_ink, grey, blended, window, local_threshold, ink_buffer, queue):
                _commit_spot(page, blended, alpha, window, colour)
                site_indices[spot_index] = site_index
    return site_indices


@compile_kernel
def _compute_alpha(
    alpha: Array,
    window: tuple[int, int, int, int],
    site: Array,
    cos: float,
    sin: float,
    grain: Array,
    softness: float,
    opacity: float,
) -> None:
    """Write into `alpha` the spot's coverage of `window`: about half on the ellipse, perturbed by `grain`."""
    left, top, width, height = window
    inverse_major = 1 / site[2]
    inverse_minor = 1 / site[3]
    sharpness = 1 / softness
    for row in range(height):
        dy = top + row + 0.5 - site[1]
        noise = grain[(top + row) % _GRAIN_TILE_SIZE]
        for column in range(width):
            dx = left + column + 0.5 - site[0]
            radius = np.sqrt(
                ((dx * cos + dy * sin) * inverse_major) ** 2 + ((dy * cos - dx * sin) * inverse_minor) ** 2
            )
            depth = (1 - radius) * site[3] + noise[(left + column) % _GRAIN_TILE_SIZE]
            alpha[row, column] = opacity * min(max(0.6 + depth * sharpness, 0.0), 1.0)
    # The window's border is unchanged, so a change of topology inside it equals the change on the page.
    for row in range(height):
        alpha[row, 0] = alpha[row, width - 1] = 0
    for column in range(width):
        alpha[0, column] = alpha[height - 1, column] = 0


@compile_kernel
def _blend_spot(
    blended: Array,
    alpha: Array,
    grey: Array,
    is_occupied: Array,
    window: tuple[int, int, int, int],
    intensity: float,
    adds_ink: int,
    isolation_threshold: int,
) -> bool:
    """Write into `blended` the intensities of `window` with the spot applied.

    Returns False if the spot overlaps another, or touches its own colour at a nonnegative `isolation_threshold`.
    """
    left, top, width, height = window
    for row in range(height):
        for column in range(width):
            original = grey[top + row, left + column]
            coverage = alpha[row, column]
            if coverage > 0.15 and is_occupied[top + row, left + column]:
                return False
            if coverage > 0.35 and isolation_threshold >= 0 and (original < isolation_threshold) == adds_ink:
                return False
            if (intensity < original) != adds_ink:
                coverage = alpha[row, column] = 0
            blended[row, column] = original + (intensity - original) * coverage + 0.5
    return True


@compile_kernel
def _has_type(
    spot_type: int,
    adds_ink: int,
    grey: Array,
    blended: Array,
    window: tuple[int, int, int, int],
    local_threshold: int,
    ink_buffer: Array,
    queue: Array,
) -> bool:
    """Return whether the spot changes the Euler number (components minus holes) as `spot_type` requires."""
    left, top, width, height = window
    expected_change = 0 if spot_type == _CONNECTED else -1 if spot_type == _ISOLATED and not adds_ink else 1
    min_area_change = 2 if spot_type == _CONNECTED else 1
    for threshold in (int(local_threshold * _UPPER_THRESHOLD_RATIO), int(local_threshold * _LOWER_THRESHOLD_RATIO)):
        euler_before, area_before = _compute_euler_number(grey, left, top, width, height, threshold, ink_buffer)
        euler_after, area_after = _compute_euler_number(blended, 0, 0, width, height, threshold, ink_buffer)
        if euler_after - euler_before != expected_change or abs(area_after - area_before) < min_area_change:
            return False
    # A break leaves strokes that continue beyond the window, whereas a notch can leave a detached fragment.
    return spot_type != _DISCONNECTING or _count_border_connected(ink_buffer, width, height, queue) == area_after


@compile_kernel
def _compute_euler_number(
    grey: Array, left: int, top: int, width: int, height: int, threshold: int, ink_buffer: Array
) -> tuple[int, int]:
    """Return the Euler number and area of a window's 8-connected ink. Write that ink, zero-padded, to `ink_buffer`."""
    euler = 0
    area = 0
    for row in range(height + 1):
        current = 0
        previous = 0
        for column in range(width + 1):
            current = int(row < height and column < width and grey[top + row, left + column] < threshold)
            above = ink_buffer[row, column + 1]
            corner = ink_buffer[row, column]
            ink_buffer[row + 1, column + 1] = current
            # Vertices minus edges plus faces, with each ink pixel as a closed square.
            euler += (current | previous | above | corner) - (current | previous) - (current | above) + current
            area += current
            previous = current
    return euler, area


@compile_kernel
def _count_border_connected(ink_buffer: Array, width: int, height: int, queue: Array) -> int:
    """Count, and erase from `ink_buffer`, the ink pixels that are connected to the window's border."""
    queued_count = 0
    for row in range(1, height + 1):
        for column in range(1, width + 1, 1 if row in (1, height) else width - 1):
            if ink_buffer[row, column]:
                ink_buffer[row, column] = 0
                queue[queued_count, 0] = row
                queue[queued_count, 1] = column
                queued_count += 1
    visited_count = 0
    while visited_count < queued_count:
        for row in range(queue[visited_count, 0] - 1, queue[visited_count, 0] + 2):
            for column in range(queue[visited_count, 1] - 1, queue[visited_count, 1] + 2):
                if ink_buffer[row, column]:
                    ink_buffer[row, column] = 0
                    queue[queued_count, 0] = row
                    queue[queued_count, 1] = column
                    queued_count += 1
        visited_count += 1
    return queued_count


@compile_kernel
def _commit_spot(
    page: tuple[Array, Array, Array, Array],
    blended: Array,
    alpha: Array,
    window: tuple[int, int, int, int],
    colour: Array,
) -> None:
    image, grey, _, is_occupied = page
    left, top, width, height = window
    for row in range(height):
        for column in range(width):
            y = top + row
            x = left + column
            coverage = alpha[row, column]
            if coverage > 0:
                grey[y, x] = blended[row, column]
                for channel in range(len(colour)):
                    image[y, x, channel] = (
                        image[y, x, channel] + (colour[channel] - image[y, x, channel]) * coverage + 0.5
                    )
            if coverage > 0.25:
                for neighbour_y in range(y - 1, y + 2):
                    is_occupied[neighbour_y, x - 1] = is_occupied[neighbour_y, x] = is_occupied[neighbour_y, x + 1] = 1
