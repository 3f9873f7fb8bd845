"""PDF: a page as an image, with the text that is visible on it."""

from foxing.formats.pdf.reader import DPI, OCR_LAYER, count_pdf_pages, has_ocr_layer, is_pdf, read_pdf
from foxing.formats.pdf.transcription import align_transcription

__all__ = ["DPI", "OCR_LAYER", "align_transcription", "count_pdf_pages", "has_ocr_layer", "is_pdf", "read_pdf"]
