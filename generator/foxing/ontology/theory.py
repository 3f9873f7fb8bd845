"""Indexes an ontology's axioms by class, and derives the closed-world interpretation of each class."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from foxing.core import ErrorCollector, InputError
from foxing.ontology.expressions import (
    THING,
    And,
    Axiom,
    Expression,
    Named,
    Not,
    OneOf,
    Or,
    Restriction,
    Role,
    Unsupported,
    iter_subexpressions,
    split_conjuncts,
)
from foxing.ontology.ontology import MAX_DEPTH, Ontology

Condition = tuple[Expression, str]
"""An expression, and the text of the axiom that it comes from."""


@dataclass
class Conditions:
    """The conditions for membership in one class."""

    necessary: list[Condition] = field(default_factory=list)
    stated: list[Expression] = field(default_factory=list)
    """The conjuncts of the necessary conditions, excluding disjointness."""
    sufficient: list[Condition] = field(default_factory=list)
    grounds: list[Condition] | None = None
    """The class is false if all of these are false. None means that the class is open, and can be unknown."""


class Theory:
    """The axioms of an ontology, indexed by class.

    Args:
        ontology: The parsed ontology.
        depicted: The classes that pieces are asserted to belong to.
        closed: Classes whose necessary conditions count as a definition. Their subclasses are closed too.
    """

    def __init__(self, ontology: Ontology, depicted: Iterable[str], closed: Collection[str]) -> None:
        self.ontology = ontology
        self.axioms = list(ontology.axioms)
        self.classes = {name: Conditions() for name in ontology.classes}
        for axiom in self.axioms:
            self._index_axiom(axiom)
        self.depicted = self.find_ancestors(depicted)
        closed = {name for name in self.classes if self.find_ancestors([name]) & set(closed)} if closed else ()
        self.closures: list[Axiom] = []
        for name in [name for name in ontology.classes if name in closed and self.classes[name].grounds is None]:
            if (definition := self.to_definition(name)) is not None:
                self.closures.append(Axiom(definition, Named(name), f"{name} is closed: {definition}", "equivalence"))
        # An `only` restriction on a depicted class classifies the piece's parts, as a property's range does.
        range_axioms = [
            Axiom(
                Restriction(part.role.to_inverse(), "some", Named(name)),
                part.filler,
                f"{name} SubClassOf {part}",
                "property",
            )
            for name in sorted(self.depicted)
            for part in self.classes[name].stated
            if isinstance(part, Restriction) and part.keyword == "only" and isinstance(part.filler, Named)
        ]
        for axiom in self.closures + range_axioms:
            self._index_axiom(axiom)
        self.axioms += self.closures + range_axioms
        defined = {
            a.sup.name
            for a in self.axioms
            if a.form == "equivalence" and isinstance(a.sup, Named) and not isinstance(a.sub, Named)
        }
        for name, conditions in self.classes.items():
            if name in self.depicted:
                conditions.grounds = conditions.grounds or []
            elif name not in defined and (conditions.grounds is not None or name in closed):
                conditions.grounds = (conditions.grounds or []) + [
                    c
                    for c in conditions.sufficient
                    if isinstance(c[0], Named) and not self._presupposes_class(c[0].name, name)
                ]
        self._superroles = _compute_role_closure(ontology)

    def find_ancestors(self, names: Iterable[str]) -> set[str]:
        """Return `names` and their asserted superclasses, transitively."""
        ancestors = set(names)
        queue = list(ancestors)
        for name in queue:
            parents = {part.name for part in self.classes[name].stated if isinstance(part, Named)} - ancestors
            ancestors |= parents
            queue += parents
        return ancestors

    def get_superroles(self, role: Role) -> frozenset[Role]:
        """Return `role` and every role that it implies."""
        return self._superroles.get(role, frozenset([role]))

    def find_domains(self, *roles: Role) -> list[Expression]:
        """Return the asserted domains of `roles`. A role's range is the domain of its inverse."""
        linked = [Restriction(role, "some", THING) for role in roles]
        return [axiom.sup for axiom in self.axioms if axiom.form == "property" and axiom.sub in linked]

    @cached_property
    def assertions(self) -> dict[str, list[Expression]]:
        """The facts about each named individual, including links implied by inverse and transitive properties."""
        facts = {
            name: [part for fact in asserted for part in split_conjuncts(fact)]
            for name, asserted in self.ontology.individuals.items()
        }
        links: dict[tuple[str, Role], dict[str, None]] = defaultdict(dict)
        for name, fact in ((name, fact) for name, asserted in facts.items() for fact in asserted):
            if isinstance(fact, Restriction) and fact.keyword == "value" and isinstance(fact.filler, OneOf):
                for other, role in (
                    (o, r)
                    for o in fact.filler.members
                    if isinstance(o, str)
                    for r in sorted(self.get_superroles(fact.role))
                ):
                    links[name, role][other] = links[other, role.to_inverse()][name] = None
        for (name, role), direct in links.items():
            reached = list(direct)
            for intermediate in reached if role.name in self.ontology.transitive else ():
                reached += [other for other in links.get((intermediate, role), ()) if other not in reached]
            facts[name] += [Restriction(role, "value", OneOf((other,))) for other in reached]
        return facts

    def to_definition(self, name: str) -> Expression | None:
        """Return open class `name`'s necessary conditions, with open parents expanded; None if it has only parents."""
        parts = list(self.classes[name].stated)
        seen = {name}
        if all(isinstance(part, Named) for part in parts):
            return None
        for part in parts:
            if isinstance(part, Named) and self.is_open(part.name) and part.name not in seen:
                seen.add(part.name)
                parts += self.classes[part.name].stated
        return And(tuple(dict.fromkeys(p for p in parts if not (isinstance(p, Named) and p.name in seen))))

    def is_open(self, name: str) -> bool:
        return self.classes[name].grounds is None and name not in self.depicted

    @cached_property
    def _implied_classes(self) -> frozenset[str]:
        """The classes that pieces imply without showing them, such as a spiciness."""
        implied = set[str]()
        facts = [fact for asserted in self.ontology.individuals.values() for fact in asserted]
        queue = list(self.depicted | self.find_ancestors(fact.name for fact in facts if isinstance(fact, Named)))
        for name in queue:
            fillers = (
                r.filler for r in self.classes[name].stated if isinstance(r, Restriction) and r.keyword != "only"
            )
            new = (
                self.find_ancestors(
                    part.name for filler in fillers for part in iter_subexpressions(filler) if isinstance(part, Named)
                )
                - implied
            )
            implied |= new
            queue += new
        return frozenset(implied | set(queue))

    def expand_open_classes(self, goal: Expression, visited: frozenset[str] = frozenset()) -> Expression:
        """Replace each open class in `goal` by the conditions that an image of it must satisfy."""
        if len(visited) > MAX_DEPTH:
            raise InputError(f"{min(visited)} is among definitions that are past the limit of {MAX_DEPTH} levels")
        match goal:
            case Named(name) if self.is_open(name) and name not in visited | self._implied_classes:
                subclasses = [c for c, _ in self.classes[name].sufficient if isinstance(c, Named)]
                return self.expand_open_classes(
                    self.to_definition(name) or (Or(tuple(subclasses)) if subclasses else goal), visited | {name}
                )
            case Named(name) if (grounds := self.classes[name].grounds) and name not in visited | self.depicted:
                definition = Or(tuple(condition for condition, _ in grounds))
                return (
                    goal
                    if (expanded := self.expand_open_classes(definition, visited | {name})) == definition
                    else expanded
                )
            case And(parts) | Or(parts):
                return type(goal)(tuple(self.expand_open_classes(part, visited) for part in parts))
            case Not(part):
                return Not(self.expand_open_classes(part, visited))
            case Restriction(role, keyword, filler, count):
                return Restriction(role, keyword, self.expand_open_classes(filler, visited), count)
        return goal

    def validate_supported(self, used: Iterable[Condition]) -> None:
        """Raise `InputError` naming each unsupported construct that the `used` expressions depend on."""
        errors = ErrorCollector()
        conditions_by_entity = defaultdict[str, list[Condition]](list)
        for axiom in self.axioms:
            for name in _find_subjects(axiom):
                conditions_by_entity[name] += [(axiom.sub, axiom.text), (axiom.sup, axiom.text)]
        for name, facts in self.ontology.individuals.items():
            conditions_by_entity[name] += [(fact, f"{name} Type {fact}") for fact in facts]
        queue = [*used, *conditions_by_entity[""]]
        seen = set[str]()
        for expression, text in queue:
            for part in iter_subexpressions(expression):
                if isinstance(part, Unsupported):
                    errors.add_error(f"foxing does not support {part.construct}, in `{text}`")
                if (
                    isinstance(part, Restriction)
                    and any(a.min_count > 1 for a, _ in part.to_bounds())
                    and self._has_transitive_subrole(part.role)
                ):
                    errors.add_error(
                        f"foxing does not support a count over the transitive property {part.role.name}, in `{text}`"
                    )
                for name in [name for name in self._list_entity_names(part) if name not in seen]:
                    seen.add(name)
                    queue += conditions_by_entity[name]
                    if name in self.ontology.asymmetric and Role(name, True) in self.get_superroles(Role(name)):
                        errors.add_error(f"{name} is both symmetric and asymmetric, so `{text}` cannot use it")
                    if construct := self.ontology.unsupported.get(name):
                        errors.add_error(f"foxing does not support {construct} on {name}, which `{text}` uses")
        if errors.messages:
            errors.add_error(
                "remove that from the ontology, or list under `labels` only classes that do not depend on it"
            )
        errors.raise_errors()

    def _presupposes_class(self, subclass: str, name: str) -> bool:
        """Return whether `subclass` can be derived only from `name`, and so cannot be a ground for it."""
        grounds = [
            condition for condition, _ in self.classes[subclass].grounds or () if not isinstance(condition, Named)
        ]
        if not grounds:
            return subclass in self.find_ancestors([name])
        named = ([part.name for part in split_conjuncts(condition) if isinstance(part, Named)] for condition in grounds)
        return all(name in self.find_ancestors(names) for names in named)

    def _list_entity_names(self, part: Expression) -> list[str]:
        if isinstance(part, Restriction):
            return sorted(
                {sup.name for sup in self.get_superroles(part.role)}
                | {sub.name for sub, supers in self._superroles.items() if part.role in supers}
            )
        members = part.members if isinstance(part, OneOf) else [part.name] if isinstance(part, Named) else []
        return [member for member in members if isinstance(member, str)]

    def _has_transitive_subrole(self, role: Role) -> bool:
        return any(
            role in self.get_superroles(Role(name, inverse))
            for name in self.ontology.transitive
            for inverse in (False, True)
        )

    def _index_axiom(self, axiom: Axiom) -> None:
        if isinstance(axiom.sub, Named):
            self.classes[axiom.sub.name].necessary.append((axiom.sup, axiom.text))
            self.classes[axiom.sub.name].stated += [] if axiom.form == "disjointness" else split_conjuncts(axiom.sup)
        for part in split_conjuncts(axiom.sup):
            if isinstance(part, Named):
                conditions = self.classes[part.name]
                conditions.sufficient.append((axiom.sub, axiom.text))
                if axiom.form != "property" and not isinstance(axiom.sub, Named):
                    conditions.grounds = [*(conditions.grounds or []), (axiom.sub, axiom.text)]


