"""Candidate sites for ink spots: random points on the edges of strokes, with an ellipse for each spot type."""

import numpy as np

from foxing.core import Array, compile_kernel
from foxing.imaging import InkAnalysis

SPOT_TYPES = ("isolated", "connected", "disconnecting")


def sample_sites(ink: InkAnalysis, count: int, scale: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample `count` points on the edges of `ink`, and fit to each an ellipse of each type, scaled by `scale`.

    Returns:
        The sites, types×count×6: x, y, the two semi-axes, the angle, and 1 to add ink or 0 to remove it. The major
        semi-axis is 0 where the type is infeasible. Also each type's queue of site indices, smallest ellipse first.
    """
    edges = np.flatnonzero(ink.mask[1:-1] > (ink.mask[:-2] & ink.mask[2:] & _find_horizontal_interior(ink.mask[1:-1])))
    count = count if len(edges) else 0
    y, x = np.divmod(edges[np.sort(rng.integers(max(len(edges), 1), size=count))], ink.mask.shape[1])
    quantiles = rng.random((count, 8), np.float32)
    sites, costs = _fit_ellipses(ink.mask.view(np.uint8), x + 0.5, y + 1.5, quantiles, ink.stroke_width, scale)
    # Costs below half a stroke width are equal; otherwise every spot would be on a hairline.
    ranks = np.maximum(costs, 0.5 * ink.stroke_width) * (1 + 0.5 * quantiles[:, 7])
    return sites, np.argsort(ranks, axis=1)


def _find_horizontal_interior(mask: Array) -> Array:
    """Return the pixels whose left and right neighbours are both set in `mask`."""
    interior = np.zeros_like(mask)
    np.logical_and(mask[:, :-2], mask[:, 2:], out=interior[:, 1:-1])
    return interior


@compile_kernel
def _fit_ellipses(
    mask: Array, xs: Array, ys: Array, quantiles: Array, stroke_width: float, scale: float
) -> tuple[Array, Array]:
    sites = np.zeros((3, len(xs), 6), np.float32)
    costs = np.full((3, len(xs)), np.inf, np.float32)
    cos = np.cos(np.arange(6) * np.pi / 6)
    sin = np.sin(np.arange(6) * np.pi / 6)
    step = max(0.5, stroke_width / 6)
    unit = stroke_width * scale
    for index in range(len(xs)):
        x = xs[index]
        y = ys[index]
        u = quantiles[index]
        # The shortest chord across the stroke: `outward` to the near edge, and `inward` to the far one.
        outward = inward = 1.5 * stroke_width + 1
        best_direction = -1
        for direction in range(6):
            forward = _measure_run(mask, x, y, cos[direction], sin[direction], step, outward + inward)
            backward = _measure_run(mask, x, y, -cos[direction], -sin[direction], step, outward + inward - forward)
            if forward + backward < outward + inward:
                outward = min(forward, backward)
                inward = max(forward, backward)
                best_direction = direction if forward < backward else direction + 6
        normal = (best_direction if best_direction >= 0 else 12 * u[0]) * np.pi / 6
        dx = np.cos(normal)
        dy = np.sin(normal)
        chord = outward + inward
        midpoint_x = x + dx * ((outward - inward) / 2)
        midpoint_y = y + dy * ((outward - inward) / 2)

        if u[0] < 0.8 and chord >= 3:  # a pinhole in the stroke
            minor = min(0.6 + 0.15 * unit * u[1], chord / 2 - 0.9)
            _set_site(sites[0, index], midpoint_x, midpoint_y, minor * (1 + u[2]), minor, normal + np.pi / 2, 0)
        else:  # a speck, at an exponentially distributed distance
            minor = max(0.6, unit * (0.12 + 0.16 * u[1] ** 3))
            offset = outward + 2 * minor + 1 - 0.5 * stroke_width * np.log(1 - u[3])
            major = minor * (1 + 0.7 * u[2])
            _set_site(sites[0, index], x + dx * offset, y + dy * offset, major, minor, np.pi * u[4], 1)
        costs[0, index] = 0

        minor = max(0.8, unit * (0.45 + 0.55 * u[2]))
        major = minor * (1.1 + 0.9 * u[3])
        if u[5] < 0.6 or chord < 2:  # a bump
            offset = outward + minor * (0.8 * u[6])
            _set_site(sites[1, index], x + dx * offset, y + dy * offset, major, minor, np.pi * u[4], 1)
        else:  # a notch, which leaves at least a third of the stroke
            offset = outward + minor - min(chord * (0.35 + 0.3 * u[6]), 1.6 * minor)
            angle = normal + np.pi / 2 + u[4] - 0.5
            _set_site(sites[1, index], x + dx * offset, y + dy * offset, major, minor, angle, 0)
        costs[1, index] = outward if best_direction >= 0 else stroke_width

        if best_direction >= 0:
            minor = max(1.0, unit * (0.3 + 0.45 * u[1]))
            major = max(chord / 2 + 1 + 0.5 * unit * u[6], minor)
            _set_site(sites[2, index], midpoint_x, midpoint_y, major, minor, normal + 0.9 * (u[5] - 0.5), 0)
            costs[2, index] = chord / 2
    return sites, costs


@compile_kernel
def _measure_run(mask: Array, x: float, y: float, dx: float, dy: float, step: float, max_length: float) -> float:
    """Return the length of the run of ink from (x, y) in the direction (dx, dy), up to `max_length`."""
    length = step
    while length < max_length:
        column = x + dx * length
        row = y + dy * length
        if not (0 <= row < mask.shape[0] and 0 <= column < mask.shape[1] and mask[int(row), int(column)]):
            return length - step / 2
        length += step
    return max_length


@compile_kernel
def _set_site(site: Array, x: float, y: float, major: float, minor: float, angle: float, adds_ink: int) -> None:
    site[0] = x
    site[1] = y
    site[2] = major
    site[3] = minor
    site[4] = angle
    site[5] = adds_ink
