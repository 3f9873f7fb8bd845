"""Reads one scanned page together with its matched ground truth files."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from foxing.core import Array, ErrorCollector, InputError, Regions, Sample, Size, get_image_size
from foxing.formats import (
    DPI,
    MarkupDocument,
    SpatialGroundTruth,
    align_transcription,
    has_ocr_layer,
    is_pdf,
    list_page_frames,
    normalize_transcription,
    prefix_errors_with_path,
    read_frame,
    read_pdf,
    read_text,
    to_page_array,
)
from foxing.ground_truth import transcribe_regions
from foxing.imaging import analyse_ink
from foxing.sources.scans.coordinate_frame import EXIF_TRANSFORMS, CoordinateFrame
from foxing.sources.scans.masks import MaskEncoding, measure_paper_contrast
from foxing.sources.scans.matching import UNNAMED_MASK, ScanFiles, read_annotation_pages
from foxing.sources.scans.metadata import ScanMetadata


class ScanContents(NamedTuple):
    sample: Sample
    mask_encodings: dict[str, MaskEncoding]
    frame: CoordinateFrame | None
    """The coordinate frame of its annotation."""


@dataclass(frozen=True)
class Scan:
    """One page of an image file or a PDF."""

    name: str
    files: ScanFiles
    page: int = 0
    frames: tuple[int, ...] = (0,)
    metadata: ScanMetadata = field(default_factory=ScanMetadata)
    mask_encodings: Mapping[str, MaskEncoding] = field(default_factory=dict)
    """The collection's encoding of each mask. For a missing key, it is detected from the mask itself."""
    dpi: float = DPI
    ocr_layer: bool = False

    def read_sample(self) -> Sample:
        """Raises one `InputError` with the errors of all the page's files."""
        return self.read_contents().sample

    def read_contents(self, document: MarkupDocument | None = None) -> ScanContents:
        """Read the page. A caller that has already parsed its `document` can pass it, to avoid parsing twice."""
        errors = ErrorCollector()
        files = self.files
        encodings = dict[str, MaskEncoding]()
        masks = dict[str, Array]()
        regions = Regions.from_roots()
        text = self.metadata.text
        frame = None
        if files.transcription:
            with errors.catch_errors():
                text = self._read_transcription(files.transcription)
        if is_pdf(files.image):
            orientation = 1
            # With a transcription, an OCR layer supplies only the word boxes.
            use_ocr_layer = self.ocr_layer or bool(text)
            image, regions = read_pdf(files.image, self.page, self.dpi, not files.annotation, use_ocr_layer)
        else:
            decoded, orientation = read_frame(files.image, self.frames[self.page])
            image = to_page_array(decoded)
        for name, path in files.masks.items():
            with errors.catch_errors():
                decoded = self._read_mask(path, image, orientation)
                encodings[name] = self.mask_encodings.get(name) or MaskEncoding.from_mask(decoded, image)
                if name == "ink" and not encodings[name].is_binary:
                    raise InputError(f"{path}: an ink mask must be black and white")
                masks[resolve_mask_name(name, encodings[name])] = encodings[name].decode_mask(decoded)
        if files.annotation:
            with errors.catch_errors():
                regions, frame = self._read_regions(files.annotation, image, orientation, document)
        errors.raise_errors()
        if text and is_pdf(files.image) and not files.annotation:
            regions = align_transcription(regions, text)
        else:
            text = transcribe_regions(regions) or text
        if text == "" and analyse_ink(image).mask.any():
            text = None  # an empty file beside an inked page was never filled in
        sample = Sample(
            image, masks=masks, regions=regions, text=text, labels=self.metadata.labels, source_id=self.name
        )
        return ScanContents(sample, encodings, frame)

    def read_document(self) -> MarkupDocument:
        """This page's PAGE, ALTO or hOCR."""
        assert self.files.annotation
        pages = read_annotation_pages(self.files.annotation, self.files.annotation_page)
        self._validate_page_count(self.files.annotation, len(pages), "; save each page as an image of its own")
        return pages[self.page]

    def read_optional_document(self) -> MarkupDocument | None:
        """Like `read_document`, but return None if the page has no such file."""
        return self.read_document() if self.files.annotation and not self.files.coco else None

    def _read_mask(self, path: Path, image: Array, orientation: int) -> Image.Image:
        frames = list_page_frames(path)
        self._validate_page_count(path, len(frames))
        decoded, _ = read_frame(path, frames[self.page])

        def compute_foreground() -> Array:
            values = np.asarray(decoded.convert("L"))
            foreground: Array = values != np.median(values)
            return foreground

        is_unrotated = self._ignores_exif_rotation(path, decoded.size, compute_foreground, image, orientation)
        return decoded.transpose(EXIF_TRANSFORMS[orientation][0]) if is_unrotated else decoded

    def _read_transcription(self, path: Path) -> str:
        pages = read_text(path).rstrip().split("\f")
        self._validate_page_count(path, len(pages), "; put a form feed between the pages")
        return normalize_transcription(pages[self.page])

    def _read_regions(
        self, path: Path, image: Array, orientation: int, document: MarkupDocument | None
    ) -> tuple[Regions, CoordinateFrame]:
        size = get_image_size(image)
        coco = self.files.coco
        if coco:
            self._validate_page_count(path, 1, "; save each page as an image of its own")
        read_page = partial(coco.read_page, size) if coco else (document or self.read_document()).read_page
        with prefix_errors_with_path(path):
            declared = page = read_page()
            if not page.in_pixels or (is_pdf(self.files.image) and not coco):  # a PDF has no size in pixels
                page = page.scale_to_size(
                    size[::-1] if orientation > 4 and page.has_aspect_ratio_of(size[::-1]) else size
                )
            elif not all(page.size):
                declared = page = replace(page, size=size)

        def compute_foreground() -> Array:
            stencil = np.zeros(page.size[::-1], np.uint8)
            for row in np.setdiff1d(np.arange(page.regions.row_count), page.regions.parent):
                cv2.fillPoly(stencil, [page.regions.polygons[row].astype(np.int32)], 1)
            return stencil.view(bool)

        is_unrotated = self._ignores_exif_rotation(path, page.size, compute_foreground, image, orientation)
        frame = CoordinateFrame(declared.size, page.size, orientation if is_unrotated else 1)
        return frame.transform_annotations(SpatialGroundTruth(declared.regions)).regions, frame

    def _ignores_exif_rotation(
        self, path: Path, declared_size: Size, compute_foreground: Callable[[], Array], image: Array, orientation: int
    ) -> bool:
        """Whether the ground truth was made by a tool that ignores EXIF rotation, judged by size or else by ink."""
        size = get_image_size(image)
        stored_size = size[::-1] if orientation in (5, 6, 7, 8) else size
        if declared_size not in (size, stored_size):
            raise InputError(
                f"{path}: is for an image of {declared_size[0]}×{declared_size[1]}, but {self.files.image.name} is "
                f"{size[0]}×{size[1]}; use the image that it was made for"
            )
        if stored_size != size or orientation not in EXIF_TRANSFORMS:
            return declared_size != size
        rotated = np.asarray(
            Image.fromarray(unrotated := compute_foreground()).transpose(EXIF_TRANSFORMS[orientation][0])
        )
        return measure_paper_contrast(image, rotated) > 1.1 * measure_paper_contrast(image, unrotated)

    def _validate_page_count(self, path: Path, page_count: int, hint: str = "") -> None:
        if page_count != len(self.frames):
            raise InputError(
                f"{path}: has {page_count} page(s), but {self.files.image.name} has {len(self.frames)}{hint}"
            )


def resolve_mask_name(key: str, encoding: MaskEncoding) -> str:
    return key if key != UNNAMED_MASK else "labels" if encoding.is_on_ink is False else "ink"


def describe_unused_ocr_layer(scans: Iterable[Scan]) -> list[str]:
    """A note if one of `scans` has no ground truth but an OCR layer that the user could opt in to; else nothing."""
    for scan in scans:
        files = scan.files
        has_ground_truth = scan.ocr_layer or files.annotation or files.transcription or scan.metadata.text
        if is_pdf(files.image) and not has_ground_truth:
            with suppress(InputError):  # reading the scan reports it
                if has_ocr_layer(files.image, scan.page):
                    return [
                        f"{scan.name} has an invisible OCR layer, which is not used as ground truth because it may "
                        "contain errors; to use such layers, set `ocr_layer = true` in the recipe's source, or pass "
                        "`ocr_layer=True` to foxing.load or --ocr-layer to foxing degrade"
                    ]
    return []
