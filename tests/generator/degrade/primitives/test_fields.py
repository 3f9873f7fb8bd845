"""The statistics of the random fields."""

import cv2
import numpy as np
import pytest
from scipy import stats

from foxing.degrade.primitives.fields import render_noise, sample_noise_offsets, sample_smooth_field


def test_noise_mean_matches_opencv_resize():
    rng = np.random.default_rng(0)
    field = rng.random((7, 9), np.float32)
    assert (
        np.abs(
            render_noise(field, (1300, 90), sample_noise_offsets(rng), 2) - 255 * cv2.resize(field, (1300, 90))
        ).max()
        < 0.51
    )


@pytest.mark.parametrize("texture", ["grain", "mottle", "fibres", "paper"])
def test_noise_has_requested_deviation_and_low_autocorrelation(texture):
    grain = (
        render_noise(
            0.5, (2400, 1200), sample_noise_offsets(np.random.default_rng(1)), 2, additive=0.05, texture=texture
        )
        / 255
        - 0.5
    )
    assert (grain.mean(), grain.std()) == pytest.approx((0, 0.05), abs=0.003)
    autocorrelation = np.fft.irfft2(np.abs(np.fft.rfft2(grain)) ** 2) / np.square(grain).sum()
    assert autocorrelation[100:-100].max() < 0.5
    assert autocorrelation[:, 100:-100].max() < 0.5


def test_smooth_field_is_standard_normal():
    values = np.ravel(
        [sample_smooth_field((900, 900), (30, 30), 60, np.random.default_rng(seed)) for seed in range(40)]
    )
    assert stats.kstest(values, "norm").statistic < 0.03
