"""Text, such as a stamp's, that a prediction may contain once at any position, or omit."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

import regex
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

_MIN_SIMILARITY = 0.5  # between an optional word and a misreading of it
_MAX_CANDIDATES = 32  # occurrences tried from each end of the prediction


def remove_optional_words(prediction: str, words: Iterable[str], count_edits: Callable[[str], int]) -> str:
    """Remove at most one reading of each of `words` from `prediction`, wherever that lowers `count_edits` most."""
    get_edit_count = cache(count_edits)

    def remove_best_reading(text: str, word: str) -> str:
        candidates = [text, *_generate_removals(text, word)]
        return min(candidates, key=lambda candidate: (get_edit_count(candidate), len(candidate)))

    # The clearest readings go first, or a word could be removed from the body text to make room for another.
    for word in sorted(words, key=lambda word: get_edit_count(remove_best_reading(prediction, word))):
        prediction = remove_best_reading(prediction, word)
    return prediction


def _generate_removals(prediction: str, word: str) -> Iterator[str]:
    """`prediction` without each reading of `word` in turn, with each separator that could have been there."""
    for start, end in _find_readings(prediction, word):
        before = prediction[:start]
        after = prediction[end:]
        stripped_before = before.rstrip()
        stripped_after = after.lstrip()
        space_count = (stripped_before != before) + (stripped_after != after)
        separators = [("",), ("", " ", "\n"), (" ", "\n")][space_count]
        yield from (stripped_before + separator + stripped_after for separator in separators)


def _find_readings(prediction: str, word: str) -> list[tuple[int, int]]:
    """The spans of the words of `prediction` that resemble `word`, and of its exact occurrences within words."""
    tokens = list(regex.finditer(r"\S+", prediction))
    similar = process.extract(
        word,
        [token[0] for token in tokens],
        scorer=Levenshtein.normalized_similarity,
        processor=str.casefold,
        score_cutoff=_MIN_SIMILARITY,
        limit=2 * _MAX_CANDIDATES,
    )
    spans = [tokens[index].span() for text, _, index in similar if len(text) <= len(word) + 1]
    for flags in (0, regex.REVERSE):
        matches = regex.finditer(regex.escape(word), prediction, flags)
        spans += [match.span() for match in islice(matches, _MAX_CANDIDATES)]
    return list(dict.fromkeys(spans))
