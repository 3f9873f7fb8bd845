"""Discovers the scans under some paths, each with its ground truth files and metadata. No image is decoded."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from foxing.core import ErrorCollector, InputError, RegionKind
from foxing.formats import (
    ANNOTATION_SUFFIXES,
    count_pdf_pages,
    get_image_suffixes,
    is_contact_sheet,
    is_pdf,
    list_page_frames,
    read_output_index,
)
from foxing.runtime import list_files_recursively, to_printable_name
from foxing.sources.scans.coco_matching import infer_directory_split, match_coco_files
from foxing.sources.scans.matching import SPLIT_ALIASES, FileMatcher, ScanFiles, group_by_ancestor, normalise_name
from foxing.sources.scans.metadata import METADATA_FILE_NAME, ScanMetadata, read_metadata
from foxing.sources.scans.reader import Scan

MIN_DPI = 10
MAX_DPI = 2400
_IMAGE_DIRECTORIES = ("images", "image", "img", "imgs", "scans")
_ANNOTATION_DIRECTORIES = ("page", "alto", "hocr", "annotations")


@dataclass
class DiscoveryResult:
    region_kind: str
    scans: list[Scan] = field(default_factory=list)
    names: dict[Path, str] = field(default_factory=dict)
    """Maps each file that is used to its name relative to the given directory."""
    notes: list[str] = field(default_factory=list)
    errors: ErrorCollector = field(default_factory=ErrorCollector)


def discover_scans(
    paths: Sequence[Path], masks: Mapping[str, str], dpi: float, ocr_layer: bool, region_kind: str = RegionKind.WORD
) -> DiscoveryResult:
    """Search `paths`: directories recursively, and files with one listing per parent directory.

    The other parameters are those of `build_scan_inventory`.
    """
    if not MIN_DPI <= dpi <= MAX_DPI:
        raise InputError(f"dpi: should be from {MIN_DPI} to {MAX_DPI}, not {dpi:g}")
    result = DiscoveryResult(region_kind)
    directories = dict[Path, list[Path]]()
    for path in paths:
        if not path.exists():
            result.errors.add_error(f"{path}: no such file or directory")
        elif path.is_dir():
            with result.errors.catch_errors():
                _search_directory(
                    result,
                    path,
                    _exclude_generated_files(path, list_files_recursively(path), result.notes)
                    + _list_sibling_annotations(path),
                    [],
                    masks,
                )
        else:
            directories.setdefault(path.parent, []).append(path)
    for directory, images in directories.items():
        with result.errors.catch_errors():
            files = {
                *_list_files(directory),
                *_list_annotation_files(directory),
                *_list_sibling_annotations(directory),
                *images,
            }
            _search_directory(result, directory, sorted(files), images, masks)
    result.scans = [replace(scan, dpi=dpi, ocr_layer=ocr_layer) for scan in result.scans]
    return result


def _list_files(directory: Path) -> list[Path]:
    return [file for file in directory.glob("[!.]*") if file.is_file()]


def _list_annotation_files(directory: Path) -> list[Path]:
    subdirectories = (
        subdirectory
        for subdirectory in directory.glob("*")
        if normalise_name(subdirectory.name) in _ANNOTATION_DIRECTORIES
    )
    return [file for subdirectory in subdirectories for file in _list_files(subdirectory) if not _is_scan(file)]


def _is_scan(file: Path) -> bool:
    return is_pdf(file) or file.suffix.lower() in get_image_suffixes()


def _list_sibling_annotations(directory: Path) -> list[Path]:
    """Ground truth for a `directory` named like `images` or COCO's `train2017` is usually in a sibling."""
    if infer_directory_split(directory.name):
        root = (
            directory.parent.parent if normalise_name(directory.parent.name) in _IMAGE_DIRECTORIES else directory.parent
        )
        return [file for file in _list_annotation_files(root) if file.suffix.lower() == ".json"]
    if normalise_name(directory.name) not in _IMAGE_DIRECTORIES:
        return []
    annotations = [
        file
        for file in _list_annotation_files(directory.parent)
        if file.suffix.lower() in (*ANNOTATION_SUFFIXES, ".json")
    ]
    parent_files = _list_files(directory.parent)
    return annotations + [
        file
        for file in parent_files
        if file.suffix.lower() == ".json" or normalise_name(file.name) == METADATA_FILE_NAME
    ]


