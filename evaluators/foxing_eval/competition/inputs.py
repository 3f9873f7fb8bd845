"""Writes the public test rows: an id and an image. They are sorted by id, which is random and so hides the subsets."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from foxing.core import Size, Yields
from foxing.dataset import Dataset, build_schema, read_encoded_images
from foxing.formats import encode_image
from foxing.runtime import open_atomic_path
from foxing_eval.tasks import Task

_ROW_GROUP_BYTES = 16_000_000
_ROW_GROUP_ROWS = 100
_ROW_GROUPS_PER_FILE = 20


def write_inputs(dataset: Dataset, task: Task, public: Path, phase: str) -> tuple[dict[str, Size], list[str]]:
    """Write a phase's test inputs as Parquet files. Return the image size for each id, and the file names.

    Args:
        dataset: The phase's private dataset.
        task: The task, which may derive several inputs from one sample.
        public: The competition's public directory.
        phase: The phase's name.
    """
    full_schema = build_schema(Yields())
    schema = pa.schema([full_schema.field("id"), full_schema.field("image")], full_schema.metadata)
    file_names = list[str]()
    with _open_input_table(dataset, task) as sql:
        png_headers = sql.execute("select id, substr(image, 1, 24) from asked order by id")
        sizes = {name: _parse_png_size(header) for name, header in png_headers}
        max_image_bytes = sql.execute("select max(length(image)) from asked").fetchone()[0]
        rows = sql.execute("select * from asked order by id")
        group_row_count = min(_ROW_GROUP_BYTES // max_image_bytes + 1, _ROW_GROUP_ROWS)
        for file_index in range(-(-len(sizes) // (group_row_count * _ROW_GROUPS_PER_FILE))):
            file_names.append(f"test/{phase}-{file_index:05d}.parquet")
            with (
                open_atomic_path(public / file_names[-1]) as partial,
                pq.ParquetWriter(partial, schema, use_dictionary=False, write_statistics=["id"]) as writer,
            ):
                for batch in islice(iter(lambda: rows.fetchmany(group_row_count), []), _ROW_GROUPS_PER_FILE):
                    records = [{"id": name, "image": {"bytes": image}} for name, image in batch]
                    writer.write_table(pa.Table.from_pylist(records, schema))
    return sizes, file_names


def measure_inputs(dataset: Dataset, task: Task) -> dict[str, Size]:
    """Return the size of each image that `write_inputs` would write for `dataset` and `task`, sorted by id."""
    return dict(sorted((name, _parse_png_size(png)) for name, png in _iterate_task_inputs(dataset, task)))


def read_sorted_inputs(dataset: Dataset, task: Task) -> Iterator[tuple[str, bytes]]:
    """Yield the ids and PNG files that `write_inputs` would write for `dataset` and `task`, in the same order."""
    with _open_input_table(dataset, task) as sql:
        yield from sql.execute("select id, image from asked order by id")


@contextmanager
def _open_input_table(dataset: Dataset, task: Task) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect("")) as sql:  # on disk, so that any number can be sorted
        sql.execute("create table asked (id text primary key, image blob)")
        sql.executemany("insert into asked values (?, ?)", _iterate_task_inputs(dataset, task))
        yield sql


def _parse_png_size(png: bytes) -> Size:
    width, height = struct.unpack_from(">II", png, 16)
    return width, height


def iterate_stored_images(dataset: Dataset) -> Iterator[tuple[str, bytes]]:
    """Yield the id and PNG file of each sample in `dataset`."""
    for shard in dataset.shards:
        with dataset.open_shard(shard) as file:
            yield from read_encoded_images(file)


def _iterate_task_inputs(dataset: Dataset, task: Task) -> Iterator[tuple[str, bytes]]:
    """Yield the id and PNG file of each input. If a sample has several, each id gets the task's suffix."""
    if not task.has_multiple_questions:
        yield from iterate_stored_images(dataset)
        return
    for sample in (decode() for decode in dataset.iter_decoders(task.columns)):
        for question in task.iter_questions(sample):
            system_input: Any = question.input
            yield f"{sample.id}{question.id_suffix}", encode_image(getattr(system_input, "image", system_input))
