"""Accumulates user feedback as must-link groups of images, and cannot-links between groups."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from foxing.core import Array


class Neighbourhoods:
    """Groups of `count` images. If new feedback contradicts a group, the image concerned is removed from it."""

    def __init__(self, count: int) -> None:
        self.labels = np.full(count, -1)
        """Each image's neighbourhood, or -1."""
        self.members: dict[int, list[int]] = {}
        self.cannot_link: dict[int, set[int]] = {}
        self.retracted: list[int] = []
        """Images whose earlier feedback has been overridden."""
        self._last_id = 0
        self._earlier_moves = set[tuple[int, int]]()

    def unite_images(self, positive: Array, dragged: Array) -> None:
        """Put the `positive` images in one neighbourhood.

        The first image `dragged` between two neighbourhoods moves alone, since it may be a user error. A second
        merges them.
        """
        assigned = positive[self.labels[positive] >= 0]
        staying = Counter(self.labels[np.setdiff1d(assigned, dragged)].tolist())
        target = (
            max(staying, key=lambda candidate: (staying[candidate], len(self.members[candidate])))
            if staying
            else self._create_neighbourhood()
        )
        for image in assigned.tolist():
            if (other := int(self.labels[image])) != target and other not in self.cannot_link[target]:
                if other in staying or (other, target) in self._earlier_moves:
                    self._merge_neighbourhoods(target, other)
                self._earlier_moves.add((other, target))
        for image in positive[self.labels[positive] != target].tolist():
            self._assign_image(image, target)

    def exclude_image(self, image: int, positive: Array) -> None:
        """Add a cannot-link between `image` and the `positive` images, if any, which must already be united."""
        target = int(self.labels[positive[0]]) if len(positive) else -1
        if self.labels[image] in (-1, target):
            self._assign_image(image, self._create_neighbourhood())
        if target >= 0:
            self.cannot_link[target].add(source := int(self.labels[image]))
            self.cannot_link[source].add(target)

    def iter_cannot_links(self) -> Iterator[tuple[int, int]]:
        return (
            (first, other) for first, others in self.cannot_link.items() for other in sorted(others) if first < other
        )

    def _create_neighbourhood(self) -> int:
        self._last_id += 1
        self.members[self._last_id] = []
        self.cannot_link[self._last_id] = set()
        return self._last_id

    def _assign_image(self, image: int, target: int) -> None:
        if (old := int(self.labels[image])) >= 0:
            self.retracted.append(image)
            self.members[old].remove(image)
            if not self.members[old]:
                self._delete_neighbourhood(old)
        self.labels[image] = target
        self.members[target].append(image)

    def _merge_neighbourhoods(self, target: int, other: int) -> None:
        self.labels[self.members[other]] = target
        self.members[target] += self.members[other]
        self.cannot_link[target] |= self.cannot_link[other]
        for third in self.cannot_link[other]:
            self.cannot_link[third].add(target)
        self._delete_neighbourhood(other)

    def _delete_neighbourhood(self, neighbourhood: int) -> None:
        del self.members[neighbourhood]
        for other in self.cannot_link.pop(neighbourhood):
            self.cannot_link[other].discard(neighbourhood)
