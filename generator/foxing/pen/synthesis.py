"""Synthesises handwritten words from a parametric writer style."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from foxing.core import Array
from foxing.pen.letters import POINT_SPACING, Alphabet, LetterForm, load_stroke_font
from foxing.pen.trajectory import Trajectory, Writing, compute_arc_lengths, interpolate_polyline, resample_polyline

SAMPLE_RATE = 100
"""Points per second."""

_PEN_LIFT_SECONDS = 0.06  # the time to raise and lower the pen
_MAX_LIGATURE_LENGTH = 2.6  # x-heights
_BEZIER_BASIS = np.array(
    [[(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3] for t in np.linspace(0, 1, 12)]
)

_Stroke = tuple[Array, Array]
"""Points, and the letter index of each."""


@cache
def load_common_words() -> tuple[str, ...]:
    """Return about a thousand common English words."""
    from faker.providers.lorem.en_US import Provider

    return tuple(sorted({word.lower() for word in Provider.word_list}))


@dataclass(frozen=True)
class WriterStyle:
    """The parameters of one writer. Lengths are in x-heights."""

    slant: float
    """Degrees to the right."""
    speed: float
    """X-heights per second. A higher speed smooths corners more."""
    joins: float
    """The fraction of lowercase letters that are joined to the next."""
    delayed: float
    """The fraction of dots and bars that are written after the rest of the word."""
    width: float
    extender_scale: float
    """A factor on the length of ascenders and descenders."""
    spacing: float
    lead_in_probability: float
    """The probability, multiplied by `joins`, of a lead-in stroke from the baseline."""
    irregularity: float
    form_seed: int
    """Seeds the choice of each letter's form."""

    @classmethod
    def sample_style(cls, rng: np.random.Generator) -> "WriterStyle":
        return cls(
            slant=rng.normal(10, 13),
            speed=rng.uniform(8, 24),
            joins=float(np.clip(rng.uniform(-0.5, 1.5), 0, 1)),
            delayed=float(np.clip(rng.uniform(-0.5, 1.5), 0, 1)),
            width=rng.lognormal(0, 0.18),
            extender_scale=rng.lognormal(0.2, 0.35),
            spacing=rng.uniform(0.1, 0.5),
            lead_in_probability=rng.uniform(0, 0.8),
            irregularity=rng.uniform(0.6, 1.4),
            form_seed=int(rng.integers(2**31)),
        )

    def write_word(self, word: str, rng: np.random.Generator, alphabet: Alphabet | None = None) -> Writing:
        """Write `word` with its baseline at y = 0, in the forms of `alphabet` or else of the stroke font."""
        strokes = list[_Stroke]()
        pending_marks = list[_Stroke]()
        delayed_marks = list[_Stroke]()
        right = 0.0
        for index, character in enumerate(word):
            forms = (alphabet or {}).get(character)
            form = (
                forms[int(rng.integers(len(forms)))]
                if forms
                else self._choose_form(character, load_stroke_font()[character], rng)
            )
            lines = self._jitter_strokes([*form.body, *form.marks], rng)
            xs = np.concatenate(lines[: len(form.body)])[:, 0]
            shift = right + self.spacing * rng.uniform(0.5, 1.5) - xs.min()
            body = [(line + np.array([shift, 0]), np.full(len(line), index)) for line in lines]
            right = xs.max() + shift
            marks = body[len(form.body) :]
            body = body[: len(form.body)]
            is_joined = (
                index and (word[index - 1] + character).islower() and character.isalpha() and rng.random() < self.joins
            )
            if is_joined and np.hypot(*(body[0][0][0] - strokes[-1][0][-1])) < _MAX_LIGATURE_LENGTH:
                body[0] = _join_strokes(strokes.pop(), body[0])
            else:
                strokes = strokes + pending_marks
                pending_marks = []
                if character.islower() and not forms and rng.random() < self.joins * self.lead_in_probability:
                    body[0] = _add_lead_in(body[0], rng)
            strokes += body
            (delayed_marks if rng.random() < self.delayed else pending_marks).extend(marks)
        return self._digitise_strokes(word, strokes + pending_marks + delayed_marks, rng)

    def _choose_form(self, character: str, forms: Sequence[LetterForm], rng: np.random.Generator) -> LetterForm:
        cumulative_weights = np.cumsum(
            [2 * self.joins if form.is_cursive else 1 / len(form.body) ** self.joins for form in forms]
        )
        uniform = (self.form_seed * ord(character) ** 2 % 1009) / 1009 if rng.random() < 0.85 else rng.random()
        return forms[int(np.searchsorted(cumulative_weights, uniform * cumulative_weights[-1], side="right"))]

    def _jitter_strokes(self, lines: list[Array], rng: np.random.Generator) -> list[Array]:
        """Apply a random affine and sinusoidal distortion to one letter's `lines`."""
        matrix = np.eye(2) + self.irregularity * rng.normal(0, [[0.11, 0.06], [0.08, 0.08]])
        waves = rng.normal(0, 2.2, (2, 4))
        phases = rng.uniform(0, 2 * np.pi, 4)
        amplitudes = self.irregularity * rng.normal(0, 0.045, (4, 2))
        baseline_shift = self.irregularity * rng.normal(0, 0.06)
        jittered: list[Array] = []
        for line in lines:
            x, y = (line + np.sin(line @ waves + phases) @ amplitudes).T
            clipped_y = y.clip(-1, 0)
            # strokes after the first get a random offset
            offset = self.irregularity * rng.normal(0, 0.06 * bool(jittered), 2)
            jittered.append(
                np.column_stack([x * self.width, clipped_y + (y - clipped_y) * self.extender_scale + baseline_shift])
                @ matrix
                + offset
            )
        return jittered

    def _digitise_strokes(self, word: str, strokes: list[_Stroke], rng: np.random.Generator) -> Writing:
        """Apply the slant, and sample `strokes` at `SAMPLE_RATE` as a tablet does."""
        from scipy.ndimage import gaussian_filter1d  # slow to import, and `--input` loads every source

        matrix = np.array([[1, rng.normal(0, 0.02)], [-np.tan(np.radians(self.slant + rng.normal(0, 2))), 1]])
        points = list[Array]()
        letters = []
        times = []
        elapsed = 0.0
        for path, letter_indices in strokes:
            line, rows = resample_polyline(path @ matrix, POINT_SPACING)
            line = gaussian_filter1d(line, 0.4 + self.speed / 16, axis=0, mode="nearest")
            if points:
                elapsed += _PEN_LIFT_SECONDS + np.hypot(*(line[0] - points[-1][-1])) / (2 * self.speed)
            timestamps = _compute_timestamps(line, self.speed)
            sample_times = np.linspace(0, timestamps[-1], max(2, round(timestamps[-1] * SAMPLE_RATE) + 1))
            points.append(interpolate_polyline(line, timestamps, sample_times))
            letters.append(letter_indices[rows][np.searchsorted(timestamps, sample_times).clip(max=len(rows) - 1)])
            times.append(elapsed + sample_times)
            elapsed += timestamps[-1]
        trajectory = Trajectory.from_strokes(points)
        return Writing(
            word, Trajectory(trajectory.points, trajectory.strokes, np.concatenate(times)), np.concatenate(letters)
        )


