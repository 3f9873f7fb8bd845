"""Writes hOCR 1.2."""

from urllib.parse import quote

import numpy as np
from lxml import etree

from foxing.core import RegionKind, Regions, Size
from foxing.formats.hocr.properties import (
    format_baseline_properties,
    format_page_properties,
    format_properties,
    get_ocr_class,
    set_properties,
)
from foxing.formats.hocr.reader import CLASSES_BY_KIND, HocrDocument, serialize_xhtml
from foxing.formats.markup.added_text import write_added_text
from foxing.formats.markup.hierarchy import RegionNode, build_hierarchy
from foxing.formats.markup.xml_tree import Element, append_child, format_points, strip_illegal_characters


def write_hocr(image_name: str, size: Size, regions: Regions) -> bytes:
    """Return the hOCR for `regions` on an image named `image_name` of `size`, as XHTML that is also valid HTML.

    Glyphs are omitted. An ignored word has no text.
    """
    root = etree.Element("html", xmlns="http://www.w3.org/1999/xhtml")
    head = append_child(root, "head")
    append_child(head, "title").text = strip_illegal_characters(image_name)
    append_child(head, "meta", **{"http-equiv": "Content-Type", "content": "text/html; charset=utf-8"})
    append_child(head, "meta", name="ocr-system", content="foxing")
    page = append_child(append_child(root, "body"), "div", **{"class": "ocr_page", "id": "page"})
    set_properties(page, **format_page_properties(image_name, size), ppageno="0")
    for node in build_hierarchy(regions, size, ["page"], include_glyphs=False):
        _write_region(page, node)
    classes = dict.fromkeys(map(get_ocr_class, page.iter()))
    append_child(head, "meta", name="ocr-capabilities", content=" ".join([*filter(None, classes), "ocrp_poly"]))
    for element in root.iter("html", "head", "title", "meta", "body", "div", "p"):
        element.tail = "\n"
    write_added_text(page, regions)
    return serialize_xhtml(root, "<!DOCTYPE html>")


def _write_region(parent: Element, node: RegionNode) -> Element:
    is_paragraph = node.kind == RegionKind.BLOCK and all(child.kind == RegionKind.LINE for child in node.children)
    class_name = (
        "ocr_carea"
        if node.kind == RegionKind.BLOCK and not is_paragraph
        else CLASSES_BY_KIND.get(node.kind, "ocr_float")
    )
    properties: dict[str, str | None] = {"bbox": "{} {} {} {}".format(*node.box)}
    if is_paragraph and get_ocr_class(parent) == "ocr_page":
        parent = append_child(parent, "div", **{"class": "ocr_carea", "title": f"bbox {properties['bbox']}"})
    if not node.is_box():
        properties["poly"] = format_points(node.polygon, " ")
    if node.baseline:
        properties |= format_baseline_properties(np.array(node.baseline, float), np.reshape(node.box, (2, 2)))
    properties["x_kind"] = node.kind if class_name in ("ocr_float", "ocr_carea") else None
    properties["x_label"] = f'"{quote(node.label)}"' if node.label else None
    tag = "p" if is_paragraph else "span" if node.kind in (RegionKind.LINE, RegionKind.WORD) else "div"
    element = append_child(parent, tag, **{"class": class_name, "id": node.id, "title": format_properties(properties)})
    if node.kind == RegionKind.LINE:
        element.tail = "\n"
        previous_word = None
        for has_space_before, word in node.iterate_words():
            if previous_word is not None and has_space_before:
                previous_word.tail = " "
            previous_word = _write_region(element, word)
    elif not node.text or any(child.text or child.children for child in node.children):
        for child in node.children:
            _write_region(element, child)
    if not len(element):
        element.text, *other_lines = node.text.split("\n")
        for line in other_lines:
            append_child(element, "br").tail = f"\n{line}"
    if node.is_partial_line():
        HocrDocument.withhold_line_label(element)
    return element
