"""The parameters that `foxing fit` sets: glare, chroma grain and fibre width."""

import cv2
import numpy as np
import pytest

import foxing


def compute_neighbour_correlation(plane):
    return np.corrcoef(plane[:, 1:].ravel(), plane[:, :-1].ravel())[0, 1]


def test_glare_is_a_second_wider_gaussian():
    edge = foxing.Sample(np.repeat([[0] * 50 + [250] * 50], 20, axis=0).astype(np.uint8))
    narrow_blur, wide_blur = (cv2.GaussianBlur(edge.image.astype(float), (0, 0), sigma) for sigma in (1.5, 6))
    assert foxing.degradation("defocus", sigma=1.5, glare=0.3)(edge).image == pytest.approx(
        0.7 * narrow_blur + 0.3 * wide_blur, abs=3
    )


def test_chroma_noise_can_be_uncorrelated_between_pixels():
    grey = foxing.Sample(np.full((200, 200, 3), 128, np.uint8))
    fine, coarse = (
        foxing.degradation("sensor_noise", size=1, blotch=blotch)(grey, 0).image.astype(int) for blotch in (0, 3.5)
    )
    assert (
        abs(compute_neighbour_correlation(fine[..., 0] - fine[..., 2]))
        < 0.1
        < 0.8
        < compute_neighbour_correlation(coarse[..., 0] - coarse[..., 2])
    )


def test_given_fibre_width_is_independent_of_page_size():
    degradation = foxing.degradation("paper_texture", fibre=2, cloudiness=0)
    small, large = (degradation(foxing.Sample(np.full((300, side), 200, np.uint8)), 0).image for side in (300, 3000))
    assert compute_neighbour_correlation(small) == pytest.approx(compute_neighbour_correlation(large), abs=0.03)
