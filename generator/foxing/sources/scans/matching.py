"""Identifies the scans among some files, and matches annotations and masks to each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from foxing.core import ErrorCollector, InputError, RegionKind
from foxing.formats import (
    ANNOTATION_SUFFIXES,
    FORMAT_PRIORITY,
    CocoImage,
    MarkupDocument,
    get_image_suffixes,
    is_pdf,
    prefix_errors_with_path,
    read_markup_documents,
)

UNNAMED_MASK = ""
"""The key of a mask that is detected automatically, and not through a directory named under `masks`."""

SPLIT_ALIASES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_ALIASES |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")

_MAX_SUFFIX_DEPTH = 3
_MAX_LISTED_FILES = 3  # files, in a note
_MASK_DIRECTORIES = ("masks", "mask", "gt", "groundtruth", "ground_truth", "ground-truth", "labels")
_MASK_SUFFIX = re.compile(r"[_-](gt|groundtruth|mask|estgt)$")
_SKELETON_SUFFIX = "_skelgt"  # DIBCO's skeleton ground truth, which is neither a scan nor an ink mask
_ANNOTATION_SUFFIX = re.compile(r"[._-](gt|page|groundtruth)$")
_MARKUP_SUFFIX = re.compile(r"[._-](gt|page|groundtruth|alto|hocr|ocr|tesseract)$")
_HTML_EXTENSIONS = (".html", ".htm")  # one that matches no scan's name may be unrelated, such as an index
_TRANSCRIPTION_RANK = len(FORMAT_PRIORITY)  # after every annotation format


@dataclass
class ScanFiles:
    """A scan, and the ground truth files that are matched to it."""

    image: Path
    annotation: Path | None = None
    """A PAGE, ALTO, hOCR or COCO file."""
    transcription: Path | None = None
    masks: dict[str, Path] = field(default_factory=dict)
    annotation_page: int | None = None
    """The index of this scan's page in `annotation`, if that describes several images."""
    coco: CocoImage | None = None
    split: str | None = None
    """The split in the name of its COCO file."""

    def list_paths(self) -> list[Path]:
        return [path for path in (self.image, self.annotation, self.transcription, *self.masks.values()) if path]


class _Candidate(NamedTuple):
    rank: int
    """The lowest is chosen."""
    path: Path
    page_index: int | None = None


