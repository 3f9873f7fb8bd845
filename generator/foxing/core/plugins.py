"""The plug-in registry, which uses entry points, and the base class that declares parameters as typed fields."""

import logging
from collections.abc import Callable
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, field_validator, model_validator

from foxing.core.errors import InputError, suggest_name

_T = TypeVar("_T")
OneOrMany = Annotated[
    tuple[_T, ...], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
]
"""A tuple field that also accepts a single value."""


class Parameters(BaseModel):
    """Typed fields. A validation error is raised as an `InputError` with the key and a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(*(self._format_error(dict(details)) for details in error.errors())) from None

    @field_validator("*", mode="wrap")
    @classmethod
    def _reject_boolean_as_number(cls, raw_value: object, validate: Callable[[object], object]) -> object:
        value = validate(raw_value)
        if isinstance(raw_value, bool) and not isinstance(value, bool):
            raise ValueError(f"should be a number, not {str(raw_value).lower()}")
        return value

    @classmethod
    def _format_error(cls, error: dict[str, Any]) -> str:
        key = ".".join(part for part in error["loc"] if isinstance(part, str) and "[" not in part)
        if error["type"] == "extra_forbidden":
            known_keys = (field.alias or name for name, field in cls.model_fields.items())
            return f"{key}: unknown key; {suggest_name(key, known_keys)}"
        if error["type"] == "missing":
            return f"{key}: this key is required"
        if error["type"] == "literal_error":
            choices = error["ctx"]["expected"].split("'")[1::2]
            return f"{key}: {error['input']!r} is unknown; {suggest_name(str(error['input']), choices)}"
        if error["type"] == "value_error" and isinstance(nested := error["ctx"]["error"], InputError):
            return "; ".join(f"{key}.{message}" for message in nested.faults)
        if error["type"] == "value_error":
            return f"{key}: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
        return f"{key}: {error['msg'].removeprefix('Input ')}, not {error['input']!r}"

    def map_paths(self, transform: Callable[[Path], Path]) -> Self:
        """Return a copy with `transform` applied to every path that was set."""

        def transform_value(value: object) -> object:
            if isinstance(value, tuple):
                return tuple(transform_value(item) for item in value)
            return transform(value) if isinstance(value, Path) else value

        return self.model_copy(update={key: transform_value(getattr(self, key)) for key in self.model_fields_set})

    def to_public_dict(self, **options: Any) -> dict[str, Any]:
        """Return the values as JSON types, with each path reduced to its base name so that it is safe to publish.

        `options` are passed to pydantic's `model_dump`.
        """
        return self.map_paths(lambda path: Path(path.name)).model_dump(mode="json", exclude_none=True, **options)


class Range(Parameters):
    """The uniform distribution from `min` to `max`."""

    min: float
    max: float

    @model_validator(mode="after")
    def _validate_order(self) -> "Range":
        if self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self

    def interpolate_value(self, fraction: float) -> float:
        """Return the value at `fraction` of the range: `min` for 0 and `max` for 1."""
        return self.min + fraction * (self.max - self.min)


class Plugin(Parameters):
    """The base class of plug-ins. `name` must equal the name of the entry point."""

    name: ClassVar[str]


def get_plugin_summary(plugin: object) -> str:
    """Return the first line of the docstring of `plugin`, which is a class or a function."""
    return (plugin.__doc__ or "").strip().partition("\n")[0]


_P = TypeVar("_P", bound=Plugin)


class Registry(Generic[_P]):
    """The plug-ins of the entry-point group `foxing.<noun>s`. Each is imported only when it is requested."""

    def __init__(self, noun: str) -> None:
        self.noun = noun

    @cached_property
    def _entries(self) -> dict[str, list[EntryPoint]]:
        entries: dict[str, list[EntryPoint]] = {}
        for entry in entry_points(group=f"foxing.{self.noun}s"):
            entries.setdefault(entry.name, []).append(entry)
        return entries

    def list_names(self) -> list[str]:
        """Return the registered names in sorted order, without importing the plug-ins."""
        return sorted(self._entries)

    def __getitem__(self, name: str) -> type[_P]:
        if name not in self._entries:
            raise InputError(f"there is no {self.noun} {name!r}; {suggest_name(name, self._entries)}")
        entry, *duplicates = self._entries[name]
        if duplicates:
            raise InputError(f"the {self.noun} {name!r} is both {entry.value} and {duplicates[0].value}; uninstall one")
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(
                f"the {self.noun} {name!r} could not be loaded from {entry.value}: {type(error).__name__}: {error}"
            ) from error
        # Datasets and runs store the class's `name`, and use it to look the plug-in up again.
        if isinstance(plugin, type) and issubclass(plugin, Plugin) and getattr(plugin, "name", None) != name:
            raise InputError(f'{entry.value} is registered as {name!r}, and so needs `name: ClassVar[str] = "{name}"`')
        return cast(type[_P], plugin)

    def load_plugins(self) -> dict[str, type[_P]]:
        """Return every plug-in by name. One that fails to load is logged as a warning and omitted."""
        plugins = {}
        for name in self.list_names():
            try:
                plugins[name] = self[name]
            except InputError as error:
                logging.getLogger("foxing").warning(error)
        return plugins


def parse_shorthand(text: str) -> tuple[str, dict[str, Any]]:
    """Parse `text` of the form `name:level=1..3,maps=depth+normals` into a name and parameter values.

    Scalar values remain strings, which the field types convert.
    """
    name, _, settings = text.partition(":")
    values: dict[str, Any] = {}
    for setting in filter(None, map(str.strip, settings.split(","))):
        key, equals, value = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(f"{text}: {setting!r} is not KEY=VALUE; write it like {name}:key=1,other=a+b")
        choices = [_parse_range(choice) for choice in value.split("+") if choice]
        values[key] = choices[0] if len(choices) == 1 else choices
    return name.strip(), values


def _parse_range(text: str) -> object:
    try:
        low, high = map(float, text.split(".."))
    except ValueError:
        return text
    return {"min": low, "max": high}
