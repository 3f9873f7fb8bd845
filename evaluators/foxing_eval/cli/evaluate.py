"""Run a system on a dataset, and print its scores by subset and level. A repeated run resumes."""

import argparse
import sys
from contextlib import redirect_stdout

from foxing.cli import add_scheduler_option, parse_positive_int, show_progress
from foxing_eval.cli.options import RUN_OPTIONS, add_run_options, add_system_options, print_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        metavar="DIR",
        help="foxing's dataset, a directory of images with their ground truth, a `datasets` dataset, or a Hub id",
    )
    add_system_options(parser)
    add_run_options(parser)
    add_scheduler_option(parser)
    parser.add_argument(
        "--batch-size", type=parse_positive_int, metavar="N", help="pass the system batches of this many inputs"
    )
    parser.add_argument(
        "--features", metavar="D", help="for an estimator: a descriptor, as NAME, NAME:KEY=VALUE,... or file.py:name"
    )
    parser.add_argument(
        "--resume", action="store_true", help="resume even if the system's predictions vary between calls"
    )


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.harness.evaluate import evaluate

    forwarded_options = {
        name: getattr(options, name)
        for name in (*RUN_OPTIONS, "scheduler", "timeout", "batch_size", "features", "resume")
    }
    # Keep the system's own output out of the result on standard output.
    with show_progress("evaluating") as progress, redirect_stdout(sys.stderr):
        result = evaluate(options.dataset, options.system, progress=progress, **forwarded_options)
    return print_run(options, result)
