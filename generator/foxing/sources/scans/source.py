"""The plug-in for the user's scans and their ground truth files."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, StringConstraints

from foxing.core import Array, InputError, RegionKind, Sample, Yields
from foxing.formats import DPI, OCR_LAYER, MarkupDocument, is_pdf, is_written_by_foxing, read_original_name
from foxing.runtime import compute_file_sha256
from foxing.sources.base import Inventory, Item, Source
from foxing.sources.scans.discovery import MAX_DPI, MIN_DPI, discover_scans
from foxing.sources.scans.duplicates.grouping import Page
from foxing.sources.scans.duplicates.signature import Signature, compute_signature
from foxing.sources.scans.masks import MaskEncoding
from foxing.sources.scans.matching import UNNAMED_MASK, ScanFiles, normalise_name
from foxing.sources.scans.reader import Scan, describe_unused_ocr_layer, resolve_mask_name
from foxing.sources.scans.units import UnitMember, find_units

_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".webp", ".avif")
_MAX_READER_THREADS = 4  # pages validated concurrently; each holds a full image


class Scans(Source):
    """A directory of your images and PDFs, with PAGE, ALTO, hOCR, COCO, masks, text or a metadata.csv beside them."""

    name: ClassVar[str] = "scans"
    path_priority: ClassVar[int] = -100

    path: Path
    """A directory, which is searched recursively; or one image or PDF."""
    masks: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], str] = Field(default_factory=dict)
    """Mask directories relative to `path`, by mask name: `{ staff = "staff_masks" }`."""
    dpi: float = Field(default=DPI, ge=MIN_DPI, le=MAX_DPI)
    """The resolution at which PDFs are rendered. Images keep their pixels."""
    ocr_layer: bool = False
    """Whether the hidden text of a scanned, searchable PDF is used as ground truth."""

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        """The fallback for every path, so `path_priority` is below that of all other sources."""
        return True

    def inventory(self) -> Inventory:
        return build_scan_inventory([self.path], self.masks, self.dpi, self.ocr_layer)

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        assert item
        scan: Scan = item.content
        return replace(scan, dpi=self.dpi, ocr_layer=self.ocr_layer).read_sample()

    def to_public_dict(self, **options: object) -> dict[str, object]:
        return super().to_public_dict(**options) | {
            "masks": {name: Path(directory).name for name, directory in self.masks.items()}
        }


def load(path: str | os.PathLike[str], page: int = 0, dpi: float = DPI, ocr_layer: bool = False) -> Sample:
    """Read an image or a PDF page, with the ground truth files beside it.

    Args:
        path: The image or PDF file.
        page: The page index, from 0.
        dpi: The resolution at which a PDF is rendered.
        ocr_layer: Use the hidden text of a searchable PDF as ground truth.
    """
    if Path(path).is_dir():
        raise InputError(f"{path}: is a directory; foxing.load reads one image")
    discovery = discover_scans([Path(path)], {}, dpi, ocr_layer)
    discovery.errors.raise_errors()
    for note in discovery.notes:
        logging.getLogger("foxing").info(note)
    if not 0 <= page < len(discovery.scans):
        raise InputError(f"{path}: has {len(discovery.scans)} page(s), counted from 0, so there is no page {page}")
    sample = discovery.scans[page].read_sample()
    for note in describe_unused_ocr_layer([discovery.scans[page]] if sample.text is None else []):
        logging.getLogger("foxing").warning(note)
    return sample


def build_scan_inventory(
    paths: Sequence[Path],
    masks: Mapping[str, str],
    dpi: float = DPI,
    ocr_layer: bool = False,
    region_kind: str = RegionKind.WORD,
    validate_scan: Callable[[Scan, MarkupDocument | None], None] | None = None,
    near_duplicates: bool = True,
) -> Inventory:
    """Read and validate every scan under `paths` once, so that all errors are reported before generation starts.

    Args:
        paths: Directories, images or PDFs.
        masks: The directory of each named mask, relative to the searched directory.
        dpi: The resolution at which PDFs are rendered.
        ocr_layer: Use the hidden text of searchable PDFs as ground truth.
        region_kind: Among annotations in one format, the one with most regions of this kind is used.
        validate_scan: An additional validation of each scan, with its PAGE, ALTO or hOCR document.
        near_duplicates: If false, pages are compared only by pixel hash. Only callers that use the units need true.
    """
    discovery = discover_scans(paths, masks, dpi, ocr_layer, region_kind)
    ocr_page_names = list[str]()

    def inspect_scan(scan: Scan) -> tuple[Yields, Signature | None, dict[str, MaskEncoding]]:
        with discovery.errors.catch_errors():
            sample, scan_encodings, _ = scan.read_contents(
                document := scan.read_optional_document() if validate_scan else None
            )
            if validate_scan:
                validate_scan(scan, document)
            ocr_page_names.extend([scan.name] * (OCR_LAYER in sample.regions.label))
            kinds = Yields(
                sample.text is not None, bool(sample.regions.row_count), labels=dict.fromkeys(sample.labels, str)
            )
            return kinds, compute_signature(sample.image, sample.text, near_duplicates), scan_encodings
        return Yields(), None, {}

    with ThreadPoolExecutor(min(_MAX_READER_THREADS, os.cpu_count() or 1)) as pool:
        results = list(pool.map(inspect_scan, discovery.scans))
        discovery.errors.messages.sort()
        if not discovery.scans and not discovery.errors.messages:
            discovery.errors.add_error(f"{paths[0]}: no images found, other than foxing's own contact sheets")
        discovery.errors.raise_errors()
        hashes = dict(zip(discovery.names.values(), pool.map(compute_file_sha256, discovery.names), strict=True))
    if ocr_page_names:
        discovery.notes.append(
            f"the ground truth of {len(ocr_page_names)} page(s), such as {min(ocr_page_names)}, is a PDF's "
            "OCR layer, with any errors that the OCR made, because `ocr_layer` is true"
        )
    yields, signatures, encodings_per_scan = zip(*results, strict=True)
    discovery.notes += describe_unused_ocr_layer(
        scan for scan, yielded in zip(discovery.scans, yields, strict=True) if not yielded.text
    )
    keys = dict.fromkeys(key for scan_encodings in encodings_per_scan for key in scan_encodings)
    majority_encodings = {
        key: MaskEncoding.from_majority(
            [scan_encodings[key] for scan_encodings in encodings_per_scan if key in scan_encodings]
        )
        for key in keys
    }
    if UNNAMED_MASK in majority_encodings and not majority_encodings[UNNAMED_MASK].is_on_ink:
        first_label_scan = next(
            s
            for s, encodings in zip(discovery.scans, encodings_per_scan, strict=True)
            if UNNAMED_MASK in encodings and encodings[UNNAMED_MASK].is_on_ink is False
        )
        discovery.notes.append(
            f"the masks are kept as `labels`: "
            f"{first_label_scan.files.masks[UNNAMED_MASK].name} is not a mask of the ink"
        )
    masks_yielded = Yields(
        masks=frozenset(resolve_mask_name(key, encoding) for key, encoding in majority_encodings.items())
    )
    scans = [replace(scan, mask_encodings=majority_encodings) for scan in discovery.scans]
    pages = [
        Page(scan.name, signature, partial(_read_image, scan))
        for scan, signature in zip(scans, signatures, strict=True)
    ]
    items = _create_items(scans, pages, hashes)
    return Inventory(reduce(or_, yields, masks_yielded), items, hashes, discovery.notes, pages=pages)


def _read_image(scan: Scan) -> Array:
    """The page's pixels, without parsing its annotation or masks."""
    return replace(scan, files=ScanFiles(scan.files.image)).read_sample().image


