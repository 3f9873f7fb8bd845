"""List the recipes, sources, degradations and other plug-ins, or the parameters of one."""

import argparse
import json
import shutil
import textwrap
from dataclasses import asdict
from inspect import cleandoc
from typing import TYPE_CHECKING, Any

from foxing.cli.terminal import format_columns, print_result
from foxing.core import InputError, suggest_name

if TYPE_CHECKING:
    from foxing.core import Parameters

_CONFIGURABLE_PLUGIN_TYPES = ("degradation", "source", "task", "system", "descriptor")
_SECTIONS = {
    "To generate datasets": ("recipes", "sources", "degradations", "sheets", "exporters"),
    "To evaluate systems": ("tasks", "systems", "descriptors"),
}
_TITLES = tuple(title for titles in _SECTIONS.values() for title in titles)
_DEGRADATION_STAGES = ("ink", "paper", "geometry", "capture")
"""The subpackages of `foxing.degrade`, in the order in which they affect a real page."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a group, such as sheets; one plug-in; or scene.toml")
    parser.add_argument("--schema", action="store_true", help="print the JSON Schema of a recipe")


def run_command(options: argparse.Namespace) -> int:
    from foxing.core import Registry

    if options.schema:
        from foxing.recipes import build_recipe_schema

        print(json.dumps(build_recipe_schema(), indent=1))
        return 0
    if options.name == "scene.toml":
        from foxing.ontology import GroupKeys, PieceKeys, SceneKeys

        return _print_parameters(options, "scene.toml", SceneKeys, GroupKeys, PieceKeys)
    for registry in map(Registry[Any], _CONFIGURABLE_PLUGIN_TYPES):
        if options.name in registry.list_names() and hasattr(registry[options.name], "model_fields"):
            return _print_parameters(options, options.name, registry[options.name])
    groups = {title: _summarize_group(title) for title in ([options.name] if options.name in _TITLES else _TITLES)}
    if options.name and options.name not in _TITLES:
        known_names = [*groups, *(name for group in groups.values() for name in group)]
        groups = {
            title: {options.name: group[options.name]} for title, group in groups.items() if options.name in group
        }
        if not groups:
            raise InputError(f"there is nothing called {options.name!r}; {suggest_name(options.name, known_names)}")
    text = _format_groups(groups)
    print_result(options, groups, text)
    return 0


def _format_groups(groups: dict[str, dict[str, str]]) -> str:
    """`groups` has the summary of each entry, by group title and name. A complete listing gets section headings."""
    blocks = []
    for heading, titles in _SECTIONS.items():
        if len(groups) == len(_TITLES):
            blocks.append(f"{heading}\n{'=' * len(heading)}")
        for title in (title for title in titles if title in groups):
            tables = _split_by_stage(groups[title]) if title == "degradations" else {title: groups[title]}
            blocks += [
                f"{caption}\n{textwrap.indent(format_columns(list(summaries.items())), '  ')}"
                for caption, summaries in tables.items()
            ]
    return "\n\n".join(blocks)


def _split_by_stage(summaries: dict[str, str]) -> dict[str, dict[str, str]]:
    """Group the `summaries` of degradations by their subpackage. Those of other distributions come last."""
    from foxing.degrade import DEGRADATIONS

    stages: dict[str, dict[str, str]] = {stage: {} for stage in (*_DEGRADATION_STAGES, "other")}
    for name, summary in summaries.items():
        module = DEGRADATIONS[name].__module__
        stage = next((stage for stage in _DEGRADATION_STAGES if module.startswith(f"foxing.degrade.{stage}.")), "other")
        stages[stage][name] = summary
    return {f"degradations: {stage}": entries for stage, entries in stages.items() if entries}


def _summarize_group(title: str) -> dict[str, str]:
    """Return a one-line summary of each entry of the group `title`."""
    from foxing.core import Registry, get_plugin_summary
    from foxing.formats import read_toml
    from foxing.recipes import find_built_in_recipes
    from foxing.rendering import load_catalogue

    if title == "recipes":
        return {name: read_toml(path)["description"] for name, path in find_built_in_recipes().items()}
    if title == "sheets":
        return {name: kind.description for name, kind in load_catalogue().items()}
    return {
        name: get_plugin_summary(plugin)
        for name, plugin in Registry[Any](title.removesuffix("s")).load_plugins().items()
    }


def _print_parameters(options: argparse.Namespace, name: str, *models: "type[Parameters]") -> int:
    from foxing.recipes import describe_keys

    parts = list[str]()
    width = min(shutil.get_terminal_size().columns, 110)
    for model in models:
        parts += [textwrap.fill(paragraph, width) + "\n" for paragraph in cleandoc(model.__doc__ or "").split("\n\n")]
        for key in describe_keys(model):
            parts.append(f"{key.name}  ({key.takes}{f'; {key.default}' if key.default else ''})")
            parts.append(textwrap.fill(key.meaning, width, initial_indent="    ", subsequent_indent="    "))
        parts.append("")
    if metrics := getattr(models[0], "measures", None):
        parts.append(textwrap.fill(f"Metrics: {', '.join(metrics)}", width))
    keys = [asdict(key) for model in models for key in describe_keys(model)]
    print_result(options, {"name": name, "parameters": keys}, "\n".join(parts).rstrip())
    return 0
