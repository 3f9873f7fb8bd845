"""Parses literals and tests their membership in data ranges."""

import math
import operator
from typing import Any

from foxing.ontology.expressions import Datatype, Value

INTEGERS = {
    "integer": (-math.inf, math.inf),
    "nonNegativeInteger": (0, math.inf),
    "positiveInteger": (1, math.inf),
    "nonPositiveInteger": (-math.inf, 0),
    "negativeInteger": (-math.inf, -1),
    **{
        name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        for name, bits in (("long", 64), ("int", 32), ("short", 16), ("byte", 8))
    },
    **{f"unsigned{name}": (0, 2**bits - 1) for name, bits in (("Long", 64), ("Int", 32), ("Short", 16), ("Byte", 8))},
}
REALS = ("decimal", "float", "double", "real", "rational")
STRINGS = ("string", "PlainLiteral", "langString", "normalizedString", "token", "anyURI")
DATATYPES = (*INTEGERS, *REALS, *STRINGS, "boolean", "Literal")
FACETS = {"minInclusive": ">=", "minExclusive": ">", "maxInclusive": "<=", "maxExclusive": "<"}
FACETS |= {name: name for name in ("length", "minLength", "maxLength")}
_FACET_OPERATORS: dict[str, Any] = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_FACET_OPERATORS |= {"length": operator.eq, "minLength": operator.ge, "maxLength": operator.le}


def parse_literal(text: object, datatype: str) -> Value:
    """Parse the lexical form `text` as `datatype`, a local name. Raises `ValueError` if it is invalid."""
    if datatype == "boolean":
        return Value(str(text).strip().lower() in ("true", "1"))
    return Value(int(str(text)) if datatype in INTEGERS else float(str(text)) if datatype in REALS else str(text))


def is_in_datatype(datatype: Datatype, member: Value) -> bool:
    """Return whether the literal `member` has the type of `datatype` and satisfies its facets."""
    value = member.value
    name = datatype.name
    if isinstance(value, bool):
        return name in ("boolean", "Literal")
    if isinstance(value, str):
        has_type = name in STRINGS
        magnitude = float(len(value))
    else:
        low, high = INTEGERS.get(name, (1, 0))
        has_type = name in REALS or (value % 1 == 0 and low <= value <= high)
        magnitude = value
    return (has_type or name == "Literal") and all(
        _FACET_OPERATORS[sign](magnitude, bound.value) for sign, bound in datatype.facets
    )
