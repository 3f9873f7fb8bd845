"""Book-like pages, typeset from text and fonts."""

from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import model_validator

from foxing.core import Array, Sample, Size, validate_image_size
from foxing.rendering import (
    GUTTER,
    MIN_COLUMN_WIDTH,
    PASSAGE_LENGTH,
    RIGHT_TO_LEFT,
    TEXT_SUFFIXES,
    Compositor,
    PageDesign,
    choose_line_spacing,
    generate_paragraphs,
    generate_phrase,
    load_hyphenator,
    rasterize_layout,
    rotate_passage,
    sample_passage_phrase,
)
from foxing.rendering.typesetting import images
from foxing.sources.base import Inventory, Item
from foxing.sources.text_source import DEFAULT_FONT_SIZES, TextSource, create_passage_items

_TITLE_PROBABILITY = 0.35  # the default for pages of generated text
_LETTER_AREA = 0.5  # square ems per letter, including spaces and line spacing


class Typeset(PageDesign, TextSource):
    """Pages typeset from your text or generated prose, with the exact ink and every glyph, word, line and block."""

    name: ClassVar[str] = "typeset"
    path_priority: ClassVar[int] = 10

    @model_validator(mode="after")
    def _validate_layout(self) -> "Typeset":
        validate_image_size(self.size, "width, height and dpi")
        em = (self.font_size or DEFAULT_FONT_SIZES[-1]) * self.dpi / 72
        inner_size = np.multiply(self.size, 1 - 2 * self.margin)
        if inner_size.min() < 1.9 * em:
            raise ValueError("font_size: not one line fits between the margins; lower it, or enlarge the page")
        if self.columns > 1 and (inner_size[0] / em + GUTTER) / self.columns < MIN_COLUMN_WIDTH + GUTTER:
            raise ValueError("columns: each would hold only a few letters; use fewer, smaller type or a wider page")
        if self.hyphenate and not load_hyphenator(self.language or "und"):
            raise ValueError(f"hyphenate: there are no patterns for the language {self.language!r}")
        return self

    @property
    def size(self) -> Size:
        return round(self.width / 25.4 * self.dpi), round(self.height / 25.4 * self.dpi)

    def get_image_parameters(self) -> dict[str, tuple[Path, ...]]:
        return super().get_image_parameters() | {"pictures": self.pictures}

    @classmethod
    def accepts_path(cls, path: Path) -> bool:
        return path.suffix.lower() in TEXT_SUFFIXES

    def inventory(self) -> Inventory:
        em = (self.font_size or DEFAULT_FONT_SIZES[0]) / 72 * 25.4
        capacity = self.width * self.height * (1 - 2 * self.margin) ** 2 / em**2 / _LETTER_AREA
        return self.build_inventory(partial(create_passage_items, min_length=max(PASSAGE_LENGTH, round(capacity))))

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        text = " ".join(paragraph.text for paragraph in item.content) if item else "abcdefghijklmnopqrstuvwxyz"
        style = self.sample_style(text, rng)
        folio = int(rng.integers(2, 400))
        (layout_rng, paper_rng) = rng.spawn(2)
        right_to_left = 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))
        has_notes = bool(
            self.marginalia or (item and any(paragraph.role == "marginalia" for paragraph in item.content))
        )
        columns = self.compute_columns(self.size, style.em, has_notes, is_recto=folio % 2 == 1)
        compositor = Compositor(
            self,
            self.size,
            style.font_stack,
            style.em,
            choose_line_spacing(text),
            right_to_left,
            columns[::-1] if right_to_left else columns,
            partial(sample_passage_phrase, item.content) if item else generate_phrase,
            self._sample_picture if self.pictures else None,
            layout_rng,
        )
        paragraphs = (
            rotate_passage(item.content, rng)
            if item
            else generate_paragraphs(rng, _TITLE_PROBABILITY * (self.headings is None))
        )
        is_numbered = not item if self.page_numbers is None else self.page_numbers
        layout = compositor.compose_page(paragraphs, folio if is_numbered else None)
        coverage, regions = rasterize_layout(layout, self.size)
        return self.render_sample(coverage, regions, style, paper_rng, layout.pictures)

    def _sample_picture(self, rng: np.random.Generator) -> Array:
        paths = images.list_images(self.pictures)
        return images.read_image(paths[rng.integers(len(paths))], self.is_colour)
