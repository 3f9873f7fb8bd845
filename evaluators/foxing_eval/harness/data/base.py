"""The interface between the harness and every kind of evaluation data."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from hashlib import sha256 as digest
from pathlib import Path

from foxing.core import InputError, Label, Sample, suggest_name
from foxing_eval.harness import checksums
from foxing_eval.tasks import Example

SampleDecoder = Callable[[], Sample | Example]
Labels = Mapping[str, Label | None]


class EvaluationData(ABC):
    """A sequence of samples, each of which has an id, a source, a subset and a level."""

    path: Path | None
    """The path from which it can be reopened, or None."""

    @property
    def name(self) -> str:
        return str(self.path or "the dataset")

    @property
    @abstractmethod
    def splits(self) -> list[str]: ...

    @property
    def origin_hash(self) -> str:
        """A machine-independent hash of the recipe and inputs, or an empty string if they are unknown."""
        return ""

    @cached_property
    def content_hash(self) -> str:
        """A hash of every sample's input, ground truth and metadata."""
        return self.compute_content_hash(checksums.compute_truth_checksum)

    def compute_content_hash(self, compute_truth_checksum: Callable[[Sample | Example], int]) -> str:
        """Hash every sample, with `compute_truth_checksum` for its ground truth."""
        hasher = digest()
        for item in (decode_sample() for decode_sample in self.iter_decoders(("",))):
            metadata = (item.id, item.source_id, item.split, item.subset, item.level)
            hasher.update(
                repr((*metadata, checksums.compute_input_checksum(item), compute_truth_checksum(item))).encode()
            )
        return hasher.hexdigest()

    @abstractmethod
    def filter_by_split(self, split: str) -> "EvaluationData": ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read_sample(self, position: int) -> Sample | Example: ...

    @abstractmethod
    def iter_labels(self) -> Iterator[Labels]:
        """Return the labels of each sample, without decoding images."""

    @abstractmethod
    def iter_ids(self) -> Iterator[str]:
        """Return the id of each sample, without decoding images."""

    def iter_decoders(self, columns: tuple[str, ...]) -> Iterator[SampleDecoder]:
        """Return a decoder for each sample, which reads at least the ground-truth `columns`."""
        return (partial(self.read_sample, position) for position in range(len(self)))

    def read_first_sample(self) -> Sample | Example:
        return self.read_sample(0)

    def get_class_names(self, label: str) -> Sequence[str]:
        return ()

    def select_split(self, split: str) -> "EvaluationData":
        """Return the samples of `split`, which is validated and may be `all`."""
        if split != "all" and split not in self.splits:
            raise InputError(f"{self.name}: has no split {split!r}; {suggest_name(split, [*self.splits, 'all'])}")
        return self if split == "all" else self.filter_by_split(split)


def hash_json(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True).encode()).hexdigest()
