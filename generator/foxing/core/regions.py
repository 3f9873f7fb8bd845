"""The tree of annotated regions: blocks, lines, words, glyphs, spots and any other kind that a source defines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from foxing.core.arrays import Array
from foxing.core.errors import InputError
from foxing.core.polylines import Polylines

COLUMNS: dict[str, tuple[Any, Any]] = {
    "kind": (object, None),
    "parent": (np.int32, -1),
    "id": (object, None),
    "text": (object, None),
    "label": (object, None),
    "visible": (np.float32, 1),
    "ignore": (bool, False),
}
"""The dtype and the default value of each scalar column of `Regions`."""


class RegionKind(StrEnum):
    """The kinds of region that foxing creates or interprets.

    A region stores its kind as a plain string, since an annotation file or a plug-in may define other kinds.
    """

    BLOCK = "block"
    LINE = "line"
    WORD = "word"
    GLYPH = "glyph"
    IMAGE = "image"
    TABLE = "table"
    SEPARATOR = "separator"
    STAFF_LINE = "staff_line"
    DARK_SPOT = "dark_spot"
    """Material that a degradation added, such as a stain or a stamp."""
    LIGHT_SPOT = "light_spot"
    """Material that a degradation removed, such as a hole."""
    SCENE = "scene"
    PIECE = "piece"
    """An object in a scene."""
    VISIBLE_PART = "visible_part"
    BOX = "box"
    """A bounding box from a training loop's arrays."""
    OUTLINE = "outline"
    """Coordinates of an annotation file that belong to no region, but must follow the warps."""

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Region:
    """One annotated object. `visible` is its visible fraction; scorers skip it if `ignore` is set."""

    kind: str
    polygon: Array
    baseline: Array | None = None
    text: str | None = None
    label: str | None = None
    visible: float = 1.0
    ignore: bool = False
    id: str | None = None
    children: Sequence["Region"] = ()

    def __post_init__(self) -> None:
        for name in ("polygon", "baseline") if self.baseline is not None else ("polygon",):
            points = np.asarray(getattr(self, name), np.float32)
            if points.ndim != 2 or points.shape[1] != 2 or not points.size or not np.isfinite(points).all():
                raise InputError(f"region {self.id or self.kind}: the {name} must be N×2 finite numbers, x then y")
            object.__setattr__(self, name, points)

    @property
    def box(self) -> tuple[float, float, float, float]:
        """Left, top, right, bottom."""
        (left, top) = self.polygon.min(0).tolist()
        (right, bottom) = self.polygon.max(0).tolist()
        return left, top, right, bottom


