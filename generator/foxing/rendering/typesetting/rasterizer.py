"""Rasterizes a layout to ink coverage, and measures its regions from the rendered pixels."""

from collections.abc import Sequence

import numpy as np

from foxing.core import Array, InputError, Polylines, RegionKind, Regions, Size, compile_kernel
from foxing.rendering.typesetting.layout import Layout

_MIN_COVERAGE = 16  # of 255: the least coverage that counts towards a glyph's box


def rasterize_layout(layout: Layout, size: Size) -> tuple[Array, Regions]:
    """Render `layout` at `size`. Return coverage (0 to 255) and regions, with one glyph region per cluster."""
    coverage = np.zeros(size[::-1], np.uint8)
    runs, *columns = zip(*layout.runs, strict=True)
    pen_x, pen_y, ems, word_indices = map(np.array, columns)
    styles: dict[tuple[object, float], int] = {}
    style_indices = np.array([styles.setdefault((run.font, em), len(styles)) for run, _, _, em, _ in layout.runs])
    run_indices = np.repeat(np.arange(len(runs)), [len(run.glyphs) for run in runs])
    glyph_ids, x, y, cluster = np.concatenate([run.glyphs for run in runs]).T

    keys, bitmap_indices = np.unique(style_indices[run_indices] * 2**16 + glyph_ids.astype(int), return_inverse=True)
    sized_fonts = [
        (run.font, em)
        for run, _, _, em, _ in (layout.runs[index] for index in np.unique(style_indices, return_index=True)[1])
    ]
    bitmaps = [sized_fonts[key >> 16][0].render_glyph(key % 2**16, sized_fonts[key >> 16][1]) for key in keys.tolist()]
    metrics = np.array([(*bitmap.shape, left, top) for bitmap, left, top in bitmaps])
    atlas = np.concatenate([b.ravel() for b, _, _ in bitmaps])
    starts = np.cumsum([0, *(b.size for b, _, _ in bitmaps)])
    x = pen_x[run_indices] + x * ems[run_indices]
    y = (pen_y[run_indices] + y * ems[run_indices]).round().astype(int)
    boxes = _blit_glyphs(coverage, atlas, starts, metrics, bitmap_indices, x, y)
    for graphic, left, top in layout.graphics:
        window = coverage[top : top + graphic.shape[0], left : left + graphic.shape[1]]
        np.maximum(window, graphic, out=window)

    cluster_counts = np.array([len(run.clusters) for run in runs])
    cluster_indices = (np.cumsum(cluster_counts) - cluster_counts)[run_indices] + cluster.astype(int)
    glyph_text = [text for run in runs for text in run.clusters]
    return coverage, _build_regions(
        layout, _merge_boxes(boxes, cluster_indices, len(glyph_text)), glyph_text, word_indices.repeat(cluster_counts)
    )


def _build_regions(layout: Layout, glyphs: Array, glyph_text: list[str], word_indices: Array) -> Regions:
    word_text, line_indices = (list(column) for column in zip(*layout.words, strict=True))
    line_text, *columns = zip(*layout.lines, strict=True)
    intercept, slope, block_indices = map(np.array, columns)
    words = _merge_boxes(glyphs, word_indices, len(word_text))
    if not np.isfinite(words).all():
        raise InputError(f"{word_text[np.isinf(words[:, 0]).argmax()]!r} left no ink; raise font_size or dpi")
    lines = _merge_boxes(words, np.array(line_indices), len(line_text))
    blocks = _merge_boxes(lines, block_indices, len(layout.blocks))
    for index, block in enumerate(layout.blocks):
        if block.box:
            parts = np.vstack([block.box, blocks[[other.parent == index for other in layout.blocks]]])
            blocks[index] = _merge_boxes(parts, np.zeros(len(parts), int), 1)[0]
    block_text = _join_block_texts(line_text, block_indices.tolist())
    counts = [len(blocks), len(lines), len(words), len(glyphs)]
    offsets = np.cumsum([0, *counts])
    boxes = np.concatenate([blocks, lines, words, glyphs])
    baselines = [value for x in (lines[:, 0], lines[:, 2]) for value in (x, intercept + slope * x)]
    kinds, labels, parents, ids, _ = (list(column) for column in zip(*layout.blocks, strict=True))
    padding = [None] * (len(boxes) - len(blocks))
    regions = Regions.from_columns(
        Polylines.from_array(boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)),
        Polylines.from_counts(np.column_stack(baselines), np.repeat([0, 2, 0, 0], counts)),
        kind=np.repeat(
            np.array([*kinds, RegionKind.LINE, RegionKind.WORD, RegionKind.GLYPH], object),
            [1] * len(kinds) + counts[1:],
        ),
        parent=np.concatenate([parents, block_indices, offsets[1] + line_indices, offsets[2] + word_indices]),
        text=[*map(block_text.get, range(len(blocks))), *line_text, *word_text, *glyph_text],
        label=labels + padding,
        id=ids + padding if any(ids) else None,
    )
    return regions.filter_rows(np.isfinite(boxes[:, 0]))


