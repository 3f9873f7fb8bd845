"""Infers an initial scene.toml from an ontology, with built-in shapes as sprites."""

import colorsys
import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from foxing.core import InputError, suggest_name
from foxing.ontology import (
    THING,
    And,
    AtLeast,
    Datatype,
    Expression,
    Named,
    OneOf,
    Or,
    Restriction,
    Role,
    Theory,
    Value,
    iter_subexpressions,
    read_ontology,
    split_conjuncts,
)

_SHAPES = ("circle", "square", "triangle", "diamond", "star", "hexagon", "cross", "ring", "pentagon", "bar")
_SIZES = (512, 130, 60, 18)  # of a piece with parts, by depth
_LEAF_SIZES = (512, 36, 20, 14)
_MAX_GROUP_SIZE = 12  # pieces in a group


def generate_scene_template(path: Path, reference: str, root: str | None, icons: Iterable[str]) -> str:
    """Return the text of a scene.toml.

    Args:
        path: The ontology file.
        reference: The ontology's path as the scene.toml should state it.
        root: The root class, or None to infer it.
        icons: Sprite paths as the scene.toml should state them.
    """
    builder = _TemplateBuilder(Theory(read_ontology(path), (), ()))
    if root and root not in builder.theory.classes:
        raise InputError(f"--root: there is no class {root!r}; {suggest_name(root, builder.theory.classes)}")
    root = root or builder.infer_root()
    builder.add_piece(root, root, [])
    if not builder.groups:
        raise InputError(f"{path}: {root} has no property whose values can be rendered; name another class with --root")
    builder.assign_icons(icons)
    lines = [
        '# A first guess. A piece may have `sprite = "olive.svg"` in place of its shape and colour.',
        "# `foxing list scene.toml` explains every key.",
        f"ontology = {_to_toml(reference)}\nroot = {_to_toml(root)}",
        f"size = [{_SIZES[0]}, {_SIZES[0]}]\nleast_visible = 1",
        'counts = "pieces"  # or "kinds": are five olives five toppings, or one?',
        "closed = []  # classes whose necessary conditions should count as a definition",
    ]
    for title, tables in (("groups", builder.groups), ("pieces", builder.sort_pieces())):
        for name, values in tables.items():
            key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _to_toml(name)
            lines += [f"\n[{title}.{key}]", *(f"{key} = {_to_toml(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def _to_toml(value: object) -> str:
    if isinstance(value, range):
        return str(value[0]) if len(value) == 1 else f"{{ min = {value[0]}, max = {value[-1]} }}"
    return json.dumps(value, ensure_ascii=False)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _iter_alternatives(expression: Expression) -> Iterator[Expression]:
    """Yield the operands of nested unions and intersections in `expression`, without entering restrictions."""
    if isinstance(expression, And | Or):
        yield from (alternative for part in expression.parts for alternative in _iter_alternatives(part))
    else:
        yield expression


class _TemplateBuilder:
    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.pieces = dict[str, dict[str, Any]]()
        self.groups = dict[str, dict[str, Any]]()
        self._ancestors = {name: theory.find_ancestors([name]) for name in theory.classes}
        self._restrictions = [
            (axiom, part)
            for axiom in theory.axioms
            for part in (*iter_subexpressions(axiom.sub), *iter_subexpressions(axiom.sup))
            if isinstance(part, Restriction)
        ]

    def infer_root(self) -> str:
        """Return the class with the most defined subclasses, preferring classes in a property's domain."""
        domains = {
            name
            for role in map(Role, self.theory.ontology.properties)
            if self._is_primitive_role(role)
            for name in self._find_domain_classes(role)
        }
        defined = [name for name, conditions in self.theory.classes.items() if conditions.grounds]
        return max(
            (name for name in self.theory.classes if name in domains or not domains),
            key=lambda name: (
                sum(name in self._ancestors[defined_class] for defined_class in defined),
                len(self._ancestors[name]),
            ),
        )

    def sort_pieces(self) -> dict[str, dict[str, Any]]:
        """Return the pieces in topological order, so that parts are rendered over their parents."""
        seen = set[str]()
        finished = list[str]()

        def visit_piece(name: str) -> None:
            if name not in seen:
                seen.add(name)
                for group in reversed(self.pieces[name].get("parts", ())):
                    for part in reversed(self.groups[group]["pieces"]):
                        visit_piece(part)
                finished.append(name)

        visit_piece(next(iter(self.pieces)))
        return {name: self.pieces[name] for name in reversed(finished)}

    def assign_icons(self, icons: Iterable[str]) -> None:
        """Assign each of `icons` to the piece that it is named after, as in gold-fish.svg or Goldfish_2.png."""
        pieces = {_normalize_name(name): piece for name, piece in self.pieces.items()}
        unused = []
        for icon in icons:
            stem = Path(icon).stem
            if piece := pieces.get(_normalize_name(stem)) or pieces.get(_normalize_name(stem).rstrip("0123456789")):
                piece.pop("shape", None)
                piece.pop("colour", None)
                piece.setdefault("size", _SIZES[0])
                piece.setdefault("sprite", []).append(icon)
            else:
                unused.append(Path(icon).name)
        if unused:
            logging.getLogger("foxing").warning(f"no piece is named like {', '.join(unused[:10])}, so it is not used")

    def add_piece(self, name: str, definition: str | Value, path: list[Role]) -> None:
        if name in self.pieces:
            return
        number = len(self.pieces)
        depth = len(path)
        piece = self.pieces[name] = {"value": definition.value} if isinstance(definition, Value) else {}
        roles = self._find_roles(name, path) if name in self.theory.classes and depth < len(_SIZES) - 1 else []
        parts = [group for role in roles for group in self._add_groups(name, role, path)]
        if depth:
            colour = colorsys.hsv_to_rgb(number * 0.618 % 1, 0.2 if parts else 0.8, (0.95, 0.7, 0.85)[number % 3])
            piece["shape"] = "square" if parts else _SHAPES[number % len(_SHAPES)]
            piece["colour"] = "#" + bytes(round(255 * channel) for channel in colour).hex()
            piece["size"] = (_SIZES if parts else _LEAF_SIZES)[depth]
        piece |= {"parts": parts} if parts else {}

    def _add_groups(self, parent: str, role: Role, path: list[Role]) -> list[str]:
        """Add one group for `role`, and one for each piece whose cardinality is exactly 1. Return their names."""
        members = {
            key: definition
            for key, definition in self._find_members(role).items()
            if key not in (parent, next(iter(self.pieces)))
        }
        stated = [part for ancestor in self._ancestors[parent] for part in self.theory.classes[ancestor].stated]
        stated += [axiom.sup for axiom in self.theory.axioms if axiom.sub == THING]
        bounds = {
            bound
            for part in stated
            if isinstance(part, Restriction) and part.role == role
            for bound in part.to_bounds()
        }
        single = [
            key
            for key in members
            if {(AtLeast(1, role, Named(key)), True), (AtLeast(2, role, Named(key)), False)} <= bounds
        ]
        rest = [key for key in members if key not in single]
        min_count = int(any(reached for _, reached in bounds))
        upper_bounds = [atom.min_count - 1 for atom, reached in bounds if not reached and atom.filler == THING]
        # Allow the root enough parts to reach every cardinality in a definition.
        counts = [
            part.count + 1
            for _, part in self._restrictions
            if part.role in self.theory.get_superroles(role) and not path
        ]
        max_count = min([max([5, *counts]), _MAX_GROUP_SIZE, *upper_bounds]) - len(single)
        max_count = max_count if any(key in self.theory.classes for key in rest) else min(max_count, 1)
        groups: list[dict[str, Any]] = [{"pieces": [key]} for key in single]
        if max_count > 1 and len(rest) > 10:
            groups.append({"pieces": rest, "kinds": range(1, 9)})
        elif max_count > 0 and rest:
            groups.append({"pieces": rest, "count": range(max(min_count, max_count > 1), max_count + 1)})
        names = [self._register_group({"property": role.name, **group}) for group in groups]
        for key in (key for group in groups for key in group["pieces"]):
            self.add_piece(key, members[key], [*path, role])
        return names

    def _register_group(self, group: dict[str, Any]) -> str:
        """Add `group` under its property's name, or reuse an equal group. Return the name."""
        names = (group["property"] + f"_{number}" * (number > 1) for number in count(1))
        return str(next(name for name in names if self.groups.setdefault(name, group) == group))

    def _find_roles(self, name: str, path: list[Role]) -> list[Role]:
        """Return the roles whose domain includes class `name` and, for the root, those that its subclasses use."""
        stated = [part for ancestor in self._ancestors[name] for part in self.theory.classes[ancestor].stated]
        # A value shared by a whole class is already determined by the piece's appearance.
        fixed_roles = {
            part.role for part in stated if path and isinstance(part, Restriction) and part.keyword == "value"
        }
        roles = []
        for role in filter(self._is_primitive_role, map(Role, self.theory.ontology.properties)):
            is_used = (
                not path
                and not self._find_domain_classes(role)
                and any(
                    part.role == role
                    and isinstance(axiom.sub, Named)
                    and name in self._ancestors[axiom.sub.name]
                    and part in split_conjuncts(axiom.sup)
                    for axiom, part in self._restrictions
                )
            )
            is_backward = any(
                path_role.to_inverse() in self.theory.get_superroles(role) or path_role == role for path_role in path
            )
            roles += (
                [role]
                if (is_used or self._ancestors[name] & set(self._find_domain_classes(role))) and not is_backward
                else []
            )
        return [role for role in roles if role not in fixed_roles]

    def _is_primitive_role(self, role: Role) -> bool:
        """Return whether `role` is neither transitive nor a strict superproperty of another."""
        others = (Role(name) for name in self.theory.ontology.properties if name != role.name)
        summarises = any(
            role in self.theory.get_superroles(other) and other not in self.theory.get_superroles(role)
            for other in others
        )
        return not summarises and role.name not in self.theory.ontology.transitive

    def _find_domain_classes(self, role: Role) -> list[str]:
        """Return the classes named in the domain of `role`."""
        return [
            part.name
            for bound in self.theory.find_domains(role)
            for part in iter_subexpressions(bound)
            if isinstance(part, Named)
        ]

    def _find_members(self, role: Role) -> dict[str, str | Value]:
        """Return the pieces that could fill `role`: its literals, its individuals, or the leaf classes of its range."""
        fillers = [
            *self.theory.find_domains(role.to_inverse()),
            *(part.filler for _, part in self._restrictions if part.role == role),
        ]
        parts = [part for filler in fillers for part in _iter_alternatives(filler)]
        named = list(dict.fromkeys(member for part in parts if isinstance(part, OneOf) for member in part.members))
        if role.name in self.theory.ontology.data_properties:
            values: list[Any] = [m.value for m in named if isinstance(m, Value)]
            limits = [bound.value for part in parts if isinstance(part, Datatype) for _, bound in part.facets]
            boundary_values = limits + (
                values if len(values) == 1 else []
            )  # so that each comparison can be true or false
            values += [n + step for n in boundary_values if type(n) is int for step in (-1, 0, 1)]
            return {f"{role.name}_{value}": Value(value) for value in values}
        range_classes = set(self._find_domain_classes(role.to_inverse())) or {
            part.name for part in parts if isinstance(part, Named)
        }
        if named:
            assertions = self.theory.ontology.individuals
            range_classes |= {
                fact.name for n in named if isinstance(n, str) for fact in assertions[n] if isinstance(fact, Named)
            }
            typed = [
                n
                for n, facts in self.theory.ontology.individuals.items()
                if any(Named(top) in facts for top in range_classes)
            ]
            return {name: name for name in [*named, *typed] if isinstance(name, str)}
        conditions = self.theory.classes
        candidates = [
            n
            for n in conditions
            if self._ancestors[n] & range_classes and (n in range_classes or not conditions[n].grounds)
        ]
        inner = {ancestor for name in candidates for ancestor in self._ancestors[name] - {name}}
        return {name: name for name in candidates if name not in inner}
