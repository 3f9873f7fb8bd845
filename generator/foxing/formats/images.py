"""Reads image files of any format and mode that Pillow opens, as upright 8-bit grey or RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from foxing.core import Array, InputError, create_size_limit_error, validate_image_size

CONTACT_SHEET_COMMENT = "foxing contact sheet"
MAX_PAGES = 10_000
# Pillow would execute EPS with Ghostscript. It recognises the other formats but cannot decode them.
_UNSUPPORTED_FORMATS = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
# a TIFF tag, and its flag for a reduced copy of another page
_SUBFILE_TYPE_TAG = 254
_THUMBNAIL_FLAG = 1


@cache
def get_image_suffixes() -> frozenset[str]:
    """Return the file suffixes of the supported formats, with their dots."""
    return frozenset(
        suffix for suffix, name in Image.registered_extensions().items() if name in _list_supported_formats()
    )


def list_page_frames(path: Path) -> list[int]:
    """Return the indices of the frames in the file at `path` that are pages.

    Only TIFF and DCX have several: an animation or a stereo pair counts as one page.
    """
    with _open_image(path) as image:
        if image.format not in ("TIFF", "DCX"):
            return [0]
        frames: list[int] = []
        for frame in range(MAX_PAGES + 1):
            try:
                image.seek(frame)
            except EOFError:
                return frames or [0]
            if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE_TAG, 0) & _THUMBNAIL_FLAG:
                frames.append(frame)
    raise InputError(f"{path}: exceeds the limit of {MAX_PAGES:,} pages in a file; split it")


def is_contact_sheet(path: Path) -> bool:
    """Whether `foxing preview` wrote the file at `path`."""
    try:
        with _open_image(path) as image:
            return image.info.get("comment") in (CONTACT_SHEET_COMMENT, CONTACT_SHEET_COMMENT.encode())
    except InputError:
        return False


def read_frame(source: Path | bytes, frame: int = 0) -> tuple[Image.Image, int]:
    """Decode the frame with index `frame` of `source`, a path or a file's bytes.

    Returns the upright image in its original mode, and the EXIF orientation in which it was stored.
    """
    with _open_image(source) as image:
        if frame:
            image.seek(frame)
        validate_image_size(image.size, _describe_source(source))
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image, orientation


def to_page_array(image: Image.Image) -> Array:
    """Convert `image` to uint8 grey or RGB. Transparent pixels are composited onto white."""
    if image.mode.startswith(("I", "F")):
        return _to_8_bits(image)
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    is_grey = image.mode in ("1", "L", "LA", "La") or (image.mode in ("P", "PA") and not np.ptp(palette, axis=1).any())
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if is_grey else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _to_8_bits(image: Image.Image) -> Array:
    """Scanners store 10, 12 or 14 bits in a 16-bit file, so white is set by the smallest depth that fits all values."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    depths = (1, 8, 10, 12, 14, 16, 24, 32) if image.mode == "F" else (8, 10, 12, 14, 16, 24, 32)
    white = next((2**bits - 1 for bits in depths if values.max() <= 2**bits - 1 + 0.5), values.max())
    page: Array = np.clip(values * np.float32(255 / white) + 0.5, 0, 255).astype(np.uint8)
    if isinstance(transparent_value := image.info.get("transparency"), int):
        page[values == transparent_value] = 255
    return page


@cache
def _list_supported_formats() -> list[str]:
    Image.init()
    return [name for name in Image.ID if name not in _UNSUPPORTED_FORMATS]


def _describe_source(source: Path | bytes) -> str:
    return "the image" if isinstance(source, bytes) else str(source)


@contextmanager
def _open_image(source: Path | bytes) -> Iterator[Image.Image]:
    name = _describe_source(source)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # foxing has its own limit
    try:
        with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            yield Image.open(file, formats=_list_supported_formats())
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise create_size_limit_error(f"{name}: the image") from error
    except UnidentifiedImageError as error:
        raise InputError(f"{name}: not an image, or one of a type that Pillow cannot open") from error
    except Exception as error:  # Pillow's decoders raise many types for a damaged file
        raise InputError(f"{name}: cannot be read ({getattr(error, 'strerror', None) or error})") from error
