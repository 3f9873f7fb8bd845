"""The `Task` base class, the records that it exchanges with the harness, and the task registry."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from foxing.core import AppliedStep, InputError, Label, Plugin, Registry, Sample, parse_shorthand, suggest_name
from foxing_eval.tasks.tally import Measure, Tally

_PREDICTION_COLUMN = re.compile(r"(^|_)(pred\w*|output|hypothesis|guess|ocr)($|_)")
_METADATA_COLUMN = re.compile(r"(^|_)(score|conf\w*|prob\w*|time|seconds|ms|subset|level|split|model|system)($|_)")


class Malformed(ValueError):
    """A prediction that cannot be scored. Only its own sample fails."""


@dataclass(frozen=True)
class Example:
    """An evaluation item whose input need not be an image, such as a message. It is used in place of a `Sample`."""

    id: str
    input: Any
    _: KW_ONLY
    labels: Mapping[str, Label | None] = field(default_factory=dict)
    text: str | None = None
    source_id: str | None = None
    """Examples with the same `source_id` are not statistically independent. Default: `id`."""
    split: str | None = None
    subset: str = "main"
    level: float = 0.0
    history: tuple[AppliedStep, ...] = ()


def get_input(item: Sample | Example) -> Any:
    return item.image if isinstance(item, Sample) else item.input


@dataclass(frozen=True)
class Question:
    """One input with its ground truth. The system receives only `input`."""

    input: Any
    truth: Any
    id_suffix: str = ""
    """Appended to the sample's id, if the sample has several questions."""


@dataclass(frozen=True)
class Visualization:
    """A prediction and its ground truth, rendered for a report."""

    content: Any
    """An image, or a non-image input, which is displayed as text."""
    truth: str = ""
    prediction: str = ""
    legend: str = ""
    """The meaning of the overlay colours."""


class DataView(Protocol):
    """The read access to the data with which a task resolves its default parameters."""

    def read_first_sample(self) -> Sample | Example: ...

    def iter_labels(self) -> Iterator[Mapping[str, Label | None]]: ...

    def get_class_names(self, label: str) -> Sequence[str]:
        """Return the class names of `label` in index order, or nothing if the data does not index them."""


class Task(Plugin):
    """Defines the questions of a sample, validates predictions and scores them."""

    needs: ClassVar[str]
    """A description of the required ground truth, for messages."""
    columns: ClassVar[tuple[str, ...]]
    """The name prefixes of the dataset columns that it reads, in addition to the image."""
    measures: ClassVar[Mapping[str, Measure]]
    incident_measures: ClassVar[tuple[str, ...]] = ()
    """Metrics that are the fraction of samples with some error. The regression check always includes them."""
    suffixes: ClassVar[tuple[str, ...]] = (".json",)
    """The suffixes of the files that can hold one prediction, in order of preference."""
    has_row_per_object: ClassVar[bool] = False
    """Whether a prediction table has one row per detected object."""
    is_joint: ClassVar[bool] = False
    """Whether a system receives all the inputs of a subset in one call."""

    accepts_examples: ClassVar[bool] = False
    """Whether it accepts an `Example` as well as a `Sample`."""

    def load_examples(self, path: Path) -> Sequence[Example] | None:
        """Read a task-specific file format at `path`. Return None to have `path` read as images."""
        return None

    def iter_questions(self, item: Any) -> Iterator[Question]:
        """Return the questions of `item`, or none if the task does not accept its type."""
        return self.questions(item) if self.accepts_examples or isinstance(item, Sample) else iter(())

    @property
    def primary_metric(self) -> str:
        """The name of the metric that rankings and regression checks use by default."""
        return next(iter(self.measures))

    @property
    def has_multiple_questions(self) -> bool:
        """Whether a sample may have several questions."""
        return False

    def resolve_defaults(self, data: DataView) -> Self:
        """Return a copy in which the defaults that depend on `data` are set."""
        return self

    @abstractmethod
    def questions(self, sample: Sample) -> Iterator[Question]:
        """Yield the questions of `sample`, or nothing if it has no ground truth for the task."""

    @abstractmethod
    def check(self, prediction: Any, input: Any) -> Any:
        """Validate the `prediction` for `input`, and return it as JSON values and arrays.

        The returned form must itself pass validation. An invalid prediction raises `Malformed`.
        """

    @abstractmethod
    def tally(self, truth: Any, prediction: Any | None) -> Tally:
        """Score a validated `prediction` against `truth`.

        None is a failure, which must not score better than any prediction. An exception is an error of the task.
        """

    def visualize_prediction(self, question: Question, prediction: Any | None) -> Visualization:
        return Visualization(question.input, str(question.truth), "" if prediction is None else str(prediction))

    def get_class_name_sets(self, tally: Tally) -> tuple[Collection[str], Collection[str]]:
        """Return the ground-truth and the predicted class names in `tally`, to detect mismatched naming."""
        return (), ()

    def get_training_target(self, truth: Any) -> Any:
        """Convert `truth` to the target on which an estimator is fitted."""
        raise InputError(f"an estimator cannot be fitted to the {self.name} task; give a function")

    def parse_row(self, cells: Mapping[str, Any]) -> Any:
        """Return the prediction in `cells`, which is a table row without its id column."""
        if self.has_row_per_object:
            return cells.get("prediction", [{name: value for name, value in cells.items() if value != ""}])
        names = [name for name in cells if not _METADATA_COLUMN.search(name)] or list(cells)
        predicted = [name for name in names if _PREDICTION_COLUMN.search(name)]
        # A column such as `label` or `text` may hold ground truth, so it is used only if it is the sole candidate.
        if len(candidates := ["prediction"] if "prediction" in cells else predicted or names) != 1:
            raise InputError(
                f"which of the columns {', '.join(cells)} is the prediction? Name that column `prediction`"
            )
        return cells[candidates[0]]

    def get_scoring_parameters(self) -> dict[str, Any]:
        """Return the parameters that affect scores, without those that only control prediction parsing."""
        return self.model_dump(mode="json", exclude={"known", "classes"})

    def get_metric(self, name: str | None) -> tuple[str, Measure]:
        """Return the name and definition of the metric `name`, or of the primary metric if it is None."""
        if (name := name or self.primary_metric) not in self.measures:
            raise InputError(f"the {self.name} task has no measure {name!r}; {suggest_name(name, self.measures)}")
        return name, self.measures[name]


def require_first_sample(data: DataView) -> Sample:
    if not isinstance(first := data.read_first_sample(), Sample):
        raise InputError("task: this task needs images, and the data has none")
    return first


TASKS = Registry[Task]("task")


def load_task(task: str | Task) -> Task:
    """Create a task from `name` or `name:key=value,...`. A `Task` is returned unchanged."""
    if isinstance(task, Task):
        return task
    name, values = parse_shorthand(task)
    return TASKS[name.replace("binarization", "binarisation")](**values)
