"""A text file beside a PDF is the transcription, and the text layer supplies its word boxes."""

import numpy as np
import pytest

import foxing
from fixtures.pdf_files import show_text, write_pdf
from fixtures.samples import require_public_data
from foxing.ground_truth.transcript import remove_from_transcription

LINES = ["The quick brown fox jum-", "ped over the lazy dog,", "and then it ran home."]
CONTENT = "".join(show_text(line, y=150 - 12 * index) for index, line in enumerate(LINES)) + show_text("7", y=20)
LAYER_TEXT = "\n".join([*LINES, "7"])


def load_with_transcription(tmp_path, text):
    (tmp_path / "p.txt").write_text(text, encoding="utf-8")
    return foxing.load(write_pdf(tmp_path / "p.pdf", CONTENT), dpi=100)


def get_boxes(sample):
    return {word.text: word.box for word in sample.regions.of_kind("word")}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(LAYER_TEXT, id="equal"),
        pytest.param(LAYER_TEXT.replace("\n", " "), id="one line"),
        pytest.param(LAYER_TEXT.replace("-\n", ""), id="dehyphenated"),
        pytest.param(LAYER_TEXT.replace("brown", "red").replace("dog,", "dog ,"), id="corrected"),
        pytest.param("\n".join(["7", LINES[2], LINES[0], LINES[1]]), id="reordered"),
        pytest.param("\n".join(LINES).replace("then ", ""), id="words omitted"),
        pytest.param("• " + LAYER_TEXT, id="bullet added"),
    ],
)
def test_transcription_keeps_word_boxes(tmp_path, text):
    layer = foxing.load(write_pdf(tmp_path / "layer.pdf", CONTENT), dpi=100)
    sample = load_with_transcription(tmp_path, text)
    assert sample.text == text
    assert sorted(get_boxes(sample).values()) == sorted(get_boxes(layer).values())
    for word in ("quick", "fox", "lazy", "home."):
        assert get_boxes(sample)[word] == get_boxes(layer)[word]
    regions = sample.regions
    rows = np.flatnonzero((regions.kind == "word") & ~regions.ignore)
    letters = ["".join(word.split()) for word in regions.text[rows]]
    assert "".join(letters) == "".join(text.split())
    for index, row in enumerate(rows):
        _, edited = remove_from_transcription(regions, text, np.array([row]))
        assert "".join(edited.split()) == "".join(letters[:index] + letters[index + 1 :])


@pytest.mark.parametrize("text", ["Something else entirely", LAYER_TEXT + "\nA caption that the layer lacks"])
def test_transcription_without_boxes_for_all_words_is_kept_alone(tmp_path, text):
    sample = load_with_transcription(tmp_path, text)
    assert sample.text == text
    assert sample.regions.row_count == 0


def test_moved_passages_of_real_page_are_aligned(tmp_path):
    path = tmp_path / "p.pdf"
    path.write_bytes(require_public_data("formats/minimal-document.pdf").read_bytes())
    layer = foxing.load(path, dpi=100)
    lines = layer.text.splitlines()
    text = "\n".join(lines[5:] + lines[:5])
    path.with_suffix(".txt").write_text(text, encoding="utf-8")
    sample = foxing.load(path, dpi=100)
    boxes = [line.box for line in layer.regions.of_kind("line")]
    assert sample.text == text
    assert [line.box for line in sample.regions.of_kind("line")] == boxes[5:] + boxes[:5]
