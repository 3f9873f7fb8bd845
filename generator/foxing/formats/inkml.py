"""Reads W3C InkML: traces, and the trace groups that an annotation of type `truth` labels."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from foxing.core import Array, InputError
from foxing.formats.text import open_bytes
from foxing.pen import InkDocument, Segment, Trajectory

MAX_DEPTH = 50

_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
_VALUE = re.compile(r"""\s*([!'"]?)\s*(-?\s*(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|#[0-9A-F]+|[TF*?])|\s*(\S)""")
_DIFFERENCE_ORDERS = {"!": 0, "'": 1, '"': 2}
_IDENTITY = Element("canvasTransform")
_TEXT_ANNOTATION_TYPES = ("truth", "transcription", "label")


def read_inkml(path: Path) -> list[InkDocument]:
    """Read the file at `path`. Returns one document, or none if it is another XML format."""
    with open_bytes(path) as data:
        try:
            root = ElementTree.fromstring(data)  # lxml rejects the numeric ids that collections use
            return [_Document(root).parse_traces()] if _get_local_name(root) == "ink" else []
        except ElementTree.ParseError as error:
            raise InputError(f"not well-formed XML: {error}") from error
        except (ValueError, LookupError, OverflowError) as error:
            raise InputError(str(error)) from error


def _get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _find_annotation(element: Element, types: tuple[str, ...]) -> str:
    annotations = (
        annotation for annotation in element.iterfind("{*}annotation") if annotation.get("type", "").lower() in types
    )
    return next(((annotation.text or "").strip() for annotation in annotations), "")


class _Document:
    def __init__(self, root: Element) -> None:
        self._root = root
        self._elements_by_id = {
            name: element for element in root.iter() if (name := element.get(_XML_ID) or element.get("id"))
        }
        self._point_indices: dict[Element, Array] = {}

    def parse_traces(self) -> InkDocument:
        tables = [np.empty((0, 4))]
        point_count = 0
        formats = self._root.findall(".//{*}traceFormat")
        default_format = formats[0] if len(formats) == 1 else None
        transforms = dict(self._find_transforms(self._root, None, 0))
        for trace_index, (trace, trace_format) in enumerate(self._find_traces(self._root, default_format, 0)):
            points = (
                _parse_points(trace.text or "", trace_format, trace_index)
                if trace.get("type") != "penUp"
                else np.empty((0, 3))
            )
            if (transform := transforms[trace]) is not None:
                points[:, :2] = _apply_transform(transform, trace_format, points[:, :2])
            tables.append(np.column_stack([points, np.full(len(points), trace_index)]))
            self._point_indices[trace] = point_count + np.arange(len(points))
            point_count += len(points)
        table = np.concatenate(tables)
        writer = _find_annotation(self._root, ("writer", "writerid"))
        groups = (element for element in self._root.iter() if _get_local_name(element) in ("traceGroup", "traceView"))
        segments = [
            Segment(text, self._find_point_indices(element, 0), writer)
            for element in groups
            if (text := _find_annotation(element, _TEXT_ANNOTATION_TYPES))
        ]
        full_segment = Segment(_find_annotation(self._root, _TEXT_ANNOTATION_TYPES), np.arange(point_count), writer)
        return InkDocument(Trajectory(table[:, :2], table[:, 3].astype(int), table[:, 2]), [full_segment, *segments])

    def _find_traces(
        self, parent: Element, trace_format: Element | None, depth: int
    ) -> Iterator[tuple[Element, Element | None]]:
        """Yield each trace under `parent` with its traceFormat. `trace_format` is that of the enclosing context."""
        for child in parent:
            child_format = self._resolve_format(child, depth) if _get_local_name(child) != "definitions" else None
            child_format = trace_format if child_format is None else child_format
            if _get_local_name(child) in ("context", "traceFormat"):
                trace_format = child_format
            elif _get_local_name(child) == "trace":
                yield child, child_format
            elif _get_local_name(child) in ("traceGroup", "definitions"):
                yield from self._find_traces(child, child_format, depth + 1)

    def _resolve_format(self, element: Element, depth: int) -> Element | None:
        _validate_depth(depth)
        if _get_local_name(element) == "traceFormat":
            return element
        if (
            _get_local_name(element) in ("context", "inkSource")
            and (descendant := element.find(".//{*}traceFormat")) is not None
        ):
            return descendant
        names = (element.get(key, "").lstrip("#") for key in ("traceFormatRef", "inkSourceRef", "contextRef"))
        return next(
            (
                self._resolve_format(self._elements_by_id[name], depth + 1)
                for name in names
                if name in self._elements_by_id
            ),
            None,
        )

    def _find_transforms(
        self, parent: Element, current: Element | None, depth: int
    ) -> Iterator[tuple[Element, Element | None]]:
        """Yield each trace under `parent` with its canvasTransform. `current` is that of the enclosing context."""
        _validate_depth(depth)
        for child in parent:
            declared = self._resolve_transform(child, depth) if _get_local_name(child) != "definitions" else None
            transform = current if declared is None else declared
            if _get_local_name(child) == "context":
                current = transform
            elif _get_local_name(child) == "trace":
                yield child, transform
            elif _get_local_name(child) in ("traceGroup", "definitions"):
                yield from self._find_transforms(child, transform, depth + 1)

    def _resolve_transform(self, element: Element, depth: int) -> Element | None:
        _validate_depth(depth)
        if _get_local_name(element) == "canvasTransform":
            return element
        if _get_local_name(element) == "context" and (descendant := element.find("{*}canvasTransform")) is not None:
            return descendant
        for key in ("canvasTransformRef", "contextRef"):
            if (name := element.get(key, "").lstrip("#")) in self._elements_by_id:
                referenced = self._resolve_transform(self._elements_by_id[name], depth + 1)
                return _IDENTITY if referenced is None else referenced
        return None

    def _find_point_indices(self, element: Element, depth: int) -> Array:
        _validate_depth(depth)
        if element not in self._point_indices:
            parts = [child for child in element if _get_local_name(child) in ("trace", "traceGroup", "traceView")]
            if name := element.get("traceDataRef", "").lstrip("#"):
                if name not in self._elements_by_id:
                    raise ValueError(f"a traceView refers to {name!r}, which is not in the file")
                parts = [self._elements_by_id[name]]
            rows = np.unique(
                np.concatenate([np.empty(0, int), *(self._find_point_indices(part, depth + 1) for part in parts)])
            )
            ends = element.get("from", "1"), element.get("to", str(len(rows)))
            if {"from", "to"} & set(element.attrib) and (
                [*map(_get_local_name, parts)] != ["trace"] or ":" in "".join(ends)
            ):
                raise ValueError("a traceView's `from` and `to` are read only as the points of one trace")
            self._point_indices[element] = rows[max(int(ends[0]) - 1, 0) : int(ends[1])]
        return self._point_indices[element]


def _validate_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"groups or references are nested beyond the limit of {MAX_DEPTH}, or are cyclic")


def _parse_points(text: str, trace_format: Element | None, trace_index: int) -> Array:
    """Return N×3: x, y and seconds. A prefix makes a channel's values first or second differences, until the next."""
    channels = (
        [Element("", name="X"), Element("", name="Y")]
        if trace_format is None
        else trace_format.findall(".//{*}channel")
    )
    names = [channel.get("name") for channel in channels]
    if "X" not in names or "Y" not in names:
        raise ValueError("a traceFormat has no X and Y channels")
    orders = [0] * len(names)
    states = [[0.0] * 3 for _ in names]
    rows = list[list[float]]()
    for point in filter(str.strip, text.split(",")):
        values = _VALUE.findall(point.strip())
        if len(values) <= max(names.index("X"), names.index("Y")) or any(invalid for *_, invalid in values):
            raise ValueError(f"trace {trace_index + 1}: {point.strip()[:40]!r} is not a point of {len(names)} numbers")
        for index, (prefix, value, _) in enumerate(values[: len(names)]):
            order = orders[index] = _DIFFERENCE_ORDERS.get(prefix, orders[index])
            position, velocity, _ = state = states[index]
            parsed = state[order] if value in "TF*?" else _parse_number(value)
            step = (parsed - position if rows else 0, parsed, velocity + parsed)[order]
            states[index] = [position + step if order else parsed, step, step - velocity]
        rows.append([state[0] for state in states])
    signs = [-1 if channel.get("orientation") == "-ve" else 1 for channel in channels]
    table = dict(zip(names, (np.reshape(rows, (-1, len(names))) * signs).T, strict=True))
    in_seconds = any(channel.get("name") == "T" and channel.get("units") == "s" for channel in channels)
    times = table.get("T", np.full(len(rows), np.nan))
    return np.column_stack([table["X"], table["Y"], times * (1 if in_seconds else 1e-3)])


def _apply_transform(transform: Element, trace_format: Element | None, positions: Array) -> Array:
    """Map N×2 `positions` to the canvas. Only an affine mapping of the first two channels, X and Y, is supported."""
    mappings = transform.findall("{*}mapping")
    if all(mapping.get("type") in ("identity", "unknown") for mapping in mappings):
        return positions
    forward = mappings[0]  # a second mapping is the inverse
    rows = [row.split() for row in forward.findtext("{*}affine", "").split(",") if row.strip()][:2]
    channels = (
        ["X", "Y"]
        if trace_format is None
        else [channel.get("name") for channel in trace_format.iterfind(".//{*}channel")]
    )
    is_planar = channels[:2] == ["X", "Y"] and forward.find("{*}bind") is None
    if is_planar and len(rows) == 2 and len(rows[0]) == len(rows[1]) >= 3:
        matrix = np.array(rows, float)
        if not matrix[:, 2:-1].any():
            return np.asarray(positions @ matrix[:, :2].T + matrix[:, -1])
    raise ValueError("a canvasTransform is not an affine mapping of X and Y; save the ink with that transform applied")


def _parse_number(value: str) -> float:
    return float(int(value[1:], 16) if "#" in value else "".join(value.split()))
