"""Builds a sheet from its shapes: gutter, curl, folds, dog-ear, cockle and crumple."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foxing.core import Array
from foxing.rendering.paper_3d.crumple import create_crumpled_sheet
from foxing.rendering.paper_3d.relaxation import relax_sheet
from foxing.rendering.paper_3d.sheet import Sheet

SIDE_DIRECTIONS = {"left": (-1.0, 0.0), "right": (1.0, 0.0), "top": (0.0, -1.0), "bottom": (0.0, 1.0)}
_CELL_COUNT = 80  # along the longer side
_INTEGRATION_STEPS = 1024  # along a bend profile
_STIFFNESS = 0.006  # the strain that relief may add where the sheet is also bent


@dataclass(frozen=True)
class SheetShape:
    """The amount of each shape in a sheet. Angles and slopes are in degrees."""

    gutter: float = 0
    gutter_side: str = "left"
    gutter_width: float = 0.1
    curl: float = 0
    letter_fold: float = 0
    map_fold: float = 0
    dog_ear: float = 0
    cockle: float = 0
    crumple: float = 0


@dataclass(frozen=True, eq=False)
class BendProfile:
    """A bend about parallel lines, given by the sheet's `angles` at `stations` along `direction`.

    Integrating the angle over arc length keeps every length exact.
    """

    direction: Array
    stations: Array
    angles: Array

    @classmethod
    def from_angle_function(cls, extent: Array, direction: Array, angle: Callable[[Array], Array]) -> "BendProfile":
        """Create a profile along `direction` over a page of `extent`. `angle` maps a page fraction to radians."""
        low = np.minimum(direction * extent, 0).sum()
        high = np.maximum(direction * extent, 0).sum()
        fractions = np.linspace(0, 1, _INTEGRATION_STEPS + 1)
        return cls(direction, low + (high - low) * fractions, angle(fractions))

    def bend_points(self, points: Array) -> Array:
        """Bend the N×3 `points`. Each keeps its distance from the sheet."""
        position = points[:, :2] @ self.direction
        steps = np.diff(self.stations)
        mid_angles = (self.angles[1:] + self.angles[:-1]) / 2
        contraction, rise = (
            np.append(0, np.cumsum(component * steps)) for component in (np.cos(mid_angles) - 1, np.sin(mid_angles))
        )
        contraction, rise, angle = (
            np.interp(position, self.stations, profile_values) for profile_values in (contraction, rise, self.angles)
        )
        overshoot = position - np.clip(position, self.stations[0], self.stations[-1])
        cos = np.cos(angle)
        sin = np.sin(angle)
        height = points[:, 2]
        shift = contraction - height * sin + overshoot * (cos - 1)
        return np.column_stack([points[:, :2] + shift[:, None] * self.direction, rise + height * cos + overshoot * sin])

    def compute_curvature(self, flat: Array) -> Array:
        """Return the absolute curvature at the N×2 page positions `flat`."""
        bending = np.abs(np.gradient(self.angles, self.stations))
        curvature: Array = np.interp(flat @ self.direction, self.stations, bending)
        return curvature


def create_shaped_sheet(extent: Array, shape: SheetShape, rng: np.random.Generator) -> Sheet:
    """Return a sheet of `extent` (width, height) with the amounts in `shape`.

    Each shape has its own child stream of `rng`, so that enabling one does not change another.
    """
    crumple_rng, cockle_rng, letter_rng, map_rng, dog_ear_rng, curl_rng, gutter_rng = rng.spawn(7)
    fore_edge = -np.array(SIDE_DIRECTIONS[shape.gutter_side])  # away from the spine
    bends = [_sample_curl_profile(extent, shape.curl, fore_edge, curl_rng)] if shape.curl else []
    bends += [_sample_gutter_profile(extent, shape, -fore_edge, gutter_rng)] if shape.gutter else []
    folds = _sample_letter_folds(extent, shape.letter_fold, letter_rng) + _sample_map_folds(
        extent, shape.map_fold, map_rng
    )
    dog_ear = _DogEar.sample_corner(extent, shape.dog_ear, fore_edge, dog_ear_rng) if shape.dog_ear else None

    if shape.crumple:
        sheet = create_crumpled_sheet(extent, np.tan(np.radians(shape.crumple)), crumple_rng).refine_mesh(
            2.2 / _CELL_COUNT
        )
    else:
        sheet = Sheet.from_grid(*(np.linspace(0, side, max(2, round(side * _CELL_COUNT) + 1)) for side in extent))
    if shape.cockle:
        sheet.points[:, 2] += _sample_cockle_heights(sheet.flat, extent, np.tan(np.radians(shape.cockle)), cockle_rng)
    # Edge lengths are restored before creases are inserted, because relaxation would invert their sliver faces.
    if shape.crumple or shape.cockle or len(folds) > 1 or (folds and (bends or dog_ear)):
        folded_sheet = sheet.replace_points(_compute_folded_points(sheet, folds, bends, dog_ear))
        sheet = sheet.replace_points(
            sheet.points
            + relax_sheet(folded_sheet, (fold.profile.bend_points(sheet.plane) for fold in folds))
            - folded_sheet.points
        )
    for fold in folds:
        for offset in fold.creases:
            sheet = sheet.add_crease(fold.profile.direction, offset)
    if dog_ear:
        sheet = sheet.add_crease(dog_ear.outward, dog_ear.offset)
    points = _compute_folded_points(sheet, folds, bends, dog_ear)
    if dog_ear:
        points = dog_ear.fold_points(sheet.flat, points)
    for bend in bends:
        points = bend.bend_points(points)
    return sheet.replace_points(points)


def _compute_folded_points(
    sheet: Sheet, folds: list["_Folds"], bends: list[BendProfile], dog_ear: "_DogEar | None"
) -> Array:
    """Return the sheet's points with its folds applied, but not its large bends."""
    points: Array = sheet.points + sum(fold.profile.bend_points(sheet.plane) - sheet.plane for fold in folds)
    heights = points[:, 2]
    heights -= heights.mean()
    # A curved sheet is stiff across its curvature, which attenuates other relief there.
    heights /= 1 + sum(bend.compute_curvature(sheet.flat) for bend in bends) * 2 * heights.std() / _STIFFNESS
    if dog_ear:
        dog_ear.flatten_relief(sheet.flat, heights)
    return points


