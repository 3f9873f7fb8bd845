"""Generate a dataset from a recipe. A repeated run resumes."""

import argparse
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext

from foxing.cli.terminal import add_recipe_options, add_workers_option, parse_positive_int, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="a TOML file, or a built-in name such as archive")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new directory or one to resume; or an fsspec URL"
    )
    parser.add_argument(
        "--count", type=parse_positive_int, metavar="N", help="the total number of samples, over all subsets and splits"
    )
    add_recipe_options(parser)
    add_workers_option(parser)
    add_scheduler_option(parser)


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="the scheduler of a Dask cluster to run on, as in tcp://head:8786"
    )


def open_executor(options: argparse.Namespace) -> AbstractContextManager[Executor | None]:
    """Return a context manager for the Dask executor at `options.scheduler`, or for None if that is not set."""
    from foxing.cluster import connected

    return connected(options.scheduler) if options.scheduler else nullcontext()


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset import generate

    with open_executor(options) as executor, show_progress("generating") as progress:
        forwarded_options = {name: getattr(options, name) for name in ("count", "seed", "input", "workers")}
        dataset = generate(options.recipe, options.out, executor=executor, progress=progress, **forwarded_options)
    splits = {split: len(dataset.where(split)) for split in dataset.splits}

    split_summary = ", ".join(f"{row_count} {split}" for split, row_count in splits.items())
    byte_count = sum(shard.size for shard in dataset.shards)
    print_result(
        options,
        {"out": options.out, "count": len(dataset), "splits": splits, "subsets": dataset.subsets, "bytes": byte_count},
        f"{options.out}: {len(dataset)} samples ({split_summary}) "
        f"in {len(dataset.subsets)} subset(s), {byte_count / 1e6:.1f} MB",
    )
    return 0
