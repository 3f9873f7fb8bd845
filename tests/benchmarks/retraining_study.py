"""The retraining studies of docs/realism-protocol.md.

Usage: PYTHONPATH=tests python tests/benchmarks/retraining_study.py
"""

from dataclasses import replace

import numpy as np

import foxing
from fixtures.real_pages import load_real_page
from fixtures.samples import ROOT
from foxing_eval.cli.retrain import format_study_table
from foxing_eval.protocols.retraining import retrain


def split_into_quadrants(page):
    def split_array(array):
        return [part for half in np.array_split(array, 2) for part in np.array_split(half, 2, axis=1)]

    quadrants = zip(split_array(page.image), split_array(page.masks["ink"]), strict=True)
    samples = [foxing.Sample(image, masks={"ink": ink}, source_id=page.id) for image, ink in quadrants]
    return [replace(sample, id=f"{page.id}-{index}") for index, sample in enumerate(samples)]


if __name__ == "__main__":
    pages_with_masks = [load_real_page(name) for name in ("PR2", "PR7", "PR8", "John")]
    arms = {"levels": (1, 2), "ratios": (1, 2)}
    print(format_study_table(retrain(pages_with_masks, "pixel_classifier", **arms)), flush=True)
    print(
        format_study_table(
            retrain(
                [part for page in pages_with_masks for part in split_into_quadrants(page)], "error_predictor", **arms
            )
        ),
        flush=True,
    )
    pages_with_lines = [load_real_page(name) for name in ("Kant", "Clauren", "Laube")]
    learner = ROOT / "examples" / "line_recogniser.py"
    print(
        format_study_table(
            retrain(pages_with_lines, f"{learner}:learn", "ocr:unit=line", models=("ink_spots", "elastic"))
        )
    )
