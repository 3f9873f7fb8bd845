"""The figures of docs/handwriting.md."""

import time
from functools import cache

import numpy as np
import pytest

from fixtures.samples import require_public_data
from foxing.pen.perturbations import PERTURBATIONS
from foxing.pen.synthesis import load_common_words
from foxing_eval import evaluate
from foxing_eval.baselines.handwriting.hmm import HmmRecogniser
from foxing_eval.baselines.handwriting.recogniser import WordRecogniser
from foxing_eval.protocols.robustness import curves
from foxing_eval.tasks.handwriting import Handwriting

HELD_OUT = ("gb2911", "sr3070", "writer03", "ANTON")
SYSTEMS = {
    "whole": (WordRecogniser, {}),
    "no_reject": (WordRecogniser, {"reject": False}),
    "no_pairs": (WordRecogniser, {"pairs": False}),
    "no_synthetic": (WordRecogniser, {"synthetic": 0}),
    "font_only": (WordRecogniser, {}),
    "hmm": (HmmRecogniser, {}),
}


EXPECTED_ACCURACIES = {
    "whole": 0.967,
    "no_reject": 0.918,
    "no_pairs": 0.961,
    "no_synthetic": 0.839,
    "font_only": 0.948,
    "hmm": 0.928,
}
EXPECTED_LEVEL_5_ACCURACIES = {"tremor": 0.644, "slant": 0.954, "sampling": 0.744, "skips": 0.738}


@cache
def load_split(name):
    return [e for e in Handwriting(writers=HELD_OUT).load_examples(require_public_data("online_hw")) if e.split == name]


@cache
def fit_recogniser(name):
    words = sorted({example.text.lower() for example in load_split("test")})
    others = [str(word) for word in np.random.default_rng(0).permutation(load_common_words()) if word not in words]
    recogniser_class, parameters = SYSTEMS[name]
    train = [] if name == "font_only" else load_split("train")
    return recogniser_class((words + others)[:1000], **parameters).fit(
        [e.input for e in train], [e.spelling for e in train]
    )


@pytest.mark.parametrize("name", SYSTEMS)
def test_word_accuracy(benchmark, report, name):
    recogniser = fit_recogniser(name)
    test = load_split("test")
    recogniser.predict([test[0].input])

    def time_prediction(example):
        start = time.process_time()
        return recogniser.predict([example.input])[0] == example.text.lower(), time.process_time() - start

    is_correct, seconds = np.transpose(benchmark.pedantic(lambda: list(map(time_prediction, test))))
    writers = np.array([example.source_id for example in test])
    by_writer = ", ".join(f"{w} {is_correct[writers == w].mean():.1%} of {sum(writers == w)}" for w in HELD_OUT)
    report(
        f"{is_correct.mean():.1%} ({by_writer}); "
        f"{1000 * seconds.mean():.0f} ms a word, at worst {1000 * seconds.max():.0f}"
    )
    assert is_correct.mean() >= EXPECTED_ACCURACIES[name] - 0.02


def test_pen_robustness(benchmark, report):
    task = Handwriting(perturb=tuple(PERTURBATIONS))
    recogniser = fit_recogniser("whole")
    examples = task.add_perturbed_copies(load_split("test"))
    run = benchmark.pedantic(lambda: evaluate(examples, lambda path: recogniser.predict([path])[0], task, workers=0))
    for name, curve in curves(run).items():
        report(f"{name}: " + ", ".join(f"{point.value:.1%}" for point in curve.values()))
        assert curve[5].value >= EXPECTED_LEVEL_5_ACCURACIES[name] - 0.04
    assert not run.failures
