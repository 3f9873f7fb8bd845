"""The OCR task: transcribing a page, a line or a word."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import regex

from foxing.core import Array, OneOrMany, RegionKind, Regions, Sample
from foxing.formats import ANNOTATION_SUFFIXES
from foxing.ground_truth import GAP, find_added_text_rows, insert_gaps, transcribe_regions
from foxing.imaging import RegionExtractor
from foxing_eval.metrics import text
from foxing_eval.metrics.optional_text import remove_optional_words
from foxing_eval.tasks.base import Example, Malformed, Question, Task, Visualization
from foxing_eval.tasks.ignored_regions import measure_ignored_text
from foxing_eval.tasks.ocr_scoring import MAX_CHARACTERS, MEASURES, Reference, tally_transcription
from foxing_eval.tasks.prediction_parsing import make_type_error
from foxing_eval.tasks.tally import Measure, Tally

_PADDING = 0.15  # as a fraction of a crop's height


class Ocr(Task):
    """Input: an image. Prediction: its text. Scored by character and word error rate."""

    name: ClassVar[str] = "ocr"
    needs: ClassVar[str] = "text"
    columns: ClassVar[tuple[str, ...]] = ("text", "regions")
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".md", *ANNOTATION_SUFFIXES, ".json")
    accepts_examples: ClassVar[bool] = True
    measures: ClassVar[dict[str, Measure]] = MEASURES
    incident_measures: ClassVar[tuple[str, ...]] = ("runaway",)

    unit: Literal["page", "line", "word"] = "page"
    """The system's input. Lines and words are cropped along their ground-truth outlines."""
    profile: Literal["exact", "plain"] = "exact"
    """`plain` ignores Markdown, line wrapping and hyphens within words, as suits vision-language models."""
    ignore: OneOrMany[Literal["case", "punctuation", "spaces"]] = ()
    """Other differences to ignore: case, punctuation, spaces."""

    @property
    def has_multiple_questions(self) -> bool:
        return self.unit != "page"

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if isinstance(sample, Example):
            if sample.text is not None:
                yield Question(sample.input, sample.text)
        elif self.unit != "page":
            yield from self._generate_crop_questions(sample)
        elif sample.text is not None:
            stamps = sample.regions.text[find_added_text_rows(sample.regions)].tolist()
            yield Question(sample.image, _make_reference(sample.regions, sample.text, stamps))

    def _generate_crop_questions(self, sample: Sample) -> Iterator[Question]:
        regions = sample.regions
        cropper = RegionExtractor(sample.image, regions, self.unit)
        boxes = regions.polygons.compute_boxes()
        stamp_rows = find_added_text_rows(regions)
        for number, row in enumerate(np.flatnonzero(regions.kind == self.unit).tolist(), 1):
            truth = regions.text[row]
            words = Regions.from_roots()
            if self.unit == "line" and (not truth or regions.ignore.any()):
                words = Regions.from_roots(
                    word for word in regions.get_region(row).children if word.kind == RegionKind.WORD
                )
                truth = truth or transcribe_regions(words)
            if truth and not regions.ignore[row] and (crop := cropper.extract_region(row)):
                stamps = [regions.text[stamp] for stamp in stamp_rows if _has_intersection(boxes[stamp], boxes[row])]
                reference = _make_reference(words, truth, stamps)
                yield Question(crop.add_padding(_PADDING).image, reference, f"-{self.unit}{number:04d}")

    def check(self, prediction: Any, input: Any) -> str:
        if isinstance(prediction, Regions):
            prediction = transcribe_regions(prediction) or ""
        if not isinstance(prediction, str):
            raise make_type_error(prediction, "a string")
        if len(prediction) > MAX_CHARACTERS:
            raise Malformed(f"exceeds the limit of {MAX_CHARACTERS:,} characters")
        return str(prediction)

    def tally(self, truth: str, prediction: str | None) -> Tally:
        reference = truth if isinstance(truth, Reference) else Reference(truth)
        reference = reference.apply_normalization(self._normalize_text)
        if prediction is None:
            return tally_transcription(reference, None)
        return tally_transcription(reference, _remove_stamps(reference, self._normalize_text(prediction)))

    def visualize_prediction(self, question: Question, prediction: str | None) -> Visualization:
        truth = regex.sub(f"{GAP}+", "[…]", self._normalize_text(question.truth))
        return Visualization(question.input, truth, self._normalize_text(prediction or ""))

    def _normalize_text(self, transcription: str) -> str:
        if self.profile == "plain":
            from foxing_eval.metrics.plain_text import plain

            transcription = plain(transcription)
        if "punctuation" in self.ignore:
            transcription = regex.sub(r"(?m)^\p{P}+ | \p{P}+(?=\s|$)|\p{P}", "", transcription)
        if "spaces" in self.ignore:
            transcription = "".join(transcription.split())
        return transcription.casefold() if "case" in self.ignore else transcription


def _make_reference(regions: Regions, transcription: str, stamps: Sequence[str]) -> Reference:
    reference = Reference(insert_gaps(regions, transcription))
    reference.character_allowance, reference.word_allowance = measure_ignored_text(regions)
    reference.stamps = tuple(stamps)
    return reference


def _remove_stamps(reference: Reference, prediction: str) -> str:
    """`prediction` without its readings of the stamps of `reference`."""
    words = [word for stamp in reference.stamps for word in stamp.split()]
    allowance = reference.character_allowance + sum(len(word) + 2 for word in words)
    if not words or text.is_runaway(reference.replace(GAP, ""), prediction, allowance):
        return prediction

    def count_edits(candidate: str) -> int:
        return text.character_errors(reference, candidate, GAP, reference.character_allowance).edits

    return remove_optional_words(prediction, words, count_edits)


def _has_intersection(box: Array, other: Array) -> bool:
    return bool((box[:2] < other[2:]).all() and (other[:2] < box[2:]).all())
