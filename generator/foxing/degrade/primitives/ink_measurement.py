"""Measures the ink of a sample, and applies the result of that measurement to an effect."""

from dataclasses import replace

import cv2

from foxing.core import Sample
from foxing.ground_truth import Effect
from foxing.imaging import InkAnalysis, analyse_ink


def measure_ink(sample: Sample) -> InkAnalysis:
    """Binarise the image of `sample`. Its `ink` mask, if it has one, locates sparse text."""
    return analyse_ink(sample.image, sample.masks.get("ink"))


def finalize_ink_effect(effect: Effect, ink: InkAnalysis) -> Effect:
    """Return `effect` with the stroke width recorded, and its image inverted if `ink` is from a negative."""
    image = cv2.bitwise_not(effect.image) if ink.is_negative and effect.image is not None else effect.image
    return replace(effect, image=image, drawn={**effect.drawn, "stroke_width": ink.stroke_width})
