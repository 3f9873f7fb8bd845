"""Lists a page's text objects and images, with their marked content and their order in the structure tree."""

import ctypes
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from foxing.core import Array

_MAX_FORM_DEPTH = 64


class Span(NamedTuple):
    """A marked-content sequence with /ActualText."""

    address: int
    text: str


class Marks(NamedTuple):
    """The marked content that applies to a page object."""

    content_id: int = -1
    span: Span | None = None
    is_reversed: bool = False


@dataclass(slots=True)
class PageObject:
    handle: Any
    matrix: Array
    """The 2×3 matrix from the space of the page or form that contains it to the image."""
    marks: Marks

    def get_local_bounds(self) -> tuple[float, float, float, float]:
        """Its left, bottom, right and top in the space of the page or form that contains it."""
        from pypdfium2 import raw

        left, bottom, right, top = (ctypes.c_float() for _ in range(4))
        raw.FPDFPageObj_GetBounds(self.handle, left, bottom, right, top)
        return left.value, bottom.value, right.value, top.value

    def get_bounds(self) -> Array:
        """Its four corners in the image, as a 4×2 array."""
        left, bottom, right, top = self.get_local_bounds()
        corners = [(x, y, 1) for x in (left, right) for y in (bottom, top)]
        return np.asarray(np.nan_to_num(corners) @ self.matrix.T)


@dataclass
class Content:
    texts: list[PageObject] = field(default_factory=list)
    """In painting order."""
    images: list[PageObject] = field(default_factory=list)
    has_paths: bool = False


def get_address(handle: Any) -> int:
    """The address of the PDFium object behind `handle`, or 0 for a null handle."""
    return ctypes.addressof(handle.contents) if handle else 0


def read_content(page: Any, matrix: Array) -> Content:
    """The objects of `page`, including those in forms. `matrix` maps the page to the image.

    /ActualText is removed from the loaded page, because PDFium would list it instead of the glyphs.
    """
    from pypdfium2 import raw

    content = Content()
    span_marks: list[tuple[Any, Any]] = []

    def visit_object(handle: Any, matrix: Array, inherited: Marks, depth: int) -> None:
        kind = raw.FPDFPageObj_GetType(handle)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            content.texts.append(PageObject(handle, matrix, _read_marks(handle, inherited, span_marks)))
        elif kind == raw.FPDF_PAGEOBJ_IMAGE:
            content.images.append(PageObject(handle, matrix, inherited))
        elif kind == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_FORM_DEPTH:
            form = raw.FS_MATRIX()
            raw.FPDFPageObj_GetMatrix(handle, form)
            inner_matrix = matrix @ np.array([(form.a, form.c, form.e), (form.b, form.d, form.f), (0, 0, 1)])
            marks = _read_marks(handle, inherited, span_marks)
            for index in range(raw.FPDFFormObj_CountObjects(handle)):
                visit_object(raw.FPDFFormObj_GetObject(handle, index), inner_matrix, marks, depth + 1)
        else:
            content.has_paths = True

    for index in range(raw.FPDFPage_CountObjects(page)):
        visit_object(raw.FPDFPage_GetObject(page, index), matrix, Marks(), 0)
    for handle, mark in span_marks:  # only now, because the objects of one sequence share the mark
        raw.FPDFPageObjMark_RemoveParam(handle, mark, b"ActualText")
    return content


def read_structure_order(page: Any) -> dict[int, int]:
    """The rank of each marked-content identifier of `page` in a depth-first traversal of the structure tree."""
    from pypdfium2 import raw

    tree = raw.FPDF_StructTree_GetForPage(page)
    if not tree:
        return {}
    ranks: dict[int, int] = {}
    visited = {0}
    root_count = raw.FPDF_StructTree_CountChildren(tree)
    stack = [raw.FPDF_StructTree_GetChildAtIndex(tree, index) for index in reversed(range(root_count))]
    while stack:
        node = stack.pop()
        if isinstance(node, int):
            ranks.setdefault(node, len(ranks))
        elif get_address(node) not in visited:
            visited.add(get_address(node))
            for index in reversed(range(raw.FPDF_StructElement_CountChildren(node))):
                child = raw.FPDF_StructElement_GetChildAtIndex(node, index)
                stack.append(child or raw.FPDF_StructElement_GetChildMarkedContentID(node, index))
    raw.FPDF_StructTree_Close(tree)
    ranks.pop(-1, None)  # content on other pages
    return ranks


def _read_marks(handle: Any, inherited: Marks, span_marks: list[tuple[Any, Any]]) -> Marks:
    """The outermost identifier and /ActualText apply. Each mark with /ActualText is appended to `span_marks`."""
    from pypdfium2 import raw

    mark_count = raw.FPDFPageObj_CountMarks(handle)
    if mark_count <= 0:
        return inherited
    content_id, span, is_reversed = inherited
    if content_id < 0:
        content_id = raw.FPDFPageObj_GetMarkedContentID(handle)
    length = ctypes.c_ulong()
    for index in range(mark_count):
        mark = raw.FPDFPageObj_GetMark(handle, index)
        if raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", None, 0, length):
            value = (ctypes.c_ubyte * length.value)()
            raw.FPDFPageObjMark_GetParamBlobValue(mark, b"ActualText", value, len(value), length)
            span = span or Span(get_address(mark), _decode_text_string(bytes(value)))
            span_marks.append((handle, mark))
        elif raw.FPDFPageObjMark_CountParams(mark) == 0:
            name = (ctypes.c_ushort * 16)()
            raw.FPDFPageObjMark_GetName(mark, name, ctypes.sizeof(name), length)
            is_reversed |= bytes(name).startswith("ReversedChars".encode("utf-16-le"))
    return Marks(content_id, span, is_reversed)


def _decode_text_string(value: bytes) -> str:
    """ISO 32000-2, 7.9.2.2. The codes at which PDFDocEncoding differs from Latin-1 become unreadable characters."""
    if value.startswith((b"\xfe\xff", b"\xff\xfe")):
        return value.decode("utf-16", "replace")
    if value.startswith(b"\xef\xbb\xbf"):
        return value.decode("utf-8-sig", "replace")
    return value.decode("latin-1").replace("\xa0", "€")
