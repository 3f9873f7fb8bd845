"""The regions that scorers neither reward nor penalise."""

import numpy as np

from foxing.core import RegionKind, Regions
from foxing.ground_truth import UNTRANSCRIBED_LENGTH


def measure_ignored_text(regions: Regions) -> tuple[int, int]:
    """The characters and the words in the ignored parts of a transcription, with one separator for each part."""
    is_part = (regions.kind != RegionKind.GLYPH) & (regions.kind != RegionKind.DARK_SPOT)
    has_ignored_child = np.isin(np.arange(regions.row_count), regions.parent[is_part & regions.ignore])
    texts = regions.text[is_part & regions.ignore & ~has_ignored_child].tolist()
    lengths = [len(text) if text else UNTRANSCRIBED_LENGTH for text in texts]
    # A damaged word may be read in fragments, so every three characters count as a word.
    word_counts = [max(len((text or "").split()), length // 3, 1) for text, length in zip(texts, lengths, strict=True)]
    return sum(lengths) + len(lengths), sum(word_counts)
