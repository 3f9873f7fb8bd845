"""The base class of the layouts in which each sample has its own files, in the directory of its split."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from foxing.core import InputError
from foxing.dataset import Dataset
from foxing.exporters.base import Exporter, ExportJob
from foxing.exporters.encoded_rows import read_encoded_samples
from foxing.formats import EncodedSample
from foxing.runtime import choose_worker_count, map_unordered_jobs, open_process_pool

_SAMPLES_PER_WORKER = 60  # exporting fewer takes less time than starting a process


class PerSampleExporter(Exporter):
    """Exports the shards in parallel."""

    writes_masks_and_maps: ClassVar[bool] = False

    @abstractmethod
    def encode_files(self, sample: EncodedSample, categories: Sequence[str]) -> Iterable[tuple[str, bytes]]:
        """Return the name and the content of each file of `sample`, given the selected `categories`."""

    def write_dataset(self, job: ExportJob) -> None:
        dataset = job.dataset
        shard_jobs = (
            _ShardJob(self, replace(dataset, shards=[shard]), job.categories, job.output_directory / shard.split)
            for shard in dataset.shards
        )
        worker_count = choose_worker_count(job.workers, len(dataset.shards), len(dataset) // _SAMPLES_PER_WORKER)
        with open_process_pool(worker_count) as pool:
            for sample_count in map_unordered_jobs(_export_shard, shard_jobs, pool, max_pending=2 * worker_count):
                job.advance_progress(sample_count)
        if not any(job.output_directory.iterdir()):
            raise InputError(f"{dataset.directory}: has no transcribed lines that are fully visible")


@dataclass(frozen=True)
class _ShardJob:
    exporter: PerSampleExporter
    shard: Dataset
    categories: Sequence[str]
    split_directory: Path


def _export_shard(job: _ShardJob) -> int:
    """Write the files of `job.shard`, and return its sample count."""
    for sample in read_encoded_samples(job.shard, job.exporter.writes_masks_and_maps):
        for name, content in job.exporter.encode_files(sample, job.categories):
            job.split_directory.mkdir(exist_ok=True)
            (job.split_directory / name).write_bytes(content)
    return len(job.shard)
