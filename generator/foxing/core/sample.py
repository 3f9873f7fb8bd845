"""An image with its ground truth."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from foxing.core.arrays import MAX_PIXELS, MAX_SIDE, Array, Size, get_image_size
from foxing.core.errors import InputError
from foxing.core.regions import Regions

Label = str | int | float | bool | tuple[str, ...]


class Reason(NamedTuple):
    """The explanation of a label's value."""

    value: bool | None
    """None means unknown."""
    axiom: str
    conditions: tuple[str, ...]
    """The restrictions that determine the value, each with its own truth value."""
    pieces: tuple[int, ...]
    """The objects that satisfy or violate the conditions, by their ids in the instance mask."""


@dataclass(frozen=True)
class AppliedStep:
    """A degradation that was applied to a sample, with its sampled parameter values."""

    name: str
    values: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """An image with its ground truth and provenance. Steps return a new sample, which may share unchanged arrays.

    Coordinates are continuous: (0, 0) is the top left corner of the top left pixel, whose centre is (0.5, 0.5).
    """

    image: Array
    """uint8: H×W grey, or H×W×3 RGB."""
    _: KW_ONLY
    masks: Mapping[str, Array] = field(default_factory=dict)
    """H×W booleans or integers, where 0 is the background."""
    regions: Regions = field(default_factory=cache(Regions.from_roots))
    """May be given as a list of `Region`s."""
    keypoints: Array = field(default_factory=lambda: np.empty((0, 2)))
    """N×2, x then y. A keypoint that is not visible keeps its row, as NaN."""
    strokes: Array = field(default_factory=lambda: np.empty((0, 3)))
    """N×3, if the keypoints are a pen trajectory: for each keypoint, its stroke index, its time in seconds, and the
    index of its letter in `text` (or -1).
    """
    labels: Mapping[str, Label | None] = field(default_factory=dict)
    """A boolean label may also be None, for unknown."""
    reasons: Mapping[str, Reason] = field(default_factory=dict)
    text: str | None = None
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Dense ground truth, such as the depth map that `paper_3d` renders on request."""
    history: tuple[AppliedStep, ...] = ()
    relabel: Callable[["Sample"], "Sample"] | None = None
    """Supplied by a source whose labels depend on what is visible; called after every step."""
    id: str | None = None
    source_id: str | None = None
    subset: str | None = None
    split: str | None = None
    level: float | None = None

    def __post_init__(self) -> None:
        image = np.ascontiguousarray(self.image)
        if image.dtype != np.uint8 or not (image.ndim == 2 or image.shape[2:] == (3,)) or not image.size:
            raise InputError(
                f"image: expected uint8 of shape H×W or H×W×3, not {image.dtype} of shape {image.shape}; "
                "foxing.load reads image files of any depth and mode"
            )
        validate_image_size(get_image_size(image), "image")
        masks = {name: np.ascontiguousarray(mask) for name, mask in self.masks.items()}
        for name, mask in masks.items():
            if mask.shape != image.shape[:2] or mask.dtype.kind not in "biu":
                raise InputError(
                    f"masks[{name!r}]: expected booleans or integers of the image's shape {image.shape[:2]}, "
                    f"not {mask.dtype} of shape {mask.shape}"
                )
        keypoints = np.asarray(self.keypoints, np.float64)
        if keypoints.size and keypoints.shape[1:] != (2,):
            raise InputError(f"keypoints: expected shape N×2 (x then y), not {keypoints.shape}")
        strokes = np.asarray(self.strokes, np.float64)
        if strokes.size and strokes.shape != (keypoints.size // 2, 3):
            raise InputError(f"strokes: expected 3 numbers for each keypoint, not shape {strokes.shape}")
        regions = self.regions if isinstance(self.regions, Regions) else Regions.from_roots(self.regions)
        normalized = {"image": image, "masks": masks, "keypoints": keypoints.reshape(-1, 2), "regions": regions}
        for name, value in (normalized | {"strokes": strokes.reshape(-1, 3)}).items():
            object.__setattr__(self, name, value)

    @property
    def size(self) -> Size:
        """Width, then height."""
        return get_image_size(self.image)

    def __repr__(self) -> str:
        return (
            f"Sample({self.id or self.source_id or 'image'}, {self.size[0]}×{self.size[1]}, masks={list(self.masks)}, "
            f"{self.regions!r}, history={[step.name for step in self.history]})"
        )


@dataclass(frozen=True)
class Yields:
    """The ground truth that a source or a step adds to samples, which determines a dataset's columns."""

    text: bool = False
    regions: bool = False
    keypoints: bool = False
    reasons: bool = False
    masks: frozenset[str] = frozenset()
    maps: frozenset[str] = frozenset()
    labels: Mapping[str, type[Label]] = field(default_factory=dict)
    strokes: bool = False
    """The `strokes` column also holds their keypoints."""

    def __or__(self, other: "Yields") -> "Yields":
        return Yields(**{name: value | getattr(other, name) for name, value in vars(self).items()})


def validate_image_size(size: Size, subject: str) -> None:
    """Raise `InputError` if `size`, a width and a height, exceeds the limits. `subject` starts the message."""
    if max(size) > MAX_SIDE or size[0] * size[1] > MAX_PIXELS:
        raise create_size_limit_error(f"{subject}: {size[0]}×{size[1]} pixels")


def create_size_limit_error(subject: str) -> InputError:
    """Return the error for an image that is too large. `subject` starts the message."""
    return InputError(
        f"{subject} is past the limit of {MAX_PIXELS // 10**6} megapixels and {MAX_SIDE:,} pixels a side; "
        "downscale it or split it into tiles"
    )
