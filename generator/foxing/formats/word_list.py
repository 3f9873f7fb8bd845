"""Reads a word list from a text file."""

import unicodedata
from pathlib import Path

from foxing.core import InputError
from foxing.formats.text import read_text

MAX_LETTERS = 64


def read_words(path: Path) -> list[str]:
    """Return the distinct words in the file at `path`, in order. Whitespace, commas and semicolons separate them."""
    text = unicodedata.normalize("NFC", read_text(path)).replace(",", " ").replace(";", " ")
    if not (words := list(dict.fromkeys(text.split()))):
        raise InputError(f"{path}: contains no word")
    if len(longest := max(words, key=len)) > MAX_LETTERS:
        raise InputError(f"{path}: {longest[:20]!r}... exceeds the limit of {MAX_LETTERS} letters for a word")
    return words
