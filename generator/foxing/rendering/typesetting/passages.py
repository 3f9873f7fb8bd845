"""Reads plain text and Markdown as paragraphs, and groups them into passages that are assigned to splits."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex

from foxing.core import InputError
from foxing.formats import read_text
from foxing.ground_truth import UNSPACED_CHARACTER
from foxing.rendering.typesetting.line_breaking import split_at_line_breaks
from foxing.rendering.typesetting.shaping import SPACES, UNPRINTED, WIDE

TEXT_SUFFIXES = (".txt", ".md")
PASSAGE_LENGTH = 6000  # as `measure_text_length` counts; more than an A4 page holds

_CONTROL_CHARACTERS = regex.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u202a-\u202e\u2066-\u2069\ufeff\ufffc]"
)
_BREAKING_WHITESPACE = regex.compile(r"[^\S\xa0\u2007\u202f]+")
_UNSPACED_NEWLINE = regex.compile(rf"(?<={UNSPACED_CHARACTER.pattern})\n|\n(?={UNSPACED_CHARACTER.pattern})")
_VISIBLE = regex.compile(r"[^\s\p{Default_Ignorable_Code_Point}]")
_OUTER_PUNCTUATION = regex.compile(r"^[^\p{L}\p{N}]+|[^\p{L}\p{M}\p{N}]+$")


class Paragraph(NamedTuple):
    text: str
    role: str = "paragraph"
    """One of PAGE's types of text region, or `table`."""
    rows: tuple[tuple[str, ...], ...] = ()
    """A table's cells."""


Passage = tuple[Paragraph, ...]


def read_paragraphs(path: Path, split_lines: bool = False) -> list[Paragraph]:
    """Read the file at `path`. Blank lines separate plain-text paragraphs.

    If the file has no blank line, or `split_lines` is true, each line is a paragraph.
    """
    text = read_text(path)
    if path.suffix.lower() == ".md":
        paragraphs = list(_parse_markdown(text))
    else:
        blocks = regex.split(r"\n\s*\n", text := _CONTROL_CHARACTERS.sub("", text).strip())
        paragraphs = [
            Paragraph(_normalise_whitespace(block))
            for block in (blocks if blocks[1:] and not split_lines else text.splitlines())
        ]
    if not (paragraphs := [paragraph for paragraph in paragraphs if paragraph.text]):
        raise InputError(f"{path}: holds no text")
    return paragraphs


def measure_text_length(text: str) -> int:
    """Return the length of `text` in Latin letters. A wide character counts as 3, given its line spacing."""
    return len(text) if text.isascii() else len(text) + 2 * len(WIDE.findall(text))


def split_text(text: str, max_length: int) -> Iterator[str]:
    """Split `text` at line-break opportunities into fragments of at most `max_length`."""
    if measure_text_length(text) <= max_length:
        yield text
        return
    fragment = ""
    length = 0
    for chunk in split_at_line_breaks(text):
        for part in [chunk] if measure_text_length(chunk.rstrip()) <= max_length else regex.findall(r"\X", chunk):
            if length + measure_text_length(part.rstrip()) > max_length:
                yield from filter(_VISIBLE.search, [fragment.strip(SPACES)])
                fragment = ""
                length = 0
            fragment = fragment + part
            length = length + measure_text_length(part)
    yield from filter(_VISIBLE.search, [fragment.strip(SPACES)])


def group_passages(paragraphs: Iterable[Paragraph], min_length: int = PASSAGE_LENGTH) -> list[Passage]:
    """Group `paragraphs` into passages of at least `min_length` each, or into one if the total is less."""
    groups = [list[Paragraph]()]
    length = 0
    for paragraph in paragraphs:
        for fragment in _split_paragraph(paragraph, min_length):
            if length >= min_length:
                groups.append([])
                length = 0
            groups[-1].append(fragment)
            length += measure_text_length(fragment.text)
    if length < min_length and groups[1:]:
        groups[-2:] = [groups[-2] + groups[-1]]
    return [tuple(group) for group in groups]


def rotate_passage(passage: Passage, rng: np.random.Generator) -> Passage:
    """Rotate a long `passage` to start at a random paragraph. A short one is unchanged."""
    first = (
        int(rng.integers(len(passage)))
        if sum(measure_text_length(paragraph.text) for paragraph in passage) >= PASSAGE_LENGTH
        else 0
    )
    return passage[first:] + passage[:first]


def sample_passage_phrase(passage: Passage, uniforms: Iterator[float], characters: int) -> str:
    """Return a phrase of about `characters` from a random position in `passage`."""
    chunks = split_at_line_breaks(passage[int(next(uniforms) * len(passage))].text)
    chunks = chunks[int(next(uniforms) * max(1, len(chunks) - characters // 4)) :][:characters]
    chunk_count = sum(length <= characters for length in accumulate(map(measure_text_length, chunks)))
    text = next(split_text("".join(chunks[: max(1, chunk_count)]), 2 * characters), "")
    return next(filter(_VISIBLE.search, [_OUTER_PUNCTUATION.sub("", text), text]), "")


def normalise_printed_text(text: str) -> str:
    """Return `text` as it is transcribed: without `UNPRINTED` characters, and with single spaces."""
    return " ".join(regex.sub(f"[{UNPRINTED}]", "", text).split())


def _split_paragraph(paragraph: Paragraph, max_length: int) -> Iterator[Paragraph]:
    if not paragraph.rows:
        return (paragraph._replace(text=text) for text in split_text(paragraph.text, max_length))
    step = max(1, len(paragraph.rows) * max_length // measure_text_length(paragraph.text))
    return (
        _create_table_paragraph(paragraph.rows[index : index + step]) for index in range(0, len(paragraph.rows), step)
    )


def _create_table_paragraph(rows: Iterable[Iterable[str]]) -> Paragraph:
    cells = tuple(tuple(row) for row in rows if any(row))
    return Paragraph(" ".join(cell for row in cells for cell in row if cell), "table", cells)


def _normalise_whitespace(text: str) -> str:
    """A newline within a paragraph becomes a space, except in scripts without spaces."""
    text = "\n".join(line.strip() for line in _CONTROL_CHARACTERS.sub("", text).split("\n"))
    words = _BREAKING_WHITESPACE.split(_UNSPACED_NEWLINE.sub("", unicodedata.normalize("NFC", text)))
    return " ".join(filter(_VISIBLE.search, words)).strip(SPACES + "\u200b")


def _parse_markdown(text: str) -> Iterator[Paragraph]:
    """Yield headings, tables, block quotes as marginalia, and other text as paragraphs without markup or images."""
    from markdown_it import MarkdownIt

    quote_depth = 0
    role = "paragraph"
    rows = list[list[str]]()
    for token in MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable("table").parse(text):
        if token.tag == "blockquote":
            quote_depth += token.nesting
        elif token.type in ("heading_open", "paragraph_open"):
            role = "heading" if token.type == "heading_open" else "marginalia" if quote_depth else "paragraph"
        elif token.type == "tr_open":
            rows.append([])
        elif token.type == "table_close":
            yield _create_table_paragraph(rows)
            rows = []
        elif token.type in ("fence", "code_block"):
            yield from (Paragraph(_normalise_whitespace(line)) for line in token.content.splitlines())
        elif token.type == "inline":
            parts = (part for part in token.children or () if part.type != "image")
            words = _normalise_whitespace(
                "".join("\n" if part.type.endswith("break") else part.content for part in parts)
            )
            if rows:
                rows[-1].append(words)
            else:
                yield Paragraph(words, role)
