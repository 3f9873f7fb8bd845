"""Reads and rewrites PAGE XML, in the schemas of 2010 to 2019."""

import math
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote, unquote

import numpy as np
from lxml import etree

from foxing.core import Array, InputError, RegionKind, Size, compute_box_polygon
from foxing.formats.markup.document import (
    NON_TEXT_REGION_NAMES,
    TEXT_KINDS,
    ElementGeometry,
    MarkupDocument,
    RegionElement,
)
from foxing.formats.markup.partial_lines import PARTIAL_TEXT
from foxing.formats.markup.xml_tree import (
    Element,
    append_child,
    format_points,
    get_local_name,
    parse_number_attribute,
    parse_points,
    remove_element,
    remove_group_member,
    serialize_xml,
    strip_illegal_characters,
)

KINDS_BY_TAG = dict(zip(("TextRegion", "TextLine", "Word", "Glyph"), TEXT_KINDS, strict=True))
KINDS_BY_TAG |= {f"{name}Region": name.lower() for name in NON_TEXT_REGION_NAMES}
_NON_CONTAINER_TAGS = frozenset(["Coords", "Baseline", "TextEquiv"])
_GROUP_TAGS = re.compile(r"ReadingOrder|Layers?|Relations|Graphemes|(Un)?[Oo]rderedGroup(Indexed)?")
_MEMBER_TAGS = re.compile("Ref|Group|Layer|Relation|Grapheme|NonPrinting")
# An entry of the `custom` attribute that tags a substring of the text.
_TEXT_SPAN_TAG = re.compile(r"(?<![\w-])[\w-]+ *{[^}]*\boffset:[^}]*} *")


