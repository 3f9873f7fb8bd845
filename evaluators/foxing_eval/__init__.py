"""Judges recognition and clustering systems, on foxing's datasets or any other."""

from typing import TYPE_CHECKING

from foxing.lazy import lazy_names

if TYPE_CHECKING:
    from foxing_eval import metrics as metrics
    from foxing_eval.competition.build import build_competition as build_competition
    from foxing_eval.competition.entries import enter as enter
    from foxing_eval.competition.leaderboard import leaderboard as leaderboard
    from foxing_eval.competition.public_part import release_final_phase as release_final_phase
    from foxing_eval.harness.descriptors import descriptor as descriptor
    from foxing_eval.harness.evaluate import evaluate as evaluate
    from foxing_eval.harness.run import Run as Run
    from foxing_eval.harness.run import open_run as open_run
    from foxing_eval.harness.score import score as score
    from foxing_eval.harness.systems import batched as batched
    from foxing_eval.protocols.breaking import find_break as find_break
    from foxing_eval.protocols.comparison import compare as compare
    from foxing_eval.protocols.descriptor_study import open_study as open_study
    from foxing_eval.protocols.descriptors import characterise as characterise
    from foxing_eval.protocols.gate import check as check
    from foxing_eval.protocols.realism.verdict import realism as realism
    from foxing_eval.protocols.retraining import retrain as retrain
    from foxing_eval.protocols.robustness import curves as curves
    from foxing_eval.protocols.robustness import mce as mce
    from foxing_eval.protocols.robustness import tolerances as tolerances
    from foxing_eval.reports.writing import report as report
    from foxing_eval.tasks.base import Example as Example

__all__, __getattr__ = lazy_names(
    __name__,
    {
        "competition.build": ["build_competition"],
        "competition.entries": ["enter"],
        "competition.leaderboard": ["leaderboard"],
        "competition.public_part": ["release_final_phase"],
        "harness.descriptors": ["descriptor"],
        "harness.evaluate": ["evaluate"],
        "harness.run": ["Run", "open_run"],
        "harness.score": ["score"],
        "harness.systems": ["batched"],
        "metrics": ["metrics"],
        "protocols.breaking": ["find_break"],
        "protocols.comparison": ["compare"],
        "protocols.descriptor_study": ["open_study"],
        "protocols.descriptors": ["characterise"],
        "protocols.gate": ["check"],
        "protocols.realism.verdict": ["realism"],
        "protocols.retraining": ["retrain"],
        "protocols.robustness": ["curves", "mce", "tolerances"],
        "reports.writing": ["report"],
        "tasks.base": ["Example"],
    },
)
