"""A failure never scores better than a prediction, and an exception in a scorer is not a failure."""

from typing import ClassVar

import numpy as np
import pytest

import foxing
from fixtures.task_cases import load_case, sample_predictions
from foxing.core.errors import WorkError
from foxing_eval import Example, evaluate, open_run, score
from foxing_eval.harness.records import ScorerError, SystemResponse, iter_records, score_response
from foxing_eval.harness.summary import CellTotals, Summary
from foxing_eval.tasks.base import TASKS
from foxing_eval.tasks.ocr import Ocr


def compute_scores(task, results):
    cell = CellTotals("", 0)
    for index, result in enumerate(results):
        cell.add_result(result, index, 0)
    return Summary(task, [cell]).scores


@pytest.mark.parametrize("name", TASKS.list_names())
def test_replacing_a_prediction_by_a_failure_improves_no_measure(name):
    data, task, _ = load_case(name)
    questions = [pair for position, item in enumerate(data) for pair in iter_records(task, position, item)]
    failures = [
        score_response(task, record, question, SystemResponse(failure="crash")) for record, question in questions
    ]
    rng = np.random.default_rng(0)
    for error_probability in (0.1, 0.3, 0.6, 1):
        predictions = sample_predictions(name, rng, error_probability)
        results = [
            score_response(task, record, question, SystemResponse(predictions[record.id]))
            for record, question in questions
        ]
        assert [result.failure for result in results] == [None] * len(results)
        if error_probability == 0.3:  # the property also holds beside an existing failure
            results[1] = failures[1]
        scores = compute_scores(task, results)
        for index, failure in enumerate(failures):
            failed = compute_scores(task, [*results[:index], failure, *results[index + 1 :]])
            for metric, value in scores.items():
                assert task.measures[metric].sign * (failed[metric] - value) <= 1e-9, (metric, failure.id)


class DefectiveOcr(Ocr):
    defective_truth: ClassVar[str] = "text 1"

    def tally(self, truth, prediction):
        if truth == self.defective_truth:
            raise KeyError("a defect in the scorer")
        return super().tally(truth, prediction)


EXAMPLES = [Example(f"example{index}", f"text {index}", text=f"text {index}") for index in range(4)]


def test_a_scorer_exception_is_raised_as_an_error_of_the_task():
    with pytest.raises(WorkError, match="ocr task raised KeyError while scoring example1") as raised:
        evaluate(EXAMPLES, str.upper, DefectiveOcr(), workers=0)
    assert isinstance(raised.value.__cause__, KeyError)
    with pytest.raises(ScorerError, match="example1"):
        score(EXAMPLES, {example.id: example.text for example in EXAMPLES}, DefectiveOcr())


def test_a_malformed_prediction_remains_a_failure_of_the_system():
    run = evaluate(EXAMPLES, len, "ocr", workers=0)
    assert run.failures == len(EXAMPLES)


INPUTS_SEEN = []


def read_and_record(text):
    INPUTS_SEEN.append(text)
    return text


def test_predictions_survive_a_scorer_exception(tmp_path):
    INPUTS_SEEN.clear()
    with pytest.raises(ScorerError, match="predictions are kept"):
        evaluate(EXAMPLES, read_and_record, DefectiveOcr(), workers=0, out=tmp_path)
    assert len(INPUTS_SEEN) == len(EXAMPLES)
    with pytest.raises(foxing.InputError, match="has predictions but no scores"):
        open_run(tmp_path)
    rescored = score(EXAMPLES, tmp_path)
    assert (rescored.samples, rescored.failures, rescored.scores["cer"]) == (4, 0, 0)


def test_a_run_resumes_after_its_scorer_is_fixed(tmp_path):
    with pytest.raises(ScorerError):
        evaluate(EXAMPLES, str.upper, DefectiveOcr(), workers=0, out=tmp_path)
    progress = []
    run = evaluate(EXAMPLES, str.upper, "ocr", workers=0, out=tmp_path, resume=True, progress=progress.append)
    assert progress == []  # no sample was predicted again
    assert (run.samples, run.failures) == (4, 0)
    assert run.scores["cer"] == pytest.approx(len("text") / len("text 1"))
