"""A dataset that foxing made."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from foxing.core.sample import Sample
from foxing.dataset.read import Dataset
from foxing.runtime.storage import is_url
from foxing_eval.harness.data.base import EvaluationData, Labels, SampleDecoder, hash_json


@dataclass
class GeneratedData(EvaluationData):
    dataset: Dataset

    def __post_init__(self) -> None:
        self.path = (
            None if is_url(self.dataset.directory) else self.dataset.directory
        )  # opening a run reaches no network

    @property
    def splits(self) -> list[str]:
        return self.dataset.splits

    @property
    def origin_hash(self) -> str:
        recipe = {k: v for k, v in self.dataset.manifest.recipe.items() if k not in ("name", "description")}
        return hash_json([recipe, sorted(self.dataset.manifest.inputs.values())])

    @cached_property
    def content_hash(self) -> str:
        return hash_json([(shard.path, shard.sha256) for shard in self.dataset.shards])

    def filter_by_split(self, split: str) -> EvaluationData:
        return GeneratedData(self.dataset.where(split))

    def __len__(self) -> int:
        return len(self.dataset)

    def read_sample(self, position: int) -> Sample:
        return self.dataset[position]

    def iter_decoders(self, columns: tuple[str, ...]) -> Iterator[SampleDecoder]:
        return self.dataset.iter_decoders(columns)

    def iter_ids(self) -> Iterator[str]:
        return (name for column in self.dataset.read_column("id") for name in column.to_pylist())

    def iter_labels(self) -> Iterator[Labels]:
        for column in self.dataset.read_column("labels") if "labels" in self.dataset.columns else ():
            for labels in column.to_pylist():
                yield {name: tuple(v) if isinstance(v, list) else v for name, v in (labels or {}).items()}
