"""The OCR task's metrics. Each caps the error of one sample, and a failure scores that cap."""

from collections.abc import Callable

import numpy as np

from foxing.ground_truth import GAP
from foxing_eval.metrics import text
from foxing_eval.metrics.counts import Counts
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_pooled_rate, ratio

MAX_CHARACTERS = 1_000_000
_RUNAWAY_WORD_MARGIN = 10  # the words that fit in the 20 characters of the runaway margin

_EditLimit = Callable[[float], float]
"""The most edits that a sample can cost, given the length of its reference."""


class Reference(str):
    """A transcription with a run of `GAP` wherever text is ignored."""

    character_allowance: int = 0
    """The most characters that all the gaps together may match."""
    word_allowance: int = 0
    stamps: tuple[str, ...] = ()
    """Text that may be read at any position, or omitted."""

    def apply_normalization(self, normalize: Callable[[str], str]) -> "Reference":
        """A copy with `normalize` applied to the transcription and to the stamps."""
        result = Reference(normalize(str(self)))
        result.character_allowance = self.character_allowance
        result.word_allowance = self.word_allowance
        result.stamps = tuple(normalize(word) for stamp in self.stamps for word in stamp.split())
        return result


def _limit_to_length(length: float) -> float:
    return length


def _limit_to_runaway_words(length: float) -> float:
    return text.compute_runaway_length(length, _RUNAWAY_WORD_MARGIN)


def _make_error_rate(title: str, edits: str, unit: str, get_limit: _EditLimit, worst: float) -> Measure:
    """The sum `edits` over the sum `unit`, which is the total length of the references.

    A blank sample has no length from which to derive its limit, so it takes the mean length of the other samples.
    """

    def compute_rate(tally: Tally) -> float:
        blank_count = tally[f"blank_{unit}"]
        mean_length = max(tally[unit] / max(tally[f"nonblank_{unit}"], 1), 1)
        blank_edits = np.minimum(np.ravel(tally.rows.get(f"blank_{unit}", ())), get_limit(mean_length)).sum()
        return min(float(tally[edits] + blank_edits) / (tally[unit] or blank_count or 1), worst)

    return Measure(title, compute_rate, 0, worst)


MEASURES = {
    "cer_capped": _make_error_rate("CER capped", "capped_edits", "characters", _limit_to_length, 1),
    "cer": _make_error_rate("CER", "edits", "characters", text.compute_runaway_length, float("inf")),
    "wer_capped": _make_error_rate("WER capped", "capped_word_edits", "words", _limit_to_length, 1),
    "wer": _make_error_rate("WER", "word_edits", "words", _limit_to_runaway_words, float("inf")),
    "word_f": Measure("word F", make_pooled_rate("f")),
    "runaway": Measure("runaway", ratio("runaway"), 0, 1),
    "invented": Measure("invented", ratio("invented", "written"), 0, 1),
}


def tally_transcription(reference: Reference, prediction: str | None) -> Tally:
    """Compare `prediction` with `reference`, both normalised. None is a failure."""
    legible = reference.replace(GAP, "")
    characters = text.character_errors(reference, prediction or "", GAP, reference.character_allowance)
    words = text.word_errors(reference, prediction or "", GAP, reference.word_allowance)
    character_limit = text.compute_runaway_length(characters.length)
    word_limit = _limit_to_runaway_words(words.length)
    sums: dict[str, float] = {"characters": characters.length, "words": words.length}
    rows: dict[str, list[list[int]]] = {}
    for unit, key, errors, limit in (
        ("characters", "edits", characters, character_limit),
        ("words", "word_edits", words, word_limit),
    ):
        edit_count = MAX_CHARACTERS if prediction is None else errors.edits
        if errors.length:
            sums[key] = min(edit_count, limit)
            sums[f"capped_{key}"] = min(edit_count, errors.length)
            sums[f"nonblank_{unit}"] = 1
        else:
            sums[f"blank_{unit}"] = 1
            rows |= {f"blank_{unit}": [[edit_count]]} if edit_count else {}
    length_limit = character_limit + reference.character_allowance
    if prediction is None:
        sums |= {"runaway": 1, "invented": length_limit, "written": length_limit}
        return Tally(sums | encode_counts(Counts(0, word_limit, words.length)), rows)
    hallucinated_count, predicted_length = text.count_hallucinated_characters(
        legible, prediction, reference.character_allowance
    )
    weight = min(length_limit / max(predicted_length, 1), 1)
    sums |= {"invented": weight * hallucinated_count, "written": weight * predicted_length}
    sums["runaway"] = int(text.is_runaway(legible, prediction, reference.character_allowance))
    counts = text.count_word_matches(reference, prediction, GAP, reference.word_allowance)
    is_aligned = 0 < characters.rate < 0.5  # above that, the alignment of characters is arbitrary
    confusions = text.count_substitutions(legible, prediction) if is_aligned else {}
    return Tally(sums | encode_counts(_limit_false_positives(counts, word_limit)), rows, confusions)


def _limit_false_positives(counts: Counts, limit: float) -> Counts:
    """Cap the false positives of `counts` at `limit`. True positives are scaled too, which preserves precision."""
    if counts.false_alarms <= limit:
        return counts
    hits = counts.hits * limit / counts.false_alarms
    return Counts(hits, limit, counts.misses + counts.hits - hits)
