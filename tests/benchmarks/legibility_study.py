"""Compares the legibility measure with two OCR engines, on pages of mixed type sizes and ink intensities."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from benchmarks.ocr_engines import count_word_errors, crop_polygon, read_line
from fixtures.mixed_pages import make_mixed_page
from foxing.core.arrays import to_grey
from foxing.core.seeds import Seed
from foxing.degrade.pipeline import apply_steps
from foxing.recipes.recipe import load_recipe

RECIPES = ("robustness", "archive", "photocopy", "phone-photo", "fax", "ocr-lines")
STYLES = [(14, 28), (14, 28), (11, 28), (11, 120), (11, 190), (9, 150), (8, 28), (6, 28)]
RESOLUTIONS = (110, 150, 200, 300, 300)
FIRST_SEED = 10_000  # the thresholds were chosen on seeds below 1,000


@dataclass(frozen=True)
class WordResult:
    recipe: str
    text: str
    is_kept: bool
    tesseract_errors: int
    rapidocr_errors: int
    is_erased: bool


def generate_pages():
    """Yield the recipe, the clean page and the degraded page, for every subset of every recipe."""
    seed = FIRST_SEED
    for name in RECIPES:
        recipe = load_recipe(name)
        for subset in recipe.subsets:
            for _ in range(1 if name == "robustness" else 4):
                seed += 1
                rng = np.random.default_rng(seed)
                styles = [STYLES[index] for index in rng.permutation(len(STYLES))]
                clean = make_mixed_page(styles, int(rng.choice(RESOLUTIONS)), seed, colour=name != "fax")
                clean = add_word_id_mask(clean)
                yield name, clean, apply_steps(clean, subset.steps.sample_degradations(Seed(seed)))


def add_word_id_mask(sample):
    """Give each region its row as `id`, and add a mask that labels the ink of each word with its row."""
    labels = np.zeros(sample.image.shape[:2], np.int32)
    for row in np.flatnonzero(sample.regions.kind == "word").tolist():
        cv2.fillPoly(labels, [sample.regions.polygons[row].astype(np.int32)], row)
    regions = replace(sample.regions, id=np.array([str(row) for row in range(sample.regions.row_count)], object))
    return replace(sample, regions=regions, masks={**sample.masks, "word": labels * sample.masks["ink"]})


def is_word_erased(clean, degraded, word):
    """Whether under a tenth of the word's ink is still visible and 8 grey levels darker than its surroundings."""
    clean_area = np.count_nonzero(clean.masks["word"] == int(word.id))
    ink = degraded.masks["word"] == int(word.id)
    if not ink.any():
        return clean_area > 0
    grey = to_grey(degraded.image)
    surroundings = cv2.dilate(ink.view(np.uint8), np.ones((9, 9), np.uint8)).view(bool) & ~degraded.masks["ink"]
    return np.count_nonzero(grey[ink] <= np.quantile(grey[surroundings], 0.75) - 8) < 0.1 * clean_area


def evaluate_page(recipe, clean, degraded):
    regions = {region.id: region for region in degraded.regions.of_kind("line", "word")}
    for line in clean.regions.of_kind("line"):
        predictions = (
            read_line(crop_polygon(degraded.image, regions[line.id].polygon)) if line.id in regions else ("", "")
        )
        errors = [count_word_errors([word.text for word in line.children], text) for text in predictions]
        for word, tesseract_errors, rapidocr_errors in zip(line.children, *errors, strict=True):
            region = regions.get(word.id)
            yield WordResult(
                recipe=recipe,
                text=word.text,
                is_kept=region is not None and not region.ignore,
                tesseract_errors=tesseract_errors,
                rapidocr_errors=rapidocr_errors,
                is_erased=is_word_erased(clean, degraded, word),
            )


def run_study():
    return [result for page in generate_pages() for result in evaluate_page(*page)]
