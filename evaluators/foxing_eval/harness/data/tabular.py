"""A `datasets` dataset, or Parquet files, with a column for each role."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from foxing.core import InputError, Sample
from foxing.sources import ColumnReader
from foxing_eval.harness.data.base import EvaluationData, Labels


@dataclass
class TabularData(EvaluationData):
    path: Path | None
    columns_by_split: Mapping[str, ColumnReader]

    @property
    def splits(self) -> list[str]:
        return list(self.columns_by_split)

    def filter_by_split(self, split: str) -> EvaluationData:
        return replace(self, columns_by_split={split: self.columns_by_split[split]})

    def __len__(self) -> int:
        return sum(map(len, self.columns_by_split.values()))

    def read_sample(self, position: int) -> Sample:
        for part in self.columns_by_split.values():
            if position < len(part):
                return part.read_sample(position)
            position -= len(part)
        raise InputError(f"{self.name}: has no rows")

    def iter_labels(self) -> Iterator[Labels]:
        return (labels for part in self.columns_by_split.values() for labels in part.iterate_labels())

    def iter_ids(self) -> Iterator[str]:
        return (name for part in self.columns_by_split.values() for name in part.iterate_ids())

    def get_class_names(self, label: str) -> Sequence[str]:
        return next(iter(self.columns_by_split.values())).get_class_names(label)
