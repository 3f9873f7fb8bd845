"""Validates an output directory, and finds the shards of a previous run that can be reused."""

from collections.abc import Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

from foxing.core import InputError
from foxing.dataset.shards import measure_shard
from foxing.formats import MANIFEST, SHARD_PATH, Manifest, Shard
from foxing.runtime import LOCK_FILE_NAME, PARTIAL_SUFFIX, list_storage_files, map_unordered_jobs


def validate_dataset_directory(directory: Path) -> None:
    """Raise `InputError` unless `directory` is absent, empty or a dataset."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file; the output must be a directory")
    if directory.is_dir() and not (directory / MANIFEST).exists():
        ignored_names = (LOCK_FILE_NAME, ".DS_Store")
        if names := [
            path.name
            for path in directory.iterdir()
            if path.name not in ignored_names and not path.name.endswith(PARTIAL_SUFFIX)
        ]:
            raise InputError(f"{directory}: holds {names[0]}, and is not a dataset; choose a new or empty directory")


def validate_resumable(directory: Path, previous: Manifest, requested: Manifest) -> None:
    """Raise `InputError` unless `requested` describes the same dataset as `previous`, with an equal or larger count."""
    ignored_keys = ("name", "description", "licence", "count")
    changed_keys = ["competition"] * (requested.competition != previous.competition)
    changed_keys += [
        key for key in requested.recipe if key not in ignored_keys and requested.recipe[key] != previous.recipe.get(key)
    ]
    if changed_keys or list(requested.recipe["splits"]) != list(previous.recipe["splits"]):
        raise InputError(
            f"{directory}: holds another recipe's output (it differs in {', '.join(changed_keys or ['splits'])}); "
            "choose another directory"
        )
    if changed_inputs := sorted({name for name, _ in requested.inputs.items() ^ previous.inputs.items()}):
        raise InputError(
            f"{directory}: was made from other inputs ({changed_inputs[0]} differs); choose another directory"
        )
    if requested.count < previous.count:
        raise InputError(
            f"{directory}: was made with a count of {previous.count}, and is never truncated; choose another directory"
        )


def find_reusable_shards(
    directory: Path, previous: Manifest, counts: Mapping[tuple[str, str], int], pool: Executor | None, max_pending: int
) -> list[Shard]:
    """Return the shards in `directory`, except those whose hash differs from that in `previous`.

    `pool` hashes the files, with up to `max_pending` jobs at a time.
    """
    recorded = {shard.path: shard for shard in previous.shards}
    existing_shards = []
    for file in list_storage_files(directory / "data"):
        name = "/".join(file.parts[len(directory.parts) :])
        shard = Shard(path=name) if SHARD_PATH.match(name) else None
        if not shard or shard.indexes.stop > counts.get((shard.subset, shard.split), 0):
            raise InputError(f"{file}: is not part of this dataset; move it out of the directory")
        existing_shards.append(shard)
    shards = map_unordered_jobs(partial(measure_shard, directory.absolute()), existing_shards, pool, max_pending)
    return [shard for shard in shards if recorded.get(shard.path, shard) == shard]
