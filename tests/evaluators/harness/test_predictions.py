import csv
import io
import json
import random
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.evaluation import get_cached_dataset
from fixtures.samples import write_small_scan
from foxing.core.regions import Region, Regions
from foxing.formats.page_xml.writer import write_page
from foxing_eval import Example, score


@pytest.fixture
def samples():
    return list(get_cached_dataset("pages").where("test"))


def format_table(rows, separator=",", ending="\n"):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator=ending).writerows(rows)
    return buffer.getvalue()


FILE_FORMATS = {
    "clean.csv": lambda rows: format_table([("id", "prediction"), *rows]),
    "excel.CSV": lambda rows: (
        "\ufeffsep=;\r\nMy results;\r\n;\r\n" + format_table([(" ID", "Text "), *rows, ("", "")], ";", "\r\n")
    ),
    "tabs.tsv": lambda rows: format_table(
        [("File Name", "OCR"), *((f"C:\\out\\{i.upper()}.PNG", t) for i, t in rows[::-1])], "\t", "\r"
    ),
    "pandas.csv": lambda rows: format_table(
        [("", "id", "text", "confidence"), *((n, *row, 0.5) for n, row in enumerate(rows))]
    ),
    "both.csv": lambda rows: format_table(
        [("id", "text", "ocr_text"), *((name, "the truth", text) for name, text in rows)]
    ),
    "nested.json": lambda rows: json.dumps({name: {"prediction": f" {text}\r\n"} for name, text in rows}),
    "twice.csv": lambda rows: format_table([("id", "text"), *rows[:5], ("id", "text"), *rows]),
    "lines.jsonl": lambda rows: "\r\n\r\n".join(json.dumps({"ID": name, "Prediction": text}) for name, text in rows),
    "map.json": lambda rows: json.dumps(dict(rows)),
    "list.json": lambda rows: json.dumps([{"id": name, "text": text} for name, text in rows]),
}


@pytest.mark.parametrize("name", FILE_FORMATS)
def test_file_formats_give_equal_predictions(name, samples, tmp_path):
    rows = [(sample.id, sample.text.replace("e", '"')) for sample in samples]
    (tmp_path / name).write_bytes(FILE_FORMATS[name](rows).encode())
    run = score(get_cached_dataset("pages"), tmp_path / name)
    assert [(result.id, result.prediction) for result in run.iter_results()] == rows


def test_directory_accepts_text_page_and_image_files(samples, tmp_path):
    for index, sample in enumerate(samples):
        if index % 2:
            (tmp_path / f"{sample.id}.png.txt").write_bytes(sample.text.replace("\n", " \r\n\r\n").encode() + b"\n\f")
        else:
            (tmp_path / f"{sample.id}.xml").write_bytes(write_page("x.png", sample.size, sample.regions))
        Image.fromarray(~sample.masks["ink"]).save(tmp_path / f"{sample.id}_bin.tif")
    assert score(get_cached_dataset("pages"), tmp_path).scores["cer"] == 0
    assert score(get_cached_dataset("pages"), tmp_path, "binarisation").scores["f_measure"] == 1
    (tmp_path / f"{samples[0].id}.xml").write_text("<PcGts")
    lines = score(get_cached_dataset("pages"), tmp_path, "lines")
    assert (lines.failures, lines.scores["baseline_f"]) == (7, pytest.approx(5 / 12))
    assert "not well-formed" in lines.find_first_failure().failure


def test_warnings_list_unknown_duplicate_and_missing_ids(samples, tmp_path):
    rows = [(s.id, s.text) for s in samples[1:]] + [("stray", "x"), (samples[1].id, "another try")]
    (tmp_path / "p.csv").write_text(format_table([("id", "text"), *rows]))
    run = score(get_cached_dataset("pages"), tmp_path / "p.csv")
    unknown, repeated, missing = run.metadata.notes
    assert "'stray'" in unknown
    assert samples[1].id in repeated
    assert samples[0].id in missing
    assert (run.samples, run.failures) == (12, 2)
    assert run.scores["cer_capped"] == sum(len(s.text) for s in samples[:2]) / sum(len(s.text) for s in samples)


def test_ambiguous_id_matches_no_sample(tmp_path):
    for seed, name in enumerate(["a/007", "b/007", "b/008"]):
        write_small_scan(tmp_path / f"in/{name}.png", seed)
        (tmp_path / f"in/{name}.txt").write_text(name)
    for predictions, expected in (
        ({"007": "x", "8": "y"}, [None, None, "y"]),
        ({"out/B/007.png": "x", "a/008": "y"}, [None, "x", None]),
    ):
        assert [result.prediction for result in score(tmp_path / "in", predictions).iter_results()] == expected


def test_tables_accept_a_row_per_box_and_a_column_per_label(tmp_path):
    data = get_cached_dataset("pizzas").where("test")
    boxes = [(s.id, p.label.upper(), *p.box, "0,9") for s in data for p in s.regions.of_kind("piece")]
    (tmp_path / "boxes.csv").write_text(
        format_table([("image", "class", "xmin", "ymin", "xmax", "ymax", "score"), *boxes], ";")
    )
    assert score(data, tmp_path / "boxes.csv", "detection").scores["ap"] == pytest.approx(1)
    flags = [(s.id, s.labels["Soho"], int(s.labels["SpicyPizza"])) for s in data]
    (tmp_path / "flags.csv").write_text(format_table([("id", "Soho", "SpicyPizza"), *flags]))
    assert score(data, tmp_path / "flags.csv", "multilabel:names=Soho+SpicyPizza").scores["exact"] == 1


def make_wide_page():
    word = Region("word", np.array([[1010, 20], [1250, 20], [1250, 60], [1010, 60]]))
    return [foxing.Sample(np.zeros((100, 1400), np.uint8), id="a", regions=Regions.from_roots([word]))]


