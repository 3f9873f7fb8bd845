"""Builds or resumes a competition's public and private directories from a recipe."""

import json
import logging
import os
import re
import secrets
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from hashlib import sha256 as digest
from pathlib import Path
from typing import Any

from foxing.core import InputError, Seed, WorkError
from foxing.dataset import (
    RESUME_HINT,
    BuildSpecification,
    Dataset,
    build_dataset,
    resolve_concurrency,
    validate_dataset_directory,
)
from foxing.formats import has_licensable_inputs, read_text
from foxing.recipes import CompetitionKeys, Plan, RecipeLike, load_recipe
from foxing.runtime import PARTIAL_SUFFIX, Progress, is_url, lock_directory, open_process_pool, write_file_atomically
from foxing_eval.competition.bundle import write_bundle, write_scorer
from foxing_eval.competition.completeness import ensure_ground_truth
from foxing_eval.competition.distinct_pages import TEST
from foxing_eval.competition.hidden_split import Phase, plan_phases
from foxing_eval.competition.inputs import iterate_stored_images
from foxing_eval.competition.public_part import write_public_part
from foxing_eval.competition.rules import PRIVATE, PUBLIC, RULES_FILE, Rules
from foxing_eval.harness import GeneratedData, Session
from foxing_eval.tasks import Task, load_task

SECRET_FILE = "secret.txt"
# Stored scenes need these keys to recompute their labels. The other keys may name test files.
_SOURCE_KEYS = ("kind", "classes")
_log = logging.getLogger("foxing")


@dataclass(frozen=True)
class CompetitionSummary:
    """The result of `build_competition`. Its field names are the keys of the JSON that the command prints."""

    task: str
    training: int
    """The number of training images."""
    phases: dict[str, int]
    """The number of test images in each phase."""
    pages: int
    """The number of distinct pages from which the test images are derived."""
    most_copies: int
    """The largest number of test images derived from one page."""
    withheld_phases: tuple[str, ...] = ()
    """The phases whose inputs are not yet in the public part."""


