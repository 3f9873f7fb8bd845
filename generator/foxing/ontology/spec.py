"""The schema of scene.toml: a domain's pieces, and the groups that attach and lay them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from foxing.core import ErrorCollector, InputError, OneOrMany, Parameters, suggest_name

SCENE_FILE = "scene.toml"


def _to_pair(value: object) -> object:
    if isinstance(value, Mapping):
        if set(value) != {"min", "max"}:
            raise ValueError("write a range as { min = 1, max = 3 }")
        return value["min"], value["max"]
    if isinstance(value, list):
        raise ValueError("give one number, or a range such as { min = 1, max = 3 }")
    return value, value


_Number = Annotated[float, Field(ge=-1e5, le=1e5)]
_Integer = Annotated[int, Field(ge=0, le=250)]
_NUMBER_OR_RANGE = WithJsonSchema({"oneOf": [{"type": "number"}, {"type": "object"}]})
_AS_RANGE = PlainSerializer(lambda pair: {"min": pair[0], "max": pair[1]})
Span = Annotated[tuple[_Number, _Number], BeforeValidator(_to_pair), _AS_RANGE, _NUMBER_OR_RANGE]
Count = Annotated[tuple[_Integer, _Integer], BeforeValidator(_to_pair), _AS_RANGE, _NUMBER_OR_RANGE]
Point = tuple[_Number, _Number]


class _Ranged(Parameters):
    @model_validator(mode="after")
    def _validate_ranges(self) -> Self:
        for key in ("count", "kinds", "ring", "rotation"):
            if (span := getattr(self, key, None)) and span[0] > span[1]:
                raise ValueError(f"{key}: min ({span[0]:g}) is above max ({span[1]:g})")
        return self


class PieceKeys(_Ranged):
    """`[pieces.NAME]`: one kind of object. NAME is a class or an individual of the ontology, unless `is` is set."""

    is_: str | None = Field(default=None, alias="is")
    """Its description in classes and values, such as `Wagon and length value 2`."""
    value: bool | int | float | str | None = None
    """The literal that it represents, in a group whose property is a data property."""
    sprite: OneOrMany[Path] = ()
    """SVG or PNG files. Each instance samples one of these variants."""
    shape: (
        Literal["circle", "ring", "square", "bar", "triangle", "diamond", "pentagon", "hexagon", "star", "cross"] | None
    ) = None
    """A built-in shape to use instead of a sprite."""
    colour: str = "#888888"
    """The fill colour of `shape`."""
    size: float = Field(default=24, gt=0, le=1e5)
    """The sprite's longer side, in scene units."""
    z: float | None = None
    """Higher pieces occlude lower ones. Default: its position in the file."""
    count: Count = (1, 1)
    """The number of instances when a group with `kinds` selects it."""
    ring: Span | None = None
    """Overrides the group's `ring`."""
    rotation: Span | None = None
    """Overrides the group's `rotation`."""
    offset: Point = (0, 0)
    """Added to the position that the group assigns."""
    least_visible: float | None = Field(default=None, gt=0, le=1)
    """Overrides the scene's `least_visible`."""
    parts: OneOrMany[str] = ()
    """The groups attached to it."""


class GroupKeys(_Ranged):
    """`[groups.NAME]`: pieces attached to a parent by one property. The default layout scatters them over it."""

    property: str
    """The object or data property."""
    pieces: OneOrMany[str] = Field(min_length=1)
    """Piece names, or classes, each of which selects all the pieces of that class."""
    count: Count | None = None
    """The number of pieces, each of any kind. Default: 1."""
    kinds: Count | None = None
    """Instead of `count`: the number of distinct kinds, each with its own `count`."""
    ring: Span | None = None
    """Layout: spaced evenly around the parent's centre, at this radius."""
    row: Point | None = None
    """Layout: side by side, bottom-aligned on a line that starts at this point."""
    gap: Annotated[float, Field(ge=-1e4, le=1e4)] = 0
    """The spacing between the pieces of a row."""
    centred: bool = False
    """Whether `row` is the middle of the row instead of its start."""
    slots: tuple[Point, ...] = ()
    """Layout: the centre of the first piece, the second, and so on."""
    jitter: Point = (0, 0)
    """The maximum random shift of the whole group, in x and y."""
    rotation: Span = (0, 0)
    """Degrees, clockwise."""

    @model_validator(mode="after")
    def _validate_exclusive_keys(self) -> Self:
        if self.count and self.kinds:
            raise ValueError("kinds: give count or kinds, not both")
        if sum(map(bool, (self.ring, self.row, self.slots))) > 1:
            raise ValueError("ring: give only one of ring, row and slots")
        return self


