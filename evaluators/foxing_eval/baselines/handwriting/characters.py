"""A one-vs-one RBF SVM with probability estimates."""

import numpy as np
from scipy.special import expit
from sklearn.svm import SVC

from foxing.core import Array

_SIGMOID_SLOPE = 4.0  # of the sigmoid that maps a margin to a probability


class CharacterSvm:
    """Trained by libsvm on `rows` and `classes`. Inference uses matrix products, since libsvm takes 1 ms per node."""

    def __init__(self, rows: Array, classes: Array, cost: float = 8.0) -> None:
        self.gamma = float(0.5 / rows.var(0).sum())
        fitted = SVC(C=cost, gamma=self.gamma, tol=0.02, cache_size=400).fit(rows, classes)
        sign = -1 if len(fitted.classes_) == 2 else 1  # scikit-learn negates a binary SVM's coefficients
        self.classes: Array = fitted.classes_
        self._vectors = fitted.support_vectors_.astype(np.float32)
        self._weights = np.split(sign * fitted.dual_coef_.T.astype(np.float32), np.cumsum(fitted.n_support_)[:-1])
        self._squared_norms = (self._vectors**2).sum(1)
        self._intercepts = sign * fitted.intercept_

    def compute_margins(self, rows: Array) -> Array:
        """Return the margin for each pair of classes i < j. A positive margin favours i."""
        kernel = self._vectors @ (2 * self.gamma * rows.T)
        kernel -= self.gamma * self._squared_norms[:, None]
        kernel -= self.gamma * (rows**2).sum(1)
        blocks = np.split(
            np.exp(kernel, out=kernel), np.cumsum([len(class_weights) for class_weights in self._weights])[:-1]
        )
        sums = np.stack([weights.T @ block for weights, block in zip(self._weights, blocks, strict=True)])
        i, j = np.triu_indices(len(self.classes), 1)
        margins: Array = (sums[i, j - 1] + sums[j, i]).T + self._intercepts
        return margins

    def predict_proba(self, rows: Array) -> Array:
        return couple_probabilities(
            expit(_SIGMOID_SLOPE * self.compute_margins(rows)).clip(1e-4, 1 - 1e-4), len(self.classes)
        )


def couple_probabilities(pairwise: Array, count: int) -> Array:
    """Couple `pairwise` by Wu, Lin and Weng's second method: minimise Σ (r_ji p_i − r_ij p_j)², with Σ p = 1."""
    pairwise_matrix = np.zeros((len(pairwise), count, count))
    i, j = np.triu_indices(count, 1)
    pairwise_matrix[:, i, j] = pairwise
    pairwise_matrix[:, j, i] = 1 - pairwise
    quadratic_form = 1 - pairwise_matrix * pairwise_matrix.transpose(
        0, 2, 1
    )  # adding 1 keeps the minimiser and makes the form definite
    quadratic_form[:, np.arange(count), np.arange(count)] += (pairwise_matrix**2).sum(1)
    solution = np.linalg.solve(quadratic_form, np.ones((len(quadratic_form), count, 1)))[..., 0].clip(1e-12)
    probabilities: Array = solution / solution.sum(1, keepdims=True)
    return probabilities
