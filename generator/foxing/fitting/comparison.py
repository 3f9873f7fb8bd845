"""Renders real and synthetic crops side by side, without scaling."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from foxing.core import Array
from foxing.fitting.layout import UnmeasurablePageError, analyse_layout
from foxing.rendering import load_book_fonts

CROP_SIZE = _WIDTH, _HEIGHT = 448, 288
_CAPTION_HEIGHT = 24
_GAP = 8
_PAIRS_PER_ROW = 2


def render_crop_pairs(pairs: Sequence[tuple[str, Array, Array]]) -> Array:
    """Return an RGB image of `pairs`, each of which is a name, a crop of a real page, and a whole synthetic page."""
    cell_width = _WIDTH + _GAP
    cell_height = _HEIGHT + _CAPTION_HEIGHT + _GAP
    size = 2 * min(len(pairs), _PAIRS_PER_ROW) * cell_width + _GAP, -(-len(pairs) // _PAIRS_PER_ROW) * cell_height
    canvas = Image.new("RGB", size, "#303034")
    font = ImageFont.truetype(load_book_fonts()[-1].path, 15)
    for index, (name, real, synthetic) in enumerate(pairs):
        with suppress(UnmeasurablePageError):
            synthetic = synthetic[analyse_layout(synthetic).select_windows(CROP_SIZE, 1)[0]]
        for side, (caption, crop) in enumerate(((f"real: {name[-50:]}", real), ("made", synthetic))):
            left = _GAP + (2 * (index % _PAIRS_PER_ROW) + side) * cell_width
            top = index // _PAIRS_PER_ROW * cell_height
            canvas.paste(Image.fromarray(crop[:_HEIGHT, :_WIDTH]), (left, top + _CAPTION_HEIGHT))
            ImageDraw.Draw(canvas).text((left, top + 4), caption, "white", font)
    return np.asarray(canvas)
