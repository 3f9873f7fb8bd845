"""Finds lettering that is not in the text layer: text converted to outlines, and text in images."""

from collections.abc import Sequence

import cv2
import numpy as np

from foxing.core import Array, to_grey
from foxing.formats.pdf.glyphs import UNKNOWN, Glyph

_MAX_SIDE = 1800  # pixels; a larger page is analysed at a fraction of its size
_THRESHOLD = 170
_MIN_HEIGHT = 4  # pixels
_MAX_HEIGHT = 0.12  # of the page's longer side
_MAX_ASPECT_RATIO = 8  # of letters that touch
_MAX_SOLIDITY = 0.85  # boxes, bars and dots are convex, and most letters are not
_MIN_LETTER_COUNT = 3
_MAX_GAP = 1.0  # letter heights
_MAX_BACKGROUND_DEVIATION = 24  # grey levels


def find_lettering(background: Array, glyphs: Sequence[Glyph]) -> list[Glyph]:
    """One unknown glyph for each horizontal row of letter-like shapes on a uniform background.

    `background` is the page rendered without its text objects. Shapes behind the visible `glyphs`, such as their
    shadows, are left out.
    """
    factor = -(-max(background.shape) // _MAX_SIDE)
    grey = to_grey(background)
    if factor > 1 and min(grey.shape) >= factor:
        grey = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    rows = _group_shapes(*_find_shapes(grey))
    if not rows:
        return []
    is_text = np.zeros(grey.shape, bool)
    for glyph in glyphs:
        if glyph.ink:
            left, top, right, bottom = (int(side) // factor for side in glyph.ink)
            is_text[top : bottom + 1, left : right + 1] = True
    object_index = max(glyph.object_index for glyph in glyphs) + 1
    lettering = []
    for boxes in sorted(rows, key=lambda boxes: -np.ptp(boxes[:, 0])):
        left, top = boxes[:, :2].min(0).tolist()
        right, bottom = boxes[:, 2:].max(0).tolist()
        if is_text[top:bottom, left:right].mean() > 0.2 or not _has_uniform_background(grey, left, top, right, bottom):
            continue
        is_text[top:bottom, left:right] = True  # the counters of these letters may form a row too
        box = (left * factor, top * factor, right * factor, bottom * factor)
        glyph = Glyph(
            text=UNKNOWN,
            box=box,
            origin=complex(left, float(np.median(boxes[:, 3]))) * factor,
            direction=1,
            advance=(right - left) * factor,
            em=1.2 * (bottom - top) * factor,
            object_index=object_index,
            ink=box,
            is_whole=True,
        )
        lettering.append(glyph)
    return lettering


def _find_shapes(grey: Array) -> tuple[Array, Array]:
    """The N×4 boxes of the dark and the light shapes of a letter's size, and whether each is concave."""
    contours, _ = cv2.findContours((grey < _THRESHOLD).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    boxes = []
    is_concave = []
    for contour in contours:
        left, top, width, height = cv2.boundingRect(contour)
        if _MIN_HEIGHT <= height <= _MAX_HEIGHT * max(grey.shape) and width <= _MAX_ASPECT_RATIO * height:
            boxes.append((left, top, left + width, top + height))
            is_concave.append(cv2.contourArea(contour) < _MAX_SOLIDITY * cv2.contourArea(cv2.convexHull(contour)))
    return np.array(boxes, int).reshape(-1, 4), np.array(is_concave, bool)


def _group_shapes(boxes: Array, is_concave: Array) -> list[Array]:
    """The boxes of each chain of neighbours that have a similar height and a common top or bottom."""
    chains: list[list[int]] = []
    open_chains: list[list[int]] = []
    shapes = boxes.tolist()
    for index in np.argsort(boxes[:, 0], kind="stable").tolist():
        left, top, right, bottom = shapes[index]
        open_chains = [
            candidate
            for candidate in open_chains
            if left - shapes[candidate[-1]][2] <= 2 * _get_height(shapes[candidate[-1]])
        ]
        for chain in open_chains:
            last = shapes[chain[-1]]
            low, high = sorted((bottom - top, _get_height(last)))
            is_aligned = min(abs(top - last[1]), abs(bottom - last[3])) <= 0.15 * high + 1
            overlaps = min(bottom, last[3]) - max(top, last[1]) >= 0.6 * low
            if high <= 2 * low and (is_aligned or overlaps) and left - last[2] <= _MAX_GAP * high:
                if right > last[2]:
                    chain.append(index)
                break
        else:
            chains.append([index])
            open_chains.append(chains[-1])
    return [boxes[chain] for chain in chains if len(chain) >= _MIN_LETTER_COUNT and is_concave[chain].mean() >= 0.4]


def _get_height(box: Sequence[int]) -> int:
    return box[3] - box[1]


def _has_uniform_background(grey: Array, left: int, top: int, right: int, bottom: int) -> bool:
    """Whether the pixels around the box have one intensity, unlike those of a texture in a photograph."""
    window = grey[max(0, top - 2) : bottom + 2, max(0, left - 2) : right + 2].astype(int)
    border = np.concatenate([window[0], window[-1], window[:, 0], window[:, -1]])
    return bool(np.mean(np.abs(border - np.median(border)) <= _MAX_BACKGROUND_DEVIATION) >= 0.9)