def _join_strokes(before: _Stroke, after: _Stroke) -> _Stroke:
    """Join two strokes with a ligature, whose first half is labelled with the letter of `before`."""
    start = before[0][-1]
    end = after[0][0]
    exit_direction, entry_direction = (_normalise_vector(line[-1] - line[0]) for line in (before[0][-4:], after[0][:4]))
    chord = _normalise_vector(end - start)
    # A letter that ends or starts against the ligature's direction meets it at a cusp.
    exit_direction = exit_direction if exit_direction @ chord > -0.3 else _normalise_vector(chord * (1.5, 1))
    entry_direction = (
        entry_direction
        if entry_direction @ chord > 0.3
        else _normalise_vector(chord * (2, 0.3) if entry_direction[0] < -0.5 else chord)
    )
    handle_length = np.hypot(*(end - start)) / 3
    ligature = _BEZIER_BASIS @ np.array(
        [start, start + handle_length * exit_direction, end - handle_length * entry_direction, end]
    )
    letter_indices = np.repeat([before[1][-1], after[1][0]], len(ligature) // 2)
    return np.concatenate([before[0], ligature, after[0]]), np.concatenate([before[1], letter_indices, after[1]])


def _add_lead_in(stroke: _Stroke, rng: np.random.Generator) -> _Stroke:
    start = np.array([stroke[0][0, 0] - rng.uniform(0.4, 0.9), rng.uniform(-0.3, 0.1)])
    return _join_strokes((start + np.array([[-POINT_SPACING, POINT_SPACING / 2], [0, 0]]), stroke[1][[0, 0]]), stroke)


def _normalise_vector(vector: Array) -> Array:
    return vector / max(float(np.hypot(*vector)), 1e-9)


def _compute_timestamps(line: Array, speed: float) -> Array:
    """Return each point's time. Speed is proportional to the cube root of the radius (two-thirds power law)."""
    steps = np.diff(line, axis=0)
    lengths = np.diff(compute_arc_lengths(line)) + 1e-9
    turn_angles = np.abs(np.diff(np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))))
    curvatures = (np.append(1, turn_angles) + np.append(turn_angles, 1)) / (2 * POINT_SPACING)
    return np.append(0, np.cumsum(lengths * np.cbrt(0.5 + curvatures / 2) / speed))
