"""Samples or examples that are in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foxing.core import InputError, Sample
from foxing_eval.harness.data.base import EvaluationData, Labels
from foxing_eval.tasks import Example


@dataclass
class InMemoryData(EvaluationData):
    path: Path | None
    items: Sequence[Sample | Example]

    @classmethod
    def from_items(cls, samples: Sequence[Any], path: Path | None = None) -> "InMemoryData":
        if not samples or not all(isinstance(item, Sample | Example) for item in samples):
            raise InputError(f"{path or 'dataset'}: expected one or more of foxing.Sample or foxing_eval.Example")
        items = [
            item
            if item.id and item.subset
            else replace(item, id=item.id or f"{index:06d}", subset=item.subset or "main")
            for index, item in enumerate(samples)
        ]
        if (most_common := Counter(item.id for item in items).most_common(1)[0])[1] > 1:
            raise InputError(f"{path or 'dataset'}: {most_common[1]} samples have the id {most_common[0]!r}")
        return cls(path, items)

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(item.split for item in self.items if item.split))

    def filter_by_split(self, split: str) -> EvaluationData:
        return replace(self, items=[item for item in self.items if item.split == split])

    def __len__(self) -> int:
        return len(self.items)

    def read_sample(self, position: int) -> Sample | Example:
        return self.items[position]

    def iter_labels(self) -> Iterator[Labels]:
        return (item.labels for item in self.items)

    def iter_ids(self) -> Iterator[str]:
        return (str(item.id) for item in self.items)
