"""Joins glyphs into the clusters that are read as units: /ActualText spans, and letters with their marks."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import regex

from foxing.formats.pdf.content import PageObject
from foxing.formats.pdf.glyphs import RIGHT_TO_LEFT, UNKNOWN, UNREADABLE, Glyph, merge_glyphs, project_box
from foxing.formats.pdf.segments import split_runs, split_words

_UNSHAPED = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Common}]*")
_NONSPACING = regex.compile(r"[\p{Mn}\p{Me}]+")
_NOT_COMPARED = regex.compile(r"[\s\p{Cf}\p{Pd}]")
_UPRIGHT_IN_VERTICAL = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}\u3000-\u303f\u30fb\u30fc\ufe10-\ufe4f\uff01-\uff60]"
)
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
_ACCENTS = dict(zip("`´ˆ˜¯˘˙¨˚˝ˇ¸˛", _COMBINING, strict=True))
_SEARCH_RADIUS = 4  # glyphs on each side of a mark, in painting order, that may be its base
_IDEOGRAPHIC_ASCENT = 0.88  # ems; the default of /DW2


def apply_actual_text(glyphs: Sequence[Glyph], objects: Sequence[PageObject]) -> list[Glyph]:
    """`glyphs` with each /ActualText span of the text `objects` as one cluster for each word."""
    clusters = []
    for span, members in groupby(glyphs, lambda glyph: objects[glyph.object_index].marks.span):
        run = list(members)
        clusters += _read_span(run, span.text) if span else run
    return clusters


def merge_cluster_parts(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """`glyphs` with the parts of a cluster joined, where the font maps each part to the text of the whole cluster."""
    clusters = []
    for text, members in groupby(glyphs, lambda glyph: glyph.text):
        run = list(members)
        if len(run) == 1 or _UNSHAPED.fullmatch(text):
            clusters += run
            continue
        groups: list[list[Glyph]] = []
        for glyph in sorted(run, key=lambda part: -_get_size(part).real * _get_size(part).imag):
            distances = [_measure_part_distance(glyph, group[0]) for group in groups[:_SEARCH_RADIUS]]
            if min(distances, default=math.inf) < math.inf:
                groups[distances.index(min(distances))].append(replace(glyph, advance=0))
            else:
                groups.append([glyph])
        order = {id(glyph): index for index, glyph in enumerate(run)}
        clusters += [merge_glyphs(group, text) for group in sorted(groups, key=lambda group: order[id(group[0])])]
    return clusters


def attach_marks(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """`glyphs` with combining marks, and the accents that TeX paints separately, merged into their base letters."""
    marks: dict[int, list[int]] = {}
    for index, glyph in enumerate(glyphs):
        if _is_mark(glyph) and (base := _find_base(glyphs, index)) is not None:
            marks.setdefault(base, []).append(index)
    clusters: list[Glyph | None] = list(glyphs)
    for index, mark_indices in marks.items():
        base_glyph = glyphs[index]
        text = base_glyph.text
        parts = [base_glyph]
        for mark_index in mark_indices:
            part = glyphs[mark_index]
            is_spacing = ((part.origin - base_glyph.origin) / part.direction).real > 0.98 * base_glyph.advance
            parts.append(part if is_spacing else replace(part, advance=0))
            mark = part.text
            text = text.replace("ı", "i") + _ACCENTS[mark] if mark in _ACCENTS else text + mark
            clusters[mark_index] = None
        clusters[index] = merge_glyphs(parts, text)
    return [cluster for cluster in clusters if cluster]


def rotate_vertical_text(glyphs: Sequence[Glyph]) -> None:
    """Give a downward direction to those `glyphs` that are upright East Asian characters stacked in a column."""
    indices = [
        index for index, glyph in enumerate(glyphs) if glyph.text > "\u1100" and _UPRIGHT_IN_VERTICAL.match(glyph.text)
    ]
    vertical = set[int]()
    for index in indices:
        for first, second in pairwise(range(max(0, index - 1), min(len(glyphs), index + 2))):
            step = (glyphs[second].origin - glyphs[first].origin) / (glyphs[index].direction * glyphs[index].em)
            is_stacked = abs(step.real) < 0.15 and 0.4 < step.imag < 1.3
            is_beside_rotated = abs(glyphs[first + second - index].direction / glyphs[index].direction - 1j) < 0.05
            if is_stacked or (is_beside_rotated and abs(step) < 2):
                vertical.add(index)
    for index in indices:  # a character that has a neighbour on its own baseline is in a horizontal line
        for other in (neighbour for neighbour in (index - 1, index + 1) if 0 <= neighbour < len(glyphs)):
            step = (glyphs[other].origin - glyphs[index].origin) / (glyphs[index].direction * glyphs[index].em)
            if abs(step.imag) < 0.1 and 0.2 < abs(step.real) < 1.1:
                vertical.discard(index)
    for index in vertical:
        glyph = glyphs[index]
        glyph.origin += glyph.direction * glyph.em * complex(1 - _IDEOGRAPHIC_ASCENT, -_IDEOGRAPHIC_ASCENT)
        glyph.direction *= 1j
        glyph.advance = glyph.em


def _read_span(glyphs: list[Glyph], actual_text: str) -> list[Glyph]:
    """The ground truth is the printed text, so /ActualText that is blank or differs from it is not used."""
    visible = [glyph for glyph in glyphs if not glyph.text.isspace()]
    if not visible and actual_text in ("\u200c", "\u200d"):
        return [replace(glyphs[0], text=actual_text, advance=0)]
    if not visible or UNREADABLE.search("".join(actual_text.split())):
        return glyphs
    if not regex.sub(r"[\s\u200b\ufeff]", "", actual_text):
        return glyphs
    glyph_text = "".join(glyph.text for glyph in visible)
    is_mapped = not UNREADABLE.search(glyph_text) and not any(glyph.is_unmapped for glyph in visible)
    is_trusted = True
    if is_mapped and _UNSHAPED.fullmatch(glyph_text) and _UNSHAPED.fullmatch(actual_text):
        printed, declared = (
            _NOT_COMPARED.sub("", unicodedata.normalize("NFKC", variant)) for variant in (glyph_text, actual_text)
        )
        if printed.casefold() == declared.casefold():
            return glyphs
        is_trusted = len(printed) == len(declared) or len(visible) == 1
    texts = actual_text.split()
    runs = split_runs(visible if len(texts) == 1 else glyphs)
    if len(texts) == 1 and max(abs(glyph.origin - visible[0].origin) for glyph in visible) < 2 * visible[0].em:
        words = [visible]
    elif len(texts) == 1:
        words = runs
    else:
        step = -1 if RIGHT_TO_LEFT.search(actual_text) else 1
        words = [word for run in runs for word in split_words(run)[::step]]
        is_trusted &= step == 1 or all(map(RIGHT_TO_LEFT.search, texts))
    if not is_trusted or len(words) != len(texts):
        texts = [UNKNOWN] * len(words)
    clusters = [merge_glyphs(word, text) for word, text in zip(words, texts, strict=True)]
    for cluster in clusters:
        cluster.is_logical = True
        cluster.is_unmapped = False
    has_outer_space = actual_text != actual_text.strip()
    return clusters + [glyph for glyph in glyphs if has_outer_space and glyph.text.isspace()]


def _get_size(glyph: Glyph) -> complex:
    left, top, right, bottom = glyph.box
    return complex(right - left, bottom - top)


def _measure_part_distance(part: Glyph, base: Glyph) -> float:
    """The distance between the centres if `part` is another shape that lies over or under `base`; else infinity."""
    offset = (part.origin - base.origin) / base.direction
    if abs(_get_size(part) - _get_size(base)) < 0.05 * base.em or abs(offset.imag) > base.em:
        return math.inf
    low, high = project_box(base.box, base.direction)
    distance = abs(sum(project_box(part.box, base.direction)) - low - high) / 2
    is_displaced = abs(offset.imag) > 0.002 * base.em
    if not is_displaced and _is_on_baseline(part):
        return math.inf
    return distance if distance <= (high - low) / 2 + 0.1 * base.em else math.inf


def _is_on_baseline(glyph: Glyph) -> bool:
    """Whether `glyph` has the height of a letter that stands on the baseline, unlike a mark."""
    top, bottom = project_box(glyph.box, 1j * glyph.direction)
    baseline = (glyph.origin / glyph.direction).imag
    return top < baseline - 0.2 * glyph.em and bottom > baseline - 0.1 * glyph.em


def _is_mark(glyph: Glyph) -> bool:
    if glyph.is_unmapped or glyph.text in (UNKNOWN, "\0"):
        return not _is_on_baseline(glyph)
    return glyph.text >= "`" and (
        glyph.text in _ACCENTS or (glyph.text >= "\u0300" and bool(_NONSPACING.fullmatch(glyph.text)))
    )


def _find_base(glyphs: Sequence[Glyph], index: int) -> int | None:
    """A left-to-right mark follows its base in painting order. Other marks belong to the letter at their position."""
    mark = glyphs[index]
    centre = sum(project_box(mark.box, mark.direction)) / 2
    if mark.text == "\u05b9":
        centre += 0.15 * mark.em  # a holam stands at the left edge of its letter, or beyond it
    distances = {}
    for other in range(max(0, index - _SEARCH_RADIUS), min(len(glyphs), index + _SEARCH_RADIUS + 1)):
        base = glyphs[other]
        if (
            not base.text.isspace()
            and not _is_mark(base)
            and abs(((mark.origin - base.origin) / base.direction).imag) < 0.9 * base.em
        ):
            start = (base.origin / mark.direction).real
            distances[other] = max(start - centre, centre - start - base.advance) / base.em
    if not distances:
        return None
    nearest = min(distances, key=distances.__getitem__)
    if mark.text in _ACCENTS:
        return nearest if distances[nearest] < 0 and glyphs[nearest].text.isalpha() else None
    previous = max((other for other in distances if other < index), default=None)
    if previous is not None and distances[previous] < 0.5 and not RIGHT_TO_LEFT.search(glyphs[nearest].text):
        return previous
    return nearest if distances[nearest] < 0.5 else None
