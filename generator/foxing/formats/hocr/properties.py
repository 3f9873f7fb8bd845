"""Reads and writes hOCR's properties: the `name value` pairs in an element's `title` attribute."""

import math
import re
from collections.abc import Mapping

import numpy as np

from foxing.core import Array, InputError, Polylines, Size, compute_box_polygon
from foxing.formats.markup.xml_tree import (
    Element,
    format_points,
    parse_points,
    strip_illegal_characters,
)

_PROPERTY = re.compile(r"""([^\s;]+)\s*((?:"[^"]*"|[^;])*)""")


def get_ocr_class(element: Element) -> str:
    return next((name for name in element.get("class", "").split() if name.startswith(("ocr_", "ocrx_"))), "")


def parse_properties(element: Element) -> dict[str, str]:
    """Return the properties in the `title` of `element`, by name."""
    return {name: value.strip() for name, value in _PROPERTY.findall(element.get("title", ""))}


def format_properties(properties: Mapping[str, str | None]) -> str:
    """Format `properties` as a `title`, omitting those whose value is None."""
    return "; ".join(f"{name} {value}".strip() for name, value in properties.items() if value is not None)


def set_properties(element: Element, **changes: str | None) -> None:
    """Apply `changes` to the `title` of `element`. A value of None removes that property."""
    properties = parse_properties(element)
    if any(properties.get(name) != value for name, value in changes.items()):
        element.set("title", format_properties({**properties, **changes}))


def format_page_properties(name: str, size: Size) -> dict[str, str]:
    return {
        "image": '"{}"'.format(strip_illegal_characters(name).replace('"', "%22")),
        "bbox": f"0 0 {size[0]} {size[1]}",
    }


def parse_numeric_property(element: Element, properties: Mapping[str, str], name: str) -> list[float]:
    try:
        values = [float(value) for value in properties.get(name, "").split()]
        if all(map(math.isfinite, values)):
            return values
    except ValueError:
        pass
    raise InputError(f"line {element.sourceline}: {name} is {properties[name][:40]!r}, not numbers")


def read_polygon(element: Element, properties: Mapping[str, str]) -> Array | None:
    if properties.get("poly"):
        return parse_points(element, properties["poly"])
    box = parse_points(element, properties.get("bbox") or properties.get("x_bboxes", ""))
    if box is not None and "bbox" in properties and len(box) != 2:
        raise InputError(f"line {element.sourceline}: a bbox has four numbers, not {properties['bbox'][:40]!r}")
    return compute_box_polygon(box) if box is not None and len(box) == 2 else None


def read_baseline(element: Element, properties: Mapping[str, str], polygon: Array | None) -> Array | None:
    """Return the points of `x_baseline`, or else of the `baseline` polynomial.

    The polynomial's origin is the bottom left corner of the box. It is meaningless for vertical text.
    """
    if "x_baseline" in properties:
        return parse_points(element, properties["x_baseline"])
    if polygon is None or not (coefficients := parse_numeric_property(element, properties, "baseline")):
        return None
    box = parse_points(element, properties.get("bbox", ""))
    (left, top), (right, bottom) = (polygon.min(0), polygon.max(0)) if box is None else box
    x = np.linspace(0, right - left, 2 if len(coefficients) <= 2 else 16)
    with np.errstate(all="ignore"):
        y = bottom + np.polyval(coefficients, x)
    return np.column_stack([left + x, y]) if (abs(y - (top + bottom) / 2) <= 1.5 * (bottom - top)).all() else None


def format_baseline_properties(baseline: Array | None, box: Array) -> dict[str, str | None]:
    """Return the properties for `baseline` in a line with the 2×2 `box`.

    Other readers expect a linear `baseline`. Unless it is horizontal and spans the box, `x_baseline` lists its points.
    """
    if baseline is None:
        return {"baseline": None, "x_baseline": None}
    x, y = (Polylines.from_lines([baseline]).subdivide_edges(8.0, closed=False)[0].points - (box[0, 0], box[1, 1])).T
    if np.ptp(y) >= np.ptp(x):
        return {"baseline": None, "x_baseline": format_points(baseline, " ")}
    slope, offset = np.polyfit(x.astype(float), y.astype(float), 1)
    is_horizontal = len(baseline) == 2 and np.abs(baseline[:, 0] - box[:, 0]).max() < 1 and abs(slope) < 1e-6
    coefficients = f"{round(slope, 4) + 0:g} {round(offset)}"
    return {"baseline": coefficients, "x_baseline": None if is_horizontal else format_points(baseline, " ")}
