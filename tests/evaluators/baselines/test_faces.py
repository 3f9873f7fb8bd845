import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import foxing
from foxing_eval.harness.descriptors import descriptor

DIGITS = load_digits()
IMAGES = (DIGITS.images[:500] * 15).astype(np.uint8)
LABELS = DIGITS.target[:500]


def fit_descriptor(name, images=IMAGES, labels=LABELS):
    return descriptor(name, width=images.shape[2], height=images.shape[1]).fitted(images, labels)


def test_eigenfaces_are_principal_components():
    describe = fit_descriptor("eigenfaces:components=6")
    expected = PCA(6).fit_transform(IMAGES.reshape(500, -1) / 255)
    assert pdist([describe(image) for image in IMAGES[:40]]) == pytest.approx(pdist(expected[:40]), rel=1e-3)


def test_fisherfaces_match_scikit_learn():
    describe = fit_descriptor("fisherfaces:components=20")
    reduced = PCA(20).fit_transform(IMAGES.reshape(500, -1))
    actual = [describe(image) for image in IMAGES]
    expected = LinearDiscriminantAnalysis().fit_transform(reduced, LABELS)
    assert np.abs(np.corrcoef(actual, expected, rowvar=False).diagonal(9)).min() > 0.99


def test_discriminant_axes_match_class_difference():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    column_axis, row_axis = (axis / np.linalg.norm(axis) for axis in (rng.normal(size=6), rng.normal(size=9)))
    images = (rng.normal(110, 8, (400, 6, 9)) + 60 * labels[:, None, None] * np.outer(column_axis, row_axis)).astype(
        np.uint8
    )
    rows, columns, both = (
        fit_descriptor(name, images, labels).parts[0]
        for name in ("lda_2d:axes=1", "lda_2d:axes=1,by=columns", "bilinear:axes=1")
    )
    assert (
        np.abs(
            [row_axis @ rows.right, columns.left @ column_axis, row_axis @ both.right, both.left @ column_axis]
        ).min()
        > 0.97
    )


@pytest.mark.parametrize("name", ["eigenfaces", "fisherfaces", "lda_2d", "lda_2d:by=columns", "bilinear", "modular"])
def test_descriptor_accuracy_and_single_image_classes(name):
    describe = fit_descriptor(name, IMAGES[::2], LABELS[::2])
    gallery, queries = ([describe(image) for image in IMAGES[start::2]] for start in (0, 1))
    assert np.mean(LABELS[::2][cdist(queries, gallery).argmin(axis=1)] == LABELS[1::2]) > 0.85
    assert np.isfinite(fit_descriptor(name, IMAGES[:10], LABELS[:10])(np.dstack([IMAGES[11]] * 3))).all()
    with pytest.raises(foxing.InputError, match="must be fitted first"):
        descriptor(name)(IMAGES[0])
