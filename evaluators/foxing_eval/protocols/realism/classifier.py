"""The classifier two-sample test (Lopez-Paz and Oquab 2017), cross-validated by page.

The classifier is kernel ridge regression. Its predictions are linear in the labels, so one matrix inverse serves every
fold and every permutation.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import pdist, squareform

from foxing.core import Array

_RIDGE = 1.0
# Of the pages. A larger group of similar pages is the collection itself, and is not held out.
_MAX_HELD_OUT_FRACTION = 0.7


def compute_page_accuracies(
    features: Sequence[Array], sources: Sequence[str], labels: Array, similarity: Array | None = None
) -> Array:
    """Return permutations × pages: the accuracy on each page's patches, with the page's source held out.

    Args:
        features: For each page, a matrix with one row for each patch.
        sources: The source id of each page.
        labels: Permutations × pages; True is real.
        similarity: Pages × pages; True if two pages are of one type. In a mixed collection, similar pages with the
            opposite label would bias the classifier, so they are held out too. The same rule applies to every
            permutation, which keeps the test exact.
    """
    rows = np.concatenate(features)
    pages = np.repeat(np.arange(len(features)), [len(page_features) for page_features in features])
    squared_distances = pdist((rows - rows.mean(0)) / (rows.std(0) + 1e-9), "sqeuclidean")
    inverse = np.linalg.inv(
        np.exp(-squareform(squared_distances) / (np.median(squared_distances) + 1e-9)) + _RIDGE * np.eye(len(rows))
    )
    same_source = np.equal.outer(sources, sources)
    accuracies = np.empty(labels.shape)

    def score_folds(folds: Array, only_mixed: bool) -> None:
        for test_pages in np.unique(folds, axis=0):
            if only_mixed and test_pages.mean() > _MAX_HELD_OUT_FRACTION:
                continue
            permutations = (
                _has_both_classes(labels[:, test_pages]) & _has_both_classes(labels[:, ~test_pages])
                if only_mixed
                else np.s_[:]
            )
            test_rows = test_pages[pages]
            training_labels = labels[permutations][:, ~test_pages]
            # The influence of each training page on each held-out patch, from the inverse of a partitioned matrix.
            members = (pages[:, None] == np.flatnonzero(~test_pages)).astype(float)
            influences = -np.linalg.solve(inverse[np.ix_(test_rows, test_rows)], inverse[test_rows] @ members)
            real, synthetic = (
                mask / np.maximum(mask.sum(1, keepdims=True), 1) for mask in (training_labels, ~training_labels)
            )
            # both classes have equal weight, regardless of their page counts
            scores = (real - synthetic) @ influences.T
            for page in np.flatnonzero((folds == test_pages).all(1)):
                real_fraction = (np.sign(scores[:, pages[test_rows] == page].round(12)).mean(1) + 1) / 2
                accuracies[permutations, page] = np.where(labels[permutations, page], real_fraction, 1 - real_fraction)

    score_folds(same_source, only_mixed=False)
    if similarity is not None:
        score_folds(similarity @ same_source, only_mixed=True)
    return accuracies


def _has_both_classes(labels: Array) -> Array:
    return np.asarray(labels.any(1) & ~labels.all(1))


def compute_balanced_accuracy(accuracies: Array, labels: Array) -> Array:
    """For each permutation of `labels`, return the mean of the two classes' `accuracies`. Chance level is 0.5."""
    mean: Array = ((accuracies * labels).sum(1) / labels.sum(1) + (accuracies * ~labels).sum(1) / (~labels).sum(1)) / 2
    return mean
