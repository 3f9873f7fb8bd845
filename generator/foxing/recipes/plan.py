"""Validates a recipe's inputs, assigns them to splits, and maps each sample index to its input."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from foxing.core import Array, ErrorCollector, InputError, Seed, Yields, suggest_name
from foxing.degrade import Degradation
from foxing.recipes.apportionment import apportion_count, assign_splits, locate_position
from foxing.recipes.auxiliary_files import group_files
from foxing.recipes.parameter_space import ParameterSpace
from foxing.recipes.recipe import Recipe
from foxing.recipes.series import Series
from foxing.runtime import compute_file_sha256, to_printable_name
from foxing.sources import Inventory, Item, Page, Source

_SINGLE_SPLIT_HINT = "or make a single split with `splits = { train = 1 }`"
_PluginWithFiles = TypeVar("_PluginWithFiles", Source, Degradation)
_log = logging.getLogger("foxing")


class Plan:
    """The samples of a recipe. The constructor validates every input, and raises one `InputError` with all errors."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._seed = Seed(recipe.seed)
        errors = ErrorCollector()
        inventory = Inventory(Yields())
        self._files = dict[Path, str]()
        with errors.catch_errors():
            source = recipe.source.create_boundary_instances()[0]
            inventory = source.inventory()
            self._files |= {path: compute_file_sha256(path) for paths in source.dealt().values() for path in paths}
            if "validation" not in recipe.splits and any(item.split == "validation" for item in inventory.items):
                recipe = self.recipe = replace(
                    recipe, splits={**recipe.splits, "validation": min(recipe.splits.values())}
                )
            self.items = self._assign_items(inventory.items)
        self.yields = inventory.yields
        self.hashes = dict(inventory.hashes)
        source_digests = set(self._files.values())
        self._page_hashes = {name: digest for name, digest in self.hashes.items() if digest not in source_digests}
        self.hashes |= _key_hashes_by_name("source", self._files)
        self.attachments = inventory.attachments
        self._validate_steps(errors)
        self._file_keys = self._group_files(inventory.pages, errors)
        errors.raise_errors()
        self.splits = {
            name: fraction for name, fraction in recipe.splits.items() if not inventory.items or self.items[name]
        }
        self._file_splits: dict[str, str] = {}
        self.companions = self._assign_companions(inventory.companions)
        self.series = {
            (subset.name, split): Series(
                replace(
                    subset,
                    source=self._restrict_to_split(subset.source, split),
                    steps=subset.steps.map_degradations(partial(self._restrict_to_split, split=split)),
                ),
                split,
                self._seed.derive_child(split, subset.family),
                split == "test" if "test" in self.splits else None,
            )
            for subset in recipe.subsets
            for split in self.splits
        }
        for note in inventory.notes:
            _log.warning(note)
        for split in [split for split in recipe.splits if split not in self.splits]:
            _log.warning(f"the {split} split is left out: no input is left for it, and splits never share one")

    def count_rows(self, count: int) -> dict[tuple[str, str], int]:
        """Return how many of the first `count` samples each `(subset, split)` has."""
        subsets = self.recipe.subsets
        return {
            (subset.name, split): row_count
            for subset, total in zip(
                subsets, apportion_count(count, [subset.weight for subset in subsets]), strict=True
            )
            for split, row_count in zip(self.splits, apportion_count(total, list(self.splits.values())), strict=True)
        }

    def locate_sample(self, position: int, split: str | None = None) -> tuple[Series, int]:
        """Return the series and the index of the sample at `position` in `split`, or in all splits if it is None."""
        subset_index, index = locate_position(position, [subset.weight for subset in self.recipe.subsets])
        if split is None:
            split_index, index = locate_position(index, list(self.splits.values()))
            split = list(self.splits)[split_index]
        return self.series[self.recipe.subsets[subset_index].name, split], index

    def get_item(self, series: Series, index: int) -> Item | None:
        """Return the input of the sample at `index` in `series`. Every item is used once before any repeats."""
        items = self.items[series.split]
        companions = self.companions[series.split]
        item: Item | None = items[_get_permutation(series.seed, len(items))[index % len(items)]] if items else None
        if item and companions:
            companion_index = series.seed.derive_child(index, "companion").create_generator().integers(len(companions))
            return replace(item, companion=companions[companion_index].content)
        return item

    def _assign_items(self, items: Sequence[Item]) -> dict[str, list[Item]]:
        errors = ErrorCollector()
        splits = self.recipe.splits
        items = [replace(item, split=None) if item.needs_test and "test" not in splits else item for item in items]
        fixed_items: dict[str, Item] = {}
        conflicts: dict[str, str] = {}
        for item in items:
            if not item.unit:
                if item.split and item.split not in splits:
                    errors.add_error(f"splits: {item.content} can be only in a {item.split} split, and there is none")
                continue
            if item.split and item.split not in splits:
                errors.add_error(
                    f"metadata.csv or a directory name puts scans in the split {item.split!r}, which the recipe lacks; "
                    f"add it under [splits], or {suggest_name(item.split, splits)}"
                )
            elif item.split and (first := fixed_items.setdefault(item.unit, item)).split != item.split:
                conflict = (
                    f"{first.name or first.unit} and {item.name or item.unit} are in different splits ({first.split} "
                    f"and {item.split}), but are copies of one page, or are linked by a group, a file name or other "
                    "copies; put them in one split, or remove one"
                )
                conflicts.setdefault(item.unit, conflict)
        for conflict in conflicts.values():
            errors.add_error(conflict)
        errors.raise_errors()
        keys = {item.unit: item.key or item.unit for item in items if item.unit}
        fixed_splits = {keys[unit]: item.split for unit, item in fixed_items.items()}
        assignment = assign_splits(
            {key: fixed_splits.get(key) for key in keys.values()}, splits, self._seed.derive_child("items")
        )
        return {
            split: [
                item for item in items if (assignment[keys[item.unit]] if item.unit else item.split or split) == split
            ]
            for split in splits
        }

    def _assign_companions(self, items: Sequence[Item]) -> dict[str, list[Item]]:
        assignment = assign_splits(
            {str(item.unit): None for item in items}, self.splits, self._seed.derive_child("companions")
        )
        items_by_split = {
            split: [item for item in items if assignment[str(item.unit)] == split] for split in self.splits
        }
        if items and (empty_splits := [split for split, split_items in items_by_split.items() if not split_items]):
            raise InputError(
                f"text: none is left for the {empty_splits[0]} split, and splits never share any; "
                f"give more, {_SINGLE_SPLIT_HINT}"
            )
        return items_by_split

    def _validate_steps(self, errors: ErrorCollector) -> None:
        degradations = (
            degradation for subset in self.recipe.subsets for degradation in subset.steps.list_degradations()
        )
        files: dict[Path, str] = {}
        steps = (step for degradation in degradations for step in degradation.create_boundary_instances())
        for step in {repr(step): step for step in steps}.values():
            self.yields |= step.yields()
            # A transcription without positions gains estimated regions when a word of it becomes illegible.
            self.yields |= Yields(regions=self.yields.text)
            with errors.catch_errors(f"{step.name}: "):
                files |= {path: compute_file_sha256(path) for path in step.validate_inputs() if path not in files}
        self.hashes |= _key_hashes_by_name("steps", files)
        self._files |= files

    def _group_files(self, pages: Sequence[Page], errors: ErrorCollector) -> dict[Path, str]:
        """Return the key that determines each file's split. A duplicate of one of the source's `pages` is an error."""
        keys, copied_pages = group_files(self._files, pages)
        page_names = {digest: name for name, digest in self._page_hashes.items()}
        copied_pages |= {path: page_names[digest] for path, digest in self._files.items() if digest in page_names}
        for path, name in copied_pages.items():
            errors.add_error(
                f"{path}: is also one of the source's pages ({name}), so its text could show in another split, "
                "or behind a word that is occluded; keep versos and blank pages apart from the scans"
            )
        return keys

    def _restrict_to_split(
        self, plugin: ParameterSpace[_PluginWithFiles], split: str
    ) -> ParameterSpace[_PluginWithFiles]:
        """Return `plugin` with its file parameters restricted to the files of `split`."""
        file_parameters = plugin.create_boundary_instances()[0].dealt()
        return plugin.fix_values(
            **{key: self._assign_files(key, paths)[split] for key, paths in file_parameters.items()}
        )

    def _assign_files(self, key: str, paths: list[Path]) -> Mapping[str, list[Path]]:
        """A file has the same split in the source and in every step that names it, and so do its duplicates."""
        keys = self._file_keys
        units = {keys[path]: self._file_splits.get(keys[path]) for path in paths}
        self._file_splits |= assign_splits(units, self.splits, self._seed.derive_child("files"))
        files_by_split = {
            split: [path for path in paths if self._file_splits[keys[path]] == split] for split in self.splits
        }
        if empty_splits := [split for split, files in files_by_split.items() if not files]:
            raise InputError(
                f"{key}: no file is left for the {empty_splits[0]} split, and splits never share one; "
                f"give at least one for each split, {_SINGLE_SPLIT_HINT}"
            )
        return files_by_split


def _key_hashes_by_name(prefix: str, files: Mapping[Path, str]) -> dict[str, str]:
    return {
        to_printable_name(f"{prefix}/{index}/{path.name}"): digest for index, (path, digest) in enumerate(files.items())
    }


@lru_cache(256)
def _get_permutation(seed: Seed, count: int) -> Array:
    return seed.derive_child("order").create_generator().permutation(count)