class PageXmlDocument(MarkupDocument):
    """A page of PAGE XML."""

    angle_attribute = "orientation"
    _rotation_degrees = 0.0

    @staticmethod
    def find_page_elements(root: Element) -> list[Element]:
        return root.findall("{*}Page")

    def get_image_path(self) -> str:
        return self.page.get("imageFilename", "")

    def get_page_size(self) -> Size:
        width = parse_number_attribute(self.page, "imageWidth")
        height = parse_number_attribute(self.page, "imageHeight")
        return round(width), round(height)

    def parse_regions(self) -> list[RegionElement]:
        order = {name: index for index, name in enumerate(_iterate_reading_order(self.page.find("{*}ReadingOrder")))}
        return _parse_child_regions(
            self.page, order, expects_text=any(_get_text_content(element) for element in self.page.iter("{*}Unicode"))
        )

    def find_other_geometries(self, region_elements: Collection[Element]) -> Iterator[ElementGeometry]:
        for element in self.page.iter("{*}Coords", "{*}Baseline", "{*}GridPoints"):
            if element.getparent() not in region_elements and (points := _read_points(element)) is not None:
                is_polygon = get_local_name(element) == "Coords"
                yield ElementGeometry(
                    element, points if is_polygon else compute_box_polygon(points), None if is_polygon else points
                )

    def rotate_angles(self, degrees: float) -> None:
        self._rotation_degrees = degrees
        super().rotate_angles(degrees)

    def set_geometry(self, geometry: ElementGeometry) -> None:
        element = geometry.element
        is_coordinate_element = get_local_name(element) in ("Coords", "Baseline", "GridPoints")
        for target in [element] if is_coordinate_element else list(element.iterchildren("{*}Coords", "{*}Baseline")):
            points = geometry.polygon if get_local_name(target) == "Coords" else geometry.baseline
            if points is None:
                self.remove_geometry(geometry._replace(element=target))
                continue
            if get_local_name(target) == "Coords":
                self._update_corner_indices(target, points)
            if not len(target) or target.find("{*}Point") is None:
                target.set("points", format_points(points))
                continue
            target[:] = []
            for x, y in points.round().astype(int).tolist():
                append_child(target, "Point", x=str(x), y=str(y))

    def update_text(self, element: Element, text: str | None) -> None:
        variants = (
            _sort_text_variants(_group_children_by_tag(element))
            if text is not None
            else list(element.iter("{*}TextEquiv"))
        )
        if text is not None and variants:
            for text_element in variants.pop(0).iterchildren("{*}Unicode", "{*}PlainText"):
                text_element[:] = []
                text_element.text = text
        for variant in variants:
            remove_element(variant)
        if _TEXT_SPAN_TAG.search(custom := element.get("custom", "")):
            element.set("custom", _TEXT_SPAN_TAG.sub("", custom).strip())

    @staticmethod
    def withhold_line_label(line: Element) -> None:
        """The line keeps an empty `TextEquiv`, since kraken joins the text of its words if it has none.

        The text goes into a processing instruction, which every version of the schema allows.
        """
        variants = _sort_text_variants(_group_children_by_tag(line))
        text = _get_main_text(_group_children_by_tag(line))
        for variant in variants:
            remove_element(variant)
        empty_variant = append_child(line, "TextEquiv")
        append_child(empty_variant, "Unicode")
        if text:
            empty_variant.append(etree.ProcessingInstruction(PARTIAL_TEXT, quote(text)))
        for last_word in line.findall("{*}Word")[-1:]:  # the schema's order
            last_word.addnext(empty_variant)

    def restore_line_labels(self) -> None:
        for instruction in list(self.page.iter(etree.ProcessingInstruction)):
            variant = instruction.getparent()
            if variant is None or getattr(instruction, "target", None) != PARTIAL_TEXT:
                continue
            remove_element(instruction)
            for element in variant.iterchildren("{*}Unicode"):
                if not _get_text_content(element):
                    element.text = strip_illegal_characters(unquote(instruction.text or ""))

    def remove_geometry(self, geometry: ElementGeometry) -> None:
        element = geometry.element
        parent = geometry.element.getparent()
        if parent is not None and (
            get_local_name(element) == "Coords" or (get_local_name(parent) == "Grid" and len(parent) <= 2)
        ):
            element = parent  # the schema requires this child, so the parent is removed too
        remove_group_member(element, _GROUP_TAGS, _MEMBER_TAGS)

    def serialize_page(self, image_name: str, size: Size) -> bytes:
        self.page.attrib.update(list(format_image_attributes(image_name, size).items()))
        # Alternative images show the undegraded page, in the old coordinate frame.
        for derived in list(self.page.iter("{*}AlternativeImage")):
            remove_element(derived)
        existing_ids = {element.get("id") for element in self.page.iter("{*}*")}
        dangling = [element for element in self.page.iter("{*}*") if element.get("regionRef") not in existing_ids]
        for element in dangling:
            parent = element.getparent()
            if "Group" in get_local_name(element):
                del element.attrib["regionRef"]
            elif parent is not None:
                remove_group_member(
                    parent if get_local_name(parent) == "Relation" else element, _GROUP_TAGS, _MEMBER_TAGS
                )
        return serialize_xml(self.tree)

    def _update_corner_indices(self, coords: Element, polygon: Array) -> None:
        """Update Transkribus's indices of a table cell's corners, since the warped `polygon` has more points."""
        corners = next(coords.itersiblings("{*}CornerPts"), None)
        if corners is None or (before := _read_points(coords)) is None:
            return
        rows = [int(row) % len(before) for row in re.findall(r"\d{1,9}", corners.text or "")]
        outwards = np.sign(before[rows] - (before.min(0) + before.max(0)) / 2)
        cos = math.cos(math.radians(self._rotation_degrees))
        sin = math.sin(math.radians(self._rotation_degrees))
        corners.text = " ".join(map(str, (outwards @ np.array([[cos, -sin], [sin, cos]]) @ polygon.T).argmax(1)))


def format_image_attributes(name: str, size: Size) -> dict[str, str]:
    return {"imageFilename": strip_illegal_characters(name), "imageWidth": str(size[0]), "imageHeight": str(size[1])}


def _iterate_reading_order(group: Element | None) -> Iterator[str]:
    for member in sorted(() if group is None else group.iterchildren("{*}*"), key=_get_index):
        yield member.get("regionRef", "")
        yield from _iterate_reading_order(member)


def _get_index(element: Element) -> float:
    return parse_number_attribute(element, "index", "0")


