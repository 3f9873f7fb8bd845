"""Follows a sample's text through a sequence of effects, and decides at the end which of it can be read."""

from dataclasses import replace

import numpy as np

from foxing.core import Array, Polylines, RegionKind, Sample
from foxing.geometry import Warp
from foxing.ground_truth.legibility import PositionMap, measure_legibility
from foxing.ground_truth.legibility_kernels import LEGIBILITY_THRESHOLD
from foxing.ground_truth.letter_sizes import estimate_letter_sizes
from foxing.ground_truth.text_location import find_text_segments, locate_text
from foxing.ground_truth.transcript import find_text_rows, has_unlocated_text, remove_from_transcription

_MIN_VISIBLE_FRACTION = 0.75  # of a region's area, whatever its pixels show
_MIN_VISIBLE_FRACTION_WITHOUT_INK = 0.99  # where the clean image has no ink to measure
_MIN_VISIBLE_GLYPH_FRACTION = 0.2
_MAX_SCORE_RATIO = 0.9  # text that was degraded before is illegible only if its score has fallen below this ratio
# A segment of unlocated text is up to a line long and scores as its worst letter, so a few may be marginal.
_MIN_MARGINAL_SCORE = 0.65
_MAX_MARGINAL_FRACTION = 0.1


class TextTracker:
    """Holds the clean sample until the last effect has been applied.

    Pass `sample` through the effects, report each warp and cover, and give the result to `finalize_sample`.
    The effects may append regions, but must remove none while `is_active`.
    """

    def __init__(self, sample: Sample) -> None:
        """`sample` is the input of the first effect."""
        located_regions = locate_text(sample) if has_unlocated_text(sample) else None
        self._original_row_count = sample.regions.row_count
        self.sample = sample if located_regions is None else replace(sample, regions=sample.regions + located_regions)
        self._rows = find_text_rows(self.sample.regions)
        self._position_map = PositionMap(sample.size)
        self._cover: Array | None = None
        self.has_unlocated_text = has_unlocated_text(self.sample)
        self.is_active = self.has_unlocated_text or len(self._rows) > 0

    def apply_warp(self, warp: Warp) -> None:
        """Record that the image was resampled by `warp`."""
        if self.is_active:
            self._position_map = self._position_map.apply_warp(warp)
            self._cover = None if self._cover is None else warp.resample_mask(self._cover)

    def add_cover(self, cover: Array) -> None:
        """Record that the image is now occluded where `cover` is true."""
        if self.is_active and cover.any():
            self._cover = np.asarray(cover, bool) if self._cover is None else np.logical_or(self._cover, cover)

    def finalize_sample(self, degraded: Sample) -> Sample:
        """Return `degraded` with its illegible words marked `ignore` and removed from every transcription."""
        if not self.is_active:
            return degraded
        regions = degraded.regions
        text = degraded.text
        illegible_rows = self._rows[self._find_illegible(degraded)]
        if len(illegible_rows):
            regions, text = remove_from_transcription(regions, text, illegible_rows)
        elif self.sample.regions.row_count > self._original_row_count:
            # Estimated positions are output only where scorers need them, to skip what was removed.
            is_kept = np.ones(regions.row_count, bool)
            is_kept[self._original_row_count : self.sample.regions.row_count] = False
            regions = regions.filter_rows(is_kept)
        if self.has_unlocated_text and not self._is_unlocated_text_legible(degraded):
            text = None
        return replace(degraded, regions=regions.remove_invisible(), text=text)

    def _find_illegible(self, degraded: Sample) -> Array:
        regions = self.sample.regions
        scores = self._measure_scores(
            degraded, regions.polygons.select_lines(self._rows), estimate_letter_sizes(regions, self._rows)
        )
        min_fractions = np.where(np.isnan(scores), _MIN_VISIBLE_FRACTION_WITHOUT_INK, _MIN_VISIBLE_FRACTION)
        is_occluded = degraded.regions.visible[self._rows] < min_fractions * regions.visible[self._rows]
        # A punctuation mark has too little ink to affect the score, but its loss is exact where glyphs are annotated.
        is_glyph_lost = degraded.regions.visible[: regions.row_count] < _MIN_VISIBLE_GLYPH_FRACTION * regions.visible
        has_lost_glyph = np.isin(self._rows, regions.parent[is_glyph_lost & (regions.kind == RegionKind.GLYPH)])
        is_illegible: Array = is_occluded | has_lost_glyph | (scores < LEGIBILITY_THRESHOLD)
        return is_illegible

    def _is_unlocated_text_legible(self, degraded: Sample) -> bool:
        if degraded.image is self.sample.image and self._cover is None:
            return True
        polygons, letter_sizes = find_text_segments(self.sample)
        scores = self._measure_scores(degraded, polygons, letter_sizes)
        if (scores < _MIN_MARGINAL_SCORE).any():
            return False
        return bool(np.count_nonzero(scores < LEGIBILITY_THRESHOLD) <= _MAX_MARGINAL_FRACTION * len(scores))

    def _measure_scores(self, degraded: Sample, polygons: Polylines, letter_sizes: Array) -> Array:
        clean = self.sample
        if not (clean.history and "ink" in clean.masks):
            return measure_legibility(
                clean.image, degraded.image, polygons, letter_sizes, self._position_map, self._cover
            )
        # The input is itself degraded, so only its mask shows the clean ink.
        ink = (clean.masks["ink"] != 0).view(np.uint8) * np.uint8(255)
        scores = measure_legibility(ink, degraded.image, polygons, letter_sizes, self._position_map, self._cover)
        indexes = np.flatnonzero(scores < LEGIBILITY_THRESHOLD)
        if len(indexes):
            identity = PositionMap(clean.size)
            previous = measure_legibility(
                ink, clean.image, polygons.select_lines(indexes), letter_sizes[indexes], identity
            )
            scores[indexes[scores[indexes] > _MAX_SCORE_RATIO * previous]] = LEGIBILITY_THRESHOLD
        return scores
