"""Metrics of the amount and the location of a sheet's distortion."""

from typing import Any

import numpy as np

from foxing.core import Array, compile_kernel
from foxing.rendering.paper_3d.sheet import Sheet

_MIN_CREASE_ANGLE = np.radians(2)  # a smaller dihedral angle is not a visible crease
_MIN_FACE_AREA = 2e-6  # smaller faces are slivers from inserting creases


def measure_distortion(sheet: Sheet) -> dict[str, Any]:
    """Return the metrics of `sheet` that docs/degradations.md defines.

    Lengths are in units of the page's longer side, and angles in degrees.
    """
    surface = sheet.surface
    lengths = sheet.compute_flat_lengths()
    dihedral_angles, strains = _measure_edges(
        sheet.points, sheet.faces, lengths, surface.face_normals, surface.neighbours
    )
    is_unique_edge = surface.neighbours < np.arange(len(sheet.faces))[:, None]
    slopes = np.degrees(np.arccos(np.clip(surface.face_normals[:, 2], -1, 1)))
    bending = (dihedral_angles * lengths) @ np.full(3, 0.5)
    x, y = (np.minimum(axis[sheet.faces] @ np.ones(3) / axis.max(), 2).astype(int) for axis in sheet.flat.T)
    bending_by_cell = np.bincount(3 * y + x, bending, 9) / max(bending.sum(), 1e-9)
    values = {
        "relief": np.ptp(sheet.points[:, 2]),
        "mean_slope": np.average(slopes, weights=surface.areas),
        "max_slope": slopes[surface.areas > _MIN_FACE_AREA].max(initial=0),
        "curvature": bending.sum() / surface.areas.sum(),
        "crease_length": lengths[is_unique_edge & surface.creases & (dihedral_angles > _MIN_CREASE_ANGLE)].sum(),
        "where": bending_by_cell.reshape(3, 3),
        "mean_strain": strains[is_unique_edge].mean(),
        "strain_99": np.percentile(strains[is_unique_edge], 99),
    }
    return {name: np.round(value, 5).tolist() for name, value in values.items()}


@compile_kernel
def _measure_edges(
    points: Array, faces: Array, lengths: Array, normals: Array, neighbours: Array
) -> tuple[Array, Array]:
    """Return the dihedral angle and the strain at each edge of each face."""
    dihedral_angles = np.zeros(faces.shape)
    strains = np.empty(faces.shape)
    for face in range(len(faces)):
        for k in range(3):
            a = faces[face, k]
            b = faces[face, (k + 1) % 3]
            neighbour = neighbours[face, k]
            squared_length = 0.0
            squared_chord = 0.0
            for axis in range(3):
                squared_length += (points[a, axis] - points[b, axis]) ** 2
                squared_chord += (normals[face, axis] - normals[neighbour, axis]) ** 2
            strains[face, k] = abs(np.sqrt(squared_length) / lengths[face, k] - 1)
            if neighbour >= 0 and squared_chord > 1e-14:
                dihedral_angles[face, k] = 2 * np.arcsin(min(np.sqrt(squared_chord) / 2, 1.0))
    return dihedral_angles, strains
