"""Matches the images of a COCO file to scans. COCO does not specify the directory that its paths are relative to."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path, PurePath

from foxing.core import InputError
from foxing.formats import CocoImage, read_coco
from foxing.sources.scans.matching import SPLIT_ALIASES, FileMatcher, group_by_ancestor, normalise_name

_SuffixIndex = dict[tuple[str, ...], list[tuple[Path, tuple[str, ...]]]]
"""Maps each suffix of a normalised path to the scans that have it, each with its full normalised path."""
_ANNOTATION_DIRECTORY = re.compile("annot|coco|json|label|truth|^gt$")


def match_coco_files(matcher: FileMatcher, files: Sequence[Path], is_complete: bool) -> None:
    """Attach COCO entries to scans. Of several entries for a scan, the one with most objects is used.

    Args:
        matcher: Its scans, notes and errors are updated in place.
        files: The files among which COCO files are sought.
        is_complete: Whether `files` includes every scan, so that unmatched entries are reported.
    """
    candidates = defaultdict[Path, list[tuple[Path, CocoImage]]](list)
    scans_by_ancestor = group_by_ancestor(matcher.images)
    get_suffix_index = cache(lambda root: _index_by_path_suffix(root, scans_by_ancestor.get(root, [])))
    excluded = {
        scan.with_suffix(".json") for scan in {*matcher.images} - {scan_files.image for scan_files in matcher.scans}
    }
    for path in (file for file in files if file.suffix.lower() == ".json" and file not in excluded):
        with matcher.errors.catch_errors():
            coco = read_coco(path)
            root = _find_search_root(path.parent, scans_by_ancestor)
            missing = []
            for image in coco.images if coco else ():
                if scan_path := _find_described_scan(path, image.path, get_suffix_index(root)):
                    candidates[scan_path].append((path, image))
                else:
                    missing.append(image.path.name)
            if missing and is_complete:
                matcher.notes.append(f"{path.name}: {len(missing)} image(s) match no scan, such as {missing[0]}")
    unused_files = defaultdict[tuple[str, str], list[Path]](list)
    for scan_files in (scan_files for scan_files in matcher.scans if scan_files.image in candidates):
        ranked = sorted(candidates[scan_files.image], key=lambda candidate: -candidate[1].annotation_count)
        splits = {infer_coco_split(path) for path, _ in ranked}
        scan_files.split = next((split for split in ("test", "validation", "train") if split in splits), None)
        if not scan_files.annotation:
            scan_files.annotation, scan_files.coco = ranked.pop(0)
        for path, _ in ranked:
            unused_files[scan_files.annotation.name if scan_files.coco else "its own annotation", path.name].append(
                scan_files.image
            )
    for (used, other), scans in unused_files.items():
        suffix = f" and {len(scans) - 1} more" if scans[1:] else ""
        matcher.notes.append(f"{scans[0].name}{suffix}: using {used} before {other}")


def infer_coco_split(coco: Path) -> str | None:
    """Return the split in the path `coco`, as in instances_train2017.json or train/_annotations.json."""
    words = [*re.findall("[a-z]+", normalise_name(coco.stem)), normalise_name(coco.parent.name)]
    return next((SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES), None)


def infer_directory_split(name: str) -> str | None:
    """Return the split that the directory `name` denotes, allowing a year as in COCO's train2017."""
    return SPLIT_ALIASES.get(re.sub(r"\d{4}$", "", normalise_name(name)))


def _find_search_root(directory: Path, scan_ancestors: Container[Path]) -> Path:
    """A COCO file describes the scans under its `directory`, or under the parent of an annotation directory."""
    inner = directory.parent if infer_directory_split(directory.name) else directory
    return (
        inner.parent
        if directory not in scan_ancestors and _ANNOTATION_DIRECTORY.search(normalise_name(inner.name))
        else directory
    )


def _index_by_path_suffix(root: Path, scans: Iterable[Path]) -> _SuffixIndex:
    suffix_index: _SuffixIndex = {}
    for scan in scans:
        parts = tuple(map(normalise_name, scan.parts[len(root.parts) :]))
        for start in range(len(parts)):
            suffix_index.setdefault(parts[start:], []).append((scan, parts))
    return suffix_index


def _find_described_scan(coco: Path, declared_path: PurePath, suffix_index: _SuffixIndex) -> Path | None:
    """Return the scan with the longest path suffix in common with `declared_path`. File name words break ties."""
    declared_parts = tuple(map(normalise_name, declared_path.parts))
    ranked = []
    split = infer_coco_split(coco)
    words = set(re.split(r"[\W_]+", normalise_name(coco.stem)))
    for start in range(len(declared_parts)):
        for scan, parts in suffix_index.get(declared_parts[start:], ()):
            splits = set(map(infer_directory_split, parts[:-1])) - {None}
            if split in splits or not (split and splits):
                rank = (
                    parts == declared_parts,
                    split in splits,
                    not words.isdisjoint(parts),
                    scan.name == declared_path.name,
                )
                ranked.append((rank, scan))
        if ranked:
            break
    ranked.sort(reverse=True)
    if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
        first = ranked[1][1]
        second = ranked[0][1]
        raise InputError(f"{coco}: {declared_path.as_posix()!r} could be {first} or {second}; give its whole path")
    return ranked[0][1] if ranked else None
