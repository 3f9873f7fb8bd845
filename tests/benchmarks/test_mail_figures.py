"""The figures of docs/mail.md."""

import os
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from foxing_eval import evaluate
from foxing_eval.baselines.mail.classifier import MailFilter
from foxing_eval.mail.perturbations import PERTURBATIONS
from foxing_eval.protocols.robustness import curves
from foxing_eval.tasks.mail import Mail, compute_precision_at_recall

STEPS = {
    "words": "criteria=words,network=false",
    "compounds": "criteria=words+compounds,compound_weight=0.25,network=false",
    "weighted_compounds": "criteria=words+compounds,compound_weight=1,network=false",
    "all_criteria": "network=false",
    "network": "network=true",
}
SYSTEMS = {
    f"{profiles}_{name}": f"mail_filter:profiles={profiles},{keys}"
    for profiles in ("margin", "centroid")
    for name, keys in STEPS.items()
} | {"bayes": "mail_bayes", "svm": "mail_svm"}
SESSION_COUNT = 10
# Precision, recall and precision at 98.4% recall. The table gives only the last for centroid profiles.
EXPECTED_SCORES = {
    "margin_words": (0.598, 0.950, 0.436),
    "margin_compounds": (0.631, 0.950, 0.420),
    "margin_weighted_compounds": (0.747, 0.956, 0.508),
    "margin_all_criteria": (0.897, 0.974, 0.605),
    "margin_network": (0.901, 0.965, 0.475),
    "margin_feedback": (0.963, 0.982, 0.957),
    "centroid_words": (None, None, 0.278),
    "centroid_compounds": (None, None, 0.277),
    "centroid_weighted_compounds": (None, None, 0.286),
    "centroid_all_criteria": (None, None, 0.294),
    "centroid_network": (None, None, 0.295),
    "centroid_feedback": (None, None, 0.381),
    "bayes": (0.817, 0.918, 0.252),
    "svm": (0.841, 0.947, 0.453),
}
MARGINS = {
    "precision": 0.02,
    "recall": 0.02,
    "precision_at_recall": 0.08,
}  # one message can move the last by many points
EXPECTED_LEVEL_5_F_SCORES = {"typing": 0.838, "ocr": 0.842, "swaps": 0.830}


def assert_expected_scores(name, scores):
    for (metric, margin), expected in zip(MARGINS.items(), EXPECTED_SCORES[name], strict=True):
        if expected is not None:
            assert scores[metric] >= expected - margin, metric


@cache
def load_corpus():
    if not (directory := os.environ.get("FOXING_SPAMASSASSIN")):
        pytest.skip("set FOXING_SPAMASSASSIN to the data directory of the SpamAssassin corpus; see docs/mail.md")
    return Mail().load_examples(Path(directory))


def load_split(name):
    examples = [example for example in load_corpus() if example.split == name]
    return [example.input for example in examples], np.array([example.labels["class"] for example in examples])


@pytest.mark.parametrize("name", SYSTEMS)
def test_ablation(benchmark, report, name):
    run = benchmark.pedantic(evaluate, (load_corpus(), SYSTEMS[name]), {"workers": 0})
    report(", ".join(f"{key} {run.scores[key]:.1%}" for key in MARGINS))
    assert_expected_scores(name, run.scores)
    assert not run.failures


@pytest.mark.parametrize("profiles", ["margin", "centroid"])
def test_accuracy_with_feedback(benchmark, report, profiles):
    classifier = MailFilter(profiles=profiles).fit(*load_split("train"))
    messages, classes = load_split("test")
    probabilities = []

    def run_sessions():
        for rows in np.array_split(np.arange(len(messages)), SESSION_COUNT):
            probabilities.extend(classifier.predict_proba(session := [messages[row] for row in rows])[:, 1])
            classifier.partial_fit(session, classes[rows])

    benchmark.pedantic(run_sessions)
    is_spam = classes == "spam"
    is_flagged = np.array(probabilities) >= 0.5
    scores = {
        "precision": is_spam[is_flagged].mean(),
        "recall": is_flagged[is_spam].mean(),
        "precision_at_recall": compute_precision_at_recall(is_spam, probabilities),
    }
    figures = ", ".join(f"{metric} {value:.1%}" for metric, value in scores.items())
    report(f"{figures}; {is_spam.sum()} spam in {len(messages)}")
    assert_expected_scores(f"{profiles}_feedback", scores)


def test_message_throughput(benchmark, report):
    classifier = MailFilter().fit(*load_split("train"))
    messages = [example.input for example in load_corpus()]
    start = time.process_time()
    benchmark.pedantic(classifier.predict, (messages,))
    report(f"{len(messages) / (time.process_time() - start):.0f}")


def test_mail_robustness(benchmark, report):
    task = Mail(perturb=tuple(PERTURBATIONS))
    run = benchmark.pedantic(evaluate, (task.add_perturbed_copies(load_corpus()), "mail_filter", task), {"workers": 0})
    for name, curve in curves(run).items():
        report(f"{name}: " + ", ".join(f"{point.value:.1%}" for point in curve.values()))
        assert curve[5].value >= EXPECTED_LEVEL_5_F_SCORES[name] - 0.03
    assert not run.failures
