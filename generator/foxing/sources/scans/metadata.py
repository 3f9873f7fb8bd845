"""`metadata.csv`: each scan's group, fixed split, transcription and labels."""

import csv
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from foxing.core import ErrorCollector
from foxing.formats import normalize_transcription, read_rows
from foxing.runtime import to_printable_name
from foxing.sources.scans.matching import SPLIT_ALIASES, normalise_name, prefer_exact_matches

METADATA_FILE_NAME = "metadata.csv"
_FILE_COLUMNS = ("file_name", "filename", "file", "image", "path")


@dataclass(frozen=True)
class ScanMetadata:
    group: str | None = None
    split: str | None = None
    text: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


def read_metadata(path: Path, scans: Sequence[Path], is_complete: bool = True) -> dict[Path, ScanMetadata]:
    """Read the table at `path`, and return the metadata of each of the `scans` below it that has a row.

    If `is_complete`, a row that matches none of the `scans` is an error.
    """
    scans_by_path = defaultdict[str, list[Path]](list)
    scans_by_name = defaultdict[str, list[Path]](list)
    for scan in scans:
        scans_by_path[_normalise_path(str(scan.relative_to(path.parent)))].append(scan)
        for name in {scan.name, scan.stem}:
            scans_by_name[_normalise_path(name)].append(scan)
    siblings = {_normalise_path(file.name) for file in path.parent.iterdir()}
    errors = ErrorCollector()
    metadata_by_scan = dict[Path, ScanMetadata]()
    rows = []
    with errors.catch_errors():
        for row in read_rows(path, _FILE_COLUMNS, "file_name,group,split"):
            rows.append(row)
    for line, name, raw_cells in rows:
        cells = {column: cell for column, cell in raw_cells.items() if cell}
        key = _normalise_path(name)
        matches = prefer_exact_matches(
            PureWindowsPath(name).name, scans_by_path.get(key) or ([] if key in siblings else scans_by_name[key])
        )
        split = normalise_name(cells.pop("split", "")) or None
        text = normalize_transcription(cells.pop("text", "")) or None
        metadata = ScanMetadata(cells.pop("group", None), SPLIT_ALIASES.get(split or "", split), text, cells)
        if len(matches) > 1:
            errors.add_error(
                f"{path}, line {line}: {name!r} could be {matches[0]} or {matches[1]}; give its whole path"
            )
        elif not matches and is_complete:
            errors.add_error(f"{path}, line {line}: there is no scan {name!r}; correct the row or remove it")
        elif matches and metadata_by_scan.setdefault(matches[0], metadata) != metadata:
            errors.add_error(f"{path}, line {line}: {name!r} already has a different row")
    errors.raise_errors()
    return metadata_by_scan


def format_metadata(rows: Mapping[str, Mapping[str, str]], existing_path: Path) -> str:
    """Return CSV text with `rows`, by file name, and the rows at `existing_path` that they do not replace."""
    existing_rows = read_rows(existing_path, _FILE_COLUMNS, "file_name") if existing_path.exists() else ()
    merged_rows = {name: cells for _, name, cells in existing_rows} | dict(rows)
    text = io.StringIO()
    writer = csv.DictWriter(text, ["file_name", *{key: None for cells in merged_rows.values() for key in cells}])
    writer.writeheader()
    writer.writerows({"file_name": name, **cells} for name, cells in merged_rows.items() if cells)
    return text.getvalue()


def _normalise_path(name: str) -> str:
    return normalise_name(PureWindowsPath(to_printable_name(name)).as_posix())
