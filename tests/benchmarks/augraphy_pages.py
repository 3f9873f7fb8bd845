"""Applies Augraphy's default pipeline to pages, in the peer libraries' environment.

Usage: python augraphy_pages.py CLEAN.npz DEGRADED.npz, where each array's name ends in -SEED.
"""

import random
import sys

import cv2
import numpy as np
from peers import create_effect

COPY_COUNT = 3


def degrade_page(page, seed):
    for attempt in range(seed, seed + 5 * COPY_COUNT, COPY_COUNT):
        random.seed(attempt)
        np.random.seed(attempt)  # noqa: NPY002
        cv2.setRNGSeed(attempt)
        try:
            degraded = create_effect("augraphy.default_augraphy_pipeline")(page.copy())
            return degraded[..., 2::-1] if degraded.ndim == 3 else degraded
        except Exception as error:
            print(f"seed {attempt}: {error!r}", file=sys.stderr)
    raise SystemExit("Augraphy failed at every seed")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    np.savez(sys.argv[2], **{name: degrade_page(page, int(name[-1])) for name, page in np.load(sys.argv[1]).items()})
