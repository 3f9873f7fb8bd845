"""Reads the test images of a competition's public part, which have an id and no ground truth."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from foxing.core import InputError
from foxing.dataset.read import Dataset


def read_phase_inputs(public: Dataset, phase: str) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the PNG bytes of each input of `phase` in the dataset `public`.

    The files are listed from the manifest, so that one which was not downloaded raises `InputError`.
    """
    for path in (public.directory / name for name in public.manifest.extras if name.startswith(f"test/{phase}-")):
        try:
            with path.open("rb") as file:
                yield from read_encoded_images(pq.ParquetFile(file))
        except (OSError, KeyError, pa.ArrowException) as error:
            raise InputError(f"{path}: cannot be read ({getattr(error, 'strerror', error)}); fetch it again") from error


def read_encoded_images(file: pq.ParquetFile) -> Iterator[tuple[str, bytes]]:
    """Yield the id and the PNG bytes of each row of `file`."""
    for group_index in range(file.num_row_groups):
        rows = file.read_row_group(group_index, ["id", "image"]).to_pylist()
        yield from ((row["id"], row["image"]["bytes"]) for row in rows)
