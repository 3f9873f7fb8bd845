"""Writes a leaderboard as static HTML and as CSV. Neither has per-image results, so both may be published."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from foxing.formats import format_csv
from foxing.runtime import check_output_file, read_header, write_file_atomically
from foxing_eval.competition.leaderboard import Leaderboard
from foxing_eval.protocols.comparison import OVERALL
from foxing_eval.reports import format_interval


def write_leaderboard(board: Leaderboard, out: str | os.PathLike[str]) -> Path:
    """Write `board` to leaderboard.html and leaderboard.csv in the directory `out`, and return the HTML path."""
    environment = Environment(
        loader=PackageLoader("foxing_eval.competition", "."), autoescape=True, undefined=StrictUndefined
    )
    cells = {(subset, standing.team): standing for subset, standings in board.subsets.items() for standing in standings}
    page = Path(out, "leaderboard.html")
    for path in (page, page.with_suffix(".csv")):
        check_output_file(path, is_own_output=_is_leaderboard)
    write_file_atomically(
        page,
        environment.get_template(page.name).render(
            board=board, metric=board.measure, cells=cells, format_interval=format_interval
        ),
    )
    write_file_atomically(page.with_suffix(".csv"), format_csv(_iterate_csv_rows(board)))
    return page


def _is_leaderboard(path: Path) -> bool:
    header = read_header(path)
    return header.startswith(b"subset,rank,team,score,") or b'content="foxing leaderboard"' in header


def _iterate_csv_rows(board: Leaderboard) -> Iterator[list[Any]]:
    yield ["subset", "rank", "team", "score", "low", "high", "tied", "samples", "failures", "rejected"]
    for subset, standings in {OVERALL: board.overall, **board.subsets}.items():
        for standing in standings:
            low, high = standing.interval or (None, None)
            yield [
                subset,
                standing.rank,
                standing.team,
                standing.value,
                low,
                high,
                standing.tied,
                standing.samples,
                standing.failures,
                None,
            ]
    yield from ([OVERALL, None, team, *[None] * 6, reason] for team, reason in board.rejected.items())
