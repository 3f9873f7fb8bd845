import zipfile

import pytest

from foxing_eval.competition.submission import SubmissionRejectedError, validate_submission

A = "t" + "a" * 15
B = "t" + "b" * 15
RULES = {"phases": {"final": {A: [9, 9], B: [9, 9]}}, "suffixes": [".txt", ".md"], "most_files": 99, "most_bytes": 9999}
TABLE = f"id,prediction\n{A},one\n{B},two\n"


def validate_files(files, tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    try:
        return validate_submission(tmp_path / "s.zip", RULES | {"same_size": False})[1]
    except SubmissionRejectedError as error:
        return [str(error)]


@pytest.mark.parametrize(
    "files",
    [
        {f"{A}.png.txt": "x", f"{B}_pred.txt": "y", "README.md": "", "code/README.md": ""},
        {"submission.csv": TABLE, "config.json": "{}"},
        {"predictions.csv": "My run\n" + TABLE.replace(",", ";"), f"{A}.txt": "stray"},
    ],
)
def test_checker_accepts_valid_submission(files, tmp_path):
    assert validate_files(files, tmp_path) == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", TABLE.replace("one", "one, and more"), "too many values"),
        ("p.tsv", TABLE.replace(",", "\t").replace("one", '"Hi," she said'), "not valid TSV"),
        ("p.csv", f"id\n{A}\n{B}", "no header"),
        ("p.csv", f"id,text,remarks\n{A},one,\n{B},two,", "name the prediction column"),
        ("p.csv", f"{TABLE}{A},other", "two different predictions"),
        ("p.json", f'{{"{A}": null, "{B}": null}}', "have no prediction"),
        ("p.json", f'{{"id": {{"0": "{A}", "1": "{B}"}}, "prediction": {{"0": "", "1": ""}}}}', "have no prediction"),
    ],
)
def test_checker_reports_invalid_table(name, text, message, tmp_path):
    assert message in validate_files({name: text}, tmp_path)[0]
