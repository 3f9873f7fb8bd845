"""Writes one shard. The output is a pure function of the job, so a job can run on any machine, or twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from foxing.core import InputError, Yields
from foxing.dataset.rows import Row, build_schema, estimate_row_bytes, to_row, to_table
from foxing.formats import MANIFEST, Shard
from foxing.recipes import Series
from foxing.runtime import InputMirror, compute_file_sha256, stage_storage_file
from foxing.sources import Item

_GROUP_ROWS = 100  # as the Hub advises for images
_GROUP_BYTES = 16_000_000  # a worker holds one row group at a time


@dataclass(frozen=True)
class ShardJob:
    directory: Path
    shard: Shard
    series: Series
    items: Sequence[Item | None]
    yields: Yields
    mirror: InputMirror | None = None


def write_shard(job: ShardJob) -> Shard:
    """Generate and write the samples of `job`, and return its shard with the size and the hash set."""
    schema = build_schema(job.yields)
    if job.mirror:
        job.mirror.fetch_files()
    if not (job.directory / MANIFEST).is_file():
        raise InputError(
            f"{job.directory}: a worker cannot access this directory; put it on storage that all machines share"
        )
    with (
        stage_storage_file(job.directory / job.shard.path) as staging_path,
        staging_path.open("wb") as file,
        _create_parquet_writer(file, schema) as writer,
    ):
        row_group = list[Row]()
        group_bytes = 0
        for index, item in zip(job.shard.indexes, job.items, strict=True):
            row_group.append(to_row(job.series.generate_sample(index, item)))
            group_bytes += estimate_row_bytes(row_group[-1])
            if len(row_group) == _GROUP_ROWS or group_bytes >= _GROUP_BYTES or index == job.shard.indexes[-1]:
                writer.write_table(to_table(row_group, schema))
                row_group = []
                group_bytes = 0
    return measure_shard(job.directory, job.shard)


def measure_shard(directory: Path, shard: Shard) -> Shard:
    """Return `shard` with the size and the SHA-256 of its file in the dataset `directory`."""
    return Shard(
        path=shard.path,
        size=(directory / shard.path).stat().st_size,
        sha256=compute_file_sha256(directory / shard.path),
    )


def _create_parquet_writer(file: object, schema: pa.Schema) -> pq.ParquetWriter:
    dictionary_columns = ["subset", *(f"regions.list.element.{name}" for name in ("kind", "label", "text"))]
    return pq.ParquetWriter(
        file,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=dictionary_columns,
        use_byte_stream_split=[
            f"regions.list.element.{name}.list.element.list.element" for name in ("polygon", "baseline")
        ],
        write_statistics=["id", "subset", "level", "source_id"],
        write_page_index=True,
    )
