"""A third-party package adds a degradation, a task and a system through entry points."""

import json
import os
import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest
from hatchling.builders.wheel import WheelBuilder

import foxing
from fixtures.samples import ROOT
from foxing.core.plugins import Registry

RECIPE = """
count = 12
splits = { test = 1 }
source = { width = 70, height = 60, dpi = 150, line_spacing = 2 }
steps = [{ model = "sticker", tone = 255 }]
subsets = [{ name = "covered", levels = [0, 5] }]
"""


def test_commands_find_third_party_plugins_by_name(tmp_path):
    wheel = next(WheelBuilder(str(ROOT / "tests" / "outside")).build(directory=str(tmp_path)))
    environment = os.environ | {"PYTHONPATH": wheel}  # Python imports from a wheel, and finds its entry points

    def run_command(arguments):
        command = [sys.executable, "-m", "foxing", *arguments.split()]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    (tmp_path / "r.toml").write_text(RECIPE)
    assert "The label's grey level." in run_command("list sticker")
    run_command("generate r.toml --out ds --workers 2")
    clean, covered = (list(foxing.open_dataset(tmp_path / "ds", subset=f"covered-{level}")) for level in (0, 5))
    assert all(len(after.text) < len(before.text) for before, after in zip(clean, covered, strict=True))

    result = json.loads(run_command("evaluate ds --system dark_bands --task line_count --out run --json"))
    assert result["subsets"][0]["accuracy"] == 1
    assert "dark_bands" in run_command("report run --format markdown")


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        (["no_such_package:Blot"], "could not be loaded from no_such_package:Blot: ModuleNotFoundError"),
        (["foxing.degrade.capture.fax:Fax"], 'needs `name: ClassVar.str. = "blot"`'),
        (["one:Blot", "other:Blot"], "is both one:Blot and other:Blot"),
    ],
)
def test_plugin_load_error_affects_only_that_plugin(monkeypatch, caplog, values, expected_message):
    entries = [EntryPoint("blot", value, "") for value in values] + [
        EntryPoint("fax", "foxing.degrade.capture.fax:Fax", "")
    ]
    monkeypatch.setattr("foxing.core.plugins.entry_points", lambda group: entries)
    with pytest.raises(foxing.InputError, match=expected_message):
        Registry("degradation")["blot"]
    assert list(Registry("degradation").load_plugins()) == ["fax"]
    assert "blot" in caplog.text
