"""The classification task: one class per image."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np

from foxing.core import OneOrMany, Sample
from foxing_eval.metrics.counts import Counts
from foxing_eval.tasks.base import DataView, Example, Malformed, Question, Task, get_input
from foxing_eval.tasks.labels import find_class_label, format_class_name, match_known_name
from foxing_eval.tasks.numerals import parse_number
from foxing_eval.tasks.prediction_parsing import make_type_error, parse_numeric_array
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_macro_average, ratio


class Classification(Task):
    """Input: an image. Prediction: its class name, or a dict of class names and scores."""

    name: ClassVar[str] = "classification"
    needs: ClassVar[str] = "class label"
    columns: ClassVar[tuple[str, ...]] = ("labels",)
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".json")
    accepts_examples: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = {
        "accuracy": Measure("accuracy", ratio("right")),
        "balanced_accuracy": Measure("balanced accuracy", make_macro_average("recall")),
        "macro_f": Measure("macro F", make_macro_average("f")),
    }

    label: str | None = None
    """The label to predict. Default: `type`, `label`, `class`, the only label, or the image's directory."""
    classes: OneOrMany[str] = ()
    """The class names in index order, for a system that returns an index or a score vector."""
    known: OneOrMany[str] = ()
    """The names to which predictions are matched, ignoring case. Default: those in the data."""

    def resolve_defaults(self, data: DataView) -> Self:
        label = find_class_label(self.label, data)
        known = sorted(
            {format_class_name(labels[label]) for labels in data.iter_labels() if labels.get(label) is not None}
        )
        classes = self.classes or tuple(data.get_class_names(label))
        return self.model_copy(update={"label": label, "classes": classes, "known": self.known or tuple(known)})

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if (value := sample.labels.get(str(self.label))) is not None:
            yield Question(get_input(sample), format_class_name(value))

    def check(self, prediction: Any, input: Any) -> str:
        if isinstance(prediction, list) and prediction and isinstance(prediction[0], Mapping):  # a ranked list
            prediction = {candidate.get("label"): candidate.get("score", 1) for candidate in prediction}
        if isinstance(prediction, Mapping) and "label" in prediction:
            prediction = prediction["label"]
        elif isinstance(prediction, Mapping):
            prediction = list(prediction)[parse_numeric_array(list(prediction.values()), "names with scores").argmax()]
        elif isinstance(prediction, list | np.ndarray) and np.size(prediction) == len(self.classes) > 1:
            prediction = self.classes[parse_numeric_array(prediction, "a score for each class").argmax()]
        if not isinstance(prediction, str | int | float | np.generic):
            raise make_type_error(prediction, "a class; for a score vector, list the `classes` in its order")
        name = match_known_name(format_class_name(prediction), self.known)
        if name not in self.known:
            with suppress(ValueError):  # a table may have 3.0 for 3
                name = format_class_name(parse_number(name))
        if name.isdecimal() and self.classes and (name not in self.known or not isinstance(prediction, str)):
            name = self.classes[int(name)] if int(name) < len(self.classes) else name
        elif name in ("0", "1") and set(self.known) <= {"false", "true"}:
            name = format_class_name(name == "1")
        elif name.isdecimal() and not any(map(str.isdecimal, self.known)):
            raise Malformed(
                f"the prediction is the number {name}; give the class's name, or list the `classes` in order"
            )
        return name

    def tally(self, truth: str, prediction: str | None) -> Tally:
        if prediction == truth:
            sums = {"right": 1.0} | encode_counts(Counts(1, 0, 0), truth)
        elif prediction is None:  # scores no better than any incorrect prediction
            sums = {"false_in_every_class": 1.0} | encode_counts(Counts(0, -1, 1), truth)
        else:
            sums = encode_counts(Counts(0, 0, 1), truth) | encode_counts(Counts(0, 1, 0), prediction)
        return Tally(sums, confusions={(truth, "(failed)" if prediction is None else prediction): 1})

    def get_class_name_sets(self, tally: Tally) -> tuple[Collection[str], Collection[str]]:
        return self.known, {predicted for _, predicted in tally.confusions} - {"(failed)"}

    def get_training_target(self, truth: str) -> str:
        return truth
