"""What is kept in memory of each page, so that copies can be found without holding the images."""

import zlib
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from PIL import Image

from foxing.core import Array
from foxing.sources.scans.duplicates.features import NO_FEATURES, extract_features
from foxing.sources.scans.duplicates.normalisation import extract_ink
from foxing.sources.scans.duplicates.transcriptions import sketch_tokens, tokenise_text

_MAX_BLANK_RANGE = 24  # grey levels


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """About 6 kB for a page of text."""

    digest: str | None
    """Of the grey pixels, so a grey page and its RGB copy have the same one. None for a blank page."""
    pixel_count: int
    image_features: Array
    text_features: Array
    compressed_tokens: bytes

    def get_tokens(self) -> list[str]:
        """The transcription's tokens; none if the page has no transcription."""
        return zlib.decompress(self.compressed_tokens).decode().split()


NO_SIGNATURE = Signature(None, 0, NO_FEATURES, NO_FEATURES, zlib.compress(b""))
"""Matches no page."""


def compute_signature(image: Array, text: str | None, with_features: bool = True) -> Signature:
    """The signature of a page.

    Args:
        image: Its grey or RGB pixels.
        text: Its transcription, if it has one.
        with_features: If false, the signature matches only pages with identical pixels, and is far quicker to compute.
    """
    grey = np.ascontiguousarray(image if image.ndim == 2 else Image.fromarray(image).convert("L"))
    is_blank = np.ptp(grey) <= _MAX_BLANK_RANGE and extract_ink(grey) is None
    digest = None if is_blank else sha256(grey.data).hexdigest()
    tokens = tokenise_text(text or "") if with_features else []
    # A page that is transcribed as empty shows only paper, rules or the scanner's bed, which unrelated pages share.
    has_content = with_features and text != ""
    image_features = extract_features(extract_ink(image)) if has_content else NO_FEATURES
    return Signature(digest, grey.size, image_features, sketch_tokens(tokens), zlib.compress(" ".join(tokens).encode()))
