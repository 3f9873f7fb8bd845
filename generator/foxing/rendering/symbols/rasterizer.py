"""Rotates, scales, distorts and rasterizes a model. A point is a complex number; a model fills the unit disk."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from foxing.core import Array, InputError, get_image_size, to_grey
from foxing.formats import read_frame, to_page_array
from foxing.rendering.image_files import rasterize_file
from foxing.rendering.symbols.catalogue import load_symbol_catalogue

_RADIUS_FRACTION = 0.45  # of the image's side: the radius at scale 1, which leaves a margin for the stroke at any angle
_SUPERSAMPLING = 2  # OpenCV's line thickness is an integer, so lines are drawn larger and downsampled
_SUBPIXEL_BITS = 4  # fractional bits of a coordinate
_WAVE_COUNT = 6
_MIN_CONTRAST = 32  # grey levels, under which an image is blank
# fractions of the radius at distortion 1: the standard deviations of bending and of stroke shifts
_BEND_SCALE = 0.08
_STROKE_SHIFT_SCALE = 0.03


@dataclass(frozen=True)
class SymbolPose:
    size: int
    stroke_width: float
    """In pixels."""
    rotation: float = 0.0
    scale: float = 1.0
    distortion: float = 0.0
    seed: int = 0

    @property
    def similarity(self) -> complex:
        """The rotation and scale from the unit disk to supersampled pixels, about the image's centre."""
        return complex(
            _RADIUS_FRACTION * self.size * _SUPERSAMPLING * self.scale * np.exp(-1j * np.radians(self.rotation))
        )

    def compute_displacement(self, points: Array) -> Array:
        """Return a smooth displacement of `points`, which is continuous across stroke junctions."""
        rng = np.random.default_rng(self.seed)
        waves, amplitudes = rng.normal(size=(2, _WAVE_COUNT, 2)).view(complex)[..., 0]
        phases = 2 * (points[..., None] * waves).real + rng.uniform(0, 2 * np.pi, _WAVE_COUNT)
        displacement: Array = np.sin(phases) @ amplitudes * (_BEND_SCALE * self.distortion / np.sqrt(_WAVE_COUNT))
        return displacement


def render_symbol(model: str | Path, pose: SymbolPose) -> Array:
    """Return the boolean ink mask of `model`, a built-in name or a file, in `pose`."""
    supersampled = _render_model_image(model, pose) if isinstance(model, Path) else _render_strokes(model, pose)
    return np.greater(cv2.resize(supersampled, (pose.size, pose.size), interpolation=cv2.INTER_AREA), 127)


def threshold_dark_pixels(image: Array) -> Array:
    """Return the darker Otsu class of `image`. Unlike text, a symbol may be a solid area or a few specks."""
    grey = to_grey(image)
    darkest, lightest, *_ = cv2.minMaxLoc(grey)
    if lightest - darkest < _MIN_CONTRAST:
        return np.zeros(grey.shape, bool)
    return cv2.threshold(grey, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1].view(bool)


def _render_strokes(name: str, pose: SymbolPose) -> Array:
    points, starts = _load_normalised_strokes(name)
    if pose.distortion:
        shifts = np.random.default_rng([pose.seed, 1]).normal(size=(len(starts), 2)).view(complex)[:, 0]
        lengths = np.diff(starts, append=len(points))
        points = (
            points
            + pose.compute_displacement(points)
            + np.repeat(shifts, lengths) * _STROKE_SHIFT_SCALE * pose.distortion
        )
        points /= max(1, np.abs(points).max())
    side = pose.size * _SUPERSAMPLING
    fixed_points = (points * pose.similarity + (side - 1) / 2 * (1 + 1j)) * 2**_SUBPIXEL_BITS
    lines = np.split(fixed_points.view(float).reshape(-1, 2).round().astype(np.int32), starts[1:])
    thickness = max(1, round(pose.stroke_width * _SUPERSAMPLING) - 1)  # OpenCV draws about a pixel wider than asked
    return cv2.polylines(np.zeros((side, side), np.uint8), lines, False, (255,), thickness, cv2.LINE_8, _SUBPIXEL_BITS)


def _render_model_image(path: Path, pose: SymbolPose) -> Array:
    side = pose.size * _SUPERSAMPLING
    ink, centre, radius = load_model_ink(path, side)
    knot_count = 33  # per axis; the map between knots is interpolated
    steps = ((np.arange(-1, knot_count + 1) + 0.5) / knot_count - 0.5) * side
    points = (steps + 1j * steps[:, None]) / pose.similarity
    if pose.distortion:
        circle = np.exp(2j * np.pi * np.arange(64) / 64)
        points *= max(1, np.abs(circle - pose.compute_displacement(circle)).max())
        points += pose.compute_displacement(points)
    coarse = (points * radius + centre).astype(np.complex64).view(np.float32).reshape(knot_count + 2, knot_count + 2, 2)
    zoom = knot_count / side
    upsampling = np.array([[zoom, 0, zoom / 2 + 0.5], [0, zoom, zoom / 2 + 0.5]])
    source_map = cv2.warpAffine(coarse, upsampling, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return cv2.remap(ink, source_map[..., 0], source_map[..., 1], cv2.INTER_LINEAR)


def read_model_image(path: Path, side: int) -> Array:
    """Read the image or SVG file at `path` on a white background, with a longer side of `side` pixels."""
    if path.suffix.lower() != ".svg":
        page = to_page_array(read_frame(path)[0])
        size = [max(1, round(length * side / max(page.shape[:2]))) for length in get_image_size(page)]
        return cv2.resize(page, size, interpolation=cv2.INTER_AREA if side < max(page.shape) else cv2.INTER_CUBIC)
    colours = rasterize_file(path, side)
    composited: Array = colours[..., :3] + (255 - colours[..., 3:])
    return composited


@lru_cache(256)
def load_model_ink(path: Path, side: int) -> tuple[Array, complex, float]:
    """Return the ink of the model at `path`, with the centre and radius of its minimum enclosing circle."""
    ink = threshold_dark_pixels(read_model_image(path, side))
    border = np.concatenate([ink[0], ink[-1], ink[:, 0], ink[:, -1]])
    if border.mean() > 0.99 and ink.mean() > 0.6:  # light on dark; a drawing cropped to its frame is mostly light
        ink = ~ink
    if not ink.any():
        raise InputError(f"{path}: has no ink; a model is a dark drawing on a light or transparent background")
    (x, y), radius = cv2.minEnclosingCircle(np.argwhere(ink)[:, ::-1].astype(np.float32))
    return ink.view(np.uint8) * np.uint8(255), complex(x, y), radius + 0.5


@lru_cache(256)
def _load_normalised_strokes(name: str) -> tuple[Array, Array]:
    strokes = next(category[name] for category in load_symbol_catalogue().values() if name in category)
    points = np.concatenate(strokes)
    (x, y), radius = cv2.minEnclosingCircle(points.view(float).reshape(-1, 2).astype(np.float32))
    return (points - complex(x, y)) / radius, np.cumsum([0, *map(len, strokes[:-1])])
