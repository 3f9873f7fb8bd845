"""Mesh parameterisation: computes the position of each vertex on the flat sheet."""

import cv2
import numpy as np

from foxing.core import Array, InputError

_MAX_STRAIN = 0.15  # median; a surface that needs more is not a sheet of paper


def flatten_mesh(vertices: Array, faces: Array, uv: Array | None) -> tuple[Array, Array, Array]:
    """Return the sheet's vertices and faces, and each vertex's flat position in the same units, with y down.

    Args:
        vertices: V×3 positions.
        faces: F×3 vertex indexes.
        uv: V×2 texture coordinates, or None. They are used only if they form a single chart.
    """
    vertices = (vertices - vertices.mean(0)) / max(np.ptp(vertices, axis=0).max(), 1e-30)
    if uv is not None:
        welded, component_faces = _extract_largest_component(np.column_stack([vertices, uv]), faces)
        if len(component_faces) >= 0.95 * len(faces):
            flat = _scale_to_edge_lengths(welded[:, 3:] * (1, -1), welded[:, :3], component_faces)
            if _compute_median_strain(flat, welded[:, :3], component_faces) < _MAX_STRAIN:
                return welded[:, :3], component_faces, flat
    vertices, faces = _extract_largest_component(vertices, faces)
    if not len(faces):
        raise InputError("the mesh has no triangle with an area")
    flat = _scale_to_edge_lengths(_align_with_axes(_compute_conformal_map(vertices, faces)), vertices, faces)
    if not _compute_median_strain(flat, vertices, faces) < _MAX_STRAIN:
        raise InputError("the mesh cannot be laid flat; it must be one open surface, not a solid")
    return vertices, faces, flat


def _extract_largest_component(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """Weld coincident vertices (STL shares none), and return the largest connected component."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    _, first, inverse = np.unique(vertices.round(7) + 0.0, axis=0, return_index=True, return_inverse=True)
    vertices = vertices[first]
    faces = inverse.ravel()[faces]
    a, b, c = vertices[faces, :3].transpose(1, 0, 2)
    faces = faces[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 1e-14]
    adjacency = coo_matrix((np.ones(faces.size), (faces.ravel(), faces[:, [1, 2, 0]].ravel())), (len(vertices),) * 2)
    face_components = connected_components(adjacency, directed=False)[1][faces[:, 0]]
    used, inverse = np.unique(
        faces[face_components == np.bincount(face_components, minlength=1).argmax()], return_inverse=True
    )
    return vertices[used], inverse.reshape(-1, 3)


def _compute_conformal_map(vertices: Array, faces: Array) -> Array:
    """Return the least-squares conformal map (Lévy et al. 2002), which unrolls a developable surface."""
    from scipy.sparse import csc_matrix
    from scipy.sparse.linalg import splu

    a, b, c = vertices[faces].transpose(1, 0, 2)
    base = np.linalg.norm(b - a, axis=1)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    apex = (((b - a) * (c - a)).sum(1) + 1j * areas) / base  # each face in its own plane, as complex numbers
    opposite = np.column_stack([apex - base, -apex, base]) / np.sqrt(areas)[:, None]
    system = csc_matrix((opposite.ravel(), (np.repeat(np.arange(len(faces)), 3), faces.ravel())))
    start = int(np.linalg.norm(vertices - vertices.mean(0), axis=1).argmax())
    end = int(np.linalg.norm(vertices - vertices[start], axis=1).argmax())
    free = np.setdiff1d(np.arange(len(vertices)), [start, end])
    positions = np.zeros(len(vertices), complex)
    positions[end] = 1
    adjoint = system[:, free].conj().T
    solver = splu((adjoint @ system[:, free]).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    positions[free] = solver.solve(-(adjoint @ (system @ positions)))
    return np.column_stack([positions.real, -positions.imag])


def _align_with_axes(flat: Array) -> Array:
    angle = np.radians(cv2.minAreaRect((flat * 1000).astype(np.float32))[2])
    upright: Array = flat @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return upright


def _scale_to_edge_lengths(flat: Array, vertices: Array, faces: Array) -> Array:
    """Scale each axis to match the 3D edge lengths: UVs usually fill a square, whatever the sheet's aspect ratio."""
    squares = np.linalg.lstsq(
        _compute_edge_vectors(flat, faces) ** 2, (_compute_edge_vectors(vertices, faces) ** 2).sum(1)
    )[0]
    scaled: Array = flat * np.sqrt(np.abs(squares))
    return scaled


def _compute_median_strain(flat: Array, vertices: Array, faces: Array) -> float:
    ratios = np.linalg.norm(_compute_edge_vectors(flat, faces), axis=1) / np.linalg.norm(
        _compute_edge_vectors(vertices, faces), axis=1
    )
    return float(np.median(np.abs(ratios - 1)))


def _compute_edge_vectors(points: Array, faces: Array) -> Array:
    edges: Array = points[faces.ravel()] - points[faces[:, [1, 2, 0]].ravel()]
    return edges
