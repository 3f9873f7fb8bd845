"""Anti-aliasing for warps, applied only to the tiles where the image is minified."""

import numpy as np

from foxing.core import Array, compile_kernel

MAX_BILINEAR_STEP = 1.3
"""Input pixels per output pixel, above which a single bilinear sample skips thin strokes."""

_TILE_SIZE = 12
_MAX_TAPS = 48


@compile_kernel
def antialias_minified_tiles(image: Array, grid: Array, output: Array) -> None:
    """In tiles where `grid` minifies `image`, replace each pixel of `output` by the mean over its input footprint."""
    height, width, channels = output.shape
    offsets = np.empty((_MAX_TAPS**2, 2), np.float32)
    for top in range(0, height, _TILE_SIZE):
        for left in range(0, width, _TILE_SIZE):
            bottom = min(top + _TILE_SIZE, height)
            right = min(left + _TILE_SIZE, width)
            ax, ay = _estimate_input_step(grid, (left + right) // 2, (top + bottom) // 2, 1, 0)
            bx, by = _estimate_input_step(grid, (left + right) // 2, (top + bottom) // 2, 0, 1)
            if max(ax * ax + ay * ay, bx * bx + by * by) <= MAX_BILINEAR_STEP**2:
                continue
            column_taps = _count_taps(ax, ay)
            row_taps = _count_taps(bx, by)
            for tap in range(column_taps * row_taps):
                s = (tap % column_taps + 0.5) / column_taps - 0.5
                t = (tap // column_taps + 0.5) / row_taps - 0.5
                offsets[tap, 0] = s * ax + t * bx
                offsets[tap, 1] = s * ay + t * by
            for y in range(top, bottom):
                for x in range(left, right):
                    u = grid[0, y, x]
                    v = grid[1, y, x]
                    if -0.5 <= u <= image.shape[1] - 0.5 and -0.5 <= v <= image.shape[0] - 0.5:
                        for channel in range(channels):
                            total = 0.0
                            for tap in range(column_taps * row_taps):
                                total += _sample_bilinear_pixel(
                                    image, u + offsets[tap, 0], v + offsets[tap, 1], channel
                                )
                            output[y, x, channel] = total / (column_taps * row_taps) + 0.5


@compile_kernel
def _count_taps(dx: float, dy: float) -> int:
    return min(_MAX_TAPS, max(1, int(np.sqrt(dx * dx + dy * dy) + 2 - MAX_BILINEAR_STEP)))


@compile_kernel
def _estimate_input_step(grid: Array, x: int, y: int, dx: int, dy: int) -> tuple[float, float]:
    """Return the input step per output pixel: the shorter one-sided difference, as the longer may cross an edge."""
    best_u = 0.0
    best_v = 0.0
    min_squared_length = 1e6
    for side in (-1, 1):
        neighbour_x = x + side * dx
        neighbour_y = y + side * dy
        if 0 <= neighbour_x < grid.shape[2] and 0 <= neighbour_y < grid.shape[1]:
            u = grid[0, neighbour_y, neighbour_x] - grid[0, y, x]
            v = grid[1, neighbour_y, neighbour_x] - grid[1, y, x]
            if u * u + v * v < min_squared_length:
                best_u = u
                best_v = v
                min_squared_length = u * u + v * v
    return best_u, best_v


@compile_kernel
def _sample_bilinear_pixel(image: Array, u: float, v: float, channel: int) -> float:
    u = min(max(u, 0.0), image.shape[1] - 1.0)
    v = min(max(v, 0.0), image.shape[0] - 1.0)
    x = np.uint32(u)
    y = np.uint32(v)
    right = np.uint32(np.ceil(u))
    below = np.uint32(np.ceil(v))
    upper = image[y, x, channel] * (1 - (u - x)) + image[y, right, channel] * (u - x)
    lower = image[below, x, channel] * (1 - (u - x)) + image[below, right, channel] * (u - x)
    return float(upper + (lower - upper) * (v - y))
