"""Writes ALTO 4.4, in pixels."""

from lxml import etree

from foxing.core import RegionKind, Regions, Size
from foxing.formats.alto.reader import AltoDocument
from foxing.formats.markup.added_text import write_added_text
from foxing.formats.markup.hierarchy import RegionNode, build_hierarchy
from foxing.formats.markup.xml_tree import Element, append_child, format_points, serialize_xml, strip_illegal_characters

_NAMESPACE = "http://www.loc.gov/standards/alto/ns-v4#"


def write_alto(image_name: str, size: Size, regions: Regions) -> bytes:
    """Return the ALTO for `regions` on an image named `image_name` of `size`.

    Glyphs are omitted, since ALTO allows only one code point in each. An ignored word has empty content.
    """
    root = etree.Element(f"{{{_NAMESPACE}}}alto", SCHEMAVERSION="4.4", nsmap={None: _NAMESPACE})  # type: ignore[dict-item]
    description = append_child(root, "Description")
    append_child(description, "MeasurementUnit").text = "pixel"
    source = append_child(description, "sourceImageInformation")
    append_child(source, "fileName").text = strip_illegal_characters(image_name)
    software = append_child(append_child(description, "Processing", ID="processing"), "processingSoftware")
    append_child(software, "softwareName").text = "foxing"
    labels = dict.fromkeys(strip_illegal_characters(label) for label in regions.label if label)
    tag_ids = {label: f"tag-{index}" for index, label in enumerate(labels)}
    tags_element = append_child(root, "Tags")
    page = append_child(
        append_child(root, "Layout"), "Page", ID="page", PHYSICAL_IMG_NR="1", WIDTH=str(size[0]), HEIGHT=str(size[1])
    )
    print_space = append_child(page, "PrintSpace", **_format_box_attributes([0, 0, *size]))
    for node in build_hierarchy(regions, size, ["processing", "page", *tag_ids.values()], include_glyphs=False):
        _write_block(print_space, node, tag_ids)
    used_tag_ids = {element.get("TAGREFS") for element in print_space.iter()}
    for label, tag_id in tag_ids.items():
        if tag_id in used_tag_ids:
            append_child(tags_element, "OtherTag", ID=tag_id, LABEL=label)
    write_added_text(page, regions)
    return serialize_xml(root, indent=True)


def _write_block(parent: Element, node: RegionNode, tag_ids: dict[str, str]) -> None:
    if node.kind == RegionKind.BLOCK and all(child.kind == RegionKind.LINE for child in node.children):
        block = _append_region(parent, "TextBlock", node, tag_ids)
        for line in node.children:
            _write_line(block, line, tag_ids)
        for text in node.text.splitlines() if not any(line.text or line.children for line in node.children) else ():
            append_child(append_child(block, "TextLine"), "String", CONTENT=text)  # these lines have no coordinates
    elif node.children or node.kind == RegionKind.TABLE:
        block = _append_region(parent, "ComposedBlock", node, tag_ids, TYPE=node.kind)
        for child in node.children:
            _write_block(block, child, tag_ids)
    elif node.kind == RegionKind.SEPARATOR:
        _append_region(parent, "GraphicalElement", node, tag_ids)
    else:
        _append_region(parent, "Illustration", node, tag_ids, TYPE=node.kind)


def _write_line(block: Element, node: RegionNode, tag_ids: dict[str, str]) -> None:
    line = _append_region(block, "TextLine", node, tag_ids, force_shape=True)
    words = list(node.iterate_words())
    if node.baseline:
        line.set("BASELINE", format_points(node.baseline))
    for index, (has_space_before, word) in enumerate(words):
        if index and has_space_before:
            append_child(line, "SP")
        _append_region(line, "String", word, tag_ids, CONTENT=word.text)
    if not words:
        append_child(line, "String", CONTENT=node.text, **_format_box_attributes(node.box))
    if node.is_partial_line():
        AltoDocument.withhold_line_label(line)


def _append_region(
    parent: Element, name: str, node: RegionNode, tag_ids: dict[str, str], force_shape: bool = False, **attributes: str
) -> Element:
    """Append the element `name` for `node`. `force_shape` writes a polygon even for a box, as kraken requires."""
    element = append_child(parent, name, ID=node.id, **_format_box_attributes(node.box), **attributes)
    if node.label:
        element.set("TAGREFS", tag_ids[node.label])
    if force_shape or not node.is_box():
        append_child(append_child(element, "Shape"), "Polygon", POINTS=format_points(node.polygon))
    return element


def _format_box_attributes(box: list[int]) -> dict[str, str]:
    left, top, right, bottom = box
    return {"HPOS": str(left), "VPOS": str(top), "WIDTH": str(right - left), "HEIGHT": str(bottom - top)}
