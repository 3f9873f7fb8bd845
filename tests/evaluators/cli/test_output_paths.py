"""Commands replace only their own files, and never those of a dataset or run."""

import json
from pathlib import Path

import pytest

import foxing
from fixtures.samples import SMALL_SOURCE, write_small_scan
from foxing.cli import main
from foxing_eval import report, score


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """The current directory, with the dataset `ds`, the run `run` and a recipe."""
    monkeypatch.chdir(tmp_path)
    dataset = foxing.generate({"source": SMALL_SOURCE, "splits": {"test": 1}, "count": 2}, "ds", workers=1)
    score("ds", {sample.id: sample.text for sample in dataset}, out="run", workers=1)
    Path("small.toml").write_text("[source]\nwidth = 60\nheight = 40\ndpi = 100\n")


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_file_of_a_dataset_or_run_is_overwritten():
    Path("link.json").symlink_to("ds/manifest.json")
    Path("linked").symlink_to("run")
    before = read_tree()
    paths = [*(path for path in before if path.parts[0] in ("ds", "run")), "link.json", "linked/run.json"]
    assert len(paths) >= 8
    for path in paths:
        with pytest.raises(foxing.InputError, match="is part of the"):
            report("run", path, format="json", overwrite=True)
    assert read_tree() == before


@pytest.mark.parametrize(
    "command",
    [
        "report run --out ds/README.md --overwrite",
        "init ds/manifest.json --overwrite",
        "preview ds --out ds/data/sheet.png --overwrite",
        "fit ds --out ds/data/recipe.toml --overwrite",
        "cluster ds --out run/run.json --overwrite",
        "check run --update --baseline ds/data/baseline.json",
        "check run --baseline run --save ds/data/main --overwrite",
        "game ds ds --no-browser --out ds/data/answers.jsonl",
        "export ds --format files --out ds/data/export",
        "generate small.toml --count 1 --out ds/data/inner",
        "score run --out ds/data/run",
        "break --system otsu --out ds/data/break",
        "descriptors ds --out ds/data/study",
        "feedback ds --out ds/data/study",
    ],
)
def test_no_command_writes_into_a_dataset_or_run(command, capsys):
    before = read_tree()
    assert main(command.split()) == 2
    assert "is part of the" in capsys.readouterr().err
    assert read_tree() == before


@pytest.mark.parametrize(
    "command",
    [
        *(f"report run --out mine.{suffix}" for suffix in ("html", "json", "csv", "md")),
        "report run --format samples --out mine.csv",
        "preview ds --count 1 --out mine.png",
    ],
)
def test_only_a_commands_own_file_is_replaced_without_overwrite(command):
    path = Path(command.split()[-1])
    path.write_text("system,notes\n")
    assert main(command.split()) == 2
    assert path.read_text() == "system,notes\n"
    assert main([*command.split(), "--overwrite"]) == 0
    assert path.read_bytes() != b"system,notes\n"
    assert main(command.split()) == 0


def test_a_json_file_has_the_printed_figures():
    report("run", "report.json")
    expected = json.loads(report("run", format="json")) | {"generator": "foxing report"}
    assert json.loads(Path("report.json").read_text()) == expected


@pytest.mark.parametrize(
    "command", ["descriptors symbols --features zernike --workers 1", "feedback symbols --system birch --rounds 1"]
)
def test_the_reports_of_studies_are_replaced_too(command):
    recipe = {"source": {"kind": "symbols", "size": 64}, "splits": {"test": 1}, "count": 40}
    foxing.generate(recipe, "symbols", workers=1)
    assert main([*command.split(), "--out", "study"]) == 0
    for format in ("html", "json", "csv", "markdown", "samples") * 2:
        report("study", f"report.{format}", format=format)
    for path in Path("study").iterdir():
        with pytest.raises(foxing.InputError, match="is part of the study"):
            report("study", path, format="json", overwrite=True)


def test_check_saves_only_into_its_own_directory():
    write_small_scan(Path("scans/p.png"))
    command = ["check", "run", "--baseline", "run", "--save"]
    assert main([*command, "scans"]) == 2
    assert main([*command, "worse"]) != 2
    Path("worse/earlier.txt").touch()
    assert main([*command, "worse"]) != 2
