"""Table layout: column widths, cells and rules."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from foxing.core import Array, RegionKind
from foxing.rendering.typesetting.layout import Block, Layout
from foxing.rendering.typesetting.line_breaking import Line, ParagraphBreaker
from foxing.rendering.typesetting.shaping import FontStack

_PADDING = 0.5  # ems at each side of a cell
_MIN_CELL_WIDTH = 2.0  # ems of text in a cell

Row = list[list[Line]]


@dataclass(frozen=True)
class Table:
    """Lengths are in pixels."""

    rows: list[Row]
    edges: Array
    """The x offsets of the column edges from the table's left, in reading order."""
    em: float
    ascent: float
    leading: float

    @classmethod
    def from_cells(
        cls,
        cells: Sequence[Sequence[str]],
        font_stack: FontStack,
        width: float,
        em: float,
        height_scale: float,
        right_to_left: bool,
    ) -> "Table | None":
        """Return None if `cells` exceed `width`. `height_scale` is the script's line height relative to Latin."""
        available_width = width / em - 2 * _PADDING * len(cells[0])
        if available_width < _MIN_CELL_WIDTH * len(cells[0]):
            return None
        preferred_widths = (
            np.array(
                [
                    [ParagraphBreaker(cell, font_stack).take_line(available_width).advance for cell in row]
                    for row in cells
                ]
            ).max(0)
            + 0.01
        )
        # Narrow columns get their preferred width, and the others divide the remainder equally.
        limits = np.linspace(_MIN_CELL_WIDTH, available_width, 200)
        widths = np.minimum(
            preferred_widths, limits[np.minimum(preferred_widths, limits[:, None]).sum(1) <= available_width].max()
        )
        widths += (available_width - widths.sum()) / len(widths)
        rows = [
            [list(ParagraphBreaker(cell, font_stack).iterate_lines(w)) for cell, w in zip(row, widths, strict=True)]
            for row in cells
        ]
        edges = np.cumsum([0, *(widths + 2 * _PADDING)]) * em
        return cls(
            rows,
            (width - edges if right_to_left else edges).round().astype(int),
            em,
            height_scale * em,
            1.3 * height_scale * em,
        )

    def compute_row_height(self, row: Row) -> int:
        return round(max(map(len, row)) * self.leading + 0.6 * self.em)

    def add_to_layout(
        self, layout: Layout, rows: list[Row], left: int, top: int, rule_width: int, has_grid: bool
    ) -> int:
        """Add `rows` as one table, with a full grid if `has_grid`, else horizontal rules. Return the y below it."""
        edges = left + np.minimum(self.edges, self.edges.max() - rule_width)
        tops = top + np.cumsum([0, *map(self.compute_row_height, rows)])
        box = (left, top, int(edges.max()) + rule_width, int(tops[-1]) + rule_width)
        table_id = f"table{1 + sum(block.kind == RegionKind.TABLE for block in layout.blocks)}"
        table_index = layout.add_block(Block(RegionKind.TABLE, id=table_id, box=box))
        for row_index, column_index, lines in _iterate_cells(rows):
            layout.add_block(
                Block(label="other", parent=table_index, id=f"{table_id}_r{row_index + 1}_c{column_index + 1}")
            )
            start, end = np.sort(edges[column_index : column_index + 2]) + np.array([1, -1]) * _PADDING * self.em
            for line_index, line in enumerate(lines):
                y = round(tops[row_index] + 0.25 * self.em + self.ascent + line_index * self.leading)
                layout.add_line(line, start, end, y, self.em, "centre" if column_index else "start")
        for y in tops if has_grid else tops[[0, 1, -1]]:
            layout.graphics.append((np.full((rule_width, box[2] - left), 255, np.uint8), left, y))
        for x in edges if has_grid else ():
            layout.graphics.append((np.full((box[3] - top, rule_width), 255, np.uint8), x, top))
        return box[3]


def _iterate_cells(rows: list[Row]) -> Iterator[tuple[int, int, list[Line]]]:
    return (
        (row_index, column_index, lines)
        for row_index, row in enumerate(rows)
        for column_index, lines in enumerate(row)
        if lines
    )
