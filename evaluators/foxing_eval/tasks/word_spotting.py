"""The query-by-example word spotting task: retrieving a word's other occurrences on its page."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import regex
from pydantic import Field

from foxing.core import Array, InputError, RegionKind, Sample
from foxing.imaging import RegionExtractor
from foxing_eval.tasks.base import Malformed, Question, Task, Visualization
from foxing_eval.tasks.prediction_parsing import parse_numeric_array
from foxing_eval.tasks.tally import Measure, Tally, ratio

MAX_WORDS = 5000
_PADDING = 0.15  # as a fraction of a crop's height
_VISUALIZED_COUNT = 6  # queries in a visualization, and retrieved words per query


class WordSpotting(Task):
    """Input: a list of a page's word images. Prediction: their distance matrix. Scored by mean average precision."""

    name: ClassVar[str] = "word_spotting"
    needs: ClassVar[str] = "words with their text"
    columns: ClassVar[tuple[str, ...]] = ("regions",)
    suffixes: ClassVar[tuple[str, ...]] = (".npy", ".json")
    measures: ClassVar[dict[str, Measure]] = {
        "map": Measure("mAP", ratio("precision", "queries")),
        "first": Measure("first right", ratio("first", "queries")),
    }

    shortest: int = Field(default=2, ge=1)
    """The minimum length of a query. Every word that recurs on its page, ignoring punctuation, is a query."""

    def questions(self, sample: Sample) -> Iterator[Question]:
        regions = sample.regions
        images = []
        texts = []
        rows = np.flatnonzero((regions.kind == RegionKind.WORD) & ~regions.ignore).tolist()
        if len(rows) > MAX_WORDS:
            raise InputError(f"{sample.id}: has {len(rows):,} words; word spotting takes {MAX_WORDS:,} to a page")
        cropper = RegionExtractor(sample.image, regions, RegionKind.WORD)
        for row in rows:
            text = regex.sub(r"^[\p{P}\s]+|[\p{P}\s]+$", "", unicodedata.normalize("NFC", regions.text[row] or ""))
            if text and (crop := cropper.extract_region(row)):
                images.append(crop.add_padding(_PADDING).image)
                texts.append(text)
        if self._select_queries(texts):
            yield Question(images, texts)

    def check(self, prediction: Any, input: Sequence[Array]) -> Array:
        distance_matrix = parse_numeric_array(prediction, "a distance matrix")
        if distance_matrix.shape != (len(input),) * 2:
            raise Malformed(f"the prediction has the shape {distance_matrix.shape}, but there are {len(input)} words")
        return distance_matrix if distance_matrix.dtype.kind == "f" else distance_matrix.astype(float)

    def tally(self, truth: list[str], prediction: Array | None) -> Tally:
        queries = self._select_queries(truth)
        scores = [] if prediction is None else [_compute_precisions(truth, prediction, query) for query in queries]
        sums = {"precision": sum(float(precisions.mean()) for precisions in scores), "queries": len(queries)}
        return Tally(sums | {"first": sum(int(precisions[0] == 1) for precisions in scores)})

    def visualize_prediction(self, question: Question, prediction: Array | None) -> Visualization:
        truth = question.truth
        rows = [[query] for query in self._select_queries(question.truth)]
        if prediction is not None:
            rows.sort(key=lambda row: _compute_precisions(truth, prediction, row[0]).mean())
            for row in rows[:_VISUALIZED_COUNT]:
                row += [index for index in np.argsort(prediction[row[0]]).tolist() if index != row[0]][
                    :_VISUALIZED_COUNT
                ]
        rows = rows[:_VISUALIZED_COUNT]
        height, width = np.max([question.input[index].shape[:2] for row in rows for index in row], axis=0) + 4
        contact_sheet = np.full((height * len(rows), width * len(rows[0]), *question.input[0].shape[2:]), 255, np.uint8)
        for y, row in enumerate(rows):
            for x, word in enumerate(question.input[index] for index in row):
                contact_sheet[y * height :, x * width :][: word.shape[0], : word.shape[1]] = word
        expected, retrieved = (
            "\n".join(truth[row[index]] for row in rows) for index in (0, int(prediction is not None))
        )
        legend = "each row: one of the worst queries, then the words nearest to it"
        return Visualization(contact_sheet, expected, "" if prediction is None else retrieved, legend)

    def _select_queries(self, texts: list[str]) -> list[int]:
        counts = Counter(texts)
        return [index for index, text in enumerate(texts) if counts[text] > 1 and len(text) >= self.shortest]


def _compute_precisions(texts: list[str], distance_matrix: Array, query: int) -> Array:
    """Return the precision at each other occurrence of `query`. Tied words are retrieved together."""
    distances = np.delete(distance_matrix[query], query)
    is_relevant = np.delete(np.array(texts) == texts[query], query)
    relevant_distances = np.sort(distances[is_relevant])
    precisions: Array = np.searchsorted(relevant_distances, relevant_distances, "right") / np.searchsorted(
        np.sort(distances), relevant_distances, "right"
    )
    return precisions
