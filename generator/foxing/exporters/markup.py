"""PAGE, ALTO and hOCR: for each sample, an image and one annotation file."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from foxing.core import InputError
from foxing.dataset import Dataset
from foxing.exporters.categories import find_categories
from foxing.exporters.per_sample import PerSampleExporter
from foxing.formats import PAGE_KINDS, EncodedSample, write_alto, write_hocr, write_page

_log = logging.getLogger("foxing")


class MarkupExporter(PerSampleExporter):
    """The base class of the XML layouts, which hold a fixed set of region kinds."""

    ground_truth_columns: ClassVar[tuple[str, ...]] = ("regions", "text")
    accepts_kinds: ClassVar[bool] = False
    suffix: ClassVar[str] = ".xml"

    @abstractmethod
    def encode_annotation(self, image_name: str, sample: EncodedSample) -> bytes:
        """Return the annotation file of `sample`, whose image is in the file `image_name`."""

    def select_categories(self, dataset: Dataset, kinds: Sequence[str]) -> list[str]:
        categories = find_categories(dataset, kinds, require_regions=True)
        if set(categories.available).isdisjoint(PAGE_KINDS):
            raise InputError(
                f"{dataset.directory}: has no regions of the kinds that {self.name} holds; try 'coco' or 'files'"
            )
        if omitted := [kind for kind in categories.default if kind not in PAGE_KINDS]:
            _log.warning(f"{self.name} cannot represent {', '.join(omitted)}; 'coco' and 'files' keep them")
        return categories.default or categories.available

    def encode_files(self, sample: EncodedSample, categories: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        image_name = f"{sample.id}.png"
        return [(image_name, sample.png), (sample.id + self.suffix, self.encode_annotation(image_name, sample))]


class PageExporter(MarkupExporter):
    """A PAGE XML file beside each image."""

    name: ClassVar[str] = "page"

    def encode_annotation(self, image_name: str, sample: EncodedSample) -> bytes:
        return write_page(image_name, sample.size, sample.regions)


class AltoExporter(MarkupExporter):
    """An ALTO file beside each image."""

    name: ClassVar[str] = "alto"

    def encode_annotation(self, image_name: str, sample: EncodedSample) -> bytes:
        return write_alto(image_name, sample.size, sample.regions)


class HocrExporter(MarkupExporter):
    """An hOCR file beside each image."""

    name: ClassVar[str] = "hocr"
    suffix: ClassVar[str] = ".hocr"

    def encode_annotation(self, image_name: str, sample: EncodedSample) -> bytes:
        return write_hocr(image_name, sample.size, sample.regions)
