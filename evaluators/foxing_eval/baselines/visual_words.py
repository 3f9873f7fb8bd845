"""A bag of visual words over rgSIFT (van de Sande et al. 2008)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import cv2
import numpy as np
from pydantic import Field

from foxing.core import Array, InputError, get_image_size, to_rgb
from foxing_eval.harness import DescriptorFunction, LearnedDescriptor
from foxing_eval.metrics.centroids import compute_squared_distances

_MAX_KEYPOINTS = 300  # the strongest keypoints per image
_MAX_TRAINING_DESCRIPTORS = 20_000  # local descriptors


class RgSift(LearnedDescriptor):
    """A histogram of visual words, from SIFT descriptors of the chromaticities r and g and of intensity."""

    name: ClassVar[str] = "rgsift"
    needs_classes: ClassVar[bool] = False

    words: int = Field(default=200, ge=2, le=5000)
    """The size of the dictionary, which k-means learns without class labels."""
    side: int = Field(default=192, ge=32, le=2048)
    """The longer side to which images are resized, in pixels."""

    def preprocess_image(self, image: Array) -> Array:
        scale = self.side / max(image.shape[:2])
        size = [max(8, round(side * scale)) for side in get_image_size(image)]
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        return to_rgb(image)

    def compute_local_descriptors(self, image: Array) -> Array:
        """Return 384 values for each keypoint of `image`: SIFT of r, g and intensity."""
        colours = self.preprocess_image(image).astype(np.float32) + 1
        sift = cv2.SIFT.create(_MAX_KEYPOINTS)
        total = colours.sum(axis=2)
        points, intensity_descriptors = sift.detectAndCompute((total / 3 - 1).round().astype(np.uint8), None)
        if not points:
            return np.empty((0, 384), np.float32)
        chromaticities = ((255 * colours[..., channel] / total).round().astype(np.uint8) for channel in (0, 1))
        return np.hstack(
            [*(sift.compute(chromaticity, points)[1] for chromaticity in chromaticities), intensity_descriptors]
        )

    def fitted(self, images: Sequence[Array], labels: Sequence[Any]) -> DescriptorFunction:
        from sklearn.cluster import KMeans

        rng = np.random.default_rng(0)
        quota = 1 + _MAX_TRAINING_DESCRIPTORS // len(images)
        descriptors = np.unique(
            np.concatenate([rng.permutation(self.compute_local_descriptors(image))[:quota] for image in images]), axis=0
        )
        if len(descriptors) < 2:
            raise InputError("features: rgsift finds no interest points in these images; try pixels")
        words = KMeans(min(self.words, len(descriptors)), max_iter=15, random_state=0).fit(descriptors).cluster_centers_

        def compute_histogram(image: Array) -> Array:
            counts = np.bincount(
                compute_squared_distances(self.compute_local_descriptors(image), words).argmin(axis=1),
                minlength=self.words,
            )
            frequencies: Array = counts / max(counts.sum(), 1)
            return frequencies

        return compute_histogram
