"""Underlines, scribbles, stamps and blots added by readers and owners."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, OneOrMany, Size, Yields, get_image_size
from foxing.degrade.base import declare_level_field
from foxing.degrade.paper.base import PaperInkDegradation, SheetInkInput
from foxing.degrade.primitives.compositing import OptionalColour, apply_paint, apply_tint, parse_colour
from foxing.degrade.primitives.fields import (
    apply_gaussian_blur,
    render_noise,
    sample_noise_offsets,
    sample_smooth_field,
)
from foxing.degrade.primitives.ink_guard import InkGuard
from foxing.degrade.primitives.mark_shapes import rotate_points, sample_scribble, sample_stamp, sample_underline
from foxing.degrade.primitives.outlines import (
    Window,
    compute_window,
    create_spot_regions,
    rasterize_polygon,
    sample_blob,
    to_box_outlines,
    to_fixed_point,
)
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis

MarkKind = Literal["underline", "scribble", "stamp", "blot"]

_KIND_WEIGHTS: dict[MarkKind, float] = {"underline": 0.5, "scribble": 0.28, "stamp": 0.1, "blot": 0.12}
_PEN_COLOURS = ("#27408f", "#b3302a", "#5c5a5c", "#4a3220")  # blue ink, red ink, pencil, sepia
_COLOURS = {
    "underline": _PEN_COLOURS,
    "scribble": _PEN_COLOURS,
    "stamp": ("#5b3a96", "#b3302a", "#2c4a9a"),
    "blot": ("#1c1618",),
}
_HALF_SIZES = {"stamp": (0.065, 0.05), "scribble": (0.065, 0.025)}  # of the blank area needed, in page lengths
_CANDIDATE_COUNT = 40
_NIB_WIDTH = 1 / 900  # of the page length
_MIN_SCALE = 0.45  # to which a mark may shrink to fit on blank paper


class MarkPatch(NamedTuple):
    """The pixels of one mark."""

    window: Window
    amount: Array
    """The alpha of its ink, in the window."""
    text: str | None = None


class Mark(NamedTuple):
    kind: MarkKind
    colour: str
    patch: MarkPatch


@dataclass(frozen=True, eq=False)
class MarksParameters(ParameterRecord):
    opacity: Recorded[float]
    marks: tuple[Mark, ...]


class Marks(PaperInkDegradation[MarksParameters]):
    """Adds underlines, scribbled notes, stamps and blots. Blots occlude the text; the others are translucent.

    Each is recorded as a `dark_spot` region, with its kind as the label. A stamp's region has the stamp's text, and is
    marked `ignore`.
    """

    name: ClassVar[str] = "marks"

    count: float | None = declare_level_field(0, 4, 17, 48, ge=0, le=500)
    """The number of marks per square page length."""
    kinds: OneOrMany[MarkKind] = Field(default=tuple(_KIND_WEIGHTS), min_length=1)
    """The kinds to sample from: underline, scribble, stamp, blot."""
    opacity: float | None = declare_level_field(0.5, 0.6, 0.8, 0.9, ge=0, le=1)
    """The opacity of the marks other than blots."""
    in_margins: float = Field(default=0.6, ge=0, le=1)
    """The fraction of stamps and scribbles that are put on blank paper if possible. At 1, the rest are omitted."""
    size: float = Field(default=1.0, ge=0.25, le=4)
    """Scales the marks, whose size is otherwise proportional to the page length."""
    colour: OptionalColour = None
    """Default: blue, red, violet, pencil or sepia, sampled for each mark."""

    def yields(self) -> Yields:
        return Yields(regions=True)

    def sample_parameters(self, inputs: SheetInkInput, rng: np.random.Generator) -> MarksParameters:
        ink_indices = np.flatnonzero(inputs.ink.sampled_mask)
        mark_rngs = rng.spawn(inputs.sheet.count_for_density(self.resolve_field("count")))
        marks = (self._sample_mark(inputs, ink_indices, mark_rng) for mark_rng in mark_rngs)
        return MarksParameters(opacity=self.resolve_field("opacity"), marks=tuple(filter(None, marks)))

    def render(self, inputs: SheetInkInput, parameters: MarksParameters) -> Effect:
        image = inputs.sheet.image.copy()
        cover = None
        boxes = []
        for mark in parameters.marks:
            window, amount, _ = mark.patch
            colour = parse_colour(mark.colour)
            if mark.kind == "blot":
                cover = np.zeros(image.shape[:2], bool) if cover is None else cover
                image[window] = apply_paint(image[window], amount, colour)
                cover[window] |= amount >= 128
            else:
                image[window] = apply_tint(image[window], amount, 255 + (colour - 255) * parameters.opacity)
            rows, columns = window
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
        labels = [mark.kind for mark in parameters.marks]
        texts = [mark.patch.text for mark in parameters.marks]
        regions = create_spot_regions(to_box_outlines(np.array(boxes)), inputs.sheet.frame_size, labels)
        regions = replace(regions, text=np.array(texts, object), ignore=np.array(texts, bool))
        return Effect(image=image, cover=cover, regions=regions)

    def _sample_mark(self, inputs: SheetInkInput, ink_indices: Array, rng: np.random.Generator) -> Mark | None:
        """Sample a mark, or return None if it fits nowhere. `ink_indices` are flat indices into `ink.sampled_mask`."""
        ink = inputs.ink
        unit = self.size * inputs.sheet.length
        kind_quantile, colour_quantile, site_quantile, margin_quantile = rng.random(4).tolist()
        candidates = inputs.sheet.locate_fractions(rng.random((_CANDIDATE_COUNT, 2)))
        cumulative_weights = np.cumsum([_KIND_WEIGHTS[kind] for kind in self.kinds])
        kind = self.kinds[np.searchsorted(cumulative_weights, kind_quantile * cumulative_weights[-1])]
        centre = candidates[0]
        if kind in _HALF_SIZES and margin_quantile < self.in_margins:
            blank_centre = _find_blank_position(ink, candidates, np.multiply(_HALF_SIZES[kind], unit))
            if blank_centre is not None:
                centre = blank_centre
            elif self.in_margins == 1:
                return None
        if kind == "underline" and len(ink_indices):
            row, column = divmod(ink_indices[int(site_quantile * len(ink_indices))], ink.sampled_grey.shape[1])
            centre = np.array([column + 0.5, row + 0.5]) * inputs.sheet.frame_size / get_image_size(ink.sampled_grey)
        patch = _sample_patch(kind, centre, unit, inputs, rng)
        if patch is None:
            return None
        colours = _COLOURS[kind]
        return Mark(kind, self.colour or colours[int(colour_quantile * len(colours))], patch)


def _find_blank_position(ink: InkAnalysis, centres: Array, half_size: Array) -> Array | None:
    """Return the first of `centres` with no ink in the box of `half_size` around it, or None."""
    scale = np.divide(get_image_size(ink.sampled_grey), get_image_size(ink.image))
    boxes = np.maximum(np.hstack([(centres - half_size) * scale, (centres + half_size) * scale + 1]), 0).astype(int)
    crops = (ink.sampled_mask[top:bottom, left:right] for left, top, right, bottom in boxes.tolist())
    return next((centre for centre, crop in zip(centres, crops, strict=True) if not crop.any()), None)


def _sample_patch(
    kind: MarkKind, centre: Array, unit: float, inputs: SheetInkInput, rng: np.random.Generator
) -> MarkPatch | None:
    """Sample a mark near `centre`, or return None if it fits nowhere. `unit` is the scaled page length, in pixels."""
    ink = inputs.ink
    size = get_image_size(ink.image)
    nib_width = _NIB_WIDTH * unit * rng.uniform(0.7, 1.3)
    if kind == "stamp":
        return _sample_stamp_patch(centre, unit, size, inputs.guard, rng)
    if kind == "blot":
        points = sample_blob(centre, unit * 0.003 * np.exp(1.1 * rng.random()), 0.16, rng)
    elif kind == "scribble":
        points = centre + sample_scribble(unit * rng.uniform(0.007, 0.012), rng)
    else:
        left, right, baseline = _locate_phrase(ink, centre, unit * rng.uniform(0.06, 0.3))
        start = (left, baseline + 1.5 * ink.stroke_width + nib_width)
        points = np.add(start, sample_underline(right - left, 0.8 * nib_width, rng))
    fitted = inputs.guard.fit_shape(points, rng, _MIN_SCALE)
    if fitted is None or not (placement := compute_window(fitted, 2 * nib_width + 2, size)):
        return None
    window, origin = placement
    shape = ink.image[window].shape[:2]
    if kind == "blot":
        return MarkPatch(window, apply_gaussian_blur(rasterize_polygon(fitted - origin, shape), nib_width / 3))
    line_width = max(1, round(nib_width - 0.5))
    plane = np.zeros(shape, np.uint8)
    cv2.polylines(plane, [to_fixed_point(fitted - origin)], False, 255, line_width, cv2.LINE_AA, shift=4)
    variation = sample_smooth_field(shape[::-1], (24, 4), 15 * nib_width, rng)
    flow = min(1, nib_width / (line_width + 0.4)) * (0.85 + 0.15 * variation)
    density = render_noise(flow, shape[::-1], sample_noise_offsets(rng), nib_width / 2, relative=0.18)
    return MarkPatch(window, cv2.multiply(plane, density, scale=1 / 255))


def _locate_phrase(ink: InkAnalysis, point: Array, length: float) -> tuple[float, float, float]:
    """Return the left, right and baseline of up to `length` pixels of the text line around `point`, which is ink."""
    x, y = point.astype(int).tolist()
    search_height = round(9 * ink.stroke_width)
    left = max(0, int(x - length / 2))
    top = max(0, y - search_height // 3)
    crop = np.atleast_3d(ink.image[top : y + search_height, left : int(x + length / 2) + 1])[..., 0]
    is_ink = cv2.threshold(crop, 0, 1, cv2.THRESH_OTSU | (0 if ink.is_negative else cv2.THRESH_BINARY_INV))[1]
    profile = np.append(is_ink.sum(1, int), [0] * search_height)
    step = max(1, round(ink.stroke_width))
    baseline = int(np.argmax(profile[:-step] - profile[step:])) + 1  # the steepest drop in the row profile
    columns = np.flatnonzero(is_ink[:baseline].any(0))
    first, last = (columns[0], columns[-1]) if len(columns) else (0, length)
    return left + first, left + last, top + baseline


def _sample_stamp_patch(
    centre: Array, unit: float, size: Size, guard: InkGuard, rng: np.random.Generator
) -> MarkPatch | None:
    face, text = sample_stamp(rng)
    angle = rng.normal(0, 0.3)
    width, height = (max(1, round(side * unit * 0.0003)) for side in get_image_size(face))
    face = cv2.resize(face, (width, height), interpolation=cv2.INTER_AREA)
    corners = to_box_outlines(np.array([0, 0, width, height]))[0]
    fitted = guard.fit_shape(centre + rotate_points(corners - (width / 2, height / 2), angle), rng, _MIN_SCALE)
    if fitted is None or not (placement := compute_window(fitted, 1, size)):
        return None
    window, origin = placement
    rows, columns = window
    patch_size = (columns.stop - columns.start, rows.stop - rows.start)
    matrix = cv2.getAffineTransform(corners[:3].astype(np.float32), (fitted[:3] - origin).astype(np.float32))
    pressure = 0.7 + 0.22 * sample_smooth_field(patch_size, (24, 24), unit / 20, rng)
    density = render_noise(
        pressure, patch_size, sample_noise_offsets(rng), unit / 2000, additive=0.22, texture="mottle"
    )
    impression = apply_gaussian_blur(cv2.warpAffine(face, matrix, patch_size), unit / 4000)
    return MarkPatch(window, cv2.multiply(impression, density, scale=1 / 255), text)
