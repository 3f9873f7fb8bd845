"""Score predictions that were written elsewhere, or score a run again."""

import argparse

from foxing.cli import add_workers_option, show_progress
from foxing_eval.cli.options import RUN_OPTIONS, add_run_options, print_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", metavar="DIR", help="as for evaluate; or a run, to score it again on its own dataset"
    )
    parser.add_argument(
        "--predictions", metavar="PATH", help="a directory of files named by id, CSV, JSON Lines, COCO JSON, or a run"
    )
    parser.add_argument(
        "--coco", metavar="FILE", help="the COCO file that numbers the images and categories of COCO results"
    )
    add_run_options(parser)
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.harness.score import score

    dataset = options.dataset if options.predictions else None
    predictions = options.predictions or options.dataset
    with show_progress("scoring") as progress:
        result = score(
            dataset, predictions, progress=progress, **{name: getattr(options, name) for name in (*RUN_OPTIONS, "coco")}
        )
    return print_run(options, result)
