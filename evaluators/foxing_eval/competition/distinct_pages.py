"""Selects one item for each distinct test page. A split unit may hold several pages, and several copies of each."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import PurePosixPath

from foxing.core import Array, Sample, Seed
from foxing.formats import read_original_name
from foxing.recipes import Plan
from foxing.runtime import map_unordered_jobs
from foxing.sources import Item, Page, Scan, Source, compute_signature, group_by_shared_keys, group_copies

TEST = "test"
_BATCH_SIZE = 16
_MAX_PENDING_JOBS = 64
_MIN_SHARED_WORD_FRACTION = 0.5
_log = logging.getLogger("foxing")


@dataclass(frozen=True)
class _PageSummary:
    """The features of one item's sample that identify its page."""

    unit: str
    source_id: str | None
    original_name: str | None
    """For a file that `foxing degrade` wrote, the base name of its input."""
    pixel_hash: str
    words: frozenset[str]
    is_degraded: bool
    preference: tuple[float, ...]
    """Among the copies of a page, the one with the lowest value is selected."""


def select_test_pages(plan: Plan, min_page_count: int, seed: Seed, pool: Executor | None) -> list[Item]:
    """Return one test item for each distinct page that is not also a training page, and all items without a unit.

    Args:
        plan: Supplies the source and the items of each split.
        min_page_count: Whole units are read, in random order, until they hold this many pages or none is left.
        seed: Determines the order of the units.
        pool: Reads the items, or None to read them in this process.
    """
    test_items = [item for item in plan.items[TEST] if item.unit]
    items_by_unit = defaultdict[str | None, list[Item]](list)
    for index in seed.create_generator().permutation(len(test_items)):
        items_by_unit[test_items[index].unit].append(test_items[index])
    training_hashes = set(_hash_training_pages(plan, pool))
    unread_units = iter(items_by_unit.values())
    items: list[Item] = []
    summaries: list[_PageSummary] = []
    selected: list[int] = []
    near_duplicates: set[int] = set()
    while len(selected) < min_page_count:
        units = islice(unread_units, max(min_page_count, len(items)))
        if not (batch := [item for unit_items in units for item in unit_items]):
            break
        first_new_index = len(items)
        items += batch
        summaries += _summarize_items(plan, batch, pool)
        selected = [
            min(copies, key=lambda index: summaries[index].preference)
            for copies in _group_by_provenance(summaries)
            if training_hashes.isdisjoint(summaries[index].pixel_hash for index in copies)
        ]
        selected.sort(key=lambda index: summaries[index].preference)
        near_duplicates |= _find_near_duplicates(
            plan, {index: items[index] for index in selected if index >= first_new_index}, pool
        )
        selected = sorted(set(selected) - near_duplicates)
    if repeat_count := len(items) - len(selected):
        _log.warning(
            f"{repeat_count} test input(s) repeat a training page or another test input and are excluded, "
            f"which leaves {len(selected)} distinct page(s)"
        )
    return [items[index] for index in selected] + [item for item in plan.items[TEST] if not item.unit]


def _find_near_duplicates(plan: Plan, items: Mapping[int, Item], pool: Executor | None) -> set[int]:
    """Return the keys of the `items` that are near-duplicates of an earlier item in the same unit."""
    items_by_unit = defaultdict[str | None, dict[int, Item]](dict)
    for index, item in items.items():
        items_by_unit[item.unit][index] = _set_fixed_companion(plan, item)
    jobs = (unit_items for unit_items in items_by_unit.values() if len(unit_items) > 1)
    find_in_unit = partial(_find_near_duplicates_in_unit, plan.recipe.source.create_boundary_instances()[0])
    return {index for indexes in map_unordered_jobs(find_in_unit, jobs, pool, _MAX_PENDING_JOBS) for index in indexes}


def _find_near_duplicates_in_unit(source: Source, items: Mapping[int, Item]) -> set[int]:
    def read_image(item: Item) -> Array:
        return _read_sample(source, item).image

    pages = []
    for index, item in items.items():
        sample = _read_sample(source, item)
        pages.append(Page(str(index), compute_signature(sample.image, sample.text), partial(read_image, item)))
    first_index_by_label: dict[int, int] = {}
    for index, label in zip(items, group_copies(pages), strict=True):
        first_index_by_label.setdefault(label, index)
    return set(items) - set(first_index_by_label.values())


