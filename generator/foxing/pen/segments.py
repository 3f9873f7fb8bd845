"""The content of a pen file: one trajectory, and labelled segments of it at any level."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foxing.core import Array
from foxing.pen.trajectory import Trajectory, Writing


@dataclass(frozen=True, eq=False)
class Segment:
    text: str
    rows: Array
    """Indices into the document's points, in order."""
    writer: str
    id: str = ""


@dataclass(frozen=True, eq=False)
class InkDocument:
    trajectory: Trajectory
    segments: Sequence[Segment]

    def extract_writings(self) -> list[Writing]:
        """Return the words, each with its labelled letters, and the letters that belong to no word."""
        usable = {
            (_normalise_text(s), s.rows.tobytes()): s for s in self.segments if len(s.rows) and len(s.text.split()) == 1
        }
        words = [segment for (text, _), segment in usable.items() if len(text) > 1]
        word_indices = np.full(len(self.trajectory.points), -1)
        parts = defaultdict[int, list[Segment]](list)
        for index, word in enumerate(words):
            word_indices[word.rows] = index
        for (text, _), segment in usable.items():
            if len(text) == 1:
                parts[word_indices[segment.rows[0]]].append(segment)
        labelled = [(word, _assign_letter_indices(word, parts[index])) for index, word in enumerate(words)]
        labelled += [(letter, np.zeros_like(letter.rows)) for letter in parts[-1]]
        return [
            Writing(_normalise_text(s), self.trajectory.select_points(s.rows), letters, s.writer, s.id)
            for s, letters in labelled
        ]


def _normalise_text(segment: Segment) -> str:
    return unicodedata.normalize("NFC", segment.text.strip())


def _assign_letter_indices(word: Segment, parts: list[Segment]) -> Array:
    """Collections leave some letters unlabelled, so a part is used only if its index in `word` is unambiguous."""
    parts = sorted(parts, key=lambda part: part.rows[0])
    text = _normalise_text(word)
    letters = np.full(len(word.rows), -1)
    earliest = [-1]
    latest = [len(text)]
    for first, last in zip(parts, reversed(parts), strict=True):
        earliest.append(text.find(_normalise_text(first), earliest[-1] + 1))
        latest.append(text.rfind(_normalise_text(last), 0, latest[-1]))
        if earliest[-1] < 0:
            return letters
    for part, first_index, last_index in zip(parts, earliest[1:], latest[:0:-1], strict=True):
        if first_index == last_index:
            letters[np.isin(word.rows, part.rows)] = first_index
    return letters
