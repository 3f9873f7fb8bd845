"""Predicts each binariser's error on a page without ground truth, to select one (after Rabeux et al. 2013)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from foxing.core import Array, to_grey
from foxing_eval.baselines.thresholds import Otsu, Sauvola
from foxing_eval.metrics.binary import binarisation


@dataclass(frozen=True)
class ErrorPredictor:
    """Ridge regression on features of a page's ink, degradation and paper layers. Call it with pages and ink masks."""

    binarisers: Mapping[str, Callable[[Array], Array]] = field(
        default_factory=lambda: {"otsu": Otsu(), "sauvola": Sauvola()}
    )
    task = "binarisation"
    measure = "error of the predicted 1 − F"

    def __call__(self, images: Sequence[Array], masks: Sequence[Array]) -> "FittedErrorPredictor":
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        errors = [self.compute_errors(image, mask) for image, mask in zip(images, masks, strict=True)]
        model = make_pipeline(StandardScaler(), Ridge(3.0)).fit([_compute_features(image) for image in images], errors)
        return FittedErrorPredictor(list(self.binarisers), model)

    def compute_errors(self, image: Array, mask: Array) -> list[float]:
        """Return each binariser's 1 − F on `image`, against the ground truth `mask`."""
        return [1 - binarisation(mask, binariser(image)).f_measure / 100 for binariser in self.binarisers.values()]

    def error(self, predictor: "FittedErrorPredictor", image: Array, mask: Array) -> float:
        """Return the mean absolute error of `predictor` on one page. The retraining protocol calls this by name."""
        return float(np.abs(np.subtract(list(predictor(image).values()), self.compute_errors(image, mask))).mean())


@dataclass(frozen=True)
class FittedErrorPredictor:
    names: list[str]
    model: Any

    def __call__(self, image: Array) -> dict[str, float]:
        errors = np.clip(self.model.predict([_compute_features(image)]).ravel(), 0, 1)
        return dict(zip(self.names, errors.tolist(), strict=True))

    def select_binariser(self, image: Array) -> str:
        """Return the name of the binariser with the lowest predicted error on `image`."""
        errors = self(image)
        return min(errors, key=errors.__getitem__)


def _compute_features(image: Array) -> list[float]:
    """Cluster the intensities into ink, degradation and paper by k-means, and describe the three layers."""
    page = to_grey(image)
    counts = np.bincount(page.ravel(), minlength=256) + 1e-6
    intensities = np.arange(256)
    quantiles = np.searchsorted(np.cumsum(counts), np.multiply((0.01, 0.6), counts.sum()))
    means = np.linspace(quantiles[0], quantiles[1], 3)
    for _ in range(20):
        layers = np.abs(intensities[:, None] - means).argmin(1)
        sizes = np.bincount(layers, counts, 3) + 1e-6
        means = np.bincount(layers, counts * intensities, 3) / sizes
    contrast = max(means[2] - means[0], 1)
    deviations = np.sqrt(np.bincount(layers, counts * (intensities - means[layers]) ** 2, 3) / sizes) / contrast
    layer = layers[page]
    component_count, labels = cv2.connectedComponents((layer < 2).view(np.uint8))
    has_ink = np.bincount(labels[layer == 0], minlength=component_count) > 0
    isolated_fraction = float((~has_ink[labels[layer == 1]]).sum() / sizes[1])  # degradation not connected to ink
    fractions = [sizes[0] / counts.sum(), sizes[1] / (sizes[0] + sizes[1])]
    return [contrast / 255, (means[1] - means[0]) / contrast, *deviations, *fractions, isolated_fraction]
