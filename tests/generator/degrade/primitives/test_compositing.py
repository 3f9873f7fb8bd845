"""The compositing kernel."""

import numpy as np
import pytest

from foxing.degrade.primitives.compositing import blend_linear


@pytest.mark.parametrize("shape", [(40, 1100), (40, 37, 3)])
def test_blend_linear_matches_its_formula(shape):
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=shape, dtype=np.uint8)
    amount = rng.integers(256, size=shape[:2], dtype=np.uint8)
    scale, offset = ([-0.9, 0.2, 0.5], [200, -70, 9]) if len(shape) == 3 else (-0.9, 200)
    alpha = (amount.reshape(*shape[:2], *[1] * (len(shape) - 2)) - 30.0) / 255
    expected = np.clip(image + alpha * (np.multiply(scale, image) + offset), 0, 255)
    assert np.abs(blend_linear(image, amount, scale, offset, zero=30) - expected).max() < 0.51
