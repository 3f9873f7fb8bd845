"""Rasterises a piece's sprites at the scene's scale and at any angle."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ImageColor

from foxing.core import Array, InputError, get_image_size
from foxing.ontology import PieceKeys
from foxing.rendering import rasterize_file, rasterize_svg

ANGLE_STEP = 3  # degrees; each angle is rendered once and cached
_SIDES = {"triangle": 3, "diamond": 4, "pentagon": 5, "hexagon": 6, "star": 10}
_OUTLINES = {
    "circle": '<circle r="47"/>',
    "ring": '<path fill-rule="evenodd" d="M-47 0a47 47 0 1 0 94 0a47 47 0 1 0-94 0'
    'M-24 0a24 24 0 1 0 48 0a24 24 0 1 0-48 0"/>',
    "square": '<rect x="-47" y="-47" width="94" height="94"/>',
    "bar": '<rect x="-47" y="-18" width="94" height="36"/>',
    "cross": '<path d="M-16-47h32v31h31v32h-31v31h-32v-31h-31v-32h31z"/>',
}


class RenderedSprite(NamedTuple):
    colours: Array
    """Premultiplied RGBA. The piece's mask is where alpha is at least 128."""
    left: int
    """Offset from the piece's centre, in pixels."""
    top: int
    area: int


class Sprites:
    """The sprite variants of `keys` at `scale` pixels per scene unit. Rotated copies use up to `cache_bytes`."""

    def __init__(self, keys: PieceKeys, scale: float, cache_bytes: int) -> None:
        side = max(1, round(keys.size * scale))
        self._supersampling = 3 if side < 100 else 2 if side < 1000 else 1  # supersampling keeps rotated edges sharp
        sources = [rasterize_file(path, side * self._supersampling) for path in keys.sprite]
        self._variants = sources or [
            rasterize_svg(_build_shape_svg(str(keys.shape), keys.colour), side * self._supersampling, None)
        ]
        self._is_vector = [path.suffix.lower() == ".svg" for path in keys.sprite] or [True]
        self.sizes = [
            (width / self._supersampling, height / self._supersampling)
            for width, height in map(get_image_size, self._variants)
        ]
        self.get_sprite = lru_cache(max(len(self._variants), cache_bytes // (6 * side**2)))(self._render_sprite)
        for variant, name in enumerate(keys.sprite or [keys.shape]):
            if not self.get_sprite(variant, 0).area:
                raise InputError(f"{name}: no pixel is opaque at a size of {side} pixels")

    def _render_sprite(self, variant: int, angle: int) -> RenderedSprite:
        source = self._variants[variant]
        width, height = self.sizes[variant]
        cos = np.cos(np.radians(angle))
        sin = np.sin(np.radians(angle))
        rotation = np.array([[cos, -sin], [sin, cos]])
        half = np.ceil(np.abs(rotation) @ (width, height) / 2 - 1e-6).astype(int)
        shift = half * self._supersampling - 0.5 - rotation @ (np.array(get_image_size(source)) / 2 - 0.5)
        rotated = cv2.warpAffine(source, np.column_stack([rotation, shift]), (2 * half * self._supersampling).tolist())
        colours = cv2.resize(rotated, (2 * half).tolist(), interpolation=cv2.INTER_AREA)
        if self._is_vector[variant]:
            # Quantise anti-aliased pixels to 5 bits per channel. It is imperceptible, and stored scenes shrink by 25%.
            packed_pixels = colours.view(np.uint32)[..., 0]
            edge = (
                (packed_pixels != np.roll(packed_pixels, 1, 1))
                & (packed_pixels != np.roll(packed_pixels, -1, 1))
                & (colours[..., 3] == 255)
            )
            colours[edge] = colours[edge] & np.array([248, 248, 248, 255], np.uint8) | 4
        left, top, box_width, box_height = cv2.boundingRect(colours[..., 3])
        colours = colours[top : top + box_height, left : left + box_width].copy()
        return RenderedSprite(
            colours, left - int(half[0]), top - int(half[1]), int(np.count_nonzero(colours[..., 3] >= 128))
        )


def parse_colour(text: str) -> tuple[int, ...]:
    """Parse the colour name or hex code `text` as RGB."""
    try:
        return ImageColor.getrgb(text)[:3]
    except ValueError:
        raise InputError(f'{text!r} is not a colour; write it like "#c03020" or "teal"') from None


def _build_shape_svg(name: str, colour: str) -> str:
    angles = np.arange(_SIDES.get(name, 3)) * 2 * np.pi / _SIDES.get(name, 3)
    radii = np.resize([46, 22] if name == "star" else [46], len(angles))
    corners = " ".join(
        f"{r * np.sin(angle):.1f},{-r * np.cos(angle):.1f}" for r, angle in zip(radii, angles, strict=True)
    )
    outline = _OUTLINES.get(name, f'<polygon points="{corners}"/>')
    style = f'fill="rgb{parse_colour(colour)}" stroke="#222" stroke-width="4" stroke-linejoin="round"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-50 -50 100 100" {style}>{outline}</svg>'
