"""Verifies that a dataset matches its manifest and is internally consistent."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from foxing.core import ErrorCollector, Sample
from foxing.dataset.card import CARD
from foxing.dataset.read import Dataset
from foxing.dataset.shards import measure_shard
from foxing.formats import Manifest, Shard
from foxing.recipes import format_sample_id
from foxing.runtime import (
    Progress,
    choose_worker_count,
    compute_file_sha256,
    list_storage_files,
    map_unordered_jobs,
    open_process_pool,
    resolve_storage_path,
)

# Verifying less takes less time than starting a process.
_SAMPLES_PER_WORKER = 500
_BYTES_PER_WORKER = 50_000_000


def verify(
    folder: str | os.PathLike[str], progress: Progress | None = None, reasoner: int = 0, workers: int | None = None
) -> list[str]:
    """Return a message for each error in a dataset; the list is empty if it is valid.

    Args:
        folder: The dataset's directory, or an fsspec URL.
        progress: Called with the number of samples verified and the total.
        reasoner: The number of scenes whose labels HermiT validates.
        workers: The number of processes. Default: as many cores as the dataset's size justifies.
    """
    directory = resolve_storage_path(folder)
    manifest = Manifest.from_directory(directory)
    if not manifest.complete:
        return ["the dataset is not finished; run the same `foxing generate` command again to resume it"]
    dataset = Dataset(directory, manifest, manifest.shards)
    progress = progress or (lambda verified_count, total: None)
    errors = set[str]()
    schemas = list[pa.Schema]()
    split_by_source = dict[str | None, str]()
    verified_count = 0
    default_worker_limit = max(
        len(dataset) // _SAMPLES_PER_WORKER, sum(shard.size for shard in dataset.shards) // _BYTES_PER_WORKER
    )
    workers = choose_worker_count(workers, len(dataset.shards), default_worker_limit)
    with open_process_pool(workers) as pool:
        bare_manifest = manifest.model_copy(update={"shards": []})  # the manifest is pickled with every job
        jobs = (Dataset(directory, bare_manifest, [shard]) for shard in dataset.shards)
        for report in map_unordered_jobs(_verify_shard, jobs, pool, max_pending=2 * workers):
            errors.update(report.errors)
            schemas += [report.schema] if report.schema and report.schema not in schemas else []
            for source_id in report.source_ids:
                if (first_split := split_by_source.setdefault(source_id, report.shard.split)) != report.shard.split:
                    splits = sorted([first_split, report.shard.split], reverse=True)
                    errors.add(f"{source_id}: is in both {' and '.join(splits)}")
            verified_count += len(report.shard.indexes)
            progress(verified_count, manifest.count)
    messages = [
        *_find_directory_errors(dataset),
        *sorted(errors),
        *["the shards do not share one schema"] * bool(schemas[1:]),
    ]
    if reasoner and not messages:
        from foxing.dataset.scene_labels import find_reasoner_errors

        return list(find_reasoner_errors(dataset, reasoner, progress))
    return messages


def _find_directory_errors(dataset: Dataset) -> Iterator[str]:
    directory = dataset.directory
    shard_paths = {shard.path for shard in dataset.shards}
    if not (directory / CARD).is_file():
        yield f"{CARD}: is missing"
    if len(dataset) != dataset.manifest.count:
        yield f"the manifest counts {dataset.manifest.count} samples, but its shards hold {len(dataset)}"
    for file in list_storage_files(directory / "data"):
        if (name := "/".join(file.parts[len(directory.parts) :])) not in shard_paths:
            yield f"{name}: is not in the manifest"
    for name, expected_hash in dataset.manifest.extras.items():
        if not (directory / name).is_file():
            yield f"{name}: is missing"
        # The user may edit a description.
        elif compute_file_sha256(directory / name) != expected_hash and not name.endswith(".md"):
            yield f"{name}: has changed since it was written"


@dataclass
class _ShardReport:
    shard: Shard
    errors: list[str]
    schema: pa.Schema | None = None
    source_ids: set[str | None] = field(default_factory=set)


def _verify_shard(dataset: Dataset) -> _ShardReport:
    """Verify the only shard of `dataset`. Decoding a sample validates its image and the shapes of its masks."""
    (shard,) = dataset.shards
    errors = ErrorCollector()
    if not (dataset.directory / shard.path).is_file():
        return _ShardReport(shard, [f"{shard.path}: is missing"])
    if measure_shard(dataset.directory, shard) != shard:
        return _ShardReport(shard, [f"{shard.path}: has changed since it was written"])
    report = _ShardReport(shard, errors.messages)
    ids = []
    with errors.catch_errors(), dataset.open_shard(shard) as file:
        report.schema = file.schema_arrow
        for sample in dataset:
            ids.append(sample.id)
            report.source_ids.add(sample.source_id)
            errors.messages.extend(f"{sample.id}: {message}" for message in _find_sample_errors(sample))
        expected_ids = [format_sample_id(shard.subset, shard.split, index) for index in shard.indexes]
        if len(ids) != len(expected_ids) or (ids != expected_ids and dataset.manifest.competition != "private"):
            errors.add_error(f"{shard.path}: does not hold the samples that its name specifies")
    return report


def _find_sample_errors(sample: Sample) -> Iterator[str]:
    regions = sample.regions
    if sample.relabel and (recomputed := sample.relabel(sample).labels) != sample.labels:
        mismatched = [
            name for name in {**recomputed, **sample.labels} if recomputed.get(name) != sample.labels.get(name)
        ]
        yield f"the masks are inconsistent with the label {', '.join(mismatched)}"
    if (regions.parent >= np.arange(regions.row_count)).any():
        yield "a region comes before its parent"
    if not (np.isfinite(regions.polygons.points).all() and regions.polygons.counts.all()):
        yield "a region has no polygon, or one that is not finite"
    if ((regions.visible < 0) | (regions.visible > 1)).any():
        yield "a visible fraction is not between 0 and 1"
