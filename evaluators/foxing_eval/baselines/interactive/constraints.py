"""The paper's six strategies for deducing must-links and cannot-links from feedback (its Table 1)."""

from collections.abc import Iterator, Sequence

import numpy as np

from foxing.core import Array, InputError, compile_kernel
from foxing_eval.baselines.interactive.neighbourhoods import Neighbourhoods
from foxing_eval.metrics.centroids import compute_squared_distances
from foxing_eval.tasks import Feedback

MAX_LINKS = 20_000_000
_Block = tuple[Array, Array]
"""Two arrays of images. Every image of the first is linked to every image of the second."""


class Constraints:
    """The links between `points` under `strategy`, from 1 to 6.

    A link is a pair of images: a must-link if they share a neighbourhood, and otherwise a cannot-link.
    """

    def __init__(self, points: Array, strategy: int) -> None:
        self.points = points
        self.strategy = strategy
        self.neighbourhoods = Neighbourhoods(len(points))
        self._direct_links = np.empty((0, 2), np.int64)
        self._is_centre = np.zeros(len(points), bool)
        self._latest_feedback: list[Feedback] = []
        self._link_cache: dict[tuple[tuple[int, ...], ...], Array] = {}

    def add_feedback(self, feedback: Sequence[Feedback]) -> None:
        """Update the neighbourhoods and the direct links with one round of `feedback`."""
        groups = self.neighbourhoods
        self._latest_feedback = [item for item in feedback if len(item.positive)]
        for item in self._latest_feedback:
            groups.unite_images(item.positive, np.concatenate([other_item.negative for other_item in feedback]))
            self._is_centre[item.positive[0]] = True
        for item in feedback:
            for image in np.setdiff1d(item.negative, item.positive).tolist():
                groups.exclude_image(image, item.positive)
        remaining = self._direct_links[~np.isin(self._direct_links, groups.retracted).any(axis=1)]
        groups.retracted.clear()
        self._direct_links = np.concatenate(
            [remaining, *(pairs for item in self._latest_feedback for pairs in self._iter_direct_links(item))]
        )

    def compute_links(self, units: Array) -> tuple[Array, Array]:
        """Return the distinct linked pairs of units, and whether each is a must-link.

        `units` gives each image's unit. No unit may contain images of two neighbourhoods.
        """
        blocks = [(np.unique(units[first]), np.unique(units[second])) for first, second in self._iter_deduced_blocks()]
        if sum(len(first) * len(second) for first, second in blocks) > MAX_LINKS:
            raise InputError(f"strategy: {self.strategy} gives over {MAX_LINKS:,} constraints here; use 6")
        pairs = np.concatenate(
            [
                units[self._direct_links],
                *map(units.take, self._deduce_hardest_links()),
                *(_build_all_pairs(*b) for b in blocks),
            ]
        )
        first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
        codes = np.sort(np.minimum(first, second) * len(units) + np.maximum(first, second))
        first, second = np.divmod(codes[np.diff(codes, prepend=-1) > 0], len(units))
        group = np.full(len(units), -1)
        np.maximum.at(group, units, self.neighbourhoods.labels)
        return np.column_stack([first, second]), group[first] == group[second]

    def _iter_direct_links(self, item: Feedback) -> Iterator[Array]:
        """Yield the links that the user stated. Strategy 1 includes them in the deduced links."""
        if self.strategy >= 5:
            yield self._link_spanning_tree(item.positive)
            yield self._link_nearest(item.negative, item.positive)
        elif self.strategy > 1:
            linked = item.positive[:1] if self.strategy == 4 else item.positive
            yield _build_all_pairs(linked, np.concatenate([item.positive, item.negative]))

    def _iter_deduced_blocks(self) -> Iterator[_Block]:
        """Yield the links that strategies 1, 3 and 4 deduce."""
        groups = self.neighbourhoods

        def get_linked_images(image: int) -> Array:
            members = np.array(groups.members[groups.labels[image]])
            return members[self._is_centre[members]] if self.strategy == 4 else members

        if self.strategy == 1:
            members = {name: np.array(images) for name, images in groups.members.items()}
            yield from ((images, images) for images in members.values() if len(images) > 1)
            yield from ((members[first], members[second]) for first, second in groups.iter_cannot_links())
        for item in self._latest_feedback if self.strategy in (3, 4) else ():
            positive_group = get_linked_images(item.positive[0])
            labelled = np.concatenate([item.positive, item.negative])
            yield positive_group, labelled if self.strategy == 4 else positive_group
            for image in item.negative[np.unique(groups.labels[item.negative], return_index=True)[1]]:
                yield item.positive[:1] if self.strategy == 4 else positive_group, get_linked_images(image)

    def _deduce_hardest_links(self) -> list[Array]:
        """Return the links that strategies 5 and 6 deduce, reusing those of unchanged neighbourhoods."""
        if self.strategy < 5:
            return []
        members = {name: tuple(images) for name, images in self.neighbourhoods.members.items()}
        keys: list[tuple[tuple[int, ...], ...]] = [(images,) for images in members.values() if len(images) > 1]
        for pair in self.neighbourhoods.iter_cannot_links():
            small, large = sorted((members[name] for name in pair), key=len)
            keys += [(small, large), (large, small)] if self.strategy == 5 else [(small, large)]
        self._link_cache = {
            key: self._link_cache[key] if key in self._link_cache else self._deduce_links(key) for key in keys
        }
        return [np.concatenate(list(self._link_cache.values()))] if keys else []

    def _deduce_links(self, key: tuple[tuple[int, ...], ...]) -> Array:
        return (
            self._link_spanning_tree(np.array(key[0]))
            if len(key) == 1
            else self._link_nearest(np.array(key[0]), np.array(key[1]))
        )

    def _link_spanning_tree(self, images: Array) -> Array:
        parents = _build_maximum_spanning_tree(compute_squared_distances(self.points[images], self.points[images]))
        return np.column_stack([images, images[parents]])[1:]

    def _link_nearest(self, images: Array, candidates: Array) -> Array:
        return np.column_stack(
            [images, candidates[compute_squared_distances(self.points[images], self.points[candidates]).argmin(1)]]
        )


def _build_all_pairs(first: Array, second: Array) -> Array:
    return np.column_stack([np.repeat(first, len(second)), np.tile(second, len(first))])


@compile_kernel
def _build_maximum_spanning_tree(distances: Array) -> Array:
    """Return each node's parent, by Prim's algorithm. Node 0 is the root."""
    parents = np.zeros(len(distances), np.int64)
    best_distances = distances[0].copy()
    best_distances[0] = -1
    for _ in range(len(distances) - 1):
        joined = best_distances.argmax()
        best_distances[joined] = -1
        for other in range(len(distances)):
            if 0 <= best_distances[other] < distances[joined, other]:
                best_distances[other] = distances[joined, other]
                parents[other] = joined
    return parents
