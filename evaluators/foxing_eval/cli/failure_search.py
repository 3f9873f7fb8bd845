"""Find the mildest degradation under which a system fails, and write the image and its recipe."""

import argparse
import sys
from contextlib import redirect_stdout

from foxing.cli import parse_non_negative_int, parse_positive_int, print_result, show_progress
from foxing_eval.cli.options import add_measure_option, add_system_options, add_task_option, parse_number_or_percentage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pages",
        nargs="*",
        metavar="PAGES",
        help="scans with their ground truth, directories, a dataset or a recipe (default: typeset pages)",
    )
    add_system_options(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new directory")
    parser.add_argument(
        "--threshold",
        type=parse_number_or_percentage,
        metavar="X",
        help="a score worse than this is a failure (default: an error of 10%%)",
    )
    add_task_option(parser)
    add_measure_option(parser)
    parser.add_argument(
        "--with",
        dest="steps",
        action="append",
        default=[],
        metavar="NAME:KEY=VALUE,...",
        help="a degradation to try; repeat it for more (default: all)",
    )
    parser.add_argument(
        "--count", type=parse_positive_int, default=3, metavar="N", help="how many of the pages to try (default: 3)"
    )
    parser.add_argument(
        "--seed",
        type=parse_non_negative_int,
        default=0,
        metavar="S",
        help="the seed of the degradations and the typeset pages (default: 0)",
    )


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.protocols.failure_search import find_break

    forwarded_options = {
        name: getattr(options, name)
        for name in ("task", "measure", "steps", "count", "seed", "out", "workers", "timeout")
    }
    with show_progress("trials") as progress, redirect_stdout(sys.stderr):
        result = find_break(options.system, options.pages, options.threshold, progress=progress, **forwarded_options)
    if not result:
        print_result(
            options,
            {"steps": None},
            "no degradation up to level 5 made it fail; try more pages, or a stricter threshold",
        )
        return 1
    degradations = ", then ".join(f"{step['model']} at level {step['level']:g}" for step in result.recipe["steps"])
    outcome = result.failure or f"{result.measure} goes from {result.clean:.4g} to {result.damaged:.4g}"
    output_summary = f"{options.out}: broken.png, clean.png and recipe.toml, after {result.trials} trials"
    print_result(options, result.to_dict() | {"out": options.out}, f"{degradations}: {outcome}\n{output_summary}")
    return 0
