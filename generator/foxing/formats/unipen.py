"""Reads UNIPEN 1.0: keywords that start with a dot, each followed by its values. Its y axis points up."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from foxing.core import Array, InputError
from foxing.formats.text import read_text
from foxing.pen import InkDocument, Segment, Trajectory

MAX_INCLUDES = 100

_KEYWORD = re.compile(r"^[ \t]*\.([A-Z][A-Z_]+)", re.M)
_SEGMENT = re.compile(r'\s*(\S+)\s+([\d:,\s-]*\d)(?:\s+[^"\s]+)?\s*(?:"((?:[^"\\]|\\.)*)")?\s*', re.S)
_RANGE = re.compile(r"(\d+)(?::(\d+))?(?:-(\d+)(?::(\d+))?)?")


def read_unipen(path: Path) -> list[InkDocument]:
    """Return a document for each set in the file at `path`. Pen-up points count in ranges, but no segment has them."""
    sets = [_ComponentSet()]
    settings = {"COORD": "X Y"}
    for keyword, values, location in _iterate_statements(path, []):
        try:
            if keyword == "START_SET" and sets[-1].components:  # segments may be listed ahead of their set
                sets.append(_ComponentSet())
            elif keyword in ("PEN_DOWN", "PEN_UP"):
                sets[-1].add_component(values, keyword == "PEN_DOWN", settings)
            elif keyword == "SEGMENT":
                sets[-1].segments.append((values, settings.get("WRITER_ID", ""), location))
            else:
                settings[keyword] = " ".join(values.split())
        except ValueError as error:
            raise InputError(f"{location}: .{keyword}: {error}") from None
    return [
        component_set.resolve_segments() for component_set in sets if component_set.components or component_set.segments
    ]


def _iterate_statements(path: Path, included: list[Path]) -> Iterator[tuple[str, str, str]]:
    """Yield each keyword, its values, and its location (file and line). `included` collects the included files."""
    preamble, *parts = _KEYWORD.split(read_text(path))
    if not parts:
        raise InputError(f"{path}: not UNIPEN, since no line starts with a keyword such as .PEN_DOWN")
    line = 1 + preamble.count("\n")
    for keyword, values in zip(parts[::2], parts[1::2], strict=True):
        location = f"{path}, line {line}"
        if keyword == "INCLUDE":
            included.append(_resolve_include(path, values.strip().strip('"'), location))
            if len(included) > MAX_INCLUDES:
                raise InputError(
                    f"{location}: exceeds the limit of {MAX_INCLUDES} .INCLUDEs; does a file include itself?"
                )
            yield from _iterate_statements(included[-1], included)
        else:
            yield keyword, values, location
        line += values.count("\n")


def _resolve_include(path: Path, name: str, location: str) -> Path:
    relative = Path(name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts:
        raise InputError(f"{location}: .INCLUDE {name} is outside the collection; give a path within it")
    for directory in (path.parent, *(parent / "include" for parent in path.absolute().parents)):
        if (directory / relative).is_file() and (directory / relative).resolve() != path.resolve():
            return directory / relative
    raise InputError(f"{location}: .INCLUDE {name} is neither beside the file nor in an `include` directory above it")


class _ComponentSet:
    def __init__(self) -> None:
        self.components: list[Array] = []
        """x, y, seconds, the component's number, and whether the pen is down."""
        self.segments: list[tuple[str, str, str]] = []
        self._point_count = 0

    def add_component(self, values: str, is_pen_down: bool, settings: dict[str, str]) -> None:
        names = settings["COORD"].split()
        numbers = np.array(values.split(), float)
        if "X" not in names or "Y" not in names or len(numbers) % len(names) or not np.isfinite(numbers).all():
            raise ValueError(f"expected points with X and Y, of {len(names)} numbers each (.COORD {' '.join(names)})")
        if not len(numbers):  # an empty component has no index
            return
        columns = dict(zip(names, numbers.reshape(-1, len(names)).T, strict=True))
        x_resolution, y_resolution = (float(settings.get(f"{axis}_POINTS_PER_MM", 0)) for axis in "XY")
        ticks = self._point_count + np.arange(len(columns["X"]))
        rate = float(settings.get("POINTS_PER_SECOND", 0)) or np.nan
        seconds = columns["T"] / 1000 if "T" in names else ticks / rate
        x = columns["X"]
        y = -columns["Y"] * (x_resolution / y_resolution if x_resolution and y_resolution else 1)
        self.components.append(np.column_stack(np.broadcast_arrays(x, y, seconds, len(self.components), is_pen_down)))
        self._point_count += len(ticks)

    def resolve_segments(self) -> InkDocument:
        table = np.concatenate([np.empty((0, 5)), *self.components])
        starts = np.cumsum([0, *map(len, self.components)])
        segments = []
        for values, writer, location in self.segments:
            try:
                if not (match := _SEGMENT.fullmatch(values)):
                    raise ValueError('expected a level, components, a quality and a label, as in WORD 0-3 OK "cat"')
                rows = np.unique(
                    np.concatenate([_parse_point_range(part, starts) for part in "".join(match[2].split()).split(",")])
                )
            except ValueError as error:
                raise InputError(f"{location}: .SEGMENT: {error}") from None
            text = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nt" else escape[1], match[3] or "")
            segments.append(Segment(text, rows[table[rows, 4] > 0], writer))
        return InkDocument(Trajectory(table[:, :2], table[:, 3].astype(int), table[:, 2]), segments)


def _parse_point_range(text: str, starts: Array) -> Array:
    """Return the point indices for `3`, `3-5` or `3:10-5:20`: component:point, zero-based and inclusive."""
    if not (match := _RANGE.fullmatch(text)):
        raise ValueError(f"{text!r} is not a range such as 3-5 or 3:10-5:20")
    first, start, last, end = (None if group is None else int(group) for group in match.groups())
    assert first is not None
    if last is None:
        last = first
        end = start
    if not first <= last < len(starts) - 1:
        raise ValueError(f"{text} is not within the {len(starts) - 1} components, which count from 0")
    stop = int(starts[last + 1]) if end is None else min(int(starts[last]) + end + 1, int(starts[last + 1]))
    return np.arange(min(int(starts[first]) + (start or 0), stop), stop)
