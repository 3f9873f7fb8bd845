"""Reads and rewrites hOCR 1.2, as HTML or XHTML."""

import re
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from functools import cached_property
from urllib.parse import unquote

import numpy as np
from lxml import etree

from foxing.core import InputError, RegionKind, Size, compute_box_polygon, is_box
from foxing.formats.hocr.properties import (
    format_baseline_properties,
    format_page_properties,
    get_ocr_class,
    parse_numeric_property,
    parse_properties,
    read_baseline,
    read_polygon,
    set_properties,
)
from foxing.formats.markup.document import (
    PAGE_KINDS,
    UNKNOWN_SIZE,
    ElementGeometry,
    MarkupDocument,
    RegionElement,
    infer_missing_polygons,
    join_region_texts,
)
from foxing.formats.markup.xml_tree import (
    Element,
    Tree,
    create_entity_error,
    format_points,
    format_rotated_angle,
    parse_points,
    remove_element,
    strip_illegal_characters,
)

CLASSES_BY_KIND = {
    "block": "ocr_par",
    "line": "ocr_line",
    "word": "ocrx_word",
    "glyph": "ocrx_cinfo",
    "image": "ocr_photo",
}
CLASSES_BY_KIND |= {kind: f"ocr_{kind}" for kind in ("linedrawing", "table", "separator", "chem", "noise")}
CLASSES_BY_KIND |= {"maths": "ocr_math"}
_KINDS_BY_CLASS = {name: kind for kind, name in CLASSES_BY_KIND.items()} | {"ocrx_line": "line", "ocr_word": "word"}
_KINDS_BY_CLASS |= {"ocr_image": "image", "ocr_cinfo": "glyph", "ocr_glyph": "glyph"}
_AREA_CLASSES = ("ocr_carea", "ocrx_block", "ocr_column")
# Tesseract uses these classes for lines.
_FLOAT_CLASSES = ("ocr_header", "ocr_footer", "ocr_caption", "ocr_textfloat", "ocr_pageno")
_PER_CHARACTER_PROPERTIES = ("x_bboxes", "x_confs", "cuts", "nlp")
_ALTERNATIVE_ID_PREFIXES = ("lstm_choices", "timestep", "symbol_", "choice_")  # Tesseract's alternative recognitions
_VOID_TAGS = ("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "wbr")
# Character references that HTML accepts and XML forbids, and the form feed, which is whitespace in HTML.
_CONTROL_REFERENCE = re.compile(r"\f|&#(0*([12]?\d|3[01]|6553[45])(?!\d)|x0*(1?[\da-f]|fff[ef])(?![\da-f]));?", re.I)
_WITHHELD_TEXT = "data-partial-text"
_WITHHELD_TAIL = "data-partial-tail"
_LINE_BREAK = "\0"
_XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


class HocrDocument(MarkupDocument):
    """A page of hOCR."""

    suffix = ".hocr"
    angle_attribute = "textangle"

    @staticmethod
    def find_page_elements(root: Element) -> list[Element]:
        return [element for element in root.iter("*") if get_ocr_class(element) == "ocr_page"] or root.findall("body")

    def get_image_path(self) -> str:
        return parse_properties(self.page).get("image", "").strip("\"'")

    def get_page_size(self) -> Size:
        box = parse_points(self.page, parse_properties(self.page).get("bbox", ""))
        if box is None or len(box) != 2 or box[0].any():
            return UNKNOWN_SIZE
        return round(box[1, 0]), round(box[1, 1])

    def parse_regions(self) -> list[RegionElement]:
        return infer_missing_polygons(self._parse_child_regions(self.page))

    def find_other_geometries(self, region_elements: Collection[Element]) -> Iterator[ElementGeometry]:
        for element in self.page.iterdescendants("*"):
            properties = parse_properties(element) if get_ocr_class(element) else {}
            if element not in region_elements and (polygon := read_polygon(element, properties)) is not None:
                yield ElementGeometry(element, polygon, read_baseline(element, properties, polygon))
            boxes = parse_points(element, properties.get("x_bboxes", ""))
            if boxes is not None and (len(boxes) > 2 or "bbox" in properties):
                for index in range(0, len(boxes), 2):
                    yield ElementGeometry(element, compute_box_polygon(boxes[index : index + 2]), box_index=index // 2)

    def rotate_angles(self, degrees: float) -> None:
        for element in self.page.iter("*"):
            if get_ocr_class(element) and (
                angle := parse_numeric_property(element, parse_properties(element), self.angle_attribute)
            ):
                set_properties(element, textangle=format_rotated_angle(angle[0], degrees))

    def set_geometry(self, geometry: ElementGeometry) -> None:
        element, polygon, baseline, box_index = geometry
        properties = parse_properties(element)
        box = np.array([polygon.min(0), polygon.max(0)]).round()
        if box_index is not None:
            if boxes := properties.get("x_bboxes", "").replace(",", " ").split():
                boxes[4 * box_index : 4 * box_index + 4] = format_points(box, " ").split()
                set_properties(element, x_bboxes=" ".join(boxes))
        elif box_property := next((name for name in ("bbox", "poly", "x_bboxes") if name in properties), None):
            needs_polygon = "poly" in properties or (box_property == "bbox" and not is_box(polygon.round()))
            changes = {
                box_property: format_points(box, " "),
                "poly": format_points(polygon, " ") if needs_polygon else None,
                "cuts": None,
            }
            if (
                "x_baseline" in properties
                or read_baseline(element, properties, read_polygon(element, properties)) is not None
            ):
                changes |= format_baseline_properties(baseline, box)
            set_properties(element, **changes)

    def update_text(self, element: Element, text: str | None) -> None:
        if text is None:
            element[:] = []
            element.text = ""
        for affected in (element, *element.iterancestors()):
            if get_ocr_class(affected) and (
                "bbox" in parse_properties(affected) or "poly" in parse_properties(affected)
            ):
                set_properties(affected, **dict.fromkeys(_PER_CHARACTER_PROPERTIES))

    @staticmethod
    def withhold_line_label(line: Element) -> None:
        """A line's label is its text content, so each text node moves to an attribute of the adjacent element."""
        for comment in list(line.iter(etree.Comment)):
            if (comment.tail or "").strip():  # a comment has no attributes to hold its tail
                remove_element(comment)
        for element in line.iter("*"):
            if element.text and element.text.strip():
                element.set(_WITHHELD_TEXT, element.text)
                element.text = ""
            if element is not line and element.tail and element.tail.strip():
                element.set(_WITHHELD_TAIL, element.tail)
                element.tail = ""

    def restore_line_labels(self) -> None:
        for element in self.page.iter("*"):
            if text := str(element.attrib.pop(_WITHHELD_TEXT, "")):
                element.text = element.text if (element.text or "").strip() else text
            if tail := str(element.attrib.pop(_WITHHELD_TAIL, "")):
                element.tail = element.tail if (element.tail or "").strip() else tail

    def remove_geometry(self, geometry: ElementGeometry) -> None:
        if geometry.box_index is not None:
            set_properties(geometry.element, x_bboxes=None)
        elif (
            _get_text_content(geometry.element).isspace()
            or _KINDS_BY_CLASS.get(get_ocr_class(geometry.element)) == RegionKind.GLYPH
        ):
            set_properties(geometry.element, bbox=None, poly=None, x_bboxes=None)  # its text belongs to its parent
        else:
            remove_element(geometry.element)

    def serialize_page(self, image_name: str, size: Size) -> bytes:
        if get_ocr_class(self.page):
            set_properties(self.page, **format_page_properties(image_name, size), imagemd5=None, poly=None)
        has_polygons = any("poly" in parse_properties(element) for element in self.page.iter("*"))
        for meta in self.root.iterfind("head/meta"):
            name = meta.get("name")
            content = meta.get("content", "")
            if name == "ocr-capabilities" and has_polygons and "ocrp_poly" not in content:
                meta.set("content", f"{content} ocrp_poly")
            elif name == "ocr-number-of-pages":
                meta.set("content", "1")
        return serialize_xhtml(self.root, str(getattr(self.tree.docinfo, "doctype", "")))

    @cached_property
    def _has_explicit_spaces(self) -> bool:
        """Whether adjacent words have no space between them. Some tools omit all spaces, and foxing omits none."""
        return self.root.find("head/meta[@name='ocr-system'][@content='foxing']") is not None

    def _parse_child_regions(self, parent: Element) -> list[RegionElement]:
        regions = []
        for element in parent.iterchildren("*"):
            if _is_alternative(element):
                continue
            name = get_ocr_class(element)
            children = self._parse_child_regions(element)
            properties = parse_properties(element) if name else {}
            kind = _infer_kind(name, properties, {child.kind for child in children})
            text = self._read_region_text(element, kind, children) if kind else ""
            if kind == RegionKind.WORD and not text and _get_text_content(element):
                continue  # kraken gives spaces a box
            polygon = read_polygon(element, properties)
            label = unquote(properties.get("x_label", "").strip('"')) or (name[4:] if name in _FLOAT_CLASSES else None)
            baseline = read_baseline(element, properties, polygon)
            region = RegionElement(
                element, kind or "", polygon, baseline, text or None, label, element.get("id"), children
            )
            regions += [region] if kind and (kind != RegionKind.GLYPH or len(text) < 12) else children
        return regions

    def _read_region_text(self, element: Element, kind: str, children: list[RegionElement]) -> str:
        if (
            children
            and kind not in (RegionKind.LINE, RegionKind.WORD, RegionKind.GLYPH)
            and any(child.kind != RegionKind.WORD for child in children)
        ):
            return join_region_texts(children) or ""
        lines = _get_text_content(element).split(_LINE_BREAK)
        text = "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
        words = [child.text for child in children if child.kind == RegionKind.WORD and child.text]
        if kind != RegionKind.WORD and text == "".join(words) and not self._has_explicit_spaces:
            return " ".join(words)
        return text.replace("\n", " ") if kind in (RegionKind.LINE, RegionKind.WORD) else text


def parse_hocr(text: str) -> Tree:
    """Parse `text` with the HTML parser, which also reads XHTML and expands only HTML's named entities."""
    if "<!ENTITY" in text:
        raise create_entity_error()
    if re.search(r"<html\b", text, re.I) and not re.search(r"</(html|body)\s*>", text, re.I):
        raise InputError("it ends before </html>, so it may be truncated")
    parser = etree.HTMLParser(encoding="utf-8", no_network=True, default_doctype=False)  # type: ignore[call-arg]
    text = strip_illegal_characters(_CONTROL_REFERENCE.sub(" ", re.sub(r"^\s*<\?xml[^>]*>", "", text)))
    root = etree.fromstring(text.encode(), parser)
    if fatal := next((entry for entry in parser.error_log if entry.level_name == "FATAL"), None):
        raise InputError(f"cannot be read as HTML: {fatal.message}")
    return root.getroottree()


def serialize_xhtml(root: Element, doctype: str) -> bytes:
    """Return `root` as XHTML that is also valid HTML, preceded by `doctype`."""
    for element in root.iter("*"):
        if element.text is None and element.tag not in _VOID_TAGS:
            element.text = ""  # an HTML parser treats <span/> as an opening tag
    root = deepcopy(root)  # detaches the doctype, for which libxml2 would add attributes
    return f"{_XML_DECLARATION}{doctype}\n{etree.tostring(root, encoding='unicode', with_tail=False)}\n".encode()


def _infer_kind(name: str, properties: Mapping[str, str], child_kinds: set[str]) -> str | None:
    """An area is a block only if it has no paragraphs, so that no text belongs to two blocks."""
    if properties.get("x_kind") in PAGE_KINDS:
        return properties["x_kind"]
    if name in _FLOAT_CLASSES and child_kinds <= {RegionKind.WORD, RegionKind.GLYPH}:
        return RegionKind.LINE
    if name in _AREA_CLASSES or name in _FLOAT_CLASSES:
        return RegionKind.BLOCK if child_kinds <= {RegionKind.LINE, RegionKind.WORD} else None
    return (
        None
        if _KINDS_BY_CLASS.get(name) == RegionKind.LINE and RegionKind.LINE in child_kinds
        else _KINDS_BY_CLASS.get(name)
    )


def _is_alternative(element: Element) -> bool:
    return element.tag in ("del", "script", "style") or element.get("id", "").startswith(_ALTERNATIVE_ID_PREFIXES)


def _get_text_content(element: Element, is_split_word: bool = False) -> str:
    """`is_split_word` strips whitespace: Tesseract writes each character element of a word on its own line."""
    if len(element) and not is_split_word and _KINDS_BY_CLASS.get(get_ocr_class(element)) == RegionKind.WORD:
        is_split_word = any(map(get_ocr_class, element.iterdescendants("*")))
    fragments = [element.text or ""]
    for child in element:
        if isinstance(child.tag, str) and not _is_alternative(child):
            fragments.append(_LINE_BREAK if child.tag == "br" else _get_text_content(child, is_split_word))
        fragments.append(child.tail or "")
    return "".join(map(str.strip, fragments) if is_split_word else fragments)
