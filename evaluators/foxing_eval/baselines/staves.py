"""Staff removal systems. Each returns a mask of the remaining ink."""

from typing import ClassVar, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array
from foxing.imaging import analyse_ink
from foxing_eval.harness import System


class _Runs(NamedTuple):
    """The vertical runs of ink, as flat indices into the transposed page padded with one background row."""

    starts: Array
    lengths: Array
    thickness: int
    """The staff line thickness: the most frequent run length."""
    pitch: int
    """The staff line spacing: the most frequent distance between runs."""

    @classmethod
    def from_ink(cls, ink: Array) -> "_Runs":
        edges = np.flatnonzero(np.diff(np.pad(ink.T, ((0, 0), (0, 1))).ravel(), prepend=False))
        starts = edges[::2]
        lengths = edges[1::2] - edges[::2]
        steps = np.diff(starts)
        pairs = np.minimum(lengths[:-1], lengths[1:])
        # Noise makes short, irregularly spaced runs, so the pitch is estimated first, from well-separated runs.
        pitch = int(np.bincount(steps[(steps > 2 * lengths[:-1] + 3) & (steps < len(ink))], minlength=2).argmax()) or 1
        return cls(
            starts, lengths, int(np.bincount(pairs[np.abs(steps - pitch) <= 1], minlength=2).argmax()) or 1, pitch
        )

    def to_mask(self, selected: Array, shape: tuple[int, ...]) -> Array:
        edges = np.zeros((shape[0] + 1) * shape[1], np.int8)
        edges[self.starts[selected]] = 1
        edges[(self.starts + self.lengths)[selected]] = -1
        return np.ascontiguousarray(np.cumsum(edges, dtype=np.int8).reshape(shape[1], -1)[:, :-1].T).view(np.uint8)


def _find_thin_ink(image: Array, slack: int = 2) -> tuple[Array, _Runs, Array]:
    """Return the ink, its runs, and a 0/1 mask of the runs at most `slack` pixels thicker than a staff line."""
    ink = analyse_ink(image).mask
    runs = _Runs.from_ink(ink)
    return ink, runs, runs.to_mask(runs.lengths <= runs.thickness + slack, ink.shape)


class StaffRuns(System):
    """Removes thin vertical runs of ink that repeat at one staff space above or below. Handles curved staves."""

    name: ClassVar[str] = "staff_runs"
    task: ClassVar[str] = "staff_removal"
    is_lightweight: ClassVar[bool] = True

    slack: int = Field(default=2, ge=0, le=50)
    """The tolerance, in pixels, on a run's thickness and vertical position."""

    def __call__(self, image: Array, /) -> Array:
        ink, runs, thin = _find_thin_ink(image, self.slack)
        # Threshold the local density of thin ink along each row, since a note occludes only a short part of a line.
        on_line = (
            cv2.blur(255 * cv2.dilate(thin, np.ones((2 * self.slack + 1, 1), np.uint8)), (3 * runs.pitch, 1)) > 100
        )
        has_adjacent_line = np.roll(on_line, runs.pitch, 0) | np.roll(on_line, -runs.pitch, 0)
        remaining: Array = ink & ~(thin.view(bool) & on_line & has_adjacent_line)
        return remaining


class StaffOpening(System):
    """Removes long horizontal strokes by morphological opening, except where a taller stroke crosses them."""

    name: ClassVar[str] = "staff_opening"
    task: ClassVar[str] = "staff_removal"
    is_lightweight: ClassVar[bool] = True

    length: float = Field(default=1.5, gt=0, le=50)
    """The minimum length of a removed stroke, in staff spaces."""

    def __call__(self, image: Array, /) -> Array:
        ink = analyse_ink(image).mask
        runs = _Runs.from_ink(ink)
        pixels = ink.view(np.uint8)
        long = cv2.morphologyEx(pixels, cv2.MORPH_OPEN, np.ones((1, int(self.length * runs.pitch) | 1), np.uint8))
        tall = runs.to_mask(runs.lengths > runs.thickness + 2, ink.shape)
        remaining: Array = ink & (cv2.dilate(long, np.ones((3, 1), np.uint8)) <= tall)
        return remaining


class StaffRows(System):
    """Removes thin ink from rows with a high horizontal projection. It suits only straight, level staves."""

    name: ClassVar[str] = "staff_rows"
    task: ClassVar[str] = "staff_removal"
    is_lightweight: ClassVar[bool] = True

    share: float = Field(default=0.3, gt=0, le=1)
    """The minimum projection of a staff row, as a fraction of the maximum."""

    def __call__(self, image: Array, /) -> Array:
        ink, _, thin = _find_thin_ink(image)
        profile = np.count_nonzero(thin, axis=1)
        remaining: Array = ink & ~(thin.view(bool) & (profile >= self.share * profile.max())[:, None])
        return remaining


class StaffFilaments(System):
    """Removes thin ink that connects, across notes and gaps, into a long horizontal component."""

    name: ClassVar[str] = "staff_filaments"
    task: ClassVar[str] = "staff_removal"
    is_lightweight: ClassVar[bool] = True

    length: float = Field(default=8, gt=0, le=200)
    """The minimum length of a removed component, in staff spaces."""

    def __call__(self, image: Array, /) -> Array:
        ink, runs, thin = _find_thin_ink(image)
        joined = cv2.dilate(thin, np.ones((1, 2 * runs.pitch + 1), np.uint8))
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(joined)
        long = boxes[:, cv2.CC_STAT_WIDTH] >= self.length * runs.pitch
        remaining: Array = ink & ~(thin.view(bool) & long[np.asarray(numbers, np.int32)])
        return remaining
