"""Detects whether an annotation file is PAGE, ALTO or hOCR, and reads it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from foxing.core import InputError, Size
from foxing.formats.alto.reader import AltoDocument
from foxing.formats.hocr.reader import HocrDocument, parse_hocr
from foxing.formats.markup.document import MarkupDocument, PageAnnotation
from foxing.formats.markup.xml_tree import get_local_name, parse_xml
from foxing.formats.page_xml.reader import PageXmlDocument
from foxing.formats.text import cache_large_files, decode_text, open_bytes, prefix_errors_with_path

_HTML_SUFFIXES = (".hocr", ".html", ".htm", ".xhtml")
ANNOTATION_SUFFIXES = (".xml", ".alto", *_HTML_SUFFIXES)
FORMAT_PRIORITY = (PageXmlDocument, AltoDocument, HocrDocument)
"""If a scan has several annotations, the earliest format is used."""

_CLASSES_BY_ROOT_TAG: dict[str, type[MarkupDocument]] = {"PcGts": PageXmlDocument, "alto": AltoDocument}
_FIRST_TAG = re.compile(rb"\A(?:\xef\xbb\xbf)?(?:\s|<!--.*?-->|<\?.*?>|<!.*?>|]>)*+<(\w+)", re.S)
_OCR_CLASS = re.compile(r"""(?i:class)\s*=\s*["']?[^"'>]{0,200}\bocrx?_(page|line|word)""")


def read_annotation(path: Path, size: Size | None = None) -> PageAnnotation | None:
    """Read the one page in the file at `path`. Returns None for any other file format.

    Args:
        path: A PAGE, ALTO or hOCR file.
        size: The image's size, to which units other than pixels are scaled. A file in pixels keeps its declared
            size, so that the caller can detect that it belongs to another image.
    """
    if not (pages := read_markup_documents(path)):
        return None
    with prefix_errors_with_path(path):
        if len(pages) > 1:
            raise InputError(f"has {len(pages)} pages, where one is expected")
        page = pages[0].read_page()
        if size is None:
            return page
        return (page if all(page.size) else replace(page, size=size)) if page.in_pixels else page.scale_to_size(size)


@cache_large_files
def read_markup_documents(path: Path) -> Sequence[MarkupDocument]:
    """Return a document for each page in the file at `path`, or none for any other file format.

    The documents are cached, so modify only a copy.
    """
    with open_bytes(path) as data:
        suffix = path.suffix.lower()
        first_tag = _FIRST_TAG.search(data[:4000])
        if suffix in _HTML_SUFFIXES or (first_tag and first_tag[1].lower() in (b"html", b"div")):
            if not (text := decode_text(data)).strip() and suffix == ".hocr":
                raise InputError("it is empty")
            return HocrDocument.split_pages(parse_hocr(text)) if _OCR_CLASS.search(text) else []
        tree = parse_xml(data, _CLASSES_BY_ROOT_TAG) if first_tag or suffix in ANNOTATION_SUFFIXES else None
        return [] if tree is None else _CLASSES_BY_ROOT_TAG[get_local_name(tree.getroot())].split_pages(tree)
