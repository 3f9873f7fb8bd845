"""Greyscale spots of added and removed ink (Kieu et al. 2012, 2013)."""

from dataclasses import dataclass
from typing import ClassVar

import cv2
import numpy as np
from pydantic import Field, model_validator

from foxing.core import Array, Polylines, RegionKind, Regions, Yields
from foxing.degrade.ink.base import InkDegradation, InkInput
from foxing.degrade.levels import LevelCurve
from foxing.degrade.primitives.spot_painting import SpotTexture, paint_spots, sample_spot_texture
from foxing.degrade.primitives.spot_sites import SPOT_TYPES, sample_sites
from foxing.degrade.records import ParameterRecord, Recorded
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis

_DENSITY_CURVE = LevelCurve((0, 0.4, 2, 4))
_FRACTION_CURVES = (  # in the order of SPOT_TYPES
    LevelCurve((0.5, 0.5, 0.35, 0.2)),
    LevelCurve((0.3, 0.3, 0.3, 0.3)),
    LevelCurve((0.2, 0.2, 0.35, 0.5)),
)
_MAX_COMPONENT_COUNT = 50_000  # more are the dots of a halftone or of noise, not glyphs
_REFERENCE_GLYPH_SIZE = 4.0  # the square root of a glyph's area in a book face, in stroke widths


@dataclass(frozen=True, eq=False)
class InkSpotsParameters(ParameterRecord):
    spots_per_component: Recorded[float]
    isolated: Recorded[float]
    connected: Recorded[float]
    disconnecting: Recorded[float]
    components: Recorded[int]
    stroke_width: Recorded[float]
    requested_types: Array
    """The index in `SPOT_TYPES` of each spot, in painting order."""
    sites: Array
    """See `sample_sites`."""
    queues: Array
    texture: SpotTexture


class InkSpots(InkDegradation[InkSpotsParameters]):
    """Adds specks beside strokes, bumps and notches on their edges, and breaks across them.

    Each spot is an ellipse with a soft, noisy edge, in the page's own ink or paper colour. Its type is verified on the
    pixels, and it is recorded as a region of kind `dark_spot` or `light_spot` with the type as its label.
    """

    name: ClassVar[str] = "ink_spots"

    spots_per_component: float | None = Field(default=None, ge=0, le=20)
    """The number of spots per connected component of ink. By level: 0.4, 2, 4."""
    isolated: float | None = Field(default=None, ge=0, le=100)
    """The fraction of spots that touch no stroke, or lie wholly inside one. By level: 0.5, 0.35, 0.2."""
    connected: float | None = Field(default=None, ge=0, le=100)
    """The fraction of bumps and notches on the edge of a stroke. By level: 0.3."""
    disconnecting: float | None = Field(default=None, ge=0, le=100)
    """The fraction of spots that cut a stroke. By level: 0.2, 0.35, 0.5. Fractions not given divide the rest of 1."""
    size: float = Field(default=1.0, ge=0.25, le=4)
    """Scales the spots, whose size is otherwise proportional to the stroke width."""

    @model_validator(mode="after")
    def _require_nonzero_fraction(self) -> "InkSpots":
        if self.isolated == self.connected == self.disconnecting == 0:
            raise ValueError("isolated, connected and disconnecting cannot all be 0")
        return self

    def yields(self) -> Yields:
        return Yields(regions=True)

    def get_effective_level(self) -> float:
        return self.derive_level(_DENSITY_CURVE, self.spots_per_component)

    def sample_parameters(self, inputs: InkInput, rng: np.random.Generator) -> InkSpotsParameters:
        ink = inputs.ink
        component_count, boldness = _measure_components(ink)
        site_count = component_count * max(8, round(2 * (self.spots_per_component or 0))) + 400
        scale = self.size / boldness * ink.unbiased_stroke_width / ink.stroke_width
        sites, queues = sample_sites(ink, site_count, scale, rng)
        levels = np.array([self.level])
        isolated, connected, disconnecting = self._compute_fractions(levels)[:, 0].tolist()
        return InkSpotsParameters(
            spots_per_component=float(self._compute_rates(levels).sum()),
            isolated=isolated,
            connected=connected,
            disconnecting=disconnecting,
            components=component_count,
            stroke_width=ink.stroke_width,
            requested_types=self._schedule_types(component_count),
            sites=sites,
            queues=queues,
            texture=sample_spot_texture(ink.stroke_width, int(sites.shape[1]), rng),
        )

    def render(self, inputs: InkInput, parameters: InkSpotsParameters) -> Effect:
        image = inputs.image.copy()
        spots, types = paint_spots(
            image,
            inputs.ink,
            colours=_estimate_colour_maps(image, inputs.ink),
            sites=parameters.sites,
            queues=parameters.queues,
            requested_types=parameters.requested_types,
            texture=parameters.texture,
        )
        requested_counts = np.bincount(parameters.requested_types, minlength=len(SPOT_TYPES))
        painted_counts = np.bincount(types, minlength=len(SPOT_TYPES))
        return Effect(
            image=image,
            regions=_create_regions(spots, types, inputs.ink.is_negative),
            drawn={
                "spots": dict(zip(SPOT_TYPES, painted_counts.tolist(), strict=True)),
                "shortfall": dict(zip(SPOT_TYPES, (requested_counts - painted_counts).tolist(), strict=True)),
            },
        )

    def _compute_fractions(self, levels: Array) -> Array:
        """Return the fraction of each spot type (rows) at each of `levels` (columns)."""
        fractions = np.array([curve.evaluate_array(levels) for curve in _FRACTION_CURVES])
        given = np.array([self.isolated, self.connected, self.disconnecting], float)
        is_free = np.isnan(given)
        fractions[is_free] *= max(0, 1 - np.nansum(given)) / (fractions[is_free].sum(0) if is_free.any() else 1)
        fractions[~is_free] = given[~is_free, None]
        normalised: Array = fractions / fractions.sum(0)
        return normalised

    def _compute_rates(self, levels: Array) -> Array:
        """Return the spots per component of each type at each of `levels`, the last of which must be `level`."""
        density = _DENSITY_CURVE.evaluate_array(levels)
        if self.spots_per_component is not None:
            density *= self.spots_per_component / density[-1]
        rates: Array = density * self._compute_fractions(levels)
        return rates

    def _schedule_types(self, component_count: int) -> Array:
        """Return the type of each spot, sorted by the level at which it appears, so a lower level paints a prefix."""
        levels = np.append(np.arange(0, self.level, 1 / 16), self.level)
        quotas = self._compute_rates(levels) * component_count
        if 0 < quotas[:, -1].max() < 0.5:  # at least one spot, or a short text would be unchanged
            return np.array([quotas[:, -1].argmax()])
        onset_levels = [np.interp(np.arange(int(quota[-1] + 0.5)) + 0.5, quota, levels) for quota in quotas]
        types = np.repeat(np.arange(len(SPOT_TYPES)), [len(onsets) for onsets in onset_levels])
        return types[np.argsort(np.concatenate(onset_levels), kind="stable")]


