"""The multi-label classification task."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from foxing.core import InputError, Label, OneOrMany, Sample, suggest_name
from foxing_eval.metrics.counts import Counts
from foxing_eval.tasks.base import DataView, Example, Malformed, Question, Task, Visualization, get_input
from foxing_eval.tasks.labels import match_known_name, parse_boolean
from foxing_eval.tasks.prediction_parsing import make_type_error
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_macro_average, ratio

_BOOLEAN_STRINGS = ("true", "false", "yes", "no", "0", "1")


def _compute_micro_f(tally: Tally) -> float:
    return Counts(*np.sum([(0, 0, 0), *tally.list_class_counts()], axis=0).tolist()).f


class MultiLabel(Task):
    """Input: an image. Prediction: the true names, or a dict of names and probabilities. Unknown labels are skipped."""

    name: ClassVar[str] = "multilabel"
    needs: ClassVar[str] = "labels that are true or false, or a list of names"
    columns: ClassVar[tuple[str, ...]] = ("labels",)
    suffixes: ClassVar[tuple[str, ...]] = (".json", ".txt")
    accepts_examples: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = {
        "macro_f": Measure("macro F", make_macro_average("f", true_only=False)),
        "micro_f": Measure("micro F", _compute_micro_f),
        "exact": Measure("all right", ratio("exact")),
        "hamming": Measure("Hamming loss", ratio("wrong", "asked"), 0, 1),
    }

    label: str | None = None
    """A label whose value is a list of names. Default: all boolean labels, or else the only list-valued one."""
    names: OneOrMany[str] = ()
    """The names to score, in the order of a prediction vector. Default: all, in alphabetical order."""
    known: OneOrMany[str] = ()
    """The names that a prediction may contain; those not in `names` are ignored. Default: all in the data."""

    def resolve_defaults(self, data: DataView) -> Self:
        is_boolean_label = dict[str, bool]()
        names_by_label = dict[str, set[str]]()
        for labels in data.iter_labels():
            for name, value in labels.items():
                is_boolean_label[name] = is_boolean_label.get(name, True) and (value is None or _is_boolean(value))
                if isinstance(value, tuple) or (isinstance(value, str) and name in (self.label, "labels", "tags")):
                    names_by_label.setdefault(name, set()).update(_parse_name_list(value))
        label = self.label or (
            None if any(is_boolean_label.values()) or len(names_by_label) != 1 else next(iter(names_by_label))
        )
        if label and label not in names_by_label:
            raise InputError(f"label: no label {label!r} lists names; {suggest_name(label, names_by_label)}")
        names = (
            (data.get_class_names(label) or sorted(names_by_label[label]))
            if label
            else sorted(filter(is_boolean_label.get, is_boolean_label))
        )
        return self._copy_with_names(tuple(names), label=label)

    def _copy_with_names(self, names: tuple[str, ...], others: tuple[str, ...] = (), **updates: Any) -> Self:
        if unknown := [name for name in self.names if match_known_name(name, names) not in names]:
            raise InputError(f"names: the data has no {unknown[0]!r}; {suggest_name(unknown[0], names)}")
        selected = tuple(match_known_name(name, names) for name in self.names) or names
        return self.model_copy(update={"names": selected, "known": self.known or (*names, *others), **updates})

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if truth := self._extract_ground_truth(sample.labels):
            yield Question(get_input(sample), truth)

    def check(self, prediction: Any, input: Any) -> list[str]:
        if isinstance(prediction, str):
            prediction = _parse_name_list(prediction, self.known)
        if not isinstance(prediction, Mapping | list | tuple | set | frozenset | np.ndarray):
            raise make_type_error(prediction, "a list of names, or a dict of names and probabilities")
        if not isinstance(prediction, Mapping) and all(isinstance(name, str) for name in prediction):
            prediction = dict.fromkeys(prediction, True)
        elif not isinstance(prediction, Mapping):
            row = np.ravel(list(prediction)).tolist()
            if len(row) != len(self.names):
                raise Malformed(f"the prediction vector has {len(row)} values, but there are {len(self.names)} names")
            prediction = dict(zip(self.names, row, strict=True))
        values = {match_known_name(str(name), self.known): value for name, value in prediction.items()}
        if unknown := sorted(set(values) - set(self.known)):
            raise Malformed(f"there is no label {unknown[0]!r}; {suggest_name(unknown[0], self.known)}")
        return sorted(name for name, value in values.items() if value is not None and parse_boolean(value))

    def tally(self, truth: Mapping[str, bool], prediction: list[str] | None) -> Tally:
        predicted = {name for name, value in truth.items() if not value} if prediction is None else set(prediction)
        sums = dict[str, float]()
        error_count = 0
        for name, value in truth.items():
            if value or name in predicted:
                sums |= encode_counts(
                    Counts(int(value and name in predicted), int(not value), int(name not in predicted)), name
                )
                error_count += value != (name in predicted)
        false_negatives = {(name, "(missed)"): 1 for name, value in truth.items() if value and name not in predicted}
        false_positives = {("(absent)", name): 1 for name in predicted if truth.get(name) is False}
        sums |= {"wrong": error_count, "asked": len(truth), "exact": int(not error_count)}
        return Tally(sums, confusions={} if prediction is None else false_negatives | false_positives)

    def visualize_prediction(self, question: Question, prediction: list[str] | None) -> Visualization:
        truth = sorted(name for name, value in question.truth.items() if value)
        return Visualization(
            question.input,
            " ".join(truth),
            " ".join(predicted_name for predicted_name in prediction or () if predicted_name in question.truth),
        )

    def get_training_target(self, truth: Mapping[str, bool]) -> list[int]:
        return [int(truth.get(name, False)) for name in self.names]

    def parse_row(self, cells: Mapping[str, Any]) -> Any:
        by_column = {name.replace("_", " "): value for name, value in cells.items()}
        label_cells = {
            column: cell
            for columns in (cells, by_column)
            for column, cell in columns.items()
            if match_known_name(column, self.known) in self.known
        }
        return label_cells or super().parse_row(cells)

    def _extract_ground_truth(self, labels: Mapping[str, Label | None]) -> dict[str, bool]:
        if not self.label:
            return {name: parse_boolean(labels[name]) for name in self.names if labels.get(name) is not None}
        true_names = _parse_name_list(labels.get(self.label) or ())
        return {name: name in true_names for name in self.names}


def _is_boolean(value: Label) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and value.lower() in _BOOLEAN_STRINGS)


def _parse_name_list(value: Label, known: tuple[str, ...] = ()) -> list[str]:
    """Split `value` at commas, semicolons, bars and newlines, and at spaces if no `known` name contains one."""
    if isinstance(value, tuple):
        return list(value)
    by_spaces = known and not any(" " in name for name in known)
    names = (name.strip(" '\"") for name in re.split(r"[,;|\s]" if by_spaces else r"[,;|\n]", str(value).strip("[]")))
    return [name for name in names if name]
