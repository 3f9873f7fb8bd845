"""Browse a dataset in the browser, with its ground truth overlaid."""

import argparse

from foxing.cli import print_result
from foxing_eval.cli.options import add_server_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset; of a competition, DIR/public or DIR/private/PHASE")
    add_server_options(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset import open_dataset
    from foxing_eval.web import Viewer, serve_until_interrupted

    site = Viewer(open_dataset(options.dataset)).create_site()
    serve_until_interrupted(
        site, options.port, options.browse, lambda url: print_result(options, {"url": url}, f"{url} (Ctrl-C stops it)")
    )
    return 0