def _exclude_generated_files(root: Path, files: list[Path], notes: list[str]) -> list[Path]:
    """Output of `foxing degrade` below `root` would put copies of one page in two splits."""
    directories = {ancestor for parent in {file.parent for file in files} for ancestor in (parent, *parent.parents)}
    results = {file for directory in directories if root in directory.parents for file in read_output_index(directory)}
    if skipped := [file.relative_to(root) for file in files if file in results]:
        notes.append(f"{len(skipped)} file(s) that `foxing degrade` wrote are not used, such as {skipped[0]}")
    return [file for file in files if file not in results]


def _search_directory(
    result: DiscoveryResult, root: Path, files: list[Path], selected: list[Path], masks: Mapping[str, str]
) -> None:
    directories = {name: root / directory for name, directory in masks.items()}
    for name, directory in directories.items():
        if not directory.is_dir():
            raise InputError(f"masks.{name}: there is no directory {directory}")
        files = sorted({*files, *list_files_recursively(directory)})
    matcher = FileMatcher(files, directories, selected, result.region_kind)
    if not matcher.scans:
        suffix_counts = Counter(file.suffix.lower() or "unnamed" for file in files).most_common(4)
        description = (
            f"it holds {', '.join(f'{count} {suffix}' for suffix, count in suffix_counts)}"
            if suffix_counts
            else "it is empty"
        )
        raise InputError(f"{root}: no images found, other than masks; {description}")
    match_coco_files(matcher, files, is_complete=not selected and not infer_directory_split(root.name))
    result.errors.messages += matcher.errors.messages
    result.notes += matcher.notes
    tables = [file for file in files if normalise_name(file.name) == METADATA_FILE_NAME]
    metadata = dict[Path, ScanMetadata]()
    scans_by_ancestor = group_by_ancestor(scan_files.image for scan_files in matcher.scans) if tables else {}
    for table in tables:
        with result.errors.catch_errors():
            metadata |= read_metadata(
                table, scans_by_ancestor.get(table.parent, []), not selected and table.is_relative_to(root)
            )
    if tables and not selected and (unlisted := [p.image.name for p in matcher.scans if p.image not in metadata]):
        result.notes.append(f"{len(unlisted)} scan(s) have no row in metadata.csv, such as {unlisted[0]}")
    matcher.scans = [scan_files for scan_files in matcher.scans if selected or not is_contact_sheet(scan_files.image)]
    for file in [*tables, *(file for scan_files in matcher.scans for file in scan_files.list_paths())]:
        is_inside = file.is_relative_to(root) and ".." not in file.relative_to(root).parts
        display_path = file.relative_to(root) if is_inside else Path(file.parent.name, file.name)
        result.names[file] = to_printable_name(display_path.as_posix())
    for scan_files in matcher.scans:
        name = result.names[scan_files.image]
        scan_metadata = metadata.get(scan_files.image, ScanMetadata())
        directory_split = next(
            (SPLIT_ALIASES[part] for part in map(normalise_name, Path(name).parts) if part in SPLIT_ALIASES), None
        )
        if scan_metadata.text and (ground_truth_path := scan_files.annotation or scan_files.transcription):
            result.notes.append(f"{name}: using {ground_truth_path.name} before metadata.csv's text")
        with result.errors.catch_errors():
            result.scans += _split_into_pages(
                scan_files,
                name,
                replace(scan_metadata, split=scan_metadata.split or directory_split or scan_files.split),
            )


def _split_into_pages(scan_files: ScanFiles, name: str, metadata: ScanMetadata) -> list[Scan]:
    frames = tuple(
        range(count_pdf_pages(scan_files.image)) if is_pdf(scan_files.image) else list_page_frames(scan_files.image)
    )
    if len(frames) == 1:
        return [Scan(name, scan_files, 0, frames, metadata)]
    if metadata.text:
        raise InputError(f"{scan_files.image}: has {len(frames)} pages, but metadata.csv gives one text for them all")
    return [Scan(f"{name}#{page + 1}", scan_files, page, frames, metadata) for page in range(len(frames))]
