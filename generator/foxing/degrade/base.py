"""The plug-in interface of degradations, and their registry."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from foxing.core import Plugin, Registry, Sample, Seed, Size, Yields
from foxing.degrade.levels import LevelCurve
from foxing.degrade.pipeline import apply_steps
from foxing.ground_truth import Effect

_MIN_APPLIED_LEVEL = 0.01  # level 0 in a history always means that the step changed nothing


def declare_level_field(*values: float, is_magnitude: bool | None = None, **constraints: Any) -> Any:
    """Declare a field whose default is a `LevelCurve` evaluated at the degradation's level.

    Args:
        values: The field's values at levels 0, 1, 3 and 5.
        is_magnitude: Whether the field sets the amount of degradation, so that a given value determines the recorded
            level. Default: true if the value at level 0 is 0.
        constraints: Arguments of pydantic's `Field`, such as `ge` and `le`.
    """

    def extend_description(schema: dict[str, Any]) -> None:
        schema["description"] += f" By level: {', '.join(f'{value:g}' for value in values[1:])}."

    field: Any = Field(default=None, json_schema_extra=extend_description, **constraints)
    field.metadata.append(_LevelField(LevelCurve(values), values[0] == 0 if is_magnitude is None else is_magnitude))
    return field


@dataclass(frozen=True)
class _LevelField:
    curve: LevelCurve
    is_magnitude: bool


class Degradation(Plugin):
    """A degradation: typed parameters, and an `effect` method that describes the change to a sample."""

    needs_only_size: ClassVar[bool] = False
    """True for a `Distortion`."""

    level: float = Field(default=3.0, ge=0, le=5)
    """0 changes nothing, 1 is just visible, 3 is a damaged archive page, 5 is hard to read."""

    @abstractmethod
    def effect(self, sample: Sample, rng: np.random.Generator) -> Effect:
        """Return the change to `sample`, without modifying it.

        Consume `rng` identically at every level, so that a higher level gives a stronger version of the same result.
        """

    def yields(self) -> Yields:
        """Declare the masks, maps and regions that the effect adds."""
        return Yields()

    def validate_inputs(self) -> Sequence[Path]:
        """Open every file that the parameters name, and return the paths. Raises `InputError`."""
        return []

    def dealt(self) -> dict[str, list[Path]]:
        """Return the files that must each be assigned to one split, by parameter name."""
        return {}

    def at_level(self, *values: float) -> float:
        """Interpolate a parameter at this level, from its `values` at levels 0, 1, 3 and 5."""
        return LevelCurve(values).evaluate_level(self.level)

    def resolve_field(self, key: str) -> float:
        """Return the given value of the level field `key`, or else its curve's value at this level."""
        given: float | None = getattr(self, key)
        return _get_level_fields(type(self))[key].curve.evaluate_level(self.level) if given is None else given

    def derive_level(self, curve: LevelCurve, value: float | None) -> float:
        """Return the level at which `curve` has a parameter's given `value`, or `level` if `value` is None."""
        if value is None or self.level == 0:
            return self.level
        return max(_MIN_APPLIED_LEVEL, round(curve.find_level(value), 3))

    def get_effective_level(self) -> float:
        """Return the level to record: the highest among the magnitude parameters, given or set by `level`.

        A degradation whose magnitude depends on the image records it as `level` in its effect's `drawn` instead.
        """
        fields = _get_level_fields(type(self)).items()
        levels = [self.derive_level(field.curve, getattr(self, key)) for key, field in fields if field.is_magnitude]
        return max(levels, default=self.level)

    def get_history_values(self) -> dict[str, Any]:
        """Return the parameters to record in the sample's history. The effect's `drawn` values override them."""
        return (
            self.to_public_dict()
            | {key: self.resolve_field(key) for key in _get_level_fields(type(self))}
            | {"level": self.get_effective_level()}
        )

    def __call__(self, sample: Sample, seed: int | Seed | None = None) -> Sample:
        """Return a degraded copy of `sample`. If `seed` is None, the system's entropy source supplies one."""
        return apply_steps(sample, [(self, Seed.from_value(seed).derive_child(self.name, 0))])


class Distortion(Degradation):
    """A degradation that depends only on the image size, so its warp can be composed with the previous one."""

    needs_only_size: ClassVar[bool] = True

    @abstractmethod
    def distort(self, size: Size, rng: np.random.Generator) -> Effect:
        """Return the change to an image of `size` (width, height), with random values from `rng`."""

    def effect(self, sample: Sample, rng: np.random.Generator) -> Effect:
        return self.distort(sample.size, rng)


DEGRADATIONS = Registry[Degradation]("degradation")


def degradation(name: str, /, **parameters: Any) -> Degradation:
    """Create the degradation registered as `name`, with `parameters`. Call it with a sample and a seed."""
    return DEGRADATIONS[name](**parameters)


def degradations() -> list[str]:
    """List the names of the registered degradations."""
    return DEGRADATIONS.list_names()


@cache
def _get_level_fields(degradation_class: type[Degradation]) -> dict[str, _LevelField]:
    fields = degradation_class.model_fields.items()
    return {key: marker for key, field in fields for marker in field.metadata if isinstance(marker, _LevelField)}
