"""WebDataset: tar files in which the members of a sample share a name up to the first dot."""

import json
import logging
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from foxing.dataset import Dataset
from foxing.exporters.base import Exporter, ExportJob
from foxing.exporters.categories import find_categories
from foxing.exporters.encoded_rows import read_encoded_samples
from foxing.formats import EncodedSample, extract_objects, is_partial_line_image

SHARD_BYTES = 250_000_000
_SHARD_SAMPLES = 10_000

_log = logging.getLogger("foxing")


class WebDatasetExporter(Exporter):
    """WebDataset tar shards, with all ground truth."""

    name: ClassVar[str] = "webdataset"

    def select_categories(self, dataset: Dataset, kinds: Sequence[str]) -> list[str]:
        categories = find_categories(dataset, kinds, require_regions=False)
        return categories.requested or categories.default

    def write_dataset(self, job: ExportJob) -> None:
        for split in job.dataset.splits:
            samples = job.track_progress(read_encoded_samples(job.dataset.where(split), masks_and_maps=True))
            _write_split(_drop_partial_line_images(samples, split), split, job.categories, job.output_directory)


def _drop_partial_line_images(samples: Iterable[EncodedSample], split: str) -> Iterator[EncodedSample]:
    """WebDataset readers expect the same members in every sample, so one cannot be written without its `txt`."""
    dropped_count = 0
    for sample in samples:
        if is_partial_line_image(sample.regions, sample.text):
            dropped_count += 1
        else:
            yield sample
    if dropped_count:
        _log.warning(f"{dropped_count} line image(s) of the {split} split have an ignored word, and are omitted")


def _write_split(
    samples: Iterable[EncodedSample], split: str, categories: Sequence[str], output_directory: Path
) -> None:
    (output_directory / split).mkdir()
    remaining_samples = iter(samples)
    for shard_index, first in zip(count(), remaining_samples, strict=False):
        with tarfile.open(
            output_directory / split / f"{split}-{shard_index:06d}.tar", "w", format=tarfile.PAX_FORMAT
        ) as tar:
            for sample_count, sample in enumerate(chain([first], remaining_samples), 1):
                for extension, content in _iter_members(sample, categories):
                    member = tarfile.TarInfo(f"{sample.key}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, BytesIO(content))
                if sample_count == _SHARD_SAMPLES or tar.offset >= SHARD_BYTES:
                    break


def _iter_members(sample: EncodedSample, categories: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    yield "png", sample.png
    if sample.text is not None:
        yield "txt", sample.text.encode()
    regions = [annotation.to_dict() for annotation in extract_objects(sample, categories)]
    # Hugging Face's loader needs one schema for all samples, so values with variable keys become JSON strings.
    serialized = {
        name: json.dumps(sample.metadata[name], ensure_ascii=False)
        for name in ("history", "reasons")
        if name in sample.metadata
    }
    yield (
        "json",
        json.dumps({"id": sample.id, **sample.metadata, **serialized, "regions": regions}, ensure_ascii=False).encode(),
    )
    yield from ((f"mask_{name}.png", png) for name, png in sample.masks.items())
    yield from ((f"map_{name}.npy", array) for name, array in sample.maps.items())
