"""The classifier test of docs/realism-protocol.md.

Usage: PYTHONPATH=tests python tests/benchmarks/realism_study.py development|held-out DIRECTORY
FOXING_PEERS names the peers' environment. DIRECTORY caches Augraphy's pages, and receives foxing's comparison image.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import foxing
from fixtures.real_pages import DEVELOPMENT, HELD_OUT, load_real_page_crop
from foxing.dataset.preview import save_contact_sheet
from foxing.fitting.fit import CollectionFit, fit
from foxing_eval.protocols.realism import classifier, patches

PEERS = Path(os.environ.get("FOXING_PEERS", ".venv-peers")).absolute() / "bin" / "python"
COPY_COUNT = 3
PATCH_COUNT = 120
STRIP_COUNT = 4


def generate_copies(recipe):
    return [sample.image for sample in foxing.stream(recipe, split="all", count=COPY_COUNT)]


def generate_augraphy_copies(recipes, directory):
    if not (directory / "aged.npz").exists():
        clean = {}
        for name, recipe in recipes.items():
            source = {key: value for key, value in recipe["source"].items() if not key.endswith("_colour")}
            pages = generate_copies({**recipe, "source": {**source, "paper": 255, "ink": 0}, "steps": []})
            clean |= {f"{name}-{seed}": page for seed, page in enumerate(pages)}
        np.savez(directory / "clean.npz", **clean)
        script = Path(__file__).with_name("augraphy_pages.py").resolve()
        subprocess.run([PEERS, script, "clean.npz", "aged.npz"], cwd=directory, check=True)
    degraded = np.load(directory / "aged.npz")
    return {name: [degraded[f"{name}-{seed}"] for seed in range(COPY_COUNT)] for name in recipes}


def measure_accuracies(real, synthetic):
    """Return the leave-one-out accuracy for each source. `real` and `synthetic` map a source to its images."""
    rng = np.random.default_rng(0)
    features = []
    for images in (*real.values(), *synthetic.values()):
        features.append(
            np.vstack([patches.extract_patch_features(image, PATCH_COUNT // len(images), rng) for image in images])
        )
    sides = np.repeat([True, False], len(real))[None]
    return classifier.compute_page_accuracies(features, [*real, *synthetic], sides).reshape(2, -1).mean(0)


def split_into_strips(images):
    split_images = [np.array_split(image, STRIP_COUNT, axis=1) for image in images]
    return {
        str(index): [np.ascontiguousarray(image_strips[index]) for image_strips in split_images]
        for index in range(STRIP_COUNT)
    }


def main(page_set, directory):
    pages = {name: load_real_page_crop(name) for name in {"development": DEVELOPMENT, "held-out": HELD_OUT}[page_set]}
    fits = {name: fit([page]) for name, page in pages.items()}
    recipes = {name: result.recipe for name, result in fits.items()}
    real = {n: [p.image] for n, p in pages.items()}
    save_contact_sheet(
        CollectionFit([result.pages for result in fits.values()]).render_comparison(), directory / "sheet.png"
    )
    print("|", *(f"| {name}" for name in pages), "| Mean |")
    foxing_copies = {name: generate_copies(recipe) for name, recipe in recipes.items()}
    for title, synthetic in (("foxing", foxing_copies), ("Augraphy", generate_augraphy_copies(recipes, directory))):
        within = [
            measure_accuracies(split_into_strips(real[name]), split_into_strips(synthetic[name])).mean()
            for name in pages
        ]
        for test, scores in (("by page", measure_accuracies(real, synthetic)), ("within pages", within)):
            print(f"| {title}, {test}", *(f"| {100 * score:.1f}" for score in (*scores, np.mean(scores))), "|")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
