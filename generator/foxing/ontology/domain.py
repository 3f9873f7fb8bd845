"""Combines an ontology and a scene.toml: the logical description of each piece, and the evaluation of scenes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from foxing.core import ErrorCollector, InputError, Reason, suggest_name
from foxing.ontology.evaluator import FALSE, TRUE, ClosedWorldEvaluator, Node, State
from foxing.ontology.expressions import THING, Expression, Named, OneOf, Restriction, Role, Value, split_conjuncts
from foxing.ontology.individuals import Individual, Link, Sort, build_sort
from foxing.ontology.manchester import parse_expression
from foxing.ontology.ontology import Ontology
from foxing.ontology.reasons import explain_labels
from foxing.ontology.spec import GroupKeys, PieceKeys, Spec
from foxing.ontology.theory import Theory

MAX_NESTING = 8
MAX_PLACEHOLDERS = 5_000


@dataclass(eq=False)
class Piece:
    """One `[pieces.NAME]` table of scene.toml, resolved against the ontology."""

    name: str
    number: int
    """Value in the semantic mask. The root has 0."""
    keys: PieceKeys
    sort: Sort
    min_visible_fractions: tuple[float, float]
    """The fraction that other pieces must leave visible, and the fraction below which the piece counts as occluded."""
    groups: list["Group"] = field(default_factory=list)
    roles: dict["Piece", Role] = field(default_factory=dict)
    """The role that attaches each possible child piece."""


@dataclass(frozen=True, eq=False)
class Group:
    """One `[groups.NAME]` table of scene.toml, with its member pieces resolved."""

    name: str
    keys: GroupKeys
    role: Role
    pieces: tuple[Piece, ...]

    @property
    def max_count(self) -> int:
        """The maximum number of pieces in the group."""
        if not self.keys.kinds:
            return (self.keys.count or (1, 1))[1]
        return sum(sorted((piece.keys.count[1] for piece in self.pieces), reverse=True)[: self.keys.kinds[1]])


PieceTree = Sequence[tuple[Piece, int]]
"""A scene as (piece, parent index) pairs, root first. The root and orphaned pieces have parent -1."""


class Domain:
    """The pieces, labels and evaluator of a scene.toml.

    Args:
        spec: The parsed scene.toml.
        ontology: The ontology that it refers to.
        queries: Class expressions to evaluate in addition to those in the ontology.
    """

    def __init__(self, spec: Spec, ontology: Ontology, queries: Iterable[Expression] = ()) -> None:
        self.spec = spec
        self.ontology = ontology
        errors = ErrorCollector()
        facts = {}
        for name, keys in spec.pieces.items():
            with errors.catch_errors(f"pieces.{name}: "):
                facts[name] = _parse_piece_facts(name, keys, ontology)
        self._validate_names(errors)
        errors.raise_errors()
        stated = [part for expression in facts.values() for part in split_conjuncts(expression)]
        members = [m for part in stated if isinstance(part, OneOf) for m in part.members if isinstance(m, str)]
        stated += [part for member in members for part in ontology.individuals[member]]
        self.theory = Theory(ontology, [part.name for part in stated if isinstance(part, Named)], spec.scene.closed)
        self.pieces = self._build_pieces(facts)
        self.root = self.pieces[spec.scene.root]
        for name, layout in spec.groups.items():
            self._add_group(name, layout, errors)
        errors.raise_errors()
        _count_subtree_pieces(self.root, ())
        queries = list(queries)
        visible_roles = {group.role for piece in self.pieces.values() for group in piece.groups}
        self.evaluator = ClosedWorldEvaluator(
            self.theory,
            visible_roles,
            queries + [self.theory.expand_open_classes(expression) for expression in queries],
        )
        self.labels = spec.scene.labels or self._find_variable_classes()
        self._validate_individuals(errors)
        used = [(expression, str(expression)) for expression in (*queries, *facts.values(), *map(Named, self.labels))]
        used += [(Restriction(Role(keys.property), "some", THING), f"groups.{n}") for n, keys in spec.groups.items()]
        with errors.catch_errors(f"{spec.scene.ontology.name}: "):
            self.theory.validate_supported(used)
        errors.raise_errors()

    def evaluate_scene(self, tree: PieceTree) -> "EvaluatedScene":
        """Evaluate every class on the scene whose pieces are `tree`."""
        individuals = [Individual(piece.sort) for piece, _ in tree]
        children = dict[int, list[int]]()
        by_piece = self.spec.scene.counts == "pieces"
        for index in range(len(tree) - 1, -1, -1):
            piece, parent = tree[index]
            if index in children:
                multiplicities = Counter((tree[child][0], individuals[child]) for child in children[index])
                links = []
                for part, individual in sorted(multiplicities, key=lambda pair: (pair[0].number, hash(pair[1].parts))):
                    # A named individual counts once, however many times it is rendered.
                    count = multiplicities[part, individual] if by_piece and part.sort.identity is None else 1
                    links.append(Link((piece.roles[part],), individual, count, count))
                individuals[index] = Individual(piece.sort, tuple(links))
            children.setdefault(parent, []).append(index)
        return EvaluatedScene(self, self.evaluator.evaluate_tree(individuals[0]), individuals, children)

    def _validate_names(self, errors: ErrorCollector) -> None:
        scene = self.spec.scene
        ontology = self.ontology
        for key, name in [("labels", name) for name in scene.labels] + [("closed", name) for name in scene.closed]:
            if name not in ontology.classes:
                errors.add_error(f"{key}: there is no class {name!r}; {suggest_name(name, ontology.classes)}")
        for name, group in self.spec.groups.items():
            if group.property not in ontology.properties:
                errors.add_error(
                    f"groups.{name}.property: there is no {group.property!r}; "
                    + suggest_name(group.property, ontology.properties)
                )

    def _build_pieces(self, facts: Mapping[str, Expression]) -> dict[str, Piece]:
        spec = self.spec
        pieces = {}
        parent_roles = [Role(group.property, True) for group in spec.groups.values()]
        for number, name in enumerate(dict.fromkeys([spec.scene.root, *spec.pieces])):
            keys = spec.pieces[name]
            min_visible = keys.least_visible or spec.scene.least_visible
            part_roles = [Role(spec.groups[group].property) for group in keys.parts]
            sort = build_sort(self.theory, [facts[name]], part_roles + parent_roles)
            pieces[name] = Piece(name, number, keys, sort, (min_visible, min(min_visible, spec.scene.hidden_below)))
        return pieces

    def _add_group(self, name: str, keys: GroupKeys, errors: ErrorCollector) -> None:
        """Resolve the members of group `name`, and attach the group to the pieces that list it in `parts`."""
        members = list[Piece]()
        _, *parts = self.pieces.values()
        for selector in keys.pieces:
            matches = [
                p for p in parts if (selector == p.name if selector in self.pieces else selector in p.sort.classes)
            ]
            members += matches
            if not matches:
                hint = suggest_name(selector, {*self.pieces, *self.theory.depicted})
                errors.add_error(f"groups.{name}.pieces: no piece is stated to be a {selector!r}; {hint}")
        for piece in members:
            if piece.sort.is_literal != (keys.property in self.ontology.data_properties):
                errors.add_error(
                    f"groups.{name}.pieces: {piece.name} cannot fill {keys.property}; "
                    "pieces with a `value` go with data properties"
                )
        group = Group(name, keys, Role(keys.property), tuple(dict.fromkeys(members)))
        for parent in (piece for piece in self.pieces.values() if name in piece.keys.parts):
            parent.groups.append(group)
            for piece in (p for p in members if parent.roles.setdefault(p, group.role) != group.role):
                errors.add_error(
                    f"pieces.{parent.name}: contains {piece.name} via two properties; use one piece for each"
                )

    def _validate_individuals(self, errors: ErrorCollector) -> None:
        piece_by_identity: dict[object, Piece] = {}
        for piece in (piece for piece in self.pieces.values() if piece.sort.identity is not None):
            if (
                isinstance(piece.sort.identity, str)
                and piece_by_identity.setdefault(piece.sort.identity, piece) is not piece
            ):
                errors.add_error(
                    f"pieces.{piece.name}: {piece.sort.identity} already has a piece; give that one several sprites"
                )
            for parent in (parent for parent in self.pieces.values() if piece in parent.roles and parent.number):
                inverse_roles = self.theory.get_superroles(parent.roles[piece].to_inverse())
                if any(atom.min_count > 1 and atom.role in inverse_roles for atom in self.evaluator.atoms):
                    errors.add_error(f"pieces.{piece.name}: cannot count the pieces that contain one individual")

    def _find_variable_classes(self) -> tuple[str, ...]:
        """Return the classes whose value depends on the chosen pieces, except open classes unrelated to the root."""

        def build_undecided(piece: Piece) -> Individual:
            return Individual(
                piece.sort, tuple(Link((role,), build_undecided(part), 0, 10**6) for part, role in piece.roles.items())
            )

        values = self.evaluator.evaluate_tree(build_undecided(self.root))[-1].state.classes
        related = {
            name
            for name in values
            if not self.theory.is_open(name) or self.theory.find_ancestors([name]) & self.root.sort.classes
        }
        return tuple(name for name, value in values.items() if value not in (FALSE, TRUE) and name in related)


@dataclass(frozen=True, eq=False)
class EvaluatedScene:
    """A scene with the evaluated state of every node. The root node is last."""

    domain: Domain
    nodes: list[Node]
    individuals: list[Individual]
    children: dict[int, list[int]]

    def evaluate_expression(self, expression: Expression) -> int:
        return self.nodes[-1].state.evaluate_expression(expression)

    def satisfies_test(self, test: Callable[[State], int]) -> bool:
        """Return whether `test` is true of the root and the scene violates no axiom."""
        return test(self.nodes[-1].state) == TRUE and not self.find_violated_axiom()

    def find_violated_axiom(self) -> str | None:
        """Return the text of an axiom that the scene violates, or None."""
        return next((node.state.violated_axiom.text for node in self.nodes if node.state.violated_axiom), None)

    def list_concepts(self, pieces: Iterable[Piece]) -> tuple[str, ...]:
        """Return the sorted names of `pieces` and of the classes that the scene's parts belong to."""
        names = {piece.name for piece in pieces}
        parts = list(self.nodes[-1].parts)
        for node in parts:
            parts += node.parts
            names |= node.state.true_classes
        return tuple(sorted(names))

    def compute_reasons(self, numbers: Sequence[int]) -> dict[str, Reason]:
        """Return each label's reason. `numbers` are the pieces' values in the instance mask."""
        positions = {self.nodes[-1]: [0]}
        for node in reversed(self.nodes):
            children = (
                [part for index in positions.get(node, ()) for part in self.children.get(index, ())]
                if node.parts
                else []
            )
            for part in node.parts:
                positions[part] = [index for index in children if self.individuals[index] == part.individual]
        return explain_labels(
            self.nodes[-1], self.domain.labels, lambda node: [numbers[index] for index in positions.get(node, ())]
        )


