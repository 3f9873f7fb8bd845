"""Single lines of text, for training a recogniser."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field, model_validator

from foxing.core import MAX_SIDE, Polylines, RegionKind, Sample, iterate_uniform_values
from foxing.rendering import (
    LATIN_SPACING,
    Block,
    Layout,
    Paragraph,
    ParagraphBreaker,
    choose_line_spacing,
    generate_line,
    normalise_printed_text,
    rasterize_layout,
    split_text,
)
from foxing.sources.base import Inventory, Item
from foxing.sources.scans.line_crops import LineCrop, build_line_inventory
from foxing.sources.text_source import DEFAULT_FONT_SIZES, TextSource

# minimum ems above and below the baseline, whichever letters the line has
_ASCENT = 0.75
_DESCENT = 0.22
_OVERHANG = 2  # ems by which ink may extend beyond the advance width
_MAX_LETTER_WIDTH = 1.2  # ems


class Lines(TextSource):
    """One text line per image: typeset from your text or generated prose, or extracted from your annotated scans."""

    name: ClassVar[str] = "lines"
    takes: ClassVar[dict[str, str]] = {"typeset": "text", "scans": "path"}

    path: Path | None = None
    """A directory of scans with transcribed lines to extract. Of the other keys, only `padding` then applies."""
    characters: int = Field(default=60, ge=3, le=500)
    """The maximum line length. Longer lines are split; a Chinese, Japanese or Korean character counts as 3."""
    padding: float = Field(default=0.2, ge=0, le=2)
    """The margin around the line, as a fraction of its height."""

    @model_validator(mode="after")
    def _validate_parameters(self) -> "Lines":
        if self.path and self.text:
            raise ValueError("path: lines are either extracted from scans or typeset from `text`; give one of the two")
        if (_MAX_LETTER_WIDTH * self.characters + 10) * (
            self.font_size or DEFAULT_FONT_SIZES[-1]
        ) * self.dpi / 72 > MAX_SIDE:
            raise ValueError(f"characters: a line could exceed {MAX_SIDE:,} pixels; lower this, font_size or dpi")
        return self

    def inventory(self) -> Inventory:
        return (
            build_line_inventory(self.path) if self.path else self.build_inventory(self._create_items, split_lines=True)
        )

    def sample(self, item: Item | None, rng: np.random.Generator, testing: bool | None) -> Sample:
        if item and isinstance(item.content, LineCrop):
            return item.content.read_sample(self.padding)
        if item:  # a subset or a range may set a lower `characters` than the items were split at
            fragments = list(split_text(item.content, self.characters))
            text = fragments[rng.integers(len(fragments))]
        else:
            text = generate_line(iterate_uniform_values(rng, 128), max(3, round(self.characters * rng.uniform(0.3, 1))))
        style = self.sample_style(text, rng)
        layout = Layout()
        height_scale = choose_line_spacing(text) / LATIN_SPACING
        line = ParagraphBreaker(text, style.font_stack).take_line(np.inf)
        em = style.em
        margin = int((_OVERHANG + 2 * self.padding) * height_scale * em)
        layout.add_block(Block(label="paragraph"))
        layout.add_line(line, margin, margin + line.advance * em, margin + int(em), em, "start")
        coverage, regions = rasterize_layout(layout, (int(line.advance * em) + 2 * margin, int(em) + 2 * margin))

        left, top, right, bottom = regions.polygons.compute_boxes()[0]
        top = min(top, margin + em - _ASCENT * height_scale * em)
        bottom = max(bottom, margin + em + _DESCENT * height_scale * em)
        padded = np.array([left, top, right, bottom]) + self.padding * (bottom - top) * np.array([-1, -1, 1, 1])
        left, top, right, bottom = np.maximum(padded, 0).round().astype(int)
        polygons, baselines = (
            Polylines(lines.points - np.array([left, top], np.float32), lines.starts)
            for lines in (regions.polygons, regions.baselines)
        )
        regions = replace(regions, polygons=polygons, baselines=baselines)
        return self.render_sample(coverage[top:bottom, left:right].copy(), regions, style, rng, scale_background=False)

    def accepts_sample(self, sample: Sample, testing: bool | None) -> bool:
        """Reject a partly occluded word, which would be in the image but not in the text."""
        return (
            bool(sample.text)
            and not (sample.regions.ignore & np.isin(sample.regions.kind, (RegionKind.LINE, RegionKind.WORD))).any()
        )

    def _create_items(self, paragraphs: list[Paragraph]) -> list[Item]:
        """Lines with the same text are one unit."""
        return [
            Item(normalise_printed_text(text), text)
            for paragraph in paragraphs
            for text in split_text(paragraph.text, self.characters)
        ]
