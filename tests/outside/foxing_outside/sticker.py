from typing import ClassVar

import numpy as np

import foxing


class Sticker(foxing.Degradation):
    """A blank label stuck across the page."""

    name: ClassVar[str] = "sticker"

    tone: int = 250
    """The label's grey level."""

    def effect(self, sample, rng):
        height = sample.size[1]
        top = int(rng.uniform(0.2, 0.4) * height)
        cover = np.zeros(sample.image.shape[:2], bool)
        cover[top : top + int(self.at_level(0, 0.05, 0.15, 0.3) * height)] = True
        image = sample.image.copy()
        image[cover] = self.tone
        return foxing.Effect(image=image, cover=cover, drawn={"top": top})
