"""Shared by the commands: common options, results on standard output and progress on standard error."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of 1 or more")
    return int(text)


def parse_non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of 0 or more")
    return int(text)


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", metavar="PATH", help="your own input: scans, a PDF, text, MusicXML, a dataset or a domain"
    )
    parser.add_argument("--seed", type=parse_non_negative_int, metavar="S", help="overrides the recipe's seed")


def add_workers_option(parser: argparse.ArgumentParser, default: str = "one for each core") -> None:
    parser.add_argument(
        "--workers", type=parse_positive_int, metavar="N", help=f"the number of processes (default: {default})"
    )


def print_result(options: argparse.Namespace, result: object, text: str) -> None:
    """Print `result` as JSON if `options.json` is set, and `text` otherwise."""
    print(json.dumps(result, indent=1, allow_nan=False) if options.json else text)


def format_columns(rows: Sequence[Sequence[str]], right_from: int = 99) -> str:
    """Return `rows` as aligned columns. Those from the index `right_from` on are right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = (
        "  ".join(
            cell.rjust(widths[index]) if index >= right_from else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in aligned)


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a progress callback, labelled `description`: a bar on a terminal, or else a line every ten seconds."""
    if not sys.stderr.isatty():
        last_log_time = time.monotonic()

        def log_progress(done: int, total: int) -> None:
            nonlocal last_log_time
            if time.monotonic() - last_log_time > 10:
                print(f"{description}: {done}/{total}", file=sys.stderr)
                last_log_time = time.monotonic()

        yield log_progress
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
