"""Fits a recipe to a collection of scans."""

import logging
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from foxing.core import Array, InputError, Sample
from foxing.fitting.comparison import render_crop_pairs
from foxing.fitting.layout import TextLayout
from foxing.fitting.page_fit import CANDIDATE_FONTS, PageFit, fit_page
from foxing.fitting.pages import PageInput, describe_page_input, load_text_pages
from foxing.fitting.recipe_writer import format_recipe
from foxing.recipes.stream import stream
from foxing.rendering import open_fonts
from foxing.runtime import Progress, map_unordered_jobs, open_process_pool, resolve_worker_count

DEFAULT_PAGE_COUNT = 12
MIN_RECOMMENDED_PAGES = 3
_MAX_RESIDUAL = 4  # in units of each feature's tolerance
_log = logging.getLogger("foxing")


@dataclass(frozen=True)
class CollectionFit:
    """The result of `fit`: the parameters of each page, and the recipe that spans them."""

    groups: list[list[PageFit]]
    """The pages, grouped by page type. Only a mixed collection has several groups."""

    @property
    def pages(self) -> list[PageFit]:
        return [page for group in self.groups for page in group]

    @cached_property
    def text(self) -> str:
        """The recipe, as commented TOML."""
        return format_recipe(self.groups)

    @property
    def recipe(self) -> dict[str, Any]:
        return tomllib.loads(self.text)

    def level(self, model: str) -> float:
        """Return the median level of the degradation `model` over the pages."""
        return float(np.median([page.steps.get(model, {}).get("level", 0) for page in self.pages]))

    def render_comparison(self) -> Array:
        """Return an image with a crop of each real page beside a crop of a synthetic page for its group."""
        pairs = []
        for group in self.groups:
            synthetic_pages = stream(tomllib.loads(format_recipe([group])), split="all", count=len(group))
            pairs += [
                (page.name, page.crop, synthetic.image) for page, synthetic in zip(group, synthetic_pages, strict=True)
            ]
        return render_crop_pairs(pairs)

    def to_public_dict(self) -> dict[str, Any]:
        """Return the recipe and the per-page results as JSON types."""
        pages = [
            {
                "page": page.name,
                "group": group_number,
                "kind": page.page_type.kind,
                "steps": page.steps,
                "misses": page.residuals,
            }
            for group_number, group in enumerate(self.groups, 1)
            for page in group
        ]
        return {"recipe": self.recipe, "pages": pages}


def fit(
    scans: PageInput,
    *,
    count: int = DEFAULT_PAGE_COUNT,
    fonts: Sequence[str | Path] = (),
    workers: int | None = None,
    progress: Progress | None = None,
) -> CollectionFit:
    """Fit a recipe that imitates a collection of scans.

    Args:
        scans: A directory, image, PDF, dataset, recipe or sequence of samples. No ground truth is needed.
        count: The maximum number of pages to measure.
        fonts: The candidate fonts, of which each page gets the most similar. By default, five built-in ones.
        workers: The number of processes. By default, one for each core.
        progress: Called with the number of pages loaded and the total.
    """
    if count < 1:
        raise InputError(f"count: should be 1 or more, not {count}")
    font_names = [str(Path(font).resolve() if Path(font).exists() else font) for font in fonts] or list(CANDIDATE_FONTS)
    open_fonts(tuple(map(Path, font_names)))
    text_pages = load_text_pages(scans, count, progress)
    first_pages = list(islice(text_pages, resolve_worker_count(workers)))  # no more workers than pages
    with open_process_pool(len(first_pages)) as pool:
        jobs = enumerate(chain(first_pages, text_pages))
        fitted = dict(
            map_unordered_jobs(partial(_run_fit_job, font_names), jobs, pool, max_pending=len(first_pages) + 1)
        )
    pages = [fitted[index] for index in sorted(fitted)]
    groups = _group_by_page_type(pages)
    if len(pages) < MIN_RECOMMENDED_PAGES:
        _log.warning(
            f"{describe_page_input(scans)}: {len(pages)} page(s) are too few to show how a collection varies, "
            f"so the ranges are too narrow; give {MIN_RECOMMENDED_PAGES} or more"
        )
    if len(groups) > 1:
        kinds = "; ".join(f"{', '.join(page.name for page in group)} ({group[0].page_type})" for group in groups)
        _log.warning(f"the scans are mixed, so the recipe has a subset for each of {len(groups)} kinds: {kinds}")
    for page in pages:
        if unmatched := [name for name, residual in page.residuals.items() if abs(residual) > _MAX_RESIDUAL]:
            _log.warning(f"{page.name}: the degradations could not match its {', '.join(unmatched)}")
    return CollectionFit(groups)


def _run_fit_job(font_names: list[str], job: tuple[int, tuple[Sample, TextLayout]]) -> tuple[int, PageFit]:
    index, (page, layout) = job
    return index, fit_page(page, layout, font_names)


def _group_by_page_type(pages: list[PageFit]) -> list[list[PageFit]]:
    """Assign each page to the first group whose pages are all similar to it. The largest group comes first."""
    groups = list[list[PageFit]]()
    for page in pages:
        if matching_group := next(
            (group for group in groups if all(page.page_type.is_similar(other.page_type) for other in group)), None
        ):
            matching_group.append(page)
        else:
            groups.append([page])
    return sorted(groups, key=len, reverse=True)
