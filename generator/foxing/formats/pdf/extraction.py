"""Recovers the painted glyphs from PDFium's text page.

The text page is made for searching: it inserts spaces, reverses right-to-left runs, and omits text objects that
resemble an earlier one. Only its per-character geometry and Unicode are used here.
"""

import ctypes
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import regex

from foxing.core import Array, Size
from foxing.formats.pdf.content import PageObject, get_address
from foxing.formats.pdf.glyphs import RIGHT_TO_LEFT, UNKNOWN, Box, Glyph

_HYPHEN_CODES = (0x2, 0xFFFE)  # PDFium's substitutes for a hyphen at the end of a line
_LAST_UNSHAPED_CODE = 0x52F  # up to here (Latin, Greek, Cyrillic), a character identifies its glyph
_COMPARED_OBJECT_COUNT = 5  # PDFium compares a text object with this many predecessors
_EMPTY_SIZE = 0.01  # PDFium's threshold, in the units of the page or form
_MARK = regex.compile(r"\p{M}")


class _Style(NamedTuple):
    """What the glyphs of one text object share. Vectors are in pixels."""

    font: Any
    x_axis: complex
    """The image of one em along text space's x axis."""
    y_axis: complex
    direction: complex
    em: float
    advances: dict[tuple[int, float, float], float]
    """A cache, by Unicode and outline bounds."""


def extract_glyphs(page: Any, objects: Sequence[PageObject], page_matrix: Array, size: Size) -> list[Glyph]:
    """The glyphs of `page` in painting order, spaces included.

    `objects` are its text objects, and `page_matrix` maps the page to an image of `size`.
    """
    reader = _GlyphReader(page_matrix)
    bounds = [text_object.get_local_bounds() for text_object in objects]
    empty = {index for index, box in enumerate(bounds) if min(box[2] - box[0], box[3] - box[1]) < _EMPTY_SIZE}
    for index in empty:
        _widen_object(objects[index], bounds[index])
    by_object = reader.read_glyphs(
        page, {get_address(text_object.handle): index for index, text_object in enumerate(objects)}
    )
    omitted = set(range(len(objects))) - by_object.keys()
    for index in omitted:
        by_object[index] = [] if index in empty else [_create_placeholder(objects[index], index)]
    if incomplete := omitted | _find_overlapping_objects(bounds, empty):
        by_object |= _read_displaced_objects(page, objects, incomplete, reader)
    limit = 100 * max(size)
    glyphs = []
    for index in range(len(objects)):
        for glyph in by_object[index]:
            glyph.is_reversed = objects[index].marks.is_reversed
            if abs(glyph.origin) + glyph.advance + sum(map(abs, glyph.box)) < limit and 0 < glyph.em < limit:
                glyphs.append(glyph)
    _correct_font_sizes(glyphs, objects)
    return glyphs


