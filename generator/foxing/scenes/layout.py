"""Assigns a pose to each piece of a scene: in rings, rows or slots, or scattered."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

import numpy as np

from foxing.core import Array, ErrorCollector, Size, iterate_uniform_values, validate_image_size
from foxing.ontology import MAX_PLACEHOLDERS, Domain, Group, Piece, Placeholder
from foxing.scenes.canvas import Canvas, composite_sprite
from foxing.scenes.sprites import ANGLE_STEP, Sprites, parse_colour

_PLACEMENT_ATTEMPTS = 30  # for each randomly placed piece
_SPRITE_MEMORY = 100_000_000  # bytes
_UNIQUE_LAYOUT_COUNT = 1e12  # with more layouts than this, a set of pieces is not expected to repeat an image


class Pose(NamedTuple):
    """A piece's centre in pixels, its angle in degrees, and its sprite variant."""

    x: float
    y: float
    angle: float
    variant: int
    number: int
    """Value in the instance mask."""


class PlacementError(Exception):
    """Raised with the name of a piece that has no valid position."""


@dataclass
class Arrangement:
    canvas: Canvas
    poses: dict[Placeholder, Pose] = field(default_factory=dict)
    shifts: dict[tuple[Placeholder, Group], tuple[float, float]] = field(default_factory=dict)
    last_number: int = 0


