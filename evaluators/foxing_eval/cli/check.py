"""Fail if a run has regressed from its baseline, or if the comparison is inconclusive."""

import argparse
from pathlib import Path

from foxing.cli import print_result
from foxing_eval.cli.options import add_measure_option, parse_number_or_percentage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a directory that `evaluate` or `score` wrote")
    parser.add_argument(
        "--baseline", required=True, type=Path, metavar="FILE", help="a file that --update wrote, or another run"
    )
    parser.add_argument(
        "--tolerance",
        type=parse_number_or_percentage,
        default=0.01,
        metavar="DELTA",
        help="the regression allowed in any subset (default: 1%%, or 0.01)",
    )
    parser.add_argument(
        "--detect",
        type=parse_number_or_percentage,
        metavar="DELTA",
        help="pass only if a regression of this size would have been detected",
    )
    add_measure_option(parser)
    parser.add_argument(
        "--save", type=Path, metavar="DIR", help="for the images with the largest regressions (default: RUN/worse)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="let --save replace files in a directory that has other content"
    )
    parser.add_argument("--update", action="store_true", help="make this run the baseline")


def run_command(options: argparse.Namespace) -> int:
    from foxing.runtime import check_not_reserved, reserve_output_directory
    from foxing_eval.protocols.baseline import update_baseline
    from foxing_eval.protocols.regression_check import check
    from foxing_eval.reports import format_check_result

    if options.update:
        check_not_reserved(options.baseline)
        update_baseline(options.run, options.baseline, options.measure)
        print_result(options, {"status": "updated", "baseline": str(options.baseline)}, f"{options.baseline}: updated")
        return 0
    if options.save:
        reserve_output_directory(options.save, "check", options.overwrite)
    forwarded_options = {
        "measure": options.measure,
        "detect": options.detect,
        "save": options.save or options.run / "worse",
    }
    verdict = check(options.run, options.baseline, options.tolerance, **forwarded_options)
    print_result(options, verdict.to_dict(), format_check_result(verdict))
    return 0 if verdict.passed else 1
