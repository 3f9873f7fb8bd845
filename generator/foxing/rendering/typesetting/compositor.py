"""Page composition: flows headings, paragraphs, marginal notes, tables and figures into columns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import cv2
import numpy as np
import regex

from foxing.core import Array, RegionKind, Size, get_image_size, iterate_uniform_values
from foxing.rendering.typesetting.figures import generate_figure
from foxing.rendering.typesetting.images import resize_image
from foxing.rendering.typesetting.layout import Align, Block, Layout
from foxing.rendering.typesetting.line_breaking import ParagraphBreaker
from foxing.rendering.typesetting.page_design import LATIN_SPACING, Column, PageDesign
from foxing.rendering.typesetting.passages import Paragraph
from foxing.rendering.typesetting.shaping import FontStack
from foxing.rendering.typesetting.tables import Table

_INDENT = 1.5  # ems
# multiples of the body font size
_TITLE_SCALE = 1.5
_HEADING_SCALE = 1.2
_SMALL_SCALE = 0.85
_NOTE_SCALE = 0.75
_LINE_DEPTH = 1.25  # ems from the top of a line to the bottom of its descenders
_DROP_CAPITAL_LINES = 3
_INITIAL = regex.compile(r"\p{Lu}\p{M}*(?=[\p{L} ].)")


@dataclass
class Compositor:
    """Composes one page. Lengths are in pixels."""

    design: PageDesign
    size: Size
    font_stack: FontStack
    em: float
    spacing: float
    """The line spacing that the script needs."""
    right_to_left: bool
    columns: list[Column]
    """In reading order."""
    sample_phrase: Callable[[Iterator[float], int], str]
    """Samples a phrase of about a given length, for headings, notes, captions and cells that the text lacks."""
    sample_picture: Callable[[np.random.Generator], Array] | None
    rng: np.random.Generator
    layout: Layout = field(default_factory=Layout)

    def __post_init__(self) -> None:
        self._uniforms = iterate_uniform_values(self.rng, 64)
        self._height_scale = self.spacing / LATIN_SPACING
        self._leading = self.em * (self.design.line_spacing or self.spacing)
        self._y = self._top = self.design.margin * self.size[1]
        self._bottom = self.size[1] - self._top
        self._span = Column(min(c.left for c in self.columns), max(c.right for c in self.columns))
        self._column_index = 0
        self._notes_end = 0.0
        self._rule_width = max(1, round(self.em / 24))

    def compose_page(self, paragraphs: Iterable[Paragraph], folio: int | None) -> Layout:
        """Lay out `paragraphs` until they end or the page is full. `folio` is the page number to print, if any."""
        design = self.design
        previous_role = "heading"
        if design.running_head and (y := self._top - 2.2 * self._height_scale * self.em) > 0:
            self._add_text_box(
                self.sample_phrase(self._uniforms, 30),
                "header",
                self._span,
                y,
                self._top - self.em,
                _SMALL_SCALE,
                "centre",
            )
        for index, paragraph in enumerate(paragraphs):
            is_body = paragraph.role == "paragraph"
            has_heading = (
                is_body and (previous_role == "paragraph" or not index) and self._sample_bernoulli(design.headings)
            )
            if has_heading and (title := self.sample_phrase(self._uniforms, 12 + int(24 * next(self._uniforms)))):
                self._add_heading(title)
                previous_role = "heading"
            if (
                is_body
                and previous_role != "marginalia"
                and self._sample_bernoulli(design.marginalia)
                and self._ensure_space(self._leading)
            ):
                self._add_marginal_note(self.sample_phrase(self._uniforms, 12 + int(40 * next(self._uniforms))))
            if is_body:
                self._add_paragraph(
                    paragraph.text, previous_role == "heading" and self._sample_bernoulli(design.drop_capitals)
                )
                self._add_random_displays()
            elif paragraph.role == "heading":
                self._add_heading(paragraph.text)
            elif paragraph.role == "table":
                if not self._add_table(paragraph.rows):
                    self._add_paragraph(paragraph.text, has_drop_capital=False)
            elif not (self._ensure_space(self._leading) and self._add_marginal_note(paragraph.text)):
                self._flow_lines(ParagraphBreaker(paragraph.text, self.font_stack), "marginalia", _NOTE_SCALE, "start")
            previous_role = paragraph.role
            if self._is_full:
                break
        self._add_column_rules()
        if folio:
            footer_top = self._bottom + self.em
            self._add_text_box(str(folio), "page-number", self._span, footer_top, self.size[1] - self.em, 1, "centre")
        return self.layout

    @property
    def _is_full(self) -> bool:
        return self._column_index >= len(self.columns)

    @property
    def _column(self) -> Column:
        return self.columns[min(self._column_index, len(self.columns) - 1)]

    def _sample_bernoulli(self, probability: float | None) -> bool:
        return bool(probability and next(self._uniforms) < probability)

    def _has_space(self, height: float) -> bool:
        return not self._is_full and self._y + height <= self._bottom

    def _ensure_space(self, height: float) -> bool:
        """Advance to the next column if this one lacks `height`. Return whether `height` then fits."""
        if not self._has_space(height) and self._y > self._top:
            self._column_index += 1
            self._y = self._top
            self._notes_end = 0
        return self._has_space(height)

    def _add_gap(self, lines: float) -> None:
        self._y += lines * self._leading * (self._y > self._top)

    def _flow_lines(
        self, breaker: ParagraphBreaker, role: str, scale: float, align: Align, insets: Iterable[float] = ()
    ) -> None:
        """Flow lines through the columns, with one block per column. `insets` indent the first lines."""
        em = self.em * scale
        block_column = None
        insets = iter(insets)
        while breaker:
            if not self._ensure_space(_LINE_DEPTH * self._height_scale * em):
                self._column_index = len(self.columns)
                return
            if block_column != self._column_index:
                block_column = self._column_index
                self.layout.add_block(Block(label=role))
            (left, right, _) = self._column
            inset = next(insets, 0)
            left, right = (left, right - inset) if breaker.right_to_left else (left + inset, right)
            self.layout.add_line(
                breaker.take_line((right - left) / em), left, right, round(self._y + self._height_scale * em), em, align
            )
            self._y += self._leading * scale

    def _add_text_box(
        self, text: str, role: str, column: Column, y: float, bottom: float, scale: float, align: Align
    ) -> float:
        """Lay out as much of `text` as fits between `y` and `bottom`, outside the flow. Return the y below it."""
        em = self.em * scale
        for index, line in enumerate(
            ParagraphBreaker(text, self.font_stack, self.design.hyphenate).iterate_lines(
                (column.right - column.left) / em
            )
        ):
            if y + _LINE_DEPTH * self._height_scale * em > bottom:
                break
            if not index:
                self.layout.add_block(Block(label=role))
            self.layout.add_line(line, column.left, column.right, round(y + self._height_scale * em), em, align)
            y += self._leading * scale
        return y

    def _add_paragraph(self, text: str, has_drop_capital: bool) -> None:
        width = self._column.right - self._column.left
        remainder = text
        insets = list[float]()
        if has_drop_capital and (initial := _INITIAL.match(text)) and width > 10 * self.em:
            remainder, insets = self._add_drop_capital(initial[0], text)
        min_end_y = self._y + len(insets) * self._leading
        start_column = self._column_index
        insets = insets or [_INDENT * self.em * (width > 4 * _INDENT * self.em)]
        breaker = ParagraphBreaker(remainder, self.font_stack, self.design.hyphenate)
        self._flow_lines(breaker, "paragraph", 1, "justify" if self.design.justify else "start", insets)
        self._y = max(self._y, min_end_y) if start_column == self._column_index else self._y

    def _add_drop_capital(self, letter: str, text: str) -> tuple[str, list[float]]:
        """Place `letter` from the first line's cap height to the last spanned baseline. Return text and insets."""
        line = ParagraphBreaker(letter, self.font_stack).take_line(np.inf)
        reference_em = 100.0
        run = line.words[0].runs[0][0]
        if len(run.glyphs) > 1 or not self._has_space(_DROP_CAPITAL_LINES * self._leading + self.em):
            return text, []
        bitmap, left, top = run.font.render_glyph(int(run.glyphs[0, 0]), reference_em)
        em = round(((_DROP_CAPITAL_LINES - 1) * self._leading + 0.68 * self.em) * reference_em / len(bitmap))
        if (inset := bitmap.shape[1] * em / reference_em + 0.3 * self.em) > (
            self._column.right - self._column.left
        ) / 2:
            return text, []
        x = self._column.left - left * em / reference_em
        y = self._y + (self._height_scale - 0.68) * self.em - top * em / reference_em
        self.layout.add_block(Block(label="drop-capital"))
        self.layout.add_line(line, x, self._column.right, round(y), em, "start")
        return text[len(letter) :].lstrip(), [inset] * _DROP_CAPITAL_LINES

    def _add_heading(self, text: str) -> None:
        """A heading at the top of the page spans all columns. Any other is kept with the text that follows it."""
        if any(block.label != "header" for block in self.layout.blocks):
            self._add_gap(0.7)
            self._ensure_space(4 * self._leading)
            self._flow_lines(ParagraphBreaker(text, self.font_stack), "heading", _HEADING_SCALE, "centre")
            self._add_gap(0.4)
            return
        scale = min(_TITLE_SCALE, (self._bottom - self._y) / (1.01 * _LINE_DEPTH * self._height_scale * self.em))
        self._y = (
            self._add_text_box(text, "heading", self._span, self._y, self._bottom, scale, "centre") + self._leading
        )
        self._top = self._y

    def _add_marginal_note(self, text: str) -> bool:
        """Return False if the current column has no margin for notes."""
        if notes := self._column.notes:
            top = max(self._y + (1 - _NOTE_SCALE) * self._height_scale * self.em, self._notes_end)
            end = self._add_text_box(
                text, "marginalia", Column(left=notes[0], right=notes[1]), top, self._bottom, _NOTE_SCALE, "start"
            )
            self._notes_end = end + self._leading / 2
        return bool(notes)

    def _add_random_displays(self) -> None:
        design = self.design
        uniforms = self._uniforms
        if self._sample_bernoulli(design.tables) and self._has_space(6 * self._leading):
            column_count = min(
                2 + int(4 * next(uniforms)), max(2, int((self._column.right - self._column.left) / self.em / 5.5))
            )
            number_formats = [
                (int(10 ** (1 + 3 * next(uniforms))), int(3 * next(uniforms))) for _ in range(column_count - 1)
            ]
            rows = [[self.sample_phrase(uniforms, 8) for _ in range(column_count)]] + [
                [
                    self.sample_phrase(uniforms, 14),
                    *(f"{maximum * next(uniforms):.{decimals}f}" for maximum, decimals in number_formats),
                ]
                for _ in range(2 + int(7 * next(uniforms)))
            ]
            self._add_table(rows, can_continue=False)
        if self._sample_bernoulli(0.25 if design.figures is None and self.sample_picture else design.figures):
            self._add_figure()

    def _add_table(self, cells: Iterable[Iterable[str]], can_continue: bool = True) -> bool:
        """Return False if the table does not fit in a column. With `can_continue`, rows overflow into the next."""
        width = int(self._column.right - self._column.left)
        em = self.em * _SMALL_SCALE
        table = Table.from_cells(
            [list(row) for row in cells], self.font_stack, width, em, self._height_scale, self.right_to_left
        )
        if (
            not table
            or max(map(table.compute_row_height, table.rows)) + 2 * self._rule_width > self._bottom - self._top
        ):
            return False
        rows = table.rows
        has_grid = next(self._uniforms) < 0.5
        self._add_gap(0.5)
        while rows and self._ensure_space(table.compute_row_height(rows[0]) + 2 * self._rule_width):
            row_count = max(
                1,
                sum(
                    map(
                        self._has_space,
                        np.cumsum([table.compute_row_height(row) for row in rows]) + 2 * self._rule_width,
                    )
                ),
            )
            self._y = table.add_to_layout(
                self.layout, rows[:row_count], int(self._column.left), int(self._y), self._rule_width, has_grid
            )
            rows = rows[row_count:] if can_continue else []
        self._add_gap(0.6)
        return True

    def _add_figure(self) -> None:
        """Scale a figure to the column's remaining height, or omit it if that is too small."""
        (left, right, _) = self._column
        top = round(self._y + self._leading / 2)
        max_size = np.array(
            [right - left, min(self._bottom - top - 3 * self._leading, 0.45 * (self._bottom - self._top))]
        )
        if self._is_full or max_size.min() < 4 * self.em:
            return
        max_size[0] *= self.rng.uniform(0.85 if self.columns[1:] else 0.5, 1)
        if self.sample_picture:
            picture = self.sample_picture(self.rng)
            width, height = np.maximum(
                np.multiply(get_image_size(picture), (max_size / get_image_size(picture)).min()), 1
            ).astype(int)
            kind = "image"
            bitmap = resize_image(picture, (width, height))
            layer = self.layout.pictures
        else:
            size = int(max_size[0]), int(min(max_size[1], max_size[0] * self.rng.uniform(0.5, 0.8)))
            (kind, bitmap) = generate_figure(size, self._rule_width, self.rng)
            layer = self.layout.graphics
            x, y, width, height = cv2.boundingRect(bitmap)
            bitmap = bitmap[y : y + height, x : x + width]
        x = round((left + right - width) / 2)
        layer.append((bitmap, x, top))
        self.layout.add_block(Block(kind, box=(x, top, x + width, top + height)))
        caption = self.sample_phrase(self._uniforms, 20 + int(40 * next(self._uniforms)))
        caption_top = top + height + self._leading / 3
        self._y = self._add_text_box(
            caption, "caption", self._column, caption_top, self._bottom, _SMALL_SCALE, "centre"
        )
        self._add_gap(0.7)

    def _add_column_rules(self) -> None:
        top = round(self._top)
        bottom = round(self._bottom)
        used_columns = (
            sorted(self.columns[: self._column_index + 1]) if self.design.column_rules and bottom > top else []
        )
        for left_column, right_column in pairwise(used_columns):
            x = round((left_column.right + right_column.left - self._rule_width) / 2)
            self.layout.graphics.append((np.full((bottom - top, self._rule_width), 255, np.uint8), x, top))
            self.layout.add_block(Block(RegionKind.SEPARATOR, box=(x, top, x + self._rule_width, bottom)))
