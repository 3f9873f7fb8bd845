"""Cluster and label images, or the strokes of pages, in the browser, and export the labels."""

import argparse
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from foxing.cli import parse_positive_int, print_result, show_progress
from foxing.core import InputError
from foxing_eval.cli.options import add_server_options

FEATURES_HELP = (
    "rgsift, pixels, a descriptor, file.py:name, or embeddings in a .npz, .npy or .csv file "
    "(default: rgsift for colour, pixels for grey)"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset, or a directory of images")
    parser.add_argument(
        "--clusters",
        type=parse_positive_int,
        metavar="K",
        help="the initial number (default: 10, or by consensus for strokes)",
    )
    parser.add_argument("--features", metavar="F", help=FEATURES_HELP)
    parser.add_argument("--strokes", action="store_true", help="segment the pages' ink into strokes, and cluster those")
    parser.add_argument(
        "--work",
        metavar="WORK_DIR",
        help="the directory in which each edit is saved (default: DIR-clusters, or DIR-strokes)",
    )
    parser.add_argument(
        "--out", metavar="FILE", help="export the current labels to a .csv or .json file, and open no page"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE")
    add_server_options(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.runtime import check_output_file, write_file_atomically
    from foxing_eval.labelling import format_labels, get_default_work_directory, has_saved_state, open_workspace
    from foxing_eval.web import ClusterPage, serve_until_interrupted

    output_path = options.out and Path(options.out)
    work_directory = options.work or get_default_work_directory(options.dataset, options.strokes)
    if output_path:
        check_output_file(output_path, options.overwrite)
    if output_path and output_path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"{output_path}: end its name with .csv or .json")
    if output_path and not has_saved_state(work_directory):
        raise InputError(f"{work_directory}: holds no labels to export; label first, without --out, or check --work")
    forwarded_options = {name: getattr(options, name) for name in ("features", "clusters", "strokes")}
    with ExitStack() as stack:
        with show_progress("describing") as progress, redirect_stdout(sys.stderr):
            workspace = stack.enter_context(
                open_workspace(options.dataset, work_directory, progress=progress, **forwarded_options)
            )
        if output_path:
            write_file_atomically(output_path, format_labels(workspace, as_json=output_path.suffix.lower() == ".json"))
            label_count = len(workspace.layout.items)
            confirmed_count = int(workspace.layout.state.confirmed[workspace.layout.items].sum())
            result = {"file": str(output_path), "labels": label_count, "confirmed": confirmed_count}
            print_result(
                options,
                result,
                f"{output_path}: {label_count} labels from {work_directory}, {confirmed_count} of them confirmed",
            )
            return 0

        def print_url(url: str) -> None:
            print_result(
                options,
                {"url": url, "work": str(work_directory)},
                f"{url} (Ctrl-C stops it; the work is saved in {work_directory})",
            )

        serve_until_interrupted(ClusterPage(workspace).create_site(), options.port, options.browse, print_url)
    return 0
