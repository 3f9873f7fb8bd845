"""Stores the text that a degradation added, such as a stamp, in PAGE, ALTO and hOCR.

None of these formats has an element for text that is no part of the transcription. A comment in the page element
is valid in all three, and is invisible to trainers.
"""

import json
from urllib.parse import quote, unquote

from lxml import etree

from foxing.core import InputError, Region, RegionKind, Regions
from foxing.ground_truth import find_added_text_rows

_PREFIX = "foxing:added_text "


def write_added_text(page: etree._Element, regions: Regions) -> None:
    """Replace the comments in the element `page` by one for each added text in `regions`."""
    for comment in _find_comments(page):
        page.remove(comment)
    for row in find_added_text_rows(regions).tolist():
        polygon = regions.polygons[row].astype(float).round(1).tolist()
        record = json.dumps({"text": regions.text[row], "label": regions.label[row], "polygon": polygon})
        # A comment cannot contain two adjacent hyphens.
        page.append(etree.Comment(_PREFIX + quote(record, safe=' ",:[]{}').replace("-", "%2D")))


def read_added_text(page: etree._Element) -> Regions:
    """Return an ignored region for each comment that `write_added_text` put in the element `page`."""
    regions = []
    for comment in _find_comments(page):
        try:
            record = json.loads(unquote((comment.text or "").removeprefix(_PREFIX)))
            label = record["label"] and str(record["label"])
            regions.append(
                Region(RegionKind.DARK_SPOT, record["polygon"], text=str(record["text"]), label=label, ignore=True)
            )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"line {comment.sourceline}: the {_PREFIX}comment is malformed: {error}") from None
    return Regions.from_roots(regions)


def _find_comments(page: etree._Element) -> list[etree._Element]:
    return [comment for comment in page.iterchildren(etree.Comment) if (comment.text or "").startswith(_PREFIX)]