def _create_items(scans: Sequence[Scan], pages: Sequence[Page], hashes: Mapping[str, str]) -> list[Item]:
    """Pages are one unit if they are copies, or share a group or a file name apart from its type.

    So are foxing's copies of a page and any file that has the name recorded in their JSON files.
    """
    originals = [read_original_name(scan.files.image) for scan in scans]
    copied_names = set(originals)
    members = []
    for scan, page, original in zip(scans, pages, originals, strict=True):
        path = scan.files.image
        group = normalise_name(scan.metadata.group) if scan.metadata.group else None
        parts = scan.name.split("/")
        names = [original, *("/".join(parts[index:]) for index in range(len(parts)))]
        link_keys = [f"stem {scan.name.rpartition('.')[0]}"]
        link_keys += [f"original {name}" for name in names if name and name in copied_names]
        link_keys += [f"group {group}"] if group else []
        # A PDF's pixels depend on `dpi` and on the renderer's version.
        key = hashes[scan.name.rpartition("#")[0] if len(scan.frames) > 1 else scan.name] if is_pdf(path) else None
        member = UnitMember(
            page,
            key=key or page.signature.digest or scan.name,
            link_keys=link_keys,
            group=group,
            is_derived=original is not None or is_written_by_foxing(path),
            is_lossy=path.suffix.lower() in _LOSSY_SUFFIXES,
            file_size=path.stat().st_size,
        )
        members.append(member)
    return [
        Item(unit.name, scan, scan.metadata.split, key=unit.key, name=scan.name)
        for scan, unit in zip(scans, find_units(members), strict=True)
    ]
