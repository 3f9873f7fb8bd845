"""Test whether synthetic pages are distinguishable from real ones, and by which features."""

import argparse
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from foxing.cli import format_columns, parse_non_negative_int, parse_positive_int, print_result
from foxing_eval.cli.options import add_task_option

if TYPE_CHECKING:
    from foxing_eval.protocols.realism.assessment import RealismResult
    from foxing_eval.protocols.realism.ranking import RankingAgreement

_MAX_LISTED_DIFFERENCES = 6


def add_real_and_synthetic_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("real", metavar="REAL", help="a directory of scans, a PDF or a dataset")
    parser.add_argument("synthetic", metavar="SYNTHETIC", help="a recipe, a dataset or a directory of images")
    parser.add_argument(
        "--count",
        type=parse_positive_int,
        default=12,
        metavar="N",
        help="the maximum number of pages from each side (default: 12)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_real_and_synthetic_arguments(parser)
    parser.add_argument(
        "--system",
        dest="systems",
        action="append",
        default=[],
        metavar="S",
        help="a system to score on both sides, which then need ground truth; repeat it to compare rankings",
    )
    add_task_option(parser)
    parser.add_argument(
        "--seed",
        type=parse_non_negative_int,
        default=0,
        metavar="S",
        help="for the patches and the permutations (default: 0)",
    )


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.protocols.realism.assessment import realism

    forwarded_options = {name: getattr(options, name) for name in ("systems", "task", "count", "seed")}
    with redirect_stdout(sys.stderr):
        result = realism(options.real, options.synthetic, **forwarded_options)
    print_result(
        options,
        result.to_dict(),
        "\n\n".join([*_format_sections(result), *([_format_ranking(result.ranking)] if result.ranking else [])]),
    )
    return 0


def _format_sections(result: "RealismResult") -> list[str]:
    from foxing_eval.protocols.realism.assessment import SIGNIFICANCE_LEVEL

    test_rows = [["test", "result", "p", ""]]
    has_too_few_pages = result.least_p > SIGNIFICANCE_LEVEL
    for name, outcome, unit_description in (
        ("glyphs", result.glyphs, "of pixels differ from the likest glyph"),
        ("classifier", result.classifier, "of patches told apart; chance is 50%"),
    ):
        verdict = (
            "differ" if outcome.is_significant else "too few pages" if has_too_few_pages else "no difference found"
        )
        if (
            name == "classifier"
            and outcome.value < 0.5
            and outcome.p_value >= 1 - SIGNIFICANCE_LEVEL
            and not has_too_few_pages
        ):
            verdict = "inconclusive: pages have look-alikes on the other side"
        test_rows.append([name, f"{outcome.value:.1%} {unit_description}", f"{outcome.p_value:.3f}", verdict])
    families = ", ".join(
        f"{name} {score:.0%}" for name, score in sorted(result.features.items(), key=lambda entry: -entry[1])
    )
    difference_rows = [
        [difference.property, difference.trait, f"{difference.gap:+.1f}"]
        for difference in result.differences[:_MAX_LISTED_DIFFERENCES]
    ]
    return [
        f"{result.pages[0]} real and {result.pages[1]} synthetic pages\n"
        f"{format_columns(test_rows)}\nby features: {families}",
        format_columns([["differs most", "trait", "synthetic less real, in deviations"], *difference_rows], 2),
    ]


def _format_ranking(ranking: "RankingAgreement") -> str:
    rows = [[ranking.measure, "real", "synthetic", "same mistakes", "failures"]]
    for system in ranking.systems:
        error_similarity = "-" if system.same_mistakes is None else f"{system.same_mistakes:.2f}"
        rows.append(
            [system.system, f"{system.real:.4f}", f"{system.synthetic:.4f}", error_similarity, str(system.failures)]
        )
    if ranking.tau is None:
        return f"{format_columns(rows, 1)}\na ranking needs two or more systems whose scores differ"
    swaps = "; ".join(f"{one} and {other} change places" for one, other in ranking.swapped)
    return f"{format_columns(rows, 1)}\nKendall's tau is {ranking.tau:.2f}: {swaps or 'no two systems change places'}"
