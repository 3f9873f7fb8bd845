"""Encodes the choices and axioms as a CNF formula for a SAT solver.

Every allowed scene that satisfies a goal satisfies the formula, so unsatisfiability proves that no such scene exists.
Unknown values are free variables, so a solution is only a candidate, which `ClosedWorldEvaluator` must confirm.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

from foxing.ontology.choices import ChoiceSpace, Placeholder
from foxing.ontology.domain import Domain
from foxing.ontology.evaluator import TRUE, UNKNOWN, Node
from foxing.ontology.expressions import And, AtLeast, Expression, Named, Not, Or, Restriction
from foxing.ontology.individuals import Individual, Link

_TRUE_LITERAL = 1  # the variable that is always true


class Formula:
    """The CNF encoding of `domain` and `choices`. With `any_pieces`, any placeholder may be filled or empty."""

    def __init__(self, domain: Domain, choices: ChoiceSpace, any_pieces: bool = False) -> None:
        self.clauses = [[_TRUE_LITERAL]]
        self.variable_count = 1
        self._domain = domain
        self._variable_cache = dict[object, int]()
        self.values = [{value: self._allocate_variable() for value in options} for options in choices.options]
        """For each choice, the variable of each of its values."""
        for values in self.values:
            self.clauses += [list(values.values()), *([-a, -b] for a, b in combinations(values.values(), 2))]
        for choice_group in choices.choice_groups:
            chosen = [self.values[choice][1] for choice in choice_group.choices]
            self.clauses += [
                [self.encode_at_least(choice_group.min_count, chosen)],
                [-self.encode_at_least(choice_group.max_count + 1, chosen)],
            ]
        self.filled = [_TRUE_LITERAL]
        """For each placeholder, the literal that is true if it is filled."""
        for placeholder in choices.placeholders[1:]:
            requirements = [
                self.encode_or(self.values[choice][value] for value in sorted(values))
                for choice, values in placeholder.requirements
            ]
            parent = self.filled[placeholder.parent.number if placeholder.parent else 0]
            self.filled.append(
                self.encode_and([parent, *([self._allocate_variable()] if any_pieces else requirements)])
            )
        # Evaluating the scene with every placeholder undecided reduces most subexpressions to constants.
        nodes = domain.evaluator.evaluate_tree(self._build_undecided_individual(choices.placeholders[0]))
        self._root = nodes[-1]
        self._copies = {nodes[-1]: [_TRUE_LITERAL]}
        self._assign_copy_literals(self._root, choices.placeholders[0])
        for node in reversed(nodes):
            for other, _, _, max_count in node.neighbours:  # implied individuals exist whenever their parent does
                self._copies.setdefault(other, [self.encode_or(self._copies[node])] * max_count)
        self._order = {node: index for index, node in enumerate(nodes)}
        for node in nodes:
            self._add_axiom_clauses(node)

    def encode_goal(self, goal: Expression) -> int:
        """Return a literal that is true if the scene satisfies `goal`."""
        return self._encode_expression(goal, self._root)

    def encode_and(self, literals: Iterable[int]) -> int:
        parts = tuple(sorted(set(literals) - {_TRUE_LITERAL}))
        if -_TRUE_LITERAL in parts or len(parts) < 2:
            return -_TRUE_LITERAL if -_TRUE_LITERAL in parts else parts[0] if parts else _TRUE_LITERAL
        if parts not in self._variable_cache:
            gate = self._variable_cache[parts] = self._allocate_variable()
            self.clauses += [[gate, *(-part for part in parts)], *([-gate, part] for part in parts)]
        return self._variable_cache[parts]

    def encode_or(self, literals: Iterable[int]) -> int:
        return -self.encode_and(-literal for literal in literals)

    def encode_at_least(self, min_count: int, literals: Sequence[int]) -> int:
        """Encode a sequential counter. `reached[n]` is true if at least n of the literals so far are true."""
        if min_count == 1 or min_count > len(literals):
            return self.encode_or(literals if min_count == 1 else ())
        reached = [_TRUE_LITERAL] + [-_TRUE_LITERAL] * min_count
        for literal in literals:
            reached[1:] = [
                self.encode_or([reached[n + 1], self.encode_and([reached[n], literal])]) for n in range(min_count)
            ]
        return reached[min_count]

    def _group_equivalent_parts(self, parent: Placeholder) -> list[list[Placeholder]]:
        """Group the child placeholders of `parent` that always contain equal individuals."""
        groups: dict[object, list[Placeholder]] = {}
        for placeholder in parent.parts:
            groups.setdefault(placeholder if placeholder.parts else placeholder.piece, []).append(placeholder)
        return list(groups.values())

    def _build_undecided_individual(self, parent: Placeholder) -> Individual:
        links = (
            Link((parent.piece.roles[p[0].piece],), self._build_undecided_individual(p[0]), 0, len(p))
            for p in self._group_equivalent_parts(parent)
        )
        return Individual(parent.piece.sort, tuple(links))

    def _assign_copy_literals(self, node: Node, parent: Placeholder) -> None:
        for part, placeholders in zip(node.parts, self._group_equivalent_parts(parent), strict=True):
            copies = [self.filled[placeholder.number] for placeholder in placeholders]
            counts_once = self._domain.spec.scene.counts == "kinds" or part.individual.sort.identity is not None
            self._copies[part] = [self.encode_or(copies)] if counts_once else copies
            self._assign_copy_literals(part, placeholders[0])

    def _add_axiom_clauses(self, node: Node) -> None:
        absent = -self.encode_or(self._copies[node])
        state = node.state
        for axiom, sub, sup in self._domain.evaluator.axioms:
            if sub(state) and sup(state) != TRUE:
                self.clauses.append(
                    [absent, -self._encode_expression(axiom.sub, node), self._encode_expression(axiom.sup, node)]
                )
        for name, conditions in () if node.individual.sort.is_implied else self._domain.theory.classes.items():
            if conditions.grounds is not None and state.classes[name] == UNKNOWN:
                grounds = [self._encode_expression(condition, node) for condition, _ in conditions.grounds]
                self.clauses.append([absent, -self._encode_expression(Named(name), node), *grounds])

    def _encode_expression(self, expression: Expression, node: Node) -> int:
        if (value := node.state.evaluate_expression(expression)) != UNKNOWN:
            return _TRUE_LITERAL if value == TRUE else -_TRUE_LITERAL
        match expression:
            case And(parts) | Or(parts):
                literals = [self._encode_expression(part, node) for part in parts]
                return self.encode_and(literals) if isinstance(expression, And) else self.encode_or(literals)
            case Not(part):
                return -self._encode_expression(part, node)
            case Restriction():
                return self.encode_and(
                    [self._encode_atom(atom, node) * (1 if reached else -1) for atom, reached in expression.to_bounds()]
                )
        return self._get_free_variable((expression, node))

    def _encode_atom(self, atom: AtLeast, node: Node) -> int:
        bit = 1 << self._domain.evaluator.atoms[atom]
        counted = list[int]()
        for other in dict.fromkeys(other for other, role_mask, _, _ in node.neighbours if role_mask & bit):
            copies = (
                self._copies[other] if self._order[other] < self._order[node] else [self.encode_or(self._copies[other])]
            )
            matches = self._encode_expression(atom.filler, other)
            counted += [self.encode_and([copy, matches]) for copy in copies if matches != -_TRUE_LITERAL]
        reached = self.encode_at_least(atom.min_count, counted)
        # Equal subtrees count as one kind, and implied individuals may coincide, so the count may be too high.
        by_kind = self._domain.spec.scene.counts == "kinds" and any(part.parts for part in node.parts)
        if atom.min_count > 1 and (by_kind or node.individual.sort.uncounted):
            reached = self.encode_and([reached, self._get_free_variable((atom, node, "distinct"))])
        return self.encode_or([reached, self._get_free_variable((atom, node))]) if node.unobserved & bit else reached

    def _get_free_variable(self, key: object) -> int:
        if key not in self._variable_cache:
            self._variable_cache[key] = self._allocate_variable()
        return self._variable_cache[key]

    def _allocate_variable(self) -> int:
        self.variable_count += 1
        return self.variable_count
