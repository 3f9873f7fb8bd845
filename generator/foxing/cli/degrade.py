"""Degrade image files, and write their annotations beside the results, in the same format."""

import argparse
from pathlib import Path

from foxing.cli.terminal import add_workers_option, parse_non_negative_int, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="images, PDFs, or directories of them")
    parser.add_argument(
        "--with",
        dest="steps",
        action="append",
        required=True,
        metavar="NAME:KEY=VALUE,...",
        help="a degradation and its parameters; repeat it for more steps. 1..3 is a range, and a+b is a list",
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the output directory")
    parser.add_argument("--seed", type=parse_non_negative_int, default=0, metavar="S", help="default: 0")
    parser.add_argument("--dpi", type=float, default=300, help="the resolution of a PDF's pages (default: 300)")
    parser.add_argument("--ocr-layer", action="store_true", help="use a scanned PDF's OCR layer as ground truth")
    parser.add_argument("--overwrite", action="store_true", help="replace previous results in DIR")
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.core import parse_shorthand
    from foxing.recipes import Pipeline, degrade_files

    pipeline = Pipeline({**values, "model": name} for name, values in map(parse_shorthand, options.steps))
    with show_progress("degrading") as progress:
        forwarded_options = {
            name: getattr(options, name) for name in ("seed", "overwrite", "workers", "dpi", "ocr_layer")
        }
        written = degrade_files(options.images, pipeline, options.out, progress=progress, **forwarded_options)
    print_result(options, {"images": [str(path) for path in written]}, f"{options.out}: {len(written)} image(s)")
    return 0
