"""Groups pages that are copies of each other: the index proposes pairs, and each pair is verified."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from foxing.core import Array
from foxing.sources.scans.duplicates.alignment import align_ink
from foxing.sources.scans.duplicates.features import match_features
from foxing.sources.scans.duplicates.index import NO_CANDIDATE, find_candidates
from foxing.sources.scans.duplicates.normalisation import extract_ink
from foxing.sources.scans.duplicates.signature import Signature
from foxing.sources.scans.duplicates.transcriptions import Relation, compare_tokens
from foxing.sources.scans.duplicates.verification import Difference, measure_difference

MAX_REJECTIONS = 4
"""Candidates that may be rejected for one page, which bounds the work on pages that share a template."""

_KEY_ROTATIONS = (0, 16)
_CACHED_IMAGES = 32
_MIN_IDENTICAL_FEATURES = 0.5  # the fraction that rescaling and recompression preserve


@dataclass(frozen=True, slots=True)
class Page:
    """A page that may have copies."""

    name: str
    signature: Signature
    read_image: Callable[[], Array]
    """Decodes the image again. It is called only if the features match another page's."""


def group_copies(pages: Sequence[Page], partition: Sequence[Hashable] | None = None) -> list[int]:
    """For each page, a label that it shares with its copies and with no other page.

    Args:
        pages: The pages to compare.
        partition: A value for each page. Pages with equal values are not compared, except by their digests.
    """
    if len(pages) < 2:
        return list(range(len(pages)))
    grouping = _Grouping(pages, partition or range(len(pages)))
    grouping.merge_identical_images()
    grouping.merge_by_transcription()
    grouping.merge_by_image()
    return [grouping.groups[index] for index in range(len(pages))]


def compare_pixels(first: Array | None, second: Array | None, points: tuple[Array, Array]) -> Difference:
    """The difference between two pages' normalised ink, given the matched `points` in the `first` and the `second`."""
    if first is None or second is None:
        return Difference()
    source, target = points
    difference = measure_difference(first, *align_ink(first, second, source, target))
    if not difference.may_be_misaligned():
        return difference
    reverse = measure_difference(second, *align_ink(second, first, target, source))
    return reverse if reverse.is_degradation() else difference


class _Grouping:
    def __init__(self, pages: Sequence[Page], partition: Sequence[Hashable]) -> None:
        from scipy.cluster.hierarchy import DisjointSet  # slow to import, and workers never need it

        self._partition = partition
        self.groups = DisjointSet(range(len(pages)))
        self._signatures = [page.signature for page in pages]
        self._read_ink = lru_cache(_CACHED_IMAGES)(lambda index: extract_ink(pages[index].read_image()))
        self._longest_text = list(range(len(pages)))  # for each group's root, the member with the longest text
        self._partial_matches: dict[int, int] = {}
        self._rejected_pairs = set[frozenset[int]]()

    def merge_identical_images(self) -> None:
        first_with_digest: dict[str, int] = {}
        for index, signature in enumerate(self._signatures):
            if signature.digest:
                self._merge_groups(first_with_digest.setdefault(signature.digest, index), index)

    def merge_by_transcription(self) -> None:
        candidates = find_candidates([signature.text_features for signature in self._signatures])
        for index, row in enumerate(candidates.tolist()):
            for other in self._select_unmerged(index, row):
                if self._compare_texts(index, other) is Relation.SAME and not self._are_texts_different(index, other):
                    self._merge_groups(index, other)

    def merge_by_image(self) -> None:
        features = [signature.image_features for signature in self._signatures]
        tables = [find_candidates(features, rotation) for rotation in _KEY_ROTATIONS]
        for index in range(len(features)):
            row = [other for table in tables for other in table[index].tolist()]
            matches = {
                other: points
                for other in self._select_unmerged(index, row)
                if (points := match_features(features[index], features[other]))
            }
            best_first = sorted(matches, key=lambda other: -len(matches[other][0]))
            rejection_count = 0
            for other in self._select_unmerged(index, best_first):
                if self._verify_copy(index, other, matches[other]):
                    self._merge_groups(index, other)
                    continue
                self._rejected_pairs.add(frozenset((index, other)))
                rejection_count += 1
                if rejection_count == MAX_REJECTIONS:
                    break

    def _select_unmerged(self, index: int, candidates: Sequence[int]) -> Iterator[int]:
        for other in dict.fromkeys(candidates):
            if other == NO_CANDIDATE or self._partition[index] == self._partition[other]:
                continue
            if not self.groups.connected(index, other):
                yield other

    def _verify_copy(self, index: int, other: int, points: tuple[Array, Array]) -> bool:
        """Pages with different transcriptions are copies only if the images are practically identical."""
        if frozenset((index, other)) in self._rejected_pairs:
            return False
        are_texts_different = self._are_texts_different(index, other)
        feature_count = len(self._signatures[index].image_features)
        if are_texts_different and len(points[0]) < _MIN_IDENTICAL_FEATURES * feature_count:
            return False
        difference = compare_pixels(self._read_ink(index), self._read_ink(other), points)
        if are_texts_different:
            return difference.is_negligible()
        if not difference.is_degradation():
            return False
        return not difference.is_partial() or self._add_partial_match(index, other)

    def _add_partial_match(self, index: int, other: int) -> bool:
        """An empty form partially matches every filled one. Returns False if the pair would join two of those."""
        for shared, new in ((index, other), (other, index)):
            earlier = self._partial_matches.get(shared)
            if earlier is None:
                continue
            points = match_features(self._signatures[new].image_features, self._signatures[earlier].image_features)
            if points and compare_pixels(self._read_ink(new), self._read_ink(earlier), points).is_other_text():
                return False
        self._partial_matches.setdefault(index, other)
        self._partial_matches.setdefault(other, index)
        return True

    def _are_texts_different(self, index: int, other: int) -> bool:
        """Compares each group's longest transcription, so that an empty form does not join all the filled forms."""
        longest = [self._longest_text[self.groups[member]] for member in (index, other)]
        return self._compare_texts(longest[0], longest[1]) is Relation.DIFFERENT

    def _compare_texts(self, index: int, other: int) -> Relation:
        return compare_tokens(self._signatures[index].get_tokens(), self._signatures[other].get_tokens())

    def _merge_groups(self, index: int, other: int) -> None:
        longest = [self._longest_text[self.groups[member]] for member in (index, other)]
        if self.groups.merge(index, other):
            root = self.groups[index]
            self._longest_text[root] = max(longest, key=lambda member: len(self._signatures[member].get_tokens()))
