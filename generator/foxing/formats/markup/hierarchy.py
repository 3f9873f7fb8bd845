"""Converts regions for the markup writers: integer coordinates, unique ids, and a block/line/word/glyph hierarchy."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise

import numpy as np

from foxing.core import Polylines, RegionKind, Regions, Size
from foxing.formats.markup.document import PAGE_KINDS
from foxing.formats.markup.xml_tree import strip_illegal_characters
from foxing.ground_truth import UNSPACED_CHARACTER

_PARENT_KINDS = {"line": "block", "word": "line", "glyph": "word"}
_TEXT_SEPARATORS = {"block": "\n", "line": " ", "word": ""}
_DEPTHS = {"line": 1, "word": 2, "glyph": 3}
_VALID_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*")

Point = tuple[int, int]


@dataclass(slots=True)
class RegionNode:
    """A region to be written. An ignored one has neither text nor children."""

    kind: str
    polygon: list[Point]
    box: list[int]
    baseline: list[Point] = field(default_factory=list)
    text: str = ""
    label: str = ""
    id: str = ""
    children: list["RegionNode"] = field(default_factory=list)
    ignore: bool = False

    def is_partial_line(self) -> bool:
        """Whether this is a line with an ignored word; see `markup.partial_lines`."""
        return self.kind == RegionKind.LINE and any(
            word.ignore and word.kind == RegionKind.WORD for word in self.children
        )

    def is_box(self) -> bool:
        return self.polygon == _get_corners(self.box)

    def iterate_words(self) -> Iterator[tuple[bool, "RegionNode"]]:
        """Yield whether a space precedes each word of this line, and the word.

        Yields nothing if the line has text but its words have none.
        """
        if self.text and not any(word.text for word in self.children):
            return
        position = 0
        needs_space = True
        for word in self.children:
            if not word.text:  # An ignored word separates its neighbours only in scripts with spaces.
                before = self.text[position - 1 : position] or self.text[:1]
                after = self.text[position : position + 1]
                yield after.isspace() or not UNSPACED_CHARACTER.match(before), word
                continue
            start = self.text.find(word.text, position)
            yield needs_space or start != position, word
            needs_space = start < 0
            if start >= 0:
                position = start + len(word.text)


def build_hierarchy(
    regions: Regions, size: Size, reserved_ids: Collection[str], include_glyphs: bool
) -> list[RegionNode]:
    """Return the root nodes for `regions`. Kinds that the formats lack, such as ink spots, are omitted.

    Args:
        regions: The regions of one page.
        size: The page's size, to which coordinates are clipped.
        reserved_ids: Ids that no node may have.
        include_glyphs: Whether to keep the glyph regions.
    """
    if not include_glyphs:
        regions = regions.filter_rows(
            (regions.kind != RegionKind.GLYPH) | np.isin(np.arange(regions.row_count), regions.parent)
        )
    polygons = _round_to_pixels(regions.polygons, size)
    baselines = _round_to_pixels(regions.baselines, size)
    boxes = np.clip(regions.polygons.compute_boxes().round(), 0, np.tile(size, 2)).astype(int).tolist()
    root = RegionNode("page", [], [])
    nodes = dict[int, RegionNode]()
    columns = (regions.kind, regions.parent.tolist(), regions.ignore.tolist(), regions.text, regions.label, regions.id)
    for row, (kind, parent, ignore, text, label, region_id) in enumerate(zip(*columns, strict=True)):
        parent_node = root if parent < 0 else nodes.get(parent)
        if parent_node and kind in PAGE_KINDS and (include_glyphs or kind != RegionKind.GLYPH):
            node = RegionNode(
                kind=kind,
                polygon=polygons[row],
                box=boxes[row],
                baseline=baselines[row],
                text="" if ignore else strip_illegal_characters(text or ""),
                label=strip_illegal_characters(label or ""),
                id=region_id or "",
                ignore=ignore,
            )
            parent_node.children.append(node)
            if not ignore:
                nodes[row] = node
    _complete_hierarchy(root, set(reserved_ids))
    return root.children


def _get_corners(box: list[int]) -> list[Point]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _round_to_pixels(lines: Polylines, size: Size) -> list[list[Point]]:
    """Points are tuples, which the garbage collector untracks. Lists would trigger a full collection on every page."""
    points = list(zip(*np.clip(lines.points.round(), 0, size).astype(int).T.tolist(), strict=True))
    return [points[start:end] for start, end in pairwise(lines.starts.tolist())]


def _complete_hierarchy(node: RegionNode, used_ids: set[str]) -> None:
    """Insert the missing levels below `node`, such as a block around bare lines, and assign unique ids."""
    has_regions = node.kind != RegionKind.BLOCK or any(child.kind not in _DEPTHS for child in node.children)
    child_depth = _DEPTHS[node.kind] + 1 if node.kind in _DEPTHS else 0 if has_regions else 1
    children = [child for child in node.children if _DEPTHS.get(child.kind, 0) >= child_depth]
    for kind in (RegionKind.GLYPH, RegionKind.WORD, RegionKind.LINE):
        if _DEPTHS[kind] > child_depth and any(child.kind == kind for child in children):
            runs = [(run_kind, list(run)) for run_kind, run in groupby(children, lambda child: child.kind)]
            children = [
                child for run_kind, run in runs for child in (_create_parents(run) if run_kind == kind else run)
            ]
    node.children = children
    for child in children:
        if child.id in used_ids or not _VALID_ID.fullmatch(child.id):
            child.id = f"{child.kind}{len(used_ids)}"
        while child.id in used_ids:
            child.id += "_"
        used_ids.add(child.id)
        if child.children:
            _complete_hierarchy(child, used_ids)


def _create_parents(run: list[RegionNode]) -> list[RegionNode]:
    """Create parents for `run`, consecutive nodes of one kind.

    A word or glyph that lies wholly above or below its predecessor starts a new parent.
    """
    kind = _PARENT_KINDS[run[0].kind]
    groups = [[run[0]]]
    for previous, node in pairwise(run):
        if kind != RegionKind.BLOCK and (node.box[1] >= previous.box[3] or node.box[3] <= previous.box[1]):
            groups.append([])
        groups[-1].append(node)
    parents = []
    for group in groups:
        lefts, tops, rights, bottoms = zip(*(node.box for node in group), strict=True)
        box = [min(lefts), min(tops), max(rights), max(bottoms)]
        text = _TEXT_SEPARATORS[kind].join(node.text for node in group if node.text)
        parents.append(RegionNode(kind, _get_corners(box), box, text=text, children=group))
    return parents
