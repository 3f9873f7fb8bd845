"""Renders a lattice classifier as SVG, with the concept of all samples at the top."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import regex
from lxml import etree

from foxing.core import InputError
from foxing_eval.baselines.lattices.lattice import Concept, to_indices

if TYPE_CHECKING:
    from foxing_eval.baselines.lattices.navigation import LatticeClassifier

MAX_DIAGRAM_CONCEPTS = 80
_SVG = "http://www.w3.org/2000/svg"
# Lengths are in pixels.
_GAP_X = 16
_GAP_Y = 46
_LINE_HEIGHT = 14
_CHARACTER_WIDTH = 6.4
_MAX_LISTED = 3  # intervals, and classes, per box
_PATH_COLOUR = "#d55e00"
_DEFAULT_COLOUR = "#b4b4bc"


def render_diagram(model: "LatticeClassifier", path: list[Concept], names: Sequence[str]) -> str:
    edges = _collect_edges(model, path)
    parents = defaultdict[Concept, list[Concept]](list)
    layers = defaultdict[int, list[Concept]](list)
    depths: dict[Concept, int] = {}
    for concept in sorted(edges, key=lambda other: -other.objects.bit_count()):
        depths[concept] = 1 + max((depths[other] for other in parents[concept]), default=-1)
        layers[depths[concept]].append(concept)
        for successor in edges[concept]:
            parents[successor].append(concept)
    texts = {concept: _format_concept(model, concept, names, parents[concept], path) for concept in edges}
    widths = {concept: 12 + _CHARACTER_WIDTH * max(map(len, lines)) for concept, lines in texts.items()}
    width = max(sum(widths[other] + _GAP_X for other in layer) for layer in layers.values())
    # centre x, top and bottom
    boxes = dict[Concept, tuple[float, float, float]]()
    top = 10.0
    for _, layer in sorted(layers.items()):
        layer.sort(key=lambda concept: float(np.mean([boxes[other][0] for other in parents[concept]] or [0])))
        gap = (width - sum(widths[other] for other in layer)) / len(layer)
        left = 0.0
        for concept in layer:
            boxes[concept] = (left + (gap + widths[concept]) / 2, top, top + _LINE_HEIGHT * len(texts[concept]) + 8)
            left += gap + widths[concept]
        top = max(boxes[concept][2] for concept in layer) + _GAP_Y
    root = etree.Element(f"{{{_SVG}}}svg", nsmap={None: _SVG})  # type: ignore[dict-item]
    _set_attributes(
        root, viewBox=f"0 0 {width:.0f} {top:.0f}", font_family="sans-serif", font_size=11, text_anchor="middle"
    )
    _add_element(root, "rect", width=width, height=top, fill="#fff")
    path_edges = set(pairwise(path))
    links = [(concept, successor) for concept in edges for successor in edges[concept]]
    for a, b in sorted(links, key=path_edges.__contains__):
        ends = {"x1": boxes[a][0], "y1": boxes[a][2], "x2": boxes[b][0], "y2": boxes[b][1]}
        _add_element(
            root,
            "line",
            **ends,
            stroke=_PATH_COLOUR if (a, b) in path_edges else _DEFAULT_COLOUR,
            stroke_width=1 + 2 * ((a, b) in path_edges),
        )
    for concept, (x, top, bottom) in boxes.items():
        group = _add_element(root, "g", class_="path" if concept in path else "concept")
        size = {"x": x - widths[concept] / 2, "y": top, "width": widths[concept], "height": bottom - top, "rx": 4}
        fill = "#fff" if model.find_next_concepts(concept) else "#dcecf7"
        _add_element(
            group,
            "rect",
            **size,
            fill=fill,
            stroke=_PATH_COLOUR if concept in path else _DEFAULT_COLOUR,
            stroke_width=2,
        )
        for number, line in enumerate(texts[concept], 1):
            _add_element(group, "text", x=x, y=top + _LINE_HEIGHT * number).text = regex.sub(r"\p{C}", " ", line)
    return etree.tostring(root, encoding="unicode")


def _collect_edges(model: "LatticeClassifier", path: list[Concept]) -> dict[Concept, list[Concept]]:
    try:
        return {concept: model.find_next_concepts(concept) for concept in model.list_concepts(MAX_DIAGRAM_CONCEPTS)}
    except InputError:
        if not path:
            raise InputError(
                f"over {MAX_DIAGRAM_CONCEPTS} concepts are too many to draw; give a sample, for its path"
            ) from None
    path_successors = {
        a: [b, *[other for other in model.find_next_concepts(a) if other != b][:6]] for a, b in pairwise(path)
    }
    return {other: [] for concept in path for other in (concept, *path_successors.get(concept, ()))} | path_successors


def _format_concept(
    model: "LatticeClassifier", concept: Concept, names: Sequence[str], parents: list[Concept], path: list[Concept]
) -> list[str]:
    """Return the lines of a box: the intervals absent from the previous step or from all parents, then the classes."""
    inherited = 0
    lines = []
    for parent in [path[path.index(concept) - 1]] if concept in path[1:] else parents:
        inherited |= parent.attributes
    for number in to_indices(concept.attributes & ~inherited):
        feature = model.intervals_.features[number]
        ends = (model.intervals_.lows, model.intervals_.highs)
        low, high = (round(end[number] * model.scale_[feature] + model.centre_[feature], 12) + 0.0 for end in ends)
        bounds = f"≤ {high:.3g}" if low == -np.inf else f"> {low:.3g}" if high == np.inf else f"{low:.3g} to {high:.3g}"
        lines.append(f"{names[feature][:30]} {f'= {low:.3g}' if low == high else bounds}")
    counts = model.count_classes(concept)
    classes = [f"{counts[index]:.0f} × {model.classes_[index]!s:.30}" for index in np.argsort(-counts) if counts[index]]
    intervals = (
        lines if len(lines) <= _MAX_LISTED else [*lines[: _MAX_LISTED - 1], f"and {len(lines) - _MAX_LISTED + 1} more"]
    )
    return intervals + (classes if len(classes) <= _MAX_LISTED else [f"{len(classes)} classes"])


def _add_element(parent: etree._Element, tag: str, **values: object) -> etree._Element:
    return _set_attributes(etree.SubElement(parent, f"{{{_SVG}}}{tag}"), **values)


def _set_attributes(element: etree._Element, **values: object) -> etree._Element:
    for key, value in values.items():
        element.set(key.strip("_").replace("_", "-"), f"{value:.1f}" if isinstance(value, float) else str(value))
    return element
