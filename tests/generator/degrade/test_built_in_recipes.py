"""The built-in recipes that degrade pages."""

import tomllib

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import SMALL_SOURCE, are_samples_equal, make_typeset_page
from foxing.recipes.recipe import find_built_in_recipes

STAGES = [
    {"ink_spots", "letterpress", "ink_spread", "fading", "phantom_characters", "bleed_through"},
    {"paper_texture", "yellowing", "foxing", "water_stains", "marks", "holes", "torn_edges"},
    {"paper_3d", "rotation", "skew", "perspective", "elastic", "line_warp"},
]  # every other degradation is in the capture stage


def load_small_recipe(name, **overrides):
    recipe = tomllib.loads(find_built_in_recipes()[name].read_text(encoding="utf-8"))
    return recipe | {"source": recipe["source"] | SMALL_SOURCE} | overrides


@pytest.mark.parametrize("name", ["archive", "photocopy", "phone-photo", "fax"])
def test_level_zero_is_identity_and_steps_are_in_stage_order(name):
    degraded, clean = (
        list(foxing.stream(load_small_recipe(name, count=60, **overrides), split="all"))
        for overrides in ({}, {"steps": ["skew"]})
    )
    for sample, clean_sample in zip(degraded, clean, strict=True):
        assert are_samples_equal(sample, clean_sample) == (sample.level == 0)
        assert max(step.values["level"] for step in sample.history) == sample.level
        assert sample.image.ndim == (3 if name in ("archive", "phone-photo") else 2)
        stages = [
            next((index for index, stage in enumerate(STAGES) if step.name in stage), 3) for step in sample.history
        ]
        assert stages == sorted(stages)
        assert len(stages) >= (6 if name == "archive" else 3)
        assert name != "fax" or not sample.level or set(np.unique(sample.image)) == {0, 255}


def test_robustness_applies_every_degradation_at_five_levels_to_one_page(tmp_path):
    names = ["clean", *(f"{name}-{level}" for name in foxing.degradations() for level in range(1, 6))]
    dataset = foxing.generate(load_small_recipe("robustness"), tmp_path, count=len(names), workers=1)
    samples = {sample.subset: sample for sample in dataset}
    assert sorted(samples) == sorted(names)
    assert {(sample.split, sample.source_id) for sample in samples.values()} == {("test", "page-test-000000")}
    assert (samples["clean"].level, samples["clean"].history) == (0, ())
    degraded = {name: sample for name, sample in samples.items() if sample.history}
    assert all(f"{sample.history[0].name}-{sample.level:g}" == name for name, sample in degraded.items())
    assert samples["jpeg-5"].text == samples["fading-1"].text == samples["clean"].text
    assert foxing.verify(tmp_path) == []


@pytest.mark.parametrize("recipe", ["archive", "phone-photo"])
def test_defocus_scales_with_scan_resolution(recipe, tmp_path):
    sigmas = []
    for dpi in (100, 300):
        (tmp_path / str(dpi)).mkdir()
        Image.fromarray(make_typeset_page(dpi=dpi).image).save(tmp_path / str(dpi) / "p.png")
        degraded = foxing.stream(recipe, input=tmp_path / str(dpi), count=2)[1]
        sigmas += [step.values["sigma"] for step in degraded.history if step.name == "defocus"]
    assert sigmas[0] < 0.6 * sigmas[1]
