"""The steps of a recipe: degradations, sequences and choices, each with a probability."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from foxing.core import ErrorCollector, InputError, Parameters, Sample, Seed, suggest_name
from foxing.degrade import DEGRADATIONS, Degradation, apply_steps
from foxing.recipes.parameter_space import ParameterSpace

MAX_DEPTH = 20
FORMS = ("model", "sequence", "one_of")


class StepProbability(Parameters):
    """The keys that any step may have."""

    probability: float = Field(default=1.0, ge=0, le=1)
    """The probability that the step is applied."""
    weight: float = Field(default=1.0, gt=0)
    """Its relative probability among the steps of a `one_of`."""


@dataclass(frozen=True)
class Step:
    """Either one `degradation`, or `steps`: all of them in order, or one of them if `is_choice` is set."""

    seed_key: tuple[str, int]
    """The name of the degradation or the form, and how many earlier steps have it. Other steps never affect its seed.
    """
    probability_settings: StepProbability
    degradation: ParameterSpace[Degradation] | None = None
    steps: tuple["Step", ...] = ()
    is_choice: bool = False

    def sample_degradations(self, seed: Seed) -> Iterator[tuple[Degradation, Seed]]:
        """Yield each degradation that `seed` selects, with sampled parameters, and the seed for applying it."""
        step_seed = seed.derive_child(*self.seed_key)
        steps = self.steps
        if (
            self.probability_settings.probability < 1
            and step_seed.derive_child("probability").create_generator().random()
            >= self.probability_settings.probability
        ):
            return
        if self.degradation:
            yield self.degradation.sample_instance(step_seed.derive_child("parameters")), step_seed
        if self.is_choice:
            weights = np.array([step.probability_settings.weight for step in steps])
            steps = (steps[step_seed.create_generator().choice(len(steps), p=weights / weights.sum())],)
        for step in steps:
            yield from step.sample_degradations(seed)

    def list_degradations(self) -> list[ParameterSpace[Degradation]]:
        """Return every degradation in this step, at any depth."""
        return (
            [self.degradation]
            if self.degradation
            else [degradation for step in self.steps for degradation in step.list_degradations()]
        )

    def map_degradations(
        self, transform: Callable[[ParameterSpace[Degradation]], ParameterSpace[Degradation]]
    ) -> "Step":
        """Return a copy in which `transform` is applied to every degradation."""
        steps = tuple(step.map_degradations(transform) for step in self.steps)
        return replace(self, degradation=transform(self.degradation) if self.degradation else None, steps=steps)

    def to_public_dict(self) -> dict[str, Any]:
        probability_settings = self.probability_settings.model_dump(exclude_defaults=True)
        if self.degradation:
            return {
                "model": self.degradation.plugin_class.name,
                **probability_settings,
                **self.degradation.to_public_dict(),
            }
        return {
            "one_of" if self.is_choice else "sequence": [step.to_public_dict() for step in self.steps],
            **probability_settings,
        }


class Pipeline:
    """A callable sequence of `steps`. Each is a `Degradation`, a name, or a dict as in a recipe, with ranges and
    choices.
    """

    def __init__(self, steps: Iterable[Degradation | str | Mapping[str, Any]]) -> None:
        self.root = parse_steps(list(steps), Path())

    def __call__(self, sample: Sample, seed: int | Seed | tuple[int | str, ...] | None = None) -> Sample:
        """Return `sample` degraded. `seed` may be a tuple, such as `(epoch, index)` or `(epoch, name)`."""
        return apply_steps(sample, self.root.sample_degradations(_to_seed(seed)))


def _to_seed(seed: int | Seed | tuple[int | str, ...] | None) -> Seed:
    if not isinstance(seed, tuple):
        return Seed.from_value(seed)
    try:  # `index` converts numpy and torch integers, so that equal indexes give equal seeds
        return Seed(0).derive_child(*(part if isinstance(part, str) else index(part) for part in seed))
    except TypeError:
        raise InputError(f"seed: {seed!r} should hold only integers and strings") from None


def parse_steps(steps: Any, base_directory: Path) -> Step:
    """Parse a recipe's list of `steps` as one sequence. Relative paths start from `base_directory`."""
    return Step(("steps", 0), StepProbability(), steps=_StepParser(base_directory).parse_list(steps, "steps", 0))


class _StepParser:
    def __init__(self, base_directory: Path) -> None:
        self._base_directory = base_directory
        self._name_counts = Counter[str]()

    def parse_list(self, raw_steps: Any, key: str, depth: int) -> tuple[Step, ...]:
        if not isinstance(raw_steps, list | tuple):
            raise InputError(f"{key}: expected a list of steps; in TOML, start each with [[{key}]], in double brackets")
        if depth > MAX_DEPTH:
            raise InputError(f"{key}: past the limit of {MAX_DEPTH} levels of nesting")
        errors = ErrorCollector()
        steps = []
        for number, values in enumerate(raw_steps, 1):
            with errors.catch_errors(f"{key}[{number}]."):
                steps.append(self._parse_step(values, depth))
        errors.raise_errors()
        return tuple(steps)

    def _parse_step(self, raw_step: Any, depth: int) -> Step:
        if isinstance(raw_step, Degradation):
            options = {key: (getattr(raw_step, key),) for key in raw_step.model_fields_set}
            return Step(
                self._allocate_seed_key(raw_step.name),
                StepProbability(),
                ParameterSpace(type(raw_step), options, self._base_directory),
            )
        values = dict(raw_step) if isinstance(raw_step, Mapping) else {"model": raw_step}
        forms = [form for form in FORMS if form in values]
        if len(forms) != 1:
            raise InputError('model: a step has exactly one of model, sequence and one_of, as in model = "ink_spots"')
        form = forms[0]
        errors = ErrorCollector()
        body = values.pop(form)
        probability_settings = StepProbability()
        with errors.catch_errors():
            probability_settings = StepProbability(
                **{key: values.pop(key) for key in StepProbability.model_fields if key in values}
            )
        degradation_class = None
        if form == "model":
            with errors.catch_errors("model: "):
                degradation_class = DEGRADATIONS[str(body)]
        known_keys = [*StepProbability.model_fields, *(degradation_class.model_fields if degradation_class else ())]
        for key in [key for key in values if key not in known_keys and (degradation_class or form != "model")]:
            errors.add_error(f"{key}: unknown key; {suggest_name(key, known_keys)}")
            del values[key]
        step = Step(
            self._allocate_seed_key(degradation_class.name if degradation_class else form),
            probability_settings,
            is_choice=form == "one_of",
        )
        with errors.catch_errors():
            if degradation_class:
                step = replace(
                    step, degradation=ParameterSpace.from_values(degradation_class, values, self._base_directory)
                )
            elif form == "one_of" and body == []:
                raise InputError("one_of: there is nothing to choose from")
            elif form != "model":
                step = replace(step, steps=self.parse_list(body, form, depth + 1))
        errors.raise_errors()
        return step

    def _allocate_seed_key(self, name: str) -> tuple[str, int]:
        self._name_counts[name] += 1
        return name, self._name_counts[name] - 1
