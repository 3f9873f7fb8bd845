"""Generates random MusicXML that is only visually plausible: steps, beams, chords, slurs and marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from foxing.core import iterate_uniform_values

_T = TypeVar("_T")
_NOTE_TYPES = {1: "16th", 2: "eighth", 3: "eighth", 4: "quarter", 6: "quarter", 8: "half", 12: "half", 16: "whole"}
"""By length in sixteenths. Multiples of 3 are dotted."""
_SLOW_RHYTHMS = ((4,), (4,), (4,), (8,), (2, 2), (6, 2), (12,), (16,))
_FAST_RHYTHMS = ((2, 2), (2, 2, 2, 2), (1, 1, 1, 1), (2, 1, 1), (1, 1, 2), (3, 1), (4,))
_CLEFS = {"treble": ("G", 2, 34), "alto": ("C", 3, 28), "bass": ("F", 4, 22)}
"""The sign, its line, and the middle line's pitch in steps from C0."""
_ENSEMBLES = (
    ("treble",),
    ("bass",),
    ("alto",),
    ("treble", "bass"),
    ("treble", "bass"),
    ("treble", "treble"),
    ("treble", "alto", "bass"),
    ("treble", "treble", "alto", "bass"),
)
_SYSTEM_HEIGHT = 10  # minimum staff spaces per staff
_BEAT_WIDTH = 4  # minimum staff spaces per beat


class _Sampler:
    def __init__(self, rng: np.random.Generator) -> None:
        self._uniforms = iterate_uniform_values(rng, 1024)

    def sample_bernoulli(self, probability: float) -> bool:
        return next(self._uniforms) < probability

    def sample_choice(self, choices: Sequence[_T]) -> _T:
        return choices[int(next(self._uniforms) * len(choices))]


def generate_score(width: float, height: float, rng: np.random.Generator) -> str:
    """Return enough MusicXML to fill a page of `width` × `height` staff spaces."""
    sampler = _Sampler(rng)
    clefs = sampler.sample_choice(
        [ensemble for ensemble in _ENSEMBLES if len(ensemble) == 1 or 13 * len(ensemble) < height]
    )
    beats = sampler.sample_choice((2, 3, 3, 4, 4, 4))
    fifths = sampler.sample_choice(range(-4, 5))
    measure_count = int((height // (_SYSTEM_HEIGHT * len(clefs)) + 0.3) * (width / (_BEAT_WIDTH * beats + 2) + 1))
    part_list = "".join(f'<score-part id="P{index}"><part-name/></score-part>' for index in range(len(clefs)))
    if len(clefs) > 1:
        sign = sampler.sample_choice(("brace", "bracket")) if len(clefs) == 2 else "bracket"
        group = f"<group-symbol>{sign}</group-symbol><group-barline>yes</group-barline>"
        part_list = (
            f'<part-group type="start" number="1">{group}</part-group>{part_list}<part-group type="stop" number="1"/>'
        )
    parts = []
    for index, clef in enumerate(clefs):
        sign, line, middle = _CLEFS[clef]
        attributes = (
            f"<attributes><divisions>4</divisions><key><fifths>{fifths}</fifths></key><time><beats>{beats}</beats>"
            f"<beat-type>4</beat-type></time><clef><sign>{sign}</sign><line>{line}</line></clef></attributes>"
        )
        voice = _Voice(
            sampler, middle, middle, sampler.sample_choice((0.2, 0.5, 0.8)), sampler.sample_choice((0, 0, 0.2, 0.6))
        )
        measures = (
            f'<measure number="{bar + 1}">{attributes * (not bar)}'
            f"{''.join(voice.generate_measure(4 * beats))}</measure>"
            for bar in range(max(measure_count, 1))
        )
        parts.append(f'<part id="P{index}">{"".join(measures)}</part>')
    return f'<score-partwise version="4.0"><part-list>{part_list}</part-list>{"".join(parts)}</score-partwise>'


@dataclass
class _Voice:
    sampler: _Sampler
    middle_pitch: int
    pitch: int
    fast_probability: float
    """The probability that a rhythm is sampled from `_FAST_RHYTHMS`."""
    chord_probability: float

    def generate_measure(self, remaining: int) -> Iterator[str]:
        sampler = self.sampler
        has_wedge = self.sampler.sample_bernoulli(0.06)
        if has_wedge:
            yield _format_direction(f'<wedge type="{sampler.sample_choice(("crescendo", "diminuendo"))}"/>')
        elif sampler.sample_bernoulli(0.12):
            yield _format_direction(
                f"<dynamics><{sampler.sample_choice(('pp', 'p', 'mp', 'mf', 'f', 'ff', 'sf'))}/></dynamics>"
            )
        while remaining:
            durations = sampler.sample_choice(
                [
                    rhythm
                    for rhythm in (_FAST_RHYTHMS if sampler.sample_bernoulli(self.fast_probability) else _SLOW_RHYTHMS)
                    if sum(rhythm) <= remaining
                ]
            )
            remaining -= sum(durations)
            yield from self._generate_notes(durations)
        if has_wedge:
            yield _format_direction('<wedge type="stop"/>')

    def _generate_notes(self, lengths: tuple[int, ...]) -> Iterator[str]:
        sampler = self.sampler
        last_index = len(lengths) - 1
        is_beamed = last_index and max(lengths) < 4 and not sampler.sample_bernoulli(0.12)
        is_slurred = last_index and sampler.sample_bernoulli(0.3)
        mark = (
            sampler.sample_choice(("staccato", "staccato", "accent", "tenuto"))
            if sampler.sample_bernoulli(0.15) and not is_slurred
            else ""
        )
        for index, length in enumerate(lengths):
            timing = f"<duration>{length}</duration><type>{_NOTE_TYPES[length]}</type>{'<dot/>' * (length % 3 == 0)}"
            if not (is_beamed or is_slurred) and sampler.sample_bernoulli(0.12):
                yield f"<note><rest/>{timing}</note>"
                continue
            self.pitch += sampler.sample_choice((-4, -2, -1, -1, -1, 0, 1, 1, 1, 2, 4)) - round(
                (self.pitch - self.middle_pitch) / 7
            )
            marks = (
                f"<accidental>{sampler.sample_choice(('sharp', 'flat', 'natural'))}</accidental>"
                * sampler.sample_bernoulli(0.07)
            )
            if is_beamed:
                marks += (
                    f'<beam number="1">{"begin" if not index else "end" if index == last_index else "continue"}</beam>'
                )
            if is_slurred and index in (0, last_index):
                marks += f'<notations><slur type="{"stop" if index else "start"}"/></notations>'
            elif mark:
                marks += f"<notations><articulations><{mark}/></articulations></notations>"
            yield f"<note>{_format_pitch(self.pitch)}{timing}{marks}</note>"
            for interval in (
                sampler.sample_choice(((2,), (2, 4), (2, 5), (3, 5)))
                if length > 1 and sampler.sample_bernoulli(self.chord_probability)
                else ()
            ):
                yield f"<note><chord/>{_format_pitch(self.pitch - interval)}{timing}</note>"


def _format_pitch(steps: int) -> str:
    return f"<pitch><step>{'CDEFGAB'[steps % 7]}</step><octave>{steps // 7}</octave></pitch>"


def _format_direction(mark: str) -> str:
    return f'<direction placement="below"><direction-type>{mark}</direction-type></direction>'
