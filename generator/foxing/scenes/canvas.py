"""Tracks the topmost piece at each pixel during layout, and composites the sprites afterwards."""

import numpy as np

from foxing.core import Array, Size, compile_kernel
from foxing.scenes.sprites import RenderedSprite

# Rows of the piece table: depth, parent number, visible pixels, pixels that other pieces may still occlude, pixels that
# must stay visible under any occlusion, and a scratch count of newly occluded pixels.
_DEPTH, _PARENT, _VISIBLE, _OCCLUSION_BUDGET, _MIN_VISIBLE, _OCCLUDED = range(6)


class Canvas:
    """An instance mask of `size`, for pieces numbered from 1 to `max_number`."""

    def __init__(self, size: Size, max_number: int) -> None:
        self.instances = np.zeros(size[::-1], np.uint16)
        self._pieces = np.zeros((6, max_number + 1))
        self._pieces[_DEPTH, 0] = -np.inf
        self._placed: list[tuple[float, RenderedSprite, int, int]] = []

    def place_sprite(
        self,
        number: int,
        parent: int,
        sprite: RenderedSprite,
        x: int,
        y: int,
        depth: float,
        min_fractions: tuple[float, float],
    ) -> bool:
        """Place a piece centred at (`x`, `y`), unless it would leave the frame or leave any piece too occluded.

        `min_fractions` are the fractions of it that must stay visible under other pieces, and under its own parts.
        Returns whether it was placed.
        """
        left = x + sprite.left
        top = y + sprite.top
        min_visible = max(1.0, min_fractions[0] * sprite.area), max(1.0, min_fractions[1] * sprite.area)
        if placed := _assign_pixels(
            self.instances, self._pieces, sprite.colours, left, top, (number, parent), depth, min_visible
        ):
            self._placed.append((depth, sprite, left, top))
        return placed

    @property
    def visible_pixels(self) -> Array:
        pixels: Array = self._pieces[_VISIBLE]
        return pixels

    def render_image(self, background: Array) -> Array:
        image = background.copy()
        for _, sprite, left, top in sorted(self._placed, key=lambda placed: placed[0]):
            composite_sprite(image, sprite.colours, left, top)
        return image


@compile_kernel
def composite_sprite(image: Array, colours: Array, left: int, top: int) -> None:
    """Blend premultiplied `colours` into `image`. Blended pixels have 5 bits per channel, like sprite edges."""
    for row in range(max(0, -top), min(len(colours), len(image) - top)):
        source = colours[row]
        target = image[top + row]
        for column in range(max(0, -left), min(len(source), len(target) - left)):
            source_x = np.uint32(column)
            target_x = np.uint32(left + column)
            if source[source_x, 3]:
                for channel in range(3):
                    under = (target[target_x, channel] * (255 - source[source_x, 3]) + 127) // 255
                    value = min(255, source[source_x, channel] + under)
                    target[target_x, channel] = value if source[source_x, 3] == 255 else value & ~7 | 4


@compile_kernel
def _assign_pixels(
    instances: Array,
    pieces: Array,
    colours: Array,
    left: int,
    top: int,
    numbers: tuple[int, int],
    depth: float,
    min_visible: tuple[float, float],
) -> bool:
    depths = pieces[_DEPTH]
    occluded = pieces[_OCCLUDED]
    number, parent = numbers
    occluded[:] = 0
    for is_writing in (False, True):
        for row in range(len(colours)):
            for column in range(colours.shape[1]):
                if colours[row, column, 3] >= 128:
                    # negative values wrap and fail the bounds check
                    y = np.uint32(top + row)
                    x = np.uint32(left + column)
                    if y >= instances.shape[0] or x >= instances.shape[1]:
                        return False
                    if depths[instances[y, x]] < depth:
                        if is_writing:
                            instances[y, x] = number
                        else:
                            occluded[instances[y, x]] += 1
        if not is_writing and not _is_placement_valid(pieces, parent, min_visible[0]):
            return False
    for other in range(1, len(occluded)):
        pieces[_VISIBLE, other] -= occluded[other]
        pieces[_OCCLUSION_BUDGET, other] -= 0 if _is_ancestor(pieces, other, parent) else occluded[other]
    pieces[_DEPTH, number] = depth
    pieces[_PARENT, number] = parent
    pieces[_VISIBLE, number] = occluded.sum()
    pieces[_OCCLUSION_BUDGET, number] = occluded.sum() - min_visible[0]
    pieces[_MIN_VISIBLE, number] = min_visible[1]
    return True


@compile_kernel
def _is_placement_valid(pieces: Array, parent: int, min_visible: float) -> bool:
    for other in range(1, pieces.shape[1]):
        occluded = pieces[_OCCLUDED, other]
        if occluded and pieces[_VISIBLE, other] - occluded < pieces[_MIN_VISIBLE, other]:
            return False
        if occluded > pieces[_OCCLUSION_BUDGET, other] and not _is_ancestor(pieces, other, parent):
            return False
    return bool(pieces[_OCCLUDED].sum() >= min_visible)


@compile_kernel
def _is_ancestor(pieces: Array, ancestor: int, part: int) -> bool:
    """Return whether `part` is `ancestor` or one of its descendants."""
    while part and part != ancestor:
        part = int(pieces[_PARENT, part])
    return part == ancestor
