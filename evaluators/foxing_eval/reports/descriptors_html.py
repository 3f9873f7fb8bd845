"""Renders a descriptor study as one HTML file, with thumbnails of the confused symbols."""

from collections import defaultdict

from foxing_eval.metrics.intervals import Estimate
from foxing_eval.protocols.descriptor_study import DescriptorStudy
from foxing_eval.protocols.robustness import Curve
from foxing_eval.reports.charts import create_charts
from foxing_eval.reports.descriptors import CMC_RANKS, create_tables
from foxing_eval.reports.html_report import encode_data_uri, render_template
from foxing_eval.tasks import Classification


def render_descriptor_report(study: DescriptorStudy, confusion_count: int) -> str:
    """Return the HTML for `study`, with up to `confusion_count` confusions for each descriptor and subset."""
    by_level = defaultdict[str, dict[str, Curve]](dict)
    by_rank = defaultdict[str, dict[str, Curve]](dict)
    cases = []
    rate = Classification.measures["accuracy"]
    for title in study.rankings:
        for sweep, curve in study.compute_curves(title).items():
            by_level[sweep][title] = curve
        for subset in study.levels:
            match_rates = study.ranking(title, subset).cmc()[:CMC_RANKS].tolist()
            by_rank[subset][title] = {rank: Estimate(match_rate, {}) for rank, match_rate in enumerate(match_rates, 1)}
            if confusions := study.find_top_confusions(title, subset)[:confusion_count]:
                cases.append((title, subset, confusions, study.zoo(title, subset)))
    imperfect = {
        subset: curves for subset, curves in by_rank.items() if any(cmc[1].value < 1 for cmc in curves.values())
    }
    return render_template(
        "descriptors.html",
        study.rankings,
        study=study,
        tables=create_tables(study),
        charts=create_charts(by_level, rate),
        cmc=[chart for subset, curves in imperfect.items() for chart in create_charts({subset: curves}, rate, "rank")],
        cases=cases,
        thumbnails={name: encode_data_uri(thumbnail) for name, thumbnail in study.thumbnails.items()},
    )
