"""The concepts task: predicting a scene's objects and the classes that they entail."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, Self

from foxing.core import InputError, Sample
from foxing.ontology import get_consistency_checker
from foxing.scenes import COUNT_PREFIX, DomainReference, load_domain
from foxing_eval.tasks.base import DataView, Example, Question, require_first_sample
from foxing_eval.tasks.labels import CONSISTENCY, compute_pair_id, make_pair_row
from foxing_eval.tasks.multilabel import MultiLabel
from foxing_eval.tasks.tally import Measure, Tally, ratio


class _ConceptTruth(dict[str, bool]):
    domain: DomainReference
    flipped: str | None
    pair: int


class Concepts(MultiLabel):
    """Multi-label prediction of a scene's objects and inferred classes, with the rate of ontology contradictions."""

    name: ClassVar[str] = "concepts"
    needs: ClassVar[str] = "scenes drawn from an ontology"
    measures: ClassVar[dict[str, Measure]] = MultiLabel.measures | {
        "contradictions": Measure("contradictions", ratio("contradictions", "possible"), 0, 1),
        "consistency": CONSISTENCY,
    }

    of: Literal["both", "pieces", "classes"] = "both"
    """The names to score: visible objects (`pieces`), classes of the whole scene (`classes`), or both."""

    def resolve_defaults(self, data: DataView) -> Self:
        if not isinstance(opened := require_first_sample(data).relabel, DomainReference):
            raise InputError(f"the concepts task needs {self.needs}; for other labels, use multilabel")
        domain = load_domain(opened).domain
        pieces = [piece.name for piece in domain.pieces.values() if piece.number]
        names = {*(pieces if self.of != "classes" else ()), *(domain.labels if self.of != "pieces" else ())}
        others = {*pieces, *domain.ontology.classes, *domain.ontology.individuals} - names
        return self._copy_with_names(tuple(sorted(names)), tuple(sorted(others)))

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        values = {name: sample.labels.get(name, sample.labels.get(COUNT_PREFIX + name)) for name in self.names}
        truth = _ConceptTruth({name: bool(value) for name, value in values.items() if value is not None})
        assert isinstance(sample, Sample)
        assert isinstance(sample.relabel, DomainReference)
        truth.domain = sample.relabel
        truth.pair = compute_pair_id(sample)
        truth.flipped = str(sample.labels["flipped"]) if sample.labels.get("flipped") in truth else None
        yield Question(sample.image, truth)

    def tally(self, truth: Mapping[str, bool], prediction: list[str] | None) -> Tally:
        assert isinstance(truth, _ConceptTruth)
        tally = super().tally(truth, prediction)
        is_consistent = get_consistency_checker(load_domain(truth.domain).domain).is_consistent
        predicted = {name: name in (prediction or ()) for name in truth}
        rows = dict[str, Any]()
        sums = dict(tally.sums)
        if is_consistent(truth):  # if a required object is occluded, the ground truth itself is inconsistent
            sums |= {"possible": 1, "contradictions": int(prediction is None or not is_consistent(predicted))}
        if name := truth.flipped:
            rows |= make_pair_row(truth.pair, truth[name], prediction is not None and predicted[name] == truth[name])
        return Tally(sums, rows, tally.confusions)
