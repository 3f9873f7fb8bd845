"""PNG codec for pages and masks. This encoder (the Up filter and ISA-L's deflate) is many times faster than libpng."""

import struct

import cv2
import numpy as np
from isal import isal_zlib

from foxing.core import Array, InputError

_FILTER_NONE = 0
_FILTER_UP = 2
_MAX_UNFILTERED_BYTES = 1_000_000  # bytes
_COMPRESSION_LEVEL = (
    3  # at 1 and 2, ISA-L's output depends on a memory address, and differs in about one process in 10,000
)
_BIT_DEPTH_OFFSET = 24  # bytes from the start of the file


def encode_image(image: Array) -> bytes:
    """Encode the uint8 grey or RGB `image` as PNG."""
    return _encode_png(image.reshape(len(image), -1), image.shape[1], depth=8, colour=image.ndim == 3)


def decode_image(data: bytes) -> Array:
    """Decode the PNG `data` as a grey or RGB array. Raises `InputError` if it is corrupt."""
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if data else None
    if image is None:
        raise InputError("a PNG image is damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image.ndim == 3 else image


def encode_mask(mask: Array) -> bytes:
    """Encode `mask` as PNG: booleans with 1 bit, uint8 and uint16 at their depth, and wider integers as 0xRRGGBB."""
    if mask.dtype == bool:
        return _encode_png(np.packbits(mask, axis=1), mask.shape[1], depth=1)
    if mask.dtype in (np.uint8, np.uint16):
        return _encode_png(
            mask.astype(mask.dtype.newbyteorder(">")).view(np.uint8), mask.shape[1], depth=8 * mask.itemsize
        )
    if mask.min() < 0 or mask.max() >= 2**24:
        raise InputError(f"a stored mask must have values from 0 to {2**24 - 1:,}, not {mask.min()} to {mask.max()}")
    return encode_image(mask.astype(">u4").view(np.uint8).reshape(*mask.shape, 4)[..., 1:])


def decode_mask(data: bytes) -> Array:
    """Decode the `data` that `encode_mask` returned."""
    mask = decode_image(data)
    return pack_colours(mask) if mask.ndim == 3 else mask > 0 if data[_BIT_DEPTH_OFFSET] == 1 else mask


def pack_colours(rgb: Array) -> Array:
    """Return each pixel of the image `rgb` as the integer 0xRRGGBB."""
    packed: Array = rgb @ np.array([1 << 16, 1 << 8, 1], np.int32)
    return packed


def _encode_png(rows: Array, width: int, depth: int, colour: bool = False) -> bytes:
    filtered = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    sampled_rows = rows[len(rows) // 8 :: 1 + len(rows) // 4]
    if (
        colour
        and rows.size < _MAX_UNFILTERED_BYTES
        and 2 * np.count_nonzero(sampled_rows[:, 3:] == sampled_rows[:, :-3]) > sampled_rows.size
    ):
        # In a small image with flat colours, such as a drawing, the Up filter worsens the compression.
        filtered[:, 0] = _FILTER_NONE
        filtered[:, 1:] = rows
    else:
        filtered[:, 0] = _FILTER_UP
        filtered[0, 1:] = rows[0]
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIBBBBB", width, len(rows), depth, 2 if colour else 0, 0, 0, 0)
    parts = [b"\x89PNG\r\n\x1a\n"]
    for name, body in (
        (b"IHDR", header),
        (b"IDAT", isal_zlib.compress(filtered.data, _COMPRESSION_LEVEL)),
        (b"IEND", b""),
    ):
        parts += [len(body).to_bytes(4), name, body, isal_zlib.crc32(body, isal_zlib.crc32(name)).to_bytes(4)]
    return b"".join(parts)
