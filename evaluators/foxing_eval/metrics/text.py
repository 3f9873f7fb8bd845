"""Transcription metrics. Each `gap` character in a reference matches any one character or none."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein

from foxing_eval.metrics.counts import Counts

_JOINING = regex.compile(r"[^\p{GCB=Other}\p{GCB=Control}\p{GCB=LF}]")
_ANCHOR_LENGTH = 8  # consecutive matching characters that anchor part of a prediction to the reference
_MIN_UNANCHORED_LENGTH = 20  # characters; a longer unanchored span is not a misread word


@dataclass(frozen=True)
class Errors:
    """An edit count and a reference length. The rate of a sum is total edits over total length."""

    edits: int = 0
    length: int = 0
    capped: int = 0
    """The edit count, capped at each sample's length, so that runaway output scores no worse than a failure."""

    @property
    def rate(self) -> float:
        return self.edits / max(self.length, 1)

    @property
    def capped_rate(self) -> float:
        return self.capped / max(self.length, 1)

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.edits + other.edits, self.length + other.length, self.capped + other.capped)


def cer(truth: str, prediction: str) -> float:
    """Return the character error rate of `prediction`: its edit distance from `truth`, over the length of `truth`.

    Characters are grapheme clusters, after NFC and newline normalisation.
    """
    return character_errors(truth, prediction).rate


def wer(truth: str, prediction: str) -> float:
    """Return the word error rate of `prediction` against `truth`. Words are separated by whitespace."""
    return word_errors(truth, prediction).rate


def word_f(truth: str, prediction: str) -> float:
    """Return the bag-of-words F score of `prediction` against `truth`, which ignores word order."""
    return count_word_matches(truth, prediction).f


def character_errors(truth: str, prediction: str, gap: str | None = None, allowance: int | None = None) -> Errors:
    """The counts behind `cer`.

    `gap` marks the positions in `truth` where anything may be read at no cost. All the gaps together match at most
    `allowance` characters of `prediction`, if that is given.
    """
    expected = split_graphemes(truth.replace(gap, "\0") if gap else truth)  # no mark joins a control character
    return _count_edits(expected, split_graphemes(prediction), "\0" if gap else None, allowance)


def word_errors(truth: str, prediction: str, gap: str | None = None, allowance: int | None = None) -> Errors:
    """The counts behind `wer`. A run of `gap` matches as many words as fit in it, and all runs at most `allowance`."""
    return _count_edits(_split_words(truth, gap), _split_words(prediction), "", allowance)


def count_word_matches(truth: str, prediction: str, gap: str | None = None, allowance: int | None = None) -> Counts:
    """The counts behind `word_f`. `gap` and `allowance` are as for `word_errors`."""
    expected = Counter(_split_words(truth, gap))
    predicted = Counter(_split_words(prediction))
    wildcard_count = expected.pop("", 0)
    wildcard_count = wildcard_count if allowance is None else min(wildcard_count, allowance)
    hits = (expected & predicted).total()
    return Counts(hits, max(predicted.total() - hits - wildcard_count, 0), expected.total() - hits)


def compute_runaway_length(truth_length: float, margin: int = _MIN_UNANCHORED_LENGTH) -> float:
    """The length above which a prediction is runaway output: twice `truth_length`, plus `margin`."""
    return 2 * truth_length + margin


def is_runaway(truth: str, prediction: str, allowance: int = 0) -> bool:
    """Whether `prediction`, less `allowance` characters, is over twice as long as `truth` by more than a few words."""
    return len(prediction) - allowance > compute_runaway_length(len(truth))


def count_hallucinated_characters(truth: str, prediction: str, allowance: int = 0) -> tuple[int, int]:
    """Return the number of characters of `prediction` in long spans absent from `truth`, and its length.

    Whitespace, case and order are ignored, so misread words and reordered columns do not count.
    `allowance` characters are attributed to ignored text.
    """
    reference, predicted = ("".join(_normalize_text(text).casefold().split()) for text in (truth, prediction))
    reference_ngrams = {
        reference[index : index + _ANCHOR_LENGTH] for index in range(len(reference) - _ANCHOR_LENGTH + 1)
    }
    anchors = np.array(
        [
            -_ANCHOR_LENGTH,
            *(
                index
                for index in range(len(predicted))
                if predicted[index : index + _ANCHOR_LENGTH] in reference_ngrams
            ),
            len(predicted),
        ]
    )
    unanchored_lengths = np.diff(anchors) - _ANCHOR_LENGTH
    return max(int(unanchored_lengths[unanchored_lengths >= _MIN_UNANCHORED_LENGTH].sum()) - allowance, 0), len(
        predicted
    )


def count_substitutions(truth: str, prediction: str) -> Counter[tuple[str, str]]:
    """Count each (reference, predicted) character substitution in a minimal edit script."""
    expected = split_graphemes(truth)
    predicted = split_graphemes(prediction)
    edits = Levenshtein.editops(*_encode_tokens(expected, predicted), score_hint=64)
    return Counter((expected[edit.src_pos], predicted[edit.dest_pos]) for edit in edits if edit.tag == "replace")


def split_graphemes(text: str) -> Sequence[str]:
    """Return the grapheme clusters of `text`. If each is one code point, return a string, which is much faster."""
    text = _normalize_text(text)
    return text if text.isascii() or not _JOINING.search(text) else regex.findall(r"\X", text)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def _split_words(text: str, gap: str | None = None) -> list[str]:
    """Split `text` at whitespace, with an empty string for each word that a run of `gap` could match."""
    words: list[str] = []
    for fragment in regex.split(f"({regex.escape(gap)}+)", text) if gap and gap in text else [text]:
        words += [""] * (len(fragment) // 2 + 1) if fragment[:1] == gap else _normalize_text(fragment).split()
    return words


def _encode_tokens(truth: Sequence[str], prediction: Sequence[str]) -> tuple[Sequence[object], Sequence[object]]:
    if isinstance(truth, str) and isinstance(prediction, str):
        return truth, prediction
    codes: dict[str, int] = {}
    return [codes.setdefault(token, len(codes)) for token in truth], [
        codes.setdefault(token, len(codes)) for token in prediction
    ]


def _count_edits(
    truth: Sequence[str], prediction: Sequence[str], wildcard: str | None, allowance: int | None
) -> Errors:
    if wildcard is None or wildcard not in truth:
        edits = Levenshtein.distance(*_encode_tokens(truth, prediction), score_hint=64)
        length = len(truth)
    else:
        from foxing_eval.metrics.gaps import align_with_gaps  # it needs numba, which is slow to import

        expected, predicted = (np.array(codes, np.int32) for codes in _encode_tokens([wildcard, *truth], prediction))
        edits, matched_by_gaps = align_with_gaps(expected[1:], predicted)
        edits += 0 if allowance is None else max(matched_by_gaps - allowance, 0)
        length = int(np.count_nonzero(expected))
    return Errors(edits, length, min(edits, length))
