"""Opens PDF files and renders their pages with PDFium."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, InputError, Size

_LOCK = threading.Lock()  # PDFium allows one call at a time, even on different documents


@contextmanager
def open_document(path: Path) -> Iterator[Any]:
    """The `PdfDocument` at `path`, under PDFium's lock. Raises `InputError` if it cannot be read."""
    import pypdfium2 as pdfium

    try:
        with _LOCK, path.open("rb") as file, closing(pdfium.PdfDocument(file)) as document:
            yield document
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise InputError(f"{path}: is encrypted; save a copy that opens without a password") from error
        raise InputError(f"{path}: not a PDF, or a damaged one") from error


def render_page(page: Any, size: Size, grey: bool = False) -> Array:
    """`page` with its annotations, at `size` pixels: RGB, or one channel if `grey`."""
    from pypdfium2 import raw

    pixels = np.full((size[1], size[0], 3), 255, np.uint8)
    bitmap = raw.FPDFBitmap_CreateEx(*size, raw.FPDFBitmap_BGR, pixels.ctypes.data_as(ctypes.c_void_p), 3 * size[0])
    raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, *size, 0, raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER)
    raw.FPDFBitmap_Destroy(bitmap)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if grey else pixels


def compute_page_matrix(page: Any, size: Size) -> Array:
    """The 2×3 matrix from the user space of `page` to an image of `size`. It includes the rotation and crop box."""
    from pypdfium2 import raw

    corners = [(0, 0), (size[0], 0), (0, size[1])]
    points = []
    x = ctypes.c_double()
    y = ctypes.c_double()
    for corner in corners:
        raw.FPDF_DeviceToPage(page, 0, 0, *size, 0, *corner, x, y)
        points.append((x.value, y.value, 1))
    return np.asarray(np.linalg.lstsq(np.array(points), np.array(corners, float))[0].T)


def flatten_annotations(page: Any) -> bool:
    """Move the displayed form fields and annotations of `page` into its content, in memory only.

    Returns whether the content changed, in which case the page must be loaded again.
    """
    from pypdfium2 import raw

    has_appearances = False
    for index in reversed(range(raw.FPDFPage_GetAnnotCount(page))):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        is_link = raw.FPDFAnnot_GetSubtype(annotation) in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
        is_hidden = raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_NOVIEW | raw.FPDF_ANNOT_FLAG_HIDDEN)
        raw.FPDFPage_CloseAnnot(annotation)
        if is_hidden:
            raw.FPDFPage_RemoveAnnot(page, index)  # flattening ignores the NoView flag
        elif not is_link:
            has_appearances = True
    if not has_appearances:
        return False
    bounds = page.get_bbox()  # flattening ignores boxes that are inherited from the page tree
    page.set_mediabox(*bounds)
    page.set_cropbox(*bounds)
    return bool(raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS)
