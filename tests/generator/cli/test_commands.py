import json
import re
import runpy
import subprocess
import sys
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.samples import ROOT, make_typeset_page, write_small_scan
from foxing.cli import build_parser, load_commands, main
from foxing.formats.sidecars import encode_sample_files


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda command_line: (main(command_line.split()), *capsys.readouterr())


def test_init_preview_generate_verify(run_cli, tmp_path):
    for seed in range(3):
        write_small_scan(tmp_path / f"scans/{seed}.png", seed)
    assert run_cli("init recipes/mine.toml --input scans")[0] == 0
    assert run_cli("init recipes/mine.toml")[0] == 2
    assert run_cli("preview recipes/mine.toml --count 7 --truth")[0] == 0
    code, stdout, _ = run_cli("generate recipes/mine.toml --out ds --count 30 --workers 1 --json")
    assert (code, json.loads(stdout)["splits"]) == (0, {"train": 24, "test": 6})
    assert run_cli("preview ds --count 2 --out two.jpg")[0] == 0
    assert Image.open("preview.png").width > 2.9 * Image.open("two.jpg").width
    assert run_cli("verify ds")[:2] == (0, "ds: sound\n")
    (tmp_path / "ds/data/stray.parquet").touch()
    assert run_cli("verify ds")[:2] == (1, "data/stray.parquet: is not in the manifest\n")


def test_degrade_writes_loadable_ground_truth(run_cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, content in encode_sample_files(make_typeset_page(), "p"):
        (tmp_path / "in" / name).write_bytes(content)
    assert run_cli("degrade in/p.png --with rotation:angle=90 --with kanungo:level=0 --out out")[0] == 0
    rotated = foxing.load("out/p.png")
    assert np.array_equal(rotated.image, np.rot90(make_typeset_page().image))
    assert np.array_equal(rotated.masks["ink"], np.rot90(make_typeset_page().masks["ink"]))
    assert rotated.text == make_typeset_page().text
    left, top, right, bottom = make_typeset_page().regions[0].box
    assert rotated.regions[0].box == (
        top,
        make_typeset_page().size[0] - right,
        bottom,
        make_typeset_page().size[0] - left,
    )

    assert "already exists" in run_cli("degrade in --with kanungo --out out")[2]
    assert "holds the inputs" in run_cli("degrade in --with kanungo --out in --overwrite")[2]
    assert run_cli("degrade in --with paper_3d:level=1..2,maps=depth+normals --out out --overwrite")[0] == 0
    assert 1 < json.loads((tmp_path / "out/p.json").read_text())["history"][0]["level"] < 2
    assert np.load("out/p.normals.npy").shape == (*make_typeset_page().image.shape, 3)


def test_degrade_rejects_colliding_input_names(run_cli, tmp_path):
    write_small_scan(tmp_path / "a/p.png")
    write_small_scan(tmp_path / "b/p.jpg")
    code, _, stderr = run_cli("degrade a/p.png b/p.jpg --with kanungo --out out")
    assert code == 2
    assert "would both become" in stderr
    assert not (tmp_path / "out").exists()


def test_list_describes_every_plugin(run_cli):
    groups = json.loads(run_cli("list --json")[1])
    assert list(groups["degradations"]) == foxing.degradations()
    assert "archive" in groups["recipes"]
    assert "crumple" in groups["sheets"]
    assert "tesseract" in groups["systems"]
    for name in (*groups["degradations"], *groups["sources"], *groups["systems"]):
        assert all(key["meaning"] for key in json.loads(run_cli(f"list {name} --json")[1])["parameters"])
    assert "level  (0 to 5; 3.0)" in run_cli("list kanungo")[1]


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("generate archiv --out ds", "did you mean 'archive'"),
        ("generate archive --out ds --input nowhere", "nowhere: no such file or directory"),
        ("degrade x.png --with kanungo:3 --out ds", "is not KEY=VALUE"),
        ("verify nowhere", "not a dataset"),
        ("list kanugo", "did you mean 'kanungo'"),
        ("preview archive --out sheet.txt", "must end in .png"),
    ],
)
def test_invalid_input_exits_2(run_cli, tmp_path, command_line, expected_message):
    code, stdout, stderr = run_cli(command_line)
    assert (code, stdout) == (2, "")
    assert expected_message in stderr
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_numpy_or_pydantic():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "foxing", "--help"], capture_output=True, text=True
    )
    assert "evaluate" in process.stdout
    assert "numpy" not in process.stderr
    assert "pydantic" not in process.stderr


def test_scan_discovery_skips_generated_files(run_cli, tmp_path):
    write_small_scan(tmp_path / "p.png")
    for _ in range(2):
        assert run_cli("degrade . --with rotation --out aged --overwrite")[0] == 0
        assert run_cli("preview archive --input . --count 1")[0] == 0
    assert {sample.source_id for sample in foxing.stream("archive", input=".", split="all", count=30)} == {"p.png"}
    assert foxing.stream("archive", input="aged")[6].size != (64, 48)


def test_user_files_are_never_overwritten(run_cli, tmp_path):
    write_small_scan(tmp_path / "real/p.png")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/p.png").symlink_to(tmp_path / "real/p.png")
    (tmp_path / "p.txt").write_text("mine")
    for command_line in (
        "degrade links --with kanungo --out real --overwrite",
        "degrade real --with kanungo --out . --overwrite",
        "preview archive --out real/p.png",
    ):
        assert run_cli(command_line)[0] == 2
    assert (tmp_path / "p.txt").read_text() == "mine"
    assert Image.open("real/p.png").size == (64, 48)


def test_shared_options_are_parsed_consistently():
    """An option that several commands share has one type and one metavar, and every argument has help text."""
    parsers_by_option = defaultdict(set)
    for parser in runpy.run_path(str(ROOT / "docs" / "reference.py"))["find_leaf_parsers"](
        build_parser(load_commands())
    ):
        options = {name: action for action in parser._actions for name in action.option_strings}
        assert "--json" in options, parser.prog
        assert all(action.help for action in parser._actions), parser.prog
        for name in ("--count", "--seed", "--overwrite", "--task", "--split", "--timeout", "--port", "--scheduler"):
            parsers_by_option[name] |= {(options[name].type, options[name].metavar)} if name in options else set()
    assert {name: len(variants) for name, variants in parsers_by_option.items()} == dict.fromkeys(parsers_by_option, 1)


def test_a_negative_seed_exits_2(run_cli, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_cli("generate archive --out ds --seed -1")
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert "seed" in stderr
    assert not list(tmp_path.iterdir())


def test_help_lists_each_command_once_under_a_group():
    commands = load_commands()
    help_text = build_parser(commands).format_help()
    assert re.findall(r"^  ([a-z]+)  ", help_text, re.M) == list(commands)
    assert help_text.index("generate datasets:") < help_text.index("evaluate systems:")
    assert next(iter(commands)) == "generate"
    assert "other commands" not in help_text
    assert "other commands:\n  extra " in build_parser(commands | {"extra": commands["list"]}).format_help()


def test_list_groups_degradations_by_stage(run_cli):
    listing = run_cli("list")[1]
    captions = ["recipes", "sources", "degradations: ink", "degradations: capture", "exporters", "tasks"]
    offsets = [listing.index(f"\n{caption}\n") for caption in captions]
    assert offsets == sorted(offsets)
    assert run_cli("list degradations")[1].count("\n  ") == len(foxing.degradations())