@dataclass(frozen=True, eq=False, repr=False)
class Regions:
    """A forest of `Region`s, which iterates over its roots.

    It is stored as columns with one row for each region. Parents precede their children, and siblings are in reading
    order. `parent` is a row index, or -1 for a root.
    """

    kind: Array
    parent: Array
    id: Array
    text: Array
    label: Array
    visible: Array
    ignore: Array
    polygons: Polylines
    baselines: Polylines

    @classmethod
    def from_columns(cls, polygons: Polylines, baselines: Polylines | None = None, **columns: Any) -> "Regions":
        """Create regions from columns.

        Args:
            polygons: One polygon for each row.
            baselines: One polyline for each row. By default all are empty.
            columns: Any of `COLUMNS`. A scalar is broadcast to every row.
        """
        filled = {name: np.empty(len(polygons), dtype) for name, (dtype, _) in COLUMNS.items()}
        for name, (_, default) in COLUMNS.items():
            filled[name][:] = columns.get(name, default)
        baselines = baselines or Polylines.from_array(np.empty((len(polygons), 0, 2)))
        return cls(polygons=polygons, baselines=baselines, **filled)

    @classmethod
    def from_roots(cls, roots: Iterable[Region] = ()) -> "Regions":
        """Flatten the trees `roots` in depth-first order."""
        rows: list[Region] = []
        parents: list[int] = []
        stack = [(root, -1) for root in reversed(list(roots))]
        while stack:
            region, parent = stack.pop()
            stack.extend((child, len(rows)) for child in reversed(region.children))
            rows.append(region)
            parents.append(parent)
        columns = {name: [getattr(row, name) for row in rows] for name in COLUMNS if name != "parent"}
        polygons = Polylines.from_lines(row.polygon for row in rows)
        baselines = Polylines.from_lines(row.baseline for row in rows)
        return cls.from_columns(polygons, baselines, parent=parents, **columns)

    @property
    def row_count(self) -> int:
        """The number of regions at all depths."""
        return len(self.kind)

    def get_child_rows(self, row: int) -> list[int]:
        """Return the rows of the children of `row`, or of the roots if `row` is -1."""
        order, starts = self._child_index
        rows: list[int] = order[starts[row + 1] : starts[row + 2]].tolist()
        return rows

    def get_region(self, row: int) -> Region:
        """Return the region at `row`, with its descendants."""
        baseline = self.baselines[row]
        return Region(
            kind=self.kind[row],
            polygon=self.polygons[row],
            baseline=baseline if len(baseline) else None,
            text=self.text[row],
            label=self.label[row],
            visible=float(self.visible[row]),
            ignore=bool(self.ignore[row]),
            id=self.id[row],
            children=tuple(self.get_region(child) for child in self.get_child_rows(row)),
        )

    def of_kind(self, *kinds: str) -> list[Region]:
        """Return the regions whose kind is in `kinds`, at any depth, in reading order."""
        return [self.get_region(row) for row, kind in enumerate(self.kind) if kind in kinds]

    def filter_rows(self, keep: Array) -> "Regions":
        """Return the rows where the mask `keep` is true. It must include the parent of each such row."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        columns["parent"] = np.append(np.cumsum(keep) - 1, -1)[columns["parent"]]
        return self.from_columns(self.polygons.select_lines(rows), self.baselines.select_lines(rows), **columns)

    def remove_invisible(self) -> "Regions":
        """Return the regions without those of which nothing is visible, unless a descendant is."""
        is_kept = np.append(self.visible > 0, True)  # the last entry stands for the parent of the roots
        while not is_kept[parents := self.parent[is_kept[:-1]]].all():
            is_kept[parents] = True
        return self.filter_rows(is_kept[:-1])

    def scale_coordinates(self, factors: Array) -> "Regions":
        """Multiply the polygons and baselines by `factors`: one for x and one for y."""
        return replace(
            self, polygons=self.polygons.scale_points(factors), baselines=self.baselines.scale_points(factors)
        )

    def __add__(self, other: "Regions") -> "Regions":
        other = replace(other, parent=np.where(other.parent < 0, -1, other.parent + self.row_count))
        return self.from_columns(
            Polylines.from_parts([self.polygons, other.polygons]),
            Polylines.from_parts([self.baselines, other.baselines]),
            **{name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in COLUMNS},
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Regions) and all(map(np.array_equal, self._list_arrays(), other._list_arrays()))

    def __len__(self) -> int:
        return int(np.count_nonzero(self.parent < 0))

    def __iter__(self) -> Iterator[Region]:
        return (self.get_region(row) for row in self.get_child_rows(-1))

    def __getitem__(self, index: int) -> Region:
        return self.get_region(self.get_child_rows(-1)[index])

    def __repr__(self) -> str:
        kinds = self.kind.tolist()
        return f"Regions({', '.join(f'{kinds.count(kind)} {kind}' for kind in dict.fromkeys(kinds))})"

    def _list_arrays(self) -> list[Array]:
        outlines = [self.polygons.points, self.polygons.starts, self.baselines.points, self.baselines.starts]
        return [getattr(self, name) for name in COLUMNS] + outlines

    @cached_property
    def _child_index(self) -> tuple[Array, Array]:
        order = np.argsort(self.parent, kind="stable")
        return order, np.searchsorted(self.parent[order], np.arange(-1, self.row_count + 1))
