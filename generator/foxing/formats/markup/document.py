"""The document model that PAGE, ALTO and hOCR share: an element tree in which some elements have coordinates."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PureWindowsPath
from typing import ClassVar, NamedTuple, Self

import numpy as np

from foxing.core import Array, InputError, Polylines, RegionKind, Regions, Size, compute_box_polygon
from foxing.formats.markup.added_text import read_added_text
from foxing.formats.markup.xml_tree import (
    Element,
    Tree,
    format_rotated_angle,
    get_local_name,
    parse_number_attribute,
    remove_element,
)

UNKNOWN_SIZE = (0, 0)
TEXT_KINDS = ("block", "line", "word", "glyph")
NON_TEXT_REGION_NAMES = (
    *("Image", "LineDrawing", "Graphic", "Table", "Chart", "Map", "Separator"),
    *("Maths", "Chem", "Music", "Advert", "Noise", "Unknown", "Custom"),
)
PAGE_KINDS = (*TEXT_KINDS, *map(str.lower, NON_TEXT_REGION_NAMES))
"""The region kinds that these formats can store."""

_ASPECT_RATIO_TOLERANCE = 0.02  # the maximum relative difference between the x and y scale factors


@dataclass(frozen=True)
class PageAnnotation:
    """The regions that an annotation file gives for one page."""

    image_name: str
    size: Size
    """(0, 0) if the file does not specify it."""
    regions: Regions
    in_pixels: bool = True

    def has_aspect_ratio_of(self, size: Size) -> bool:
        """Whether the page's aspect ratio is within 2% of that of `size`."""
        width, height = self.size
        return min(self.size) > 0 and abs(width * size[1] / (height * size[0]) - 1) <= _ASPECT_RATIO_TOLERANCE

    def scale_to_size(self, size: Size) -> "PageAnnotation":
        """Return the annotation scaled to an image of `size`. Raises `InputError` if the aspect ratios differ."""
        if not all(self.size):
            raise InputError("it does not specify the page's size, so it cannot be scaled to the image")
        if not self.has_aspect_ratio_of(size):
            raise InputError(
                f"is for a page of {self.size[0]}×{self.size[1]}, whose aspect ratio differs from that of the image of "
                f"{size[0]}×{size[1]}; use the image that it was made for"
            )
        return PageAnnotation(self.image_name, size, self.regions.scale_coordinates(np.divide(size, self.size)))


@dataclass
class RegionElement:
    """An XML element that is parsed as a region."""

    element: Element
    kind: str
    polygon: Array | None
    baseline: Array | None = None
    text: str | None = None
    label: str | None = None
    id: str | None = None
    children: Sequence["RegionElement"] = field(default_factory=list)
    ignore: bool = False


class ElementGeometry(NamedTuple):
    """The coordinates of an element. `box_index` selects one box if the element has several."""

    element: Element
    polygon: Array
    baseline: Array | None = None
    box_index: int | None = None