@pytest.mark.parametrize(
    ("row", "ambiguous"),
    [
        ("1010;20;1250;60;0,912", None),
        ("1010.000;20.000;1250.000;60.000;0.912", None),
        ("1,010;20;1,250;60;0.9", "1,010"),
        ("1.010;20;1.250;60;0,9", "1.010"),
    ],
)
def test_thousands_are_never_read_as_decimals(row, ambiguous, tmp_path):
    (tmp_path / "p.csv").write_text(f"id;label;xmin;ymin;xmax;ymax;score\na;word;{row}")
    with pytest.raises(foxing.InputError, match=f"line 2: {ambiguous} could be") if ambiguous else nullcontext():
        assert score(make_wide_page(), tmp_path / "p.csv").scores["ap"] == pytest.approx(1)


def test_float_formatted_class_matches_integer_class(tmp_path):
    (tmp_path / "p.csv").write_text("id;prediction\n1;1.0\n10;10,0\n1.0;1.0\n3;3.5")
    examples = [Example(name, None, labels={"label": name}) for name in ("1", "10", "1.0", "3")]
    assert [result.prediction for result in score(examples, tmp_path / "p.csv").iter_results()] == [
        "1.0",
        "10",
        "1.0",
        "3.5",
    ]


def test_class_mismatch_and_wrong_inferred_task_log_warnings(caplog):
    boxes = {"a": [{"label": "word", "box": [0, 0, 9, 9]}]}
    score(make_wide_page(), boxes)
    assert not caplog.text
    score(make_wide_page(), {"a": [{"label": "text", "box": [0, 0, 9, 9]}]})
    assert "predictions have ['text'], and it has ['word']" in caplog.text
    score([Example("a", None, labels={"label": "cat"})], {"a": "LABEL_0"})
    assert "predictions have ['LABEL_0'], and it has ['cat']" in caplog.text
    score([Example("a", None, text="cat")], boxes)
    assert "the task was inferred to be ocr" in caplog.text


INVALID_VALUES = [
    None,
    True,
    -1,
    0.5,
    1e308,
    10**400,
    float("nan"),
    "",
    "x",
    "1,5",
    "²",
    "\udcff",
    "PPPPPo7",
    [],
    {},
    [[]],
    [1, [2]],
]
INVALID_VALUES += [{"$png": "x"}, {"$npy": 1}]


def mutate_value(value, rng):
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return rng.choice(INVALID_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.15:
        del value[key]
    else:
        value[key] = mutate_value(value[key], rng)
    return value


@pytest.mark.parametrize(
    ("task", "prediction"),
    [
        ("detection:overlap=mask", [{"label": "line", "segmentation": {"size": [8, 8], "counts": [5, 9, 50]}}]),
        ("detection:overlap=mask", [{"label": "line", "segmentation": {"size": [8, 8], "counts": "59b1"}}]),
        ("detection", {"boxes": [[1, 2, 3, 4]], "labels": ["line"], "scores": [1]}),
        ("lines", [{"baseline": [[1, 5], [7, 5]], "polygon": "1,1 7,1 7,6"}]),
        ("classification", [{"label": "cat", "score": 1}]),
    ],
)
def test_malformed_prediction_fails_only_its_sample(task, prediction, tmp_path):
    line = Region("line", np.array([[1, 1], [7, 1], [7, 6]]), baseline=np.array([[1, 5], [7, 5]]))
    page = foxing.Sample(np.eye(8, dtype=np.uint8) * 255, regions=Regions.from_roots([line]), labels={"label": "cat"})
    rng = random.Random(0)
    predictions = [prediction, *(mutate_value(prediction, rng) for _ in range(150))]
    (tmp_path / "p.json").write_text(json.dumps({f"{index:06d}": variant for index, variant in enumerate(predictions)}))
    run = score([page] * len(predictions), tmp_path / "p.json", task)
    assert next(run.iter_results()).failure is None
    assert 0 < run.failures < run.samples == len(list(run.iter_results()))


def test_overlong_baselines_are_rejected():
    line = Region("line", np.array([[1, 1], [7, 1], [7, 6]]), baseline=np.array([[1, 5], [7, 5]]))
    page = foxing.Sample(np.eye(8, dtype=np.uint8), id="a", regions=Regions.from_roots([line]))
    assert "longer than" in score([page], {"a": [[[0, 0], [9000, 0]]]}, "lines").find_first_failure().failure


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.csv", b"a,b\nc,d", "no column is headed id"),
        ("p.csv", b"id,text,mine\nx,1,2", "which of the columns text, mine"),
        ("p.csv", b"id,text\nx,a,b", "line 2: a value lies under no heading"),
        ("p.csv", b'id,text\nx,"open', "line 2"),
        ("p.csv", b"id,text\nx,caf\xe9", "not UTF-8"),
        ("p.csv", b"id,text\n", "holds no predictions"),
        ("p.csv", b"id,text\npage1,a", "it has 'page1', but the samples have ids such as 'noise-0-test"),
        ("p.jsonl", b'{"id": "x", "text": "a"}\n{oops', "line 2: not valid JSON"),
        ("p.json", b'{"x": "a", "x": "b"}', "the key 'x' has two different values"),
        pytest.param("p.jsonl", b"9" * 5000, "line 1: not valid JSON", id="long number"),
        ("p.json", b"3", "expected"),
        ("p.xlsx", b"PK", "predictions are a directory"),
    ],
)
def test_invalid_file_error_names_path_and_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(foxing.InputError, match=f"{name}.*{cause}"):
        score(get_cached_dataset("pages"), tmp_path / name, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
