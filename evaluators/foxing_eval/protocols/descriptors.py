"""The descriptor protocol: ranks clean symbol models by their distance from each noisy sample, without a classifier."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from foxing.core import Array, InputError, Sample, WorkError, suggest_name, to_grey
from foxing.runtime import Progress, map_unordered_jobs, open_process_pool, resolve_worker_count
from foxing_eval.harness import (
    Descriptor,
    DescriptorFunction,
    Distance,
    EvaluationData,
    GeneratedData,
    descriptor,
    get_system_name,
    make_distance_function,
    open_data,
)
from foxing_eval.metrics.ranks import Ranking
from foxing_eval.protocols.descriptor_study import RANKING_COLUMNS, STUDY_FILE, DescriptorStudy
from foxing_eval.protocols.gallery import Models, load_gallery
from foxing_eval.protocols.study_validation import read_class_names, validate_output_directory
from foxing_eval.tasks import match_known_name

_THUMBNAIL_SIZE = 128  # px
_JOB_COUNT = 32  # for data that has no shards


@dataclass(frozen=True)
class _Matcher:
    """A descriptor, a distance and the models' features. Workers get names: code from a file cannot be pickled."""

    describe: str | DescriptorFunction
    distance: Distance
    models: Sequence[Any]


class _RankedBatch(NamedTuple):
    start: int
    subset_levels: list[tuple[str, float]]
    """Each sample's subset and level."""
    rankings: list[Ranking]
    failures: list[str]
    """The first error message of each descriptor, or an empty string."""