def _find_subjects(axiom: Axiom) -> list[str]:
    """Return the entities that `axiom` constrains, not those it only mentions. "" denotes a global axiom."""
    if isinstance(axiom.sub, Named):
        return (
            []
            if axiom.form == "disjointness" and isinstance(axiom.sup, Not) and isinstance(axiom.sup.part, Named)
            else [axiom.sub.name]
        )
    if axiom.form == "property":
        return [side.role.name for side in (axiom.sub, axiom.sup) if isinstance(side, Restriction)][:1]
    concluded = [part.name for part in split_conjuncts(axiom.sup) if isinstance(part, Named)]
    return concluded or (
        []
        if axiom.form == "equivalence"
        else [part.name for part in iter_subexpressions(axiom.sub) if isinstance(part, Named)] or [""]
    )


def _compute_role_closure(ontology: Ontology) -> dict[Role, frozenset[Role]]:
    direct_superroles = defaultdict[Role, list[Role]](list)
    for sub, sup in ontology.subroles:
        direct_superroles[sub].append(sup)
        direct_superroles[sub.to_inverse()].append(sup.to_inverse())
    closure = {}
    for role in list(direct_superroles):
        reachable = [role]
        for current in reachable:
            reachable += [sup for sup in direct_superroles.get(current, ()) if sup not in reachable]
        closure[role] = frozenset(reachable)
    return closure
