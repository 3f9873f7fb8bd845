"""The concept lattice of a binary object-attribute table, generated on demand."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from foxing.core import Array, InputError

MAX_CONCEPTS = 20_000
_CACHE_BYTES = 50_000_000  # successors beyond this are recomputed on each request


class Concept(NamedTuple):
    """A formal concept. Both sets are integer bitsets."""

    objects: int
    attributes: int
    """All the attributes that the objects share."""


def to_indices(bits: int) -> Array:
    packed = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


def to_flags(sets: Sequence[int], width: int) -> Array:
    """Return a row of `width` zeros and ones for each of the bitsets `sets`."""
    packed = np.frombuffer(b"".join(bits.to_bytes(width // 8 + 1, "little") for bits in sets), np.uint8)
    return np.unpackbits(packed.reshape(len(sets), -1), axis=1, count=width, bitorder="little")


def to_bitset(flags: Array) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class Lattice:
    """`context` has a row of booleans per object. `limit` is the maximum number of concepts to enumerate."""

    def __init__(self, context: Array, limit: int = MAX_CONCEPTS) -> None:
        self.context = context
        self.limit = limit
        self.bottom = Concept((1 << len(context)) - 1, to_bitset(np.asarray(context.all(axis=0))))
        """The concept of all objects, where every path starts."""
        self._columns = [to_bitset(column) for column in context.T]
        self._successors: dict[Concept, list[Concept]] = {}
        self._cache_capacity = _CACHE_BYTES // (
            150 + len(context) // 7
        )  # in concepts, whose size grows with the context

    def get_successors(self, concept: Concept) -> list[Concept]:
        """Return the maximal subconcepts of `concept` by Bordat's algorithm, in decreasing order of object count."""
        if (successors := self._successors.get(concept)) is not None:
            return successors
        candidates = defaultdict[int, int](int)
        successors = []
        for number, column in enumerate(self._columns):
            candidates[concept.objects & column] |= 1 << number
        candidates.pop(concept.objects, None)
        for objects in sorted(candidates, key=int.bit_count, reverse=True):
            for larger, _ in successors:
                if objects & larger == objects:
                    break
            else:
                successors.append(Concept(objects, concept.attributes | candidates[objects]))
        if self._cache_capacity > 0:
            self._successors[concept] = successors
            self._cache_capacity = self._cache_capacity - len(successors)
        return successors

    def get_generated_concepts(self) -> set[Concept]:
        """Return the concepts generated so far."""
        return {self.bottom}.union(*self._successors.values())

    def enumerate_concepts(
        self, limit: int | None = None, get_next: Callable[[Concept], list[Concept]] | None = None
    ) -> list[Concept]:
        """Return all concepts, or those reachable by `get_next`, largest first. Raises `InputError` above `limit`."""
        concepts = [self.bottom]
        seen = {self.bottom}
        limit = limit or self.limit
        for concept in concepts:
            concepts += (
                new := [successor for successor in (get_next or self.get_successors)(concept) if successor not in seen]
            )
            seen.update(new)
            if len(concepts) > limit:
                raise InputError(
                    f"the whole lattice is past the limit of {limit:,} concepts; "
                    "raise `max_concepts`, or set stability=0 for the hybrid, on_demand=True for Navigala"
                )
        return sorted(concepts, key=lambda concept: -concept.objects.bit_count())

    def compute_stability(self, weights: Array | None = None) -> dict[Concept, float]:
        """Return the fraction of each concept's object subsets whose closure is that concept (Kuznetsov).

        Every other subset belongs to exactly one smaller concept. An object with weight n counts as n equal objects.
        """
        concepts = self.enumerate_concepts()
        weights = np.ones(len(self.context)) if weights is None else weights
        sizes = np.array([weights[to_indices(concept.objects)].sum() for concept in reversed(concepts)])
        stabilities = np.zeros(len(concepts))
        subconcepts = dict[Concept, int]()
        for index, concept in enumerate(reversed(concepts)):
            smaller = 0
            for successor in self.get_successors(concept):
                smaller |= subconcepts[successor]
            subconcepts[concept] = smaller | 1 << index
            others = to_indices(smaller)
            stabilities[index] = 1 - stabilities[others] @ np.exp2(sizes[others] - sizes[index])
        return dict(zip(concepts, stabilities[::-1].tolist(), strict=True))
