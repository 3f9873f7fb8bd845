"""Writes docs/legibility.png: words on each side of the legibility threshold, under several degradations."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import foxing
from foxing.ground_truth.legibility import PositionMap, measure_legibility
from foxing.ground_truth.legibility_kernels import LEGIBILITY_THRESHOLD
from foxing.ground_truth.letter_sizes import estimate_letter_sizes
from foxing.ground_truth.transcript import find_text_rows

DEGRADATIONS = ("defocus", "resolution", "motion_blur", "kanungo", "fax", "dithering", "salt_and_pepper", "jpeg")
TARGET_SCORES = (0.5, 0.65, 0.74, 0.78, 0.85, 0.92)
STYLES = [(dpi, ink) for dpi in (75, 110, 200) for ink in (28, 140, 205)]
CELL_WIDTH = 170
CELL_HEIGHT = 78
CROP_HEIGHT = 46
LABEL_WIDTH = 130


def collect_words(name):
    """Yield the score, the text and the degraded crop of words in small type, at levels 2 to 5."""
    for seed, (dpi, ink) in enumerate(STYLES):
        clean = foxing.stream({"source": {"width": 90, "height": 60, "dpi": dpi, "ink": ink, "headings": 0}})[seed]
        rows = find_text_rows(clean.regions)
        polygons = clean.regions.polygons.select_lines(rows)
        letter_sizes = estimate_letter_sizes(clean.regions, rows)
        for level in (2, 3, 4, 5):
            image = foxing.degradation(name, level=level)(clean, seed=seed).image
            scores = measure_legibility(clean.image, image, polygons, letter_sizes, PositionMap(clean.size))
            margin = dpi // 50 + 1
            for score, text, box in zip(
                scores, clean.regions.text[rows], polygons.compute_boxes().astype(int), strict=True
            ):
                left, top, right, bottom = box
                if 4 <= len(text) <= 7:
                    yield score, text, image[top - margin : bottom + margin, left - margin : right + margin]


def draw_sheet():
    size = (LABEL_WIDTH + CELL_WIDTH * len(TARGET_SCORES), 30 + CELL_HEIGHT * len(DEGRADATIONS))
    sheet = Image.new("L", size, 255)
    canvas = ImageDraw.Draw(sheet)
    canvas.font = ImageFont.load_default(14)
    threshold_x = LABEL_WIDTH + CELL_WIDTH * sum(score < LEGIBILITY_THRESHOLD for score in TARGET_SCORES) - 5
    canvas.line([(threshold_x, 0), (threshold_x, size[1])], fill=0, width=2)
    canvas.text((LABEL_WIDTH, 5), f"Ignored: score under {LEGIBILITY_THRESHOLD}", fill=0)
    canvas.text((threshold_x + 8, 5), "In the transcription", fill=0)
    for row, name in enumerate(DEGRADATIONS):
        words = list(collect_words(name))
        scores = np.array([word[0] for word in words])
        top = 30 + row * CELL_HEIGHT
        canvas.text((5, top + 15), name, fill=0)
        for column, target in enumerate(TARGET_SCORES):
            index = np.nanargmin(np.abs(scores - target))
            score, text, crop = words[index]
            scores[index] = np.nan  # each word is shown once
            if (score < LEGIBILITY_THRESHOLD) != (target < LEGIBILITY_THRESHOLD):
                continue
            scale = min(CROP_HEIGHT / crop.shape[0], (CELL_WIDTH - 14) / crop.shape[1])
            left = LABEL_WIDTH + column * CELL_WIDTH
            enlarged = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
            sheet.paste(Image.fromarray(enlarged), (left, top))
            canvas.text((left, top + CROP_HEIGHT + 3), f"{score:.2f}  {text}", fill=0)
    return sheet


if __name__ == "__main__":
    draw_sheet().save(Path(__file__).with_suffix(".png"), optimize=True)
