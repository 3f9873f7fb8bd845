"""Generates English-like sentences from common words."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from foxing.core import iterate_uniform_values
from foxing.rendering.typesetting.passages import Paragraph

_CLAUSES = (
    "the A N of the N", "we V that the N was A", "a N may V the A N", "it is D A to V", "they would V their N with N",
    "no N could V so A a N", "her N and his N were A", "in the N of this N", "which we D V", "as the N will V",
    "there was a N for every N", "you must V what is A", "by some A N", "to V and to V the N",
)  # fmt: skip
_CONJUNCTIONS = (",", ",", ";", ", and", ", but", " and", " when", " because", ", for", " if")
_PHRASE_CONNECTORS = ("of the", "and the", "in the", "with the", "for the")
_SPECIAL_FORM_FRACTION = 0.16  # of the words in a line
_SPECIAL_FORMS = (
    "{T}", "{T}", "{T}", "{T}", "{W}", "{W}", "{n}", "{n}", "{n}.{m:02}", "{m}%", "${n}", "{m}/{n}", "({w})", "[{m}]",
    "“{w}”", '"{w}"', "{w}’s", "{w}'s", "{w}-{N}", "{w}:", "{w}!", "& {w}", "— {w}", "#{m}", "{m} + {n} =", "{w}*",
)  # fmt: skip


def generate_paragraphs(rng: np.random.Generator, title_probability: float) -> Iterator[Paragraph]:
    """Yield paragraphs indefinitely, preceded by a heading with `title_probability`."""
    uniforms = iterate_uniform_values(rng, 512)
    if next(uniforms) < title_probability:
        yield Paragraph(
            f"Of the {_sample_word('A', uniforms).title()} {_sample_word('N', uniforms).title()}", "heading"
        )
    while True:
        yield Paragraph(" ".join(_generate_sentence(uniforms) for _ in range(2 + int(7 * next(uniforms)))))


def generate_phrase(uniforms: Iterator[float], characters: int) -> str:
    """Return a noun phrase of about `characters`, for a heading, a note, a caption or a cell."""
    text = _sample_word("N", uniforms)
    while len(text) + 7 < characters:
        text += (
            f" {_PHRASE_CONNECTORS[int(next(uniforms) * len(_PHRASE_CONNECTORS))]} {_sample_word('A', uniforms)}"
            * (len(text) + 18 < characters)
        )
        text += f" {_sample_word('N', uniforms)}"
    return text.capitalize()


def generate_line(uniforms: Iterator[float], characters: int) -> str:
    """Return a sentence fragment of at most `characters`, with extra capitals, digits and symbols."""
    words = " ".join(_generate_sentence(uniforms) for _ in range(2 + characters // 16)).split()
    words = words[int(next(uniforms) * 6) :]
    text = ""
    for word in words:
        if (uniform := next(uniforms) / _SPECIAL_FORM_FRACTION) < 1:
            form = _SPECIAL_FORMS[int(uniform * len(_SPECIAL_FORMS))]
            number = int(10 ** (4 * next(uniforms)))
            small_number = int(100 * next(uniforms))
            word = form.format(
                w=word.strip(",.;?"),
                W=word.upper(),
                T=word.title(),
                n=number,
                m=small_number,
                N=_sample_word("N", uniforms),
            )
        if text and len(text) + 1 + len(word) > characters:
            break
        text += f" {word}"
    return text[1 : characters + 1].rstrip()


def _generate_sentence(uniforms: Iterator[float]) -> str:
    text = ""
    for clause in range(1 + int(3 * next(uniforms))):
        text += f"{_CONJUNCTIONS[int(next(uniforms) * len(_CONJUNCTIONS))]} " if clause else ""
        text += " ".join(_sample_word(slot, uniforms) for slot in _CLAUSES[int(next(uniforms) * len(_CLAUSES))].split())
    if (uniform := next(uniforms)) < 0.08:
        text += f" in {1500 + int(uniform * 5000)}"
    text = re.sub(r"\ba (?=[aeiou])", "an ", text)
    return text[0].upper() + text[1:] + ("?" if uniform > 0.94 else ".")


def _sample_word(slot: str, uniforms: Iterator[float]) -> str:
    words = _load_vocabulary().get(slot)
    return words[int(next(uniforms) * len(words))] if words else slot


@cache
def _load_vocabulary() -> dict[str, list[str]]:
    from faker.providers.lorem.en_US import Provider

    parts = {"N": "noun", "V": "verb", "A": "adjective", "D": "adverb"}
    return {slot: [word for word in Provider.parts_of_speech[part] if word.isalpha()] for slot, part in parts.items()}
