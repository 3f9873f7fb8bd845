from typing import ClassVar

from foxing_eval.tasks.base import Malformed, Question, Task
from foxing_eval.tasks.tally import Measure, Tally, ratio


class LineCount(Task):
    """An image in, its number of lines out."""

    name: ClassVar[str] = "line_count"
    needs: ClassVar[str] = "text"
    columns: ClassVar[tuple[str, ...]] = ("text",)
    measures: ClassVar[dict] = {"accuracy": Measure("accuracy", ratio("right"))}

    def questions(self, sample):
        yield Question(sample.image, len([line for line in sample.text.splitlines() if line]))

    def check(self, prediction, input):
        if not isinstance(prediction, int):
            raise Malformed("expected an integer")
        return prediction

    def tally(self, truth, prediction):  # the prediction is None where the system failed
        return Tally({"right": prediction == truth})
