"""Validates the labels of stored scenes against an OWL reasoner."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from foxing.core import InputError, Sample
from foxing.dataset.read import Dataset
from foxing.ontology import find_disagreements
from foxing.runtime import Progress, resolve_worker_count
from foxing.scenes import DomainReference, SceneAnnotator, load_domain


def load_scene_ground_truth(dataset: Dataset, purpose: str) -> SceneAnnotator:
    """Return the annotator of the scenes in `dataset`. `purpose` names the caller in the error if it has none."""
    if not isinstance(dataset.relabel, DomainReference):
        raise InputError(
            f"{dataset.directory}: {purpose} needs scenes generated from an ontology, and this dataset has none"
        )
    return load_domain(dataset.relabel).annotator


def find_reasoner_errors(dataset: Dataset, count: int, progress: Progress) -> Iterator[str]:
    """Yield each disagreement between HermiT and the stored labels of `count` scenes, sampled with a fixed seed."""
    annotator = load_scene_ground_truth(dataset, "--reasoner")
    indexes = np.random.default_rng(0).permutation(len(dataset))[:count].tolist()

    def find_errors(sample: Sample) -> list[str]:
        evaluator = annotator.evaluate_instances(annotator.find_visible_instances(sample))
        if evaluator.find_violated_axiom():  # a degradation occluded an object that the ontology requires
            return []
        return [
            f"{sample.id}: HermiT finds that {error}"
            for error in find_disagreements(annotator.domain, evaluator, sample.labels)
        ]

    with ThreadPoolExecutor(resolve_worker_count(None)) as pool:
        for checked_count, errors in enumerate(pool.map(find_errors, map(dataset.__getitem__, indexes)), 1):
            yield from errors
            progress(checked_count, len(indexes))
