"""Letter forms, from the stroke font or from a writer's samples."""

import tomllib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import compress, pairwise

import numpy as np

from foxing.core import Array
from foxing.pen.trajectory import Writing, compute_arc_lengths, interpolate_polyline, resample_polyline

POINT_SPACING = 0.06
"""The distance between the points of a form, in x-heights."""

_UNITS_PER_X_HEIGHT = 10  # stroke font units
_ACCENTS = {
    "\u0301": "+-1,3 2,7",
    "\u0300": "+-2,7 1,3",
    "\u0302": "+-3,3 0,7! 3,3",
    "\u0303": "+-3,4 -1,6 1,4 3,6",
    "\u0308": "+-2,5 -1.7,4.6; +2,5 2.3,4.6",
    "\u0327": "+0,0 0,-2! 2,-4 -1,-6",
}


@dataclass(frozen=True, eq=False)
class LetterForm:
    """One way to write a character, in x-heights, with y growing downwards from the baseline."""

    body: tuple[Array, ...]
    marks: tuple[Array, ...] = ()
    """Dots and bars, which may be delayed."""
    is_cursive: bool = False
    """Whether only writers who join letters use it."""


Alphabet = Mapping[str, Sequence[LetterForm]]


@cache
def load_stroke_font() -> Alphabet:
    """Return the forms of the Latin letters, with Western European accents, and of the digits."""
    definitions = tomllib.loads((files("foxing.pen") / "font.toml").read_text(encoding="utf-8"))
    forms = {character: [_parse_form(form) for form in variants] for character, variants in definitions.items()}
    for character in map(chr, range(0xC0, 0x100)):
        base, *accents = list(unicodedata.normalize("NFD", character))
        if accents and accents[0] in _ACCENTS:
            forms[character] = [
                _add_accent(form, base, _parse_form(_ACCENTS[accents[0]]).marks) for form in forms[base]
            ]
    return forms


def extract_alphabets(writings: Iterable[Writing]) -> dict[str, Alphabet]:
    """Return each writer's alphabet, from the isolated or labelled letters in `writings`."""
    alphabets = defaultdict[str, dict[str, list[LetterForm]]](dict)
    for writing in writings:
        for letter in writing.split_letters():
            if np.ptp(letter.trajectory.points[:, 1]) > 0:
                alphabets[letter.writer].setdefault(letter.text, []).append(_extract_form(letter))
    return dict(alphabets)


def _parse_form(form: str) -> LetterForm:
    body = list[Array]()
    marks = list[Array]()
    for stroke in map(str.strip, form.removeprefix("~").split(";")):
        tokens = stroke.removeprefix("+").split()
        points = np.array([token.rstrip("!").split(",") for token in tokens], float) * (1, -1) / _UNITS_PER_X_HEIGHT
        corners = sorted({0, len(tokens) - 1, *(index for index, token in enumerate(tokens) if token.endswith("!"))})
        curves = [_interpolate_spline(points[start : end + 1]) for start, end in pairwise(corners)]
        (marks if stroke.startswith("+") else body).append(resample_polyline(np.concatenate(curves), POINT_SPACING)[0])
    return LetterForm(tuple(body), tuple(marks), form.startswith("~"))


def _interpolate_spline(points: Array) -> Array:
    # Centripetal knots keep a spline from overshooting where its points are unevenly spaced.
    from scipy.interpolate import CubicSpline  # slow to import, and `--input` loads every source

    knots = np.append(0, np.cumsum(np.sqrt(np.diff(compute_arc_lengths(points)))))
    curve: Array = CubicSpline(knots, points, bc_type="natural")(np.linspace(0, knots[-1], 12 * len(points)))
    return curve


def _add_accent(form: LetterForm, base: str, accent: tuple[Array, ...]) -> LetterForm:
    body = np.concatenate(form.body)
    is_above = accent[0][-1, 1] < 0
    anchor = ((body[:, 0].min() + body[:, 0].max()) / 2, body[:, 1].min() if is_above else 0)
    return replace(form, marks=(*(() if base == "i" else form.marks), *(stroke + anchor for stroke in accent)))


def _compute_shape_descriptor(strokes: Sequence[Array]) -> Array:
    line = np.concatenate(strokes)
    points = interpolate_polyline(line, arc_lengths := compute_arc_lengths(line), np.linspace(0, arc_lengths[-1], 12))
    descriptor: Array = (points - points.mean(0)) / np.ptp(points, axis=0).max().clip(1e-9)
    return descriptor


def _extract_form(letter: Writing) -> LetterForm:
    """An isolated `letter` has no known size or baseline, so it takes those of the font's closest form."""
    strokes = letter.trajectory.split_strokes()
    font_forms = load_stroke_font().get(letter.text)
    tallest = max(strokes, key=lambda stroke: np.ptp(stroke[:, 1]))
    height = np.ptp(tallest[:, 1])
    mark_flags = [
        bool(font_forms and font_forms[0].marks) and np.ptp(stroke[:, 1]) < 0.4 * height for stroke in strokes
    ]
    body = [stroke for stroke, is_mark in zip(strokes, mark_flags, strict=True) if not is_mark]
    descriptor = _compute_shape_descriptor(body)
    closest_form = (
        min(font_forms, key=lambda form: np.abs(_compute_shape_descriptor(form.body) - descriptor).sum())
        if font_forms
        else None
    )
    heights = np.concatenate(closest_form.body)[:, 1] if closest_form else np.array([-1.0, 0.0])
    low = np.concatenate(body).min(0)
    high = np.concatenate(body).max(0)
    scale = min(max(np.ptp(heights), 0.1) / (high - low)[1], 2.5 / np.ptp(letter.trajectory.points[:, 0]).clip(1e-9))
    aligned = [
        resample_polyline((stroke - (low[0], high[1])) * scale + (0, heights.max()), POINT_SPACING)[0]
        for stroke in strokes
    ]
    return LetterForm(tuple(compress(aligned, np.logical_not(mark_flags))), tuple(compress(aligned, mark_flags)))
