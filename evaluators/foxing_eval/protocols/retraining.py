"""Tests whether adding synthetic pages to real training pages improves a system. Only real pages are tested on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import permutation_test

from foxing.core import InputError, Sample, WorkError, parse_shorthand
from foxing.fitting import PageInput, describe_page_input, load_pages
from foxing.recipes import Pipeline
from foxing.runtime import Progress
from foxing_eval.baselines.error_prediction import ErrorPredictor
from foxing_eval.baselines.pixel_classifier import PixelClassifier
from foxing_eval.harness import import_object
from foxing_eval.harness.evaluate import evaluate
from foxing_eval.metrics.intervals import apply_holm_correction
from foxing_eval.tasks import Question, Task, load_task

CONTROL_DEGRADATION = "salt_and_pepper"
DEFAULT_DEGRADATIONS = ("ink_spots", "bleed_through", "fading")
LEARNERS = {"pixel_classifier": PixelClassifier, "error_predictor": ErrorPredictor}
MAX_PAGES = 500
_MAX_EXACT_PAGES = 14  # up to this count, the permutation test enumerates all sign patterns


@dataclass(frozen=True)
class Arm:
    """One experimental condition: the degradation `model`, its `level` and the `ratio`."""

    model: str
    level: float
    ratio: int
    """The number of synthetic copies of each real page."""
    gains: list[float]
    """For each page, the error after training on real pages only, minus the error in this arm."""
    control_gains: list[float]
    """The same for salt-and-pepper noise at this level and ratio."""
    p_value: float
    """Against training on real pages only. Both p-values are adjusted for the number of arms by Holm's method."""
    p_value_to_control: float