def characterise(
    dataset: Any,
    descriptors: str | DescriptorFunction | Sequence[str | DescriptorFunction] | Mapping[str, str | DescriptorFunction],
    distance: Distance | Sequence[Distance | None] | None = None,
    *,
    models: Models = None,
    label: str | None = None,
    split: str = "all",
    ranks: int = 10,
    goat: float | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> DescriptorStudy:
    """Rank the models by their distance from every sample, under each descriptor.

    Args:
        dataset: Labelled images, as `evaluate` accepts them.
        descriptors: A name or function, a sequence of those, or a mapping from titles to those.
        distance: One distance for all descriptors, or one for each. Default: the descriptor's own, or Euclidean.
        models: A directory with an image named after each class, or a mapping from class names to images. Default:
            those stored by the `symbols` source.
        label: The label that gives each sample's class.
        split: The split to use.
        ranks: The number of nearest models that are kept for each sample.
        goat: The distance θ beyond which a sample counts as far from every model.
        out: A directory in which to store the study.
        overwrite: Whether to replace an existing study in `out`.
        workers: The number of processes. Default: one for each core, or 1 for custom functions.
        progress: Called with the completed and total sample counts.
    """
    validate_output_directory(out, STUDY_FILE, overwrite)
    if ranks < 1:
        raise InputError(f"ranks: should be 1 or more, not {ranks}")
    data = open_data(dataset).select_split(split)
    specifications = _name_descriptors(descriptors, distance)
    images = load_gallery(models, data)
    class_indices = _compute_class_indices(data, label, tuple(images))
    matchers = [_create_matcher(title, *specification, images) for title, specification in specifications.items()]
    is_built_in = all(isinstance(entry.describe, Descriptor) and isinstance(entry.distance, str) for entry in matchers)
    workers = resolve_worker_count(workers) if is_built_in or workers is not None else 1
    partitions = list(_partition_data(data))
    batches = list[_RankedBatch]()
    workers = min(workers, len(partitions))
    if workers > 1:
        pairs = zip(matchers, specifications.values(), strict=True)
        matchers = [
            replace(entry, describe=specification, distance=given_distance or entry.distance)
            for entry, (specification, given_distance) in pairs
        ]
    jobs = ((start, read_samples, class_indices[start:stop]) for start, stop, read_samples in partitions)
    with open_process_pool(workers) as pool:
        for batch in map_unordered_jobs(partial(_rank_batch, matchers, ranks), jobs, pool, max_pending=2 * workers):
            batches.append(batch)
            if progress:
                progress(sum(len(entry.subset_levels) for entry in batches), len(data))
    study = _add_thumbnails(
        _merge_batches(sorted(batches, key=lambda entry: entry.start), list(specifications), list(images), goat),
        data,
        images,
    )
    if out:
        study.write_npz(Path(out))
    return study


def _name_descriptors(descriptors: Any, distance: Any) -> dict[str, tuple[str | DescriptorFunction, Distance | None]]:
    entries = [descriptors] if isinstance(descriptors, str) or callable(descriptors) else list(descriptors)
    specifications = list(descriptors.values()) if isinstance(descriptors, Mapping) else entries
    distance_options = list(distance) if isinstance(distance, list | tuple) else [distance]
    if not specifications or len(distance_options) not in (1, len(specifications)):
        raise InputError("give one descriptor or more, and one distance for all or one for each")
    titles = [entry.name if isinstance(entry, Descriptor) else get_system_name(entry) for entry in entries]
    return {
        title if titles.count(title) == 1 else f"{title} {index + 1}": (
            specifications[index],
            distance_options[index % len(distance_options)],
        )
        for index, title in enumerate(titles)
    }


def _compute_class_indices(data: EvaluationData, label: str | None, names: tuple[str, ...]) -> Array:
    classes = read_class_names(data, label)
    index_by_name = {name: index for index, name in enumerate(names)}
    model_names = {class_name: match_known_name(class_name, names) for class_name in dict.fromkeys(classes)}
    if missing := [name for name in model_names.values() if name not in index_by_name]:
        raise InputError(
            f"models: none is named {missing[0]!r}, as some samples are; {suggest_name(missing[0], names)}"
        )
    return np.array([index_by_name[model_names[class_name]] for class_name in classes])


def _create_matcher(
    title: str, specification: str | DescriptorFunction, distance: Distance | None, images: Mapping[str, Array]
) -> _Matcher:
    describe = descriptor(specification)
    models = list[Any]()
    selected_distance: Distance = distance or getattr(describe, "distance", "euclidean")
    compute_distances = make_distance_function(selected_distance)
    for name, image in images.items():
        try:
            models.append(describe(image.copy()))
            if np.isnan(compute_distances(models[-1], models[:1])).any():
                raise ValueError("its distance is not a number")
        except InputError:
            raise
        except Exception as error:
            raise WorkError(f"{title} failed on the model {name}: {type(error).__name__}: {error}") from error
    is_named_distance = isinstance(selected_distance, str) and ":" not in selected_distance
    return _Matcher(describe, selected_distance, np.array(models, float) if is_named_distance else models)  # type: ignore[arg-type]


def _partition_data(data: EvaluationData) -> Iterator[tuple[int, int, Callable[[], Iterator[Any]]]]:
    """Yield (start, stop, read) for ranges of positions. `read` yields the samples, and can be pickled."""
    if isinstance(data, GeneratedData):
        start = 0
        for shard in data.dataset.shards:
            shard_dataset = replace(data.dataset, shards=[shard])
            yield (
                start,
                (start := start + len(shard_dataset)),
                partial(shard_dataset.iter_samples, masks_and_maps=False),
            )
    else:
        for positions in np.array_split(np.arange(len(data)), min(_JOB_COUNT, len(data))):
            yield positions[0], positions[-1] + 1, partial(map, data.read_sample, positions.tolist())


def _rank_batch(
    matchers: list[_Matcher], rank_count: int, job: tuple[int, Callable[[], Iterator[Any]], Array]
) -> _RankedBatch:
    start, read_samples, class_indices = job
    tables = np.full((len(matchers), len(class_indices), len(matchers[0].models)), np.nan)
    failures = [""] * len(matchers)
    functions = [
        (
            _load_cached_descriptor(matcher.describe) if isinstance(matcher.describe, str) else matcher.describe,
            make_distance_function(matcher.distance),
        )
        for matcher in matchers
    ]
    subset_levels = []
    for row, sample in enumerate(read_samples()):
        subset_levels.append((sample.subset or "main", sample.level or 0.0))
        for index, (describe, compute_distances) in enumerate(functions):
            try:
                tables[index, row] = compute_distances(describe(sample.image.copy()), matchers[index].models)
                if np.isnan(tables[index, row]).any():
                    raise ValueError("a distance is not a number")
            except Exception as error:
                failures[index] = failures[index] or f"{sample.id}: {type(error).__name__}: {error}"
    return _RankedBatch(
        start, subset_levels, [Ranking.from_distances(table, class_indices, rank_count) for table in tables], failures
    )


_load_cached_descriptor = cache(descriptor)


def _merge_batches(
    batches: list[_RankedBatch], titles: list[str], symbols: list[str], goat: float | None
) -> DescriptorStudy:
    subset_levels = [pair for batch in batches for pair in batch.subset_levels]
    levels = defaultdict[str, set[float]](set)
    for subset, level in subset_levels:
        levels[subset].add(level)
    rankings = {}
    notes = []
    subset_indices = {subset: index for index, subset in enumerate(levels)}
    for index, title in enumerate(titles):
        columns = {
            column: np.concatenate([getattr(batch.rankings[index], column) for batch in batches])
            for column in RANKING_COLUMNS
        }
        rankings[title] = Ranking(len(symbols), **columns)
        if first_failure := next((batch.failures[index] for batch in batches if batch.failures[index]), None):
            notes.append(f"{title} failed on {rankings[title].failures} sample(s), first on {first_failure[:500]}")
    constant_levels = {subset: values.pop() if len(values) == 1 else None for subset, values in levels.items()}
    return DescriptorStudy(
        symbols=symbols,
        levels=constant_levels,
        subsets=np.array([subset_indices[name] for name, _ in subset_levels]),
        rankings=rankings,
        notes=notes,
        thumbnails={},
        goat=goat,
    )


def _add_thumbnails(study: DescriptorStudy, data: EvaluationData, images: Mapping[str, Array]) -> DescriptorStudy:
    confusions = [
        confusion
        for title in study.rankings
        for subset in study.levels
        for confusion in study.find_top_confusions(title, subset)
    ]
    thumbnails = {
        f"model {index}": _create_thumbnail(images[study.symbols[index]])
        for confusion in confusions
        for index in confusion[:2]
    }
    for position in sorted({position for *_, position in confusions}):
        if isinstance(sample := data.read_sample(position), Sample):
            thumbnails[f"sample {position}"] = _create_thumbnail(sample.image)
    return replace(study, thumbnails=thumbnails)


def _create_thumbnail(image: Array) -> Array:
    grey = to_grey(image)
    margins = [((padding := max(grey.shape) - side) // 2, padding - padding // 2) for side in grey.shape]
    thumbnail = cv2.resize(
        np.pad(grey, margins, constant_values=255), (_THUMBNAIL_SIZE,) * 2, interpolation=cv2.INTER_AREA
    )
    # Stretch the contrast, or isolated pixels left by heavy noise would be invisible after downsampling.
    return cv2.normalize(thumbnail, thumbnail, 0, 255, cv2.NORM_MINMAX) if np.ptp(thumbnail) else thumbnail
