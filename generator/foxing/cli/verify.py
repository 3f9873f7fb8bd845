"""Verify a dataset's hashes and consistency."""

import argparse

from foxing.cli.terminal import add_workers_option, parse_positive_int, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset's directory")
    parser.add_argument(
        "--reasoner",
        nargs="?",
        type=parse_positive_int,
        const=12,
        default=0,
        metavar="N",
        help="have HermiT validate the labels of N scenes (default: 12); needs the reasoner extra",
    )
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset.verify import verify

    with show_progress("verifying") as progress:
        errors = verify(options.dataset, progress, options.reasoner, options.workers)
    print_result(
        options,
        {"ok": not errors, "faults": errors},
        "\n".join(errors) or f"{options.dataset}: sound{', and HermiT agrees' * bool(options.reasoner)}",
    )
    return 1 if errors else 0