class MarkupDocument(ABC):
    """The document of one page. `markup.rewriter` calls the methods that modify it."""

    suffix: ClassVar[str] = ".xml"
    angle_attribute: ClassVar[str]
    """The name of the attribute that gives the rotation of a region's content."""
    in_pixels = True

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.root = tree.getroot()
        self.page = self.find_page_elements(self.root)[0]
        self.restore_line_labels()

    @classmethod
    def split_pages(cls, tree: Tree) -> list[Self]:
        """Return a document for each page of `tree`. Each includes the elements that the pages share."""
        pages = cls.find_page_elements(tree.getroot())
        if not pages:
            raise InputError("there is no Page element")
        if len(pages) == 1:
            return [cls(tree)]
        parent = pages[0].getparent()
        assert parent is not None
        index = parent.index(pages[0])
        documents = []
        for page in pages:
            remove_element(page)
        for page in pages:
            parent.insert(index, page)
            documents.append(cls(deepcopy(tree)))
            parent.remove(page)
        return documents

    def copy(self) -> Self:
        return type(self)(deepcopy(self.tree))

    @cached_property
    def region_rows(self) -> list[tuple[RegionElement, int]]:
        """Each region with its parent's row, in depth-first order, which is the row order of `Regions`."""
        rows: list[tuple[RegionElement, int]] = []
        stack = [(region, -1) for region in reversed(self.parse_regions())]
        while stack:
            rows.append(stack.pop())
            stack.extend((child, len(rows) - 1) for child in reversed(rows[-1][0].children))
        return rows

    def read_page(self) -> PageAnnotation:
        """Return the page's regions, followed by those of any added text."""
        elements = [element for element, _ in self.region_rows]
        columns = {
            name: [getattr(element, name) for element in elements] for name in ("kind", "id", "text", "label", "ignore")
        }
        polygons = Polylines.from_lines(element.polygon for element in elements)
        baselines = Polylines.from_lines(element.baseline for element in elements)
        parents = [parent for _, parent in self.region_rows]
        regions = Regions.from_columns(polygons, baselines, parent=parents, **columns) + read_added_text(self.page)
        return PageAnnotation(self.get_image_name(), self.get_page_size(), regions, self.in_pixels)

    def get_image_name(self) -> str:
        """Return the base name of the image that the file describes."""
        return PureWindowsPath(self.get_image_path().strip()).name

    def rotate_angles(self, degrees: float) -> None:
        """Update the angle attributes for an anticlockwise page rotation of `degrees`."""
        for element in self.page.iter("{*}*"):
            # An Ellipse is converted to a polygon instead.
            if element.get(self.angle_attribute, "").strip() and get_local_name(element) != "Ellipse":
                angle = parse_number_attribute(element, self.angle_attribute)
                element.set(self.angle_attribute, format_rotated_angle(angle, degrees))

    @staticmethod
    @abstractmethod
    def find_page_elements(root: Element) -> list[Element]: ...

    @abstractmethod
    def get_image_path(self) -> str: ...

    @abstractmethod
    def get_page_size(self) -> Size: ...

    @abstractmethod
    def parse_regions(self) -> list[RegionElement]:
        """Return the root regions, in reading order."""

    @abstractmethod
    def find_other_geometries(self, region_elements: Collection[Element]) -> Iterator[ElementGeometry]:
        """Yield all coordinates that the regions parsed from `region_elements` do not include."""

    @abstractmethod
    def set_geometry(self, geometry: ElementGeometry) -> None: ...

    @abstractmethod
    def update_text(self, element: Element, text: str | None) -> None:
        """Record that only `text` remains legible in `element`. None means that all of it is illegible."""

    @staticmethod
    @abstractmethod
    def withhold_line_label(line: Element) -> None:
        """Move the text of the element `line` to where trainers do not read it; see `markup.partial_lines`."""

    @abstractmethod
    def restore_line_labels(self) -> None:
        """Undo `withhold_line_label` throughout the page, except where text has been entered since."""

    @abstractmethod
    def remove_geometry(self, geometry: ElementGeometry) -> None:
        """Remove `geometry`, which is no longer visible."""

    @abstractmethod
    def serialize_page(self, image_name: str, size: Size) -> bytes:
        """Return the file's bytes for an image named `image_name` of `size`, without dangling references."""


def infer_missing_polygons(regions: Sequence[RegionElement]) -> list[RegionElement]:
    """Return the root `regions` with a polygon on every region, for formats in which coordinates are optional.

    A region without a polygon gets the bounding box of its children. If a child with text has no coordinates at all,
    its parent keeps the text and loses all its children.
    """
    is_transcribed = any(region.text for region in regions)

    def resolve_region(region: RegionElement) -> RegionElement | None:
        results = [(child, resolve_region(child)) for child in region.children]
        children = [resolved for _, resolved in results if resolved]
        child_polygons = [child.polygon for child in children if child.polygon is not None]
        polygon = region.polygon
        if polygon is None and child_polygons:
            polygon = compute_box_polygon(np.vstack(child_polygons))
        if polygon is None:
            return None
        if any(child.text and not resolved for child, resolved in results):
            children = []
        is_blank = not region.text and region.kind in TEXT_KINDS[:3]
        ignore = is_transcribed and is_blank and all(child.kind == RegionKind.GLYPH for child in children)
        return replace(region, polygon=polygon, children=children, ignore=ignore)

    roots = []
    for region in regions:
        if root := resolve_region(region):
            roots.append(root)
        elif region.text:
            raise InputError(f"line {region.element.sourceline}: the text {region.text[:30]!r} has no position")
    return roots


def join_region_texts(regions: Sequence[RegionElement]) -> str | None:
    """Return the texts of `regions`, one per line, or None if all are empty."""
    return "\n".join(region.text for region in regions if region.text) or None
