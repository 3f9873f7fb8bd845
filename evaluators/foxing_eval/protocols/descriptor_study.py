"""The result of the descriptor protocol, and its storage in descriptors.npz."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as DamagedData

import numpy as np

from foxing.core import Array, InputError, suggest_name
from foxing.formats import validate_format_version
from foxing.runtime import open_atomic_path
from foxing_eval.metrics.intervals import Estimate
from foxing_eval.metrics.ranks import Complementarity, Ranking, compute_complementarity
from foxing_eval.protocols.robustness import Curve, find_tolerance_level

STUDY_FILE = "descriptors.npz"
FORMAT_VERSION = 1
MAX_CONFUSIONS = 6  # for each descriptor and subset
RANKING_COLUMNS = ("truths", "nearest", "ranks", "gaps")  # the array fields of a Ranking


@dataclass(frozen=True, eq=False)
class DescriptorStudy:
    """The result of `characterise`. A model is the clean reference image of one symbol class."""

    symbols: list[str]
    """The model names, by class index."""
    levels: dict[str, float | None]
    """The level of each subset, or None where it varies."""
    subsets: Array
    """For each sample, the index of its subset in `levels`."""
    rankings: dict[str, Ranking]
    """The ranking of all samples, by descriptor."""
    notes: list[str]
    thumbnails: dict[str, Array]
    """Keyed by `model <class index>` or `sample <position>`."""
    goat: float | None = None
    """The distance threshold θ, if it was given."""

    def ranking(self, descriptor: str, subset: str | None = None) -> Ranking:
        """Return the ranking under `descriptor` of the samples in `subset`, or of all samples."""
        for noun, name, known in (("descriptor", descriptor, self.rankings), ("subset", subset, self.levels)):
            if name is not None and name not in known:
                raise InputError(f"the study has no {noun} {name!r}; {suggest_name(name, known)}")
        return self.rankings[descriptor] if subset is None else self.rankings[descriptor][self._rows_by_subset[subset]]

    def zoo(self, descriptor: str, subset: str | None = None) -> dict[str, list[str]]:
        """Return the symbol names in each category of Doddington's zoo: sheep, lambs, wolves and goats."""
        categories = self.ranking(descriptor, subset).classify_zoo(far=self.goat)._asdict()
        return {category: [self.symbols[index] for index in indices] for category, indices in categories.items()}

    def complementarity(self, first: str, second: str, subset: str | None = None, rank: int = 1) -> Complementarity:
        """Count the samples in `subset` that the descriptors `first` and `second` recognise at `rank`."""
        return compute_complementarity(self.ranking(first, subset), self.ranking(second, subset), rank)

    def list_descriptor_pairs(self) -> list[tuple[str, str]]:
        return list(combinations(self.rankings, 2))

    def compute_curves(self, descriptor: str) -> dict[str, Curve]:
        """Return the recognition rate of `descriptor` by level, for each sweep. Intervals are over symbols."""
        curves = defaultdict[str, dict[float, Estimate]](dict)
        for subset, level in sorted(self.levels.items(), key=lambda pair: pair[1] or 0):
            if level is not None:
                curves[subset.removesuffix(f"-{level:g}")][level] = _estimate_recognition_rate(
                    self.ranking(descriptor, subset)
                )
        return {sweep: curve for sweep, curve in curves.items() if len(curve) > 1}

    def tolerances(self, descriptor: str, p: float) -> dict[str, float | None]:
        """For each sweep, return the level up to which the recognition rate of `descriptor` exceeds 1 − `p`."""
        return {
            sweep: find_tolerance_level(list(curve), [point.value for point in curve.values()], p)
            for sweep, curve in self.compute_curves(descriptor).items()
        }

    def find_top_confusions(self, descriptor: str, subset: str) -> list[tuple[int, int, int, int]]:
        """Return the most frequent errors as (true class, predicted class, count, position of an example)."""
        ranking = self.ranking(descriptor, subset)
        rows = self._rows_by_subset[subset]
        return [
            (
                true_class,
                predicted_class,
                count,
                int(rows[(ranking.truths == true_class) & (ranking.nearest[:, 0] == predicted_class)][0]),
            )
            for true_class, predicted_class, count in ranking.list_confusions()[:MAX_CONFUSIONS]
        ]

    def write_npz(self, directory: Path) -> None:
        metadata = {key: getattr(self, key) for key in ("symbols", "levels", "notes", "goat")}
        metadata |= {
            "format_version": FORMAT_VERSION,
            "descriptors": list(self.rankings),
            "pictures": list(self.thumbnails),
        }
        arrays: dict[str, Any] = {
            key: [getattr(ranking, key) for ranking in self.rankings.values()] for key in RANKING_COLUMNS
        }
        arrays |= {"about": json.dumps(metadata), "subsets": self.subsets, "pictures": list(self.thumbnails.values())}
        with open_atomic_path(directory / STUDY_FILE) as partial, partial.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @cached_property
    def _rows_by_subset(self) -> dict[str, Array]:
        return {subset: np.flatnonzero(self.subsets == index) for index, subset in enumerate(self.levels)}


def is_descriptor_study(source: object) -> bool:
    return isinstance(source, DescriptorStudy) or (
        isinstance(source, str | os.PathLike) and Path(source, STUDY_FILE).is_file()
    )


def open_study(folder: str | os.PathLike[str] | DescriptorStudy) -> DescriptorStudy:
    """Load the study that `characterise` wrote to the directory `folder`."""
    if isinstance(folder, DescriptorStudy):
        return folder
    path = Path(folder, STUDY_FILE)
    try:
        with path.open("rb") as file, np.load(file) as stored:
            metadata = json.loads(stored["about"].item())
            validate_format_version(metadata["format_version"], FORMAT_VERSION, path)
            ranking_columns = zip(metadata["descriptors"], *(stored[key] for key in RANKING_COLUMNS), strict=True)
            rankings = {
                name: Ranking(len(metadata["symbols"]), **dict(zip(RANKING_COLUMNS, arrays, strict=True)))
                for name, *arrays in ranking_columns
            }
            thumbnails = dict(zip(metadata["pictures"], stored["pictures"], strict=True))
            return DescriptorStudy(
                symbols=metadata["symbols"],
                levels=metadata["levels"],
                subsets=stored["subsets"],
                rankings=rankings,
                notes=metadata["notes"],
                thumbnails=thumbnails,
                goat=metadata["goat"],
            )
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, BadZipFile, DamagedData) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({cause}); `foxing descriptors` recreates it") from error


def _estimate_recognition_rate(ranking: Ranking) -> Estimate:
    sample_counts = ranking.count_per_model(ranking.truths)
    correct_counts = ranking.count_per_model(ranking.truths[ranking.ranks == 1])
    classes = np.flatnonzero((sample_counts > 0) & (sample_counts < sample_counts.sum()))
    jackknife_values = (correct_counts.sum() - correct_counts[classes]) / (sample_counts.sum() - sample_counts[classes])
    return Estimate(
        ranking.recognition_rate(), dict(zip(classes.tolist(), jackknife_values.tolist(), strict=True)), (0, 1)
    )
