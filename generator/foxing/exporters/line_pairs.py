"""The training pairs of Tesseract and kraken: an image of one line, and its text in a .gt.txt file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

import numpy as np

from foxing.core import Array, RegionKind
from foxing.dataset import Dataset
from foxing.exporters.per_sample import PerSampleExporter
from foxing.formats import EncodedSample, decode_image, encode_image
from foxing.imaging import RegionExtractor, get_complete_text

_MIN_LINE_AREA_FRACTION = 0.2  # an image whose only line covers this fraction of it is not cropped
_MAX_CHARACTER_DENSITY = 8  # characters per square of the image's height; more means a page without line breaks


class LinePairsExporter(PerSampleExporter):
    """A cropped image and a .gt.txt file for each line of text, to train Tesseract or kraken."""

    name: ClassVar[str] = "lines"
    ground_truth_columns: ClassVar[tuple[str, ...]] = ("regions", "text")
    accepts_kinds: ClassVar[bool] = False

    def select_categories(self, dataset: Dataset, kinds: Sequence[str]) -> list[str]:
        return []

    def encode_files(self, sample: EncodedSample, categories: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        return iter_line_files(sample)


def iter_line_files(sample: EncodedSample) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of the two files for each fully legible line of `sample`."""
    regions = sample.regions
    boxes = sample.regions.polygons.compute_boxes()
    line_rows = np.flatnonzero(regions.kind == RegionKind.LINE).tolist()
    texts = {row: text for row in line_rows if (text := get_complete_text(regions, row))}
    if not line_rows:
        is_plausible_line = len(sample.text or "") <= _MAX_CHARACTER_DENSITY * (1 + sample.size[0] / sample.size[1])
        if sample.text and is_plausible_line and "\n" not in sample.text and not regions.ignore.any():
            yield from _iter_pair_files(sample.key, sample.png, sample.text)
    elif len(line_rows) == len(texts) == 1 and _is_line_image(sample, boxes[line_rows[0]]):
        yield from _iter_pair_files(sample.key, sample.png, texts[line_rows[0]])
    elif texts:
        extractor = RegionExtractor(decode_image(sample.png), regions)
        for line_number, row in enumerate(line_rows, 1):
            if row in texts and (crop := extractor.extract_region(row)):
                yield from _iter_pair_files(f"{sample.key}-{line_number:03d}", encode_image(crop.image), texts[row])


def _is_line_image(sample: EncodedSample, box: Array) -> bool:
    """Whether the line in `box` is all that the image shows. An ignored region, such as a stamp, is more text."""
    return not sample.regions.ignore.any() and bool(
        np.prod((box[2:] - box[:2]) / sample.size) >= _MIN_LINE_AREA_FRACTION
    )


def _iter_pair_files(stem: str, png: bytes, text: str) -> Iterator[tuple[str, bytes]]:
    yield f"{stem}.png", png
    yield f"{stem}.gt.txt", f"{text}\n".encode()
