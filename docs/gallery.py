"""Writes gallery.md and its pictures: each model and each recipe at levels 1, 3 and 5."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import foxing
from foxing.core.plugins import get_plugin_summary
from foxing.degrade.base import DEGRADATIONS
from foxing.recipes.recipe import load_recipe

DOCS = Path(__file__).parent
LEVELS = (1, 3, 5)
WIDTH = 400
SEED = 1
STAGES = {
    "Ink": "ink_spots kanungo fading ink_spread letterpress phantom_characters bleed_through",
    "Paper": "paper_texture yellowing foxing water_stains holes torn_edges marks",
    "Shape": "paper_3d rotation skew perspective elastic line_warp",
    "Capture": "uneven_light cast_shadow gutter_shadow defocus motion_blur resolution sensor_noise salt_and_pepper "
    "jpeg copier_streaks toner dithering fax scanner",
}
WHOLE = {*STAGES["Paper"].split()[1:], *STAGES["Shape"].split(), *STAGES["Capture"].split()[:3], "copier_streaks"}
RECIPES = ("archive", "photocopy", "phone-photo", "fax")
SOURCE = {"colour": True, "fonts": "crimson-text", "font_size": 11, "width": 148, "height": 105, "paper": 244}


def resize_page(image, height):
    scale = min(WIDTH / image.shape[1], height / image.shape[0])
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(small, 0, height - len(small), 0, WIDTH - small.shape[1], cv2.BORDER_REPLICATE)


def crop_detail(image):
    top = image.shape[0] // 2 - 130
    left = (image.shape[1] - WIDTH) // 2
    return image[top : top + 160, left : left + WIDTH]


def save_panels(name, panels):
    """Saves the panels side by side, and returns the Markdown that shows them."""
    framed = [cv2.copyMakeBorder(panel, 2, 2, 2, 2, cv2.BORDER_CONSTANT, value=(90, 90, 90)) for panel in panels]
    Image.fromarray(np.hstack(framed)).save(DOCS / "gallery" / f"{name}.jpg", quality=86, optimize=True)
    return f"![{name} at levels 1, 3 and 5](gallery/{name}.jpg)"


def describe_degradation(name, page):
    images = [foxing.degradation(name, level=level)(page, seed=SEED).image for level in LEVELS]
    panels = [resize_page(image, 284) if name in WHOLE else crop_detail(image) for image in images]
    return [f"### `{name}`", "", get_plugin_summary(DEGRADATIONS[name]), "", save_panels(name, panels), ""]


def describe_recipe(name):
    pages = foxing.stream(name, seed=SEED)  # the first six are one page, at levels 0 to 5
    panels = [
        np.vstack([resize_page(image, 566), crop_detail(image)]) for image in (pages[level].image for level in LEVELS)
    ]
    return [f"### `{name}`", "", load_recipe(name).description, "", save_panels(f"recipe-{name}", panels), ""]


def build_gallery():
    (DOCS / "gallery").mkdir(exist_ok=True)
    page = foxing.stream({"source": SOURCE}, seed=SEED)[0]
    lines = [
        "# Gallery",
        "",
        "`python docs/gallery.py` generates this page. Each image shows levels 1, 3 and 5, with one seed.",
        "Close-ups are pixel for pixel, at 300 dpi. [Degradations](degradations.md) has the details.",
        "",
        "## Recipes",
        "",
        *(line for name in RECIPES for line in describe_recipe(name)),
    ]
    for stage, names in STAGES.items():
        lines += [f"## {stage}", "", *(line for name in names.split() for line in describe_degradation(name, page))]
    return "\n".join(lines)


if __name__ == "__main__":
    (DOCS / "gallery.md").write_text(build_gallery(), encoding="utf-8")
