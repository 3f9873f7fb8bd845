"""A sample as plain files: a PNG, with its ground truth in sidecar files that the `scans` source reads."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foxing.core import Sample
from foxing.formats.encoded_sample import EncodedSample
from foxing.formats.markup.document import PAGE_KINDS
from foxing.formats.object_annotations import extract_objects
from foxing.formats.page_xml.writer import write_page
from foxing.formats.png import decode_mask, encode_mask
from foxing.formats.text import open_bytes
from foxing.ground_truth import find_added_text_rows
from foxing.runtime import write_file_atomically

_OUTPUT_INDEX_NAME = ".foxing-results"
_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk
_SOFTWARE = b"tEXtSoftware\0foxing"
_SOFTWARE_CHUNK = (len(_SOFTWARE) - 4).to_bytes(4) + _SOFTWARE + zlib.crc32(_SOFTWARE).to_bytes(4)
_MASK_SUFFIXES = {"ink": "_gt.png", "labels": "_mask.png"}


def encode_sample_files(sample: Sample, stem: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file of `sample`, with names that start with `stem`.

    Only the masks that `scans` reads are included.
    """
    masks = {name: mask for name, mask in sample.masks.items() if name in _MASK_SUFFIXES}
    for name, content in iter_sidecar_files(EncodedSample.from_sample(replace(sample, masks=masks)), stem):
        chunk = _SOFTWARE_CHUNK if name == f"{stem}.png" else b""
        yield name, content[:_PNG_HEADER_BYTES] + chunk + content[_PNG_HEADER_BYTES:]


def is_written_by_foxing(image: Path) -> bool:
    """Whether `image` is a PNG file from `encode_sample_files`, under any name and with or without its other files."""
    with image.open("rb") as file:
        return file.read(_PNG_HEADER_BYTES + len(_SOFTWARE_CHUNK)).endswith(_SOFTWARE_CHUNK)


def iter_sidecar_files(sample: EncodedSample, stem: str, categories: Sequence[str] = ()) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each file of `sample`. The JSON file lists the regions of `categories`."""
    yield f"{stem}.png", sample.png
    if not set(sample.regions.kind).isdisjoint(PAGE_KINDS) or len(find_added_text_rows(sample.regions)):
        yield f"{stem}.xml", write_page(f"{stem}.png", sample.size, sample.regions)
    if sample.text is not None:
        yield f"{stem}.txt", f"{sample.text}\n".encode()
    for name, png in sample.masks.items():
        # Ink is black, by the convention of binarisation contests.
        yield (
            stem + _MASK_SUFFIXES.get(name, f".{name}_mask.png"),
            encode_mask(decode_mask(png) == 0) if name == "ink" else png,
        )
    for name, array in sample.maps.items():
        yield f"{stem}.{name}.npy", array
    region_entries = (
        {"regions": [annotation.to_dict() for annotation in extract_objects(sample, categories)]} if categories else {}
    )
    metadata_json = json.dumps(
        {**sample.metadata, **region_entries}, indent=None if region_entries else 2, ensure_ascii=False
    )
    yield f"{stem}.json", metadata_json.encode()


def read_original_name(image: Path) -> str | None:
    """Return the name of the page from which foxing made `image`, if its JSON sidecar records one."""
    with suppress(OSError, ValueError, RecursionError):  # it may be any other program's file
        match json.loads(image.with_suffix(".json").read_bytes()):
            case {"source": str(name), "history": list()}:
                return name
    return None


def read_output_index(directory: Path) -> set[Path]:
    """Return the files under `directory` that `foxing degrade` has written, or was about to write."""
    if not (directory / _OUTPUT_INDEX_NAME).is_file():
        return set()
    with open_bytes(directory / _OUTPUT_INDEX_NAME) as index_bytes:
        return {directory / os.fsdecode(name) for name in index_bytes.split(b"\0") if name}


def write_output_index(directory: Path, files: Iterable[Path]) -> None:
    """Record `files` as the outputs in `directory`. The separator is NUL, since a name may contain any other byte."""
    names = sorted(file.relative_to(directory).as_posix() for file in files)
    write_file_atomically(directory / _OUTPUT_INDEX_NAME, b"\0".join(map(os.fsencode, names)))


def list_sidecar_names(stem: str, maps: Iterable[str]) -> list[str]:
    """Return every file name that `foxing degrade` may use for the page `stem`, given the names of its `maps`."""
    suffixes = (
        ".png",
        ".xml",
        ".hocr",
        ".txt",
        ".gt.txt",
        *_MASK_SUFFIXES.values(),
        ".json",
        *(f".{name}.npy" for name in maps),
    )
    return [stem + suffix for suffix in suffixes]
