"""A trainable binariser."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, to_grey
from foxing.degrade import apply_gaussian_blur
from foxing.imaging import analyse_ink

_CHUNK_SIZE = 200_000  # pixels classified at a time, which bounds memory use


@dataclass(frozen=True)
class PixelClassifier:
    """Boosted trees on the darkness of each pixel and its neighbourhood. Call it with pages and their ink masks."""

    pixels: int = 6000
    """The number of pixels sampled from each page."""
    task = "binarisation"

    def __call__(self, images: Sequence[Array], masks: Sequence[Array]) -> "Binariser":
        from sklearn.ensemble import HistGradientBoostingClassifier

        rng = np.random.default_rng(0)
        rows = []
        labels = []
        for image, mask in zip(images, masks, strict=True):
            chosen = rng.integers(mask.size, size=self.pixels)
            rows.append(_compute_pixel_features(image)[:, chosen].T)
            labels.append(mask.ravel()[chosen])
        trees = HistGradientBoostingClassifier(learning_rate=0.25, max_iter=20, max_depth=4, early_stopping=False)
        return Binariser(trees.fit(np.vstack(rows), np.concatenate(labels)))


@dataclass(frozen=True)
class Binariser:
    trees: Any

    def __call__(self, image: Array) -> Array:
        features = _compute_pixel_features(image)
        chunks = [
            self.trees.predict(features[:, start : start + _CHUNK_SIZE].T)
            for start in range(0, features.shape[1], _CHUNK_SIZE)
        ]
        return np.concatenate(chunks).reshape(image.shape[:2])


def _compute_pixel_features(image: Array) -> Array:
    """Return features × pixels. Darkness is relative to the page's ink, so it is independent of absolute intensity."""
    page = to_grey(image).astype(np.float32)
    width = max(2.0, analyse_ink(image).stroke_width)
    paper = apply_gaussian_blur(
        cv2.dilate(apply_gaussian_blur(page, width / 2), np.ones((round(3 * width) | 1,) * 2, np.uint8)), 3 * width
    )
    darkness = 1 - page / np.maximum(paper, 1)
    low, high = np.percentile(darkness[::2, ::2], (50, 99)).tolist()
    darkness = (darkness - low) / max(high - low, 0.1)
    smoothed = apply_gaussian_blur(darkness, width / 4)
    peaks = (cv2.dilate(smoothed, np.ones((round(n * width) | 1,) * 2, np.uint8)) for n in (1.5, 5))
    gradient = cv2.magnitude(cv2.Sobel(smoothed, -1, 1, 0), cv2.Sobel(smoothed, -1, 0, 1)) * np.float32(width)
    features = [
        darkness,
        smoothed,
        smoothed - apply_gaussian_blur(darkness, width),
        gradient,
        *(smoothed / np.maximum(peak, 0.2) for peak in peaks),
    ]
    return np.stack(features).reshape(len(features), -1)
