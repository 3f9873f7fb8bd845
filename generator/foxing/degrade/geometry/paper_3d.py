"""The page as the texture of a three-dimensional sheet (Kieu et al. 2013)."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from foxing.core import Array, ErrorCollector, OneOrMany, Range, Sample, Size, Yields
from foxing.degrade.base import Distortion
from foxing.degrade.levels import RELATIVE_STRENGTH_CURVE, LevelCurve, sample_jitter
from foxing.degrade.records import ParameterRecord, Recorded, RecordedIfSet, prefer_given
from foxing.degrade.sampled import SampledDegradation
from foxing.formats import MESH_SUFFIXES
from foxing.ground_truth import Effect
from foxing.rendering import (
    MAX_SHAPE_AMOUNTS,
    CameraView,
    DirectionalLight,
    MapName,
    Sheet,
    SheetShape,
    create_shaped_sheet,
    load_catalogue,
    load_scanned_mesh,
    load_sheet_kind,
    measure_distortion,
    render_dense_maps,
    render_phong_light,
    render_uniform_light,
)
from foxing.rendering.paper_3d import gl
from foxing.runtime import expand_paths, to_printable_name

_STRENGTH_CURVE = LevelCurve((0, 0.36, 1, 1.4))  # multiplies the amounts in a sheet's file
_TILT_CURVE = LevelCurve((0, 0.7, 2, 3.5))


@dataclass(frozen=True, eq=False)
class PageTexture:
    """The input of `Paper3D`."""

    size: Size
    image: Array | None
    """Needed only for dense maps. It is None when the warp is composed with the previous one."""


@dataclass(frozen=True, eq=False)
class SheetParameters(ParameterRecord):
    """The origin of a sheet's geometry: a mesh file, or shapes that may come from a kind of sheet."""

    mesh: RecordedIfSet[str] = None
    sheet: RecordedIfSet[str] = None
    shape: RecordedIfSet[SheetShape] = None


@dataclass(frozen=True, eq=False)
class ViewParameters(ParameterRecord):
    """A sheet and a camera. A flatbed has no distance and no tilt."""

    geometry: Recorded[SheetParameters]
    distance: RecordedIfSet[float] = None
    tilt: RecordedIfSet[float] = None


@dataclass(frozen=True, eq=False)
class Paper3DParameters(ParameterRecord):
    view_parameters: Recorded[ViewParameters]
    light_azimuth: Recorded[float]
    light_elevation: Recorded[float]
    view: CameraView
    is_identity: bool
    """True at level 0, where the effect holds only the dense maps of a flat page."""


