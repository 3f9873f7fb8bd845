"""The samples of one subset in one split."""

from dataclasses import dataclass, replace
from functools import cached_property

from foxing.core import InputError, Sample, Seed
from foxing.degrade import Degradation, apply_steps
from foxing.recipes.recipe import Subset
from foxing.sources import Item, Source

_ATTEMPTS_ON_FIRST_PAGE = 20  # the subsets of a sweep share that page, so it is replaced only after these
_MAX_ATTEMPTS = 200
_MAX_STEP_SELECTIONS = 2000


@dataclass(frozen=True)
class Series:
    """The infinite sequence of samples of one subset in one split. Each is a pure function of its index and item."""

    subset: Subset
    split: str
    seed: Seed
    testing: bool | None

    def generate_sample(self, index: int, item: Item | None, epoch: int = 0) -> Sample:
        """Return the degraded sample at `index` in `epoch`, made from `item` if the source has inputs.

        If the source rejects it, the degradations are resampled, and later the clean sample too. Raises `InputError`
        if the source rejects every attempt.
        """
        seed, page_seed = self.derive_seeds(index, epoch)
        sample_id, page_id = self.get_ids(index)
        source, clean = self._make_clean_sample(item, page_seed)
        for attempt in range(_MAX_ATTEMPTS):
            is_new_page = attempt >= _ATTEMPTS_ON_FIRST_PAGE
            if is_new_page:
                source, clean = self._make_clean_sample(item, page_seed.derive_child("again", attempt))
            degraded = apply_steps(clean, self._sample_steps(seed.derive_child("again", attempt) if attempt else seed))
            if source.accepts_sample(degraded, self.testing):
                highest_level = max((step.values["level"] for step in degraded.history), default=0.0)
                return replace(
                    degraded,
                    id=sample_id,
                    source_id=clean.source_id or (f"{page_id}-{attempt}" if is_new_page else page_id),
                    subset=self.subset.name,
                    split=self.split,
                    level=highest_level if self.subset.level is None else self.subset.level,
                )
        origin = f" (from {clean.source_id})" if clean.source_id else ""
        raise InputError(
            f"subset {self.subset.name!r}: the {source.name} source rejected sample {sample_id}{origin} in all "
            f"{_MAX_ATTEMPTS} attempts, because the steps make a word illegible or occlude what its labels need; "
            "lower the subset's level, or remove the steps that occlude"
        )

    def _make_clean_sample(self, item: Item | None, seed: Seed) -> tuple[Source, Sample]:
        source = self.subset.source.sample_instance(seed.derive_child("source parameters"))
        return source, source.sample(item, seed.derive_child("source").create_generator(), self.testing)

    def _sample_steps(self, seed: Seed) -> list[tuple[Degradation, Seed]]:
        """Sample the steps from `seed`, repeating until at least one has the subset's level."""
        for attempt in range(_MAX_STEP_SELECTIONS):
            steps = list(
                self.subset.steps.sample_degradations(seed.derive_child("selection", attempt) if attempt else seed)
            )
            if not self._has_step_at_subset_level or any(step.level == self.subset.level for step, _ in steps):
                return steps
        raise InputError(
            f"subset {self.subset.name!r}: no step at its level of {self.subset.level:g} was selected in "
            f"{_MAX_STEP_SELECTIONS} attempts, so its samples would be clean; raise the `probability` of such a step"
        )

    @cached_property
    def _has_step_at_subset_level(self) -> bool:
        return any(
            degradation.options.get("level") == (self.subset.level,)
            for degradation in self.subset.steps.list_degradations()
        )

    def derive_seeds(self, index: int, epoch: int) -> tuple[Seed, Seed]:
        """Return the seed of the degradations and that of the clean page, for the sample at `index` in `epoch`."""
        seed = self.seed.derive_child(index, *(("epoch", epoch) if epoch else ()))
        return seed, seed

    def get_ids(self, index: int) -> tuple[str, str]:
        """Return the id of the sample at `index`, and the `source_id` to use if its clean page has none."""
        return format_sample_id(self.subset.name, self.split, index), format_sample_id(
            self.subset.family, self.split, index
        )


def format_sample_id(subset: str, split: str, index: int) -> str:
    return f"{subset}-{split}-{index:06d}"
