"""Builds a dataset from a recipe, or resumes an incomplete build."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass
from hashlib import sha256 as digest
from pathlib import Path
from typing import Any, Literal

from foxing.core import InputError, WorkError, Yields
from foxing.dataset.card import CARD, render_card
from foxing.dataset.read import Dataset, open_dataset
from foxing.dataset.resuming import find_reusable_shards, validate_dataset_directory, validate_resumable
from foxing.dataset.rows import build_schema
from foxing.dataset.shards import ShardJob, write_shard
from foxing.formats import FORMAT_VERSION, MANIFEST, SOURCE_DIRECTORY, Manifest, Shard
from foxing.recipes import Plan, RecipeLike, Series, load_recipe
from foxing.runtime import (
    InputMirror,
    Progress,
    compute_file_sha256,
    find_version_conflicts,
    get_library_versions,
    lock_directory,
    map_unordered_jobs,
    mirror_input,
    open_process_pool,
    resolve_storage_path,
    resolve_worker_count,
    write_storage_file,
)
from foxing.sources import Item

_TARGET_SHARD_COUNT = 64  # for a small dataset, so that many cores can work in parallel
_MAX_SHARD_ROWS = 250  # exceeded only if a directory would otherwise hold too many files for the Hub
_MAX_SHARD_COUNT = 8000
RESUME_HINT = "what was finished is kept, and the same command resumes"

_log = logging.getLogger("foxing")


@dataclass(frozen=True)
class BuildSpecification:
    """The samples to store, and the metadata for the manifest. Mappings are keyed by `(subset, split)`."""

    recipe: dict[str, Any]
    inputs: dict[str, str]
    counts: Mapping[tuple[str, str], int]
    series: Mapping[tuple[str, str], Series]
    get_item: Callable[[Series, int], Item | None]
    yields: Yields
    attachments: Mapping[str, bytes]
    competition: Literal["public", "private"] | None = None
    mirror: InputMirror | None = None

    @classmethod
    def from_plan(cls, plan: Plan, mirror: InputMirror | None = None) -> "BuildSpecification":
        return cls(
            recipe=plan.recipe.to_public_dict(),
            inputs=plan.hashes,
            counts=plan.count_rows(plan.recipe.count),
            series=plan.series,
            get_item=plan.get_item,
            yields=plan.yields,
            attachments=plan.attachments,
            mirror=mirror,
        )


def generate(
    recipe: RecipeLike,
    out: str | os.PathLike[str],
    *,
    count: int | None = None,
    seed: int | None = None,
    input: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Dataset:
    """Write a recipe's dataset to `out`, and return it. A repeated call resumes; a larger `count` extends the dataset.

    Args:
        recipe: A TOML file, the name of a built-in recipe, a dict with the same keys, or a dataset's manifest.json.
        out: The output directory, or an fsspec URL.
        count: Overrides the recipe's total number of samples.
        seed: Overrides the recipe's seed.
        input: A path or an fsspec URL that replaces the source's input.
        workers: The number of local processes. Default: one for each core.
        executor: Writes the shards, in place of local processes.
        progress: Called with the number of samples written and the total.
    """
    directory = resolve_storage_path(out)
    workers = resolve_concurrency(workers, executor)
    with mirror_input(input) as mirror:
        parsed_recipe = load_recipe(recipe, mirror.local if mirror else input, count, seed)
        validate_dataset_directory(directory)
        specification = BuildSpecification.from_plan(Plan(parsed_recipe), mirror)
        return build_dataset(specification, directory, workers, executor, progress)


def build_dataset(
    specification: BuildSpecification,
    directory: Path,
    workers: int,
    executor: Executor | None,
    progress: Progress | None,
) -> Dataset:
    """Lock `directory` and write the shards of `specification` that it lacks. See `generate`."""
    try:
        with lock_directory(directory):
            _write_dataset(specification, directory, workers, executor, progress or (lambda done, total: None))
    except OSError as error:
        raise WorkError(f"{directory}: {error.strerror or error}; {RESUME_HINT}") from error
    except WorkError as error:
        raise WorkError(f"{error}; {RESUME_HINT}") from error
    return open_dataset(directory)


def resolve_concurrency(workers: int | None, executor: Executor | None) -> int:
    """Return the number of concurrent jobs: `workers`, or else the slot count of `executor`, or else the core count."""
    return resolve_worker_count(getattr(executor, "slot_count", None) if workers is None else workers)


def _write_dataset(
    specification: BuildSpecification, directory: Path, workers: int, executor: Executor | None, progress: Progress
) -> None:
    count = sum(specification.counts.values())
    counts = specification.counts
    libraries = get_library_versions()
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        complete=False,
        count=count,
        recipe=specification.recipe,
        libraries=libraries,
        inputs=specification.inputs,
        attachments=sorted(specification.attachments),
        competition=specification.competition,
    )
    previous = Manifest.from_directory(directory) if (directory / MANIFEST).exists() else manifest
    validate_resumable(directory, previous, manifest)
    shards = find_reusable_shards(directory, previous, counts, executor, 2 * workers)
    missing = list(_find_missing_shards(counts, shards, previous.shards))
    has_new_licence = manifest.recipe.get("licence") != previous.recipe.get("licence")
    if not missing and previous.complete and (directory / CARD).exists() and not has_new_licence:
        return
    if shards and missing:
        _validate_library_versions(directory, previous.libraries, libraries)
    if shards:  # the manifest describes the environment that made the existing shards
        recorded = libraries | previous.libraries if missing else previous.libraries
        manifest = manifest.model_copy(update={"libraries": recorded})
    manifest = manifest.model_copy(update={key: getattr(previous, key) for key in ("shards", "card_sha256", "extras")})
    manifest.write_to_directory(directory)
    _warn_about_empty_parts(counts)
    for name, content in specification.attachments.items():
        write_storage_file(directory / SOURCE_DIRECTORY / name, content)

    written_count = sum(len(shard.indexes) for shard in shards)
    progress(written_count, count)
    with nullcontext(executor) if executor else open_process_pool(min(workers, len(missing))) as pool:
        jobs = (_create_shard_job(specification, directory, shard) for shard in missing)
        for shard in map_unordered_jobs(write_shard, jobs, pool, max_pending=2 * workers):
            shards.append(shard)
            written_count += len(shard.indexes)
            progress(written_count, count)
    positions = {part: position for position, part in enumerate(counts)}
    shards.sort(key=lambda shard: (positions[shard.subset, shard.split], shard.indexes.start))
    manifest = manifest.model_copy(update={"shards": shards})
    finalize_dataset(directory, manifest, build_schema(specification.yields).names)


def _validate_library_versions(directory: Path, recorded: Mapping[str, str], installed: Mapping[str, str]) -> None:
    if conflicts := find_version_conflicts(recorded, installed):
        raise InputError(
            f"{directory}: was begun with {'; '.join(conflicts)}. Other versions may give other pixels; "
            f"install those in its {MANIFEST}, or choose another directory"
        )


def _find_missing_shards(
    counts: Mapping[tuple[str, str], int], reusable: list[Shard], recorded: list[Shard]
) -> Iterator[Shard]:
    """Yield the shards to write. Their size depends only on `counts`, never on the number of workers."""
    total_count = sum(counts.values())
    shard_row_count = max(
        min(-(-total_count // _TARGET_SHARD_COUNT), _MAX_SHARD_ROWS), -(-total_count // _MAX_SHARD_COUNT)
    )
    reusable_paths = {shard.path for shard in reusable}
    corrupt_shards = [shard for shard in recorded if shard.path not in reusable_paths]
    yield from corrupt_shards
    for (subset, split), count in counts.items():
        existing_ranges = [
            shard.indexes for shard in reusable + corrupt_shards if (shard.subset, shard.split) == (subset, split)
        ]
        start = 0
        for existing in [*sorted(existing_ranges, key=lambda indexes: indexes.start), range(count, count)]:
            while start < existing.start:
                stop = min(existing.start, (start // shard_row_count + 1) * shard_row_count)
                yield Shard.from_indexes(subset, split, range(start, stop))
                start = stop
            if existing.start < start:
                raise InputError(f"data/{subset}: two {split} shards hold sample {existing.start}; remove one of them")
            start = existing.stop


def _create_shard_job(specification: BuildSpecification, directory: Path, shard: Shard) -> ShardJob:
    series = specification.series[shard.subset, shard.split]
    items = [specification.get_item(series, index) for index in shard.indexes]
    return ShardJob(directory.absolute(), shard, series, items, specification.yields, specification.mirror)


def _warn_about_empty_parts(counts: Mapping[tuple[str, str], int]) -> None:
    for axis, part_type in enumerate(("subset", "split")):
        populated = {key[axis] for key, row_count in counts.items() if row_count}
        if empty := [name for name in dict.fromkeys(key[axis] for key in counts) if name not in populated]:
            _log.warning(f"the count is too small to reach the {part_type} {', '.join(empty)}, which is omitted")


def finalize_dataset(directory: Path, manifest: Manifest, columns: list[str]) -> None:
    """Write the card for `columns` into `directory`, and then `manifest`, marked as complete."""
    text = render_card(manifest, columns)
    card_hash = digest(text.encode()).hexdigest()
    if (directory / CARD).exists() and compute_file_sha256(directory / CARD) not in (manifest.card_sha256, card_hash):
        write_storage_file(directory / "README.new.md", text)
        _log.warning(f"{directory / CARD} has been edited and is left as it is; the new card is README.new.md")
    else:
        write_storage_file(directory / CARD, text)
    manifest.model_copy(update={"complete": True, "card_sha256": card_hash}).write_to_directory(directory)
