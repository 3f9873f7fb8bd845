"""Draws typesetting.png, from the recipe in typesetting.md."""

import re
import tomllib
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import foxing
from foxing.dataset.preview import draw_ground_truth

DOCS = Path(__file__).parent


def draw_pages():
    recipe = tomllib.loads(re.search(r"```toml\n(.*?)```", (DOCS / "typesetting.md").read_text("utf-8"), re.S)[1])
    panels = []
    for columns, seed in ((1, 2), (2, 4), (3, 5)):
        page = foxing.stream({"source": recipe["source"] | {"columns": columns, "margin": 0.06}}, seed=seed)[0]
        panel = cv2.resize(page.image, (540, 764), interpolation=cv2.INTER_AREA)
        draw_ground_truth(panel, page, 540 / page.size[0], (0, 0), skip=("line", "word", "glyph"))
        panels.append(np.pad(panel, ((5, 5), (5, 5), (0, 0)), constant_values=40))
    return Image.fromarray(np.hstack(panels)).quantize(48)


if __name__ == "__main__":
    draw_pages().save(DOCS / "typesetting.png", optimize=True)
