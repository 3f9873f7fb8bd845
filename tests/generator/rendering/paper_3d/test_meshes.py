import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import foxing
from fixtures.samples import make_dot_grid, make_typeset_page, measure_dot_errors, require_public_data
from foxing.degrade import Paper3D


def make_arch_mesh(holes=False):
    """Return the vertices, faces and UVs of a 0.7 × 1 sheet bent to radius 1, in millimetres and rotated."""
    u, v = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 30), np.linspace(0, 1, 40)))
    points = np.column_stack([np.sin(0.7 * (u - 0.5)), v, np.cos(0.7 * (u - 0.5))])
    a = (np.arange(39)[:, None] * 30 + np.arange(29)).ravel()
    faces = np.column_stack([a, a + 1, a + 31, a, a + 31, a + 30]).reshape(-1, 3)
    faces = np.delete(faces, [700, 701, 702, 1300], axis=0) if holes else faces
    return Rotation.from_rotvec([0.9, -2, 0.4]).apply(points * 297) + 1000, faces, np.column_stack([u, v])


def apply_mesh(path, **parameters):
    blank = foxing.Sample(np.full((500, 350), 200, np.uint8))
    return Paper3D(mesh=path, camera="flatbed", maps="depth", **parameters)(blank, seed=0)


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [("obj", "uv"), ("glb", "uv"), ("ply", "uv"), ("obj", "none"), ("ply", "holes"), ("stl", "none"), ("obj", "atlas")],
)
def test_level_3_preserves_mesh_shape(tmp_path, suffix, layout):
    points, faces, uv = make_arch_mesh(holes=layout == "holes")
    if layout == "atlas":
        points = points[faces].reshape(-1, 3)
        faces = np.arange(faces.size).reshape(-1, 3)
        uv = np.random.default_rng(0).random((len(points), 2))
    visual = trimesh.visual.TextureVisuals(uv=uv) if layout in ("uv", "atlas") else None
    trimesh.Trimesh(points, faces, visual=visual, process=False).export(tmp_path / f"arch.{suffix}")
    sample = apply_mesh(tmp_path / f"arch.{suffix}")
    metrics = sample.history[0].values["measures"]
    assert metrics["relief"] == pytest.approx(1 - np.cos(0.35), rel=0.04)
    assert metrics["mean_strain"] < 0.002
    assert sample.maps["depth"][250, 175] < sample.maps["depth"][250, 20]  # the outside of the arch faces the camera


def test_other_levels_scale_the_relief_and_record_the_strain(tmp_path):
    trimesh.Trimesh(*make_arch_mesh()[:2]).export(tmp_path / "arch.stl")
    low, unscaled, high = (apply_mesh(tmp_path / "arch.stl", level=n).history[0].values["measures"] for n in (1, 3, 5))
    assert [low["relief"], high["relief"]] == pytest.approx(
        [unscaled["relief"] / 3, unscaled["relief"] * 5 / 3], rel=0.01
    )
    assert high["mean_strain"] > 0.01


@pytest.mark.parametrize("part", [False, True])
@pytest.mark.parametrize("level", [1, 3, 5])
def test_keypoints_match_dot_centroids_on_scanned_mesh(level, part):
    errors = measure_dot_errors(
        Paper3D(mesh=require_public_data("mesh/1_1.obj"), part=part, level=level)(make_dot_grid(1240, 1754), seed=1)
    )
    assert errors.mean() < 0.1
    assert np.percentile(errors, 99) < 0.5


def test_validation_reports_every_invalid_mesh(tmp_path):
    trimesh.creation.icosphere().export(tmp_path / "ball.stl")
    (tmp_path / "empty.obj").write_text("# nothing\n")
    (tmp_path / "junk.glb").write_bytes(b"not a mesh")
    with pytest.raises(foxing.InputError) as raised:
        Paper3D(mesh=tmp_path).validate_inputs()
    assert [message.partition(": ")[0] for message in raised.value.faults] == sorted(map(str, tmp_path.iterdir()))
    with pytest.raises(foxing.InputError, match="no such file"):
        Paper3D(mesh=tmp_path / "gone.obj")(make_typeset_page())