class LayoutEngine:
    """Lays out the sprites of `domain` in an image of `size`. The scene is centred and keeps its aspect ratio."""

    def __init__(self, domain: Domain, size: Size) -> None:
        keys = domain.spec.scene
        errors = ErrorCollector()
        validate_image_size(size, "size, with the recipe's width and height")
        self.size = size
        self._scene = keys
        self._scale = min(size[0] / keys.size[0], size[1] / keys.size[1])
        self.sprites = dict[Piece, Sprites]()
        for piece in domain.pieces.values():
            with errors.catch_errors(f"pieces.{piece.name}: "):
                if piece.keys.size > 4 * max(keys.size):
                    errors.add_error(
                        f"pieces.{piece.name}.size: cannot fit in a scene of {keys.size[0]}×{keys.size[1]}"
                    )
                elif piece.keys.sprite or piece.keys.shape:
                    self.sprites[piece] = Sprites(piece.keys, self._scale, _SPRITE_MEMORY // len(domain.pieces))
        with errors.catch_errors("background: "):
            self.backgrounds = [parse_colour(colour) for colour in keys.background]
        errors.raise_errors()
        self._background_cache: dict[object, Array] = {}

    def arrange_pieces(
        self, filled: Sequence[Placeholder], rng: np.random.Generator, previous: Arrangement | None = None
    ) -> Arrangement:
        """Pose the `filled` placeholders. Those also in `previous` keep their poses. Raises `PlacementError`."""
        uniforms = iterate_uniform_values(rng, 128)
        root = filled[0]
        arrangement = Arrangement(Canvas(self.size, len(filled) + (previous.last_number if previous else 0)))
        variants = len(self.sprites[root.piece].sizes) if root.piece in self.sprites else 1
        x, y = (
            side / 2 + round(maximum * self._scale * (2 * next(uniforms) - 1))
            for side, maximum in zip(self.size, self._scene.jitter, strict=True)
        )
        arrangement.poses[root] = Pose(x, y, 0, int(next(uniforms) * variants), 0)
        if previous:
            arrangement.shifts = dict(previous.shifts)
            arrangement.last_number = previous.last_number
            arrangement.poses[root] = previous.poses[root]
            for placeholder in (placeholder for placeholder in filled[1:] if placeholder in previous.poses):
                self._place_piece(arrangement, placeholder, previous.poses[placeholder])
        groups: dict[tuple[Placeholder, Group], list[Placeholder]] = {}
        for placeholder in filled[1:]:
            assert placeholder.parent
            assert placeholder.group
            groups.setdefault((placeholder.parent, placeholder.group), []).append(placeholder)
        for (parent, group), members in groups.items():
            jitter_x, jitter_y = group.keys.jitter
            arrangement.shifts.setdefault(
                (parent, group), (jitter_x * (2 * next(uniforms) - 1), jitter_y * (2 * next(uniforms) - 1))
            )
            (self._place_in_order if group.keys.row or group.keys.slots else self._place_randomly)(
                arrangement, parent, group, members, uniforms
            )
        return arrangement

    def render_image(self, arrangement: Arrangement, background: tuple[int, ...]) -> Array:
        root, pose = next(iter(arrangement.poses.items()))
        if (key := (background, pose.variant)) not in self._background_cache:
            background_image = self._background_cache[key] = np.full((*self.size[::-1], 3), background, np.uint8)
            if root.piece in self.sprites:
                sprite = self.sprites[root.piece].get_sprite(pose.variant, 0)
                composite_sprite(
                    background_image,
                    sprite.colours,
                    round(self.size[0] / 2) + sprite.left,
                    round(self.size[1] / 2) + sprite.top,
                )
        return arrangement.canvas.render_image(self._background_cache[key])

    def is_test_image(self, arrangement: Arrangement) -> bool | None:
        """Return whether the image hashes to the 25% reserved for `test`; None if it is unlikely to recur."""
        layouts = 1.0
        for placeholder in arrangement.poses:
            if (layouts := layouts * self._count_poses(arrangement, placeholder)) > _UNIQUE_LAYOUT_COUNT:
                return None
        # CRC bits are linear, so adding a piece would always flip the same ones. The remainder modulo 101 is not.
        return len(arrangement.poses) > 1 and crc32(self.render_image(arrangement, self.backgrounds[0]).data) % 101 < 25

    def get_area(self, placeholder: Placeholder, pose: Pose) -> int:
        return self.sprites[placeholder.piece].get_sprite(pose.variant, _quantize_angle(pose.angle)).area

    def _count_poses(self, arrangement: Arrangement, placeholder: Placeholder) -> float:
        """Return a lower bound on the number of poses of `placeholder`, regardless of the other pieces."""
        if not (placeholder.parent and placeholder.group):
            return 1
        keys = placeholder.piece.keys
        layout = placeholder.group.keys
        minimum, maximum = keys.rotation or layout.rotation
        option_counts = [min(maximum - minimum, 90) / ANGLE_STEP]  # a 90° rotation may give the same pixels
        if not (layout.row or layout.slots):
            radii = keys.ring or layout.ring
            ranges = (
                [radii[1] - radii[0]]
                if radii
                else [side - keys.size for side in self._get_extent(arrangement, placeholder.parent)]
            )
            option_counts += [length * self._scale for length in ranges]
        return math.prod(max(1, count) for count in option_counts)

    def _place_in_order(
        self,
        arrangement: Arrangement,
        parent: Placeholder,
        group: Group,
        members: list[Placeholder],
        uniforms: Iterator[float],
    ) -> None:
        keys = group.keys
        variants = [
            arrangement.poses[p].variant
            if p in arrangement.poses
            else int(next(uniforms) * len(self.sprites[p.piece].sizes))
            for p in members
        ]
        sizes = [
            self.sprites[placeholder.piece].sizes[variant]
            for placeholder, variant in zip(members, variants, strict=True)
        ]
        sizes = [(width / self._scale, height / self._scale) for width, height in sizes]
        x, y = keys.row or (0, 0)
        x -= keys.centred * (sum(width + keys.gap for width, _ in sizes) - keys.gap) / 2
        for index, (placeholder, (width, height)) in enumerate(zip(members, sizes, strict=True)):
            point = (
                keys.slots[index if keys.kinds else placeholder.rank] if keys.slots else (x + width / 2, y - height / 2)
            )
            pose = self._compute_pose(arrangement, parent, group, placeholder, point, variants[index], next(uniforms))
            x = x + width + keys.gap
            if (
                arrangement.poses[placeholder][:2] != pose[:2]
                if placeholder in arrangement.poses
                else not self._place_piece(arrangement, placeholder, pose)
            ):
                raise PlacementError(placeholder.piece.name)

    def _place_randomly(
        self,
        arrangement: Arrangement,
        parent: Placeholder,
        group: Group,
        members: list[Placeholder],
        uniforms: Iterator[float],
    ) -> None:
        """Scatter `members`, or space each kind evenly on a ring from a random angle. Retries add jitter."""
        rings: dict[Piece | None, list[Placeholder]] = {}
        for placeholder in members:
            rings.setdefault(placeholder.piece if group.keys.kinds else None, []).append(placeholder)
        width, height = self._get_extent(arrangement, parent)
        for ring in rings.values():
            start = next(uniforms)
            for index, placeholder in enumerate(ring):
                keys = placeholder.piece.keys
                variants = len(self.sprites[placeholder.piece].sizes)
                for attempt in range(0 if placeholder in arrangement.poses else _PLACEMENT_ATTEMPTS):
                    u = next(uniforms)
                    v = next(uniforms)
                    if radii := keys.ring or group.keys.ring:
                        angle = 2 * math.pi * (start + index / len(ring) + (u - 0.5) * attempt / _PLACEMENT_ATTEMPTS)
                        radius = radii[0] + v * (radii[1] - radii[0])
                        point = radius * math.cos(angle), radius * math.sin(angle)
                    else:
                        point = (u - 0.5) * max(0, width - keys.size), (v - 0.5) * max(0, height - keys.size)
                    pose = self._compute_pose(
                        arrangement, parent, group, placeholder, point, int(next(uniforms) * variants), next(uniforms)
                    )
                    if self._place_piece(arrangement, placeholder, pose):
                        break
                if placeholder not in arrangement.poses:
                    raise PlacementError(placeholder.piece.name)

    def _get_extent(self, arrangement: Arrangement, parent: Placeholder) -> tuple[float, float]:
        if parent.piece not in self.sprites:
            return self._scene.size
        width, height = self.sprites[parent.piece].sizes[arrangement.poses[parent].variant]
        return width / self._scale, height / self._scale

    def _compute_pose(
        self,
        arrangement: Arrangement,
        parent: Placeholder,
        group: Group,
        placeholder: Placeholder,
        point: tuple[float, float],
        variant: int,
        uniform: float,
    ) -> Pose:
        """Convert `point`, in the rotated frame of `parent`, to a pose in the image."""
        keys = placeholder.piece.keys
        base = arrangement.poses[parent]
        shift = arrangement.shifts[parent, group]
        x, y = ((point[axis] + keys.offset[axis] + shift[axis]) * self._scale for axis in (0, 1))
        cos = math.cos(math.radians(base.angle))
        sin = math.sin(math.radians(base.angle))
        minimum, maximum = keys.rotation or group.keys.rotation
        angle = _quantize_angle(base.angle + minimum + uniform * (maximum - minimum))
        return Pose(
            round(base.x + x * cos - y * sin),
            round(base.y + x * sin + y * cos),
            angle,
            variant,
            arrangement.last_number + 1,
        )

    def _place_piece(self, arrangement: Arrangement, placeholder: Placeholder, pose: Pose) -> bool:
        piece = placeholder.piece
        sprite = self.sprites[placeholder.piece].get_sprite(pose.variant, int(pose.angle))
        depth = (piece.number if piece.keys.z is None else piece.keys.z) + placeholder.number / MAX_PLACEHOLDERS**2
        parent = arrangement.poses[placeholder.parent].number if placeholder.parent else 0
        if placed := arrangement.canvas.place_sprite(
            pose.number, parent, sprite, int(pose.x), int(pose.y), depth, piece.min_visible_fractions
        ):
            arrangement.poses[placeholder] = pose
            arrangement.last_number = max(arrangement.last_number, pose.number)
        return placed


def _quantize_angle(angle: float) -> int:
    return round(angle / ANGLE_STEP) * ANGLE_STEP % 360
