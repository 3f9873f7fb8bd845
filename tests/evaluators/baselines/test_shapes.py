from functools import cache

import cv2
import numpy as np
import pytest

from fixtures.symbol_data import SYMBOL_NAMES, render_symbol_image
from foxing_eval.baselines import Art, BagOfPaths, FourierMellin, Radon, ShapeContext, Zernike
from foxing_eval.harness.descriptors import descriptor, make_distance_function

SHAPES = ("art", "shape_context", "zernike", "radon", "fourier_mellin", "bag_of_paths")
SYMBOL_SUBSET = SYMBOL_NAMES[::4]


@cache
def get_reference_features(name):
    return np.array([descriptor(name)(render_symbol_image(symbol_name)) for symbol_name in SYMBOL_SUBSET])


def to_normalised_points(image):
    ys, xs = np.nonzero(image == 0)
    points = xs - xs.mean() + 1j * (ys - ys.mean())
    return points / np.sqrt(np.mean(np.abs(points) ** 2))


def render_lines(*lines):
    return cv2.polylines(np.full((300, 300), 255, np.uint8), [np.reshape(line, (-1, 2)) for line in lines], False, 0, 5)


@pytest.mark.parametrize("name", SHAPES)
def test_invariance_to_translation_colour_and_mask_input(name):
    describe = descriptor(name)
    image = render_symbol_image(SYMBOL_SUBSET[3])
    tinted = np.where(image[..., None], np.uint8([230, 220, 190]), np.uint8([40, 30, 90]))
    for other in (np.pad(image, ((37, 0), (5, 90)), constant_values=255), tinted, image == 0):
        assert describe(other) == pytest.approx(get_reference_features(name)[3])


@pytest.mark.parametrize("pose", [{"rotation": 37}, {"rotation": 200}, {"scale": 0.6}, {"size": 500}], ids=str)
@pytest.mark.parametrize("name", SHAPES)
def test_robustness_to_rotation_and_scale(name, pose):
    describe = descriptor(name)
    table = np.array(
        [
            make_distance_function(describe.distance)(
                describe(render_symbol_image(symbol_name, **pose)), get_reference_features(name)
            )
            for symbol_name in SYMBOL_SUBSET
        ]
    )
    min_accuracy, max_distance_ratio = (0.8, 0.35) if name == "bag_of_paths" else (1, 0.15)  # chords of arcs vary
    assert np.mean(table.argmin(axis=1) == range(len(SYMBOL_SUBSET))) >= min_accuracy
    assert table.diagonal().mean() < max_distance_ratio * table.mean()


@pytest.mark.parametrize("name", SHAPES)
def test_blank_image_gives_zeros_and_sparse_ink_is_finite(name):
    image = np.full((40, 50), 255, np.uint8)
    assert np.array_equal(descriptor(name)(image), 0 * get_reference_features(name)[0])
    for index in ((3, 4), (39, 49), np.s_[20, :]):
        image[index] = 0
        assert np.isfinite(descriptor(name)(image)).all()


@pytest.mark.parametrize("radius", [70, 125])
def test_zernike_matches_mahotas(radius):
    mahotas = pytest.importorskip("mahotas")
    image = render_symbol_image("piano")
    expected = mahotas.features.zernike_moments(image == 0, radius, degree=12)
    assert Zernike(radius=radius)(image) == pytest.approx(expected, abs=1e-8)


def test_art_and_fourier_mellin_match_formulas():
    points = to_normalised_points(image := render_symbol_image("door"))
    rho = np.abs(points)
    theta = np.angle(points)
    art = [(2 * np.cos(np.pi * n * rho / 2) if n else 1) * np.exp(-1j * m * theta) for n in range(3) for m in range(12)]
    assert Art()(image) == pytest.approx(np.abs(np.mean(art, axis=1))[1:], abs=0.003)
    mellin = [rho ** (-1j * v) * np.exp(-1j * m * theta) for m in range(7) for v in range(-4, 5)]
    assert FourierMellin()(image) == pytest.approx(np.abs(np.mean(mellin, axis=1))[5:], abs=0.003)


def test_radon_of_ellipse_matches_closed_form():
    image = cv2.ellipse(np.full((300, 300), 255, np.uint8), (150, 150), (120, 70), 0, 0, 360, 0, -1)
    angles = np.pi * np.arange(50) / 50
    energies = 1 / np.hypot(120 * np.cos(angles), 70 * np.sin(angles))
    assert Radon(upright=True)(image) == pytest.approx(energies / energies.mean(), rel=0.02)


def test_shape_context_matches_reference_loop():
    image = render_symbol_image("door", 96)
    edge = (image == 0) & (cv2.dilate(image, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0)
    points = to_normalised_points(~edge)
    counts = np.zeros((5, 12))
    for point in points:
        offsets = (points - point) * abs(point) / point
        rings = np.clip(4 * np.log(np.abs(offsets) / 0.25 + 1e-9) / np.log(2.4 / 0.25), 0, 4)
        np.add.at(counts, (rings.round().astype(int), (np.angle(offsets) * 6 / np.pi).round().astype(int)), 1)
    actual = ShapeContext(rings=1)(image) ** 2
    assert actual.sum() == pytest.approx(1, rel=1e-3)
    assert np.corrcoef(actual, counts.ravel())[0, 1] > 0.95


def test_bag_of_paths_counts_on_simple_shapes():
    def count_paths(image):
        return {name: count for name, count in zip(BagOfPaths().names(), BagOfPaths()(image), strict=True) if count}

    square = {"segments": 4, "V square equal": 4, "P far equal": 2, "V-V": 4, "V-P": 8}
    assert count_paths(render_lines([50, 50, 250, 50, 250, 250, 50, 250, 50, 50])) == square | {
        "V quadrilaterals": 1,
        "touching quadrilaterals": 1,
    }
    assert count_paths(render_lines([50, 150, 250, 150], [150, 50, 150, 250])) == {"segments": 2, "X square equal": 1}
    assert count_paths(render_lines([30, 100, 270, 100], [150, 100, 150, 240])) == {"segments": 2, "Y square unlike": 1}
    assert count_paths(render_lines([50, 240, 250, 240, 150, 67, 50, 240]))["V triangles"] == 1
