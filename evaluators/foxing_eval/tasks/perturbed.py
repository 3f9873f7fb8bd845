"""The base class of tasks that load their own file formats, and so perturb their own inputs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from foxing.core import AppliedStep, OneOrMany, Seed, suggest_name
from foxing_eval.tasks.base import Example, Task

Perturbation = Callable[[Any, float, np.random.Generator], Any]
"""Takes an input, a level from 0 to 5 and a generator. For a fixed seed, severity is monotonic in the level."""


class PerturbedTask(Task):
    accepts_examples: ClassVar[bool] = True

    perturb: OneOrMany[str] = ()
    """The perturbations to apply. Each adds one test subset per level, which gives a robustness curve."""
    levels: OneOrMany[Annotated[float, Field(gt=0, le=5)]] = (1, 3, 5)
    """The levels of the perturbations."""
    seed: int = Field(default=0, ge=0)
    """The seed of the perturbations."""

    @classmethod
    @abstractmethod
    def get_perturbations(cls) -> Mapping[str, Perturbation]: ...

    @field_validator("perturb")
    @classmethod
    def _validate_perturbation_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in cls.get_perturbations():
                raise ValueError(f"{name!r} is unknown; {suggest_name(name, cls.get_perturbations())}")
        return names

    def add_perturbed_copies(self, examples: Sequence[Example]) -> list[Example]:
        """Return `examples`, followed by perturbed copies of those outside the train split."""
        copies = [
            replace(
                example,
                id=f"{name}-{level:g}/{example.id}",
                input=self.get_perturbations()[name](
                    example.input, level, Seed(self.seed).derive_child(name, example.id).create_generator()
                ),
                source_id=example.source_id or example.id,
                subset=f"{name}-{level:g}",
                level=level,
                history=(AppliedStep(name, {"level": level}),),
            )
            for name in dict.fromkeys(self.perturb)
            for level in sorted(set(self.levels))
            for example in examples
            if example.split != "train"
        ]
        return [*examples, *copies]
