"""The options that the evaluators' commands share."""

import argparse
import math
from typing import TYPE_CHECKING

from foxing.cli import parse_non_negative_int, print_result

if TYPE_CHECKING:
    from foxing_eval.harness import Run


def parse_number_or_percentage(text: str) -> float:
    """Parse `text` such as `0.05` or `5%`."""
    try:
        if math.isfinite(value := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.05 or 5%")


def parse_column_roles(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=NAME,..., as in image=scan,text=truth")
    return {role.strip(): name.strip() for role, _, name in pairs}


def add_system_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--system",
        required=True,
        metavar="S",
        help='NAME, NAME:KEY=VALUE,..., file.py:name, module:name or "program {image}". A program fails a sample '
        "if it prints over 16 MB of text, or writes over 16 MB plus 32 bytes for each input pixel",
    )
    parser.add_argument(
        "--timeout", type=float, default=300.0, metavar="SECONDS", help="for each sample (default: 300)"
    )
    parser.add_argument(
        "--workers",
        type=parse_non_negative_int,
        metavar="N",
        help="processes (default: each core for built-in systems and commands, 1 for your own code); "
        "0 runs it in foxing's own process",
    )


def add_task_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--task", metavar="T", help="NAME or NAME:KEY=VALUE,... (default: inferred from the system or the ground truth)"
    )


def add_measure_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--measure", metavar="M", help="the metric to use, from `foxing list TASK` (default: the task's primary metric)"
    )


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=parse_non_negative_int,
        default=0,
        metavar="N",
        help="the port to serve on (default: any free port)",
    )
    parser.add_argument("--no-browser", dest="browse", action="store_false", help="only print the URL")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_task_option(parser)
    parser.add_argument("--split", metavar="NAME", help="a split, or all (default: test, where there is one)")
    parser.add_argument(
        "--columns",
        type=parse_column_roles,
        metavar="ROLE=NAME,...",
        help="a dataset's columns, or a directory's subdirectories of masks",
    )
    parser.add_argument("--out", metavar="RUN", help="a directory for the predictions and scores")
    parser.add_argument("--name", help="the system's name in reports")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in RUN")


RUN_OPTIONS = ("task", "split", "columns", "out", "name", "overwrite", "workers")


def print_run(options: argparse.Namespace, run: "Run") -> int:
    """Print the scores of `run`, and return the exit code: 1 if every sample failed."""
    from foxing_eval.reports import format_run_table

    print_result(options, run.to_dict(), format_run_table(run))
    return 1 if run.failures == run.samples else 0
