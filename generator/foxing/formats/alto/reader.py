"""Reads and rewrites ALTO versions 2 to 4, in any measurement unit."""

import math
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from foxing.core import Array, InputError, RegionKind, Size, compute_box_polygon, is_box
from foxing.formats.markup.document import (
    PAGE_KINDS,
    ElementGeometry,
    MarkupDocument,
    RegionElement,
    infer_missing_polygons,
    join_region_texts,
)
from foxing.formats.markup.partial_lines import PARTIAL_TEXT
from foxing.formats.markup.xml_tree import (
    Element,
    Tree,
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

_UNITS = ("pixel", "mm10", "inch1200")
_BOX_ATTRIBUTES = ("HPOS", "VPOS", "WIDTH", "HEIGHT")
_BLOCK_KINDS = {"TextBlock": "block", "Illustration": "image", "GraphicalElement": "separator", "ComposedBlock": None}
_GROUP_TAGS = re.compile("ReadingOrder|OrderedGroup|UnorderedGroup")
_MEMBER_TAGS = re.compile("Ref|Group")
_NON_LABEL_TAG_TYPES = ("language", "split")  # tag types that kraken uses for other purposes


class AltoDocument(MarkupDocument):
    """A page of ALTO."""

    angle_attribute = "ROTATION"

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self._lines_with_removed_words = set[Element]()

    @staticmethod
    def find_page_elements(root: Element) -> list[Element]:
        return root.findall("{*}Layout/{*}Page")

    @cached_property
    def in_pixels(self) -> bool:  # type: ignore[override]
        unit = (self.root.findtext("{*}Description/{*}MeasurementUnit") or "").strip().lower()
        if unit and unit not in _UNITS:
            raise InputError(f"the MeasurementUnit is {unit[:40]!r}; expected one of {', '.join(_UNITS)}")
        return unit == "pixel"  # without a unit, the scale is inferred from the page's size

    def get_image_path(self) -> str:
        return self.root.findtext("{*}Description/{*}sourceImageInformation/{*}fileName") or ""

    def get_page_size(self) -> Size:
        width = parse_number_attribute(self.page, "WIDTH", "0")
        height = parse_number_attribute(self.page, "HEIGHT", "0")
        return round(width), round(height)

    def parse_regions(self) -> list[RegionElement]:
        return infer_missing_polygons(self._parse_blocks(self.page))

    def find_other_geometries(self, region_elements: Collection[Element]) -> Iterator[ElementGeometry]:
        for element in self.page.iterdescendants("{*}*"):
            parent = element.getparent()
            if get_local_name(element) in ("Ellipse", "Circle") or (
                parent in region_elements and _find_whole_line_string(parent) is element
            ):
                continue
            # A hyphenated String's region includes the hyphen, so its own box is tracked separately.
            is_hyphenated = get_local_name(element) == "String" and _find_hyphen(element) is not None
            if element in region_elements and not is_hyphenated:
                continue
            if (polygon := _read_polygon(element, allow_missing_size=True)) is not None:
                yield ElementGeometry(element, polygon, _read_baseline(element, polygon))

    def set_geometry(self, geometry: ElementGeometry) -> None:
        element, polygon, baseline, _ = geometry
        if (string := _find_whole_line_string(element)) is not None:
            self.set_geometry(ElementGeometry(string, polygon if len(string) else compute_box_polygon(polygon)))
        low = polygon.min(0).round()
        high = polygon.max(0).round()
        for name, value in zip(_BOX_ATTRIBUTES, (*low, *(high - low)), strict=True):
            if name in element.attrib:
                element.set(name, str(int(value)))
        shape = element.find("{*}Shape")
        # Before version 4, a Shape is only guaranteed to be valid in a block.
        allows_shape = get_local_name(element) in (
            (*_BLOCK_KINDS, "TextLine", "String", "Glyph") if "v4" in self.root.tag else _BLOCK_KINDS
        )
        if shape is None and allows_shape and "HPOS" in element.attrib and not is_box(polygon.round()):
            element.insert(0, shape := append_child(element, "Shape"))
        if shape is not None:
            if (points := shape.find("{*}Polygon")) is None:
                shape[:] = [points := append_child(shape, "Polygon", POINTS=",")]
            points.set("POINTS", _format_points_like(points.get("POINTS", ""), polygon))
        if old_baseline := element.get("BASELINE"):
            if baseline is not None and not _is_scalar_baseline(old_baseline):
                element.set("BASELINE", _format_points_like(old_baseline, baseline))
            elif baseline is not None and np.ptp(baseline[:, 1]) < np.ptp(baseline[:, 0]):
                element.set("BASELINE", str(round(float(baseline[[0, -1], 1].mean()))))
            else:
                del element.attrib["BASELINE"]

    def update_text(self, element: Element, text: str | None) -> None:
        if text is not None:
            return  # only String elements store text
        for string in list(element.iter("{*}String")):
            self._clear_string_text(string)

    @staticmethod
    def withhold_line_label(line: Element) -> None:
        """A line's label is the `CONTENT` of its strings, so each one's becomes an `ALTERNATIVE`."""
        for string in line.iterchildren("{*}String"):
            if content := string.get("CONTENT", "").strip():
                alternative = append_child(string, "ALTERNATIVE", PURPOSE=PARTIAL_TEXT)
                alternative.text = content
                string.insert(len(string.findall("{*}Shape")), alternative)  # the schema's order
                string.set("CONTENT", "")

    def restore_line_labels(self) -> None:
        for alternative in list(self.page.iter("{*}ALTERNATIVE")):
            string = alternative.getparent()
            if string is not None and alternative.get("PURPOSE") == PARTIAL_TEXT:
                string.set("CONTENT", string.get("CONTENT") or alternative.text or "")
                remove_element(alternative)

    def remove_geometry(self, geometry: ElementGeometry) -> None:
        element = geometry.element
        if get_local_name(element) in ("SP", "HYP"):  # they still separate the adjacent words
            for name in _BOX_ATTRIBUTES:
                element.attrib.pop(name, "")
            return
        self.update_text(element, None)
        if (line := element.getparent()) is not None and get_local_name(line) == "TextLine":
            self._lines_with_removed_words.add(line)
        remove_element(element)

    def serialize_page(self, image_name: str, size: Size) -> bytes:
        for line in self._lines_with_removed_words:
            _remove_redundant_spaces(line)
        self.page.attrib.update({"WIDTH": str(size[0]), "HEIGHT": str(size[1])})
        for source in self.root.iterfind("{*}Description/{*}sourceImageInformation/{*}fileName"):
            source.text = strip_illegal_characters(image_name)
        existing_ids = {element.get("ID") for element in self.root.iter("{*}*")}
        for element in list(self.root.iter("{*}*")):
            for name in ("REF", "IDNEXT"):
                targets = element.get(name, "").split()
                if valid_targets := [target for target in targets if target in existing_ids]:
                    element.set(name, " ".join(valid_targets))
                elif targets and get_local_name(element) == "ElementRef":
                    remove_group_member(element, _GROUP_TAGS, _MEMBER_TAGS)
                elif targets:
                    del element.attrib[name]
        return serialize_xml(self.tree)

    def _clear_string_text(self, string: Element) -> None:
        """Remove every copy of the text of `string`, including the `SUBS_CONTENT` of its hyphenation partner."""
        string.set("CONTENT", "")
        for half in (string, self._hyphenation_partners.get(string, string)):
            for name in ("SUBS_TYPE", "SUBS_CONTENT"):
                half.attrib.pop(name, "")
        string.attrib.pop("CC", "")
        for element in [*string.iterchildren("{*}ALTERNATIVE", "{*}Glyph"), _find_hyphen(string)]:
            if element is not None:
                remove_element(element)

    @cached_property
    def _hyphenation_partners(self) -> dict[Element, Element]:
        halves = [string for string in self.page.iter("{*}String") if string.get("SUBS_TYPE", "").startswith("Hyp")]
        pairs = [(a, b) for a, b in pairwise(halves) if a.get("SUBS_TYPE", "") < b.get("SUBS_TYPE", "")]
        return dict(pairs) | {second: first for first, second in pairs}

    @cached_property
    def _reading_order(self) -> dict[str, int]:
        """Each id's index in the first reading order that lists it, or else in the `IDNEXT` chains."""
        references = self.root.iterfind("{*}ReadingOrder//{*}OrderedGroup//{*}ElementRef")
        ids = [block_id for reference in references for block_id in reference.get("REF", "").split()]
        next_ids = {
            block.get("ID", ""): block.get("IDNEXT")
            for block in self.page.iter(*(f"{{*}}{tag}" for tag in _BLOCK_KINDS))
        }
        successors = set(next_ids.values())
        heads = [block_id for block_id in next_ids if block_id not in successors] if not ids and any(successors) else []
        for head in heads:
            block_id: str | None = head
            while block_id is not None and block_id in next_ids:
                ids.append(block_id)
                block_id = next_ids.pop(block_id)
        return {block_id: index for index, block_id in enumerate(dict.fromkeys(ids))}

    @cached_property
    def _labels(self) -> dict[str | None, str | None]:
        tags = self.root.iterfind("{*}Tags/{*}*")
        return {tag.get("ID"): tag.get("LABEL") for tag in tags if tag.get("TYPE") not in _NON_LABEL_TAG_TYPES}

    @cached_property
    def _has_explicit_spaces(self) -> bool:
        """Whether a line without `SP` has no spaces. Some tools omit all `SP` elements, and foxing omits none."""
        return self.root.findtext("{*}Description//{*}softwareName") == "foxing"

    def _sort_by_reading_order(self, regions: list[RegionElement]) -> list[RegionElement]:
        def get_order_index(region: RegionElement) -> float:
            return min(
                self._reading_order.get(element.get("ID", ""), math.inf) for element in region.element.iter("{*}*")
            )

        return sorted(regions, key=get_order_index) if self._reading_order else regions

    def _create_region(
        self, element: Element, kind: str, text: str | None, children: list[RegionElement]
    ) -> RegionElement:
        label = next(filter(None, map(self._labels.get, element.get("TAGREFS", "").split())), None)
        polygon = _read_polygon(element)
        baseline = _read_baseline(element, polygon)
        return RegionElement(element, kind, polygon, baseline, text or None, label, element.get("ID"), children)

    def _parse_blocks(self, parent: Element) -> list[RegionElement]:
        """Print spaces, margins and composed blocks of an unknown type are replaced by their children."""
        regions = []
        for element in parent.iterchildren("{*}*"):
            declared_type = element.get("TYPE", "").lower()
            kind = (
                declared_type
                if declared_type in PAGE_KINDS and get_local_name(element) in _BLOCK_KINDS
                else _BLOCK_KINDS.get(get_local_name(element))
            )
            children = self._sort_by_reading_order(
                [self._parse_line(line) for line in element.iterchildren("{*}TextLine")]
            )
            children = children or self._parse_blocks(element)
            regions += [self._create_region(element, kind, join_region_texts(children), children)] if kind else children
        return self._sort_by_reading_order(regions)

    def _parse_line(self, line: Element) -> RegionElement:
        if (string := _find_whole_line_string(line)) is not None:
            return self._create_region(line, RegionKind.LINE, self._parse_word(string).text, [])
        has_explicit_spaces = self._has_explicit_spaces or line.find("{*}SP") is not None
        words = []
        text = ""
        for element in line.iterchildren("{*}String", "{*}SP"):
            if get_local_name(element) == "SP" or element.get("CONTENT", "").isspace():
                text += " "
            else:
                words.append(self._parse_word(element))
                text += (words[-1].text or "") + " " * (not has_explicit_spaces)
        return self._create_region(line, RegionKind.LINE, " ".join(text.split()), words)

    def _parse_word(self, string: Element) -> RegionElement:
        glyphs = [
            self._create_region(glyph, RegionKind.GLYPH, glyph.get("CONTENT"), [])
            for glyph in string.iterchildren("{*}Glyph")
        ]
        word = self._create_region(string, RegionKind.WORD, " ".join(string.get("CONTENT", "").split()), glyphs)
        if word.text and (hyphen := _find_hyphen(string)) is not None:
            hyphen_text = hyphen.get("CONTENT", "").replace("\xad", "-").strip() or "-"
            word.text = word.text.removesuffix(hyphen_text) + hyphen_text
            if (
                word.polygon is not None
                and (hyphen_polygon := _read_polygon(hyphen, allow_missing_size=True)) is not None
            ):
                hyphen_xs = hyphen_polygon[:, 0]
                if hyphen_xs.min() < word.polygon[:, 0].min() or hyphen_xs.max() > word.polygon[:, 0].max():
                    word.polygon = compute_box_polygon(np.vstack([word.polygon, hyphen_polygon]))
        return word


def _remove_redundant_spaces(line: Element) -> None:
    """The schema allows an `SP` only between two strings, and requires a `String` in every line."""
    is_space_redundant = True
    for element in list(line.iterchildren("{*}String", "{*}SP")):
        if is_space_redundant and get_local_name(element) == "SP":
            remove_element(element)
        is_space_redundant = get_local_name(element) == "SP"
    if not (remaining := list(line.iterchildren("{*}String", "{*}SP"))):
        append_child(line, "String", CONTENT="")
    elif get_local_name(remaining[-1]) == "SP":
        remove_element(remaining[-1])


def _find_whole_line_string(line: Element | None) -> Element | None:
    """Return the single `String` of a `line` that is not split into words, as eScriptorium and Transkribus write it."""
    strings = line.iterchildren("{*}String") if line is not None and get_local_name(line) == "TextLine" else iter(())
    if line is None or (string := next(strings, None)) is None or next(strings, None) is not None:
        return None
    has_line_box = string.get("ID") is None and all(
        string.get(name) in (None, line.get(name)) for name in _BOX_ATTRIBUTES
    )
    return string if has_line_box or len(string.get("CONTENT", "").split()) > 1 else None


def _find_hyphen(string: Element) -> Element | None:
    following = next(string.itersiblings("{*}String", "{*}HYP"), None)
    return following if following is not None and get_local_name(following) == "HYP" else None


def _read_polygon(element: Element, allow_missing_size: bool = False) -> Array | None:
    """Return the element's shape or box. `allow_missing_size` is for `SP` and `HYP`, which have no height."""
    for shape in element.iterfind("{*}Shape/{*}*") if len(element) else ():
        if get_local_name(shape) != "Polygon":
            return _approximate_ellipse(shape)
        if (points := parse_points(shape, re.sub("[()]", " ", shape.get("POINTS", "")))) is not None:
            return points
    if not all(element.get(name) for name in _BOX_ATTRIBUTES[: 2 if allow_missing_size else 4]):
        return None
    left, top, width, height = (parse_number_attribute(element, name, "0") for name in _BOX_ATTRIBUTES)
    return parse_points(element, (left, top, left + width, top, left + width, top + height, left, top + height))


def _approximate_ellipse(shape: Element) -> Array | None:
    if get_local_name(shape) == "Circle":
        radius_x = radius_y = parse_number_attribute(shape, "RADIUS")
    else:
        radius_x = parse_number_attribute(shape, "HLENGTH") / 2
        radius_y = parse_number_attribute(shape, "VLENGTH") / 2
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    rotation = np.radians(parse_number_attribute(shape, "ROTATION", "0"))
    points = (radius_x * np.cos(angles) + 1j * radius_y * np.sin(angles)) * np.exp(-1j * rotation)
    centre = complex(parse_number_attribute(shape, "HPOS"), parse_number_attribute(shape, "VPOS"))
    return parse_points(shape, (points + centre).view(float).tolist())


def _is_scalar_baseline(baseline: str) -> bool:
    """Before version 4.2, a baseline was one number."""
    return len(baseline.replace(",", " ").split()) == 1


def _read_baseline(element: Element, polygon: Array | None) -> Array | None:
    text = element.get("BASELINE", "")
    if not _is_scalar_baseline(text):
        return parse_points(element, re.sub("[()]", " ", text)) if text else None
    if polygon is None:
        return None
    y = parse_number_attribute(element, "BASELINE")
    left, top = polygon.min(0)
    right, bottom = polygon.max(0)
    return np.array([[left, y], [right, y]]) if top <= y <= bottom + (bottom - top) / 2 else None  # some tools write 0


def _format_points_like(template: str, points: Array) -> str:
    return format_points(points, "," if "," in template else " ")
