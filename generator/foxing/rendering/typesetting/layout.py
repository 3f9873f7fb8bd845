"""The result of composition: the position of every glyph run on the page."""

from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import Literal, NamedTuple

from foxing.core import Array, RegionKind
from foxing.rendering.typesetting.direction import compute_visual_order
from foxing.rendering.typesetting.fonts import GlyphRun
from foxing.rendering.typesetting.line_breaking import Line

Align = Literal["start", "centre", "justify"]
Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_MAX_SPACE_STRETCH = 4.0  # multiples of a normal space; a line that needs more is not justified
_MAX_CHARACTER_GAP = 0.25  # ems between Chinese or Japanese characters


class Block(NamedTuple):
    kind: str = RegionKind.BLOCK
    label: str | None = None
    """For text, one of PAGE's types of text region."""
    parent: int = -1
    id: str | None = None
    box: Box | None = None
    """The extent of content other than text, such as rules and pictures."""


@dataclass
class Layout:
    """Entries are in reading order, and each ends with the index of its parent. Lengths are in pixels."""

    blocks: list[Block] = field(default_factory=list)
    lines: list[tuple[str, float, float, int]] = field(default_factory=list)
    """The text, and the baseline's y at x = 0 and its slope."""
    words: list[tuple[str, int]] = field(default_factory=list)
    runs: list[tuple[GlyphRun, float, float, float, int]] = field(default_factory=list)
    """The run, the pen's x and y, and the em."""
    graphics: list[tuple[Array, int, int]] = field(default_factory=list)
    """Rules and drawings: their coverage, left and top."""
    pictures: list[tuple[Array, int, int]] = field(default_factory=list)

    def add_block(self, block: Block) -> int:
        self.blocks.append(block)
        return len(self.blocks) - 1

    def add_line(
        self, line: Line, left: float, right: float, y: float, em: float, align: Align, slope: float = 0
    ) -> None:
        """Append `line` to the last block, between `left` and `right`. Its baseline is at `y` + `slope` × x."""
        if not line.words:
            return
        slack = (right - left) / em - line.advance
        stretch = 0.0
        # Khmer words stay together: a gap between them would be read as a space that the text does not have.
        stretchable = [
            previous.has_trailing_space or previous.is_wide or current.is_wide
            for previous, current in pairwise(line.words)
        ]
        if align == "justify" and not line.is_last and (gap_count := sum(stretchable)):
            has_only_spaces = gap_count == sum(word.has_trailing_space for word in line.words[:-1])
            if slack / gap_count <= (
                (_MAX_SPACE_STRETCH - 1) * line.space_width if has_only_spaces else _MAX_CHARACTER_GAP
            ):
                stretch = slack / gap_count
                slack = 0
        x = left + em * (slack / 2 if align == "centre" else slack * line.right_to_left)

        segments: list[tuple[GlyphRun | None, int, float, int]] = []
        text = ""
        word_text = ""
        line_index = len(self.lines)
        for word, following, is_stretchable in zip_longest(line.words, line.words[1:], stretchable):
            for run, level in word.runs:
                segments.append((run, level, run.advance, len(self.words)))
            word_text += word.text
            if word.has_trailing_space or not following or word.is_unspaced_script or following.is_unspaced_script:
                self.words.append((word_text, line_index))
                text = text + word_text + " " * word.has_trailing_space
                word_text = ""
                gap = line.space_width * word.has_trailing_space + (stretch if is_stretchable else 0)
                segments.append((None, word.space_level if word.has_trailing_space else level, gap, -1))
        self.lines.append((text.rstrip(" "), y, slope, len(self.blocks) - 1))
        x_positions = {}
        for index in compute_visual_order([segment[1] for segment in segments[:-1]]):
            x_positions[index] = x
            x += segments[index][2] * em
        self.runs += [
            (run, x_positions[index], y + slope * (x_positions[index] + width * em / 2), em, word)
            for index, (run, _, width, word) in enumerate(segments)
            if run
        ]
