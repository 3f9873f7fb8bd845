"""Training data for the recognisers: the given words, and synthetic ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foxing.pen import Trajectory, WriterStyle, Writing, extract_alphabets, load_common_words, load_stroke_font
from foxing_eval.tasks import Spelling


def to_trajectory(value: Any) -> Trajectory:
    return value if isinstance(value, Trajectory) else Trajectory.from_strokes(value)


def to_writings(inputs: Sequence[Any], targets: Sequence[Spelling | str]) -> list[Writing]:
    writings = []
    for path, target in zip(map(to_trajectory, inputs), targets, strict=True):
        if isinstance(target, Spelling):
            writings.append(Writing(target.text, path, target.letters, target.writer))
        else:
            writings.append(Writing(str(target), path, np.full(len(path.points), 0 if len(target) == 1 else -1)))
    return writings


def build_vocabulary(lexicon: Sequence[str] | None, writings: Sequence[Writing]) -> list[str]:
    if isinstance(lexicon, str):
        raise ValueError("lexicon: expected a list of words, not one string")
    words = {writing.text.lower() for writing in writings if len(writing.text) > 1} | set(load_common_words())
    return sorted(words) if lexicon is None else list(lexicon)


def synthesize_words(count: int, words: Sequence[str], real: Sequence[Writing], seed: int) -> list[Writing]:
    """Write `count` of `words` in random styles, with the stroke font or the letters of a `real` writer."""
    rng = np.random.default_rng(seed)
    writer_alphabets = list(extract_alphabets(real).values())
    words = [word for word in map(str.lower, words) if word and load_stroke_font().keys() >= {*word, *word.upper()}]
    if not words:
        return []
    letters = sorted(set("".join(words)))
    writings = []
    for _ in range(count):
        # Replacing 25% of the letters at random gives rare letters enough examples.
        word = "".join(c if rng.random() < 0.75 else rng.choice(letters) for c in words[rng.integers(len(words))][:8])
        case = (str.lower, str.capitalize, str.upper)[rng.choice(3, p=[0.64, 0.18, 0.18])]
        alphabet = (
            writer_alphabets[rng.integers(len(writer_alphabets))] if writer_alphabets and rng.random() < 0.4 else None
        )
        writings.append(WriterStyle.sample_style(rng).write_word(case(word), rng, alphabet))
    return writings
