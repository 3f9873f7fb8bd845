"""Index features of a transcription, and the comparison of two transcriptions."""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from hashlib import blake2b

import numpy as np
import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from foxing.core import Array
from foxing.sources.scans.duplicates.features import FEATURE, NO_FEATURES

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TOKEN = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_MIN_DISTINCT_TOKENS = 8
_MIN_CHARACTERS = 40
_SKETCH_SIZE = 32
_MIN_LENGTH_RATIO = 0.6  # degradation removes words from a transcription
_MAX_MISSPELT = 0.1
_MAX_REPLACED = 0.005
_SHINGLE_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class Relation(Enum):
    """What two transcriptions say about their pages."""

    SAME = auto()
    DIFFERENT = auto()
    UNDECIDED = auto()


def tokenise_text(text: str) -> list[str]:
    """The words of `text` without case or punctuation. In scripts without spaces, each character is a token."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())


def sketch_tokens(tokens: Sequence[str]) -> Array:
    """`FEATURE` records for the whole sequence and for its trigrams with the smallest hashes (a bottom-k MinHash)."""
    if not _is_distinctive(tokens):
        return NO_FEATURES
    token_hashes = np.array([zlib.crc32(token.encode()) for token in tokens], np.uint64)
    trigrams = np.lib.stride_tricks.sliding_window_view(token_hashes, 3) @ _SHINGLE_MULTIPLIERS
    whole = np.frombuffer(blake2b(token_hashes.tobytes(), digest_size=8).digest(), np.uint64)
    hashes = np.concatenate([whole, np.unique(trigrams)[:_SKETCH_SIZE]])
    features = np.zeros(len(hashes), FEATURE)
    features["code"] = hashes
    features["key"] = hashes.astype(np.uint32)
    return features


def compare_tokens(first: Sequence[str], second: Sequence[str]) -> Relation:
    """Missing and misspelt words leave two transcriptions the same. Other words or numbers make them different."""
    shorter, longer = sorted([first, second], key=len)
    shorter_counts, longer_counts = (Counter(tokens) for tokens in (shorter, longer))
    removed = shorter_counts - longer_counts
    if removed.total() > _MAX_MISSPELT * len(shorter):
        return Relation.DIFFERENT
    added = longer_counts - shorter_counts
    replaced = [token for token in removed.elements() if not any(_is_misspelling(token, other) for other in added)]
    if len(replaced) > _MAX_REPLACED * len(shorter):
        return Relation.DIFFERENT
    if not _is_distinctive(shorter) or len(shorter) < _MIN_LENGTH_RATIO * len(longer):
        return Relation.UNDECIDED
    is_in_order = LCSseq.similarity(shorter, longer) >= (1 - _MAX_MISSPELT) * len(shorter)
    return Relation.SAME if is_in_order else Relation.UNDECIDED


def _is_misspelling(token: str, other: str) -> bool:
    """Numbers that differ in one digit are different values, so they never count."""
    if len(token) < 3 or any(map(str.isdigit, token)):
        return False
    return Levenshtein.distance(token, other, score_cutoff=1) <= 1


def _is_distinctive(tokens: Sequence[str]) -> bool:
    """Headings, page numbers and notices such as "This page is blank" recur on unrelated pages."""
    return len(set(tokens)) >= _MIN_DISTINCT_TOKENS and sum(map(len, tokens)) >= _MIN_CHARACTERS