def _measure_components(ink: InkAnalysis) -> tuple[int, float]:
    """Return the number of components, and their boldness relative to a book face. Bold type gets smaller spots."""
    label_count, labels = cv2.connectedComponents(ink.mask.view(np.uint8))
    areas = 2 * np.bincount(labels[::2][ink.mask[::2]])
    glyph_areas = areas[areas > ink.stroke_width**2]
    boldness = _REFERENCE_GLYPH_SIZE * ink.stroke_width / np.sqrt(np.median(glyph_areas)) if len(glyph_areas) else 1
    return min(label_count - 1, _MAX_COMPONENT_COUNT), float(np.clip(boldness, 1, 1.6))


def _estimate_colour_maps(image: Array, ink: InkAnalysis) -> Array:
    """Return coarse maps of the colour of clean paper and of solid ink: 2×rows×columns×channels."""
    step = max(1 + 2 * (ink.mask.size > 30_000), round(np.sqrt(ink.mask.size / 60_000)))
    pixels = np.atleast_3d(image)[::step, ::step]
    threshold = ink.threshold[::step, ::step]
    relative = ink.grey[::step, ::step] / np.maximum(threshold, 1).astype(np.float32)
    is_ink = ink.mask[::step, ::step]
    grid = (max(1, pixels.shape[1] // 12), max(1, pixels.shape[0] // 12))
    maps = []
    for is_member, sign, fallback in ((~is_ink & (threshold > 0), 1, 255), (is_ink, -1, 0)):
        is_pure = is_member
        if is_member.any():
            is_pure = is_member & (sign * relative >= np.percentile(sign * relative[is_member], 40))
        mean_colour = pixels[is_pure].mean(0) if is_pure.any() else np.full(pixels.shape[2], fallback)
        weighted = np.dstack([pixels * is_pure[..., None], is_pure]).astype(np.float32)
        sums = cv2.resize(weighted, grid, interpolation=cv2.INTER_AREA)
        maps.append((sums[..., :-1] + 0.01 * mean_colour) / (sums[..., -1:] + 0.01))
    return np.array(maps, np.float32)


def _create_regions(spots: Array, types: Array, is_negative: bool) -> Regions:
    """Return an octagon around each of the elliptical `spots`."""
    x, y, major, minor, angle, adds_ink = spots.T[..., None]
    vertex_angles = np.arange(8, dtype=np.float32) * np.float32(np.pi / 4)
    u = (major + 0.5) * 1.083 * np.cos(vertex_angles)  # 1.083 = 1 / cos(π/8), so that it encloses the ellipse
    v = (minor + 0.5) * 1.083 * np.sin(vertex_angles)
    cos = np.cos(angle)
    sin = np.sin(angle)
    corners = np.stack([x + u * cos - v * sin, y + u * sin + v * cos], axis=-1)
    kinds = np.array([RegionKind.LIGHT_SPOT.value, RegionKind.DARK_SPOT.value], object)
    return Regions.from_columns(
        Polylines.from_array(corners),
        kind=kinds[adds_ink[:, 0].astype(int) ^ is_negative],
        label=np.array(SPOT_TYPES, object)[types],
    )
