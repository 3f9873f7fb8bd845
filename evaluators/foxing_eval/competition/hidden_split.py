"""Plans a competition's test split from a secret seed. Sample ids are opaque tokens derived from that seed."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from foxing.core import Array, InputError, Sample, Seed
from foxing.recipes import Plan, Series, apportion_count
from foxing.sources import Item
from foxing_eval.competition.distinct_pages import TEST, select_test_pages

FINAL = "final"
MAX_ATTEMPTS = 20
"""For a test sample that lacks the task's ground truth."""
_OVERSAMPLING_FACTOR = 4  # more pages are selected than are needed, since whole units are assigned to the phases
_log = logging.getLogger("foxing")


class MissingGroundTruthError(InputError):
    """No attempt gave a test sample with the task's ground truth. The message names the page and the subset."""


@dataclass(frozen=True)
class HiddenSeries(Series):
    """The test samples of one subset in one phase."""

    page_seed: Seed
    pages: Array
    """For each sample, the index of its page in the phase. Copies of a page have the same index in all subsets."""
    has_ground_truth: Callable[[Sample], bool] | None = None
    """If set, a sample for which it returns False is resampled."""

    def generate_sample(self, index: int, item: Item | None, epoch: int = 0) -> Sample:
        """Retry with other degradation seeds, and in the second half of the attempts with other page seeds too."""
        series = self
        for attempt in range(1, MAX_ATTEMPTS + 1):
            sample = Series.generate_sample(series, index, item, epoch)
            if self.has_ground_truth is None or self.has_ground_truth(sample):
                return sample
            page_seed = (
                self.page_seed.derive_child("attempt", attempt) if 2 * attempt >= MAX_ATTEMPTS else self.page_seed
            )
            series = replace(self, seed=self.seed.derive_child("attempt", attempt), page_seed=page_seed)
        raise MissingGroundTruthError(f"{sample.source_id} in the subset {self.subset.name}")

    def derive_seeds(self, index: int, epoch: int) -> tuple[Seed, Seed]:
        return self.seed.derive_child(index), self.page_seed.derive_child(int(self.pages[index]))

    def get_ids(self, index: int) -> tuple[str, str]:
        degradation_seed, page_seed = self.derive_seeds(index, 0)
        return degradation_seed.derive_child("id").derive_token(), page_seed.derive_child("id").derive_token()


@dataclass(frozen=True)
class Phase:
    series: Mapping[tuple[str, str], HiddenSeries]
    items: Sequence[Item | None]
    """The source item for each page index."""

    @property
    def counts(self) -> dict[tuple[str, str], int]:
        return {cell: len(series.pages) for cell, series in self.series.items() if len(series.pages)}

    def get_item(self, series: Series, index: int) -> Item | None:
        return self.items[int(self.series[series.subset.name, TEST].pages[index])]


def plan_phases(plan: Plan, secret: Seed, pool: Executor | None = None) -> dict[str, Phase]:
    """Return the `development` and `final` phases, which share no split unit. `development` may be absent.

    Args:
        plan: The plan of the competition's recipe.
        secret: The root seed for the selection, order, degradation and ids of the test pages.
        pool: Runs the page selection jobs, or None to run them in this process.
    """
    recipe = plan.recipe
    settings = plan.recipe.competition
    if TEST not in plan.splits or len(plan.splits) < 2:
        raise InputError(
            "splits: a competition needs a `test` split and one to train on, with pages of its own for each; "
            f"this has only {', '.join(plan.splits)}"
        )
    test_row_count = sum(row_count for (_, split), row_count in plan.count_rows(recipe.count).items() if split == TEST)
    if not test_row_count:
        raise InputError(f"count: {recipe.count} is too small to reach the test split; raise it")
    fractions = {
        name: value
        for name, value in {FINAL: 1 - settings.development, "development": settings.development}.items()
        if value
    }
    pages = select_test_pages(plan, _OVERSAMPLING_FACTOR * test_row_count, secret.derive_child("drawn"), pool)
    items = _assign_phases(pages, fractions, secret.derive_child("items"))
    companions = _assign_phases(plan.companions[TEST], fractions, secret.derive_child("companions"))
    fractions = {
        name: fraction
        for name, fraction in fractions.items()
        if (items[name] or not plan.items[TEST]) and (companions[name] or not plan.companions[TEST])
    }
    if not fractions:
        raise InputError("every test page repeats one that is trained on; give more pages, and different ones")
    phases = {
        name: _plan_phase(plan, secret.derive_child(name), row_count, items[name], companions[name])
        for name, row_count in zip(fractions, apportion_count(test_row_count, list(fractions.values())), strict=True)
        if row_count
    }
    if settings.development and "development" not in phases:
        _log.warning("there is no development phase: no test page is left for it, and the phases never share one")
    if (row_count := sum(sum(phase.counts.values()) for phase in phases.values())) < test_row_count:
        _log.warning(
            f"the test split has {row_count} image(s), not {test_row_count}, "
            f"since no page appears more than {settings.copies} time(s); "
            "give more pages, a larger fraction to `test` in the recipe's splits, or --copies"
        )
    for name, phase in sorted(phases.items()):
        if empty_subsets := [subset for subset, split in phase.series if (subset, split) not in phase.counts]:
            _log.warning(f"the {name} phase has too few images to test the subset(s) {', '.join(empty_subsets)}")
    return dict(sorted(phases.items()))


