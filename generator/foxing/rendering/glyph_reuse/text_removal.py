"""Separates a scan into the ink of its text and the inpainted paper."""

from typing import NamedTuple

import cv2
import numpy as np

from foxing.core import Array, RegionKind, Regions, get_image_size
from foxing.imaging import analyse_ink, detect_bed
from foxing.rendering.typesetting.images import convert_colour_mode

TEXT_KINDS = (RegionKind.BLOCK, RegionKind.LINE, RegionKind.WORD, RegionKind.GLYPH)
_HALO_WIDTH = 1.0  # stroke widths around the ink within which the paper is darkened
_GRAIN_SHIFT_COUNT = 18  # offsets tried for each pixel's grain
_MAX_GRAIN_AMPLITUDE = 12  # grey levels; a larger residual is a speck or an edge
_MIN_LETTER_AREA = 0.6  # in square stroke widths: the dot of an i
_MAX_LETTER_HEIGHT = 0.1  # of the image's longer side
_MAX_LETTER_ASPECT = 25  # a longer component is a rule, or the edge of a leaf
_SHEET_EDGE_WIDTH = 0.02  # of the image's longer side


class PageLayers(NamedTuple):
    paper: Array
    coverage: Array
    """The coverage of the removed ink, from 0 to 255."""
    ink_colour: Array
    """The colour of the ink at full coverage."""
    other_ink: Array
    """A mask of the ink that remains in non-text regions, such as rules."""


def separate_text_layer(image: Array, regions: Regions) -> PageLayers | None:
    """Remove the text of `regions` from `image`. Return None if the text regions contain no ink."""
    analysis = analyse_ink(image)
    text_mask, non_text_mask = (np.zeros(image.shape[:2], np.uint8) for _ in range(2))
    for row, kind in enumerate(regions.kind):
        cv2.fillPoly(
            text_mask if kind in TEXT_KINDS else non_text_mask, [regions.polygons[row].round().astype(np.int32)], 1
        )
    halo = 2 * round(_HALO_WIDTH * analysis.stroke_width) + 3
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (halo, halo))
    # Polygons often clip the tips of letters, so nearby ink is removed too, unless it is in a non-text region.
    text_ink = analysis.mask & (cv2.dilate(text_mask, np.ones((halo, halo), np.uint8)) > non_text_mask & ~text_mask)
    if not text_ink.any():
        return None
    is_picture = cv2.dilate(non_text_mask, disc) > 0
    is_unannotated = _find_unannotated_letters(image, analysis.mask & ~text_ink, is_picture, analysis.stroke_width)
    erased = cv2.dilate((text_ink | is_unannotated).view(np.uint8), disc) > 0
    paper = _inpaint_paper(image, erased, erased | analysis.mask, halo)
    depth = (
        np.subtract(convert_colour_mode(paper, False), convert_colour_mode(image, False), dtype=np.float32)
        * (-1) ** analysis.is_negative
    )
    full_depth = max(1.0, float(np.percentile(depth[text_ink], 97)))
    coverage = (np.clip(depth / full_depth, 0, 1) * erased * 255).round().astype(np.uint8)
    alphas = coverage[text_ink] / 255
    background = paper[text_ink].astype(float)
    ink = alphas @ (image[text_ink] - (background.T * (1 - alphas)).T) / max(alphas @ alphas, 1e-9)  # least squares
    return PageLayers(
        paper, coverage, np.atleast_1d(ink).clip(0, 255).astype(int), analysis.mask & (non_text_mask > 0) & ~erased
    )


def _find_unannotated_letters(image: Array, is_ink: Array, is_picture: Array, stroke_width: float) -> Array:
    """A mask of the letter-sized components of `is_ink` that are on the sheet and do not touch `is_picture`.

    They are text that the annotation omits, and would be printed on every page with no ground truth.
    """
    is_excluded = is_picture
    if bed := detect_bed(image):
        diameter = 2 * round(_SHEET_EDGE_WIDTH * max(image.shape[:2])) + 1
        interior = cv2.erode(bed.compute_sheet_mask(image).view(np.uint8), np.ones((diameter, diameter), np.uint8))
        is_excluded = is_picture | (interior == 0)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(is_ink.view(np.uint8))
    sides = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
    is_letter = sides[:, 1] <= _MAX_LETTER_HEIGHT * max(image.shape[:2])
    is_letter &= sides.max(1) <= _MAX_LETTER_ASPECT * sides.min(1)
    is_letter &= statistics[:, cv2.CC_STAT_AREA] >= _MIN_LETTER_AREA * stroke_width**2
    is_letter[labels[is_excluded]] = False
    is_letter[0] = False
    letters: Array = is_letter.take(labels)
    return letters


def _inpaint_paper(image: Array, erased: Array, excluded: Array, halo_size: int) -> Array:
    """Fill the `erased` pixels with the local paper intensity, plus grain copied from random nearby offsets."""
    intensity = _interpolate_push_pull(np.atleast_3d(image) * ~excluded[..., None], ~excluded)
    grain = np.atleast_3d(np.subtract(image, cv2.GaussianBlur(image, (0, 0), halo_size / 6), dtype=np.float32))
    clean = cv2.erode((~excluded).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    paper = np.atleast_3d(image).copy()
    (y, x) = np.nonzero(erased)
    values = intensity[y, x]
    is_pending = np.ones(len(y), bool)
    rng = np.random.default_rng(0)
    for shift_y, shift_x in rng.integers(-20 * halo_size, 20 * halo_size, (_GRAIN_SHIFT_COUNT, 2)):
        indices = np.flatnonzero(is_pending)
        source_pixels = (y[indices] + shift_y) % erased.shape[0], (x[indices] + shift_x) % erased.shape[1]
        usable = clean[source_pixels]
        values[indices[usable]] += np.clip(
            grain[source_pixels[0][usable], source_pixels[1][usable]], -_MAX_GRAIN_AMPLITUDE, _MAX_GRAIN_AMPLITUDE
        )
        is_pending[indices[usable]] = False
    paper[y, x] = np.clip(values + 0.5, 0, 255)
    return paper.reshape(image.shape)


def _interpolate_push_pull(weighted: Array, weights: Array) -> Array:
    """Fill gaps from an image pyramid (push-pull). `weighted` is the image premultiplied by `weights`."""
    weighted = weighted.astype(np.float32)
    weights = weights.astype(np.float32)
    if max(weights.shape) <= 2:
        return np.broadcast_to(weighted.sum((0, 1)) / max(weights.sum(), 1e-9), weighted.shape).copy()
    coarse = _interpolate_push_pull(np.atleast_3d(cv2.pyrDown(weighted)), cv2.pyrDown(weights))
    upsampled = np.atleast_3d(cv2.resize(coarse, get_image_size(weights)))
    confidence = np.minimum(3 * weights, 1)[..., None]
    filled: Array = confidence * weighted / np.maximum(weights, 1e-6)[..., None] + (1 - confidence) * upsampled
    return filled
