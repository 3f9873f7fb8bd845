"""Reads one page of a PDF as an image with its blocks, lines and words."""

from contextlib import closing
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, InputError, Regions, Size, get_image_size, validate_image_size
from foxing.formats.images import MAX_PAGES
from foxing.formats.pdf.clusters import apply_actual_text, merge_cluster_parts
from foxing.formats.pdf.content import read_content, read_structure_order
from foxing.formats.pdf.document import compute_page_matrix, flatten_annotations, open_document, render_page
from foxing.formats.pdf.extraction import extract_glyphs
from foxing.formats.pdf.layout import build_regions
from foxing.formats.pdf.lettering import find_lettering
from foxing.formats.pdf.ocr import is_mostly_invisible, is_scan, snap_to_ink
from foxing.formats.pdf.visibility import measure_ink
from foxing.imaging import analyse_ink

DPI = 300.0
OCR_LAYER = "ocr-layer"
"""The label of blocks whose text was recognised from a scan."""
_POINTS_PER_INCH = 72


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == ".pdf"


def count_pdf_pages(path: Path) -> int:
    """The number of pages in the PDF at `path`."""
    with open_document(path) as document:
        if len(document) > MAX_PAGES:
            raise InputError(f"{path}: exceeds the limit of {MAX_PAGES:,} pages in a file; split it")
        return len(document)


def read_pdf(path: Path, page: int, dpi: float, text: bool = True, ocr_layer: bool = False) -> tuple[Array, Regions]:
    """The page with index `page` as a viewer shows it at `dpi`, grey unless it has colour, and its text regions.

    There are no regions if `text` is false. The invisible text of a scan is read only if `ocr_layer` is true.
    """
    with open_document(path) as document:
        with closing(document[page]) as pdf_page:
            size = _get_size(pdf_page, dpi)
            validate_image_size(size, f"{path}, page {page + 1}, at {dpi:g} dpi")
            colour = render_page(pdf_page, size)
            red, green, blue = cv2.split(colour)
            image = red if np.array_equal(red, green) and np.array_equal(red, blue) else colour
            if not text:
                return image, Regions.from_roots()
            if not flatten_annotations(pdf_page):
                return image, _read_regions(pdf_page, image, ocr_layer)
        with closing(document[page]) as flattened:
            return image, _read_regions(flattened, render_page(flattened, size, grey=image.ndim == 2), ocr_layer)


def has_ocr_layer(path: Path, page: int) -> bool:
    """Whether the page with index `page` of the PDF at `path` is a scan with invisible text."""
    with open_document(path) as document, closing(document[page]) as pdf_page:
        size = _get_size(pdf_page, 800 * _POINTS_PER_INCH / max(1, *pdf_page.get_size()))
        matrix = compute_page_matrix(pdf_page, size)
        content = read_content(pdf_page, matrix)
        if not content.texts or not is_scan(content.images, size):
            return False
        glyphs = extract_glyphs(pdf_page, content.texts, matrix, size)
        measure_ink(pdf_page, render_page(pdf_page, size), content.texts, glyphs)
        return is_mostly_invisible(glyphs)


def _get_size(page: Any, dpi: float) -> Size:
    width, height = (max(1, round(side * dpi / _POINTS_PER_INCH)) for side in page.get_size())
    return width, height


def _read_regions(page: Any, image: Array, ocr_layer: bool) -> Regions:
    size = get_image_size(image)
    matrix = compute_page_matrix(page, size)
    content = read_content(page, matrix)
    glyphs = extract_glyphs(page, content.texts, matrix, size)
    if not glyphs:
        return Regions.from_roots()
    background, text_pixel_count = measure_ink(page, image, content.texts, glyphs)
    glyphs = merge_cluster_parts(apply_actual_text(glyphs, content.texts))
    order = read_structure_order(page)
    ranks = {
        index: order[text_object.marks.content_id]
        for index, text_object in enumerate(content.texts)
        if text_object.marks.content_id in order
    }
    if is_scan(content.images, size):
        if is_mostly_invisible(glyphs):
            return (
                build_regions(snap_to_ink(glyphs, analyse_ink(background).mask), ranks, OCR_LAYER)
                if ocr_layer
                else Regions.from_roots()
            )
        if np.count_nonzero(analyse_ink(background).mask) > 3 * text_pixel_count:
            return Regions.from_roots()  # a library's stamp on a scan is not the page's transcription
    if content.images or content.has_paths:
        glyphs += find_lettering(background, glyphs)
    return build_regions(glyphs, ranks)