class _GlyphReader:
    def __init__(self, page_matrix: Array) -> None:
        (a, b, x), (c, d, y) = page_matrix.tolist()
        self.x_axis = complex(a, c)
        self.y_axis = complex(b, d)
        self.offset = complex(x, y)
        self.styles: dict[tuple[float, ...], _Style] = {}

    def read_glyphs(self, page: Any, indices: dict[int, int]) -> dict[int, list[Glyph]]:
        """The glyphs of the text objects whose addresses are keys of `indices`, by object index."""
        by_object = defaultdict[int, list[Glyph]](list)
        with closing(page.get_textpage()) as text_page:
            styles: dict[int, _Style] = {}
            for glyph in self._list_characters(text_page.raw, indices, styles):
                by_object[glyph.object_index].append(glyph)
        return {index: _join_characters(characters, styles[index].font) for index, characters in by_object.items()}

    def _list_characters(self, text_page: Any, indices: dict[int, int], styles: dict[int, _Style]) -> Iterator[Glyph]:
        from pypdfium2 import raw

        left, right, bottom, top, x, y = (ctypes.c_double() for _ in range(6))
        x_axis = self.x_axis
        y_axis = self.y_axis
        for position in range(raw.FPDFText_CountChars(text_page)):
            handle = raw.FPDFText_GetTextObject(text_page, position)
            index = indices.get(get_address(handle))
            if index is None:
                continue
            code = raw.FPDFText_GetUnicode(text_page, position)
            is_generated = code == 0x20 and raw.FPDFText_IsGenerated(text_page, position) == 1
            if index not in styles:
                if is_generated:
                    continue
                styles[index] = self._get_style(text_page, position, handle)
            style = styles[index]
            raw.FPDFText_GetCharBox(text_page, position, left, right, bottom, top)
            raw.FPDFText_GetCharOrigin(text_page, position, x, y)
            origin = x.value * x_axis + y.value * y_axis + self.offset
            top_left = left.value * x_axis + top.value * y_axis + self.offset
            bottom_right = right.value * x_axis + bottom.value * y_axis + self.offset
            box = (
                min(top_left.real, bottom_right.real),
                min(top_left.imag, bottom_right.imag),
                max(top_left.real, bottom_right.real),
                max(top_left.imag, bottom_right.imag),
            )
            if is_generated:  # a gap in a TJ array; PDFium gives it the origin of the next glyph
                yield Glyph(" ", box, origin - 0.01 * style.em * style.direction, style.direction, 0, style.em, index)
                continue
            text = chr(code) if code < 0x110000 else UNKNOWN
            if code in _HYPHEN_CODES and raw.FPDFText_IsHyphen(text_page, position) == 1:
                text = "-"
            key = (code, round(right.value - x.value, 2), round(top.value - y.value, 2))
            if key not in style.advances:
                style.advances[key] = self._measure_advance(
                    text_page, position, code, style, origin, (top_left, bottom_right)
                )
            advance = style.advances[key]
            if (style.x_axis / style.direction).real < 0:
                origin -= advance * style.direction
            glyph = Glyph(text, box, origin, style.direction, advance, style.em, index)
            glyph.is_unmapped = raw.FPDFText_HasUnicodeMapError(text_page, position) == 1
            yield glyph

    def _get_style(self, text_page: Any, position: int, handle: Any) -> _Style:
        from pypdfium2 import raw

        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(text_page, position, matrix)
        font = raw.FPDFTextObj_GetFont(handle)
        font_size = raw.FPDFText_GetFontSize(text_page, position)
        key = (get_address(font), font_size, matrix.a, matrix.b, matrix.c, matrix.d)
        if key not in self.styles:
            x_axis = (matrix.a * self.x_axis + matrix.b * self.y_axis) * font_size
            y_axis = (matrix.c * self.x_axis + matrix.d * self.y_axis) * font_size
            direction = x_axis / abs(x_axis) if x_axis else 1
            # OCR programs mirror right-to-left words. A Type 3 font may instead have its y axis pointing down.
            if (y_axis / direction).imag > 0 and (direction / self.x_axis).real < 0:
                direction = -direction
            self.styles[key] = _Style(font, x_axis, y_axis, direction, abs((y_axis / direction).imag), {})
        return self.styles[key]

    def _measure_advance(
        self, text_page: Any, position: int, code: int, style: _Style, origin: complex, box: tuple[complex, complex]
    ) -> float:
        """From the loose box, which bounds the advance and, in recent PDFium versions, any overhanging outline."""
        from pypdfium2 import raw

        if not style.em or not style.x_axis:
            return 0
        loose = raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(text_page, position, loose)
        corners = [
            loose.left * self.x_axis + loose.top * self.y_axis + self.offset,
            loose.right * self.x_axis + loose.bottom * self.y_axis + self.offset,
        ]
        forward = style.x_axis / abs(style.x_axis)
        ends = [(corner - origin) / forward for corner in corners]
        slant = (style.y_axis / forward).real / (style.y_axis / forward).imag
        if abs((forward**2).imag) < 0.002 and abs(slant) < 0.01:
            advance: float = max(end.real for end in ends)
            if advance > max(((corner - origin) / forward).real for corner in box) + 0.001 * style.em:
                return advance
        else:
            advance = (sum(ends).real - slant * sum(ends).imag).real  # twice the distance to the centre
        width = _get_glyph_width(style.font, code) * abs(style.x_axis) if 0x20 <= code <= _LAST_UNSHAPED_CODE else 0
        return width if width > 0 and abs(width - advance) < 0.3 * style.em else max(0, advance)