def _rotate_direction(direction: Array, angle: float) -> Array:
    rotated = complex(*direction) * np.exp(1j * angle)
    return np.array([rotated.real, rotated.imag])


def _sample_gutter_profile(extent: Array, shape: SheetShape, spine: Array, rng: np.random.Generator) -> BendProfile:
    """The page rises slightly from its fore edge, and descends steeply into the binding."""
    arch = rng.uniform(0.04, 0.14)

    def compute_angles(fraction: Array) -> Array:
        decay = np.exp((fraction - 1) / shape.gutter_width)
        angles: Array = np.radians(shape.gutter) * (arch * (1 - fraction) - decay)
        return angles

    return BendProfile.from_angle_function(extent, spine, compute_angles)


def _sample_curl_profile(extent: Array, degrees: float, fore_edge: Array, rng: np.random.Generator) -> BendProfile:
    """The fore edge, or a corner of it, lifts from the table."""
    direction = _rotate_direction(fore_edge, rng.uniform(-1.1, 1.1))
    width = rng.uniform(0.3, 0.5)
    return BendProfile.from_angle_function(
        extent, direction, lambda fraction: np.radians(degrees) * np.maximum(1 + (fraction - 1) / width, 0) ** 2
    )


@dataclass(frozen=True, eq=False)
class _Folds:
    profile: BendProfile
    creases: Array


def _sample_folds(extent: Array, axis: int, panel_count: int, fold_angles: Array, rng: np.random.Generator) -> _Folds:
    """Sample parallel creases with the angles `fold_angles`, between panels that sag back to the table."""
    direction = _rotate_direction(np.eye(2)[axis], rng.normal(0, 0.008))
    crease_fractions = (np.arange(1, panel_count) + rng.normal(0, 0.025, panel_count - 1)) / panel_count
    sag = rng.uniform(0.035, 0.08) / extent[axis]
    ends = BendProfile.from_angle_function(extent, direction, np.zeros_like).stations[[0, -1]]
    fractions = np.sort(
        np.concatenate([np.linspace(0, 1, _INTEGRATION_STEPS + 1), crease_fractions - 1e-9, crease_fractions + 1e-9])
    )
    offsets = fractions[:, None] - crease_fractions
    angles = (np.sign(offsets) * np.exp(-np.abs(offsets) / sag)) @ np.radians(fold_angles) / 2
    return _Folds(
        BendProfile(direction, np.interp(fractions, (0, 1), ends), angles), np.interp(crease_fractions, (0, 1), ends)
    )


