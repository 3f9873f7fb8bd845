"""Finds copies among a recipe's versos, blank pages and backgrounds, and between these and the source's pages."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from foxing.core import Array, InputError
from foxing.formats import get_image_suffixes, read_frame, to_page_array
from foxing.sources import Page, UnitMember, compute_signature, find_units, group_copies


def group_files(digests: Mapping[Path, str], pages: Sequence[Page]) -> tuple[dict[Path, str], dict[Path, str]]:
    """For each file, a key that its copies share; and for each file that is a copy of a page, that page's name.

    Args:
        digests: Each file's SHA-256. Files that are not images are copies only if these are equal.
        pages: The source's pages.
    """
    images: dict[Path, UnitMember] = {}
    for path, digest in digests.items():
        if path.suffix.lower() in get_image_suffixes():
            with suppress(InputError):  # the source or the step that names the file reports it
                page = Page(path.name, compute_signature(_read_image(path), None), partial(_read_image, path))
                images[path] = UnitMember(page, page.signature.digest or digest, file_size=path.stat().st_size)
    if not images:
        return dict(digests), {}
    units = find_units(list(images.values()))
    keys = {**digests, **{path: unit.key for path, unit in zip(images, units, strict=True)}}
    image_pages = [member.page for member in images.values()]
    labels = group_copies([*pages, *image_pages], ["page"] * len(pages) + ["picture"] * len(images))
    page_names = {label: page.name for label, page in zip(labels, pages, strict=False)}
    image_labels = zip(images, labels[len(pages) :], strict=True)
    return keys, {path: page_names[label] for path, label in image_labels if label in page_names}


def _read_image(path: Path) -> Array:
    return to_page_array(read_frame(path)[0])
