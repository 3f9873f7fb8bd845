"""Plain files: each image with its sidecar files, as the `scans` source reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar

from foxing.dataset import Dataset
from foxing.exporters.categories import find_categories
from foxing.exporters.per_sample import PerSampleExporter
from foxing.formats import PAGE_KINDS, EncodedSample, is_partial_line_image, iter_sidecar_files


class FilesExporter(PerSampleExporter):
    """Each image with all its ground truth in sidecar files: PAGE, text, masks, maps and JSON."""

    name: ClassVar[str] = "files"
    writes_masks_and_maps: ClassVar[bool] = True

    def select_categories(self, dataset: Dataset, kinds: Sequence[str]) -> list[str]:
        """By default, the JSON file lists regions only if the PAGE file cannot hold them all."""
        categories = find_categories(dataset, kinds, require_regions=False)
        return categories.requested or ([] if set(categories.default) <= set(PAGE_KINDS) else categories.default)

    def encode_files(self, sample: EncodedSample, categories: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        # Trainers use a text file beside a line image as its label. The PAGE file still holds the legible words.
        if is_partial_line_image(sample.regions, sample.text):
            sample = replace(sample, text=None)
        return iter_sidecar_files(sample, sample.id, categories)
