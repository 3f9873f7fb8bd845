"""Applies a sequence of degradations to a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from foxing.core import AppliedStep, InputError, Sample, Seed
from foxing.ground_truth import Effect, TextTracker, apply_tracked_effect, finalize_effects

if TYPE_CHECKING:
    from foxing.degrade.base import Degradation, Distortion

_MAX_RETRIES = 3  # for a warp that occludes text whose position is unknown


def apply_steps(sample: Sample, steps: Iterable[tuple["Degradation", Seed]]) -> Sample:
    """Apply `steps`, pairs of degradation and seed, to `sample`, then remove illegible text from the ground truth."""
    if not isinstance(sample, Sample):
        raise InputError(f"expected a foxing.Sample, not {type(sample).__name__}; wrap an image as Sample(image)")
    steps = list(steps)
    if not any(_has_effect(step) for step, _ in steps):
        history = (AppliedStep(step.name, step.get_history_values()) for step, _ in steps)
        return replace(sample, history=(*sample.history, *history)) if steps else sample

    tracker = TextTracker(sample)
    degraded = _apply_sequence(steps, tracker)
    if tracker.has_unlocated_text and degraded.text is None:
        # No word can be removed from this transcription, so another sample of the same degradations is preferred.
        for retry_index in range(_MAX_RETRIES):
            reseeded_steps = [(step, seed.derive_child("retry", retry_index)) for step, seed in steps]
            candidate = _apply_sequence(reseeded_steps, TextTracker(sample))
            if candidate.text is not None:
                return candidate
    return degraded


def _has_effect(step: "Degradation") -> bool:
    return step.level > 0 or bool(step.yields().maps)  # a flat page has dense maps too


def _apply_sequence(steps: Sequence[tuple["Degradation", Seed]], tracker: TextTracker) -> Sample:
    """Each effect is pending until the next is known, so that adjacent warps are composed and resampled once."""
    sample = tracker.sample
    pending_effect = Effect()
    pending_history: list[AppliedStep] = []

    def apply_pending_effect() -> None:
        nonlocal sample, pending_effect
        if pending_history:
            sample = apply_tracked_effect(sample, pending_effect, pending_history, tracker)
        pending_effect = Effect()
        pending_history.clear()

    for step, seed in steps:
        values = step.get_history_values()
        if _has_effect(step):
            if (
                step.needs_only_size
                and not step.yields().maps
                and pending_effect.warp
                and pending_effect.is_pure_warp()
            ):
                effect = cast("Distortion", step).distort(pending_effect.warp.size, seed.create_generator())
            else:
                apply_pending_effect()
                effect = step.effect(sample, seed.create_generator())
            if pending_effect.warp and effect.is_pure_warp():
                pending_effect = pending_effect.compose_with(effect)
            else:
                apply_pending_effect()
                pending_effect = effect
            values |= effect.drawn
        pending_history.append(AppliedStep(step.name, values))
    apply_pending_effect()
    return finalize_effects(sample, tracker)