def _get_glyph_width(font: Any, code: int) -> float:
    """In ems, of the glyph that `font` maps to the code point `code`, or else of its default glyph."""
    from pypdfium2 import raw

    width = ctypes.c_float()
    return width.value if raw.FPDFFont_GetGlyphWidth(font, code, 1, width) else 0


def _join_characters(characters: list[Glyph], font: Any) -> list[Glyph]:
    """PDFium lists each character of a ligature separately, with the geometry of the whole glyph."""
    if len(characters) == 1:
        return characters
    by_position: dict[tuple[complex, tuple[float, ...]], Glyph] = {}
    for character in characters:
        glyph = by_position.setdefault((character.origin, character.box), character)
        if glyph is not character:
            glyph.text = (
                (glyph.text + character.text).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            )
    glyphs = list(by_position.values())
    for glyph in (candidate for candidate in glyphs if candidate.text == "..."):
        glyph.text = "…"  # PDFium expands it in right-to-left text
    if RIGHT_TO_LEFT.search("".join(glyph.text for glyph in glyphs)):
        glyphs.sort(key=lambda glyph: (glyph.origin / glyph.direction).real + glyph.advance / 2)
        for glyph in glyphs:
            if len(glyph.text) > 1 and RIGHT_TO_LEFT.search(glyph.text):
                glyph.text = _restore_ligature(glyph.text, font)
    return glyphs


def _restore_ligature(characters: str, font: Any) -> str:
    """PDFium reverses the letters that /ToUnicode gives for a glyph, but expands a presentation form in order."""
    letters = _MARK.sub("", characters)
    if len(letters) == 1:
        return letters + "".join(_MARK.findall(characters))
    default_width = _get_glyph_width(font, 0xFFFF)
    if any(_get_glyph_width(font, code) != default_width for code in _get_presentation_forms().get(characters, ())):
        return characters
    if ord(max(characters)) > 0xFFFF or not all(map(RIGHT_TO_LEFT.match, characters)):
        return UNKNOWN
    return "ل" + characters.replace("ل", "") if regex.fullmatch("ل[اأإآ]", characters) else characters[::-1]


@cache
def _get_presentation_forms() -> dict[str, list[int]]:
    """The code points of the Hebrew and Arabic presentation forms, by their expansion."""
    forms = defaultdict(list)
    for code in range(0xFB1D, 0xFEFD):
        for expansion in {unicodedata.normalize(form, chr(code)) for form in ("NFKC", "NFKD")}:
            forms[expansion].append(code)
    return dict(forms)


def _widen_object(text_object: PageObject, bounds: Box) -> None:
    """PDFium omits an object without an outline, such as a lone space, unless a stroke gives it a width."""
    from pypdfium2 import raw

    if bounds[2] - bounds[0] < _EMPTY_SIZE:
        raw.FPDFPageObj_SetStrokeWidth(text_object.handle, 2 * _EMPTY_SIZE)
        raw.FPDFTextObj_SetTextRenderMode(text_object.handle, raw.FPDF_TEXTRENDERMODE_STROKE)
        raw.FPDFPageObj_Transform(text_object.handle, 1, 0, 0, 1, 0, 0)  # recomputes the bounds