def _sample_letter_folds(extent: Array, degrees: float, rng: np.random.Generator) -> list[_Folds]:
    """Sample folds into two or three panels, across the longer side."""
    if not degrees:
        return []
    panel_count = int(rng.choice([2, 3, 3]))
    fold_angles = degrees * rng.uniform(0.7, 1, panel_count - 1) * rng.choice([-1, 1], panel_count - 1)
    return [_sample_folds(extent, int(extent.argmax()), panel_count, fold_angles, rng)]


def _sample_map_folds(extent: Array, degrees: float, rng: np.random.Generator) -> list[_Folds]:
    """Sample accordion folds along each axis that is long enough."""
    if not degrees:
        return []
    size = rng.uniform(0.22, 0.36)
    folds = []
    for axis in np.flatnonzero(extent > 0.25).tolist():
        panel_count = max(2, round(extent[axis] / size))
        fold_angles = (
            degrees * rng.uniform(0.7, 1, panel_count - 1) * (-1.0) ** (np.arange(panel_count - 1) + rng.integers(2))
        )
        folds.append(_sample_folds(extent, axis, panel_count, fold_angles, rng))
    return folds


def _sample_cockle_heights(flat: Array, extent: Array, slope: float, rng: np.random.Generator) -> Array:
    """Damp paper swells across its grain and most at its edges, and so ripples there."""
    count = 24
    headings = rng.choice([0, np.pi / 2]) + rng.normal(0, 0.55, count)
    wavenumbers = 2 * np.pi / (rng.uniform(0.1, 0.17) * rng.lognormal(0, 0.35, count))
    waves = (wavenumbers * np.array([np.cos(headings), np.sin(headings)])).astype(np.float32)
    ripples = np.sin(flat.astype(np.float32) @ waves + rng.uniform(0, 2 * np.pi, count).astype(np.float32))
    margins = np.exp(-flat / 0.12) + np.exp((flat - extent) / 0.12)
    heights: Array = ripples @ (slope * np.sqrt(2 / count) / wavenumbers) * (0.7 + 0.55 * np.tanh(margins.sum(1)))
    return heights


@dataclass(frozen=True, eq=False)
class _DogEar:
    """A corner folded forward over the page, about the line where flat·outward = offset."""

    outward: Array
    offset: float
    foot: Array
    """The point of that line nearest to the corner."""
    radius: float
    angle: float

    @classmethod
    def sample_corner(cls, extent: Array, size: float, fore_edge: Array, rng: np.random.Generator) -> "_DogEar":
        signs = np.where(fore_edge == 0, rng.choice([-1, 1]), fore_edge)
        outward = _rotate_direction(signs / np.sqrt(2), rng.uniform(-0.25, 0.25))
        corner = (signs > 0) * extent
        depth = size * extent.min() / np.sqrt(2)
        foot = corner - outward * depth
        return cls(outward, float(foot @ outward), foot, 1.7 * depth, np.radians(rng.uniform(164, 172)))

    def flatten_relief(self, flat: Array, heights: Array) -> None:
        """Flatten `heights` in place around the corner, since a crease that is folded over must be straight."""
        distance = np.hypot(*(flat - self.foot).T)
        mean_height = heights[distance <= max(self.radius + 0.05, distance.min())].mean()
        weight = np.clip((distance - self.radius) / 0.2, 0, 1)
        heights[:] = mean_height + (heights - mean_height) * weight**2 * (3 - 2 * weight)

    def fold_points(self, flat: Array, points: Array) -> Array:
        distances = np.maximum(flat @ self.outward - self.offset, 0)[:, None]
        folded: Array = points + distances * np.append(self.outward * (np.cos(self.angle) - 1), np.sin(self.angle))
        return folded
