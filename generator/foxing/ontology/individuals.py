"""The logical model of a scene: a tree of visible and implied individuals."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from foxing.ontology.datatypes import is_in_datatype
from foxing.ontology.expressions import (
    THING,
    AtLeast,
    Datatype,
    Expression,
    Named,
    OneOf,
    Or,
    Restriction,
    Role,
    Value,
    split_conjuncts,
)
from foxing.ontology.theory import Theory

_MAX_IMPLIED_DEPTH = 3  # implications can recurse without end, so deeper properties are left unknown
_MAX_IMPLIED_COUNT = 200  # properties are also left unknown beyond this many implied individuals


@dataclass(frozen=True, eq=False)
class Sort:
    """The assertions shared by all individuals of one type, such as every olive."""

    classes: frozenset[str]
    facts: frozenset[Expression]
    identity: str | Value | None
    """The named individual or literal that it denotes, if any."""
    is_literal: bool
    is_implied: bool
    """Whether it is implied instead of visible, so that it may belong to more classes than are asserted."""
    implied: tuple["Link", ...]
    uncounted: frozenset[Role]
    """Roles whose implied individuals may coincide, so that their count is unknown."""
    is_truncated: bool
    """Whether its implied individuals were omitted because of the depth or count limit."""


class Individual(NamedTuple):
    sort: Sort
    parts: tuple["Link", ...] = ()


class Link(NamedTuple):
    """Equal individuals related by `roles`. `min_count` and `max_count` differ only in an undecided scene."""

    roles: tuple[Role, ...]
    individual: Individual
    min_count: int = 1
    max_count: int = 1


@dataclass
class _Witness:
    """Individuals that must exist for a restriction to hold."""

    roles: list[Role]
    facts: list[Expression]
    count: int


def build_sort(
    theory: Theory,
    facts: Iterable[Expression],
    visible_roles: Collection[Role],
    path: tuple[int, ...] = (),
    is_literal: bool = False,
) -> Sort:
    """Build a sort, with the individuals that the ontology implies through roles that are not visible.

    Args:
        theory: The indexed axioms.
        facts: The assertions about the sort.
        visible_roles: Roles whose fillers are rendered as parts, and so are not implied.
        path: The number of implied individuals at each step from a piece to this sort.
        is_literal: Whether the sort fills a data property.
    """
    parts = _expand_assertions(theory, facts)
    identity = _find_identity(parts)
    classes = theory.find_ancestors(part.name for part in parts if isinstance(part, Named))
    stated = parts + [part for name in sorted(classes) for part in theory.classes[name].stated]
    visible_superroles = {sup for role in visible_roles for sup in theory.get_superroles(role)}
    unobserved = list(
        dict.fromkeys(part for part in stated if isinstance(part, Restriction) and part.role not in visible_superroles)
    )
    witnesses = _find_witnesses(theory, unobserved)
    cut_short = bool(witnesses) and (
        len(path) >= _MAX_IMPLIED_DEPTH or math.prod(path) * len(witnesses) > _MAX_IMPLIED_COUNT
    )
    links = []
    uncounted = set[Role]()
    for witness in () if cut_short else witnesses:
        inverse_roles = [] if _find_identity(witness.facts) else [role.to_inverse() for role in witness.roles]
        sort = build_sort(
            theory,
            witness.facts,
            inverse_roles,
            (*path, len(witnesses)),
            witness.roles[0].name in theory.ontology.data_properties,
        )
        links.append(Link(tuple(witness.roles), Individual(sort), witness.count, witness.count))
        if sort.identity is None:
            uncounted |= {
                role
                for other in witnesses
                if other is not witness
                for role in _find_implied_roles(theory, witness) & _find_implied_roles(theory, other)
            }
    is_literal = is_literal or isinstance(identity, Value)
    return Sort(
        frozenset(classes),
        frozenset(parts),
        identity,
        is_literal,
        bool(path),
        tuple(links),
        frozenset(uncounted),
        cut_short,
    )


def _find_witnesses(theory: Theory, restrictions: list[Restriction]) -> list[_Witness]:
    """Return the fewest individuals that satisfy `restrictions`. Specific ones come first, and may satisfy others."""
    global_restrictions = [
        axiom.sup for axiom in theory.axioms if axiom.sub == THING and isinstance(axiom.sup, Restriction)
    ]
    bounds = [bound for restriction in restrictions + global_restrictions for bound in restriction.to_bounds()]

    def satisfies_atom(witness: _Witness, atom: AtLeast) -> bool:
        return atom.role in _find_implied_roles(theory, witness) and _entails_expression(
            theory, witness.facts, atom.filler
        )

    def rank_specificity(atom: AtLeast) -> tuple[bool, int, int]:
        names = [part.name for part in split_conjuncts(atom.filler) if isinstance(part, Named)]
        return (
            _find_identity([atom.filler]) is not None,
            len(theory.get_superroles(atom.role)),
            len(theory.find_ancestors(names)) + (atom.filler != THING),
        )

    witnesses: list[_Witness] = []
    for atom in sorted(
        (atom for r in restrictions for atom, reached in r.to_bounds() if reached), key=rank_specificity, reverse=True
    ):
        missing_count = atom.min_count - sum(w.count for w in witnesses if satisfies_atom(w, atom))
        identity = _find_identity([atom.filler])
        if missing_count > 0 and (
            same := next((w for w in witnesses if identity is not None and _find_identity(w.facts) == identity), None)
        ):
            same.roles.append(atom.role)
        elif missing_count > 0:
            universal_fillers = [
                r.filler for r in restrictions if r.keyword == "only" and r.role in theory.get_superroles(atom.role)
            ]
            ranges = theory.find_domains(*theory.get_superroles(atom.role.to_inverse()))
            witnesses.append(_Witness([atom.role], [atom.filler, *universal_fillers, *ranges], missing_count))
    # `max 1` merges its witnesses
    for upper_bound in (atom for atom, reached in bounds if not reached and atom.min_count == 2):
        matching = [w for w in witnesses if satisfies_atom(w, upper_bound)]
        if len({_find_identity(w.facts) for w in matching} - {None}) <= 1:
            for other in matching[1:]:
                matching[0].roles = matching[0].roles + other.roles
                matching[0].facts = matching[0].facts + other.facts
                witnesses.remove(other)
    return witnesses


def _find_implied_roles(theory: Theory, witness: _Witness) -> set[Role]:
    return {sup for role in witness.roles for sup in theory.get_superroles(role)}


def _find_identity(facts: Iterable[Expression]) -> str | Value | None:
    return next(
        (
            part.members[0]
            for fact in facts
            for part in split_conjuncts(fact)
            if isinstance(part, OneOf) and len(part.members) == 1
        ),
        None,
    )


def _expand_assertions(theory: Theory, facts: Iterable[Expression]) -> list[Expression]:
    parts = [part for fact in facts for part in split_conjuncts(fact)]
    return parts + (theory.assertions[name] if isinstance(name := _find_identity(parts), str) else [])


def _entails_expression(theory: Theory, facts: list[Expression], expression: Expression) -> bool:
    """Return whether `facts` entail `expression`, using only assertions and the class hierarchy."""
    parts = _expand_assertions(theory, facts)
    identity = _find_identity(facts)
    classes = theory.find_ancestors(part.name for part in parts if isinstance(part, Named))

    def is_entailed(part: Expression) -> bool:
        match part:
            case Named(name):
                return name in classes
            case Or(alternatives) if any(
                _entails_expression(theory, facts, alternative) for alternative in alternatives
            ):
                return True
            case OneOf(members) if identity is not None:
                return identity in members
            case Datatype() if isinstance(identity, Value):
                return is_in_datatype(part, identity)
        return part in parts

    return all(map(is_entailed, split_conjuncts(expression)))
