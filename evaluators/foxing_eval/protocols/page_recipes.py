"""Converts scans, datasets and recipes into one recipe for each page, whose last sample is that page."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from foxing.core import Plugin
from foxing.formats import MANIFEST
from foxing.recipes import find_built_in_recipes, load_recipe, select_source_for_path
from foxing.sources import build_scan_inventory, is_column_dataset
from foxing_eval.harness import open_data


def iterate_page_recipes(
    pages: Sequence[str | os.PathLike[str]], max_count: int, seed: int
) -> Iterator[dict[str, Any]]:
    """Yield a recipe without steps for each page. Paths in the recipes are `Path` objects.

    Args:
        pages: Scans, directories, datasets or recipes. If it is empty, typeset pages are used.
        max_count: The number of pages to take from each generative source.
        seed: The seed of the first recipe.
    """
    for page_source in pages or [""]:
        for source, count, seed_offset in _iterate_page_sources(page_source, max_count):
            yield {"count": count, "seed": seed + seed_offset, "splits": {"test": 1}, "source": source}


def _iterate_page_sources(
    page_source: str | os.PathLike[str], max_count: int
) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Yield each page's source, the sample count that reaches the page, and its seed offset."""
    path = Path(page_source)
    if generative_source := _find_generative_source(path) if page_source else {"kind": "typeset"}:
        yield from ((generative_source, 1, seed_offset) for seed_offset in range(max_count))
    elif (path / MANIFEST).is_file() or is_column_dataset(path):
        data = open_data(path)
        ids = data.select_split("test" if "test" in data.splits else "all").iter_ids()
        yield from (({"kind": "dataset", "path": path, "only": name}, 1, 0) for name in ids)
    else:
        counts = Counter[Path]()
        for image in (
            item.content.files.image for item in build_scan_inventory([path], {}, near_duplicates=False).items
        ):
            counts[image] += 1
            yield {"kind": "scans", "path": image}, counts[image], 0


def _find_generative_source(path: Path) -> dict[str, Any] | None:
    """Return the source for a recipe, text or domain, which yields a different page for each seed; else None."""
    kind, key = select_source_for_path(path)
    if kind not in ("scans", "dataset"):
        return {"kind": kind, key: path}
    if path.suffix != ".toml" and (path.exists() or str(path) not in find_built_in_recipes()):
        return None
    source = load_recipe(path).source
    return {
        "kind": source.plugin_class.name,
        **source.raw_values,
        **resolve_path_parameters(source.create_boundary_instances()[0]),
    }


def resolve_path_parameters(plugin: Plugin) -> dict[str, Any]:
    """Return the resolved path parameters of `plugin`. The name of a built-in resource stays a name."""

    def resolve_path(value: Any) -> Any:
        return [*map(resolve_path, value)] if isinstance(value, tuple) else value if value.exists() else value.name

    values = {key: getattr(plugin, key) for key in plugin.model_fields_set}
    tuples = {key: value if isinstance(value, tuple) else (value,) for key, value in values.items()}
    return {
        key: resolve_path(values[key]) for key, entries in tuples.items() if entries and isinstance(entries[0], Path)
    }
