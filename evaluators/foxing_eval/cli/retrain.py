"""Train on real pages alone, then with synthetic ones added, and test on real pages."""

import argparse
import sys
from contextlib import redirect_stdout
from statistics import mean
from typing import TYPE_CHECKING

from foxing.cli import format_columns, parse_non_negative_int, parse_positive_int, print_result, show_progress
from foxing_eval.cli.options import parse_number_or_percentage

if TYPE_CHECKING:
    from foxing_eval.protocols.retraining import RetrainingStudy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pages", metavar="SCANS", help="real pages with their ground truth: a directory or a dataset")
    parser.add_argument(
        "--learner",
        default="pixel_classifier",
        metavar="L",
        help="pixel_classifier (the default) or error_predictor, which need ink masks; file.py:name or module:name",
    )
    parser.add_argument(
        "--task", metavar="T", help="what the learner does, such as ocr:unit=line (default: a built-in learner's own)"
    )
    parser.add_argument(
        "--with",
        dest="models",
        action="append",
        metavar="NAME:KEY=VALUE,...",
        help="a degradation, or 'A then B'; repeat it for more (default: ink_spots, bleed_through and fading)",
    )
    parser.add_argument(
        "--levels",
        type=parse_number_or_percentage,
        nargs="+",
        default=[2],
        metavar="L",
        help="the degradation levels of the added copies (default: 2)",
    )
    parser.add_argument(
        "--ratios",
        type=parse_positive_int,
        nargs="+",
        default=[1],
        metavar="N",
        help="copies of each real page (default: 1)",
    )
    parser.add_argument(
        "--folds",
        type=parse_positive_int,
        default=10,
        metavar="N",
        help="the maximum number of cross-validation folds (default: 10)",
    )
    parser.add_argument(
        "--seed", type=parse_non_negative_int, default=0, metavar="S", help="for the degradations (default: 0)"
    )


def run_command(options: argparse.Namespace) -> int:
    from foxing_eval.protocols.retraining import DEFAULT_DEGRADATIONS, retrain

    forwarded_options = {
        name: getattr(options, name) for name in ("learner", "task", "levels", "ratios", "folds", "seed")
    }
    with show_progress("arms") as progress, redirect_stdout(sys.stderr):
        study = retrain(
            options.pages, models=options.models or DEFAULT_DEGRADATIONS, progress=progress, **forwarded_options
        )
    print_result(options, study.to_dict(), format_study_table(study))
    return 0


def format_study_table(study: "RetrainingStudy") -> str:
    def format_gains(arm_gains: list[float], control_gains: list[float]) -> list[str]:
        return [
            f"{100 * gain:+.2f} ({100 * control_gain:+.2f})"
            for gain, control_gain in zip(
                [*arm_gains, mean(arm_gains)], [*control_gains, mean(control_gains)], strict=True
            )
        ]

    header = ["", "level", "ratio", *study.pages, "mean", "p", "p to control"]
    baseline_row = [
        "real pages alone",
        "",
        "",
        *(f"{100 * error:.2f}" for error in [*study.errors, mean(study.errors)]),
        "",
        "",
    ]
    rows = [header, baseline_row]
    for arm in study.arms:
        p_values = f"{arm.p_value:.2g}", f"{arm.p_value_to_control:.2g}"
        rows.append(
            [arm.model, f"{arm.level:g}", str(arm.ratio), *format_gains(arm.gains, arm.control_gains), *p_values]
        )
    lines = [
        f"{study.measure}, in %; then each arm's gain in points, with salt-and-pepper noise's in brackets",
        format_columns(rows if len(header) <= len(rows) + 8 else list(zip(*rows, strict=True)), 1),
    ]
    if study.least_p > 0.05:
        lines.append(
            f"{len(study.pages)} pages prove no significance: no p-value here can be under {study.least_p:.2g}"
        )
    return "\n".join(lines)
