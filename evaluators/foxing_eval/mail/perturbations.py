"""Graded perturbations of a message's words. Each level perturbs another 12% of them."""

import base64
import quopri
import re
from collections import Counter
from collections.abc import Callable, Sequence
from email.errors import MessageError
from email.header import Header
from email.message import Message
from functools import cache, partial
from importlib import import_module

import numpy as np

from foxing_eval.mail.language import detect_language
from foxing_eval.mail.message import decode_header_value, extract_part_text, parse_message

_FRACTION_PER_LEVEL = 0.12
_WORD = r"(?P<word>[^\W\d_]{2,})"
_PLAIN = re.compile(rf"(?:https?://|www\.|@)\S+|{_WORD}")
_HTML = re.compile(rf"<[^<>]*>|&\w+;|(?:https?://|www\.|@)[^\s<]+|{_WORD}")
_KEYBOARDS = {"en": ("qwertyuiop", "asdfghjkl", "zxcvbnm"), "fr": ("azertyuiop", "qsdfghjklm", "wxcvbn")}
_OCR_CONFUSIONS = (
    "m>rn rn>m d>cl cl>d w>vv h>b b>h h>li l>1 l>I i>l o>0 e>c c>e a>o n>u u>n t>f f>t s>5 g>q y>v r>t é>e è>e à>a "
    "O>0 I>l S>5 B>8 E>F G>C D>O Z>2 T>7 N>H R>P U>V"
)
_OCR_SUBSTITUTIONS = [pair.split(">") for pair in _OCR_CONFUSIONS.split()]

WordPerturbation = Callable[[str, str, Sequence[float]], str]
"""Takes a word, its language and two uniform random numbers in [0, 1)."""


def add_typing_error(word: str, language: str, uniforms: Sequence[float]) -> str:
    """Delete, double or transpose one letter of `word`, or replace it by an adjacent key."""
    index = int(uniforms[0] * len(word))
    kind = int(uniforms[1] * 5)
    before = word[:index]
    letter = word[index]
    after = word[index + 1 :]
    row = next((row for row in _KEYBOARDS[language] if letter.lower() in row), None)
    if kind >= 3 and row:
        key = row.index(letter.lower())
        step = 2 * kind - 7
        adjacent_key = row[key + step if 0 <= key + step < len(row) else key - step]
        return before + (adjacent_key.upper() if letter.isupper() else adjacent_key) + after
    if kind == 2 and after[:1] not in ("", letter):
        return before + after[0] + letter + after[1:]
    return before + letter * 2 * (kind == 1) + after


def add_ocr_error(word: str, language: str, uniforms: Sequence[float]) -> str:
    """Replace letters of `word` by ones of similar shape, or split the word if no substitution applies."""
    if substitutions := [pair for pair in _OCR_SUBSTITUTIONS if pair[0] in word]:
        original, replacement = substitutions[int(uniforms[0] * len(substitutions))]
        return word.replace(original, replacement, 1)
    return f"{word[0]} {word[1:]}"


def substitute_word(word: str, language: str, uniforms: Sequence[float]) -> str:
    """Replace `word` by a random common word of `language`, in the same letter case."""
    substitute = (words := _load_common_words(language))[int(uniforms[0] * len(words))]
    return substitute.upper() if word.isupper() else substitute.capitalize() if word.istitle() else substitute


def perturb_message(perturbation: WordPerturbation, raw: bytes, level: float, rng: np.random.Generator) -> bytes:
    """Perturb the subject and the text parts, but not markup or links. A message that cannot be serialized is
    unchanged.

    Args:
        perturbation: What to do to each selected word.
        raw: The message.
        level: From 0 to 5; sets the fraction of the words that are selected.
        rng: The source of random numbers.
    """
    message = parse_message(raw)
    texts = [(part, text) for part in message.walk() if (text := extract_part_text(part))]
    words = Counter(" ".join(text for _, text in texts).lower().split())
    language = "fr" if detect_language(words) == "fr" else "en"

    def perturb_text(text: str, pattern: re.Pattern[str]) -> str:
        uniforms = iter(rng.random((len(text) // 2 + 1, 3)))

        def perturb_match(match: re.Match[str]) -> str:
            word_uniforms = next(uniforms) if match["word"] else None
            return (
                perturbation(match[0], language, word_uniforms[1:])
                if word_uniforms is not None and word_uniforms[0] < _FRACTION_PER_LEVEL * level
                else match[0]
            )

        return pattern.sub(perturb_match, text)

    try:
        if subject := next((value for name, value in message.raw_items() if name.lower() == "subject"), None):
            perturbed_text = " ".join(perturb_text(decode_header_value(subject), _PLAIN).split())
            message.replace_header(
                "subject", perturbed_text if perturbed_text.isascii() else Header(perturbed_text, "utf-8").encode()
            )
        for part, text in texts:
            perturbed_text = perturb_text(text, _HTML if part.get_content_subtype() == "html" else _PLAIN)
            _set_part_text(part, perturbed_text)
        return message.as_bytes()
    except (MessageError, ValueError, LookupError, TypeError, RecursionError):
        return raw


def _set_part_text(part: Message, text: str) -> None:
    """Keep the part's character set and transfer encoding, since a filter may use them as features."""
    try:
        content = text.encode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        content = text.encode()
    encode = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
    content = encode.get(str(part.get("content-transfer-encoding", "")).lower(), bytes)(content)
    part.set_payload(content.decode("ascii", "surrogateescape"))


@cache
def _load_common_words(language: str) -> Sequence[str]:
    locale = {"en": "en_US", "fr": "fr_FR"}[language]
    return tuple(import_module(f"faker.providers.lorem.{locale}").Provider.word_list)


PERTURBATIONS = {
    name: partial(perturb_message, perturbation)
    for name, perturbation in {"typing": add_typing_error, "ocr": add_ocr_error, "swaps": substitute_word}.items()
}
