"""Finds the categories of a dataset: the object classes of its scenes, or else its region kinds."""

from collections.abc import Sequence
from dataclasses import dataclass

from foxing.core import InputError, RegionKind, suggest_name
from foxing.dataset import Dataset, load_scene_ground_truth
from foxing.formats import PAGE_KINDS


@dataclass(frozen=True)
class Categories:
    available: list[str]
    default: list[str]
    """The available categories, except glyphs and the regions that degradations added."""
    requested: list[str]
    """The user's selection, without duplicates."""


def find_categories(dataset: Dataset, kinds: Sequence[str], *, require_regions: bool) -> Categories:
    """Return the categories of `dataset`.

    Raises `InputError` if one of the requested `kinds` is not available, or if none is and `require_regions` is set.
    """
    available, default = _list_categories(dataset) if "regions" in dataset.columns else ([], [])
    if unknown := [kind for kind in kinds if kind not in available]:
        raise InputError(f"kinds: the dataset has no {unknown[0]!r}; {suggest_name(unknown[0], available)}")
    if require_regions and not available:
        raise InputError(f"{dataset.directory}: has no regions to export; its sources had none. Try the format 'files'")
    return Categories(available, default, requested=list(dict.fromkeys(kinds)))


def _list_categories(dataset: Dataset) -> tuple[list[str], list[str]]:
    """Return the available categories and the default ones."""
    if dataset.relabel:
        domain = load_scene_ground_truth(dataset, "this export").domain
        names = [piece.name for piece in domain.pieces.values() if piece.number]
        return names, names
    all_kinds = set[str]()
    kinds_with_ids = set[str]()  # the regions that degradations add have no ids
    kind_columns = dataset.read_column("regions.list.element.kind")
    id_columns = dataset.read_column("regions.list.element.id")
    for kind_column, id_column in zip(kind_columns, id_columns, strict=True):
        kinds = kind_column.flatten().field("kind")
        all_kinds.update(kinds.unique().to_pylist())
        kinds_with_ids.update(kinds.filter(id_column.flatten().field("id").is_valid()).unique().to_pylist())
    # A `RegionKind` is converted, since YAML cannot represent an enum.
    page_kinds = [str(kind) for kind in PAGE_KINDS if kind in all_kinds and kind != RegionKind.GLYPH]
    return sorted(all_kinds), page_kinds + sorted(kinds_with_ids - set(PAGE_KINDS))
