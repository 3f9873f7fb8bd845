"""A scan prepared for reuse, and the layout of new words along its baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import regex

from foxing.core import InputError, RegionKind, Regions, Sample
from foxing.ground_truth import UNSPACED_CHARACTER, transcribe_regions
from foxing.rendering.glyph_reuse.glyph_library import GlyphLibrary, ScannedTypeface
from foxing.rendering.glyph_reuse.line_metrics import LineMetrics, find_usable_glyphs, get_glyph_text, measure_lines
from foxing.rendering.glyph_reuse.text_removal import TEXT_KINDS, PageLayers, separate_text_layer
from foxing.rendering.typesetting.layout import Align, Block, Layout
from foxing.rendering.typesetting.line_breaking import Line, ParagraphBreaker
from foxing.rendering.typesetting.rasterizer import blend_ink, rasterize_layout
from foxing.rendering.typesetting.shaping import FontStack

_JOINING = regex.compile(r"\p{Joining_Type=D}")
_CENTRED_LABELS = ("heading", "header", "caption", "page-number")
_MAX_START_WORDS = 30  # starting words tried to find one that fits a short line


@dataclass(frozen=True)
class PageTemplate:
    page: Sample
    """The scan with only its non-text regions, such as rules and pictures."""
    layers: PageLayers
    library: GlyphLibrary
    blocks: list[tuple[str | None, list[LineMetrics]]]
    """The label and the lines of each block."""
    words: list[str]
    """The scan's words, each with a trailing space if its script uses spaces."""

    @classmethod
    def from_sample(cls, page: Sample) -> "PageTemplate | None":
        """Return None if `page` has no usable glyphs."""
        regions = page.regions
        rows = np.flatnonzero(regions.kind == RegionKind.LINE).tolist()
        parents = {regions.get_region(row): int(regions.parent[row]) for row in rows}
        lines = measure_lines(parents)
        if not lines or not (layers := separate_text_layer(page.image, regions)):
            return None
        if not (library := GlyphLibrary.from_lines(lines, layers.coverage)).glyphs:
            return None
        if joining := _JOINING.search("".join(library.glyphs)):
            raise InputError(f"{page.source_id}: {joining[0]!r} joins its neighbours, so its script cannot be reset")
        blocks: dict[int, tuple[str | None, list[LineMetrics]]] = {}
        for line in lines:
            row = parents[line.region]
            blocks.setdefault(row, (regions.label[row] if row >= 0 else None, []))[1].append(line)
        word_texts = (
            "".join(map(get_glyph_text, find_usable_glyphs(word))) for line in lines for word in line.region.children
        )
        words = [
            word + " " * (not UNSPACED_CHARACTER.search(word))
            for word in word_texts
            if word and library.segment_text(word)
        ]
        retained_regions = Regions.from_roots(
            replace(root, text=None, children=()) for root in regions if root.kind not in TEXT_KINDS
        )
        return cls(
            replace(page, regions=retained_regions),
            layers,
            library,
            list(blocks.values()),
            words or list(library.glyphs),
        )

    def render_page(self, words: Sequence[str], uniforms: Iterator[float]) -> Sample:
        """Render `words` cyclically from a random start. `uniforms` supplies random values in [0, 1)."""
        layout = Layout()
        word_index = int(next(uniforms) * len(words))
        for label, lines in self.blocks:
            layout.add_block(Block(label=label))
            for scanned_line in lines:
                left = scanned_line.boxes[:, 0].min()
                right = scanned_line.boxes[:, 2].max()
                typeface = ScannedTypeface(self.library, scanned_line.scale, uniforms)
                new_line, word_index = _fill_line(
                    words, word_index, FontStack((typeface,), is_cacheable=False), (right - left) / typeface.em
                )
                align: Align = "centre" if label in _CENTRED_LABELS else "justify"
                layout.add_line(new_line, left, right, scanned_line.intercept, typeface.em, align, scanned_line.slope)
        if not layout.runs:
            raise InputError(f"{self.page.source_id}: no word of the text fits in any of its lines")
        coverage, regions = rasterize_layout(layout, self.page.size)
        image = self.layers.paper.copy()
        regions = regions + self.page.regions
        blend_ink(np.atleast_3d(image), coverage, self.layers.ink_colour)
        masks = {"ink": (coverage >= 128) | self.layers.other_ink}
        return replace(self.page, image=image, masks=masks, regions=regions, text=transcribe_regions(regions))


def _fill_line(words: Sequence[str], first_index: int, font_stack: FontStack, width: float) -> tuple[Line, int]:
    """Return a line of whole words (empty if none fits in `width` ems) and the index of the next word."""
    for start in range(first_index, first_index + _MAX_START_WORDS):
        candidates = [words[word_index % len(words)] for word_index in range(start, start + 2 + int(2 * width))]
        breaker = ParagraphBreaker("".join(candidates), font_stack)
        if (line := breaker.take_line(width, force=False)).words:
            return line, start + max(1, sum(end <= breaker.offset for end in accumulate(map(len, candidates))))
    return line, first_index
