"""The records of a question's metadata, the system's response and the scored result."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from foxing.core import Sample, WorkError
from foxing_eval.harness import checksums
from foxing_eval.tasks import Example, Malformed, Question, Tally, Task

UNSCORED = Tally({"unscored": 1})
"""The tally of a result whose scorer raised. A run that holds one is not complete."""

_CONVERSION_ERRORS = (TypeError, ValueError, LookupError, OverflowError, RecursionError)


class ScorerError(WorkError):
    """An exception in a task's scoring code, which is not a failure of the system."""

    def __init__(self, message: str, result: "Result | None" = None) -> None:
        super().__init__(message)
        self.result = result
        """The unscored result, with its prediction."""


@dataclass(frozen=True)
class SystemResponse:
    prediction: Any = None
    failure: str | None = None
    """The reason why there is no prediction, or None."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Record:
    position: int
    """The sample's index in the split."""
    question_index: int
    """The index among the sample's questions."""
    id: str
    group: str
    """Records of one group, such as the degraded copies of a page, are not independent."""
    subset: str
    level: float
    degradation_names: str
    """Joined by `+`."""
    checksum: int
    """The checksum of the id and the input."""
    legacy_truth_checksum: int
    """For comparisons with older runs and baselines."""
    truth_checksum: int | None
    """The checksum of the id and all the ground truth. None in an older run."""
    image_signature: list[float]
    """Random projections of the image, which depend on its content but are robust to pixel rounding."""


@dataclass(frozen=True)
class Result(Record):
    failure: str | None
    seconds: float
    tally: Tally
    prediction: Any


def iter_records(task: Task, position: int, item: Sample | Example) -> Iterator[tuple[Record, Question]]:
    """Yield each question of `task` for `item`, with its record. `position` is the item's index in the split."""
    degradation_names = "+".join(dict.fromkeys(step.name for step in item.history if step.values.get("level")))
    input_checksum = checksums.compute_input_checksum(item)
    truth_checksum = checksums.compute_truth_checksum(item)
    legacy_truth_checksum = checksums.compute_legacy_truth_checksum(item)
    image_signature = checksums.compute_image_signature(item)
    for question_index, question in enumerate(task.iter_questions(item)):
        name = f"{item.id}{question.id_suffix}"
        record = Record(
            position=position,
            question_index=question_index,
            id=name,
            group=str(item.source_id or item.id),
            subset=str(item.subset),
            level=item.level or 0.0,
            degradation_names=degradation_names,
            checksum=zlib.crc32(name.encode(), input_checksum),
            legacy_truth_checksum=legacy_truth_checksum,
            truth_checksum=zlib.crc32(name.encode(), truth_checksum),
            image_signature=image_signature,
        )
        yield record, question


def score_response(task: Task, record: Record, question: Question, response: SystemResponse) -> Result:
    """Score `response`. A malformed prediction is the system's failure; any other exception raises `ScorerError`."""
    prediction = response.prediction if response.failure is None else None
    failure = response.failure

    def make_result(tally: Tally) -> Result:
        return Result(**vars(record), failure=failure, seconds=response.seconds, tally=tally, prediction=prediction)

    try:
        if failure is None:
            prediction, failure = _validate_prediction(task, prediction, question)
        tally = task.tally(question.truth, prediction)
    except Exception as error:
        message = f"the {task.name} task raised {type(error).__name__} while scoring {record.id}: {error}"
        raise ScorerError(message, make_result(UNSCORED)) from error
    return make_result(Tally({**tally.sums, "samples": 1}, tally.rows, tally.confusions))


def _validate_prediction(task: Task, prediction: Any, question: Question) -> tuple[Any, str | None]:
    """The normalised prediction and None; or None and the reason why `prediction` is malformed."""
    try:
        return task.check(prediction, question.input), None
    except Malformed as error:
        return None, str(error)
    except _CONVERSION_ERRORS as error:  # `check` sees no ground truth, so the prediction is the cause
        return None, f"the prediction cannot be scored: {type(error).__name__}: {error}"
