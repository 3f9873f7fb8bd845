"""Parses class expressions in Manchester syntax: `VegetarianPizza and not (hasTopping min 2 OliveTopping)`."""

import re
from collections.abc import Callable, Collection
from typing import Any

from foxing.core import InputError, suggest_name
from foxing.ontology.datatypes import DATATYPES, FACETS
from foxing.ontology.expressions import (
    THING,
    TOP_AND_BOTTOM,
    And,
    Datatype,
    Expression,
    Named,
    Not,
    OneOf,
    Or,
    Restriction,
    Role,
    Value,
)
from foxing.ontology.ontology import MAX_DEPTH, Ontology

_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[<>]=?|[(){}\[\],]|[^\s(){}\[\],<>]+""")
_DIGITS = r"\d{1,30}"
_KEYWORDS = ("some", "only", "value", "min", "max", "exactly")


def parse_expression(text: str, ontology: Ontology) -> Expression:
    """Parse `text`, resolving its names in `ontology`. Raises `InputError` if it is invalid."""
    try:
        return _Parser(text, ontology).parse_all()
    except InputError as error:
        raise InputError(str(error) if len(text.split()) == 1 else f"in {text!r}: {error}") from None


class _Parser:
    def __init__(self, text: str, ontology: Ontology) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]
        self._ontology = ontology
        self._depth = 0

    def parse_all(self) -> Expression:
        expression = self._parse_union()
        if self._tokens:
            raise InputError(f"expected and, or, or the end, and found {self._pop_token()!r}")
        return expression

    def _parse_union(self) -> Expression:
        parts = self._parse_list("or", self._parse_intersection)
        return Or(parts) if parts[1:] else parts[0]

    def _parse_intersection(self) -> Expression:
        parts = self._parse_list("and", self._parse_primary)
        return And(parts) if parts[1:] else parts[0]

    def _parse_primary(self) -> Expression:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise InputError(f"past the limit of {MAX_DEPTH} levels of nesting")
        if self._accept_token("not"):
            expression: Expression = Not(self._parse_primary())
        elif self._accept_token("("):
            expression = self._close_bracket(self._parse_union(), ")")
        elif self._accept_token("{"):
            expression = self._close_bracket(OneOf(self._parse_list(",", self._parse_member)), "}")
        elif self._accept_token("inverse"):
            expression = self._parse_restriction(
                self._close_bracket(self._pop_token(), ")") if self._accept_token("(") else self._pop_token(), True
            )
        else:
            name = self._pop_token()
            is_role = self._peek_token() in _KEYWORDS or (
                name in self._ontology.properties and name not in self._ontology.classes
            )
            expression = self._parse_restriction(name, False) if is_role else self._parse_name(name)
        self._depth -= 1
        return expression

    def _parse_restriction(self, name: str, inverse: bool) -> Expression:
        role = Role(_require_name(name, self._ontology.properties, "property"), inverse)
        keyword: Any = self._pop_token().lower()
        if keyword not in _KEYWORDS:
            raise InputError(f"{name} is a property, so it needs one of {', '.join(_KEYWORDS)}; found {keyword!r}")
        if keyword == "value":
            return Restriction(role, keyword, OneOf((self._parse_member(),)))
        if keyword in ("some", "only"):
            return Restriction(role, keyword, self._parse_primary())
        if not re.fullmatch(_DIGITS, count := self._pop_token()):
            raise InputError(f"expected an integer after {keyword}, and found {count!r}")
        return Restriction(
            role, keyword, THING if self._peek_token() in ("", "and", "or", ")") else self._parse_primary(), int(count)
        )

    def _parse_name(self, name: str) -> Expression:
        local_name = re.sub("^(owl|xsd|rdfs):", "", name)
        if local_name in DATATYPES and name not in self._ontology.classes:
            return Datatype(
                local_name,
                self._close_bracket(self._parse_list(",", self._parse_facet), "]") if self._accept_token("[") else (),
            )
        return TOP_AND_BOTTOM.get(local_name) or Named(_require_name(name, self._ontology.classes, "class"))

    def _parse_facet(self) -> tuple[str, Value]:
        sign = _require_name(self._pop_token(), FACETS.values(), "facet")
        bound = self._parse_member()
        if not isinstance(bound, Value) or isinstance(bound.value, str):
            raise InputError(f"expected a number after {sign}, and found {bound}")
        return sign, bound

    def _parse_member(self) -> str | Value:
        token = self._pop_token()
        if re.fullmatch("(?s)'.*'|\".*\"", token):
            return Value(token[1:-1])
        if re.fullmatch(rf"[-+]?{_DIGITS}(\.\d+)?", token):
            return Value(float(token) if "." in token else int(token))
        if token in ("true", "false"):
            return Value(token == "true")
        return _require_name(token, self._ontology.individuals, "individual")

    def _parse_list(self, separator: str, parse_item: Callable[[], Any]) -> tuple[Any, ...]:
        parts = [parse_item()]
        while self._accept_token(separator):
            parts.append(parse_item())
        return tuple(parts)

    def _close_bracket(self, content: Any, bracket: str) -> Any:
        if not self._accept_token(bracket):
            raise InputError(f"expected {bracket}, and found {self._peek_token() or 'the end'!r}")
        return content

    def _peek_token(self) -> str:
        return str(self._tokens[-1].lower()) if self._tokens else ""

    def _accept_token(self, keyword: str) -> bool:
        return self._peek_token() == keyword and bool(self._tokens.pop())

    def _pop_token(self) -> str:
        if not self._tokens:
            raise InputError("unexpected end of the expression")
        return str(self._tokens.pop())


def _require_name(name: str, names: Collection[str], noun: str) -> str:
    if name not in names:
        raise InputError(f"there is no {noun} {name!r}; {suggest_name(name, names)}")
    return name
