"""The built-in symbols, as polylines."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from foxing.core import Array
from foxing.formats import read_toml

_MAX_POINT_SPACING = 4  # in catalogue units; dense points let distortion bend a line
_ARROWHEAD_OFFSETS = 12 * np.exp(1j * np.radians([155, -155]))


@cache
def load_symbol_catalogue() -> dict[str, dict[str, list[Array]]]:
    """Return each symbol's strokes, by category and name. A point is a complex number, x + iy."""
    tables = read_toml(Path(__file__).with_suffix(".toml"))
    strokes_by_name: dict[str, list[Array]] = {}
    for table in tables.values():
        for name, text in table.items():
            strokes_by_name[name] = [
                stroke for tokens in text.split(";") for stroke in _parse_strokes(tokens.split(), strokes_by_name)
            ]
    return {
        category: {name: strokes_by_name[name] for name in table}
        for category, table in tables.items()
        if category != "parts"
    }


def _parse_strokes(tokens: list[str], strokes_by_name: dict[str, list[Array]]) -> Iterator[Array]:
    match tokens[0], [float(token) for token in tokens[1:]]:
        case "line", numbers:
            yield _subdivide_polyline(np.array(numbers).view(complex))
        case "loop", numbers:
            yield _subdivide_polyline(np.array(numbers + numbers[:2]).view(complex))
        case "box", [left, top, right, bottom]:
            yield _subdivide_polyline(
                np.array([left, top, right, top, right, bottom, left, bottom, left, top]).view(complex)
            )
        case "arrow", numbers:
            tail, tip = np.array(numbers).view(complex)
            barbs = tip + _ARROWHEAD_OFFSETS * (tip - tail) / abs(tip - tail)
            yield _subdivide_polyline(np.array([tail, tip, barbs[0], tip, barbs[1]]))
        case "circle", [x, y, radius]:
            yield _compute_arc(x, y, radius, radius, 0, 360)
        case "oval", [x, y, radius_x, radius_y]:
            yield _compute_arc(x, y, radius_x, radius_y, 0, 360)
        case "arc", [x, y, radius, start, stop]:
            yield _compute_arc(x, y, radius, radius, start, stop)
        case name, _:
            yield from strokes_by_name[name]


def _subdivide_polyline(corners: Array) -> Array:
    segments = pairwise(corners)
    return np.concatenate(
        [corners[:1], *(np.linspace(a, b, 2 + int(abs(b - a) / _MAX_POINT_SPACING))[1:] for a, b in segments)]
    )


def _compute_arc(x: float, y: float, radius_x: float, radius_y: float, start: float, stop: float) -> Array:
    angles = np.radians(np.linspace(start, stop, 2 + int((stop - start) / 6)))
    points: Array = x + radius_x * np.cos(angles) + 1j * (y + radius_y * np.sin(angles))
    return points
