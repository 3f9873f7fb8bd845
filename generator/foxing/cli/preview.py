"""Render a contact sheet of a recipe's samples, or of a dataset's."""

import argparse
from pathlib import Path

from foxing.cli.terminal import add_recipe_options, parse_positive_int, print_result, show_progress
from foxing.core import InputError

_MAX_SAMPLE_COUNT = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE_OR_DIR", help="a TOML file, a built-in name or a dataset's directory")
    parser.add_argument("--out", type=Path, default=Path("preview.png"), metavar="FILE", help="default: preview.png")
    parser.add_argument(
        "--count", type=parse_positive_int, default=12, metavar="N", help=f"default: 12; at most {_MAX_SAMPLE_COUNT}"
    )
    parser.add_argument("--truth", action="store_true", help="overlay the blocks, lines, words and objects")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE even if it is not a contact sheet")
    add_recipe_options(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset import (
        render_contact_sheet,
        save_contact_sheet,
        select_evenly_spaced_indexes,
        validate_contact_sheet_path,
    )
    from foxing.formats import MANIFEST
    from foxing.recipes import find_built_in_recipes

    validate_contact_sheet_path(options.out, options.overwrite)
    if options.count > _MAX_SAMPLE_COUNT:
        raise InputError(f"--count: at most {_MAX_SAMPLE_COUNT}")
    directory = Path(options.recipe)
    with show_progress("drawing"):
        if (directory / MANIFEST).exists() or (directory.is_dir() and options.recipe not in find_built_in_recipes()):
            from foxing.dataset import open_dataset

            if options.input or options.seed is not None:
                raise InputError("--input and --seed apply to a recipe, not to a finished dataset")
            dataset = open_dataset(directory)
            samples = (dataset[index] for index in select_evenly_spaced_indexes(len(dataset), options.count))
        else:
            from foxing.recipes.stream import stream

            sample_stream = stream(
                options.recipe, split="all", count=options.count, seed=options.seed, input=options.input
            )
            samples = (sample_stream[index] for index in range(len(sample_stream)))
        sheet = render_contact_sheet(samples, show_ground_truth=options.truth)
    save_contact_sheet(sheet, options.out, options.overwrite)
    print_result(options, {"out": str(options.out)}, str(options.out))
    return 0
