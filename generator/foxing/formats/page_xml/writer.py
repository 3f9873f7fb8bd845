"""Writes PAGE XML, in the 2019 schema."""

import re

from lxml import etree

from foxing.core import RegionKind, Regions, Size
from foxing.formats.markup.added_text import write_added_text
from foxing.formats.markup.document import TEXT_KINDS
from foxing.formats.markup.hierarchy import RegionNode, build_hierarchy
from foxing.formats.markup.xml_tree import Element, append_child, format_points, serialize_xml
from foxing.formats.page_xml.reader import KINDS_BY_TAG, PageXmlDocument, format_image_attributes

_NAMESPACE = "http://schema.primaresearch.org/PAGE/gts/pagecontent/2019-07-15"
_TAGS_BY_KIND = {kind: name for name, kind in KINDS_BY_TAG.items()}
_BLOCK_TYPES = re.compile(
    "paragraph|heading|caption|header|footer|page-number|drop-capital|credit|floating|signature-mark|catch-word"
    "|marginalia|footnote|footnote-continued|endnote|TOC-entry|list-label|other"
)


def write_page(image_name: str, size: Size, regions: Regions) -> bytes:
    """Return the PAGE XML for `regions` on an image named `image_name` of `size`.

    Kinds that PAGE lacks, such as ink spots, are omitted. An ignored region is written without its text.
    """
    root = etree.Element(f"{{{_NAMESPACE}}}PcGts", nsmap={None: _NAMESPACE})  # type: ignore[dict-item]
    metadata = append_child(root, "Metadata")
    epoch = "1970-01-01T00:00:00"  # a fixed date makes the output deterministic
    for name, text in (("Creator", "foxing"), ("Created", epoch), ("LastChange", epoch)):
        append_child(metadata, name).text = text
    page = append_child(root, "Page", **format_image_attributes(image_name, size))
    order = append_child(page, "ReadingOrder")
    for node in build_hierarchy(regions, size, ["reading-order"], include_glyphs=True):
        _write_region(page, node)
    group = append_child(order, "OrderedGroup", id="reading-order")
    ordered_tags = (
        f"{{*}}{name}"
        for name in KINDS_BY_TAG
        if name.endswith("Region") and KINDS_BY_TAG[name] not in ("separator", "noise")
    )
    for index, region in enumerate(page.iter(*ordered_tags)):
        append_child(group, "RegionRefIndexed", index=str(index), regionRef=region.get("id", ""))
    if not len(group):
        page.remove(order)
    write_added_text(page, regions)
    return serialize_xml(root, indent=True)


def _write_region(parent: Element, node: RegionNode) -> None:
    element = append_child(parent, _TAGS_BY_KIND[node.kind], id=node.id)
    if node.kind == RegionKind.BLOCK and _BLOCK_TYPES.fullmatch(node.label):
        element.set("type", node.label)
    elif node.label:
        element.set("custom", "structure {{type:{};}}".format(re.sub("[{};]", " ", node.label)))
    append_child(element, "Coords", points=format_points(node.polygon))
    if node.baseline and node.kind == RegionKind.LINE:
        append_child(element, "Baseline", points=format_points(node.baseline))
    for child in node.children:
        _write_region(element, child)
    if node.text and node.kind in TEXT_KINDS:
        append_child(append_child(element, "TextEquiv"), "Unicode").text = node.text
    if node.is_partial_line():
        PageXmlDocument.withhold_line_label(element)
