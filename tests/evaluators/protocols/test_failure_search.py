import json

import numpy as np
import pytest
from PIL import Image

import foxing
from fixtures.evaluation import get_cached_dataset
from fixtures.samples import make_typeset_page
from foxing.cli import main
from foxing.formats.sidecars import encode_sample_files
from foxing_eval import evaluate, find_break
from foxing_eval.protocols.level_search import find_minimal_failure


@pytest.mark.parametrize(
    ("is_failure", "expected"),
    [
        (lambda page, levels: levels[3] >= 17 - page or levels[5] >= 30, (1, {3: 16})),
        (lambda page, levels: levels[2] >= 12 and levels[7] >= 4, (0, {2: 12, 7: 4})),
        (lambda page, levels: levels[0] >= 45 or levels[1] * levels[8] >= 25, (0, {1: 5, 8: 5})),
        (lambda page, levels: levels[4] == 50, (0, {4: 50})),
        (lambda page, levels: False, None),
    ],
)
def test_search_finds_known_minimum_and_removes_unused_steps(is_failure, expected):
    result = find_minimal_failure(lambda trials: [is_failure(*trial) for trial in trials], [0, 1], 9)
    assert (result and (result[0], {index: level for index, level in enumerate(result[1]) if level})) == expected


@pytest.mark.parametrize("kind", ["scan", "dataset", "recipe"])
def test_recipe_reproduces_failure_and_one_tick_lower_passes(kind, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, content in encode_sample_files(make_typeset_page(width=60, height=40), "scan"):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "r.toml").write_text("[source]\nwidth = 60\nheight = 40\nfonts = 'cardo'")
    pages = {"scan": "scan.png", "dataset": str(get_cached_dataset("pages").directory), "recipe": "r.toml"}[kind]
    command = ["break", pages, "--system", "otsu", "--threshold", "80%", "--with", "rotation", "--with", "kanungo"]
    assert main([*command, "--out", "found", "--workers", "0", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert "kanungo" in [step["model"] for step in result["steps"]]
    regenerated = foxing.generate("found/recipe.toml", "again", workers=1)
    assert np.array_equal(regenerated[-1].image, Image.open("found/broken.png"))
    assert evaluate(regenerated, "otsu", workers=0).scores["f_measure"] == pytest.approx(result["damaged"])
    assert result["damaged"] < 0.8 <= result["clean"]
    recipe = tmp_path / "found/recipe.toml"
    level = result["steps"][-1]["level"]
    recipe.write_text(f"level = {level - 0.1:.1f}".join(recipe.read_text().rsplit(f"level = {level}", 1)))
    assert evaluate(foxing.generate(recipe, "milder", workers=1), "otsu", workers=0).scores["f_measure"] >= 0.8


def test_failure_on_clean_page_is_an_error():
    with pytest.raises(foxing.InputError, match=r"before any degradation.*cer_capped is 1"):
        find_break(lambda image: "", get_cached_dataset("pages").directory, workers=0)
    with pytest.raises(foxing.InputError, match="never be crossed"):
        find_break("otsu", get_cached_dataset("pages").directory, 90, workers=0)
