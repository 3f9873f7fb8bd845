"""Formats a descriptor study as tables, text, JSON values and CSV rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from foxing.cli import format_columns
from foxing.core import Array
from foxing_eval.metrics.ranks import HIGH_RATE_THRESHOLD, Zoo
from foxing_eval.protocols.descriptor_study import FORMAT_VERSION, DescriptorStudy
from foxing_eval.reports.run_comparison import TOLERATED_ERROR_RATES, Table

CMC_RANKS = 10


def create_tables(study: DescriptorStudy) -> list[Table]:
    tables = (
        _create_recognition_table(study),
        _create_tolerance_table(study),
        _create_zoo_table(study),
        *(_create_complementarity_table(study, *pair) for pair in study.list_descriptor_pairs()),
    )
    return [table for table in tables if table.rows]


def format_text(study: DescriptorStudy) -> str:
    def format_table(table: Table) -> str:
        cells = [[cell.replace("\n", " ") for cell in row] for row in (table.header, *table.rows)]
        return f"{table.title}\n{format_columns(cells, right_from=1)}"

    return "\n\n".join(
        [*(format_table(table) for table in create_tables(study) if table.title != "The zoo"), *study.notes]
    )


def to_dict(study: DescriptorStudy) -> dict[str, Any]:
    descriptors = [
        {
            "descriptor": title,
            "tolerance_intervals": {f"{p:g}": study.tolerances(title, p) for p in TOLERATED_ERROR_RATES},
            "subsets": [
                _summarise_subset(study, title, subset) | _collect_subset_details(study, title, subset)
                for subset in study.levels
            ],
        }
        for title in study.rankings
    ]
    pairs = [
        {"first": first, "second": second, "subset": subset} | study.complementarity(first, second, subset)._asdict()
        for first, second in study.list_descriptor_pairs()
        for subset in study.levels
    ]
    return {
        "format_version": FORMAT_VERSION,
        "descriptors": descriptors,
        "complementarity": pairs,
        "notes": study.notes,
    }


def iterate_subset_rows(study: DescriptorStudy) -> Iterator[list[Any]]:
    rows = [
        {"descriptor": title} | _summarise_subset(study, title, subset)
        for title in study.rankings
        for subset in study.levels
    ]
    yield list(rows[0])
    yield from (list(row.values()) for row in rows)


def iterate_sample_rows(study: DescriptorStudy) -> Iterator[list[Any]]:
    yield ["descriptor", "position", "subset", "symbol", "nearest", "rank"]
    subsets = list(study.levels)
    names = [*study.symbols, None]
    for title, ranking in study.rankings.items():
        rows = np.c_[study.subsets, ranking.truths, ranking.nearest[:, 0], ranking.ranks].tolist()
        for position, (subset, true_class, nearest, rank) in enumerate(rows):
            yield [title, position, subsets[subset], names[true_class], names[nearest], rank or None]


def _summarise_subset(study: DescriptorStudy, title: str, subset: str) -> dict[str, Any]:
    ranking = study.ranking(title, subset)
    return {
        "subset": subset,
        "level": study.levels[subset],
        "samples": len(ranking.ranks),
        "failures": ranking.failures,
        "recognition_rate": ranking.recognition_rate(),
        "precision": float(np.nanmean(ranking.precision())),
        "recall": float(np.nanmean(ranking.recall())),
    }


def _collect_subset_details(study: DescriptorStudy, title: str, subset: str) -> dict[str, Any]:
    ranking = study.ranking(title, subset)
    names = study.symbols
    return {
        "cmc": ranking.cmc()[:CMC_RANKS].tolist(),
        "zoo": study.zoo(title, subset),
        "confusions": [
            {"truth": names[a], "nearest": names[b], "count": count} for a, b, count in ranking.list_confusions()
        ],
    }


def _create_recognition_table(study: DescriptorStudy) -> Table:
    def format_mean_and_deviation(fractions: Array) -> str:
        return f"{100 * np.nanmean(fractions):.2f}\n± {100 * np.nanstd(fractions):.1f}"

    rows = []
    highlighted = set[tuple[int, int]]()
    for y, subset in enumerate(study.levels):
        rankings = [study.ranking(title, subset) for title in study.rankings]
        rates = [ranking.recognition_rate() for ranking in rankings]
        cells = (
            (
                f"{100 * r.recognition_rate():.2f}",
                format_mean_and_deviation(r.precision()),
                format_mean_and_deviation(r.recall()),
            )
            for r in rankings
        )
        rows.append([subset, str(len(rankings[0].ranks)), *(cell for triple in cells for cell in triple)])
        highlighted |= {(y, 2 + 3 * index) for index, rate in enumerate(rates) if min(rates) < rate == max(rates)}
    header = [cell for title in study.rankings for cell in (f"{title}\nrate", "precision", "recall")]
    note = "The share, in %, whose nearest model is their own. Precision and recall are means over symbols, ± their SD."
    return Table("Recognition", note, ["subset", "samples", *header], rows, frozenset(highlighted))


def _create_tolerance_table(study: DescriptorStudy) -> Table:
    columns_by_heading = {
        f"{title}\n{p:.0%}": study.tolerances(title, p) for title in study.rankings for p in TOLERATED_ERROR_RATES
    }
    rows = [
        [
            sweep,
            *(
                "none" if levels[sweep] is None else f"up to {levels[sweep]:g}"
                for levels in columns_by_heading.values()
            ),
        ]
        for sweep in next(iter(columns_by_heading.values()))
    ]
    return Table(
        "Tolerance intervals", "The levels at which fewer than p are mistaken.", ["sweep", *columns_by_heading], rows
    )


def _create_zoo_table(study: DescriptorStudy) -> Table:
    rows = [
        [subset, *(str(len(names)) for title in study.rankings for names in study.zoo(title, subset).values())]
        for subset in study.levels
    ]
    header = [cell for title in study.rankings for cell in (f"{title}\nsheep", *Zoo._fields[1:])]
    note = (
        f"Others are taken for a lamb (precision under {HIGH_RATE_THRESHOLD:.0%}). "
        "A wolf is taken for others (recall under "
        f"{HIGH_RATE_THRESHOLD:.0%}). A goat's copies are far from every model. A sheep is none of these."
    )
    return Table("The zoo", note, ["subset", *header], rows)


def _create_complementarity_table(study: DescriptorStudy, first: str, second: str) -> Table:
    rows = [[subset, *map(str, study.complementarity(first, second, subset))] for subset in study.levels]
    header = ["subset", "either\n(U)", "both\n(I)", f"only {first}", f"only {second}", "neither\n(C)"]
    note = "How many samples they get right. U is the most that choosing between them could reach."
    return Table(f"Complementarity of {first} and {second}", note, header, rows)