def _parse_child_regions(parent: Element, order: dict[str, int], expects_text: bool) -> list[RegionElement]:
    """Parse the regions directly under `parent`. `order` maps a region's id to its index in the reading order.

    `expects_text` means that the page is transcribed but no ancestor has text, so that an empty region is ignored.
    """
    # Tools add containers of their own, such as Transkribus's TableCell.
    elements = [
        child
        for child in parent
        if (name := get_local_name(child)) in KINDS_BY_TAG
        or (name not in _NON_CONTAINER_TAGS and child.find("{*}TextLine") is not None)
    ]
    grouped = [
        (element, _group_children_by_tag(element))
        for element in sorted(elements, key=lambda element: _compute_order_key(element, order))
    ]
    entries = [
        (element, KINDS_BY_TAG.get(get_local_name(element), RegionKind.BLOCK), by_tag, _get_main_text(by_tag))
        for element, by_tag in grouped
    ]
    expects_text = expects_text or any(text for _, kind, _, text in entries if kind != RegionKind.GLYPH)
    regions = []
    for element, kind, by_tag, text in entries:
        children = _parse_child_regions(element, order, expects_text and not text) if kind != RegionKind.GLYPH else []
        if kind == RegionKind.WORD and not text:
            text = "".join(glyph.text or "" for glyph in children) or None
        if kind == RegionKind.BLOCK and any(line.text for line in children):
            text = _join_texts(children)
        baseline = _read_points(by_tag["Baseline"][0]) if "Baseline" in by_tag else None
        polygon = _read_points(by_tag["Coords"][0]) if "Coords" in by_tag else None
        if polygon is None:
            candidates = [child.polygon for child in children] or [baseline]
            point_sets = [points for points in candidates if points is not None]
            if not point_sets:
                raise InputError(
                    f"line {element.sourceline}: {get_local_name(element)} {element.get('id')!r} has no Coords"
                )
            polygon = compute_box_polygon(np.vstack(point_sets))
        is_blank = not text and kind in (RegionKind.BLOCK, RegionKind.LINE, RegionKind.WORD)
        ignore = expects_text and is_blank and all(child.kind == RegionKind.GLYPH for child in children)
        label = element.get("type") or _get_custom_property(element, "structure", "type")
        regions.append(
            RegionElement(element, kind, polygon, baseline, text, label, element.get("id"), children, ignore)
        )
    return regions


def _group_children_by_tag(element: Element) -> dict[str, list[Element]]:
    """Group the children in one pass. On a page with glyphs, a search for each tag dominates the run time."""
    by_tag: dict[str, list[Element]] = {}
    for child in element:
        by_tag.setdefault(get_local_name(child), []).append(child)
    return by_tag


def _join_texts(regions: Collection[RegionElement]) -> str:
    texts = (region.text or _join_texts(region.children) for region in regions if region.kind != RegionKind.GLYPH)
    return (" " if all(region.kind == RegionKind.WORD for region in regions) else "\n").join(filter(None, texts))


def _compute_order_key(element: Element, order: dict[str, int]) -> tuple[float, float]:
    """A region that `order` omits, such as a table, takes the index of its first listed descendant."""
    if get_local_name(element) in ("Word", "Glyph"):
        return math.inf, math.inf
    regions = (element, *element.iter("{*}TextRegion")) if get_local_name(element).endswith("Region") else ()
    region_index = min((order[name] for region in regions if (name := region.get("id")) in order), default=math.inf)
    line_index = element.get("index") or _get_custom_property(element, "readingOrder", "index") or ""
    is_indexed_line = line_index.isdecimal() and get_local_name(element) == "TextLine"
    return region_index, float(line_index) if is_indexed_line else math.inf


def _get_custom_property(element: Element, group: str, key: str) -> str | None:
    custom = element.get("custom")
    match = custom and re.search(rf"{group} *{{[^}}]*{key}:([^;}}]+)", custom)
    return match[1].strip() if match else None


def _sort_text_variants(by_tag: dict[str, list[Element]]) -> list[Element]:
    """Return the `TextEquiv` children by ascending index. The schema makes the first one the main text."""
    variants = by_tag.get("TextEquiv", [])
    return sorted(variants, key=_get_index) if variants[1:] else variants


def _get_main_text(by_tag: dict[str, list[Element]]) -> str | None:
    for variant in _sort_text_variants(by_tag)[:1]:
        for child in variant:
            if get_local_name(child) == "Unicode":
                return _get_text_content(child) or None
    return None


def _get_text_content(element: Element) -> str:
    text = str(element.xpath("string()")) if len(element) else element.text or ""
    return text.replace("\xa0", " ").strip()


def _read_points(element: Element) -> Array | None:
    if text := element.get("points"):
        return parse_points(element, text)
    return parse_points(
        element, " ".join(f"{point.get('x')},{point.get('y')}" for point in element.iterchildren("{*}Point"))
    )
