"""Two classic binarisers."""

from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from foxing.core import to_grey
from foxing_eval.harness import System


class Otsu(System):
    """One global threshold that maximises the between-class variance of the page's intensities."""

    name: ClassVar[str] = "otsu"
    task: ClassVar[str] = "binarisation"
    is_lightweight: ClassVar[bool] = True

    def __call__(self, image: NDArray[Any], /) -> NDArray[Any]:
        return cv2.threshold(to_grey(image), 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1].view(bool)


class Sauvola(System):
    """A threshold per pixel: m·(1 + k·(s/128 − 1)), from the local mean m and standard deviation s of intensity."""

    name: ClassVar[str] = "sauvola"
    task: ClassVar[str] = "binarisation"
    is_lightweight: ClassVar[bool] = True

    window: int = Field(default=75, ge=3, le=2001)
    """The side of the square window, in pixels."""
    k: float = Field(default=0.2, ge=0, le=1)
    """Higher values classify fewer pixels as ink."""

    def __call__(self, image: NDArray[Any], /) -> NDArray[Any]:
        page = to_grey(image)
        window = (self.window | 1, self.window | 1)
        mean = cv2.boxFilter(page, cv2.CV_32F, window)
        squares = cv2.sqrBoxFilter(page, cv2.CV_32F, window)
        ink: NDArray[Any] = page <= mean * (1 + self.k * (np.sqrt(np.maximum(squares - mean**2, 0)) / 128 - 1))
        return ink
