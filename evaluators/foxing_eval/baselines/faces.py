"""Linear projections learned from aligned images, such as faces."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field
from scipy.linalg import eigh

from foxing.core import Array, InputError, Sample, to_grey
from foxing_eval.harness import DescriptorFunction, LearnedDescriptor

_RIDGE = 1e-3  # fraction of the mean variance added to the within-class scatter, so one image per class suffices
_REGIONS = (
    (0, 1, 0, 1),
    (0, 0.55, 0, 1),
    (0.45, 1, 0, 1),
    (0, 1, 0, 0.55),
    (0, 1, 0.45, 1),
)  # top, bottom, left, right


@dataclass(frozen=True)
class WindowProjection:
    """Computes left·X·right, where X is a window of the image. If `left` is None, X is flattened to a row first."""

    left: Array | None
    right: Array
    window: tuple[slice, slice] = (slice(None), slice(None))

    def __call__(self, image: Array) -> Array:
        windowed = image[self.window]
        return np.ravel((windowed.ravel() if self.left is None else self.left @ windowed) @ self.right)


@dataclass(frozen=True)
class Projection:
    """A fitted descriptor: the concatenated projections of the centred image."""

    descriptor: "AlignedDescriptor"
    mean: Array
    parts: Sequence[WindowProjection]

    def __call__(self, image: Array) -> Array:
        centred = self.descriptor.preprocess_image(image) / 255 - self.mean
        return np.concatenate([part(centred) for part in self.parts])


class AlignedDescriptor(LearnedDescriptor):
    width: int = Field(default=46, ge=4, le=512)
    """The width to which greyscale images are resized."""
    height: int = Field(default=56, ge=4, le=512)
    """The height to which greyscale images are resized."""

    def preprocess_image(self, image: Array) -> Array:
        image = Sample(image).image
        grey_image = to_grey(image)
        return cv2.resize(grey_image, (self.width, self.height), interpolation=cv2.INTER_AREA)

    def fitted(self, images: Sequence[Array], labels: Sequence[Any]) -> DescriptorFunction:
        names, classes = np.unique(np.asarray(labels), return_inverse=True)
        if len(images) != len(labels) or len(names) < 2:
            raise InputError(f"{self.name}: needs a label for each image, and two classes or more")
        stack = np.array([self.preprocess_image(image) for image in images]) / 255
        mean = stack.mean(axis=0)
        return Projection(self, mean, self.fit_projections(stack - mean, classes))

    @abstractmethod
    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]: ...


class Eigenfaces(AlignedDescriptor):
    """The principal components of the pixels."""

    name: ClassVar[str] = "eigenfaces"

    components: int = Field(default=50, ge=1)
    """The maximum number of principal components."""

    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]:
        return [WindowProjection(None, _compute_principal_axes(images, self.components))]


class Fisherfaces(AlignedDescriptor):
    """Principal component analysis followed by linear discriminant analysis (LDA)."""

    name: ClassVar[str] = "fisherfaces"

    components: int = Field(default=50, ge=1)
    """The maximum number of principal components. It is raised to the number of classes if lower."""

    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]:
        count = classes.max() + 1
        axes = _compute_principal_axes(images, max(self.components, count))
        return [
            WindowProjection(
                None, axes @ _compute_discriminant_axes(images.reshape(len(images), 1, -1) @ axes, classes, count - 1)
            )
        ]


class Lda2D(AlignedDescriptor):
    """Two-dimensional LDA, which projects every row, or every column, of an image on the same axes."""

    name: ClassVar[str] = "lda_2d"

    by: Literal["rows", "columns"] = "rows"
    """Whether rows or columns are projected."""
    axes: int = Field(default=5, ge=1)
    """The maximum number of axes."""

    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]:
        if self.by == "rows":
            return [WindowProjection(np.eye(self.height), _compute_discriminant_axes(images, classes, self.axes))]
        return [WindowProjection(_compute_discriminant_axes(images.mT, classes, self.axes).T, np.eye(self.width))]


class Bilinear(AlignedDescriptor):
    """Bilinear discriminant analysis: alternating two-dimensional LDA on rows and on columns."""

    name: ClassVar[str] = "bilinear"

    axes: int = Field(default=8, ge=1)
    """The maximum number of axes in each dimension."""
    rounds: int = Field(default=3, ge=1, le=100)
    """The number of alternations."""

    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]:
        return [self._fit_window(images, classes, (slice(None), slice(None)))]

    def _fit_window(self, images: Array, classes: Array, window: tuple[slice, slice]) -> WindowProjection:
        windowed = images[:, *window]
        left = np.eye(windowed.shape[1])
        for _ in range(self.rounds):
            right = _compute_discriminant_axes(left @ windowed, classes, self.axes)
            left = _compute_discriminant_axes((windowed @ right).mT, classes, self.axes).T
        return WindowProjection(left, right, window)


class Modular(Bilinear):
    """Bilinear discriminant analysis of the whole image, and of its upper, lower, left and right parts."""

    name: ClassVar[str] = "modular"

    def fit_projections(self, images: Array, classes: Array) -> list[WindowProjection]:
        edges = np.round(np.multiply(_REGIONS, (self.height, self.height, self.width, self.width))).astype(int)
        return [self._fit_window(images, classes, np.s_[top:bottom, left:right]) for top, bottom, left, right in edges]


def _compute_principal_axes(images: Array, count: int) -> Array:
    from sklearn.utils.extmath import randomized_svd

    axes: Array = randomized_svd(images.reshape(len(images), -1), min(count, len(images) - 1), random_state=0)[2].T
    return axes


def _compute_discriminant_axes(images: Array, classes: Array, count: int) -> Array:
    """Return the `count` unit axes that maximise between-class over within-class scatter of the image rows."""
    means = np.array([images[classes == label].mean(axis=0) for label in range(classes.max() + 1)])[classes]
    between, within = (np.tensordot(part, part, ([0, 1], [0, 1])) for part in (means, images - means))
    ridge = _RIDGE * (between + within).diagonal().mean() or 1
    axes = eigh(between, within + ridge * np.eye(len(within)))[1][:, ::-1][:, :count]
    unit: Array = axes / np.linalg.norm(axes, axis=0)
    return unit
