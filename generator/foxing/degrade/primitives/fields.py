"""Random fields: smooth ones on a coarse grid, and fine noise at full resolution.

Each is the sum of two precomputed periodic tiles at random offsets, which is many times faster than sampling a random
number for each pixel. Smooth fields are scaled in page lengths, so a page gets the same field at any resolution.
"""

import math
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel

Texture = Literal["grain", "mottle", "fibres", "paper"]

_TILE_SHAPES = ((480, 512), (500, 540))  # their sum has a period of at least 12,000 pixels
_TILE_DEVIATION = 24  # the standard deviation of an int8 noise tile
_SMOOTH_FEATURE_WIDTH = 16  # px, in the tile of a smooth field
_LINES_PER_PAGE = 50


def compute_page_length(size: Size) -> float:
    """Return the longer side of `size`, in pixels. An elongated image is treated as a line from a larger page."""
    shorter, longer = sorted(size)
    return max(longer, min(longer * longer / shorter / 4, _LINES_PER_PAGE * shorter))


def compute_grid_size(size: Size, cell_count: float) -> Size:
    """Return the size of a coarse grid over an image of `size`, with about `cell_count` cells per page length."""
    scale = min(1.0, cell_count / compute_page_length(size))
    return max(min(size[0], 4), round(size[0] * scale)), max(min(size[1], 4), round(size[1] * scale))


def compute_cell_centres(size: Size, grid: Size) -> tuple[Array, Array]:
    """Return the x (a row vector) and y (a column vector) of the cells of `grid`, in pixels of an image of `size`."""
    x, y = ((np.arange(count, dtype=np.float32) + 0.5) * (side / count) for side, count in zip(size, grid, strict=True))
    return x[None], y[:, None]


def compute_edge_fields(size: Size, grid: Size, depths: Array) -> list[Array]:
    """Return a field on `grid` for the left, right, top and bottom edges: 1 at the edge, and 1/e at its depth.

    `depths` are in page lengths, limited to 1.5 times the shorter side of `size` so that they scale with a text line.
    """
    x, y = compute_cell_centres(size, grid)
    unit = min(compute_page_length(size), 1.5 * min(size))
    sides = zip((x, size[0] - x, y, size[1] - y), depths.tolist(), strict=True)
    return [np.exp(-distance / (depth * unit)) for distance, depth in sides]


def sample_smooth_field(
    size: Size, grid: Size, feature_width: float, rng: np.random.Generator, is_rough: bool = True
) -> Array:
    """Sample a float32 field that is approximately standard normal.

    Args:
        size: The size of the image that the field covers.
        grid: The size of the result.
        feature_width: The approximate width of a feature, in image pixels.
        rng: The source of the tiles' rotations and offsets.
        is_rough: Whether the field also has finer octaves.
    """
    tile = _create_smooth_tile(is_rough)
    field = np.zeros(grid[::-1], np.float32)
    step_x = _SMOOTH_FEATURE_WIDTH * size[0] / grid[0] / feature_width
    step_y = _SMOOTH_FEATURE_WIDTH * size[1] / grid[1] / feature_width
    for turns, x, y in rng.random((2, 3)).tolist():
        cos = math.cos(math.tau * turns)
        sin = math.sin(math.tau * turns)
        rows = ((step_x * cos, step_y * sin, x), (-step_x * sin, step_y * cos, y))
        inverse = np.array([(a, b, offset * len(tile) + (a + b) / 2) for a, b, offset in rows])
        field += cv2.warpAffine(tile, inverse, grid, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_WRAP)
    return field


def sample_noise_offsets(rng: np.random.Generator) -> Array:
    """Sample from `rng` the tile offsets that select one noise plane for `render_noise`."""
    return (rng.random(4) * 2**30).astype(np.int64)


def render_noise(
    field: Array | float,
    size: Size,
    offsets: Array,
    scale: float,
    additive: float = 0.0,
    relative: float = 0.0,
    texture: Texture = "grain",
) -> Array:
    """Return the uint8 plane 255·(f + (additive + relative·f)·n), where n is noise of mean 0 and deviation 1.

    Args:
        field: The mean f: a constant, or a coarse array that is resized bilinearly.
        size: The size of the result.
        offsets: From `sample_noise_offsets`.
        scale: The width of the finest features of the noise, in pixels.
        additive: The standard deviation that is independent of f.
        relative: The standard deviation as a fraction of f.
        texture: The kind of noise.
    """
    coarse = np.atleast_2d(np.asarray(field, np.float32))
    rows = cv2.resize(coarse, (size[0], len(coarse)), interpolation=cv2.INTER_LINEAR)
    scale_index = round(3 * math.log2(min(max(scale, 0.63), 64)))  # thirds of an octave, to limit the cached tiles
    first_tile, second_tile = _create_noise_tiles(texture, scale_index)
    plane = np.empty(size[::-1], np.uint8)
    unit = np.float32(1 / _TILE_DEVIATION / 2**0.5)
    _add_noise(rows, first_tile, second_tile, offsets, np.float32(additive) * unit, np.float32(relative) * unit, plane)
    return plane


