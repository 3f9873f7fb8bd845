"""The accuracy and the cost of the legibility measure."""

import numpy as np
import pytest

import foxing
from benchmarks.legibility_study import RECIPES, run_study
from foxing.ground_truth.application import apply_tracked_effect
from foxing.ground_truth.tracker import TextTracker


def test_agreement_with_two_ocr_engines(report):
    pytest.importorskip("rapidocr", reason="pip install rapidocr onnxruntime")
    results = run_study()
    for recipe in (*RECIPES, None):
        words = [word for word in results if recipe in (word.recipe, None)]
        read = [word.is_kept for word in words if word.tesseract_errors == word.rapidocr_errors == 0]
        misread = [
            word.is_kept
            for word in words
            if min(word.tesseract_errors, word.rapidocr_errors) >= max(2, len(word.text) / 2)
        ]
        erased = [word.is_kept for word in words if word.is_erased]
        counts = " | ".join(f"{sum(kept):,} of {len(kept):,}" for kept in (read, misread, erased))
        report(f"| {recipe or 'all'} | {len(words):,} | {counts} |")
    assert np.mean(read) >= 0.99
    assert len(erased) > 50
    assert not any(erased)


@pytest.mark.parametrize("name", ["defocus", "paper_3d", "holes"])
@pytest.mark.parametrize("colour", [False, True])
def test_cost_on_an_a4_page(name, colour, passes):
    clean = foxing.stream({"source": {"colour": colour}})[0]
    effect = foxing.degradation(name).effect(clean, np.random.default_rng(0))
    degraded = apply_tracked_effect(clean, effect, (), TextTracker(clean))

    def measure_page(seed):
        tracker = TextTracker(clean)
        if effect.warp:
            tracker.apply_warp(effect.warp)
        if effect.cover is not None:
            tracker.add_cover(effect.cover)
        return tracker.finalize_sample(degraded)

    assert len(passes(measure_page).text) > 0.9 * len(clean.text)
