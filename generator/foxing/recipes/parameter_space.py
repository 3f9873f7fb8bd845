"""A plug-in class with parameters that may be ranges or lists of choices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from foxing.core import ErrorCollector, Plugin, Range, Seed

_P = TypeVar("_P", bound=Plugin)


@dataclass(frozen=True)
class ParameterSpace(Generic[_P]):
    plugin_class: type[_P]
    options: Mapping[str, tuple[Any, ...]]
    """For each parameter given, its choices: values or `Range`s. A fixed value is a single choice."""
    base_directory: Path
    """The directory that relative paths start from."""
    raw_values: Mapping[str, Any] = field(default_factory=dict)
    """The values as they are written in the recipe."""

    @classmethod
    def from_values(
        cls, plugin_class: type[_P], values: Mapping[str, Any], base_directory: Path
    ) -> "ParameterSpace[_P]":
        """Parse a recipe's `values` for `plugin_class`, validating every choice and both bounds of every range."""
        errors = ErrorCollector()
        options = dict[str, tuple[Any, ...]]()
        for key, value in values.items():
            if not can_vary(plugin_class, key):
                options[key] = (value,)
            elif isinstance(value, list) and not value:
                errors.add_error(f"{key}: the list of choices is empty")
            else:
                with errors.catch_errors(f"{key}."):
                    choices = value if isinstance(value, list) else [value]
                    options[key] = tuple(Range(**choice) if isinstance(choice, dict) else choice for choice in choices)
        space = cls(plugin_class, options, base_directory, values)
        for boundary_values in space._iter_boundary_values():
            with errors.catch_errors():
                plugin_class(**boundary_values)
        errors.raise_errors()
        return space

    def fix_values(self, **values: Any) -> "ParameterSpace[_P]":
        """Return a copy in which each parameter in `values` has that single value."""
        return replace(self, options={**self.options, **{key: (value,) for key, value in values.items()}})

    def create_boundary_instances(self) -> list[_P]:
        """Return instances that together use every choice and both bounds of every range."""
        return [self._create_instance(values) for values in self._iter_boundary_values()]

    def sample_instance(self, seed: Seed) -> _P:
        """Return an instance whose parameters are sampled from `seed`."""
        if self._constant_instance:
            return self._constant_instance
        values = {}
        for key, choices in self.options.items():
            values[key] = choices[0]
            if len(choices) > 1 or isinstance(choices[0], Range):
                choice_fraction, fraction = (
                    seed.derive_child(key).create_generator().random(2).tolist()
                )  # each parameter has its own seed
                values[key] = self._resolve_choice(key, choices[int(choice_fraction * len(choices))], fraction)
        return self._create_instance(values)

    def to_public_dict(self) -> dict[str, Any]:
        """Return the values in recipe syntax, with defaults filled in and paths reduced to their base names."""
        values = self.create_boundary_instances()[0].to_public_dict()
        for key, choices in self.options.items():
            if len(choices) > 1 or isinstance(choices[0], Range):
                public_choices = [
                    choice.to_public_dict() if isinstance(choice, Range) else choice for choice in choices
                ]
                values[key] = public_choices if len(public_choices) > 1 else public_choices[0]
        return values

    @cached_property
    def _constant_instance(self) -> _P | None:
        boundaries = list(self._iter_boundary_values())
        return None if boundaries[1:] else self._create_instance(boundaries[0])

    def _resolve_choice(self, key: str, choice: Any, fraction: float) -> Any:
        if not isinstance(choice, Range):
            return choice
        if int not in _get_field_types(self.plugin_class, key):
            return choice.interpolate_value(fraction)
        return min(choice.max, choice.min + int(fraction * (choice.max - choice.min + 1)))

    def _iter_boundary_values(self) -> Iterator[dict[str, Any]]:
        first = {key: self._resolve_choice(key, choices[0], 0) for key, choices in self.options.items()}
        yield first
        for key, choices in self.options.items():
            for value in (self._resolve_choice(key, choice, fraction) for choice in choices for fraction in (0, 1)):
                if value != first[key]:
                    yield first | {key: value}

    def _create_instance(self, values: dict[str, Any]) -> _P:
        return self.plugin_class(**values).map_paths(lambda path: self.base_directory / path.expanduser())


def can_vary(plugin_class: type[Plugin], key: str) -> bool:
    """Whether the parameter `key` of `plugin_class` accepts ranges and choices.

    Numbers, booleans and strings do. A list, a table or a path is used as written.
    """
    return key in plugin_class.model_fields and _get_field_types(plugin_class, key) <= {
        int,
        float,
        bool,
        str,
        Literal,
        NoneType,
    }


def _get_field_types(plugin_class: type[Plugin], key: str) -> set[Any]:
    annotation = plugin_class.model_fields[key].annotation
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return {get_origin(member) or member for member in members}
