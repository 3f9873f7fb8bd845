"""COCO's run-length encoding (RLE) of binary masks, through faster-coco-eval's codec.

`counts` holds the lengths of alternating runs of 0 and 1 in column-major order, as a list or as a compressed string.
The codec is imported on first use, since that takes about 40 ms and most inputs have no RLE.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foxing.core import Array, InputError, Size


def decode_runs(rle: Mapping[str, Any], size: Size) -> Array:
    """Return the boolean mask that `rle` encodes. Raises `InputError` unless it covers an image of `size` exactly."""
    width, height = size
    counts = parse_run_lengths(rle["counts"], width * height)
    if list(rle["size"]) != [height, width] or counts is None:
        raise InputError(f"its run-length mask does not fit the image of {width}×{height}")
    # For one object on a page, this is 20 times as fast as the codec's `decode`.
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size).T


def encode_runs(mask: Array, compressed: bool) -> dict[str, Any]:
    """Return the RLE of the boolean `mask`. Its `counts` is a string if `compressed`, and otherwise a list."""
    from faster_coco_eval.core.mask import encode

    counts = encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    return {"size": list(mask.shape), "counts": counts if compressed else _decompress_counts(counts, mask.size)}


def parse_run_lengths(counts: str | Sequence[int], pixel_count: int) -> Sequence[int] | None:
    """Return `counts` as integers, or None unless they are well-formed, non-negative and sum to `pixel_count`."""
    try:
        run_lengths = _decompress_counts(counts, pixel_count) if isinstance(counts, str) else counts
    except (ValueError, RuntimeError):
        return None
    return run_lengths if sum(run_lengths) == pixel_count and min(run_lengths) >= 0 else None


def _decompress_counts(counts: str, pixel_count: int) -> list[int]:
    # The `mask` module does not wrap this function.
    from faster_coco_eval.mask_api_new_cpp import toUncompressedRLE

    (rle,) = toUncompressedRLE([{"size": [pixel_count, 1], "counts": counts.encode("ascii")}])
    return list(rle["counts"])