class Paper3D(SampledDegradation[PageTexture, Paper3DParameters], Distortion):
    """Bends, folds and crumples the page in three dimensions, lights it, and photographs or scans it.

    With no shape, sheet or mesh given, a sheet is sampled from the whole catalogue. A given shape is used unchanged at
    any level above 0, and with no other shapes unless `sheet` names them.
    """

    name: ClassVar[str] = "paper_3d"

    sheet: OneOrMany[Path] = ()
    """Kinds of sheet to sample from: names in the catalogue (`foxing list sheets`), or TOML files in that format."""
    mesh: OneOrMany[Path] = ()
    """Meshes to sample from: OBJ, PLY, GLB or STL files, or directories of them. Level 3 is the mesh as given."""
    part: bool = False
    """Use a random part of the mesh, not the whole."""

    gutter: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["gutter"])
    """The angle at which the page enters a book's binding, in degrees."""
    gutter_side: Literal["left", "right", "top", "bottom"] | None = None
    """The side of the binding; curls and dog-ears are on the opposite side. Default: left or right."""
    gutter_width: float | None = Field(default=None, ge=0.05, le=0.5)
    """The fraction of the page over which the gutter's angle decays to about a third. Default: 0.08 to 0.16."""
    curl: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["curl"])
    """The maximum angle of a lifted edge or corner, in degrees."""
    letter_fold: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["letter_fold"])
    """The residual angle of the one or two creases of a folded letter, in degrees."""
    map_fold: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["map_fold"])
    """The residual angle of creases along both axes, in degrees."""
    dog_ear: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["dog_ear"])
    """The side of a folded corner, as a fraction of the page's shorter side."""
    cockle: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["cockle"])
    """The typical slope of the ripples caused by moisture, in degrees."""
    crumple: float | None = Field(default=None, ge=0, le=MAX_SHAPE_AMOUNTS["crumple"])
    """The typical slope of a crumpled sheet's facets, in degrees."""

    camera: Literal["pinhole", "flatbed"] = "pinhole"
    """A camera above the page, or a scanner's parallel projection."""
    distance: float | None = Field(default=None, ge=0.6, le=100)
    """From the pinhole to the sheet, in page lengths. Default: 1 to 1.5."""
    tilt: float | None = Field(default=None, ge=0, le=45)
    """The pinhole camera's angle from the page's normal, in degrees. By level: 90 to 100% of 0.7, 2 and 3.5."""
    margin: float = Field(default=0.0, ge=0, le=0.3)
    """The minimum backdrop on each side of the sheet, as a fraction of the image."""
    backdrop: float = Field(default=0.3, ge=0, le=4)
    """The intensity of the background behind the sheet, relative to the paper's."""

    lighting: Literal["phong", "gl", "none"] = "phong"
    """`gl` adds cast shadows and gloss with pyrender; it needs the `gl` extra and is much slower."""
    light_azimuth: float | None = Field(default=None, ge=-360, le=360)
    """The direction of the light source, in degrees anticlockwise from the right. Default: near a diagonal."""
    light_elevation: float | None = Field(default=None, ge=10, le=90)
    """The elevation of the light source above the table, in degrees. Default: 42 to 58."""
    ambient: float = Field(default=0.01, ge=0.001, le=1)
    """The Blinn-Phong ambient coefficient."""
    diffuse: float = Field(default=0.81, ge=0, le=1)
    """The Blinn-Phong diffuse coefficient."""
    specular: float = Field(default=0.16, ge=0, le=1)
    """The Blinn-Phong specular coefficient."""
    shininess: float = Field(default=6.0, ge=1, le=200)
    """The Blinn-Phong specular exponent."""

    maps: OneOrMany[MapName] = ()
    """Dense ground truth to add: bend_map, flatten_map, depth, normals, shading, flat."""

    @model_validator(mode="after")
    def _reject_mesh_with_shapes(self) -> "Paper3D":
        if self.mesh and (self.sheet or self._get_given_shapes()):
            raise ValueError("mesh: a mesh has its own shape; leave out sheet, gutter, curl and the other shapes")
        return self

    def yields(self) -> Yields:
        return Yields(maps=frozenset(self.maps))

    def validate_inputs(self) -> list[Path]:
        errors = ErrorCollector()
        meshes = expand_paths(self.mesh, MESH_SUFFIXES)
        for name in self.sheet:
            with errors.catch_errors():
                load_sheet_kind(name)
        for path in meshes:
            with errors.catch_errors():
                load_scanned_mesh(path)
        if self.lighting == "gl":
            with errors.catch_errors():
                gl.check_opengl()
        errors.raise_errors()
        return meshes + [name for name in self.sheet if name.suffix]

    def dealt(self) -> dict[str, list[Path]]:
        return {"mesh": expand_paths(self.mesh, MESH_SUFFIXES)} if self.mesh else {}

    def get_effective_level(self) -> float:
        """Compare each given shape with the mean amount in the catalogue's sheet of the same name."""
        given_shapes = self._get_given_shapes()
        levels = [self.level] if self.sheet or not given_shapes else []
        for name, amount in given_shapes.items():
            reference = getattr(load_catalogue()[name], name)
            mean_amount = reference.interpolate_value(0.5) if isinstance(reference, Range) else reference
            levels.append(self.derive_level(_STRENGTH_CURVE, amount / mean_amount))
        return max(levels)

    def prepare_input(self, sample: Sample) -> PageTexture:
        return PageTexture(sample.size, sample.image)

    def distort(self, size: Size, rng: np.random.Generator) -> Effect:
        return self._compute_effect(PageTexture(size, image=None), rng)

    def sample_parameters(self, page: PageTexture, rng: np.random.Generator) -> Paper3DParameters:
        view_rng, light_rng = rng.spawn(2)
        view, view_parameters = self.sample_view(page.size, view_rng)
        azimuth = float(45 + 90 * light_rng.integers(4) + light_rng.uniform(-25, 25))
        return Paper3DParameters(
            view_parameters=view_parameters,
            light_azimuth=prefer_given(self.light_azimuth, azimuth),
            light_elevation=prefer_given(self.light_elevation, light_rng.uniform(42, 58)),
            view=view,
            is_identity=not self.level,
        )

    def render(self, page: PageTexture, parameters: Paper3DParameters) -> Effect:
        view = parameters.view
        light = self._render_light(parameters)
        return Effect(
            warp=None if parameters.is_identity else view.warp,
            light=None if parameters.is_identity else light,
            maps={} if page.image is None else render_dense_maps(self.maps, view, light, page.image),
            drawn={
                "measures": measure_distortion(view.sheet)
                | {"hidden_share": round(view.compute_occluded_fraction(), 5)}
            },
        )

    def sample_view(self, size: Size, rng: np.random.Generator) -> tuple[CameraView, ViewParameters]:
        """Sample from `rng` a sheet for a page of `size` and a camera. Return the view and its parameters."""
        sheet_rng, camera_rng = rng.spawn(2)
        sheet, geometry = self._sample_sheet(np.array(size) / max(size), sheet_rng)
        distance = prefer_given(self.distance, camera_rng.uniform(1, 1.5))
        tilt = prefer_given(self.tilt, _TILT_CURVE.evaluate_level(self.level) * sample_jitter(camera_rng))
        heading = camera_rng.uniform(0, 2 * np.pi)
        axis = np.array([np.cos(heading), np.sin(heading), 0])
        margin = self.margin if self.level else 0
        if self.camera == "flatbed":
            return CameraView.frame_sheet(sheet, size, np.inf, 0.0 * axis, margin), ViewParameters(geometry)
        rotation = (np.radians(tilt) if self.level else 0.0) * axis
        view = CameraView.frame_sheet(sheet, size, distance, rotation, margin)
        return view, ViewParameters(geometry, distance=distance, tilt=tilt)

    def _sample_sheet(self, extent: Array, rng: np.random.Generator) -> tuple[Sheet, SheetParameters]:
        choice_quantile, side_quantile, width_quantile = rng.random(3).tolist()
        if self.mesh:
            meshes = expand_paths(self.mesh, MESH_SUFFIXES)
            path = meshes[int(choice_quantile * len(meshes))]
            strength = RELATIVE_STRENGTH_CURVE.evaluate_level(self.level)
            sheet = load_scanned_mesh(path).create_sheet(extent, strength, self.part, rng)
            return sheet, SheetParameters(mesh=to_printable_name(path.name))
        amounts = self._get_given_shapes()
        kind_name = None
        if self.sheet or not amounts:
            kinds = self.sheet or tuple(map(Path, load_catalogue()))
            kind = kinds[int(choice_quantile * len(kinds))]
            amounts = load_sheet_kind(kind).sample_amounts(_STRENGTH_CURVE.evaluate_level(self.level), rng) | amounts
            kind_name = kind.stem
        shape_values: dict[str, Any] = {
            "gutter_side": self.gutter_side or ("left" if side_quantile < 0.5 else "right"),
            "gutter_width": prefer_given(self.gutter_width, 0.08 + 0.08 * width_quantile),
        }
        if self.level:
            shape_values |= amounts
        shape = SheetShape(**shape_values)
        return create_shaped_sheet(extent, shape, rng), SheetParameters(sheet=kind_name, shape=shape)

    def _render_light(self, parameters: Paper3DParameters) -> Array:
        if self.lighting == "none":
            return render_uniform_light(parameters.view, self.backdrop)
        azimuth, elevation = np.radians([parameters.light_azimuth, parameters.light_elevation])
        direction = np.array([np.cos(azimuth), -np.sin(azimuth), np.tan(elevation)])
        light = DirectionalLight(
            direction / np.linalg.norm(direction), self.ambient, self.diffuse, self.specular, self.shininess
        )
        if self.lighting == "gl" and not parameters.is_identity:
            return gl.render_gl_light(parameters.view, light, self.backdrop)
        return render_phong_light(parameters.view, light, self.backdrop)

    def _get_given_shapes(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in MAX_SHAPE_AMOUNTS if getattr(self, name) is not None}
