"""Colour parameters and compositing. An `amount` is a uint8 alpha plane, in which 255 is full strength."""

import re
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator

from foxing.core import Array, compile_kernel

_LUMA = np.array([0.299, 0.587, 0.114])


def _validate_colour(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        raise ValueError(f'{text!r} is not a colour; write it like "#8a5a2b"')
    return text


Colour = Annotated[str, AfterValidator(_validate_colour)]
"""Red, green and blue in hexadecimal. A greyscale image uses its luma."""
OptionalColour = Annotated[str | None, AfterValidator(_validate_colour)]


def parse_colour(colour: str) -> Array:
    """Return the red, green and blue of a hexadecimal `colour`, from 0 to 255."""
    return np.array(list(bytes.fromhex(colour.removeprefix("#"))), float)


def to_image_channels(image: Array, colour: ArrayLike) -> Array:
    """Convert `colour`, a scalar or RGB, to one value for each channel of `image`."""
    channels = np.full(3, colour, float)
    return channels if image.ndim == 3 else channels[None] @ _LUMA


def apply_tint(image: Array, amount: Array, colour: ArrayLike) -> Array:
    """Multiply `image` by a filter that maps white to `colour` at full `amount`. Ink remains visible."""
    return blend_linear(image, amount, np.divide(colour, 255) - 1, 0)


def apply_paint(image: Array, amount: Array, colour: ArrayLike) -> Array:
    """Composite the opaque `colour` over `image`, with `amount` as its alpha."""
    return blend_linear(image, amount, -1, colour)


def blend_linear(image: Array, amount: Array, scale: ArrayLike, offset: ArrayLike, zero: int = 0) -> Array:
    """Return image + (amount − zero)/255 · (scale·image + offset), where `scale` and `offset` are scalars or RGB."""
    out = np.empty(image.shape, np.uint8)
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    terms = (np.array([to_image_channels(image, scale), to_image_channels(image, offset)]) / 255).astype(np.float32)
    _blend_rows(rows, np.ascontiguousarray(amount), terms, np.float32(zero), out.reshape(len(image), -1))
    return out


@compile_kernel
def _blend_rows(image: Array, amount: Array, terms: Array, zero: np.float32, out: Array) -> None:
    channel_count = terms.shape[1]
    scales, offsets = np.empty((2, image.shape[1]), np.float32)
    for x in range(image.shape[1]):
        scales[x] = terms[0, x % channel_count]
        offsets[x] = terms[1, x % channel_count]
    tripled = np.empty(image.shape[1], np.uint8)
    for y in range(len(image)):
        source = image[y]
        target = out[y]
        alphas = amount[y]
        if channel_count == 3:
            for x in range(len(alphas)):
                tripled[3 * x] = tripled[3 * x + 1] = tripled[3 * x + 2] = alphas[x]
            alphas = tripled
        for x in range(len(source)):
            value = np.float32(source[x])
            value += (np.float32(alphas[x]) - zero) * (scales[x] * value + offsets[x]) + np.float32(0.5)
            target[x] = np.int32(min(max(value, np.float32(0)), np.float32(255)))
