"""Samples scenes of a class, however rare, and finds minimal edits that move a scene to another class."""

import threading
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

import numpy as np
from pysat.card import ITotalizer
from pysat.solvers import Minisat22

from foxing.core import InputError
from foxing.ontology.choices import ChoiceSpace, Placeholder, to_piece_tree
from foxing.ontology.clauses import Formula
from foxing.ontology.domain import Domain, EvaluatedScene
from foxing.ontology.expressions import THING, Expression

_REJECTION_ATTEMPTS = 2  # before falling back to the solver
_CONFLICT_BUDGET = 200_000  # conflicts per solver call
_CANDIDATES_PER_EDIT_SIZE = 12  # candidate edits tried before the size increases
_MAX_EDIT_SIZE = 60  # pieces


class Sampler:
    """Samples scenes of `domain`.

    Sampling uses only satisfiability results, never the solver's models, so a scene does not depend on earlier queries.
    """

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.choices = ChoiceSpace(domain)
        self._formula = Formula(domain, self.choices)
        self._solver = Minisat22()
        self._loaded_clause_count = 0
        self._lock = threading.Lock()
        self.get_options = cache(self._compute_options)
        self._get_goal_formula = lru_cache(64)(self._build_goal_formula)

    def propose_scene(
        self, goal: Expression, rng: np.random.Generator
    ) -> tuple[list[Placeholder], EvaluatedScene] | None:
        """Try once to sample a scene that satisfies `goal`; None on failure. `get_options(goal)` must not be None."""
        options = self.get_options(goal)
        test = self.domain.evaluator.get_test(goal)
        assert options is not None
        for attempt in range(_REJECTION_ATTEMPTS + 1):
            values = self.choices.sample_values(options, rng)
            filled = self.choices.find_filled(
                values if attempt < _REJECTION_ATTEMPTS else self._repair_values(goal, values, rng)
            )
            if (evaluated := self.domain.evaluate_scene(to_piece_tree(filled))).satisfies_test(test):
                return filled, evaluated
        return None

    def sample_scene_with(self, placeholder: Placeholder, rng: np.random.Generator) -> list[Placeholder] | None:
        """Sample a scene in which `placeholder` is filled. Return None if the ontology allows none."""
        with self._lock:
            if not self._is_satisfiable([target_literal := self._formula.filled[placeholder.number]]):
                return None
        return self.choices.find_filled(
            self._repair_values(THING, self.choices.sample_values(self.choices.options, rng), rng, target_literal)
        )

    def iter_minimal_edits(
        self, filled: Sequence[Placeholder], goal: Expression, rng: np.random.Generator
    ) -> Iterator[tuple[list[Placeholder], EvaluatedScene]]:
        """Yield scenes that satisfy `goal`, by increasing number of pieces added to or removed from `filled`."""
        formula, target_literal = self._get_goal_formula(goal)
        filled_numbers = {placeholder.number for placeholder in filled}
        changed = [-literal if number in filled_numbers else literal for number, literal in enumerate(formula.filled)][
            1:
        ]
        # A new solver makes the models independent of earlier queries.
        with (
            Minisat22(bootstrap_with=[*formula.clauses, [target_literal]]) as solver,
            ITotalizer(changed, 1, formula.variable_count) as totalizer,
        ):
            solver.append_formula(totalizer.cnf.clauses)
            for size in range(1, min(len(changed), _MAX_EDIT_SIZE) + 1):
                totalizer.increase(size)
                solver.append_formula(totalizer.cnf.clauses[len(totalizer.cnf.clauses) - totalizer.nof_new :])
                size_bound = [-literal for literal in totalizer.rhs[size : size + 1]]
                for _ in range(_CANDIDATES_PER_EDIT_SIZE):
                    if not _solve_with_budget(solver, size_bound):
                        break
                    model = solver.get_model()
                    # Among edits of this size, prefer one that changes a randomly chosen placeholder.
                    if any(
                        _solve_with_budget(solver, [*size_bound, changed[index]])
                        for index in rng.permutation(len(changed))[:60]
                    ):
                        model = solver.get_model()
                    edited = self.choices.find_filled(
                        [
                            next(value for value, variable in values.items() if model[variable - 1] > 0)
                            for values in formula.values
                        ]
                    )
                    solver.add_clause([-literal for literal in changed if model[abs(literal) - 1] == literal])
                    if (evaluated := self.domain.evaluate_scene(to_piece_tree(edited))).satisfies_test(
                        self.domain.evaluator.get_test(goal)
                    ):
                        yield edited, evaluated

    def _build_goal_formula(self, goal: Expression) -> tuple[Formula, int]:
        formula = Formula(self.domain, self.choices)
        return formula, formula.encode_goal(goal)

    def _compute_options(self, goal: Expression) -> list[tuple[int, ...]] | None:
        """Return the values that each choice takes in some scene of `goal`, or None if `goal` is unsatisfiable."""
        with self._lock:
            target_literal = self._formula.encode_goal(goal)
            seen = set[int]()
            if not self._is_satisfiable([target_literal]):
                return None
            for variable in (variable for values in self._formula.values for variable in values.values()):
                if variable not in seen and self._is_satisfiable([target_literal, variable]):
                    seen.update(self._solver.get_model())
        return [
            tuple(value for value, variable in values.items() if variable in seen) for values in self._formula.values
        ]

    def _repair_values(
        self, goal: Expression, values: list[int], rng: np.random.Generator, *required_literals: int
    ) -> list[int]:
        """Visit `values` in random order, and replace each one that would make `goal` unsatisfiable."""
        options = self.get_options(goal)
        uniforms = rng.random(len(values)).tolist()
        assert options is not None
        with self._lock:
            fixed = [self._formula.encode_goal(goal), *required_literals]
            model = list[int]()
            for choice in rng.permutation(len(values)).tolist():
                offset = int(uniforms[choice] * len(options[choice]))
                for value in dict.fromkeys([values[choice], *options[choice][offset:], *options[choice][:offset]]):
                    variable = self._formula.values[choice][value]
                    if not (model and model[variable - 1] > 0):
                        if not self._is_satisfiable([*fixed, variable]):
                            continue
                        model = self._solver.get_model()
                    values[choice] = value
                    fixed.append(variable)
                    break
        return values

    def _is_satisfiable(self, assumptions: list[int]) -> bool:
        self._solver.append_formula(self._formula.clauses[self._loaded_clause_count :])
        self._loaded_clause_count = len(self._formula.clauses)
        return _solve_with_budget(self._solver, assumptions)


def _solve_with_budget(solver: Minisat22, assumptions: list[int]) -> bool:
    solver.conf_budget(_CONFLICT_BUDGET)
    if (result := solver.solve_limited(assumptions, expect_interrupt=True)) is None:
        raise InputError("the SAT solver ran out of budget; simplify the class, or lower the counts in scene.toml")
    return bool(result)
