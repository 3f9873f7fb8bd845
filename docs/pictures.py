"""Draws the README's pictures."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import foxing
from foxing.dataset.preview import draw_ground_truth

DOCS = Path(__file__).parent


def draw_before_and_after():
    page = foxing.stream({"source": {"fonts": "crimson-text", "width": 148, "height": 210}}, seed=5)[0]
    aged = [
        foxing.Pipeline(["ink_spots", {"model": "paper_3d", "margin": 0.015, **shapes}])(page, seed=seed)
        for seed, shapes in ((3, {"sheet": "old_book", "dog_ear": 0.3}), (6, {"sheet": "pocket_letter", "crumple": 5}))
    ]
    panels = []
    for sample in (page, *aged):
        image = cv2.cvtColor(sample.image, cv2.COLOR_GRAY2RGB)
        left, top = (sample.regions.of_kind("line")[-14].polygon.min(0) + np.array([-20, -15])).astype(int)
        detail = image[top : top + 190, left : left + 540].copy()
        draw_ground_truth(detail, sample, 1, (left, top), skip=("block", "line", "glyph"))
        whole = cv2.resize(image, (540, 766), interpolation=cv2.INTER_AREA)
        panels.append(
            np.vstack([np.pad(part, ((5, 5), (5, 5), (0, 0)), constant_values=40) for part in (whole, detail)])
        )
    return Image.fromarray(np.hstack(panels))


def draw_scenes():
    pizzas = foxing.stream("pizzaiolo", seed=1)
    trains = foxing.stream("trains", seed=4)
    rows = [np.hstack([made[at].image for at in range(count)]) for made, count in ((pizzas, 7), (trains, 3))]
    return Image.fromarray(np.vstack([rows[0], np.pad(rows[1], ((8, 0), (16, 16), (0, 0)), constant_values=255)]))


if __name__ == "__main__":
    draw_before_and_after().save(DOCS / "before-and-after.jpg", quality=88, subsampling=0)
    draw_scenes().save(DOCS / "scenes.png", optimize=True)
