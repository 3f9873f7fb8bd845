"""A sheet of paper as a triangle mesh, with edge subdivision and normals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foxing.core import Array, compile_kernel

_CREASE_COSINE = np.cos(np.radians(35))  # faces that differ by more than this angle meet in a crease
_CREASE_TOLERANCE = 5e-5  # a vertex this close to a crease lies on it


@dataclass(frozen=True, eq=False)
class Sheet:
    """A triangle mesh in units of the page's longer side: x to the right, y down and z towards the camera."""

    flat: Array
    """V×2: each vertex's position on the flat page."""
    points: Array
    """V×3: each vertex's position in 3D."""
    faces: Array
    """F×3 vertex indexes, wound so that a flat sheet's normals are +z."""
    facets: Array
    """F: faces with the same id form one smooth surface, and meet the others in creases."""

    @classmethod
    def from_grid(cls, xs: Array, ys: Array) -> "Sheet":
        """Create a flat sheet with a vertex at each combination of `xs` and `ys`."""
        flat = np.column_stack([np.tile(xs, len(ys)), np.repeat(ys, len(xs))])
        a = (np.arange(len(ys) - 1)[:, None] * len(xs) + np.arange(len(xs) - 1)).ravel()
        b = a + 1
        c = a + len(xs)
        d = a + len(xs) + 1
        faces = np.column_stack([a, b, d, a, d, c]).reshape(-1, 3)
        return cls(flat, np.column_stack([flat, np.zeros(len(flat))]), faces, np.zeros(len(faces), np.int64))

    def replace_points(self, points: Array) -> "Sheet":
        return replace(self, points=points)

    @cached_property
    def plane(self) -> Array:
        """V×3: the points of the sheet when it lies flat."""
        return np.column_stack([self.flat, np.zeros(len(self.flat))])

    @property
    def edge_ends(self) -> tuple[Array, Array]:
        """Two F×3 arrays: edge k of a face runs from its vertex k to the next."""
        return self.faces, self.faces[:, [1, 2, 0]]

    def split_edges(self, marked: Array, fractions: Array) -> tuple["Sheet", Array]:
        """Insert a vertex on each `marked` edge (F×3, equal on both sides of an edge), at `fractions` of its length.

        Also returns the index of the new vertex for each marked entry.
        """
        start, end = (ends[marked] for ends in self.edge_ends)
        keys = np.minimum(start, end) * len(self.flat) + np.maximum(start, end)
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        start = start[first]
        end = end[first]
        fraction = fractions[first, None]
        flat, points = (np.vstack([v, v[start] + (v[end] - v[start]) * fraction]) for v in (self.flat, self.points))
        split_vertices = np.full(self.faces.shape, -1)
        split_vertices[marked] = len(self.flat) + inverse
        faces, parents = _retriangulate_faces(self.faces, split_vertices, flat)
        return Sheet(flat, points, faces, self.facets[parents]), len(self.flat) + inverse

    def add_crease(self, normal: Array, offset: float) -> "Sheet":
        """Return the sheet with edges and a facet boundary along the line where flat·`normal` = `offset`."""
        signed_distances = self.flat @ normal - offset
        signed_distances[np.abs(signed_distances) < _CREASE_TOLERANCE] = 0
        start, end = (signed_distances[ends] for ends in self.edge_ends)
        marked = start * end < 0
        split_sheet, _ = self.split_edges(marked, start[marked] / (start[marked] - end[marked]))
        is_positive_side = (split_sheet.flat @ normal - offset)[split_sheet.faces] @ np.ones(3) > 0
        return replace(split_sheet, facets=split_sheet.facets * 2 + is_positive_side)

    def refine_mesh(self, max_length: float) -> "Sheet":
        """Return the same surface with no edge longer than `max_length`."""
        sheet = self
        while (marked := sheet.compute_flat_lengths() > max_length).any():
            sheet, _ = sheet.split_edges(marked, np.full(marked.sum(), 0.5))
        return sheet

    def compute_flat_lengths(self) -> Array:
        """Return the F×3 edge lengths on the flat page."""
        return _compute_edge_lengths(self.flat, self.faces)

    @cached_property
    def surface(self) -> "Surface":
        face_normals, areas, normals, neighbours, creases = _compute_surface(self.points, self.faces, self.facets)
        return Surface(face_normals=face_normals, areas=areas, normals=normals, neighbours=neighbours, creases=creases)


@dataclass(frozen=True, eq=False)
class Surface:
    """The normals, areas and adjacency of a sheet's faces."""

    face_normals: Array
    """F×3."""
    areas: Array
    """F."""
    normals: Array
    """F×3×3: at each corner of each face, smooth within a facet and sharp across a crease."""
    neighbours: Array
    """F×3: the face across each edge, or -1."""
    creases: Array
    """F×3: whether each edge is a crease."""


