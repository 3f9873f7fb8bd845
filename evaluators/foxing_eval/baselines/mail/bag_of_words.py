"""Standard spam filters on the words of the subject and the body."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from foxing.core import Array
from foxing_eval.baselines.mail.criteria import TokenizedMessage


def make_naive_bayes() -> Any:
    return make_pipeline(
        FunctionTransformer(_tokenize_messages), CountVectorizer(analyzer=list, binary=True), MultinomialNB(alpha=0.1)
    )


def make_linear_svm() -> Any:
    words = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    return make_pipeline(
        FunctionTransformer(_tokenize_messages), words, LinearSVC(class_weight="balanced", random_state=0)
    )


class SpamProbabilityEstimator(BaseEstimator):  # type: ignore[misc]
    """Wraps a ham/spam classifier so that `predict`, which the harness calls, returns the probability of spam."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def fit(self, X: Sequence[bytes], y: Sequence[str]) -> Self:
        if sorted(set(y)) != ["ham", "spam"]:
            raise ValueError("the training mail must hold both spam and ham")
        self.fitted_ = clone(self.classifier).fit(X, y)
        return self

    def predict(self, X: Sequence[bytes]) -> Array:
        probabilities: Array
        if hasattr(self.fitted_, "decision_function"):
            probabilities = expit(self.fitted_.decision_function(X))
        elif hasattr(self.fitted_, "predict_log_proba"):  # naive Bayes probabilities round to 0 and 1, and would tie
            probabilities = expit(np.arcsinh(np.diff(self.fitted_.predict_log_proba(X))[:, 0]))
        else:
            probabilities = self.fitted_.predict_proba(X)[:, 1]
        return probabilities


def _tokenize_messages(messages: Sequence[bytes]) -> list[list[str]]:
    return [TokenizedMessage(raw).words for raw in messages]
