import cv2
import numpy as np
import pytest

import foxing
from fixtures.samples import make_typeset_page
from foxing.degrade import Paper3D, Rotation
from foxing.rendering.paper_3d.catalogue import load_catalogue
from foxing.rendering.paper_3d.metrics import measure_distortion
from foxing.rendering.paper_3d.rasterizer import TriangleLocator, rasterise_triangles
from foxing.rendering.paper_3d.shapes import BendProfile
from foxing.rendering.paper_3d.sheet import Sheet

EVERY_SHAPE = {"gutter": 40, "curl": 30, "letter_fold": 15, "dog_ear": 0.12, "cockle": 2, "crumple": 2.5}


def compute_strains(sheet):
    a, b = np.unique(np.sort(sheet.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0).T
    flat, bent = (np.linalg.norm(positions[a] - positions[b], axis=1) for positions in (sheet.flat, sheet.points))
    return np.abs(bent / flat - 1)


@pytest.mark.parametrize("size", [(2480, 3508), (3508, 2480), (1000, 64)])
@pytest.mark.parametrize(
    "parameters", [*({"sheet": name, "level": 5} for name in load_catalogue()), EVERY_SHAPE], ids=str
)
def test_edge_strain_is_bounded(parameters, size):
    for seed in range(5):
        sheet = Paper3D(**parameters).sample_view(size, np.random.default_rng(seed))[0].sheet
        strain = compute_strains(sheet)
        assert strain.mean() < 0.005
        assert np.percentile(strain, 99) < 0.02
        assert measure_distortion(sheet)["mean_strain"] == pytest.approx(strain.mean(), abs=1e-5)


def test_cylinder_metrics_match_closed_form():
    sheet = Sheet.from_grid(np.linspace(0, 1, 200), np.linspace(0, 0.5, 20))
    arc = BendProfile.from_angle_function(
        np.array([1, 0.5]), np.array([1.0, 0]), lambda fraction: fraction
    )  # radius 1, one radian
    metrics = measure_distortion(sheet.replace_points(arc.bend_points(sheet.points)))
    assert metrics["relief"] == pytest.approx(1 - np.cos(1), abs=1e-4)
    assert metrics["mean_slope"] == pytest.approx(np.degrees(0.5), abs=0.01)
    assert metrics["curvature"] == pytest.approx(1, rel=0.01)
    assert metrics["crease_length"] == 0
    assert np.ravel(metrics["where"]) == pytest.approx(1 / 9, abs=0.02)


def test_dog_ear_metrics_match_closed_form():
    square = foxing.Sample(np.full((600, 600), 200, np.uint8))
    metrics = Paper3D(dog_ear=0.3, camera="flatbed", gutter_side="left")(square, seed=0).history[0].values["measures"]
    assert metrics["crease_length"] == pytest.approx(0.3 * np.sqrt(2), rel=0.15)
    assert metrics["hidden_share"] == pytest.approx(0.3**2, rel=0.15)  # the flap and the equal area beneath it
    assert np.sum(metrics["where"], axis=0)[2] > 0.9


def test_higher_level_scales_the_same_relief():
    low, high = (
        Paper3D(sheet="crumple", level=n, tilt=0).sample_view((700, 1000), np.random.default_rng(1))[0] for n in (2, 4)
    )
    assert np.corrcoef(low.sheet.points[:, 2], high.sheet.points[:, 2])[0, 1] > 0.999
    assert np.ptp(high.sheet.points[:, 2]) > 1.5 * np.ptp(low.sheet.points[:, 2])


@pytest.mark.parametrize("camera", ["pinhole", "flatbed"])
def test_a_flat_sheet_keeps_its_grey_values(camera):
    assert np.array_equal(
        Paper3D(gutter=0, tilt=0, camera=camera)(make_typeset_page(), seed=1).image, make_typeset_page().image
    )


def test_shading_matches_blinn_phong():
    model = Paper3D(
        cockle=6, camera="flatbed", light_azimuth=90, light_elevation=50, maps=["normals", "shading", "depth"]
    )
    maps = model(foxing.Sample(np.full((500, 400), 200, np.uint8)), seed=0).maps
    light = np.array([0, -np.cos(np.radians(50)), np.sin(np.radians(50))])
    half = np.add(light, (0, 0, 1)) / np.linalg.norm(np.add(light, (0, 0, 1)))
    expected = 0.01 + 0.81 * maps["normals"] @ light + 0.16 * (maps["normals"] @ half) ** 6
    ratio = (maps["shading"] / expected)[20:-20, 20:-20][(maps["depth"] < np.nanmedian(maps["depth"]))[20:-20, 20:-20]]
    assert ratio.std() / ratio.mean() < 0.005
    assert np.nanstd(expected) > 0.03


def test_the_rasteriser_is_barycentric_interpolation_without_gaps():
    rng = np.random.default_rng(0)
    sheet = Sheet.from_grid(np.linspace(0, 60, 7), np.linspace(0, 40, 5)).add_crease(np.array([0.6, 0.8]), 31.0)
    corners = sheet.flat[sheet.faces]
    values = rng.random((len(sheet.flat), 1))[sheet.faces]
    xs, ys = np.meshgrid(np.arange(60) + 0.5, np.arange(40) + 0.5)
    centres = np.column_stack([xs.ravel(), ys.ravel()])
    expected = np.full(len(centres), np.nan)
    for triangle, value in zip(corners, values, strict=True):
        weights = np.linalg.solve(np.vstack([triangle.T, np.ones(3)]), np.vstack([centres.T, np.ones(len(centres))]))
        expected = np.where((weights >= -1e-9).all(0), value[:, 0] @ weights, expected)
    assert np.allclose(
        rasterise_triangles(corners, values, values[..., 0], (60, 40), np.nan).ravel(), expected, atol=1e-6
    )
    assert np.allclose(TriangleLocator(corners).interpolate_values(centres, values)[0].ravel(), expected)


@pytest.mark.parametrize("later_steps", [[], [Rotation(angle=6)]])
def test_dense_maps_reproduce_warped_and_flat_images(later_steps):
    model = Paper3D(sheet="old_book", lighting="none", backdrop=1, maps=["bend_map", "flatten_map", "flat"])
    sample = foxing.Pipeline([model, *later_steps])(make_typeset_page(), seed=2)
    flattened = cv2.remap(sample.image, sample.maps["flatten_map"] - 0.5, None, cv2.INTER_LINEAR)
    bent = cv2.remap(sample.maps["flat"], sample.maps["bend_map"] - 0.5, None, cv2.INTER_LINEAR)
    for actual, expected, name in (
        (flattened, make_typeset_page().image, "flatten_map"),
        (bent, sample.image, "bend_map"),
    ):
        is_visible = np.isfinite(sample.maps[name][..., 0])
        assert 0.6 < is_visible.mean() < 1
        assert np.corrcoef(actual[is_visible], expected[is_visible])[0, 1] > 0.975


def test_level_0_maps_describe_a_flat_page():
    sample = Paper3D(level=0, maps=["bend_map", "normals", "shading"])(make_typeset_page(), seed=0)
    assert np.array_equal(sample.image, make_typeset_page().image)
    assert np.allclose(sample.maps["bend_map"][7, 11], (11.5, 7.5), atol=1e-3)
    assert np.allclose(sample.maps["normals"], (0, 0, 1))
    assert np.allclose(sample.maps["shading"], 1)


def test_custom_sheet_file_is_loaded_and_validated(tmp_path):
    (tmp_path / "mine.toml").write_text("curl = { min = 20, max = 21 }")
    values = Paper3D(sheet=tmp_path / "mine.toml")(make_typeset_page(), seed=0).history[0].values
    assert (values["sheet"], round(values["curl"] - 0.5), values["gutter"]) == ("mine", 20, 0)
    (tmp_path / "bad.toml").write_text("crul = 3")
    with pytest.raises(foxing.InputError, match=r"bad.toml: crul: unknown key; did you mean 'curl'"):
        Paper3D(sheet=tmp_path / "bad.toml").validate_inputs()