def normalise_name(name: str) -> str:
    """Return `name` in NFKC, case-folded and with single spaces, for comparison."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def prefer_exact_matches(name: str, scans: list[Path]) -> list[Path]:
    """Of the `scans` that match `name` after normalisation, return the exact matches if there are any, else all."""
    return [scan for scan in scans if name.startswith(scan.stem)] or scans


def group_by_ancestor(scans: Iterable[Path]) -> dict[Path, list[Path]]:
    scans_by_ancestor: dict[Path, list[Path]] = {}
    for scan in scans:
        for directory in scan.parents:
            scans_by_ancestor.setdefault(directory, []).append(scan)
    return scans_by_ancestor


def _strip_mask_suffix(path: Path) -> str:
    return _MASK_SUFFIX.sub("", normalise_name(path.stem))


def _find_masks_by_directory(images: list[Path], files: Sequence[Path], selected: set[Path]) -> list[Path]:
    """If other scans exist, images in a mask directory are masks, unless selected or annotated themselves."""
    if not (
        candidates := dict.fromkeys(path for path in images if normalise_name(path.parent.name) in _MASK_DIRECTORIES)
    ):
        return []
    stems = {normalise_name(path.stem) for path in images if path not in candidates}
    annotations = (path for path in files if path.suffix.lower() in (".txt", *ANNOTATION_SUFFIXES))
    annotated = {(path.parent, stem) for path in annotations for stem in _list_stems(path, _MARKUP_SUFFIX)}
    return [
        path
        for path in candidates
        if stems
        and (
            normalise_name(path.stem) in stems
            or not (path in selected or (path.parent, normalise_name(path.stem)) in annotated)
        )
    ]


class FileMatcher:
    """Matches ground truth files to scans.

    Args:
        files: The candidate scans, annotations, transcriptions and masks.
        mask_directories: The directory of each named mask.
        selected: If not empty, results, errors and notes are limited to these scans.
        region_kind: Among annotations in one format, the one with most regions of this kind is chosen.
    """

    def __init__(
        self,
        files: Sequence[Path],
        mask_directories: Mapping[str, Path],
        selected: Iterable[Path] = (),
        region_kind: str = RegionKind.WORD,
    ) -> None:
        self._region_kind = region_kind
        self.errors = ErrorCollector()
        self.notes = list[str]()
        self._selected = set(selected)
        images = [path for path in files if path.suffix.lower() in get_image_suffixes() or path in self._selected]
        images = [
            path
            for path in images
            if path in self._selected or not normalise_name(path.stem).endswith(_SKELETON_SUFFIX)
        ]
        # A selected file with a mask suffix counts as a scan, unless its scan is selected too, as by `*.png`.
        selected_stems = {(path.parent, normalise_name(path.stem)) for path in self._selected}
        suffixed_images = (path for path in images if _MASK_SUFFIX.search(normalise_name(path.stem)))
        masks = {
            path: UNNAMED_MASK
            for path in suffixed_images
            if path not in self._selected or (path.parent, _strip_mask_suffix(path)) in selected_stems
        }
        masks |= dict.fromkeys(_find_masks_by_directory(images, files, self._selected), UNNAMED_MASK)
        for name, directory in mask_directories.items():
            masks |= {path: name for path in images if path.is_relative_to(directory)}
        self.images = sorted({*images, *filter(is_pdf, files)} - masks.keys())
        self._scans = {path: ScanFiles(path) for path in self.images}
        self._index = _ScanIndex(self._scans)
        self._unmatched = list[Path]()
        self._choice_notes = list[str]()
        for path, name in masks.items():
            self._match_mask(path, name)
        self._match_annotations(files)
        self.notes += self._choice_notes[:_MAX_LISTED_FILES]
        if remaining_count := len(self._choice_notes[_MAX_LISTED_FILES:]):
            self.notes.append(
                f"{remaining_count} more scan(s) have several annotations, which are chosen among by the same rule"
            )
        if self._unmatched and not self._selected:
            names = ", ".join(path.name for path in self._unmatched[:_MAX_LISTED_FILES]) + (
                ", ..." if self._unmatched[_MAX_LISTED_FILES:] else ""
            )
            self.notes.append(
                f"{len(self._unmatched)} annotation or mask file(s) match no scan and are not used: {names}"
            )
        self.scans = [scan_files for path, scan_files in self._scans.items() if self._is_selected([path])]

    def _is_selected(self, scans: Iterable[Path]) -> bool:
        return not self._selected or not self._selected.isdisjoint(scans)

    def _find_scans(self, path: Path, *stems: str) -> list[Path]:
        """The first of the `stems` is not normalised."""
        matched_scans = prefer_exact_matches(stems[0], self._index.find_scans(path.parent, stems))
        if len({scan.parent for scan in matched_scans}) > 1 and self._is_selected(matched_scans):
            self.errors.add_error(
                f"{path}: could belong to {matched_scans[0]} or {matched_scans[-1]}; move it beside one"
            )
        return matched_scans

    def _match_mask(self, path: Path, name: str) -> None:
        matched_scans = self._find_scans(path, path.stem, _strip_mask_suffix(path))
        self._unmatched += [] if matched_scans else [path]
        for scan in matched_scans:
            if (other := self._scans[scan].masks.setdefault(name, path)) != path and self._is_selected([scan]):
                self.errors.add_error(
                    f"{scan}: both {other.name} and {path.name} are masks of it; "
                    "put each kind in its own directory, and name the directories under `masks` in a recipe"
                )

    def _match_annotations(self, files: Sequence[Path]) -> None:
        candidates = defaultdict[Path, list[_Candidate]](list)
        for path in files:
            if path.suffix.lower() == ".txt":
                matched_scans = self._find_scans(path, *_list_stems(path, _ANNOTATION_SUFFIX))
                self._unmatched += [] if matched_scans else [path]
                for scan in matched_scans:  # x.gt.txt comes before x.txt
                    candidates[scan].append(
                        _Candidate(
                            _TRANSCRIPTION_RANK + (not _ANNOTATION_SUFFIX.search(normalise_name(path.stem))), path
                        )
                    )
            elif path.suffix.lower() in ANNOTATION_SUFFIXES:
                for scan, candidate in self._find_markup_candidates(path):
                    candidates[scan].append(candidate)
        for scan, scan_candidates in candidates.items():
            if self._is_selected([scan]):
                with self.errors.catch_errors():
                    self._choose_annotation(self._scans[scan], scan_candidates)

    def _find_markup_candidates(self, path: Path) -> list[tuple[Path, _Candidate]]:
        matched_scans = self._find_scans(path, *_list_stems(path, _MARKUP_SUFFIX))
        if matched_scans and not self._is_selected(matched_scans):
            return []
        try:
            pages = read_markup_documents(path)
        except InputError as error:
            if matched_scans or not (self._selected or path.suffix.lower() in _HTML_EXTENSIONS):
                self.errors.add_error(str(error))
            elif not self._selected:
                self.notes.append(f"not used: {error}")
            return []
        if not pages:
            self.notes += [f"{path} is not PAGE, ALTO or hOCR, and is not used"] if matched_scans else []
            return []
        rank = FORMAT_PRIORITY.index(type(pages[0]))
        names = [page.get_image_name() for page in pages]
        candidates = []
        for page_index, name in enumerate(names) if len(set(names)) > 1 else ():
            candidates += [
                (scan, _Candidate(rank, path, page_index)) for scan in self._find_described_scans(path, name, [])
            ]
        candidates = candidates or [
            (scan, _Candidate(rank, path)) for scan in self._find_described_scans(path, names[0], matched_scans)
        ]
        self._unmatched += [] if candidates else [path]
        return candidates

    def _count_regions(self, candidate: _Candidate) -> int:
        """Count the regions of the preferred kind. Words are estimated from the text if none has a region."""
        pages = read_annotation_pages(candidate.path, candidate.page_index)
        region_count = 0
        with prefix_errors_with_path(candidate.path):
            for regions in (page.read_page().regions for page in pages):
                words = (
                    sum(len((text or "").split()) for text in regions.text) // 2
                    if self._region_kind == RegionKind.WORD
                    else 0
                )
                region_count += list(regions.kind).count(self._region_kind) or words
        return region_count

    def _find_described_scans(self, path: Path, image_name: str, matched_scans: list[Path]) -> list[Path]:
        """`matched_scans` are the scans that have the same stem as `path`."""
        # Across directories, a common stem such as 0001 is insufficient.
        if not matched_scans or (image_name and matched_scans[0].parent not in (path.parent, path.parent.parent)):
            matched_scans = self._find_scans(path, Path(image_name).stem)
        # Two scans with one stem may be a master and a smaller copy; `image_name` distinguishes them.
        return [
            scan for scan in matched_scans if normalise_name(scan.name) == normalise_name(image_name)
        ] or matched_scans

    def _choose_annotation(self, scan_files: ScanFiles, scan_candidates: list[_Candidate]) -> None:
        best = min(candidate.rank for candidate in scan_candidates)
        is_tied = best < _TRANSCRIPTION_RANK and sum(candidate.rank == best for candidate in scan_candidates) > 1
        scan_candidates.sort(
            key=lambda candidate: (
                candidate.rank,
                -self._count_regions(candidate) if is_tied and candidate.rank == best else 0,
            )
        )
        if best < _TRANSCRIPTION_RANK:
            scan_files.annotation = scan_candidates[0].path
            scan_files.annotation_page = scan_candidates[0].page_index
        scan_files.transcription = next(
            (candidate.path for candidate in scan_candidates if candidate.rank >= _TRANSCRIPTION_RANK), None
        )
        if len(scan_candidates) > 1:
            others = ", ".join(candidate.path.name for candidate in scan_candidates[1:])
            self._choice_notes.append(f"{scan_files.image.name}: using {scan_candidates[0].path.name} before {others}")


def read_annotation_pages(annotation: Path, page_index: int | None) -> Sequence[MarkupDocument]:
    pages = read_markup_documents(annotation)
    return pages if page_index is None else pages[page_index : page_index + 1]


def _list_stems(path: Path, suffix_pattern: re.Pattern[str]) -> list[str]:
    """Return the stem of `path`, and what remains after each suffix, as in `scan.gt.page.xml` or `scan.jpg.xml`."""
    stems = [path.stem, normalise_name(path.stem)]
    while suffix_pattern.search(stems[-1]):
        stems.append(suffix_pattern.sub("", stems[-1]))
    names_image = Path(stems[-1]).suffix in get_image_suffixes() or is_pdf(Path(stems[-1]))
    return [*stems, Path(stems[-1]).stem] if names_image else stems


class _ScanIndex:
    """Scans by directory and stem, so that page 1 of one book never matches the ground truth of another's page 1."""

    def __init__(self, scans: Iterable[Path]) -> None:
        # Keyed by each ancestor of a scan, and each suffix of the path from that ancestor to the scan's directory.
        self._by_ancestor = defaultdict[tuple[Path, tuple[str, ...]], dict[str, list[Path]]](dict)
        self._by_directory = defaultdict[Path, dict[str, list[Path]]](dict)
        for scan in scans:
            stem = normalise_name(scan.stem)
            parts = scan.parent.parts
            self._by_directory[scan.parent].setdefault(stem, []).append(scan)
            for depth, ancestor in enumerate(scan.parents):
                for suffix_length in range(min(depth, _MAX_SUFFIX_DEPTH) + 1):
                    self._by_ancestor[ancestor, parts[len(parts) - suffix_length :]].setdefault(stem, []).append(scan)

    def find_scans(self, directory: Path, stems: Iterable[str]) -> list[Path]:
        """Return the scans that have the first matching one of `stems`, among those that `directory` may annotate.

        These are the scans in `directory`; or else those under its nearest ancestor (book/images and book/page), in
        the directories with the longest common path suffix (images/book and truth/book).
        """
        suffixes = [directory.parts[len(directory.parts) - suffix :] for suffix in range(_MAX_SUFFIX_DEPTH, -1, -1)]
        keys = ((ancestor, suffix) for ancestor in (directory, *directory.parents) for suffix in suffixes)
        scans_by_stem = self._by_directory.get(directory) or next(
            (self._by_ancestor[key] for key in keys if key in self._by_ancestor), {}
        )
        matches = next((scans_by_stem[stem] for stem in map(normalise_name, stems) if stem in scans_by_stem), [])
        matches = [scan for scan in matches if _are_parallel_directories(scan.parent.parts, directory.parts)]
        return [scan for scan in matches if scan.parent == directory.parent] or matches


def _are_parallel_directories(scans: tuple[str, ...], annotation_parts: tuple[str, ...]) -> bool:
    """Whether `annotation_parts` differs from `scans` by at most one directory, which does not name a split."""
    for end in (0, -1):
        while scans and annotation_parts and scans[end] == annotation_parts[end]:
            scans, annotation_parts = (scans[:-1], annotation_parts[:-1]) if end else (scans[1:], annotation_parts[1:])
    return not annotation_parts or (
        len(annotation_parts) == 1 and normalise_name(annotation_parts[0]) not in SPLIT_ALIASES
    )