def _group_by_provenance(summaries: Sequence[_PageSummary]) -> list[list[int]]:
    """Return the indexes of `summaries`, grouped by equal pixels and by the page that foxing degraded to make them."""
    keys = [[f"pixels {summary.pixel_hash}"] for summary in summaries]
    originals = {(summary.unit, summary.original_name) for summary in summaries if summary.original_name}
    for page_keys, summary in zip(keys, summaries, strict=True):
        names = (summary.original_name, PurePosixPath(summary.source_id or "").name)
        page_keys += [f"original {summary.unit} {name}" for name in names if (summary.unit, name) in originals]
    indexes_by_source = defaultdict[tuple[str, str], list[int]](list)
    for index, summary in enumerate(summaries):
        if summary.source_id:
            indexes_by_source[summary.unit, summary.source_id].append(index)
    for indexes in indexes_by_source.values():
        # Without any degradation, a shared `source_id` is a user's group of different pages.
        if any(summaries[index].is_degraded for index in indexes):
            for index, original in _match_degraded_rows(summaries, indexes):
                keys[index].append(f"row {original}")
    page_names = group_by_shared_keys((str(index), page_keys) for index, page_keys in enumerate(keys))
    pages = defaultdict[str, list[int]](list)
    for index in range(len(summaries)):
        pages[page_names[str(index)]].append(index)
    return list(pages.values())


def _match_degraded_rows(summaries: Sequence[_PageSummary], indexes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For dataset rows with one `source_id`, yield each row's index and the index of the row that it is a copy of.

    Such rows are one page unless their transcriptions differ, as those of one scan's lines or one writer's words do.
    Degradation only removes words, so a copy's words are a subset of those of the most complete row.
    """
    by_word_count = sorted(indexes, key=lambda index: -len(summaries[index].words))
    originals_by_word = defaultdict[str, list[int]](list)
    for index in by_word_count:
        words = summaries[index].words
        if not words:
            yield index, by_word_count[0]
            continue
        shared_counts = Counter(original for word in sorted(words) for original in originals_by_word[word])
        original = max(shared_counts, key=shared_counts.__getitem__, default=index)
        if shared_counts[original] <= _MIN_SHARED_WORD_FRACTION * len(words):
            original = index
            for word in words:
                originals_by_word[word].append(index)
        yield index, original


def _hash_training_pages(plan: Plan, pool: Executor | None) -> Iterator[str]:
    used_items = {
        id(item.content): item
        for (subset, split), row_count in plan.count_rows(plan.recipe.count).items()
        if split != TEST
        for index in range(min(row_count, len(plan.items[split])))
        if (item := plan.get_item(plan.series[subset, split], index)) and item.unit
    }
    return (summary.pixel_hash for summary in _summarize_items(plan, list(used_items.values()), pool))


def _summarize_items(plan: Plan, items: Sequence[Item], pool: Executor | None) -> list[_PageSummary]:
    source = plan.recipe.source.create_boundary_instances()[0]
    items = [_set_fixed_companion(plan, item) for item in items]
    jobs = ((start, source, items[start : start + _BATCH_SIZE]) for start in range(0, len(items), _BATCH_SIZE))
    batches = dict(map_unordered_jobs(_summarize_batch, jobs, pool, max_pending=_MAX_PENDING_JOBS))
    return [summary for start in sorted(batches) for summary in batches[start]]


def _summarize_batch(job: tuple[int, Source, Sequence[Item]]) -> tuple[int, list[_PageSummary]]:
    start, source, items = job
    return start, [_summarize_sample(_read_sample(source, item), item) for item in items]


def _set_fixed_companion(plan: Plan, item: Item) -> Item:
    companions = plan.companions[TEST]
    return replace(item, companion=companions[0].content) if companions else item


def _read_sample(source: Source, item: Item) -> Sample:
    """Every item gets the same seed, so that equal content gives equal pixels."""
    return source.sample(item, Seed(0).create_generator(), None)


def _summarize_sample(sample: Sample, item: Item) -> _PageSummary:
    words = frozenset((sample.text or "").split())
    level = sample.level or 0.0
    original = read_original_name(item.content.files.image) if isinstance(item.content, Scan) else None
    completeness = (len(words), bool(sample.regions.row_count), len(sample.masks), math.prod(sample.size))
    return _PageSummary(
        unit=str(item.unit),
        source_id=sample.source_id,
        original_name=original and PurePosixPath(original).name,
        pixel_hash=sha256(sample.image.tobytes()).hexdigest(),
        words=words,
        is_degraded=bool(sample.history or level),
        preference=(not words, level, original is not None, *(-amount for amount in completeness)),
    )
