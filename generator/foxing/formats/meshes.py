"""Reads mesh files with trimesh, which is imported on first use because that takes a second."""

from pathlib import Path

import numpy as np

from foxing.core import Array, InputError

MESH_SUFFIXES = (".obj", ".ply", ".glb", ".stl")
MAX_FACES = 2_000_000
MAX_BYTES = 500_000_000


def read_mesh(path: Path) -> tuple[Array, Array, Array | None]:
    """Return the vertices, triangles and UVs of all meshes in the file at `path`. UVs are None unless all have them."""
    import trimesh

    if path.suffix.lower() not in MESH_SUFFIXES:
        raise InputError(f"{path}: not a mesh file that foxing reads; save it as OBJ, PLY, GLB or STL")
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: exceeds the limit of {MAX_BYTES // 10**6} MB for a mesh; decimate it")
    try:
        scene = trimesh.load(path, force="scene", process=False, skip_materials=path.suffix.lower() != ".glb")
        meshes = [part for part in scene.dump() if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    except Exception as error:  # trimesh propagates its parsers' exceptions
        raise InputError(f"{path}: cannot be read as a mesh ({error})") from error
    if not meshes:
        raise InputError(f"{path}: contains no triangles")
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = np.vstack([mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=True)])
    vertices = np.vstack([mesh.vertices for mesh in meshes])
    if len(faces) > MAX_FACES:
        raise InputError(f"{path}: {len(faces):,} triangles exceed the limit of {MAX_FACES:,}; decimate it")
    if not np.isfinite(vertices).all() or faces.min() < 0 or faces.max() >= len(vertices):
        raise InputError(f"{path}: some vertices are missing or are not finite numbers")
    uvs = [np.asarray(getattr(mesh.visual, "uv", None), float) for mesh in meshes]
    has_uvs = all(uv.shape == (len(m.vertices), 2) and np.isfinite(uv).all() for uv, m in zip(uvs, meshes, strict=True))
    return vertices, faces, np.vstack(uvs) if has_uvs else None