def _join_block_texts(lines: Sequence[str], parents: list[int]) -> dict[int, str]:
    groups: dict[int, list[str]] = {}
    for text, parent in zip(lines, parents, strict=True):
        groups.setdefault(parent, []).append(text)
    return {parent: "\n".join(group) for parent, group in groups.items()}


@compile_kernel
def blend_ink(paper: Array, coverage: Array, ink: Array) -> None:
    """Blend the colour `ink` into `paper`, which is H×W×C, by the coverage."""
    for y in range(paper.shape[0]):
        for x in range(paper.shape[1]):
            alpha = np.int64(coverage[y, x])
            if alpha:
                for channel in range(paper.shape[2]):
                    paper[y, x, channel] = (paper[y, x, channel] * (255 - alpha) + ink[channel] * alpha + 127) // 255


@compile_kernel
def _merge_boxes(boxes: Array, parents: Array, count: int) -> Array:
    """Return the union of each parent's `boxes`; infinite and inverted for a parent without ink."""
    union = np.empty((count, 4))
    union[:, :2] = np.inf
    union[:, 2:] = -np.inf
    for index, parent in enumerate(parents):
        for axis in range(2):
            union[parent, axis] = min(union[parent, axis], boxes[index, axis])
            union[parent, axis + 2] = max(union[parent, axis + 2], boxes[index, axis + 2])
    return union


@compile_kernel
def _blit_glyphs(
    page: Array, atlas: Array, starts: Array, metrics: Array, bitmap_indices: Array, xs: Array, ys: Array
) -> Array:
    """Draw each glyph at its subpixel x, and return its ink's box. `atlas` holds the concatenated bitmaps."""
    boxes = np.empty((len(bitmap_indices), 4))
    for index, bitmap_index in enumerate(bitmap_indices):
        height = metrics[bitmap_index, 0]
        width = metrics[bitmap_index, 1]
        left = metrics[bitmap_index, 2]
        top = metrics[bitmap_index, 3] + ys[index]
        left = left + int(np.floor(xs[index]))
        subpixel = int(xs[index] % 1 * 256)
        x0 = page.shape[1]
        y0 = page.shape[0]
        x1 = -1
        y1 = -1
        for row in range(max(0, -top), min(height, page.shape[0] - top)):
            previous = 0
            for column in range(width + 1):
                current = int(atlas[starts[bitmap_index] + row * width + column]) if column < width else 0
                ink = (current * (256 - subpixel) + previous * subpixel) >> 8
                previous = current
                x = left + column
                y = top + row
                if ink >= _MIN_COVERAGE and 0 <= x < page.shape[1]:
                    page[y, x] = max(page[y, x], ink)
                    x0 = min(x0, x)
                    y0 = min(y0, y)
                    x1 = max(x1, x)
                    y1 = max(y1, y)
        boxes[index] = (np.inf, np.inf, -np.inf, -np.inf) if x1 < 0 else (x0 + 0.0, y0 + 0.0, x1 + 1.0, y1 + 1.0)
    return boxes
