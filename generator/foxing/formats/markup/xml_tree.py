"""Parses, edits and serialises the XML trees of PAGE, ALTO and hOCR, and the numbers in their attributes."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
from lxml import etree

from foxing.core import MAX_SIDE, Array, InputError

Element = etree._Element
Tree = etree._ElementTree

_ILLEGAL_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MAX_ATTRIBUTE_VALUE = 1e9


def parse_xml(data: bytes, root_tags: Collection[str]) -> Tree | None:
    """Parse `data`, without network access or entity expansion. Returns None unless its root is in `root_tags`."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    try:
        root = etree.fromstring(data.lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"not well-formed XML: {error.msg}") from error
    if get_local_name(root) not in root_tags:
        return None
    entities: list[object] = getattr(root.getroottree().docinfo.internalDTD, "entities", list)()
    if entities or any("ENTITY" in entry.type_name for entry in parser.error_log):
        raise create_entity_error()
    return root.getroottree()


def create_entity_error() -> InputError:
    return InputError("it uses XML entities, and entities are not expanded; replace them with their text")


def serialize_xml(root: Element | Tree, indent: bool = False) -> bytes:
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=indent)


def get_local_name(element: Element) -> str:
    """Return the tag of `element` without its namespace, or "" for a comment or processing instruction."""
    name = element.tag
    return name.rpartition("}")[2] if isinstance(name, str) else ""


def parse_number_attribute(element: Element, name: str, default: str = "") -> float:
    """Return the attribute `name` of `element` as a finite number. `default` replaces a missing or blank value."""
    text = element.get(name, "").strip()
    with suppress(ValueError):
        if abs(value := float(text or default)) < _MAX_ATTRIBUTE_VALUE:
            return value
    raise InputError(
        f"line {element.sourceline}: {name} is {text[:40]!r}, not a number under {_MAX_ATTRIBUTE_VALUE:,.0f}"
    )


def parse_points(element: Element, source: str | Sequence[float]) -> Array | None:
    """Return the x, y pairs in `source` as an N×2 array, or None if there are none. Errors cite `element`."""
    try:
        values = list(map(float, source.replace(",", " ").split() if isinstance(source, str) else source))
        points = np.array(values).reshape(-1, 2)
    except ValueError:
        raise InputError(f"line {element.sourceline}: {source[:40]!r} is not a list of x,y points") from None
    if values and not (max(map(abs, values)) <= 4 * MAX_SIDE and math.isfinite(sum(values))):
        raise InputError(f"line {element.sourceline}: a point lies far outside any image")
    return points if values else None


def format_points(points: Array | Sequence[Sequence[int]], separator: str = ",") -> str:
    """Format `points` as integers with `separator` between x and y. A single point is written twice."""
    rounded = points.round().astype(int).tolist() if isinstance(points, np.ndarray) else points
    return " ".join([f"{x}{separator}{y}" for x, y in rounded] * (2 if len(rounded) == 1 else 1))


def format_rotated_angle(angle: float, degrees: float) -> str:
    """Format `angle + degrees`, wrapped into (-180, 180]."""
    return f"{round(180 - (180 - angle - degrees) % 360, 2):g}"


def strip_illegal_characters(text: str) -> str:
    return _ILLEGAL_XML_CHARACTER.sub("", text)


def append_child(parent: Element, name: str, /, **attributes: str) -> Element:
    """Append an element called `name` with `attributes` to `parent`, in the namespace of `parent`, and return it."""
    return etree.SubElement(parent, parent.tag[: parent.tag.find("}") + 1] + name, attributes)


def remove_element(element: Element) -> None:
    """Remove `element`, and keep its tail text."""
    parent = element.getparent()
    previous = element.getprevious()
    if parent is None:
        return
    preceding_text = (parent.text if previous is None else previous.tail) or ""
    tail = element.tail or ""
    joined = tail if tail.isspace() and not preceding_text.strip() else preceding_text + tail
    if previous is None:
        parent.text = joined
    else:
        previous.tail = joined
    parent.remove(element)


def remove_group_member(element: Element, groups: re.Pattern[str], members: re.Pattern[str]) -> None:
    """Remove `element`, and each ancestor matching `groups` that is left without a child matching `members`.

    No schema allows an empty group.
    """
    parent = element.getparent()
    remove_element(element)
    if (
        parent is not None
        and groups.fullmatch(get_local_name(parent))
        and not any(members.search(get_local_name(sibling)) for sibling in parent)
    ):
        remove_group_member(parent, groups, members)
