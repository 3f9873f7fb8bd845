"""Write a commented recipe to start from; with --ontology, a scene.toml too."""

import argparse
import json
import os
import re
import shlex
from pathlib import Path

from foxing.cli.terminal import print_result
from foxing.core import InputError, WorkError

_SOURCE_TABLE_PATTERN = re.compile(r"(#.*\n)*\[source\]\n(.+\n)*")
_SCENES_RECIPE_TEMPLATE = """count = 1000
splits = {{ train = 0.6, validation = 0.2, test = 0.2 }}

# `foxing list scenes` shows the other keys.
[source]
kind = "scenes"
domain = {}
# classes = ["SomeClass", "Another and not SomeClass"]  # the classes to generate; default: any scene
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    exclusive_options = parser.add_mutually_exclusive_group()
    parser.add_argument(
        "path", nargs="?", type=Path, default="recipe.toml", metavar="FILE", help="the recipe (default: recipe.toml)"
    )
    exclusive_options.add_argument(
        "--input", type=Path, metavar="PATH", help="your own input: scans, a PDF, or a .txt or .md file"
    )
    exclusive_options.add_argument(
        "--ontology", type=Path, metavar="FILE", help="an OWL file; scene.toml is written beside the recipe"
    )
    parser.add_argument(
        "--root", metavar="CLASS", help="with --ontology, the class of a whole scene (default: inferred)"
    )
    parser.add_argument(
        "--icons", type=Path, metavar="DIR", help="with --ontology, SVG and PNG files named after its classes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the recipe, and scene.toml")


def run_command(options: argparse.Namespace) -> int:
    from foxing.runtime import check_output_file, write_file_atomically

    if (options.root or options.icons) and not options.ontology:
        raise InputError("--root and --icons require --ontology")
    texts = (
        _render_scene_files(options)
        if options.ontology
        else {options.path: _render_recipe(options.path, options.input)}
    )
    for path in texts:
        if path.is_dir():
            raise InputError(f"{path}: is a directory; name the file to write, as in {path / 'recipe.toml'}")
        check_output_file(path, options.overwrite)
    for path, text in texts.items():
        write_file_atomically(path, text)
    names = [str(path) for path in texts]
    if options.ontology:
        _validate_scene(Path(names[0]))
    print_result(
        options, {"out": names}, f"wrote {' and '.join(names)}; see it with `foxing preview {shlex.quote(names[-1])}`"
    )
    return 0


def _render_scene_files(options: argparse.Namespace) -> dict[Path, str]:
    """Return the text of scene.toml and of the recipe, by path."""
    from foxing.ontology import SCENE_FILE
    from foxing.runtime import expand_paths
    from foxing.scenes import generate_scene_template

    scene = options.path.parent / SCENE_FILE
    icons = [
        _format_relative_path(scene, icon)
        for icon in expand_paths([options.icons] if options.icons else [], (".svg", ".png"))
    ]
    return {
        scene: generate_scene_template(
            options.ontology, _format_relative_path(scene, options.ontology), options.root, icons
        ),
        scene.with_name("recipe.toml") if options.path == scene else options.path: _SCENES_RECIPE_TEMPLATE.format(
            '"."'
        ),
    }


def _validate_scene(scene: Path) -> None:
    from foxing.sources import Scenes

    try:
        Scenes(domain=scene).inventory()
    except InputError as error:
        raise WorkError(
            f"{scene} and the recipe are written, but cannot be rendered until you fix this: {error}"
        ) from None


def _render_recipe(path: Path, input_path: Path | None) -> str:
    from foxing.recipes import find_built_in_recipes, select_source_for_path

    text = find_built_in_recipes()["archive"].read_text(encoding="utf-8")
    if not input_path:
        return text
    if not input_path.exists():
        raise InputError(f"{input_path}: no such file or directory")
    (kind, key) = select_source_for_path(input_path)
    quoted = json.dumps(_format_relative_path(path, input_path), ensure_ascii=False)
    source = f'# `foxing list {kind}` shows the other keys.\n[source]\nkind = "{kind}"\n{key} = {quoted}\n'
    source += "colour = true\n" if kind == "typeset" else ""
    return (
        _SCENES_RECIPE_TEMPLATE.format(quoted)
        if kind == "scenes"
        else _SOURCE_TABLE_PATTERN.sub(lambda _: source, text)
    )


def _format_relative_path(file: Path, target: Path) -> str:
    """Return the path by which `file` refers to `target`."""
    return (target if target.is_absolute() else Path(os.path.relpath(target, file.parent.resolve()))).as_posix()
