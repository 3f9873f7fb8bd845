"""Kanungo's noise, compared with its published formula."""

import numpy as np
import pytest
from scipy import ndimage

import foxing
from fixtures.samples import make_typeset_page
from foxing.degrade.ink.kanungo import KanungoNoise, apply_kanungo_noise, sample_hash_keys


def apply_noise(ink, seed, alpha0=0, alpha=1, beta0=0, beta=1, eta=0, k=0):
    noise = KanungoNoise(alpha0=alpha0, alpha=alpha, beta0=beta0, beta=beta, eta=eta, k=k)
    return apply_kanungo_noise(ink, noise, sample_hash_keys(ink.shape, np.random.default_rng(seed)))


@pytest.mark.parametrize(("alpha", "beta", "eta"), [(0.5, 1.5, 0), (0.05, 0.02, 0.01)])
def test_flip_rates_match_the_formula(alpha, beta, eta):
    ink = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1500, 1500)), 9) > 0
    flipped = apply_noise(ink, seed=1, alpha0=0.8, alpha=alpha, beta0=0.5, beta=beta, eta=eta) != ink
    for mask, scale, decay in ((ink, 0.8, alpha), (~ink, 0.5, beta)):
        squares = np.round(ndimage.distance_transform_edt(mask) ** 2)
        for square in (1, 2, 4, 5, 8, 9, 25, 50):
            flips = flipped[squares == square]
            probability = scale * np.exp(-decay * square) + eta
            assert flips.mean() == pytest.approx(probability, abs=4 * np.sqrt(probability / len(flips)) + 1e-4)


def test_flips_are_independent_of_their_neighbours():
    flips = apply_noise(np.zeros((1000, 1000), bool), seed=0, eta=0.5)
    squares = flips[1:, 1:] ^ flips[:-1, 1:] ^ flips[1:, :-1] ^ flips[:-1, :-1]
    for pattern in (flips[1:] ^ flips[:-1], flips[:, 1:] ^ flips[:, :-1], squares):
        assert pattern.mean() == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize(("k", "disk"), [(2, np.ones((2, 2))), (3, ndimage.generate_binary_structure(2, 1))])
def test_closing_matches_scipy(k, disk):
    ink = np.random.default_rng(0).random((60, 80)) < 0.3
    expected = ndimage.binary_closing(np.pad(ink, 5), disk)[5:-5, 5:-5]
    assert np.array_equal(apply_noise(ink, seed=0, k=k), expected)


def test_higher_level_contains_flips_of_lower_level():
    clean = foxing.degradation("kanungo", alpha0=0, beta0=0, eta=0, k=0)(make_typeset_page(), seed=3).image
    low, high = (
        foxing.degradation("kanungo", level=level, k=0)(make_typeset_page(), seed=3).image != clean for level in (2, 4)
    )
    assert set(np.unique(clean)) == {0, 255}
    assert low.any()
    assert not (low & ~high).any()
