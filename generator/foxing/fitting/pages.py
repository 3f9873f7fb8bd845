"""Loads the pages to measure from scans, a dataset, a recipe or samples."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from foxing.core import InputError, Sample
from foxing.dataset import Dataset, open_dataset, select_evenly_spaced_indexes
from foxing.fitting.layout import TextLayout, UnmeasurablePageError, analyse_layout
from foxing.formats import MANIFEST, read_original_name
from foxing.recipes import Stream, find_built_in_recipes
from foxing.recipes.stream import stream
from foxing.runtime import Progress
from foxing.sources import Item, build_scan_inventory

PageInput = str | os.PathLike[str] | Sequence[Sample]
"""Scans (a directory, an image or a PDF), a dataset directory, a recipe, or samples."""


def describe_page_input(pages: PageInput) -> str:
    """Return a name for `pages` to use in messages."""
    return str(pages) if isinstance(pages, str | os.PathLike) else "the samples"


def load_pages(
    pages: PageInput, max_count: int, progress: Progress | None = None, *, by_unit: bool = False
) -> Iterator[Sample]:
    """Yield evenly spaced pages. Each has an `id`, and a `source_id` that it shares with its copies.

    Args:
        pages: The collection.
        max_count: The maximum number of pages.
        progress: Called with the number of pages loaded and the total.
        by_unit: Whether scans of one split unit, such as the pages of a document, also share a `source_id`.
    """
    for index, read_page in enumerate(readers := _create_page_readers(pages, max_count, by_unit)):
        if progress:
            progress(index, len(readers))
        name = (sample := read_page()).id or f"page {index + 1}"
        yield replace(sample, id=name, source_id=sample.source_id or name)


def load_text_pages(
    pages: PageInput, max_count: int, progress: Progress | None = None
) -> Iterator[tuple[Sample, TextLayout]]:
    """Like `load_pages`, but yield only the pages with text lines, each with its layout.

    The other pages are logged as warnings, or raised as an `InputError` if no page has text.
    """
    errors = []
    has_text_page = False
    for sample in load_pages(pages, max_count, progress):
        try:
            layout = analyse_layout(sample.image)
        except UnmeasurablePageError as error:
            errors.append(f"{sample.id}: {error}")
            continue
        has_text_page = True
        yield sample, layout
    if not has_text_page:
        raise InputError(*errors or [f"{describe_page_input(pages)}: there are no pages"])
    for message in errors:
        logging.getLogger("foxing").warning(f"{message}; it is left out")


def _create_page_readers(pages: PageInput, max_count: int, by_unit: bool) -> list[Callable[[], Sample]]:
    samples: Sequence[Sample] | Dataset | Stream
    if not isinstance(pages, str | os.PathLike):
        samples = pages
    elif ((path := Path(pages)) / MANIFEST).is_file():
        samples = open_dataset(path)
    elif path.suffix == ".toml" or (not path.exists() and str(pages) in find_built_in_recipes()):
        samples = stream(pages, split="all", count=max_count)
    else:
        return _create_scan_readers(path, max_count, by_unit)
    return [partial(samples.__getitem__, index) for index in select_evenly_spaced_indexes(len(samples), max_count)]


def _create_scan_readers(path: Path, max_count: int, by_unit: bool) -> list[Callable[[], Sample]]:
    inventory = build_scan_inventory([path], {})
    for note in inventory.notes:
        logging.getLogger("foxing").info(note)
    items = inventory.items
    files = {item.content.name: item.content.files.image for item in items}

    def read_page(item: Item) -> Sample:
        sample: Sample = item.content.read_sample()
        source = item.unit if by_unit else item.content.name
        return replace(sample, id=item.content.name, source_id=read_original_name(files[source]) or source)

    return [partial(read_page, items[index]) for index in select_evenly_spaced_indexes(len(items), max_count)]
