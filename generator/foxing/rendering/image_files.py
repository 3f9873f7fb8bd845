"""Rasterizes SVG documents and image files at a given size."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from foxing.core import Array, InputError
from foxing.formats import read_frame, read_text
from foxing.rendering.typesetting.fonts import load_book_fonts


def rasterize_file(path: Path, side: int) -> Array:
    """Read the SVG or raster image at `path` as premultiplied RGBA, with a longer side of `side` pixels."""
    if path.suffix.lower() == ".svg":
        text = read_text(path)
        try:
            return rasterize_svg(text, side, path.parent)
        except ValueError as error:
            raise InputError(f"{path}: cannot be read as SVG ({error})") from error
    image = read_frame(path)[0].convert("RGBA").convert("RGBa")
    size = tuple(max(1, round(length * side / max(image.size))) for length in image.size)
    return np.array(image.resize((size[0], size[1]), Image.Resampling.HAMMING))


def rasterize_svg(text: str, side: int, directory: Path | None) -> Array:
    """Render the SVG document `text` as premultiplied RGBA within `side` pixels. Links are relative to `directory`."""
    from resvg_py import svg_to_bytes

    png = svg_to_bytes(
        text,
        width=side,
        height=side,
        dpi=96,
        resources_dir=str(directory) if directory else None,
        skip_system_fonts=True,  # output must not depend on the installed fonts
        font_files=[str(load_book_fonts()[-1].path)] if "<text" in text else None,
        font_family="Cardo",
        serif_family="Cardo",
        sans_serif_family="Cardo",
    )
    return np.array(Image.open(BytesIO(png)).convert("RGBA").convert("RGBa"))
