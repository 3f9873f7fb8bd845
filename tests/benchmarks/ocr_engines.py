"""Tesseract and RapidOCR on single lines, as independent references for legibility."""

import os
from functools import cache

import cv2
import numpy as np
from rapidfuzz.distance import Levenshtein

from foxing.core.arrays import to_rgb
from foxing_eval.baselines.tesseract import Tesseract


@cache
def load_rapidocr():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    settings = {"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 1}
    return RapidOCR(params=settings)


def crop_polygon(image, polygon, margin=0.25):
    """The polygon's smallest rotated rectangle, upright, with a margin in units of its height."""
    centre, (width, height), angle = cv2.minAreaRect(polygon.astype(np.float32))
    quarter_turns = round(angle / 90)
    angle -= 90 * quarter_turns
    if quarter_turns % 2:
        width, height = height, width
    size = (int(width + 2 * margin * height) + 2, int(height + 2 * margin * height) + 2)
    matrix = cv2.getRotationMatrix2D(centre, angle, 1)
    matrix[:, 2] += np.array(size) / 2 - centre
    return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def read_line(image):
    """Tesseract's transcription, then RapidOCR's."""
    scale = max(1, 48 / len(image))
    enlarged = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    rapidocr_texts = load_rapidocr()(to_rgb(image), use_det=False, use_cls=False).txts
    return Tesseract(psm=7)(enlarged), "".join(rapidocr_texts or ())


def count_word_errors(words, prediction):
    """For each word of a line, the edits that fall inside it when the prediction is aligned with the line."""
    reference = " ".join(words)
    word_indexes = np.cumsum([character == " " for character in reference + "."])
    errors = np.zeros(len(words), int)
    for edit in Levenshtein.editops(reference, prediction):
        if edit.tag == "insert" and edit.src_pos and (reference + " ")[edit.src_pos] == " ":
            errors[word_indexes[edit.src_pos - 1]] += prediction[edit.dest_pos] != " "
        elif edit.src_pos < len(reference):
            errors[word_indexes[edit.src_pos]] += 1
    return errors
