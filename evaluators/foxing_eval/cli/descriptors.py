"""Rank clean symbol models by their distance from noisy symbols, and report each descriptor's confusions."""

import argparse
import sys
from contextlib import redirect_stdout

from foxing.cli import add_workers_option, parse_positive_int, print_result, show_progress
from foxing_eval.cli.options import parse_number_or_percentage

_FORWARDED_OPTIONS = ("models", "label", "split", "ranks", "goat", "out", "overwrite", "workers")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset of symbols, or any labelled images")
    parser.add_argument(
        "--features",
        action="append",
        metavar="D",
        help="a descriptor, as NAME, NAME:KEY=VALUE,... or file.py:name; may be repeated "
        "(default: art and shape_context)",
    )
    parser.add_argument(
        "--distance",
        action="append",
        metavar="D",
        help="such as cosine, or file.py:name; for all, or one for each",
    )
    parser.add_argument(
        "--models", metavar="DIR", help="a clean image named after each class (default: the dataset's own)"
    )
    parser.add_argument("--label", metavar="NAME", help="the label that names the model, where there are several")
    parser.add_argument("--split", default="all", metavar="NAME", help="a split, or all (the default)")
    parser.add_argument(
        "--ranks",
        type=parse_positive_int,
        default=10,
        metavar="K",
        help="keep confusions up to this rank (default: 10)",
    )
    parser.add_argument(
        "--goat",
        type=parse_number_or_percentage,
        metavar="DISTANCE",
        help="the distance above which a sample matches no model (default: 3 times a subset's median)",
    )
    parser.add_argument("--out", metavar="STUDY", help="a directory for the study, for `foxing report`")
    parser.add_argument("--overwrite", action="store_true", help="replace the study in STUDY")
    add_workers_option(parser, "each core for built-in descriptors, 1 for your own")


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.protocols.descriptors import characterise
    from foxing_eval.reports import descriptors

    forwarded_options = {name: getattr(options, name) for name in _FORWARDED_OPTIONS}
    descriptor_names = options.features or ["art", "shape_context"]
    with show_progress("describing") as progress, redirect_stdout(sys.stderr):
        study = characterise(
            options.dataset, descriptor_names, options.distance, progress=progress, **forwarded_options
        )
    print_result(options, descriptors.to_dict(study), descriptors.format_text(study))
    return int(any(ranking.failures == len(ranking.ranks) for ranking in study.rankings.values()))
