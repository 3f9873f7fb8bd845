"""Build a competition with a hidden test set, release its final phase, enter it, or rank its submissions."""

import argparse
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

from foxing.cli import (
    add_recipe_options,
    add_scheduler_option,
    add_workers_option,
    format_columns,
    open_executor,
    parse_positive_int,
    print_result,
    show_progress,
)
from foxing_eval.cli.options import add_measure_option, add_system_options, add_task_option


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    build = _add_action(actions, "build", _run_build)
    release = _add_action(actions, "release", _run_release)
    enter = _add_action(actions, "enter", _run_enter)
    rank = _add_action(actions, "leaderboard", _run_leaderboard)
    build.add_argument("recipe", metavar="RECIPE", help="a TOML file, or a built-in name such as staff-removal")
    build.add_argument("--out", required=True, metavar="DIR", help="a new directory, or one to resume")
    build.add_argument(
        "--count",
        type=parse_positive_int,
        metavar="N",
        help="the total number of training and test images (default: the recipe's)",
    )
    add_task_option(build)
    add_recipe_options(build)
    build.add_argument(
        "--copies",
        type=parse_positive_int,
        metavar="N",
        help="the maximum number of images of a test page (default: 1)",
    )
    build.add_argument("--secret", metavar="FILE", help="a previous build's secret.txt, to reproduce its test set")
    build.add_argument(
        "--no-bundle", dest="bundle", action="store_false", help="omit the Codabench bundle, of about 300 MB"
    )
    add_workers_option(build)
    add_scheduler_option(build)

    release.add_argument("competition", metavar="DIR", help="the competition, with its public and private parts")

    enter.add_argument("competition", metavar="DIR", help="the competition, or its public part")
    add_system_options(enter)
    enter.add_argument("--out", required=True, metavar="FILE.zip", help="the submission, named for its team")
    enter.add_argument("--overwrite", action="store_true", help="replace that file")

    rank.add_argument("competition", metavar="DIR", help="the competition, or its private part")
    rank.add_argument(
        "submissions", metavar="SUBMISSIONS", help="a directory with a zip, directory or table for each team"
    )
    rank.add_argument(
        "--out", required=True, metavar="DIR", help="the directory for leaderboard.html and leaderboard.csv"
    )
    add_measure_option(rank)
    add_workers_option(rank)
    for subparser in (enter, rank):
        subparser.add_argument("--phase", metavar="P", help="development or final (default: the first that exists)")
    for subparser in (build, release, enter, rank):
        subparser.add_argument(
            "--json", action="store_true", default=argparse.SUPPRESS, help="print the result as JSON"
        )


def _add_action(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    run_action: Callable[[argparse.Namespace], int],
) -> argparse.ArgumentParser:
    """Return the parser of the action `name`, whose help is the docstring of `run_action`."""
    parser = actions.add_parser(name, help=run_action.__doc__, description=run_action.__doc__)
    parser.set_defaults(run_action=run_action)
    return parser


def run_command(options: argparse.Namespace) -> int:
    return int(options.run_action(options))


def _run_build(options: argparse.Namespace) -> int:
    """Write DIR/public and DIR/private from a recipe. A repeated run resumes."""
    from foxing_eval.competition import build_competition

    names = ("task", "count", "seed", "input", "copies", "secret", "bundle", "workers")
    with open_executor(options) as executor, show_progress("building") as progress:
        forwarded_options = {name: getattr(options, name) for name in names}
        built = build_competition(
            options.recipe, options.out, executor=executor, progress=progress, **forwarded_options
        )
    phases = ", ".join(
        f"{row_count} {phase}" + (", withheld" if phase in built.withheld_phases else "")
        for phase, row_count in built.phases.items()
    )
    release_hint = f"\nWhen the final phase opens, run `foxing competition release {options.out}`."
    public = Path(options.out, "public")
    private = Path(options.out, "private")
    print_result(
        options,
        asdict(built),
        f"{public}: {built.training} training images, and test inputs ({phases}) for {built.task}\n"
        f"{private}: the ground truth of {built.pages} test page(s), the scorer and the secret. Do not share it."
        + (release_hint if built.withheld_phases else ""),
    )
    return 0


def _run_release(options: argparse.Namespace) -> int:
    """Add the final phase's inputs to DIR/public. Until then they are only in DIR/private."""
    from foxing_eval.competition import release_final_phase

    image_count = release_final_phase(options.competition)
    public = Path(options.competition, "public")
    message = f"{public}: now has the final phase's {image_count} image(s); publish or export it again"
    print_result(options, {"public": str(public), "images": image_count}, message)
    return 0


def _run_enter(options: argparse.Namespace) -> int:
    """Run a system on the test inputs, and write its submission."""
    from foxing_eval.competition import enter

    forwarded_options = {name: getattr(options, name) for name in ("phase", "workers", "timeout", "overwrite")}
    with show_progress("predicting") as progress, redirect_stdout(sys.stderr):
        count = enter(options.competition, options.system, options.out, progress=progress, **forwarded_options)
    print_result(options, {"out": options.out, "answers": count}, f"{options.out}: {count} answer(s)")
    return 0


def _run_leaderboard(options: argparse.Namespace) -> int:
    """Score a directory of submissions and rank them."""
    from foxing_eval.competition import write_leaderboard
    from foxing_eval.competition.leaderboard import leaderboard
    from foxing_eval.reports import format_interval

    forwarded_options = {name: getattr(options, name) for name in ("phase", "measure", "workers")}
    with show_progress("scoring") as progress:
        board = leaderboard(options.competition, options.submissions, progress=progress, **forwarded_options)
    page = write_leaderboard(board, options.out)
    metric = board.measure
    header = ["rank", "team", metric.heading, "95% interval", "failed"]
    rows = [
        [
            standing.rank_label,
            _escape_control_characters(standing.team),
            metric.format_value(standing.value),
            format_interval(metric, standing.interval),
            str(standing.failures),
        ]
        for standing in board.overall
    ]
    rejected = [
        f"not ranked: {_escape_control_characters(team)}: {_escape_control_characters(reason)}"
        for team, reason in board.rejected.items()
    ]
    print_result(
        options, board.to_dict(), "\n".join([format_columns([header, *rows], right_from=2), *rejected, f"wrote {page}"])
    )
    return 0 if rows else 1


def _escape_control_characters(text: str) -> str:
    """Return `text` with non-printable characters escaped, so that a terminal does not interpret them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