@dataclass(frozen=True)
class RetrainingStudy:
    measure: str
    pages: list[str]
    errors: list[float]
    """For each page, the error after training on real pages only."""
    arms: list[Arm]
    least_p: float
    """The lowest adjusted p-value that these page and arm counts allow."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def retrain(
    pages: PageInput,
    learner: Any = "pixel_classifier",
    task: str | Task | None = None,
    *,
    models: Sequence[str] = DEFAULT_DEGRADATIONS,
    levels: Sequence[float] = (2,),
    ratios: Sequence[int] = (1,),
    folds: int = 10,
    seed: int = 0,
    progress: Progress | None = None,
) -> RetrainingStudy:
    """Cross-validate a learner with and without synthetic copies. Pages with one `source_id` share a fold.

    Args:
        pages: Real pages with ground truth.
        learner: A name, or a function `learner(inputs, truths)` that returns a system. If it has a method
            `error(system, input, truth)`, that gives the error; otherwise the task's primary metric does.
        task: The task. Default: the learner's `task` attribute.
        models: The degradations to compare. Each is `name:key=value,...`, or several of those joined by ` then `.
        levels: The degradation levels to compare.
        ratios: The numbers of synthetic copies for each real page to compare.
        folds: The number of folds. With no more pages than folds, it is leave-one-out.
        seed: The seed of the degradations.
        progress: Called with the completed and total arm counts.
    """
    if isinstance(learner, str):
        learner = _load_learner(learner)
    if not (task := task or getattr(learner, "task", None)):
        raise InputError("task: give the learner's task, such as binarisation or ocr:unit=line")
    if folds < 2 or min(ratios, default=0) < 1 or not (models and levels):
        raise InputError("a study needs two folds or more, a model, a level, and ratios of 1 or more")
    loaded_task = load_task(task)
    conditions = list(product(dict.fromkeys([*models, CONTROL_DEGRADATION]), levels, ratios))
    pipelines = {(degradation, level): _parse_pipeline(degradation, level) for degradation, level, _ in conditions}
    sources = _group_pages_by_source(pages, loaded_task)
    names = list(sources)
    folds = min(folds, len(sources))
    real = {
        name: [q for page in entries for q in loaded_task.iter_questions(page)] for name, entries in sources.items()
    }

    def cross_validate(synthetic: Mapping[str, list[Question]]) -> list[float]:
        page_errors = dict[str, float]()
        for held_out in (names[fold::folds] for fold in range(folds)):
            training_questions = [
                q for part in (real, synthetic) for name in part if name not in held_out for q in part[name]
            ]
            system = _train_system(learner, training_questions)
            page_errors |= {
                name: _compute_error(learner, system, loaded_task, sources[name], real[name]) for name in held_out
            }
        return [page_errors[name] for name in names]

    real_only_errors = cross_validate({})
    gains = dict[tuple[str, float, int], list[float]]()
    for degradation, level, ratio in conditions:
        synthetic = dict[str, list[Question]]()
        for name, entries in sources.items():
            copies = (
                pipelines[degradation, level](page, (seed, str(page.id), n)) for page in entries for n in range(ratio)
            )
            synthetic[name] = [question for copy in copies for question in loaded_task.iter_questions(copy)]
        gains[degradation, level, ratio] = np.subtract(real_only_errors, cross_validate(synthetic)).tolist()
        if progress:
            progress(len(gains), len(conditions))
    keys = [key for key in gains if key[0] in models]
    pairs = [(gains[key], gains[CONTROL_DEGRADATION, *key[1:]]) for key in keys]
    p_values = apply_holm_correction([compute_sign_flip_p_value(entries) for entries, _ in pairs])
    control_p_values = apply_holm_correction(
        [compute_sign_flip_p_value(np.subtract(entries, control).tolist()) for entries, control in pairs]
    )
    arms = [
        Arm(
            model=degradation,
            level=level,
            ratio=ratio,
            gains=arm_gains,
            control_gains=control_gains,
            p_value=p_value,
            p_value_to_control=control_p_value,
        )
        for (degradation, level, ratio), (arm_gains, control_gains), p_value, control_p_value in zip(
            keys, pairs, p_values, control_p_values, strict=True
        )
    ]
    metric_name = getattr(learner, "measure", None) or _format_error_name(loaded_task)
    return RetrainingStudy(
        metric_name, names, real_only_errors, arms, min(1.0, len(arms) * compute_sign_flip_p_value([1.0] * len(names)))
    )


def compute_sign_flip_p_value(differences: Sequence[float]) -> float:
    """Return the two-sided p-value of the paired permutation test on the mean of two or more `differences`.

    The test is exact for up to `_MAX_EXACT_PAGES` values. Beyond that, it samples sign patterns with a fixed seed.
    """
    result = permutation_test(
        [differences],
        lambda values, axis: np.abs(values.sum(axis)),
        permutation_type="samples",
        vectorized=True,
        n_resamples=2**_MAX_EXACT_PAGES,
        batch=1024,
        alternative="greater",
        random_state=np.random.default_rng(0),
    )
    return float(result.pvalue)


def _load_learner(text: str) -> Any:
    if text in LEARNERS:
        return LEARNERS[text]()
    if ":" not in text:
        raise InputError(f"there is no learner {text!r}; give {', '.join(LEARNERS)}, file.py:name or module:name")
    return import_object(text)


def _parse_pipeline(degradation: str, level: float) -> Pipeline:
    steps = map(parse_shorthand, degradation.split(" then "))
    try:
        return Pipeline([{"model": name, "level": level, **values} for name, values in steps])
    except InputError as error:  # these steps are not from a recipe, so remove their indices
        raise InputError(
            *(f"{degradation}: {message.partition('].')[2] or message}" for message in error.faults)
        ) from None


def _group_pages_by_source(pages: PageInput, task: Task) -> dict[str, list[Sample]]:
    if isinstance(pages, str | Path) and (Path(pages).suffix == ".toml" or not Path(pages).exists()):
        raise InputError(f"{pages}: is not a directory of real pages with ground truth")
    sources = dict[str, list[Sample]]()
    unannotated_ids = []
    for count, page in enumerate(load_pages(pages, MAX_PAGES + 1, by_unit=True)):
        if count == MAX_PAGES:
            raise InputError(
                f"{describe_page_input(pages)}: exceeds the limit of {MAX_PAGES} pages, which are all held in memory"
            )
        if next(task.iter_questions(page), None) is None:
            unannotated_ids.append(page.id)
        else:
            sources.setdefault(str(page.source_id), []).append(page)
    if len(sources) < 2:
        hint = (
            ", or a learner and a task that suit their ground truth"
            if unannotated_ids
            else " that are not of one document"
        )
        raise InputError(
            f"{describe_page_input(pages)}: {len(sources)} page(s) with {task.needs} are too few; "
            f"give two or more{hint}"
        )
    if unannotated_ids:
        logging.getLogger("foxing").warning(
            f"{len(unannotated_ids)} page(s), such as {unannotated_ids[0]}, lack {task.needs}: left out"
        )
    return sources


def _train_system(learner: Any, questions: list[Question]) -> Any:
    try:
        system = learner([question.input for question in questions], [question.truth for question in questions])
    except Exception as error:
        raise WorkError(f"the learner failed on {len(questions)} inputs: {type(error).__name__}: {error}") from error
    if not callable(system):
        raise InputError(f"learner: should return a system to call on an input, not {type(system).__name__}")
    return system


def _compute_error(learner: Any, system: Any, task: Task, pages: list[Sample], questions: list[Question]) -> float:
    if hasattr(learner, "error"):
        return float(np.mean([learner.error(system, question.input, question.truth) for question in questions]))
    run = evaluate(pages, system, task, split="all", workers=0)
    if failed := run.find_first_failure():
        logging.getLogger("foxing").warning(
            f"{run.failures} prediction(s) failed, such as {failed.id}: {failed.failure}"
        )
    return task.get_metric(None)[1].compute_error(run.scores[task.primary_metric])


def _format_error_name(task: Task) -> str:
    metric = task.get_metric(None)[1]
    return metric.title if metric.best == 0 else f"{metric.best:g} − {metric.title}"
