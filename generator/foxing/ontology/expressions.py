"""Class expressions and axioms. Each prints in Manchester syntax."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Role(NamedTuple):
    name: str
    inverse: bool = False

    def to_inverse(self) -> "Role":
        return Role(self.name, not self.inverse)

    def __str__(self) -> str:
        return f"inverse {self.name}" if self.inverse else self.name


@dataclass(frozen=True)
class Value:
    """A literal."""

    value: str | float | bool

    def __eq__(self, other: object) -> bool:
        """Distinguish True from 1, as OWL does and Python does not."""
        return isinstance(other, Value) and (self.value, type(self.value) is bool) == (
            other.value,
            type(other.value) is bool,
        )

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return json.dumps(self.value, ensure_ascii=False)


@dataclass(frozen=True)
class Named:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class And:
    parts: tuple["Expression", ...]

    def __str__(self) -> str:
        return " and ".join(map(_format_operand, self.parts)) or "Thing"


@dataclass(frozen=True)
class Or:
    parts: tuple["Expression", ...]

    def __str__(self) -> str:
        return " or ".join(map(_format_operand, self.parts)) or "Nothing"


@dataclass(frozen=True)
class Not:
    part: "Expression"

    def __str__(self) -> str:
        return f"not {_format_operand(self.part)}"


@dataclass(frozen=True)
class OneOf:
    members: tuple[str | Value, ...]
    """Individuals by name, or literals."""

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.members)) + "}"


@dataclass(frozen=True)
class Datatype:
    name: str
    facets: tuple[tuple[str, Value], ...] = ()

    def __str__(self) -> str:
        return self.name + (f"[{', '.join(f'{sign} {bound}' for sign, bound in self.facets)}]" if self.facets else "")


@dataclass(frozen=True)
class Restriction:
    role: Role
    keyword: Literal["some", "only", "value", "min", "max", "exactly"]
    filler: "Expression"
    count: int = 0

    def __str__(self) -> str:
        if self.keyword == "value" and isinstance(self.filler, OneOf):
            return f"{self.role} value {self.filler.members[0]}"
        count = "" if self.keyword in ("some", "only", "value") else f" {self.count}"
        return f"{self.role} {self.keyword}{count} {_format_operand(self.filler)}"

    def to_bounds(self) -> list[tuple["AtLeast", bool]]:
        """Return the equivalent `AtLeast` atoms, each with the truth value that it must have."""
        if self.keyword == "only":
            return [(AtLeast(1, self.role, Not(self.filler)), False)]
        count = 1 if self.keyword in ("some", "value") else self.count
        lower_bound = (AtLeast(count, self.role, self.filler), True)
        upper_bound = (AtLeast(count + 1, self.role, self.filler), False)
        return ([lower_bound] if count and self.keyword != "max" else []) + (
            [upper_bound] if self.keyword in ("max", "exactly") else []
        )


class AtLeast(NamedTuple):
    """An atom: at least `min_count` individuals related by `role` satisfy `filler`."""

    min_count: int
    role: Role
    filler: "Expression"


@dataclass(frozen=True)
class Unsupported:
    construct: str

    def __str__(self) -> str:
        return f"<{self.construct}>"


Expression = Named | And | Or | Not | OneOf | Datatype | Restriction | Unsupported
THING = And(())
NOTHING = Or(())
TOP_AND_BOTTOM: dict[str, Expression] = {"Thing": THING, "Nothing": NOTHING}


@dataclass(frozen=True)
class Axiom:
    """The inclusion `sub` SubClassOf `sup`. An equivalence is two inclusions with the same `text`."""

    sub: Expression
    sup: Expression
    text: str
    form: Literal["subclass", "equivalence", "disjointness", "property"] = "subclass"


def iter_subexpressions(expression: Expression) -> Iterator[Expression]:
    """Yield `expression` and all its subexpressions, in pre-order."""
    yield expression
    match expression:
        case And(parts) | Or(parts):
            for part in parts:
                yield from iter_subexpressions(part)
        case Not(part) | Restriction(filler=part):
            yield from iter_subexpressions(part)


def split_conjuncts(expression: Expression) -> list[Expression]:
    """Return the operands of `expression`, flattening nested intersections."""
    return (
        [conjunct for part in expression.parts for conjunct in split_conjuncts(part)]
        if isinstance(expression, And)
        else [expression]
    )


def _format_operand(expression: Expression) -> str:
    simple = isinstance(expression, Named | OneOf | Datatype) or expression in (THING, NOTHING)
    return str(expression) if simple else f"({expression})"


def iter_atoms(expression: Expression) -> Iterator[AtLeast]:
    """Yield the atoms of every restriction in `expression`, at any depth."""
    return (
        atom
        for part in iter_subexpressions(expression)
        if isinstance(part, Restriction)
        for atom, _ in part.to_bounds()
    )
