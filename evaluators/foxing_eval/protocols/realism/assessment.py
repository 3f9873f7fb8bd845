"""Runs the realism tests on a set of real pages and a set of synthetic pages."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from foxing.core import Array, InputError, Sample
from foxing.fitting import (
    PATCH_FEATURES,
    PageInput,
    PageType,
    TextLayout,
    describe_page_input,
    detect_colour_mode,
    load_pages,
    load_text_pages,
    measure_patch_features,
)
from foxing_eval.protocols.realism import classifier, glyphs, patches
from foxing_eval.protocols.realism.permutations import (
    SourceMatcher,
    compute_min_p_value,
    compute_p_value,
    permute_labels,
)
from foxing_eval.protocols.realism.ranking import RankingAgreement, compare_rankings

SIGNIFICANCE_LEVEL = 0.05
MAX_PAGES = 60
# in total; the cost is quadratic or cubic in them
_MAX_PATCHES = 1800
_MAX_GLYPHS = 2400
_MAX_PER_PAGE = 120  # patches, and glyphs


@dataclass(frozen=True)
class PermutationResult:
    value: float
    p_value: float

    @property
    def is_significant(self) -> bool:
        return self.p_value <= SIGNIFICANCE_LEVEL


@dataclass(frozen=True)
class FeatureDifference:
    property: str
    trait: str
    gap: float
    """The synthetic mean minus the real mean, divided by the standard deviation within the sets."""


@dataclass(frozen=True)
class RealismResult:
    pages: tuple[int, int]
    """The numbers of independent real and synthetic pages."""
    least_p: float
    glyphs: PermutationResult
    """Its value is the fraction of pixels in which a glyph differs from the nearest glyph of the other set."""
    classifier: PermutationResult
    """Its value is the balanced accuracy; chance level is 0.5."""
    features: dict[str, float]
    """The balanced accuracy with each feature family alone."""
    differences: list[FeatureDifference]
    """In descending order of magnitude."""
    ranking: RankingAgreement | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class PageMeasurements(NamedTuple):
    patches: Array
    glyphs: Array
    features: Array
    page_type: PageType


def realism(
    real: PageInput,
    synthetic: PageInput,
    systems: Sequence[Any] = (),
    *,
    task: str | None = None,
    count: int = 12,
    seed: int = 0,
) -> RealismResult:
    """Test whether synthetic pages are distinguishable from real ones.

    Samples with one `source_id` count as one page. An id in both sets marks a page and its degraded copy, which share a
    fold. In a mixed collection, pages of one type share a fold too, since `fit` imitates each type separately.

    Args:
        real: The real pages.
        synthetic: The synthetic pages.
        systems: Systems to score and rank on both sets, which then need ground truth.
        task: The task for `systems`.
        count: The maximum number of pages from each set.
        seed: The seed for the patches, glyphs and permutations.
    """
    if not 2 <= count <= MAX_PAGES:
        raise InputError(f"count: should be from 2 to {MAX_PAGES}, not {count}")
    rng = np.random.default_rng(seed)
    measurements = defaultdict[tuple[bool, str], list[PageMeasurements]](list)
    matcher = SourceMatcher()
    for is_real, pages in ((True, real), (False, synthetic)):
        for sample, layout in load_text_pages(pages, count):
            measurements[is_real, matcher.resolve_source(sample, is_real)].append(_measure_page(sample, layout, rng))
        if sum(label == is_real for label, _ in measurements) < 2:
            raise InputError(
                f"{describe_page_input(pages)}: one page is too few, and its copies and levels count as one; "
                "give 4 or more, or raise count"
            )
    observed_labels = np.array([label for label, _ in measurements])
    sources = [source for _, source in measurements]
    if (min_p_value := compute_min_p_value(observed_labels, sources)) > SIGNIFICANCE_LEVEL:
        logging.getLogger("foxing").warning(
            f"too few pages for any difference to be significant: no p-value can be under {min_p_value:.2g}; give more"
        )
    units = [_pool_measurements(copies) for copies in measurements.values()]
    similarity = np.array([[unit.page_type.is_similar(other.page_type) for other in units] for unit in units])
    features = [rng.permutation(unit.patches)[: min(_MAX_PER_PAGE, _MAX_PATCHES // len(units))] for unit in units]
    page_glyphs = [rng.permutation(unit.glyphs)[: min(_MAX_PER_PAGE, _MAX_GLYPHS // len(units))] for unit in units]
    labels = permute_labels(observed_labels, sources, rng)
    distances = glyphs.compute_glyph_distances(page_glyphs, labels)
    accuracies = classifier.compute_balanced_accuracy(
        classifier.compute_page_accuracies(features, sources, labels, similarity), labels
    )
    return RealismResult(
        pages=(int(observed_labels.sum()), int((~observed_labels).sum())),
        least_p=min_p_value,
        glyphs=PermutationResult(float(distances[0]), compute_p_value(distances)),
        classifier=PermutationResult(float(accuracies[0]), compute_p_value(accuracies)),
        features=_score_feature_families(features, sources, labels[:1], similarity),
        differences=_compute_feature_differences(np.array([unit.features for unit in units]), observed_labels),
        ranking=compare_rankings(list(load_pages(real, count)), list(load_pages(synthetic, count)), systems, task)
        if systems
        else None,
    )


def _measure_page(sample: Sample, layout: TextLayout, rng: np.random.Generator) -> PageMeasurements:
    if min(sample.size) < patches.PATCH_SIZE:
        raise InputError(f"{sample.id}: is smaller than a patch, which is {patches.PATCH_SIZE} pixels each way")
    appearance = measure_patch_features(
        [sample.image[window] for window in layout.select_windows((384, 384), 3)], layout.height
    )
    patch_features = patches.extract_patch_features(sample.image, _MAX_PER_PAGE, rng)
    page_type = PageType(detect_colour_mode(sample.image), layout.height, appearance.paper)
    return PageMeasurements(
        patch_features, glyphs.extract_glyphs(layout, _MAX_PER_PAGE, rng), appearance.values, page_type
    )


def _pool_measurements(copies: list[PageMeasurements]) -> PageMeasurements:
    patch_features, page_glyphs, page_features, page_types = zip(*copies, strict=True)
    return PageMeasurements(
        np.concatenate(patch_features), np.concatenate(page_glyphs), np.mean(page_features, axis=0), page_types[0]
    )


def _score_feature_families(
    features: list[Array], sources: list[str], labels: Array, similarity: Array
) -> dict[str, float]:
    scores = {}
    start = 0
    for family, count in patches.FEATURE_FAMILIES.items():
        family_features = [page_features[::2, start : start + count] for page_features in features]
        scores[family] = float(
            classifier.compute_balanced_accuracy(
                classifier.compute_page_accuracies(family_features, sources, labels, similarity), labels
            )[0]
        )
        start += count
    return scores


def _compute_feature_differences(features: Array, is_real: Array) -> list[FeatureDifference]:
    tolerances = np.array([feature.tolerance for feature in PATCH_FEATURES.values()])
    spread = np.sqrt((features[is_real].var(0, ddof=1) + features[~is_real].var(0, ddof=1)) / 2 + tolerances**2)
    gaps = (features[~is_real].mean(0) - features[is_real].mean(0)) / spread
    differences = [
        FeatureDifference(feature.category, name, float(gap))
        for (name, feature), gap in zip(PATCH_FEATURES.items(), gaps, strict=True)
    ]
    return sorted(differences, key=lambda difference: -abs(difference.gap))
