"""Times one effect of a peer library. It runs in their environment, which has another OpenCV and no foxing.

Usage: python peers.py IMAGE.npy ROUNDS NAME, where NAME is such as augraphy.InkBleed. Prints the seconds as JSON.
"""

import importlib
import json
import os
import random
import sys
import time

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import cv2
import numpy as np


def create_effect(name):
    library, _, class_name = name.partition(".")
    module = importlib.import_module(library)
    if class_name == "default_augraphy_pipeline":
        pipeline = module.default_augraphy_pipeline()
        for phase in (pipeline.ink_phase, pipeline.paper_phase, pipeline.post_phase):
            remove_downloading_effects(phase)
        return pipeline
    transform = getattr(module, class_name)(p=1)
    return transform if library == "augraphy" else lambda image: transform(image=image)


def remove_downloading_effects(group):
    """Remove the two effects that may download fonts and images."""
    excluded = ("Scribbles", "BindingsAndFasteners")
    group.augmentations = [
        augmentation for augmentation in group.augmentations if type(augmentation).__name__ not in excluded
    ]
    for augmentation in group.augmentations:
        if hasattr(augmentation, "augmentations"):
            remove_downloading_effects(augmentation)


def time_effect(name, image, seed):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    cv2.setRNGSeed(seed)
    transform = create_effect(name)
    start = time.process_time()
    try:
        transform(image)
    except Exception as error:  # some fail on a thin image, at some seeds
        print(f"{name}: {error!r}", file=sys.stderr)
        return None
    return time.process_time() - start


if __name__ == "__main__":
    cv2.setNumThreads(1)
    page = np.load(sys.argv[1])
    rounds = int(sys.argv[2])
    effect_name = sys.argv[3]
    for seed in range(1000, 1003):  # warms up the JIT compiler
        time_effect(effect_name, page[:300, :1000].copy(), seed)
    print(
        json.dumps(
            [
                duration
                for seed in range(rounds)
                if (duration := time_effect(effect_name, page.copy(), seed)) is not None
            ]
        )
    )