def _plan_phase(plan: Plan, seed: Seed, row_count: int, items: Sequence[Item], companions: Sequence[Item]) -> Phase:
    subsets = plan.recipe.subsets
    copies = plan.recipe.competition.copies
    # An item without a unit is a generator specification, which yields a different page for each seed.
    limits = [
        len(candidates) for candidates in (items, companions) if candidates and all(item.unit for item in candidates)
    ]
    row_count = min([row_count, *(copies * limit for limit in limits)])
    page_count = min([row_count, *limits]) if limits else -(-row_count // copies)
    pages: list[Item | None] = (
        list(islice(_cycle_shuffled_items(items, seed.derive_child("order")), page_count))
        if items
        else [None] * page_count
    )
    if companions:
        pages = [page and replace(page, companion=text.content) for page, text in zip(pages, companions, strict=False)]
    # Rows are interleaved among the subsets, so that the copies of a page fall in different subsets.
    sizes = apportion_count(row_count, [subset.weight for subset in subsets])
    row_order = np.argsort(np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes]), kind="stable")
    page_indices = np.split(np.argsort(row_order) * page_count // row_count, np.cumsum(sizes)[:-1])
    series = {
        (subset.name, TEST): HiddenSeries(
            subset=plan.series[subset.name, TEST].subset,
            split=TEST,
            seed=seed.derive_child("damage", subset.name),
            testing=True,
            page_seed=seed.derive_child("page"),
            pages=subset_page_indices,
        )
        for subset, subset_page_indices in zip(subsets, page_indices, strict=True)
    }
    return Phase(series, pages)


def _cycle_shuffled_items(items: Sequence[Item], seed: Seed) -> Iterator[Item]:
    """Yield a permutation of `items`, and then endless new permutations of those that have no unit."""
    rng = seed.create_generator()
    while items:
        yield from (items[index] for index in rng.permutation(len(items)))
        items = [item for item in items if not item.unit]


def _assign_phases(items: Sequence[Item], fractions: Mapping[str, float], seed: Seed) -> dict[str, list[Item]]:
    """Return each phase's items, shuffled. Whole units are assigned so that the item counts approach `fractions`.

    Every phase gets one unit before any gets two, and the first unit goes to the final phase.
    """
    shuffled = [items[index] for index in seed.derive_child("order").create_generator().permutation(len(items))]
    item_counts = dict.fromkeys(fractions, 0)
    phase_by_unit: dict[str, str] = {}
    for unit, unit_size in Counter(item.unit for item in shuffled if item.unit).items():
        empty_phases = [name for name in fractions if not item_counts[name]]
        phase = (
            empty_phases[0] if empty_phases else min(fractions, key=lambda name: item_counts[name] / fractions[name])
        )
        phase_by_unit[unit] = phase
        item_counts[phase] += unit_size
    return {
        name: [item for item in shuffled if not item.unit or phase_by_unit[item.unit] == name] for name in fractions
    }
