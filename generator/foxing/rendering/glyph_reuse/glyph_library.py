"""Glyph images extracted from a scan, and a typeface that renders text with them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from foxing.core import Array, InputError, Region
from foxing.rendering.glyph_reuse.line_metrics import LineMetrics, find_usable_glyphs, get_glyph_text
from foxing.rendering.typesetting.fonts import GlyphRun
from foxing.rendering.typesetting.images import resize_image
from foxing.rendering.typesetting.shaping import split_graphemes

_SCALE_TOLERANCE = 0.1  # a glyph within this fraction of a line's scale is used without resizing
_MIN_CORRELATION = 0.7  # with the character's median shape
_THUMBNAIL_SIZE = 12  # pixels per side, for that correlation
_EM_PER_GLYPH_HEIGHT = 1.25  # times the height of the taller glyphs
# ems between letters
_MIN_GAP = -0.15
_MAX_GAP = 0.3
_PADDING = 2  # pixels around a glyph's ink, which preserve its antialiased edge


class GlyphImage(NamedTuple):
    """One scanned glyph. Lengths are in pixels, from the left end of its ink on the baseline."""

    text: str
    coverage: Array
    top: float
    scale: float
    """The scale of its source line."""


@dataclass(frozen=True)
class GlyphLibrary:
    glyphs: Mapping[str, list[GlyphImage]]
    em: float
    """In pixels, at the page's median font size."""
    gaps: Mapping[str, float]
    """The gap after each character, in ems. It is negative for an overhang, as of a long s."""
    space_width: float

    @classmethod
    def from_lines(cls, lines: list[LineMetrics], coverage: Array) -> "GlyphLibrary":
        """Extract the glyphs of `lines` from `coverage`, the scan's ink from 0 to 255."""
        images_by_text = defaultdict(list)
        for line in lines:
            for glyph, text in zip(line.glyphs, line.texts, strict=True):
                if extracted := _extract_glyph(glyph, coverage):
                    patch, left, top = extracted
                    top_offset = top - line.intercept - line.slope * (left + patch.shape[1] / 2)
                    images_by_text[text].append(GlyphImage(text, patch, top_offset, line.scale))
        em = _EM_PER_GLYPH_HEIGHT * float(
            np.percentile(np.concatenate([line.heights / line.scale for line in lines]), 90)
        )
        gaps = defaultdict[str, list[float]](list)
        spaces = list[float]()
        for line in lines:
            words = [glyphs for word in line.region.children if (glyphs := find_usable_glyphs(word))]
            for first, second in (pair for glyphs in words for pair in pairwise(glyphs)):
                gaps[get_glyph_text(first)].append(_measure_gap(first, second) / line.scale / em)
            spaces += [_measure_gap(first[-1], second[0]) / line.scale / em for first, second in pairwise(words)]
        # a prior with the weight of two observations
        prior_gaps = [float(np.median([gap for values in gaps.values() for gap in values] or [0.04]))] * 2
        gap_by_text = {
            text: float(np.clip(np.median(gaps[text] + prior_gaps), _MIN_GAP, _MAX_GAP)) for text in images_by_text
        }
        space = float(np.clip(np.percentile(spaces or [0.3], 25), 0.25, 0.4))
        return cls({text: _remove_outliers(values) for text, values in images_by_text.items()}, em, gap_by_text, space)

    def segment_text(self, text: str) -> list[str] | None:
        """Split `text` into glyph labels, preferring ligatures. Return None if that is impossible."""
        clusters = split_graphemes(text)
        segmentations: dict[int, list[str]] = {len(clusters): []}
        for start in reversed(range(len(clusters))):
            for end in range(start + 1, min(start + self._max_label_length, len(clusters)) + 1):
                if end in segmentations and (label := "".join(clusters[start:end])) in self.glyphs:
                    segmentations[start] = [label, *segmentations[end]]
        return segmentations.get(0)

    @cached_property
    def _max_label_length(self) -> int:
        return max(map(len, self.glyphs), default=1)


