"""Explains a label's value by its axiom, the deciding conditions, and the pieces that satisfy or violate them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from foxing.core import Reason
from foxing.ontology.evaluator import FALSE, TRUE, UNKNOWN, Node, State
from foxing.ontology.expressions import And, Expression, Named, Not, Or, Restriction

_VALUES = {FALSE: False, UNKNOWN: None, TRUE: True}
_VALUE_NAMES = {FALSE: "false", UNKNOWN: "unknown", TRUE: "true"}


class _ReasonTemplate(NamedTuple):
    """The part of a reason that depends only on an individual's state."""

    value: bool | None
    axiom: str
    conditions: tuple[str, ...]
    witnesses: tuple[tuple[int, bool, Expression], ...]
    """Tuples of an atom's bit, whether to cite the neighbours that match it or the others, and its filler."""


def explain_labels(root: Node, labels: tuple[str, ...], get_pieces: Callable[[Node], list[int]]) -> dict[str, Reason]:
    """Return the reason for each of `labels` at `root`. `get_pieces` maps a node to its instance numbers."""
    if (templates := cast(list[_ReasonTemplate] | None, root.state.memo.get(labels))) is None:
        templates = root.state.memo[labels] = [_get_template(root.state, Named(label)) for label in labels]
    piece_cache: dict[tuple[int, bool], list[int]] = {}
    reasons = {}
    for label, (value, axiom, conditions, witnesses) in zip(labels, templates, strict=True):
        involved = set[int]()
        for bit, is_matching, filler in witnesses:
            if (bit, is_matching) not in piece_cache:
                piece_cache[bit, is_matching] = [
                    n for node in _iter_witnesses(root, bit, is_matching, filler, {root}) for n in get_pieces(node)
                ]
            involved.update(piece_cache[bit, is_matching])
        reasons[label] = Reason(value, axiom, conditions, tuple(sorted(involved)))
    return reasons


def _iter_witnesses(node: Node, bit: int, is_matching: bool, filler: Expression, visited: set[Node]) -> Iterator[Node]:
    """Yield the neighbours that decide the atom `bit`, and recursively the parts that decide their fillers."""
    for other, role_mask, _, _ in node.neighbours:
        if role_mask & bit and bool(other.state.filler_masks[0] & bit) == is_matching and other not in visited:
            yield other
            for witness in _get_template(other.state, filler).witnesses if other.parts else ():
                yield from _iter_witnesses(other, *witness, visited | {other})


def _get_template(state: State, expression: Expression) -> _ReasonTemplate:
    if expression not in state.memo:
        deciding = list(dict.fromkeys(_iter_deciding_restrictions(state, expression)))
        witnesses = [
            # A true `only` cites all the parts. Any other restriction cites the parts that it counts.
            (
                1 << state.evaluator.atoms[atom],
                part.keyword != "only" or state.evaluate_expression(part) != TRUE,
                part.filler,
            )
            for part in deciding
            if isinstance(part, Restriction)
            for atom, _ in part.to_bounds()
        ]
        conditions = tuple(f"{part}: {_VALUE_NAMES[state.evaluate_expression(part)]}" for part in deciding)
        axiom = _find_deciding_conditions(state, expression.name)[1] if isinstance(expression, Named) else ""
        state.memo[expression] = _ReasonTemplate(
            _VALUES[state.evaluate_expression(expression)], axiom, conditions, tuple(witnesses)
        )
    return cast(_ReasonTemplate, state.memo[expression])


def _iter_deciding_restrictions(state: State, expression: Expression) -> Iterator[Expression]:
    """Yield the restrictions that determine the value of `expression`, expanding the definitions of named classes."""
    stack = [expression]
    visited = set(state.sort.classes)
    while stack:
        match expression := stack.pop():
            case Named(name) if name not in visited:
                visited.add(name)
                stack += reversed(_find_deciding_conditions(state, name)[0])
            case And(parts) | Or(parts):
                stack += [
                    part
                    for part in reversed(parts)
                    if state.evaluate_expression(part) == state.evaluate_expression(expression)
                ]
            case Not(part):
                stack.append(part)
            case Restriction():
                yield expression


def _find_deciding_conditions(state: State, name: str) -> tuple[list[Expression], str]:
    """Return the conditions that decide class `name`, and their axioms, preferring definitions to the hierarchy."""
    conditions = state.evaluator.theory.classes[name]
    value = state.classes[name]
    grounds = conditions.grounds or []
    if name in state.sort.classes:
        return [], f"scene.toml says that this is a {name}"
    if value == TRUE:
        satisfied = [c for c in grounds + conditions.sufficient if state.evaluate_expression(c[0]) == TRUE]
        chosen = [
            min(satisfied, key=lambda c: c not in grounds and c not in conditions.necessary, default=(And(()), name))
        ]
    elif value == UNKNOWN:
        chosen = [c for c in grounds if state.evaluate_expression(c[0]) == UNKNOWN]
    elif grounds and all(state.evaluate_expression(condition) == FALSE for condition, _ in grounds):
        chosen = grounds
    else:
        violated = [c for c in conditions.necessary if state.evaluate_expression(c[0]) == FALSE]
        chosen = [c for c in violated if not isinstance(c[0], Named | Not)] or violated[:1]
    if not chosen and value == UNKNOWN:
        return conditions.stated, f"{name} has only necessary conditions, and none is broken"
    text = "; ".join(dict.fromkeys(text for _, text in chosen))
    return [condition for condition, _ in chosen], text or f"nothing shown makes this a {name}"
