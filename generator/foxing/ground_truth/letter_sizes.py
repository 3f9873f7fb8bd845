"""Estimates the size of the letters in a text region from its area and its text."""

import unicodedata

import numpy as np

from foxing.core import Array, RegionKind, Regions

_WIDE_CHARACTER_LETTERS = 3  # a Chinese, Japanese or Korean character has about the detail of three Latin letters
_MIN_AREA_FRACTION = 1 / 64  # of the bounding box: bounds the work for a degenerate polygon
_MIN_LETTER_SIZE = 2.0  # px


def count_letters(text: str) -> int:
    """Return the amount of detail in `text`, in Latin letters, and at least 1. Combining marks count for none."""
    if text.isascii():
        return max(len(text), 1)
    spacing_characters = (character for character in text if unicodedata.category(character) not in ("Mn", "Cf"))
    widths = map(unicodedata.east_asian_width, spacing_characters)
    return max(sum(_WIDE_CHARACTER_LETTERS if width in ("W", "F") else 1 for width in widths), 1)


def estimate_letter_sizes(regions: Regions, rows: Array) -> Array:
    """Return for each of `rows` the square root of its area per letter, in pixels.

    The words of one line share an estimate, since a short word's area depends on which letters it has.
    """
    polygons = regions.polygons.select_lines(rows)
    boxes = polygons.compute_boxes()
    box_areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    areas = np.maximum(polygons.compute_areas(), _MIN_AREA_FRACTION * box_areas)
    letter_counts = [count_letters(text) for text in regions.text[rows]]
    parents = regions.parent[rows]
    groups = np.where((regions.kind[rows] == RegionKind.WORD) & (parents >= 0), parents, rows)
    sizes: Array = np.sqrt(np.bincount(groups, areas)[groups] / np.bincount(groups, letter_counts)[groups])
    return np.maximum(sizes, _MIN_LETTER_SIZE)
