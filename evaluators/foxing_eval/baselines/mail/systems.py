"""The mail filters as registered systems."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from foxing.core import OneOrMany
from foxing_eval.harness import System


class MailFilterSystem(System):
    """Filters mail by its headers, words, compound terms, layout, discourse, syntax, pronouns and tenses."""

    name: ClassVar[str] = "mail_filter"
    task: ClassVar[str] = "mail"

    criteria: OneOrMany[Literal["headers", "words", "compounds", "layout", "discourse", "syntax", "enunciation"]] = ()
    """Default: all."""
    compound_weight: float | None = Field(default=None, gt=0)
    """The weight of compound terms, where words have weight 1."""
    network: bool = True
    """Whether rare words are mapped to co-occurring words of the profiles."""
    profiles: Literal["margin", "centroid"] = "margin"
    """A class's profile is the normal of a linear SVM, or the mean of its messages."""

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.mail.bag_of_words import SpamProbabilityEstimator
        from foxing_eval.baselines.mail.classifier import MailFilter

        weights = self.compound_weight and {"compounds": self.compound_weight}
        return SpamProbabilityEstimator(
            MailFilter(self.criteria or None, weights or None, None, self.network, self.profiles)
        )


class MailBayesSystem(System):
    """Filters mail by naive Bayes on its words."""

    name: ClassVar[str] = "mail_bayes"
    task: ClassVar[str] = "mail"

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.mail.bag_of_words import SpamProbabilityEstimator, make_naive_bayes

        return SpamProbabilityEstimator(make_naive_bayes())


class MailSvmSystem(System):
    """Filters mail by a linear SVM on the TF-IDF of its words."""

    name: ClassVar[str] = "mail_svm"
    task: ClassVar[str] = "mail"

    def build_estimator(self) -> Any:
        from foxing_eval.baselines.mail.bag_of_words import SpamProbabilityEstimator, make_linear_svm

        return SpamProbabilityEstimator(make_linear_svm())
