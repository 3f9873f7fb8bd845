"""The illumination of a sheet, as a gain on the page's pixels. A flat sheet has a gain of 1."""

from dataclasses import dataclass

import cv2
import numpy as np

from foxing.core import Array, Size, compile_kernel
from foxing.rendering.paper_3d.rasterizer import antialias_edges
from foxing.rendering.paper_3d.view import CameraView

_LIGHT_PIXELS = 1200  # along the longer side: shading is smooth, and even a crease is 0.2 mm wide
_FALLOFF = 0.04  # in page lengths: the depth constant of ambient occlusion
_MAX_EXPOSED_GAIN = 1.04  # the exposure keeps all but the highlights below this gain
_MIN_MEDIAN_GAIN = 0.85  # the exposure never lowers the median gain below this
MIN_GAIN = 0.15  # ambient light, which keeps text legible in the deepest shadow
_FLAP_SHADOW_STRENGTH = 0.75  # the fraction of the light that a flap blocks directly below it


@dataclass(frozen=True, eq=False)
class DirectionalLight:
    """A distant light and the paper's Blinn-Phong terms."""

    direction: Array
    """A unit vector towards the light."""
    ambient: float
    diffuse: float
    specular: float
    shininess: float


def compute_light_size(size: Size) -> Size:
    """Return the size of the gain map for an image of `size`."""
    scale = min(1.0, _LIGHT_PIXELS / max(size))
    return max(min(size[0], 32), round(size[0] * scale)), max(min(size[1], 32), round(size[1] * scale))


def render_phong_light(view: CameraView, light_source: DirectionalLight, backdrop: float) -> Array:
    """Return the gain map of `view` under `light_source`: Blinn-Phong shading, ambient occlusion and soft shadows.

    `backdrop` is the gain outside the sheet.
    """
    sheet = view.sheet
    terms = (light_source.ambient, light_source.diffuse, light_source.specular, light_source.shininess)
    gains = _compute_phong_gains(
        sheet.points,
        sheet.faces,
        sheet.surface.normals,
        view.is_front_facing,
        view.distance,
        light_source.direction,
        terms,
    )
    gains *= compute_ambient_occlusion(view)
    gains = np.maximum(gains * compute_exposure(gains[::7]), MIN_GAIN)
    light = view.rasterise_values(gains[..., None], backdrop, compute_light_size(view.size))[0]
    if not view.is_front_facing.all():
        _shade_below_flaps(view, light)
    return _antialias_light(view, light)


def render_uniform_light(view: CameraView, backdrop: float) -> Array:
    """Return a gain map of 1 on the sheet of `view`, and `backdrop` outside it."""
    return _antialias_light(
        view, view.rasterise_values(np.ones((*view.heights.shape, 1)), backdrop, compute_light_size(view.size))[0]
    )


def compute_ambient_occlusion(view: CameraView) -> Array:
    """Return the F×3 fractions of the light that reach the face corners of `view`. They decrease with depth in a
    gutter.
    """
    depths = np.maximum(np.percentile(view.sheet.points[:, 2], 25) - view.heights, 0)
    fractions: Array = 0.5 + 0.5 * np.exp(-depths / _FALLOFF)
    return fractions


def compute_exposure(gains: Array) -> float:
    """Return the factor, at most 1, that keeps most of `gains` from clipping."""
    median, highlight = np.percentile(gains, [50, 97]).tolist()
    return float(min(1.0, max(_MAX_EXPOSED_GAIN / highlight, _MIN_MEDIAN_GAIN / median)))


def soften_creases(light: Array, size: Size) -> Array:
    """Blur the gain map `light` slightly, if it is smaller than the image's `size`."""
    return cv2.GaussianBlur(light, (3, 3), 0.6) if max(size) > _LIGHT_PIXELS else light


def _antialias_light(view: CameraView, light: Array) -> Array:
    size = compute_light_size(view.size)
    surface = view.sheet.surface
    creases = surface.creases & np.less(*view.sheet.edge_ends)
    outline = surface.neighbours < 0
    face, k = np.divmod(np.concatenate([np.flatnonzero(creases), np.flatnonzero(outline)]), 3)
    ends = view.corners.reshape(-1, 2).take(3 * face[:, None] + np.column_stack([k, (k + 1) % 3]), axis=0)
    antialias_edges(light, ends * (np.array(size) / view.size))
    return soften_creases(light, view.size)


def _shade_below_flaps(view: CameraView, light: Array) -> None:
    """Darken the sheet next to back-facing faces, increasingly with its distance below them."""
    height, width = light.shape
    sigma = max(2, max(light.shape) // 160)
    corners = view.corners[~view.is_front_facing].reshape(-1, 2) * (np.array([width, height]) / view.size)
    left, top = np.maximum(corners.min(0) - 4 * sigma, 0).astype(int)
    right, bottom = (corners.max(0) + 4 * sigma).astype(int)
    values = np.dstack([view.heights, np.repeat(~view.is_front_facing[:, None], 3, axis=1)])
    heights, flap = view.rasterise_values(values, np.nan, (width, height))[:, top:bottom, left:right]
    is_uncovered = flap == 0
    heights = np.nan_to_num(heights)
    flap = np.nan_to_num(flap)
    flap_coverage = cv2.GaussianBlur(flap, (0, 0), sigma)
    gap = cv2.GaussianBlur(flap * heights, (0, 0), sigma) / (flap_coverage + 1e-9) - heights
    light[top:bottom, left:right] *= 1 - _FLAP_SHADOW_STRENGTH * is_uncovered * flap_coverage * np.tanh(
        np.maximum(gap, 0) / 0.006
    )


@compile_kernel
def _compute_phong_gains(
    points: Array,
    faces: Array,
    normals: Array,
    is_front_facing: Array,
    distance: float,
    light_direction: Array,
    terms: tuple[float, float, float, float],
) -> Array:
    """Return the brightness at each face corner, relative to a flat sheet at the same position."""
    ambient, diffuse, specular, shininess = terms
    halfway = np.empty((len(points), 3))
    flat_brightness = np.empty(len(points))
    for vertex in range(len(points)):
        x = -points[vertex, 0] / distance
        y = -points[vertex, 1] / distance
        z = 1 - points[vertex, 2] / distance
        length = np.sqrt(x * x + y * y + z * z)
        x = x / length + light_direction[0]
        y = y / length + light_direction[1]
        z = z / length + light_direction[2]
        length = np.sqrt(x * x + y * y + z * z)
        halfway[vertex, 0] = x / length
        halfway[vertex, 1] = y / length
        halfway[vertex, 2] = z / length
        flat_brightness[vertex] = ambient + diffuse * light_direction[2] + specular * halfway[vertex, 2] ** shininess
    gains = np.empty(faces.shape)
    for face in range(len(faces)):
        for k in range(3):
            vertex = faces[face, k]
            diffuse_cosine = 0.0
            specular_cosine = 0.0
            sign = 1 if is_front_facing[face] else -1
            for axis in range(3):
                diffuse_cosine += sign * normals[face, k, axis] * light_direction[axis]
                specular_cosine += sign * normals[face, k, axis] * halfway[vertex, axis]
            gains[face, k] = (
                ambient + diffuse * max(diffuse_cosine, 0.0) + specular * max(specular_cosine, 0.0) ** shininess
            ) / flat_brightness[vertex]
    return gains