def build_competition(
    recipe: RecipeLike,
    out: str | os.PathLike[str],
    *,
    task: str | None = None,
    count: int | None = None,
    seed: int | None = None,
    input: str | os.PathLike[str] | None = None,
    copies: int | None = None,
    secret: str | os.PathLike[str] | None = None,
    bundle: bool = True,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> CompetitionSummary:
    """Write `out/public` and `out/private`. Repeating the call resumes an interrupted build.

    Args:
        recipe: A recipe's name, path or dict. It needs a `test` split and at least one other.
        out: The local output directory.
        task: The task specification. Default: the recipe's, or else inferred from the ground truth.
        count: Overrides the recipe's sample count.
        seed: Overrides the recipe's seed, which determines the training set.
        input: Overrides the path of the recipe's source.
        copies: The maximum number of test images derived from one page.
        secret: The path of an earlier build's secret.txt, to reproduce its test split.
        bundle: Whether to write the Codabench bundle.
        workers: The number of local processes. Default: one for each core.
        executor: Runs the jobs instead of local processes.
        progress: Called with the completed and total sample counts.
    """
    directory = Path(out)
    workers = resolve_concurrency(workers, executor)
    if url := next(filter(is_url, (out, input)), None):
        raise InputError(f"{url}: a competition needs local directories for `input` and `out`, not URLs")
    loaded_recipe = load_recipe(recipe, input, count, seed)
    overrides: dict[str, Any] = {
        key: value for key, value in {"task": task, "copies": copies}.items() if value is not None
    }
    settings = CompetitionKeys(**loaded_recipe.competition.model_dump() | overrides)
    loaded_task = load_task(settings.task) if settings.task else None
    key = _load_secret(directory, secret) or secrets.token_hex(32)
    plan = Plan(replace(loaded_recipe, competition=settings))
    root_seed = Seed(int(key, 16))
    with nullcontext(executor) if executor else open_process_pool(workers) as pool:
        phases = plan_phases(plan, root_seed, pool)
        specifications = _create_build_specifications(plan, phases, root_seed)
        with _lock_competition(directory, key):
            datasets = dict[str, Dataset]()
            total = sum(sum(specification.counts.values()) for specification in specifications.values())
            for name, specification in specifications.items():
                validate_dataset_directory(
                    target := directory / PUBLIC if name == PUBLIC else directory / PRIVATE / name
                )
                completed_count = sum(map(len, datasets.values()))
                datasets[name] = build_dataset(
                    specification, target, workers, pool, _offset_progress(progress, completed_count, total)
                )
                if name != PUBLIC:
                    loaded_task = _resolve_task(datasets[name], loaded_task, input or loaded_recipe.name)
                    datasets[name] = ensure_ground_truth(
                        datasets[name], specification, loaded_task, input or loaded_recipe.name, workers, pool
                    )
            assert loaded_task
            training = datasets.pop(PUBLIC)
            rules = write_public_part(training, datasets, loaded_task)
            write_file_atomically(
                directory / PRIVATE / RULES_FILE,
                _create_private_rules(rules, loaded_task, [training, *datasets.values()]).to_json(),
            )
            write_scorer(directory / PRIVATE)
            if bundle:
                write_bundle(directory / PRIVATE, training)
    _warn_about_duplicates(training, datasets)
    page_counts = Counter(
        (name, page)
        for name, phase in phases.items()
        for subset_series in phase.series.values()
        for page in subset_series.pages
    )
    if (max_copies := max(page_counts.values())) > 1:
        _log.warning(
            f"the {page_counts.total()} test images are copies of {len(page_counts)} page(s), "
            f"up to {max_copies} of each; "
            "a mildly degraded copy leaks the ground truth of a heavily degraded one"
        )
    image_counts = {name: len(dataset) for name, dataset in datasets.items()}
    return CompetitionSummary(
        task=loaded_task.name,
        training=len(training),
        phases=image_counts,
        pages=len(page_counts),
        most_copies=max_copies,
        withheld_phases=Rules.from_directory(directory / PUBLIC).withheld_phases,
    )


def _offset_progress(progress: Progress | None, offset: int, total: int) -> Progress | None:
    return (lambda completed, _: progress(offset + completed, total)) if progress else None


def _resolve_task(dataset: Dataset, task: Task | None, input_name: object) -> Task:
    """Return `task`, or else the task inferred from `dataset`. Raise `InputError` if its ground truth is missing."""
    try:
        inferred_name = Session(dataset, task, None, None, None).task.name
    except InputError as error:
        raise InputError(f"{input_name}: {str(error).removeprefix(f'{dataset.directory}: ')}") from error
    return task or load_task(inferred_name)


def _load_secret(directory: Path, secret_path: str | os.PathLike[str] | None) -> str | None:
    """Return the secret in `directory` or in the file `secret_path`, or None. If both exist, they must be equal."""
    stored_path = directory / PRIVATE / SECRET_FILE
    other_paths = (
        [directory] if directory.is_file() else [path for path in directory.glob("[!.]*") if path.name != PRIVATE]
    )
    other_paths += [path for path in stored_path.parent.glob("[!.]*") if not path.name.endswith(PARTIAL_SUFFIX)]
    if other_paths and not stored_path.is_file():
        raise InputError(f"{directory}: is not empty, and has no {PRIVATE}/{SECRET_FILE}; choose a new directory")
    secrets_by_path = {
        path: read_text(path).strip().lower()
        for path in (stored_path, Path(secret_path or stored_path))
        if path != stored_path or stored_path.exists()
    }
    for path, key in secrets_by_path.items():
        if not re.fullmatch(r"[0-9a-f]{64}", key) or int(key, 16) < 2**200:
            raise InputError(f"{path}: not a competition's secret, which is 64 random hexadecimal digits")
    if len(set(secrets_by_path.values())) > 1:
        raise InputError(f"{directory}: was built from another secret than {secret_path}; choose a new directory")
    return next(iter(secrets_by_path.values()), None)


@contextmanager
def _lock_competition(directory: Path, key: str) -> Iterator[None]:
    """Lock `directory` against concurrent builds, remove partial files, and store the secret `key`."""
    try:
        with lock_directory(directory):
            if (stored_key := _load_secret(directory, None)) not in (None, key):
                raise InputError(f"{directory}: another run has just started there; the same command resumes that run")
            (directory / PRIVATE).mkdir(0o700, exist_ok=True)
            _remove_paths(
                [*directory.glob(f"*/.*{PARTIAL_SUFFIX}"), *directory.glob(f"*/*/.*{PARTIAL_SUFFIX}")]
            )  # left by an interrupted build
            write_file_atomically(directory / PRIVATE / ".gitignore", "*\n")
            write_file_atomically(directory / PRIVATE / SECRET_FILE, key + "\n")
            try:
                yield
            except InputError:
                # Otherwise the directory would reject a build with the corrected input.
                if stored_key is None and not (directory / PUBLIC).exists():
                    _remove_paths((directory / PRIVATE).glob("[!.]*"))
                raise
    except (OSError, sqlite3.OperationalError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise WorkError(f"{directory}: {cause}; {RESUME_HINT}") from error


def _remove_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        (shutil.rmtree if path.is_dir() else os.remove)(path)


def _create_build_specifications(
    plan: Plan, phases: Mapping[str, Phase], secret: Seed
) -> dict[str, BuildSpecification]:
    """Return each phase's specification, and last the training set's, whose manifest omits inputs and steps."""
    base = BuildSpecification.from_plan(plan)
    settings = plan.recipe.competition
    # The task decides which samples are resampled, so shards that were built for another task cannot be reused.
    competition_config = {"count": plan.recipe.count, **settings.model_dump()}
    test_recipe = {
        **base.recipe,
        "splits": {TEST: 1},
        "competition": competition_config,
        "secret": secret.derive_child("mark").derive_token(),
    }
    specifications = {
        name: replace(
            base,
            recipe=test_recipe,
            counts=phase.counts,
            series=phase.series,
            get_item=phase.get_item,
            competition="private",
        )
        for name, phase in phases.items()
    }
    public_recipe: dict[str, Any] = {
        key: base.recipe[key] for key in ("name", "description", "licence") if key in base.recipe
    }
    public_recipe["splits"] = {split: fraction for split, fraction in plan.splits.items() if split != TEST}
    public_recipe["source"] = {key: value for key, value in base.recipe["source"].items() if key in _SOURCE_KEYS}
    public_recipe["build"] = secret.derive_child(
        "build", json.dumps([base.recipe[k] for k in ("seed", "source", "subsets")])
    ).derive_token()
    counts = {(subset, split): rows for (subset, split), rows in base.counts.items() if split != TEST}
    inputs = {"withheld": ""} if has_licensable_inputs(base.inputs) else {}
    return specifications | {
        PUBLIC: replace(base, recipe=public_recipe, inputs=inputs, counts=counts, competition="public")
    }


def _create_private_rules(rules: Rules, task: Task, datasets: list[Dataset]) -> Rules:
    """Return `rules` with the classes of all `datasets`, since a prediction may name one that its phase lacks."""
    known = {
        name for dataset in datasets for name in getattr(task.resolve_defaults(GeneratedData(dataset)), "known", ())
    }
    return rules.model_copy(update={"parameters": task.to_public_dict() | ({"known": sorted(known)} if known else {})})


def _warn_about_duplicates(training: Dataset, phase_datasets: Mapping[str, Dataset]) -> None:
    training_hashes = {digest(image).digest() for _, image in iterate_stored_images(training)}
    if duplicate_count := sum(
        digest(image).digest() in training_hashes
        for dataset in phase_datasets.values()
        for _, image in iterate_stored_images(dataset)
    ):
        _log.warning(
            f"{duplicate_count} test image(s) are identical to a training image by chance: the source varies little"
        )
