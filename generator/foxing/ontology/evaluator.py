"""Three-valued closed-world evaluation of the classes of each individual in a scene.

Every restriction reduces to atoms of the form "at least n individuals related by this role satisfy this filler".
An individual's classes depend only on its sort and its atoms, so each `State` is computed once and cached.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from foxing.core import InputError
from foxing.ontology.datatypes import is_in_datatype
from foxing.ontology.expressions import (
    THING,
    And,
    AtLeast,
    Axiom,
    Datatype,
    Expression,
    Named,
    Not,
    OneOf,
    Or,
    Restriction,
    Role,
    Value,
    iter_atoms,
)
from foxing.ontology.individuals import Individual, Sort
from foxing.ontology.theory import Condition, Conditions, Theory

FALSE, UNKNOWN, TRUE = range(3)
"""With this order, `and` is the minimum of its operands and `or` is the maximum."""

_MAX_ITERATIONS = 100
_Test = Callable[["State"], int]


@dataclass(eq=False)
class State:
    """The class values of an individual, given its sort and its atoms."""

    evaluator: "ClosedWorldEvaluator"
    sort: Sort
    certain: int
    """Bit mask of the atoms that are true."""
    possible: int
    """Bit mask of the atoms that are true or unknown."""
    classes: dict[str, int] = field(default_factory=dict)
    memo: dict[object, object] = field(default_factory=dict)
    """Cache for results that other modules derive from this state."""

    def evaluate_expression(self, expression: Expression) -> int:
        return self.evaluator.get_test(expression)(self)

    @cached_property
    def filler_masks(self) -> tuple[int, int]:
        """Bit masks of the atoms whose filler this individual certainly satisfies, and possibly satisfies."""
        values = [(test(self), bits) for test, bits in self.evaluator.fillers]
        return sum(bits for value, bits in values if value == TRUE), sum(bits for value, bits in values if value)

    @cached_property
    def true_classes(self) -> set[str]:
        return {name for name, value in self.classes.items() if value == TRUE}

    @cached_property
    def violated_axiom(self) -> Axiom | None:
        """An axiom that this individual violates, or None."""
        return next(
            (axiom for axiom, sub, sup in self.evaluator.axioms if sub(self) == TRUE and sup(self) == FALSE), None
        )


@dataclass(eq=False, slots=True)
class Node:
    """An individual, or several equal ones, at one position in the scene tree."""

    individual: Individual
    state: State
    neighbours: list[tuple["Node", int, int, int]]
    """Tuples of a related node, the mask of atoms whose role leads to it, and its minimum and maximum count."""
    parts: list["Node"]
    """The nodes of `individual.parts`."""
    unobserved: int = 0
    """Mask of the atoms whose role is neither visible nor implied. They are unknown unless their count is reached."""


class ClosedWorldEvaluator:
    """Compiles class expressions to tests, and evaluates scene trees.

    Args:
        theory: The indexed axioms.
        visible_roles: The roles that images show.
        queries: Expressions to evaluate in addition to those in the ontology.
    """

    def __init__(self, theory: Theory, visible_roles: Collection[Role], queries: Iterable[Expression]) -> None:
        self.theory = theory
        self.atoms = dict[AtLeast, int]()
        self._tests = dict[Expression, _Test]()
        for expression in (*queries, *(side for axiom in theory.axioms for side in (axiom.sub, axiom.sup))):
            for atom in iter_atoms(expression):
                self.atoms.setdefault(atom, len(self.atoms))
        self.fillers = [
            (self.get_test(filler), self._build_atom_mask(lambda a, f=filler: a.filler == f))
            for filler in dict.fromkeys(a.filler for a in self.atoms)
        ]
        self.axioms = [(axiom, self.get_test(axiom.sub), self.get_test(axiom.sup)) for axiom in theory.axioms]
        self._rules = [(name, *self._compile_rule(conditions)) for name, conditions in theory.classes.items()]
        self._cardinality_atoms = [
            (1 << number, atom.min_count) for atom, number in self.atoms.items() if atom.min_count > 1
        ]
        self._cardinality_mask = self._build_atom_mask(lambda a: a.min_count > 1)
        self._unqualified_mask = self._build_atom_mask(lambda a: a.filler == THING)
        self._get_role_mask = lru_cache(None)(
            lambda *directed_roles: self._build_atom_mask(
                lambda atom: any(atom.role in theory.get_superroles(role) for role in directed_roles)
            )
        )
        self._unobserved_mask = self._build_atom_mask(
            lambda a: (
                not any(a.role in theory.get_superroles(role) for r in visible_roles for role in (r, r.to_inverse()))
            )
        )
        directed_roles = [
            Role(name, inverse) for name in sorted(theory.ontology.transitive) for inverse in (False, True)
        ]
        self._transitive_roles = [
            role for role in directed_roles if self._get_role_mask(role) & ~self._unqualified_mask
        ]
        self._get_state = lru_cache(20_000)(self._solve_state)
        self.evaluate_tree = lru_cache(4_000)(self._evaluate_tree)

    def get_test(self, expression: Expression) -> _Test:
        if (test := self._tests.get(expression)) is None:
            test = self._tests[expression] = self._compile_expression(expression)
        return test

    def _evaluate_tree(self, individual: Individual) -> list[Node]:
        """Return every node, root last, with its state iterated to a fixed point."""
        nodes = list[Node]()
        roles = dict[Node, list[tuple[Role, Node, int, int]]]()
        self._build_nodes(individual, nodes, roles)
        for transitive_role in self._transitive_roles:
            self._link_transitive_role(transitive_role, roles)
        for _ in range(_MAX_ITERATIONS):
            converged = True
            for node in nodes:
                state = self._get_state(node.individual.sort, *self._compute_atom_masks(node))
                converged = converged and state.filler_masks == node.state.filler_masks
                node.state = state
            if converged:
                return nodes
        raise InputError("the ontology defines a class through its own negation, so scenes cannot be labelled")

    def _build_nodes(
        self, individual: Individual, nodes: list[Node], roles: dict[Node, list[tuple[Role, Node, int, int]]]
    ) -> Node:
        all_atoms = (1 << len(self.atoms)) - 1
        unobserved = (
            0 if individual.sort.is_literal else all_atoms if individual.sort.is_implied else self._unobserved_mask
        )
        node = Node(individual, self._get_state(individual.sort, 0, all_atoms), [], [], unobserved)
        roles[node] = []
        for link_roles, part, min_count, max_count in (*individual.parts, *individual.sort.implied):
            child = self._build_nodes(part, nodes, roles)
            role_mask = self._get_role_mask(*link_roles)
            node.parts.append(child)
            node.neighbours.append((child, role_mask, min_count, max_count))
            node.unobserved &= ~role_mask
            inverse_roles = [role.to_inverse() for role in link_roles]
            if not (individual.sort.identity and part.sort.identity):  # a named individual already lists its links
                child.neighbours.append((node, self._get_role_mask(*inverse_roles), 1, 1))
            if part.sort.identity:  # other individuals may also link to it
                child.unobserved |= self._get_role_mask(*inverse_roles) & (
                    ~self._get_role_mask(*(w for link in part.sort.implied for w in link.roles))
                    if individual.sort.identity
                    else -1
                )
            if self._transitive_roles:
                roles[node] += [(role, child, min_count, max_count) for role in link_roles]
                roles[child] += [(role, node, 1, 1) for role in inverse_roles]
        del node.parts[len(individual.parts) :]
        nodes.append(node)
        return node

    def _link_transitive_role(
        self, transitive_role: Role, roles: dict[Node, list[tuple[Role, Node, int, int]]]
    ) -> None:
        """Link each node to every node that `transitive_role` reaches from it."""
        for start in roles:
            reached = dict[Node, int]()
            queue = [(start, 1)]
            for node, certainty in queue:
                for role, other, min_count, _ in roles[node]:
                    if transitive_role in self.theory.get_superroles(role) and reached.get(other, -1) < min(
                        certainty, min_count
                    ):
                        reached[other] = min(certainty, min_count)
                        queue.append((other, reached[other]))
            if any(node.individual.sort.is_truncated and not node.individual.sort.identity for node in reached):
                start.unobserved |= self._get_role_mask(transitive_role)
            start.neighbours += [
                (node, self._get_role_mask(transitive_role) & ~self._cardinality_mask, min_count, 1)
                for node, min_count in reached.items()
            ]

    def _compute_atom_masks(self, node: Node) -> tuple[int, int]:
        certain = possible = 0
        for other, role_mask, min_count, _ in node.neighbours:
            certain_fillers, possible_fillers = other.state.filler_masks
            certain = certain | (certain_fillers & role_mask if min_count else 0)
            possible = possible | possible_fillers & role_mask
        for bit, required_count in self._cardinality_atoms if possible & self._cardinality_mask else ():
            if possible & bit:
                linked = [
                    (other.state.filler_masks, min_count, max_count)
                    for other, role_mask, min_count, max_count in node.neighbours
                    if role_mask & bit
                ]
                certain &= (
                    ~bit if sum(min_count for masks, min_count, _ in linked if masks[0] & bit) < required_count else -1
                )
                possible &= (
                    ~bit if sum(max_count for masks, _, max_count in linked if masks[1] & bit) < required_count else -1
                )
        if node.individual.sort.uncounted:
            certain &= ~(self._cardinality_mask & self._get_role_mask(*node.individual.sort.uncounted))
        return certain, possible | node.unobserved

    def _solve_state(self, sort: Sort, certain: int, possible: int) -> State:
        """Propagate class values from unknown to known. Restart if a class was set to false prematurely."""
        true_classes = set(sort.classes)
        while True:
            state = State(
                self, sort, certain, possible, dict.fromkeys(self.theory.classes, FALSE if sort.is_literal else UNKNOWN)
            )
            values = state.classes
            pending = [] if sort.is_literal else self._rules
            previous_count = 0
            values |= dict.fromkeys(true_classes, TRUE)
            while len(pending := [rule for rule in pending if values[rule[0]] == UNKNOWN]) != previous_count:
                previous_count = len(pending)
                for name, sufficient, necessary, grounds in pending:
                    if (grounds and not sort.is_implied and grounds(state) == FALSE) or necessary(state) == FALSE:
                        values[name] = FALSE
                    elif sufficient(state) == TRUE:
                        values[name] = TRUE
            overturned = {
                name for name, sufficient, _, _ in self._rules if not values[name] and sufficient(state) == TRUE
            }
            if not overturned or sort.is_literal:
                return state
            true_classes |= overturned

    def _build_atom_mask(self, predicate: Callable[..., bool]) -> int:
        return sum(1 << number for atom, number in self.atoms.items() if predicate(atom))

    def _compile_rule(self, conditions: Conditions) -> tuple[_Test, _Test, _Test | None]:
        """Compile a class's sufficient conditions, necessary conditions and grounds."""

        def compile_operands(form: type[And | Or], operands: list[Condition]) -> _Test:
            return self.get_test(form(tuple(expression for expression, _ in operands)))

        grounds = None if conditions.grounds is None else compile_operands(Or, conditions.grounds)
        return compile_operands(Or, conditions.sufficient), compile_operands(And, conditions.necessary), grounds

    def _compile_expression(self, expression: Expression) -> _Test:
        match expression:
            case Named(name):
                return lambda state: state.classes[name]
            case And(parts) | Or(parts):
                return _combine_tests(
                    [self.get_test(part) for part in parts], FALSE if isinstance(expression, And) else TRUE
                )
            case Not(part):
                inner = self.get_test(part)
                return lambda state: TRUE - inner(state)
            case Restriction():
                bounds = expression.to_bounds()
                reached, missed = (
                    sum(1 << self.atoms[a] for a, is_reached in bounds if is_reached == side) for side in (True, False)
                )
                return lambda s: (
                    FALSE
                    if reached & ~s.possible or missed & s.certain
                    else UNKNOWN
                    if reached & ~s.certain or missed & s.possible
                    else TRUE
                )
            case OneOf() | Datatype():
                return lambda state: _evaluate_membership(expression, state.sort)
        return lambda state: UNKNOWN


def _combine_tests(tests: list[_Test], decisive: int) -> _Test:
    def evaluate_operands(state: State) -> int:
        result = TRUE - decisive
        for operand in tests:
            if (value := operand(state)) == decisive:
                return decisive
            if value == UNKNOWN:
                result = UNKNOWN
        return result

    return evaluate_operands


def _evaluate_membership(expression: OneOf | Datatype, sort: Sort) -> int:
    if expression in sort.facts:
        return TRUE
    if sort.identity is None:
        return UNKNOWN if sort.is_implied and (sort.is_literal or isinstance(expression, OneOf)) else FALSE
    if isinstance(expression, OneOf):
        return TRUE * (sort.identity in expression.members)
    return TRUE * (isinstance(sort.identity, Value) and is_in_datatype(expression, sort.identity))
