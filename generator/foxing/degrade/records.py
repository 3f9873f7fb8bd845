"""Typed records of sampled parameters, and their conversion to history values."""

from dataclasses import asdict, dataclass, fields, is_dataclass
from enum import Enum
from functools import cache
from typing import Annotated, Any, TypeVar

_T = TypeVar("_T")


class _HistoryRule(Enum):
    ALWAYS = "always"
    UNLESS_NONE = "unless_none"


Recorded = Annotated[_T, _HistoryRule.ALWAYS]
"""Marks a field that the history stores under the field's name. The fields of a dataclass are stored inline."""
RecordedIfSet = Annotated[_T | None, _HistoryRule.UNLESS_NONE]
"""As `Recorded`, for an optional field that is omitted from the history if it is None."""


@dataclass(frozen=True, eq=False)
class ParameterRecord:
    """Everything that the level and the random generator decide for one application of a degradation.

    Subclasses are frozen dataclasses. Unmarked fields, such as arrays of noise, are not stored in the history.
    """

    def to_history(self) -> dict[str, Any]:
        """Return the values of the marked fields, in declaration order."""
        history: dict[str, Any] = {}
        record_class: type = type(self)
        for name, rule in _get_history_rules(record_class).items():
            value = getattr(self, name)
            if isinstance(value, ParameterRecord):
                history |= value.to_history()
            elif is_dataclass(value) and not isinstance(value, type):
                history |= asdict(value)
            elif value is not None or rule is _HistoryRule.ALWAYS:
                history[name] = value
        return history


def prefer_given(given: _T | None, default: _T) -> _T:
    """Return `given`, or `default` if it is None.

    The caller always evaluates `default`, so giving one parameter does not shift the random values of the others.
    """
    return default if given is None else given


@cache
def _get_history_rules(record_class: type) -> dict[str, _HistoryRule]:
    return {
        field.name: marker
        for field in fields(record_class)
        for marker in getattr(field.type, "__metadata__", ())
        if isinstance(marker, _HistoryRule)
    }