def _find_overlapping_objects(bounds: Sequence[Box], empty: set[int]) -> set[int]:
    """The indices of the objects, other than the `empty` ones, that overlap another in the same painted line."""
    lines: list[list[tuple[float, float, int]]] = []
    previous = None
    for index, box in enumerate(bounds):
        if index not in empty:
            if not previous or box[1] > previous[3] or box[3] < previous[1]:
                lines.append([])
            lines[-1].append((box[0], box[2], index))
            previous = box
    overlapping = set()
    for line in lines:
        line.sort()
        furthest = line[0]
        for left, right, index in line[1:]:
            if min(right, furthest[1]) - left > 0.5 * min(right - left, furthest[1] - furthest[0]):
                overlapping |= {index, furthest[2]}
            if right > furthest[1]:
                furthest = (left, right, index)
    return overlapping


def _create_placeholder(text_object: PageObject, index: int) -> Glyph:
    """One unknown glyph with the bounds of an object that the text page omits."""
    from pypdfium2 import raw

    matrix = raw.FS_MATRIX()
    font_size = ctypes.c_float()
    raw.FPDFPageObj_GetMatrix(text_object.handle, matrix)
    raw.FPDFTextObj_GetFontSize(text_object.handle, font_size)
    columns = [(matrix.a, matrix.c, matrix.e), (matrix.b, matrix.d, matrix.f), (0, 0, 1)]
    x_axis, y_axis, origin = ((1, 1j) @ text_object.matrix @ columns).tolist()
    direction = x_axis / abs(x_axis) if x_axis else 1
    bounds = text_object.get_bounds()
    left, top = bounds.min(0).tolist()
    right, bottom = bounds.max(0).tolist()
    em = abs(y_axis * font_size.value)
    advance = abs((complex(right - left, bottom - top) / direction).real)
    return Glyph(UNKNOWN, (left, top, right, bottom), origin, direction, advance, em, index)


def _read_displaced_objects(
    page: Any, objects: Sequence[PageObject], indices: set[int], reader: _GlyphReader
) -> dict[int, list[Glyph]]:
    """Lists the `objects` with the given `indices` again, while they are moved apart.

    PDFium omits an object or a character that overlaps an equal one. That also removes the second of two joined or
    italic letters, and visible letters that are painted over hidden ones.
    """
    from pypdfium2 import raw

    shifts = {}
    matrices = {index: raw.FS_MATRIX() for index in indices}
    for index, matrix in matrices.items():
        text_object = objects[index]
        raw.FPDFPageObj_GetMatrix(text_object.handle, matrix)
        left, bottom, right, top = text_object.get_local_bounds()
        distance = 3 * (top - bottom + right - left) * (1 + index % (_COMPARED_OBJECT_COUNT + 1))
        raw.FPDFPageObj_Transform(text_object.handle, 1, 0, 0, 1, 0, distance)
        shifts[index] = complex(*text_object.matrix[:, 1]) * distance
    by_object = reader.read_glyphs(page, {get_address(objects[index].handle): index for index in matrices})
    for index, matrix in matrices.items():
        raw.FPDFPageObj_SetMatrix(objects[index].handle, matrix)
        shift = shifts[index]
        for glyph in by_object.get(index, ()):
            left, top, right, bottom = glyph.box
            glyph.box = (left - shift.real, top - shift.imag, right - shift.real, bottom - shift.imag)
            glyph.origin -= shift
    return by_object


def _correct_font_sizes(glyphs: list[Glyph], objects: Sequence[PageObject]) -> None:
    """The nominal size of a Type 3 font is arbitrary. Where it is far from that of the glyphs, the latter is used."""
    from pypdfium2 import raw

    fonts = [get_address(raw.FPDFTextObj_GetFont(text_object.handle)) for text_object in objects]
    scales = defaultdict[int, float](float)
    for glyph in glyphs:
        if glyph.text not in (" ", UNKNOWN) and glyph.advance > scales[fonts[glyph.object_index]] * glyph.em:
            scales[fonts[glyph.object_index]] = glyph.advance / glyph.em
    corrections = {font: scale / 0.8 for font, scale in scales.items() if scale > 4 or 0 < scale < 0.1}
    for glyph in glyphs if corrections else ():
        glyph.em *= corrections.get(fonts[glyph.object_index], 1)
