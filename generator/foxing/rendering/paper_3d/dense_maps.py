"""Dense ground truth for dewarping."""

from collections.abc import Callable, Iterable
from typing import Literal

import cv2
import numpy as np

from foxing.core import Array
from foxing.geometry import NO_SOURCE
from foxing.rendering.paper_3d.rasterizer import rasterise_triangles
from foxing.rendering.paper_3d.view import CameraView

MapName = Literal["bend_map", "flatten_map", "depth", "normals", "shading", "flat"]


def render_dense_maps(names: Iterable[MapName], view: CameraView, light: Array, page: Array) -> dict[str, Array]:
    """Return the maps by name. All but `flat` are float32, with NaN where the page is not visible.

    Args:
        names: The maps to render.
        view: The sheet and the camera.
        light: The gain map, which is resized for `shading`.
        page: The input image, which is the map `flat`.
    """

    def render_bend_map() -> Array:
        assert view.warp.grid is not None
        return np.dstack(list(np.where(view.warp.grid > NO_SOURCE / 2, view.warp.grid + 0.5, np.nan)))

    def render_flatten_map() -> Array:
        positions = np.dstack(
            list(rasterise_triangles(view.page_corners, view.corners, view.heights, view.size, np.nan))
        )
        if not view.is_front_facing.all():
            x = np.arange(view.size[0]) + 0.5
            for row, line in enumerate(positions):
                line[~view.warp.transform_points(np.column_stack([x, np.full(len(x), row + 0.5)]))[1]] = np.nan
        return positions

    def render_depth() -> Array:
        camera = view.distance if np.isfinite(view.distance) else view.heights.max()
        distances: Array = view.rasterise_values(camera - view.heights[..., None], np.nan)[0]
        return distances

    def render_normals() -> Array:
        planes = view.rasterise_values(
            view.sheet.surface.normals * np.where(view.is_front_facing, 1, -1)[:, None, None], np.nan
        )
        return np.dstack(list(planes / np.sqrt(planes[0] ** 2 + planes[1] ** 2 + planes[2] ** 2)))

    renderers: dict[MapName, Callable[[], Array]] = {
        "bend_map": render_bend_map,
        "flatten_map": render_flatten_map,
        "depth": render_depth,
        "normals": render_normals,
        "shading": lambda: cv2.resize(light, view.size),
        "flat": lambda: page,
    }
    return {name: renderers[name]() for name in names}
