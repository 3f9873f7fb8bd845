"""Compare runs: curves, tables, confusions and the worst samples."""

import argparse

from foxing.cli import parse_non_negative_int
from foxing_eval.cli.options import add_measure_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="runs on the same samples, or a `descriptors` or `feedback` study"
    )
    parser.add_argument("--out", metavar="FILE", help="an .html, .json, .csv or .md file (default: report.html)")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE even if it is not a report")
    parser.add_argument(
        "--format", metavar="F", help="html, json, csv, markdown, or samples (CSV by sample); printed, unless --out"
    )
    add_measure_option(parser)
    parser.add_argument(
        "--reference", metavar="RUN", help="the run that the others are compared with (default: the first)"
    )
    parser.add_argument(
        "--worst",
        type=parse_non_negative_int,
        default=8,
        metavar="N",
        help="samples to show for each system (default: 8)",
    )


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.reports import report

    output_format = options.format or ("json" if options.json and not options.out else None)
    output_path = options.out or (None if output_format else "report.html")
    forwarded_options = {name: getattr(options, name) for name in ("measure", "reference", "worst", "overwrite")}
    text = report(options.runs, output_path, format=output_format, **forwarded_options)
    if output_path and options.json:
        text = report(options.runs, format="json", measure=options.measure, reference=options.reference)
    print(output_path if output_path and not options.json else text.rstrip("\n"))
    return 0
