"""Measure real scans, and write a recipe that imitates them."""

import argparse
from pathlib import Path

from foxing.cli.terminal import add_workers_option, format_columns, parse_positive_int, print_result, show_progress
from foxing.core import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scans", metavar="SCANS", help="a directory of scans, an image or a PDF; no ground truth is needed"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("recipe.toml"), metavar="FILE", help="the recipe (default: recipe.toml)"
    )
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="real and synthetic crops side by side (default: a PNG beside --out)"
    )
    parser.add_argument(
        "--count",
        type=parse_positive_int,
        default=12,
        metavar="N",
        help="the maximum number of pages to measure (default: 12)",
    )
    parser.add_argument(
        "--font",
        dest="fonts",
        action="append",
        default=[],
        metavar="FONT",
        help="a font file or built-in typeface similar to the scans'; repeat it for more (default: five book faces)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the recipe")
    add_workers_option(parser)


def run_command(options: argparse.Namespace) -> int:
    from foxing.dataset import save_contact_sheet, validate_contact_sheet_path
    from foxing.fitting import STEP_ORDER
    from foxing.fitting.fit import fit
    from foxing.runtime import check_output_file, write_file_atomically

    if options.out.suffix != ".toml" or options.out.is_dir():
        raise InputError(f"{options.out}: the recipe must be a file that ends in .toml")
    check_output_file(options.out, options.overwrite)
    validate_contact_sheet_path(sheet := options.sheet or options.out.with_suffix(".png"))
    with show_progress("fitting") as progress:
        result = fit(
            options.scans, count=options.count, fonts=options.fonts, workers=options.workers, progress=progress
        )
        write_file_atomically(options.out, result.text)
        save_contact_sheet(result.render_comparison(), sheet)
    rows = [["model", "key", "pages", "least", "most"]]
    for degradation in STEP_ORDER:
        if main_parameters := [
            next(iter(page.steps[degradation].items())) for page in result.pages if degradation in page.steps
        ]:
            values = [round(value, 1) for _, value in main_parameters]
            rows.append([degradation, main_parameters[0][0], str(len(values)), f"{min(values):g}", f"{max(values):g}"])
    text = f"{format_columns(rows, 2)}\n{options.out}: fitted to {len(result.pages)} page(s); compare them in {sheet}"
    print_result(options, result.to_public_dict() | {"out": str(options.out), "sheet": str(sheet)}, text)
    return 0
