"""Turns the clusters of one word into normalised text in logical order."""

import unicodedata
from collections.abc import Sequence

import regex

from foxing.formats.pdf.glyphs import UNREADABLE, Glyph

_PRESENTATION_FORM = regex.compile("[\u2f00-\u2fd5\ufb00-\ufdef\ufe10-\ufe19\ufe30-\ufe44\ufe70-\ufefc]")
_VERTICAL_PUNCTUATION = str.maketrans("︐︓︔︕︖︙︰︵︶︷︸", "，：；！？…‥（）｛｝")  # NFKC would give ASCII
_INVISIBLE = regex.compile(r"[\p{Bidi_Control}\u200b\u2060\ufeff]")

_CONSONANT = r"[\p{InSC=Consonant}\p{InSC=Vowel_Independent}]\p{InSC=Nukta}?"
_VIRAMA = r"[\p{InSC=Virama}\p{InSC=Invisible_Stacker}]"
_CONJUNCT = rf"{_CONSONANT}(?:{_VIRAMA}\u200d?{_CONSONANT})*\p{{InSC=Consonant_Medial}}*"
_FIRST_CONJUNCT = regex.compile(_CONJUNCT)
_REPH_MARKER = "\uffff"  # a noncharacter, so a word in which it remains is unreadable
_SYLLABLE_WITH_REPH = regex.compile(rf"({_CONJUNCT}\p{{M}}*){_REPH_MARKER}(..)")
_MAX_REPH_ADVANCE = 0.2  # ems; a full ra with a virama is wider
# Left-side vowel signs, and the left-side forms of ra in Khmer, Malayalam and Myanmar.
_PRE_BASE = regex.compile(r"(?:\p{InPC=Left}|\u17d2\u179a|\u0d4d\u0d30|\u103c)\p{M}*")
_REPH = regex.compile(r"(\p{M}*)([\u0930\u09b0\u09f0\u0ab0\u0b30\u0cb0]\p{InSC=Virama})(\p{M}*)")
_SPLIT_SARA_AM = regex.compile("([\u0e4d\u0ecd])([\u0e48-\u0e4b\u0ec8-\u0ecb]?)[\u0e32\u0e33\u0eb2\u0eb3]")
_INDIC_VOWEL = r"[\p{InSC=Vowel_Dependent}&&[\u0900-\u0dff\u1780-\u17c5]]"
_MALFORMED = regex.compile(rf"(?V1)^\p{{M}}|(?:{_INDIC_VOWEL}|[{_VIRAMA}--\p{{Bengali}}]){_INDIC_VOWEL}|(\p{{Mn}})\1")


def spell_word(clusters: Sequence[Glyph]) -> str | None:
    """The text of `clusters`, or None if any has no reliable Unicode or they do not form valid syllables."""
    text = "".join([cluster.text for cluster in clusters])
    if any(cluster.is_unmapped for cluster in clusters):
        return None
    if text.isascii():
        return text if text.isprintable() else None
    text = _INVISIBLE.sub("", _reorder_syllables(clusters)).replace("\xad", "-").translate(_VERTICAL_PUNCTUATION)
    text = _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]).strip(), text)
    text = _SPLIT_SARA_AM.sub(lambda parts: parts[2] + chr(ord(parts[1]) - 0x1A), text)
    text = unicodedata.normalize("NFC", text)
    return None if not text or UNREADABLE.search(text) or _MALFORMED.search(text) else text


def _reorder_syllables(clusters: Sequence[Glyph]) -> str:
    """Without /ActualText, a pre-base sign is painted before its consonants, and a reph after its syllable."""
    text = ""
    for cluster in reversed(clusters):
        part = cluster.text
        reph = None if cluster.is_logical else _REPH.fullmatch(part)
        if reph and (reph[1] or cluster.advance < _MAX_REPH_ADVANCE * cluster.em):
            part = reph[1] + reph[3] + _REPH_MARKER + reph[2]
        conjunct = _FIRST_CONJUNCT.match(text) if not cluster.is_logical and _PRE_BASE.fullmatch(part) else None
        text = conjunct[0] + part + text[conjunct.end() :] if conjunct else part + text
    return _SYLLABLE_WITH_REPH.sub(r"\2\1", text)
