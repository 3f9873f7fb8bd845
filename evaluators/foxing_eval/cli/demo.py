"""Run the whole workflow on built-in inputs: generate a dataset, preview it, score Tesseract, and report."""

import argparse
import sys
from pathlib import Path

from foxing.cli import add_workers_option, parse_positive_int, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("demo"),
        metavar="DIR",
        help="for the dataset, the run and the report (default: demo)",
    )
    parser.add_argument("--count", type=parse_positive_int, default=18, metavar="N", help="pages (default: 18)")
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset import generate, render_contact_sheet, save_contact_sheet
    from foxing.formats import read_toml
    from foxing.recipes import find_built_in_recipes
    from foxing.runtime import reserve_output_directory
    from foxing_eval.baselines.tesseract import Tesseract
    from foxing_eval.harness.evaluate import evaluate
    from foxing_eval.reports import format_run_table, report

    Tesseract().validate_setup()  # a missing extra is reported before the work
    reserve_output_directory(options.out, "demo")
    dataset_directory, sheet_path, report_path = (
        options.out / name for name in ("dataset", "contact-sheet.png", "report.html")
    )
    recipe = read_toml(find_built_in_recipes()["archive"]) | {"name": "demo", "splits": {"test": 1}}
    print("Making pages (the first run also compiles, for about half a minute)", file=sys.stderr)
    with show_progress("generating") as progress:
        dataset = generate(recipe, dataset_directory, count=options.count, workers=options.workers, progress=progress)
    levels = [dataset.where(subset=subset) for subset in dataset.subsets]
    save_contact_sheet(
        render_contact_sheet(level[row] for row in range(3) for level in levels if row < len(level)), sheet_path
    )
    print("Reading them with Tesseract", file=sys.stderr)
    with show_progress("evaluating") as progress:
        result = evaluate(
            dataset, "tesseract", out=options.out / "run", overwrite=True, workers=options.workers, progress=progress
        )
    report(result, report_path, worst=3)
    output_paths = {"dataset": str(dataset_directory), "contact_sheet": str(sheet_path), "report": str(report_path)}
    print_result(
        options,
        result.to_dict() | output_paths,
        f"{format_run_table(result)}\n\n"
        f"dataset: {dataset_directory}\ncontact sheet: {sheet_path}\nreport: {report_path}",
    )
    return 0