class SceneKeys(Parameters):
    """The top level of scene.toml. Points are [x, y] from the centre of the group's parent piece, with y down."""

    ontology: Path
    """An RDF/XML, OWL/XML or Turtle file."""
    root: str
    """The piece that represents the whole image. Its classes are the labels."""
    size: tuple[Annotated[int, Field(ge=8, le=32_000)], Annotated[int, Field(ge=8, le=32_000)]] = (224, 224)
    """Width and height, which set the scene's units and the image's default size."""
    background: OneOrMany[str] = Field(default=("#ffffff",), min_length=1)
    """Background colours. Each scene samples one."""
    jitter: Point = (0, 0)
    """The maximum random shift of all pieces together, relative to the root's sprite, in x and y."""
    labels: OneOrMany[str] = ()
    """The classes to label. Default: every class that can differ between scenes."""
    closed: OneOrMany[str] = ()
    """Classes whose necessary conditions count as a definition. Their subclasses are closed with them."""
    counts: Literal["pieces", "kinds"] = "pieces"
    """What `min`, `max` and `exactly` count: five olives are five pieces, or one kind."""
    least_visible: float = Field(default=0.5, gt=0, le=1)
    """The fraction of each piece that must stay visible. Occlusion by its own parts is not counted."""
    hidden_below: float = Field(default=0.15, ge=0, le=1)
    """A piece whose visible fraction falls below this after a degradation is removed from the ground truth."""
    pieces: dict[str, dict[str, Any]]
    """The pieces, by name. Their order gives their numbers in the semantic mask."""
    groups: dict[str, dict[str, Any]] = Field(default={})
    """The groups, by name."""


@dataclass(frozen=True)
class Spec:
    scene: SceneKeys
    pieces: dict[str, PieceKeys]
    groups: dict[str, GroupKeys]


def parse_spec(values: Mapping[str, Any], directory: Path) -> Spec:
    """Validate the `values` of a scene.toml, resolving its paths against `directory`."""
    scene = SceneKeys(**values).map_paths(lambda path: directory / path)
    errors = ErrorCollector()
    pieces = _parse_tables(PieceKeys, "pieces", scene.pieces, errors)
    groups = _parse_tables(GroupKeys, "groups", scene.groups, errors)
    if scene.root not in scene.pieces:
        errors.add_error(f"root: there is no piece {scene.root!r}; {suggest_name(scene.root, scene.pieces)}")
    for name, piece in pieces.items():
        for group in (group for group in piece.parts if group not in scene.groups):
            errors.add_error(f"pieces.{name}.parts: there is no group {group!r}; {suggest_name(group, scene.groups)}")
        if (piece.sprite and piece.shape) or not (piece.sprite or piece.shape or name == scene.root):
            errors.add_error(f"pieces.{name}.sprite: give a sprite or a shape, and not both")
    if len(pieces) > 2**16 - 1:
        raise InputError("pieces: past the limit of 65,535")
    errors.raise_errors()
    return Spec(scene, {name: piece.map_paths(lambda path: directory / path) for name, piece in pieces.items()}, groups)


_Keys = TypeVar("_Keys", bound=Parameters)


def _parse_tables(
    kind: type[_Keys], key: str, tables: Mapping[str, Mapping[str, Any]], errors: ErrorCollector
) -> dict[str, _Keys]:
    parsed = {}
    for name, values in tables.items():
        with errors.catch_errors(f"{key}.{name}."):
            parsed[name] = kind(**values)
    return parsed
