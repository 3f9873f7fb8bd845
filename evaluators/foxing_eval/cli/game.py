"""Play "real or synthetic?" in the browser: pick the synthetic one of four crops."""

import argparse
import sys
from pathlib import Path

from foxing.cli import print_result
from foxing_eval.cli.options import add_server_options
from foxing_eval.cli.realism import add_real_and_synthetic_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_real_and_synthetic_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("answers.jsonl"),
        metavar="FILE",
        help="the file to which responses are appended (default: answers.jsonl)",
    )
    add_server_options(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.runtime import check_not_reserved
    from foxing_eval.web import Game, serve_until_interrupted

    check_not_reserved(options.out)
    game = Game(options.real, options.synthetic, options.out, options.count)
    url_stream = sys.stderr if options.json else sys.stdout
    serve_until_interrupted(
        game.create_site(), options.port, options.browse, lambda url: print(f"{url} (Ctrl-C stops it)", file=url_stream)
    )
    score = game.answers.compute_score()
    print_result(options, score, f"\n{score['says']}")
    return 0