def _count_subtree_pieces(piece: Piece, ancestors: tuple[Piece, ...]) -> int:
    """Count the pieces in the tree below `piece`. Raises `InputError` if it is cyclic, too deep or too large."""
    if piece in ancestors or (piece.roles and len(ancestors) > MAX_NESTING):
        raise InputError(f"pieces.{piece.name}: contains itself, or is past the limit of {MAX_NESTING} levels")
    count = 1
    for part in piece.roles:
        validate_placeholder_count(count := count + _count_subtree_pieces(part, (*ancestors, piece)))
    return count


def validate_placeholder_count(count: int) -> None:
    if count > MAX_PLACEHOLDERS:
        raise InputError(f"groups: past the limit of {MAX_PLACEHOLDERS:,} potential pieces; lower some counts")


def _parse_piece_facts(name: str, keys: PieceKeys, ontology: Ontology) -> Expression:
    if keys.value is not None:
        return OneOf((Value(keys.value),))
    text = keys.is_ or name
    if text in ontology.individuals and text not in ontology.classes:
        return OneOf((text,))
    if not keys.is_ and name not in ontology.classes:
        raise InputError(
            f"there is no such class or individual; {suggest_name(name, [*ontology.classes, *ontology.individuals])}"
        )
    facts = parse_expression(text, ontology)
    for part in split_conjuncts(facts):
        if not isinstance(part, Named) and not (isinstance(part, Restriction) and part.keyword in ("some", "value")):
            raise InputError(f"`is` takes classes, `some` and `value`, joined by `and`, and not `{part}`")
    return facts
