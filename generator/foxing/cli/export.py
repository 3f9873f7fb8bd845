"""Write a dataset in another tool's layout."""

import argparse

from foxing.cli.terminal import add_workers_option, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset, or a competition's DIR/public")
    parser.add_argument(
        "--format",
        required=True,
        metavar="F",
        help="page, alto, hocr, files, lines (pairs for Tesseract and kraken), webdataset, coco, yolo, "
        "yolo-segments or pizzaiolo",
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new directory")
    parser.add_argument(
        "--kinds",
        nargs="+",
        default=(),
        metavar="KIND",
        help="the categories (default: a scene's objects, or a page's regions other than glyphs and degradations)",
    )
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.exporters.export import export

    with show_progress("exporting") as progress:
        count = export(options.dataset, options.format, options.out, options.kinds, progress, options.workers)
    print_result(
        options, {"out": options.out, "format": options.format, "samples": count}, f"{options.out}: {count} samples"
    )
    return 0
