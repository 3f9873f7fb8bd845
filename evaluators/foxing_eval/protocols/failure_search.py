"""Searches for the lowest degradation levels at which a system fails."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import tomli_w

from foxing.core import InputError, Sample, parse_shorthand
from foxing.degrade import DEGRADATIONS, apply_steps
from foxing.formats import encode_image, encode_sample_files
from foxing.recipes import Plan, load_recipe, parse_steps
from foxing.runtime import Progress, require_empty_directory, to_printable_name, write_file_atomically
from foxing_eval.harness import (
    DEFAULT_TIMEOUT,
    CellTotals,
    ExecutionSettings,
    InMemoryData,
    RunnerPool,
    Summary,
    get_system_name,
    infer_task_name,
    iter_records,
    resolve_system,
    score_response,
)
from foxing_eval.protocols.level_search import TICKS_PER_LEVEL, Levels, find_minimal_failure
from foxing_eval.protocols.page_recipes import iterate_page_recipes, resolve_path_parameters
from foxing_eval.tasks import Measure, Task, load_task


@dataclass(frozen=True)
class FailureCase:
    """The result of `find_break`. `clean` and `damaged` are the scores before and after degradation."""

    sample: Sample
    """The degraded page, with its ground truth."""
    recipe: dict[str, Any]
    """A recipe whose last sample is `sample`."""
    measure: str
    clean: float
    damaged: float
    failure: str | None
    trials: int

    def to_dict(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("measure", "clean", "damaged", "failure", "trials")}
        return {"page": self.sample.source_id, "steps": self.recipe["steps"], **fields}


def find_break(
    system: Any,
    pages: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = (),
    threshold: float | None = None,
    *,
    task: str | Task | None = None,
    measure: str | None = None,
    steps: Sequence[str] = (),
    count: int = 3,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Progress | None = None,
) -> FailureCase | None:
    """Return the lowest degradation levels found at which `system` fails, or None if it never fails.

    Args:
        system: A system as `evaluate` accepts it. It fails if it crashes or scores worse than `threshold`.
        pages: Scans, directories, datasets or recipes. Default: typeset pages.
        threshold: The worst acceptable score. Default: an error of 10%.
        task: The task. Default: the system's, or else inferred from the ground truth.
        measure: The metric. Default: the task's primary metric.
        steps: The degradations to search, as `name` or `name:key=value`. Default: all.
        count: The maximum number of pages to use.
        seed: The seed of the pages and the degradations.
        out: A new or empty directory for the failing image and its recipe.
        workers: The number of processes for the system; 0 runs it in this process.
        timeout: The time limit for one input, in seconds.
        progress: Called with the completed and estimated trial counts.
    """
    if out is not None:
        require_empty_directory(Path(out))
    system_name = get_system_name(system)
    system = resolve_system(system)
    base_steps = [_parse_step(text) for text in steps or _list_degradation_names()]
    for degradation in parse_steps(base_steps, Path()).list_degradations():
        degradation.create_boundary_instances()[0].validate_inputs()
    recipes = list(
        islice(iterate_page_recipes([pages] if isinstance(pages, str | os.PathLike) else pages, count, seed), count)
    )
    if out is not None:
        try:
            _format_recipe_toml({"pages": recipes}, Path(out)).encode()
        except UnicodeEncodeError:
            raise InputError("a recipe cannot name a page whose path is not UTF-8; rename it") from None
    degraders = [_create_sample_degrader(recipe) for recipe in recipes]
    clean_data = InMemoryData(None, [entry([]) for entry in degraders])
    loaded_task = load_task(task or getattr(system, "task", None) or infer_task_name(clean_data)).resolve_defaults(
        clean_data
    )
    if loaded_task.is_joint:
        raise InputError(f"{loaded_task.name} is scored over many samples together, so a single page cannot fail")
    metric_name, metric = loaded_task.get_metric(measure)
    error_limit = _compute_error_limit(metric_name, metric, threshold)
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)  # fail before the search if the directory cannot be created
    expected_trial_count = 3 * len(recipes) * (len(base_steps) + 3) + 30

    def create_steps(levels: Levels) -> list[dict[str, Any]]:
        return [
            step | {"level": level / TICKS_PER_LEVEL} for step, level in zip(base_steps, levels, strict=True) if level
        ]

    with (
        RunnerPool.open_system(system, loaded_task, ExecutionSettings(workers, timeout)) as pool,
        ThreadPoolExecutor(len(pool.runners)) as threads,
    ):

        @cache
        def run_trial(page: int, levels: Levels) -> tuple[float | None, str | None]:
            if progress:
                progress(completed := run_trial.cache_info().misses, max(expected_trial_count, completed + 1))
            return _score_sample(pool, degraders[page](create_steps(levels)), metric_name)

        def detect_failures(trials: list[tuple[int, Levels]]) -> list[bool]:
            outcomes = threads.map(lambda entry: run_trial(*entry), trials)
            return [
                bool(failure) or (value is not None and metric.compute_error(value) > error_limit + 1e-12)
                for value, failure in outcomes
            ]

        try:
            clean_trials = [(page, (0,) * len(base_steps)) for page in range(len(recipes))]
            passing_pages = [
                page
                for (page, zero_levels), out in zip(clean_trials, detect_failures(clean_trials), strict=True)
                if not out and run_trial(page, zero_levels)[0] is not None
            ]
            if not passing_pages:
                value, failure = run_trial(*clean_trials[0])
                state = failure or (
                    f"its {metric_name} is {value:.4g}" if value is not None else f"it has no {loaded_task.needs}"
                )
                raise InputError(
                    f"{system_name} passes on none of the pages even before any degradation; on the first, {state}"
                )
            if not (best := find_minimal_failure(detect_failures, passing_pages, len(base_steps))):
                return None
        except BaseException:
            pool.close()
            threads.shutdown(cancel_futures=True)
            raise
    page = best[0]
    failing_steps = create_steps(best[1])
    recipe = {
        "description": f"The mildest damage found under which {to_printable_name(system_name)} fails.",
        **recipes[page],
    }
    (value, failure) = run_trial(*best)
    clean_score = run_trial(*clean_trials[page])[0] or 0.0
    degraded_score = metric.worst if value is None else value
    trials = run_trial.cache_info().misses
    case = FailureCase(
        sample=degraders[page](failing_steps),
        recipe=recipe | {"steps": failing_steps},
        measure=metric_name,
        clean=clean_score,
        damaged=degraded_score,
        failure=failure,
        trials=trials,
    )
    if out is not None:
        _write_failure_case(case, degraders[page]([]), Path(out))
    return case


def _compute_error_limit(metric_name: str, metric: Measure, threshold: float | None) -> float:
    if threshold is None and metric.unit != "%":
        raise InputError(f"threshold: give the value of {metric_name} that counts as a failure")
    limit = 0.1 if threshold is None else metric.compute_error(threshold)
    if not 0 <= limit < metric.compute_error(metric.worst):
        raise InputError(
            f"threshold: {metric_name} runs from {metric.best:g} at best to {metric.worst:g}, so {threshold:g} "
            "could never be crossed; write a tenth as 0.1 or 10%"
        )
    return limit


def _list_degradation_names() -> list[str]:
    """Return the degradations in the physical order of the `robustness` recipe, followed by any others."""
    ordered = (
        degradation.plugin_class.name
        for subset in load_recipe("robustness").subsets
        for degradation in subset.steps.list_degradations()
    )
    return list(dict.fromkeys([*ordered, *DEGRADATIONS.list_names()]))


def _parse_step(text: str) -> dict[str, Any]:
    name, values = parse_shorthand(text)
    if "level" in values:
        raise InputError(f"{text}: the search determines `level`; leave it out")
    return {"model": name, **values}


def _create_sample_degrader(recipe: dict[str, Any]) -> Callable[[list[dict[str, Any]]], Sample]:
    """Return a function that applies steps to the last sample of `recipe`, exactly as `generate` would.

    The source is read only once.
    """
    plan = Plan(load_recipe(recipe))
    series, index = plan.locate_sample(recipe["count"] - 1)
    clean = series.generate_sample(index, plan.get_item(series, index))
    return lambda steps: apply_steps(
        clean, parse_steps(steps, Path()).sample_degradations(series.seed.derive_child(index))
    )


def _score_sample(pool: RunnerPool, sample: Sample, metric_name: str) -> tuple[float | None, str | None]:
    questions = list(iter_records(pool.task, 0, sample))
    cell = CellTotals("", 0)
    failure = None
    for (record, question), response in zip(
        questions, pool.predict_inputs([question.input for _, question in questions]), strict=True
    ):
        result = score_response(pool.task, record, question, response)
        cell.add_result(result, 0, 0)
        failure = failure or result.failure
    estimate = Summary(pool.task, [cell]).compute_estimate(metric_name) if questions else None
    return estimate.value if estimate else None, failure


def _format_recipe_toml(recipe: dict[str, Any], out: Path) -> str:
    """Return `recipe` as TOML, with paths relative to the directory `out`."""

    def relativise_paths(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: relativise_paths(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(relativise_paths, value))
        return os.path.relpath(value.resolve(), out.resolve()) if isinstance(value, Path) else value

    return tomli_w.dumps(relativise_paths(recipe))


def _write_failure_case(case: FailureCase, clean: Sample, out: Path) -> None:
    degradations = parse_steps(case.recipe["steps"], Path()).list_degradations()
    steps = [
        step | resolve_path_parameters(degradation.create_boundary_instances()[0])
        for step, degradation in zip(case.recipe["steps"], degradations, strict=True)
    ]
    write_file_atomically(out / "recipe.toml", _format_recipe_toml(case.recipe | {"steps": steps}, out))
    for name, content in encode_sample_files(case.sample, "broken"):
        write_file_atomically(out / name, content)
    write_file_atomically(out / "clean.png", encode_image(clean.image))
    write_file_atomically(out / "break.json", json.dumps(case.to_dict(), indent=1) + "\n")
