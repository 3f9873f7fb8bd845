"""The scenes that a scene.toml allows, as a fixed set of discrete choices and the placeholders that they fill."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from foxing.core import InputError
from foxing.ontology.domain import Domain, Group, Piece, PieceTree, validate_placeholder_count

_Requirements = tuple[tuple[int, frozenset[int]], ...]
"""Pairs of a choice index and the values of that choice that meet the requirement."""


@dataclass(eq=False)
class Placeholder:
    """A potential piece. It is filled if its parent is filled and all its `requirements` are met."""

    number: int
    piece: Piece
    parent: "Placeholder | None" = None
    group: Group | None = None
    requirements: _Requirements = ()
    rank: int = 0
    """Index within its group, or among the pieces of its kind."""
    parts: list["Placeholder"] = field(default_factory=list)


@dataclass(frozen=True)
class ChoiceGroup:
    """A group's binary choices of kinds or positions, of which `min_count` to `max_count` are 1."""

    choices: tuple[int, ...]
    min_count: int
    max_count: int
    is_ordered: bool = False
    """Whether sampling selects the first choices instead of random ones."""


class ChoiceSpace:
    """The choices, choice groups and placeholders of `domain`."""

    def __init__(self, domain: Domain) -> None:
        self.options: list[tuple[int, ...]] = []
        """The allowed values of each choice."""
        self.placeholders = list[Placeholder]()
        self.choice_groups = list[ChoiceGroup]()
        self._add_placeholder(Placeholder(0, domain.root))

    def sample_values(self, options: Sequence[Sequence[int]], rng: np.random.Generator) -> list[int]:
        """Sample each choice's value from `options`. The number selected in a choice group is uniform."""
        uniforms = rng.random(len(options) + len(self.choice_groups)).tolist()
        values = [allowed[int(uniform * len(allowed))] for allowed, uniform in zip(options, uniforms, strict=False)]
        for choice_group, uniform in zip(self.choice_groups, uniforms[len(options) :], strict=True):
            free = sorted(
                (choice for choice in choice_group.choices if len(options[choice]) > 1),
                key=None if choice_group.is_ordered else uniforms.__getitem__,
            )
            forced = sum(options[choice][0] for choice in choice_group.choices if len(options[choice]) == 1)
            min_count = max(choice_group.min_count - forced, 0)
            max_count = min(choice_group.max_count - forced, len(free))
            for rank, choice in enumerate(free):
                values[choice] = int(rank < min_count + int(uniform * (max_count - min_count + 1)))
        return values

    def find_filled(self, values: Sequence[int]) -> list[Placeholder]:
        """Return the placeholders that the choice `values` fill, each after its parent."""
        filled = [self.placeholders[0]]
        for parent in filled:
            for placeholder in parent.parts:
                (first, first_allowed), (second, second_allowed) = placeholder.requirements
                if values[first] in first_allowed and values[second] in second_allowed:
                    filled.append(placeholder)
        return filled

    def _add_placeholder(self, parent: Placeholder) -> None:
        self.placeholders.append(parent)
        validate_placeholder_count(len(self.placeholders))
        for group in parent.piece.groups:
            candidates = self._expand_by_kind(group) if group.keys.kinds else self._expand_by_position(group)
            if group.keys.slots and (max_count := group.max_count) > len(group.keys.slots):
                raise InputError(
                    f"groups.{group.name}.slots: {len(group.keys.slots)} slot(s) cannot hold {max_count} pieces"
                )
            for piece, rank, requirements in candidates:
                parent.parts.append(Placeholder(len(self.placeholders), piece, parent, group, requirements, rank))
                self._add_placeholder(parent.parts[-1])

    def _expand_by_kind(self, group: Group) -> list[tuple[Piece, int, _Requirements]]:
        assert group.keys.kinds
        if group.keys.kinds[0] > len(group.pieces):
            raise InputError(f"groups.{group.name}.kinds: there are only {len(group.pieces)} to choose from")
        chosen = [self._add_choice(0, 1) for _ in group.pieces]
        min_kinds, max_kinds = group.keys.kinds
        self.choice_groups.append(ChoiceGroup(tuple(chosen), min_kinds, max_kinds))
        counts = [self._add_choice(max(1, piece.keys.count[0]), max(1, piece.keys.count[1])) for piece in group.pieces]
        return [
            (piece, rank, ((choice, frozenset([1])), self._require_count_above(count, rank)))
            for piece, count, choice in zip(group.pieces, counts, chosen, strict=True)
            for rank in range(self.options[count][-1])
        ]

    def _expand_by_position(self, group: Group) -> list[tuple[Piece, int, _Requirements]]:
        """Create the choices for a group with `count`.

        A row has no gaps, so it is filled from its start. In other layouts each piece is optional independently.
        """
        min_count, max_count = group.keys.count or (1, 1)
        if group.keys.row:
            count = self._add_choice(min_count, max_count)
            present = [self._require_count_above(count, rank) for rank in range(max_count)]
        else:
            present = [(self._add_choice(0, 1), frozenset([1])) for _ in range(max_count)]
            self.choice_groups.append(
                ChoiceGroup(tuple(choice for choice, _ in present), min_count, max_count, is_ordered=True)
            )
        kinds = [self._add_choice(0, len(group.pieces) - 1) for _ in range(max_count)]
        return [
            (piece, rank, ((kind, frozenset([index])), present[rank]))
            for rank, kind in enumerate(kinds)
            for index, piece in enumerate(group.pieces)
        ]

    def _require_count_above(self, choice: int, rank: int) -> tuple[int, frozenset[int]]:
        return choice, frozenset(count for count in self.options[choice] if count > rank)

    def _add_choice(self, min_count: int, max_count: int) -> int:
        self.options.append(tuple(range(min_count, max_count + 1)))
        return len(self.options) - 1


def to_piece_tree(filled: Sequence[Placeholder]) -> PieceTree:
    """Convert `filled` placeholders to (piece, parent index) pairs."""
    positions: dict[Placeholder | None, int] = {placeholder: index for index, placeholder in enumerate(filled)}
    return [(placeholder.piece, positions.get(placeholder.parent, -1)) for placeholder in filled]
