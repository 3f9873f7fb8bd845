"""A degraded subset holds only degraded samples."""

import numpy as np
import pytest

import foxing
from fixtures.samples import SMALL_SOURCE
from foxing.sources.lines import Lines

LINES = {"source": {"kind": "lines"}, "steps": ["fading"], "subsets": [{"name": "faded", "levels": [0, 4]}]}


def test_clean_sample_is_resampled_if_every_degradation_is_rejected(monkeypatch):
    first_page = foxing.stream(LINES, count=2)[0]
    monkeypatch.setattr(
        Lines,
        "accepts_sample",
        lambda self, sample, testing: sample.history[0].values["level"] == 0 or sample.text != first_page.text,
    )
    sample = foxing.stream(LINES, count=2)[1]
    assert sample.subset == "faded-4"
    assert sample.level == sample.history[0].values["level"] == 4
    assert sample.text != first_page.text
    assert sample.source_id != first_page.source_id


def test_subset_that_is_always_rejected_is_an_error():
    recipe = LINES | {
        "source": {"kind": "lines", "characters": 12, "dpi": 100},
        "steps": [{"model": "holes", "count": 500, "radius": 0.1}],
    }
    with pytest.raises(foxing.InputError, match=r"subset 'faded-4'.*lower the subset's level"):
        foxing.stream(recipe, count=2)[1]


def test_probability_never_leaves_a_swept_sample_clean():
    steps = [{"model": name, "probability": 0.2} for name in ("fading", "sensor_noise")]
    recipe = {"source": SMALL_SOURCE, "steps": steps, "subsets": [{"name": "level", "levels": [0, 3]}]}
    samples = list(foxing.stream(recipe, count=24))
    clean_pages = {sample.source_id: sample for sample in samples if sample.level == 0}
    degraded_pages = [sample for sample in samples if sample.level == 3]
    assert len(degraded_pages) == 12
    for sample in degraded_pages:
        clean = clean_pages[sample.source_id]
        assert not np.array_equal(sample.image, clean.image)
        assert [step.name for step in sample.history] == [step.name for step in clean.history]


def test_sweep_of_a_step_with_zero_probability_is_an_error():
    recipe = LINES | {"steps": [{"model": "fading", "probability": 0}]}
    with pytest.raises(foxing.InputError, match=r"subset 'faded-4'.*`probability`"):
        foxing.stream(recipe, count=2)[1]