@compile_kernel
def _compute_edge_lengths(flat: Array, faces: Array) -> Array:
    lengths = np.empty(faces.shape)
    for face in range(len(faces)):
        for k in range(3):
            lengths[face, k] = _compute_distance(flat, faces[face, k], faces[face, (k + 1) % 3])
    return lengths


@compile_kernel
def _compute_distance(flat: Array, a: int, b: int) -> float:
    return float(np.sqrt((flat[a, 0] - flat[b, 0]) ** 2 + (flat[a, 1] - flat[b, 1]) ** 2))


@compile_kernel
def _retriangulate_faces(faces: Array, split_vertices: Array, flat: Array) -> tuple[Array, Array]:
    """Each face is bisected through its longest marked edge, and each half again if it has a marked edge."""
    total = len(faces) + np.count_nonzero(split_vertices >= 0)
    output = np.empty((total, 3), np.int64)
    parents = np.empty(total, np.int64)
    count = 0
    for face in range(len(faces)):
        k = -1
        longest = -1.0
        for edge in range(3):
            if split_vertices[face, edge] >= 0:
                length = _compute_distance(flat, faces[face, edge], faces[face, (edge + 1) % 3])
                if length > longest:
                    k = edge
                    longest = length
        first_output = count
        if k < 0:
            count = _append_face(output, count, faces[face, 0], faces[face, 1], faces[face, 2], -1)
        else:
            a = faces[face, k]
            b = faces[face, (k + 1) % 3]
            c = faces[face, (k + 2) % 3]
            count = _append_face(output, count, b, c, split_vertices[face, k], split_vertices[face, (k + 1) % 3])
            count = _append_face(output, count, c, a, split_vertices[face, k], split_vertices[face, (k + 2) % 3])
        parents[first_output:count] = face
    return output, parents


@compile_kernel
def _append_face(output: Array, count: int, a: int, b: int, c: int, split_vertex: int) -> int:
    """Append the face abc, as two halves if ab has a `split_vertex`."""
    output[count, 0] = a
    output[count, 1] = b if split_vertex < 0 else split_vertex
    output[count, 2] = c
    if split_vertex >= 0:
        output[count + 1, 0] = split_vertex
        output[count + 1, 1] = b
        output[count + 1, 2] = c
    return count + 1 + (split_vertex >= 0)


@compile_kernel
def _compute_surface(points: Array, faces: Array, facets: Array) -> tuple[Array, Array, Array, Array, Array]:
    face_normals = np.empty((len(faces), 3))
    areas = np.empty(len(faces))
    # a linked list of the corners at each vertex
    last_corner = np.full(len(points), -1)
    previous_corner = np.empty(faces.size, np.int64)
    for face in range(len(faces)):
        a = faces[face, 0]
        b = faces[face, 1]
        c = faces[face, 2]
        for axis in range(3):
            i = (axis + 1) % 3
            j = (axis + 2) % 3
            face_normals[face, axis] = (points[b, i] - points[a, i]) * (points[c, j] - points[a, j])
            face_normals[face, axis] -= (points[b, j] - points[a, j]) * (points[c, i] - points[a, i])
            previous_corner[3 * face + axis] = last_corner[faces[face, axis]]
            last_corner[faces[face, axis]] = 3 * face + axis
        areas[face] = max(
            np.sqrt(face_normals[face, 0] ** 2 + face_normals[face, 1] ** 2 + face_normals[face, 2] ** 2) / 2, 1e-30
        )
        for axis in range(3):
            face_normals[face, axis] /= 2 * areas[face]
    normals = np.empty((len(faces), 3, 3))
    neighbours = np.full(faces.shape, -1)
    creases = np.zeros(faces.shape, np.bool_)
    for face in range(len(faces)):
        for k in range(3):
            x = 0.0
            y = 0.0
            z = 0.0
            corner = last_corner[faces[face, k]]
            next_vertex = faces[face, (k + 1) % 3]
            while corner >= 0:
                other = corner // 3
                cos = (
                    face_normals[face, 0] * face_normals[other, 0]
                    + face_normals[face, 1] * face_normals[other, 1]
                    + face_normals[face, 2] * face_normals[other, 2]
                )
                is_smooth = facets[other] == facets[face] and cos > _CREASE_COSINE
                if is_smooth:
                    weight = areas[other]
                    x = x + face_normals[other, 0] * weight
                    y = y + face_normals[other, 1] * weight
                    z = z + face_normals[other, 2] * weight
                if faces[other, (corner + 2) % 3] == next_vertex:
                    neighbours[face, k] = other
                    creases[face, k] = not is_smooth
                corner = previous_corner[corner]
            length = max(np.sqrt(x * x + y * y + z * z), 1e-300)
            normals[face, k, 0] = x / length
            normals[face, k, 1] = y / length
            normals[face, k, 2] = z / length
    return face_normals, areas, normals, neighbours, creases
