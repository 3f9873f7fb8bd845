"""Reads the samples of a dataset without decoding their images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from foxing.core import Encoding, InputError, find_column_field
from foxing.dataset import Dataset, from_row
from foxing.formats import EncodedSample, encode_image


def read_encoded_samples(dataset: Dataset, masks_and_maps: bool) -> Iterator[EncodedSample]:
    """Yield the samples of `dataset`. Their masks and maps are read only if `masks_and_maps` is set."""
    # `from_row` decodes this single pixel in place of the image, whose bytes are passed through.
    placeholder = {"bytes": encode_image(np.zeros((1, 1), np.uint8))}
    for shard in dataset.shards:
        with dataset.open_shard(shard) as file:
            names = file.schema_arrow.names
            placeholder_column = pa.array([placeholder], file.schema_arrow.field("image").type)
            mask_keys = _map_columns_to_keys(names, Encoding.MASK)
            map_keys = _map_columns_to_keys(names, Encoding.ARRAY)
            decoded_names = [name for name in names if name not in ("image", *mask_keys, *map_keys)]
            selected_names = names if masks_and_maps else ["image", *decoded_names]
            for group_index in range(file.num_row_groups):
                for row in file.read_row_group(group_index, selected_names).to_batches(1):
                    blobs = {name: row[name][0].as_py() for name in row.schema.names if name not in decoded_names}
                    sample = from_row(row.select(decoded_names).append_column("image", placeholder_column))
                    yield replace(
                        EncodedSample.from_sample(sample),
                        id=validate_file_name(dataset, row["id"][0].as_py()),
                        png=blobs["image"]["bytes"],
                        masks={key: blobs[name]["bytes"] for name, key in mask_keys.items() if blobs.get(name)},
                        maps={key: blobs[name] for name, key in map_keys.items() if blobs.get(name)},
                    )


def validate_file_name(dataset: Dataset, sample_id: str) -> str:
    """Return `sample_id`. Raises `InputError` if it has a path separator, as in an untrusted `dataset` it may."""
    if "/" in sample_id or "\\" in sample_id:
        raise InputError(f"{dataset.directory}: the id {sample_id!r:.80} cannot be the name of a file")
    return sample_id


def _map_columns_to_keys(column_names: list[str], encoding: Encoding) -> dict[str, str]:
    """For each of `column_names` that has `encoding`, return its key in the mapping that the sample holds."""
    fields = {name: find_column_field(name) for name in column_names}
    return {
        name: name.removeprefix(field.column) for name, field in fields.items() if field and field.encoding is encoding
    }
