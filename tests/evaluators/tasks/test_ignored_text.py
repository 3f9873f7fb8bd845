"""Ignored words and stamps are neither rewarded nor penalised, and do not hide hallucination."""

from dataclasses import replace

import numpy as np
import pytest

import foxing
from fixtures.task_cases import make_box
from foxing.core.regions import Region, Regions
from foxing_eval import evaluate, score

LINES = ["Invoice PAID in full", "thank you for your", "order of ten reams"]
FULL_TEXT = "\n".join(LINES)
STAMP = Region("dark_spot", make_box(170, 5, 290, 35), text="PAID 12 MAR", ignore=True)
PERFECT = {"cer_capped": 0, "cer": 0, "wer_capped": 0, "wer": 0, "word_f": 1, "runaway": 0, "invented": 0}


def make_page(ignored_indexes=(), stamps=()):
    """Three lines of four words. `ignored_indexes` number the words in reading order."""
    image = np.full((120, 300), 255, np.uint8)
    lines = []
    for line_index, line in enumerate(LINES):
        top = 10 + 35 * line_index
        words = []
        for index, word in enumerate(line.split()):
            box = make_box(10 + 50 * index, top, 55 + 50 * index, top + 20)
            words.append(Region("word", box, text=word, ignore=4 * line_index + index in ignored_indexes))
            image[top + 4 : top + 16, 12 + 50 * index : 53 + 50 * index : 3] = 0
        text = " ".join(word.text for word in words if not word.ignore)
        baseline = [[10, top + 16], [205, top + 16]]
        lines.append(Region("line", make_box(10, top, 205, top + 20), baseline, text, children=words))
    text = "\n".join(line.text for line in lines if line.text)
    return foxing.Sample(image, masks={"ink": image == 0}, regions=[*lines, *stamps], text=text, id="page")


def score_page(page, prediction, task="ocr"):
    run = evaluate([page], lambda image: prediction, task, workers=0)
    assert run.failures == 0
    return run.scores


IGNORED_INDEXES = [[0], [1], [3], [4], [11], [3, 4], [1, 6, 9], [4, 5, 6, 7], range(1, 12), range(12)]


@pytest.mark.parametrize("ignored_indexes", IGNORED_INDEXES)
def test_reading_or_omitting_ignored_words_is_perfect(ignored_indexes):
    page = make_page(ignored_indexes)
    for prediction in (page.text, FULL_TEXT):
        assert PERFECT | score_page(page, prediction) == PERFECT


@pytest.mark.parametrize("ignored_indexes", IGNORED_INDEXES)
def test_ignored_word_allowance_is_limited_to_their_length(ignored_indexes):
    page = make_page(ignored_indexes)
    allowance = sum(len(FULL_TEXT.split()[index]) + 1 for index in ignored_indexes)
    for position in range(0, len(page.text) + 1, 3):
        before = page.text[:position]
        after = page.text[position:]
        prediction = before + "#" * allowance + after[:1] + "#" * 7 + after[1:]
        assert score_page(page, prediction)["cer"] * max(len(page.text), 1) >= 7 - 1e-9


@pytest.mark.parametrize("ignored_indexes", [[], [5, 6]])
@pytest.mark.parametrize("reading", ["PAID 12 MAR", "PAID\n12 MAR", "PA1D", "MAR"])
def test_a_stamp_may_be_read_between_any_two_words(reading, ignored_indexes):
    page = make_page(ignored_indexes, [STAMP])
    boundaries = [index for index, character in enumerate(page.text) if character.isspace()]
    predictions = [page.text, f"{reading}\n{page.text}", f"{page.text}\n{reading}"]
    predictions += [f"{page.text[:index]} {reading}{page.text[index:]}" for index in boundaries]
    predictions += [f"{page.text[:index]}\n{reading}\n{page.text[index + 1 :]}" for index in boundaries]
    for prediction in predictions:
        assert score_page(page, prediction) == PERFECT, prediction


def test_a_stamp_may_be_read_within_a_word():
    page = make_page(stamps=[replace(STAMP, text="FILED")])
    assert score_page(page, FULL_TEXT.replace("thank", "thFILEDank")) == PERFECT


def test_stamp_allowance_covers_exactly_one_reading():
    page = make_page(stamps=[STAMP])
    for prediction, edit_count in (
        (f"{FULL_TEXT} PAID PAID", len(" PAID")),
        (f"{FULL_TEXT} wxyz", len(" wxyz")),
        (FULL_TEXT.replace("PAID ", ""), len("PAID ")),
    ):
        assert score_page(page, prediction)["cer"] == pytest.approx(edit_count / len(FULL_TEXT))


def test_a_stamp_is_optional_only_in_the_lines_that_it_touches():
    predictions = {f"page-line{number:04d}": f"{line} MAR" for number, line in enumerate(LINES, 1)}
    run = score([make_page(stamps=[STAMP])], predictions, "ocr:unit=line")
    assert [result.tally["edits"] for result in run.iter_results()] == [0, 4, 4]


@pytest.mark.parametrize("task", ["lines", "lines:by=polygon", "detection", "detection:overlap=mask"])
def test_a_detection_on_a_stamp_is_not_a_false_positive(task):
    on_stamp = Region("line", make_box(175, 8, 295, 30), [[175, 26], [295, 26]])
    prediction = Regions.from_roots([on_stamp, *make_page().regions])
    assert min(score_page(make_page(stamps=[STAMP]), prediction, task).values()) == pytest.approx(1)
    assert min(score_page(make_page(), prediction, task).values()) < 0.9


@pytest.mark.parametrize("task", ["lines", "detection:kinds=line"])
def test_a_true_line_under_a_stamp_is_still_scored(task):
    page = make_page(stamps=[replace(STAMP, polygon=make_box(0, 0, 300, 40))])
    lines = list(make_page().regions)
    assert min(score_page(page, lines, task).values()) == pytest.approx(1)
    assert min(score_page(page, lines[1:], task).values()) < 0.9


@pytest.mark.parametrize("task", ["lines", "detection:kinds=line"])
def test_a_line_whose_words_are_all_ignored_need_not_be_found(task):
    page = make_page(range(4))
    lines = list(page.regions)
    for prediction in (lines, lines[1:]):
        assert min(score_page(page, prediction, task).values()) == pytest.approx(1)
