"""The light map from pyrender, for `lighting = "gl"`. Geometry never uses OpenGL: drivers differ in pixel coverage."""

import os
import sys
from typing import Any

import numpy as np

from foxing.core import Array, InputError, Size, import_extra
from foxing.rendering.paper_3d.lighting import (
    MIN_GAIN,
    DirectionalLight,
    compute_ambient_occlusion,
    compute_exposure,
    compute_light_size,
    soften_creases,
)
from foxing.rendering.paper_3d.view import CameraView

_TO_GL = np.array([1.0, -1.0, 1.0])  # OpenGL's y points up
_PARALLEL_CAMERA_DISTANCE = 3.0  # in page lengths
_GAMMA = 2.2  # pyrender's shader encodes its output with this


def load_pyrender() -> Any:
    """Import pyrender, with the headless EGL platform on Linux."""
    if sys.platform == "linux":
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")  # needs no display
    try:
        return import_extra("pyrender", "gl")
    except (ImportError, OSError, AttributeError) as error:
        raise _create_opengl_error(error) from error


def check_opengl() -> None:
    """Raise `InputError` if an OpenGL context cannot be created."""
    _create_renderer((8, 8)).delete()


def _build_scene(view: CameraView, ambient: float, **primitive: Any) -> Any:
    """Return a scene with the sheet and the camera. `primitive` gives the material and the per-corner attributes."""
    pyrender = load_pyrender()
    scene = pyrender.Scene(bg_color=(0, 0, 0, 0), ambient_light=(ambient,) * 3)
    positions = view.sheet.points[view.sheet.faces] * _TO_GL
    # Each face is drawn in both windings, since pyrender culls one of them even when it casts shadows.
    order = (3 * np.arange(len(positions))[:, None] + [0, 1, 2, 0, 2, 1]).reshape(-1, 3)
    scene.add(pyrender.Mesh([pyrender.Primitive(positions.reshape(-1, 3), indices=order, **primitive)]))

    class Camera(pyrender.PerspectiveCamera):  # type: ignore[misc, name-defined]
        def get_projection_matrix(self, width: int | None = None, height: int | None = None) -> Array:
            return _compute_projection_matrix(view)

    pose = np.eye(4)
    pose[2, 3] = view.distance if np.isfinite(view.distance) else _PARALLEL_CAMERA_DISTANCE
    scene.add(Camera(yfov=1.0), pose=pose)
    return scene


def render_scene(scene: Any, size: Size, flags: int) -> Array:
    """Render `scene` at `size` with pyrender's `flags`, as RGBA. Alpha is the sheet's coverage of each pixel."""
    renderer = _create_renderer(size)
    try:
        colours: Array = renderer.render(scene, flags | load_pyrender().RenderFlags.RGBA)[0]
    finally:
        renderer.delete()
    return colours


def render_gl_light(view: CameraView, light_source: DirectionalLight, backdrop: float) -> Array:
    """Return the gain map of `view` under `light_source`, with cast shadows and gloss, and `backdrop` outside the
    sheet.
    """
    pyrender = load_pyrender()
    size = compute_light_size(view.size)
    normals = view.sheet.surface.normals * np.where(view.is_front_facing, 1, -1)[:, None, None] * _TO_GL
    roughness = (2 / (light_source.shininess + 2)) ** 0.25  # the microfacet lobe as wide as Blinn-Phong's
    material = pyrender.MetallicRoughnessMaterial(
        baseColorFactor=(0.8, 0.8, 0.8, 1), metallicFactor=0, roughnessFactor=roughness, alphaMode="OPAQUE"
    )
    # Without ambient light, a cast shadow would be black.
    scene = _build_scene(view, 0.2 + light_source.ambient, normals=normals.reshape(-1, 3), material=material)
    light_direction = light_source.direction * _TO_GL
    right_axis = np.cross((0, 1, 0), light_direction) / np.hypot(light_direction[0], light_direction[2])
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([right_axis, np.cross(light_direction, right_axis), light_direction])
    scene.add(pyrender.DirectionalLight(intensity=2.5 * light_source.diffuse), pose=pose)
    rgba = render_scene(scene, size, pyrender.RenderFlags.SHADOWS_DIRECTIONAL).astype(np.float32) / 255
    coverage = rgba[..., 3]
    gains = (rgba[..., :3].mean(2) / np.maximum(coverage, 1e-3)) ** _GAMMA
    gains *= view.rasterise_values(compute_ambient_occlusion(view)[..., None], 1, size)[0]
    gains /= np.median(gains[coverage > 0])
    gains = np.maximum(gains * compute_exposure(gains[coverage > 0]), np.float32(MIN_GAIN))
    return soften_creases(gains * coverage + np.float32(backdrop) * (1 - coverage), view.size)


def _compute_projection_matrix(view: CameraView) -> Array:
    """Return the matrix from the camera frame to clip space. Depth spans one page length either side of z = 0."""
    (width, height) = view.size
    pinhole = np.isfinite(view.distance)
    distance = view.distance if pinhole else _PARALLEL_CAMERA_DISTANCE
    w = np.array([0, 0, -1 / distance, 0]) if pinhole else np.array([0, 0, 0, 1.0])
    x = np.array([2 * view.scale / width, 0, 0, 0]) + (2 * view.centre[0] / width - 1) * w
    y = np.array([0, 2 * view.scale / height, 0, 0]) - (2 * view.centre[1] / height - 1) * w
    return np.array([x, y, np.array([0, 0, -1, -distance]) / 2, w])


def _create_renderer(size: Size) -> Any:
    pyrender = load_pyrender()
    try:
        return pyrender.OffscreenRenderer(*size)
    except Exception as error:  # each platform's binding raises its own
        raise _create_opengl_error(error) from error


def _create_opengl_error(error: Exception) -> InputError:
    return InputError(
        f"lighting: OpenGL did not start ({error}); on Debian, install libegl1, libgl1 and libgl1-mesa-dri"
    )
