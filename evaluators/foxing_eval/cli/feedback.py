"""Evaluate interactive clusterers with a simulated user: V-measure by round and by click."""

import argparse
import sys
from contextlib import redirect_stdout

from foxing.cli import parse_non_negative_int, parse_positive_int, print_result, show_progress
from foxing_eval.cli.cluster import FEATURES_HELP
from foxing_eval.cli.options import parse_number_or_percentage

_FORWARDED_OPTIONS = (
    "features",
    "label",
    "split",
    "rounds",
    "repeats",
    "seed",
    "scenario",
    "mistakes",
    "clusters",
    "out",
)
_ALL_SYSTEMS = (*(f"birch:strategy={strategy}" for strategy in range(1, 7)), "hmrf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset, or labelled images")
    parser.add_argument(
        "--system",
        action="append",
        metavar="S",
        help="birch, hmrf, birch:strategy=N, file.py:name or all; may be repeated (default: birch and hmrf)",
    )
    parser.add_argument("--features", metavar="F", help=FEATURES_HELP)
    parser.add_argument("--label", metavar="NAME", help="the label that holds the classes, where there are several")
    parser.add_argument("--split", default="all", metavar="NAME", help="a split, or all (the default)")
    parser.add_argument(
        "--rounds", type=parse_positive_int, default=50, metavar="N", help="the number of feedback rounds (default: 50)"
    )
    parser.add_argument(
        "--repeats",
        type=parse_positive_int,
        default=3,
        metavar="N",
        help="the number of seeds for each system (default: 3)",
    )
    parser.add_argument(
        "--seed", type=parse_non_negative_int, default=0, metavar="S", help="the first seed (default: 0)"
    )
    parser.add_argument(
        "--scenario",
        type=parse_positive_int,
        default=3,
        metavar="N",
        help="from 1 to 7 (default: 3, ten clusters a round)",
    )
    parser.add_argument(
        "--mistakes",
        type=parse_number_or_percentage,
        default=0.0,
        metavar="FRACTION",
        help="the simulated user's error rate, as 0.05 or 5%%",
    )
    parser.add_argument(
        "--clusters",
        type=parse_positive_int,
        metavar="K",
        help="the number to request (default: the number of classes)",
    )
    parser.add_argument("--out", metavar="STUDY", help="a directory for the study, for `foxing report`")
    parser.add_argument("--overwrite", action="store_true", help="replace the study in STUDY")


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.protocols.feedback_study import study_feedback
    from foxing_eval.reports import feedback

    forwarded_options = {name: getattr(options, name) for name in (*_FORWARDED_OPTIONS, "overwrite")}
    systems = [
        system
        for option_value in options.system or ("birch", "hmrf")
        for system in (_ALL_SYSTEMS if option_value == "all" else [option_value])
    ]
    with show_progress("studying") as progress, redirect_stdout(sys.stderr):
        study = study_feedback(options.dataset, systems, progress=progress, **forwarded_options)
    print_result(options, feedback.to_dict(study), feedback.format_text(study))
    return 0
