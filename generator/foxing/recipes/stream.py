"""Generates a recipe's samples on demand, without storing them."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from foxing.core import InputError, Sample, normalize_index, suggest_name
from foxing.recipes.plan import Plan
from foxing.recipes.recipe import RecipeLike, load_recipe


@dataclass
class Stream:
    """A sequence of samples. Each depends only on its index and the epoch, not on the process that generates it."""

    plan: Plan
    split: str | None
    count: int
    epoch: int = 0
    """Each epoch gives different samples. Those of epoch 0 equal the ones that `generate` stores under the same ids."""

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, key: int | tuple[int, int]) -> Sample:
        """`key` is an index, or `(epoch, index)` as `EpochSampler` yields it."""
        epoch, position = key if isinstance(key, tuple) else (self.epoch, key)
        series, index = self.plan.locate_sample(normalize_index(self.count, position), self.split)
        return series.generate_sample(index, self.plan.get_item(series, index), epoch)

    def __iter__(self) -> Iterator[Sample]:
        """In a worker of a PyTorch data loader, this yields only that worker's partition, so that no sample repeats."""
        loader = sys.modules.get("torch.utils.data")
        worker = loader.get_worker_info() if loader else None
        return (
            self[index] for index in range(worker.id if worker else 0, self.count, worker.num_workers if worker else 1)
        )


def stream(
    recipe: RecipeLike,
    *,
    split: str | None = None,
    count: int | None = None,
    seed: int | None = None,
    epoch: int = 0,
    input: str | os.PathLike[str] | None = None,
) -> Stream:
    """Return a sequence of a recipe's samples, which are generated on demand.

    Args:
        recipe: A TOML file, the name of a built-in recipe, a dict with the same keys, or a dataset's manifest.json.
        split: A split, or `"all"`. Default: `train`, or else the first, so that training never uses a test page by
            accident.
        count: The number of samples. Default: the split's part of the recipe's count.
        seed: Overrides the recipe's seed.
        epoch: Each epoch gives different samples; those of epoch 0 are the ones that `generate` stores.
        input: A path that replaces the source's input.
    """
    plan = Plan(load_recipe(recipe, input, count, seed))
    split = split or ("train" if "train" in plan.recipe.splits else next(iter(plan.recipe.splits)))
    if split == "all":
        return Stream(plan, None, plan.recipe.count, epoch)
    if split not in plan.splits:
        raise InputError(f"split: there is no {split!r} split; {suggest_name(split, [*plan.splits, 'all'])}")
    split_count = sum(row_count for (_, name), row_count in plan.count_rows(plan.recipe.count).items() if name == split)
    return Stream(plan, split, count or split_count, epoch)