class ScannedTypeface:
    """A glyph library at one scale, which samples a glyph image for each occurrence of a character."""

    name = "scan"

    def __init__(self, library: GlyphLibrary, scale: float, uniforms: Iterator[float]) -> None:
        self._library = library
        self._scale = scale
        self._uniforms = uniforms
        self._bitmaps = list[tuple[Array, int, int]]()
        self.em = library.em * scale
        self.space_width = library.space_width

    def covers_text(self, text: str) -> bool:
        return self._library.segment_text(text) is not None

    def shape_text(self, text: str, right_to_left: bool, language: str) -> GlyphRun:
        if (labels := self._library.segment_text(text)) is None:
            raise InputError(f"the scan has no glyphs for {text!r}")
        rows = []
        pen_x = 0.0
        for cluster in reversed(range(len(labels))) if right_to_left else range(len(labels)):
            (coverage, top) = self._sample_glyph(labels[cluster])
            gap = self._library.gaps[labels[cluster]]
            pen_x += gap * right_to_left
            rows.append((len(self._bitmaps), pen_x, 0, cluster))
            self._bitmaps.append((coverage, -_PADDING, top))
            pen_x += (coverage.shape[1] - 2 * _PADDING) / self.em + gap * (not right_to_left)
        return GlyphRun(self, np.array(rows).reshape(-1, 4), tuple(labels), pen_x)

    def render_glyph(self, glyph: int, em: float) -> tuple[Array, int, int]:
        return self._bitmaps[glyph]

    def _sample_glyph(self, label: str) -> tuple[Array, int]:
        """Sample one of the images of `label` that are nearest in scale, and resize it if necessary."""
        images = self._library.glyphs[label]
        scale_errors = [abs(image.scale / self._scale - 1) for image in images]
        max_error = min(scale_errors) + _SCALE_TOLERANCE
        images = [image for image, scale_error in zip(images, scale_errors, strict=True) if scale_error <= max_error]
        image = images[int(next(self._uniforms) * len(images))]
        if abs((factor := self._scale / image.scale) - 1) <= _SCALE_TOLERANCE:
            return image.coverage, round(image.top)
        height, width = (max(1, round(side * factor)) for side in image.coverage.shape)
        return resize_image(image.coverage, (width, height)), round(image.top * factor)


def _measure_gap(first: Region, second: Region) -> float:
    return max(second.box[0] - first.box[2], first.box[0] - second.box[2])


def _extract_glyph(glyph: Region, coverage: Array) -> tuple[Array, int, int] | None:
    """Return the glyph's coverage without its neighbours' ink, with its left and top; None if it has no ink."""
    left, top = np.maximum(glyph.polygon.min(0).astype(int) - 4 * _PADDING, 0)
    right, bottom = np.maximum(glyph.polygon.max(0).astype(int) + 4 * _PADDING, 0)
    window = np.pad(coverage[top:bottom, left:right], _PADDING)
    left = left - _PADDING
    top = top - _PADDING
    inside = np.zeros_like(window)
    cv2.fillPoly(inside, [(glyph.polygon - (left, top)).round().astype(np.int32)], 1)
    ink = (window >= 110).view(np.uint8)
    component_count, components = cv2.connectedComponents(ink)
    inside_areas = np.bincount(components[inside & ink > 0], minlength=component_count)
    total_areas = np.bincount(components.ravel())
    glyph_mask = ((inside_areas > 0.5 * total_areas) | (inside_areas > 0.3 * inside_areas.max()))[components] & (
        inside & ink > 0
    )
    if not (window[glyph_mask] >= 128).any():
        return None
    x, y, width, height = cv2.boundingRect(glyph_mask.view(np.uint8))
    edge_mask = (
        cv2.dilate(glyph_mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _PADDING + 1,) * 2)) > 0
    )
    # Where a stroke touched a neighbour, the clipped end is blurred to match the other edges.
    faded = np.minimum(window, cv2.GaussianBlur(glyph_mask * np.float32(255), (0, 0), 0.8).astype(np.uint8))
    patch = np.where(glyph_mask | (ink == 0), window, faded) * edge_mask
    return (
        patch[y - _PADDING : y + height + _PADDING, x - _PADDING : x + width + _PADDING],
        left + x - _PADDING,
        top + y - _PADDING,
    )


def _remove_outliers(images: list[GlyphImage]) -> list[GlyphImage]:
    """Drop the `images` that differ from the median: mislabelled, badly segmented, or of another typeface."""
    if len(images) < 3:
        return images
    shapes = np.array(
        [resize_image(image.coverage, (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)).ravel() for image in images], float
    )
    correlations = np.nan_to_num(
        [np.corrcoef(shape, median_shape)[0, 1] for median_shape in [np.median(shapes, 0)] for shape in shapes]
    )
    sizes = np.array([np.divide(image.coverage.shape, image.scale) for image in images])
    has_typical_size = (np.abs(sizes / np.median(sizes, 0) - 1) < 0.2).all(1)
    keep = has_typical_size & (correlations >= max(_MIN_CORRELATION, np.quantile(correlations, 0.2)))
    return [image for image, is_kept in zip(images, keep, strict=True) if is_kept] or [
        images[int(correlations.argmax())]
    ]
