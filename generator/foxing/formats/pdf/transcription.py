"""Aligns a user's transcription with the word boxes of a PDF's text layer."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel, Levenshtein

from foxing.core import Region, RegionKind, Regions
from foxing.formats.pdf.layout import create_baseline, enclose_regions

_MIN_SIMILARITY = 0.5  # of a passage that differs between the layer and the transcription
_MAX_UNBOXED_LENGTH = 3  # characters, such as a bullet, that may join a neighbour's box
_MAX_REPLACED_WORDS = 3  # consecutive readable words that a transcription may replace with unlike ones
_MAX_PASSES = 8
_MIN_PASSAGE_LENGTHS = (8, 3, 1)  # words; longer moved passages are matched first

_TOKEN = regex.compile(r"\S+")

_Range = tuple[int, int]
"""The start and end of a substring of the transcription."""


class _Word(NamedTuple):
    region: Region
    line: Region
    block_index: int


def align_transcription(layer: Regions, text: str) -> Regions:
    """The regions of `layer` in the order of `text`, each with the substring of `text` that it shows.

    A word of `layer` that `text` omits is ignored. If a word of `text` has no box, there are no regions, because
    nothing could then tell whether it stays visible.
    """
    words = [
        _Word(word, line, index)
        for index, block in enumerate(layer)
        for line in block.children
        for word in line.children
    ]
    tokens = [token.span() for token in _TOKEN.finditer(text)]
    ranges = _match_unique_lines(words, text)
    _match_words([word.region.text or "" for word in words], text, tokens, ranges)
    if not ranges or not _cover_tokens(ranges, text, tokens):
        return Regions.from_roots()
    positions = []
    position = -1
    for index in range(len(words)):  # an omitted word follows its predecessor in the layer
        is_line_start = index == 0 or words[index].line is not words[index - 1].line
        if index in ranges:
            position = ranges[index][0]
        elif is_line_start and index + 1 in ranges and words[index + 1].line is words[index].line:
            position = ranges[index + 1][0]
        positions.append(position)
    order = sorted(range(len(words)), key=positions.__getitem__)
    blocks = []
    for _, members in groupby(order, lambda index: words[index].block_index):
        indices = list(members)
        lines = [_create_line(line, words, ranges, text) for line in _split_lines(indices, words, ranges, text)]
        polygon = enclose_regions(lines, _get_direction(words[indices[0]].line))
        blocks.append(Region(RegionKind.BLOCK, polygon, text=_get_substring(indices, ranges, text), children=lines))
    return Regions.from_roots(blocks)


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _match_unique_lines(words: Sequence[_Word], text: str) -> dict[int, _Range]:
    """The range of `text` for the index of each of `words` whose line occurs exactly once on each side."""
    layer_lines = defaultdict[tuple[str, ...], list[list[int]]](list)
    for _, members in groupby(range(len(words)), lambda index: id(words[index].line)):
        indices = list(members)
        layer_lines[tuple(words[index].region.text or "" for index in indices)].append(indices)
    text_lines = defaultdict[tuple[str, ...], list[list[_Range]]](list)
    for line in regex.finditer(".+", text):
        tokens = list(_TOKEN.finditer(text, *line.span()))
        text_lines[tuple(token[0] for token in tokens)].append([token.span() for token in tokens])
    ranges: dict[int, _Range] = {}
    for key, occurrences in layer_lines.items():
        if len(occurrences) == len(text_lines[key]) == 1:
            ranges.update(zip(occurrences[0], text_lines[key][0], strict=True))
    return ranges


def _match_words(words: Sequence[str], text: str, tokens: Sequence[_Range], ranges: dict[int, _Range]) -> None:
    """Adds to `ranges` the range of `text` for the index of each other one of `words` that it contains."""
    word_keys = [_normalize_text(word) for word in words]
    token_keys = [_normalize_text(text[start:end]) for start, end in tokens]
    # Each pass matches what is in the same order on both sides. The next one finds passages that have moved.
    for min_length in _MIN_PASSAGE_LENGTHS:
        for _ in range(_MAX_PASSES):
            free_words = [index for index in range(len(words)) if index not in ranges]
            free_tokens = _find_free_tokens(tokens, ranges)
            opcodes = Indel.opcodes(
                [word_keys[index] for index in free_words], [token_keys[index] for index in free_tokens]
            )
            matched_count = len(ranges)
            for block in opcodes.as_matching_blocks():
                if block.size >= min_length:
                    for offset in range(block.size):
                        ranges[free_words[block.a + offset]] = tokens[free_tokens[block.b + offset]]
            if len(ranges) == matched_count:
                break
            _match_gaps(words, text, tokens, ranges, min_similarity=0.8)
    _match_gaps(words, text, tokens, ranges, _MIN_SIMILARITY)


def _find_free_tokens(tokens: Sequence[_Range], ranges: dict[int, _Range]) -> list[int]:
    covered = {position for start, end in ranges.values() for position in range(start, end)}
    return [index for index, token in enumerate(tokens) if covered.isdisjoint(range(*token))]


def _match_gaps(
    words: Sequence[str], text: str, tokens: Sequence[_Range], ranges: dict[int, _Range], min_similarity: float
) -> None:
    """Adds to `ranges` the runs of unmatched words that resemble the unmatched tokens beside a matched neighbour."""
    by_previous_end = {}
    by_next_start = {}
    for _, run in groupby(enumerate(_find_free_tokens(tokens, ranges)), lambda item: item[1] - item[0]):
        indices = [index for _, index in run]
        passage = (tokens[indices[0]][0], tokens[indices[-1]][1])
        by_previous_end[tokens[indices[0] - 1][1] if indices[0] else 0] = passage
        by_next_start[tokens[indices[-1] + 1][0] if indices[-1] + 1 < len(tokens) else len(text)] = passage
    used = set()
    for is_matched, members in groupby(range(len(words)), set(ranges).__contains__):
        indices = list(members)
        if is_matched:
            continue
        after = by_previous_end.get(ranges[indices[0] - 1][1] if indices[0] else 0)
        before = by_next_start.get(ranges[indices[-1] + 1][0] if indices[-1] + 1 < len(words) else len(text))
        for start, end in (candidate for candidate in (after, before) if candidate and candidate not in used):
            is_enclosed = bool(ranges) and after == before and min_similarity <= _MIN_SIMILARITY
            matches = _match_passage([words[index] for index in indices], text[start:end], min_similarity, is_enclosed)
            if matches:
                ranges.update({indices[index]: (start + low, start + high) for index, (low, high) in matches.items()})
                used.add((start, end))
                break


def _match_passage(words: Sequence[str], passage: str, min_similarity: float, is_enclosed: bool) -> dict[int, _Range]:
    """Divides `passage` among `words`. `is_enclosed` says that both have the same matched neighbours on each side."""
    tokens = [token.span() for token in _TOKEN.finditer(passage)]
    if is_enclosed and len(tokens) == len(words) and sum(map(bool, words)) <= _MAX_REPLACED_WORDS:
        return dict(enumerate(tokens))
    positions = [position for token in tokens for position in range(*token)]
    letters = [_normalize_text(passage[position]) for position in positions]
    owners = [index for index, word in enumerate(words) for _ in word]
    opcodes = Levenshtein.opcodes([_normalize_text(letter) for letter in "".join(words)], letters)
    equal_count = sum(operation.src_end - operation.src_start for operation in opcodes if operation.tag == "equal")
    if equal_count < min_similarity * (len(letters) + len(owners)) / 2:
        return {}
    ranges: dict[int, _Range] = {}
    for opcode in opcodes:
        for offset in range(opcode.dest_end - opcode.dest_start):
            position = positions[opcode.dest_start + offset]
            if opcode.tag != "insert":
                owner = owners[opcode.src_start + offset]
            elif opcode.dest_end - opcode.dest_start > _MAX_UNBOXED_LENGTH:
                return {}
            else:
                continues_token = opcode.dest_start > 0 and not passage[positions[opcode.dest_start] - 1].isspace()
                owner = owners[min(len(owners) - 1, max(0, opcode.src_start - continues_token))]
            ranges[owner] = (ranges.get(owner, (position,))[0], position + 1)
    return ranges


def _cover_tokens(ranges: dict[int, _Range], text: str, tokens: Sequence[_Range]) -> bool:
    """Extends `ranges` over short unmatched tokens on the same line. Returns whether all of `text` is then covered."""
    by_start = {start: index for index, (start, _) in ranges.items()}
    by_end = {end: index for index, (_, end) in ranges.items()}
    for index in _find_free_tokens(tokens, ranges):
        start, end = tokens[index]
        previous_end = tokens[index - 1][1] if index else -1
        next_start = tokens[index + 1][0] if index + 1 < len(tokens) else -1
        if end - start > _MAX_UNBOXED_LENGTH:
            return False
        if previous_end in by_end and "\n" not in text[previous_end:start]:
            ranges[by_end[previous_end]] = (ranges[by_end[previous_end]][0], end)
        elif next_start in by_start and "\n" not in text[end:next_start]:
            ranges[by_start[next_start]] = (start, ranges[by_start[next_start]][1])
        else:
            return False
    return True


def _split_lines(
    indices: Sequence[int], words: Sequence[_Word], ranges: dict[int, _Range], text: str
) -> list[list[int]]:
    """A line ends where either the layer or `text` ends it."""
    lines: list[list[int]] = []
    end = None
    for index in indices:
        has_line_break = end is not None and index in ranges and "\n" in text[end : ranges[index][0]]
        if not lines or has_line_break or words[index].line is not words[lines[-1][-1]].line:
            lines.append([])
            end = None
        lines[-1].append(index)
        end = ranges[index][1] if index in ranges else end
    return lines


def _create_line(indices: Sequence[int], words: Sequence[_Word], ranges: dict[int, _Range], text: str) -> Region:
    children = []
    for index in indices:
        word = words[index].region
        if index in ranges:
            children.append(replace(word, text=text[slice(*ranges[index])], visible=1.0, ignore=False))
        else:
            children.append(replace(word, ignore=True))
    line = words[indices[0]].line
    assert line.baseline is not None
    direction = _get_direction(line)
    polygon = enclose_regions(children, direction)
    baseline = create_baseline(polygon, complex(*line.baseline[0].tolist()), direction)
    return Region(RegionKind.LINE, polygon, baseline, _get_substring(indices, ranges, text), children=children)


def _get_substring(indices: Sequence[int], ranges: dict[int, _Range], text: str) -> str | None:
    matched = [ranges[index] for index in indices if index in ranges]
    return text[matched[0][0] : matched[-1][1]] if matched else None


def _get_direction(line: Region) -> complex:
    vector = complex(*(line.polygon[1] - line.polygon[0]).tolist())
    return vector / abs(vector)
