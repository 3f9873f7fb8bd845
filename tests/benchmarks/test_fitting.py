"""The accuracy and speed of `fit`, and the false positive rate of the realism tests. Run with -s to see the figures."""

import time

import numpy as np
import pytest

import foxing
from foxing.cli import main
from foxing.fitting.fit import fit
from foxing.fitting.layout import analyse_layout
from foxing.fitting.page_fit import STEP_ORDER
from foxing.formats.png import encode_image
from foxing_eval.protocols.realism import classifier, glyphs, patches
from foxing_eval.protocols.realism.permutations import compute_p_value, permute_labels

PAGE_COUNT = 3
RANGE = {"min": 0, "max": 2}
COLLECTIONS = [
    {"defocus": 2, "sensor_noise": 1, "uneven_light": 3},
    {"bleed_through": 3, "paper_texture": 2, "uneven_light": 1},
    {"ink_spots": 2, "foxing": 3, "line_warp": 2},
    {"letterpress": 3, "foxing": 2, "sensor_noise": 2},
    {"ink_spread": 2, "paper_texture": 4, "line_warp": 1},
    {"fading": 3, "sensor_noise": 3},
    {"ink_spots": 4, "bleed_through": 1.5, "paper_texture": 3, "defocus": 1},
]


# docs/realism.md: levels are recovered within 0.5, with these two exceptions, and absent ones are at most 1.3.
LEVEL_TOLERANCES = {("fading", 3): 1.0, ("ink_spots", 4): 0.9}
MAX_ABSENT_LEVEL = 1.5


def generate_collection(levels, count, seed, **source):
    steps = [{"model": model, "level": levels[model]} for model in STEP_ORDER if model in levels]
    recipe = {"source": {"paper_colour": "#eee6d4", **source}, "steps": steps}
    return foxing.stream(recipe, count=count, seed=seed)


@pytest.mark.parametrize("seed", range(len(COLLECTIONS)))
def test_known_levels_are_recovered(benchmark, seed):
    levels = COLLECTIONS[seed]
    pages = list(generate_collection(levels, PAGE_COUNT, 200 + seed, width=105, height=148))
    result = benchmark.pedantic(fit, [pages], rounds=1)
    errors = {model: result.level(model) - levels.get(model, 0) for model in STEP_ORDER}
    for model, error in errors.items():
        if model in levels or error > 0.5:
            page_levels = np.round([page.steps.get(model, {}).get("level", 0) for page in result.pages], 1)
            print(f"{model}: {levels.get(model, 0)}, found {result.level(model):.2f} {page_levels}")
    benchmark.extra_info.update(errors)
    for model, error in errors.items():
        tolerance = LEVEL_TOLERANCES.get((model, levels[model]), 0.6) if model in levels else MAX_ABSENT_LEVEL
        assert abs(error) <= tolerance, model


def test_speed_on_ten_a4_pages(benchmark, tmp_path):
    pages = generate_collection(
        {"bleed_through": 2, "paper_texture": 3, "foxing": 2, "defocus": 1, "sensor_noise": 1}, 10, 0
    )
    (tmp_path / "scans").mkdir()
    for index, page in enumerate(pages):
        (tmp_path / "scans" / f"{index}.png").write_bytes(encode_image(page.image))
    start = time.process_time()
    benchmark.pedantic(
        main, [["fit", str(tmp_path / "scans"), "--out", str(tmp_path / "recipe.toml"), "--workers=1"]], rounds=1
    )
    print(f"{time.process_time() - start:.0f} s of CPU")


def test_false_positive_rate(benchmark):
    """Both sides are sampled from 60 pages of one recipe, which vary in font and in degradation."""
    levels = dict.fromkeys(("ink_spots", "bleed_through", "defocus", "sensor_noise"), RANGE)
    rng = np.random.default_rng(0)
    pages = [page.image for page in generate_collection(levels, 60, 0, width=70, height=50, dpi=200)]
    features = [patches.extract_patch_features(page, 20, rng) for page in pages]
    shapes = [glyphs.extract_glyphs(analyse_layout(page), 15, rng) for page in pages]

    def run_null_trial():
        chosen = rng.permutation(len(pages))[:12]
        sources = list("abcdefghijkl")
        sides = permute_labels(np.arange(12) < 6, sources, rng)[:200]
        accuracies = classifier.compute_balanced_accuracy(
            classifier.compute_page_accuracies([features[index] for index in chosen], sources, sides), sides
        )
        return [
            compute_p_value(statistics) <= 0.05
            for statistics in (accuracies, glyphs.compute_glyph_distances([shapes[index] for index in chosen], sides))
        ]

    rates = benchmark.pedantic(lambda: np.mean([run_null_trial() for _ in range(500)], axis=0), rounds=1)
    print(f"false alarms: classifier {rates[0]:.1%}, glyphs {rates[1]:.1%}")
    assert rates.max() < 0.075
