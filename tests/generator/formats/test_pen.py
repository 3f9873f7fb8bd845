from collections import Counter

import numpy as np
import pytest

from fixtures.samples import require_public_data
from foxing import InputError
from foxing.formats.inkml import read_inkml
from foxing.formats.pen import read_ink

UNIPEN = """.VERSION 1.0
.COORD Y X T
.WRITER_ID ann
.SEGMENT WORD 0-2 OK "it"
.SEGMENT CHARACTER 0:0-0:1,2 OK "i"
.SEGMENT CHARACTER 0:2-0:3 ? "t"
.PEN_DOWN
10 0 0
0 1 10
20 5 20
0 6 30
.PEN_UP
7 7 40
.PEN_UP
.PEN_DOWN
15 0 90
"""


def write_file(directory, text, name="a.dat"):
    (directory / name).write_text(text, encoding="utf-8", newline="")
    return directory / name


def format_inkml(body):
    return f'<ink xmlns="http://www.w3.org/2003/InkML"><annotation type="truth">ab</annotation>{body}</ink>'


@pytest.mark.parametrize("text", [UNIPEN, "\ufeff" + UNIPEN.replace("\n", "\r\n"), UNIPEN.replace(" ", "\t ")])
def test_unipen_parses_words_letters_and_times(tmp_path, text):
    [word] = read_ink(write_file(tmp_path, text))
    assert (word.text, word.writer, word.letters.tolist()) == ("it", "ann", [0, 0, 1, 1, 0])
    assert [s.tolist() for s in word.trajectory.split_strokes()] == [[[0, -10], [1, 0], [5, -20], [6, 0]], [[0, -15]]]
    assert word.trajectory.seconds == pytest.approx([0, 0.01, 0.02, 0.03, 0.09])


def test_ambiguous_letter_has_no_index(tmp_path):
    [word] = read_ink(write_file(tmp_path, UNIPEN.replace('"it"', '"itt"')))
    assert word.letters.tolist() == [0, 0, -1, -1, 0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.dat", UNIPEN.replace("0-2 OK", "0-9 OK"), "line 4: .SEGMENT: 0-9 is not within the 3 components"),
        ("a.dat", UNIPEN.replace("20 5 20", "20 5"), "line 7: .PEN_DOWN: expected points"),
        ("a.dat", ".INCLUDE ../b.dat", "outside the collection"),
        ("a.dat", ".INCLUDE b.dat", "neither beside"),
        ("a.dat", "1 2 3", "not UNIPEN"),
        ("a.inkml", "<ink>", "not well-formed"),
        ("a.inkml", "<ink><trace>1 2</trace></ink>", "no labelled word"),
        ("a.inkml", format_inkml("<trace>1 2, 3</trace>"), "trace 1: '3' is not a point"),
        ("a.inkml", format_inkml("<traceGroup>" * 99 + "</traceGroup>" * 99), "limit of 50"),
    ],
)
def test_errors_include_file_name(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_ink(write_file(tmp_path, text, name))


def test_inkml_decodes_difference_prefixes(tmp_path):
    [word] = read_ink(
        write_file(tmp_path, format_inkml("""<trace>100 200,'10'-5,"1"2,0-1,* *,!7!8</trace>"""), "a.inkml")
    )
    assert word.trajectory.points.tolist() == [[100, 200], [110, 195], [121, 192], [132, 188], [143, 183], [7, 8]]


def test_inkml_parses_channels_and_trace_views(tmp_path):
    channels = '<channel name="T" units="s"/><channel name="Y" orientation="-ve"/><channel name="X"/>'
    views = [("a", 'to="2"'), ("b", 'from="3"')]
    group = '<traceGroup><annotation type="truth">{}</annotation><traceView traceDataRef="#t" {}/></traceGroup>'
    body = f'<traceFormat>{channels}</traceFormat><trace xml:id="t">0 1 2, 1 3 4, 2 5 6</trace>'
    [word] = read_ink(
        write_file(tmp_path, format_inkml(body + "".join(group.format(*view) for view in views)), "a.xml")
    )
    assert word.trajectory.points.tolist() == [[2, -1], [4, -3], [6, -5]]
    assert (word.letters.tolist(), word.trajectory.seconds.tolist()) == ([0, 0, 1], [0, 1, 2])


def test_public_inkml_has_expected_trace_counts():
    for name, traces in (("10065.inkml", 12), ("word_output.xml", 1), ("onenote_web.xml", 6)):
        [sheet] = read_inkml(require_public_data(f"online_hw/inkml/{name}"))
        assert len(sheet.trajectory.split_strokes()) == traces
        assert np.ptp(sheet.trajectory.points, axis=0).max() < 40_000  # wrongly decoded differences diverge


def test_public_unipen_has_published_counts():
    assert len(read_ink(require_public_data("online_hw/unipen"))) == 121
    data = require_public_data("online_hw/unipen_train_r01_v07/data")
    assert len(read_ink(data / "6/cea")) == 311
    assert len(read_ink(data / "1c/cea")) == 1402
    words = [word for word in read_ink(data) if word.id.startswith("6/cea") and word.text.islower()]
    assert Counter(len(word.split_letters()) == len(word.text) for word in words)[True] > 0.9 * len(words)
