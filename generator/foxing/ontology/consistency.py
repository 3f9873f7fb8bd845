"""Checks whether a set of claims about one scene is satisfiable."""

import threading
from collections.abc import Mapping
from functools import lru_cache

from pysat.solvers import Minisat22

from foxing.ontology.choices import ChoiceSpace
from foxing.ontology.clauses import Formula
from foxing.ontology.domain import Domain
from foxing.ontology.expressions import Named


class ConsistencyChecker:
    """A SAT solver over the pieces of `domain`, constrained by the axioms but not by scene.toml's minimum counts."""

    def __init__(self, domain: Domain) -> None:
        choices = ChoiceSpace(domain)
        formula = Formula(domain, choices, any_pieces=True)
        self._literals = {
            piece.name: formula.encode_or(
                formula.filled[placeholder.number] for placeholder in choices.placeholders if placeholder.piece is piece
            )
            for piece in domain.pieces.values()
        }
        self._literals |= {name: formula.encode_goal(Named(name)) for name in domain.labels}
        self._solver = Minisat22(bootstrap_with=formula.clauses)
        self._lock = threading.Lock()

    def is_consistent(self, claims: Mapping[str, bool]) -> bool:
        """Return whether all `claims` can hold. They map pieces to their presence and classes to their value."""
        with self._lock:
            return bool(
                self._solver.solve([self._literals[name] * (1 if value else -1) for name, value in claims.items()])
            )


get_consistency_checker = lru_cache(8)(ConsistencyChecker)
