import dinglehopper
import jiwer
import numpy as np
import pytest
from dinglehopper.ocr_files import extract
from rapidfuzz.distance import Levenshtein

from fixtures.samples import make_typeset_page, require_public_data
from foxing_eval import metrics
from foxing_eval.metrics.text import count_hallucinated_characters, is_runaway


@pytest.mark.parametrize("seed", range(30))
def test_error_rates_match_jiwer(seed):
    rng = np.random.default_rng(seed)
    truth, prediction = (" ".join(rng.choice(["a", "ab", "ba", "abc"], rng.integers(1, 90))) for _ in range(2))
    assert metrics.cer(truth, prediction) == pytest.approx(jiwer.cer(truth, prediction))
    assert metrics.wer(truth, prediction) == pytest.approx(jiwer.wer(truth, prediction))


@pytest.mark.parametrize(
    ("truth", "prediction", "rate"),
    [
        ("", "", 0),
        ("", "abc", 3),
        ("abc", "", 1),
        ("é\r\nx", "e\u0301\nx", 0),
        ("q\u0323\u0307b", "qb", 0.5),
        ("a b", "a  b", 1 / 3),
    ],
)
def test_characters_are_grapheme_clusters(truth, prediction, rate):
    assert metrics.cer(truth, prediction) == rate


@pytest.mark.parametrize("seed", range(30))
def test_gap_distance_is_the_minimum_over_all_fillings(seed):
    rng = np.random.default_rng(seed)
    before, after, prediction = ("".join(rng.choice(list("ab"), rng.integers(0, 7))) for _ in range(3))
    best = min(
        Levenshtein.distance(before + fill + after, prediction) for fill in ("", "a", "b", "aa", "ab", "ba", "bb")
    )
    errors = metrics.character_errors(f"{before}__{after}", prediction, gap="_")
    assert (errors.edits, errors.length) == (best, len(before + after))


def compute_full_table_distance(truth, prediction):
    """The textbook table, with `_` free to match or to drop."""
    row = list(range(len(prediction) + 1))
    for expected in truth:
        cost = expected != "_"
        previous = row
        row = [row[0] + cost]
        for index, predicted in enumerate(prediction):
            substitution = previous[index] + cost * (predicted != expected)
            row.append(min(substitution, previous[index + 1] + cost, row[-1] + 1))
    return row[-1]


def test_the_banded_alignment_equals_the_full_table():
    rng = np.random.default_rng(0)
    for _ in range(150):
        fragments = ["".join(rng.choice(list("abcd"), rng.integers(0, 40))) for _ in range(rng.integers(1, 7))]
        truth = "".join(fragment if rng.random() < 0.6 else "_" * len(fragment) for fragment in fragments)
        prediction = "".join(
            fragment[:: rng.choice([1, 1, -1])] * rng.choice([0, 1, 1, 1, 3]) for fragment in fragments
        )
        assert metrics.character_errors(truth, prediction, gap="_").edits == compute_full_table_distance(
            truth, prediction
        )


def test_summed_rate_is_total_edits_over_total_length():
    total = metrics.character_errors("ab", "ab" + "x" * 10) + metrics.character_errors("abcdefgh", "abcdefgh")
    assert (total.rate, total.capped_rate) == (1, 0.2)


@pytest.mark.parametrize("seed", range(20))
def test_cer_matches_dinglehopper_on_combining_marks(seed):
    rng = np.random.default_rng(seed)
    letters = ["a", "e\u0301", "é", "q\u0323", "ſ", "क", "षि", "한", " ", "\n", "😀"]
    truth, prediction = ("x" + "".join(rng.choice(letters, rng.integers(1, 60))) for _ in range(2))
    assert metrics.cer(truth, prediction) == pytest.approx(dinglehopper.character_error_rate(truth, prediction))


def test_published_pair_matches_dinglehopper_error_count():
    truth, prediction = (
        extract(str(require_public_data(f"ocr_eval/lorem-ipsum-scan-bad.{end}.xml"))).text
        for end in ("gt.page", "ocr.tesseract.alto")
    )
    assert metrics.cer(truth, prediction) == 8 / 591
    assert metrics.wer(truth, prediction) == pytest.approx(
        jiwer.wer(*(" ".join(t.split()) for t in (truth, prediction)))
    )


def test_word_f_ignores_order_and_counts_repeats():
    assert metrics.word_f("a b c d", "d c\nb a") == 1
    assert metrics.word_f("a a b", "a b b x") == 2 * 2 / (3 + 4)


@pytest.mark.parametrize(
    "markdown",
    [
        "# A Title\n\nThe **well-known** _example_ of 2 * 3, in `code`.\n\n"
        "1. one\n2. two\n\n| a | b |\n|---|---|\n| c | d |",
        "```markdown\n## A Title\nThe well-known example of 2 * 3, in code.\n\n1. one\n2. two\n\n- a b\n- c d\n```",
        "A Title<br>The well-known [example](x) of 2 \\* 3, in code. 1. one 2. two "
        "<table><td>a</td><td>b c d</td></table>",
    ],
)
def test_the_plain_profile_ignores_markdown_and_wrapping(markdown):
    page = "A Title\nThe well-\nknown exam-\nple of 2\n* 3, in code.\n1. one\n2. two\na b\nc d"
    assert (
        metrics.plain(markdown)
        == metrics.plain(page)
        == "A Title The wellknown example of 2 3, in code. 1. one 2. two a b c d"
    )


def test_hallucination_count_excludes_misreading_and_reordering():
    truth = make_typeset_page().text
    lines = truth.split("\n")
    hallucination = "As an assistant I cannot make out this picture, sorry."
    assert count_hallucinated_characters(truth, "\n".join(lines[::-1]))[0] == 0
    assert (
        count_hallucinated_characters(
            truth, "".join("#" if index % 25 == 0 else character for index, character in enumerate(truth))
        )[0]
        == 0
    )
    assert count_hallucinated_characters(truth, f"{truth} {hallucination}")[0] == pytest.approx(
        len(hallucination.replace(" ", "")), abs=3
    )
    assert not is_runaway(truth, truth + hallucination)
    assert is_runaway(truth, truth + lines[-1] * 90)
