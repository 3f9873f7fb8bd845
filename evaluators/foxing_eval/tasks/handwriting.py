"""The online handwriting task: recognising a word from its pen trajectory."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from foxing.core import Array, InputError, OneOrMany, Sample, suggest_name
from foxing.formats import read_ink
from foxing.pen import PERTURBATIONS, Trajectory, Writing, render_trajectory
from foxing_eval.metrics.text import character_errors
from foxing_eval.tasks.base import DataView, Example, Question, Visualization
from foxing_eval.tasks.perturbed import Perturbation, PerturbedTask
from foxing_eval.tasks.prediction_parsing import make_type_error
from foxing_eval.tasks.tally import Measure, Tally, ratio


@dataclass(frozen=True, eq=False)
class Spelling:
    """The training target of an estimator. The fields are those of a `Writing`."""

    text: str
    letters: Array
    writer: str = ""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class HandwritingExample(Example):
    """An example with the letter index of each trajectory point."""

    spelling: Spelling | None = None


class Handwriting(PerturbedTask):
    """Input: a pen trajectory, from UNIPEN or InkML files or a dataset with strokes. Prediction: its word."""

    name: ClassVar[str] = "handwriting"
    needs: ClassVar[str] = "text and strokes"
    columns: ClassVar[tuple[str, ...]] = ("text", "strokes")
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".json")
    measures: ClassVar[dict[str, Measure]] = {
        "word_accuracy": Measure("word accuracy", ratio("right")),
        "cer_capped": Measure("CER capped", ratio("edits", "characters"), 0, 1),
    }

    writers: OneOrMany[str] = ()
    """The writers of the test split; the others are for training. Default: every third writer who has words."""

    @classmethod
    def get_perturbations(cls) -> Mapping[str, Perturbation]:
        return PERTURBATIONS

    def load_examples(self, path: Path) -> Sequence[Example]:
        writings = read_ink(path)
        all_writers = {writing.writer for writing in writings}
        for name in self.writers:
            if name not in all_writers:
                raise InputError(f"writers: {path} has no writer {name!r}; {suggest_name(name, all_writers)}")
        word_writers = {writing.writer for writing in writings if len(writing.text) > 1}
        test_writers = set(self.writers or sorted(word_writers or all_writers)[::3])
        # A test writer's isolated letters are not words, and must not enter the training split.
        kept = [
            candidate
            for candidate in writings
            if candidate.writer not in test_writers & word_writers or len(candidate.text) > 1
        ]
        return self.add_perturbed_copies(
            [
                make_handwriting_example(candidate, "test" if candidate.writer in test_writers else "train")
                for candidate in kept
            ]
        )

    def resolve_defaults(self, data: DataView) -> Self:
        if (self.perturb or self.writers) and isinstance(data.read_first_sample(), Sample):
            raise InputError("perturb, writers: these are for pen files; a dataset has its own splits and degradations")
        return self

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if isinstance(sample, Sample):
            if writing := Writing.of(sample):
                yield Question(writing.trajectory, Spelling(writing.text, writing.letters, str(sample.source_id)))
        elif sample.text:
            yield Question(sample.input, getattr(sample, "spelling", None) or sample.text)

    def check(self, prediction: Any, input: Any) -> str:
        if not isinstance(prediction, str):
            raise make_type_error(prediction, "a string")
        return prediction.strip()

    def tally(self, truth: Spelling | str, prediction: str | None) -> Tally:
        expected, predicted = (unicodedata.normalize("NFC", text).casefold() for text in (str(truth), prediction or ""))
        errors = character_errors(expected, predicted)
        return Tally({"right": float(expected == predicted), "edits": errors.capped, "characters": errors.length})

    def visualize_prediction(self, question: Question, prediction: str | None) -> Visualization:
        trajectory = (
            question.input if isinstance(question.input, Trajectory) else Trajectory.from_strokes(question.input)
        )
        return Visualization(render_trajectory(trajectory), str(question.truth), prediction or "")

    def get_training_target(self, truth: Spelling | str) -> Spelling | str:
        return truth


def make_handwriting_example(writing: Writing, split: str) -> HandwritingExample:
    spelling = Spelling(writing.text, writing.letters, writing.writer)
    return HandwritingExample(
        writing.id, writing.trajectory, spelling, text=writing.text, source_id=writing.writer, split=split
    )
