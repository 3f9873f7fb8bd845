"""Procedurally generated figures without text, as coverage from 0 to 255."""

import cv2
import numpy as np

from foxing.core import Array, Size

_SUBPIXEL_BITS = 4  # fractional bits of a coordinate


def generate_figure(size: Size, stroke_width: int, rng: np.random.Generator) -> tuple[str, Array]:
    """Return a region kind and the coverage of a random figure of `size`, with `stroke_width` in pixels."""
    kind, generate_strokes = (
        ("chart", _generate_line_chart),
        ("chart", _generate_bar_chart),
        ("linedrawing", _generate_geometric_diagram),
    )[rng.integers(3)]
    coverage = np.zeros(size[::-1], np.uint8)
    inset = 2 * stroke_width + 1
    inner_size = np.subtract(size, 2 * inset)
    span = inner_size if kind == "chart" else np.full(2, inner_size.min())
    for stroke in generate_strokes(rng):
        points = (np.asarray(stroke) * (1, -1) + (0, 1)) * span + inset + (inner_size - span) / 2
        cv2.polylines(
            coverage,
            [(points * 2**_SUBPIXEL_BITS).astype(np.int32)],
            False,
            255,
            stroke_width,
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )
    return kind, coverage


def _generate_axes(rng: np.random.Generator) -> list[Array]:
    """Strokes lie in the unit square, with y upwards."""
    ticks = np.linspace(0.02, 1, rng.integers(5, 11))
    marks = [[(0.005, position), (0.02, position)] for position in ticks] + [
        [(position, 0), (position, 0.02)] for position in ticks
    ]
    return [np.array(stroke) for stroke in ([(0.02, 1), (0.02, 0.02), (1, 0.02)], *marks)]


def _generate_line_chart(rng: np.random.Generator) -> list[Array]:
    strokes = _generate_axes(rng)
    x = np.linspace(0.02, 1, 121)
    for series_index in range(rng.integers(1, 4)):
        y = sum(rng.normal() / k**1.5 * np.sin(3 * k * x + rng.uniform(0, 7)) for k in range(1, 7)) + rng.normal() * x
        curve = np.column_stack([x, np.interp(y, (y.min(), y.max()), (rng.uniform(0.06, 0.4), rng.uniform(0.6, 1)))])
        strokes += (
            [curve[index : index + 2 * series_index] for index in range(0, 120, 2 * series_index + 1)]
            if series_index
            else [curve]
        )
    return strokes


def _generate_bar_chart(rng: np.random.Generator) -> list[Array]:
    strokes = _generate_axes(rng)
    edges = np.linspace(0.06, 1, rng.integers(4, 11))
    for series_index, left in enumerate(edges[:-1]):
        right = left + 0.7 * (edges[1] - edges[0])
        top = rng.uniform(0.15, 1)
        strokes.append(np.array([(left, 0.02), (left, top), (right, top), (right, 0.02)]))
        strokes += [
            np.array([(left, y), (right, y + 0.03)]) for y in np.arange(0.02, top - 0.03, 0.03 * (1 + series_index % 2))
        ]
    return strokes


def _generate_geometric_diagram(rng: np.random.Generator) -> list[Array]:
    """A polygon inscribed in a circle, with some of its chords and radii."""

    def compute_circle_points(angles: Array, radius: float = 0.5) -> Array:
        return np.column_stack([0.5 + radius * np.cos(angles), 0.5 + radius * np.sin(angles)])

    vertex_count = rng.integers(4, 9)
    full_circle = np.linspace(0, 2 * np.pi, 120)
    corners = compute_circle_points(
        (np.arange(vertex_count) + rng.uniform(0, 0.6, vertex_count)) * 2 * np.pi / vertex_count
    )
    strokes = [
        compute_circle_points(full_circle),
        compute_circle_points(full_circle, rng.uniform(0.15, 0.4)),
        np.vstack([corners, corners[0]]),
    ]
    strokes += [corners[rng.choice(vertex_count, 2, replace=False)] for _ in range(vertex_count // 2)]
    return strokes + [np.array([corner, (0.5, 0.5)]) for corner in corners[::2]]