def apply_gaussian_blur(image: Array, sigma: float) -> Array:
    """Return `image` blurred by `sigma` pixels. A wide blur is computed at a reduced size, which bounds its cost."""
    factor = min(int(sigma / 4), *image.shape[:2])
    if factor < 2:
        side = 2 * int(2.5 * sigma + 0.75) + 1
        return cv2.GaussianBlur(image, (side, side), sigma) if side > 1 else image.copy()
    height, width = image.shape[:2]
    reduced = cv2.resize(image, (width // factor, height // factor), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(reduced, (0, 0), sigma / factor), (width, height))


@lru_cache(2)
def _create_smooth_tile(is_rough: bool) -> Array:
    min_width = 1.5 if is_rough else _SMOOTH_FEATURE_WIDTH * 0.8
    tile = _sample_filtered_noise((384, 384), min_width, _SMOOTH_FEATURE_WIDTH, 0.8, np.random.default_rng(0))
    return np.asarray(tile / tile.std() / 2**0.5, np.float32)


@lru_cache(40)
def _create_noise_tiles(texture: Texture, scale_index: int) -> tuple[Array, Array]:
    scale = 2 ** (scale_index / 3)
    rng = np.random.default_rng(scale_index + 9)
    tiles = []
    for shape in _TILE_SHAPES:
        tile = _sample_filtered_noise(shape, scale, scale * ({"mottle": 8, "paper": 3}.get(texture, 1)), 0.1, rng)
        if fibre_weight := {"fibres": 2, "paper": 0.55}.get(texture):
            fibres = _sample_fibres(shape, scale, rng)
            tile = fibre_weight * (fibres - fibres.mean()) / fibres.std() + tile / tile.std()
        tiles.append(np.clip(np.round(tile * (_TILE_DEVIATION / tile.std())), -127, 127).astype(np.int8))
    return tiles[0], tiles[1]


def _sample_filtered_noise(
    shape: tuple[int, int], min_width: float, max_width: float, slope: float, rng: np.random.Generator
) -> Array:
    """Sample periodic noise at scales of `min_width` to `max_width` px. At `slope` 0, octaves have equal power."""
    frequency = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1]))
    gain = np.exp(-2 * (frequency**2) * max(min_width**2 - 0.4, 0) * 2)
    if max_width > min_width:
        gain *= (1 + (3 * max_width * frequency) ** 2) ** (-(1 + slope) / 2)
    gain[0, 0] = 0
    return np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape, np.float32)) * gain, shape)


def _sample_fibres(shape: tuple[int, int], scale: float, rng: np.random.Generator) -> Array:
    """Sample a periodic tile of short, curved fibres that are `scale` pixels thick and uniformly oriented."""
    count = int(shape[0] * shape[1] / scale**2 / 70) + 8
    positions = np.linspace(-0.5, 0.5, 6)
    lengths = scale * (6 + rng.exponential(9, (count, 1)))
    headings = rng.uniform(0, 2 * np.pi, (count, 1)) + rng.normal(0, 1.2, (count, 1)) * positions
    fibres = rng.random((count, 1, 2)) * shape[::-1] + np.cumsum(
        np.dstack([np.cos(headings), np.sin(headings)]) * lengths[..., None] / len(positions), axis=1
    )
    tile = np.zeros(shape, np.float32)
    margin = min(shape) // 2
    for weight, group in zip((0.4, 0.7, 1), np.array_split(fibres + margin, 3), strict=True):
        layer = np.zeros(np.multiply(shape, 2), np.uint8)
        cv2.polylines(layer, list((group * 16).astype(np.int32)), False, 255, max(1, int(scale)), cv2.LINE_AA, 4)
        tile += weight * layer.reshape(2, shape[0], 2, shape[1]).max((0, 2))  # wrapped, so that the tile is periodic
    return tile


@compile_kernel
def _add_noise(
    rows: Array,
    first_tile: Array,
    second_tile: Array,
    offsets: Array,
    additive: np.float32,
    relative: np.float32,
    plane: Array,
) -> None:
    height, width = plane.shape
    for y in range(height):
        position = max((y + 0.5) * len(rows) / height - 0.5, 0.0)
        above = rows[int(position)]
        below = rows[min(int(position) + 1, len(rows) - 1)]
        fraction = np.float32(position % 1)
        first_row = first_tile[(y + offsets[0]) % len(first_tile)]
        second_row = second_tile[(y + offsets[1]) % len(second_tile)]
        start = 0
        while start < width:  # neither tile wraps within a run, so that the inner loop is vectorised
            first = first_row[(start + offsets[2]) % len(first_row) :]
            second = second_row[(start + offsets[3]) % len(second_row) :]
            upper = above[start:]
            lower = below[start:]
            out = plane[y, start:]
            run_length = min(len(first), len(second), len(out))
            for x in range(run_length):
                value = upper[x] + (lower[x] - upper[x]) * fraction
                value += (additive + relative * value) * np.float32(np.int16(np.int16(first[x]) + np.int16(second[x])))
                out[x] = np.int32(min(max(value * np.float32(255) + np.float32(0.5), np.float32(0)), np.float32(255)))
            start += run_length
