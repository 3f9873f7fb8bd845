"""Recognises a scanned page with an invisible OCR layer, and fits that layer's words to the scan's ink."""

from collections.abc import Sequence

import cv2
import numpy as np

from foxing.core import Array, Size
from foxing.formats.pdf.content import PageObject
from foxing.formats.pdf.glyphs import Glyph, project_box
from foxing.formats.pdf.segments import split_runs, split_words

_MIN_SCAN_COVERAGE = 0.5
_POSITION_ERROR = 0.3  # ems by which OCR may miss the end of a word


def is_scan(images: Sequence[PageObject], size: Size) -> bool:
    """Whether `images` cover at least half of a page of `size` pixels."""
    covered = np.zeros((100, 100), bool)
    for image in images:
        corners = (np.clip(np.nan_to_num(image.get_bounds() / size), 0, 1) * 100).round().astype(int)
        left, top = corners.min(0)
        right, bottom = corners.max(0)
        covered[top:bottom, left:right] = True
    return bool(covered.mean() >= _MIN_SCAN_COVERAGE)


def is_mostly_invisible(glyphs: Sequence[Glyph]) -> bool:
    """Whether most `glyphs`, other than spaces, leave no ink."""
    visible = [glyph.ink is not None for glyph in glyphs if not glyph.text.isspace()]
    return 2 * sum(visible) < len(visible)


def snap_to_ink(glyphs: Sequence[Glyph], ink: Array) -> list[Glyph]:
    """`glyphs`, where each invisible word has taken the components of the mask `ink` that are centred in it."""
    _, _, components, centroids = cv2.connectedComponentsWithStats(ink.view(np.uint8))
    centres = centroids[1:] @ (1, 1j) + (0.5 + 0.5j)
    order = np.argsort(centres.imag)
    components = components[1:][order]
    centres = centres[order]
    for run in split_runs(glyphs):
        for word in split_words(run):
            if not any(glyph.ink for glyph in word):
                _snap_word(word, components, centres)
    return list(glyphs)


def _snap_word(word: list[Glyph], components: Array, centres: Array) -> None:
    first = word[0]
    start = (first.origin / first.direction).real
    end = (word[-1].origin / first.direction).real + word[-1].advance
    radius = end - start + 2 * first.em if abs(first.direction.imag) > 0.01 else 2 * first.em
    nearby = slice(*np.searchsorted(centres.imag, (first.origin.imag - radius, first.origin.imag + radius)))
    positions = centres[nearby] / first.direction
    heights = ((first.origin / first.direction).imag - positions.imag) / first.em
    inside = abs(positions.real - (start + end) / 2) <= (end - start) / 2 + _POSITION_ERROR * first.em
    inside &= (heights > -0.2) & (heights < 0.95)
    inside &= components[nearby, 2:4].max(1, initial=0) < 2 * first.em + end - start
    word_components = components[nearby][inside]
    if not len(word_components) or word_components[:, 4].sum() >= 0.85 * (end - start) * first.em:  # blank, or redacted
        return
    box = (*word_components[:, :2].min(0).tolist(), *(word_components[:, :2] + word_components[:, 2:4]).max(0).tolist())
    low, high = project_box(box, first.direction)
    for glyph in word:
        glyph.ink = box
        glyph.is_whole = high - low >= 0.75 * (end - start) - first.em / 2
        glyph.is_unmapped = False  # Tesseract's character codes are Unicode, in a table that PDFium reports as missing
