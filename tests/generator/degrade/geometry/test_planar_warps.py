"""The planar warps."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.samples import count_pixels_outside, make_box_polygon, make_typeset_page
from foxing import Region, Sample
from foxing.degrade import Elastic, LineWarp, Perspective, Skew
from foxing.geometry.lattice import create_lattice_warp

WARPS = ["rotation", "skew", "perspective", "elastic", "line_warp"]


def transform_keypoints(degradation, points, size=(400, 300), seed=1):
    return degradation(Sample(np.zeros(size[::-1], np.uint8), keypoints=points), seed=seed).keypoints


def test_skew_is_a_shear():
    top, bottom = transform_keypoints(Skew(angle=45), [[200, 100], [200, 200]])
    assert top - bottom == pytest.approx([100, -100])
    left, right = transform_keypoints(Skew(angle=45, along="y"), [[100, 150], [200, 150]])
    assert right - left == pytest.approx([100, -100])


def test_perspective_matches_opencv_projection():
    corners = make_box_polygon(0, 0, 400, 300)
    projected = transform_keypoints(Perspective(tilt=30, heading=90, distance=1.5), corners)
    flat = np.column_stack([corners - (200, 150), np.zeros(4)])
    expected = cv2.projectPoints(flat, np.radians([-30.0, 0, 0]), np.array([0, 0, 600.0]), np.eye(3), None)[0][:, 0]
    assert projected - projected[0] == pytest.approx(
        (expected - expected[0]) * np.ptp(projected[:, 0]) / np.ptp(expected[:, 0]), 1e-4
    )


def test_lattice_warp_is_bilinear_and_point_transform_is_its_inverse():
    shifts = np.random.default_rng(0).uniform(-3, 3, (2, 5, 7))
    warp = create_lattice_warp(shifts, (120, 90))
    (y, x) = np.mgrid[:90, :120] + 0.5
    expected = [ndimage.map_coordinates(axis, [y / 90 * 4, x / 120 * 6], order=1) for axis in shifts] + np.array([x, y])
    assert np.abs(warp.grid + 0.5 - expected).max() < 1e-4
    assert (
        np.abs(warp.transform_points(expected.reshape(2, -1).T)[0] - np.column_stack([x.ravel(), y.ravel()])).max()
        < 1e-3
    )


def test_elastic_matches_strain_and_is_invertible():
    for strain in (0.05, 0.2):
        x, y = Elastic(strain=strain).distort((800, 600), np.random.default_rng(1)).warp.grid
        (xy, xx) = np.gradient(x)
        (yy, yx) = np.gradient(y)
        assert (xx * yy - xy * yx).min() > 0.1
        assert strain > 0.1 or np.std(xx) == pytest.approx(strain, rel=0.3)


def test_wave_is_a_sinusoid_of_given_amplitude():
    x = np.linspace(0, 400, 200, endpoint=False)
    points = transform_keypoints(
        LineWarp(shape="wave", waves=2, amplitude=0.05), np.column_stack([x, np.full(200, 150)])
    )
    assert points[:, 0] == pytest.approx(x)
    assert np.abs(np.fft.rfft(points[:, 1]))[1:5] / 100 == pytest.approx([0, 10, 0, 0], abs=0.02)


@pytest.mark.parametrize("name", WARPS)
@pytest.mark.parametrize("size", [(1000, 64), (200, 32), (300, 400)])
def test_border_points_stay_in_frame(name, size):
    edge = np.linspace((0, 0), (size[0], 0), 40), np.linspace((0, 0), (0, size[1]), 40)
    points = np.vstack([*edge, size - edge[0], size - edge[1]])
    for seed in range(8):
        assert np.isfinite(transform_keypoints(foxing.degradation(name, level=5), points, size, seed)).all()


@pytest.mark.parametrize("name", WARPS)
def test_long_bar_stays_in_its_polygon(name):
    image = np.full((600, 2200), 255, np.uint8)
    image[200:242, 100:2100] = 0
    warped = foxing.degradation(name, level=5)(
        Sample(image, regions=[Region("line", make_box_polygon(100, 200, 2100, 242))]), seed=5
    )
    ys, xs = np.nonzero((warped.image < 128) & ~ndimage.binary_erosion(warped.image < 128))
    assert count_pixels_outside(warped.regions[0].polygon, xs.tolist(), ys.tolist(), tolerance=0.25) == 0
    assert np.abs(np.subtract(warped.regions[0].box, (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1))).max() <= 1


def test_keypoint_order_is_preserved():
    points = np.random.default_rng(0).uniform(0, 300, (128, 2))
    for seed in range(100):
        transformed = transform_keypoints(foxing.degradation(WARPS[seed % 5], level=1), points, seed=seed)
        assert transformed.shape == (128, 2)
        assert np.hypot(*(transformed - points).T).max() < 15


def test_composed_warps_match_sequential_warps():
    composed = foxing.Pipeline(WARPS)(make_typeset_page(), seed=1)
    sequential = make_typeset_page()
    for name in WARPS:
        sequential = foxing.degradation(name)(sequential, seed=1)
    assert composed.text == sequential.text == make_typeset_page().text
    assert np.abs(composed.regions.polygons.compute_boxes() - sequential.regions.polygons.compute_boxes()).max() < 0.3
    assert np.abs(composed.image.astype(int) - sequential.image).mean() < 4
