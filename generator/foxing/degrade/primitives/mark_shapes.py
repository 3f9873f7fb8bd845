"""The shapes of underlines, scribbles and stamps, in pixels relative to the origin."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from foxing.core import Array
from foxing.degrade.primitives.outlines import sample_periodic_noise

_OWNERS = ("PUBLIC LIBRARY", "STATE ARCHIVES", "BIBLIOTHECA", "RECORD OFFICE", "READING ROOM", "CITY MUSEUM")
_NOTICES = ("RECEIVED", "COPY", "FILED", "WITHDRAWN", "PAID", "DUPLICATE")
_SEAL_SIZE = 320  # px


def sample_underline(length: float, deviation: float, rng: np.random.Generator) -> Array:
    """Sample a freehand line of `length` from the origin to the right, with a vertical scale of `deviation`."""
    steps = np.linspace(0, 1, 48)
    drift = 0.5 * sample_periodic_noise(96, 1.5, rng, slope=2)[:48] + rng.normal() * (steps - 0.5)
    return np.column_stack([steps * length, deviation * drift])


def sample_scribble(height: float, rng: np.random.Generator) -> Array:
    """Sample an illegible word of x-height `height`: two orthogonal oscillations (Hollerbach's model)."""
    letter_count = int(rng.integers(5, 14))
    time = np.linspace(0, letter_count, 20 * letter_count)
    has_ascender, has_descender = rng.random((2, letter_count + 1)) < [[0.3], [0.15]]
    knots = np.arange(2 * letter_count + 2) / 2
    extents = np.column_stack([1 + 1.8 * has_descender, 1 + 2.4 * has_ascender]).ravel()
    amplitudes = extents * rng.uniform(0.6, 1.2, len(knots))
    y = height / 2 * np.interp(time, knots, amplitudes) * np.cos(2 * np.pi * time)
    loops = np.interp(time, knots, rng.uniform(-0.12, 0.42, len(knots)))
    advance = np.cumsum(np.interp(time, knots, rng.uniform(0.5, 1.5, len(knots)))) / 20
    x = height * (advance + loops * np.sin(2 * np.pi * time)) - rng.uniform(0.2, 0.6) * y
    return rotate_points(np.column_stack([x - x.mean(), y]), rng.normal(0, 0.15))


def rotate_points(points: Array, angle: float) -> Array:
    """Rotate `points` about the origin by `angle` radians, clockwise in the image."""
    rotated: Array = points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return rotated


def sample_stamp(rng: np.random.Generator) -> tuple[Array, str]:
    """Sample the face of a rubber stamp, as a uint8 plane, and its text, with a line break between separate phrases.

    It is a word in a frame, or a seal with its owner's name twice around the rim and the initials in the centre.
    """
    choices = _OWNERS + _NOTICES
    words = choices[rng.integers(len(choices))]
    return _render_stamp_face(words), words if words in _NOTICES else f"{words}\n{_get_initials(words)}\n{words}"


def _get_initials(words: str) -> str:
    return "".join(word[0] for word in words.split())


@lru_cache(len(_OWNERS + _NOTICES))
def _render_stamp_face(words: str) -> Array:
    if words in _NOTICES:
        face: Array = np.pad(_render_text(words, 70), 26)
        cv2.rectangle(face, (5, 5), (face.shape[1] - 6, face.shape[0] - 6), 255, 6)
        return face
    centre = _SEAL_SIZE // 2
    band = np.pad(_render_text(f"*  {words}  ", 44), ((20, 0), (0, 0)))
    x, y = np.meshgrid(*[np.arange(_SEAL_SIZE, dtype=np.float32) - centre] * 2)
    band_columns = (np.arctan2(-x, y) / np.float32(2 * np.pi) % 1) * (2 * band.shape[1])
    face = cv2.remap(np.tile(band, 2), band_columns, centre - np.hypot(x, y), cv2.INTER_LINEAR)
    for radius, thickness in ((centre - 6, 6), (centre - 64, 3)):
        cv2.circle(face, (centre, centre), radius, 255, thickness, cv2.LINE_AA)
    initials = _render_text(_get_initials(words), 100)
    top, left = ((_SEAL_SIZE - side) // 2 for side in initials.shape)
    face[top : top + initials.shape[0], left : left + initials.shape[1]] = initials
    return face


def _render_text(words: str, font_size: int) -> Array:
    font = ImageFont.load_default(font_size)
    _, top, right, bottom = map(int, font.getbbox(words, stroke_width=1))
    image = Image.new("L", (right + 2, bottom - top))
    ImageDraw.Draw(image).text((1, -top), words, 255, font, stroke_width=1)
    return np.array(image)
