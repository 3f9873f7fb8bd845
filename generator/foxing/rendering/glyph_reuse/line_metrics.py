"""Estimates the baseline and font size of each scanned line from its glyph boxes."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from foxing.core import Array, Region, RegionKind

_ITERATION_COUNT = 3
_MAX_SLOPE = 0.1  # rise over run


@dataclass
class LineMetrics:
    """A line with its baseline at `intercept` + `slope` × x, and a font size `scale` times the page's median."""

    region: Region
    glyphs: list[Region]
    texts: list[str]
    boxes: Array
    intercept: float = 0.0
    slope: float = 0.0
    scale: float = 1.0

    @property
    def depths(self) -> Array:
        """The distance of each glyph's bottom below the baseline."""
        depths: Array = self.boxes[:, 3] - self.intercept - self.slope * self.boxes[:, [0, 2]].mean(1)
        return depths

    @property
    def heights(self) -> Array:
        return np.subtract(self.boxes[:, 3], self.boxes[:, 1])


def find_usable_glyphs(region: Region) -> list[Region]:
    """Return the glyphs under `region` that are transcribed, not ignored, and at least 2 pixels a side."""
    if region.kind != RegionKind.GLYPH:
        return [glyph for child in region.children if not child.ignore for glyph in find_usable_glyphs(child)]
    text = (region.text or "").strip()
    return [region] if len(text.split()) == 1 and np.ptp(region.polygon, axis=0).min() >= 2 else []


def get_glyph_text(glyph: Region) -> str:
    return unicodedata.normalize("NFC", (glyph.text or "").strip())


def measure_lines(lines: Iterable[Region]) -> list[LineMetrics]:
    """Measure those of `lines` that are horizontal and have glyphs.

    It alternates between estimating each character's median height and depth, and each line's scale and baseline, so
    it needs neither knowledge of the script nor annotated baselines.
    """
    metrics = [
        LineMetrics(
            line, glyphs, [get_glyph_text(glyph) for glyph in glyphs], np.array([glyph.box for glyph in glyphs])
        )
        for line in lines
        if (glyphs := find_usable_glyphs(line))
    ]
    metrics = [line for line in metrics if np.greater_equal(*np.ptp(line.boxes[:, :2] + line.boxes[:, 2:], axis=0))]
    depths = defaultdict[str, float](float)
    for _ in range(_ITERATION_COUNT if metrics else 0):
        heights = _compute_character_medians(metrics, [line.heights / line.scale for line in metrics])
        for line in metrics:
            line.scale = float(np.median(line.heights / [heights[text] for text in line.texts]))
            bottoms = line.boxes[:, 3] - [depths[text] * line.scale for text in line.texts]
            line.intercept, line.slope = _fit_baseline(line.boxes[:, [0, 2]].mean(1), bottoms, line.heights.max())
        depths.update(_compute_character_medians(metrics, [line.depths / line.scale for line in metrics]))
    median_scale = float(np.median([line.scale for line in metrics for _ in line.texts] or [1]))
    for line in metrics:
        line.scale /= median_scale
    return metrics


def _compute_character_medians(lines: list[LineMetrics], values: list[Array]) -> dict[str, float]:
    values_by_text = defaultdict(list)
    for line, numbers in zip(lines, values, strict=True):
        for text, number in zip(line.texts, numbers.tolist(), strict=True):
            values_by_text[text].append(number)
    return {text: float(np.median(numbers)) for text, numbers in values_by_text.items()}


def _fit_baseline(x: Array, y: Array, height: float) -> tuple[float, float]:
    """Return the intercept and slope of a Theil-Sen fit, from point pairs over 4 × `height` apart."""
    runs = x[:, None] - x
    rises = y[:, None] - y
    is_distant = runs > 4 * height
    slope = (
        float(np.clip(np.median(rises[is_distant] / runs[is_distant]), -_MAX_SLOPE, _MAX_SLOPE))
        if is_distant.sum() > 10
        else 0.0
    )
    return float(np.median(y - slope * x)), slope
