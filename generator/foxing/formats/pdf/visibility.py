"""Measures each glyph's visible ink: the pixels that change when the page is rendered without it."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, Size, get_image_size
from foxing.formats.pdf.bidi import BRACKETS
from foxing.formats.pdf.content import PageObject
from foxing.formats.pdf.document import render_page
from foxing.formats.pdf.glyphs import RIGHT_TO_LEFT, UNKNOWN, Glyph

_MIN_CONTRAST = 24  # of 255: text that changes the page by less is invisible
_MIN_BRACKET_BEND = 0.012  # ems


def measure_ink(page: Any, image: Array, objects: Sequence[PageObject], glyphs: Sequence[Glyph]) -> tuple[Array, int]:
    """Set the `ink` of `glyphs`, and make the text `objects` of `page` invisible. `image` is the page's rendering.

    Returns the page without its text, and the number of pixels that the text covers.
    """
    from pypdfium2 import raw

    size = get_image_size(image)
    lower = _find_overprinted_objects(glyphs, size)
    has_right_to_left = bool(RIGHT_TO_LEFT.search("".join(glyph.text for glyph in glyphs)))
    pixel_count = 0
    # Where text lies on text, as after a correction, each layer is removed in turn.
    for layer in filter(None, (lower, set(range(len(objects))) - lower)):
        for index in layer:
            raw.FPDFTextObj_SetTextRenderMode(objects[index].handle, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
        background = render_page(page, size, grey=image.ndim == 2)
        contrast = reduce(np.maximum, cv2.split(cv2.absdiff(image, background)))
        ink = (contrast >= _MIN_CONTRAST).view(np.uint8)
        for glyph in glyphs:
            if glyph.object_index in layer:
                _find_ink(glyph, ink)
                if has_right_to_left and glyph.is_whole and glyph.text in BRACKETS:
                    glyph.opens_right = _measure_bracket(glyph, contrast)
        image = background
        pixel_count += cv2.countNonZero(ink)
    return image, pixel_count


def _find_ink(glyph: Glyph, ink: Array) -> None:
    left, top, right, bottom = glyph.box
    is_space = glyph.text.isspace()
    if is_space and min(right - left, bottom - top) < 0.05 * glyph.em:
        return
    x = max(0, math.floor(left))
    y = max(0, math.floor(top))
    window = ink[y : max(0, math.ceil(bottom)), x : max(0, math.ceil(right))]
    dx, dy, width, height = cv2.boundingRect(window) if window.size else (0, 0, 0, 0)
    if not width:
        return
    if is_space:  # a font may map a visible glyph to a space
        if width < 0.9 * (right - left) or height < 0.9 * (bottom - top) or abs((glyph.direction**2).imag) > 0.05:
            return
        glyph.text = UNKNOWN
    glyph.ink = (x + dx, y + dy, x + dx + width, y + dy + height)
    # The box of a rotated glyph is larger than its ink.
    fraction = 0.6 if abs((glyph.direction**2).imag) < 0.05 else 0.3
    glyph.is_whole = width + 2 >= fraction * (right - left) and height + 2 >= fraction * (bottom - top)


def _measure_bracket(glyph: Glyph, contrast: Array) -> bool | None:
    """Whether the ends of a bracket lie to the right of its middle, or None if the difference is too small.

    Producers disagree on whether a mirrored bracket maps to its shape or to its meaning, so its Unicode is no evidence.
    """
    assert glyph.ink
    left, top, right, bottom = map(int, glyph.ink)
    rows, columns = np.nonzero(contrast[top:bottom, left:right])
    weights = contrast[top:bottom, left:right][rows, columns]
    points = (columns + 1j * rows) / glyph.direction
    heights = points.imag - np.average(points.imag, weights=weights)
    if len(np.unique(heights.round())) < 3:
        return None
    # The linear term absorbs an italic slant.
    curvature = np.polyfit(heights / np.abs(heights).max(), points.real, 2, w=np.sqrt(weights, dtype=float))[0]
    return bool(curvature > 0) if abs(curvature) > _MIN_BRACKET_BEND * glyph.em else None


def _find_overprinted_objects(glyphs: Sequence[Glyph], size: Size) -> set[int]:
    """The indices of the text objects that have a glyph's centre under a glyph of a later object."""
    owners = np.full((size[1] // 2 + 1, size[0] // 2 + 1), -1, np.int32)
    centres = []
    boxes = np.array([glyph.box for glyph in glyphs]).reshape(-1, 4)
    for glyph, (left, top, right, bottom) in zip(glyphs, (boxes / 2).round().clip(0).astype(int).tolist(), strict=True):
        if left < right < owners.shape[1] and top < bottom < owners.shape[0] and not glyph.text.isspace():
            owners[top:bottom, left:right] = glyph.object_index
            centres.append((glyph.object_index, (top + bottom) // 2, (left + right) // 2))
    return {index for index, y, x in centres if owners[y, x] != index}
